"""The collectives that code inside `hd.shard_map` can call."""

from __future__ import annotations

import functools
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

from .._arrays.packed import replaced
from .._dtypes import int32
from .._errors import CompileError
from .._frontend.operations.tiles import as_axis
from .._graph import arrays
from .._graph.ir.nodes import Node
from .._graph.ir.sizes import Extent, exact_div, symbol
from .._graph.tracing.locations import active, located, refuse
from .._graph.tracing.tensor import Traced
from .._tracing import current
from .placement import read_axes

_P = ParamSpec("_P")


def _local(function: Callable[_P, Node]) -> Callable[_P, Any]:
    @functools.wraps(function)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> Any:
        trace = current.get()
        if trace is None or not trace.builder.is_local:
            raise refuse(
                f"hd.{function.__name__} works only inside hd.shard_map\n"
                "elsewhere tensors are whole: place them with hd.shard, and the compiler adds the "
                "collectives"
            )
        return Traced(located(function)(*args, **kwargs))

    return run


def _node(x: Any) -> Node:
    node = active().tensor(x).node
    return arrays.cast(node, node.dtype)


def _ranks(axis: str) -> int:
    return active().builder.need_mesh().size(axis)


def summable(x: Node) -> Node:
    if x.dtype.kind == "float" and x.dtype.is_narrow:
        raise CompileError(f"ranks cannot add {x.dtype}\nconvert it with .to(hd.float32)")
    return arrays.cast(x, int32) if x.dtype.kind == "bool" or x.dtype.is_narrow else x


def _resized(x: Node, dim: int, extent: Extent) -> Node:
    """Cut short, or padded with zeros."""
    shape = replaced(x.shape, dim, extent)
    return x if shape == x.shape else x.builder.pad(x, [0] * x.ndim, shape)


def _evened(x: Node, dim: int, axis: str) -> tuple[Node, Extent]:
    """With `dim` as long on all ranks; and its true extents along `axis`, added up."""
    symbols, extent = x.builder.symbols, x.shape[dim]
    for index, shard in symbols.shards_in(extent).items():
        factor = exact_div(extent, symbol(index))
        if shard.axes == (axis,) and isinstance(factor, int):
            return _resized(x, dim, factor * shard.values[-1]), factor * shard.whole
    return x, extent * _ranks(axis)


def _concatenated(rows: Node, dim: int, total: Extent) -> Node:
    """Only the last shards are short, so all padding ends up last."""
    count, *shape = rows.shape
    merged = arrays.reshape(arrays.moveaxis(rows, 0, dim), replaced(shape, dim, count * shape[dim]))
    return merged if merged.shape[dim] == total else arrays.narrow(merged, dim, 0, total)


def _chunked(x: Node, dim: int, axis: str) -> Node:
    """A row for each rank, with its shard of `dim`."""
    x.builder.symbols.refuse_shards(x.shape[dim])
    ranks = _ranks(axis)
    size = (x.shape[dim] + ranks - 1) // ranks
    shape = (*x.shape[:dim], ranks, size, *x.shape[dim + 1 :])
    return arrays.moveaxis(arrays.reshape(_resized(x, dim, ranks * size), shape), dim, 0)


def _trimmed(chunk: Node, dim: int, whole: Extent, axis: str) -> Node:
    """Without what `_chunked` padded it with."""
    b = chunk.builder
    if b.local_extent(whole, (axis,)) == chunk.shape[dim]:
        return chunk
    # Only a split can bind the extent's symbol, so the result is made to depend on one.
    assert b.scope is not None
    with b.outside():
        offsets = b.map(operator.mod, arrays.arange(b, whole), chunk.shape[dim])
    return arrays.take(chunk, b.split(offsets, (axis,), b.scope), dim)


@_local
def coordinate(axis: str) -> Node:
    """The rank's coordinate on an axis of the mesh, as an integer tensor of shape ()."""
    return active().builder.coordinate(axis)


@_local
def all_reduce(x: Any, axes: str | Sequence[str], op: str = "sum") -> Node:
    """Gives each rank the "sum", "mean", "max" or "min" of the ranks' tensors along `axes`."""
    node, b, over = _node(x), active().builder, tuple(dict.fromkeys(read_axes(axes)))
    if op not in ("sum", "mean", "max", "min"):
        raise CompileError(f'op must be "sum", "mean", "max" or "min", not {op!r}')
    if op in ("max", "min"):
        for axis in over:
            node = getattr(arrays, op)(b.all_gather(node, axis), 0)
        return node
    total = b.all_reduce(summable(node), over) if over else node
    return total if op == "sum" else b.map(operator.truediv, total, b.need_mesh()._count(over))


@_local
def all_gather(x: Any, axis: str, dim: int | None = None) -> Node:
    """Gives each rank the tensors of all ranks along `axis`.

    They are put end to end along `dim`, where they may be uneven shards; or else stacked.
    """
    node, b = _node(x), active().builder
    if dim is None:
        return b.all_gather(node, axis)
    dim = as_axis(dim, node.ndim)
    node, total = _evened(node, dim, axis)
    return _concatenated(b.all_gather(node, axis), dim, total)


@_local
def reduce_scatter(x: Any, axis: str, dim: int = 0) -> Node:
    """Adds the ranks' tensors along `axis`, and gives each rank its shard of dimension `dim`."""
    node = summable(_node(x))
    dim = as_axis(dim, node.ndim)
    total = node.builder.reduce_scatter(_chunked(node, dim, axis), axis)
    return _trimmed(total, dim, node.shape[dim], axis)


@_local
def all_to_all(x: Any, axis: str, split_dim: int = 0, concat_dim: int = 0) -> Node:
    """Each rank gets its shard of `split_dim` from all, end to end along `concat_dim`."""
    node = _node(x)
    b, cut, joined = node.builder, as_axis(split_dim, node.ndim), as_axis(concat_dim, node.ndim)
    whole = node.shape[cut]
    if cut == joined:
        b.symbols.refuse_shards(whole)
        if whole % _ranks(axis):
            raise CompileError(
                f"{_ranks(axis)} ranks cannot exchange equal shards of a dimension of {whole}\n"
                "pad it, or put the shards together along another dimension"
            )
        return _concatenated(b.all_to_all(_chunked(node, cut, axis), axis), joined, whole)
    node, total = _evened(node, joined, axis)
    rows = b.all_to_all(_chunked(node, cut, axis), axis)
    return _trimmed(_concatenated(rows, joined, total), cut, whole, axis)


@_local
def permute(x: Any, axis: str, to: int | Sequence[int | None] = 1) -> Node:
    """Sends each rank's tensor to another along `axis`. A rank that is sent none gets zeros.

    Args:
        to: How many ranks further it goes, in a ring. Or for each rank its target, or None.
    """
    node, ranks, to = _node(x), _ranks(axis), active().constant(to)
    if isinstance(to, numbers.Integral):
        to = [(rank + int(to)) % ranks for rank in range(ranks)]
    reached = [rank for rank in to if rank is not None] if isinstance(to, Sequence) else [-1]
    is_valid = all(isinstance(rank, numbers.Integral) and rank in range(ranks) for rank in reached)
    if not is_valid or len(set(reached)) < len(reached) or len(to) != ranks:
        raise CompileError(
            f"expected a shift, or for each of the {ranks} ranks along {axis!r} another target or "
            f"None, not {to!r}"
        )
    return node.builder.permute(node, axis, [-1 if rank is None else int(rank) for rank in to])
