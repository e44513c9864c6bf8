"""Launches on an AMD GPU: against a real HIP with no GPU, and against a stand-in for HIP."""

import os
import shutil
from pathlib import Path

import pytest
from launch_support import STAND_INS, finish, put, result_of, run_tests, start_python

import heddle as hd

without_gpu = pytest.mark.skipif(Path("/dev/kfd").exists(), reason="needs no AMD kernel driver")

# Prints what comes of using an AMD GPU, and then each HIP that the process has.
PROBE = """
import heddle as hd
try:
    print(hd.empty(1, "int8", device="rocm").device)
except hd.LaunchError as error:
    print(error)
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libamdhip64" in line}, sep="\\n")
"""
# Its HIP would come first, if it were built for ROCm.
WITHOUT_PYTORCH = "import sys; sys.modules['torch'] = None"


def probe(before="", **environment):
    outcome, *copies = finish(start_python("-c", before + PROBE, **environment))[0].splitlines()
    return outcome, [Path(copy) for copy in copies]


@pytest.fixture
def stand_in():
    """The stand-in for the newest HIP whose headers the build has found."""
    libraries = sorted(STAND_INS.glob("hip*/lib/libamdhip64.so.*"))
    assert libraries, "install libamdhip64-dev, and build again"
    return libraries[-1].resolve()


@without_gpu
def test_a_real_hip_says_that_there_is_no_gpu():
    """It is Debian's, or that of ROCM_PATH."""
    root = Path(os.environ.get("ROCM_PATH", "/usr")).resolve()
    # conda-forge's needs the C++ library that lies beside it.
    outcome, (copy,) = probe(WITHOUT_PYTORCH, LD_LIBRARY_PATH=root / "lib")
    assert outcome.startswith("HIP finds no AMD GPU: "), outcome
    assert "hipErrorNoDevice" in outcome
    assert copy.is_relative_to(root) or "ROCM_PATH" not in os.environ


@without_gpu
def test_with_no_gpu_the_simulator_is_suggested():
    assert not [name for name in hd.targets() + hd.devices() if name.startswith(("gfx", "rocm"))]
    message = "cannot run on gfx942: HIP finds no AMD GPU.*\n.*'sim:gfx942' needs no GPU"
    with hd.target("gfx942"), pytest.raises(hd.LaunchError, match=message):
        result_of(put, 1)
    hd.synchronize()


def test_the_hip_that_a_framework_has_loaded_is_used(stand_in, tmp_path):
    own = shutil.copy(stand_in, tmp_path / "libamdhip64-1a2b3c.so")
    before = f"import ctypes; ctypes.CDLL({str(own)!r})"
    assert probe(before, ROCM_PATH=stand_in.parents[1]) == ("rocm:0", [own])


def test_pytorchs_hip_is_used_before_pytorch_is_imported(stand_in, tmp_path):
    (tmp_path / "torch/lib").mkdir(parents=True)
    (tmp_path / "torch/__init__.py").write_text("raise AssertionError('imported')")
    own = shutil.copy(stand_in, tmp_path / "torch/lib/libamdhip64.so")
    assert probe(PYTHONPATH=tmp_path, ROCM_PATH=stand_in.parents[1]) == ("rocm:0", [own])


def test_a_library_that_is_not_hip_is_named(tmp_path):
    other = shutil.copy(STAND_INS / "libcuda.so.1", tmp_path / "libamdhip64.so")
    outcome, _ = probe(f"import ctypes; ctypes.CDLL({str(other)!r})")
    assert outcome == "this HIP runtime lacks hipDeviceGetAttribute; Heddle needs HIP 5, 6 or 7"


def test_a_hip_that_does_not_load_is_not_passed_over(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libamdhip64.so.6").write_text("damaged")
    outcome, _ = probe(WITHOUT_PYTORCH, ROCM_PATH=tmp_path)
    assert outcome.startswith(f"cannot load HIP: {tmp_path}/lib/libamdhip64.so.6: ")


def test_against_a_stand_in(stand_in):
    run_tests("launching/hip_stand_in.py", ROCM_PATH=stand_in.parents[1])
