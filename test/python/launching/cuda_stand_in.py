"""What Python asks of the CUDA driver. test_cuda.py runs these with MockCuda.cpp as the driver."""

import ctypes
import gc
import sys
import types
import zlib

import numpy as np
import pytest
from launch_support import Foreign, copy, copy2d, memory_at, put_const, with_exchange_table
from mock_cuda import DRIVER, KERNEL, state

import heddle as hd
from heddle._arrays.array import target_of


@pytest.fixture
def on_launch():
    """Sets what stands for the GPU's code: a function of the launch's parameter words."""

    def use(function):
        state.kernel = KERNEL(lambda words, count: function(words[:count]))

    yield use
    state.kernel = KERNEL()


def test_only_supported_gpus_are_listed():
    assert [name for name in hd.devices() if "cuda" in name] == [
        f"cuda:{ordinal}" for ordinal in range(8) if ordinal != 1
    ]
    assert {"sm_80", "sm_86", "sm_89", "sm_90"} <= set(hd.targets())
    x = hd.empty(4, "int8", device="cuda:1")
    with pytest.raises(hd.LaunchError, match="cuda:1 is a GPU of kind sm_75; Heddle compiles for"):
        copy[1](x, x)
    with pytest.raises(hd.LaunchError, match="there is no GPU 8"):
        hd.empty(4, "int8", device="cuda:8")


@pytest.mark.parametrize(
    ("device", "chosen", "expected"),
    [
        ("cuda:0", "cpu", "sm_90"),
        ("cuda:0", "sim:sm_80", "sm_90"),
        ("cuda:0", "sm_80", "sm_80"),
        ("cuda:0", "sm_89", "sm_89"),
        ("cuda:2", "sm_90", "sm_80"),
        ("cuda:3", "sm_80", "sm_86"),
        ("cuda:3", "sm_89", "sm_86"),
        ("cuda:5", "sm_80", "sm_89"),
    ],
)
def test_a_gpu_takes_the_chosen_target_if_it_can(device, chosen, expected, capfd, monkeypatch):
    # Each case has code of its own, so that each compiles.
    value = zlib.crc32(f"{device} {chosen}".encode())
    monkeypatch.setenv("HEDDLE_LOG", "compile")
    x = hd.empty(4, int, device=device)
    put_const[1](x, value)
    with hd.target(chosen):
        assert target_of(x) == expected
        put_const[1](x, value)
    assert f"put_const for {expected}" in capfd.readouterr().err.splitlines()[-1]
    monkeypatch.setenv("HEDDLE_TARGET", chosen)
    assert target_of(x) == expected


def test_tensors_must_share_a_device():
    with pytest.raises(hd.LaunchError, match=r"'x' is on cpu, but 'out' is on cuda:0; .* pin its"):
        copy[1](np.zeros(4), hd.empty(4, float, device="cuda"))
    with pytest.raises(hd.LaunchError, match=r"'out' is on cuda:2, but 'x' is on cuda:0$"):
        copy[1](hd.empty(4, float, device="cuda"), hd.empty(4, float, device="cuda:2"))


@pytest.fixture
def pinned():
    """32 float64s, which are never freed."""
    memory, context = ctypes.c_void_p(), ctypes.c_void_p()
    assert DRIVER.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert DRIVER.cuCtxPushCurrent_v2(context) == 0
    assert DRIVER.cuMemHostAlloc(ctypes.byref(memory), ctypes.c_size_t(256), 2) == 0
    assert DRIVER.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0
    return memory_at(memory.value, 32, ctypes.c_double)


def test_pinned_memory_is_read_in_place_before_the_launch_returns(pinned, on_launch):
    seen, out = [], hd.empty(4, float, device="cuda")
    hd.synchronize()
    on_launch(seen.extend)
    copy[1](pinned[::-2], out)
    assert seen[:4] == [pinned[31:].ctypes.data, 16, -2, out._address]
    assert [copy.compile(x, out).ir().count("mappable = true") for x in (pinned, out)] == [1, 2]


def test_what_pinned_memory_cannot_do(pinned):
    there = hd.empty(4, float, device="cuda")
    with pytest.raises(hd.LaunchError, match=r"'out' is pinned host memory, .* not write"):
        copy[1](there, pinned)
    beyond = np.lib.stride_tricks.as_strided(pinned, (2,), (1 << 40,))
    for x in beyond, [pinned]:
        with pytest.raises(hd.LaunchError, match="'x' is on cpu, but 'out' is on cuda:0"):
            copy[1](x, there)


def test_a_captured_launch_does_not_wait_for_pinned_memory(pinned):
    out = with_exchange_table(hd.empty(4, float, device="cuda"), 0x77)
    before, state.capturing = state.launches, 0x77
    copy[1](pinned, out)
    state.capturing = 0
    assert (state.launches, state.capture_broken) == (before + 1, 0)


def test_arrays_go_there_and_back_and_are_freed():
    gc.collect()
    before = state.allocations
    x = np.arange(24, dtype=np.float16).reshape(4, 6)
    there = hd.asarray(x.T, device="cuda")
    assert (there.device, there.strides) == ("cuda:0", (4, 1))
    np.testing.assert_array_equal(there[::-2, 1:].numpy(), x.T[::-2, 1:])
    np.testing.assert_array_equal(hd.asarray(there[2, 3], "int8", "cpu"), np.int8(20), strict=True)
    assert state.allocations == before + 1
    del there
    assert state.allocations == before


def test_packed_arrays_go_there_and_back():
    x = np.arange(60, dtype=np.uint8).reshape(3, 20) % 8
    there = hd.asarray(x, hd.uint3, "cuda", packed=True)
    assert (there.device, there.packed, there.nbytes) == ("cuda:0", True, 24)
    np.testing.assert_array_equal(there[::-1, 11:].T.copy().numpy(), x[::-1, 11:].T)
    assert not hd.empty((2, 1), hd.uint1, "cuda", packed=True).view("uint8").numpy().any()


def test_a_packed_host_array_is_staged_as_its_bytes(on_launch):
    def run(words):
        address, extent, _, first, count = words[3:8]
        assert (extent, first, count) == (3, 1, 4)
        memory_at(address, extent, ctypes.c_uint8)[:] += 1

    on_launch(run)
    data = np.arange(8, dtype=np.uint8)
    with hd.target("sm_90"):
        copy[1](np.zeros(4), hd.asarray(data).view(hd.uint4)[5:9])
    assert data.tolist() == [0, 1, 3, 4, 5, 5, 6, 7]


def test_the_words_are_the_parameters_that_the_ptx_declares(on_launch):
    seen = []
    on_launch(seen.extend)
    x, out = hd.empty((8, 12), "float32", device="cuda"), hd.empty((12, 8), "int8", device="cuda")
    copy2d[2, 3](x.T, out)
    hd.synchronize()
    assert seen == [x._address, 12, 8, 1, 12, out._address, 12, 8, 8, 1, 2, 3, 1]
    assert (state.blocks, state.stream) == (6, 0)


def test_the_matmuls_tensor_maps_are_accepted_and_reused():
    @hd.kernel
    def matmul(a, b, c):
        acc = hd.zeros((128, 256), hd.float32)
        for k in range(0, a.shape[1], 64):
            acc = hd.dot(a.load((0, k), (128, 64)), b.load((k, 0), (64, 256)), acc)
        c.store((0, 0), acc)

    a, b, c = (hd.empty((256, 256), hd.bfloat16, device="cuda") for _ in range(3))
    before = state.maps
    matmul[1](a[:1], b.T, c)
    after = state.maps
    matmul[1](a[:1], b.T, c)
    hd.synchronize()
    assert before + 2 <= after == state.maps
    assert state.shared_bytes > 48 * 1024


@pytest.mark.parametrize("name", ["sm_90", "sm_80"])
def test_host_arrays_are_copied_there_and_back(name, on_launch):
    def double(words):
        memory_at(words[3], 4, ctypes.c_double)[:] = 2 * memory_at(words[0], 4, ctypes.c_double)

    on_launch(double)
    out = np.zeros(4)
    with hd.target(name):
        copy[1](np.arange(4.0), out)
    assert out.tolist() == [0, 2, 4, 6]


def test_host_lists_are_copied_there_and_back(on_launch):
    @hd.kernel
    def negate(xs):
        x = xs[hd.block_id(0)]
        x.store((0,), -x.load((0,), (4,)))

    def run(words):
        for offset, size in memory_at(words[3], 2 * words[4], ctypes.c_int64).reshape(-1, 2):
            memory_at(words[0] + 8 * int(offset), int(size), ctypes.c_double)[:] *= -1

    on_launch(run)
    base, apart = np.arange(1.0, 7), np.array([9.0])
    with hd.target("sm_90"):
        negate[4]([base[4:], apart, base[:0], base[:2]])
    assert (base.tolist(), apart.tolist()) == ([-1, -2, 3, 4, -5, -6], [-9])
    with pytest.raises(hd.LaunchError, match="item 1 is on cuda:0, but item 0 is on cpu"):
        negate[2]([base, hd.empty(1, float, device="cuda")])


def test_tuning_waits_for_the_end_of_a_capture(monkeypatch):
    # The stand-in's clock counts blocks.
    @hd.autotune({"N": [32, 128, 64]})
    def clear(x, N: hd.Const = 16):
        x.store((hd.block_id(0) * N,), hd.zeros((N,), x.dtype))

    cuda = types.SimpleNamespace(get_current_stream=lambda: types.SimpleNamespace(ptr=0x77))
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(cuda=cuda))
    x = type("ndarray", (Foreign,), {"__module__": "cupy"})(hd.empty(1024, float, device="cuda"))
    for capturing, blocks in ((0x77, 64), (0, 8), (0x77, 8)):
        state.capturing = capturing
        clear[lambda N: 1024 // N](x)
        state.capturing = 0
        assert (state.blocks, state.capture_broken) == (blocks, 0)


def test_a_failed_assert_waits_for_synchronize(on_launch):
    @hd.kernel
    def check(x):
        assert x[0].load() == 0, "not zero"

    def fail(words):
        memory_at(words[3], 6, ctypes.c_int64)[1:] = 1, 0, 4, 5, 6

    on_launch(fail)
    x = hd.empty(1, int, device="cuda")
    check[1](x)
    with pytest.raises(hd.KernelError, match=r"in block \(4, 5, 6\) of check: not zero"):
        hd.synchronize()
    hd.synchronize()


def test_streams(monkeypatch):
    x = hd.empty(4, float, device="cuda")
    foreign = Foreign(x)
    copy[1](foreign, x)
    assert (foreign.streams, state.stream) == ([1], 0)

    cuda = types.SimpleNamespace(get_current_stream=lambda: types.SimpleNamespace(ptr=0x77))
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(cuda=cuda))
    copy[1](foreign, type("ndarray", (Foreign,), {"__module__": "cupy"})(x))
    assert (foreign.streams, state.stream, state.waiting_stream) == ([1, 0x77], 0x77, 0x77)


def test_a_frameworks_c_table_gives_the_stream():
    x = hd.empty(4, float, device="cuda")
    tensor, foreign = with_exchange_table(x, 0x99), Foreign(x)
    references = sys.getrefcount(x)
    copy[1](foreign, tensor)
    assert (tensor.asked, foreign.streams, state.stream) == ([(2, 0)], [0x99], 0x99)
    assert sys.getrefcount(x) == references
