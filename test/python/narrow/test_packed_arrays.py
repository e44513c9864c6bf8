"""Packed arrays on their own, against NumPy's `packbits`."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import heddle as hd

INTEGERS = [hd.dtype(f"{kind}{bits}") for kind in ("int", "uint") for bits in range(1, 8)]


def packbits(values, bits):
    low = np.unpackbits(values.astype(np.uint8)[..., None], axis=-1, count=bits, bitorder="little")
    rows = low.reshape(*values.shape[:-1], values.shape[-1] * bits)
    return np.packbits(rows, axis=-1, bitorder="little")


def integers(shape, dtype):
    low = -(1 << dtype.bits - 1) if dtype.kind == "int" else 0
    return np.random.default_rng(0).integers(low, low + (1 << dtype.bits), shape)


def assert_holds(array, expected):
    np.testing.assert_array_equal(array.numpy().astype(np.int64), expected, strict=True)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_low_bits_come_first_and_rows_start_on_a_byte(dtype):
    for shape in [(0,), (1,), (0, 9), (3, 0), (2, 3, 13), (2, 64), *((3, n) for n in range(1, 10))]:
        values = integers(shape, dtype)
        data = packbits(values, dtype.bits)
        array = hd.asarray(values, dtype, packed=True)
        assert (array.shape, array.dtype, array.packed) == (shape, dtype, True)
        assert array.nbytes == data.nbytes
        assert array.numpy().dtype == dtype.numpy
        np.testing.assert_array_equal(array.view(hd.uint8).numpy(), data, strict=True)
        assert_holds(hd.asarray(data).view(dtype)[..., : shape[-1]], values)


@pytest.mark.parametrize("name", ["float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn", "nf4"])
def test_floats_are_packed_as_their_codes(name):
    dtype = hd.dtype(name)
    codes = np.arange(1 << dtype.bits, dtype=np.uint8)[::-1]
    array = hd.asarray(codes.view(dtype.numpy), dtype, packed=True)
    np.testing.assert_array_equal(array.view(hd.uint8), packbits(codes, dtype.bits))
    np.testing.assert_array_equal(array.numpy(), codes.view(dtype.numpy), strict=True)


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(st.data(), st.sampled_from(INTEGERS))
def test_views_match_numpy(data, dtype):
    leading = data.draw(arrays.array_shapes(min_dims=0, max_dims=2, max_side=3))
    expected = integers((*leading, data.draw(st.integers(0, 30))), dtype)
    array = hd.asarray(expected, dtype, packed=True)
    for _ in range(3):
        order = data.draw(st.permutations(range(expected.ndim)))
        expected, array = expected.transpose(order), array.permute(order)
        runs = [st.builds(slice, st.integers(0, n // 2), st.none()) for n in expected.shape]
        index = data.draw(
            st.tuples(*runs) | arrays.basic_indices(expected.shape, allow_newaxis=True)
        )
        expected, array = np.asarray(expected[index]), array[index]
        for each in (array, array.copy(), pickle.loads(pickle.dumps(array))):
            assert (each.dtype, each.packed) == (dtype, array.packed)
            assert_holds(each, expected)
        if expected.ndim:
            packed = hd.asarray(array, packed=True).view(hd.uint8).view(dtype)
            assert_holds(packed[..., : expected.shape[-1]], expected)


def test_slices_share_memory_and_copies_do_not():
    data = np.zeros((2, 4), np.uint8)
    array = hd.asarray(data).view(hd.uint4)
    view, copies = array.T[3:6, 1], [array.copy(), copy.deepcopy(array), array[:, ::2], array[:, 1]]
    data[1] = [0x10, 0x32, 0x54, 0x76]
    assert_holds(view, np.array([3, 4, 5]))
    assert not any(each.numpy().astype(int).any() for each in copies)
    assert not any(each.numpy().flags.writeable for each in copies[2:])


def test_asarray_changes_only_what_is_asked():
    values = integers((4, 6), hd.int4)
    array = hd.asarray(values, hd.int4, packed=True)
    assert repr(array) == "hd.Array(shape=(4, 6), dtype=int4, device='cpu', packed=True)"
    assert (len(array), array.size, array.ndim) == (4, 24, 2)
    assert hd.asarray(array) is hd.asarray(array, hd.int4, "cpu", packed=True) is array
    assert array.repack() is array
    for result, is_packed in [
        (hd.asarray(array, packed=False), False),
        (hd.asarray(array, hd.int5), True),
        (hd.asarray(values, hd.int8, packed=True), False),
    ]:
        assert result.packed == is_packed
        assert_holds(result, values)
    columns = hd.asarray(array.T, packed=True)
    np.testing.assert_array_equal(columns.view(hd.uint8), packbits(values.T, 4))


def test_reshape_keeps_the_packed_axis_or_regroups_its_bytes():
    values = integers((2, 3, 32), hd.int3)
    array = hd.asarray(values, hd.int3, packed=True)
    assert_holds(array[..., 3:].reshape(-1, 29), values[..., 3:].reshape(-1, 29))
    assert_holds(array.permute(2, 0, 1).reshape(32, 6), values.transpose(2, 0, 1).reshape(32, 6))
    assert_holds(array[..., 8:].reshape(6, 3, 8), values[..., 8:].reshape(6, 3, 8))
    assert_holds(array.reshape(-1), values.ravel())
    assert array[:0].reshape(0, 7).shape == (0, 7)
    for source, shape in [(array, (-1, 4)), (array[..., 1:9], -1), (array[..., :8], -1)]:
        with pytest.raises(ValueError, match="copy"):
            source.reshape(shape, copy=False)
        assert_holds(source.reshape(shape), source.numpy().astype(int).reshape(shape))


def test_words_are_viewed_as_packed_elements_and_back():
    words = np.array([[0x76543210, 0x0FEDCBA9]], np.int32)
    codes = hd.asarray(words).view(hd.uint4)
    assert_holds(codes, np.array([[0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 0]]))
    assert np.shares_memory(codes.view(hd.int32).numpy(), words)
    np.testing.assert_array_equal(codes.T.view(hd.int32), words.T)
    assert_holds(codes[0, 7:10].view(hd.int4), np.array([7, -7, -6]))
    assert_holds(codes[0, 2:4].view(hd.uint2), np.array([2, 0, 3, 0]))
    assert (codes.view(hd.nf4).dtype, codes.view(hd.nf4).shape) == (hd.nf4, (1, 16))
    assert_holds(codes[0, :4].view(hd.uint4, packed=False), np.array([0, 2]))


def test_ordinary_views_match_numpy():
    x = np.arange(48, dtype=np.int16).reshape(3, 16)[::-1, 4:12]
    for dtype in (np.float16, np.uint8, np.int64):
        view = hd.asarray(x).view(dtype).numpy()
        np.testing.assert_array_equal(view, x.view(dtype), strict=True)
        assert np.shares_memory(view, x)


@pytest.mark.parametrize("dtype", [hd.uint1, hd.int3, hd.int4, hd.uint7, hd.int8], ids=str)
@pytest.mark.parametrize("device", hd.devices())
def test_a_targets_order_holds_the_same_elements(dtype, device):
    values = integers((3, 200), dtype)
    plain = hd.asarray(values, dtype, device, packed=True)
    array = plain.repack("sm_90")
    assert (array.packed, array.shape, array.nbytes) == (True, (3, 200), 3 * 32 * dtype.bits)
    assert_holds(array, values)
    assert_holds(array._whole_blocks(), np.pad(values, [(0, 0), (0, 56)]))
    assert array[:, :199]._whole_blocks().shape == (3, 199)
    assert_holds(array.T[130:191, ::-1], values.T[130:191, ::-1])
    np.testing.assert_array_equal(array.view(hd.uint8), packbits(values, dtype.bits))
    assert_holds(hd.asarray(array, packed=False), values)
    for each in (array, hd.asarray(array, device="cpu"), pickle.loads(pickle.dumps(array))):
        assert each.repack("sm_90") is each
        assert_holds(each, values)
    assert array.repack("cpu").nbytes == plain.nbytes


def test_the_default_order_is_that_of_a_launch(target):
    array = hd.empty((2, 100), hd.int4, packed=True).repack()
    assert array.repack(target) is array
    assert array.nbytes == (100 if target == "cpu" else 128)


def test_a_pickle_holds_the_plain_order():
    values = integers((2, 128), hd.int4)
    assert packbits(values, 4).tobytes() in pickle.dumps(
        hd.asarray(values, hd.int4, packed="sm_90")
    )


def test_wrong_uses_name_their_cause():
    array, data = hd.empty((4, 6), hd.int4, packed=True), hd.empty((4, 6), hd.uint8)
    for action, error, message in [
        (lambda: hd.empty(4, hd.float16, packed=True), ValueError, "8 bits or fewer"),
        (lambda: hd.asarray([True], packed=True), ValueError, "can be packed, not bool"),
        (lambda: hd.asarray(1, hd.int4, packed=True), ValueError, "no axis to pack"),
        (lambda: hd.empty(4, hd.int4, packed=2), TypeError, "True, False or the name"),
        (lambda: hd.empty(2**62, hd.int1, packed=True), hd.LaunchError, "too large"),
        (lambda: array.repack("sm_10"), hd.LaunchError, "unknown target 'sm_10'"),
        (lambda: array[0, 6], IndexError, "out of bounds for axis 1 with size 6"),
        (lambda: array.strides, hd.Error, "a packed array has no strides"),
        (lambda: hd.ops.softmax(array), hd.LaunchError, "'x' cannot be used: a packed array"),
        (lambda: np.asarray(array, copy=False), ValueError, "must be copied"),
        (lambda: array[:, 1:].view(hd.uint8), ValueError, "rows start inside a byte"),
        (lambda: array.view(hd.int16), ValueError, "3 bytes, which is no multiple of 2"),
        (lambda: data.T.view(hd.int16), ValueError, "not contiguous"),
        (lambda: data[:, :4].view(hd.int32), ValueError, "not aligned to 4 bytes"),
        (lambda: data[0, 0].view(hd.int4), ValueError, "give the array an axis"),
        (lambda: hd.TensorSpec(4, hd.int4, (2,), packed=True), ValueError, "is row-major"),
    ]:
        with pytest.raises(error, match=message):
            action()
