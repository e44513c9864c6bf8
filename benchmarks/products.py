"""Matrix products against the GPU vendor's library."""

import itertools
import statistics
from collections.abc import Iterator

import torch
from harness.machine import IS_ROCM, Contender, Machine, find_gpu
from harness.measure import Result
from harness.race import Peer, Race
from matmul import matmul

import heddle as hd

# Rows, columns and depth.
TRANSFORMER_SHAPES = [
    # GPT-2's four layers, on 8,192 tokens.
    (8192, 2304, 768),
    (8192, 768, 768),
    (8192, 3072, 768),
    (8192, 768, 3072),
    # Llama 8B's, on 4,096.
    (4096, 6144, 4096),
    (4096, 4096, 4096),
    (4096, 14336, 4096),
    (4096, 4096, 14336),
    # Llama 70B's deepest, and Llama 8B's on few tokens.
    (2048, 8192, 28672),
    (512, 4096, 14336),
    (128, 14336, 4096),
    (16, 14336, 4096),
]
# For each operand, N if it is row-major and T if it is a transposed view.
ORDERS = ["NN", "NT", "TN", "TT"]

BLAS = "hipBLAS" if IS_ROCM else "cuBLAS"
# A block of AMD's has twice the registers.
BM = 256 if IS_ROCM else 128


def eight_lines(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    c = a.new_empty(a.shape[0], b.shape[1])
    matmul[hd.cdiv(c.shape[0], BM), hd.cdiv(c.shape[1], 256)](a, b, c, BM)
    return c


def blas(goal: float | None) -> list[Peer]:
    return [Peer(BLAS, torch.mm, goal)]


def race(
    machine: Machine, title: str, ours: Contender, shape: tuple, order: str, peers: list[Peer]
) -> list[Result]:
    m, n, k = machine.sizes(*shape)

    def operand(rows: int, columns: int, letter: str) -> torch.Tensor:
        return machine.normal(rows, columns) if letter == "N" else machine.normal(columns, rows).T

    return Race(
        f"{title} {'x'.join(map(str, shape))} {order}",
        lambda: (operand(m, k, order[0]), operand(k, n, order[1])),
        ours,
        peers,
        lambda a, b: a.float() @ b.float(),
        flops=2 * m * n * k,
        size=2 * (m * k + k * n + m * n),
    ).run(machine)


def transformer_shapes(machine: Machine) -> Iterator[Result]:
    mean = Result("ops.matmul, 12 shapes x 4 orders, geometric mean", BLAS, 0.97)
    if machine.lack:
        yield mean.skipped(machine.lack)
        return
    rows = []
    shapes = TRANSFORMER_SHAPES[-1:] if machine.is_dry else TRANSFORMER_SHAPES
    for shape, order in itertools.product(shapes, ORDERS):
        rows += race(machine, "ops.matmul", hd.ops.matmul, shape, order, blas(None))
        yield rows[-1]
    if any(row.failed for row in rows):
        yield mean.skipped("a shape failed")
        return
    mean.unit = rows[0].unit
    for field in ("ours", "theirs", "ratio", "share"):
        if all(values := [getattr(row, field) for row in rows]):
            setattr(mean, field, statistics.geometric_mean(values))
    yield mean


def run(is_dry: bool) -> Iterator[Result]:
    machine = find_gpu(is_dry)
    for n in (4096, 8192):
        yield from race(machine, "Eight-line matmul", eight_lines, (n, n, n), "NN", blas(1))
    # GPT-2's logits, whose rows are not aligned.
    yield from race(machine, "ops.matmul", hd.ops.matmul, (4096, 50257, 768), "NT", blas(3))
    yield from transformer_shapes(machine)
