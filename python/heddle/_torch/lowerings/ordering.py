"""Scans, sorts and searches."""

from __future__ import annotations

import math
from typing import Any

import torch

import heddle as hd

from ... import _dtypes
from ..._graph import arrays
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import Extent
from .elementary import Scalar, log_add_exp
from .operands import Operand, as_node, at_least_1d, convert, dimension, widened
from .registry import Call, Unsupported, aten, lowering

# No tensor has a dimension of 2**40.
_MOST_BITS = 40


@lowering(aten.cumsum.default, aten.cumprod.default)
def _accumulate(call: Call, x: Node, dim: int, *, dtype: Any) -> Node:
    scan = arrays.cumsum if call.name == "cumsum" else arrays.cumprod
    return scan(at_least_1d(convert(x, call.dtype)), dim)


@lowering(aten.logcumsumexp.default, aten._logcumsumexp)
def _logcumsumexp(call: Call, x: Node, dim: int) -> Node:
    return arrays.scan([at_least_1d(widened(x))], log_add_exp, dim)[0]


def _last_maximum(x: Scalar, i: Scalar, y: Scalar, j: Scalar) -> Any:
    wins = hd.isnan(y) | (y >= x)
    return hd.where(wins, y, x), hd.where(wins, j, i)


def _last_minimum(x: Scalar, i: Scalar, y: Scalar, j: Scalar) -> Any:
    wins = hd.isnan(y) | (y <= x)
    return hd.where(wins, y, x), hd.where(wins, j, i)


@lowering(aten.cummax.default, aten.cummin.default)
def _running_extreme(call: Call, x: Node, dim: int) -> list[Node]:
    x, combine = at_least_1d(x), _last_maximum if call.name == "cummax" else _last_minimum
    return arrays.scan([x, arrays.iota(call.builder, x.shape, dim)], combine, dim)


@lowering(aten.sort.default, aten.sort.stable)
def _sort(call: Call, x: Node, dim: int, descending: bool, stable: Any = None) -> Any:
    return arrays.sort(at_least_1d(x), dim, descending)


@lowering(aten.topk)
def _topk(call: Call, x: Node, k: Extent, dim: int, largest: bool, ordered: bool) -> Any:
    return arrays.topk(at_least_1d(x), k if x.ndim else 1, dim, largest)


def _ranked(call: Call, x: Node, dim: int, rank: Node) -> list[Node]:
    """The element of each row that has a `rank` in it, and its index."""
    kept = [1 if each == dimension(x, dim) else n for each, n in enumerate(x.shape)]
    rank = call.builder.broadcast(rank, kept)
    index = arrays.take_along_axis(arrays.argsort(x, dim), rank, dim, checked=False)
    value = arrays.take_along_axis(x, index, dim, checked=False)
    return [arrays.reshape(result, call.shape) for result in (value, index)]


@lowering(aten.kthvalue.default)
def _kthvalue(call: Call, x: Node, k: Extent, dim: int, keepdim: bool) -> list[Node]:
    return _ranked(call, at_least_1d(x), dim, call.builder.constant(k - 1, hd.int64))


@lowering(aten.median.dim, aten.nanmedian.dim)
def _median(call: Call, x: Node, dim: int, keepdim: bool) -> list[Node]:
    b, x = call.builder, at_least_1d(x)
    numbers = arrays.sum(b.map(lambda x: ~hd.isnan(x), x, dtype=hd.int64), dim, True)
    if call.name == "median":
        rank = b.map(lambda n, size: hd.where(n < size, n, (n - 1) // 2), numbers, x.shape[dim])
    else:
        rank = b.map(lambda n: max(n - 1, 0) // 2, numbers)
    return _ranked(call, x, dim, rank)


@lowering(aten.median.default, aten.nanmedian.default)
def _median_of_all(call: Call, x: Node) -> Node:
    if 0 in x.shape:
        return call.builder.constant(math.nan, x.dtype)
    return _median(call, arrays.flatten(x), 0, False)[0]


def _start_of_run(x: Scalar, start: Scalar, y: Scalar, next_start: Scalar) -> Any:
    return y, hd.where(x == y, start, next_start)


@lowering(aten.mode.default)
def _mode(call: Call, x: Node, dim: int, keepdim: bool) -> list[Node]:
    """The least of the commonest values, and its last index."""
    b, x = call.builder, at_least_1d(x)
    ordered, positions = arrays.sort(x, dim)[0], arrays.iota(b, x.shape, dim)
    _, starts = arrays.scan([ordered, positions], _start_of_run, dim)
    lengths = b.map(lambda position, start: position - start, positions, starts)
    return _ranked(call, x, dim, arrays.argmax(lengths, dim, True))


def search(boundaries: Node, values: Node, right: bool) -> Node:
    """Where in its row of sorted `boundaries` each value belongs, by bisection.

    A vector of boundaries serves all rows.
    """
    b, length = values.builder, boundaries.shape[-1]
    rows = [arrays.iota(b, values.shape, dim) for dim in range(boundaries.ndim - 1)]
    found = b.constant(0, hd.int64, values.shape)
    for bit in reversed(range(length.bit_length() if isinstance(length, int) else _MOST_BITS)):
        last = b.map(lambda found, step: found + step - 1, found, 1 << bit)
        boundary = b.gather(boundaries, [*rows, last])
        found = b.map(_advance, found, last, length, boundary, values, right, name="search")
    return found


def _advance(
    found: Scalar, last: Scalar, n: Scalar, boundary: Scalar, x: Scalar, right: bool
) -> Any:
    beyond = ~(boundary > x) if right else ~(boundary >= x)
    return hd.where((last < n) & beyond, last + 1, found)


@lowering(aten.searchsorted)
def _searchsorted(
    call: Call,
    boundaries: Node,
    values: Operand,
    *,
    right: bool,
    side: str | None = None,
    sorter: Node | None = None,
    out_int32: bool,
) -> Node:
    dtype = _dtypes.dtype(torch.result_type(*call.operands[:2]))
    if sorter is not None:
        boundaries = arrays.take_along_axis(boundaries, sorter, -1)
    values = as_node(call.builder, values, dtype)
    return search(arrays.cast(boundaries, dtype), values, right or side == "right")


@lowering(aten.bucketize)
def _bucketize(call: Call, values: Operand, boundaries: Node, **keywords: Any) -> Node:
    return _searchsorted(call, boundaries, values, **keywords)


@lowering(aten.repeat_interleave.Tensor)
def _repeat_interleave(call: Call, repeats: Node, *, output_size: Extent | None) -> Node:
    if output_size is None:
        raise Unsupported("the shape of its result depends on data")
    ends = arrays.cumsum(arrays.cast(repeats, hd.int64), 0)
    return search(ends, arrays.arange(call.builder, output_size), True)
