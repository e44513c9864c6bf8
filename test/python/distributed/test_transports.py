"""Ranks under both launchers: what they compute, how they fail, and heddle-run among them."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import ranks
from repository import PROGRAMS

import heddle as hd
from heddle._distributed import transports

HERE = Path(__file__).parent
RUNNER = PROGRAMS / "heddle-run"

test_ranks = ranks.tests(
    "rank_transports",
    [("mpirun", 3), ("torchrun", 2)],
    thorough=[("mpirun", 2), ("mpirun", 4), ("torchrun", 3)],
)
test_large = ranks.tests("rank_large_messages", [], thorough=[("mpirun", 2), ("torchrun", 2)])

CAUSES = {
    "raises": "rank 1 failed: ValueError: no more data, é",
    "dies": "rank 1 has ended or was killed",
    "hangs": "waited 3 s for rank 1 in the meeting where it runs <lambda>",
    "ends": "rank 1 has ended",
}


@pytest.mark.parametrize("fault", CAUSES)
@pytest.mark.parametrize(
    ("launcher", "size"),
    [
        ("mpirun", 2),
        *(pytest.param(x, 3, marks=pytest.mark.thorough) for x in ("mpirun", "torchrun")),
    ],
)
def test_a_failed_rank_ends_all_with_its_cause(launcher, size, fault):
    ended = ranks.launch(launcher, size, ranks.CHECKS / "failing_ranks.py", fault, timeout=250)
    assert ended.returncode != 0
    reports = re.findall(r"\[rank \d stops\] (.*)", ended.stdout)
    assert all(CAUSES[fault] in each for each in reports), ended.stdout
    # On a busy machine the launcher may end the others first, and then names the cause itself.
    causes = [CAUSES[fault], *["signal 9", "SIGKILL"] * (fault == "dies")]
    assert any(cause in ended.stdout for cause in causes), ended.stdout


def test_a_mesh_needs_a_launcher_that_fits(monkeypatch):
    with pytest.raises(hd.LaunchError, match=r"no launcher started .*\n.*`mpirun -n 6`"):
        transports.world_for({"dp": 2, "tp": 3})
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "4")
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "3")
    with pytest.raises(hd.LaunchError, match=r"\(dp=2, tp=3\) has 6 ranks, but .* started 4"):
        transports.world_for({"dp": 2, "tp": 3})
    assert transports.world_for({"tp": 1}).all_gather(b"ab") == [b"ab"]
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "4")
    with pytest.raises(hd.LaunchError, match="name no rank: OMPI_COMM_WORLD_RANK=4"):
        transports.launched()


@pytest.mark.parametrize("text", ["0", "-1", "soon", "nan"])
def test_a_bad_timeout_is_refused(monkeypatch, text):
    monkeypatch.setenv("HEDDLE_TIMEOUT", text)
    with pytest.raises(hd.LaunchError, match=f"positive number of seconds, not '{text}'"):
        hd._native.default_timeout()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Two stages of two ranks, with uneven shards. The weights are constants."""
    folder = tmp_path_factory.mktemp("a bundle é")
    random = np.random.default_rng(0)
    x, total, first, second = (
        random.integers(-4, 5, shape).astype(np.float32)
        for shape in [(5, 4), (5, 3), (4, 7), (7, 3)]
    )
    mesh = hd.Mesh(pp=2, tp=2)

    @hd.graph(mesh=mesh)
    def step(x, total):
        hidden = hd.shard(
            x @ hd.shard(first, None, "tp", stage=("pp", 0)), None, "tp", stage=("pp", 0)
        )
        y = hd.maximum(hidden, 0) @ hd.shard(second, "tp", None, stage=("pp", 1))
        total[...] = total + y
        return hidden, y

    spec = hd.shard(hd.TensorSpec(total.shape, hd.float32), "tp", None, mesh=mesh, stage=("pp", 1))
    step.compile(x, spec, target="cpu").save(folder / "step")
    np.save(folder / "x", x)
    np.save(folder / "total", np.asfortranarray(total))
    y = np.maximum(x @ first, 0) @ second
    return folder, {"result0": x @ first, "result1": y, "argument1": total + y}


def test_the_runner_cuts_and_gathers_whole_files(saved):
    folder, expected = saved
    words = ["--output", "out", "--trace", "t", "step", "x.npy", "total.npy"]
    ended = ranks.launch("mpirun", 4, RUNNER, *words, cwd=folder)
    assert ended.returncode == 0, ended.stdout
    for name, value in expected.items():
        np.testing.assert_array_equal(np.load(folder / f"out/{name}.npy"), value)
    events = json.loads((folder / "t").read_text())["traceEvents"]
    assert {e["pid"] for e in events if e["name"] == "send to pp=1"} >= {1, 2}
    assert {e["pid"] for e in events if e["name"] == "receive from pp=0"} >= {3, 4}


def test_the_runner_explains_a_mesh(saved):
    def run(*words):
        return subprocess.run([RUNNER, *words], capture_output=True, text=True, cwd=saved[0])

    lines = run("--describe", "step").stdout.splitlines()
    assert "  mesh (pp=2, tp=2)" in lines
    assert "  argument total: float32[5, 3], updated, dimension 0 split by tp, at pp=1" in lines
    assert "start it with `mpirun -n 4`" in run("step", "x.npy", "total.npy").stderr


@pytest.mark.parametrize(
    ("size", "total", "cause"),
    [
        (2, "total.npy", "step has the mesh (pp=2, tp=2) of 4 ranks, but 2 were started"),
        (4, "x.npy", "failed: x.npy, for argument 'total': it has the extent 4 on dimension 1"),
    ],
)
def test_the_runner_fails_on_all_ranks(saved, size, total, cause):
    ended = ranks.launch("mpirun", size, RUNNER, "step", "x.npy", total, cwd=saved[0], timeout=250)
    assert ended.returncode != 0
    assert cause in ended.stdout


@pytest.mark.skipif(len(hd.devices()) < 2, reason="needs a GPU")
@pytest.mark.parametrize("launcher", ["mpirun", "torchrun"])
def test_gpus_sum_and_move_through_nccl(launcher):
    ended = ranks.launch(launcher, 2, ranks.CHECKS / "nccl_ranks.py")
    assert ended.returncode == 0, ended.stdout
