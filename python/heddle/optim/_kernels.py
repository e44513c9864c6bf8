"""The kernels of a step, for GPUs and the CPU. Each launch serves a list of tensors.

The tensors are laid end to end, each rounded up to whole tiles, and a block takes `share` elements
of that. So a block's work is contiguous, and equal, whatever the tensors' sizes.
"""

from __future__ import annotations

from typing import Any

import heddle as hd

from ._rules import apply, precise

TILE = 1024


@hd.kernel
def step_kernel(
    weights: Any,
    gradients: Any,
    states: Any,
    numbers: Any,
    factor: float,
    step: int,
    share: int,
    RULE: hd.Const,
    MOMENTS: hd.Const,
    SETTINGS: hd.Const,
) -> None:
    """Scales the gradients by `factor`, applies `RULE`, and rounds the weights, in one pass.

    `states` has for each weight its master, if it has 16 bits, and then its moments. Each of the
    `SETTINGS` is a name, a kind, and a value or where in `numbers` to find it.
    """
    settings = {name: _setting(kind, detail, numbers, step) for name, kind, detail in SETTINGS}
    masters = int(weights[0].dtype.bits < 32)
    # Inside the loops, a rule that returns too little could not be told so.
    apply(RULE, [hd.zeros(TILE, hd.float32)] * (2 + MOMENTS), settings)
    start = hd.block_id(0) * share
    for i in range(len(weights)):
        size = len(weights[i])
        state = [states[i * (masters + MOMENTS) + k] for k in hd.unroll(masters + MOMENTS)]
        for at in range(max(start, 0), min(start + share, size), TILE):
            weight = weights[i].load(at, TILE)
            held = [each.load(at, TILE) for each in state]
            wide = precise(weight, held[0]) if masters else weight
            gradient = gradients[i].load(at, TILE).to(wide.dtype) * factor
            new = apply(RULE, [wide, gradient, *held[masters:]], settings)
            weights[i].store(at, new[0])
            for each, value in zip(state, new[1 - masters :], strict=True):
                each.store(at, value)
        start -= hd.cdiv(size, TILE) * TILE


def _setting(kind: str, detail: Any, numbers: Any, step: int) -> Any:
    if kind == "number":
        return float(numbers[detail].load())
    if kind == "tuple":
        return tuple([_setting(each[0], each[1], numbers, step) for each in detail])
    return step if kind == "step" else detail


@hd.kernel
def sum_squares(tensors: Any, sums: Any, factor: float, share: int) -> None:
    """Gives each block's sum of the squares of its elements, each times `factor`."""
    total = hd.zeros(TILE, hd.float64 if tensors[0].dtype.bits == 64 else hd.float32)
    start = hd.block_id(0) * share
    for tensor in tensors:
        for at in range(max(start, 0), min(start + share, len(tensor)), TILE):
            x = tensor.load(at, TILE).to(total.dtype) * factor
            total += x * x
        start -= hd.cdiv(len(tensor), TILE) * TILE
    sums[hd.block_id(0)].store(hd.sum(total))


@hd.kernel
def fingerprint(tensors: Any, digest: Any, share: int) -> None:
    """Adds to `digest[0]` a 64-bit hash of the elements' bits and positions."""
    word = {16: hd.uint16, 32: hd.uint32, 64: hd.uint64}[tensors[0].dtype.bits]
    total = hd.zeros(TILE, hd.uint64)
    first = 0
    for tensor in tensors:
        start = hd.block_id(0) * share - first
        for at in range(max(start, 0), min(start + share, len(tensor)), TILE):
            position = (first + at + hd.arange(TILE)).to(hd.uint64)
            bits = tensor.load(at, TILE).bitcast(word).to(hd.uint64)
            total += _mix(position * 0x9E3779B97F4A7C15 + bits)
        first += hd.cdiv(len(tensor), TILE) * TILE
    digest[0].atomic_add(hd.sum(total).bitcast(hd.int64))


def _mix(x: Any) -> Any:
    """The finalizer of SplitMix64. It is a bijection, so one changed element always shows."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)
