"""Conversions between dtypes."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support import DTYPES, FLOATS, bfloat16, check, is_float, name_of

import heddle as hd

# Among them are values just past a tie, which go wrong if they are rounded twice.
INTEGER_SAMPLES = [0, 1, -1, 127, 128, -129, 255, 257, 2049, 65519, 65520, 2**24 + 1, 2**31]
INTEGER_SAMPLES += [2**30 + 2**22 + 1, 2**60 + 2**36 + 1, 2**60 + 2**52 + 1, 2**63 - 1, 2**63]
FLOAT_SAMPLES = [0.0, -0.0, 0.9, -0.9, -1.0, 2.5, 127.9, 128.0, -128.9, -129.0, 255.5, 256.0, 7e4]
FLOAT_SAMPLES += [2.0**31, -(2.0**31), 2.0**32, 2.0**63, -(2.0**63), 2.0**64, 3e38, 1e300, 1e-7]
FLOAT_SAMPLES += [1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40, 1e-40, math.inf, -math.inf, math.nan]


def nearest(x, dtype):
    """The float nearest to a Python number, found by exact comparison with its neighbours."""
    with np.errstate(all="ignore"):
        guess = np.array(float(x)).astype(dtype)
    if not np.isfinite(guess) or x == 0:
        return guess
    bits = int(guess.view(f"u{guess.itemsize}"))
    codes = [c for c in (bits - 1, bits, bits + 1) if c >= 0]
    values = np.array(codes, f"u{guess.itemsize}").view(dtype)
    pairs = [(v, c) for v, c in zip(values, codes, strict=True) if math.isfinite(float(v))]
    return min(pairs, key=lambda p: (abs(Fraction(float(p[0])) - Fraction(x)), p[1] % 2))[0]


def converted(x, dtype):
    if dtype is np.bool_:
        return x != 0
    if is_float(dtype):
        return nearest(x, dtype)
    info = np.iinfo(dtype)
    if isinstance(x, float):
        return 0 if math.isnan(x) else int(min(max(x, info.min), info.max))
    return (x - info.min) % 2**info.bits + info.min


def samples(dtype):
    if is_float(dtype):
        with np.errstate(all="ignore"):
            return np.array(FLOAT_SAMPLES).astype(dtype)
    return np.array([converted(x, dtype) for x in INTEGER_SAMPLES], dtype)


@pytest.mark.parametrize("source", DTYPES, ids=name_of)
def test_every_cast(target, source):
    x = samples(source)
    expected = [np.array([converted(v.item(), dtype) for v in x], dtype) for dtype in DTYPES]
    check(lambda x: [x.to(dtype) for dtype in DTYPES], [x], expected)


def test_constants_are_cast_as_run_time_values_are():
    cases = [(x, d) for x in FLOAT_SAMPLES for d in (*FLOATS, np.int8, np.uint64, np.bool_)]
    cases += [(x, dtype) for x in INTEGER_SAMPLES for dtype in FLOATS]
    expected = [np.array(converted(x, dtype), dtype) for x, dtype in cases]
    check(lambda: [hd.full((), x, dtype) for x, dtype in cases], [], expected)


def test_each_cast_in_a_chain_rounds(target):
    def f(i, x):
        return i.to(hd.float32).to(hd.bfloat16), x.to(hd.float16).to(hd.float32)

    i, x = np.array([2**30 + 2**22 + 1], np.int32), np.array([0.1], np.float32)
    check(f, [i, x], [np.array([2**30], bfloat16), x.astype(np.float16).astype(np.float32)])


def test_bitcast(target):
    def f(x, h):
        return x.bitcast(hd.int32), x.bitcast(hd.uint32).bitcast(hd.float32), h.bitcast(hd.bfloat16)

    x, h = np.array([1.5, -0.0, np.inf], np.float32), np.array([1, -2, 0.3], np.float16)
    check(f, [x, h], [x.view(np.int32), x, h.view(bfloat16)])


def test_promotion_between_tiles_is_that_of_pytorch():
    import torch

    names = [name_of(d) for d in DTYPES if name_of(d) not in ("uint16", "uint32", "uint64")]
    pairs = [(x, y) for x in names for y in names]
    promoted = [torch.promote_types(getattr(torch, x), getattr(torch, y)) for x, y in pairs]
    expected = [np.ones(1, hd.dtype(dtype).numpy) for dtype in promoted]
    check(lambda: [hd.full(1, 1, x) * hd.full(1, 1, y) for x, y in pairs], [], expected)


def test_wide_unsigned_types_promote_as_in_numpy():
    pairs = [(np.uint16, np.int8), (np.uint32, np.int32), (np.uint32, np.int64)]
    pairs += [(np.uint64, np.uint8)]
    expected = [np.ones(1, np.promote_types(x, y)) for x, y in pairs]
    check(lambda: [hd.full(1, 1, x) * hd.full(1, 1, y) for x, y in pairs], [], expected)


def test_dtype_accepts_names_and_foreign_types():
    assert hd.dtype("bfloat16") is hd.dtype(ml_dtypes.bfloat16) is hd.bfloat16
    assert hd.dtype(np.dtype("u2")) is hd.uint16
    assert (hd.dtype(bool), hd.dtype(int), hd.dtype(float)) == (hd.bool_, hd.int64, hd.float64)
    for unknown in ("float33", np.complex64, np.dtype(">f4"), None):
        with pytest.raises(hd.Error, match="not a supported dtype"):
            hd.dtype(unknown)
