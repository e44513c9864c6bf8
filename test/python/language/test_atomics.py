"""Atomic updates and `accumulate`."""

import numpy as np
import pytest
from support import DTYPES, Guarded, assert_same, bfloat16, name_of, small_integers

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_each_update_returns_the_old_value(dtype):
    @hd.kernel
    def update(x, values, old):
        i, v = hd.arange(40) - 1, values.load(-1, 40)
        old[0].store(-1, x[0].atomic_add(i, v))
        old[1].store(-1, x.atomic_max((1, i), v))
        old[2].store(-1, x[2].atomic_min(i, v))
        old[3].store(-1, x[3].atomic_exchange(i, v, mask=i % 2 == 0))
        old[4].store(-1, x[4].atomic_cas(i, 1, v))

    start, v = small_integers((5, 37), dtype), small_integers(37, dtype, seed=1)
    if np.dtype(dtype).kind == "u":
        v[::5] = np.iinfo(dtype).max
    x, old = Guarded(start), np.ones_like(start)
    update[1](x.array, v, old)
    even = np.arange(37) % 2 == 0
    expected = [start[0] + v, np.maximum(start[1], v), np.minimum(start[2], v)]
    expected += [np.where(even, v, start[3]), np.where(start[4] == 1, v, start[4])]
    assert_same(x.check(), np.stack(expected))
    start[3, ~even] = 0
    assert_same(old, start)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64], ids=name_of)
def test_float_max_and_min_know_signs_and_nan(dtype):
    @hd.kernel
    def extremes(x, values):
        x[0].atomic_max(hd.arange(6), values.load(0, 6))
        x[1].atomic_min(hd.arange(6), values.load(0, 6))

    x = np.array([[-5, -5, 0.0, np.nan, 1, -np.inf]] * 2, dtype)
    extremes[1](x, np.array([-0.0, -7, -0.0, 1, np.nan, 2], dtype))
    expected = [[-0.0, -5, 0.0, np.nan, np.nan, 2], [-5, -7, -0.0, np.nan, np.nan, -np.inf]]
    assert_same(x, np.array(expected, dtype))


def test_colliding_updates_all_count():
    @hd.kernel
    def histogram(x, counts, small, tickets):
        i = hd.block_id(0) * 100 + hd.arange(100)
        bins = x.gather(i, fill=-1)
        tickets.scatter(i, counts.atomic_add(bins, 1))
        small.atomic_add(bins, 1)

    x = np.random.default_rng(0).integers(0, 7, 750)
    counts, small, tickets = np.zeros(7, np.int32), np.zeros(7, np.uint8), np.zeros(750, np.int32)
    histogram[8](x, counts, small, tickets)
    assert counts.tolist() == small.tolist() == np.bincount(x).tolist()
    for value, count in enumerate(counts):
        assert sorted(tickets[x == value]) == list(range(count))


def test_a_scalar_atomic_happens_once_a_block():
    @hd.kernel
    def take_turn(counter, out):
        turn = counter.atomic_add(0, 1)
        counter[1].atomic_add(2)
        out[turn].store(0, hd.full(300, turn + 1))

    counter, out = np.zeros(2, np.int64), np.zeros((9, 300), np.int64)
    take_turn[9](counter, out)
    assert counter.tolist() == [9, 18]
    assert (out == np.arange(1, 10)[:, None]).all()


@pytest.mark.parametrize("dtype", [bfloat16, np.float32, np.int32], ids=name_of)
def test_accumulate(dtype):
    @hd.kernel
    def total(x, out):
        tile = x[hd.block_id(0)].load((0, 0), (16, 32))
        out.accumulate((1, 0), tile, mask=hd.arange(32) != 3)
        out[0, 0].accumulate(1)

    x, out = small_integers((6, 16, 32), np.int32), Guarded(np.ones((12, 24), dtype))
    total[6](x, out.array)
    expected = np.ones((12, 24))
    expected[1:] += x.sum(0)[:11, :24] * (np.arange(24) != 3)
    expected[0, 0] += 6
    assert_same(out.check(), expected.astype(dtype))


def test_a_lock_covers_the_whole_block():
    @hd.kernel
    def locked_add(lock, x):
        while lock.atomic_cas(0, 0, 1, order="acquire") != 0:
            pass
        x.store(0, x.load(0, 500) + hd.arange(500))
        lock.atomic_exchange(0, 0, order="release")

    x = np.zeros(500, np.int64)
    locked_add[12](np.zeros(1, np.int32), x)
    assert_same(x, 12 * np.arange(500))


def test_the_last_block_sees_every_partial_result():
    @hd.kernel
    def total(x, partial, done, out):
        block = hd.block_id(0)
        partial[block].store(0, x[block].load(0, 200) * 2)
        if done.atomic_add(0, 1, order="acq_rel") == hd.grid_size(0) - 1:
            out.store(0, hd.sum(partial.load((0, 0), (8, 200)), axis=0))

    x, out = small_integers((8, 200), np.float32), np.zeros(200, np.float32)
    total[8](x, np.zeros_like(x), np.zeros(1, np.int32), out)
    assert_same(out, 2 * x.sum(0))
