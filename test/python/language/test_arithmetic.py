"""Operators and promotion."""

import math
from fractions import Fraction

import numpy as np
import pytest
from support import FLOATS, INTEGERS, bfloat16, check, check_like_numpy, name_of

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


def edges(dtype):
    info = np.iinfo(dtype)
    values = [0, 1, 2, 5, 7, 36, info.bits - 1, info.bits, 100, info.max - 1, info.max]
    return np.array(values + ([-1, -2, -7, -36, info.min] if info.min else []), dtype)


def exactly(f, x, y):
    """`f` on Python's unbounded integers, wrapped to the dtype of `x`."""
    bits = 8 * x.itemsize
    wide = np.frompyfunc(lambda i, j: f(int(i), int(j), bits) % 2**bits, 2, 1)(x, y)
    return wide.astype(f"u{x.itemsize}").view(x.dtype)


DIVISIONS = [
    lambda i, j, _: i // j if j else 0,
    lambda i, j, _: i % j if j else 0,
    lambda i, j, _: math.ceil(Fraction(i, j)) if j else 0,
]
SHIFTS = [
    lambda i, j, bits: i << j if 0 <= j < bits else 0,
    lambda i, j, bits: i >> (j if 0 <= j < bits else bits),
]


def integer_power(i, j, bits):
    return pow(i, j, 2**bits) if j >= 0 else i ** (j % 2) if abs(i) == 1 else 0


@pytest.mark.parametrize("dtype", INTEGERS, ids=name_of)
def test_integer_operators_are_defined_for_every_pair(dtype):
    def plain(x, y):
        comparisons = x < y, x <= y, x > y, x >= y, x == y, x != y
        return x + y, x - y, x * y, x & y, x | y, x ^ y, -x, ~x, abs(x), *comparisons

    def f(x, y):
        special = x // y, x % y, hd.cdiv(x, y), x << y, x >> y, x**y
        return *plain(x, y), hd.maximum(x, y), min(x, y), *special

    x, y = (v.copy() for v in np.meshgrid(edges(dtype), edges(dtype)))
    special = [exactly(op, x, y) for op in (*DIVISIONS, *SHIFTS, integer_power)]
    check(f, [x, y], [*plain(x, y), np.maximum(x, y), np.minimum(x, y), *special])


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint32], ids=name_of)
def test_constant_divisors_shifts_and_powers(dtype):
    x = edges(dtype)
    constants = (0, 1, 3, 8, 64, int(x.max()))
    constants += (-1, -4, -5, int(x.min())) if x.min() else (2**31,)

    def f(x):
        divided = [r for c in constants for r in (x // c, x % c, hd.cdiv(x, c), x << c, x >> c)]
        return [*divided, x**0, x**1, x**5]

    expected = [exactly(op, x, c) for c in constants for op in (*DIVISIONS, *SHIFTS)]
    check(f, [x], expected + [exactly(integer_power, x, c) for c in (0, 1, 5)])


def test_division_floors_on_constants_and_at_run_time():
    def f(a, b, c):
        known = -7 // 2, -7 % 2, hd.cdiv(-36, 5), 7 // 0, 7 % 0, -8 >> -1, 1 / 0
        return *known, a // b, a % b, hd.cdiv(c, 5), a // 2, a % 2, *divmod(c, a), a / b

    check(f, [-7, 2, -36], [-4, 1, -7, 0, 0, -1, np.inf, -4, 1, -7, -4, 1, 5, -1, -3.5])


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_float_operators_round_once(dtype):
    def plain(x, y):
        comparisons = x < y, x <= y, x > y, x >= y, x == y, x != y
        return x + y, x - y, x * y, x / y, x // y, x % y, -x, abs(x), *comparisons

    def f(x, y):
        rounded = hd.floor(x), hd.ceil(x), hd.round(x), hd.sqrt(x), x**2
        return *plain(x, y), *rounded, hd.isnan(x), hd.maximum(x, y + 0), hd.minimum(x + 0, y + 0)

    tiny = {np.float16: 6e-8, np.float64: 5e-324}.get(dtype, 1e-39)
    values = [0.0, -0.0, 1, -1, 0.1, 2.5, -3.5, 7, -1e3, 6e4, tiny, np.inf, -np.inf, np.nan]
    x, y = (v.copy() for v in np.meshgrid(*[np.array(values, dtype)] * 2))
    a, b = (v.astype(np.float64 if dtype is np.float64 else np.float32) for v in (x, y))
    with np.errstate(all="ignore"):
        expected = [*plain(a, b), np.floor(a), np.ceil(a), np.rint(a), np.sqrt(a), a * a]
        largest = np.where(a == b, b + 0, np.maximum(a, b + 0))
        expected += [np.isnan(a), largest, np.minimum(a + 0, b + 0)]
        check(f, [x, y], [v if v.dtype == bool else v.astype(dtype) for v in expected])


def test_bool_operators():
    def f(x, y):
        return x & y, x | y, x ^ y, ~x, x + y, x * y, x == y, x < y, x + 1, x & True

    check_like_numpy(f, np.array([False, False, True, True]), np.array([False, True, False, True]))


def test_python_floats_are_not_rounded_to_the_tile():
    def f(x, wide, s):
        return x * 0.1, x * s, x + 1e5 - 1e5, x / 70000, x > 0.1, wide * s, s * s, x * (s / 3)

    x = np.array([0.1, 3, 1001, -77.7], np.float16)
    wide, single, tenth = x.astype(np.float64), x.astype(np.float32), np.float32(0.1)
    scaled = (single * tenth).astype(np.float16)
    expected = [scaled, scaled, np.full(4, np.inf, np.float16), (single / 70000).astype(np.float16)]
    expected += [single > tenth, wide * 0.1, 0.1 * 0.1, (single * (0.1 / 3)).astype(np.float16)]
    check(f, [x, wide, 0.1], expected)


def test_integers_and_tiles():
    def f(x, big, n):
        wrapped = (x << 1).to(hd.int32)
        python = n * 0.5, (n > 0) + (n > 1), n.to(hd.float32), int(n / 8), float(n)
        return x + 100, x + n, x / 2, x * 0.5, wrapped, big > -n, big + n, *python

    x, big = np.array([100, -3], np.int8), np.array([0, 2**64 - 1], np.uint64)
    halves = np.array([50, -1.5], np.float32)
    expected = [np.int8([-56, 97]), np.int64([400, 297]), halves, halves, np.int32([-56, -6])]
    expected += [[True, True], np.uint64([300, 299]), 150.0, 2, np.float32(300), 37, 300.0]
    check(f, [x, big, 300], expected)


def test_where():
    def f(c, x, n):
        bias = hd.where(c, 0.1, -math.inf)
        scalar = hd.where(n > 0, x, 7), hd.where(n < 0, 1, 2), hd.where(True, 1, 2.0)
        return hd.where(c, x, 0.5), x + bias, bias, hd.where(c[:, None], x, -x), *scalar

    c, x = np.array([True, False, True]), np.array([1, 2, 3], np.float16)
    bias = np.where(c, 0.1, -np.inf)
    expected = [np.where(c, x, 0.5), (x + bias.astype(np.float32)).astype(np.float16), bias]
    check(f, [c, x, 1], [*expected, np.where(c[:, None], x, -x), x, 2, 1.0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=name_of)
def test_a_product_is_fused_only_into_its_one_sum(dtype):
    def f(x, y, one):
        shared = x * y
        separate = shared - one, shared
        return x * y - one, one - x * y, x * y - y * x, hd.fma(x, y, -one), *separate

    step = np.finfo(dtype).eps
    x, y, one = (np.full(3, v, dtype) for v in (1 + step, 1 - step, 1))
    lost = -one * step * step
    check(f, [x, y, one], [lost, -lost, lost, lost, one - one, one])


def test_fma_of_narrow_floats_rounds_once():
    # The products lie halfway between two bfloat16s, and a tiny addend decides the direction.
    x, y = np.full(3, 1.5, bfloat16), np.full(3, 1 + 2**-7, bfloat16)
    z = np.array([2.0**-100, -(2.0**-100), 0], bfloat16)
    expected = np.array([1.5 + 2**-6, 1.5 + 2**-7, 1.5 + 2**-6], bfloat16)
    check(lambda x, y, z: (hd.fma(x, y, z), hd.fma(-x, y, -z)), [x, y, z], [expected, -expected])
