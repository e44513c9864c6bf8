"""Arrays of narrow types: their conversions, their exchange, and their use as arguments."""

import ctypes
import pickle

import ml_dtypes
import numpy as np
import pytest
from launch_support import Foreign, copy, copy2d, result_of

import heddle as hd
from heddle._arrays.copy_kernels import convert

FP8 = ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"]
HELD = [name for name in ml_dtypes.__all__ if name in hd.__all__ and name != "bfloat16"]


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@hd.kernel
def last(out, x):
    out[0].store(x[x.shape[0] - 1].load())


@pytest.mark.parametrize("name", HELD)
def test_each_type_of_ml_dtypes_is_read_as_itself(name):
    dtype = hd.dtype(getattr(ml_dtypes, name))
    assert (dtype.name, dtype.itemsize, dtype.is_narrow) == (name, 1, True)
    x = np.arange(1 << dtype.bits, dtype=np.uint8).view(getattr(ml_dtypes, name))
    with np.errstate(invalid="ignore"):
        expected = x.astype(np.float32)
    for kind in (np.asarray, lambda x: Foreign(hd.asarray(x))):
        out = np.zeros(len(x), np.float32)
        copy[4](kind(x), out)
        np.testing.assert_array_equal(out, expected)


def test_conversions_round_once_and_saturate():
    # Through float32, the first would be a tie and go down.
    floats = [1.0625 + 2**-40, 1.0625, 1000, -np.inf, np.nan]
    with hd.target("sm_90"):
        result = hd.asarray(floats, hd.float8_e4m3fn).numpy()
    assert result.dtype == ml_dtypes.float8_e4m3fn
    np.testing.assert_array_equal(result.astype(float), [1.125, 1, 448, -448, np.nan])
    x = np.array([[2.9, 100], [-2.9, np.nan], [-100, 0]], ">f8")
    assert hd.asarray(x.T, hd.int3, packed=True).numpy().tolist() == [[2, -2, -4], [3, 0, 0]]
    assert hd.asarray(x[0, 1], hd.int3).numpy() == 3
    assert hd.asarray([4, 9, -5], hd.int3).numpy().tolist() == [-4, 1, 3]
    assert hd.asarray(result, hd.int8).numpy().tolist() == [1, 1, 127, -128, 0]


def test_a_conversion_takes_any_strides():
    x = (np.arange(4 * 40 * 300) % 7 - 3.0).reshape(4, 40, 300)[::-2, 1:, 2:].transpose(2, 0, 1)
    np.testing.assert_array_equal(hd.asarray(x, hd.int3), x)


def test_nf4_takes_values_from_floats_and_codes_from_bytes():
    array = hd.asarray([-5.0, 0.0, 0.07, 1.0], hd.nf4, packed=True)
    assert array.numpy().tolist() == [0, 7, 8, 15]
    again = hd.asarray(array.numpy(), hd.nf4)
    np.testing.assert_allclose(np.asarray(again, np.float32), [-1, 0, 0.0795803, 1], rtol=1e-6)


def test_a_stand_in_is_shared_and_its_high_bits_are_ignored():
    x = np.array([-4, 3, -1], np.int8)
    signed = hd.asarray(x, hd.int3)
    assert np.shares_memory(signed.numpy(), x)
    assert pickle.loads(pickle.dumps(signed)).dtype is hd.int3
    unsigned = signed.view(hd.uint3)
    assert unsigned.numpy().tolist() == [4, 3, 7]
    assert not unsigned.numpy().flags.writeable
    assert result_of(last, unsigned) == 7
    assert signed.view(hd.uint4).numpy().astype(int).tolist() == [12, 3, 15]
    assert hd.empty(4096, hd.uint5).numpy().flags.writeable


@pytest.mark.parametrize("name", FP8)
def test_fp8_is_shared_with_torch_both_ways(torch, name):
    codes = torch.arange(256, dtype=torch.uint8)
    tensor = codes.view(getattr(torch, f"float8_{name}"))
    assert hd.asarray(tensor).dtype is hd.dtype(tensor.dtype) is hd.dtype(f"float8_{name}")
    back = torch.from_dlpack(hd.asarray(tensor))
    assert (back.dtype, back.data_ptr()) == (tensor.dtype, tensor.data_ptr())
    out = torch.zeros(256)
    copy[4](tensor, out)
    np.testing.assert_array_equal(out, tensor.float())


def test_torchs_pairs_of_float4_are_a_packed_array(torch):
    data = torch.arange(0, 252, 21, dtype=torch.uint8).reshape(4, 3)
    codes = torch.stack([data & 15, data >> 4], -1).reshape(4, 6).numpy()
    expected = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32)
    pairs = data.view(torch.float4_e2m1fn_x2)
    for tensor, values in [(pairs, expected), (pairs.T, expected.T)]:
        array = hd.asarray(tensor)
        np.testing.assert_array_equal(array.numpy().astype(np.float32), values)
        back = torch.from_dlpack(array)
        assert (back.dtype, back.stride()) == (tensor.dtype, tensor.stride())
        for argument in (tensor, Foreign(tensor)):
            out = np.zeros_like(values, order="C")
            copy2d[1](argument, out)
            np.testing.assert_array_equal(out, values)


class Stream(Foreign):
    """Without the flag for padding, the same description means that elements lie end to end."""

    def __dlpack__(self, **options):
        capsule = super().__dlpack__(**options)
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
        ctypes.c_uint64.from_address(address(capsule, b"dltensor_versioned") + 24).value = 0
        return capsule


def test_elements_that_lie_end_to_end_are_a_packed_array():
    data = np.zeros((4, 4), np.uint8)
    data.flat[:8] = [0x10, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE]
    described, values = hd.asarray(data).view(hd.uint4, packed=False), np.arange(16).reshape(4, 4)
    for view in (lambda x: x, lambda x: x[::2, :3].T, lambda x: x.reshape(16, 1)):
        array = hd.asarray(Stream(view(described)))
        np.testing.assert_array_equal(array.numpy().astype(int), view(values))
    for array in (described[:, ::2], described.reshape(16)[:15].reshape(3, 5)):
        with pytest.raises(hd.LaunchError, match="rows which each start on a byte"):
            hd.asarray(Stream(array))


def test_what_dlpack_cannot_describe_is_not_exported():
    packed = hd.empty((2, 8), hd.int4, packed=True)
    assert hd.asarray(Foreign(packed)).shape == (2, 8)
    for array in (
        packed[:, 1:],
        packed[:, :2].T.copy(),
        packed.view(hd.int3),
        packed.view(hd.nf4),
        hd.empty(128, hd.int4, packed="sm_90"),
    ):
        with pytest.raises(BufferError, match=r"with \.view\(hd.uint8\)"):
            array.__dlpack__(max_version=(1, 1))
    with pytest.raises(BufferError, match=r"need DLPack 1\.1"):
        hd.empty(4, hd.int4).__dlpack__(max_version=(1, 0))


@pytest.mark.parametrize("packed", [True, "sm_90"])
def test_a_store_to_a_slice_leaves_its_neighbours(target, packed):
    values = np.random.default_rng(0).integers(-4, 4, (2, 20, 140))
    x, out = (hd.asarray(each, hd.int3, packed=packed) for each in values)
    copy2d[1](x[2:15, 123:134].T, out[1:12, 13:26])
    values[1, 1:12, 13:26] = values[0, 2:15, 123:134].T
    np.testing.assert_array_equal(out.numpy(), values[1])


def test_the_repacking_kernel_writes_the_same_words_on_a_gpu(simulator):
    plain = hd.asarray(np.random.default_rng(0).integers(0, 32, (20, 200)), hd.uint5, packed=True)
    out = hd.empty(plain.shape, hd.uint5, packed=simulator)
    convert[2, 2](plain, out._whole_blocks(), 16, 128)
    np.testing.assert_array_equal(out._carriers, plain.repack()._carriers)
    np.testing.assert_array_equal(out.numpy(), plain.numpy())


def test_one_compile_serves_each_axis_order_and_exactness(monkeypatch, tmp_path, capsys):
    @hd.kernel
    def corner(out, x):
        out[0].store(x[x.shape[0] - 1, x.shape[1] - 1].load())

    values = np.random.default_rng(0).integers(0, 16, (3, 256))
    plain, ordered = (hd.asarray(values, hd.uint4, packed=each) for each in (True, "sm_90"))
    monkeypatch.setenv("HEDDLE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("HEDDLE_LOG", "compile")
    for array, column, change in [
        (plain, 255, "first launch"),
        (plain[:, 2:10], 9, None),
        (plain[:, :9], 8, "with bits to spare"),
        (plain[:, 3:12], 11, None),
        (plain.T, 255, "packed along axis 0"),
        (ordered, 255, "in the order"),
        (hd.asarray(plain, packed=False), 255, "and is a uint4 tensor of rank 2"),
    ]:
        assert result_of(corner, array) == values[2, column]
        log = capsys.readouterr().err
        assert change in log if change else not log


def test_a_spec_compiles_as_its_array_does():
    out = hd.TensorSpec(300, hd.float32)
    for packed in (True, "sm_90"):
        spec, array = (make(300, hd.int3, packed=packed) for make in (hd.TensorSpec, hd.empty))
        assert copy._ir("sm_90", (spec, out), {}) == copy._ir("sm_90", (array, out), {})


def test_a_row_may_hold_more_elements_than_int32_counts():
    data = np.zeros(2**28 + 16, np.uint8)
    data[-1] = 0x80
    with hd.target("sim:sm_90"):
        assert result_of(last, hd.asarray(data).view(hd.uint1)) == 1


def test_packed_arguments_mix_with_lists_and_scalars():
    @hd.kernel
    def mix(out, a, xs, n, b):
        out[0].store(a[0].load() * 1000 + xs[1][0].load() * 100 + n * 10 + b[0].load())

    packed = hd.asarray(np.arange(8), hd.uint4, packed=True)
    xs = [np.array([each], ml_dtypes.int4) for each in (-1, 2)]
    assert result_of(mix, packed[1:], xs, 3, Foreign(packed[4:])) == 1234
    with pytest.raises(hd.LaunchError, match="'xs' is a list whose item 0 is packed"):
        result_of(mix, packed, [packed], 3, packed)
    with pytest.raises(hd.LaunchError, match="'xs' is a list whose item 0 is packed"):
        mix.compile(np.zeros(1), packed, [hd.TensorSpec(8, hd.uint4, packed=True)], 3, packed)


def test_overlapping_packed_arguments_keep_program_order(target):
    @hd.kernel
    def relay(x, out):
        for i in range(0, 35, 5):
            out.store((i,), x.load((i,), (5,)) + 1)

    both = hd.asarray(np.zeros(40, int), hd.uint3, packed=True)
    relay[1](both[:35], both[5:])
    np.testing.assert_array_equal(both.numpy(), np.arange(40) // 5)


def test_read_only_bytes_and_copies_for_views_are_not_written():
    frozen = hd.asarray(np.frombuffer(bytes(4), np.uint8)).view(hd.int4)
    for out in (frozen[1:], hd.empty(8, hd.int4, packed=True)[::2]):
        with pytest.raises(hd.LaunchError, match="copy: argument 'out' is read-only"):
            copy[1](np.zeros(4, int), out)


def test_tuning_changes_a_packed_array_once_and_counts_its_elements(monkeypatch, tmp_path, capsys):
    @hd.autotune({"BLOCK": [16, 32]}, key=["x"])
    def increment(x, BLOCK: hd.Const):
        x.store((0,), x.load((0,), (BLOCK,)) + 1)

    monkeypatch.setenv("HEDDLE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("HEDDLE_LOG", "compile")
    x = hd.asarray(np.arange(8), hd.uint4, packed=True)
    # The same bytes hold both.
    increment[1](x[1:5])
    increment[1](x[1:6])
    assert x.numpy().astype(int).tolist() == [0, 3, 4, 5, 6, 6, 6, 7]
    assert capsys.readouterr().err.count(": chose ") == 2
