"""Products in which each group of rows has a weight of its own.

A tile reads on into the next group's rows, as a plain load is the fastest, and drops their results.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import heddle as hd

from .._operands import Operand, expected, require_same_dtype
from .._products.quantized_tiles import STEP, Fields, weights
from .._tiles import Tile, View, power_of_two, wide
from .groups import Groups, own_tile


def factor(w: View | Fields, group: Tile, k: Tile, n: Tile, TILING: Tiling) -> Tile:
    """A `depth` x `width` tile of a group's right factor, which may be quantized."""
    if not isinstance(w, Fields):
        return w[group].load((k, n), (TILING.depth, TILING.width))
    own = w.pick(lambda t: t[group])
    if TILING.is_backward:
        return weights(own, (k, n), TILING.depth, TILING.dtype)
    return weights(own, (n, k), TILING.width, TILING.dtype).T


def count_groups(w: View | Fields) -> int:
    return len(w.codes if isinstance(w, Fields) else w)


@hd.kernel
def grouped_tiles(
    w: View | Fields, tiles: View, x: View, out: View, scale: Tile, TILING: hd.Const
) -> None:
    group, m, end = own_tile(tiles)
    n, has_group = hd.block_id(1) * TILING.width, group < count_groups(w)
    if m < end and (has_group or TILING.clears):
        acc = hd.zeros((TILING.height, TILING.width), wide(TILING.dtype))
        for k in range(0, x.shape[1] if has_group else 0, TILING.depth):
            a = x.load((m, k), (TILING.height, TILING.depth)).to(TILING.dtype)
            acc = hd.dot(a, factor(w, group, k, n, TILING), acc)
        if scale is not None:
            acc *= scale
        out[:end].store((m, n), acc)


@hd.kernel
def gated_tiles(
    w: View | Fields,
    tiles: View,
    x: View,
    out: View,
    kept_gate: View,
    kept_up: View,
    SHARE: hd.Const,
    TILING: hd.Const,
) -> None:
    """Multiplies by both halves of a weight, and gates one by the other."""
    group, m, end = own_tile(tiles)
    n, has_group = hd.block_id(1) * TILING.width, group < count_groups(w)
    if m < end and has_group:
        gate = up = hd.zeros((TILING.height, TILING.width), wide(TILING.dtype))
        for k in range(0, x.shape[1], TILING.depth):
            a = x.load((m, k), (TILING.height, TILING.depth)).to(TILING.dtype)
            gate = hd.dot(a, factor(w, group, k, n, TILING), gate)
            up = hd.dot(a, factor(w, group, k, out.shape[1] + n, TILING), up)
        # The sums of the largest tile leave registers for the activations of only half of it.
        width = TILING.width // 2 if TILING.height * TILING.width >= 128 * 128 else TILING.width
        for i in hd.unroll(0, TILING.width, width):
            # Rounded, they are what the backward pass will see.
            gates, ups = [sums[:, i : i + width].to(x.dtype) for sums in (gate, up)]
            if kept_gate is not None:
                kept_gate[:end].store((m, n + i), gates)
                kept_up[:end].store((m, n + i), ups)
            gates = gates.to(wide(x.dtype))
            out[:end].store((m, n + i), gates * SHARE(gates)[0] * ups)


@hd.kernel
def grouped_outer(bounds: View, a: View, b: View, out: View, TILE: hd.Const) -> None:
    """`a.T @ b` over each group's rows. One block sums them all, in order."""
    height, width, depth = TILE
    m, n, group = hd.block_id(0) * height, hd.block_id(1) * width, hd.block_id(2)
    start, end = bounds[group].load(), bounds[group + 1].load()
    acc = hd.zeros((height, width), wide(a.dtype))
    for row in range(start, end, depth):
        left = a[:end].load((row, m), (depth, height))
        acc = hd.dot(left.T, b[:end].load((row, n), (depth, width)), acc)
    out[group].store((m, n), acc)


class Tiling(NamedTuple):
    height: int
    width: int
    depth: int
    #: What is multiplied.
    dtype: hd.DType
    #: Whether the sum is over a quantized weight's rows, and not its columns.
    is_backward: bool = False
    #: Whether the rows of no group get zeros.
    clears: bool = False


def stacked(w: Any, name: str, x: Operand) -> Operand | hd.Quantized:
    """Takes a matrix for each group, by which `x` can be multiplied."""
    if not isinstance(w, hd.Quantized):
        w = Operand.of(w, name, rank=0)
        require_same_dtype(x, w)
    elif w.channels is not None:
        raise hd.LaunchError(f"'{name}' has reordered channels, which grouped products do not take")
    if len(w.shape) != 3:
        raise hd.LaunchError(f"'{name}' has shape {w.shape}, but needs 3 dimensions")
    weight: Operand | hd.Quantized = w
    return weight


def _dense_tile(x: Operand, height: int, columns: int, depth: int) -> tuple[int, int]:
    """The width and depth of a step."""
    if (chip := x.chip) is None:
        most = (32, 128) if height <= 8 else (128, 64)
    elif x.dtype.bits > 16:
        most = 64, 32
    elif height < 128:
        most = 128, (128 if height < 64 and chip.stages > 2 else 64)
    else:
        most = 256, (64 if chip.stages * (height + 256) * 128 <= chip.shared_bytes else 32)
    width, step = (power_of_two(expected(n), 16) for n in (columns, depth))
    return min(most[0], width), min(most[1], step)


def _prepare(x: Operand, w: Any, groups: Groups, is_backward: bool) -> tuple[Any, Tiling]:
    """A weight of `[groups, out, in]` as the kernels take it, and their tiles."""
    if not isinstance(w, hd.Quantized):
        right = w if is_backward else w.transposed()
        tile = _dense_tile(x, groups.height, right.shape[2], right.shape[1])
        return right.array, Tiling(groups.height, *tile, x.dtype)
    rows = 32 if x.on_cpu or x.dtype.bits > 16 else 64 if is_backward else 128
    tile = (STEP, rows) if is_backward else (rows, STEP)
    tiling = Tiling(groups.height, *tile, wide(x.dtype) if x.on_cpu else x.dtype, is_backward)
    return Fields.of(w), tiling


def multiply(
    x: Any,
    w: Operand | hd.Quantized,
    groups: Groups,
    *,
    is_backward: bool = False,
    clears: bool = False,
    scale: float | None = None,
) -> Any:
    """Returns `x @ w[g].T` for each group, or `x @ w[g]` if it `is_backward`."""
    rows = Operand.of(x, "x")
    right, tiling = _prepare(rows, w, groups, is_backward)
    out = rows.new((x.shape[0], w.shape[2 if is_backward else 1]))
    grid = groups.grid(hd.cdiv(out.shape[1], tiling.width))
    grouped_tiles[grid](right, groups.tiles, x, out.base, scale, tiling._replace(clears=clears))
    return out.base


def multiply_gated(
    x: Any, w: Operand | hd.Quantized, groups: Groups, out: Any, halves: Any, share: Any
) -> None:
    right, tiling = _prepare(Operand.of(x, "x"), w, groups, False)
    tiling = tiling._replace(width=max(tiling.width // 2, 16))
    grid = groups.grid(hd.cdiv(out.shape[1], tiling.width))
    gated_tiles[grid](right, groups.tiles, x, out, *halves, share, tiling)


def outer(a: Any, b: Any, groups: Groups) -> Any:
    """Returns `a.T @ b` for each group: the gradient of a weight."""
    left = Operand.of(a, "a")
    count, rows, columns = groups.bounds.shape[0] - 1, left.shape[1], b.shape[1]
    out = left.new((count, rows, columns))
    height = min(power_of_two(expected(rows), 16), 128 if left.dtype.bits == 16 else 64)
    width, depth = _dense_tile(left, height, columns, min(groups.height, 64))
    grid = hd.cdiv(rows, height), hd.cdiv(columns, width), count
    grouped_outer[grid](groups.bounds, a, b, out.base, (height, width, depth))
    return out.base
