"""Operators and element-wise functions, with promotion."""

from __future__ import annotations

import math

from ..._dtypes import DType, bool_, float32, float64, int64, uint64
from ..._errors import CompileError
from . import constants, floats, integers
from .casts import (
    arithmetic_type,
    as_value,
    cast,
    cast_number,
    dtype_of,
    is_python,
    operand,
    promote,
    restore,
    widen,
    working_type,
)
from .ir import Builder, Operand, Origin, Value
from .primitives import apply, broadcast, compare, logical_not, select

# The IR's name for each operator on float, signed, unsigned and bool operands.
_COLUMNS = {"float": 0, "int": 1, "uint": 2, "bool": 3}
_ARITHMETIC = {
    "+": ("addf", "addi", "addi", "ori"),
    "-": ("subf", "subi", "subi", None),
    "*": ("mulf", "muli", "muli", "andi"),
    "/": ("divf", None, None, None),
    "&": (None, "andi", "andi", "andi"),
    "|": (None, "ori", "ori", "ori"),
    "^": (None, "xori", "xori", "xori"),
    "maximum": ("maximumf", "maxsi", "maxui", "ori"),
    "minimum": ("minimumf", "minsi", "minui", "andi"),
}
_PREDICATES = {
    "==": ("oeq", "eq", "eq", "eq"),
    "!=": ("une", "ne", "ne", "ne"),
    "<": ("olt", "slt", "ult", "ult"),
    "<=": ("ole", "sle", "ule", "ule"),
    ">": ("ogt", "sgt", "ugt", "ugt"),
    ">=": ("oge", "sge", "uge", "uge"),
}
_EXTREMES = ("maximum", "minimum")
_KEEP_BOOLS = {"&", "|", "^", *_EXTREMES, *_PREDICATES}

_ROUNDING = ["floor", "ceil", "round"]
MATH_FUNCTIONS = ["exp", "exp2", "log", "log2", "sqrt", "rsqrt", "tanh", "erf", "sigmoid"]
MATH_FUNCTIONS += ["sin", "cos", *_ROUNDING]


def _as_float(dtype: DType, origin: Origin) -> tuple[DType, Origin]:
    if dtype.kind == "float":
        return dtype, origin
    return (float32, origin) if origin is Origin.TILE else (float64, Origin.PYTHON)


def _unsupported(op: str, dtype: DType) -> CompileError:
    advice = "use &, |, ^ and ~, or convert" if dtype is bool_ else "convert"
    return CompileError(f"cannot apply {op} to {dtype} values\n{advice} them with .to(dtype)")


def binary(b: Builder, op: str, left: object, right: object) -> Operand:
    x, y = operand(left), operand(right)
    if not isinstance(x, Value) and not isinstance(y, Value):
        return constants.binary(op, x, y)
    dtype, origin = promote(b, (x, y))
    if op in _EXTREMES and dtype.is_narrow and dtype_of(x) is dtype_of(y):
        work = working_type(dtype)
        return restore(b, _arithmetic(b, op, cast(b, x, work), y, work), dtype)
    dtype = arithmetic_type(dtype)
    if op == "/":
        dtype, origin = _as_float(dtype, origin)
    elif dtype is bool_ and origin is not Origin.TILE and op not in _KEEP_BOOLS:
        dtype = int64
    if op in _PREDICATES:
        result = _compare(b, op, x, y, dtype)
        return result if origin is Origin.TILE else result.tagged(Origin.PYTHON)
    result = _arithmetic(b, op, widen(b, x, dtype), y, dtype)
    return (restore if op in _EXTREMES else cast)(b, result, dtype).tagged(origin)


def _compare(b: Builder, op: str, x: Operand, y: Operand, dtype: DType) -> Value:
    predicate = _PREDICATES[op][_COLUMNS[dtype.kind]]
    result = compare(b, predicate, widen(b, x, dtype), widen(b, y, dtype))
    # A negative run-time int is below every uint64, though its bits say otherwise.
    for signed, order in ((x, (-1, 0)), (y, (0, -1))):
        if dtype is uint64 and isinstance(signed, Value) and signed.dtype is int64:
            result = select(b, compare(b, "slt", signed, 0), constants.binary(op, *order), result)
    return result


def _arithmetic(b: Builder, op: str, x: Value, y: Operand, dtype: DType) -> Value:
    if op in _ARITHMETIC:
        if name := _ARITHMETIC[op][_COLUMNS[dtype.kind]]:
            return apply(b, "arith." + name, x, widen(b, y, dtype))
    elif dtype.kind == "float":
        if op in ("//", "%"):
            return floats.divide(b, op, x, widen(b, y, dtype))
        if op == "**" and not isinstance(y, Value) and y in (2, 3):
            square = apply(b, "arith.mulf", x, x)
            return square if y == 2 else apply(b, "arith.mulf", square, x)
        if op == "**":
            return apply(b, "math.powf", x, widen(b, y, dtype))
    elif dtype is not bool_:
        other = cast(b, y, dtype) if isinstance(y, Value) else int(cast_number(y, dtype))
        if op == "**":
            return integers.power(b, x, other)
        if op in ("<<", ">>"):
            return integers.shift(b, op, x, other)
        return integers.divide(b, op, x, other)
    raise _unsupported(op, dtype)


def negate(b: Builder, x: object) -> Operand:
    x = operand(x)
    if not isinstance(x, Value):
        return -x
    if x.dtype.kind == "float":
        return restore(b, apply(b, "arith.negf", widen(b, x, x.dtype)), x.dtype).tagged(x.origin)
    if x.dtype is bool_ and not is_python(x):
        raise _unsupported("-", bool_)
    return binary(b, "-", 0, x)


def invert(b: Builder, x: object) -> Operand:
    x = operand(x)
    if dtype_of(x).kind == "float":
        raise _unsupported("~", dtype_of(x))
    if not isinstance(x, Value):
        return not x if isinstance(x, bool) else ~int(x)
    if x.dtype is bool_:
        return logical_not(b, x)
    return apply(b, "arith.xori", cast(b, x, working_type(x.dtype)), -1).tagged(x.origin)


def absolute(b: Builder, x: object) -> Operand:
    x = operand(x)
    if not isinstance(x, Value):
        return abs(x)
    if x.dtype.kind == "float":
        return restore(b, apply(b, "math.absf", widen(b, x, x.dtype)), x.dtype).tagged(x.origin)
    if x.dtype.is_narrow:
        x = cast(b, x, working_type(x.dtype))
    return binary(b, "maximum", x, negate(b, x)) if x.dtype.kind == "int" else x


def math_function(name: str, b: Builder, x: object) -> Operand:
    x = operand(x)
    if name in _ROUNDING and dtype_of(x).kind != "float":
        return x
    if not isinstance(x, Value):
        return constants.math_function(name, x)
    dtype, origin = _as_float(x.dtype, x.origin)
    x = widen(b, x, dtype)
    if name == "sigmoid":
        result = floats.sigmoid(b, x)
    else:
        result = apply(b, "math.roundeven" if name == "round" else f"math.{name}", x)
    return cast(b, result, dtype).tagged(origin)


def isnan(b: Builder, x: object) -> Operand:
    x = operand(x)
    if not isinstance(x, Value):
        return isinstance(x, float) and math.isnan(x)
    if x.dtype.kind != "float":
        return broadcast(b, b.constant(False, bool_), x.shape)
    wide = widen(b, x, x.dtype)
    return compare(b, "uno", wide, wide).tagged(x.origin)


def fma(b: Builder, x: object, y: object, z: object) -> Operand:
    operands = [operand(value) for value in (x, y, z)]
    dtype, origin = promote(b, operands)
    if dtype.kind != "float":
        first = operands[0]
        factor = first if origin is not Origin.TILE else cast(b, first, working_type(dtype))
        return binary(b, "+", binary(b, "*", factor, y), z)
    wide = [widen(b, value, dtype) for value in operands]
    if working_type(dtype) is dtype:
        return apply(b, "math.fma", *wide).tagged(origin)
    return cast(b, floats.fma_rounded_to_odd(b, *wide), dtype)


def where(b: Builder, condition: object, x: object, y: object) -> Operand:
    condition, first, second = operand(condition), operand(x), operand(y)
    dtype, origin = promote(b, (first, second))
    if not any(isinstance(value, Value) for value in (condition, first, second)):
        picked = first if condition else second
        assert not isinstance(picked, Value)
        return cast_number(picked, dtype)
    test = cast(b, as_value(b, condition), bool_)

    def make(dtype: DType) -> Value:
        return select(b, test, cast(b, first, dtype), cast(b, second, dtype))

    result = make(dtype).tagged(origin)
    if result.shape and result.origin is Origin.PYTHON:
        # A choice between Python floats is float64 only until it meets a tile.
        result.remake = make
    return result
