"""Convolutions of any rank, as products with windows on the padded input.

A transposed convolution, which is also the gradient of an input, becomes plain ones with a channel
for each phase: each position between two strides. So nothing scatters, and no zeros stand between
the inputs. Nor do any fill up a filter, where they would make NaN of an infinity: phases that have
different numbers of taps get different products.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._frontend.operations.casts import working_type
from ..._graph import arrays
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import Extent, Shape, cdiv, coordinates, product
from .. import symbolic
from .operands import in_groups, widened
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


class _Phases(NamedTuple):
    """Neighbouring positions between two strides, which equally many taps reach.

    Each is a plain convolution by `slide`. That of phase r has the taps `tap + r - step * j`.
    """

    length: int
    slide: Slide
    tap: int
    step: int


def _phases(slide: Slide) -> list[_Phases]:
    """Position `q * stride + r` of the padded input meets tap k of the window `q - back`, where
    `k * dilation` is `back * stride + r`. Phases after the last that meets any are left out."""
    taps, stride, dilation, padding = slide
    shared = math.gcd(stride, dilation)
    met: dict[int, list[int]] = {}
    for tap in range(taps):
        met.setdefault(tap * dilation % stride, []).append(tap)

    def pattern(phase: int) -> tuple[int, int, int]:
        own = met.get(phase)
        return (len(own), own[-1] - phase, own[-1] * dilation // stride) if own else (0, 0, 0)

    runs = []
    for (count, offset, back), group in itertools.groupby(range(max(met) + 1), pattern):
        phases, plain = [*group], Slide(count, 1, dilation // shared, back - padding // stride)
        runs.append(_Phases(len(phases), plain, offset + phases[0], stride // shared))
    return runs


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

    def _at_phases(self, y: Node, w: Node, runs: Sequence[_Phases], counts: Shape) -> Node:
        """[batch, group, in, *phases, *counts], for one run of phases along each axis."""
        b, rank, (groups, outs, ins) = y.builder, len(runs), w.shape[:3]
        phases, slides = [run.length for run in runs], [run.slide for run in runs]
        shape, taps = (y.shape[0], groups, ins, *phases, *counts), [each.taps for each in slides]
        if 0 in taps:
            return b.constant(0, working_type(y.dtype), shape)
        d = coordinates(3 + 2 * rank)
        places = [run.tap + d[2 + i] - run.step * d[3 + rank + i] for i, run in enumerate(runs)]
        w = b.view(w, [d[0], d[2 + rank], d[1], *places], (groups, ins, *phases, outs, *taps))
        w = arrays.reshape(w, (groups, ins * product(phases), outs, *taps))
        return arrays.reshape(self.forward(y, w, counts, slides), shape)

    def transposed(self, y: Node, w: Node, shape: Shape) -> Node:
        """The gradient of the input, given that of the result."""
        b, rank, strides = y.builder, len(shape), [each.stride for each in self._slides]
        counts = tuple(
            cdiv(extent + each.padding, each.stride) - each.padding // each.stride
            for each, extent in zip(self._slides, shape, strict=True)
        )

        def joined(*runs: _Phases) -> Node:
            if len(runs) == rank:
                return self._at_phases(y, w, runs, counts)
            parts = [joined(*runs, run) for run in _phases(self._slides[len(runs)])]
            return arrays.concat(parts, 3 + len(runs))

        x = joined()
        lead = x.shape[:3]
        if all(stride == 1 for stride in strides):
            return arrays.reshape(x, (*lead, *counts))
        x = arrays.permute(
            x, [0, 1, 2, *(3 + at + axis for axis in range(rank) for at in (rank, 0))]
        )
        pairs = list(zip(counts, strides, strict=True))
        x = b.pad(x, [0] * x.ndim, (*lead, *(n for pair in pairs for n in pair)))
        x = arrays.reshape(x, (*lead, *map(product, pairs)))
        low = [-(each.padding % each.stride) for each in self._slides]
        return b.pad(x, [0, 0, 0, *low], (*lead, *shape))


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
