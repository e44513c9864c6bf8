"""Float operations that take several IR operations. Operands are float32 or float64."""

from __future__ import annotations

from ..._dtypes import float64, int64
from .casts import bitcast, cast
from .ir import Builder, Value
from .primitives import apply, compare, select


def divide(b: Builder, op: str, x: Value, y: Value) -> Value:
    """`x // y` or `x % y`, with the values that NumPy gives."""
    remainder = apply(b, "arith.remf", x, y)
    inexact = compare(b, "une", remainder, 0)
    signs = apply(b, "arith.xori", compare(b, "olt", remainder, 0), compare(b, "olt", y, 0))
    adjust = apply(b, "arith.andi", inexact, signs)
    if op == "%":
        result = select(b, adjust, apply(b, "arith.addf", remainder, y), remainder)
        # A zero takes the sign of `y`. Unlike a constant, this form of it has a graph's gradient.
        sign = apply(b, "math.copysign", 1, y)
        zero = apply(b, "arith.addf", apply(b, "arith.mulf", remainder, sign), 0)
        return select(b, inexact, result, apply(b, "arith.mulf", zero, sign))
    # This is an integer but for the error of the division, which the rounding below removes.
    near = apply(b, "arith.divf", apply(b, "arith.subf", x, remainder), y)
    near = select(b, adjust, apply(b, "arith.subf", near, 1), near)
    floor = apply(b, "math.floor", near)
    above = compare(b, "ogt", apply(b, "arith.subf", near, floor), 0.5)
    result = select(b, above, apply(b, "arith.addf", floor, 1), floor)
    plain = apply(b, "arith.divf", x, y)
    result = select(b, compare(b, "oeq", near, 0), apply(b, "math.copysign", 0, plain), result)
    return select(b, compare(b, "oeq", y, 0), plain, result)


def sigmoid(b: Builder, x: Value) -> Value:
    # The exponent is never positive, so nothing overflows and tiny results keep their digits.
    small = apply(b, "math.exp", apply(b, "arith.negf", apply(b, "math.absf", x)))
    numerator = select(b, compare(b, "olt", x, 0), small, 1)
    return apply(b, "arith.divf", numerator, apply(b, "arith.addf", small, 1))


def fma_rounded_to_odd(b: Builder, x: Value, y: Value, z: Value) -> Value:
    """`x * y + z` of float32s, as a float64 that narrows as the exact result would."""
    x, y, z = (cast(b, value, float64) for value in (x, y, z))
    product = apply(b, "arith.mulf", x, y)
    total = apply(b, "arith.addf", product, z)
    # The product is exact, and Knuth's two-sum gives what the addition lost.
    part = apply(b, "arith.subf", total, product)
    lost = apply(b, "arith.subf", product, apply(b, "arith.subf", total, part))
    lost = apply(b, "arith.addf", lost, apply(b, "arith.subf", z, part))
    grew = apply(b, "arith.xori", compare(b, "olt", lost, 0), compare(b, "olt", total, 0))
    truncated = apply(b, "arith.subi", bitcast(b, total, int64), cast(b, grew, int64))
    odd = bitcast(b, apply(b, "arith.ori", truncated, 1), float64)
    return select(b, compare(b, "one", lost, 0), odd, total)
