"""Reductions along axes."""

import numpy as np
import pytest
from support import DTYPES, check, is_float, name_of, small_integers

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


def test_padding_takes_no_part():
    def f(x):
        return hd.sum(hd.arange(48) + 1), hd.max(-x), hd.min(x), hd.all(x > 0), hd.mean(x)

    x = np.arange(1, 49, dtype=np.float32)
    check(f, [x], [1176, np.float32(-1), np.float32(1), True, np.float32(24.5)])


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_result_types(dtype):
    def f(x):
        return hd.sum(x, 1), hd.mean(x, 0), hd.max(x, 1), x.min(), hd.any(x, 0), hd.all(x, 1)

    x = small_integers((4, 37), dtype)
    if np.dtype(dtype).kind == "u":
        x[1] = 2 ** (8 * x.itemsize - 1)
    wide = dtype if x.itemsize >= 4 else np.float32 if is_float(dtype) else np.int32
    mean = x.astype(np.float64 if dtype is np.float64 else np.float32).mean(0)
    expected = [x.astype(wide).sum(1, wide), mean, x.max(1), x.min()]
    check(f, [x], [*expected, (x != 0).any(0), (x != 0).all(1)])


@pytest.mark.parametrize("shape", [(1, 1), (3, 129), (65, 31), (128, 64), (5, 6, 7)], ids=str)
def test_axes(shape):
    def reduced(xp, x):
        kept = xp.sum(x, axis=0, keepdims=True), x - xp.max(x, axis=-1, keepdims=True)
        return xp.sum(x), xp.sum(x, 1), xp.min(x, (0, -1)), xp.max(x, keepdims=True), *kept

    x = np.random.default_rng(0).integers(-999, 999, shape).astype(np.float32)
    check(lambda x: reduced(hd, x), [x], reduced(np, x))


def test_nan_is_passed_on():
    def f(x):
        return hd.max(x, 1), hd.min(x, 1), hd.sum(x, 1), hd.any(x, 1), max(x[0, 0], 5.0)

    x = np.zeros((4, 70), np.float32)
    x[0, 0] = x[1, 69] = np.nan
    x[2] = -np.inf
    check(f, [x], [x.max(1), x.min(1), x.sum(1), x.any(1), np.float32(np.nan)])


def test_narrow_sums_do_not_overflow():
    halves, bytes_ = np.full(300, 60000, np.float16), np.full(300, 127, np.int8)
    expected = [np.float32(60000 * 300), np.int32(127 * 300), np.int32(300)]
    check(lambda h, b: (hd.sum(h), hd.sum(b), hd.sum(b > 0)), [halves, bytes_], expected)
