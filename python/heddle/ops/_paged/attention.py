"""Attention over a paged cache: its arguments, tiles and launches."""

from __future__ import annotations

import math
from typing import Any

import heddle as hd

from .._attention.arrays import check_head_size
from .._attention.tiles import Outline, forward_tiling
from .._operands import Operand, expected, finite_number, require_shape
from .._tiles import power_of_two, scheduled, wide
from . import kernels
from .kernels import LEAST_SHARE, Tiles
from .pages import Batch, Store, read_stores, refuse_gradients

MAX_PARTS = 128
# A sequence decodes if its new tokens are at most so many, and make at most so many rows.
DECODED_TOKENS, DECODED_ROWS = 4, 32


def _plan(q: Operand, keys: Store, values: Store, few: int | None) -> tuple[Tiles, hd.Kernel]:
    """The tiles and the kernel for decoding up to `few` tokens, or else for prefill."""
    _, heads, page, size = keys.codes.shape
    page, sizes, chip = int(page), (int(size), int(values.codes.shape[3])), q.chip
    # Converted keys and values pass through registers, which leaves fewer for the scores.
    is_converted = any(hd.dtype(x.codes.dtype) is not q.dtype for x in (keys, values))
    cost = 4 if is_converted and not few else 1
    rows, step, warps = forward_tiling(
        Outline(16 if few else 128, sizes, q.dtype, chip, True, cost)
    )
    group = min(power_of_two(int(q.shape[1] // heads), 1), rows)
    tokens, stages = rows // group, None
    if few:
        tokens = max(min(few, tokens, DECODED_ROWS // group), 1)
    flip = bool(few and chip and not chip.multiplies_by_warp and q.dtype.bits == 16)
    if flip:
        # A product has at least 8 columns. Two small blocks share a processor, so that one
        # streams its pages while the other starts or ends.
        group, step, warps = max(group, 8 // tokens), min(step, 64), 4
        # Larger heads get as many stages as fit.
        stages = 3 + is_converted if max(sizes) <= 256 else None
    tiles = Tiles(tokens, group, math.gcd(step, page), page, keys.tile, values.tile, flip)
    return tiles, scheduled(kernels.paged_decode if few else kernels.paged_prefill, warps, stages)


def _head_blocks(q: Operand, keys: Store, tiles: Tiles) -> Any:
    heads = keys.codes.shape[1]
    return heads * hd.cdiv(q.shape[1] // heads, tiles.heads)


def _parts(q: Operand, blocks: int, capacity: int) -> int:
    """How many blocks share a sequence's keys. The host knows only how many the table holds.

    There are several blocks for each processor, so that none idles for long at the end; and one
    long sequence among many short ones is split too.
    """
    wanted = max(hd.cdiv(8 * q.processors, max(blocks, 1)), capacity // 8192)
    return min(wanted, capacity // LEAST_SHARE, MAX_PARTS)


def _launch(
    q: Operand, keys: Store, values: Store, batch: Batch, scale: float, out: Operand
) -> None:
    inputs = q.array, keys, values, batch, scale / math.log(2)
    (sequences, pages), heads = batch.table.shape, q.shape[1]

    few, decode = _plan(q, keys, values, 1 if batch.starts is None else DECODED_TOKENS)
    across = _head_blocks(q, keys, few)
    parts = _parts(q, expected(sequences * across), expected(pages * few.page, 4096))
    if parts < 2:
        decode[sequences, across](*inputs, out.array, None, few)
    else:
        shape = sequences, parts, few.tokens, heads
        partial = [q.new(each, wide(q.dtype)).array for each in ((*shape, out.shape[2]), shape)]
        decode[sequences * parts, across](*inputs, *partial, few)
        most = power_of_two(parts, 32)
        kernels.paged_merge[sequences, heads](*partial, batch, out.array, most, few)

    if batch.starts is not None:
        many, prefill = _plan(q, keys, values, None)
        grid = q.shape[0] // many.tokens + sequences, _head_blocks(q, keys, many)
        prefill[grid](*inputs, out.array, few.tokens, many)


def paged_attention(
    q: Any,
    keys: Any,
    values: Any,
    table: Any,
    lengths: Any,
    starts: Any = None,
    *,
    scale: float | None = None,
) -> Any:
    """Returns causal attention for the new tokens of many sequences, as `[tokens, heads, size]`.

    Args:
        q: The queries, `[tokens, heads, size]`. They are their sequences' last positions. If they
            have more heads than the cache, consecutive ones share a head of it.
        keys: `[pages, heads, page size, size]`, as floats or an `hd.Quantized`.
        values: Likewise. Their size and their type may differ.
        table: Each sequence's pages in order, `[sequences, pages]`. Unused entries are not read.
        lengths: The tokens that each sequence has in the cache, with the new ones. A sequence of
            length 0 is idle, and gives zeros.
        starts: Sequence `s` has the tokens from `starts[s]` to `starts[s + 1]`. By default it has
            the one token `s`.
        scale: By default, one over the square root of the head size.
    """
    refuse_gradients(q=q, keys=keys, values=values)
    queries, stores = Operand.of_floats(q, "q"), read_stores(keys, values)
    require_shape(queries, ("tokens", "heads", "size"))
    _, heads, _, size = shape = tuple(keys.shape)
    if queries.shape[2] != size or queries.shape[1] % heads != 0:
        raise hd.LaunchError(
            f"{queries} must have the head size of 'keys' of shape {shape}, and a multiple of "
            "its heads"
        )
    check_head_size(queries, size)
    check_head_size("'values'", values.shape[3])
    batch = Batch.of(table, lengths, starts, queries)
    factor = int(size) ** -0.5 if scale is None else finite_number(scale, "scale")
    out = queries.new((*queries.shape[:2], values.shape[3]))
    if not isinstance(out.size, int) or out.size:
        _launch(queries, *stores, batch, factor, out)
    return out.like(q)
