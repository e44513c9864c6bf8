"""NumPy's indexing, on traced tensors."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import _language as hd
from ..._errors import CompileError
from ..._frontend.operations.ir import describe
from ..._frontend.operations.tiles import expand_subscript
from .. import arrays
from ..ir.nodes import Node
from ..ir.sizes import Extent, Symbols, cdiv, coordinates
from .locations import active

if TYPE_CHECKING:
    from .tensor import Traced


def _position(symbols: Symbols, index: Extent, extent: Extent) -> Extent:
    position = index if symbols.at_most(0, index) else index + extent
    if not symbols.at_most(0, position) or not symbols.at_most(position + 1, extent):
        raise CompileError(
            f"index {symbols.show(index)} is out of range for an extent of {symbols.show(extent)}"
        )
    return position


def _range(symbols: Symbols, item: slice, extent: Extent) -> tuple[Extent, int, Extent]:
    """The start, the step and the count."""
    trace = active()
    step = 1 if item.step is None else symbols.fix(trace.extent(item.step))
    if step == 0:
        raise CompileError("the step of a slice cannot be zero")
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def bound(given: object, default: Extent) -> Extent:
        if given is None:
            return default
        at = trace.extent(given)
        if symbols.at_most(0, at):
            return at if symbols.at_most(at, high) else high
        return at + extent if symbols.at_most(low, at + extent) else low

    start = bound(item.start, low if step > 0 else high)
    stop = bound(item.stop, high if step > 0 else low)
    span = stop - start if step > 0 else start - stop
    return (start, step, cdiv(span, abs(step))) if symbols.at_most(0, span) else (0, 1, 0)


def _take(item: Any) -> Any:
    """An item of a subscript, with arrays and lists as nodes."""
    if isinstance(item, list | tuple | range):
        listed = np.array(item)
        item = listed if listed.size else listed.astype(np.int64)
    if hasattr(item, "__dlpack__"):
        return active().tensor(item).node
    is_integer = isinstance(item, numbers.Integral) and not isinstance(item, bool)
    if not (is_integer or item is None or item is ... or isinstance(item, slice)):
        raise CompileError(
            f"a tensor is indexed by integers, slices, None, ... and tensors, not {describe(item)}"
        )
    return item


def _is_mask(item: object) -> bool:
    return isinstance(item, Node) and item.dtype.kind == "bool"


def _split(x: Traced, items: tuple[Any, ...]) -> tuple[Traced, list[Node | None], bool]:
    """The view that the basic items make, the nodes that index that, and whether they go first."""
    if any(map(_is_mask, items)):
        raise CompileError(
            "the shape of what a mask selects would depend on its elements\n"
            "use hd.where(mask, x, y); a mask works only as in x[mask] = number"
        )
    trace = active()
    symbols, extents = trace.builder.symbols, iter(x.view.shape)
    dims = iter(coordinates(x.ndim + len(items)))
    indices: list[Extent] = []
    shape: list[Extent] = []
    nodes: list[Node | None] = []
    for item in expand_subscript(items, x.ndim):
        if isinstance(item, numbers.Integral):
            indices.append(_position(symbols, trace.extent(item), next(extents)))
            continue
        nodes.append(item if isinstance(item, Node) else None)
        dim = next(dims)
        if item is None:
            shape.append(1)
        else:
            chosen = item if isinstance(item, slice) else slice(None)
            start, step, count = _range(symbols, chosen, next(extents))
            indices.append(start + step * dim)
            shape.append(count)
    # Beside a tensor, an integer counts as one.
    picks = [at for at, item in enumerate(items) if isinstance(item, Node | numbers.Integral)]
    return x.at(indices, shape), nodes, bool(picks) and picks[-1] - picks[0] >= len(picks)


def _items(subscript: Any) -> tuple[Any, ...]:
    return tuple(map(_take, subscript if isinstance(subscript, tuple) else [subscript]))


def read(x: Traced, subscript: Any) -> Traced:
    items = _items(subscript)
    view, nodes, in_front = _split(x, items)
    if any(nodes):
        return type(x)(arrays.index(view.node, nodes, in_front=in_front))
    # One element is a copy, as NumPy's scalars are.
    return view if view.ndim or any(item is ... for item in items) else view.copy()


def write(x: Traced, subscript: Any, value: Any) -> None:
    trace, items = active(), _items(subscript)
    b = trace.builder
    if isinstance(value, list | tuple):
        value = np.array(value)
    given = trace.operand(value)
    values = given if isinstance(given, Node) else b.constant(given, x.dtype)
    if len(items) == 1 and _is_mask(mask := items[0]) and not values.ndim:
        if mask.ndim > x.ndim or not all(map(b.symbols.equal, mask.shape, x.view.shape)):
            raise CompileError(f"a mask of shape {b.symbols.show(mask.shape)} does not suit {x!r}")
        mask = arrays.expand_dims(mask, list(range(mask.ndim, x.ndim)))
        x.write(b.map(hd.where, mask, arrays.cast(values, x.dtype), x.node))
        return

    view, nodes, in_front = _split(x, items)
    if any(nodes):
        view.write(arrays.index_put(view.node, nodes, values, in_front=in_front))
    # Python ends `x[i] += y` by storing the view, which has changed already, into itself.
    elif not (isinstance(value, type(x)) and (value.storage, value.view) == (x.storage, view.view)):
        while values.ndim > view.ndim and values.shape[0] == 1:
            values = arrays.squeeze(values, 0)
        view.write(values)
