"""Lists of tensors as arguments, grids that sync, and what a launch tells PyTorch."""

import numpy as np
import pytest
from launch_support import Foreign, put

import heddle as hd


@hd.kernel
def add_each(outs, xs):
    out, x = outs[hd.block_id(0)], xs[hd.block_id(0)]
    for i in range(0, out.shape[0], 32):
        out.store((i,), out.load((i,), (32,)) + x.load((i,), (32,)))


def test_lists_of_any_length_share_one_compile(target):
    kernel = hd.kernel(add_each.__wrapped__)
    for shapes in ([(5, 7), 0, (), 300_000 if target == "cpu" else 70], [3], []):
        outs = [np.full(shape, 1, np.float32) for shape in shapes]
        xs = [np.arange(x.size, dtype=np.float32) for x in outs]
        kernel[len(outs) + 1](outs, [Foreign(x) for x in xs[:1]] + xs[1:])
        for out, x in zip(outs, xs, strict=True):
            np.testing.assert_array_equal(out.ravel(), x + 1)
    [(trace,)] = kernel._dispatcher.specializations.values()
    assert len(trace.modules) == 1


def test_overlap_goes_by_the_items():
    def distinct(outs, xs):
        lines = add_each._ir("cpu", (outs, xs), {}).split("tile.name")[1::2]
        return ["distinct = true" in line for line in lines]

    a, b, c, d = np.zeros((4, 8))
    assert distinct([a, c], (d, b, b)) == [True, True]
    assert distinct([a, c], [b, c[7:]]) == [False, False]
    assert distinct([a, c, a[7:]], [b]) == [False, True]
    spec = hd.TensorSpec((8,), hd.float64)
    assert distinct([spec, spec], [spec]) == [True, True]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (np.zeros(8)[::2], "is a list whose item 1 is not contiguous"),
        (np.zeros((2, 3)).T, "is a list whose item 1 is not contiguous"),
        (np.zeros(8, np.int8), "is a list whose item 1 is int8, but item 0 is float64"),
        (np.zeros(8, complex), "is a list whose item 1 has the unsupported dtype complex128"),
        ([np.zeros(8)], "is a list whose item 1 is a list, not a tensor"),
        (np.frombuffer(bytes(8)), "is read-only, and the kernel writes to it"),
    ],
)
def test_a_bad_list(second, message):
    first = np.zeros(4)
    with pytest.raises(hd.LaunchError, match=f"argument 'outs' {message}"):
        add_each[2]([first, second], [np.ones(4)] * 2)
    assert not first.any()


@hd.kernel
def rotate(x, rounds):
    me = hd.block_id(0) + hd.grid_size(0) * hd.block_id(1)
    for _ in range(rounds):
        value = x[(me + 1) % x.shape[0]].load()
        hd.grid_sync()
        x[me].store(value)
        hd.grid_sync()


def test_a_synced_grid_runs_all_at_once(target):
    x = np.arange(6)
    for _ in range(2):
        rotate[3, 2](x, 2)
    np.testing.assert_array_equal(x, np.roll(np.arange(6), -4))


def test_a_grid_that_cannot_be_resident_is_refused(target):
    x = np.arange(5000)
    with pytest.raises(hd.LaunchError, match=r"needs all 5000 blocks to run at once, .* can hold"):
        rotate[5000](x, 1)
    np.testing.assert_array_equal(x, np.arange(5000))


def test_pytorch_learns_of_writes():
    import torch

    x = torch.zeros(1, requires_grad=True)
    y = x.exp()
    put[1](y.detach()[:], 5.0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()

    outs, xs = [torch.zeros(3), torch.zeros(2)], [torch.ones(3), torch.ones(2)]
    add_each[2](outs, xs)
    assert [each._version for each in outs + xs] == [1, 1, 0, 0]
    with torch.inference_mode():
        put[1](out := torch.zeros(1), 5.0)
    assert out.item() == 5

    torch.use_deterministic_algorithms(True)
    try:
        assert hd.is_deterministic()
    finally:
        torch.use_deterministic_algorithms(False)
