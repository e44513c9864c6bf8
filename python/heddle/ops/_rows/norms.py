"""Layer normalization and RMS normalization.

Both make `(x - center - drift) * scale` of a row. The mean is two numbers, since far from zero one
float is too coarse. RMS normalization has only the scale. `stats` keeps them for the backward.
"""

from __future__ import annotations

from typing import Any

import heddle as hd

from ..._tracing import recompute
from .._gradients import saved, wanted
from .._operands import Operand, array, finite_number, flat, merge_leading
from .._sums import sum_like
from .._tiles import Tile, View, matrix, wide
from .sweeps import (
    inside,
    over_rows,
    per_column,
    pieces,
    reader,
    row_sum,
    row_tiling,
)


def times(y: Tile, weight: View, column: Tile) -> Tile:
    return y if weight is None else y * weight.load(column, y.shape[1]).to(y.dtype)


def moments(x: View, read: Any, center: Tile, TILE: Any, WHOLE: bool) -> tuple[Tile, Tile]:
    """The mean of `x - center`, and the variance."""
    sums, squares = hd.zeros(TILE, center.dtype), hd.zeros(TILE, center.dtype)
    for column in pieces(x, TILE, WHOLE):
        deviation = hd.where(inside(x, column, TILE), read(column) - center, 0)
        sums += deviation
        squares += deviation * deviation
    drift = row_sum(sums) / x.shape[1]
    return drift, row_sum(squares) / x.shape[1] - drift * drift


@hd.kernel
def norm_rows(
    x: View,
    weight: View,
    bias: View,
    out: View,
    stats: View,
    eps: float,
    CENTERED: hd.Const,
    TILE: hd.Const,
    WHOLE: hd.Const,
) -> None:
    row, batch = hd.block_id(0) * TILE[0], hd.block_id(1)
    x, out, dtype = matrix(x, batch), matrix(out, batch), wide(x.dtype)
    read = reader(x, row, TILE, WHOLE)

    if CENTERED:
        # The first piece gives a guess at the mean. Only a poor one costs another sweep.
        center = row_sum(read(0)) / min(x.shape[1], TILE[1])
        drift, variance = moments(x, read, center, TILE, WHOLE)
        if not WHOLE and hd.any(drift * drift > variance):
            center += drift
            drift, variance = moments(x, read, center, TILE, WHOLE)
    else:
        squares = hd.zeros(TILE, dtype)
        for column in pieces(x, TILE, WHOLE):
            values = read(column)
            squares += values * values
        variance = row_sum(squares) / x.shape[1]
    scale = hd.rsqrt(hd.maximum(variance, 0) + eps)

    for column in reversed(pieces(x, TILE, WHOLE)):
        y = (read(column) - center - drift if CENTERED else read(column)) * scale
        y = times(y, weight, column)
        out.store((row, column), y if bias is None else y + bias.load(column, TILE[1]).to(dtype))
    if stats is not None:
        for i, value in enumerate((scale, center, drift) if CENTERED else (scale,)):
            matrix(stats, batch).store((row, i), value)


def normalized(x: View, stats: View, at: Any, CENTERED: bool, TILE: Any) -> tuple[Tile, Tile]:
    """A tile of the forward's result before its weight, and the scale of its rows."""
    scale, center, drift = [stats.load((at[0], i), (TILE[0], 1)) for i in (0, 1, 2)]
    values = x.load(at, TILE).to(scale.dtype)
    if CENTERED:
        values = hd.where(inside(x, at[1], TILE), values - center - drift, 0)
    return values * scale, scale


@hd.kernel
def norm_gradient_sums(
    x: View, weight: View, stats: View, dy: View, sums: View, CENTERED: hd.Const, TILE: hd.Const
) -> None:
    """For rows wider than a tile, the two sums along them that `norm_gradients` needs."""
    row = hd.block_id(0) * TILE[0]
    along, offset = hd.zeros(TILE, sums.dtype), hd.zeros(TILE, sums.dtype)
    for column in range(0, x.shape[1], TILE[1]):
        g = times(dy.load((row, column), TILE).to(sums.dtype), weight, column)
        along += g * normalized(x, stats, (row, column), CENTERED, TILE)[0]
        offset += g
    sums.store((row, 0), row_sum(along))
    sums.store((row, 1), row_sum(offset))


@hd.kernel
def norm_gradients(
    x: View,
    weight: View,
    stats: View,
    dy: View,
    sums: View,
    dx: View,
    dweight: View,
    dbias: View,
    CENTERED: hd.Const,
    TILE: hd.Const,
) -> None:
    """A block goes down a strip of columns. Its share of `dweight` and `dbias` is a row of them."""
    column, part, dtype = hd.block_id(0) * TILE[1], hd.block_id(1), stats.dtype
    weight_sums, bias_sums = hd.zeros(TILE, dtype), hd.zeros(TILE, dtype)
    for row in range(part * TILE[0], x.shape[0], hd.grid_size(1) * TILE[0]):
        y, scale = normalized(x, stats, (row, column), CENTERED, TILE)
        g = dy.load((row, column), TILE).to(dtype)
        weight_sums += g * y
        bias_sums += g
        if dx is not None:
            g = times(g, weight, column)
            if sums is None:
                along, offset = row_sum(g * y), row_sum(g)
            else:
                along, offset = [sums.load((row, i), (TILE[0], 1)) for i in (0, 1)]
            g -= y * (along / x.shape[1])
            dx.store((row, column), (g - offset / x.shape[1] if CENTERED else g) * scale)
    if dweight is not None:
        dweight[part].store(column, hd.sum(weight_sums, axis=0))
    if dbias is not None:
        dbias[part].store(column, hd.sum(bias_sums, axis=0))


def _run(x: Any, weight: Any, bias: Any, eps: float, centered: bool, keep: bool) -> tuple[Any, Any]:
    values = Operand.of_floats(x, "x")
    vectors = array(per_column(weight, "weight", values)), array(per_column(bias, "bias", values))
    result = values.new(values.shape)
    kept = [values.new((*values.shape[:-1], 3 if centered else 1), wide(values.dtype))] * keep
    if result.size:
        values, out, *stats = merge_leading([values, result, *kept], 1)
        arrays = values.array, *vectors, out.array, stats[0].array if keep else None
        over_rows(norm_rows, out, row_tiling(out), *arrays, eps, centered)
    return result.like(x), kept[0].base if keep else None


@hd.custom_vjp(nondiff_argnums=(3, 4))
def _norm(x: Any, weight: Any, bias: Any, eps: float, centered: bool) -> Any:
    return _run(x, weight, bias, eps, centered, keep=False)[0]


def _forward(x: Any, weight: Any, bias: Any, eps: float, centered: bool) -> Any:
    inputs = saved(x=x, weight=weight, bias=bias)
    out, stats = _run(x, weight, bias, eps, centered, keep=True)
    return out, (*inputs, stats)


def _backward(eps: float, centered: bool, residuals: Any, dy: Any) -> Any:
    x, weight, bias, stats = residuals
    matrices = [flat(Operand.of(t, "x")) for t in (x, stats, dy)]
    values = Operand.of(matrices[0], "x")
    rows, width = values.shape
    given = values.array, weight, *matrices[1:]
    dx = values.new(x.shape) if wanted(x) else None

    tiling, sums = row_tiling(values, most=8192), None
    tile = tiling["TILE"] if tiling["WHOLE"] else (1, 2048)
    if dx and not tiling["WHOLE"]:
        sums = stats.new_empty((rows, 2))
        norm_gradient_sums[rows](*given, sums, centered, tile)

    strips = hd.cdiv(width, tile[1])
    parts = min(hd.cdiv(4 * values.processors, strips or 1), hd.cdiv(rows, 4 * tile[0]))
    shares = [stats.new_empty((parts, width)) if wanted(t) else None for t in (weight, bias)]
    norm_gradients[strips, parts](
        *given, sums, array(dx and dx.dense(rows, width)), *shares, centered, tile
    )
    gradients = [dx and dx.base]
    for share, vector in zip(shares, (weight, bias), strict=True):
        gradients.append(None if share is None else sum_like(share, vector))
    return gradients


@recompute
def _in_graph(x: Any, weight: Any, bias: Any, eps: float, centered: bool) -> Any:
    values = Operand.of_floats(x, "x")
    per_column(weight, "weight", values)
    per_column(bias, "bias", values)
    y = x.to(wide(x.dtype))
    if centered:
        y = y - hd.mean(y.detach(), -1, keepdims=True)
    variance = hd.mean(y * y, -1, keepdims=True)
    if centered:
        drift = hd.mean(y, -1, keepdims=True)
        y, variance = y - drift, hd.maximum(variance - drift * drift, 0)
    y = y * hd.rsqrt(variance + eps)
    y = y if weight is None else y * weight.to(y.dtype)
    return (y if bias is None else y + bias.to(y.dtype)).to(x.dtype)


_norm.defvjp(_forward, _backward)
_norm._in_graph = _in_graph


def layer_norm(x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Any:
    """Returns `(x - mean) / sqrt(variance + eps) * weight + bias` along the last axis."""
    return _norm(x, weight, bias, finite_number(eps, "eps"), True)


def rms_norm(x: Any, weight: Any = None, eps: float = 1e-6) -> Any:
    """Returns `x / sqrt(mean(x * x) + eps) * weight` along the last axis."""
    return _norm(x, weight, None, finite_number(eps, "eps"), False)
