"""Bundles without Python: heddle-run, and the C example."""

import json
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
from bundle_support import expected, inputs, save
from repository import ROOT
from support import assert_same, bfloat16

import heddle as hd


def run(program, *arguments):
    command = [ROOT / "build/bin" / program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("step", "cpu")
    x, total, _ = inputs(5)
    np.save("x", np.asfortranarray(x))
    np.save("total", total)
    return tmp_path


def test_the_runner_describes_a_bundle(folder):
    first, *rest = run("heddle-run", "--describe", "step").stdout.splitlines()
    assert first.startswith("step for cpu: ")
    assert first.endswith("128 bytes of constants")
    assert rest[:3] == [
        "  argument x: float32[?, 8]",
        "  argument total: float32[4], updated",
        "  argument scale: float",
    ]


def test_the_runner_reads_and_writes_numpy_files(folder):
    done = run("heddle-run", "--output", "out", "--trace", "t", "step", "x.npy", "total.npy", 0.5)
    assert done.returncode == 0, done.stderr
    for name, wanted in zip(["result0", "result1", "argument1"], expected(5), strict=True):
        assert_same(np.load(f"out/{name}.npy"), wanted)
    assert json.loads(Path("t").read_text())["traceEvents"]


def test_the_runner_takes_any_dtype_and_strides(folder):
    x = np.arange(12).reshape(3, 4).astype(bfloat16)
    hd.graph(lambda x, k: x + k).compile(np.asfortranarray(x), 1, target="cpu").save("add")
    np.save("x", x)
    done = run("heddle-run", "add", "x.npy", -3)
    assert done.returncode == 0, done.stderr
    assert_same(np.load("result0.npy").view(bfloat16), x - bfloat16(3))


def test_the_runner_refuses_rows_that_differ_for_a_broadcast(folder):
    x = np.broadcast_to(np.arange(4, dtype=np.float32), (3, 4))
    hd.graph(lambda x: x + 1).compile(x, target="cpu").save("add")
    np.save("x", x)
    assert run("heddle-run", "add", "x.npy").returncode == 0
    assert_same(np.load("result0.npy"), x + 1)
    np.save("x", x * np.float32([[1], [1], [2]]))
    assert "elements that share memory" in run("heddle-run", "add", "x.npy").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x.npy", "x.npy: it is not a Heddle bundle"),
        ("step x.npy", "step takes 3 arguments, not 1"),
        ("step none total.npy 1", "none, for argument 'x': cannot read it: No such file"),
        ("step step total.npy 1", "it is not a .npy file"),
        ("step total.npy total.npy 1", "it must have 2 dimensions, not 1"),
        ("step ints.npy total.npy 1", "its elements are '<i4', and must be float32"),
        ("step short.npy total.npy 1", "its size does not fit its shape"),
        ("step narrow.npy total.npy 1", "argument 'x' has the extent 7 on dimension 1"),
        ("step x.npy total.npy 1x", "1x, for argument 'scale': it is not a float"),
    ],
)
def test_the_runner_names_what_is_wrong(folder, arguments, message):
    np.save("ints", np.zeros((5, 8), "i4"))
    np.save("narrow", np.zeros((5, 7), "f4"))
    Path("short.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    done = run("heddle-run", *arguments.split())
    assert done.returncode == 1
    assert message in done.stderr


def test_the_c_example_runs_the_python_examples_model(target, tmp_path, monkeypatch):
    path = tmp_path / "mlp.heddle"
    monkeypatch.setattr("sys.argv", ["save_bundle.py", str(path), "--target", target])
    model = runpy.run_path(str(ROOT / "examples/save_bundle.py"), run_name="__main__")
    x = np.arange(-6, 6).reshape(3, 4) / 4
    done = run("run_bundle", path, *x.flat)
    assert done.returncode == 0, done.stderr
    wanted = np.maximum(x @ model["W1"], 0) @ model["W2"]
    np.testing.assert_allclose(np.loadtxt(done.stdout.splitlines()), wanted, 1e-4, 1e-4)


def test_the_runtime_needs_neither_llvm_nor_python():
    library = ROOT / "build/lib/libheddle_runtime.so"
    linked = subprocess.run(["ldd", library], capture_output=True, text=True, check=True).stdout
    assert not [name for name in ("LLVM", "MLIR", "python", "libheddle.") if name in linked]
    # The sanitizers multiply its size.
    assert library.stat().st_size < 3e6 or b"__asan_init" in library.read_bytes()
