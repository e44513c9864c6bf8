"""Convolutions of any rank, as products with windows on the padded input.

A transposed convolution is also the gradient of an input. Without strides it is a plain one with
reversed filters. With them, one product gives what each input adds to each element around it, and
the elements gather that. So nothing scatters, and no zeros stand between inputs or taps, where they
would cost work and make NaN of an infinity.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from ... import _language as hd
from ..._graph import arrays
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import Extent, Shape, cdiv, coordinates, product
from .. import symbolic
from .operands import in_groups, multiply, widened
from .registry import Call, Unsupported, aten, lowering


class Slide(NamedTuple):
    """Along one axis, tap k of window o is the element o * stride + k * dilation - padding."""

    taps: int
    stride: int
    dilation: int
    padding: Extent


def windows(x: Node, slides: Sequence[Slide], counts: Sequence[Extent]) -> Node:
    """Replaces the last axes by the windows' positions, and then their taps. Outside are zeros."""
    b, rank = x.builder, len(slides)
    lead = x.ndim - rank
    reach = [
        (count - 1) * each.stride + (each.taps - 1) * each.dilation + 1
        for each, count in zip(slides, counts, strict=True)
    ]
    low = [0] * lead + [each.padding for each in slides]
    if any(each != 0 for each in low) or tuple(reach) != x.shape[lead:]:
        x = b.pad(x, low, (*x.shape[:lead], *reach))
    dims = coordinates(lead + 2 * rank)
    indices = [
        dims[lead + axis] * each.stride + dims[lead + rank + axis] * each.dilation
        for axis, each in enumerate(slides)
    ]
    shape = (*x.shape[:lead], *counts, *(each.taps for each in slides))
    return b.view(x, [*dims[:lead], *indices], shape)


def _regroup(x: Node, *groups: Sequence[int]) -> Node:
    """Makes one axis of each group of axes."""
    ordered = arrays.permute(x, [axis for group in groups for axis in group])
    return arrays.reshape(ordered, [product(x.shape[axis] for axis in group) for group in groups])


def _sum_of_products(x: Node, y: Node, axes: Sequence[int]) -> Node:
    """For where one side of a matrix product would be a single row."""
    return arrays.sum(x.builder.map(operator.mul, widened(x), widened(y), name="convolution"), axes)


class _Convolver:
    """The three products of one convolution. Each is in the type of its sums.

    Activations are [batch, group, channel, *space], and filters [group, out, in, *taps].
    """

    def __init__(self, call: Call, activation: Any, slides: Sequence[Slide]) -> None:
        self._tf32 = call.tf32
        self._slides = slides
        self._is_channels_last = symbolic.stride_order(activation)[-1] == 1
        self._space = range(3, 3 + len(slides))
        self._taps = range(3 + len(slides), 3 + 2 * len(slides))

    def _matmul(self, x: Node, y: Node) -> Node:
        return arrays.matmul(x, y, tf32=self._tf32)

    def forward(self, x: Node, w: Node, shape: Shape, slides: Sequence[Slide] = ()) -> Node:
        space, taps = self._space, self._taps
        columns = windows(x, slides or self._slides, shape)
        batch, (groups, outs, ins) = x.shape[0], w.shape[:3]
        if ins == 1:
            filters = arrays.reshape(w, (groups, outs, *[1] * len(space), *w.shape[3:]))
            return _sum_of_products(columns, filters, list(taps))
        if self._is_channels_last:
            rows = _regroup(columns, [1], [0, *space], [*taps, 2])
            y = self._matmul(rows, _regroup(w, [0], [*space, 2], [1]))
            y = arrays.reshape(y, (groups, batch, *shape, outs))
            return arrays.permute(y, [1, 0, y.ndim - 1, *range(2, y.ndim - 1)])
        y = self._matmul(
            _regroup(w, [0], [1], [2, *space]), _regroup(columns, [0], [1], [2, *taps], space)
        )
        return arrays.reshape(y, (batch, groups, outs, *shape))

    def filters(self, x: Node, y: Node) -> Node:
        """The gradient of the filters, given that of the result."""
        space, taps = self._space, self._taps
        columns = windows(x, self._slides, y.shape[3:])
        if x.shape[2] == 1 and y.shape[2] == 1:
            sums = _sum_of_products(columns, arrays.expand_dims(y, list(taps)), [0, *space])
            return arrays.expand_dims(sums, 2)
        rows = _regroup(y, [1], [2], [0, *space])
        if self._is_channels_last:
            w = self._matmul(rows, _regroup(columns, [1], [0, *space], [*taps, 2]))
            w = arrays.reshape(w, (*y.shape[1:3], *columns.shape[taps[0] :], x.shape[2]))
            return arrays.moveaxis(w, -1, 2)
        w = self._matmul(rows, _regroup(columns, [1], [0, *space], [2, *taps]))
        return arrays.reshape(w, (*y.shape[1:3], x.shape[2], *columns.shape[taps[0] :]))

    def transposed(self, y: Node, w: Node, shape: Shape) -> Node:
        """The gradient of the input, given that of the result."""
        if any(each.stride > 1 for each in self._slides):
            return _overlap_and_add(self._shares(y, w), self._slides, shape)
        slides = [
            each._replace(padding=(each.taps - 1) * each.dilation - each.padding)
            for each in self._slides
        ]
        return self.forward(y, arrays.flip(arrays.swapaxes(w, 1, 2), [*self._space]), shape, slides)

    def _shares(self, y: Node, w: Node) -> Node:
        """What each window gives to each of its taps: [batch, group, in, *taps, *windows]."""
        space, (batch, groups, outs, *counts), (ins, *taps) = self._space, y.shape, w.shape[2:]
        if outs == 1:
            filters = arrays.reshape(w, (groups, ins, *taps, *[1] * len(space)))
            return multiply(widened(filters), widened(arrays.expand_dims(y, [*space])))
        if self._is_channels_last:
            rows, filters = _regroup(y, [1], [0, *space], [2]), _regroup(w, [0], [1], [*space, 2])
            shares = arrays.reshape(
                self._matmul(rows, filters), (groups, batch, *counts, *taps, ins)
            )
            inner = range(2 + len(space), shares.ndim - 1)
            return arrays.permute(shares, [1, 0, shares.ndim - 1, *inner, *range(2, inner.start)])
        shares = self._matmul(_regroup(w, [0], [2, *space], [1]), _regroup(y, [0], [1], [2], space))
        return arrays.reshape(shares, (batch, groups, ins, *taps, *counts))


def _tap(element: Any, nth: Any, stride: int, dilation: int) -> Any:
    """By which the nth last window to start before a padded element reads it, or -1."""
    distance = element % stride + nth * stride
    return hd.where(distance % dilation == 0, distance // dilation, -1)


def _window(element: Any, nth: Any, stride: int) -> Any:
    return element // stride - nth


def _overlap_and_add(shares: Node, slides: Sequence[Slide], shape: Shape) -> Node:
    """Each element gathers its share from the windows that span it."""
    b, rank = shares.builder, len(slides)
    most = [cdiv((each.taps - 1) * each.dilation + 1, each.stride) for each in slides]
    terms = (*shares.shape[:3], *shape, *most)
    dims, taps, sources = coordinates(len(terms)), [], []
    for axis, (_, stride, dilation, padding) in enumerate(slides, 3):
        element, nth = b.index(dims[axis] + padding, terms), arrays.iota(b, terms, axis + rank)
        taps.append(b.map(_tap, element, nth, stride, dilation))
        sources.append(b.map(_window, element, nth, stride))
    leading = [arrays.iota(b, terms, axis) for axis in range(3)]
    return arrays.sum(b.gather(shares, [*leading, *taps, *sources]), [*range(-rank, 0)])


def _slides(x: Node, w: Node, *settings: Sequence[Extent]) -> list[Slide]:
    if x.dtype.kind != "float" or x.dtype is not w.dtype:
        raise Unsupported("its operands are not floats of one type")
    if w.ndim > 8:
        raise Unsupported("it has more than 6 dimensions of space")
    fix, taps = x.builder.symbols.fix, w.shape[2:]
    # One number stands for all axes.
    strides, paddings, dilations = ([*each] * (len(taps) // len(each)) for each in settings)
    return [
        Slide(fix(n), fix(stride), fix(dilation), padding)
        for n, stride, dilation, padding in zip(taps, strides, dilations, paddings, strict=True)
    ]


@lowering(aten.convolution)
def _convolution(
    call: Call,
    x: Node,
    w: Node,
    bias: Node | None,
    strides: Sequence[Extent],
    paddings: Sequence[Extent],
    dilations: Sequence[Extent],
    is_transposed: bool,
    _: Sequence[Extent],
    groups: Extent,
) -> Node:
    convolver = _Convolver(call, call.examples[0], _slides(x, w, strides, paddings, dilations))
    groups = call.builder.symbols.fix(groups)
    convolve = convolver.transposed if is_transposed else convolver.forward
    y = convolve(in_groups(x, 1, groups), in_groups(w, 0, groups), call.shape[2:])
    y = arrays.reshape(y, call.shape)
    if bias is None:
        return y
    return call.builder.map(operator.add, y, arrays.expand_dims(bias, [*range(1, y.ndim - 1)]))


@lowering(aten.convolution_backward)
def _convolution_backward(
    call: Call,
    dy: Node,
    x: Node,
    w: Node,
    _bias_shape: Any,
    strides: Sequence[Extent],
    paddings: Sequence[Extent],
    dilations: Sequence[Extent],
    is_transposed: bool,
    _: Sequence[Extent],
    groups: Extent,
    wanted: Sequence[bool],
) -> list[Node | None]:
    convolver = _Convolver(call, call.operands[1], _slides(x, w, strides, paddings, dilations))
    groups = call.builder.symbols.fix(groups)
    inputs, outputs = in_groups(x, 1, groups), in_groups(dy, 1, groups)
    convolve = convolver.forward if is_transposed else convolver.transposed
    dx = convolve(outputs, in_groups(w, 0, groups), x.shape[2:])
    dw = convolver.filters(*((outputs, inputs) if is_transposed else (inputs, outputs)))
    db = arrays.sum(dy, [0, *range(2, dy.ndim)])
    return [arrays.reshape(dx, x.shape), arrays.reshape(dw, w.shape), db]
