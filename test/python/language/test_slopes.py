"""hd.value_and_slope, against PyTorch's derivatives."""

import numpy as np
import pytest
import torch

import heddle as hd


@hd.kernel
def differentiate(x, out, FUNCTIONS: hd.Const):
    for i, function in enumerate(FUNCTIONS):
        out[i].store((0, 0), hd.stack(hd.value_and_slope(function, x.load(0, 16)), 0))


def functions(m):
    return (
        lambda x: 3 - x * x / (x - 5) + -x,
        lambda x: m.exp(x) * m.exp2(-x) + m.sin(x) * m.cos(2 * x),
        lambda x: m.log(x + 4) * m.log2(x + 5) + m.sqrt(x + 4) * m.rsqrt(x + 6),
        lambda x: 2 * m.tanh(x / 2) + m.erf(x),
        lambda x: m.sigmoid(x),
        lambda x: m.abs(x - 0.1) + m.maximum(x, x * x - 0.3) * m.minimum(x, 0.7 - x),
        lambda x: m.where(x > 0.1, x**3, 1.5) + m.floor(x) * x,
        lambda x: (x + 4) ** 1.5 + 2.0**x + (x + 4) ** x,
    )


@pytest.mark.parametrize(
    "dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.thorough)]
)
def test_slopes_match_autograd(target, dtype):
    x, out = np.arange(-2, 2, 0.25, dtype=dtype), np.empty((8, 2, 16), dtype)
    differentiate[1](x, out, functions(hd))
    for function, got in zip(functions(torch), out, strict=True):
        leaf = torch.tensor(x, dtype=torch.float64, requires_grad=True)
        y = function(leaf)
        expected = torch.stack([y.detach(), *torch.autograd.grad(y.sum(), leaf)])
        np.testing.assert_allclose(got, expected, rtol=0, atol=1000 * np.finfo(dtype).eps)


def test_casts_pass_a_slope_and_what_the_function_holds_is_fixed():
    @hd.kernel
    def held(x, out):
        fixed = x.load(0, 4)
        out[0].store(0, hd.value_and_slope(lambda y: hd.fma(y, fixed, y), fixed)[1])
        out[1].store(0, hd.value_and_slope(lambda y: y.to(hd.float64) * y, fixed)[1])
        out[2].store(0, hd.value_and_slope(lambda y: fixed, fixed)[1])

    x, out = np.arange(4, dtype=np.float16), np.empty((3, 4), np.float32)
    held[1](x.astype(np.float32), out)
    np.testing.assert_array_equal(out, [x + 1, 2 * x, 0 * x])
    differentiate[1](x, out[None, :2], (lambda y: 3 * y * y,))
    np.testing.assert_array_equal(out[1], 6 * x)


def repeated(x):
    for _ in range(3):
        x = x * x
    return x


def branched(x):
    return hd.exp(x) if hd.block_id(0) == 0 else x


@pytest.mark.parametrize(
    "function", [lambda x: x - hd.sum(x), lambda x: x[::-1], lambda x: x % 2, repeated, branched]
)
def test_what_has_no_rule_is_refused(function):
    with pytest.raises(hd.CompileError, match="cannot take a slope through"):
        differentiate[1](np.ones(16, np.float32), np.empty((1, 2, 16), np.float32), (function,))
