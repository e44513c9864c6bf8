"""Scans, and reductions with the user's own function.

The function need not commute and has no known identity, so it only ever joins a run of elements
to the run that follows it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..._dtypes import bool_
from ..._errors import CompileError
from . import reductions, tiles
from .casts import as_value, bitcast, cast, is_python, operand, promote, unsigned_type
from .exchanges import Line, strides_below
from .ir import Builder, Origin, Value, describe
from .primitives import apply, broadcast, broadcast_shapes, compare, reshape, select

Tiles = list[Value]
Combine = Callable[[Tiles, Tiles], Tiles]


@dataclass(frozen=True)
class Callback:
    """A function of the user's. `run` inlines it, and `arity` is how many arguments it needs."""

    run: Callable[[list[object]], object]
    arity: int


def _choose(b: Builder, condition: Value, xs: Tiles, ys: Tiles) -> Tiles:
    return [select(b, condition, x, y) for x, y in zip(xs, ys, strict=True)]


def _flip(b: Builder, xs: Tiles, axis: int) -> Tiles:
    return [tiles.subscript(b, x, tiles.along(axis, slice(None, None, -1))) for x in xs]


def _scan(
    b: Builder, xs: Tiles, combine: Combine, axis: object, reverse: bool, commutes: bool = False
) -> Tiles:
    """A butterfly, in which each element holds its prefix of an aligned run, and the run's total.

    Only the last run can be short. Its total is then wrong, but no run follows that would use it.
    """
    if axis is None:
        xs, axis = [tiles.reshape(b, x, -1) for x in xs], 0
    at = tiles.as_axis(axis, len(xs[0].shape))
    extent = xs[0].shape[at]
    if reverse and extent.bit_count() > 1:
        return _flip(b, _scan(b, _flip(b, xs, at), combine, at, False, commutes), at)
    line = Line(b, xs[0].shape, at)
    prefixes = totals = xs
    for stride in strides_below(extent):
        others = line.exchange(totals, stride)
        is_second = line.has_bit(stride, not reverse)
        prefixes = _choose(b, is_second, combine(others, prefixes), prefixes)
        if 2 * stride >= extent:
            break
        if commutes:
            totals = combine(others, totals)
        else:
            first = _choose(b, is_second, others, totals)
            totals = combine(first, _choose(b, is_second, totals, others))
    return prefixes


def _reduce(b: Builder, xs: Tiles, combine: Combine, axis: int) -> Tiles:
    """A tree, in which the first element of each aligned run holds the run's total."""
    line = Line(b, xs[0].shape, axis)
    for stride in strides_below(line.extent):
        joined = combine(xs, line.exchange(xs, stride))
        if line.extent % (2 * stride):
            has_partner = compare(b, "slt", line.position, line.extent - stride)
            joined = _choose(b, has_partner, joined, xs)
        xs = joined
    is_first = compare(b, "eq", line.position, 0)
    return [_only(b, x, is_first, axis) for x in xs]


def _only(b: Builder, x: Value, chosen: Value, axis: int) -> Value:
    """The one chosen element along `axis`. Unlike a slice, this needs no copy of `x` in memory."""
    bits = x if x.dtype is bool_ else bitcast(b, x, unsigned_type(x.dtype))
    return bitcast(b, reductions.reduce("max", b, select(b, chosen, bits, 0), axis, True), x.dtype)


def cumsum(b: Builder, x: object, axis: object = None, reverse: object = False) -> Value:
    source = as_value(b, x)
    dtype = reductions.sum_type(source.dtype)
    is_float = dtype.kind == "float"

    def add(xs: Tiles, ys: Tiles) -> Tiles:
        return [apply(b, "arith.addf" if is_float else "arith.addi", xs[0], ys[0])]

    (result,) = _scan(b, [cast(b, source, dtype)], add, axis, bool(reverse), commutes=True)
    return result.tagged(source.origin if is_float else Origin.TILE)


def _unpack(b: Builder, x: object) -> Tiles:
    operands = [operand(item) for item in tiles.as_tuple(x)]
    if not operands:
        raise CompileError("there is nothing to combine in an empty tuple")
    values = [cast(b, item, tiles.tile_dtype(b, [item])) for item in operands]
    shape = broadcast_shapes(*(value.shape for value in values))
    return [broadcast(b, value, shape) for value in values]


def _pack(like: object, xs: Tiles) -> object:
    return getattr(like, "_make", tuple)(xs) if isinstance(like, tuple | list) else xs[0]


def _conform(b: Builder, result: object, like: Value) -> Value:
    x = operand(result)
    dtype = promote(b, [like, x])[0] if is_python(x) else as_value(b, x).dtype
    if dtype is not like.dtype or (isinstance(x, Value) and x.shape not in ((), like.shape)):
        raise CompileError(
            f"the combining function must return {like!r}, but returns {describe(x)}\n"
            "it works element by element and keeps the dtype; convert the tile beforehand"
        )
    return broadcast(b, cast(b, x, dtype), like.shape)


def _combiner(b: Builder, like: object, function: Callback) -> Combine:
    def combine(xs: Tiles, ys: Tiles) -> Tiles:
        is_flat = function.arity == 2 * len(xs) > 2
        result = function.run([*xs, *ys] if is_flat else [_pack(like, xs), _pack(like, ys)])
        results = tiles.as_tuple(result)
        if len(results) != len(xs):
            raise CompileError(
                f"the combining function must return a value for each tile, {len(xs)} in all, "
                f"but returns {describe(result)}"
            )
        return [_conform(b, item, x) for item, x in zip(results, xs, strict=True)]

    return combine


def scan(b: Builder, x: object, function: Callback, axis: object, reverse: object) -> object:
    return _pack(x, _scan(b, _unpack(b, x), _combiner(b, x, function), axis, bool(reverse)))


def reduce(b: Builder, x: object, function: Callback, axis: object, keepdims: object) -> object:
    xs = _unpack(b, x)
    shape = xs[0].shape
    axes = tiles.as_axes(axis, len(shape))
    # Inner axes go first, which joins the elements in row-major order.
    for at in reversed(axes):
        xs = _reduce(b, xs, _combiner(b, x, function), at)
    if not keepdims:
        xs = [reshape(b, item, tiles.without(shape, axes)) for item in xs]
    return _pack(x, xs)
