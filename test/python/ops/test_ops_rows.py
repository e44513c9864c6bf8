"""Softmax, the norms and rotary embedding."""

import numpy as np
import pytest
from ops_support import LAYOUTS, assert_close, wide
from support import FLOATS, bfloat16, normal

import heddle as hd


def softmax(x):
    with np.errstate(invalid="ignore"):
        weights = np.exp(wide(x) - wide(x).max(-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(-1, keepdims=True)


def rms_norm(x, eps=1e-6):
    return wide(x) / np.sqrt(np.mean(wide(x) ** 2, -1, keepdims=True) + eps)


def layer_norm(x, eps=1e-5):
    return rms_norm(wide(x) - wide(x).mean(-1, keepdims=True), eps)


each_op = pytest.mark.parametrize("reference", [softmax, layer_norm, rms_norm])


def check(reference, x):
    assert_close(getattr(hd.ops, reference.__name__)(x), reference(x), x.dtype)


@each_op
@pytest.mark.parametrize("dtype", FLOATS)
def test_dtypes(target, reference, dtype):
    check(reference, normal(2, 35, 48, dtype=dtype))


@each_op
@pytest.mark.parametrize("shape", [(3, 1), (65,), (2, 4097)])
def test_widths(target, reference, shape):
    check(reference, normal(*shape))


@each_op
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(target, reference, layout):
    check(reference, layout(normal(2, 3, 5, 48)))


@pytest.mark.parametrize("op", [hd.ops.softmax, hd.ops.layer_norm, hd.ops.rms_norm])
@pytest.mark.parametrize("shape", [(0, 4), (4, 0)])
def test_empty(op, shape):
    assert op(normal(*shape)).shape == shape


@pytest.mark.parametrize("width", [48, 17_001])
def test_softmax_of_extremes(target, width):
    x = normal(6, width)
    x[0, : width // 2] = -np.inf
    x[1] = -np.inf
    x[2, 7] = np.nan
    x[3, 7] = np.inf
    x[4] *= 1e30
    x[5] = np.finfo(np.float32).min
    check(softmax, x)


@pytest.mark.parametrize("width", [48, 4097])
def test_layer_norm_far_from_zero(target, width):
    x = normal(3, width) + 10_000
    x[2] = 10_000.1
    check(layer_norm, x)


def test_half_norms_do_not_overflow(target):
    x = normal(3, 48, dtype=np.float16) * np.float16(10_000)
    check(layer_norm, x)
    check(rms_norm, x)


@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
def test_weight_bias_and_eps(target, dtype):
    x, weight, bias = normal(3, 1100, dtype=dtype), normal(1100), normal(1100, dtype=dtype, seed=1)
    expected = layer_norm(x, 0.5) * weight + wide(bias)
    assert_close(hd.ops.layer_norm(x, weight, bias, 0.5), expected, dtype)
    assert_close(hd.ops.layer_norm(x, bias=bias), layer_norm(x) + wide(bias), dtype)
    assert_close(hd.ops.rms_norm(x, weight, eps=2), rms_norm(x, 2) * weight, dtype)


def rope(x, cos, sin, interleaved):
    """Rotation as a product of complex numbers."""
    half = x.shape[-1] // 2
    first, second = np.s_[0::2, 1::2] if interleaved else np.s_[:half, half:]
    x, out = wide(x), np.empty(x.shape)
    turned = (x[..., first] + 1j * x[..., second]) * (wide(cos) + 1j * wide(sin))
    out[..., first], out[..., second] = turned.real, turned.imag
    return out


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(
    ("shape", "angles", "dtype"),
    [
        ((2, 3, 19, 64), (19, 32), bfloat16),
        ((2, 19, 3, 6), (19, 1, 3), np.float32),
        ((2, 3, 5, 6), (2, 1, 5, 3), np.float64),
        ((2100,), (1050,), np.float32),
        ((0, 6), (3,), np.float32),
    ],
)
def test_rope(target, interleaved, shape, angles, dtype):
    x, cos, sin = normal(*shape, dtype=dtype), np.cos(normal(*angles)), np.sin(normal(*angles))
    expected = rope(x, cos, sin, interleaved)
    assert_close(hd.ops.rope(x, cos, sin, interleaved=interleaved), expected, dtype)
    cos, sin = (np.repeat(t, 2, -1) if interleaved else np.tile(t, 2) for t in (cos, sin))
    assert_close(hd.ops.rope(x, cos, sin, interleaved=interleaved), expected, dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rope_with_any_strides(target, layout):
    x, cos, sin = normal(2, 5, 6), normal(5, 3), normal(5, 3, seed=1)
    got = hd.ops.rope(layout(x), layout(cos), sin)
    assert_close(got, rope(x, cos, sin, False), np.float32)
