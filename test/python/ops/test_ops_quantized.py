"""hd.ops.linear on quantized weights, against the product with the weight that NumPy decodes."""

import math

import ml_dtypes
import numpy as np
import pytest
from ops_support import LAYOUTS, wide
from quantized_support import TYPES, dense, random_weight
from support import bfloat16, normal

import heddle as hd
from heddle.ops._chips import CHIPS
from heddle.ops._operands import Operand


def assert_product(got, x, matrix, bias=0):
    """The weights may be rounded to the type of `x`, and so is the result."""
    expected = wide(x) @ matrix + bias
    assert (got.shape, got.dtype) == (expected.shape, x.dtype)
    terms = np.sqrt(wide(x) ** 2 @ matrix**2) + np.abs(expected)
    steps = 2 if x.dtype.itemsize == 2 else 32
    assert (
        np.abs(wide(got) - expected) <= steps * float(ml_dtypes.finfo(x.dtype).eps) * terms
    ).all()


def check(x, w, has_bias=False):
    bias = normal(w.shape[0]) if has_bias else None
    got = hd.ops.linear(x, w.to("cpu"), bias)
    assert_product(got, x, dense(w).T, bias if has_bias else 0)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_every_type(target, dtype, request):
    is_sampled = target != "cpu" and request.config.option.targets is None
    if is_sampled and dtype not in (hd.int4, hd.uint3, hd.nf4, hd.float8_e4m3fn):
        pytest.skip("runs with --targets")
    zeros = np.uint8 if dtype.kind == "uint" else None
    check(normal(3, 300, dtype=bfloat16), random_weight(dtype, (70, 300), 128, zeros, bfloat16))


@pytest.mark.parametrize(
    ("tokens", "source", "group", "zeros", "scales"),
    [
        (1, np.float16, 32, np.uint8, np.float16),
        (17, bfloat16, 48, np.float32, np.float32),
        (130, np.float16, None, None, ml_dtypes.float8_e8m0fnu),
        (1, np.float32, 256, np.int32, bfloat16),
        (20, np.float32, 64, None, np.float32),
    ],
)
def test_tokens_and_groups(target, tokens, source, group, zeros, scales):
    w = random_weight(hd.uint4, (131, 333), group, zeros, scales)
    check(normal(tokens, 333, dtype=source), w, has_bias=True)


@pytest.mark.parametrize("group", [1, 5, 384])
def test_odd_groups_in_float64(group):
    check(normal(2, 500, dtype=np.float64), random_weight(hd.int5, (9, 500), group, np.int8))


def test_a_deep_product_is_split(simulator):
    w = random_weight(hd.int4, (20, 2100), scales=bfloat16)
    check(normal(3, 2100, dtype=bfloat16), w, has_bias=True)


@pytest.mark.parametrize("group", [128, 1])
def test_decoding_with_rows_for_every_processor(simulator, group):
    rows = 32 * CHIPS[simulator.removeprefix("sim:")].processors + 1
    check(normal(9, 128, dtype=bfloat16), random_weight(hd.int4, (rows, 128), group))


# With few rows, there is no room for a copy of `x` in the codes' order.
@pytest.mark.parametrize("rows", [10, 200])
def test_channels(target, rows):
    w = random_weight(hd.int4, (rows, 200), scales=bfloat16, channels=True)
    check(normal(3, 200, dtype=bfloat16), w)


def test_channels_of_more_tokens_than_are_copied_at_once():
    check(normal(11, 40), random_weight(hd.int4, (450, 40), channels=True))


def test_shapes_and_strides():
    w = random_weight(hd.int4, (9, 200))
    for shape in [(200,), (2, 3, 200), (0, 200)]:
        check(normal(*shape), w)
    for layout in LAYOUTS:
        check(layout(normal(2, 3, 200)), w)
    check(normal(2, 200), random_weight(hd.int4, (0, 200)))
    check(normal(2, 0), random_weight(hd.int4, (9, 0)), has_bias=True)


def test_codes_as_they_come(target):
    """Not packed, in another target's order, and a view among codes that are NaN."""
    x, w = normal(3, 200, dtype=bfloat16), random_weight(hd.float8_e4m3fn, (9, 200))
    around = np.full((9, 300), np.nan, ml_dtypes.float8_e4m3fn)
    around[:, :200] = w.codes.numpy()
    for codes in (w.codes.numpy(), hd.asarray(around, packed=True).repack("sm_80")[:, :200]):
        assert_product(hd.ops.linear(x, hd.Quantized(codes, w.scales)), x, dense(w).T)


@pytest.mark.parametrize("shape", [(1, 1), (9, 1), (1, 2)], ids=str)
def test_scales_broadcast(shape):
    codes = random_weight(hd.int4, (9, 200)).codes
    check(normal(3, 200), hd.Quantized(codes, normal(*shape), normal(*shape, seed=1)))


@pytest.mark.parametrize(("name", "channels"), [("bfloat16", False), ("float32", True)])
def test_gradients(target, name, channels):
    import torch

    def tensor(x):
        return torch.from_numpy(x.astype(np.float32)).to(getattr(torch, name))

    dtype = hd.dtype(name).numpy
    w = random_weight(hd.uint4, (70, 200), 64, np.uint8, dtype, channels).to("cpu")
    dout = normal(2, 3, 70, dtype=dtype)
    x, bias = tensor(normal(2, 3, 200)).requires_grad_(), torch.zeros(70, requires_grad=True)
    hd.ops.linear(x, w, bias).backward(tensor(dout))
    assert_product(hd.asarray(x.grad).numpy(), dout, dense(w))
    np.testing.assert_allclose(bias.grad, wide(dout).sum((0, 1)), atol=1e-5)


def test_autograd_notices_scales_that_changed():
    import torch

    w = hd.quantize(torch.ones(4, 200), hd.int4)
    out = hd.ops.linear(torch.ones(200, requires_grad=True), w)
    w.scales.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


@pytest.mark.parametrize("shape", [(14336, 4096), (512, 8192), (64, 1024)], ids=str)
def test_extra_memory_is_under_a_tenth_of_the_dense_weight(launches, simulator, monkeypatch, shape):
    import torch

    sizes, allocate = [], Operand.new

    def new(self, shape, dtype=None):
        sizes.append(math.prod(shape) * (dtype or self.dtype).itemsize)
        return allocate(self, shape, dtype)

    monkeypatch.setattr(Operand, "new", new)
    codes, scales = hd.empty(shape, hd.int4, packed=True), np.ones((1, 1), bfloat16)
    for channels in (None, np.arange(shape[1], dtype=np.int32)):
        w = hd.Quantized(codes, scales, channels=channels)
        for tokens in (1, 16, 40, 200, 2048):
            sizes.clear()
            x = torch.empty(tokens, shape[1], dtype=torch.bfloat16, requires_grad=True)
            out = hd.ops.linear(x, w)
            out.backward(torch.empty_like(out))
            first, *buffers, last = sizes
            assert (first, last) == (out.nbytes, x.nbytes)
            # The ordered copy of `x` lives on, while the partial sums of each span come and go.
            assert sum(sorted(buffers)[-2:]) < 2 * math.prod(shape) / 10


@pytest.mark.parametrize(
    ("x", "shape", "bias", "message"),
    [
        (normal(2, 9), (4, 8), None, r"'w' of shape \(4, 8\) must be \[out, 9\]"),
        (normal(2, 8), (2, 4, 8), None, r"'w' of shape \(2, 4, 8\) must be"),
        (normal(2, 8), (4, 8), normal(3), r"'bias' of shape \(3,\) does not broadcast"),
        (normal(2, 8, dtype=np.int8), (4, 8), None, "'x' must hold floats"),
        (normal(2, 8, dtype=ml_dtypes.float8_e5m2), (4, 8), None, "'x' must hold floats"),
    ],
)
def test_bad_arguments(x, shape, bias, message):
    with pytest.raises(hd.LaunchError, match=message):
        hd.ops.linear(x, random_weight(hd.int8, shape), bias)
