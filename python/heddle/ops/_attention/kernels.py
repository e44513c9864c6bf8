"""Attention that never stores its scores (Dao, "FlashAttention-2", algorithms 1 and 2).

Every kernel skips the keys that `lengths` and the diagonal hide. `softmax.py` says what levels and
rests are.
"""

from __future__ import annotations

import math
from typing import Any

import heddle as hd

from .._tiles import Tile, View, wide
from . import softmax
from .arguments import Inputs, Known, Outputs, Settings
from .blocks import below, dropper, key_count, scorer, seen_by, within


@hd.kernel
def flash_attention(
    x: Inputs,
    outputs: Outputs,
    settings: Settings,
    exact_scale: Tile,
    NEGATE: hd.Const,
    TILES: hd.Const,
) -> None:
    """If `out` and `levels` have a first axis of parts, each part takes its share of the keys."""
    q, k, v, lengths, mask, bias, counters = x
    out, levels, rests = outputs
    scale, factor, dropout, seed, diagonal, from_end = settings
    BM, BN, D, DV = TILES
    dtype = wide(q.dtype)
    scales = scale.to(dtype), exact_scale.to(dtype) if bias is None else None

    # Later queries see more keys, so they start first.
    block, head, batch = hd.grid_size(0) - 1 - hd.block_id(0), hd.block_id(1), hd.block_id(2)
    key_head, length = head // (q.shape[1] // k.shape[1]), key_count(k, lengths, batch)
    keys, values = k[batch, key_head], v[batch, key_head]
    diagonal += hd.where(from_end, length, 0)

    first, last = 0, length
    if out.ndim == 5:
        block, part = block // len(out), block % len(out)
        share = hd.cdiv(length, BN * len(out)) * BN
        out, levels, first, last = out[part], levels[part], part * share, (part + 1) * share
        rests = None if rests is None else rests[part]

    m = block * BM
    queries = q[batch, head].load((m, 0), (BM, D))

    score, drop = scorer(mask, bias, factor, NEGATE), dropper(q, k, counters, dropout, seed)

    def scores(n: Tile) -> Tile:
        return score(hd.dot(queries, keys.load((n, 0), (BN, D)).T), batch, head, m, n)

    def add(state: Any, scores: Tile, values: Tile, n: Tile) -> Any:
        top, total, p, decay = softmax.weigh(state[0], state[1], scores, scales)
        p = drop(p, batch, head, m, n).to(v.dtype)
        return top, total, hd.dot(p, values, state[2] * decay)

    state = softmax.start(BM, DV, dtype)

    # Whole blocks that the first query sees need no mask. Those the last does not see are skipped.
    unmasked = seen_by(m, length, diagonal) // BN * BN
    end = seen_by(min(m + BM, q.shape[2]) - 1, length, diagonal)
    for n in range(first, min(unmasked, last), BN):
        state = add(state, scores(n), values.load((n, 0), (BN, DV)), n)
    values = within(values, length, lengths)
    for n in range(max(first, unmasked), min(end, last), BN):
        visible = below(seen_by(m + hd.arange(BM), length, diagonal) - n, BN)
        masked = hd.where(visible, scores(n), -math.inf)
        state = add(state, masked, values.load((n, 0), (BN, DV)), n)
    softmax.finish(state, scales, (out, levels, rests), batch, head, m)


@hd.kernel
def merge_parts(parts: Outputs, outputs: Outputs, scale: float, TILE: hd.Const) -> None:
    """Joins one query's results over shares of the keys, each weighted by its share of the sum."""
    row, head, batch = hd.block_id(0), hd.block_id(1), hd.block_id(2)
    (results, part_levels, part_rests), (out, levels, rests) = parts, outputs
    level = part_levels[:, batch, head, row].load(0, TILE[0], fill=-math.inf)
    rest = None if part_rests is None else part_rests[:, batch, head, row].load(0, TILE[0])
    result = results[:, batch, head, row].load((0, 0), TILE)
    merged, top, total = softmax.merge(result, level, rest, scale)
    out[batch, head, row].store(0, merged)
    if levels is not None:
        level, rest = softmax.with_rest(top, hd.log2(total) / scale)
        levels[batch, head, row].store(level)
        if rests is not None:
            rests[batch, head, row].store(rest)


@hd.kernel
def attention_deltas(out: View, dout: View, deltas: View, dq: View, TILE: hd.Const) -> None:
    """`delta = dout . out` is the mean of a query's `dout . value`. Also clears `dq`, if given."""
    BM, D, DV = TILE
    m, head, batch = hd.block_id(0) * BM, hd.block_id(1), hd.block_id(2)
    o, do = [t[batch, head].load((m, 0), (BM, DV)).to(deltas.dtype) for t in (out, dout)]
    deltas[batch, head].store(m, hd.sum(o * do, axis=1))
    if dq is not None:
        dq[batch, head].store((m, 0), hd.zeros((BM, D), dq.dtype))


@hd.kernel
def attention_key_gradients(
    x: Inputs,
    known: Known,
    dq: View,
    dk: View,
    dv: View,
    dbias: View,
    settings: Settings,
    NEGATE: hd.Const,
    TILES: hd.Const,
) -> None:
    """A block of keys meets all the queries that see it. Any of the gradients may be None.

    Scores are transposed, a row for each key, so that they are the left factor of `dk` and `dv`.
    `dq` is added to atomically, and lacks `factor`. Skipped blocks of `dbias` are not written.
    """
    q, k, v, lengths, mask, bias, counters = x
    dout, levels, rests, deltas = known
    scale, factor, dropout, seed, diagonal, from_end = settings
    BM, BN, D, DV = TILES
    dtype = wide(q.dtype)
    n, key_head, batch = hd.block_id(0) * BN, hd.block_id(1), hd.block_id(2)
    group, count, length = q.shape[1] // k.shape[1], q.shape[2], key_count(k, lengths, batch)
    diagonal += hd.where(from_end, length, 0)
    exists = None if lengths is None else (n + hd.arange(BN) < length)[:, None]
    keys = k[batch, key_head].load((n, 0), (BN, D), mask=exists)
    values = v[batch, key_head].load((n, 0), (BN, DV), mask=exists)
    score = scorer(mask, bias, factor, NEGATE, transposed=True)
    drop = dropper(q, k, counters, dropout, seed, transposed=True)
    hides = mask is not None or bias is not None

    def add(sums: Any, head: Tile, m: Tile, masked: Tile) -> tuple[Tile, Tile]:
        key_sums, value_sums = sums
        queries = q[batch, head].load((m, 0), (BM, D))
        do = dout[batch, head].load((m, 0), (BM, DV))

        # The sums fill most registers, so each value is made as late as it can be.
        level, rest = softmax.load_levels(levels, rests, batch, head, m, BM, hides)
        p = score(hd.dot(keys, queries.T), batch, head, m, n) - level
        p = hd.exp2((p if rest is None else p - rest) * scale)
        if masked:
            key = n + hd.arange(BN)
            p = hd.where(below(hd.where(key < length, key - diagonal - m, BM), BM), 0, p)
        p = p.to(q.dtype)
        if dv is not None:
            value_sums = hd.dot(drop(p, batch, head, m, n), do, value_sums)

        delta = deltas[batch, head].load(m, BM)
        if dropout is None:
            # As the dot's first value, delta takes no registers of its own.
            ds = p * hd.dot(values, do.T, hd.zeros((BN, BM), dtype) - delta)
        else:
            ds = p * (drop(hd.dot(values, do.T), batch, head, m, n) - delta)
        if dbias is not None:
            dbias[batch, head].T.store((n, m), ds)
        ds = ds.to(q.dtype)
        if dk is not None:
            key_sums = hd.dot(ds, queries, key_sums)
        if dq is not None:
            dq[batch, head].accumulate((m, 0), hd.dot(ds.T, keys))
        return key_sums, value_sums

    # Queries that do not see the first key are skipped. Those that see the last need no mask.
    # Both are plainly multiples of BM, which tells the compiler that accesses are aligned.
    first = max(hd.where(n < length, n - diagonal, count + BM), 0) // BM * BM
    unmasked = hd.where(n + BN <= length, n + BN - 1 - diagonal, count)
    unmasked = max(unmasked + BM - 1, 0) // BM * BM
    sums = hd.zeros((BN, D), dtype), hd.zeros((BN, DV), dtype)
    for head in range(key_head * group, (key_head + 1) * group):
        for m in range(first, count, BM):
            sums = add(sums, head, m, masked=m < unmasked)

    if dk is not None:
        dk[batch, key_head].store((n, 0), sums[0] * factor)
    if dv is not None:
        dv[batch, key_head].store((n, 0), sums[1])


@hd.kernel
def attention_query_gradients(
    x: Inputs, known: Known, dq: View, settings: Settings, NEGATE: hd.Const, TILES: hd.Const
) -> None:
    """Gives `dq` without atomics, at the price of computing the weights once more."""
    q, k, v, lengths, mask, bias, counters = x
    dout, levels, rests, deltas = known
    scale, factor, dropout, seed, diagonal, from_end = settings
    BM, BN, D, DV = TILES
    m, head, batch = (hd.grid_size(0) - 1 - hd.block_id(0)) * BM, hd.block_id(1), hd.block_id(2)
    key_head, length = head // (q.shape[1] // k.shape[1]), key_count(k, lengths, batch)
    diagonal += hd.where(from_end, length, 0)
    queries, do = q[batch, head].load((m, 0), (BM, D)), dout[batch, head].load((m, 0), (BM, DV))
    score, drop = scorer(mask, bias, factor, NEGATE), dropper(q, k, counters, dropout, seed)
    hides = mask is not None or bias is not None
    level, rest = softmax.load_levels(levels, rests, batch, head, m, BM, hides)
    level, delta = level[:, None], deltas[batch, head].load(m, BM)[:, None]

    def add(sums: Tile, n: Tile, masked: bool) -> Tile:
        ks, vs = [within(t[batch, key_head], length, lengths if masked else None) for t in (k, v)]
        keys, values = ks.load((n, 0), (BN, D)), vs.load((n, 0), (BN, DV))
        scores, dp = hd.dot(queries, keys.T), hd.dot(do, values.T)
        p = score(scores, batch, head, m, n) - level
        p = hd.exp2((p if rest is None else p - rest[:, None]) * scale)
        if masked:
            p = hd.where(below(seen_by(m + hd.arange(BM), length, diagonal) - n, BN), p, 0)
        return hd.dot((p * (drop(dp, batch, head, m, n) - delta)).to(q.dtype), keys, sums)

    sums = hd.zeros((BM, D), wide(q.dtype))
    unmasked = seen_by(m, length, diagonal) // BN * BN
    for n in range(0, unmasked, BN):
        sums = add(sums, n, masked=False)
    for n in range(unmasked, seen_by(min(m + BM, q.shape[2]) - 1, length, diagonal), BN):
        sums = add(sums, n, masked=True)
    dq[batch, head].store((m, 0), sums * factor)


@hd.kernel
def rescale(x: View, out: View, factor: float, TILE: hd.Const) -> None:
    i = hd.block_id(0) * TILE
    out.store(i, x.load(i, TILE) * factor)
