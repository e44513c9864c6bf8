"""Tables of vectors that are looked up singly, or in bags."""

from __future__ import annotations

import math
from typing import Any

import heddle as hd

from ..._graph import arrays
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import Extent
from .operands import multiply, widened
from .ordering import search
from .registry import Call, Unsupported, aten, lowering

_SUM, _MEAN, _MAX = range(3)


@lowering(aten.embedding)
def _embedding(call: Call, table: Node, index: Node, *_: Any) -> Node:
    return arrays.take(table, index, wrap=False)


def _into_rows(kind: str, values: Node, rows: Node, count: Extent, start: float = 0) -> Node:
    """Combines vectors into the rows of a new matrix. A row of -1 drops one."""
    b = values.builder
    into = b.constant(start, values.dtype, [count, values.shape[-1]])
    return b.scatter(kind, values, into, [rows, arrays.iota(b, values.shape, values.ndim - 1)])


def _count(rows: Node, count: Extent) -> Node:
    return _into_rows("add", rows.builder.constant(1, hd.int32, rows.shape), rows, count)


def _column(index: Node) -> Node:
    return arrays.expand_dims(arrays.cast(index, hd.int64), -1)


def _unless_padding(value: Node, index: Node, padding: Extent) -> Node:
    if padding == -1:
        return value
    return value.builder.map(lambda x, i, pad: hd.where(i == pad, -1, x), value, index, padding)


def _divide(x: Node, count: Node) -> Node:
    return x.builder.map(lambda x, count: x / max(count, 1), x, count, name="div")


def _rows(x: Node, rows: Node) -> Node:
    """A row of -1 gives zeros."""
    return x.builder.gather(x, [rows, arrays.arange(x.builder, x.shape[1])])


@lowering(aten.embedding_dense_backward)
def _embedding_backward(
    call: Call, grad: Node, index: Node, count: Extent, padding: Extent, by_frequency: bool
) -> Node:
    grad, rows = widened(grad), _unless_padding(_column(index), _column(index), padding)
    if by_frequency:
        grad = _divide(grad, _rows(_count(rows, count), rows))
    return _into_rows("add", grad, rows, count)


def _bags(index: Node, offsets: Node) -> Node:
    """The bag of each index."""
    b = index.builder
    after = search(arrays.cast(offsets, hd.int64), arrays.arange(b, index.shape[0]), True)
    return _column(b.map(lambda after: after - 1, after))


def _maxima(vectors: Node, index: Node, bags: Node, count: Extent) -> tuple[Node, Node]:
    """With the index that first gave each. Both are 0 for an empty bag."""
    b, length = vectors.builder, vectors.shape[0]
    best = _into_rows("max", vectors, bags, count, -math.inf)
    positions = b.map(
        lambda x, best, at, length: hd.where((x == best) | hd.isnan(x), at, length),
        *(vectors, _rows(best, bags), arrays.iota(b, vectors.shape, 0), length),
    )
    first = _into_rows("min", positions, bags, count, 2**63 - 1)
    return b.gather(vectors, [first, arrays.arange(b, vectors.shape[1])]), b.gather(index, [first])


@lowering(aten._embedding_bag, aten._embedding_bag_forward_only)
def _embedding_bag(
    call: Call,
    table: Node,
    index: Node,
    offsets: Node,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Node | None,
    has_last_offset: bool,
    padding: Extent,
) -> list[Node]:
    b, count = call.builder, call.shape[0]
    vectors, every_bag = widened(arrays.take(table, index, wrap=False)), _bags(index, offsets)
    bags = _unless_padding(every_bag, _column(index), padding)
    if weights is not None:
        vectors = multiply(vectors, arrays.expand_dims(weights, 1))
    sizes, winners = _count(bags, count), b.constant(0, hd.int64)
    if mode == _MAX:
        result, winners = _maxima(vectors, index, bags, count)
    else:
        result = _into_rows("add", vectors, bags, count)
        result = _divide(result, sizes) if mode == _MEAN else result
    # How much of these PyTorch keeps depends on the mode and the device.
    every_bag = b.pad(arrays.flatten(every_bag), [0], call.shape_of(1))
    return [result, every_bag, b.pad(arrays.flatten(sizes), [0], call.shape_of(2)), winners]


@lowering(aten._embedding_bag_backward)
def _embedding_bag_backward(
    call: Call,
    grad: Node,
    index: Node,
    offsets: Node,
    _: Node,
    sizes: Node,
    winners: Node,
    count: Extent,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Node | None,
    padding: Extent,
) -> Node:
    b, grad, sizes = call.builder, widened(grad), _column(sizes)
    if by_frequency:
        raise Unsupported("PyTorch's devices disagree on how to scale a bag by frequency")
    if mode == _MAX:
        sizes = arrays.narrow(sizes, 0, 0, grad.shape[0])
        rows = b.map(lambda size, i: hd.where(size > 0, i, -1), sizes, winners, dtype=hd.int64)
        return _into_rows("add", grad, rows, count)
    bags = _bags(index, offsets)
    grad = _divide(_rows(grad, bags), _rows(sizes, bags)) if mode == _MEAN else _rows(grad, bags)
    if weights is not None:
        grad = multiply(grad, arrays.expand_dims(weights, 1))
    return _embedding_backward(call, grad, index, count, padding, False)


@lowering(aten._embedding_bag_per_sample_weights_backward)
def _weights_backward(
    call: Call, grad: Node, table: Node, index: Node, offsets: Node, *rest: Any
) -> Node:
    vectors = _rows(table, _unless_padding(_column(index), _column(index), rest[-1]))
    grad = _rows(widened(grad), _bags(index, offsets))
    return arrays.sum(multiply(grad, vectors), 1)
