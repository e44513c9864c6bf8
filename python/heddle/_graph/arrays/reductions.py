"""Reductions and matrix products, with the result types that kernels give them."""

from __future__ import annotations

import builtins
from typing import Any

from ... import _language as hd
from ..._dtypes import DType, bool_, float32, int8, int32
from ..._errors import CompileError, with_article
from ..._frontend.operations.casts import holding_type, working_type
from ..._frontend.operations.reductions import sum_type
from ..._frontend.operations.tiles import as_axes, as_axis
from ..ir.nodes import Node
from ..ir.sizes import product
from .indexing import take_along_axis
from .shapes import Axes, cast, expand_dims, flatten, iota, reshape, squeeze

_NOWHERE = 2**63 - 1


def _reduce(kind: str, x: Node, axis: Axes, keepdims: bool) -> Node:
    axes = as_axes(axis, x.ndim)
    result = x.builder.reduce(kind, x, axes) if axes else x
    return expand_dims(result, axes) if keepdims else result


def sum(x: Node, axis: Axes = None, keepdims: bool = False) -> Node:
    """Types under 32 bits give float32 or int32."""
    return _reduce("add", cast(x, sum_type(x.dtype)), axis, keepdims)


def _mean(total: Any, count: Any) -> Any:
    return total / count


def mean(x: Node, axis: Axes = None, keepdims: bool = False) -> Node:
    """float64 for float64, and otherwise float32."""
    total = sum(
        cast(x, working_type(x.dtype) if x.dtype.kind == "float" else float32), axis, keepdims
    )
    return x.builder.map(_mean, total, product(x.shape[at] for at in as_axes(axis, x.ndim)))


def _extreme(kind: str, x: Node, axis: Axes, keepdims: bool) -> Node:
    if x.dtype.is_narrow and x.dtype.kind == "float":
        # A cast back would saturate an infinity, so the element itself is fetched.
        axes, wide = as_axes(axis, x.ndim), working_type(x.dtype)
        for at in axes:
            x = take_along_axis(x, _find(kind, cast(x, wide), at, True), at, checked=False)
        return x if keepdims else squeeze(x, axes)
    work = int32 if x.dtype is bool_ else working_type(x.dtype)
    return cast(_reduce(kind, cast(x, work), axis, keepdims), x.dtype)


def max(x: Node, axis: Axes = None, keepdims: bool = False) -> Node:
    """NaN wins. Of no elements, it is the lowest value."""
    return _extreme("max", x, axis, keepdims)


def min(x: Node, axis: Axes = None, keepdims: bool = False) -> Node:
    return _extreme("min", x, axis, keepdims)


def _is_positive(x: Any) -> Any:
    return x > 0


def any(x: Node, axis: Axes = None, keepdims: bool = False) -> Node:
    found = _reduce("max", cast(cast(x, bool_), int32), axis, keepdims)
    return x.builder.map(_is_positive, found, name="any")


def all(x: Node, axis: Axes = None, keepdims: bool = False) -> Node:
    found = _reduce("min", cast(cast(x, bool_), int32), axis, keepdims)
    return x.builder.map(_is_positive, found, name="all")


def _position_if_best(x: Any, best: Any, position: Any) -> Any:
    return hd.where((x == best) | hd.isnan(x), position, _NOWHERE)


def _find(kind: str, x: Node, axis: int | None, keepdims: bool) -> Node:
    if axis is None:
        return reshape(_find(kind, flatten(x), 0, False), [1] * (x.ndim * keepdims))
    b, axis = x.builder, as_axis(axis, x.ndim)
    best = _extreme(kind, x, axis, True)
    found = b.map(_position_if_best, x, best, iota(b, x.shape, axis), name=f"arg{kind}")
    return _reduce("min", found, axis, keepdims)


def argmax(x: Node, axis: int | None = None, keepdims: bool = False) -> Node:
    """The first of the largest elements. NaN wins."""
    return _find("max", x, axis, keepdims)


def argmin(x: Node, axis: int | None = None, keepdims: bool = False) -> Node:
    return _find("min", x, axis, keepdims)


def _factor_type(x: DType, y: DType) -> DType:
    """A type that `graph.contract` takes, and that holds both."""
    if x is not y and not x.bits == y.bits == 8:
        raise CompileError(
            f"cannot multiply {with_article(x)} tensor by {with_article(y)} tensor\n"
            f"a product does not promote; convert one of them, as in .to({y!r})"
        )
    if "float" in (x.kind, y.kind):
        return holding_type(x if x.kind == "float" else y)
    if builtins.all(t is int8 or t is bool_ or t.is_narrow for t in (x, y)):
        return int8
    return sum_type(x)


def matmul(a: Node, b: Node, *, tf32: bool = False) -> Node:
    """NumPy's rules for shapes. The result has the type of the sums, as that of `hd.dot` does."""
    builder = a.builder
    show = builder.symbols.show
    shapes = f"shapes {show(a.shape)} and {show(b.shape)}"
    if not a.ndim or not b.ndim:
        raise CompileError(f"cannot multiply {shapes} as matrices\n* multiplies by a scalar")
    x, y = expand_dims(a, 0) if a.ndim == 1 else a, expand_dims(b, 1) if b.ndim == 1 else b
    if not builder.symbols.equal(x.shape[-1], y.shape[-2]):
        hint = "; did you mean to transpose the second?" * (x.shape[-1] == y.shape[-1])
        raise CompileError(
            f"cannot multiply {shapes}\n"
            f"the inner sizes are {show(x.shape[-1])} and {show(y.shape[-2])}{hint}"
        )
    dtype = _factor_type(a.dtype, b.dtype)
    x, y, inner = cast(x, dtype), cast(y, dtype), x.shape[-1]
    batch = builder.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    shape = (*batch, x.shape[-2], y.shape[-1])
    if y.ndim == 2:
        # One tall product, so that the gradient of a weight is one product too.
        x, batch = reshape(x, [product(x.shape[:-1]), inner]), ()
    x = builder.broadcast(x, (*batch, x.shape[-2], inner))
    y = builder.broadcast(y, (*batch, inner, y.shape[-1]))
    result = reshape(builder.contract(x, y, tf32=tf32 and dtype is float32), shape)
    return squeeze(result, [axis for axis, each in ((-2, a), (-1, b)) if each.ndim == 1])
