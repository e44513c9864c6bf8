"""A skinny product has too few tiles to fill a GPU, so its K is split into *parts* too."""

from __future__ import annotations

from typing import Any

import heddle as hd

from .._operands import Operand
from .._tiles import Tile, View, matrix, wide


def own_part(a: View, out: View, BK: int) -> tuple[Tile, View, Tile, Any]:
    """A block's batch entry, its matrix of `out`, its part, and its steps along K.

    If `out` has one more axis than `a`, it has the sums of each part, which are added later.
    """
    batch, part, steps = hd.block_id(2), 0, range(0, a.shape[-1], BK)
    if out.ndim > a.ndim:
        batch, part = batch // len(out), batch % len(out)
        span = hd.cdiv(a.shape[-1], BK * len(out)) * BK
        out, steps = out[part], range(part * span, min((part + 1) * span, a.shape[-1]), BK)
    return batch, matrix(out, batch), part, steps


def biased(sums: Tile, bias: View, n: Tile, part: Tile) -> Tile:
    """Only the first part adds the bias."""
    if bias is None:
        return sums
    return sums + hd.where(part == 0, bias.load(n, sums.shape[-1]).to(sums.dtype), 0)


def partial_sums(out: Operand, parts: int) -> Operand:
    """What a kernel writes in place of `out`, which views contiguous memory."""
    if parts == 1:
        return out
    sums = out.new((parts, out.size), wide(out.dtype))
    return sums.view((parts, *out.shape), (out.size, *out.strides))
