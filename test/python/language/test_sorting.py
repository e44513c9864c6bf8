"""Sorting, and finding the largest elements."""

import ml_dtypes
import numpy as np
import pytest
from support import DTYPES, check, is_float, name_of

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


def awkward(shape, dtype):
    """Many ties among the extremes of a type. Only the first row of floats has no NaN."""
    if is_float(dtype):
        info = ml_dtypes.finfo(dtype)
        sizes = [0, info.smallest_subnormal, 1, 1 + info.eps, info.max, np.inf, np.nan]
        pool = np.array([sign * float(size) for size in sizes for sign in (1, -1)], dtype)
        pool[-1] = -pool[-2]
    elif dtype is np.bool_:
        pool = np.array([False, True])
    else:
        info = np.iinfo(dtype)
        pool = np.array(
            [info.min, info.min + 1, 0, 1, info.max // 2, info.max - 1, info.max], dtype
        )
    rng = np.random.default_rng(0)
    x = rng.choice(pool, shape)
    if is_float(dtype):
        x[0] = rng.choice(pool[:-2], shape[1:])
    return x


def comparable(x):
    with np.errstate(invalid="ignore"):
        return x.astype(np.float64) if is_float(x.dtype) else x


def stable_order(x, axis=-1, descending=False):
    if not descending:
        return np.argsort(comparable(x), axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(stable_order(np.flip(x, axis), axis), axis)


def best(x, k, axis=-1, largest=True):
    indices = stable_order(x, axis, largest).take(range(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def test_ties_and_nan():
    def f(ties, nan, nans):
        return hd.argmax(ties), hd.argmax(nan), hd.argmin(nan), hd.topk(nans, 3).indices

    inputs = [np.array(x, np.float32) for x in ([3, 7, 7], [1, np.nan, 9], [np.nan] * 5)]
    check(f, inputs, [1, 1, 1, [0, 1, 2]])


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_every_dtype(dtype):
    def f(x):
        # The sum makes both zeros positive, since NumPy does not order them.
        ordered = hd.sort(x + 0.0 if x.dtype.kind == "float" else x)
        return x.argmax(1), x.argmin(1), ordered, hd.argsort(x), *hd.topk(x, 5)

    x = awkward((4, 13), dtype)
    wide = comparable(x)
    ordered = np.sort(wide + 0.0 if is_float(dtype) else wide).astype(dtype)
    check(f, [x], [wide.argmax(1), wide.argmin(1), ordered, stable_order(x), *best(x, 5)])


def test_zeros_keep_their_signs():
    def f(x):
        return hd.sort(x), hd.sort(x, descending=True), hd.topk(x, 3).values, hd.argmax(x)

    x = np.array([-0.0, 0.0, -1, -0.0], np.float32)
    expected = [-1, -0.0, -0.0, 0.0], [0.0, -0.0, -0.0, -1], [-0.0, 0.0, -0.0]
    check(f, [x], [*(np.array(values, np.float32) for values in expected), 0])


@pytest.mark.parametrize(
    ("shape", "axis", "k"),
    [((1,), 0, 1), ((2, 2), 1, 2), ((300,), 0, 50), ((8, 32), 1, 1), ((17, 6), 0, 16)],
    ids=str,
)
def test_shapes(shape, axis, k):
    def f(x):
        return hd.sort(x, axis, descending=True), *x.topk(k, axis=axis, largest=False)

    x = np.random.default_rng(0).integers(-99, 99, shape).astype(np.int16)
    check(f, [x], [np.flip(np.sort(x, axis), axis), *best(x, k, axis, largest=False)])


def test_axes():
    def f(xp, x):
        found = xp.argmax(x), xp.argmin(x, keepdims=True), xp.argmax(x, axis=1, keepdims=True)
        return *found, xp.argmin(x, -3), xp.sort(x, axis=None), xp.sort(x, 1), xp.argmax(x[0, 0, 0])

    x = np.random.default_rng(1).integers(-20, 20, (3, 5, 4)).astype(np.int32)
    check(lambda x: f(hd, x), [x], f(np, x))


def test_a_descending_order_is_stable_too():
    x = awkward((3, 21), np.float32)
    check(lambda x: [x.argsort(descending=True)], [x], [stable_order(x, descending=True)])


@pytest.mark.parametrize("k", [3, 16])
def test_topk_reaches_the_lowest_value_of_the_type(k):
    x = np.full((33, 2), -128, np.int8)
    x[20, 0] = x[0, 1] = 5
    check(lambda x: hd.topk(x, k, axis=0), [x], best(x, k, axis=0))


def test_routing_to_experts():
    @hd.kernel
    def route(tokens, gates, weights, experts):
        scores = hd.dot(tokens.load((0, 0), (64, 32)), gates.load((0, 0), (32, 24)))
        values, indices = hd.topk(scores, 2)
        weights.store((0, 0), values)
        experts.store((0, 0), indices)

    rng = np.random.default_rng(0)
    tokens, gates = (rng.integers(-4, 5, s).astype(np.float16) for s in ((50, 32), (32, 24)))
    weights, experts = np.zeros((50, 2), np.float32), np.zeros((50, 2), np.int32)
    route[1](tokens, gates, weights, experts)
    np.testing.assert_array_equal((weights, experts), best(tokens @ gates, 2))
