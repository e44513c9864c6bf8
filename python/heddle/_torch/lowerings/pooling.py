"""Pooling, regular and adaptive. A gradient gathers from the windows that cover each element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ... import _language as hd
from ..._graph import arrays
from ..._graph.ir.builder import Builder
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import Extent, Shape, address, cdiv, product, row_major
from .convolution import Slide, windows
from .operands import widened
from .registry import Call, Unsupported, aten, lowering

_NOWHERE = 2**63 - 1


class _Axis(NamedTuple):
    """So many windows on `extent` elements. Without a `slide` they are adaptive."""

    extent: Extent
    windows: Extent
    slide: Slide | None


def _regular(x: Shape, y: Shape, rank: int, *settings: Any) -> list[_Axis]:
    taps, strides, paddings, dilations = (
        [each] * rank if isinstance(each, int) else [*each] * (rank // max(len(each), 1))
        for each in settings
    )
    slides = map(Slide, taps, strides or taps, dilations, paddings)
    return list(map(_Axis, x[-rank:], y[-rank:], slides))


def _adaptive(x: Shape, y: Shape, rank: int) -> list[_Axis]:
    axes = []
    for extent, count in zip(x[-rank:], y[-rank:], strict=True):
        if count == 0:
            raise Unsupported("its result is empty")
        is_regular = count == 1 or (isinstance(extent, int) and extent % count == 0)
        taps: Any = extent // count
        axes.append(_Axis(extent, count, Slide(taps, taps, 1, 0) if is_regular else None))
    return axes


def _rank(call: Call) -> int:
    return 3 if "3d" in str(call.node.target) else 2


# Which elements each window has, and which windows each element is in. -1 stands for none.


def _adaptive_member(window: Any, tap: Any, extent: Any, count: Any) -> Any:
    """With `extent` and `count` swapped, this gives the windows of an element."""
    element = window * extent // count + tap
    return hd.where(element * count < (window + 1) * extent, element, -1)


def _regular_member(window: Any, tap: Any, stride: Any) -> Any:
    """Of an axis that is regular among adaptive ones."""
    return window * stride + tap


def _regular_cover(element: Any, nth: Any, span: Any, stride: Any, padding: Any) -> Any:
    window = (element + padding) // stride - nth
    return hd.where(element + padding - window * stride < span, window, -1)


def _most_members(extent: Extent, count: Extent) -> Extent:
    if isinstance(extent, int) and isinstance(count, int):
        return max(-(-(i + 1) * extent // count) - i * extent // count for i in range(count))
    return cdiv(extent, count) + 1


class _Table(NamedTuple):
    """`function(row, column, *arguments)` is the index of a row's column."""

    rows: Extent
    columns: Extent
    function: Callable[..., Any]
    arguments: Sequence[Extent]


def _gather(x: Node, tables: Sequence[_Table]) -> Node:
    """Replaces the last axes by the tables' rows, and then their columns. Outside are zeros."""
    b, rank = x.builder, len(tables)
    lead = x.ndim - rank
    shape = (*x.shape[:lead], *(t.rows for t in tables), *(t.columns for t in tables))
    indices = [arrays.iota(b, shape, axis) for axis in range(lead)]
    for axis, table in enumerate(tables, lead):
        row, column = arrays.iota(b, shape, axis), arrays.iota(b, shape, axis + rank)
        indices.append(b.map(table.function, row, column, *table.arguments))
    return b.gather(x, indices)


def _members(x: Node, axes: Sequence[_Axis]) -> Node:
    """[..., *windows, *taps]"""
    slides = [axis.slide for axis in axes if axis.slide]
    if len(slides) == len(axes):
        return windows(x, slides, [axis.windows for axis in axes])
    return _gather(
        x,
        [
            _Table(count, slide.taps, _regular_member, [slide.stride])
            if slide
            else _Table(count, _most_members(extent, count), _adaptive_member, [extent, count])
            for extent, count, slide in axes
        ],
    )


def _covers(y: Node, axes: Sequence[_Axis]) -> Node:
    """[..., *elements, *windows that span each]"""
    tables = []
    for extent, count, slide in axes:
        if slide is None:
            most = _most_members(count, extent)
            tables.append(_Table(extent, most, _adaptive_member, [count, extent]))
        else:
            span = (slide.taps - 1) * slide.dilation + 1
            most = 1 if span == slide.stride else cdiv(span, slide.stride)
            tables.append(_Table(extent, most, _regular_cover, [span, slide.stride, slide.padding]))
    return _gather(y, tables)


def _last(rank: int) -> list[int]:
    return list(range(-rank, 0))


# Maxima


def _places(b: Builder, axes: Sequence[_Axis], first: int) -> Node:
    """Numbers the elements of one channel."""
    shape = [axis.extent for axis in axes]
    return b.index(first + address(row_major(shape)), shape)


def _or_lowest(x: Any, place: Any) -> Any:
    if x.dtype.kind == "float":
        return hd.where(place > 0, x, -float("inf"))
    return hd.where(place > 0, x, 0 if x.dtype.kind == "uint" else -(2 ** (x.dtype.bits - 1)))


def _precedence(x: Any, best: Any, place: Any) -> Any:
    """Least for the one that PyTorch picks: the last NaN, or else the first maximum."""
    return hd.where(hd.isnan(x), -place, hd.where((x == best) & (place > 0), place, _NOWHERE))


def _max_pool(x: Node, axes: Sequence[_Axis]) -> list[Node]:
    b, taps = x.builder, _last(len(axes))
    # From 1, so that the padding stands out.
    places = _members(_places(b, axes, 1), axes)
    values = b.map(_or_lowest, _members(x, axes), places, name="max_pool")
    best = arrays.max(values, taps, keepdims=True)
    picked = arrays.min(b.map(_precedence, values, best, places), taps)
    return [arrays.squeeze(best, taps), b.map(lambda place: abs(place) - 1, picked, name="index")]


def _max_pool_backward(dy: Node, indices: Node, axes: Sequence[_Axis]) -> Node:
    b, taps = dy.builder, _last(len(axes))
    shares = b.map(
        lambda share, index, place: hd.where(index == place, share, 0),
        _covers(dy, axes),
        _covers(indices, axes),
        arrays.expand_dims(_places(b, axes, 0), taps),
        name="max_pool_backward",
    )
    return arrays.sum(shares, taps)


@lowering(aten.max_pool2d_with_indices, aten.max_pool3d_with_indices)
def _max(call: Call, x: Node, *settings: Any) -> list[Node]:
    return _max_pool(x, _regular(x.shape, call.shape, _rank(call), *settings[:4]))


@lowering(aten.max_pool2d_with_indices_backward, aten.max_pool3d_with_indices_backward)
def _max_backward(call: Call, dy: Node, x: Node, *settings: Any) -> Node:
    axes = _regular(x.shape, dy.shape, _rank(call), *settings[:4])
    return _max_pool_backward(dy, settings[-1], axes)


@lowering(aten.adaptive_max_pool2d, aten.adaptive_max_pool3d)
def _adaptive_max(call: Call, x: Node, _: Any) -> list[Node]:
    return _max_pool(x, _adaptive(x.shape, call.shape, _rank(call)))


@lowering(aten.adaptive_max_pool2d_backward, aten.adaptive_max_pool3d_backward)
def _adaptive_max_backward(call: Call, dy: Node, x: Node, indices: Node) -> Node:
    return _max_pool_backward(dy, indices, _adaptive(x.shape, dy.shape, _rank(call)))


# Averages


def _regular_size(window: Any, taps: Any, stride: Any, first: Any, low: Any, high: Any) -> Any:
    start = first + window * stride
    return hd.minimum(start + taps, high) - hd.maximum(start, low)


def _adaptive_size(window: Any, extent: Any, count: Any) -> Any:
    return hd.cdiv((window + 1) * extent, count) - window * extent // count


def _divide(y: Node, axes: Sequence[_Axis], counts_padding: bool, divisor: int | None) -> Node:
    """By the size of each window."""
    if y.dtype.kind != "float":
        raise Unsupported("it averages integers")
    b, shape = y.builder, [axis.windows for axis in axes]
    sizes: list[Node | Extent] = []
    for dim, (extent, count, slide) in enumerate(axes):
        window = arrays.iota(b, shape, dim)
        if slide is None:
            sizes.append(b.map(_adaptive_size, window, extent, count))
            continue
        margin = slide.padding * counts_padding
        bounds = -slide.padding, -margin, extent + margin
        sizes.append(b.map(_regular_size, window, slide.taps, slide.stride, *bounds))
    return b.map(_average, widened(y), *(sizes if divisor is None else [divisor]))


def _average(total: Any, *sizes: Any) -> Any:
    return total / product(sizes)


def _average_pool(x: Node, axes: Sequence[_Axis], *division: Any) -> Node:
    return _divide(arrays.sum(_members(x, axes), _last(len(axes))), axes, *division)


def _average_pool_backward(dy: Node, axes: Sequence[_Axis], *division: Any) -> Node:
    return arrays.sum(_covers(_divide(dy, axes, *division), axes), _last(len(axes)))


@lowering(aten.avg_pool2d, aten.avg_pool3d)
def _avg(call: Call, x: Node, *settings: Any) -> Node:
    axes = _regular(x.shape, call.shape, _rank(call), *settings[:3], 1)
    return _average_pool(x, axes, *settings[-2:])


@lowering(aten.avg_pool2d_backward, aten.avg_pool3d_backward)
def _avg_backward(call: Call, dy: Node, x: Node, *settings: Any) -> Node:
    axes = _regular(x.shape, dy.shape, _rank(call), *settings[:3], 1)
    return _average_pool_backward(dy, axes, *settings[-2:])


@lowering(aten._adaptive_avg_pool2d, aten._adaptive_avg_pool3d)
def _adaptive_avg(call: Call, x: Node, _: Any) -> Node:
    return _average_pool(x, _adaptive(x.shape, call.shape, _rank(call)), False, None)


@lowering(aten._adaptive_avg_pool2d_backward, aten._adaptive_avg_pool3d_backward)
def _adaptive_avg_backward(call: Call, dy: Node, x: Node) -> Node:
    return _average_pool_backward(dy, _adaptive(x.shape, dy.shape, _rank(call)), False, None)
