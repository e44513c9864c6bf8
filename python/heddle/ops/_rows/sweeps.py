"""Sweeps along rows of any width.

A block takes `TILE[0]` rows. If they fit in the tile (`WHOLE`), they are read once and stay in
registers. Otherwise each sweep reads them a piece at a time, and all but the first from the cache.
"""

from __future__ import annotations

from typing import Any

import heddle as hd

from .._operands import Operand, Shape, require_shape, row_grid
from .._tiles import Tile, View, lowest, power_of_two, row_tile, scheduled, wide

CPU_PIECE = 2048


def pieces(x: View, TILE: Any, WHOLE: bool) -> Any:
    """The first column of each piece. A second sweep reverses them, to start on what is cached."""
    return range(0, 1 if WHOLE else x.shape[1], TILE[1])


def reader(x: View, row: Tile, TILE: Any, WHOLE: bool, fill: float = 0) -> Any:
    """A function from a column to the piece that starts there, in the type for sums."""
    held = x.load((row, 0), TILE, fill=fill).to(wide(x.dtype)) if WHOLE else None
    return lambda at: held if WHOLE else x.load((row, at), TILE, fill=fill).to(wide(x.dtype))


def row_sum(x: Tile) -> Tile:
    return hd.sum(x, axis=1, keepdims=True)


def inside(x: View, column: Tile, TILE: Any) -> Tile:
    """Which columns of a piece exist."""
    return hd.arange(TILE[1]).to(hd.int32) < min(x.shape[1] - column, TILE[1]).to(hd.int32)


def max_and_total(x: View, read: Any, TILE: Any, WHOLE: bool) -> tuple[Tile, Tile]:
    """Each row's maximum, and its sum of `exp(x - maximum)`, in one sweep that reads with -inf."""
    if WHOLE:
        top = hd.max(read(0), axis=1, keepdims=True)
        return top, row_sum(hd.exp(read(0) - top))

    dtype = wide(x.dtype)
    if TILE[1] <= CPU_PIECE:
        top, total = hd.full((1, 1), lowest(dtype), dtype), hd.zeros((1, 1), dtype)
        for column in pieces(x, TILE, WHOLE):
            piece = read(column)
            new = hd.maximum(top, hd.max(piece, axis=1, keepdims=True))
            top, total = new, total * hd.exp(top - new) + row_sum(hd.exp(piece - new))
        return top, total

    # On a GPU each column of the tile keeps its own pair, so that threads meet only at the end.
    tops, totals = hd.full(TILE, lowest(dtype), dtype), hd.zeros(TILE, dtype)
    for column in range(0, x.shape[1], 2 * TILE[1]):
        a, b = read(column), read(column + TILE[1])
        new = hd.maximum(tops, hd.maximum(a, b))
        tops, totals = new, totals * hd.exp(tops - new) + hd.exp(a - new) + hd.exp(b - new)
    top = hd.max(tops, axis=1, keepdims=True)
    return top, row_sum(totals * hd.exp(tops - top))


def row_tiling(x: Operand, most: int = 16384) -> dict[str, Any]:
    """`TILE` and `WHOLE` for a kernel that can hold a row of `most` 32-bit values."""
    columns = power_of_two(x.shape[-1], 64)
    if columns * max(x.dtype.bits // 32, 1) <= most:
        return {"TILE": (max(4096 // columns, 1), columns), "WHOLE": True}
    return {
        "TILE": (1, CPU_PIECE if x.on_cpu else 8192 * 32 // max(x.dtype.bits, 32)),
        "WHOLE": False,
    }


def over_rows(kernel: Any, x: Operand, tiling: dict[str, Any], *args: Any) -> None:
    """Launches a block for each tile of rows of each matrix of `x`."""
    grid = row_grid(x.shape, tiling["TILE"][0])
    # Few large blocks keep few rows in flight, so that those stay in the cache between sweeps.
    scheduled(kernel, None if tiling["WHOLE"] else 16)[grid](*args, **tiling)


def own_tile(TILE: Any) -> tuple[Any, Tile]:
    """Where rows need no sweep: the corner of a block's tile, and its matrix. See `tile_grid`."""
    return (hd.block_id(1) * TILE[0], hd.block_id(0) * TILE[1]), hd.block_id(2)


def tile_grid(shape: Shape) -> tuple[tuple[int, ...], tuple[int, int]]:
    """A block for each tile of each matrix, and the shape of a tile."""
    tile = row_tile(shape[-1], 2048)
    return (hd.cdiv(shape[-1], tile[1]), *row_grid(shape, tile[0])), tile


def per_column(value: Any, name: str, x: Operand) -> Operand | None:
    """Takes an optional argument that has a float for each column of `x`."""
    if value is None:
        return None
    operand = Operand.of_floats(value, name)
    require_shape(operand, x.shape[-1:], x)
    return operand
