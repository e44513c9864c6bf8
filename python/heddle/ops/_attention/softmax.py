"""The online softmax of every kind of attention (Milakov and Gimelshein).

Keys arrive a block at a time. Its *state* has, for each query, `top`: the largest score so far;
`total`: the sum of the weights, which are relative to `top`; and `acc`: the weighted values.

`scales` are a positive scale in base two, and a power of two near it. Scaling a bias could
overflow, so scores that have one come with None for the second.

A query's *level* is the score whose weight would be 1, so its weights are
`2^(scale * (score - level))`. The forward pass leaves it for the backward. A bias can be so large
that the level rounds to it, and then the *rest* is what the level has lost.
"""

from __future__ import annotations

import math
from typing import Any

import heddle as hd

from .._tiles import Tile, View, lowest

State = tuple[Tile, Tile, Tile]


def start(rows: int, size: int, dtype: hd.DType, totals: int = 1) -> State:
    """With as many `totals` as a block has keys, those stay apart, for the caller to add up."""
    top = hd.full((rows, 1), lowest(dtype), dtype)
    return top, hd.zeros((rows, totals), dtype), hd.zeros((rows, size), dtype)


def _scale_at(top: Tile, scales: Any) -> Tile:
    """An fma keeps bits that the rounded `top` has lost. With huge scores they could overflow
    the weights, so there a power of two is the scale, which leaves nothing to lose."""
    huge = hd.abs(top) > (2.0**53 if top.dtype is hd.float64 else 2.0**24)
    return hd.where(huge, scales[1], scales[0])


def weigh(top: Tile, total: Tile, scores: Tile, scales: Any) -> tuple[Tile, Tile, Tile, Tile]:
    """The new `top` and `total`, a block's weights, and the factor by which earlier ones decay."""
    peak = hd.max(scores, axis=1, keepdims=True)
    if scales[1] is None:
        new_top = hd.maximum(top, peak)
        weights = hd.exp2((scores - new_top) * scales[0])
        decay = hd.exp2((top - new_top) * scales[0])
    else:
        # Here `top` is scaled too, which leaves one instruction before each exponential.
        scale = _scale_at(peak * scales[0], scales)
        new_top = hd.maximum(top, peak * scale)
        weights = hd.exp2(hd.fma(scores, scale, -new_top))
        decay = hd.exp2(top - new_top)
    is_apart = total.shape[1] > 1
    total = total * decay + (weights if is_apart else hd.sum(weights, axis=1, keepdims=True))
    return new_top, total, weights, decay


def average(acc: Tile, total: Tile) -> Tile:
    """A query that has seen no key gives zeros."""
    return hd.where(total == 0, 0, acc * (1 / total))


def merge(results: Tile, levels: Tile, rests: Tile, scale: Any) -> tuple[Tile, Tile, Tile]:
    """Joins one query's results over shares of the keys. Also gives their `top` and `total`."""
    top = hd.maximum(hd.max(levels), lowest(levels.dtype))
    weights = hd.exp2((levels - top if rests is None else levels - top + rests) * scale)
    total = hd.sum(weights)
    return average(hd.sum(results * weights[:, None], axis=0), total), top, total


def with_rest(top: Tile, above: Tile) -> tuple[Tile, Tile]:
    """The level `top + above`, and what its rounding loses."""
    level = top + above
    return level, hd.where(above == -math.inf, 0, top - level + above)


def finish(state: State, scales: Any, outputs: Any, batch: Tile, head: Tile, m: Tile) -> None:
    """Stores the results of the queries from `m` on, and their levels and rests if wanted."""
    (top, total, acc), (out, levels, rests) = state, outputs
    out[batch, head].store((m, 0), average(acc, total))
    if levels is not None:
        if scales[1] is None:
            level, rest = with_rest(top, hd.log(total))
            if rests is not None:
                rests[batch, head].store(m, rest.reshape(-1))
        else:
            level = (top + hd.log2(total)) * (1 / _scale_at(top, scales))
        levels[batch, head].store(m, level.reshape(-1))


def load_levels(
    levels: View, rests: View, batch: Tile, head: Tile, m: Tile, size: int, hides: bool
) -> tuple[Tile, Tile]:
    """`hides` says whether scores may be -inf, which a level of -inf would turn into NaN."""
    level = levels[batch, head].load(m, size)
    level = hd.maximum(level, lowest(level.dtype)) if hides else level
    return level, None if rests is None else rests[batch, head].load(m, size)
