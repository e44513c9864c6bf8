"""Gathers and scatters of whole rows, which move vectors."""

import numpy as np
import pytest
from support import Guarded, assert_same, bfloat16, counting, name_of, small_integers, window

import heddle as hd

IDS = np.array([4, -1, 0, 11, 2**32, 12, 2, 7, 9, 1, 3, 2**63 - 1, 10])
# Each is the view's first column, the column after its last, and each row's first index in it.
PLACES = {
    "aligned": (0, 80, 16),
    "over the end": (0, 64, 32),
    "before the start": (16, 80, -16),
    "cut by a slice": (0, 61, 16),
    "an odd slice": (3, 80, 0),
    "an odd start": (0, 80, -5),
    "wrapping": (0, 80, 2**63 - 16),
    "a start for each row": (0, 80, np.arange(13) * 4 - 8),
}


@hd.kernel
def take_rows(table, ids, starts, low, high, out, WIDTH: hd.Const):
    rows, columns = ids.load(0, 13)[:, None], starts.load(0, 13)[:, None] + hd.arange(WIDTH)
    out.store((0, 0), table[:, low:high].gather((rows, columns), fill=-1, mask=rows != 7))


@hd.kernel
def put_rows(table, ids, starts, low, high, values, WIDTH: hd.Const):
    rows, columns = ids.load(0, 13), starts.load(0, 13) + hd.arange(WIDTH)[:, None]
    tile = values.T.load((0, 0), (WIDTH, 13))
    table[:, low:high].T.scatter((columns, rows), tile, mask=rows != 7)


@pytest.mark.parametrize(
    ("dtype", "width"), [(np.int8, 64), (bfloat16, 48), (np.float32, 40), (np.int64, 33)], ids=str
)
def test_rows_keep_to_their_bounds(target, dtype, width):
    contents = (counting(12, 80) % 101).astype(dtype)
    values = (counting(13, width) % 97 - 99).astype(dtype)
    for place, (low, high, start) in PLACES.items():
        starts = np.broadcast_to(start, 13).astype(np.int64)
        places = [(-1 if i == 7 else int(i), int(j)) for i, j in zip(IDS, starts, strict=True)]
        table, out = Guarded(contents, margin=16), np.zeros_like(values)
        take_rows[1](table.array, IDS, starts, low, high, out, width)
        rows = [window(contents[:, low:high], at, (1, width), -1) for at in places]
        assert_same(out, np.concatenate(rows), place)

        put_rows[1](table.array, IDS, starts, low, high, values, width)
        expected = contents.copy()
        for (i, j), row in zip(places, values, strict=True):
            for k, value in enumerate(row):
                if 0 <= i < 12 and 0 <= j + k < high - low:
                    expected[i, low + j + k] = value
        assert_same(table.check(), expected, place)


def test_narrow_indices_wrap(target):
    @hd.kernel
    def rotate(x, out):
        out.store(0, x.gather((hd.arange(256) + 200).to(hd.uint8)))

    x, out = counting(512), np.zeros(256, np.int32)
    rotate[1](x, out)
    assert_same(out, np.roll(x[:256], -200))


def test_of_rows_that_collide_each_element_is_of_one(target):
    @hd.kernel
    def collide(table):
        rows = hd.arange(32)[:, None]
        table.scatter((rows % 2, hd.arange(64)), rows * 64 + hd.arange(64))

    table = np.full((2, 64), -1, np.int32)
    collide[1](table)
    assert_same(table % 128, counting(2, 64) - 1)


@hd.kernel(require=["vectorized"])
def routed_matmul(x, sources, w, out, destinations):
    rows, acc = sources.load(0, 32)[:, None], hd.zeros((32, 64), hd.float32)
    for k in range(0, x.shape[1], 64):
        acc = hd.dot(x.gather((rows, k + hd.arange(64))), w.load((k, 0), (64, 64)), acc)
    out.scatter((destinations.load(0, 32)[:, None], hd.arange(64)), acc)


@pytest.mark.parametrize("dtype", [np.float16, np.float32], ids=name_of)
def test_gathered_rows_feed_a_dot_in_vectors(target, dtype):
    x, w = small_integers((50, 136), dtype), small_integers((136, 64), dtype, seed=1)
    sources, destinations = np.arange(32) * 7 % 50, np.arange(32) * 3 % 40
    out, expected = np.zeros((2, 40, 64), np.float32)
    routed_matmul[1](x, sources, w, out, destinations)
    expected[destinations] = x[sources].astype(np.float32) @ w.astype(np.float32)
    assert_same(out, expected)


@pytest.mark.parametrize(
    ("gpu", "instruction"), [("sm_90", "ld.global.v4"), ("gfx942", "buffer_load_dwordx4")]
)
def test_an_embedding_moves_sixteen_bytes_at_once(gpu, instruction):
    @hd.kernel
    def embed(table, ids, out):
        out.store((0, 0), table.gather((ids.load(0, 16)[:, None], hd.arange(256))))

    table = np.zeros((16, 256), bfloat16)
    compiled = embed.compile(table, IDS, table.copy(), target=gpu)
    assert "gather table, 16x256 bfloat16: 16-byte vectors" in compiled.report
    assert instruction in compiled.asm


@hd.kernel
def paged_scores(q, keys, table, out, length):
    """Both operands are rows, and the keys' lie in pages of four."""
    acc = hd.zeros((16, 32), hd.float32)
    for n in range(0, length, 32):
        at = n + hd.arange(32)[:, None]
        k = keys.gather((table.gather(at // 4, fill=-1), at % 4, hd.arange(64)), mask=at < length)
        acc = hd.dot(q.gather((hd.arange(16)[:, None] * 2, hd.arange(64))), k.T, acc)
    out.store((0, 0), acc)


@pytest.mark.parametrize("length", [0, 7, 32, 90])
def test_rows_from_pages_are_read_ahead(target, length):
    q, keys = small_integers((32, 64), np.float16), small_integers((30, 4, 64), np.float16, seed=1)
    table, out = np.arange(23) * 7 % 30, np.ones((16, 32), np.float32)
    paged_scores[1](q, keys, table, out, length)
    used = np.zeros((96, 64), np.float32)
    used[:length] = keys[table].reshape(-1, 64)[:length]
    assert_same(out, q[::2].astype(np.float32) @ used.reshape(3, 32, 64).sum(0).T + 0)
    if target != "cpu":
        report = paged_scores.compile(q, keys, table, out, length, target=target).report
        assert "read an iteration ahead" in report


@pytest.mark.parametrize("follows", ["a store", "a variable"])
def test_rows_that_an_iteration_decides_are_not_read_ahead(target, follows):
    @hd.kernel
    def square(x, out):
        i, acc, first = hd.arange(16), hd.zeros((16, 16), hd.float32), 0
        for k in range(3):
            start = 16 * k if follows == "a store" else first
            acc = hd.dot(x.gather((start + i[:, None], i)), hd.full((16, 16), 1, x.dtype), acc)
            if follows == "a store":
                x.store((16 * k + 16, 0), acc)
            first += 16
        out.store((0, 0), acc)

    x, out = np.repeat(np.float32([1, 2, 4]), 256).reshape(48, 16), np.zeros((16, 16), np.float32)
    square[1](x, out)
    assert (out == (16 * 17 * 17 if follows == "a store" else 16 * 7)).all()
