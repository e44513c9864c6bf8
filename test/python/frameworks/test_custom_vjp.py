import gc
import re
import weakref

import numpy as np
import pytest
import torch

import heddle as hd


@hd.kernel
def multiply(x, y, out):
    out.store(0, x.load(0, 16) * y.load(0, 16))


def times(x, y):
    out = torch.empty_like(x) if isinstance(x, torch.Tensor) else np.empty_like(x)
    multiply[1](x, y, out)
    return out


product = hd.custom_vjp(times)
product.defvjp(
    lambda x, y: (product(x, y), (x, y)),
    lambda saved, g: (times(g, saved[1]), times(g, saved[0])),
)


def leaf(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def test_autograd_uses_the_rules(target):
    x, y = leaf(1, 2, 3), leaf(4, 5, 6)
    product(product(x, y=y), x).sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([8, 20, 36], [1, 4, 9])


def test_without_a_gradient_only_the_function_runs():
    plain = hd.custom_vjp(times)
    assert plain(np.ones(2), np.full(2, 3.0)).tolist() == [3, 3]
    with torch.no_grad():
        assert plain(leaf(2), leaf(3)).tolist() == [6]
    with pytest.raises(hd.LaunchError, match=r"times has no gradient; define it with times\.def"):
        plain(leaf(2), leaf(3))


def test_nested_values_defaults_and_fixed_arguments():
    @hd.custom_vjp(nondiff_argnums=[0])
    def f(factor, inputs, shift=1.0):
        return {"sum": factor * inputs["a"] + inputs["b"][1] + shift, "rest": (inputs["a"] * 2, 7)}

    def backward(factor, note, g):
        assert note == "kept"
        assert not g["rest"][0].any()
        return {"b": [None, g["sum"]], "a": factor * g["sum"]}, None

    f.defvjp(lambda factor, inputs, shift: (f(factor, inputs, shift), "kept"), backward)
    a, unused, b = leaf(1), leaf(2), leaf(3)
    out = f(10, {"a": a, "b": [unused, b]})
    assert (out["sum"].item(), out["rest"][1]) == (14, 7)
    out["sum"].backward()
    assert (a.grad.item(), unused.grad, b.grad.item()) == (10, None, 1)
    with pytest.raises(hd.LaunchError, match="'factor' of f requires a gradient, but has none"):
        f(a, {"a": a, "b": [b, b]})


@pytest.mark.parametrize("user", [product, torch.mul])
def test_a_kernel_overwrites_what_autograd_saved(target, user):
    x, y = leaf(1, 2), torch.ones(2, dtype=torch.float64)
    out = user(x, y)
    multiply[1](x, x, y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_a_second_derivative_is_an_error():
    x = leaf(1, 2)
    [gradient] = torch.autograd.grad(product(x, x).sum(), x, create_graph=True)
    assert gradient.tolist() == [2, 4]
    with pytest.raises(hd.LaunchError, match="times has no second derivative"):
        torch.autograd.grad((gradient + x).sum(), x)


def test_a_saved_result_is_freed_without_the_collector():
    gc.disable()
    try:
        result = weakref.ref(hd.ops.softmax(leaf(1, 2)))
        assert result() is None
    finally:
        gc.enable()


MISTAKES = {
    "must return (result, residuals)": (lambda x, y: x + 1, None),
    "must return PyTorch tensors": (lambda x, y: (1.0, ()), None),
    "a tuple of 2: a gradient or None for each of 'x', 'y'": (None, lambda _, g: g),
    "shape (1,) for 'y'[0], which needs a tensor of shape (2,)": (None, lambda _, g: (g, [g[1:]])),
    "for 'y', which needs a tuple or list of 1": (None, lambda _, g: (g, g)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_in_the_rules(message):
    forward, backward = MISTAKES[message]
    f = hd.custom_vjp(lambda x, y: x + y[0])
    f.defvjp(forward or (lambda x, y: (f(x, y), ())), backward or (lambda _, g: (g, [g])))
    with pytest.raises(hd.LaunchError, match=re.escape(message)):
        f(leaf(1, 2), [leaf(3, 4)]).sum().backward()


def test_mistakes_in_the_definition():
    with pytest.raises(hd.LaunchError, match="takes a function, not a tuple"):
        hd.custom_vjp((0,))
    with pytest.raises(hd.LaunchError, match="defvjp takes two functions"):
        hd.custom_vjp(times).defvjp(times, None)
    for f, message in [
        (hd.custom_vjp(lambda x, *, k=1: x), "'k' of <lambda> must not be keyword-only"),
        (hd.custom_vjp(lambda x: x, [1]), "nondiff_argnums has 1, but <lambda> takes 1"),
    ]:
        f.defvjp(times, times)
        with pytest.raises(hd.LaunchError, match=message):
            f(leaf(1))


def test_forward_mode_is_refused_rather_than_dropped():
    x = torch.ones(2, 3)
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x, x)
        with pytest.raises(hd.LaunchError, match="no forward-mode derivative"):
            hd.ops.softmax(dual)


def test_a_gradient_that_is_known_to_be_zero():
    x = torch.rand(2, 3, requires_grad=True)
    hd.ops.softmax(x).sgn().sum().backward()
    assert torch.equal(x.grad, torch.zeros(2, 3))
