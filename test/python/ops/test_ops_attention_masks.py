"""Attention with a mask, a bias or dropout, against its definition in float64."""

import math

import pytest
import torch
from attention_support import reference
from code_support import assert_matrix_instructions, assert_unhindered
from gradient_support import BF16, F32, check, heads, randn

import heddle as hd


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def attend(q, k, v, bias=None, **options):
    return hd.ops.attention(q, k, v, bias=bias, **options)


def check_attention(*inputs, **options):
    return check(attend, reference, *inputs, roundings=2, condition=2, **options)


def dtype_for(target):
    return F32 if target == "cpu" else BF16


def test_mask(target):
    inputs = heads(70, 140, dtype_for(target), batch=2, counts=(2, 1))
    mask = torch.rand(2, 1, 70, 140) < 0.5
    mask[0, 0, 3] = False
    mask[1, 0, :, :130] = False
    dq, *_ = check_attention(*inputs, mask=mask)
    assert not dq[0, :, 3].any()
    check_attention(*inputs, mask=mask[:, :, :1], causal=True)


def test_bias_and_its_gradient(target):
    dtype = dtype_for(target)
    inputs = heads(70, 140, dtype, batch=2, counts=(2, 1))
    check_attention(*inputs, randn(2, 70, 140, dtype=dtype), causal="top_left", scale=-0.2)

    bias = randn(2, 1, 70, 140, dtype=dtype)
    lowest = torch.finfo(dtype).min
    bias[0, 0, 1] = bias[0, 0, 2, :130] = bias[0, 0, 5, ::2] = -math.inf
    # The scores vanish in the sum, so such a row is the mean of the values.
    bias[0, 0, 3] = bias[0, 0, 4, 10:] = bias[0, 0, 5, 1::2] = lowest
    dq, *_ = check_attention(*inputs, bias)
    assert not dq[0, :, 1].any()


@pytest.mark.parametrize("shape", [(), (20,), (9, 1), (2, 1, 1, 20), (2, 4, 9, 20)], ids=str)
def test_broadcast_biases(shape):
    inputs = heads(9, 20, F32, batch=2, counts=(4, 2))
    bias = randn(2, 4, 9, 20)[tuple(slice(n) for n in (1,) * (4 - len(shape)) + shape)]
    bias = bias.reshape(shape).requires_grad_()
    wide = bias.detach().double().requires_grad_()
    attend(*inputs, bias).square().sum().backward()
    reference(*(x.double() for x in inputs), wide).square().sum().backward()
    torch.testing.assert_close(bias.grad.double(), wide.grad, atol=1e-4, rtol=1e-4)


@pytest.mark.thorough
def test_everything_at_once(target):
    dtype = dtype_for(target)
    inputs = heads(70, 90, dtype, batch=2, counts=(2, 1))
    options = {"mask": torch.rand(70, 90) < 0.8, "causal": True, "lengths": [50, 90]}
    with hd.deterministic():
        check_attention(*inputs, randn(90, dtype=dtype), dropout=0.25, seed=2**40 + 5, **options)


def test_decoding_shares_out_the_keys(target):
    dtype = dtype_for(target)
    inputs = heads(1, 600, dtype, counts=(4, 2))
    bias = randn(4, 1, 600, dtype=dtype)
    bias[0], bias[1], bias[2, :, :500] = torch.finfo(dtype).min, -math.inf, -math.inf
    check_attention(*inputs, bias, mask=torch.rand(600) < 0.9, dropout=0.5, seed=1)


@pytest.mark.thorough
def test_dropping_everything_gives_zeros():
    gradients = check_attention(*heads(9, 20, F32), dropout=1, seed=0)
    assert not any(x.any() for x in gradients)


@pytest.mark.thorough
def test_training_with_a_mask_is_unhindered(launches, simulator):
    x = torch.zeros(4, 40, 256, 64, dtype=BF16, requires_grad=True)
    hd.ops.attention(x, x, x, mask=torch.zeros(256, 256, dtype=torch.bool)).backward(x.detach())
    for launch in launches:
        if "tile.dot" in launch.ir():
            kernel = launch.compile()
            assert_matrix_instructions(kernel)
            assert_unhindered(kernel)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": torch.zeros(9, 20)}, "'mask' must hold bool, not float32"),
        ({"bias": torch.zeros(9, 20).bool()}, "'bias' must hold floats, not bool"),
        ({"bias": torch.zeros(9, 21)}, r"'bias' of shape \(9, 21\) does not broadcast to"),
        ({"mask": torch.zeros(1, 1, 1, 9, 20).bool()}, "'mask' of shape .* does not broadcast"),
        ({"dropout": 1.5, "seed": 0}, "'dropout' must be from 0 to 1"),
        ({"dropout": 0.5}, "dropout needs an integer 'seed'"),
        ({"dropout": 0.5, "seed": 0.5}, "dropout needs an integer 'seed'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(hd.LaunchError, match=message):
        hd.ops.attention(*heads(9, 20, F32), **options)
