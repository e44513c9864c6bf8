"""Operators, indexing and the `hd.` functions on traced tensors, and how views alias."""

import numpy as np
import pytest
from graph_support import assert_close, check_like_numpy
from support import assert_same, bfloat16, counting, normal

import heddle as hd


def test_operators_and_reductions(target):
    def f(x, y, n):
        z = (2 - x * y / 3) ** 2 - abs(-y) // 0.25 + (n % 3 << 1) * ((x > 0) & ~(y >= 1))
        return z @ x.T, z.sum(0), z.mean(), z.max(1, keepdims=True)

    check_like_numpy(f, normal(5, 7), normal(7), counting(5, 1) - 3)


def test_results_have_the_types_that_kernels_give():
    @hd.graph
    def f(half, small, scale, count):
        chosen = hd.where(small > 1, 0.1, 0.0)
        return (
            [half * scale, half + small, half * chosen, hd.sum(half), half @ half],
            [small + 1, small + count, small / 2, hd.sum(small), small < count, hd.exp(small)],
        )

    half, small = np.arange(4).astype(bfloat16), np.array([0, 1, 2, 127], np.int8)
    floats, integers = f(half, small, 0.1, 1000)
    assert [x.dtype.name for x in floats] == ["bfloat16"] * 3 + ["float32"] * 2
    names = ["int8", "int64", "float32", "int32", "bool", "float32"]
    assert [x.dtype.name for x in integers] == names
    assert_same(floats[0], (half.astype(np.float32) * np.float32(0.1)).astype(bfloat16))
    assert integers[0][-1] == -128


def test_products_of_vectors_batches_and_integers():
    def f(a, b, v, i):
        return a @ b, v @ b, a @ v, v @ v, a @ b[0], i @ i.T

    check_like_numpy(f, normal(2, 1, 3, 4), normal(3, 4, 5), normal(4), counting(2, 3))


SUBSCRIPTS = np.s_[
    1, -1, (1, 2, 3), 1:, ::-1, (..., None), (None, slice(2, 0, -1), -2), 5:, -9:9:2
]  # fmt: skip


def test_indexing(target):
    def f(x, i, j):
        x = x + 1
        picks = (
            x[i],
            x[:, j],
            x[i, :, j],
            x[0, :, j],
            x[i[:, None], j],
            x[..., [0, -1]],
            x[1:, i, 0],
        )
        return [x[each] * 2 for each in SUBSCRIPTS], picks

    check_like_numpy(f, normal(3, 4, 5), np.array([2, -1]), np.array([0, 3], np.uint8))


def test_an_index_outside_fails_as_an_assert():
    with pytest.raises(hd.KernelError):
        hd.graph(lambda x, i: x[i])(normal(3), np.array([3]))


def test_making_and_joining():
    @hd.graph
    def f(x):
        columns = hd.concat([x[:, i : i + 1] * i for i in range(11)], 1)
        ramp = hd.full((2, 3), hd.arange(7, 1, -2), hd.float32)
        return columns, hd.stack([x, hd.zeros(x.shape) - 1], -1), ramp, hd.stack([x[0, 0], 2, 0.5])

    x = normal(2, 11)
    stacked = np.stack([x, np.full_like(x, -1)], -1)
    assert_close(
        f(x), (x * np.arange(11), stacked, np.array([[7, 5, 3]] * 2), np.array([x[0, 0], 2, 0.5]))
    )


def test_random_is_that_of_kernels():
    @hd.kernel
    def fill(out, seed):
        out.store(0, hd.random(seed, hd.arange(16)))

    expected = np.empty(16, np.float32)
    fill[1](expected, 7)
    assert_same(hd.graph(lambda seed: hd.random(seed, hd.arange(16)))(7), expected)


def test_extremes_pick_nan_and_the_first_of_ties():
    x = np.array([[3, 7, 7], [1, np.nan, 9]], np.float32)
    found = hd.graph(lambda x: (x.argmax(1), x.argmin(), hd.any(x > 8, 1), hd.all(x > 2, 1)))(x)
    assert [each.tolist() for each in found] == [[1, 1], 4, [False, True], [True, False]]


def test_an_extreme_of_narrow_floats_may_be_infinite():
    x = np.array([[1, np.inf], [2, 3]]).astype(hd.float8_e5m2.numpy)
    assert_close(hd.graph(lambda x: (x.max(), x.min(1)))(x), (np.inf, np.array([1, 2])))


@pytest.mark.parametrize("width", [9, 5000])
def test_sorts_of_any_length(width):
    x = np.round(normal(2, width) * 8)
    x[0, 3], x[1, :2] = np.nan, (0.0, -0.0)
    order, (values, best) = hd.graph(lambda x: (hd.argsort(x), hd.topk(x, 4)))(x)
    assert_same(order, np.argsort(x, kind="stable"))
    expected = np.argsort(-np.nan_to_num(x, nan=99), kind="stable")[:, :4]
    assert_same(best, expected)
    assert_same(values, np.take_along_axis(x, expected, 1))


def test_scans_carry_across_tiles():
    def recur(a, b, c, d):
        return a * c, b * c + d

    @hd.graph
    def f(x, decay):
        return (
            hd.cumsum(x, 0, reverse=True),
            hd.scan((decay, x), recur, 0)[1],
            hd.reduce(x, hd.maximum),
        )

    x, decay = normal(1100, 2, dtype=np.float64), np.full((1100, 1), 0.5)
    states = x.copy()
    for i in range(1, len(x)):
        states[i] += 0.5 * states[i - 1]
    assert_close(f(x, decay), (np.cumsum(x[::-1], 0)[::-1], states, x.max()))


def test_updates_are_seen_through_every_view(target):
    def f(x, y, i):
        row, flat = x[1], x.reshape(-1)
        x[:, ::2] += y
        before = row * 1
        flat[5:7] = 0
        x.T[::-1][0] *= 2
        x[i, 1] = y[:2]
        x[x > 1] = 1
        x[0, 0], x[0, 1] = x[0, 1], x[0, 0]
        x[1:] = x[:-1]
        # This reshape is a copy.
        x.T.reshape(-1)[...] = 9
        return before, row + 0

    check_like_numpy(f, normal(3, 5), normal(3), np.array([2, 0]))


def test_an_update_leaves_the_gaps_of_a_strided_argument():
    whole = counting(4, 6)
    expected = whole.copy()
    expected[::-2, 1:4] *= 2

    @hd.graph
    def double(x):
        x[...] = x * 2

    assert double(whole[::-2, 1:4]) is None
    assert_same(whole, expected)


def test_results_alias_as_they_do_in_numpy():
    def f(x):
        x += 1
        y = x * 2
        return x, x.T[::-1, 1], y, y[1:].T, y, x.copy()

    x = counting(3, 4)
    check_like_numpy(f, x)
    same, view, y, part, again, copied = hd.graph(f)(x)
    assert same is x and again is y
    assert np.shares_memory(view, x) and np.shares_memory(part, y)
    assert not np.shares_memory(copied, x)


def test_an_array_that_is_passed_twice_sees_its_own_update():
    @hd.graph
    def f(x, y):
        x += 1
        return y * 2

    x = counting(3)
    assert f(x, x).tolist() == [4, 6, 8]
    assert f(x, counting(3)).tolist() == [2, 4, 6]
    with pytest.raises(hd.LaunchError, match=r"overlap|shares"):
        f(x, x[::-1])


def test_tensors_without_elements():
    check_like_numpy(
        lambda x, w: (x @ w, w @ x, x.sum(0), x.reshape(-1) + 1), normal(0, 3), normal(3, 0)
    )
