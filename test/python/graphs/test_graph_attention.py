"""Attention in graphs, and PyTorch's attention operators through the back end."""

import itertools
import math

import pytest
import torch
from attention_support import reference
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close

import heddle as hd
from heddle._torch.backend import backend

aten = torch.ops.aten


@pytest.fixture(autouse=True)
def _fresh():
    torch._dynamo.reset()
    torch.manual_seed(0)


def heads(queries, keys, batch=2):
    return [torch.randn(batch, *shape, 16) for shape in [(4, queries), (2, keys), (2, keys)]]


def with_gradients(function, *inputs, dtype=None):
    given = [x.detach().to(dtype).requires_grad_() for x in inputs]
    out = function(*given)
    out.backward(torch.linspace(-1, 2, out.numel()).view(out.shape).to(out.dtype))
    return [x.float() for x in (out, *(x.grad for x in given))]


def compiled(function, **settings):
    options = {"fallback": False}
    return torch.compile(function, backend=backend, fullgraph=True, options=options, **settings)


def test_one_graph_serves_all_lengths(target):
    dtype, tolerance = (torch.float32, 1e-4) if target == "cpu" else (torch.bfloat16, 0.15)
    traces = []

    def loss(q, k, v, bias, lengths, seed):
        traces.append(q.ndim)
        out = hd.ops.attention(
            q, k, v, bias=bias, lengths=lengths, causal=True, dropout=0.25, seed=seed
        )
        return hd.sum(out.to(hd.float32) ** 2)

    function = hd.grad(loss, argnums=(0, 1, 2, 3))
    for seed, (queries, keys, batch) in enumerate([(5, 24, 2), (9, 40, 3), (70, 8, 1)]):
        inputs = [x.to(dtype) for x in (*heads(queries, keys, batch), torch.randn(4, 1, keys))]
        lengths = [keys - entry for entry in range(batch)]
        wide = [x.double().requires_grad_() for x in inputs]
        out = reference(*wide, lengths=lengths, causal=True, dropout=0.25, seed=seed)
        expected = torch.autograd.grad(out.square().sum(), wide)
        for x, y in zip(function(*inputs, torch.tensor(lengths), seed), expected, strict=True):
            assert_close(x.double(), y, atol=tolerance * float(y.abs().max()) / 4, rtol=0)
    assert len(traces) == 2


def test_decoding_in_a_graph(target):
    (q, k, v), mask = heads(1, 600, batch=1), torch.rand(4, 1, 600) < 0.5
    got = hd.graph(lambda *given: hd.ops.attention(*given[:3], mask=given[3]))(q, k, v, mask)
    assert_close(got, reference(q, k, v, mask=mask))


def test_mistakes_in_a_graph_are_named():
    function = hd.graph(lambda q, k, v, bias: hd.ops.attention(q, k, v, bias=bias))
    with pytest.raises(hd.CompileError, match=r"'bias' of shape \(3,\) does not broadcast"):
        function(*heads(5, 7), torch.zeros(3))


def test_nan_and_infinities_spread_as_in_pytorchs_math_kernel():
    def function(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=True)

    ours = compiled(function)
    for spoiled, value in itertools.product(range(3), (math.nan, math.inf)):
        inputs = heads(5, 7)
        inputs[spoiled][0, 1, 2, 3] = value
        with sdpa_kernel(SDPBackend.MATH):
            expected = with_gradients(function, *inputs)
        # Whether an infinity stays one depends on the order of the work.
        got, expected = (
            [x.nan_to_num(99, 99, 99) for x in each]
            for each in (with_gradients(ours, *inputs), expected)
        )
        assert_close(got, expected, atol=1e-4, rtol=1e-4)


def test_scaled_dot_product_attention():
    def function(q, k, v, mask):
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3, enable_gqa=True)
        y = F.scaled_dot_product_attention(y, k, v, mask, enable_gqa=True)
        bias = torch.where(mask, 0.5, torch.finfo(q.dtype).min)
        return F.scaled_dot_product_attention(y, k, v, bias, enable_gqa=True)

    ours = compiled(function, dynamic=True)
    for queries, keys in [(9, 20), (70, 11)]:
        inputs, mask = heads(queries, keys), torch.rand(2, 1, queries, keys) < 0.7
        mask[0, 0, 3] = False
        with hd.explain() as explanation:
            got = with_gradients(lambda *qkv, mask=mask: ours(*qkv, mask), *inputs)
        expected = with_gradients(lambda *qkv, mask=mask: function(*qkv, mask), *inputs)
        assert_close(got, expected, atol=1e-4, rtol=1e-4)
        assert "attention_key_gradients" in explanation.graphs[-1].report


def test_the_log_sums_are_pytorchs():
    def function(q, k, v, bias):
        attend = aten._scaled_dot_product_flash_attention_for_cpu
        return attend(q, k, v, scale=0.7)[1], attend(q, k, v, attn_mask=bias)[1]

    inputs = *heads(9, 20), torch.randn(9, 20)
    inputs[3][2] = -math.inf
    assert_close(compiled(function)(*inputs), function(*inputs))


def by_sequence(q, k, v, bias, rate):
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    rest = None, None, None, None, rate, 2, True
    return aten._efficient_attention_forward(q, k, v, bias, *rest)[0].transpose(1, 2)


# A GPU's operators need no kernel of PyTorch's to be traced, so they can take host tensors here.
GPU_OPERATORS = {
    "flash": (
        lambda q, k, v, _, p: aten._scaled_dot_product_flash_attention(q, k, v, p, True)[0],
        True,
    ),
    "efficient": (
        lambda *x: aten._scaled_dot_product_efficient_attention(*x[:4], True, x[4], True)[0],
        "top_left",
    ),
    "cudnn": (
        lambda *x: aten._scaled_dot_product_cudnn_attention(*x[:4], True, x[4], True)[0],
        "top_left",
    ),
    "by sequence": (by_sequence, True),
}


@pytest.mark.parametrize(
    "name",
    [
        "flash",
        "efficient",
        *(pytest.param(x, marks=pytest.mark.thorough) for x in ("cudnn", "by sequence")),
    ],
)
def test_the_operators_of_gpus(name):
    operator, causal = GPU_OPERATORS[name]
    inputs, bias = heads(9, 32), torch.randn(2, 4, 9, 32)
    if name in ("efficient", "by sequence"):
        inputs, bias = [inputs[0][:, :2], *inputs[1:], bias[:, :2]], None
    bias = None if name == "flash" else bias

    def ours(q, k, v, bias=bias):
        return operator(q, k, v, bias, 0.0)

    def theirs(q, k, v, bias=bias):
        return reference(q, k, v, bias, causal=causal)

    expected = with_gradients(theirs, *inputs, dtype=torch.float64)
    assert_close(
        with_gradients(compiled(ours, dynamic=name == "efficient"), *inputs),
        expected,
        atol=1e-4,
        rtol=1e-4,
    )


@pytest.mark.parametrize("name", ["flash", "efficient"])
def test_the_backward_drops_what_the_forward_did(name):
    function = compiled(lambda q, k, v: GPU_OPERATORS[name][0](q, k, v, None, 0.5))
    q, k = torch.randn(2, 1, 1, 16, 16)
    # With these values the result is the weights.
    v = torch.eye(16).view(1, 1, 16, 16).requires_grad_()
    weights, again, g = function(q, k, v), function(q, k, v), torch.randn(1, 1, 16, 16)
    plain, kept = reference(q, k, v.detach(), causal=True), weights != 0
    assert_close(weights, plain * kept * 2)
    assert 40 < kept.sum() < 96
    assert not torch.equal(weights, again)
    assert_close(torch.autograd.grad(weights, v, g)[0], weights.mT @ g)
