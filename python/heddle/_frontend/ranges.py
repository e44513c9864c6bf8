"""`range` and `hd.unroll`, and iteration at compile time."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, MappingView

from .._dtypes import int64, uint64
from .._errors import CompileError
from . import limits
from .operations import integers, tiles
from .operations.casts import as_index, cast, known_int, unboxed
from .operations.ir import Builder, Origin, RunTime, Value, describe
from .operations.lists import TensorList
from .operations.primitives import apply, compare, select
from .operations.views import Index, index_op
from .tracer import Tracer


class Range(RunTime):
    """A range with a run-time bound or step."""

    __slots__ = ("is_reversed", "start", "step", "stop")

    def __init__(self, start: Index, stop: Index, step: Index, is_reversed: bool = False) -> None:
        self.start, self.stop, self.step, self.is_reversed = start, stop, step, is_reversed

    def __repr__(self) -> str:
        return "a range with run-time bounds"


class Unrolled(tuple[object, ...]):
    """The result of `hd.unroll`. `start` is what its variable holds if there is no iteration."""

    start: int | None = None


def make_range(
    b: Builder, start: object, stop: object = None, step: object = 1, /
) -> range | Range:
    given = (0, start, step) if stop is None else (start, stop, step)
    first, end, stride = (as_index(b, x, "an argument of range") for x in given)
    if isinstance(stride, int) and stride == 0:
        raise CompileError("the step of a range cannot be zero")
    if isinstance(first, int) and isinstance(end, int) and isinstance(stride, int):
        return range(first, end, stride)
    return Range(first, end, stride)


def unroll(t: Tracer, start: object, stop: object = None, step: object = 1) -> Unrolled:
    if stop is not None or not isinstance(start, Iterable) or isinstance(start, Value):
        bounds = (
            x if x is None else known_int(x, "an argument of hd.unroll")
            for x in (start, stop, step)
        )
        start = make_range(t.b, *bounds)
    result = Unrolled(items_of(t, start))
    result.start = start.start if isinstance(start, range) else None
    return result


def too_many_iterations() -> CompileError:
    return CompileError(
        f"this unrolls past the limit of {limits.UNROLLED_ITERATIONS} iterations\n"
        "a for statement over range() runs at run time, and can be of any length"
    )


def _prefix(x: Iterable[object]) -> tuple[object, ...]:
    return tuple(itertools.islice(x, limits.UNROLLED_ITERATIONS + 1))


def items_of(t: Tracer, x: object) -> list[object]:
    """The items of something that is iterated at compile time."""
    if isinstance(x, Value) and x.shape:
        return [tiles.subscript(t.b, x, i) for i in items_of(t, range(x.shape[0]))]
    if isinstance(x, RunTime) or not isinstance(x, Iterable):
        advice = "\nonly a for statement can loop over it" if isinstance(x, Range) else ""
        if isinstance(x, TensorList):
            advice = "\nits length is a run-time value; write for i in range(len(ts))"
            advice += "\nto pass a fixed number of tensors, each with its shape, use a NamedTuple"
        raise CompileError(f"cannot iterate over {describe(x)} at compile time{advice}")
    is_plain = isinstance(x, tuple | list | dict | Iterator | MappingView)
    items = [unboxed(item) for item in (_prefix(x) if is_plain else t.evaluate(_prefix, x))]
    if len(items) > limits.UNROLLED_ITERATIONS:
        raise too_many_iterations()
    return items


def _trip_count(b: Builder, span: Range) -> Value:
    start, stop = cast(b, span.start, int64), cast(b, span.stop, int64)
    if isinstance(span.step, int):
        low, high = (start, stop) if span.step > 0 else (stop, start)
        size: Value | int = abs(span.step)
    else:
        rising = compare(b, "sgt", span.step, 0)
        low, high = select(b, rising, start, stop), select(b, rising, stop, start)
        size = cast(b, select(b, rising, span.step, apply(b, "arith.subi", 0, span.step)), uint64)
    # The distance between two int64s always fits a uint64. A step of zero gives no iteration.
    distance = cast(b, apply(b, "arith.subi", apply(b, "arith.maxsi", high, low), low), uint64)
    return cast(b, integers.divide(b, "cdiv", distance, size), int64)


class Counting:
    """A range as a counter that rises by a positive constant, which is what `scf.for` takes."""

    def __init__(self, b: Builder, span: Range) -> None:
        self._start, self._step = span.start, span.step
        self._is_plain = isinstance(span.step, int) and span.step > 0 and not span.is_reversed
        bounds: tuple[Index, ...] = (span.start, span.stop, span.step)
        if not self._is_plain:
            count = _trip_count(b, span)
            bounds = (0, count, 1)
            if span.is_reversed:
                length = index_op(b, "*", index_op(b, "-", count, 1), span.step)
                self._start = index_op(b, "+", span.start, length)
                self._step = index_op(b, "-", 0, span.step)
        self.bounds = [cast(b, bound, int64) for bound in bounds]

    def variable(self, b: Builder, counter: Value) -> Value:
        if self._is_plain:
            return counter
        moved = index_op(b, "+", self._start, index_op(b, "*", counter, self._step))
        return cast(b, moved, int64).tagged(Origin.PYTHON)
