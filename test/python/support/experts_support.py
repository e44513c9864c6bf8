"""Grouped products, mixtures of experts and adapters by their definitions, in PyTorch."""

import itertools

import numpy as np
import support
import torch
import torch.nn.functional as F
from quantized_support import dense

import heddle as hd


def normal(*shape, dtype=torch.float32, seed=0):
    return torch.from_numpy(support.normal(*shape, dtype=np.float64, seed=seed)).to(dtype)


def choices(*shape, among):
    return torch.from_numpy(np.random.default_rng(shape).choice(among, shape))


def mixture(*tokens, count=5, width=24, size=40, k=2, dtype=torch.float32):
    """The floats that `moe` takes."""
    return (
        normal(*tokens, width, dtype=dtype),
        normal(count, 2 * size, width, dtype=dtype) / width**0.5,
        normal(count, width, size, dtype=dtype) / size**0.5,
        normal(*tokens, k, dtype=dtype),
    )


def grouped_matmul(x, w, offsets):
    bounds = [0, *map(int, offsets)]
    parts = [x[lo:hi] @ w[g] for g, (lo, hi) in enumerate(itertools.pairwise(bounds))]
    return torch.cat([*parts, x.new_zeros(len(x) - bounds[-1], w.shape[2])])


def moe(x, gate_up, down, weights, experts, activation=F.silu):
    out = torch.zeros_like(x)
    for expert in range(len(down)):
        gate, up = (x @ gate_up[expert].T).chunk(2, -1)
        share = torch.where(experts == expert, weights, 0).sum(-1, keepdim=True)
        out = out + share * ((activation(gate) * up) @ down[expert].T)
    return out


def route(logits, k, normalize=True):
    experts = logits.argsort(dim=-1, descending=True, stable=True)[..., :k]
    weights = logits.softmax(-1).gather(-1, experts)
    return weights / weights.sum(-1, keepdim=True) if normalize else weights, experts


def lora(x, a, b, adapters, scale=1.0):
    adapters = adapters.reshape(*adapters.shape, *[1] * (x.ndim - adapters.ndim))
    return scale * sum((adapters == i) * (x @ a[i].T @ b[i].T) for i in range(len(a)))


def assert_close(got, expected, dtype=torch.float32):
    """Allows for the roundings between products, relative to the largest value."""
    got = torch.as_tensor(support.whole(got))
    assert got.dtype == dtype
    largest = float(expected.detach().abs().max()) if expected.numel() else 0
    tolerance = torch.finfo(dtype).eps * (2 if dtype.itemsize == 2 else 32) * largest
    torch.testing.assert_close(got.double(), expected, rtol=0, atol=tolerance)


def exact(reference, inputs):
    """The result in float64, a cotangent, and the gradients for that."""
    wide = [
        torch.from_numpy(dense(x)) if isinstance(x, hd.Quantized) else x.double() for x in inputs
    ]
    wide = [x.detach().requires_grad_() for x in wide]
    out = reference(*wide)
    cotangent = normal(*out.shape, dtype=inputs[0].dtype, seed=9)
    return (
        out,
        cotangent,
        torch.autograd.grad(out, wide, cotangent.double(), materialize_grads=True),
    )


def by_autograd(function, inputs, cotangent):
    given = [x if isinstance(x, hd.Quantized) else x.detach().requires_grad_() for x in inputs]
    out = function(*given)
    out.backward(cotangent)
    return out.detach(), [getattr(x, "grad", None) for x in given]


def by_graph(function, inputs, cotangent, mesh=None):
    def weighted(inputs, cotangent):
        out = function(*inputs)
        return hd.sum(out * cotangent), out

    gradients, out = hd.grad(weighted, has_aux=True, mesh=mesh)(inputs, cotangent)
    return out, gradients


def assert_matches(function, reference, inputs, differentiate=by_autograd):
    """Compares the result and every gradient."""
    expected, cotangent, wanted = exact(reference, inputs)
    out, gradients = differentiate(function, inputs, cotangent)
    assert_close(out, expected, inputs[0].dtype)
    for x, gradient, each in zip(inputs, gradients, wanted, strict=True):
        if not isinstance(x, hd.Quantized):
            assert_close(gradient, each, x.dtype)


def both(name, *fixed, **options):
    """Heddle's function and its reference, of the arguments that have gradients."""
    functions = getattr(hd.ops, name), globals()[name]
    return [lambda *x, f=f: f(*x, *fixed, **options) for f in functions]
