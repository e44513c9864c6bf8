"""Making and rearranging nodes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from ... import _language as hd
from ..._arrays.packed import replaced
from ..._dtypes import DType, bool_, float32
from ..._errors import CompileError
from ..._frontend.operations.casts import promote_types
from ..._frontend.operations.tiles import as_axes, as_axis, as_permutation
from ..ir.builder import Builder, identity
from ..ir.nodes import Node
from ..ir.sizes import Extent, Shape, coordinates, exact_div, floordiv, product

Axes = int | Sequence[int] | None

# How many tensors one map of a concatenation chooses from.
_FAN_IN = 8


def _rounded(x: Any, dtype: DType) -> Any:
    return x.to(dtype)


def cast(x: Node, dtype: DType) -> Node:
    if x.dtype is dtype and not x.weak:
        return x
    b = x.builder
    if x.unrounded and b.varies(x):
        # A tensor of narrow floats has no gradient, but one passes through rounding in a map.
        return b.map(_rounded, x.unrounded, x.dtype, dtype=dtype)
    result = b.map(identity, x, dtype=dtype, name="cast")
    if dtype.is_narrow and b.varies(result):
        result.unrounded = x
    return result


def full(b: Builder, shape: Sequence[Extent], value: Node | Extent | float, dtype: DType) -> Node:
    if isinstance(value, Node):
        return b.broadcast(cast(value, dtype), shape)
    return b.constant(value, dtype, shape)


def iota(b: Builder, shape: Sequence[Extent], axis: int) -> Node:
    """Each element's int64 coordinate along `axis`."""
    return b.index(coordinates(len(shape))[axis], shape)


def arange(b: Builder, count: Extent, start: Extent = 0, step: Extent = 1) -> Node:
    return b.index(start + step * coordinates(1)[0], (count,))


def permute(x: Node, axes: Sequence[int]) -> Node:
    order, dims = as_permutation((tuple(axes),), x.ndim), coordinates(x.ndim)
    indices = [dims[order.index(axis)] for axis in range(x.ndim)]
    return x.builder.view(x, indices, [x.shape[axis] for axis in order])


def swapaxes(x: Node, first: int = -2, second: int = -1) -> Node:
    order = list(range(x.ndim))
    i, j = as_axis(first, x.ndim), as_axis(second, x.ndim)
    order[i], order[j] = j, i
    return permute(x, order)


def moveaxis(x: Node, source: int, destination: int) -> Node:
    order = list(range(x.ndim))
    order.insert(as_axis(destination, x.ndim), order.pop(as_axis(source, x.ndim)))
    return permute(x, order)


def resolve_shape(b: Builder, old: Shape, wanted: Sequence[Extent]) -> Shape:
    """Fills in a -1, and checks the count of elements."""
    symbols, count = b.symbols, product(old)
    shape = tuple(wanted)
    if shape.count(-1) == 1 and symbols.typical(others := -product(shape)) > 0:
        exact = exact_div(count, others)
        shape = tuple(
            (floordiv(count, others) if exact is None else exact) if n == -1 else n for n in shape
        )
    if not all(symbols.at_most(0, n) for n in shape) or not symbols.equal(product(shape), count):
        raise CompileError(
            f"cannot reshape a tensor of shape {symbols.show(old)} to {symbols.show(wanted)}\n"
            f"it has {symbols.show(count)} elements"
        )
    return shape


def reshape(x: Node, shape: Sequence[Extent]) -> Node:
    """One extent may be -1."""
    shape = resolve_shape(x.builder, x.shape, shape)
    if [n for n in shape if n != 1] != [n for n in x.shape if n != 1]:
        return x.builder.reshape(x, shape)
    dims = (dim for dim, n in zip(coordinates(len(shape)), shape, strict=True) if n != 1)
    return x.builder.view(x, [0 if n == 1 else next(dims) for n in x.shape], shape)


def flatten(x: Node) -> Node:
    return reshape(x, [product(x.shape)])


def expand_dims(x: Node, axes: int | Sequence[int]) -> Node:
    """`axes` are the positions of the new dimensions in the result."""
    rank = x.ndim + (1 if isinstance(axes, int) else len(axes))
    new, extents = as_axes(axes, rank), iter(x.shape)
    indices = [dim for axis, dim in enumerate(coordinates(rank)) if axis not in new]
    return x.builder.view(x, indices, [1 if i in new else next(extents) for i in range(rank)])


def squeeze(x: Node, axes: int | Sequence[int]) -> Node:
    dropped = as_axes(axes, x.ndim)
    return reshape(x, [n for axis, n in enumerate(x.shape) if axis not in dropped])


def narrow(x: Node, axis: int, start: Extent, count: Extent, step: Extent = 1) -> Node:
    """`count` elements along `axis`, which must all lie inside."""
    axis = as_axis(axis, x.ndim)
    indices: list[Extent] = [*coordinates(x.ndim)]
    indices[axis] = start + step * indices[axis]
    return x.builder.view(x, indices, replaced(x.shape, axis, count))


def select(x: Node, axis: int, index: Extent) -> Node:
    """Drops `axis`, at an index that must lie inside."""
    axis = as_axis(axis, x.ndim)
    indices: list[Extent] = [*coordinates(x.ndim - 1)]
    indices.insert(axis, index)
    return x.builder.view(x, indices, (*x.shape[:axis], *x.shape[axis + 1 :]))


def flip(x: Node, axes: Axes = None) -> Node:
    indices: list[Extent] = [*coordinates(x.ndim)]
    for axis in as_axes(axes, x.ndim):
        indices[axis] = x.shape[axis] - 1 - indices[axis]
    return x.builder.view(x, indices, x.shape)


def pad(x: Node, low: Sequence[Extent], high: Sequence[Extent], value: float = 0) -> Node:
    """Adds so many elements before and after along each axis. A negative count takes some away."""
    b = x.builder
    shape = [before + n + after for before, n, after in zip(low, x.shape, high, strict=True)]
    if str(value) in ("0", "0.0", "False") and not x.dtype.is_narrow:
        return b.pad(x, low, shape)
    return overlay(x, low, b.constant(value, x.dtype, shape))


def overlay(x: Node, low: Sequence[Extent], background: Node) -> Node:
    """`background`, with `x` on top of it from the corner `low`. What juts out is dropped."""
    b, shape = x.builder, background.shape
    inside = b.pad(b.constant(True, bool_, x.shape), low, shape)
    return b.map(hd.where, inside, b.pad(x, low, shape), background)


def _choose(position: Any, *pieces: Any) -> Any:
    """`pieces` alternate between an element and the position where the next one starts."""
    result = pieces[0]
    for start, piece in zip(pieces[1::2], pieces[2::2], strict=True):
        result = hd.where(position < start, result, piece)
    return result


def common_dtype(nodes: Sequence[Node]) -> DType:
    """The dtype that nodes take when they are joined."""
    dtypes = [x.dtype for x in nodes if not x.weak]
    if not any(dtype.kind == "float" for dtype in dtypes):
        dtypes += [float32 if x.dtype.kind == "float" else x.dtype for x in nodes if x.weak]
    return reduce(promote_types, dtypes)


def concat(nodes: Sequence[Node], axis: int = 0) -> Node:
    first = nodes[0]
    b, axis, dtype = first.builder, as_axis(axis, first.ndim), common_dtype(nodes)
    for x in nodes:
        others = replaced(x.shape, axis, first.shape[axis])
        if x.ndim != first.ndim or not all(map(b.symbols.equal, others, first.shape)):
            raise CompileError(
                f"cannot join shapes {b.symbols.show(first.shape)} and {b.symbols.show(x.shape)} "
                f"along axis {axis}\ntheir other extents must be equal"
            )
    nodes = [cast(x, dtype) for x in [x for x in nodes if x.shape[axis] != 0] or [first]]
    if len(nodes) > _FAN_IN:
        groups = [nodes[at : at + _FAN_IN] for at in range(0, len(nodes), _FAN_IN)]
        return concat([concat(group, axis) for group in groups], axis)
    if len(nodes) == 1:
        return nodes[0]
    shape = replaced(first.shape, axis, sum(x.shape[axis] for x in nodes))
    pieces: list[Node | Extent] = []
    start: Extent = 0
    for x in nodes:
        pieces += [start, b.pad(x, replaced([0] * x.ndim, axis, start), shape)]
        start += x.shape[axis]
    return b.map(_choose, iota(b, shape, axis), *pieces[1:], name="concat")


def stack(nodes: Sequence[Node], axis: int = 0) -> Node:
    dtype = common_dtype(nodes)
    return concat([expand_dims(cast(x, dtype), axis) for x in nodes], axis)
