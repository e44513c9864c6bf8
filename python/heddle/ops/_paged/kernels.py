"""Causal attention over a paged cache (Kwon et al., "PagedAttention"), in a ragged batch.

A tile of queries has a row for each of a few tokens and each head that shares their keys, so those
keys are read once. A sequence with few new tokens *decodes*: they make one tile, and blocks share
out its keys (Dao et al., "Flash-Decoding"). The others *prefill*, with a block for each tile.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import heddle as hd

from .._attention import softmax
from .._attention.blocks import below
from .._tiles import Tile, View, wide
from .pages import Batch, Store, check_page, extent_of, integer, load_rows, sequence_of

# Fewer keys than this are not worth a block of their own.
LEAST_SHARE = 256


class Tiles(NamedTuple):
    tokens: int
    heads: int
    # The keys of one step, which divide a page.
    step: int
    page: int
    # Each is a `Store.tile`.
    keys: tuple[int, int]
    values: tuple[int, int]
    # Whether products are transposed, so that the keys fill a matrix instruction's rows.
    flip: bool = False


def heads_of(q: View, keys: View, index: Tile, size: int) -> tuple[Tile, Tile, Tile]:
    """A key head, and the start and the stop of up to `size` query heads that share it."""
    group = q.shape[1] // keys.shape[1]
    tiles = hd.cdiv(group, size)
    head = index // tiles
    first = head * group + index % tiles * size
    return head, first, min(first + size, (head + 1) * group)


def share_of(length: Tile, parts: Tile, step: int) -> Tile:
    return hd.cdiv(max(hd.cdiv(length, parts), LEAST_SHARE), step) * step


def attend(
    q: View, cache: Any, s: Tile, head: Tile, position: Tile, span: Any, scale: Tile, T: Tiles
) -> tuple[Tile, Tile]:
    """The results of the queries from `position` on over a span of keys, and the base-two
    logarithms of their sums."""
    keys, values, table = cache
    first, last = span
    rows, dtype = T.tokens * T.heads, wide(q.dtype)
    queries = q.load((0, 0, 0), (T.tokens, T.heads, T.keys[0])).reshape(rows, -1)

    def dot(a: Tile, b: Tile, acc: Tile = None) -> Tile:
        return hd.dot(b.T, a.T, acc if acc is None else acc.T).T if T.flip else hd.dot(a, b, acc)

    def absorb(state: Any, n: Tile, masked: bool) -> Any:
        top, total, acc = state
        at = integer(table, s, n // T.page), head, n % T.page
        scores = dot(queries, load_rows(keys, at, None, T.step, T.keys, q.dtype).T)
        scores *= scale.to(dtype)
        if masked:
            seen = hd.minimum(position + 1 + hd.arange(rows) // T.heads, last)
            scores = hd.where(below(seen - n, T.step), scores, -math.inf)
        top, total, weights, decay = softmax.weigh(top, total, scores, (1.0, None))
        # A weight of zero would not stop a NaN in the unused rest of a page.
        v = load_rows(values, at, last - n if masked else None, T.step, T.values, q.dtype)
        return top, total, dot(weights.to(q.dtype), v, acc * decay)

    # Flipped, a query's keys lie across the warps, so their sums stay apart until the end.
    state = softmax.start(rows, T.values[0], dtype, T.step if T.flip else 1)
    unmasked = max(min(position + 1, last) // T.step * T.step, first)
    for n in range(first, unmasked, T.step):
        state = absorb(state, n, False)
    for n in range(unmasked, last, T.step):
        state = absorb(state, n, True)

    top, total, acc = state
    total = hd.sum(total, axis=1, keepdims=True)
    out, level = softmax.average(acc, total), top + hd.log2(total)
    return out.reshape(T.tokens, T.heads, -1), level.reshape(T.tokens, T.heads)


def check_pages(table: View, s: Tile, span: Any, pages: Tile, size: int) -> None:
    """Only reports: a page that is outside reads as zeros anyway."""
    stop = hd.cdiv(span[1], size)
    for i in range(span[0] // size, stop, 128):
        indices = i + hd.arange(128)
        used = table[s].load(i, 128).to(hd.int64)
        bad = hd.min(hd.where((used < 0) | (used >= pages), indices, stop))
        if bad < stop:
            check_page(s, bad, integer(table, s, bad), pages)


@hd.kernel
def paged_decode(
    q: View,
    keys: Store,
    values: Store,
    batch: Batch,
    scale: float,
    out: View,
    levels: View,
    T: hd.Const,
) -> None:
    """With `levels`, both results are `[sequences, parts, tokens, heads, ...]`, to be merged."""
    parts = 1 if levels is None else levels.shape[1]
    s, part = hd.block_id(0) // parts, hd.block_id(0) % parts
    start, count, length = extent_of(s, batch, len(q), T.page)
    share = share_of(length, parts, T.step)
    span = part * share, min((part + 1) * share, length)
    if not 0 < count <= T.tokens or (levels is not None and span[0] >= length):
        return
    head, first, last = heads_of(q, keys.codes, hd.block_id(1), T.heads)
    if hd.block_id(1) == 0:
        check_pages(batch.table, s, span, len(keys.codes), T.page)

    cache = keys, values, batch.table
    queries = q[start : start + count, first:last]
    result, level = attend(queries, cache, s, head, length - count, span, scale, T)
    if levels is None:
        out[start : start + count, first:last].store((0, 0, 0), result)
    else:
        out[s, part, :count, first:last].store((0, 0, 0), result)
        levels[s, part, :count, first:last].store((0, 0), level)


@hd.kernel
def paged_merge(
    parts: View, levels: View, batch: Batch, out: View, PARTS: hd.Const, T: hd.Const
) -> None:
    """Joins one head's results over shares of the keys, each weighted by its share of the sum."""
    s, head = hd.block_id(0), hd.block_id(1)
    start, count, length = extent_of(s, batch, len(out), T.page)
    used = hd.cdiv(length, share_of(length, levels.shape[1], T.step))
    for i in range(hd.where(count <= T.tokens, count, 0)):
        level = levels[s, :used, i, head].load(0, PARTS, fill=-math.inf)
        results = parts[s, :used, i, head].load((0, 0), (PARTS, T.values[0]))
        out[start + i, head].store(0, softmax.merge(results, level, None, 1.0)[0])


@hd.kernel
def paged_prefill(
    q: View,
    keys: Store,
    values: Store,
    batch: Batch,
    scale: float,
    out: View,
    FEW: hd.Const,
    T: hd.Const,
) -> None:
    """Each sequence has a spare block for its last tile, so the host need not read `starts`."""
    # Later queries see more keys, so they start first.
    block = hd.grid_size(0) - 1 - hd.block_id(0)
    s = sequence_of(block, batch.starts, T.tokens, 1)
    start, count, length = extent_of(s, batch, len(q), T.page)
    m = (block - start // T.tokens - s) * T.tokens
    if count <= FEW or not 0 <= m < count:
        return
    head, first, last = heads_of(q, keys.codes, hd.block_id(1), T.heads)
    position = length - count + m
    span = 0, min(position + T.tokens, length)
    if hd.block_id(1) == 0 and m + T.tokens >= count:
        check_pages(batch.table, s, span, len(keys.codes), T.page)

    cache = keys, values, batch.table
    queries = q[start + m : start + count, first:last]
    result, _ = attend(queries, cache, s, head, position, span, scale, T)
    out[start + m : start + count, first:last].store((0, 0, 0), result)
