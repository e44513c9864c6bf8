"""The time to compile the eight-line matmul in a warm process, against Triton."""

import itertools
import time
import types
from collections.abc import Callable, Iterator

import torch
import triton
import triton.language as tl
from harness.machine import IS_ROCM, Machine, find_gpu
from harness.measure import Result, Timer, WrongResult, compare_times
from harness.race import check
from matmul import matmul
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.tools.tensor_descriptor import TensorDescriptor

import heddle as hd

BM, BN, BK = 128, 256, 64
SERIALS = itertools.count()


def triton_matmul(a, b, c, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        acc = tl.dot(a.load([m, k]), b.load([k, n]), acc)
    c.store([m, n], acc.to(tl.bfloat16))


def compile_with_triton() -> str:
    """The steps of `triton.compile`, without its cache and without ptxas."""
    tiles = {"a": (BM, BK), "b": (BK, BN), "c": (BM, BN)}
    signature = {name: f"tensordesc<bf16[{m}, {n}]>" for name, (m, n) in tiles.items()}
    constants = {"BM": BM, "BN": BN, "BK": BK}
    signature |= {"K": "i32"} | dict.fromkeys(constants, "constexpr")
    source = ASTSource(triton.jit(triton_matmul), signature, constants)

    target = GPUTarget("cuda", 90, 32)
    backend = make_backend(target)
    options = backend.parse_options({"num_warps": 8, "num_stages": 3, "enable_fp_fusion": True})
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    codegen = backend.get_codegen_implementation(options)
    module = source.make_ir(target, options, codegen, backend.get_module_map(), context)
    stages, metadata = {}, {"target": target, **vars(options)}
    backend.add_stages(stages, options, source.language)
    del stages["cubin"]
    for stage in stages.values():
        module = stage(module, metadata)
    return module


def compile_with_heddle() -> str:
    """`compile` reads no cache, and a new kernel object has no trace to reuse."""
    operands = [hd.TensorSpec((4096, 4096), hd.bfloat16)] * 3
    return hd.kernel(matmul.__wrapped__).compile(*operands, target="sm_90").asm


def ptx_timer(name: str, compile_to_ptx: Callable[[], str]) -> Timer:
    def seconds() -> float:
        start = time.perf_counter()
        ptx = compile_to_ptx()
        elapsed = time.perf_counter() - start
        for instruction in ("wgmma.mma_async", "cp.async.bulk.tensor"):
            if instruction not in ptx:
                raise WrongResult(f"{name}'s PTX has no {instruction}")
        return elapsed

    return seconds


def launch_with_triton(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    tiles = (a, [BM, BK]), (b, [BK, BN]), (c, [BM, BN])
    views = [TensorDescriptor.from_tensor(*each) for each in tiles]
    grid = (hd.cdiv(c.shape[0], BM), hd.cdiv(c.shape[1], BN))
    # A third stage would not fit in 64 KiB.
    options = {"num_warps": 8, "num_stages": 2 if IS_ROCM else 3}
    triton.jit(triton_matmul)[grid](*views, a.shape[1], BM, BN, BK, **options)


def launch_with_heddle(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    """Under a new name, the kernel is in no cache."""
    source = matmul.__wrapped__
    name = f"matmul_{next(SERIALS)}"
    renamed = types.FunctionType(source.__code__, source.__globals__, name, source.__defaults__)
    renamed.__annotations__ = source.__annotations__
    hd.kernel(renamed)[hd.cdiv(c.shape[0], BM), hd.cdiv(c.shape[1], BN)](a, b, c)


def first_launch_timer(machine: Machine, name: str, launch: Callable[..., None]) -> Timer:
    a, b, c = (machine.normal(*machine.sizes(1024, 1024)) for _ in range(3))

    def seconds() -> float:
        c.zero_()
        start = time.perf_counter()
        launch(a, b, c)
        elapsed = time.perf_counter() - start
        check(name, c, a.float() @ b.float(), 0.02)
        return elapsed

    return seconds


def run(is_dry: bool) -> Iterator[Result]:
    peer, rounds = f"Triton {triton.__version__}", 1 if is_dry else 9
    timers = ptx_timer("Heddle", compile_with_heddle), ptx_timer("Triton", compile_with_triton)
    yield compare_times(Result("Matmul, source to PTX", peer, 1, "ms"), *timers, rounds)

    machine, row = find_gpu(is_dry), Result("Matmul, compile and load", peer, 2, "ms")
    if machine.lack:
        yield row.skipped(machine.lack)
        return
    ours = first_launch_timer(machine, "Heddle", launch_with_heddle)
    # Triton runs only on a GPU.
    theirs = first_launch_timer(
        machine, "Triton", launch_with_heddle if is_dry else launch_with_triton
    )
    yield compare_times(row, ours, theirs, rounds)
