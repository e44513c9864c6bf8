"""What the `hd.` functions, and those of Python that accept run-time values, compile to."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from .. import _language as hd
from .._dtypes import float64, int64
from .._errors import CompileError
from . import ranges
from .branches import truth
from .guards import MISSING
from .operations import constants, elementwise, philox, printing, reductions, scans, sorting, tiles
from .operations.casts import cast, cast_number, is_python, known_int, operand
from .operations.ir import Builder, Operand, Origin, RunTime, Value, describe
from .operators import apply_operator, attribute, length, subscript
from .ranges import Range, items_of
from .tracer import Tracer, natively

Implementation = Callable[..., object]


def _grid(op: str, b: Builder, axis: object) -> Value:
    if (at := known_int(axis, "the grid's axis")) not in (0, 1, 2):
        raise CompileError(f"a grid has the axes 0, 1 and 2, but got {at}")
    return b.invariant(f"tile.{op} {at}", int64).tagged(Origin.PYTHON)


def _grid_sync(b: Builder) -> None:
    b.statement("tile.grid_sync")


def _binary(op: str, b: Builder, x: object, y: object) -> Operand:
    return elementwise.binary(b, op, x, y)


def _number(kind: type, t: Tracer, x: object = 0, /) -> object:
    """`int(x)` and `float(x)`."""
    dtype = int64 if kind is int else float64
    if isinstance(x, float) and not math.isfinite(x):
        return cast_number(x, dtype)
    if not isinstance(x, RunTime):
        return t.evaluate(kind, x)
    value = operand(x)
    if isinstance(value, Value) and value.shape:
        raise CompileError(f"{kind.__name__}() needs a scalar, but got {x!r}\nuse .to(dtype)")
    return cast(t.b, value, dtype).tagged(Origin.PYTHON)


def _round(name: str, b: Builder, x: object, /) -> object:
    """Python's roundings give ints. On a tile they keep the dtype, as NumPy's do."""
    result = elementwise.math_function(name, b, x)
    if isinstance(result, Value) and result.shape:
        return result
    return cast(b, result, int64).tagged(Origin.PYTHON)


def _reversed(t: Tracer, x: object, /) -> object:
    if isinstance(x, Range):
        return Range(x.start, x.stop, x.step, not x.is_reversed)
    return x[::-1] if isinstance(x, range) else tuple(reversed(items_of(t, x)))


def _next_power_of_2(b: Builder, /, n: object) -> int:
    return hd.next_power_of_2(known_int(n, "the argument of hd.next_power_of_2"))


#: Each takes the builder and then the call's arguments.
LANGUAGE: dict[object, Implementation] = {
    hd.block_id: partial(_grid, "block_id"),
    hd.grid_size: partial(_grid, "grid_size"),
    hd.grid_sync: _grid_sync,
    hd.zeros: tiles.zeros,
    hd.full: tiles.full,
    hd.arange: tiles.arange,
    hd.concat: tiles.concat,
    hd.stack: tiles.stack,
    hd.where: elementwise.where,
    hd.abs: elementwise.absolute,
    hd.fma: elementwise.fma,
    hd.isnan: elementwise.isnan,
    hd.maximum: partial(_binary, "maximum"),
    hd.minimum: partial(_binary, "minimum"),
    hd.cdiv: partial(_binary, "cdiv"),
    hd.next_power_of_2: _next_power_of_2,
    hd.pow: partial(_binary, "**"),
    hd.dot: reductions.dot,
    hd.random: philox.random,
    hd.cumsum: scans.cumsum,
    hd.argmax: partial(sorting.find_extreme, "max"),
    hd.argmin: partial(sorting.find_extreme, "min"),
    hd.sort: sorting.sort,
    hd.argsort: sorting.argsort,
    hd.topk: sorting.topk,
    **{getattr(hd, f): partial(elementwise.math_function, f) for f in elementwise.MATH_FUNCTIONS},
    **{getattr(hd, f): partial(reductions.reduce, f) for f in reductions.REDUCTIONS},
    range: ranges.make_range,
    print: printing.print_line,
}

#: These stand in for Python's own functions only when an argument is a run-time value.
RUN_TIME_FORMS: dict[object, Implementation] = {
    abs: elementwise.absolute,
    round: partial(_round, "round"),
    math.floor: partial(_round, "floor"),
    math.ceil: partial(_round, "ceil"),
    math.isnan: elementwise.isnan,
    operator.neg: elementwise.negate,
    operator.invert: elementwise.invert,
    **{
        getattr(math, name): partial(elementwise.math_function, name)
        for name in ("exp", "exp2", "log", "log2", "sqrt", "tanh", "erf", "sin", "cos")
    },
}


def _items(t: Tracer, x: object, name: str) -> list[object]:
    if isinstance(x, Value):
        raise CompileError(f"Python's {name}() cannot reduce {x!r}\nuse hd.{name}(x)")
    return items_of(t, x)


def _extreme(function: Any, t: Tracer, *arguments: object, **keywords: object) -> object:
    name = function.__name__
    items = _items(t, arguments[0], name) if len(arguments) == 1 else list(arguments)
    if keywords or not items or any(isinstance(x, str | tuple) for x in items):
        return natively(function, items, **keywords)
    return reduce(partial(elementwise.binary, t.b, f"{name}imum"), items)


def _sum(t: Tracer, items: object, /, start: object = 0) -> object:
    return reduce(partial(apply_operator, t, "+"), _items(t, items, "sum"), start)


def _product(t: Tracer, items: object, /, *, start: object = 1) -> object:
    return reduce(partial(apply_operator, t, "*"), items_of(t, items), start)


def _quantify(name: str, t: Tracer, items: object, /) -> object:
    conditions = [truth(t, x) for x in _items(t, items, name)]
    if any(x is (name == "any") for x in conditions):
        return name == "any"
    op = "|" if name == "any" else "&"
    return reduce(partial(apply_operator, t, op), conditions, name == "all")


def _isinstance(t: Tracer, x: object, kinds: Any, /) -> bool:
    if isinstance(x, Value) and not x.shape and is_python(x):
        x = cast_number(0, x.dtype)
    return natively(isinstance, x, kinds)


def _getattr(t: Tracer, x: object, name: object, default: object = MISSING, /) -> object:
    if not isinstance(name, str):
        raise CompileError(f"an attribute's name must be a string, but got {describe(name)}")
    return attribute(t, x, name, default)


def _zip(t: Tracer, *sequences: object, strict: object = False) -> object:
    return natively(tuple, zip(*(items_of(t, x) for x in sequences), strict=bool(strict)))


def _operator(op: str, t: Tracer, x: object, y: object, /) -> object:
    return apply_operator(t, op, x, y)


#: Each takes the tracer and then the call's arguments.
PYTHON: dict[object, Implementation] = {
    hd.unroll: ranges.unroll,
    reversed: _reversed,
    int: partial(_number, int),
    float: partial(_number, float),
    len: length,
    bool: lambda t, x=False, /: truth(t, x),
    min: partial(_extreme, min),
    max: partial(_extreme, max),
    sum: _sum,
    math.prod: _product,
    any: partial(_quantify, "any"),
    all: partial(_quantify, "all"),
    pow: partial(_operator, "**"),
    divmod: lambda t, x, y, /: (apply_operator(t, "//", x, y), apply_operator(t, "%", x, y)),
    isinstance: _isinstance,
    getattr: _getattr,
    hasattr: lambda t, x, name, /: _getattr(t, x, name, t) is not t,
    callable: lambda t, x, /: callable(x),
    tuple: lambda t, x=(), /: tuple(items_of(t, x)),
    list: lambda t, x=(), /: t.own(items_of(t, x)),
    zip: _zip,
    enumerate: lambda t, x, start=0: tuple(enumerate(items_of(t, x), known_int(start, "start"))),
    operator.getitem: subscript,
    **{function: partial(_operator, op) for op, function in constants.OPERATORS.items()},
}
