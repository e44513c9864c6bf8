"""Accesses to tensors of narrow types: unpacked, packed and repacked."""

import numpy as np
import pytest
from narrow_types import array, holding, levels
from support import window

import heddle as hd

WIDTHS = [hd.uint1, hd.int2, hd.int3, hd.int4, hd.uint5, hd.int6, hd.uint7]
STORAGES = [(dtype, "plain") for dtype in WIDTHS]
STORAGES += [(dtype, "repacked") for dtype in (*WIDTHS, hd.int8)]


def random_codes(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(0, 2**dtype.bits, shape).astype(np.uint8)


def packed_bytes(codes, bits):
    """Low bits first, with each row starting on a byte."""
    digits = np.unpackbits(codes[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(digits.reshape(*codes.shape[:-1], -1), axis=-1, bitorder="little")


class Stored:
    """A packed array of these codes, whose rows are a multiple of 8 long."""

    def __init__(self, codes, dtype, storage, target):
        self.dtype, self.bytes = dtype, packed_bytes(codes, dtype.bits)
        self.array = hd.asarray(self.bytes).view(dtype)
        self.is_plain = storage == "plain"
        if not self.is_plain:
            self.array = self.array.repack("sm_90" if target == "cpu" else target)

    def assert_holds(self, codes):
        if self.is_plain:
            np.testing.assert_array_equal(self.bytes, packed_bytes(codes, self.dtype.bits))
        else:
            found = self.array.numpy().view(np.uint8) & (2**self.dtype.bits - 1)
            np.testing.assert_array_equal(found, codes)


@hd.kernel
def copy_window(x, y, source_row, source_column, row, column):
    y.store((row, column), x.load((source_row, source_column), (2, 19), fill=1))


@pytest.mark.parametrize(("dtype", "storage"), STORAGES, ids=str)
def test_windows_at_any_element(target, dtype, storage):
    """Both tensors are slices, so their neighbours in the same bytes are the guards."""
    source, wanted = random_codes((4, 256), dtype, 0), random_codes((5, 256), dtype, 1)
    x, y = (Stored(codes, dtype, storage, target) for codes in (source, wanted))
    inside = wanted[1:4, 3:150]
    for step, column in enumerate([*range(-3, 6), 115, 125, 135]):
        corner, row = (step % 3 - 1, 140 - column), step % 4 - 1
        copy_window[1](x.array[1:3, 5:151], y.array[1:4, 3:150], *corner, row, column)
        for (i, j), code in np.ndenumerate(window(source[1:3, 5:151], corner, (2, 19), 1)):
            if 0 <= row + i < 3 and 0 <= column + j < 147:
                inside[row + i, column + j] = code
        y.assert_holds(wanted)
    x.assert_holds(source)


@hd.kernel
def permute(x, y, sources, places):
    at = hd.block_id(0) * 32
    source, place = sources.load(at, 32), places.load(at, 32)
    y.scatter((1, place), x.gather((source % 2, source), fill=1, mask=source != 7), mask=place != 9)


@pytest.mark.parametrize(("dtype", "storage"), STORAGES[::2], ids=str)
def test_gather_and_scatter(target, dtype, storage):
    source, wanted = random_codes((2, 256), dtype, 0), random_codes((3, 256), dtype, 1)
    x, y = (Stored(codes, dtype, storage, target) for codes in (source, wanted))
    sources, places = (np.random.default_rng(seed).permutation(160) - 5 for seed in (2, 3))
    permute[5](x.array[:, 2:142], y.array[:, 1:146], sources, places)
    for i, j in zip(sources, places, strict=True):
        if 0 <= j < 145 and j != 9:
            wanted[1, 1 + j] = source[i % 2, 2 + i] if 0 <= i < 140 and i != 7 else 1
    y.assert_holds(wanted)


@hd.kernel
def copy_whole(x, y):
    corner = hd.block_id(0) * 8, hd.block_id(1) * 128
    y.store(corner, x.load(corner, (8, 128)))


@pytest.mark.parametrize(("dtype", "storage"), STORAGES[1::2], ids=str)
def test_whole_blocks(target, dtype, storage):
    codes = random_codes((13, 256), dtype)
    y = Stored(random_codes((15, 256), dtype, 1), dtype, storage, target)
    values = np.zeros((16, 384), np.float32)
    copy_whole[2, 3](Stored(codes, dtype, storage, target).array, values)
    np.testing.assert_array_equal(values, np.pad(levels(dtype)[codes], [(0, 3), (0, 128)]))
    copy_whole[2, 3](values, y.array[1:14])
    wanted = random_codes((15, 256), dtype, 1)
    wanted[1:14] = codes
    y.assert_holds(wanted)


@pytest.mark.parametrize("storage", ["plain", "repacked"])
@pytest.mark.parametrize("dtype", [hd.int3, hd.int4], ids=str)
def test_blocks_store_neighbouring_elements_of_one_byte(target, dtype, storage):
    @hd.kernel
    def one_each(y):
        y[0, hd.block_id(0) + 1].store(hd.block_id(0) * 5 + 2)

    wanted = random_codes((1, 128), dtype)
    y = Stored(wanted, dtype, storage, target)
    one_each[40](y.array)
    wanted[0, 1:41] = (np.arange(40) * 5 + 2) % 2**dtype.bits
    y.assert_holds(wanted)


@pytest.mark.parametrize("packed", [False, True, "sm_90"])
def test_fills(target, packed):
    @hd.kernel
    def halo(x, levels, out, n):
        out[0].store(0, x.load(-1, 8, fill=-5))
        out[1].store(0, x.load(-1, 8, fill=n, mask=hd.arange(8) != 2))
        out[2].store(0, levels.load(-1, 8))
        out[3].store(0, levels.load(-1, 8, fill=-1))

    x, nf4 = array([1, -8, 7, 0, -1], hd.int4), array([1, -1, 0, 1, 1], hd.nf4)
    out = np.zeros((4, 8), np.float32)
    halo[1](hd.asarray(x, packed=packed), hd.asarray(nf4, packed=packed), out, 13)
    expected = [[-5, 1, -8, 7, 0, -1, -5, -5], [-3, 1, -3, 7, 0, -1, -3, -3]]
    expected += [[0, 1, -1, 0, 1, 1, 0, 0], [-1, 1, -1, 0, 1, 1, -1, -1]]
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("storage", ["plain", "repacked"])
def test_views(target, storage):
    @hd.kernel
    def read(x, transposed, loose, out, lo, hi):
        out[0].store((0, 0), x[:, lo:hi].T.load((-1, 0), (8, 4)))
        out[1].store((0, 0), transposed[lo:][1:].load((0, 0), (8, 4)))
        out[2, 0].store(0, x[:, hi].load(0, 4))
        out[2, 1].store(0, hd.stack([*x.shape, *transposed.shape]))
        view = loose
        for i in range(3):
            out[3, i].store(0, view[2].load(0, 4))
            view = x[1:, lo:] if i == 0 else transposed.T

    codes = random_codes((4, 128), hd.int3)
    x, values = Stored(codes, hd.int3, storage, target).array, levels(hd.int3)[codes]
    out, expected = np.zeros((2, 4, 8, 4), np.int32)
    read[1](x, x[:, 9:20].T, holding(codes[::-1], hd.int3), out, 3, 8)
    expected[0, 1:6], expected[1, :7] = values[:, 3:8].T, values[:, 13:20].T
    expected[2, :2] = values[:, 8], [4, 128, 11, 4]
    expected[3, :3] = values[1, :4], values[3, 3:7], values[2, 9:13]
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", [hd.int3, hd.int4, hd.uint5, hd.float6_e2m3fn], ids=str)
def test_an_unpacked_load_ignores_the_high_bits_and_a_store_sets_them_as_numpy_would(target, dtype):
    every, y = np.arange(256, dtype=np.uint8).reshape(2, 128), np.full((2, 128), 0x55, np.uint8)
    copy_whole[1, 1](*(hd.asarray(x.view(dtype.numpy), dtype) for x in (every, y)))
    values = levels(dtype)[every % 2**dtype.bits]
    np.testing.assert_array_equal(y, values.astype(dtype.numpy).view(np.uint8))


def test_an_8_bit_float_can_be_exchanged(target):
    @hd.kernel
    def swap(x, old):
        old[0].store(x[0].atomic_exchange(1000))
        old.store(1, x.atomic_cas(hd.arange(1, 3), 2, 0.5))

    x, old = np.array([1, 2, 3], hd.float8_e4m3fn.numpy), np.zeros(3, np.float32)
    swap[1](x, old)
    assert (x.tolist(), old.tolist()) == ([448, 0.5, 3], [1, 2, 3])


@pytest.mark.parametrize(
    ("method", "dtype", "packed", "message"),
    [
        ("atomic_exchange", hd.int4, True, "atomic_exchange cannot update an int4 tensor"),
        ("atomic_max", hd.uint3, False, "types under 8 bits have no atomics"),
        ("accumulate", hd.float8_e5m2, False, "only atomic_exchange and atomic_cas"),
        ("atomic_add", hd.int8, "sm_90", "cannot update a repacked tensor"),
    ],
)
def test_other_atomics_are_refused(method, dtype, packed, message):
    @hd.kernel
    def update(x):
        getattr(x, method)(0, 1)

    with pytest.raises(hd.CompileError, match=message):
        update[1](hd.empty(128, dtype, packed=packed))
