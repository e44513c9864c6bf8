"""Operators that read between or beyond an image's pixels.

PyTorch itself turns plain upsampling into indexing. The backward operators here are the graph
compiler's gradients of the forward ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import heddle as hd

from ..._graph import arrays
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import Extent
from .elementary import Scalar
from .operands import along, multiply, widened
from .registry import Call, Unsupported, aten, lowering

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
_TAPS = {_NEAREST: 1, _LINEAR: 2, _CUBIC: 4}


def _gradients(grad: Node, function: Callable[..., Node], *inputs: Node) -> list[Node]:
    b = grad.builder
    with b.variables([widened(x) for x in inputs]) as variables:
        y = function(*variables)
        return b.gradient([y], [b.broadcast(arrays.cast(grad, y.dtype), y.shape)], variables)


def _edge(position: Scalar, extent: Scalar, reflects: bool) -> Scalar:
    last = extent - 1
    return last - abs(last - abs(position)) if reflects else min(max(position, 0), last)


def _pad(x: Node, pads: Sequence[Extent], reflects: bool) -> Node:
    b = x.builder
    for dim, before, after in zip(range(-1, -4, -1), pads[::2], pads[1::2], strict=False):
        positions = arrays.arange(b, before + x.shape[dim] + after, -before)
        x = arrays.take(x, b.map(_edge, positions, x.shape[dim], reflects), dim, wrap=False)
    return x


@lowering(aten.reflection_pad1d, aten.reflection_pad2d, aten.reflection_pad3d)
@lowering(aten.replication_pad1d, aten.replication_pad2d, aten.replication_pad3d)
def _pad_from_edges(call: Call, x: Node, pads: Sequence[Extent]) -> Node:
    return _pad(x, pads, call.name.startswith("reflection"))


@lowering(aten.reflection_pad1d_backward, aten.replication_pad1d_backward)
@lowering(aten.reflection_pad2d_backward, aten.replication_pad2d_backward)
@lowering(aten.reflection_pad3d_backward, aten.replication_pad3d_backward)
def _pad_backward(call: Call, grad: Node, x: Node, pads: Sequence[Extent]) -> Node:
    return _gradients(grad, lambda x: _pad_from_edges(call, x, pads), x)[0]


def _cubic(distance: Scalar, a: float) -> Scalar:
    """Keys' kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return hd.where(distance <= 1, near, ((distance - 5) * distance + 8) * distance * a - 4 * a)


def _confine(at: Scalar, extent: Scalar, padding: int, corners: bool) -> Scalar:
    if padding == _ZEROS:
        return at
    if padding == _REFLECTION:
        low, span = (0, extent - 1) if corners else (-0.5, extent)
        period = 2 * max(span, 1)
        at = abs(at - low)
        at -= period * hd.floor(at / period)
        at = low + hd.where(at < span, at, period - at)
    return hd.where(at <= 0, 0, hd.where(at >= extent - 1, extent - 1, at))


def _tap(
    at: Scalar, tap: Scalar, extent: Scalar, mode: int, padding: int, corners: bool
) -> tuple[Scalar, Scalar]:
    """The index and the weight of one of the pixels around a coordinate from -1 to 1."""
    at = (at + 1) / 2 * (extent - 1) if corners else ((at + 1) * extent - 1) / 2
    at = at if mode == _CUBIC else _confine(at, extent, padding, corners)
    if mode == _NEAREST:
        return hd.round(at).to(hd.int64), hd.full((), 1, at.dtype)
    fraction, pixel = at - hd.floor(at), hd.floor(at) + tap
    if mode == _LINEAR:
        return pixel.to(hd.int64), hd.where(tap == 0, 1 - fraction, fraction)
    distance = hd.where(tap < 2, fraction + (1 - tap), (tap - 1) - fraction)
    return _confine(pixel - 1, extent, padding, corners).to(hd.int64), _cubic(distance, -0.75)


def _sample(x: Node, grid: Node, *modes: Any) -> Node:
    """The last dimension of what is gathered runs over the pixels around each point."""
    b, count, rank = x.builder, _TAPS[modes[0]], x.ndim - 2
    shape = (*x.shape[:2], *grid.shape[1:-1], count**rank)
    indices, weights = [arrays.iota(b, shape, 0), arrays.iota(b, shape, 1)], []
    for dim, extent in enumerate(x.shape[2:]):
        at = arrays.expand_dims(arrays.select(grid, -1, rank - 1 - dim), (1, -1))
        tap = b.map(
            lambda i, n, count: i // n % count, arrays.arange(b, shape[-1]), count**dim, count
        )
        indices.append(b.map(lambda *args: _tap(*args)[0], at, tap, extent, *modes, name="pixel"))
        weights.append(b.map(lambda *args: _tap(*args)[1], at, tap, extent, *modes, name="weight"))
    terms = b.gather(x, indices)
    for weight in weights:
        terms = multiply(terms, weight)
    return arrays.sum(terms, -1)


@lowering(aten.grid_sampler_2d, aten.grid_sampler_3d)
def _grid_sample(call: Call, x: Node, grid: Node, *modes: Any) -> Node:
    return _sample(widened(x), widened(grid), *modes)


@lowering(aten.grid_sampler_2d_backward, aten.grid_sampler_3d_backward)
def _grid_sample_backward(call: Call, grad: Node, x: Node, grid: Node, *rest: Any) -> list[Node]:
    return _gradients(grad, lambda x, grid: _sample(x, grid, *rest[:3]), x, grid)


def _filter_weight(
    centre: Scalar, pixel: Scalar, inside: Scalar, width: float, is_cubic: bool
) -> Scalar:
    distance = abs(pixel - centre + 0.5) / width
    weight = _cubic(min(distance, 2), -0.5) if is_cubic else max(1 - distance, 0)
    return hd.where(inside, weight, 0)


def _resample(x: Node, dim: int, length: int, step: float, is_cubic: bool) -> Node:
    """Along one dimension, with a filter that widens as the image shrinks."""
    b, extent, width = x.builder, x.builder.symbols.fix(x.shape[dim]), max(step, 1.0)
    reach = width * (2 if is_cubic else 1)
    positions = arrays.cast(along(arrays.arange(b, length), 0, 2), x.dtype)
    centres = b.map(lambda i, step: step * (i + 0.5), positions, step)
    taps = arrays.arange(b, 2 * math.ceil(reach) + 1)
    pixels = b.map(lambda c, tap: max((c - reach + 0.5).to(hd.int64), 0) + tap, centres, taps)
    inside = b.map(lambda i, c: i < min((c + reach + 0.5).to(hd.int64), extent), pixels, centres)
    weights = b.map(_filter_weight, centres, pixels, inside, width, is_cubic)
    total = arrays.sum(weights, 1, True)
    weights = b.map(lambda weight, total: hd.where(total == 0, 0, weight / total), weights, total)
    pixels = b.map(hd.minimum, pixels, extent - 1)
    terms = arrays.take(arrays.moveaxis(x, dim, -1), pixels, -1, wrap=False)
    terms = b.map(lambda inside, x, weight: hd.where(inside, x * weight, 0), inside, terms, weights)
    return arrays.moveaxis(arrays.sum(terms, -1), -1, dim)


@lowering(aten._upsample_bilinear2d_aa.default, aten._upsample_bicubic2d_aa.default)
def _antialias(call: Call, x: Node, size: Sequence[Extent], corners: bool, *scales: Any) -> Node:
    if x.dtype.kind != "float":
        raise Unsupported("PyTorch resamples integers in fixed point")
    if any(isinstance(scale, Node) for scale in scales):
        raise Unsupported("its scale is not a constant")
    fix, x = call.builder.symbols.fix, widened(x)
    for dim in (3, 2):
        old, new, scale = fix(x.shape[dim]), fix(size[dim - 2]), scales[dim - 2]
        step = (old - 1) / (new - 1) if new > 1 else 0.0
        if not corners:
            step = 1 / scale if scale else old / new
        x = x if old == new else _resample(x, dim, new, step, "cubic" in call.name)
    return x


@lowering(aten._upsample_bilinear2d_aa_backward, aten._upsample_bicubic2d_aa_backward)
def _antialias_backward(call: Call, grad: Node, size: Any, shape: Any, *rest: Any) -> Node:
    zeros = call.builder.constant(0, grad.dtype, call.shape)
    return _gradients(grad, lambda x: _antialias(call, x, size, *rest), zeros)[0]
