"""Integer division, shifts and powers, defined for every input.

Tiles are padded with arbitrary values, so operands are made safe by selects and never by branches.
In each function `x` has the result's dtype, and `y` has it too or is a constant that fits it.
"""

from __future__ import annotations

from ..._dtypes import int64
from .casts import cast
from .ir import Builder, Value
from .primitives import apply, broadcast, broadcast_shapes, compare, select


def _zeros(b: Builder, x: Value) -> Value:
    return broadcast(b, b.constant(0, x.dtype), x.shape)


def divide(b: Builder, op: str, x: Value, y: Value | int) -> Value:
    """`op` is "//", "%" or "cdiv"."""
    signed = x.dtype.kind == "int"
    if isinstance(y, Value):
        # Dividing by 1 instead leaves no remainder, and x * y is the quotient for both 0 and -1.
        unsafe = compare(b, "eq", y, 0)
        if signed:
            unsafe = apply(b, "arith.ori", unsafe, compare(b, "eq", y, -1))
        result = _divide_safely(b, op, x, select(b, unsafe, 1, y))
        return result if op == "%" else select(b, unsafe, apply(b, "arith.muli", x, y), result)
    if y in (-1, 0, 1):
        return _zeros(b, x) if op == "%" else apply(b, "arith.muli", x, y)
    if y < 0 or y & (y - 1):
        return _divide_safely(b, op, x, y)
    if op == "%":
        return apply(b, "arith.andi", x, y - 1)
    quotient = shift(b, ">>", x, y.bit_length() - 1)
    if op == "//":
        return quotient
    inexact = compare(b, "ne", apply(b, "arith.andi", x, y - 1), 0)
    return apply(b, "arith.addi", quotient, cast(b, inexact, x.dtype))


def _divide_safely(b: Builder, op: str, x: Value, y: Value | int) -> Value:
    signed = x.dtype.kind == "int"
    if not signed and op != "cdiv":
        return apply(b, "arith.divui" if op == "//" else "arith.remui", x, y)
    remainder = apply(b, "arith.remsi" if signed else "arith.remui", x, y)
    # Whether truncation went the wrong way: that depends on the signs of remainder and divisor.
    if not signed:
        adjust = compare(b, "ne", remainder, 0)
    elif isinstance(y, int):
        adjust = compare(b, "sgt" if (y > 0) == (op == "cdiv") else "slt", remainder, 0)
    else:
        signs = apply(b, "arith.xori", remainder, y)
        adjust = compare(b, "sge" if op == "cdiv" else "slt", signs, 0)
        adjust = apply(b, "arith.andi", adjust, compare(b, "ne", remainder, 0))
    if op == "%":
        return select(b, adjust, apply(b, "arith.addi", remainder, y), remainder)
    quotient = apply(b, "arith.divsi" if signed else "arith.divui", x, y)
    step = "arith.addi" if op == "cdiv" else "arith.subi"
    return apply(b, step, quotient, cast(b, adjust, x.dtype))


def shift(b: Builder, op: str, x: Value, y: Value | int) -> Value:
    last = x.dtype.bits - 1
    if op == ">>" and x.dtype.kind == "int":
        if isinstance(y, Value):
            return apply(b, "arith.shrsi", x, apply(b, "arith.minui", y, last))
        return apply(b, "arith.shrsi", x, y if 0 <= y <= last else last)
    name = "arith.shli" if op == "<<" else "arith.shrui"
    if isinstance(y, int):
        return apply(b, name, x, y) if 0 <= y <= last else _zeros(b, x)
    shifted = apply(b, name, x, apply(b, "arith.andi", y, last))
    return select(b, compare(b, "ule", y, last), shifted, 0)


def power(b: Builder, x: Value, y: Value | int) -> Value:
    if isinstance(y, int) and y >= 0:
        result = x if y else broadcast(b, b.constant(1, x.dtype), x.shape)
        for bit in f"{y:b}"[1:]:
            result = apply(b, "arith.muli", result, result)
            if bit == "1":
                result = apply(b, "arith.muli", result, x)
        return result
    y = cast(b, y, x.dtype)
    shape = broadcast_shapes(x.shape, y.shape)
    initial = [broadcast(b, value, shape) for value in (b.constant(1, x.dtype), x, y)]
    product, square, bits = arguments = [b.fresh(x.dtype, shape) for _ in initial]
    with b.inside(body := b.subregion()):
        odd = compare(b, "ne", apply(b, "arith.andi", bits, 1), 0)
        yielded = [
            select(b, odd, apply(b, "arith.muli", product, square), product),
            apply(b, "arith.muli", square, square),
            apply(b, "arith.shrui", bits, 1),
        ]
    bounds = [b.constant(bound, int64) for bound in (0, x.dtype.bits, 1)]
    result = b.for_op(b.fresh(int64), bounds, initial, arguments, body, yielded)[0]
    if x.dtype.kind == "uint":
        return result
    # A negative power truncates to 0, unless the base is 1 or -1.
    fraction = apply(b, "arith.andi", compare(b, "ne", x, 1), compare(b, "ne", x, -1))
    return select(b, apply(b, "arith.andi", compare(b, "slt", y, 0), fraction), 0, result)
