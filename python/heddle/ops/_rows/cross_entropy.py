"""Cross-entropy that never stores its probabilities.

A row's loss is `sum(target * -log_softmax(x))`. The target is the label's one-hot row or the given
probabilities, mixed with the uniform distribution by the smoothing, times the classes' weights.
"""

from __future__ import annotations

import math
import numbers
from typing import Any, Literal, NamedTuple

import heddle as hd

from ..._tracing import recompute
from .._gradients import saved, snapshot, wanted
from .._operands import (
    Operand,
    array,
    finite_number,
    integers,
    merge_leading,
    require_shape,
)
from .._tiles import Tile, View, matrix, wide
from .sweeps import (
    inside,
    max_and_total,
    over_rows,
    own_tile,
    per_column,
    pieces,
    reader,
    row_sum,
    row_tiling,
    tile_grid,
)

# The columns of `stats`. MASS is the sum of the row's target, and COUNT its share of a mean.
TOP, LOG_TOTAL, MASS, COUNT, LOSS = range(5)


def class_weights(weight: View, column: Tile, size: int, dtype: hd.DType) -> Tile:
    return 1 if weight is None else weight.load(column, size).to(dtype)


def spread_target(x: View, soft: View, weight: View, smoothing: Tile, at: Any, TILE: Any) -> Tile:
    """A tile of the target, but for what a label adds to its one class."""
    target = hd.full(TILE, smoothing / x.shape[1], wide(x.dtype))
    if soft is not None:
        target += soft.load(at, TILE).to(target.dtype) * (1 - smoothing)
    return target * class_weights(weight, at[1], TILE[1], target.dtype)


@hd.kernel
def cross_entropy_rows(
    x: View,
    labels: View,
    soft: View,
    weight: View,
    stats: View,
    ignored: int,
    smoothing: float,
    SPREAD: hd.Const,
    TILE: hd.Const,
    WHOLE: hd.Const,
) -> None:
    row, batch = hd.block_id(0) * TILE[0], hd.block_id(1)
    x, stats, dtype, one = matrix(x, batch), matrix(stats, batch), stats.dtype, (TILE[0], 1)
    read = reader(x, row, TILE, WHOLE, fill=-math.inf)
    top, total = max_and_total(x, read, TILE, WHOLE)
    log_total = hd.log(total)
    loss, mass, count = hd.zeros(one, dtype), hd.zeros(one, dtype), hd.full(one, 1, dtype)

    if SPREAD:
        soft = None if soft is None else matrix(soft, batch)
        losses, masses = hd.zeros(TILE, dtype), hd.zeros(TILE, dtype)
        for column in reversed(pieces(x, TILE, WHOLE)):
            target = spread_target(x, soft, weight, smoothing, (row, column), TILE)
            exists = inside(x, column, TILE)
            losses += hd.where(exists, target * (top - read(column) + log_total), 0)
            masses += hd.where(exists, target, 0)
        loss, mass = row_sum(losses), row_sum(masses)

    if labels is not None:
        label = matrix(labels, batch).load((row, 0), one).to(hd.int64)
        rows, classes = row + hd.arange(TILE[0])[:, None], x.shape[1]
        counts = (label != ignored) & (rows < x.shape[0])
        wrong = counts & ((label < 0) | (label >= classes))
        example = hd.max(hd.where(wrong, label, -(2**63)))
        assert not hd.any(wrong), f"a label is {example}, but there are {classes} classes"
        count = count if weight is None else weight.gather(label).to(dtype)
        share = count * (1 - smoothing)
        loss += share * (top - x.gather((rows, label)).to(dtype) + log_total)
        loss, mass, count = [hd.where(counts, t, 0) for t in (loss, mass + share, count)]

    for i, value in enumerate((top, log_total, mass, count, loss)):
        stats.store((row, i), value)


@hd.kernel
def reduce_losses(stats: View, out: View, divisor: View, REDUCTION: hd.Const) -> None:
    losses, counts = hd.zeros(4096, stats.dtype), hd.zeros(4096, stats.dtype)
    for row in range(hd.block_id(0) * 4096, stats.shape[0], hd.grid_size(0) * 4096):
        losses += stats[:, LOSS].load(row, 4096)
        counts += stats[:, COUNT].load(row, 4096)
    if REDUCTION == "none":
        out.store(hd.block_id(0) * 4096, losses)
    else:
        count = hd.sum(counts) if REDUCTION == "mean" else 1
        out[0].store(hd.sum(losses) / count)
        divisor[0].store(count)


@hd.kernel
def cross_entropy_gradients(
    x: View,
    labels: View,
    soft: View,
    weight: View,
    stats: View,
    dloss: View,
    divisor: View,
    dx: View,
    dsoft: View,
    ignored: int,
    smoothing: float,
    SPREAD: hd.Const,
    TILE: hd.Const,
) -> None:
    at, batch = own_tile(TILE)
    x, stats, dtype, one = matrix(x, batch), matrix(stats, batch), stats.dtype, (TILE[0], 1)
    top, log_total, mass, count = [stats.load((at[0], i), one) for i in hd.unroll(LOSS)]
    g = matrix(dloss, batch).load((at[0], 0), one).to(dtype)
    if divisor is not None:
        g /= divisor[0].load()

    log_p = x.load(at, TILE).to(dtype) - top - log_total
    slope = hd.exp(log_p) * mass
    if SPREAD:
        soft = None if soft is None else matrix(soft, batch)
        slope -= spread_target(x, soft, weight, smoothing, at, TILE)
    if labels is not None:
        label = matrix(labels, batch).load((at[0], 0), one).to(hd.int64)
        index: Tile = min(max(label - at[1], -1), TILE[1])
        chosen = hd.arange(TILE[1]).to(hd.int32) == index.to(hd.int32)
        slope -= hd.where(chosen, count * (1 - smoothing), 0)
        slope, g = hd.where(label == ignored, 0, slope), hd.where(label == ignored, 0, g)
    matrix(dx, batch).store(at, slope * g)
    if dsoft is not None:
        weights = class_weights(weight, at[1], TILE[1], dtype)
        matrix(dsoft, batch).store(at, log_p * weights * g * (smoothing - 1))


class Options(NamedTuple):
    ignored: int
    reduction: str
    smoothing: float


def _operands(logits: Any, labels: Any, weight: Any) -> tuple[Operand, Any, Any, Any]:
    """The logits, the labels as a column or else the probabilities, and the weights."""
    x = Operand.of_floats(logits, "logits")
    weight = per_column(weight, "weight", x)
    if hasattr(labels, "__dlpack__"):
        soft = Operand.of(labels, "labels", rank=0)
        if soft.dtype.kind == "float" and soft.shape == x.shape:
            return x, None, soft, array(weight)
    column = integers(labels, "labels", x)
    require_shape(column, x.shape[:-1], f"{x}, whose classes are the last axis")
    return x, column.with_axis(len(column.shape)), None, array(weight)


def _merged(*operands: Operand | None) -> list[Any]:
    merged = iter(merge_leading([x for x in operands if x], 1))
    return [x and next(merged) for x in operands]


def _run(logits: Any, labels: Any, weight: Any, options: Options) -> tuple[Any, Any, Any]:
    x, column, soft, weight = _operands(logits, labels, weight)
    shape, rows = x.shape[:-1], math.prod(x.shape[:-1])
    stats, divisor = x.new((*shape, 5), wide(x.dtype)), x.new((1,), wide(x.dtype))
    if rows:
        *given, merged = _merged(x, column, soft, stats)
        settings = options.ignored, options.smoothing, bool(soft or options.smoothing)
        arrays = *map(array, given), weight, merged.array
        over_rows(cross_entropy_rows, merged, row_tiling(x, most=8192), *arrays, *settings)
    each = options.reduction == "none"
    out = x.new(shape if each else ())
    reduce_losses[hd.cdiv(rows, 4096) if each else 1](
        stats.dense(rows, 5).array, out.dense(out.size).array, divisor.array, options.reduction
    )
    return out.like(logits), stats.base, None if each else divisor.base


@hd.custom_vjp(nondiff_argnums=(3,))
def _cross_entropy(logits: Any, labels: Any, weight: Any, options: Options) -> Any:
    return _run(logits, labels, weight, options)[0]


def _forward(logits: Any, labels: Any, weight: Any, options: Options) -> Any:
    inputs = saved(logits=logits, weight=weight)
    if wanted(weight):
        raise hd.LaunchError("'weight' of cross_entropy has no gradient; detach it")
    out, *kept = _run(logits, labels, weight, options)
    return out, (*inputs, snapshot(labels), *kept)


def _backward(options: Options, residuals: Any, dloss: Any) -> Any:
    logits, weight, labels, stats, divisor = residuals
    x, column, soft, weight = _operands(logits, labels, weight)
    dx = x.new(x.shape)
    dsoft = soft.new(x.shape) if soft and getattr(labels, "requires_grad", False) else None
    if x.size:
        g = Operand.of(dloss.expand(x.shape[:-1])[..., None], "dloss")
        merged = _merged(x, column, soft, Operand.of(stats, "stats"), g, dx, dsoft)
        arrays, (grid, tile) = list(map(array, merged)), tile_grid(merged[0].shape)
        settings = options.ignored, options.smoothing, bool(soft or options.smoothing)
        cross_entropy_gradients[grid](
            *arrays[:3], weight, *arrays[3:5], divisor, *arrays[5:], *settings, tile
        )
    return dx.base, dsoft and dsoft.base, None


def _in_graph(logits: Any, labels: Any, weight: Any, options: Options) -> Any:
    given, column, _, _ = _operands(logits, labels, weight)
    dtype, classes, (ignored, reduction, smoothing) = wide(given.dtype), given.shape[-1], options
    weights = hd.full(classes, 1, dtype) if weight is None else weight.to(dtype)
    label = None if column is None else column.array.to(hd.int64)

    def scores(logits: Any) -> Any:
        return (
            logits.to(dtype) if label is None else hd.where(label == ignored, 0, logits).to(dtype)
        )

    def total(x: Any) -> Any:
        return hd.sum(x, -1, keepdims=True)

    top = hd.max(scores(logits.detach()), -1, keepdims=True)

    @recompute
    def sums() -> Any:
        """All that a row's loss needs of it. The gradient then keeps only the logits."""
        x = scores(logits) - top
        chosen = None if label is None else total(hd.where(hd.arange(classes) == label, x, 0))
        if label is not None and not smoothing:
            return total(hd.exp(x)), chosen, 0, 0
        target = 0 if label is not None else labels.to(dtype) * (1 - smoothing)
        target = (target + smoothing / classes) * weights
        return total(hd.exp(x)), chosen, total(target), total(target * x)

    powers, chosen, mass, spread = sums()
    losses, counts = mass * hd.log(powers) - spread, hd.full(top.shape, 1, dtype)
    if label is not None:
        # A label that is no class fails as an index does. Negative ones must not wrap.
        counts = weights[hd.where(label == ignored, 0, hd.where(label < 0, classes, label))]
        losses += counts * (1 - smoothing) * (hd.log(powers) - chosen)
        losses, counts = (hd.where(label == ignored, 0, t) for t in (losses, counts))
    losses = losses[..., 0]
    if reduction != "none":
        losses = hd.sum(losses) / hd.sum(counts) if reduction == "mean" else hd.sum(losses)
    return losses.to(given.dtype)


_cross_entropy.defvjp(_forward, _backward)
_cross_entropy._in_graph = _in_graph


def cross_entropy(
    logits: Any,
    labels: Any,
    weight: Any = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    """Returns the loss of `torch.nn.functional.cross_entropy`, with classes on the last axis.

    Args:
        logits: Scores of `[..., classes]`.
        labels: Integers of `[...]`, or probabilities of `[..., classes]`.
        weight: A factor for each class. The mean over integer labels is weighted by it.
        size_average: With `reduce`, PyTorch's older way to choose the reduction.
        ignore_index: Rows with this label have no loss and no gradient, and no part in a mean.
        reduce: See `size_average`.
        reduction: How the rows' losses are combined.
        label_smoothing: The share of the target that is spread evenly over the classes.
    """
    if size_average is not None or reduce is not None:
        averaged = size_average is None or size_average
        reduction = "none" if not (reduce is None or reduce) else "mean" if averaged else "sum"
    if not isinstance(reduction, str) or reduction not in ("none", "mean", "sum"):
        raise hd.LaunchError(f'\'reduction\' must be "none", "mean" or "sum", not {reduction!r}')
    if not isinstance(ignore_index, numbers.Integral) or not -(2**63) <= ignore_index < 2**63:
        raise hd.LaunchError(f"'ignore_index' must be a 64-bit integer, not {ignore_index!r}")
    smoothing = finite_number(label_smoothing, "label_smoothing")
    if not 0 <= smoothing <= 1:
        raise hd.LaunchError(f"'label_smoothing' must be from 0 to 1, not {smoothing}")
    return _cross_entropy(logits, labels, weight, Options(int(ignore_index), reduction, smoothing))
