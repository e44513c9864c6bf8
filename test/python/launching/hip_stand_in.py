"""What Python asks of HIP. test_hip.py runs these with MockHip.cpp in ROCM_PATH.

The stand-in reads the code objects that it is given: their chip, their entry and its parameters.
"""

import ctypes
import gc
import os
import pickle
import sys
import types

import numpy as np
import pytest
from launch_support import Foreign, copy, copy2d, memory_at, with_exchange_table

import heddle as hd
from heddle._arrays.array import target_of

KERNEL = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64), ctypes.c_uint64, ctypes.c_uint64)
DLPACK_ROCM = 10


class State(ctypes.Structure):
    """The start of `MockHip`."""

    _fields_ = (
        ("kernel", KERNEL),
        *((name, ctypes.c_uint64) for name in ("stream", "threads", "device", "cooperative")),
        *((name, ctypes.c_uint64) for name in ("allocations", "modules", "handles")),
        *((name, ctypes.c_uint64) for name in ("waiting_stream", "capturing", "capture_broken")),
    )


HIP = ctypes.CDLL(f"{os.environ['ROCM_PATH']}/lib/libamdhip64.so")
state = State.in_dll(HIP, "mockHip")


@pytest.fixture
def on_launch():
    """Sets what stands for the GPU's code: a function of the launch's parameter words."""

    def use(function):
        hd.synchronize()
        state.kernel = KERNEL(lambda words, count, blocks: function(words[:count]))

    yield use
    state.kernel = KERNEL()


def test_only_supported_gpus_are_listed():
    assert [name for name in hd.devices() if "rocm" in name] == ["rocm:0", "rocm:2", "rocm:3"]
    assert {"gfx90a", "gfx942", "gfx950"} <= set(hd.targets())
    each = [name for chip in ("gfx90a", "gfx942", "gfx950") for name in hd.devices(chip)]
    assert sorted(each) == ["rocm:0", "rocm:2", "rocm:3"]
    assert hd.devices("sim:gfx942") == ["cpu"]
    x = hd.empty(4, "int8", device="rocm:1")
    with pytest.raises(hd.LaunchError, match="rocm:1 is a GPU of kind gfx1100; Heddle compiles"):
        copy[1](x, x)
    with pytest.raises(hd.LaunchError, match="there is no GPU 4; HIP sees 4"):
        hd.empty(4, "int8", device="rocm:4")


def test_arrays_go_there_and_back_and_are_freed():
    gc.collect()
    before = state.allocations
    x = np.arange(24, dtype=np.float16).reshape(4, 6)
    there = pickle.loads(pickle.dumps(hd.asarray(x, device="rocm:2")))
    assert (there.device, there.__dlpack_device__()) == ("rocm:2", (DLPACK_ROCM, 2))
    assert hd.asarray(Foreign(there)).device == "rocm:2"
    np.testing.assert_array_equal(there[::-2, 1:].numpy(), x[::-2, 1:])
    del there
    assert state.allocations == before


def test_a_device_of_pytorch_for_rocm_is_called_cuda(monkeypatch):
    device = type("device", (), {"__str__": lambda self: "cuda:3"})
    torch = types.SimpleNamespace(device=device, version=types.SimpleNamespace(hip="7.1"))
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert hd.empty(1, "int8", device=device()).device == "rocm:3"


@pytest.mark.parametrize(("ordinal", "name"), [(0, "gfx942"), (2, "gfx90a"), (3, "gfx950")])
def test_the_words_are_the_parameters_that_the_code_object_declares(ordinal, name, on_launch):
    seen = []
    on_launch(seen.extend)
    x = hd.empty((8, 12), "float32", device=f"rocm:{ordinal}")
    out = hd.empty((12, 8), "int8", device=x.device)
    with hd.target("gfx942"):
        assert target_of(x) == name
        copy2d[2, 3](x.T, out)
    hd.synchronize()
    assert seen == [x._address, 12, 8, 1, 12, out._address, 12, 8, 8, 1, 2, 3, 1, 0, 6]
    assert (state.device, state.stream, state.threads % 64) == (ordinal, 0, 0)


def test_host_arrays_go_to_the_gpu_of_the_target(on_launch):
    def double(words):
        memory_at(words[3], 4, ctypes.c_double)[:] = 2 * memory_at(words[0], 4, ctypes.c_double)

    on_launch(double)
    out = np.zeros(4)
    with hd.target("gfx950"):
        copy[1](np.arange(4.0), out)
    assert (out.tolist(), state.device) == ([0, 2, 4, 6], 3)


def test_a_list_a_log_and_a_gate_are_parameters_too(on_launch):
    @hd.kernel
    def check(xs):
        hd.grid_sync()
        assert xs[0][0].load() == 0, "not zero"

    def fail(words):
        seen.extend([*memory_at(words[3], 2, ctypes.c_int64), *words[-5:]])
        memory_at(words[8], 6, ctypes.c_int64)[1:] = 1, 0, 4, 5, 6

    seen = []
    on_launch(fail)
    check[7]([hd.empty(3, int, device="rocm")])
    with pytest.raises(hd.KernelError, match=r"in block \(4, 5, 6\) of check: not zero"):
        hd.synchronize()
    assert seen == [0, 3, 7, 1, 1, 0, 7]


def test_pinned_memory_is_read_in_place_and_pageable_memory_is_refused(on_launch):
    seen, out, memory = [], hd.empty(4, float, device="rocm"), ctypes.c_void_p()
    assert HIP.hipHostMalloc(ctypes.byref(memory), ctypes.c_size_t(256), 0x40000002) == 0
    on_launch(seen.extend)
    copy[1](memory_at(memory.value, 32, ctypes.c_double)[3:], out)
    assert seen[:4] == [memory.value + 24, 29, 1, out._address]
    with pytest.raises(hd.LaunchError, match="'x' is on cpu, but 'out' is on rocm:0"):
        copy[1](np.zeros(4), out)
    # PyTorch would take an error that is left behind for its own.
    assert (HIP.hipGetLastError(), HIP.hipHostFree(memory)) == (0, 0)


def test_tuning_times_on_the_gpu():
    # The stand-in's clock counts blocks.
    @hd.autotune({"N": [64, 256, 128]})
    def clear(x, N: hd.Const):
        x.store((hd.block_id(0) * N,), hd.zeros((N,), x.dtype))

    clear[lambda N: 1024 // N](hd.empty(1024, float, device="rocm"))
    assert clear.config == {"N": 256}


def test_the_default_stream_is_numbered_0():
    x = hd.empty(4, float, device="rocm")
    foreign = Foreign(x)
    assert target_of(foreign) == "gfx942"
    copy[1](foreign, x)
    assert (foreign.streams, state.stream) == ([0], 0)


def test_a_frameworks_c_table_gives_the_stream():
    x = hd.empty(4, float, device="rocm:2")
    tensor, foreign = with_exchange_table(x, 0x99), Foreign(x)
    assert (target_of(tensor), state.waiting_stream) == ("gfx90a", 0)
    copy[1](foreign, tensor)
    assert (tensor.asked[-1], foreign.streams) == ((DLPACK_ROCM, 2), [0x99])
    assert state.stream == state.waiting_stream == 0x99
