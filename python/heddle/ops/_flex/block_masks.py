"""Finds the blocks of scores that a mask function leaves empty, and those that it leaves full.

A *list* belongs to one block of queries, or of keys. It holds the number of full blocks, the number
of those that are not empty, and then the first position of each, the full ones first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import heddle as hd

from .._operands import Operand, require_shape
from .._tiles import Tile, View

#: The queries and the keys of a block. Every tile of the kernels divides it.
BLOCK = 128
#: A kernel names each of its arguments, so a function's tensors have this many places.
MAX_TENSORS = 4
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


def given(*places: View) -> list[View]:
    return [t for t in places if t is not None]


def positions(m: Tile, n: Tile, shape: Any, transposed: bool = False) -> tuple[Tile, Tile]:
    """The queries and the keys of a tile of scores, which broadcast to its shape."""

    def along(start: Tile, size: int) -> Tile:
        return start.to(hd.int32) + hd.arange(size).to(hd.int32)

    if transposed:
        return along(m, shape[1])[None, :], along(n, shape[0])[:, None]
    return along(m, shape[0])[:, None], along(n, shape[1])[None, :]


def masker(function: Any, tensors: Any, queries: Tile, keys: Tile) -> Any:
    """The function, with its tensors, and false for all that lies beyond the sequences."""

    def sees(batch: Tile, head: Tile, query: Tile, key: Tile) -> Tile:
        inside = (query < queries.to(hd.int32)) & (key < keys.to(hd.int32))
        seen = inside & function(batch, head, query, key, *tensors)
        assert seen.dtype is hd.bool_, "a mask function must return bools"
        assert seen.shape == inside.shape, "a mask function must return a bool for each score"
        return seen

    return sees


@hd.kernel
def classify_blocks(
    kinds: View,
    t0: View,
    t1: View,
    t2: View,
    t3: View,
    queries: int,
    keys: int,
    MASK: hd.Const,
    SHARED: hd.Const,
) -> None:
    row, column = hd.block_id(0) // kinds.shape[3], hd.block_id(0) % kinds.shape[3]
    head, batch = hd.block_id(1), hd.block_id(2)
    # With None, a function that does depend on one of these fails, and is not silently wrong.
    entry = None if SHARED[0] else batch, None if SHARED[1] else head
    sees = masker(MASK, given(t0, t1, t2, t3), queries, keys)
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
    if not isinstance(tensors, list | tuple) or len(tensors) > MAX_TENSORS:
        raise hd.LaunchError(f"'tensors' must be a list or tuple of at most {MAX_TENSORS} arrays")
    return tuple(tensors)


def in_places(tensors: Sequence[Any]) -> list[Any]:
    arrays = [Operand.of(t, f"tensors[{i}]", rank=0).array for i, t in enumerate(tensors)]
    return arrays + [None] * (MAX_TENSORS - len(arrays))


def require_function(function: object, name: str) -> None:
    if not callable(function):
        raise hd.LaunchError(f"'{name}' must be a function, not {type(function).__name__}")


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
        tensors: Up to four arrays for the function to read.
        per_batch: Whether the function depends on `batch`.
        per_head: Whether it depends on `head`.
    """
    require_function(function, "function")
    tensors, x, y = read_tensors(tensors), Operand.of(q, "q"), Operand.of(k, "k")
    for t in (x, y):
        require_shape(t, ("batch", "heads", "sequence", "size"))
        if t.shape[2] > 2**31 - BLOCK:
            raise hd.LaunchError(f"{t} is too long: its positions must fit an int32")
    extents = x.shape[0] if per_batch else None, x.shape[1] if per_head else None
    batch, heads = (1 if n is None else n for n in extents)
    queries, keys = x.shape[2], y.shape[2]
    rows, columns = hd.cdiv(queries, BLOCK), hd.cdiv(keys, BLOCK)

    kinds = x.new((batch, heads, rows, columns), hd.int8).array
    classify_blocks[rows * columns, heads, batch](
        kinds, *in_places(tensors), queries, keys, function, (not per_batch, not per_head)
    )
    lists = []
    for by_key, count, others in (False, rows, columns), (True, columns, rows):
        lists.append(x.new((batch, heads, count, 2 + others), hd.int32))
        list_blocks[count, heads, batch](kinds, lists[-1].array, by_key)
    return BlockMask(function, tensors, (*extents, queries, keys), *(t.like(q) for t in lists))
