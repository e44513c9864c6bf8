"""The eight-line matmul as compiled for sm_80, against Triton held to the same instructions."""

import functools
import os
from collections.abc import Iterator
from unittest import mock

import products
import torch
import triton
import triton.language as tl
from harness.machine import find_gpu
from harness.measure import Result, WrongResult
from harness.race import Peer
from matmul import matmul
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import heddle as hd

TILES = {"BM": 128, "BN": 256, "BK": 64, "BAND": 16}
# These keep Triton from the matrix instructions of Hopper and of Blackwell.
SWITCHES = {"DISABLE_MMA_V3": "1", "DISABLE_MMA_V5": "1"}


@triton.jit
def triton_matmul(
    a, b, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, BAND: tl.constexpr
):
    """It has Heddle's tiles and order of blocks, but no bounds to check."""
    rows = (tl.program_id(2) * BAND + tl.program_id(0)) * BM + tl.arange(0, BM)[:, None]
    columns, depth = tl.program_id(1) * BN + tl.arange(0, BN)[None, :], tl.arange(0, BK)
    a += rows * K + depth[None, :]
    b += depth[:, None] * N + columns
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        acc = tl.dot(tl.load(a), tl.load(b), acc)
        a += BK
        b += BK * N
    tl.store(c + rows * N + columns, acc.to(tl.bfloat16))


@functools.cache
def check_ptx(name: str, ptx: str) -> None:
    for instruction, wanted in {"mma.sync": True, "cp.async.cg": True, "wgmma": False}.items():
        if (instruction in ptx) != wanted:
            raise WrongResult(f"{name}'s PTX {'lacks' if wanted else 'has'} {instruction}")


def with_heddle(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    with hd.target("sm_80" if a.is_cuda else "sim:sm_80"):
        return products.eight_lines(a, b)


def with_triton(stages: int, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    grid = TILES["BAND"], n // TILES["BN"], m // (TILES["BAND"] * TILES["BM"])
    compiled = triton_matmul[grid](a, b, c, n, k, **TILES, num_warps=8, num_stages=stages)
    check_ptx("Triton", compiled.asm["ptx"])
    return c


def compile_for_hopper() -> str:
    """What `with_triton` would run on an H100."""
    signature = dict.fromkeys("abc", "*bf16") | dict.fromkeys("NK", "i32")
    aligned = {(i,): [["tt.divisibility", 16]] for i in range(len(signature))}
    source = ASTSource(triton_matmul, signature | dict.fromkeys(TILES, "constexpr"), TILES, aligned)
    return triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 8}).asm["ptx"]


def run(is_dry: bool) -> Iterator[Result]:
    machine = find_gpu(is_dry, "sm_80")
    spec = hd.TensorSpec((4096, 4096), hd.bfloat16)
    check_ptx("Heddle", matmul.compile(spec, spec, spec, target="sm_80").asm)
    peers = [
        # Triton runs only on a GPU.
        Peer(f"Triton, {n} stages", torch.mm if is_dry else functools.partial(with_triton, n), 0.95)
        for n in (3, 4)
    ]
    with mock.patch.dict(os.environ, SWITCHES):
        if is_dry:
            check_ptx("Triton", compile_for_hopper())
        rows = products.race(machine, "Eight-line mma.sync", with_heddle, (4096,) * 3, "NN", peers)
    yield from rows
