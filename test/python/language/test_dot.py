"""Matrix products. Operands are small integers, so every order of summation is exact."""

import numpy as np
import pytest
from support import (
    FLOATS,
    Guarded,
    assert_same,
    bfloat16,
    check,
    matmul,
    name_of,
    small_integers,
    window,
)

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64) + 0.0


def operands(m, n, k, dtype=bfloat16):
    """With NaN all around them."""
    return (Guarded(small_integers(s, dtype, i)).array for i, s in enumerate([(m, k), (k, n)]))


def check_matmul(a, b, kernel=matmul, tile=(64, 64, 32)):
    c = Guarded(np.full((a.shape[0], b.shape[1]), 7, np.float32))
    kernel[hd.cdiv(a.shape[0], tile[0]), hd.cdiv(b.shape[1], tile[1])](a, b, c.array, *tile)
    assert_same(c.check(), product(a, b).astype(np.float32))


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_the_plain_matmul_with_its_own_constants(dtype):
    check_matmul(*operands(136, 264, 72, dtype), tile=(128, 256, 64))


def test_sizes_around_the_tile():
    for m, n, k in [(1, 1, 1), (63, 65, 31), (65, 63, 33), (0, 5, 5), (5, 0, 5), (5, 5, 0)]:
        check_matmul(*operands(m, n, k))


LAYOUTS = {
    "transposed": lambda x: np.ascontiguousarray(x.T).T,
    "sliced": lambda x: np.pad(x, ((0, 0), (1, 0)))[:, 1:],
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "reversed": lambda x: x[::-1, ::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strides(layout):
    check_matmul(*map(LAYOUTS[layout], operands(72, 40, 511)))


@pytest.mark.parametrize(("warps", "stages"), [(4, 1), (4, 2), (8, 4)])
def test_a_pipelined_loop_of_every_short_length(warps, stages):
    for steps in range(stages + 2):
        kernel = matmul.options(warps=warps, stages=stages)
        check_matmul(*operands(128, 64, 32 * steps), kernel, (128, 64, 32))


@pytest.mark.parametrize("stages", [1, 2, 3])
def test_fill_reaches_a_pipelined_dot(stages):
    @hd.kernel
    def filled(a, b, c, rows):
        acc = hd.zeros((64, 64), hd.float32)
        for k in range(0, 160, 32):
            x = a.load((0, k), (64, 32), fill=-99)
            acc = hd.dot(x, b[:rows].load((k, 0), (32, 64), fill=2), acc)
        c.store((0, 0), acc)

    a, b = operands(50, 56, 104)
    c = np.zeros((64, 64), np.float32)
    filled.options(stages=stages)[1](a, b, c, 75)
    expected = product(window(a, (0, 0), (64, 160), -99), window(b[:75], (0, 0), (160, 64), 2))
    assert_same(c, expected.astype(np.float32))


@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (3, 5, 7), (48, 24, 40), (65, 17, 16)])
def test_tiles_of_any_size(m, n, k):
    def f(a, b, acc):
        return hd.dot(a, b), hd.dot(a, b, acc), (b.T @ a.T).T, hd.dot((a @ b).to(a.dtype), b.T)

    a, b = operands(m, n, k, np.float16)
    acc, ab = small_integers((m, n), np.float32), product(a, b)
    check(f, [a, b, acc], [x.astype(np.float32) for x in (ab, ab + acc, ab, product(ab, b.T))])


@pytest.mark.parametrize(
    ("left", "right", "natural", "other"),
    [
        (np.int8, np.int8, np.int32, np.float32),
        (np.uint8, np.int8, np.int32, np.int64),
        (np.int8, np.uint8, np.int32, np.int16),
        (np.int16, np.int16, np.int32, np.int64),
        (np.int64, np.int64, np.int64, np.int32),
        (np.float16, np.float16, np.float32, np.float16),
        (bfloat16, bfloat16, np.float32, np.float64),
        (np.float64, np.float64, np.float64, np.float32),
    ],
    ids=name_of,
)
def test_result_types(left, right, natural, other):
    rng = np.random.default_rng(0)
    high = 12 if left in FLOATS else 256
    a, b = (
        rng.integers(0, high, (16, 32)).astype(left),
        rng.integers(0, high, (32, 8)).astype(right),
    )
    acc, ab = small_integers((16, 8), other), a.astype(np.int64) @ b.astype(np.int64)
    expected = [ab.astype(natural), (ab + acc.astype(np.int64)).astype(other)]
    check(lambda a, b, acc: (hd.dot(a, b), hd.dot(a, b, acc)), [a, b, acc], expected)


def test_float32_operands_stay_exact():
    a = np.random.default_rng(0).random((64, 16), np.float32)
    coarse, eye = a.astype(np.float16).astype(np.float32), np.eye(16, dtype=np.float32)
    check(
        lambda a, coarse, eye: (hd.dot(a, eye), hd.dot(coarse, eye, precision="tf32")),
        [a, coarse, eye],
        [a, coarse],
    )


def test_a_loop_that_skips_and_stops():
    @hd.kernel
    def sparse(a, b, c, actions):
        acc = 0.0
        for i in range(actions.shape[0]):
            action = actions[i].load()
            if action == 0:
                continue
            if action < 0:
                break
            acc = hd.dot(a.load((0, i * 16), (64, 16)), b.load((i * 16, 0), (16, 32)), acc)
        c.store((0, 0), acc)

    a, b = operands(64, 32, 96)
    c = np.zeros((64, 32), np.float32)
    sparse[1](a, b, c, np.array([1, 0, 1, 1, -1, 1], np.int32))
    used = np.r_[0:16, 32:64]
    assert_same(c, product(a[:, used], b[used]).astype(np.float32))


def test_a_loop_reads_what_its_last_iteration_stored():
    @hd.kernel
    def chain(source, destination, w):
        for i in range(3):
            x = hd.dot(source[i].load((0, 0), (64, 16)), w.load((0, 0), (16, 16)))
            destination[i + 1].store((0, 0), x)

    states = small_integers((4, 64, 16), np.float16)
    w = np.roll(np.eye(16, dtype=np.float16), 1, axis=1)
    expected = np.stack([np.roll(states[0], i, axis=1) for i in range(4)])
    chain[1](states, states, w)
    assert_same(states, expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_dot_is_rounded_before_it_is_added_to(target, dtype):
    @hd.kernel
    def add_product(a, c):
        ones = a.load((0, 0), (64, 64))
        c.store((0, 0), c.load((0, 0), (64, 64)) + hd.dot(ones, ones))

    # Each 1 that was added to 2^24 on its own would be lost.
    c = np.full((64, 64), 2**24, np.float32)
    add_product[1](np.ones((64, 64), dtype), c)
    assert (c == 2**24 + 64).all()


def test_a_deep_product_on_the_cpu_is_not_one_chain_of_roundings():
    a, b = np.full((32, 50_000), 0.1, np.float32), np.ones((50_000, 32), np.float32)
    with hd.target("cpu"):
        product = hd.ops.matmul(a, b)
    np.testing.assert_allclose(product, 50_000 * np.float64(a[0, 0]), rtol=2e-5)
