"""NumPy and DLPack arguments, and hd.Array."""

import copy as copying
import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from launch_support import Foreign, copy, copy2d, finish, start_python

import heddle as hd
from heddle._arrays.array import target_of

DTYPES = [np.dtype(code) for code in "?bhiqBHIQefd"] + [np.dtype(ml_dtypes.bfloat16)]

VIEWS = {
    "transposed": lambda x: x[:9, :7].T,
    "sliced": lambda x: x[1:8, 3:12],
    "reversed": lambda x: x[6::-1, 17::-2],
    "broadcast": lambda x: np.broadcast_to(x[2, :9], (7, 9)),
    "one row": lambda x: x[3:4, :9],
    "one column": lambda x: x[:7, 3:4],
    "empty": lambda x: x[:0, :9],
}


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_dtype_is_read_as_itself(dtype):
    x, out = np.array([0, 1, -3, 100]).astype(dtype), np.zeros(4)
    for kind in (np.asarray, hd.asarray, lambda x: Foreign(hd.asarray(x))):
        out[:] = 7
        copy[1](kind(x), out)
        np.testing.assert_array_equal(out, x.astype(np.float64))


@pytest.mark.parametrize("view", VIEWS)
def test_any_strides(target, view):
    x = VIEWS[view](np.arange(400, dtype=np.float32).reshape(20, 20))
    whole, expected = np.full((2, 20, 20), -1, np.float32)
    written = VIEWS["reversed" if view == "broadcast" else view]
    copy2d[1](x, written(whole))
    written(expected)[...] = x
    np.testing.assert_array_equal(whole, expected)


def test_overlapping_arguments_keep_program_order(target):
    @hd.kernel
    def relay(x, out):
        for i in range(0, 64, 8):
            out.store((i,), x.load((i,), (8,)) + 1)

    relay[1](np.zeros(64, np.int32), np.zeros(64, np.int32))
    both = np.zeros(72, np.int32)
    relay[1](both[:64], both[8:])
    np.testing.assert_array_equal(both, np.arange(72) // 8)


@pytest.mark.parametrize("kind", [np.asarray, hd.asarray, Foreign])
def test_read_only_arrays_are_read_and_never_written(kind):
    frozen, out = np.frombuffer(bytes(range(8)), np.uint8), np.zeros(8, np.uint8)
    copy[1](kind(frozen), kind(out))
    assert out.tolist() == list(range(8))
    with pytest.raises(hd.LaunchError, match="copy: argument 'out' is read-only"):
        copy[1](kind(out), kind(frozen))


class Elsewhere(Foreign):
    def __dlpack_device__(self):
        return 8, 0


class Broken(Foreign):
    def __dlpack__(self, **options):
        return "a capsule"


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros(4, ">f4"), "is byte-swapped"),
        (np.zeros(17, np.uint8)[1:].view(np.float32), "has elements that are not aligned"),
        (np.zeros(4, "f4,u1")["f0"], "has elements that are not aligned"),
        (np.zeros(4, np.complex64), "has the unsupported dtype complex64"),
        (np.zeros(4, object), "has the unsupported dtype object"),
        (np.zeros(4, "M8[s]"), "has the unsupported dtype datetime64"),
        (np.zeros((1,) * 17), "has 17 dimensions, and the limit is 16"),
        (np.ma.masked_equal([1, 2], 2), "is a masked array"),
        (Foreign(np.zeros(4, np.complex64)), r"has an unsupported dtype \(DLPack type code 5"),
        (Foreign(np.zeros(4, object)), "cannot be used in place: DLPack only supports"),
        (Elsewhere(np.zeros(4)), "is on an unsupported device"),
        (Broken(np.zeros(4)), "has a __dlpack__ method that returns no DLPack capsule"),
    ],
)
def test_arrays_that_cannot_be_used(x, message):
    with pytest.raises(hd.LaunchError, match=f"copy: argument 'x' {message}"):
        copy[1](x, np.zeros(4))


def test_a_producer_older_than_dlpack_1_is_used_in_place_and_released():
    class Old(Foreign):
        def __dlpack__(self, stream=None):
            return self.array.__dlpack__()

    out = np.zeros(4)
    copy[1](np.arange(4.0), Old(out[::-1]))
    assert out.tolist() == [3, 2, 1, 0]
    reference = weakref.ref(out)
    del out
    assert reference() is None


def test_torch_tensors_are_used_in_place(target, torch):
    x = torch.arange(256.0).reshape(16, 16).bfloat16()
    out = torch.zeros(16, 16)
    copy2d[1](torch.nn.Parameter(x).T[1:], out[:, 2:])
    assert torch.equal(out[:15, 2:], x.T[1:, :14].float())
    assert not out[15:].any()
    assert not out[:, :2].any()


def test_torch_tensors_whose_memory_is_not_their_value(torch):
    negated = torch.ones(4, dtype=torch.complex64).conj().imag
    for x, message in [
        (negated, "is a lazily negated view"),
        (torch.ones(4, device="meta"), "cannot be used in place"),
        (torch.ones(4).to_sparse(), "cannot be used in place"),
        (torch._efficientzerotensor(4), "has no memory|cannot be used in place"),
    ]:
        with pytest.raises(hd.LaunchError, match=f"argument 'x' ({message})"):
            copy[1](x, torch.zeros(4))


def test_arrays_share_memory_with_torch_both_ways(torch):
    tensor = torch.zeros(3, 4, dtype=torch.bfloat16)
    array = hd.asarray(tensor.T)
    assert (array.shape, array.strides, array.dtype) == ((4, 3), (1, 4), hd.bfloat16)
    torch.from_dlpack(array[1])[2] = 5
    assert tensor[2, 1] == 5


def test_an_arrays_description():
    array = hd.empty((2, 3, 4), hd.int16)
    assert (array.shape, array.strides, array.device) == ((2, 3, 4), (12, 4, 1), "cpu")
    assert (array.ndim, array.size, array.nbytes, len(array)) == (3, 24, 48, 2)
    assert array.numpy().ctypes.data % 64 == 0
    assert repr(array) == "hd.Array(shape=(2, 3, 4), dtype=int16, device='cpu')"
    assert hd.empty((0, 2), "bool").numpy().shape == (0, 2)
    assert hd.empty((), float).numpy().shape == ()


def test_asarray_copies_only_to_convert():
    x = np.arange(4, dtype=np.int32)
    array = hd.asarray(x, np.int32, "cpu")
    assert hd.asarray(array) is array
    for shared in (array.numpy(), np.asarray(array), np.from_dlpack(array)):
        assert np.shares_memory(shared, x)
    for copied in (np.array(array), np.from_dlpack(array, copy=True), copying.deepcopy(array)):
        np.testing.assert_array_equal(copied, x)
        assert not np.shares_memory(copied, x)
    for source in (x, array, [0, 1, 2, 3]):
        converted = hd.asarray(source, hd.bfloat16).numpy()
        assert converted.dtype == ml_dtypes.bfloat16
        assert converted.tolist() == [0, 1, 2, 3]


def test_views_and_exports_keep_the_memory_alive():
    x = np.arange(6.0)
    reference = weakref.ref(x)
    holders = [hd.asarray(x)[1:].numpy(), np.from_dlpack(hd.asarray(x)), hd.asarray(x).__dlpack__()]
    del x
    while holders:
        assert reference() is not None
        holders.pop()
        gc.collect()
    assert reference() is None


def test_a_read_only_array_stays_so():
    array = hd.asarray(np.broadcast_to(1.0, 4))[1:]
    assert not array.numpy().flags.writeable
    assert not np.from_dlpack(array).flags.writeable
    with pytest.raises(BufferError, match="needs DLPack 1"):
        array.__dlpack__()


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.data())
def test_views_match_numpy(data):
    shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0))
    expected = np.arange(np.prod(shape, dtype=int), dtype=np.int16).reshape(shape)
    array = hd.asarray(expected)
    for _ in range(2):
        order = data.draw(st.permutations(range(expected.ndim)))
        index = data.draw(arrays.basic_indices(expected.transpose(order).shape, allow_newaxis=True))
        expected, array = np.asarray(expected.transpose(order)[index]), array.permute(order)[index]
        np.testing.assert_array_equal(array.numpy(), expected, strict=True)


def test_reshape_makes_a_view_or_else_a_read_only_copy():
    x = np.arange(24).reshape(4, 6)
    view = hd.asarray(x)[:, 2:].reshape(2, -1, 2, 2)
    np.testing.assert_array_equal(view, x[:, 2:].reshape(2, 2, 2, 2))
    assert np.shares_memory(view, x)
    turned = hd.asarray(x).T
    np.testing.assert_array_equal(turned.reshape(3, -1), x.T.reshape(3, 8))
    with pytest.raises(hd.LaunchError, match="'out' is read-only"):
        copy[1](np.zeros(24), turned.reshape(24))
    for source in turned, hd.asarray(x):
        copy[1](np.zeros(24), source.reshape(24, copy=True))
    assert x[3, 5] == 23
    for shape, message in (24, "needs a copy"), ((5, -1), r"shape \(6, 4\) to \(5, -1\)"):
        with pytest.raises(hd.Error, match=message) as caught:
            turned.reshape(shape, copy=False)
        assert isinstance(caught.value, ValueError)


def test_wrong_uses_of_arrays():
    array = hd.empty((2, 3), "int8")
    for index in (2, (0, 0, 0), [0], True, np.array([0]), 1.0):
        with pytest.raises(IndexError):
            array[index]
    with pytest.raises(ValueError, match="from 0 to"):
        hd.empty((2, -1), "int8")
    with pytest.raises(hd.LaunchError, match="unknown device 'gpu'"):
        hd.empty(1, "int8", device="gpu")
    with pytest.raises(hd.LaunchError, match="too large"):
        hd.empty((2**40, 2**40), "int8")
    with pytest.raises(hd.LaunchError, match="cannot allocate"):
        hd.empty(2**55, "int8")
    with pytest.raises(hd.LaunchError, match="the array has the unsupported dtype <U1"):
        hd.asarray(["a"])


def test_heddle_loads_after_torch():
    # By then the process has no static thread-local storage left for a library to ask for.
    finish(start_python("-c", "import torch, heddle"))


def test_the_target_of_an_array_is_found_without_exporting_it():
    foreign = Foreign(np.zeros(4))
    assert [target_of(x) for x in (foreign, np.zeros(4), hd.empty(4, int))] == ["cpu"] * 3
    with hd.target("sim:sm_90"):
        assert (target_of(foreign), foreign.streams) == ("sim:sm_90", [])
    with pytest.raises(hd.LaunchError, match="the array is a list, not a tensor"):
        target_of([1])
