"""Common operations on whole tensors, written in the kernel language.

Each takes NumPy arrays or DLPack tensors with any strides, and returns a new contiguous array of
the same kind as its first argument. With PyTorch tensors, each but `scaled_matmul` is
differentiable.
"""

from types import FunctionType

from .._frameworks import dynamo_library, traced_as
from ._attention import attention
from ._cross_entropy import cross_entropy
from ._gated import geglu, swiglu
from ._grouped_matmul import grouped_linear, grouped_matmul
from ._lora import lora
from ._matmul import linear, matmul
from ._moe import moe
from ._norms import layer_norm, rms_norm
from ._rope import rope
from ._routing import route
from ._scaled_matmul import scaled_matmul
from ._softmax import softmax

__all__ = [
    "attention",
    "cross_entropy",
    "geglu",
    "grouped_linear",
    "grouped_matmul",
    "layer_norm",
    "linear",
    "lora",
    "matmul",
    "moe",
    "rms_norm",
    "rope",
    "route",
    "scaled_matmul",
    "softmax",
    "swiglu",
]

for _name in __all__:
    if isinstance(_function := globals()[_name], FunctionType):
        traced_as(dynamo_library(_name))(_function)
