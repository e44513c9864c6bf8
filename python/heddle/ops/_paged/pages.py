"""A paged cache, and a ragged batch of sequences in it, as kernels see them.

A *store* is the keys or the values: `[pages, heads, page size, size]`, with scales and zero points
if it is quantized. Position `n` of sequence `s` is row `n % page size` of the page
`table[s, n // page size]`.
"""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import heddle as hd

from ..._frameworks import is_torch
from .._operands import Operand, integers, require_shape
from .._products.quantized_tiles import decoded
from .._tiles import Tile, View, power_of_two


class Store(NamedTuple):
    codes: Any
    scales: Any = None
    zeros: Any = None

    @staticmethod
    def of(x: Any, name: str) -> Store:
        if not isinstance(x, hd.Quantized):
            dense = Operand.of(x, name, rank=0)
            if dense.dtype.kind != "float":
                raise hd.LaunchError(
                    f"'{name}' must hold floats or be an hd.Quantized, not {dense.dtype}"
                )
            store = Store(dense.array)
        else:
            _check_scheme(x, name)
            store = Store(x.codes, x.scales, x.zeros)
        if len(shape := tuple(x.shape)) != 4 or 0 in shape[1:]:
            raise hd.LaunchError(
                f"'{name}' of shape {shape} must be [pages, heads, page size, size], "
                "of which only the pages may be 0"
            )
        return store

    @property
    def tile(self) -> tuple[int, int]:
        """The columns of a tile of whole rows, and how many scales those have."""
        columns = power_of_two(int(self.codes.shape[3]), 16)
        return columns, 0 if self.scales is None else power_of_two(int(self.scales.shape[3]), 1)


def _check_scheme(x: hd.Quantized, name: str) -> None:
    """Allows what `append_pages` can write: each row has scales and zero points of its own."""
    dtype = hd.dtype(x.codes.dtype)
    if dtype.bits < 2:
        raise hd.LaunchError(f"'{name}' must have codes of 2 bits or more, not {dtype}")
    if x.group < x.shape[-1] and (x.group < 16 or x.group & (x.group - 1)):
        raise hd.LaunchError(
            f"the groups of '{name}' must be whole rows, or a power of two from 16, not {x.group}"
        )
    groups = (*x.shape[:-1], hd.cdiv(x.shape[-1], x.group))
    if x.zeros is None:
        fits = dtype.kind != "uint"
    else:
        fits = hd.dtype(x.zeros.dtype).name == f"{dtype.kind}8" and tuple(x.zeros.shape) == groups
    if not fits or tuple(x.scales.shape) != groups or x.channels is not None:
        raise hd.LaunchError(
            f"'{name}' needs scales of shape {groups} and no channels; zero points are of that "
            "shape too, uint8 for unsigned codes, int8 or none for signed ones, and none for floats"
        )


class Batch(NamedTuple):
    table: Any
    lengths: Any
    starts: Any

    @staticmethod
    def of(table: Any, lengths: Any, starts: Any, tokens: Operand) -> Batch:
        pages, counts = integers(table, "table", tokens), integers(lengths, "lengths", tokens)
        require_shape(pages, ("sequences", "pages"))
        count = pages.shape[0]
        require_shape(counts, (count,), pages)
        if starts is None:
            if tokens.shape[0] != count:
                raise hd.LaunchError(
                    f"without 'starts', {tokens} must have one token for each row of {pages}"
                )
            return Batch(pages.array, counts.array, None)
        offsets = integers(starts, "starts", tokens)
        require_shape(offsets, (count + 1,), pages)
        if count == 0 and tokens.shape[0] != 0:
            raise hd.LaunchError(f"{tokens} has tokens, but {pages} has no sequence")
        return Batch(pages.array, counts.array, offsets.array)


def refuse_gradients(**arguments: Any) -> None:
    for name, x in arguments.items():
        if is_torch(x) and x.requires_grad and sys.modules["torch"].is_grad_enabled():
            raise hd.LaunchError(
                f"'{name}' requires a gradient, but a paged cache has none; use torch.no_grad()"
            )


def read_stores(keys: Any, values: Any) -> tuple[Store, Store]:
    stores = Store.of(keys, "keys"), Store.of(values, "values")
    if tuple(keys.shape[:3]) != tuple(values.shape[:3]):
        raise hd.LaunchError(
            f"'keys' of shape {tuple(keys.shape)} and 'values' of shape {tuple(values.shape)} "
            "must agree on pages, heads and page size"
        )
    return stores


def integer(t: View, *index: Tile) -> Tile:
    return t[index].load().to(hd.int64)


def sequence_of(block: Tile, starts: View, size: int, spare: int) -> Tile:
    """The last sequence `s` whose first block, `starts[s] // size + spare * s`, is not later."""
    low, high = 0, len(starts) - 1
    while high - low > 1:
        middle = (low + high) // 2
        is_before = integer(starts, middle) // size + spare * middle <= block
        low, high = hd.where(is_before, middle, low), hd.where(is_before, high, middle)
    return low


def extent_of(s: Tile, batch: Batch, tokens: Tile, page_size: int) -> tuple[Tile, Tile, Tile]:
    """A sequence's first new token, their count, and its length. One that is wrong is empty."""
    table, lengths, starts = batch
    start, stop = (s, s + 1) if starts is None else (integer(starts, s), integer(starts, s + 1))
    is_framed = (s > 0 or start == 0) and (s < len(table) - 1 or stop == tokens)
    rises = is_framed and 0 <= start <= stop <= tokens
    assert rises, f"starts must rise from 0 to {tokens}, but sequence {s} is {start} to {stop}"
    count, length, most = stop - start, integer(lengths, s), table.shape[1] * page_size
    fits = length == 0 or count <= length <= most
    assert fits or not rises, (
        f"lengths[{s}] is {length}, but it has {count} new tokens and the table holds {most}"
    )
    return start, hd.where(rises, count, 0), hd.where(rises and fits, length, 0)


def check_page(s: Tile, index: Tile, page: Tile, pages: Tile) -> None:
    assert 0 <= page < pages, f"table[{s}, {index}] is {page}, but there are {pages} pages"


def load_rows(
    store: Store, at: Any, count: Tile | None, rows: int, tile: tuple[int, int], dtype: hd.DType
) -> Tile:
    """Decodes rows from `at`, a page, a head and a row. Those past `count` are zeros."""
    page, head, row = at

    def load(t: View, columns: int) -> Tile:
        t = t[page, head] if count is None else t[page, head, : row + count]
        return t.load((row, 0), (rows, columns))

    codes, scales, zeros = store
    x = load(codes, tile[0])
    if scales is None:
        return x.to(dtype)
    return decoded(x, scales, zeros, lambda t: load(t, tile[1]), dtype)
