"""Streams, graphs and asserts on a real GPU, of either vendor."""

import numpy as np
import pytest
from launch_support import copy

import heddle as hd
from heddle._arrays.array import target_of

GPUS = hd.devices()[1:]
pytestmark = pytest.mark.skipif(not GPUS, reason="needs a GPU")


@pytest.fixture
def torch():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a PyTorch that was built for this GPU")
    return torch


@hd.kernel
def add_one(x):
    i = hd.block_id(0) * 1024
    x.store((i,), x.load((i,), (1024,)) + 1)


def test_a_launch_is_ordered_with_a_side_stream(torch):
    x = torch.zeros(2**20, device="cuda")
    add_one[1024](x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        x *= 10
        add_one[1024](x)
        x *= 10
    torch.cuda.synchronize()
    assert (x == 110).all()


def test_a_first_launch_is_captured_and_replayed(torch):
    x = torch.zeros(2**20, dtype=torch.int16, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        add_one[1024](x)
        x *= 2
    assert not x.any()
    for _ in range(3):
        graph.replay()
    assert (x == 14).all()


def test_lists_and_a_synced_grid_are_captured_and_replayed(torch):
    @hd.kernel
    def rotate(xs):
        me = hd.block_id(0)
        value = xs[(me + 1) % len(xs)][0].load()
        hd.grid_sync()
        xs[me][0].store(value)

    xs, others = ([torch.full((1,), i, device="cuda") for i in range(n)] for n in (5, 3))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        rotate[5](xs)
    for _ in range(2):
        rotate[3](others)
        graph.replay()
    assert [x.item() for x in xs + others] == [2, 3, 4, 0, 1, 2, 0, 1]


def test_a_failed_assert_is_raised_later_and_spoils_nothing():
    @hd.kernel
    def check(x):
        assert x[0].load() == 0

    x, out = hd.asarray([1], device=GPUS[0]), hd.empty(1, int, device=GPUS[0])
    check[1](x)
    with pytest.raises(hd.KernelError, match="assertion failed"):
        hd.synchronize()
    copy[1](x, out)
    np.testing.assert_array_equal(out.numpy(), [1])


def test_pytorch_and_heddle_agree_on_devices(torch):
    x = torch.zeros(4, device="cuda")
    mine = hd.asarray([1, 2, 3, 4], "float32", device=x.device)
    assert mine.device == hd.asarray(x).device
    copy[1](mine, x)
    assert x.tolist() == torch.from_dlpack(mine).tolist() == [1, 2, 3, 4]


def test_its_tensors_run_each_target_that_it_can():
    x = hd.asarray(np.zeros(1024), device=GPUS[0])
    ran = 0
    for name in hd.targets():
        with hd.target(name):
            if target_of(x) == name:
                add_one[1](x)
                ran += 1
    assert ran > 0
    np.testing.assert_array_equal(x.numpy(), ran)
