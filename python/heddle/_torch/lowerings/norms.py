"""Softmax and the normalizations, forward and backward.

Each is a few maps and reductions over the same rows, which fusion makes one kernel.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import heddle as hd

from ..._graph import arrays
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import Extent
from .elementary import Scalar
from .operands import Operand, along, count, dimensions, in_groups, multiply, widened
from .reductions import moments
from .registry import Call, aten, lowering


def _exponentials(x: Node, dims: Sequence[int]) -> tuple[Node, Node, Node]:
    """The maximum, the exponentials of the distances from it, and their sum."""
    top = arrays.max(x, dims, True)
    powers = x.builder.map(lambda x, top: hd.exp(x - top), x, top, name="exp")
    return top, powers, arrays.sum(powers, dims, True)


@lowering(aten._softmax)
def _softmax(call: Call, x: Node, dim: int, half_to_float: bool) -> Node:
    _, powers, total = _exponentials(widened(x), dimensions(x, dim))
    return multiply(powers, call.builder.map(lambda total: 1 / total, total, name="softmax"))


@lowering(aten._safe_softmax)
def _safe_softmax(call: Call, x: Node, dim: int, dtype: Any) -> Node:
    """A row that is masked throughout gives zeros."""
    top, powers, total = _exponentials(widened(arrays.cast(x, call.dtype)), dimensions(x, dim))
    return call.builder.map(
        lambda power, share, top: hd.where(top == -math.inf, 0, power * share),
        *(powers, call.builder.map(lambda total: 1 / total, total, name="softmax"), top),
        name="mul",
    )


@lowering(aten._log_softmax)
def _log_softmax(call: Call, x: Node, dim: int, half_to_float: bool) -> Node:
    b, x = call.builder, widened(x)
    top, _, total = _exponentials(x, dimensions(x, dim))
    log = b.map(hd.log, total)
    return b.map(lambda x, top, log: x - top - log, x, top, log, name="log_softmax")


@lowering(aten._softmax_backward_data)
def _softmax_backward(call: Call, grad: Node, y: Node, dim: int, dtype: Any) -> Node:
    grad, y = widened(grad), widened(y)
    total = arrays.sum(multiply(grad, y), dimensions(y, dim), True)
    return call.builder.map(lambda g, y, total: y * (g - total), grad, y, total, name=call.name)


@lowering(aten._log_softmax_backward_data)
def _log_softmax_backward(call: Call, grad: Node, y: Node, dim: int, dtype: Any) -> Node:
    grad, y = widened(grad), widened(y)
    total = arrays.sum(grad, dimensions(y, dim), True)
    return call.builder.map(lambda g, y, sum: g - hd.exp(y) * sum, grad, y, total, name=call.name)


def _affine(x: Scalar, mean: Scalar, rstd: Scalar, weight: Scalar, bias: Scalar) -> Scalar:
    y = (x if mean is None else x - mean) * rstd
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def _normalize(
    x: Node, mean: Node | None, rstd: Node, weight: Node | None = None, bias: Node | None = None
) -> Node:
    return x.builder.map(_affine, x, mean, rstd, weight, bias, name="normalize")


def _rstd(variance: Node, eps: Operand) -> Node:
    return variance.builder.map(lambda v, eps: hd.rsqrt(v + eps), variance, eps, name="rsqrt")


def _through_statistics(
    grad: Scalar, unit: Scalar, total: Scalar, slope: Scalar, scale: Scalar, n: Scalar
) -> Scalar:
    share = 1 / hd.full((), n, grad.dtype)
    grad = grad if total is None else grad - total * share
    return (grad - unit * (slope * share)) * scale


def _input_gradient(
    grad: Node, unit: Node, scale: Node, dims: Sequence[int], *, centred: bool = True
) -> Node:
    """`scale` times the part of `grad` that would change neither statistic of `unit`."""
    total = arrays.sum(grad, dims, True) if centred else None
    slope = arrays.sum(multiply(grad, unit), dims, True)
    operands = grad, unit, total, slope, scale, count(grad, dims)
    return grad.builder.map(_through_statistics, *operands, name="norm_backward")


def _last(x: Node, shape: Sequence[Extent]) -> tuple[int, ...]:
    return tuple(range(x.ndim - len(shape), x.ndim))


@lowering(aten.native_layer_norm)
def _layer_norm(
    call: Call, x: Node, shape: Any, weight: Node | None, bias: Node | None, eps: Operand
) -> list[Node]:
    x = widened(x)
    variance, mean = moments(x, _last(x, shape))
    rstd = _rstd(variance, eps)
    return [_normalize(x, mean, rstd, weight, bias), mean, rstd]


@lowering(aten._fused_rms_norm)
def _rms_norm(
    call: Call, x: Node, shape: Any, weight: Node | None, eps: Operand | None
) -> list[Node]:
    x = widened(x)
    eps = float(np.finfo(x.dtype.numpy).eps) if eps is None else eps
    rstd = _rstd(arrays.mean(multiply(x, x), _last(x, shape), True), eps)
    return [_normalize(x, None, rstd, weight), rstd]


def _row_norm_backward(
    grad: Node, x: Node, shape: Any, mean: Node | None, rstd: Node, weight: Node | None
) -> list[Node]:
    grad, dims, rows = widened(grad), _last(x, shape), tuple(range(x.ndim - len(shape)))
    kept = [*x.shape[: len(rows)], *[1] * len(dims)]
    rstd = arrays.reshape(widened(rstd), kept)
    unit = _normalize(widened(x), mean and arrays.reshape(mean, kept), rstd)
    scaled = grad if weight is None else multiply(grad, weight)
    return [
        _input_gradient(scaled, unit, rstd, dims, centred=mean is not None),
        arrays.sum(multiply(grad, unit), rows),
        arrays.sum(grad, rows),
    ]


@lowering(aten.native_layer_norm_backward)
def _layer_norm_backward(
    call: Call,
    grad: Node,
    x: Node,
    shape: Any,
    mean: Node,
    rstd: Node,
    weight: Node | None,
    *_: Any,
) -> list[Node]:
    return _row_norm_backward(grad, x, shape, mean, rstd, weight)


@lowering(aten._fused_rms_norm_backward)
def _rms_norm_backward(
    call: Call, grad: Node, x: Node, shape: Any, rstd: Node, weight: Node | None, wanted: Any
) -> list[Node]:
    return _row_norm_backward(grad, x, shape, None, rstd, weight)[:2]


def _grouped(x: Node, groups: Extent, channels: int = 1) -> Node:
    return in_groups(widened(x), channels, groups)


def _by_group(x: Node, vector: Node | None) -> Node | None:
    return vector and _grouped(along(vector, 2, x.ndim), x.shape[1], 0)


@lowering(aten.native_group_norm)
def _group_norm(call: Call, x: Node, weight: Any, bias: Any, *rest: Any) -> list[Node]:
    x, eps = _grouped(x, rest[3]), rest[4]
    variance, mean = moments(x, tuple(range(2, x.ndim)))
    rstd = _rstd(variance, eps)
    results = _normalize(x, mean, rstd, _by_group(x, weight), _by_group(x, bias)), mean, rstd
    return [arrays.reshape(result, call.shape_of(index)) for index, result in enumerate(results)]


@lowering(aten.native_group_norm_backward.default)
def _group_norm_backward(
    call: Call, grad: Node, x: Node, mean: Node, rstd: Node, weight: Any, *rest: Any
) -> list[Node]:
    shape, grad, x = x.shape, _grouped(grad, rest[3]), _grouped(x, rest[3])
    dims = tuple(range(2, x.ndim))
    mean, rstd = (arrays.expand_dims(widened(each), dims) for each in (mean, rstd))
    unit, weight = _normalize(x, mean, rstd), _by_group(x, weight)
    scaled = grad if weight is None else multiply(grad, weight)
    return [
        arrays.reshape(_input_gradient(scaled, unit, rstd, dims), shape),
        arrays.flatten(arrays.sum(multiply(grad, unit), (0, *dims[1:]))),
        arrays.flatten(arrays.sum(grad, (0, *dims[1:]))),
    ]


def _by_channel(x: Node, *vectors: Node | None) -> list[Any]:
    return [vector and along(widened(vector), 1, x.ndim) for vector in vectors]


def _all_but_channels(x: Node) -> tuple[int, ...]:
    return 0, *range(2, x.ndim)


def _blend(old: Scalar, new: Scalar, momentum: Scalar, n: Scalar) -> Scalar:
    """Given a count, `new` is a variance to be made unbiased."""
    return (1 - momentum) * old + momentum * (new if n is None else new * (n / (n - 1)))


@lowering(aten._native_batch_norm_legit_functional)
def _batch_norm(
    call: Call,
    x: Node,
    weight: Node | None,
    bias: Node | None,
    running_mean: Node | None,
    running_variance: Node | None,
    training: bool,
    momentum: Operand,
    eps: Operand,
) -> list[Node]:
    b, x, dims = call.builder, widened(x), _all_but_channels(x)
    weight, bias, *running = _by_channel(x, weight, bias, running_mean, running_variance)
    variance, mean = moments(x, dims) if training else reversed(running)
    rstd = _rstd(variance, eps)
    if training and running_mean is not None:
        running[0] = b.map(_blend, running[0], mean, momentum, None, name="running_mean")
        running[1] = b.map(
            _blend, running[1], variance, momentum, count(x, dims), name="running_var"
        )
    results = [_normalize(x, mean, rstd, weight, bias)]
    for vector in [mean, rstd, *running][: len(call.examples) - 1]:
        # Outside training, PyTorch's CPU kernel saves no statistics.
        is_left_out = call.shape_of(len(results)) == (0,)
        results.append(b.constant(0, x.dtype, [0]) if is_left_out else arrays.flatten(vector))
    return results


@lowering(aten._native_batch_norm_legit.no_stats)
def _batch_norm_without_statistics(call: Call, x: Node, weight: Any, bias: Any, *rest: Any) -> Any:
    return _batch_norm(call, x, weight, bias, None, None, *rest)


@lowering(aten._native_batch_norm_legit_no_training)
def _batch_norm_in_evaluation(call: Call, *args: Any) -> Any:
    x, weight, bias, mean, variance, momentum, eps = args
    return _batch_norm(call, x, weight, bias, mean, variance, False, momentum, eps)


@lowering(aten.native_batch_norm_backward)
def _batch_norm_backward(
    call: Call,
    grad: Node,
    x: Node,
    weight: Node | None,
    running_mean: Node | None,
    running_variance: Node | None,
    saved_mean: Node | None,
    saved_rstd: Node | None,
    training: bool,
    eps: Operand,
    wanted: Sequence[bool],
) -> list[Node]:
    grad, dims = widened(grad), _all_but_channels(x)
    if training:
        weight, mean, rstd = _by_channel(x, weight, saved_mean, saved_rstd)
    else:
        weight, mean, variance = _by_channel(x, weight, running_mean, running_variance)
        rstd = _rstd(variance, eps)
    unit = _normalize(widened(x), mean, rstd)
    scale = rstd if weight is None else multiply(rstd, weight)
    return [
        _input_gradient(grad, unit, scale, dims) if training else multiply(grad, scale),
        arrays.sum(multiply(grad, unit), dims),
        arrays.sum(grad, dims),
    ]
