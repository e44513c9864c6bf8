"""Linear layers on quantized weights, against the same layer in bfloat16."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from harness.machine import Machine, find_gpu
from harness.measure import Result
from harness.race import Peer, Race
from products import BLAS

import heddle as hd

# Llama 8B's widest layer.
ROWS, DEPTH = 14336, 4096
# For each count of tokens, the ratio to reach with int4.
GOALS = {1: 3.3, 16: 2.7, 2048: 0.8}
OTHER_WIDTHS = [hd.int2, hd.int3, hd.int5, hd.int6, hd.int7, hd.int8]


@dataclass
class Layer:
    quantized: hd.Quantized
    dense: torch.Tensor

    @property
    def nbytes(self) -> int:
        """The smaller side decides how many layers it takes to keep each out of the cache."""
        return self.quantized.nbytes


def race(machine: Machine, dtype: hd.DType, tokens: int, goal: float | None) -> Result:
    m, n, k = machine.sizes(tokens, ROWS, DEPTH)

    def make_inputs() -> tuple[torch.Tensor, Layer]:
        w = hd.quantize(machine.normal(n, k), dtype)
        return machine.normal(m, k), Layer(w, w.dequantize(hd.bfloat16))

    return Race(
        f"ops.linear {dtype} {tokens}x{ROWS}x{DEPTH}",
        make_inputs,
        lambda x, layer: hd.ops.linear(x, layer.quantized),
        [Peer(f"{BLAS}, bfloat16", lambda x, layer: x @ layer.dense.T, goal)],
        lambda x, layer: x.float() @ layer.quantized.dequantize().T,
        flops=2 * m * n * k,
        size=n * k * dtype.bits // 8 + 2 * (n * hd.cdiv(k, 128) + m * k + m * n),
    ).run(machine)[0]


def against_the_limit(row: Result) -> Result:
    """Judges a row by the time that its bytes take at the data sheet's rate."""
    judged = Result(row.work, "its bytes", 0.7, row.unit, note=row.note, failed=row.failed)
    if row.share is not None:
        judged.ours, judged.theirs = row.ours, row.ours / row.share
        judged.ratio = judged.share = row.share
    elif row.ratio is not None:
        judged.skipped("this machine's limits are not known")
    return judged


def run(is_dry: bool) -> Iterator[Result]:
    machine = find_gpu(is_dry)
    for tokens, goal in GOALS.items():
        yield race(machine, hd.int4, tokens, goal)
    for dtype in OTHER_WIDTHS[:1] if is_dry else OTHER_WIDTHS:
        yield against_the_limit(race(machine, dtype, 1, None))
