"""Kernels that were sized for Hopper's shared memory also run where there is only 64 KiB."""

import numpy as np
import pytest
from support import check, check_like_numpy, counting, small_integers

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


@pytest.mark.parametrize("shape", [(128, 256), (176, 136), (256, 100)])
def test_a_large_tile_meets_its_transpose(shape):
    x = counting(*shape)
    check_like_numpy(lambda x, y: [x.T + y], x, 3 * np.ascontiguousarray(x.T))


def test_a_large_tile_is_reshaped_sliced_and_indexed():
    x = counting(120, 200)
    check_like_numpy(lambda x, i: [x.reshape(200, 120), x[1:, ::3], x[i]], x, 77)


def test_a_large_tile_is_scanned_across_warps():
    x = small_integers((256, 128), np.int32)
    check(lambda x: [hd.cumsum(x, axis=0)], [x], [np.cumsum(x, axis=0, dtype=np.int32)])


@pytest.mark.parametrize(("dtype", "depth"), [(np.float16, 256), (np.float32, 112)])
def test_computed_operands_are_split_along_k(dtype, depth):
    a, b = small_integers((128, depth), dtype), small_integers((depth, 128), dtype, seed=1)
    expected = (a.astype(np.float32) + 1) @ -b.astype(np.float32)
    check(lambda a, b: [hd.dot(a + 1, -b)], [a, b], [expected])


def test_a_dot_too_wide_for_one_step_of_a_matrix_instruction():
    a, b = small_integers((16, 16), np.float16), small_integers((16, 2048), np.float16, seed=1)
    check(lambda a, b: [hd.dot(a, b)], [a, b], [a.astype(np.float32) @ b.astype(np.float32)])


@hd.kernel
def chain(q, k, v, out, rows: hd.Const, keys: hd.Const, size: hd.Const):
    queries = q.load((0, 0), (rows, size))
    acc = hd.zeros((rows, size), hd.float32)
    for n in range(0, k.shape[0], keys):
        scores = hd.dot(queries, k.load((n, 0), (keys, size)).T)
        weights = hd.where(scores > 0, 1, 0).to(v.dtype)
        acc = hd.dot(weights, v.load((n, 0), (keys, size)), acc)
    out.store((0, 0), acc)


@pytest.mark.parametrize(
    ("dtype", "rows", "keys", "size"),
    [(np.float16, 128, 128, 128), (np.float16, 128, 64, 256), (np.float32, 64, 64, 128)],
)
def test_two_dots_in_a_loop_take_turns_at_the_memory(dtype, rows, keys, size):
    q = small_integers((rows, size), dtype)
    k, v = (small_integers((2 * keys + 5, size), dtype, seed) for seed in (1, 2))
    out = np.empty((rows, size), np.float32)
    chain[1](q, k, v, out, rows, keys, size)
    weights = q.astype(np.float32) @ k.astype(np.float32).T > 0
    np.testing.assert_array_equal(out, weights @ v.astype(np.float32))
