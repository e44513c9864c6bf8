"""Heddle: GPU and CPU kernels, written in Python on tiles."""

import typing as _typing

from . import _advice, _language, _native
from ._arrays.array import Array
from ._arrays.conversions import asarray, empty
from ._custom_vjp import custom_vjp
from ._determinism import deterministic, is_deterministic
from ._dtypes import (
    DType,
    bfloat16,
    bool_,
    dtype,
    float4_e2m1fn,
    float6_e2m3fn,
    float6_e3m2fn,
    float8_e3m4,
    float8_e4m3,
    float8_e4m3b11fnuz,
    float8_e4m3fn,
    float8_e4m3fnuz,
    float8_e5m2,
    float8_e5m2fnuz,
    float8_e8m0fnu,
    float16,
    float32,
    float64,
    int1,
    int2,
    int3,
    int4,
    int5,
    int6,
    int7,
    int8,
    int16,
    int32,
    int64,
    nf4,
    uint1,
    uint2,
    uint3,
    uint4,
    uint5,
    uint6,
    uint7,
    uint8,
    uint16,
    uint32,
    uint64,
)
from ._errors import (
    CompileError,
    DistributedError,
    Error,
    FileError,
    KernelError,
    LaunchError,
    SimulationError,
)
from ._language import *  # noqa: F403
from ._launch.compiled import CompiledKernel, TensorSpec
from ._launch.kernel import Kernel, kernel
from ._targets import devices, synchronize, target, targets
from ._torch.explanation import explain
from ._tracing import recompute
from ._tuning import TunedKernel, autotune

# isort: split
# The library is written in the language above.
from . import _former_names, ops, optim, parallel  # noqa: F401
from ._distributed.collectives import (
    all_gather,
    all_reduce,
    all_to_all,
    coordinate,
    permute,
    reduce_scatter,
)
from ._distributed.local import Sum, shard_map
from ._distributed.mesh import Mesh
from ._distributed.placement import ANY, Parts
from ._distributed.shard import shard
from ._distributed.sharded import Sharded
from ._graph.compiled import CompiledGraph
from ._graph.function import Graph, grad, graph, stop_gradient, value_and_grad
from ._load import load
from .ops._operands import empty_like
from .quantization import Quantized, quantize
from .quantization.checkpoints import Checkpoint, swap_linears

__version__ = _native.version()

if _typing.TYPE_CHECKING:
    from . import checkpoint as checkpoint
    from .quantization.checkpoints._modules import QuantizedLinear as QuantizedLinear
else:
    # A type checker that saw this would accept any name.
    def __getattr__(name):
        if name == "QuantizedLinear":
            # This imports PyTorch, so it waits until it is asked for, and is not in __all__.
            from .quantization.checkpoints._modules import QuantizedLinear

            return QuantizedLinear
        if name == "checkpoint":
            # So does this.
            import heddle.checkpoint

            return heddle.checkpoint
        advice = _advice.for_name(name, in_kernel=False)
        raise AttributeError(f"module 'heddle' has no attribute {name!r}{advice}")


__all__ = [
    "ANY",
    "Array",
    "Checkpoint",
    "CompileError",
    "CompiledGraph",
    "CompiledKernel",
    "DType",
    "DistributedError",
    "Error",
    "FileError",
    "Graph",
    "Kernel",
    "KernelError",
    "LaunchError",
    "Mesh",
    "Parts",
    "Quantized",
    "Sharded",
    "SimulationError",
    "Sum",
    "TensorSpec",
    "TunedKernel",
    "all_gather",
    "all_reduce",
    "all_to_all",
    "asarray",
    "autotune",
    "bfloat16",
    "bool_",
    "coordinate",
    "custom_vjp",
    "deterministic",
    "devices",
    "dtype",
    "empty",
    "empty_like",
    "explain",
    "float4_e2m1fn",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float8_e3m4",
    "float8_e4m3",
    "float8_e4m3b11fnuz",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float16",
    "float32",
    "float64",
    "grad",
    "graph",
    "int1",
    "int2",
    "int3",
    "int4",
    "int5",
    "int6",
    "int7",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_deterministic",
    "kernel",
    "load",
    "nf4",
    "ops",
    "optim",
    "parallel",
    "permute",
    "quantize",
    "recompute",
    "reduce_scatter",
    "shard",
    "shard_map",
    "stop_gradient",
    "swap_linears",
    "synchronize",
    "target",
    "targets",
    "uint1",
    "uint2",
    "uint3",
    "uint4",
    "uint5",
    "uint6",
    "uint7",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "value_and_grad",
]
__all__ += _language.__all__
