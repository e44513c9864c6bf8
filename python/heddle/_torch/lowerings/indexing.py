"""Reading and writing at tensors of indices. One that is out of range fails as an `assert` does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import heddle as hd

from ..._graph import arrays
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import Extent, address, coordinates, product, row_major
from .elementary import Scalar
from .operands import Operand, along, as_node, at_least_1d, conform, dimension, multiply
from .registry import Call, Unsupported, aten, lowering

Indices = Sequence[Node | None]

_KINDS = {"sum": "add", "add": "add", "mean": "add", "amax": "max", "amin": "min"}
_KINDS |= {"prod": "prod", "multiply": "prod"}


def _is_mask(index: Node | None) -> bool:
    return index is not None and index.dtype in (hd.bool_, hd.uint8)


def _clamped(x: Node, indices: Indices) -> Indices:
    """Rounding can put what PyTorch's upsampling calls a safe index one past the end."""
    return [
        index and x.builder.map(hd.minimum, index, extent - 1)
        for index, extent in zip(indices, x.shape, strict=False)
    ]


@lowering(aten._unsafe_index.Tensor)
def _unsafe_index(call: Call, x: Node, indices: Indices) -> Node:
    return arrays.index(x, _clamped(x, indices))


@lowering(aten.index.Tensor)
def _index(call: Call, x: Node, indices: Indices) -> Node:
    if any(map(_is_mask, indices)):
        raise Unsupported("the shape of its result depends on data")
    return arrays.index(x, indices)


@lowering(aten.index_select)
def _index_select(call: Call, x: Node, dim: int, index: Node) -> Node:
    return arrays.take(at_least_1d(x), at_least_1d(index), dim, wrap=False)


@lowering(aten.gather)
def _gather(call: Call, x: Node, dim: int, index: Node, *, sparse_grad: bool) -> Node:
    if 0 in index.shape:
        return call.builder.constant(0, call.dtype, call.shape)
    return arrays.take_along_axis(at_least_1d(x), at_least_1d(index), dim)


def _for_atomics(x: Node) -> Node:
    if x.dtype.bits >= 32:
        return x
    return arrays.cast(x, hd.float32 if x.dtype.kind == "float" else hd.int32)


def _multiply_equal_keys(key: Scalar, x: Scalar, next_key: Scalar, y: Scalar) -> Any:
    return next_key, hd.where(key == next_key, x * y, y)


def _multiply_into(x: Node, indices: Sequence[Node], values: Node) -> Node:
    """No atomic multiplies, so this sorts the values by their places, and scans those."""
    b = x.builder
    places = b.gather(b.index(address(row_major(x.shape)), x.shape), indices, checked=True)
    keys, order = arrays.sort(arrays.flatten(places))
    values = b.gather(arrays.flatten(b.broadcast(values, places.shape)), [order])
    _, products = arrays.scan([keys, values], _multiply_equal_keys, 0)
    following = arrays.pad(keys, [-1], [1], -1)
    last = b.map(lambda key, following: hd.where(key == following, -1, key), keys, following)
    factors = b.scatter("set", products, b.constant(1, x.dtype, [product(x.shape)]), [last])
    return multiply(x, arrays.reshape(factors, x.shape))


def _combine(kind: str, x: Node, indices: Sequence[Node], values: Node) -> Node:
    """But for "set", the result may be wider than `x`."""
    if kind != "set":
        x, values = _for_atomics(x), _for_atomics(values)
    if kind == "prod":
        return _multiply_into(x, indices, values)
    return x.builder.scatter(kind, values, x, indices, checked=True)


def _reduce_into(
    reduce: str | None, x: Node, dim: int, index: Node, values: Node, include_self: bool = True
) -> Node:
    """`torch.scatter_reduce`. `index` broadcasts to `values`, and with None they replace."""
    b, kind = x.builder, "set" if reduce is None else _KINDS[reduce]
    indices = [arrays.iota(b, values.shape, each) for each in range(x.ndim)]
    indices[dim] = b.broadcast(arrays.cast(index, hd.int64), values.shape)
    if not include_self:
        # Any of the values will do as the start of a maximum or minimum.
        neutral = values if kind in ("max", "min") else b.constant(kind == "prod", x.dtype)
        x = _combine("set", x, indices, neutral)
    result = _combine(kind, x, indices, values)
    if reduce != "mean":
        return result
    counts = b.constant(include_self, hd.int32, x.shape)
    counts = b.scatter("add", b.constant(1, hd.int32), counts, indices)
    if x.dtype.kind == "float":
        return b.map(lambda total, n: total / max(n, 1), result, counts, name="mean")
    return b.map(lambda total, n: total // max(n, 1), arrays.cast(result, x.dtype), counts)


@lowering(aten.scatter, aten.scatter_reduce.two)
def _scatter(
    call: Call,
    x: Node,
    dim: int,
    index: Node,
    source: Operand,
    reduce: str | None = None,
    include_self: bool = True,
) -> Node:
    if 0 in index.shape:
        return x
    b, x, index = call.builder, at_least_1d(x), at_least_1d(index)
    values = as_node(b, source, x.dtype)
    # A source may be larger than the index.
    values = b.view(values, coordinates(values.ndim), index.shape)
    return _reduce_into(reduce, x, dim, index, values, include_self)


@lowering(aten.scatter_add)
def _scatter_add(call: Call, x: Node, dim: int, index: Node, source: Node) -> Node:
    return _scatter(call, x, dim, index, source, "sum")


@lowering(aten.index_reduce, aten.index_copy)
def _index_reduce(
    call: Call,
    x: Node,
    dim: int,
    index: Node,
    source: Node,
    reduce: str | None = None,
    include_self: bool = True,
) -> Node:
    x, dim = at_least_1d(x), dimension(x, dim)
    index = along(index, dim, x.ndim)
    return _reduce_into(reduce, x, dim, index, at_least_1d(source), include_self)


@lowering(aten.index_add)
def _index_add(call: Call, x: Node, dim: int, index: Node, source: Node, *, alpha: Any) -> Node:
    b = call.builder
    source = multiply(source, as_node(b, alpha, x.dtype))
    return _index_reduce(call, x, dim, index, source, "sum")


def _put_under_mask(x: Node, indices: Indices, values: Node, accumulate: bool) -> Node:
    """`x[:, mask] = values` is a choice, if the values are the same for each true element."""
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    (dim, mask), b = given[0], x.builder
    after = x.ndim - dim - mask.ndim
    values = arrays.expand_dims(values, tuple(range(dim + 1 + after - values.ndim)))
    values = arrays.squeeze(values, tuple(range(values.ndim - dim - 1 - after)))
    if len(given) > 1 or values.shape[dim] != 1:
        raise Unsupported("the number of elements that its mask selects depends on data")
    values = arrays.reshape(
        values, [*values.shape[:dim], *[1] * mask.ndim, *values.shape[dim + 1 :]]
    )
    if accumulate:
        values = b.map(lambda x, y: x + y, x, values, name="add")
    return b.map(hd.where, arrays.reshape(mask, [*mask.shape, *[1] * after]), values, x)


@lowering(aten.index_put, aten._unsafe_index_put, aten._index_put_impl)
def _index_put(
    call: Call, x: Node, indices: Indices, values: Node, accumulate: bool, *_: Any
) -> Node:
    values = arrays.cast(values, x.dtype)
    if any(map(_is_mask, indices)):
        return _put_under_mask(x, indices, values, accumulate)
    if call.name == "_unsafe_index_put":
        indices = _clamped(x, indices)
    while values.shape[:1] == (1,):
        values = arrays.squeeze(values, 0)
    if accumulate:
        return arrays.index_put(_for_atomics(x), indices, values, "add")
    return arrays.index_put(x, indices, values)


@lowering(aten.put)
def _put(call: Call, x: Node, index: Node, source: Node, accumulate: bool) -> Node:
    x, index, source = map(arrays.flatten, (x, index, source))
    return arrays.reshape(_index_put(call, x, [index], source, accumulate), call.shape)


def _ranks(mask: Node, otherwise: int) -> Node:
    """For each true element, how many come before it in row-major order."""
    totals = arrays.cumsum(arrays.cast(arrays.flatten(mask), hd.int64), 0)
    totals = arrays.reshape(totals, mask.shape)
    return mask.builder.map(lambda is_set, n: hd.where(is_set, n - 1, otherwise), mask, totals)


@lowering(aten.masked_scatter)
def _masked_scatter(call: Call, x: Node, mask: Node, source: Node) -> Node:
    b, mask = call.builder, conform(mask, hd.bool_, call.shape)
    # The element in front is for those that take none, since the source may be empty.
    ranks = b.map(lambda rank: rank + 1, _ranks(mask, -1))
    taken = b.gather(arrays.pad(arrays.flatten(source), [1], [0]), [ranks], checked=True)
    return b.map(hd.where, mask, taken, x)


@lowering(aten.masked_scatter_backward)
def _masked_scatter_backward(call: Call, grad: Node, mask: Node, shape: Any) -> Node:
    b, ranks = call.builder, _ranks(conform(mask, hd.bool_, grad.shape), -1)
    zeros = b.constant(0, grad.dtype, [product(call.shape)])
    return arrays.reshape(b.scatter("set", grad, zeros, [ranks]), call.shape)


@lowering(aten.nonzero_static)
def _nonzero_static(call: Call, x: Node, *, size: Extent, fill_value: int) -> Node:
    b, result = call.builder, call.builder.constant(fill_value, hd.int64, call.shape)
    if not x.ndim:
        return result
    positions = arrays.stack([arrays.iota(b, x.shape, dim) for dim in range(x.ndim)], -1)
    rows = arrays.expand_dims(_ranks(arrays.cast(x, hd.bool_), -1), -1)
    return b.scatter("set", positions, result, [rows, arrays.arange(b, x.ndim)])
