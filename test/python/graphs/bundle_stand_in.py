"""Compiled bundles on MockCuda.cpp, which runs no code. test_bundles.py starts these."""

import numpy as np
import pytest
from bundle_support import inputs, saved
from launch_support import with_exchange_table
from mock_cuda import state

import heddle as hd


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("bundle"), "sm_90")


def on(device):
    x, total, scale = inputs(64)
    return [hd.asarray(x, device=device), hd.asarray(total, device=device), scale]


def test_it_runs_where_its_arguments_are_and_on_their_stream(bundle):
    x, *rest = on("cuda:0")
    before = state.launches
    results = bundle.run([with_exchange_table(x, 0x5000), *rest])
    assert (state.launches - before, state.stream) == (bundle.launches, 0x5000)
    assert [each.device for each in results] == ["cuda:0", "cuda:0"]


def test_host_arrays_go_there_and_back(bundle):
    before = state.launches
    assert [type(each) for each in bundle.run(inputs(64))] == [np.ndarray, np.ndarray]
    assert state.launches - before == bundle.launches


def test_other_devices_are_refused(bundle):
    with pytest.raises(hd.LaunchError, match="compiled for sm_90, and this device is sm_80"):
        bundle.run(on("cuda:2"))
    with pytest.raises(hd.LaunchError, match="'total' is on cpu, but argument 'x' is on cuda:0"):
        bundle.run([on("cuda:0")[0], *inputs(64)[1:]])


def test_what_is_kept_away_stays_in_host_memory(tmp_path):
    @hd.graph
    def fetch(kept, x):
        return hd.shard(kept, memory="device"), hd.shard(x, memory=str(tmp_path))

    kept, x = np.arange(3_000_000, dtype=np.float32), np.arange(7, dtype=np.float32)
    fetched, stored = fetch(hd.shard(kept, memory="host"), hd.asarray(x, device="cuda:0"))
    assert fetched.device == "cuda:0"
    assert np.array_equal(fetched.numpy(), kept)
    assert np.array_equal(stored.local, x)
