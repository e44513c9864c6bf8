"""Makes the pages of a cache, and writes new keys and values to them."""

from __future__ import annotations

from typing import Any

import heddle as hd

from ...quantization._quantize import code_range, divided, rounded_up, scale_type
from ...quantization._quantized import code_type, group_size
from .._attention.arrays import check_head_size
from .._operands import Operand, require_shape
from .._tiles import Tile, View, power_of_two
from .pages import (
    Batch,
    Store,
    check_page,
    extent_of,
    integer,
    read_stores,
    refuse_gradients,
    sequence_of,
)


def store_rows(x: View, store: Store, page: Tile, row: Tile, heads: int, form: Any) -> None:
    """Writes some heads of one token. They are rounded as `hd.quantize` rounds them."""
    (codes, scales, zeros), ((columns, groups), limits) = store, form
    at = hd.block_id(1) * heads, 0
    tile = x.load(at, (heads, columns))
    if scales is not None:
        least, most = limits
        tile = tile.to(hd.float32).reshape(heads, groups, -1)
        low, high = hd.minimum(hd.min(tile, 2), 0), hd.maximum(hd.max(tile, 2), 0)
        scale = hd.maximum(-low, high) / most if zeros is None else (high - low) / (most - least)
        # Rounding up by its bits would turn a NaN into something else.
        scale = hd.where(hd.isnan(scale), scale, rounded_up(scale, scales.dtype))
        scales[page, :, row].store(at, scale)
        tile = divided(tile, scale[:, :, None])
        if codes.dtype.kind != "float":
            tile = hd.round(tile)
        if zeros is not None:
            zero = least - hd.round(divided(low, scale))
            zeros[page, :, row].store(at, zero)
            tile += zero[:, :, None]
    codes[page, :, row].store(at, tile.reshape(heads, columns))


@hd.kernel
def append_tokens(
    k: View,
    v: View,
    keys: Store,
    values: Store,
    batch: Batch,
    PAGE: hd.Const,
    HEADS: hd.Const,
    FORMS: hd.Const,
) -> None:
    token = hd.block_id(0)
    s = token if batch.starts is None else sequence_of(token, batch.starts, 1, 0)
    start, count, length = extent_of(s, batch, len(k), PAGE)
    if length == 0:
        return
    n = length - count + token - start
    page, row = integer(batch.table, s, n // PAGE), n % PAGE
    # What is written to a page that is outside is dropped.
    check_page(s, n // PAGE, page, len(keys.codes))
    store_rows(k[token], keys, page, row, HEADS, FORMS[0])
    store_rows(v[token], values, page, row, HEADS, FORMS[1])


def _form(store: Store) -> Any:
    return store.tile, None if store.scales is None else code_range(hd.dtype(store.codes.dtype))


def append_pages(
    k: Any, v: Any, keys: Any, values: Any, table: Any, lengths: Any, starts: Any = None
) -> None:
    """Writes the keys and values of new tokens to a paged cache, quantizing them if it is.

    `k` and `v` are `[tokens, heads, size]`. The other arguments are those of `paged_attention`:
    `lengths` counts the new tokens already, and they become each sequence's last.
    """
    refuse_gradients(k=k, v=v, keys=keys, values=values)
    new, stores = (Operand.of_floats(k, "k"), Operand.of_floats(v, "v")), read_stores(keys, values)
    tokens, (_, heads, page, _) = new[0].shape[0], keys.shape
    for x, store in zip(new, stores, strict=True):
        require_shape(x, (tokens, heads, store.codes.shape[3]), "'k' and the cache")
        check_head_size(x, x.shape[2])
    batch = Batch.of(table, lengths, starts, new[0])
    rows = min(power_of_two(int(heads), 1), 8)
    constants = int(page), rows, tuple(map(_form, stores))
    append_tokens[tokens, hd.cdiv(heads, rows)](
        new[0].array, new[1].array, *stores, batch, *constants
    )


def empty_pages(
    shape: tuple[int, int, int, int],
    dtype: object,
    device: str = "cpu",
    *,
    group: int | None = None,
    scale_dtype: object = hd.bfloat16,
) -> Any:
    """Returns the keys or the values of a paged cache. Their elements are not set.

    Args:
        shape: `[pages, heads, page size, size]`.
        dtype: Floats of 16 bits or more give an `hd.Array`, and narrower types an `hd.Quantized`,
            which has zero points if they are integers.
        device: As for `hd.empty`.
        group: The elements of a head that share a scale: a power of two from 16, or None for all.
        scale_dtype: As for `hd.quantize`.
    """
    element = hd.dtype(dtype)
    if element.bits > 8:
        if group is not None:
            raise hd.LaunchError(f"'group' is for types of 8 bits or fewer, not {element}")
        pages: Any = hd.empty(shape, element, device)
    else:
        kind = scale_type(scale_dtype)
        codes = hd.empty(shape, code_type(element, "dtype"), device, packed=element.bits < 8)
        size = group_size(group, codes.shape[-1])
        groups = (*codes.shape[:-1], hd.cdiv(codes.shape[-1], size))
        zeros = None if element.kind == "float" else hd.empty(groups, f"{element.kind}8", device)
        pages = hd.Quantized(codes, hd.empty(groups, kind, device), zeros, size)
    Store.of(pages, "pages")
    return pages
