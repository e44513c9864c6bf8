"""What fuses into one launch, what must not, and that both give NumPy's values."""

import numpy as np
import pytest
from support import small_integers

import heddle as hd


def numbers(*shape, seed=0, dtype=np.float32):
    return small_integers(shape, dtype, seed)


def run(target, function, *args):
    """The result, and the number of launches."""
    compiled = hd.graph(function).compile(*args, target=target)
    return compiled(*args), compiled.launches


def softmax(x, axis=-1):
    e = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def test_maps_fuse_through_views(target):
    def f(x, y, join):
        z = (x + 1).T.reshape(2, 12) * y[::-1, 1:13]
        return join([z[:, :5], -z[:, 7:]], 1)

    x, y = numbers(4, 6), numbers(2, 14, seed=1)
    result, launches = run(target, lambda x, y: f(x, y, hd.concat), x, y)
    np.testing.assert_array_equal(result, f(x, y, np.concatenate))
    assert launches <= 2


def test_loops_that_no_split_aligns(target):
    def f(x, y):
        return x.T.reshape(-1) + y.T.reshape(-1)

    x, y = numbers(2, 3), numbers(3, 2, seed=1)
    result, launches = run(target, f, x, y)
    np.testing.assert_array_equal(result, f(x, y))
    assert launches == 2


@pytest.mark.parametrize("shape", [(5, 100), (300, 7), (40, 9000)])
def test_a_residual_sum_and_its_softmax_are_one_launch(target, shape):
    x, y = numbers(*shape), numbers(*shape, seed=1)
    (total, result), launches = run(target, lambda x, y: (x + y, hd.ops.softmax(x + y)), x, y)
    np.testing.assert_array_equal(total, x + y)
    np.testing.assert_allclose(result, softmax(x + y), rtol=1e-5)
    assert launches == 1


def test_a_product_is_rounded_before_the_next_op_subtracts(target):
    x = np.random.default_rng(0).standard_normal((3, 9000), np.float32) * np.float32(1e30)
    result, _ = run(target, lambda x: hd.ops.softmax(x * 0.3), x)
    np.testing.assert_array_equal(result, softmax(x * np.float32(0.3)))


def test_siblings_share_a_launch(target):
    x = numbers(33, 70)
    results, launches = run(target, lambda x: (hd.sum(x, 0), hd.max(x, 0), x * 2), x)
    for result, expected in zip(results, (x.sum(0), x.max(0), x * 2), strict=True):
        np.testing.assert_array_equal(result, expected)
    assert launches == 1


def test_a_row_sum_does_not_pass_for_a_column_sum(target):
    x = numbers(40, 40)
    result, _ = run(target, lambda x: x - hd.sum(x, 1)[None, :], x)
    np.testing.assert_array_equal(result, x - x.sum(1)[None, :])


def test_maps_outlive_the_reduction_that_they_joined(target):
    def f(x, y):
        unseen = (hd.sum(x, 1) + y)[:0]
        return x + 1, hd.sum(unseen), y * 2

    x, y = numbers(20, 30), numbers(20)
    results, _ = run(target, f, x, y)
    for result, expected in zip(results, (x + 1, 0, y * 2), strict=True):
        np.testing.assert_array_equal(result, expected)


def test_a_long_sum_is_shared_out(target):
    x = numbers(1_100_003)
    (total, twice), launches = run(target, lambda x: (hd.sum(x) + 1, x * 2), x)
    assert total == x.sum(dtype=np.float64) + 1
    np.testing.assert_array_equal(twice, x * 2)
    assert launches == 2


def test_a_contraction_takes_a_prologue_and_an_epilogue(target):
    def f(a, b, bias):
        sums = (a + 1) @ b + bias
        return sums, hd.maximum(sums, 0).T.copy()

    a, b, bias = numbers(70, 45, dtype=np.float16), numbers(45, 90, dtype=np.float16), numbers(90)
    (sums, result), launches = run(target, f, a, b, bias)
    expected = (a + 1).astype(np.float32) @ b + bias
    np.testing.assert_array_equal(sums, expected)
    np.testing.assert_array_equal(result, np.maximum(expected, 0).T)
    assert launches == 1


def test_a_deep_contraction_is_shared_out(target):
    a, b = numbers(20, 17000, dtype=np.float16), numbers(17000, 24, dtype=np.float16)
    result, launches = run(target, lambda a, b: a @ b - 1, a, b)
    np.testing.assert_array_equal(result, a.astype(np.float32) @ b - 1)
    assert launches == 2


def test_a_contraction_repeated_as_often_as_it_is_deep(target):
    a, b, c = numbers(8, 6), numbers(6, 9), numbers(8, 9, 6)
    result, _ = run(target, lambda a, b, c: (a @ b)[:, :, None] + c, a, b, c)
    np.testing.assert_array_equal(result, (a @ b)[:, :, None] + c)


def test_a_broadcast_argument_may_be_empty(target):
    graph = hd.graph(lambda x, y: (hd.concat([x, y]), hd.sum(y)))
    for count in (4, 5, 0):
        y = np.broadcast_to(np.float32(2), count)
        joined, total = graph(numbers(3), y)
        np.testing.assert_array_equal(joined, np.r_[numbers(3), y])
        assert total == 2 * count


def test_a_gather_computes_only_what_it_reads(target):
    x, at = numbers(50, 8), np.array([49, 0, 3, 3])
    compiled = hd.graph(lambda x, at: (x * x + 1)[at]).compile(x, at, target=target)
    np.testing.assert_array_equal(compiled(x, at), (x * x + 1)[at])
    assert compiled.launches == 1


@hd.kernel
def shifted(x, out):
    at = hd.block_id(0) * 64
    out[5:].store(at, x[:90].load(at - 2, 64, fill=-7, mask=hd.arange(64) != 9))


@hd.kernel
def evens(x, out):
    out.store(0, x.load(0, 64), mask=hd.arange(64) % 2 == 0)


def test_a_called_kernel_keeps_its_bounds_masks_and_fills(target):
    def f(x):
        out = hd.empty_like(x)
        shifted[2](x * 3 + 1, out)
        return out - x

    x = numbers(100)
    result, launches = run(target, f, x)
    expected = np.r_[-7, -7, x[:90] * 3 + 1, -7, -7, -7]
    expected[[9, 73]] = -7
    np.testing.assert_array_equal(result[5:], expected - x[5:])
    assert launches == 1


def test_a_map_may_hide_what_a_kernel_never_wrote(target):
    def f(x):
        out = hd.empty_like(x)
        evens[1](x, out)
        return hd.where(hd.arange(64) % 2 == 0, out, 11)

    x = numbers(64)
    result, _ = run(target, f, x)
    np.testing.assert_array_equal(result, np.where(np.arange(64) % 2 == 0, x, 11))


def test_updates_need_no_memory(target):
    def step(p, m, g, rows):
        m[...] = m * 2 + g
        p -= m
        g[rows] = 0

    arrays = [numbers(30, 20, seed=seed) for seed in range(3)] + [np.array([4, 7])]
    expected = [x.copy() for x in arrays]
    step(*expected)
    compiled = hd.graph(step).compile(*arrays, target=target)
    compiled(*arrays)
    for array, wanted in zip(arrays, expected, strict=True):
        np.testing.assert_array_equal(array, wanted)
    assert compiled.launches == 2
    assert compiled.arena_bytes(*arrays) == 0


def test_updates_read_the_old_contents(target):
    def step(x, y, z):
        x[...], y[...] = y.copy(), x.copy()
        z[...] = z.T + z[::-1]

    arrays = [numbers(70, 70, seed=seed) for seed in range(3)]
    expected = [x.copy() for x in arrays]
    step(*expected)
    hd.graph(step)(*arrays)
    for array, wanted in zip(arrays, expected, strict=True):
        np.testing.assert_array_equal(array, wanted)


def test_the_report_says_why_ops_stay_apart():
    graph = hd.graph(lambda a, b: hd.sum(a @ b, 1))
    report = graph.compile(numbers(64, 64), numbers(64, 64), target="sm_90").report
    assert "apart from contract at test_fusion.py" in report
    assert "a reduction needs more than one tile of it" in report
