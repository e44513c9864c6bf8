"""Launches on an NVIDIA GPU: without a driver, and against a stand-in for one."""

import ctypes

import pytest
from launch_support import STAND_INS, put, result_of, run_tests

import heddle as hd


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


@pytest.mark.skipif(has_driver(), reason="needs a machine with no driver")
def test_no_driver():
    assert not [name for name in hd.targets() + hd.devices() if name.startswith(("sm_", "cuda"))]
    message = "cannot run on sm_90: there is no NVIDIA driver .*\n.*'sim:sm_90' needs no GPU"
    with hd.target("sm_90"), pytest.raises(hd.LaunchError, match=message):
        result_of(put, 1)
    with pytest.raises(hd.LaunchError, match="there is no NVIDIA driver"):
        hd.empty(1, "int8", device="cuda")
    hd.synchronize()


def test_against_a_stand_in_driver():
    assert (STAND_INS / "libcuda.so.1").exists(), "build the MockCuda target"
    run_tests("launching/cuda_stand_in.py", LD_LIBRARY_PATH=STAND_INS)
