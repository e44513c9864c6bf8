"""Reading and writing at tensors of indices.

An index outside its axis fails as an `assert` does. With `wrap`, negative ones count from the end.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ... import _language as hd
from ..._dtypes import int64
from ..._errors import CompileError
from ..._frontend.operations.tiles import as_axis
from ..ir.nodes import Node
from ..ir.sizes import Extent, Shape, coordinates
from .shapes import cast, iota, reshape


def _wrap(index: Any, extent: Any) -> Any:
    return hd.where(index < 0, index + extent, index)


def _positions(index: Node, extent: Extent, wrap: bool) -> Node:
    if index.dtype.kind not in ("int", "uint"):
        raise CompileError(f"indices must be integers, not {index.dtype}")
    wrap &= index.dtype.kind == "int"
    index = cast(index, int64)
    return index.builder.map(_wrap, index, extent) if wrap else index


def _spread(
    x: Node, indices: Sequence[Node | None], wrap: bool, in_front: bool
) -> tuple[list[Node], Shape]:
    """An index for each dimension of `x`, and the shape that NumPy gives the selection."""
    b = x.builder
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    middle = b.broadcast_shapes(*(index.shape for index in given.values()))
    others = [axis for axis in range(x.ndim) if axis not in given]
    at = 0 if in_front or max(given) - min(given) >= len(given) else min(given)
    extents = [x.shape[axis] for axis in others]
    shape = (*extents[:at], *middle, *extents[at:])
    result = {
        axis: reshape(_positions(index, x.shape[axis], wrap), index.shape + (1,) * len(others[at:]))
        for axis, index in given.items()
    }
    for dim, axis in enumerate(others):
        result[axis] = iota(b, shape, dim if dim < at else dim + len(middle))
    return [result[axis] for axis in range(x.ndim)], shape


def index(
    x: Node, indices: Sequence[Node | None], *, wrap: bool = True, in_front: bool = False
) -> Node:
    """NumPy's `x[i, :, j]`, with None for `:`. At least one item is a node.

    The indices' dimensions come first if `in_front`, or if a None lies between two of them.
    """
    return x.builder.gather(x, _spread(x, indices, wrap, in_front)[0], checked=True)


def index_put(
    x: Node,
    indices: Sequence[Node | None],
    values: Node,
    kind: str = "set",
    *,
    wrap: bool = True,
    in_front: bool = False,
    ordered: bool | None = None,
) -> Node:
    """`x`, with `values` combined into what `index` selects by "set", "add", "max" or "min"."""
    b = x.builder
    spread, shape = _spread(x, indices, wrap, in_front)
    values = b.broadcast(cast(values, x.dtype), shape)
    return b.scatter(kind, values, x, spread, checked=True, ordered=ordered)


def take(x: Node, indices: Node, axis: int = 0, *, wrap: bool = True) -> Node:
    return index(x, [*[None] * as_axis(axis, x.ndim), indices], wrap=wrap)


def take_along_axis(x: Node, indices: Node, axis: int, *, checked: bool = True) -> Node:
    """`torch.gather`: the result has the shape of `indices`, whose rank is that of `x`."""
    b, axis = x.builder, as_axis(axis, x.ndim)
    positions = _positions(indices, x.shape[axis], wrap=False)
    spread = [positions if i == axis else iota(b, indices.shape, i) for i in range(x.ndim)]
    return b.gather(x, spread, checked=checked)


def put_view(x: Node, indices: Sequence[Extent], values: Node) -> Node:
    """`x`, with `values` in place of the view at `indices`, which reads no element twice."""
    b = x.builder
    values = cast(values, x.dtype)
    if values.shape == x.shape and tuple(indices) == coordinates(x.ndim):
        return values
    if not x.ndim:
        return reshape(values, ()) if 0 not in values.shape else x
    return b.scatter("set", values, x, [b.index(i, values.shape) for i in indices], ordered=False)


def put_slice(x: Node, axis: int, start: Extent, values: Node, step: Extent = 1) -> Node:
    """`x`, with `values` in place of what `narrow` reads."""
    axis = as_axis(axis, x.ndim)
    indices: list[Extent] = [*coordinates(x.ndim)]
    indices[axis] = start + step * indices[axis]
    return put_view(x, indices, values)
