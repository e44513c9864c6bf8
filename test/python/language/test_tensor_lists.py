"""Lists of tensors inside a kernel."""

import re

import numpy as np
import pytest
from support import Guarded, assert_same, bfloat16, counting, name_of

import heddle as hd

SHAPES = [(5,), (3, 50), (0,), (), (2, 4, 8), (1,)]


@hd.kernel
def descend(weights, gradients, rate):
    w, g = weights[hd.block_id(0)], gradients[hd.block_id(0)]
    for k in range(0, len(w), 64):
        w.store(k, w.load(k, 64) - rate * g.load(k, 64))


@pytest.mark.parametrize("dtype", [np.int8, bfloat16, np.float64], ids=name_of)
def test_one_launch_updates_tensors_of_any_shape(target, dtype):
    gradients = [np.asarray(counting(*shape) % 7, dtype) for shape in SHAPES]
    guarded = [Guarded(np.full(g.size, 20, dtype)) for g in gradients]
    descend[len(SHAPES)]([w.array for w in guarded], gradients, 2)
    for w, g in zip(guarded, gradients, strict=True):
        assert_same(w.check(), (20 - 2 * g.ravel().astype(int)).astype(dtype))


def test_neighbours_in_one_allocation_stay_outside(target):
    @hd.kernel
    def peek(ts, out, lengths):
        i = hd.block_id(0)
        t = ts[i - 1]
        out[i, 0].store(0, t.load(-2, 8, fill=-1))
        out[i, 1].store(0, t.gather(hd.arange(8) - 2, fill=-1))
        out[i, 2].store(0, t[1:100].load(-3, 8, fill=-1))
        lengths[i].store(len(t))

    whole = counting(9)
    out, lengths = np.zeros((5, 3, 8), np.int32), np.ones(5, np.int64)
    peek[5]([whole[7:], whole[:3], whole[3:7]], out, lengths)
    expected = np.full((5, 3, 8), -1)
    expected[1, :, 2:4], expected[2, :, 2:5], expected[3, :, 2:6] = [8, 9], [1, 2, 3], [4, 5, 6, 7]
    expected[:, 2, 2] = -1
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(lengths, [0, 2, 3, 4, 0])


def test_a_loop_over_a_list_of_any_length(target):
    @hd.kernel
    def total_until_empty(ts, out):
        total = hd.zeros((), ts.dtype)
        for t in ts:
            if len(t) == 0:
                break
            total += hd.sum(t.load(0, 16))
        out.store(0, hd.stack([total, len(ts)]))

    for sizes, total in [([3], 6), ([1, 2, 4, 0, 9], 14), ([2] * 300, 900)]:
        out = np.zeros(2, np.int64)
        total_until_empty[1]([counting(n) for n in sizes], out)
        assert list(out) == [total, len(sizes)]


def test_a_tensor_of_a_list_is_a_view_like_any_other(target):
    @hd.kernel
    def mark_longest(ts, other):
        longest = other
        for t in ts:
            if len(t) > len(longest):
                longest = t
        longest[len(longest) - 1].atomic_add(100)

    for size, expected in [(3, [3, 115, 10, 6]), (6, [3, 15, 10, 121])]:
        ts, other = [counting(2), counting(5), counting(4)], counting(size)
        mark_longest[1](ts, other)
        assert [x.sum() for x in (*ts, other)] == expected


def test_a_loop_swaps_two_lists(target):
    @hd.kernel
    def alternate(source, other, rounds):
        for _ in range(rounds):
            other[len(other) - 1].store(0, 2 * source[len(source) - 1].load(0, 8))
            source, other = other, source

    first, second = [counting(3)], [counting(2), counting(3) * 0]
    alternate[1](first, second, 3)
    assert [list(x) for x in (*first, *second)] == [[4, 8, 12], [1, 2], [8, 16, 24]]


def test_accesses_keep_their_order_when_arguments_share_a_tensor(target):
    @hd.kernel
    def relay(ts, x):
        ts[0].store(0, hd.arange(200))
        ts[2].store(0, ts[1].load(1, 200) + x.load(2, 200))

    shared, out = np.zeros(200, np.int32), np.zeros(200, np.int32)
    relay[1]([shared, shared, out], shared)
    padded = np.pad(np.arange(200), (0, 2))
    np.testing.assert_array_equal(out, padded[1:-1] + padded[2:])


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda ts: ts[0, 1], "takes one integer index"),
        (lambda ts: ts[1:], "takes one integer index"),
        (lambda ts: ts[-1], r"count from the end with len\(ts\) - 1"),
        (lambda ts: ts[0.5], "must be an integer scalar"),
        (lambda ts: ts + 1, r"a list of int32 tensors\nts\[i\] is one"),
        (lambda ts: ts.load(0, 4), r"no attribute load\nts\[i\] is one"),
        (lambda ts: enumerate(ts), r"write for i in range\(len\(ts\)\)"),
    ],
)
def test_misuse(use, message):
    @hd.kernel
    def kernel(ts):
        use(ts)

    with pytest.raises(hd.CompileError) as caught:
        kernel[1]([counting(3)])
    assert re.search(message, caught.value.message)
