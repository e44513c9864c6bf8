"""Operators that only move elements."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import heddle as hd

from ..._graph import arrays
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import Extent, coordinates
from .elementary import Scalar
from .operands import Operand, as_node, conform, is_number
from .registry import Call, Unsupported, aten, lowering, prims


@lowering(aten.view.default, aten.view_copy.default, aten._unsafe_view, aten._reshape_alias)
@lowering(aten.squeeze, aten.unsqueeze, prims.squeeze, prims.reshape, prims.split_dim)
@lowering(prims.collapse, prims.collapse_view)
def _reshape(call: Call, x: Node, *_: Any) -> Node:
    return arrays.reshape(x, call.shape)


@lowering(aten.expand)
def _expand(call: Call, x: Node, *_: Any, **__: Any) -> Node:
    return x


@lowering(prims.broadcast_in_dim)
def _broadcast_in_dim(call: Call, x: Node, shape: Sequence[Extent], dims: Sequence[int]) -> Node:
    return arrays.expand_dims(x, tuple(dim for dim in range(len(shape)) if dim not in dims))


@lowering(aten.permute, aten.permute_copy, prims.transpose)
def _permute(call: Call, x: Node, dims: Sequence[int]) -> Node:
    return arrays.permute(x, dims) if x.ndim else x


@lowering(aten.t, aten.transpose.int)
def _transpose(call: Call, x: Node, first: int = 0, second: int = -1) -> Node:
    return arrays.swapaxes(x, first, second) if x.ndim else x


@lowering(aten.flip, prims.rev)
def _flip(call: Call, x: Node, dims: Sequence[int]) -> Node:
    return arrays.flip(x, tuple(dims)) if x.ndim and dims else x


def _position(call: Call, index: Extent | None, extent: Extent) -> Extent:
    """Where an index or a slice's start lies. PyTorch has guarded on both comparisons."""
    typical = call.builder.symbols.typical
    if isinstance(index, Node):
        raise Unsupported("a position depends on data")
    if index is None or typical(index + extent) < 0:
        return 0
    return index + extent if typical(index) < 0 else index


@lowering(aten.select.int, aten.select_copy.int)
def _select(call: Call, x: Node, dim: int, index: Extent) -> Node:
    return arrays.select(x, dim, _position(call, index, x.shape[dim]))


@lowering(aten.slice.Tensor, aten.slice_copy.Tensor)
def _slice(call: Call, x: Node, dim: int, start: Extent | None, end: Any, step: Extent) -> Node:
    length = call.shape[dim]
    start = 0 if length == 0 else _position(call, start, x.shape[dim])
    return arrays.narrow(x, dim, start, length, 1 if length in (0, 1) else step)


@lowering(aten.narrow_copy)
def _narrow(call: Call, x: Node, dim: int, start: Extent, length: Extent) -> Node:
    return _slice(call, x, dim, start, None, 1)


@lowering(aten.split.Tensor, aten.split_copy.Tensor, aten.split_with_sizes)
def _split(call: Call, x: Node, sizes: Any, dim: int) -> list[Node]:
    lengths = [call.shape_of(piece)[dim] for piece in range(len(call.examples))]
    starts = accumulate(lengths, initial=0)
    return [arrays.narrow(x, dim, at, n) for at, n in zip(starts, lengths, strict=False)]


@lowering(aten.unbind.int, aten.unbind_copy.int)
def _unbind(call: Call, x: Node, dim: int) -> list[Node]:
    return [arrays.select(x, dim, index) for index in range(len(call.examples))]


@lowering(aten.unfold)
def _unfold(call: Call, x: Node, dim: int, size: Extent, step: Extent) -> Node:
    dims = coordinates(len(call.shape))
    indices: list[Extent] = [*dims[:-1]]
    if indices:
        indices[dim] = indices[dim] * step + dims[-1]
    return call.builder.view(x, indices, call.shape)


def _diagonal_indices(rank: int, offset: int, first: int, second: int) -> list[Extent]:
    *others, last = coordinates(rank - 1)
    on_it = {first % rank: last + max(-offset, 0), second % rank: last + max(offset, 0)}
    return [on_it[dim] if dim in on_it else others.pop(0) for dim in range(rank)]


@lowering(aten.diagonal.default)
def _diagonal(call: Call, x: Node, offset: int, first: int, second: int) -> Node:
    return call.builder.view(x, _diagonal_indices(x.ndim, offset, first, second), call.shape)


@lowering(aten.diagonal_scatter)
def _diagonal_scatter(
    call: Call, x: Node, part: Node, offset: int, first: int, second: int
) -> Node:
    return arrays.put_view(x, _diagonal_indices(x.ndim, offset, first, second), part)


@lowering(aten.repeat)
def _repeat(call: Call, x: Node, repeats: Sequence[Extent]) -> Node:
    extents = (1,) * (len(repeats) - x.ndim) + x.shape
    shape = [n for pair in zip(repeats, extents, strict=True) for n in pair]
    kept = [dim for dim, n in enumerate(shape) if n != 1]
    if len(kept) > 16:
        raise Unsupported("it repeats along too many dimensions")
    x = arrays.reshape(x, [shape[dim] if dim % 2 else 1 for dim in kept])
    return arrays.reshape(call.builder.broadcast(x, [shape[dim] for dim in kept]), call.shape)


@lowering(aten.cat.default, prims.cat)
def _cat(call: Call, parts: Sequence[Node], dim: int) -> Node:
    # A vector without elements may be joined to anything.
    parts = [arrays.cast(x, call.dtype) for x in parts if x.shape != (0,)]
    return arrays.concat(parts, dim) if parts else call.builder.constant(0, call.dtype, call.shape)


@lowering(aten.stack)
def _stack(call: Call, parts: Sequence[Node], dim: int) -> Node:
    return _cat(call, [arrays.expand_dims(x, dim) for x in parts], dim)


@lowering(aten.constant_pad_nd)
def _pad(call: Call, x: Node, pads: Sequence[Extent], value: Operand) -> Node:
    low = [*[0] * (x.ndim - len(pads) // 2), *reversed(pads[::2])]
    if is_number(value, 0) and not str(value).startswith("-") and not x.dtype.is_narrow:
        return call.builder.pad(x, low, call.shape)
    return arrays.overlay(x, low, as_node(call.builder, value, call.dtype, call.shape))


def _only(rank: int, dim: int, start: Extent) -> list[Extent]:
    return [start if each == dim % rank else 0 for each in range(rank)]


@lowering(aten.slice_scatter)
def _slice_scatter(
    call: Call, x: Node, part: Node, dim: int, start: Extent | None, end: Any, step: Extent
) -> Node:
    if 0 in part.shape:
        return x
    start, typical = _position(call, start, x.shape[dim]), call.builder.symbols.typical
    part = conform(part, x.dtype, [*x.shape[:dim], part.shape[dim], *x.shape[dim:][1:]])
    # A choice fuses with its neighbours, but a scatter writes no more than the part.
    if step == 1 and part.shape != x.shape and typical(4 * part.shape[dim] - x.shape[dim]) >= 0:
        return arrays.overlay(part, _only(x.ndim, dim, start), x)
    return arrays.put_slice(x, dim, start, part, step)


@lowering(aten.select_scatter)
def _select_scatter(call: Call, x: Node, part: Node, dim: int, index: Extent) -> Node:
    return _slice_scatter(call, x, arrays.expand_dims(part, dim), dim, index, None, 1)


@lowering(aten.slice_backward)
def _slice_backward(
    call: Call, grad: Node, shape: Any, dim: int, start: Extent, end: Any, step: Extent
) -> Node:
    b = call.builder
    if step != 1 or 0 in grad.shape:
        zeros = b.constant(0, call.dtype, call.shape)
        return _slice_scatter(call, zeros, grad, dim, start, end, step)
    return b.pad(grad, _only(grad.ndim, dim, _position(call, start, call.shape[dim])), call.shape)


@lowering(aten.select_backward)
def _select_backward(call: Call, grad: Node, shape: Any, dim: int, index: Extent) -> Node:
    return _slice_backward(call, arrays.expand_dims(grad, dim), shape, dim, index, None, 1)


@lowering(aten.tril, aten.triu)
def _triangle(call: Call, x: Node, diagonal: Extent) -> Node:
    b, (row, column) = call.builder, coordinates(2)
    above = b.index((column - row) * (1 if call.name == "triu" else -1), x.shape[-2:])
    least = diagonal if call.name == "triu" else -diagonal
    return b.map(
        lambda x, at, least: hd.where(at >= least, x, hd.zeros((), x.dtype)), x, above, least
    )


def _word(x: Scalar) -> Scalar:
    return x.bitcast(f"uint{x.dtype.bits}").to(hd.uint64)


@lowering(aten.view.dtype, aten.view_copy.dtype)
def _reinterpret(call: Call, x: Node, _: Any) -> Node:
    """The parts of a word are in little-endian order."""
    b, old, new = call.builder, x.dtype, call.dtype
    if old is hd.bool_:
        x, old = arrays.cast(x, hd.uint8), hd.uint8
    stored = hd.uint8 if new is hd.bool_ else new
    if old.bits == new.bits:
        return b.map(lambda x: x.bitcast(stored), x, name="view")
    parts, unsigned = max(old.bits, new.bits) // min(old.bits, new.bits), f"uint{new.bits}"
    shifts = arrays.arange(b, parts, 0, min(old.bits, new.bits))
    if old.bits > new.bits:
        words = b.map(lambda x, n: _word(x) >> n.to(hd.uint64), arrays.expand_dims(x, -1), shifts)
    else:
        x = arrays.reshape(x, [*call.shape, parts])
        words = arrays.sum(b.map(lambda x, n: _word(x) << n.to(hd.uint64), x, shifts), -1)
    return arrays.reshape(b.map(lambda x: x.to(unsigned).bitcast(stored), words), call.shape)
