"""What every rank checks of the world and of compiled collectives. See test_transports.py."""

import json
import os
import time

import ml_dtypes
import numpy as np
import pytest
import ranks

import heddle as hd
from heddle._distributed import transports

world = transports.world()
RANK, SIZE = world.rank, world.size
mesh = hd.Mesh(x=SIZE)


def values(shape, dtype=np.float32):
    return (np.random.default_rng(0).standard_normal(shape) * 50).astype(dtype)


def on_rows(body):
    """A graph that gives `body` each rank's row, and stacks what it returns."""
    mapped = hd.shard_map(lambda x: body(x[0])[None], [("x", ...)], ("x", ...), mesh=mesh)
    return hd.graph(mapped, mesh=mesh)


def check_shares_out_the_cores():
    if "HEDDLE_NUM_THREADS" in os.environ:
        raise ranks.Skip("HEDDLE_NUM_THREADS overrides the share")
    x = values(1 << 20)
    compiled = hd.graph(lambda x: x + 1).compile(x, target="cpu")
    before = set(os.listdir("/proc/self/task"))
    compiled(x)
    started = set(os.listdir("/proc/self/task")) - before
    assert 1 + len(started) <= max(len(os.sched_getaffinity(0)) // SIZE, 1)


def check_gathers_bytes_of_any_length():
    assert world.all_gather(bytes([RANK]) * RANK * 40_000) == [
        bytes([rank]) * rank * 40_000 for rank in range(SIZE)
    ]
    assert world.all_gather(b"") == [b""] * SIZE
    assert world.local_rank == RANK


def check_sums_in_the_order_of_the_ranks():
    """So the launcher changes no bit. The long rows take two rounds."""
    total = on_rows(lambda x: hd.all_reduce(x, "x"))
    for dtype, length in ((np.float32, 150_001), (ml_dtypes.bfloat16, 1001)):
        x = values((SIZE, length), dtype)
        expected = sum(row.astype(np.float32) for row in x).astype(dtype)
        np.testing.assert_array_equal(total(x).local[0], expected)


def check_moves_rows():
    def body(x):
        moved = hd.all_to_all(x, "x") + hd.permute(x, "x", 1)
        return hd.all_gather(hd.reduce_scatter(moved, "x"), "x", dim=0)

    x = values((SIZE, SIZE, 5), np.int32)
    expected = (x.swapaxes(0, 1) + np.roll(x, 1, 0)).sum(0)
    for target in ("cpu", "sim:sm_90"):
        with hd.target(target):
            np.testing.assert_array_equal(on_rows(body)(x).local[0], expected)


def check_names_the_argument_whose_shapes_differ():
    @hd.graph(mesh=mesh)
    def double(weights):
        return weights * 2

    last = SIZE - 1
    claims = rf"rank 0 has float32\[4, 8\], and rank {last} has float32\[4, 9\]"
    with pytest.raises(hd.LaunchError, match=f"disagree on argument 'weights' of double: {claims}"):
        double(values((4, 8 + (last == RANK))))
    np.testing.assert_array_equal(double(values((4, 8))), values((4, 8)) * 2)

    with pytest.raises(hd.LaunchError, match="rank 0 runs double, and rank 1 waits for a barrier"):
        world.barrier() if RANK == 1 else double(values((4, 8)))


def check_refuses_graphs_that_differ_only_in_their_code():
    with pytest.raises(hd.LaunchError, match="the ranks disagree on the code of <lambda>"):
        hd.graph(lambda x: x + RANK + 2, mesh=mesh)(values(4))

    # Strides change the kernels, and not the graph.
    x = values((4, 8))
    doubled = hd.graph(lambda x: x * 2, mesh=mesh)(np.asfortranarray(x) if RANK else x)
    np.testing.assert_array_equal(doubled, x * 2)


def check_tells_all_of_one_ranks_bad_argument(folder):
    path = folder / f"{RANK}.heddle"
    hd.graph(lambda x: x + 1, mesh=mesh).compile(values(4), target="cpu").save(path)
    bundle = hd._graph.bundle.Bundle(path)
    prefix = "rank 1: .*" if RANK != 1 else ""
    with pytest.raises(hd.LaunchError, match=prefix + "'x' must be float32, not int32"):
        bundle.run([values(4, np.int32 if RANK == 1 else np.float32)])
    np.testing.assert_array_equal(bundle.run([values(4)])[0], values(4) + 1)


def check_refuses_a_mesh_of_another_size():
    with pytest.raises(
        hd.LaunchError, match=rf"\(x=7\) has 7 ranks, but the launcher started {SIZE}"
    ):
        hd.graph(lambda x: x + 1, mesh=hd.Mesh(x=7))(values(4))


def check_merges_the_traces_on_one_clock(folder):
    x, path = values((SIZE, 1001)), folder / "a trace é.json"
    compiled = on_rows(lambda x: hd.all_reduce(hd.exp(x), "x") * 2).compile(x, target="cpu")
    time.sleep(0.1 * RANK)
    compiled.trace(path, x)
    events = json.loads(path.read_text())["traceEvents"]
    tracks = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    sums = [e for e in events if e["name"] == "all-reduce over x"]
    assert [e["pid"] for e in sums] == list(range(1, SIZE + 1))
    assert {tracks[e["pid"], e["tid"]] for e in sums} == {"collectives over x"}
    assert {e["args"]["bytes"] for e in sums} == {4004}
    # No rank can end a sum before the last has begun it.
    assert min(e["ts"] + e["dur"] for e in sums) >= max(e["ts"] for e in sums)
