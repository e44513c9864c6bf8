"""Tiles that must move between threads: results that no choice of layout may change."""

import numpy as np
import pytest
from support import (
    Guarded,
    assert_same,
    bfloat16,
    counting,
    most_warps,
    name_of,
    small_integers,
    window,
)

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


@hd.kernel
def _apply(inputs, out, f: hd.Const, shapes: hd.Const, dtype: hd.Const):
    tiles = [
        inputs[(i,) + (0,) * (inputs.ndim - 1 - len(shape))].load((0,) * len(shape), shape)
        for i, shape in enumerate(shapes)
    ]
    for i, result in enumerate(f(hd, *[tile.to(dtype) for tile in tiles])):
        out[(i,) + (0,) * (out.ndim - 1 - result.ndim)].store((0,) * result.ndim, result)


def stacked(arrays):
    """One array that holds each of `arrays` in a corner of its own, with 99 elsewhere."""
    rank = max(x.ndim for x in arrays)
    shapes = [(1,) * (rank - x.ndim) + x.shape for x in arrays]
    whole = np.full((len(arrays), *np.max(shapes, axis=0)), 99, np.float32)
    for corner, x, shape in zip(whole, arrays, shapes, strict=True):
        corner[tuple(map(slice, shape))] = x
    return whole


def agree(f, shapes, warps, dtype=np.float16):
    """`f` takes the array module and a tile of each shape, and gives small whole numbers."""
    inputs = [small_integers(shape, np.float32, seed) for seed, shape in enumerate(shapes)]
    expected = stacked(f(np, *inputs))
    out = Guarded(np.full_like(expected, 99), margin=1)
    _apply.options(warps=warps)[1](stacked(inputs), out.array, f, shapes, hd.dtype(dtype))
    np.testing.assert_array_equal(out.check(), expected)


@pytest.mark.parametrize(
    ("m", "n", "warps"), [(1, 24, 4), (3, 136, 8), (72, 40, 4), (128, 16, 8), (20, 12, 2)]
)
def test_reductions_of_a_product_leave_out_its_padding(m, n, warps):
    def f(xp, a, b):
        c = a @ b + 50
        centred = c - c.max(axis=1, keepdims=True) + c.min(axis=0, keepdims=True)
        return c.sum(axis=0), c.sum(axis=1), (-c).max(axis=0), centred, c.sum(keepdims=True)

    agree(f, ((m, 16), (16, n)), warps)


@pytest.mark.parametrize(("m", "n", "warps"), [(1, 32, 4), (12, 16, 4), (64, 24, 8)])
def test_rearrangements_of_a_product(m, n, warps):
    def f(xp, a, b, tall):
        c = a @ b
        return (
            c.reshape(n // 4, 4 * m),
            c.reshape(m, n // 2, 2).sum(axis=2),
            c[::-1, 1::3],
            xp.concat([c, c + 1], axis=1),
            c[:1] + tall,
        )

    agree(f, ((m, 16), (16, n), (5, n)), warps)


@pytest.mark.parametrize("warps", [4, 8])
def test_a_product_meets_its_own_transpose(warps):
    def f(xp, a, b):
        c = a @ b
        return (c + c.T, xp.where(c > c.T, c, 1), (c > 0).T.any(axis=0))

    agree(f, ((72, 16), (16, 72)), warps, bfloat16)


@pytest.mark.parametrize("warps", [1, 4, 32])
def test_reductions_over_each_of_four_axes(warps, target):
    def f(xp, x):
        return [
            x.sum(axis=i, keepdims=True) - (x + 5).min(axis=i - 1, keepdims=True)
            for i in (0, 1, 2, 3)
        ]

    agree(f, ((3, 2, 5, 9),), min(warps, most_warps(target)), np.int32)


@pytest.mark.parametrize(("dtype", "warps"), [(np.int8, 2), (bfloat16, 8), (np.float64, 4)])
def test_transposes_of_each_width(dtype, warps):
    def f(xp, x, y):
        return x + y.T, x[:, :1] + y[:1, :1], (x > y.T).T

    agree(f, ((40, 24), (24, 40)), warps, dtype)


@pytest.mark.parametrize("loop", ["for", "while"])
def test_carried_tiles_trade_places(loop):
    def step(a, b, c):
        return b.T, a + c.sum(axis=0, keepdims=True) % 3, a

    @hd.kernel
    def rotate(x, steps, LOOP: hd.Const):
        tiles = tuple([x[i].load((0, 0), (12, 12)) for i in hd.unroll(3)])
        if LOOP == "for":
            for _ in range(steps):
                tiles = step(*tiles)
        else:
            while steps > 0:
                tiles, steps = step(*tiles), steps - 1
        for i, tile in enumerate(tiles):
            x[i].store((0, 0), tile)

    for steps in range(4):
        x = counting(3, 12, 12)
        expected = tuple(x.copy())
        for _ in range(steps):
            expected = step(*expected)
        rotate[1](x, steps, loop)
        assert_same(x, np.stack(expected).astype(np.int32))


@pytest.mark.parametrize("warps", [1, 8])
def test_an_atomic_on_a_tile_that_many_threads_hold_happens_once(warps):
    @hd.kernel
    def tally(x, totals, out):
        tile = x.load((0, 0), (6, 40))
        before = totals.atomic_add(hd.arange(6), tile.sum(axis=1))
        out.store((0, 0), tile + before[:, None])

    x, totals, out = counting(6, 40), counting(6), np.zeros((6, 40), np.int32)
    tally.options(warps=warps)[1](x, totals, out)
    assert_same(totals, counting(6) + x.sum(axis=1, dtype=np.int32))
    assert_same(out, x + counting(6, 1))


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float64], ids=name_of)
def test_vectors_stop_at_masks_and_at_the_ends_of_a_view(dtype):
    @hd.kernel
    def copy(x, y, start, stop):
        rows = hd.arange(8)[:, None] % 3 != 1
        tile = x[:, :stop].load((0, start), (8, 128), fill=5, mask=rows)
        y[:, :stop].store((-1, start), tile, mask=hd.arange(8)[:, None] != 3)

    x = small_integers((8, 144), dtype)
    for start, stop in [(0, 144), (16, 96), (16, 97), (3, 144), (-16, 200), (-1, 50)]:
        y = Guarded(np.full((8, 144), 7, dtype), margin=16)
        copy.options(warps=1)[1](x, y.array, start, stop)
        expected = np.full((8, 144), 7, dtype)
        columns = slice(max(start, 0), min(start + 128, stop, 144))
        expected[:7, columns] = x[1:, columns]
        expected[[0, 3, 6], columns] = 5
        expected[2] = 7
        assert_same(y.check(), expected)


def test_a_tile_is_transposed_in_place_through_another_argument():
    @hd.kernel
    def twice(x, same):
        same.store((0, 1), x.load((0, 0), (40, 40)).T)
        x.store((1, 0), same.load((0, 0), (40, 40)).T + 1)

    x = counting(48, 48)
    expected = x.copy()
    expected[:40, 1:41] = window(expected, (0, 0), (40, 40)).T
    expected[1:41, :40] = window(expected, (0, 0), (40, 40)).T + 1
    twice[1](x, x[:])
    assert_same(x, expected)
