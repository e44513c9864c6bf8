"""Sorts rows into groups, and cuts the groups into tiles, without the host learning their sizes."""

from __future__ import annotations

from typing import Any, NamedTuple

import heddle as hd

from .._operands import Operand, expected
from .._tiles import Tile, View, power_of_two

# The choices that one block counts, and the groups or tiles that it compares at once.
CHUNK, SOME = 128, 64


def _bins(indices: View, repeat: Tile, chunk: Tile, groups: Tile, what: str | None = None) -> Tile:
    """A chunk's choices. Those of no group go to one more, and what is past the end to none."""
    at = chunk * CHUNK + hd.arange(CHUNK)
    chosen, exists = indices.gather(at // repeat).to(hd.int64), at < len(indices) * repeat
    has_group = (chosen >= 0) & (chosen < groups)
    if what is not None:
        is_valid = has_group | ~exists | ((chosen == -1) & (indices.dtype.kind == "int"))
        wrong = chosen[hd.argmin(is_valid.to(hd.int32))]
        assert is_valid, f"{what} {wrong} was chosen, but there are {groups}; only -1 means none"
    return hd.where(exists, hd.where(has_group, chosen, groups), -1).to(hd.int32)


@hd.kernel
def count_choices(indices: View, repeat: Tile, counts: View, WHAT: hd.Const) -> None:
    chunk, first = hd.block_id(0), hd.block_id(1) * SOME
    bins, own = _bins(indices, repeat, chunk, len(counts) - 1, WHAT), first + hd.arange(SOME)
    counts[:, chunk].store(first, hd.sum(own.to(hd.int32)[:, None] == bins, axis=1))


@hd.kernel
def running_totals(counts: View, totals: View) -> None:
    total = hd.zeros((), hd.int64)
    for at in range(0, len(counts), 2048):
        some = counts.load(at, 2048).to(hd.int64)
        totals.store(at, total + hd.cumsum(some))
        total += hd.sum(some)


@hd.kernel
def place_choices(totals: View, indices: View, repeat: Tile, rows: View, order: View) -> None:
    """A stable counting sort. `totals[g, c]` is the row after chunk c's last choice of group g."""
    chunk, groups, i = hd.block_id(0), len(totals) - 1, hd.arange(CHUNK)
    bins = _bins(indices, repeat, chunk, groups)
    from_here = hd.sum((bins[:, None] == bins) & (i[:, None] <= i), axis=1)
    row = totals[:, chunk].gather(bins) - from_here
    order.scatter(row, chunk * CHUNK + i, mask=bins >= 0)
    rows.store(chunk * CHUNK, hd.where(bins < groups, row, -1))


class Sorted(NamedTuple):
    """Choices in the order of their groups. Those of no group come last."""

    #: For each choice its row, or -1 if it has no group.
    rows: Any
    #: For each row its choice.
    order: Any
    #: For each group the row after its last.
    ends: Any


def sort_choices(
    indices: Operand, groups: int, what: str, beside: Operand, repeat: int = 1
) -> Sorted:
    """Each index stands for `repeat` choices in a row."""
    flat, size = indices.base.reshape(indices.size), indices.size * repeat
    chunks = size // CHUNK + 1
    counts, totals = (beside.new((groups + 1, chunks), t) for t in (hd.int32, hd.int64))
    rows, order = (beside.new((size,), hd.int64).base for _ in range(2))
    count_choices[chunks, groups // SOME + 1](flat, repeat, counts.base, what)
    running_totals[1](counts.dense(counts.size).array, totals.dense(totals.size).array)
    place_choices[chunks](totals.base, flat, repeat, rows, order)
    return Sorted(rows, order, totals.base[:groups, chunks - 1])


@hd.kernel
def cut_groups(ends: View, rows: Tile, bounds: View, tiles: View, BM: hd.Const) -> None:
    """The rows after the last group count as one more. No `ends` make tiles overlap."""
    first, i = hd.block_id(0) * SOME, hd.arange(SOME)
    tile = first + i[:, None]
    found = [hd.zeros(SOME, hd.int64) for _ in hd.unroll(3)]
    rows_before, tiles_before = hd.zeros((), hd.int64), hd.zeros((), hd.int64)
    for g in range(0, len(ends) + 1, SOME):
        given = hd.where(g + i < len(ends), ends.load(g, SOME).to(hd.int64), rows)
        end = hd.scan(hd.minimum(hd.maximum(given, rows_before), rows), hd.maximum)
        assert end == given, f"'offsets' must never fall, and lie between 0 and the {rows} rows"
        start = hd.where(i == 0, rows_before, end[i - 1])
        count = hd.cdiv(end - start, BM)
        within = tile - (tiles_before + hd.cumsum(count) - count)
        owns = (within >= 0) & (within < count)
        for at, value in enumerate((g + i, start + within * BM, end)):
            found[at] += hd.sum(hd.where(owns, value, 0), axis=1)
        if first == 0:
            bounds.store(g, start)
        rows_before, tiles_before = hd.max(end), tiles_before + hd.sum(count)
    for at, value in enumerate(found):
        tiles[at].store(first, value)


class Groups(NamedTuple):
    """Consecutive runs of rows. Each tile of `height` rows belongs to one of them."""

    #: Group g has the rows from `bounds[g]` to `bounds[g + 1]`.
    bounds: Any
    #: `[3, tiles]`: the group, the first row, and the group's end. Spare tiles hold zeros.
    tiles: Any
    height: int

    def grid(self, columns: int) -> tuple[int, int]:
        """`columns` blocks for each tile."""
        return self.tiles.shape[1], columns


def _height(x: Operand, rows: int) -> int:
    """For groups of `rows` on average. A second tile would read a small group's weights again."""
    if x.on_cpu:
        return 8 if rows <= 8 else 32 if rows <= 128 else 128
    if x.dtype.bits > 16:
        return 16 if rows <= 16 else 64
    return min(power_of_two(rows * 3 // 2, 16), 128)


def cut(ends: Any, rows: int, x: Operand) -> Groups:
    """`x` gives the device, and the dtype that is multiplied."""
    groups = ends.shape[0]
    height = _height(x, expected(rows) // max(expected(groups), 1))
    most = rows // height + groups + 1
    if isinstance(most, int):
        most = max(min(most, rows), 1)
    bounds, tiles = (x.new(shape, hd.int64).base for shape in ((groups + 1,), (3, most)))
    cut_groups[hd.cdiv(most, SOME)](ends, rows, bounds, tiles, height)
    return Groups(bounds, tiles, height)


def own_tile(tiles: View) -> tuple[Tile, Tile, Tile]:
    """The group, first row and end of the block's tile, on the grid of `Groups.grid`."""
    group, first, end = [tiles[i, hd.block_id(0)].load() for i in hd.unroll(3)]
    return group, first, end
