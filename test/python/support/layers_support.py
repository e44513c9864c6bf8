"""Transformer layers in PyTorch and float64, and comparisons with them."""

import fcntl

import numpy as np
import torch
import torch.nn.functional as F
from quantized_support import dense
from support import whole
from torch.utils import _pytree as pytree

import heddle as hd
from heddle._graph import program


def compile_in_turns():
    """For ranks that share few cores: all but the first then find the kernels in the cache."""
    compile_stage = program.compile_stage

    def locked(*args, **kwargs):
        with open(__file__, "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return compile_stage(*args, **kwargs)

    program.compile_stage = locked


def normal(*shape, seed=0, scale=1.0):
    return scale * np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def matrices(**shapes):
    items = enumerate(shapes.items())
    return {name: normal(*shape, seed=i, scale=shape[-1] ** -0.5) for i, (name, shape) in items}


def attention_weights(width, heads, key_heads, size):
    queries, keys = (heads * size, width), (key_heads * size, width)
    return matrices(q=queries, k=keys, v=keys, out=queries[::-1])


def rope_tables(length, size):
    angles = np.arange(length)[:, None] * 1e-4 ** (np.arange(size // 2) / (size // 2))
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


def linear(x, weights, name):
    return F.linear(x, weights[name], weights.get(f"{name}_bias"))


def rotated(x):
    cos, sin = (torch.from_numpy(t).to(x.dtype) for t in rope_tables(*x.shape[2:]))
    a, b = x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


def attention(x, weights, heads):
    """Causal, with rotary embedding."""
    size = len(weights["q"]) // heads
    q, k, v = (linear(x, weights, name).unflatten(-1, (-1, size)).transpose(1, 2) for name in "qkv")
    y = F.scaled_dot_product_attention(rotated(q), rotated(k), v, is_causal=True, enable_gqa=True)
    return linear(y.transpose(1, 2).flatten(2), weights, "out")


def gated_mlp(x, weights):
    if "gate_up" in weights:
        gate, up = linear(x, weights, "gate_up").chunk(2, -1)
    else:
        gate, up = linear(x, weights, "gate"), linear(x, weights, "up")
    return linear(F.silu(gate) * up, weights, "down")


def rms_norm(x, weight):
    return F.rms_norm(x, weight.shape, weight, 1e-6)


def block(x, layer, heads):
    x = x + attention(rms_norm(x, layer["attention_norm"]), layer["attention"], heads)
    return x + gated_mlp(rms_norm(x, layer["mlp_norm"]), layer["mlp"])


def to_torch(tensors):
    """Floats become variables. Quantized weights are decoded by the definition, in NumPy."""

    def convert(x):
        if isinstance(x, hd.Quantized):
            return torch.from_numpy(dense(x))
        x = torch.from_numpy(np.array(whole(x)))
        return x.double().requires_grad_() if x.is_floating_point() else x

    return pytree.tree_map(convert, tensors)


def assert_close(actual, expected, name="the result", tolerance=2e-5):
    expected = expected.detach().numpy()
    actual, scale = np.asarray(whole(actual)), max(np.abs(expected).max(initial=0), 1e-3)
    assert actual.shape == expected.shape, name
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=name)


def pullback(function, mesh=None):
    """The graph of the result, and of the gradients for a cotangent, by all of the inputs."""

    def weighted(inputs, cotangent):
        out = function(*inputs)
        return hd.sum(out * cotangent), out

    @hd.graph(mesh=mesh)
    def forward_and_backward(inputs, cotangent):
        gradients, out = hd.grad(weighted, has_aux=True)(inputs, cotangent)
        return out, gradients

    return forward_and_backward


def assert_matches(function, reference, inputs, mesh=None, placed=None):
    """Compares the result and all gradients. `placed` holds the inputs as the graph gets them."""
    variables = to_torch(inputs)
    expected = reference(*variables)
    cotangent = np.asarray(normal(*expected.shape, seed=99))
    expected.backward(torch.from_numpy(cotangent).double())
    out, gradients = pullback(function, mesh)(placed or inputs, cotangent)
    assert_close(out, expected)
    for path, variable in pytree.tree_leaves_with_path(variables):
        if variable.requires_grad:
            assert_close(pytree.key_get(gradients, path), variable.grad, pytree.keystr(path))
    return gradients
