"""Gated linear attention, a chunk at a time (Yang et al., "Gated Linear Attention Transformers").

With `state = exp(g)[:, None] * state + outer(k, v)` and `out = q @ state` at each position, only
the states between chunks are computed in sequence. The rest is products within a chunk.

There query `i` meets key `j` through the gates from `j + 1` to `i`. The paper's quotient of running
products overflows for strong gates. So each pair is split at the middle of the least aligned run
that holds both, which gives a product for each size of run, and no factor above 1. Every exponent
is a sum of gates, taken as a product with a matrix of zeros and ones: a *span*.
"""

from __future__ import annotations

from typing import Any

import heddle as hd

from .._tiles import Tile, View, wide

# Its exponential is 0 in every type. Unlike -inf, it can be multiplied by 0.
CLOSED = -1024.0


def pairs(size: int) -> tuple[Tile, Tile]:
    index = hd.arange(size).to(hd.int32)
    return index[:, None], index[None, :]


def halves(size: int, level: Tile) -> tuple[Tile, Tile]:
    """For runs of `2 << level`: the pairs that their middles split, and each row's span to one."""
    i, j = pairs(size)
    own, other = i >> level.to(hd.int32), j >> level.to(hd.int32)
    is_late = own % 2 == 1
    return is_late & (other == own - 1), (other == own) & ((j <= i) == is_late)


def load_gates(g: View, at: Any, shape: Any, dtype: hd.DType) -> list[Tile]:
    """Terms in `dtype` that sum to the gates, so that tensor cores can add up wider ones."""
    gates = hd.maximum(g.load(at, shape), CLOSED)
    if dtype.bits > 16 or g.dtype is dtype:
        return [gates.to(dtype)]
    return [gates.to(dtype), (gates - gates.to(dtype)).to(dtype)]


def decay(span: Tile, gates: list[Tile]) -> Tile:
    sums = hd.zeros((len(span), gates[0].shape[1]), wide(gates[0].dtype))
    for term in gates:
        sums = hd.dot(span.to(term.dtype), term, sums)
    return hd.exp(sums)


def whole_decay(gates: list[Tile]) -> Tile:
    return hd.exp(sum([hd.sum(term, axis=0) for term in gates]))


def times(x: Tile, factor: Tile) -> Tile:
    return (x * factor).to(x.dtype)


@hd.kernel
def chunk_states(
    x: View,
    y: View,
    g: View,
    first: View,
    states: View,
    last: View,
    scale: float,
    BACKWARD: hd.Const,
    TILES: hd.Const,
) -> None:
    """From keys and values, the state before each chunk. From queries and the output's gradient,
    going `BACKWARD`, the gradient of the state after each."""
    C, BK, BV = TILES
    slices, head, batch = hd.cdiv(x.shape[3], BK), hd.block_id(1), hd.block_id(2)
    corner = hd.block_id(0) % slices * BK, hd.block_id(0) // slices * BV
    state = hd.zeros((BK, BV), wide(x.dtype))
    if first is not None:
        state = first[batch, head].load(corner, (BK, BV)).to(state.dtype)
    i, j = pairs(C)
    for step in range(states.shape[2]):
        chunk = states.shape[2] - 1 - step if BACKWARD else step
        states[batch, head, chunk].store(corner, state)
        at = chunk * C, corner[0]
        gates = load_gates(g[batch, head], at, (C, BK), x.dtype)
        factor = decay(j <= i, gates) * scale if BACKWARD else decay(j > i, gates)
        left = times(x[batch, head].load(at, (C, BK)), factor)
        right = y[batch, head].load((chunk * C, corner[1]), (C, BV))
        state = hd.dot(left.T, right, state * whole_decay(gates)[:, None])
    last[batch, head].store(corner, state)


@hd.kernel
def chunk_outputs(
    q: View,
    k: View,
    y: View,
    g: View,
    states: View,
    out: View,
    scale: float,
    BACKWARD: hd.Const,
    TILES: hd.Const,
) -> None:
    """From values and states, the output. From the gradients of the output and of the states,
    going `BACKWARD`, that of the values."""
    C, BK, BV = TILES
    chunk, column = hd.block_id(0) % states.shape[2], hd.block_id(0) // states.shape[2] * BV
    head, batch = hd.block_id(1), hd.block_id(2)
    i, j = pairs(C)
    scores, acc = hd.zeros((C, C), wide(q.dtype)), hd.zeros((C, BV), wide(q.dtype))
    for row in range(0, q.shape[3], BK):
        queries, keys = [t[batch, head].load((chunk * C, row), (C, BK)) for t in (q, k)]
        gates = load_gates(g[batch, head], (chunk * C, row), (C, BK), q.dtype)
        scores += hd.where(i == j, hd.dot(queries, keys.T), 0)
        for level in range(C.bit_length() - 1):
            is_split, span = halves(C, level)
            factor = decay(span, gates)
            scores += hd.where(is_split, hd.dot(times(queries, factor), times(keys, factor).T), 0)
        if BACKWARD:
            reader = times(keys, decay(j > i, gates))
        else:
            reader = times(queries, decay(j <= i, gates) * scale)
        acc = hd.dot(reader, states[batch, head, chunk].load((row, column), (BK, BV)), acc)
    weights = (scores * scale).to(q.dtype)
    right = y[batch, head].load((chunk * C, column), (C, BV))
    acc = hd.dot(weights.T if BACKWARD else weights, right, acc)
    out[batch, head].store((chunk * C, column), acc)


@hd.kernel
def chunk_gradients(
    q: View,
    k: View,
    v: View,
    g: View,
    dout: View,
    states: View,
    dstates: View,
    dq: View,
    dk: View,
    dg: View,
    scale: float,
    TILES: hd.Const,
) -> None:
    """The gradients of a chunk's queries, keys and gates. That of an exponent goes back through
    its span, so a gate's is never the difference of two large sums."""
    C, BK, BV = TILES
    dtype = wide(q.dtype)
    chunk, row = hd.block_id(0) % states.shape[2], hd.block_id(0) // states.shape[2] * BK
    head, batch, at = hd.block_id(1), hd.block_id(2), (chunk * C, row)
    dscores, carried = hd.zeros((C, C), dtype), hd.zeros(BK, dtype)
    dqueries, dkeys = hd.zeros((C, BK), dtype), hd.zeros((C, BK), dtype)
    for column in range(0, v.shape[3], BV):
        do, values = [t[batch, head].load((chunk * C, column), (C, BV)) for t in (dout, v)]
        s, ds = [t[batch, head, chunk].load((row, column), (BK, BV)) for t in (states, dstates)]
        dscores = hd.dot(do, values.T, dscores)
        dqueries, dkeys = hd.dot(do, s.T, dqueries), hd.dot(values, ds.T, dkeys)
        carried += hd.sum(s.to(dtype) * ds, axis=1)

    def back(span: Tile, dexponents: Tile, dgates: Tile) -> Tile:
        return hd.dot(span.to(q.dtype).T, dexponents.to(q.dtype), dgates)

    i, j = pairs(C)
    queries, keys = [t[batch, head].load(at, (C, BK)) for t in (q, k)]
    gates = load_gates(g[batch, head], at, (C, BK), q.dtype)
    dqueries, dkeys = dqueries * decay(j <= i, gates) * scale, dkeys * decay(j > i, gates)
    dgates = hd.zeros((C, BK), dtype) + carried * whole_decay(gates)
    dgates = back(j > i, keys * dkeys, back(j <= i, queries * dqueries, dgates))

    own = hd.sum(hd.where(i == j, dscores, 0), axis=1, keepdims=True) * scale
    dqueries, dkeys = dqueries + own * keys, dkeys + own * queries
    dweights = (dscores * scale).to(q.dtype)
    for level in range(C.bit_length() - 1):
        is_split, span = halves(C, level)
        factor, part = decay(span, gates), hd.where(is_split, dweights, 0)
        to_queries = hd.dot(part, times(keys, factor)) * factor
        to_keys = hd.dot(part.T, times(queries, factor)) * factor
        dqueries, dkeys = dqueries + to_queries, dkeys + to_keys
        dgates = back(span, queries * to_queries + keys * to_keys, dgates)
    for t, gradient in (dq, dqueries), (dk, dkeys), (dg, dgates):
        t[batch, head].store(at, gradient)
