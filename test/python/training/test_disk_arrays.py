"""Arrays in a directory: their I/O, their cost in host memory, and their errors."""

import json
import os
import resource

import numpy as np
import pytest
from support import resident_bytes

import heddle as hd
from heddle._arrays import disk


def test_copies_and_indexing_see_each_other(tmp_path):
    random = np.random.default_rng(0)
    kept = disk.empty([10_000_019], np.uint8, tmp_path / "new é" / "a b")
    expected = np.zeros_like(kept)
    for turn, length in enumerate([0, 1, 4095, 4096, 4097, 2**21, 9_000_001] * 2):
        start = random.integers(len(kept) - length)
        expected[start : start + length] = piece = random.integers(256, size=length, dtype=np.uint8)
        if turn % 2:
            kept[start : start + length] = piece
        else:
            disk.write(kept[start : start + length], piece)
        assert np.array_equal(disk.read(kept[1:]), expected[1:])
    assert np.array_equal(kept, expected)
    assert not os.listdir(tmp_path / "new é" / "a b")


def test_freed_space_comes_back_as_zeros(tmp_path):
    arrays = [disk.empty([5000], np.int32, tmp_path) for _ in range(4)]
    for value, array in enumerate(arrays, 1):
        array[:] = value
    del arrays[1:3]
    assert not disk.empty([9000], np.int32, tmp_path).any()
    assert [set(disk.read(array)) for array in arrays] == [{1}, {4}]


def test_moving_a_large_array_costs_no_host_memory(tmp_path):
    piece = np.ones(1 << 22, np.uint8)
    source, target = (disk.empty([32, len(piece)], np.uint8, tmp_path) for _ in range(2))
    before = resident_bytes()
    for row in source:
        disk.write(row, piece)
    disk.write(target, source)
    assert resident_bytes() - before < source.nbytes / 4
    assert disk.read(target[-1]).all()


def test_a_full_disk_is_refused_at_once_and_loses_nothing(tmp_path):
    kept = disk.empty([1000], np.int64, tmp_path)
    kept[:] = 7
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 28, limits[1]))
    try:
        with pytest.raises(hd.FileError, match=f"cannot reserve {1 << 29} bytes in the directory"):
            disk.empty([1 << 29], np.uint8, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises(hd.FileError, match="No space left on device"):
        disk.empty([1 << 55], np.uint8, tmp_path)
    assert (disk.read(kept) == 7).all()


def test_an_unusable_directory_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(hd.FileError, match=r"keep values in the directory .*file/x: Not a dir"):
        disk.empty([1], np.uint8, tmp_path / "file" / "x")


@hd.graph
def decay(state, x):
    state[...] = state * 0.5 + hd.sum(x)


def test_a_graph_streams_a_large_value_beside_its_launches(tmp_path):
    state, x = hd.shard(np.ones(1 << 26, np.float32), memory=str(tmp_path)), np.ones(4, np.float32)
    compiled = decay.compile(state, x, target="cpu")
    before = resident_bytes()
    compiled.trace(tmp_path / "trace", state, x)
    assert resident_bytes() - before < state.local.nbytes / 3
    assert (disk.read(state.local[-5_000_000:]) == 4.5).all()

    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    steps = {e["args"]["step"]: e for e in events if e["ph"] == "X"}
    reads = [e for e in steps.values() if tracks[e["tid"]].startswith(f"transfer from {tmp_path}")]
    assert sum(e["args"]["bytes"] for e in reads) == state.local.nbytes
    flights = [range(e["args"].get("waits for step", at), at) for at, e in steps.items()]
    assert any("kernel" in steps[at]["args"] for flight in flights for at in flight)


def test_a_graph_that_finds_no_room_changes_nothing(tmp_path):
    (tmp_path / "file").touch()

    @hd.graph
    def step(total, x):
        total[...] = total + 1
        return hd.shard(x * 2, memory=str(tmp_path / "file"))

    total = np.zeros(4, np.float32)
    with pytest.raises(hd.FileError, match="cannot keep values in the directory"):
        step(total, np.ones(4, np.float32))
    assert not total.any()
