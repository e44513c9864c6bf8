"""Attention with the user's mask and score functions (Dong et al., "Flex Attention").

These are the kernels of `_attention/kernels.py`, with the same levels and scales, but they walk
the lists of `block_masks.py`.
"""

from __future__ import annotations

import math
from typing import Any

import heddle as hd

from .._attention import softmax
from .._tiles import Tile, View, wide
from .block_masks import Bound, masker, positions, walk


def rescorer(bound: Bound, factor: Tile, negate: bool) -> Any:
    """Makes scores of products, and gives the function's slope. Only with one are they scaled."""
    function, tensors = bound

    def score(products: Tile, place: Any, with_slope: bool) -> tuple[Tile, Tile]:
        def apply(scores: Tile) -> Tile:
            # It may leave out an axis, or be a number.
            result = function(scores, *place, *tensors) * hd.full(scores.shape, 1, scores.dtype)
            assert result.shape == scores.shape, "a score function must keep the scores' shape"
            return result.to(scores.dtype)

        if function is None:
            return -products if negate else products, None
        if with_slope:
            return hd.value_and_slope(apply, products * factor)
        return apply(products * factor), None

    return score


def score_gradients(p: Tile, centered: Tile, slope: Tile) -> Tile:
    """Where a key is hidden the slope may be anything, so a weight of zero is not enough."""
    return p * centered if slope is None else hd.where(p == 0, 0, p * centered * slope)


@hd.kernel
def flex_outputs(
    q: View, k: View, v: View, lists: View, mask: Bound, scoring: Bound,
    out: View, levels: View, rests: View,
    scale: Tile, exact_scale: Tile, factor: float,
    NEGATE: hd.Const, TILES: hd.Const,
) -> None:  # fmt: skip
    BM, BN, D, DV = TILES
    dtype = wide(q.dtype)
    scales = scale.to(dtype), exact_scale.to(dtype) if scoring.function is None else None
    sees = masker(mask, q.shape[2], k.shape[2])
    score = rescorer(scoring, factor, NEGATE)

    # In most masks later queries see more keys, so they start first.
    m, head, batch = (hd.grid_size(0) - 1 - hd.block_id(0)) * BM, hd.block_id(1), hd.block_id(2)
    key_head = head // (q.shape[1] // k.shape[1])
    queries = q[batch, head].load((m, 0), (BM, D))

    def add(state: Any, n: Tile, masked: bool) -> Any:
        place = batch, head, *positions(m, n, (BM, BN))
        keys = k[batch, key_head].load((n, 0), (BN, D))
        scores, _ = score(hd.dot(queries, keys.T), place, False)
        if masked:
            scores = hd.where(sees(*place), scores, -math.inf)
        values = v[batch, key_head].load((n, 0), (BN, DV))
        top, total, p, decay = softmax.weigh(state[0], state[1], scores, scales)
        return top, total, hd.dot(p.to(v.dtype), values, state[2] * decay)

    state = softmax.start(BM, DV, dtype)
    full, steps, start = walk(lists, batch, head, m, BN)
    for i in range(full):
        state = add(state, start(i), masked=False)
    for i in range(full, steps):
        state = add(state, start(i), masked=True)
    softmax.finish(state, scales, (out, levels, rests), batch, head, m)


@hd.kernel
def flex_key_gradients(
    q: View, k: View, v: View, lists: View, mask: Bound, scoring: Bound,
    dout: View, levels: View, rests: View, deltas: View,
    dq: View, dk: View, dv: View,
    scale: float, factor: float,
    NEGATE: hd.Const, TILES: hd.Const,
) -> None:  # fmt: skip
    """Scores are transposed, a row for each key. `dq` is added to, and lacks `factor`."""
    BM, BN, D, DV = TILES
    dtype = wide(q.dtype)
    sees = masker(mask, q.shape[2], k.shape[2])
    score = rescorer(scoring, factor, NEGATE)
    n, key_head, batch = hd.block_id(0) * BN, hd.block_id(1), hd.block_id(2)
    keys = k[batch, key_head].load((n, 0), (BN, D))
    values = v[batch, key_head].load((n, 0), (BN, DV))

    def add(sums: Any, head: Tile, m: Tile, masked: Tile) -> tuple[Tile, Tile]:
        key_sums, value_sums = sums
        place = batch, head, *positions(m, n, (BN, BM), transposed=True)
        queries = q[batch, head].load((m, 0), (BM, D))
        do = dout[batch, head].load((m, 0), (BM, DV))

        level, rest = softmax.load_levels(levels, rests, batch, head, m, BM, hides=True)
        p, slope = score(hd.dot(keys, queries.T), place, dk is not None or dq is not None)
        p = hd.exp2((p - level if rest is None else p - level - rest) * scale)
        if masked:
            p = hd.where(sees(*place), p, 0)
        p = p.to(q.dtype)
        if dv is not None:
            value_sums = hd.dot(p, do, value_sums)

        centered = hd.zeros((BN, BM), dtype) - deltas[batch, head].load(m, BM)
        ds = score_gradients(p, hd.dot(values, do.T, centered), slope).to(q.dtype)
        if dk is not None:
            key_sums = hd.dot(ds, queries, key_sums)
        if dq is not None:
            dq[batch, head].accumulate((m, 0), hd.dot(ds.T, keys))
        return key_sums, value_sums

    sums, group = (hd.zeros((BN, D), dtype), hd.zeros((BN, DV), dtype)), q.shape[1] // k.shape[1]
    for head in range(key_head * group, (key_head + 1) * group):
        full, steps, start = walk(lists, batch, head, n, BM)
        for i in range(steps):
            sums = add(sums, head, start(i), masked=i >= full)

    if dk is not None:
        dk[batch, key_head].store((n, 0), sums[0] * factor)
    if dv is not None:
        dv[batch, key_head].store((n, 0), sums[1])


@hd.kernel
def flex_query_gradients(
    q: View, k: View, v: View, lists: View, mask: Bound, scoring: Bound,
    dout: View, levels: View, rests: View, deltas: View, dq: View,
    scale: float, factor: float,
    NEGATE: hd.Const, TILES: hd.Const,
) -> None:  # fmt: skip
    """Gives `dq` without atomics, at the price of computing the weights once more."""
    BM, BN, D, DV = TILES
    sees = masker(mask, q.shape[2], k.shape[2])
    score = rescorer(scoring, factor, NEGATE)
    m, head, batch = (hd.grid_size(0) - 1 - hd.block_id(0)) * BM, hd.block_id(1), hd.block_id(2)
    key_head = head // (q.shape[1] // k.shape[1])
    queries, do = q[batch, head].load((m, 0), (BM, D)), dout[batch, head].load((m, 0), (BM, DV))
    level, rest = softmax.load_levels(levels, rests, batch, head, m, BM, hides=True)
    level, delta = level[:, None], deltas[batch, head].load(m, BM)[:, None]

    def add(sums: Tile, n: Tile, masked: bool) -> Tile:
        place = batch, head, *positions(m, n, (BM, BN))
        keys = k[batch, key_head].load((n, 0), (BN, D))
        values = v[batch, key_head].load((n, 0), (BN, DV))
        products, dp = hd.dot(queries, keys.T), hd.dot(do, values.T)
        p, slope = score(products, place, True)
        p = hd.exp2((p - level if rest is None else p - level - rest[:, None]) * scale)
        if masked:
            p = hd.where(sees(*place), p, 0)
        return hd.dot(score_gradients(p, dp - delta, slope).to(q.dtype), keys, sums)

    sums = hd.zeros((BM, D), wide(q.dtype))
    full, steps, start = walk(lists, batch, head, m, BN)
    for i in range(full):
        sums = add(sums, start(i), masked=False)
    for i in range(full, steps):
        sums = add(sums, start(i), masked=True)
    dq[batch, head].store((m, 0), sums * factor)
