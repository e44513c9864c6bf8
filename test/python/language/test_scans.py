"""Running sums, and scans and reductions with the user's own function."""

import operator
from typing import NamedTuple

import numpy as np
import pytest
from support import bfloat16, check, is_float, name_of, small_integers

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


def compose(first, second):
    """Of two maps x -> a * x + b. It is associative, also when it wraps, but does not commute."""
    (a, b), (c, d) = first, second
    return a * c, b * c + d


def affine_maps(shape):
    a, b = np.random.default_rng(0).integers(0, 2**32, (2, *shape), np.uint32)
    return a | 1, b


def running(maps, axis):
    """`compose` applied one element at a time."""
    a, b = (np.moveaxis(x, axis, 0)[..., None].copy() for x in maps)
    for i in range(1, len(a)):
        a[i], b[i] = compose((a[i - 1], b[i - 1]), (a[i], b[i]))
    return [np.moveaxis(x[..., 0], 0, axis) for x in (a, b)]


@pytest.mark.parametrize(
    "dtype", [np.bool_, np.int8, np.uint8, np.int64, bfloat16, np.float64], ids=name_of
)
def test_cumsum_widens_as_sum_does(dtype):
    x = (small_integers((3, 37), np.int8) * 41).astype(dtype)
    wide = dtype if x.itemsize >= 4 else np.float32 if is_float(dtype) else np.int32
    check(lambda x: [x.cumsum(1)], [x], [np.cumsum(x.astype(wide), 1, wide)])


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (64, 16), (3, 5, 7)], ids=str)
def test_cumsum_axes(shape):
    def f(x):
        return hd.cumsum(x), hd.cumsum(x, axis=0), hd.cumsum(x, -1), hd.cumsum(x, 1, reverse=True)

    x = small_integers(shape, np.float32) + 0.5
    backward = np.flip(np.flip(x, 1).cumsum(1), 1)
    check(f, [x], [x.cumsum(), x.cumsum(0), x.cumsum(-1), backward])


def test_cumsum_is_not_touched_by_later_elements():
    x = np.array([-0.0, -0.0, 1, 2, 1e30, np.inf, 3, -np.inf, 4], np.float32)
    with np.errstate(invalid="ignore"):
        check(lambda x: [hd.cumsum(x)], [x], [x.cumsum()])


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((1,), 0), ((13,), 0), ((600,), -1), ((4, 32), 1), ((21, 10), 0), ((2, 6, 3), 1)],
    ids=str,
)
def test_a_function_that_does_not_commute(shape, axis):
    def f(*maps):
        backward = hd.scan(maps, compose, axis, reverse=True)
        return *hd.scan(maps, compose, axis), *backward, *hd.reduce(maps, compose, axis)

    maps = affine_maps(shape)
    forward = running(maps, axis)
    backward = [np.flip(x, axis) for x in running([np.flip(x, axis) for x in maps], axis)]
    check(f, maps, [*forward, *backward, *(x.take(-1, axis) for x in forward)])


def test_several_axes_are_joined_in_row_major_order():
    def f(*maps):
        outer = hd.reduce(maps, compose, axis=(2, 0), keepdims=True)
        return hd.scan(maps, compose)[1], hd.reduce(maps, compose)[1], outer[1]

    maps = affine_maps((3, 2, 5))
    flat = running([x.ravel() for x in maps], 0)[1]
    outer = running([x.transpose(1, 0, 2).reshape(2, 15) for x in maps], 1)[1][:, -1]
    check(f, maps, [flat, flat[-1], outer.reshape(1, 2, 1)])


def test_any_callable_combines():
    def f(x):
        return (
            hd.scan(x, hd.maximum, 1),
            hd.scan(x, min, 0),
            hd.scan(x | 1, operator.mul, axis=1),
            hd.reduce(x, lambda a, b: a ^ b, 1),
            hd.reduce(x > 100, operator.or_, 0),
            hd.reduce(x[0, 0], max),
        )

    x = np.random.default_rng(0).integers(-128, 128, (5, 11)).astype(np.int8)
    scans = np.maximum.accumulate(x, 1), np.minimum.accumulate(x), np.cumprod(x | 1, 1, np.int8)
    check(f, [x], [*scans, np.bitwise_xor.reduce(x, 1), (x > 100).any(0), x[0, 0]])


@pytest.mark.parametrize("dtype", [np.float16, np.float64], ids=name_of)
def test_a_reduction_keeps_every_bit(dtype):
    def f(x):
        return hd.reduce(x, lambda a, b: a, 1), hd.reduce(x, lambda a, b: b, 1)

    x = np.array([[-0.0, 1, np.nan], [-np.inf, np.nan, -0.0], [np.nan, 1, -2.5]], dtype)
    check(f, [x], [x[:, 0], x[:, -1]])


def test_tuples_mix_dtypes_broadcast_and_may_be_passed_flat():
    def last_largest(value, index, other, other_index):
        return max(value, other), hd.where(other >= value, other_index, index)

    x = small_integers((6, 19), np.float32)
    expected = [x.max(1), 18 - x[:, ::-1].argmax(1)]
    check(lambda x: hd.reduce((x, hd.arange(19)), last_largest, axis=1), [x], expected)


def test_a_named_tuple_stays_one():
    class Segment(NamedTuple):
        total: object
        starts: object

    def join(a, b):
        return Segment(hd.where(b.starts, b.total, a.total + b.total), a.starts | b.starts)

    x = small_integers(40, np.int32)
    starts = np.isin(np.arange(40), [0, 3, 4, 16, 33])
    expected = np.concatenate([part.cumsum() for part in np.split(x, [3, 4, 16, 33])])
    check(lambda *xs: [hd.scan(Segment(*xs), join).total], [x, starts], [expected.astype(np.int32)])


def test_compaction_carries_a_count_through_a_loop():
    @hd.kernel
    def keep_positive(x, out):
        kept = 0
        for start in range(0, len(x), 96):
            tile = x.load(start, 96)
            places = kept + hd.cumsum(tile > 0)
            out.scatter(places - 1, tile, mask=tile > 0)
            kept = places[-1]

    x = np.random.default_rng(0).standard_normal(250).astype(np.float32)
    out = np.zeros((x > 0).sum(), np.float32)
    keep_positive[1](x, out)
    np.testing.assert_array_equal(out, x[x > 0])
