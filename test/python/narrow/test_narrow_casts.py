"""Conversions to and from the narrow types."""

import bisect
import functools
import itertools
import math

import numpy as np
import pytest
import support
from narrow_types import FLOATS, INTEGERS, NARROW, array, check, levels
from support import assert_same, name_of

import heddle as hd
from heddle._frontend.operations.casts import cast_number

E8M0 = hd.float8_e8m0fnu


def rounded(x, dtype):
    """The rule for one Python number. Every midpoint is a float64, so comparisons are exact."""
    if math.isnan(x) or (dtype is E8M0 and x < 0):
        return math.nan if np.isnan(levels(dtype)).any() else 0.0
    at = bisect.bisect_left(boundaries(dtype), x, key=lambda boundary: boundary[2])
    low, middle, high, is_low_even = boundaries(dtype)[min(at, len(boundaries(dtype)) - 1)]
    goes_down = x < middle or (x == middle and is_low_even and dtype is not E8M0)
    if nearest := low if goes_down else high:
        return nearest
    return math.copysign(0, x) if (levels(dtype) == 0).sum() == 2 else 0.0


@functools.cache
def boundaries(dtype):
    """Each two neighbouring values with their midpoint, and whether the lower has the even code."""
    codes = {x: code for code, x in enumerate(levels(dtype).tolist()) if math.isfinite(x)}
    rising = sorted(codes)
    pairs = itertools.pairwise(rising)
    return [(low, (low + high) / 2, high, codes[low] % 2 == 0) for low, high in pairs]


@functools.cache
def around_boundaries(source, dtype):
    """The values of `source` at and beside each boundary and each code, and what they become."""
    points = np.array([x for boundary in boundaries(dtype) for x in boundary[1:3]])
    extremes = [0.0, -0.0, math.inf, -math.inf, math.nan, 1e-300, -1e-300, 1e300, -1e300, -1.0]
    with np.errstate(all="ignore"):
        nearest = np.concatenate([points, extremes]).astype(source)
        bits = nearest.view(f"u{nearest.itemsize}")
        x = np.unique(np.concatenate([bits - 1, bits, bits + 1])).view(source)
        return x, np.array([rounded(value, dtype) for value in x.astype(np.float64).tolist()])


def truncated(values, dtype):
    low = -(2 ** (dtype.bits - 1)) if dtype.kind == "int" else 0
    return np.trunc(np.clip(np.nan_to_num(values), low, low + 2**dtype.bits - 1))


def wrapped(values, dtype):
    return levels(dtype)[np.asarray(values).astype(np.uint8) % 2**dtype.bits]


def from_codes(codes, dtype):
    return codes.to(f"uint{dtype.bits}").bitcast(dtype)


@pytest.mark.parametrize(
    "wide", [hd.float16, hd.bfloat16, hd.float32, hd.float64, hd.int16, hd.bool_], ids=str
)
def test_every_code(target, wide):
    expected = []
    for dtype in NARROW:
        exact = np.resize(levels(dtype), 256)
        with np.errstate(all="ignore"):
            near = exact.astype(np.float32).astype(wide.numpy)
        expected.append((wide, truncated(exact, wide) if wide.kind == "int" else near))
    codes = np.arange(256, dtype=np.uint8)
    check(lambda codes: [from_codes(codes, t).to(wide) for t in NARROW], [codes], expected)


@hd.kernel
def encode_rows(x, codes):
    start = hd.block_id(0) * 128
    for row, dtype in enumerate(FLOATS):
        codes[row].store(start, x[row].load(start, 128).to(dtype).bitcast(f"uint{dtype.bits}"))


def check_encoding(rows):
    """`rows` has the inputs and the right results for each narrow float."""
    x = np.zeros((len(rows), max(len(inputs) for inputs, _ in rows)), rows[0][0].dtype)
    for row, (inputs, _) in zip(x, rows, strict=True):
        row[: len(inputs)] = inputs
    codes = np.zeros(x.shape, np.uint8)
    encode_rows[hd.cdiv(x.shape[1], 128)](x, codes)
    for dtype, found, (inputs, expected) in zip(FLOATS, codes, rows, strict=True):
        assert_same(levels(dtype)[found[: len(inputs)]], np.asarray(expected), str(dtype))


@pytest.mark.parametrize("source", support.FLOATS, ids=name_of)
def test_floats_round_once_at_every_boundary(target, source):
    check_encoding([around_boundaries(source, dtype) for dtype in FLOATS])


@pytest.mark.parametrize("dtype", [t for t in FLOATS if t is not hd.nf4], ids=str)
def test_the_rule_is_that_of_ml_dtypes_where_nothing_saturates(dtype):
    x, expected = around_boundaries(np.float32, dtype)
    inside = (boundaries(dtype)[0][0] <= x) & (x <= boundaries(dtype)[-1][2])
    if dtype is E8M0:
        inside &= x >= 2.0**-126  # Its releases disagree on subnormal inputs.
    assert_same(x[inside].astype(dtype.numpy).astype(np.float64), expected[inside])


@pytest.mark.parametrize("source", [np.int8, np.int32, np.int64, np.uint64], ids=name_of)
def test_integers_round_once(target, source):
    info, rows = np.iinfo(source), []
    for dtype in FLOATS:
        near = {int(middle) + step for _, middle, _, _ in boundaries(dtype) for step in (-1, 0, 1)}
        x = sorted(n for n in {info.min, info.max, -1, *near} if info.min <= n <= info.max)
        rows.append((np.array(x, source), [rounded(n, dtype) for n in x]))
    check_encoding(rows)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_constants_round_as_run_time_values_do(dtype):
    x, expected = around_boundaries(np.float64, dtype)
    assert_same(np.array([cast_number(value, dtype) for value in x.tolist()]), expected)


def test_constants_in_a_kernel():
    numbers = [0, -0.0, 0.3, -2.5, 3 * 2**70 - 1, 1e-30, math.inf, math.nan, True]
    cases = [(x, dtype, rounded(x, dtype)) for x in numbers for dtype in FLOATS]
    cases += [(-9.5, hd.int3, -4), (2.9, hd.uint2, 2), (-8, hd.int4, -8), (True, hd.int1, -1)]
    check(lambda: [hd.full((), x, t) for x, t, _ in cases], [], [case[1:] for case in cases])
    check(
        lambda: [hd.zeros(2, t) for t in (hd.nf4, hd.int3)],
        [],
        [(hd.nf4, [0, 0]), (hd.int3, [0, 0])],
    )


@pytest.mark.parametrize("source", [np.float16, np.float64], ids=name_of)
def test_floats_truncate_and_saturate_to_integers(target, source):
    whole = np.arange(-66, 130).astype(source)
    beside = [np.nextafter(whole, source(toward)) for toward in (-np.inf, np.inf)]
    x = np.concatenate([whole, *beside, np.array([np.nan, np.inf, -np.inf, 6e4], source)])
    expected = [(dtype, truncated(x.astype(np.float64), dtype)) for dtype in INTEGERS]
    check(lambda x: [x.to(dtype) for dtype in INTEGERS], [x], expected)


def test_integers_wrap(target):
    x = np.array([*range(-130, 130), 2**63 - 1, -(2**63), 2**40 + 5])
    expected = [(dtype, wrapped(x, dtype)) for dtype in INTEGERS]
    check(lambda x: [x.to(dtype) for dtype in INTEGERS], [x], expected)


def test_between_narrow_types(target):
    types = [hd.int3, hd.uint7, hd.float8_e5m2, E8M0, hd.float4_e2m1fn, hd.nf4]
    expected = []
    for source in types:
        values = np.resize(levels(source), 256)
        for dtype in types:
            if dtype is source:
                result = values
            elif dtype.kind == "float":
                result = [rounded(x, dtype) for x in values.tolist()]
            elif source.kind == "float":
                result = truncated(values, dtype)
            else:
                result = wrapped(values.astype(int), dtype)
            expected.append((dtype, result))
    codes = np.arange(256, dtype=np.uint8)
    check(lambda c: [from_codes(c, s).to(t) for s in types for t in types], [codes], expected)


def test_from_bool():
    expected = [(hd.int1, [0, -1]), (hd.uint1, [0, 1]), (hd.nf4, [0, 1]), (E8M0, [2.0**-127, 1])]
    check(lambda x: [x.to(t) for t, _ in expected], [np.array([False, True])], expected)


def test_a_tie_goes_to_even_and_an_overflow_saturates(target):
    def f(h, x):
        return h.to(hd.float8_e5m2), x.to(hd.float8_e4m3fn), x[0].to(hd.float8_e4m3fn)

    expected = [(hd.float8_e5m2, [8]), (hd.float8_e4m3fn, [448]), (hd.float8_e4m3fn, 448)]
    check(f, [np.array([9], np.float16), np.array([1000], np.float32)], expected)


def test_int8_wraps_and_smaller_types_do_not(target):
    def f(byte, small):
        return (byte << 1).to(hd.int32), small << 1

    inputs = [np.array([100], np.int8), array([50], hd.int7)]
    check(f, inputs, [(hd.int32, [-56]), (hd.int32, [100])])


def test_bitcast():
    def f(x, y):
        return x.bitcast(hd.uint4), x.bitcast(hd.float4_e2m1fn), y.bitcast(hd.int8)

    inputs = [array([-1, 2, -8], hd.int4), array([1, -448], hd.float8_e4m3fn)]
    expected = [(hd.uint4, [15, 2, 8]), (hd.float4_e2m1fn, [-6, 1, -0.0]), (hd.int8, [0x38, -2])]
    check(f, inputs, expected)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: [x.bitcast(hd.int8)], "cannot bitcast int4 to int8"),
        (lambda x: [x.to(hd.uint1).bitcast(hd.bool_)], "cannot bitcast uint1 to bool"),
        (lambda x: [hd.full(1, 8, x.dtype)], "8 does not fit in int4, which holds -8 to 7"),
        (lambda x: [hd.where(x > 0, x, -9)], "-9 does not fit in int4"),
    ],
)
def test_errors(f, message):
    with pytest.raises(hd.CompileError, match=message):
        check(f, [array([1], hd.int4)], [(hd.int4, [1])])
