"""Loads, stores, gathers and scatters."""

import numpy as np
import pytest
from support import (
    DTYPES,
    Guarded,
    assert_same,
    bfloat16,
    counting,
    name_of,
    small_integers,
    window,
)

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


@hd.kernel
def copy(x, y, BM: hd.Const, BN: hd.Const):
    at = hd.block_id(0) * BM, hd.block_id(1) * BN
    y.store(at, x.load(at, (BM, BN)))


def check_copy(x, y, tile=(16, 32), kernel=copy):
    kernel[hd.cdiv(x.shape[0], tile[0]), hd.cdiv(x.shape[1], tile[1])](x, y, *tile)
    assert_same(y, x)


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_every_dtype_is_copied_and_filled(dtype):
    @hd.kernel
    def pad(x, y):
        y.store((0, 0), x.load((-1, -2), (7, 40), fill=1))
        y[7, 0].store(x[2, 3].load())

    x, y = small_integers((5, 33), dtype), Guarded(np.zeros((8, 37), dtype))
    pad[1](x, y.array)
    assert_same(y.check()[:7], window(x, (-1, -2), (7, 37), 1))
    assert y.array[7, 0] == x[2, 3]


def test_sizes_around_the_tile():
    for shape in [(0, 5), (5, 0), (1, 1), (15, 31), (16, 32), (17, 33), (48, 128)]:
        y = Guarded(np.zeros(shape, np.float32))
        check_copy(Guarded(counting(*shape, dtype=np.float32)).array, y.array)
        y.check()


@pytest.mark.parametrize(("tile", "warps"), [((1, 1), 1), ((3, 50), 2), ((24, 7), 8)], ids=str)
def test_tile_shapes_and_warps(tile, warps):
    y = Guarded(np.zeros((26, 56), np.int16))
    check_copy(counting(26, 56, dtype=np.int16), y.array, tile, copy.options(warps=warps))
    y.check()


def test_strides():
    x = counting(40, 80, dtype=np.float16)
    for view in (x.T, x[:, 1:], x[::-2, ::-3], np.broadcast_to(x[:, :1], (40, 9))):
        check_copy(view, np.zeros(view.shape, x.dtype))
    y = Guarded(np.zeros((160, 40), x.dtype))
    check_copy(x, y.array[::-2].T)
    assert not y.check()[::2].any()


def test_columns_past_a_sliced_output_keep_their_bytes():
    big = np.full((70, 512), 7, bfloat16)
    check_copy(small_integers((70, 512), bfloat16)[:, :466], big[:, :466], (64, 128))
    assert (big[:, 466:] == 7).all()


def test_offsets_far_outside():
    @hd.kernel
    def far(x, y, row, column):
        y.store((0, 0), x.load((row, column), (4, 8), fill=-1))
        x.store((row, column), hd.zeros((4, 8), hd.int32))

    for offsets in [
        (2**32, 0),
        (0, 2**32),
        (-(2**32), 0),
        (2**61, 1),
        (0, 2**63 - 2),
        (-(2**63), 0),
    ]:
        x, y = counting(4, 8), np.zeros((4, 8), np.int32)
        far[1](x, y, *offsets)
        assert (y == -1).all(), offsets
        assert_same(x, counting(4, 8))


def test_masks_and_fills():
    @hd.kernel
    def masked(x, out, flag, fill):
        rows, columns = hd.arange(6)[:, None], hd.arange(10)
        out[0].store((0, 0), x.load((0, 0), (6, 10), fill, mask=rows <= columns))
        out[1].store((0, 0), x.load((0, 0), (6, 10), fill=-0.0), mask=columns % 3 == 0)
        out[2].store((0, 0), x.load((0, 0), (6, 10), fill=float("-inf"), mask=flag))
        out[3, 0, 0].store(x[9, 9].load(fill=fill), mask=flag)
        out[3, 0, 1].store(5, mask=not flag)

    x = counting(5, 8, dtype=np.float32)
    for flag in (False, True):
        out, expected = np.ones((2, 4, 6, 10), np.float32)
        masked[1](x, out, flag, 0.25)
        expected[0] = np.where(np.tri(6, 10, -1, bool), 0.25, window(x, (0, 0), (6, 10), 0.25))
        expected[1, :, ::3] = window(x, (0, 0), (6, 10), -0.0)[:, ::3]
        expected[2] = window(x, (0, 0), (6, 10), -np.inf) if flag else -np.inf
        expected[3, 0, :2] = (0.25, 1) if flag else (1, 5)
        assert_same(out, expected)


def test_a_store_casts():
    @hd.kernel
    def spread(x, small, flags, scalar):
        small.store(0, x.load(0, 4))
        flags.store(0, x.load(0, 4))
        scalar.store(scalar.load() + x[1].load())

    x = np.array([0, 300.7, -0.5, np.nan], np.float32)
    small, flags, scalar = np.ones(4, np.int8), np.ones(4, bool), np.array(1000, np.int64)
    spread[1](x, small, flags, scalar)
    assert (small.tolist(), flags.view(np.uint8).tolist()) == ([0, 127, 0, 0], [0, 1, 1, 1])
    assert scalar == 1300


def test_accesses_take_effect_in_program_order():
    @hd.kernel
    def shuffle(x, alias, out):
        x.store((0, 0), hd.arange(64)[:, None] * 64 + hd.arange(64))
        transposed = alias.T.load((0, 0), (64, 64))
        x.store((0, 0), -transposed)
        alias[5, 6].store(12345)
        out.store((0, 0), x.gather((63 - hd.arange(64)[:, None], hd.arange(64))))

    x, out = np.zeros((2, 64, 64), np.int32)
    shuffle[1](x, x, out)
    expected = -np.arange(4096, dtype=np.int32).reshape(64, 64).T
    expected[5, 6] = 12345
    assert_same(out, expected[::-1])


def test_a_shift_in_place():
    @hd.kernel
    def shift(source, destination):
        for _ in range(3):
            destination.store(0, source.load(0, 1000))

    x = counting(1001)
    shift[1](x[:-1], x[1:])
    assert x.tolist() == [1, 1, 1, *range(1, 999)]


def test_gather():
    @hd.kernel
    def lookup(table, ids, out):
        rows, columns = ids.load(0, 6)[:, None], hd.arange(9)
        out[0].store((0, 0), table.gather((rows, columns), fill=-1))
        out[1].store((0, 0), table[1:].T.gather((columns, rows), mask=columns != 2))
        out[2, 0].store(0, table[3].gather(columns.to(hd.uint8)))
        out[2, 1, 0].store(table.gather((ids[0].load(), 1)))

    table, ids = Guarded(counting(5, 8)).array, np.array([4, -1, 0, 5, 2**32, 2])
    out = np.zeros((3, 6, 9), np.int32)
    lookup[1](table, ids, out)
    assert_same(out[0], np.concatenate([window(table, (i, 0), (1, 9), -1) for i in ids]))
    shifted = np.concatenate([window(table[1:], (i, 0), (1, 9)) for i in ids])
    assert_same(out[1], shifted * (np.arange(9) != 2))
    assert (out[2, 0].tolist(), out[2, 1, 0]) == ([*table[3], 0], table[4, 1])


def test_scatter_drops_what_is_outside_or_masked():
    @hd.kernel
    def spread(ids, out):
        i = ids.load(0, 7)
        out[0].scatter(i, hd.arange(7) + 10)
        out[1:].scatter((hd.arange(2)[:, None], i), 9, mask=i != 0)
        out[3].scatter(-1, 5)

    out = Guarded(np.zeros((4, 5), np.int32))
    spread[1](np.array([3, -1, 0, 5, -5, 2, 2], np.int32), out.array)
    first, *others = out.check().tolist()
    assert first in ([12, 0, 15, 10, 0], [12, 0, 16, 10, 0])
    assert others == [[0, 0, 9, 9, 0], [0, 0, 9, 9, 0], [0] * 5]


def test_block_ids():
    @hd.kernel
    def where_am_i(out):
        ids = [hd.block_id(axis) for axis in hd.unroll(3)]
        out[tuple(ids)].store(0, hd.stack(ids + [hd.grid_size(axis) for axis in range(3)]))

    out = np.zeros((19, 3, 2, 6), np.int64)
    where_am_i[19, 3, 2](out)
    assert out.reshape(-1, 6).tolist() == [[*at, 19, 3, 2] for at in np.ndindex(19, 3, 2)]
