"""Making, indexing and rearranging tiles."""

import numpy as np
import pytest
from support import bfloat16, check, check_like_numpy, counting

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


def test_making_tiles():
    def f(n):
        ranges = hd.arange(5), hd.arange(2, 9, 3), hd.arange(3, -3, -2)
        filled = hd.full((2, 3), n, hd.int8), hd.full(3, 0.5), hd.full((2, 4), hd.arange(4))
        return *ranges, *filled, hd.zeros((3, 1), hd.bfloat16), hd.zeros((), hd.bool_)

    expected = [np.arange(5), np.arange(2, 9, 3), np.arange(3, -3, -2), np.full((2, 3), 7, np.int8)]
    expected += [np.full(3, 0.5, np.float32), np.full((2, 4), np.arange(4))]
    check(f, [7], [*expected, np.zeros((3, 1), bfloat16), False])


@pytest.mark.parametrize("shape", [(5, 7), (16, 32), (33, 20)], ids=str)
def test_static_subscripts(shape):
    def f(x):
        picks = x[1], x[-1], x[:, 2], x[2, -3], x[..., 0], x[None, 1:4, None, 0]
        return *picks, x[1:], x[:-2, 3:], x[::2], x[:, 1::2], x[::-1, ::-3], x[3:999, :1]

    check_like_numpy(f, counting(*shape))


@pytest.mark.parametrize("shape", [(3, 10), (16, 8), (24, 36)], ids=str)
def test_reshape_and_transpose(shape):
    def f(x):
        rows, columns = x.shape
        pairs = x.reshape(rows, -1, 2)
        swapped = x.reshape((columns, rows))
        return x.T, pairs[..., 1], pairs.T[0], swapped, swapped + x.T, x.T.reshape(x.shape)

    check_like_numpy(f, counting(*shape, dtype=np.float16))


def test_three_dimensions():
    x = counting(3, 4, 5, dtype=np.int8)
    expected = [x.transpose(1, 2, 0), x.transpose(0, 2, 1), x.reshape(-1), x[1:, :, None, 2]]
    check(
        lambda x: (x.permute(1, 2, 0), x.permute((0, -1, 1)), x.reshape(-1), x[1:, :, None, 2]),
        [x],
        expected,
    )


def test_broadcasting():
    def f(x, row, one):
        outer = row[:, None] * row
        return x + row, x * x[:, :1], outer, x[:, None, :] - x[None], x + one, one + row[0], x > row

    check_like_numpy(f, counting(6, 11), counting(11) * 3, counting(1, 1))


@pytest.mark.parametrize("i", [0, 4, 5, -1, 2**32])
def test_a_run_time_index_outside_the_tile_gives_zero(i):
    x = counting(5, 5, dtype=np.float32)
    picked = [x[i], x[:, i], x[i, i], x[i, 1::2]] if 0 <= i < 5 else None
    zeros = [np.zeros(shape, np.float32) for shape in (5, 5, (), 2)]
    check(lambda x, i: (x[i], x[:, i], x[i, i], x[i, 1::2]), [x, i], picked or zeros)


def test_indexing_by_tiles():
    def f(x, i):
        return x[i], x[:, i], x[i, i], x[i[:, None], i], x[-1, i]

    check_like_numpy(f, counting(6, 9), np.array([5, 0, 0, 3], np.int32))


def test_concat_and_stack():
    def joined(xp, x, y):
        rows = xp.concat([x, y, x]), xp.concat((x, y[:, :3]), axis=-1), xp.concat([x])
        return *rows, xp.stack([x, y]), xp.stack([x, y], axis=2), xp.stack([x[0, 0], y[1, 1]])

    x, y = counting(4, 6, dtype=np.int16), -counting(4, 6)
    check(lambda x, y: joined(hd, x, y), [x, y], joined(np, x, y))


def test_unpacking_and_length():
    def f(x):
        first, *middle, last = x
        return first, middle[0], last, len(x), x.ndim, x.size

    check_like_numpy(f, counting(3, 4))
