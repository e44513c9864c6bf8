"""The derivative of an element-wise function, in forward mode, from the operations it wrote."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import partial, reduce

from ..._dtypes import DType, bfloat16, bool_, float16, float32, float64
from ..._errors import CompileError
from .casts import as_value, cast, operand
from .ir import Builder, Operand, Value, describe, type_text
from .primitives import apply, broadcast_to, compare, select

_FLOATS = {type_text(dtype): dtype for dtype in (float16, bfloat16, float32, float64)}
_LINE = re.compile(r"(?:(?P<results>%[^=]*) = )?(?P<op>\S+)(?P<rest>.*?)(?: loc\(.*)?$")
_CASTS = {"arith.extf", "arith.truncf"}
# Their results change only in steps.
_FLAT = {"arith.cmpf", "math.floor", "math.ceil", "math.roundeven"}


def _partial(b: Builder, op: str, at: int, xs: list[Value], y: Value) -> Operand | None:
    """The derivative of `y = op(*xs)` by operand `at`, or None if there is no rule."""
    mul, div = partial(apply, b, "arith.mulf"), partial(apply, b, "arith.divf")
    sub, neg = partial(apply, b, "arith.subf"), partial(apply, b, "arith.negf")
    x = xs[0]
    match op, at:
        case ("arith.addf", _) | ("arith.subf", 0) | ("math.fma", 2):
            return 1.0
        case "arith.subf" | "arith.negf", _:
            return -1.0
        case "arith.mulf" | "math.fma", _:
            return xs[1 - at]
        case "arith.divf", _:
            return div(neg(y) if at else 1.0, xs[1])
        case "math.powf", 0:
            slope = mul(xs[1], apply(b, op, x, sub(xs[1], 1.0)))
            return select(b, compare(b, "oeq", xs[1], 0.0), 0.0, slope)
        case "math.powf", 1:
            return select(b, compare(b, "oeq", y, 0.0), 0.0, mul(y, apply(b, "math.log", x)))
        case "math.exp", _:
            return y
        case "math.exp2", _:
            return mul(y, math.log(2))
        case "math.log", _:
            return div(1.0, x)
        case "math.log2", _:
            return div(1 / math.log(2), x)
        case "math.sqrt", _:
            return div(0.5, y)
        case "math.rsqrt", _:
            return div(mul(y, -0.5), x)
        case "math.tanh", _:
            return sub(1.0, mul(y, y))
        case "math.erf", _:
            return mul(apply(b, "math.exp", neg(mul(x, x))), 2 / math.sqrt(math.pi))
        case "math.sin", _:
            return apply(b, "math.cos", x)
        case "math.cos", _:
            return neg(apply(b, "math.sin", x))
    return None


def _refusal(op: str) -> CompileError:
    return CompileError(
        f"cannot take a slope through {op}\n"
        "use arithmetic, the math functions and hd.where, element by element"
    )


def _slope(b: Builder, op: str, xs: list[Value], slopes: list[Value | None], y: Value) -> Value:
    def either(takes_first: Value, first: Value | None, second: Value | None) -> Value:
        return select(b, takes_first, *(0.0 if s is None else s for s in (first, second)))

    if op in _CASTS:
        return cast(b, slopes[0], y.dtype)  # type: ignore[arg-type]
    if op == "arith.select":
        return either(xs[0].tagged(y.origin, bool_), *slopes[1:])
    if op in ("arith.maximumf", "arith.minimumf"):
        return either(compare(b, "oeq", y, xs[0]), *slopes)
    if op == "math.absf" and slopes[0] is not None:
        # Taking one side at 0 keeps right what is smooth but built from this, as the sigmoid is.
        return either(compare(b, "olt", xs[0], 0.0), apply(b, "arith.negf", slopes[0]), slopes[0])
    terms = []
    for at, slope in enumerate(slopes):
        if slope is not None:
            if (factor := _partial(b, op, at, xs, y)) is None:
                raise _refusal(op)
            terms.append(apply(b, "arith.mulf", slope, factor))
    return reduce(partial(apply, b, "arith.addf"), terms)


def _float_in(text: str) -> DType | None:
    """That of the last type, which is the result's."""
    found = re.findall(r"(?:bf|f|i)\d+", text)
    return _FLOATS.get(found[-1]) if found else None


def value_and_slope(b: Builder, run: Callable[[Value], object], x: object) -> tuple[Value, Value]:
    if not isinstance(x, Value) or x.dtype not in _FLOATS.values():
        raise CompileError(f"a slope needs floats of 16 bits or more, but got {describe(x)}")
    # Under a name of its own, since the function may also hold `x` as something fixed.
    x = select(b, b.constant(True, bool_), x, x)
    start = len(b.region.lines)
    result = broadcast_to(b, as_value(b, operand(run(x))), x.shape, "the function's result")
    lines = b.region.lines[start:]

    def constant(number: float, dtype: DType) -> Value:
        return broadcast_to(b, b.constant(number, dtype), x.shape, "a slope")

    slopes = {x.name: constant(1.0, x.dtype)}
    for line in filter(None, map(_LINE.match, lines)):
        op, names = line["op"], re.findall(r"%\w+", line["rest"])
        if op in _FLAT or slopes.keys().isdisjoint(names):
            continue
        dtype = _float_in(line["rest"])
        if dtype is None or not op.startswith(("arith.", "math.")):
            raise _refusal(op)
        y, *xs = (Value(name, b.serial, dtype, x.shape) for name in (line["results"], *names))
        slopes[y.name] = _slope(b, op, xs, [slopes.get(name) for name in names], y)
    return result, slopes[result.name] if result.name in slopes else constant(0.0, x.dtype)
