"""PyTorch's rules for dtypes, numbers and dimensions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import heddle as hd

from ..._graph import arrays
from ..._graph.ir.builder import Builder
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import Extent, Size, product
from .elementary import Scalar

#: What an argument of type `Scalar` or `Tensor` may be.
Operand = Node | Size | float

_WRAPPING = hd.int8, hd.int16, hd.uint8, hd.uint16, hd.uint32


def opmath(dtype: hd.DType) -> hd.DType:
    """The type in which PyTorch computes with `dtype`."""
    return hd.float32 if dtype.kind == "float" and dtype.bits < 32 else dtype


def widened(x: Node) -> Node:
    return arrays.cast(x, opmath(x.dtype))


def _wrapped(x: Any, dtype: hd.DType) -> Any:
    """An integer that does not fit wraps in PyTorch, but is an error in a kernel."""
    if type(x) is not int or dtype.kind == "bool":
        return x
    if dtype.kind == "float":
        return float(x)
    lowest = -(1 << (dtype.bits - 1)) if dtype.kind == "int" else 0
    return (x - lowest) % (1 << dtype.bits) + lowest


def _through_int64(x: Scalar) -> Scalar:
    return x.to(hd.int64)


def convert(x: Node, dtype: hd.DType) -> Node:
    """Like `Tensor.to`, under which the float -1 is the uint8 255."""
    if x.dtype.kind == "float" and dtype in _WRAPPING:
        return x.builder.map(_through_int64, x, dtype=dtype, name="cast")
    return arrays.cast(x, dtype)


def as_node(b: Builder, x: Operand, dtype: hd.DType, shape: Sequence[Extent] = ()) -> Node:
    if isinstance(x, Node):
        return conform(x, dtype, shape) if shape else convert(x, dtype)
    return b.constant(_wrapped(x, dtype), dtype, shape)


def conform(x: Node, dtype: hd.DType, shape: Sequence[Extent]) -> Node:
    """Converts and broadcasts `x`, which may have leading dimensions of 1 to spare."""
    if x.ndim > len(shape):
        x = arrays.squeeze(x, tuple(range(x.ndim - len(shape))))
    return x.builder.broadcast(convert(x, dtype), shape)


def _in_dtype(function: Callable[..., Any], dtype: hd.DType, *args: Any) -> Scalar:
    return function(*[x if x is None else hd.full((), x, dtype) for x in args])


def _in_opmath(function: Callable[..., Any], dtype: hd.DType, *args: Any) -> Scalar:
    return function(*[x if x is None else hd.full((), x, dtype).to(opmath(dtype)) for x in args])


def apply(
    b: Builder,
    function: Callable[..., Any],
    args: Sequence[Operand | None],
    work: hd.DType,
    dtype: hd.DType | None = None,
    *,
    name: str,
    widen: bool = True,
) -> Node:
    """Maps `function` over arguments that are cast to `work`, and then widened to its `opmath`."""
    args = [_wrapped(x, work) for x in args]
    return b.map(_in_opmath if widen else _in_dtype, function, work, *args, dtype=dtype, name=name)


def multiply(x: Node, y: Node) -> Node:
    return x.builder.map(operator.mul, x, y)


def in_groups(x: Node, dim: int, groups: Extent) -> Node:
    """Splits a dimension into the groups, and what each of them has."""
    return arrays.reshape(x, (*x.shape[:dim], groups, x.shape[dim] // groups, *x.shape[dim + 1 :]))


def at_least_1d(x: Node) -> Node:
    """PyTorch lets dimension 0 or -1 of a scalar be named."""
    return x if x.ndim else arrays.expand_dims(x, 0)


def dimension(x: Node, dim: int) -> int:
    return dim % max(x.ndim, 1)


def dimensions(x: Node, dims: int | Sequence[int] | None) -> tuple[int, ...]:
    """What a reduction's `dim` names. None and the empty list both stand for all."""
    dims = [dims] if isinstance(dims, int) else dims
    return tuple(sorted(dim % x.ndim for dim in dims)) if dims and x.ndim else tuple(range(x.ndim))


def count(x: Node, dims: Sequence[int]) -> Extent:
    return product(x.shape[dim] for dim in dims)


def along(x: Node, dim: int, rank: int) -> Node:
    """Lays a vector along one of `rank` dimensions, for broadcasting."""
    return arrays.reshape(x, [product(x.shape), *[1] * (rank - dim - 1)])


def is_number(x: object, value: float) -> bool:
    return isinstance(x, int | float) and x == value
