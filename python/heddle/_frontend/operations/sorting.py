"""Sorting, and finding the largest elements.

Elements become unsigned keys, which a bitonic network puts in falling order. Each of its steps
moves the larger key to the lower position, and a partner outside the tile reads as zero. So no
element ever leaves the tile, whatever its extent.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ..._dtypes import DType, bool_, int32, int64, uint8, uint32, uint64
from ..._errors import CompileError
from . import reductions, tiles
from .casts import as_value, bitcast, cast, holding_type, known_int, restore, unsigned_type
from .elementwise import binary, isnan
from .exchanges import Line, strides_below
from .ir import Builder, Value, names
from .primitives import apply, compare, rearrange, select

# Picking one element takes about as many GPU instructions as this many steps of the network.
_STEPS_PER_PICK = 2


class TopK(NamedTuple):
    values: Value
    indices: Value


def _widened(b: Builder, x: Value) -> Value:
    return cast(b, x, holding_type(x.dtype)) if x.dtype.is_narrow else x


def find_extreme(
    name: str, b: Builder, x: object, axis: object = None, keepdims: object = False
) -> Value:
    """`name` is "max" or "min"."""
    source = _widened(b, as_value(b, x))
    shape = source.shape
    axes = range(len(shape)) if axis is None else [tiles.as_axis(axis, len(shape))]
    position = b.constant(0, int32)
    for at in axes:
        outer = apply(b, "arith.muli", position, shape[at])
        position = apply(b, "arith.addi", tiles.iota(b, at, shape, int32), outer)
    # If there is a NaN then the extreme is one too, and equals nothing.
    found = binary(b, "==", source, reductions.reduce(name, b, source, axis, True))
    found = cast(b, binary(b, "|", found, isnan(b, source)), bool_)
    candidates = select(b, found, position, math.prod(shape))
    return cast(b, reductions.reduce("min", b, candidates, axis, keepdims), int64)


def _flip_negatives(b: Builder, bits: Value) -> Value:
    """Turns the bits of floats into signed integers of the same order, and back."""
    last = bits.dtype.bits - 1
    magnitude = apply(b, "arith.shrui", apply(b, "arith.shrsi", bits, last), 1)
    return apply(b, "arith.xori", bits, magnitude)


def _key_flips(dtype: DType, descending: bool) -> int:
    """The bits to invert in an integer, so that what should come first is the largest unsigned."""
    bits = max(dtype.bits, 8)
    sign = 1 << (bits - 1) if dtype.kind in ("int", "float") else 0
    return sign if descending else sign ^ ((1 << bits) - 1)


def _encode(b: Builder, x: Value, descending: bool, ties_zeros: bool) -> Value:
    bits = cast(b, x, uint8) if x.dtype is bool_ else bitcast(b, x, unsigned_type(x.dtype))
    if x.dtype.kind == "float":
        if ties_zeros:
            bits = select(b, cast(b, x, bool_), bits, 0)
        highest = (1 << (x.dtype.bits - 1)) - 1
        bits = select(b, cast(b, isnan(b, x), bool_), highest, _flip_negatives(b, bits))
    return apply(b, "arith.xori", bits, _key_flips(x.dtype, descending))


def _decode(b: Builder, key: Value, dtype: DType, descending: bool) -> Value:
    bits = apply(b, "arith.xori", key, _key_flips(dtype, descending))
    if dtype.kind == "float":
        return bitcast(b, _flip_negatives(b, bits), dtype)
    return cast(b, bits, dtype)


def _order_pairs(b: Builder, line: Line, words: list[Value], mask: int) -> list[Value]:
    """One step, on keys of one word or two, of which the first is the more significant."""
    others = line.exchange(words, mask)
    is_higher = line.has_bit(1 << (mask.bit_length() - 1))
    if words[0].dtype is uint32:
        smaller, larger = (apply(b, op, *words, *others) for op in ("arith.minui", "arith.maxui"))
        return [select(b, is_higher, smaller, larger)]
    loses = compare(b, "ult", words[-1], others[-1])
    if len(words) == 2:
        is_tie = compare(b, "eq", words[0], others[0])
        loses = select(b, is_tie, loses, compare(b, "ult", words[0], others[0]))
    swaps = apply(b, "arith.xori", loses, is_higher)
    return [select(b, swaps, other, word) for other, word in zip(others, words, strict=True)]


def _network(extent: int, count: int) -> list[int]:
    """The masks of the steps that put the `count` largest keys first, in order."""
    masks = []
    for stride in strides_below(extent):
        # Two sorted runs are merged, of which only the first `kept` keys matter.
        kept = min(stride, 1 << (count - 1).bit_length())
        masks += [stride | (kept - 1), *reversed(strides_below(kept))]
    return masks


def _rank_by_network(b: Builder, key: Value, axis: int, count: int) -> Value:
    line = Line(b, key.shape, axis)
    width = (line.extent - 1).bit_length()
    last = (1 << width) - 1
    tiebreak = cast(b, apply(b, "arith.xori", line.position, last), uint32)
    words = [key, tiebreak]
    if key.dtype is not uint64:
        word = uint32 if key.dtype.bits + width <= 32 else uint64
        high = apply(b, "arith.shli", cast(b, key, word), word.bits - key.dtype.bits)
        words = [apply(b, "arith.ori", high, cast(b, tiebreak, word))]
    for mask in _network(line.extent, count):
        words = _order_pairs(b, line, words, mask)
    low = tiles.subscript(b, cast(b, words[-1], uint32), tiles.along(axis, slice(count)))
    return apply(b, "arith.xori", apply(b, "arith.andi", low, last), last)


def _rank_by_picking(b: Builder, key: Value, axis: int, count: int) -> Value:
    """Finds the first largest key `count` times. A picked element then loses to all others."""
    extent = key.shape[axis]
    position = remaining = tiles.iota(b, axis, key.shape, int32)
    # Collecting at the full shape needs one change of layout at the end, and none a turn.
    result = position
    for turn in range(count):
        is_best = compare(b, "eq", key, reductions.reduce("max", b, key, axis, True))
        first = reductions.reduce("min", b, select(b, is_best, remaining, extent), axis, True)
        result = select(b, compare(b, "eq", position, turn), first, result)
        is_picked = compare(b, "eq", position, first)
        key, remaining = select(b, is_picked, 0, key), select(b, is_picked, extent, remaining)
    return tiles.subscript(b, result, tiles.along(axis, slice(count)))


def _ranking(b: Builder, x: Value, axis: int, descending: bool, count: int) -> Value:
    """The positions of the first `count` elements in stable order."""
    key = _encode(b, _widened(b, x), descending, ties_zeros=True)
    is_few = _STEPS_PER_PICK * count <= len(_network(x.shape[axis], count))
    return cast(b, (_rank_by_picking if is_few else _rank_by_network)(b, key, axis, count), int64)


def _along(b: Builder, x: object, axis: object) -> tuple[Value, int]:
    source = as_value(b, x)
    if axis is None:
        return tiles.reshape(b, source, -1), 0
    return source, tiles.as_axis(axis, len(source.shape))


def sort(b: Builder, x: object, axis: object = -1, descending: object = False) -> Value:
    source, at = _along(b, x, axis)
    line = Line(b, source.shape, at)
    wide = _widened(b, source)
    key = _encode(b, wide, bool(descending), ties_zeros=False)
    word = key if key.dtype is uint64 else cast(b, key, uint32)
    for mask in _network(line.extent, line.extent):
        (word,) = _order_pairs(b, line, [word], mask)
    result = _decode(b, cast(b, word, key.dtype), wide.dtype, bool(descending))
    return restore(b, result, source.dtype).tagged(source.origin)


def argsort(b: Builder, x: object, axis: object = -1, descending: object = False) -> Value:
    source, at = _along(b, x, axis)
    return _ranking(b, source, at, bool(descending), source.shape[at])


def topk(b: Builder, x: object, k: object, axis: object = -1, largest: object = True) -> TopK:
    source, at = _along(b, x, axis)
    count, extent = known_int(k, "k"), source.shape[at]
    if not 1 <= count <= extent:
        raise CompileError(f"k must be from 1 to {extent}, the extent of the axis, but is {count}")
    indices = _ranking(b, source, at, bool(largest), count)
    shape = indices.shape
    coordinates = [indices if dim == at else tiles.iota(b, dim, shape) for dim in range(len(shape))]
    return TopK(rearrange(b, "tile.take", source, shape, f"[{names(coordinates)}]"), indices)
