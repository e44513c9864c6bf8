"""Conversions between dtypes, and the rules of promotion."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache, reduce

import numpy as np

from ... import _dtypes
from ..._dtypes import (
    DType,
    bfloat16,
    bool_,
    float8_e8m0fnu,
    float32,
    float64,
    int8,
    int32,
    int64,
    nf4,
    uint8,
    uint64,
)
from ..._errors import CompileError, Error
from . import codes, formats
from .ir import Builder, Number, Operand, Origin, Value, describe, type_text
from .primitives import apply, compare, select

_PRECISION = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}


def as_dtype(x: object) -> DType:
    try:
        return _dtypes.dtype(x)
    except Error as error:
        raise CompileError(str(error)) from None


def unboxed(x: object) -> object:
    """Turns NumPy's scalars into Python's numbers."""
    return x.item() if isinstance(x, np.generic) else x


def operand(x: object) -> Operand:
    x = unboxed(x)
    if isinstance(x, Value | Number):
        return x
    advice = getattr(x, "advice", "")
    if hasattr(x, "__dlpack__"):
        advice = "\npass the array to the kernel as an argument, and load from it"
    raise CompileError(f"expected a tile or a number, but got {describe(x)}{advice}")


def is_integer(dtype: DType) -> bool:
    return dtype.kind in ("int", "uint")


def dtype_of(x: Operand) -> DType:
    if isinstance(x, Value):
        return x.dtype
    return bool_ if isinstance(x, bool) else int64 if isinstance(x, int) else float64


def is_python(x: Operand) -> bool:
    """Whether `x` is a Python number, known now or only at run time."""
    return not isinstance(x, Value) or x.origin is not Origin.TILE


def as_value(b: Builder, x: object) -> Value:
    x = operand(x)
    return x if isinstance(x, Value) else cast(b, x, dtype_of(x)).tagged(Origin.PYTHON)


def working_type(dtype: DType) -> DType:
    """The type in which arithmetic on `dtype` is done."""
    if dtype.kind == "float":
        return float32 if dtype.bits < 32 else dtype
    return int32 if dtype.is_narrow else dtype


def arithmetic_type(dtype: DType) -> DType:
    """The type of the results of arithmetic on `dtype`."""
    return dtype if dtype.kind == "float" else working_type(dtype)


def holding_type(dtype: DType) -> DType:
    """The smallest type that is not narrow and holds every value of `dtype`."""
    if not dtype.is_narrow:
        return dtype
    return {"int": int8, "uint": uint8}.get(dtype.kind, float32 if dtype is nf4 else bfloat16)


def unsigned_type(dtype: DType) -> DType:
    """The unsigned integer of the same size."""
    return _dtypes.dtype(f"uint{dtype.bits}")


def promote_types(x: DType, y: DType) -> DType:
    if x is not y and (x.is_narrow or y.is_narrow):
        wide = [t for t in (x, y) if t.kind == "float" and not t.is_narrow]
        return wide[0] if wide else promote_types(working_type(x), working_type(y))
    if x is y or y is bool_:
        return x
    if x is bool_:
        return y
    if x.kind == y.kind:
        return float32 if x.bits == y.bits else max(x, y, key=lambda t: t.bits)
    if "float" in (x.kind, y.kind):
        return x if x.kind == "float" else y
    signed, unsigned = (x, y) if x.kind == "int" else (y, x)
    if unsigned is uint64:
        raise CompileError(
            f"no integer type holds both {x} and {y}\nconvert one of them with .to(dtype)"
        )
    return _dtypes.dtype(f"int{max(signed.bits, 2 * unsigned.bits)}")


def promote(b: Builder, operands: Sequence[Operand]) -> tuple[DType, Origin]:
    """The dtype and origin of an element-wise result."""
    tiles = [dtype_of(x) for x in operands if not is_python(x)]
    numbers = [x for x in operands if is_python(x)]
    widest = reduce(promote_types, map(dtype_of, numbers), bool_)
    origins = {x.origin for x in numbers if isinstance(x, Value) and x.dtype is int64}
    if not tiles:
        is_literal = widest is int64 and origins == {Origin.LITERAL}
        return widest, Origin.LITERAL if is_literal else Origin.PYTHON
    dtype = reduce(promote_types, tiles)
    if dtype.kind == "float" or widest is bool_:
        return dtype, Origin.TILE
    if widest is float64:
        return float32, Origin.TILE
    if dtype is bool_ or (Origin.PYTHON in origins and dtype is not uint64):
        return int64, Origin.TILE
    b.adoptions += Origin.LITERAL in origins and dtype is not int64
    return dtype, Origin.TILE


@cache
def _would_round(source: DType, dtype: DType) -> bool:
    """Whether `source` is a narrow float with values that `dtype` lacks."""
    if not source.is_narrow or source.kind != "float" or source is dtype:
        return False
    return any(_round_to_float(x, dtype) != x for x in formats.values(source) if x == x)


def widen(b: Builder, x: Operand, dtype: DType) -> Value:
    """Readies `x` for an operation whose result is `dtype`.

    Python numbers and narrow floats skip that rounding: an e8m0 scale need not fit in float16.
    """
    if isinstance(x, Value) and x.origin is Origin.TILE and not _would_round(x.dtype, dtype):
        x = cast(b, x, dtype)
    return cast(b, x, working_type(dtype))


def integer_range(dtype: DType) -> tuple[int, int]:
    low = -(1 << (dtype.bits - 1)) if dtype.kind == "int" else 0
    return low, low + (1 << dtype.bits) - 1


def wrap(x: int, dtype: DType) -> int:
    low, _ = integer_range(dtype)
    return (x - low) % (1 << dtype.bits) + low


def _float_format(dtype: DType) -> tuple[int, int, int]:
    """The bits of precision, the exponent of the least subnormal, and the largest value."""
    precision = _PRECISION[dtype.name]
    bias = (1 << (dtype.bits - precision - 1)) - 1
    largest = ((1 << precision) - 1) << (bias + 1 - precision)
    return precision, 2 - bias - precision, largest


def _round_to_float(x: int | float, dtype: DType) -> float:
    # NumPy and ml_dtypes round twice on some routes, so this is done in exact arithmetic.
    if x == 0 or (isinstance(x, float) and (dtype is float64 or not math.isfinite(x))):
        return float(x)
    precision, lowest, largest = _float_format(dtype)
    exponent = x.bit_length() if isinstance(x, int) else math.frexp(x)[1]
    unit = Fraction(2) ** max(exponent - precision, lowest)
    size = round(abs(Fraction(x)) / unit) * unit
    result = math.inf if size > largest else float(size)
    return -result if x < 0 else result


def cast_number(x: Number, dtype: DType) -> Number:
    if dtype is bool_:
        return bool(x)
    if dtype.kind == "float" and dtype.is_narrow:
        return formats.values(dtype)[formats.code_of(x, dtype)]
    if dtype.kind == "float":
        return _round_to_float(x, dtype)
    low, high = integer_range(dtype)
    if isinstance(x, bool):
        return wrap(x, dtype)
    if isinstance(x, float):
        return 0 if math.isnan(x) else int(min(max(x, low), high))
    if not low <= x <= high:
        raise CompileError(
            f"the constant {x} does not fit in {dtype}, which holds {low} to {high}\n"
            "convert the tile to a type that holds it, with .to(dtype)"
        )
    return int(x)


def _convert(b: Builder, op: str, x: Value, dtype: DType) -> Value:
    return b.emit(f"{op} {x.name} : {x.type} to {type_text(dtype, x.shape)}", dtype, x.shape)


def cast(b: Builder, x: Operand, dtype: DType) -> Value:
    if not isinstance(x, Value):
        return b.constant(cast_number(x, dtype), dtype)
    source = x.dtype
    if source is dtype:
        return x if x.origin is Origin.TILE else x.tagged(Origin.TILE)
    if x.remake and dtype.kind == "float":
        return x.remake(dtype)
    if source.is_narrow:
        return _cast_narrow(b, x, dtype)
    if dtype.is_narrow:
        return _cast_to_narrow(b, x, dtype)
    if source.kind == "float":
        return _cast_float(b, x, dtype)
    if dtype is bool_:
        return compare(b, "ne", x, 0)
    if dtype.kind == "float":
        if source is bool_:
            return select(b, x, b.constant(1, dtype), 0)
        return _convert(b, "arith.sitofp" if source.kind == "int" else "arith.uitofp", x, dtype)
    if source is bool_ or source.bits < dtype.bits:
        return _convert(b, "arith.extsi" if source.kind == "int" else "arith.extui", x, dtype)
    if source.bits > dtype.bits:
        return _convert(b, "arith.trunci", x, dtype)
    return x.tagged(Origin.TILE, dtype)


def _cast_float(b: Builder, x: Value, dtype: DType) -> Value:
    if dtype.kind == "float" and dtype.bits != x.dtype.bits:
        return _convert(b, "arith.extf" if dtype.bits > x.dtype.bits else "arith.truncf", x, dtype)
    x = cast(b, x, working_type(x.dtype))
    if dtype.kind == "float":
        return cast(b, x, dtype)
    if dtype is bool_:
        return compare(b, "une", x, 0)
    return _saturate(b, x, dtype, *integer_range(dtype))


def _saturate(b: Builder, x: Value, dtype: DType, low: int, high: int) -> Value:
    # Both bounds are zero or powers of two, so they are exact. NaN fails every comparison.
    inside = apply(b, "arith.andi", compare(b, "ogt", x, low), compare(b, "olt", x, high + 1))
    op = "arith.fptosi" if low else "arith.fptoui"
    result = _convert(b, op, select(b, inside, x, 0), dtype)
    result = select(b, compare(b, "oge", x, high + 1), high, result)
    return select(b, compare(b, "ole", x, low), low, result) if low else result


def _cast_narrow(b: Builder, x: Value, dtype: DType) -> Value:
    if dtype.kind == "float" and dtype.bits in (16, 32):
        return codes.decode(b, x, dtype)
    exact = codes.decode(b, x, float32) if x.dtype.kind == "float" else codes.extend(b, x)
    return cast(b, exact, dtype)


def _cast_to_narrow(b: Builder, x: Value, dtype: DType) -> Value:
    source = x.dtype
    if dtype.kind != "float":
        byte = holding_type(dtype)
        if source.kind == "float":
            x = _saturate(b, cast(b, x, working_type(source)), byte, *integer_range(dtype))
        return codes.truncate(b, cast(b, x, byte), dtype)
    if source is bool_:
        return select(b, x, b.constant(1, dtype), 0)
    # An integer that float32 rounds saturates every format but e8m0, where only its two leading
    # bits count. Clearing the third keeps that rounding from carrying into them.
    if dtype is float8_e8m0fnu and is_integer(source) and source.bits >= 32:
        x = apply(b, "arith.andi", x, apply(b, "arith.xori", apply(b, "arith.shrui", x, 2), -1))
    return codes.encode(b, x if source is float64 else cast(b, x, float32), dtype)


def restore(b: Builder, x: Value, dtype: DType) -> Value:
    """Undoes a widening, after an operation that only picks values or changes their signs.

    Unlike a cast to a narrow float, this keeps infinities.
    """
    if dtype.kind == "float" and dtype.is_narrow:
        return codes.encode_keeping_infinities(b, cast(b, x, float32), dtype)
    return cast(b, x, dtype)


def to(b: Builder, x: Value, dtype: object) -> Value:
    return cast(b, x, as_dtype(dtype))


def bitcast(b: Builder, x: Value, dtype: object) -> Value:
    target = as_dtype(dtype)
    if target is not x.dtype and (target.bits != x.dtype.bits or bool_ in (target, x.dtype)):
        raise CompileError(
            f"cannot bitcast {x.dtype} to {target}\n"
            "both must be numeric types of one width; .to(dtype) converts the value"
        )
    if type_text(target) == type_text(x.dtype):
        return x.tagged(Origin.TILE, target)
    return _convert(b, "arith.bitcast", x, target)


def as_index(b: Builder, x: object, what: str) -> Value | int:
    """An integer scalar as a Python int, or else as a run-time int64."""
    x = unboxed(x)
    if isinstance(x, int) and not isinstance(x, bool):
        return int(cast_number(x, int64))
    if isinstance(x, Value) and not x.shape and is_integer(x.dtype):
        return cast(b, x, int64).tagged(Origin.PYTHON)
    raise CompileError(f"{what} must be an integer scalar, but got {describe(x)}")


def known_int(x: object, what: str) -> int:
    x = unboxed(x)
    if isinstance(x, int) and not isinstance(x, bool):
        return int(x)
    advice = ""
    if isinstance(x, Value) and not x.shape:
        advice = "\nuse a constant, a parameter marked hd.Const, or a counter of hd.unroll"
    raise CompileError(f"{what} must be a compile-time integer, but got {describe(x)}{advice}")
