"""Indexing, slicing and permuting tensors."""

import numpy as np
import pytest
from support import Guarded, assert_same, counting, window

import heddle as hd

pytestmark = pytest.mark.usefixtures("target")


def sliced(x, lo, hi, fill):
    """A slice of the first axis. What lies outside the parent reads as `fill`."""
    return window(x, (lo, 0), (max(hi - lo, 0), x.shape[1]), fill)


def test_indexing_and_permuting():
    @hd.kernel
    def pick(x, out, i):
        views = x[i], x[:, i], x[..., i].T, x.permute(2, 0, 1)[i], x.T[1:, i, :2], x[i][1:][:, 2:]
        for j, view in enumerate(views):
            out[j].store((0, 0), view.load((0, 0), (6, 6), fill=-1))
            out[j, 6].store(0, hd.stack([*view.shape, len(view), view.ndim]))

    x, out = counting(3, 4, 5), np.zeros((6, 7, 6), np.int32)
    pick[1](x, out, 2)
    views = x[2], x[:, 2], x[..., 2].T, x.transpose(2, 0, 1)[2], x.T[1:, 2, :2], x[2][1:][:, 2:]
    for result, view in zip(out, views, strict=True):
        assert_same(result[:6], window(view, (0, 0), (6, 6), -1))
        assert result[6, :4].tolist() == [*view.shape, len(view), 2]
    for outside in (-1, 5, 2**40):
        pick[1](x, out, outside)
        assert (out[:, :6] == -1).all()


BOUNDS = [(2, 5, 0, 9), (0, 8, 3, 4), (5, 2, 0, 3), (-2, 3, 1, 4), (6, 11, 1, 9), (2, 6, -2, 9)]


def test_a_slice_of_a_slice_stays_inside_both():
    @hd.kernel
    def read(x, out, sizes, a, b, c, d):
        outer = x[a:b]
        for j, view in enumerate((outer, outer[c:d], outer[c:], x[:b])):
            out[j].store((0, 0), view.load((-1, 0), (12, 3), fill=-1))
            sizes[j].store(view.shape[0])

    x, out, sizes = Guarded(counting(8, 3)).array, np.zeros((4, 12, 3), np.int32), np.zeros(4, int)
    for a, b, c, d in BOUNDS:
        read[1](x, out, sizes, a, b, c, d)
        outer = sliced(x, a, b, -1)
        views = (
            outer,
            sliced(outer, c, d, -1),
            sliced(outer, c, len(outer), -1),
            sliced(x, 0, b, -1),
        )
        assert_same(out, np.stack([window(view, (-1, 0), (12, 3), -1) for view in views]))
        assert sizes.tolist() == [len(view) for view in views]


def test_every_write_stays_inside_a_slice():
    @hd.kernel
    def write(x, a, b, c, d):
        ones, everywhere = hd.full(16, 1, hd.int32), hd.arange(16) - 4
        x[0, a:b][c:d].store(-4, ones)
        x[1, a:b][c:d].scatter(everywhere, 1)
        x[2, a:b][c:d].accumulate(-4, ones)
        x[3, a:b][c:d].atomic_add(everywhere, 1)
        for i in range(-4, 12):
            x[4, a:b][c:d][i].store(1)

    for a, b, c, d in [*BOUNDS, (3, 2**63 - 1, 1, 2**63 - 1)]:
        x = Guarded(np.zeros((5, 8), np.int32))
        write[1](x.array, a, b, c, d)
        assert x.check().tolist() == [[a <= i < b and c <= i - a < d for i in range(8)]] * 5


def test_a_branch_chooses_between_tensors():
    @hd.kernel
    def choose(x, y, out, which):
        view = x if which == 0 else x.T if which == 1 else y[1:, :3]
        out.store((0, 0), view.load((0, 0), (4, 4), fill=-1))
        out[4].store(0, view[1].load(0, 4, fill=-1))
        out[5, 0].store(view[1, 2].load() + 100 * view.shape[0])
        view.T[0].scatter(hd.arange(2), 0)

    for which in range(3):
        x, y, out = counting(3, 4), -counting(5, 5), np.zeros((6, 4), np.int32)
        after = x.copy(), y.copy()
        view = [after[0], after[0].T, after[1][1:, :3]][which]
        choose[1](x, y, out, which)
        assert_same(out[:5], window(view, (0, 0), (4, 4), -1)[[0, 1, 2, 3, 1]])
        assert out[5, 0] == view[1, 2] + 100 * len(view)
        view[:2, 0] = 0
        assert_same(x, after[0])
        assert_same(y, after[1])


def test_a_loop_switches_to_a_slice_of_another_tensor():
    @hd.kernel
    def switch(x, y, out, start):
        view = x
        for i in range(3):
            out[i].store(0, view.load(0, 3))
            view = y[start:]

    out = np.zeros((3, 3), np.int32)
    switch[1](counting(3), -counting(4), out, 2)
    assert out.tolist() == [[1, 2, 3], [-3, -4, 0], [-3, -4, 0]]


def test_a_loop_swaps_and_shrinks_tensors():
    @hd.kernel
    def relax(source, destination, steps):
        for _ in range(steps):
            destination.store(0, source.load(-1, 10) + source.load(1, 10))
            source, destination = destination[1:], source

    for steps in range(5):
        arrays = counting(10), np.zeros(9, np.int32)
        source, destination = expected = [x.copy() for x in arrays]
        for _ in range(steps):
            shape = destination.shape
            destination[:] = window(source, (-1,), shape) + window(source, (1,), shape)
            source, destination = destination[1:], source
        relax[1](*arrays, steps)
        assert [x.tolist() for x in arrays] == [x.tolist() for x in expected]
