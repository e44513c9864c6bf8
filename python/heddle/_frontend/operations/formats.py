"""What the codes of the narrow types mean, at compile time.

In the IR a narrow value is an i8 that holds its code, with zeros in the bits above.
"""

from __future__ import annotations

import bisect
import math
from fractions import Fraction
from functools import cache

import numpy as np

from ..._dtypes import DType, float8_e8m0fnu, nf4

# NormalFloat (Dettmers et al., QLoRA, 2023), with the float32 levels that bitsandbytes uses.
_NF4 = (
    -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453,
    -0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0,
    0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
    0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0,
)  # fmt: skip


def format_text(dtype: DType) -> str:
    """The type that tells the IR how to read a code."""
    if dtype.kind != "float":
        return f"{'si' if dtype.kind == 'int' else 'ui'}{dtype.bits}"
    return "!tile.nf4" if dtype is nf4 else f"f{dtype.bits}{dtype.name.partition('_')[2].upper()}"


@cache
def values(dtype: DType) -> tuple[float, ...]:
    """The value of each code of a narrow float."""
    if dtype is nf4:
        return _NF4
    with np.errstate(invalid="ignore"):
        every = np.arange(1 << dtype.bits, dtype=np.uint8).view(dtype.numpy).astype(np.float64)
    return tuple(every.tolist())


@cache
def _rising(dtype: DType, zero_sign: float) -> list[tuple[float, int]]:
    """Each finite value with its code. Of two zeros, only the one with `zero_sign` is there."""
    codes: dict[float, int] = {}
    for code, value in enumerate(values(dtype)):
        if math.isfinite(value) and (value not in codes or zero_sign < 0):
            codes[value] = code
    return sorted(codes.items())


def _nan_code(dtype: DType) -> int:
    if not any(map(math.isnan, values(dtype))):
        return values(dtype).index(0.0)
    return int(np.array(math.nan).astype(dtype.numpy).view(np.uint8))


def code_of(x: int | float, dtype: DType) -> int:
    """The code of an integer, which wraps, or the code that `tile.encode` gives for `x`."""
    if dtype.kind != "float":
        return int(x) % (1 << dtype.bits)
    if x != x or (dtype is float8_e8m0fnu and x < 0):
        return _nan_code(dtype)
    levels = _rising(dtype, math.copysign(1, x) if x == 0 else -1 if x < 0 else 1)
    x = min(max(x, levels[0][0]), levels[-1][0])
    at = max(bisect.bisect_left(levels, x, key=lambda level: level[0]), 1)
    (low, below), (high, above) = levels[at - 1 : at + 1]
    middle = (Fraction(low) + Fraction(high)) / 2
    if x == middle:
        return above if dtype is float8_e8m0fnu or below % 2 else below
    return above if x > middle else below
