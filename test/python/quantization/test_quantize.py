"""hd.quantize and hd.Quantized."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
from ops_support import LAYOUTS, wide
from quantized_support import TYPES, dense, levels, random_weight, spread, values_of
from support import bfloat16, normal

import heddle as hd


def assert_nearest(w, original):
    """No other code would have come closer."""
    scales, zeros = spread(w.scales, w), spread(w.zeros, w)
    options = (levels(w.dtype) - zeros[..., None]) * scales[..., None]
    least = np.abs(options - wide(original)[..., None]).min(-1)
    slack = 1e-6 * (np.abs(wide(original)) + np.abs(zeros * scales))
    assert (np.abs(dense(w) - wide(original)) <= least + slack).all()


def assert_unclipped(w, original):
    half_step = spread(w.scales, w) * np.diff(levels(w.dtype)).max() / 2
    assert (np.abs(dense(w) - wide(original)) <= half_step * 1.0001).all()


def peaks(x, group):
    return np.maximum.reduceat(np.abs(wide(x)), range(0, x.shape[-1], group), axis=-1)


def check(dtype, group, zero_point, source=np.float32):
    x = normal(19, 300, dtype=source)
    x[3, :256] = 0
    w = hd.quantize(x, dtype, group, zero_point)
    assert (w.shape, w.dtype, w.group) == (x.shape, dtype, group or 300)
    assert_nearest(w, x)
    if dtype.bits > 1:
        assert_unclipped(w, x)
    if group and 256 % group == 0:
        assert not dense(w)[3, :256].any()
    return x, w


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_every_type_rounds_to_its_nearest_code(dtype):
    x, w = check(dtype, 128, False)
    if dtype.bits > 1:
        top = levels(dtype)[-1] - spread(w.zeros, w)[0, 0]
        np.testing.assert_allclose(w.scales, peaks(x, 128) / top, rtol=1e-6)
    assert (w.zeros is None) == (dtype.kind != "uint" and dtype.bits > 1)


@pytest.mark.parametrize(
    ("dtype", "group", "zero_point", "source"),
    [
        (hd.int4, 128, False, bfloat16),
        (hd.uint3, 32, True, np.float16),
        (hd.float4_e2m1fn, 48, True, np.float32),
    ],
    ids=str,
)
def test_on_every_target(target, dtype, group, zero_point, source):
    _, w = check(dtype, group, zero_point, source)
    assert w.scales.dtype == source
    np.testing.assert_allclose(w.dequantize(), dense(w), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("group", [1, 7, 256, 1000, None])
def test_group_sizes(group):
    check(hd.int5, group, True)


def test_a_zero_point_spends_the_codes_on_the_range():
    x = np.tile(np.arange(-3, 13, dtype=np.float32) / 4, (2, 1))
    w = hd.quantize(x, hd.uint4, 16, zero_point=True)
    assert (w.scales.tolist(), w.zeros.tolist()) == ([[0.25]] * 2, [[3]] * 2)
    np.testing.assert_array_equal(values_of(w.codes), [range(16)] * 2)
    np.testing.assert_array_equal(w.dequantize(), x)


@pytest.mark.parametrize("dtype", [hd.int1, hd.uint1], ids=str)
def test_one_bit_keeps_the_sign_and_the_mean_magnitude(dtype):
    x = np.array([[1, -2, 3, -6], [0, 0, 0, 0], [5, 5, 5, 5], [9, 11, 9, 11]], np.float32)
    signs = [[3, -3, 3, -3], [0] * 4, [5] * 4, [10] * 4]
    np.testing.assert_allclose(dense(hd.quantize(x, dtype)), signs)
    centered = [[2, -4, 2, -4], [0] * 4, [5] * 4, [9, 11, 9, 11]]
    np.testing.assert_allclose(dense(hd.quantize(x, dtype, zero_point=True)), centered, rtol=2**-7)


@pytest.mark.parametrize(("dtype", "emax"), [(hd.float4_e2m1fn, 2), (hd.float8_e4m3fn, 8)], ids=str)
def test_mx_scales_follow_the_largest_exponent(dtype, emax):
    x = normal(8, 70) * 2.0 ** np.arange(-60, 60, 15, dtype=np.float32)[:, None]
    x[2, 32:64] = 0
    w = hd.quantize(x, dtype, 32, scale_dtype=hd.float8_e8m0fnu)
    assert w.scales.dtype == ml_dtypes.float8_e8m0fnu
    expected = np.floor(np.log2(np.maximum(peaks(x, 32), 2.0**-140))) - emax
    np.testing.assert_array_equal(wide(w.scales), 2.0 ** np.maximum(expected, -127))
    assert_nearest(w, x)
    np.testing.assert_array_equal(w.dequantize(), dense(w))


@pytest.mark.parametrize("scale_dtype", [hd.float16, hd.float8_e8m0fnu], ids=str)
def test_coarse_scales_round_up(scale_dtype):
    x = normal(6, 128) * 10.0 ** np.arange(-7, 5, 2, dtype=np.float32)[:, None]
    assert_unclipped(hd.quantize(x, hd.int8, scale_dtype=scale_dtype), x)


def near_the_largest_half():
    x = np.random.default_rng(0).uniform(-65504, 65504, (16, 32)).astype(np.float16)
    x[:, 0], x[1::2, 1] = np.linspace(65504, 60000, 16), -65504
    x[0, 1:], x[2], x[4, :24] = 0, 65504, 65504
    return x


@pytest.mark.parametrize(
    ("dtype", "zero_point", "scale_dtype"),
    [
        (hd.int4, False, hd.float16),
        (hd.uint8, False, hd.bfloat16),
        (hd.int3, False, hd.float8_e8m0fnu),
        (hd.uint4, True, hd.float32),
        (hd.nf4, True, hd.float32),
        (hd.float8_e4m3fn, False, hd.float16),
        (hd.int1, True, hd.float32),
    ],
    ids=str,
)
def test_float16_weights_stay_finite(dtype, zero_point, scale_dtype):
    x = near_the_largest_half()
    w = hd.quantize(x, dtype, 32, zero_point, scale_dtype=scale_dtype)
    assert np.isfinite(w.dequantize(hd.float16)).all()
    # Each has the nearest code of those that float16 can hold, which ends at 65520.
    options = (levels(dtype) - spread(w.zeros, w)[..., None]) * spread(w.scales, w)[..., None]
    errors = np.where(np.abs(options) < 65520, np.abs(options - wide(x)[..., None]), np.inf)
    assert (np.abs(dense(w) - wide(x)) <= errors.min(-1) + 0.1).all()


def test_the_largest_half_keeps_the_largest_code(target):
    w = hd.quantize(near_the_largest_half(), hd.int4, 32)
    # 65504 / 7 lies between the float16 values 9352 and 9360.
    assert dense(w)[0, 0] == 7 * 9352
    got = hd.ops.linear(np.eye(32, dtype=np.float16), w)
    np.testing.assert_array_equal(got, dense(w).T.astype(np.float16))


@pytest.mark.parametrize("shape", [(200,), (2, 3, 200), (0, 200), (3, 0)], ids=str)
def test_other_shapes(shape):
    x = normal(*shape)
    w = hd.quantize(x, "int4", zero_point=True)
    assert_nearest(w, x)
    np.testing.assert_allclose(w.dequantize(), dense(w), rtol=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(layout):
    x = normal(5, 200)
    expected = dense(hd.quantize(x, hd.int4))
    np.testing.assert_array_equal(dense(hd.quantize(layout(x), hd.int4)), expected)


def test_results_are_the_callers_kind_of_array():
    import torch

    x = normal(4, 256)
    expected = hd.quantize(x, hd.uint4).dequantize()
    parameter = torch.nn.Parameter(torch.from_numpy(x))
    for given, kind in ((x, np.ndarray), (parameter, torch.Tensor), (hd.asarray(x), hd.Array)):
        w = hd.quantize(given, hd.uint4)
        assert all(isinstance(each, kind) for each in (w.scales, w.zeros, w.dequantize()))
        np.testing.assert_array_equal(np.asarray(w.dequantize()), expected)


def test_size():
    w = hd.quantize(normal(8, 256, dtype=bfloat16), hd.int3, zero_point=True)
    assert w.nbytes == 8 * 256 * 3 // 8 + 8 * 2 * (2 + 1)
    assert repr(w) == (
        "hd.Quantized(shape=(8, 256), dtype=int3, group=128, zero_point=True, device='cpu')"
    )


def test_copies_and_moves_keep_the_weight(target):
    plain = random_weight(hd.int3, (5, 200), 64, np.int8, channels=True)
    w = plain.to("cpu")
    assert w.codes.packed and not plain.codes.packed
    with hd.target("cpu"):
        for other in (w, pickle.loads(pickle.dumps(w)), copy.deepcopy(w), w.to("cpu")):
            np.testing.assert_array_equal(dense(other), dense(plain))
        np.testing.assert_allclose(w.dequantize(np.float64), dense(plain), rtol=1e-15)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 3e38])
def test_weights_must_be_finite(bad):
    x = normal(2, 40, 200)
    x[1, [21, 35], 199] = bad
    with pytest.raises(hd.LaunchError, match=r"w\[1, 21, :\] holds NaN, an infinity"):
        hd.quantize(x, hd.int4, zero_point=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"w": np.zeros((2, 2), np.int32)}, "'w' must hold floats"),
        ({"w": [[1.0]]}, "'w' must be an array"),
        ({"w": np.zeros(())}, r"'w' has shape \(\)"),
        ({"dtype": hd.float16}, "'dtype' must be .* 8 bits or fewer, not float16"),
        ({"dtype": hd.float8_e8m0fnu}, "it is a scale"),
        ({"group": 0}, "'group' must be a positive integer or None, not 0"),
        ({"group": 32.0}, "'group' must be"),
        ({"zero_point": 8}, "'zero_point' must be True or False"),
        ({"scale_dtype": hd.int8}, "'scale_dtype' must be one of"),
        ({"dtype": hd.int1, "scale_dtype": hd.float8_e8m0fnu}, "'scale_dtype' cannot be"),
        ({"dtype": hd.int8, "scale_dtype": hd.float16}, r"w\[0, :\] needs a scale too large"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(hd.LaunchError, match=message):
        hd.quantize(**{"w": np.full((2, 8), 1e9, np.float32), "dtype": hd.int4} | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"codes": np.zeros((2, 200), np.int32)}, "'codes' must be .* not int32"),
        ({"codes": np.zeros((), np.int8)}, r"'codes' has shape \(\)"),
        ({"scales": None}, "'scales' must be an array"),
        ({"scales": np.ones((2, 2), np.int8)}, "'scales' must hold floats"),
        ({"scales": np.ones(2)}, r"'scales' has shape \(2,\), .* need \(2, 2\)"),
        ({"group": 32}, r"'scales' has shape \(2, 2\), .* groups of 32 need \(2, 7\)"),
        ({"zeros": np.ones((3, 2))}, r"'zeros' has shape \(3, 2\)"),
        ({"zeros": np.ones((2, 2), bool)}, "'zeros' must hold numbers"),
        ({"channels": np.arange(200.0)}, "'channels' must hold integers"),
        ({"channels": np.arange(199)}, r"'channels' has shape \(199,\)"),
        ({"channels": np.arange(200) // 2 * 2}, "permutation of 0 to 199, but lacks 1"),
    ],
)
def test_bad_fields(changes, message):
    fields = {"codes": np.zeros((2, 200), np.int8), "scales": np.ones((2, 2))}
    with pytest.raises(hd.LaunchError, match=message):
        hd.Quantized(**fields | changes)


def test_scales_have_no_gradient():
    import torch

    with pytest.raises(hd.LaunchError, match="'scales' requires a gradient"):
        hd.Quantized(np.zeros((2, 8), np.int8), torch.ones(2, 1, requires_grad=True))
