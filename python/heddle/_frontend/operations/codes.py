"""The operations that turn the codes of narrow types into numbers, and back."""

from __future__ import annotations

import math

from ..._dtypes import DType, int8, uint8
from . import formats
from .ir import Builder, Origin, Value, type_text
from .primitives import apply, compare, select


def decode(b: Builder, x: Value, dtype: DType) -> Value:
    """To float16, bfloat16 or float32."""
    signature = f"{x.type} -> {type_text(dtype, x.shape)}"
    text = f"tile.decode {x.name} from {formats.format_text(x.dtype)} : {signature}"
    return b.emit(text, dtype, x.shape)


def encode(b: Builder, x: Value, dtype: DType) -> Value:
    """From float32 or float64 to a narrow float."""
    signature = f"{x.type} -> {type_text(dtype, x.shape)}"
    text = f"tile.encode {x.name} to {formats.format_text(dtype)} : {signature}"
    return b.emit(text, dtype, x.shape)


def encode_keeping_infinities(b: Builder, x: Value, dtype: DType) -> Value:
    result = encode(b, x, dtype)
    for code, value in enumerate(formats.values(dtype)):
        if math.isinf(value):
            infinity = b.constant(code, uint8).tagged(Origin.TILE, dtype)
            result = select(b, compare(b, "oeq", x, value), infinity, result)
    return result


def extend(b: Builder, x: Value) -> Value:
    """A narrow integer as an int8 or uint8."""
    if x.dtype.kind == "uint":
        return x.tagged(Origin.TILE, uint8)
    spare = 8 - x.dtype.bits
    raised = apply(b, "arith.shli", x.tagged(Origin.TILE, int8), spare)
    return apply(b, "arith.shrsi", raised, spare)


def truncate(b: Builder, x: Value, dtype: DType) -> Value:
    """The low bits of any byte, as a code of `dtype`."""
    if dtype.bits < 8:
        x = apply(b, "arith.andi", x.tagged(Origin.TILE, uint8), (1 << dtype.bits) - 1)
    return x.tagged(Origin.TILE, dtype)
