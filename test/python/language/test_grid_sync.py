"""hd.grid_sync."""

import numpy as np
import pytest
from support import counting

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


@hd.kernel
def pass_along(rows, rounds):
    me = hd.block_id(0) + hd.grid_size(0) * (hd.block_id(1) + hd.grid_size(1) * hd.block_id(2))
    for _ in range(rounds):
        taken = rows[(me + 1) % len(rows)].load(0, 200)
        hd.grid_sync()
        rows[me].store(0, 3 * taken + me)
        hd.grid_sync()


def passed_along(rows, rounds):
    for _ in range(rounds):
        rows = 3 * np.roll(rows, -1, 0) + np.arange(len(rows))[:, None]
    return rows


@pytest.mark.parametrize("grid", [(1,), (7,), (2, 3, 2)], ids=str)
def test_blocks_see_what_others_wrote_in_every_round(grid):
    rows = counting(np.prod(grid), 200)
    for rounds in (3, 0, 1):
        expected = passed_along(rows, rounds)
        pass_along[grid](rows, rounds)
        np.testing.assert_array_equal(rows, expected)


def test_tiles_live_across_it():
    @hd.kernel
    def center(x, total):
        tile = x[hd.block_id(0)].load(0, 64)
        total[0].atomic_add(hd.sum(tile))
        hd.grid_sync()
        x[hd.block_id(0)].store(0, tile - total[0].load())

    x = counting(5, 64)
    expected = x - x.sum()
    center[5](x, np.zeros(1, np.int32))
    np.testing.assert_array_equal(x, expected)


def test_a_product_reads_the_product_before_it():
    def rows_of_product(a, b, c):
        m = hd.block_id(0) * 64
        acc = hd.zeros((64, 128))
        for k in range(0, a.shape[1], 64):
            acc = hd.dot(a.load((m, k), (64, 64)), b.load((k, 0), (64, 128)), acc)
        c.store((m, 0), acc)

    @hd.kernel
    def cube(a, square, out):
        rows_of_product(a, a, square)
        hd.grid_sync()
        rows_of_product(a, square, out)

    a = np.random.default_rng(0).integers(-1, 2, (128, 128))
    square, out = np.zeros((128, 128), np.float16), np.zeros((128, 128), np.float32)
    cube[2](a.astype(np.float16), square, out)
    np.testing.assert_array_equal(out, a @ a @ a)


def test_a_grid_that_cannot_be_resident_is_refused():
    rows = counting(2, 200)
    with pytest.raises(hd.LaunchError, match="grid_sync"):
        pass_along[1_000_000](rows, 1)
    pass_along[2](rows, 1)
    np.testing.assert_array_equal(rows, passed_along(counting(2, 200), 1))
