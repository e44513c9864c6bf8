"""The faster paths of the cpu target, on both sides of the conditions that choose them."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from support import Guarded, assert_same, check, counting, name_of, small_integers, window

import heddle as hd


@pytest.fixture(autouse=True)
def _on_cpu():
    with hd.target("cpu"):
        yield


def floats(*shape, seed=0):
    return small_integers(shape, np.float32, seed)


def by_columns(x):
    return Guarded(x.T).array.T


@hd.kernel
def matmul(a, b, c, tile: hd.Const, dtype: hd.Const, start: hd.Const = 0, fill: hd.Const = 0):
    BM, BN, BK = tile
    m, n = hd.block_id(0) * BM, hd.block_id(1) * BN
    acc = hd.full((BM, BN), start, dtype)
    for k in range(0, a.shape[1], BK):
        acc = hd.dot(a.load((m, k), (BM, BK), fill=fill), b.load((k, n), (BK, BN), fill=fill), acc)
    c.store((m, n), acc)


def multiply(a, b, tile, **constants):
    c = Guarded(np.ones((a.shape[0], b.shape[1]), a.dtype))
    grid = hd.cdiv(a.shape[0], tile[0]), hd.cdiv(b.shape[1], tile[1])
    matmul[grid](a, b, c.array, tile, hd.dtype(a.dtype), **constants)
    return c.check()


@pytest.mark.parametrize(
    "tile, dtype, transposed",
    [
        ((32, 128, 64), np.float32, False),
        ((32, 128, 64), np.float32, True),
        ((23, 83, 150), np.float32, False),
        ((23, 83, 150), np.float32, True),
        ((40, 12, 7), np.float32, False),
        ((18, 48, 160), np.float64, True),
        ((18, 70, 32), np.int32, True),
    ],
)
def test_a_dot_of_whole_and_cut_panels(tile, dtype, transposed):
    arrange = by_columns if transposed else lambda x: Guarded(x).array
    for m, n, k in [(2 * size for size in tile), (size + 5 for size in tile), (3, 2, 2)]:
        a, b = small_integers((m, k), dtype), small_integers((k, n), dtype, 1)
        np.testing.assert_array_equal(multiply(arrange(a), arrange(b), tile), a @ b)


def test_the_fill_takes_part_in_a_dot():
    a, b = floats(8, 9), floats(9, 16, seed=1)
    assert_same(multiply(a, b, (8, 16, 32), fill=2), a @ b + 4 * (32 - 9))
    # The zeros past the eighth product make a sum of -0.0 positive.
    a, b = np.full((8, 8), -0.0, np.float32), np.ones((8, 16), np.float32)
    assert_same(multiply(a, b, (8, 16, 32), start=-0.0), np.zeros((8, 16), np.float32))


def test_sums_that_one_store_drops_are_kept_for_other_readers():
    @hd.kernel
    def twice(a, b, corner, totals):
        product = hd.dot(a.load((0, 0), (24, 8)), b.load((0, 0), (8, 160)))
        corner.store((0, 0), product)
        totals.store((0,), hd.sum(product, axis=0))

    @hd.kernel
    def sliding(a, b, out):
        acc = hd.zeros((24, 160), hd.float32)
        for i in range(out.shape[0]):
            view, row = out[i], 20 - 20 * i
            acc = hd.dot(a.load((0, 0), (24, 8)), b.load((0, 0), (8, 160)), acc)
            view.store((row, 0), acc)

    a, b = floats(24, 8), floats(8, 160, seed=1)
    corner, totals, out = floats(2, 3), floats(160), floats(2, 24, 160)
    twice[1](a, b, corner, totals)
    np.testing.assert_array_equal(corner, (a @ b)[:2, :3])
    np.testing.assert_array_equal(totals, (a @ b).sum(0))
    sliding[1](a, b, out)
    np.testing.assert_array_equal(out[1], 2 * (a @ b))


# Each maps a library and two carried tiles to their next values.
STEPS = {
    "in place": lambda m, x, y: (m.dot(y, y) + x * 2, y),
    "own operand": lambda m, x, y: (m.dot(x, y) + x, y),
    "transposed": lambda m, x, y: (x.T + y, m.dot(x, x) + y.T),
    "read later": lambda m, x, y: (m.dot(y, y) + x, x - y),
    "swapped": lambda m, x, y: (y + 1, x * 2),
    "first row": lambda m, x, y: (x + x[0][None, :], y - y[::-1]),
    "reduced": lambda m, x, y: (x + m.sum(x, axis=1, keepdims=True), y + m.max(x, axis=0)),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_carried_tile_is_overwritten_only_after_its_last_read(name):
    def iterate(library, x, y, count):
        for _ in range(count):
            x, y = STEPS[name](library, x, y)
        return x, y

    x, y = (small_integers((32, 32), np.int32, seed) for seed in (0, 1))
    check(lambda *given: iterate(hd, *given), [x, y, 3], np.int32(iterate(np, x, y, 3)))


def test_a_dot_may_multiply_its_own_accumulator():
    def square(x, count):
        for _ in range(count):
            x = hd.dot(x, x, x)
        return (x,)

    x = small_integers((80, 80), np.int32)
    once = x @ x + x
    check(square, [x, 2], [once @ once + once])


@pytest.mark.parametrize(
    "dtype", [np.bool_, np.int8, np.float16, np.int32, np.float64], ids=name_of
)
@pytest.mark.parametrize("shape", [(32, 48), (21, 35)])
def test_a_transposing_copy(shape, dtype):
    @hd.kernel
    def move(x, out, at, shape: hd.Const):
        out.store((0, 0), x.load((at, at), shape))

    x = (
        np.random.default_rng(0)
        .integers(0, 2 if dtype is np.bool_ else 100, (50, 60))
        .astype(dtype)
    )
    for at in (1, -3, 40):
        out = Guarded(np.ones(shape[::-1], dtype))
        move[1](x, out.array.T, at, shape)
        assert_same(out.check().T, window(x, (at, at), shape))


def test_loads_behind_masks_and_indices_keep_their_bounds():
    @hd.kernel
    def pick(x, short, masked, scattered):
        masked.store((0,), x.load((0,), (128,)), mask=short.load((0,), (128,)) != 0)
        scattered.scatter((short.load((1,), (128,)) - 1,), x.load((1,), (128,)))

    x, short = counting(200), Guarded(counting(70, dtype=np.int64), margin=128).array
    short.base[short.base < 0] = 100
    masked, scattered = np.zeros(128, np.int32), np.zeros(128, np.int32)
    pick[1](x, short, masked, scattered)
    assert_same(masked, window(x[:70], (0,), (128,)))
    assert_same(scattered[1:], window(x[1:70], (0,), (127,)))


@pytest.mark.parametrize("width", [512, 500])
def test_every_running_total_passes_nan_on(width):
    x = floats(9, width)
    x[np.arange(8), np.arange(8) * 17] = np.nan
    check(
        lambda x: (hd.max(x, axis=1), hd.min(x.T, axis=0), hd.sum(x, axis=1)),
        [x],
        [x.max(1), x.min(1), x.sum(1)],
    )


def test_a_sum_has_the_same_bits_at_the_edge_as_inside():
    @hd.kernel
    def total(x, out):
        out[0].store(hd.sum(x.load((0,), (1024,))))

    x = np.random.default_rng(0).standard_normal(1024).astype(np.float32)
    x[-1] = 0
    inside, edge = floats(1), floats(1)
    total[1](x, inside)
    total[1](x[:-1], edge)
    assert_same(inside, edge)
    np.testing.assert_allclose(inside, x.sum(dtype=np.float64), atol=1e-4)


@pytest.mark.parametrize("shape", [(4, 64), (3, 41), (37, 5)])
def test_neighbours_and_partners(shape):
    x = np.random.default_rng(0).integers(-99, 99, shape).astype(np.int32)
    check(
        lambda x: (x[1:, 2:], hd.concat([x, x[:, 1:]], axis=1), hd.concat([x, x], axis=0)),
        [x],
        [x[1:, 2:], np.hstack([x, x[:, 1:]]), np.vstack([x, x])],
    )
    check(
        lambda x: (hd.cumsum(x, axis=0), hd.cumsum(x, axis=1), hd.sort(x, axis=1)),
        [x],
        [x.cumsum(0, dtype=np.int32), x.cumsum(1, dtype=np.int32), np.sort(x, axis=1)],
    )


@hd.kernel
def copy_rows(x, out, WIDTH: hd.Const, ONLY: hd.Const = None):
    mask = None if ONLY is None else hd.arange(WIDTH) == ONLY
    out.store((0, 0), x.load((0, 0), (2, WIDTH)), mask=mask)


@pytest.mark.parametrize("width", [1, 2, 4, 8, 9, 17, 33])
@pytest.mark.parametrize(
    "source, result",
    [
        (np.float32, ml_dtypes.bfloat16),
        (np.int16, np.int8),
        (np.int32, np.int8),
        (np.int32, np.int16),
        (np.int64, np.int8),
        (np.int64, np.int32),
    ],
    ids=name_of,
)
def test_a_narrowing_store_of_one_lane_spares_its_neighbours(source, result, width):
    x = small_integers((2, width), source)
    tail, picked = (Guarded(np.full((2, width), 77, result)) for _ in range(2))
    copy_rows[1](x, tail.array, width)
    copy_rows[1](x, picked.array, width, width // 2)
    assert_same(tail.check(), x.astype(result))
    assert_same(picked.check(), np.where(np.arange(width) == width // 2, x, 77).astype(result))


@hd.kernel
def update_both(x, y, z):
    old = x.load(0, 128)
    x.store(0, old + y.load(0, 128))
    z.store(0, old * 2 - y.load(0, 128))


@pytest.mark.parametrize("dtype", [np.int32, np.int16], ids=name_of)
@pytest.mark.parametrize("length", [128, 127])
def test_one_loop_for_a_body_keeps_the_order_of_windows_that_overlap(dtype, length):
    for y_at, z_at in itertools.product([0, 72, 73, 199, 200, 201, 327, 328, 400], repeat=2):
        memories = counting(600).astype(np.int32), counting(600).astype(np.int32)
        ours, (x, y, z) = (
            (m[200:][:length], m[y_at:].view(dtype)[:length], m[z_at:][:length]) for m in memories
        )
        update_both[1](*ours)
        old = x.copy()
        x[...] = old + y
        z[...] = old * 2 - y
        np.testing.assert_array_equal(*memories)
