"""Loops of dots in the forms that a GPU schedules differently. All sums are exact."""

import numpy as np
import pytest
from support import Guarded, assert_same, bfloat16, most_warps, name_of, small_integers, window

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


@pytest.fixture(params=["0", "1"], ids=["late", "early"])
def _timing(request, monkeypatch):
    """Has the simulator land asynchronous work as late as it may, and as early."""
    monkeypatch.setenv("HEDDLE_SIM_SEED", request.param)


def matrices(*shapes, dtype=np.float16):
    """With NaN all around them, and rows that stay aligned if their length is."""
    return [Guarded(small_integers(s, dtype, i), margin=16).array for i, s in enumerate(shapes)]


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def output(*shape, dtype=np.float32):
    return Guarded(np.full(shape, 7, dtype), margin=16)


def expect(out, expected):
    assert_same(out.check(), (np.asarray(expected) + 0.0).astype(out.array.dtype))


@hd.kernel
def matmul(a, b, c, TILE: hd.Const, ADDS: hd.Const = False):
    rows, columns, depth = TILE
    i, j = hd.block_id(0) * rows, hd.block_id(1) * columns
    acc = hd.zeros((rows, columns), hd.int32 if a.dtype is hd.int8 else hd.float32)
    for k in range(0, a.shape[1], depth):
        x, y = a.load((i, k), (rows, depth)), b.load((k, j), (depth, columns))
        acc = hd.dot(x, y, acc, precision="tf32") if a.dtype is hd.float32 else hd.dot(x, y, acc)
    if ADDS:
        c.accumulate((i, j), acc)
    else:
        c.store((i, j), acc)


def run_matmul(a, b, c, tile, adds=False, **options):
    grid = hd.cdiv(a.shape[0], tile[0]), hd.cdiv(b.shape[1], tile[1])
    matmul.options(**options)[grid](a, b, c.array, tile, adds)
    expect(c, product(a, b) + 7 * adds)


@pytest.mark.parametrize(
    ("dtype", "depth"),
    [(bfloat16, 16), (np.float32, 32), (np.int8, 64)],
    ids=["bf16", "tf32", "i8"],
)
@pytest.mark.parametrize("by_columns", [False, True])
def test_operands_in_either_order(dtype, depth, by_columns):
    if by_columns:
        a, b = (x.T for x in matrices((128, 80), (48, 128), dtype=dtype))
    else:
        a, b = matrices((80, 128), (128, 48), dtype=dtype)
    run_matmul(a, b, output(80, 48), (64, 32, depth))


@pytest.mark.parametrize(
    ("tile", "warps"),
    [
        ((1, 72, 48), 4),
        ((320, 8, 16), 8),
        ((24, 264, 32), 8),
        ((72, 176, 16), 16),
        ((64, 64, 16), 32),
        ((24, 16, 16), 1),
    ],
    ids=str,
)
def test_tall_wide_and_ragged_tiles(tile, warps, target):
    warps = min(warps, most_warps(target))
    m, n, k = tile[0] + 1, tile[1], 2 * tile[2] + 8
    run_matmul(*matrices((m, k), (k, n)), output(m, n), tile, warps=warps)


def test_a_dot_too_deep_for_shared_memory():
    run_matmul(*matrices((64, 1000), (1000, 64)), output(64, 64), (64, 64, 1000))


@pytest.mark.usefixtures("_timing")
@pytest.mark.parametrize(
    ("dtype", "columns", "adds"),
    [(np.float16, 200, False), (np.float32, 197, False), (np.float32, 200, True)],
    ids=["aligned", "ragged", "accumulated"],
)
def test_many_tiles_leave_one_after_another(dtype, columns, adds):
    a, b = matrices((392, 48), (48, 200))
    c = output(392, 200, dtype=dtype)
    matmul[4, 2](a, b, c.array[:, :columns], (128, 128, 32), adds)
    expected = product(a, b) + 7 * adds
    expected[:, columns:] = 7
    expect(c, expected)


def test_windows_at_run_time_offsets_in_narrowed_views():
    @hd.kernel
    def shifted(a, b, c, start, stop):
        acc = hd.zeros((64, 64), hd.float32)
        for k in range(start, 64, 32):
            acc = hd.dot(a[:, :stop].load((0, k), (64, 32)), b.load((k, start), (32, 64)), acc)
        c[:, :stop].store((0, start), acc)

    a, b = matrices((64, 64), (64, 64))
    for start, stop in [(0, 64), (0, 40), (0, 37), (3, 5), (5, 64), (-8, 64), (-3, 61), (0, 0)]:
        c = output(64, 64, dtype=np.float16)
        shifted[1](a, b, c.array, start, stop)
        first = max(start, 0)
        columns = slice(first, min(start + 64, stop))
        expected = np.full((64, 64), 7.0)
        expected[:, columns] = product(a[:, first:stop], b[first:stop])[:, columns]
        expect(c, expected)


def test_offsets_beyond_32_bits_stay_outside():
    @hd.kernel
    def far(a, c, source, destination):
        x = a.load((0, source), (64, 64))
        c.store((destination, 0), x @ a.load((0, 0), (64, 64)))

    (a,) = matrices((64, 64))
    for offset in [2**32, -(2**32), 2**63 - 8, -(2**63)]:
        for source, destination, expected in [(offset, 0, 0), (0, offset, 7)]:
            c = output(64, 64, dtype=np.float16)
            far[1](a, c.array, source, destination)
            expect(c, np.full((64, 64), expected))


def test_blocks_in_bands_each_run_once():
    @hd.kernel
    def visit(zeros, counts):
        i, j, k = hd.block_id(0), hd.block_id(1), hd.block_id(2)
        nothing = zeros.load((i, 0), (2, 2)) + zeros.load((0, j), (2, 2))
        counts[i, j, k].atomic_add(1 + nothing.sum())

    for grid in [(17, 3, 2), (1, 5, 1), (33, 1, 2), (16, 2, 1)]:
        counts = np.zeros(grid, np.int32)
        visit[grid](np.zeros((4, 4), np.int32), counts)
        assert (counts == 1).all()


@pytest.mark.usefixtures("_timing")
@pytest.mark.parametrize("stages", [1, 3])
def test_one_load_feeds_several_dots_in_two_loops(stages):
    @hd.kernel
    def gram(a, b, c, first, second):
        own, mixed = hd.zeros((64, 64), hd.float32), hd.zeros((64, 64), hd.float32)
        for k in range(first):
            x = a.load((0, 32 * k), (64, 32))
            own = hd.dot(x, x.T, own)
            mixed = hd.dot(x, b.load((32 * k, 0), (32, 64)), mixed)
        k = 0
        while k < second:
            own = hd.dot(a.load((0, 32 * k), (64, 32)), b.load((32 * k, 0), (32, 64)), own)
            k += 1
        c.store((0, 0), own - 2 * mixed.T)

    a, b = matrices((64, 160), (160, 64))
    for first, second in [(0, 0), (1, 5), (4, 0), (5, 2)]:
        c = output(64, 64)
        gram.options(stages=stages)[1](a, b, c.array, first, second)
        x, y = a[:, : 32 * first], a[:, : 32 * second]
        own = product(x, x.T) + product(y, b[: 32 * second])
        expect(c, own - 2 * product(x, b[: 32 * first]).T)


@pytest.mark.usefixtures("_timing")
def test_nested_loops_with_a_return_and_a_store_in_the_outer_one():
    @hd.kernel
    def ragged(a, b, c, lengths):
        for i in range(lengths.shape[0]):
            length = lengths[i].load()
            if length < 0:
                return
            acc = hd.zeros((64, 64), hd.float32)
            for k in range(0, length, 16):
                acc = hd.dot(a.load((0, k), (64, 16)), b.load((k, 0), (16, 64)), acc)
            c.accumulate((64 * (i // 2), 0), acc)

    a, b = matrices((64, 96), (96, 64))
    c = output(192, 64)
    ragged[1](a, b, c.array, np.array([96, 0, 16, 48, -1, 96]))
    upto = [product(a[:, :k], b[:k]) for k in (96, 16, 48, 0)]
    expect(c, 7 + np.concatenate([upto[0], upto[1] + upto[2], upto[3]]))


@pytest.mark.usefixtures("_timing")
@pytest.mark.parametrize(
    ("rows", "stages", "scales_keys"),
    [(128, 2, False), (128, 2, True), (64, 1, False), (3, 4, False)],
)
def test_a_dot_whose_result_is_the_next_operand(rows, stages, scales_keys):
    @hd.kernel
    def attend(q, k, v, out, steps, ROWS: hd.Const, SCALES: hd.Const):
        queries = q.load((0, 0), (ROWS, 16))
        acc, top = hd.zeros((ROWS, 32), hd.float32), hd.zeros((ROWS, 1), hd.float32)
        for j in range(steps):
            keys = k.load((32 * j, 0), (32, 16))
            scores = queries @ (2 * keys if SCALES else keys).T
            top = hd.maximum(top, scores.max(axis=1, keepdims=True))
            acc = hd.dot((scores - top).to(v.dtype), v.load((32 * j, 0), (32, 32)), top - acc)
        out.store((0, 0), acc)

    q, k, v = matrices((rows, 16), (160, 16), (160, 32))
    acc, top = np.zeros((rows, 32)), np.zeros((rows, 1))
    for steps in range(6):
        out = output(rows, 32)
        attend.options(stages=stages)[1](q, k, v, out.array, steps, rows, scales_keys)
        expect(out, acc)
        scores = product(q, window(k, (32 * steps, 0), (32, 16)).T) * (1 + scales_keys)
        top = np.maximum(top, scores.max(axis=1, keepdims=True))
        acc = top - acc + product(scores - top, window(v, (32 * steps, 0), (32, 32)))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, bfloat16, np.float64], ids=name_of)
def test_a_matrix_of_each_type_is_accumulated(dtype):
    @hd.kernel
    def add(x, total):
        total.accumulate((0, 16 * hd.block_id(0) - 16), x.load((0, 0), (24, 64)))

    (x,) = matrices((24, 64), dtype=dtype)
    total = output(24, 64, dtype=dtype)
    add[3](x, total.array)
    expect(total, 7 + sum(window(x, (0, k), (24, 64)).astype(float) for k in (16, 0, -16)))


def test_two_dots_that_each_fill_most_of_shared_memory():
    @hd.kernel
    def either(a, b, c):
        x = a.load((0, 0), (3, 192))
        if hd.block_id(0) == 0:
            y = a.load((3, 0), (3, 192)) @ b.load((0, 0), (192, 192))
        else:
            y = x @ b.load((0, 0), (192, 192)).T
        c.store((3 * hd.block_id(0), 0), y - x)

    a, b = matrices((6, 192), (192, 192))
    c = output(6, 192)
    either[2](a, b, c.array)
    expect(c, np.concatenate([product(a[3:], b) - a[:3], product(a[:3], b.T) - a[:3]]))


def test_an_epilogue_that_needs_most_of_shared_memory():
    @hd.kernel
    def running(a, b, c):
        acc = hd.zeros((128, 256), hd.float32)
        for k in range(0, a.shape[1], 128):
            acc += a.load((0, k), (128, 128)) @ b.load((k, 0), (128, 256))
        c.store((0, 0), hd.cumsum(acc, axis=0))

    a, b = matrices((128, 136), (136, 256))
    c = output(128, 256)
    running[1](a, b, c.array)
    expect(c, product(a, b).cumsum(axis=0))


def test_zeros_past_an_edge_still_multiply_an_infinity():
    a, b = matrices((8, 16), (32, 16))
    b[20, 3] = np.inf
    c = output(8, 16)
    matmul[1](a, b, c.array, (64, 64, 32))
    expected = product(a, b[:16])
    expected[:, 3] = np.nan
    expect(c, expected)
