"""Finds the blocks of scores that a mask function leaves empty, and those that it leaves full.

A *list* belongs to one block of queries, or of keys. It holds the number of full blocks, the number
of those that are not empty, and then the first position of each, the full ones first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import heddle as hd

from ..._frameworks import dynamo_library, traced_as
from .._operands import Operand, require_shape
from .._tiles import Tile, View
from .captures import pin, watch

#: The queries and the keys of a block. Every tile of the kernels divides it.
BLOCK = 128
EMPTY, PARTIAL, FULL = 0, 1, 2


class BlockMask(NamedTuple):
    """What `hd.ops.block_mask` returns."""

    function: Callable[..., Any]
    tensors: tuple[Any, ...]
    #: Batch, heads, queries and keys. The first two are None where the mask is the same for all.
    extents: tuple[Any, ...]
    #: `[batch, heads, blocks, list]`, for the blocks of queries and for those of keys.
    by_query: Any
    by_key: Any


class Bound(NamedTuple):
    """A function of the user's, with the tensors that it reads."""

    function: hd.Const
    tensors: tuple[View, ...]


def bind(function: Any, tensors: Sequence[Any]) -> Bound:
    operands = (Operand.of(t, f"tensors[{i}]", rank=0) for i, t in enumerate(tensors))
    return Bound(function, tuple(t.array for t in operands))


def positions(m: Tile, n: Tile, shape: Any, transposed: bool = False) -> tuple[Tile, Tile]:
    """The queries and the keys of a tile of scores, which broadcast to its shape."""

    def along(start: Tile, size: int) -> Tile:
        return start.to(hd.int32) + hd.arange(size).to(hd.int32)

    if transposed:
        return along(m, shape[1])[None, :], along(n, shape[0])[:, None]
    return along(m, shape[0])[:, None], along(n, shape[1])[None, :]


def masker(mask: Bound, queries: Tile, keys: Tile) -> Any:
    """The function, with its tensors, and false for all that lies beyond the sequences."""

    def sees(batch: Tile, head: Tile, query: Tile, key: Tile) -> Tile:
        inside = (query < queries.to(hd.int32)) & (key < keys.to(hd.int32))
        seen = inside & mask.function(batch, head, query, key, *mask.tensors)
        assert seen.dtype is hd.bool_, "a mask function must return bools"
        assert seen.shape == inside.shape, "a mask function must return a bool for each score"
        return seen

    return sees


@hd.kernel
def classify_blocks(kinds: View, mask: Bound, queries: int, keys: int, SHARED: hd.Const) -> None:
    row, column = hd.block_id(0) // kinds.shape[3], hd.block_id(0) % kinds.shape[3]
    head, batch = hd.block_id(1), hd.block_id(2)
    # With None, a function that does depend on one of these fails, and is not silently wrong.
    entry = None if SHARED[0] else batch, None if SHARED[1] else head
    sees = masker(mask, queries, keys)
    seen = sees(*entry, *positions(row * BLOCK, column * BLOCK, (BLOCK, BLOCK)))
    count = hd.sum(seen.to(hd.int32))
    kind = hd.where(count == BLOCK * BLOCK, FULL, hd.where(count == 0, EMPTY, PARTIAL))
    kinds[batch, head, row, column].store(kind)


@hd.kernel
def list_blocks(kinds: View, lists: View, BY_KEY: hd.Const) -> None:
    block, head, batch = hd.block_id(0), hd.block_id(1), hd.block_id(2)
    row = kinds[batch, head, :, block] if BY_KEY else kinds[batch, head, block]
    out, count = lists[batch, head, block], 0
    for place, kind in enumerate((FULL, PARTIAL)):
        for i in range(0, len(row), 128):
            chosen = row.load(i, 128, fill=EMPTY) == kind
            out.scatter(1 + count + hd.cumsum(chosen), (i + hd.arange(128)) * BLOCK, mask=chosen)
            count += int(hd.sum(chosen))
        out[place].store(count)


def walk(lists: View, batch: Tile, head: Tile, position: Tile, step: int) -> tuple[Any, Any, Any]:
    """For the block at `position`: its full steps, all its steps, and where step `i` starts."""
    own = lists[min(batch, lists.shape[0] - 1), min(head, lists.shape[1] - 1), position // BLOCK]
    steps = BLOCK // step

    def start(i: Tile) -> Tile:
        # It is plainly a multiple of the step, which tells the compiler that accesses are aligned.
        return (int(own[2 + i // steps].load()) // step + i % steps) * step

    return int(own[0].load()) * steps, int(own[1].load()) * steps, start


def read_tensors(tensors: Any) -> tuple[Any, ...]:
    if not isinstance(tensors, list | tuple):
        raise hd.LaunchError("'tensors' must be a list or tuple of arrays")
    return tuple(tensors)


def require_function(function: object, name: str) -> None:
    if not callable(function):
        raise hd.LaunchError(f"'{name}' must be a function, not {type(function).__name__}")


def _find_lists(
    function: Any, q: Any, k: Any, tensors: Any, per_batch: bool, per_head: bool
) -> list[Any]:
    require_function(function, "function")
    mask, x, y = bind(function, read_tensors(tensors)), Operand.of(q, "q"), Operand.of(k, "k")
    for t in (x, y):
        require_shape(t, ("batch", "heads", "sequence", "size"))
        if t.shape[2] > 2**31 - BLOCK:
            raise hd.LaunchError(f"{t} is too long: its positions must fit an int32")
    batch, heads = x.shape[0] if per_batch else 1, x.shape[1] if per_head else 1
    queries, keys = x.shape[2], y.shape[2]
    rows, columns = hd.cdiv(queries, BLOCK), hd.cdiv(keys, BLOCK)

    kinds, shared = (
        x.new((batch, heads, rows, columns), hd.int8).array,
        (not per_batch, not per_head),
    )
    try:
        classify_blocks[rows * columns, heads, batch](kinds, mask, queries, keys, shared)
    except hd.CompileError as error:
        # This raises in turn, unless the function is right when it has both.
        watch(function, tensors, is_score=False)
        if any(shared):
            error.message += "\nif it uses `batch` or `head`, pass per_batch=True or per_head=True"
        raise
    lists = []
    for by_key, count, others in (False, rows, columns), (True, columns, rows):
        lists.append(x.new((batch, heads, count, 2 + others), hd.int32))
        list_blocks[count, heads, batch](kinds, lists[-1].array, by_key)
    return [t.like(q) for t in lists]


@traced_as(dynamo_library(_find_lists))
def _lists(*arguments: Any) -> list[Any]:
    """A node of Dynamo's graph can give only tensors, so this is the node, and not `block_mask`."""
    return _find_lists(*arguments)


def block_mask(
    function: Callable[..., Any],
    q: Any,
    k: Any,
    tensors: Sequence[Any] = (),
    *,
    per_batch: bool = False,
    per_head: bool = False,
) -> BlockMask:
    """Prepares a mask for `flex_attention`. It serves every call with these shapes and tensors.

    Args:
        function: `function(batch, head, query, key, *tensors)`, in the kernel language, says
            whether each query sees each key.
        q: The queries. Only their shape and device count.
        k: The keys, likewise.
        tensors: Arrays for the function to read.
        per_batch: Whether the function depends on `batch`.
        per_head: Whether it depends on `head`.
    """
    lists = _lists(function, q, k, tensors, per_batch, per_head)
    extents = q.shape[0] if per_batch else None, q.shape[1] if per_head else None
    return BlockMask(
        pin(function, tensors), tuple(tensors), (*extents, q.shape[2], k.shape[2]), *lists
    )
