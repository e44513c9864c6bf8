"""Launches, hd.custom_vjp functions and hd.ops under torch.compile, against plain PyTorch."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from support import matmul
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn import functional as F
from torch.testing import assert_close

import heddle as hd
from heddle._torch.backend import backend as heddle

# Inductor needs a C++ compiler and seconds for each graph, so only the last test takes it.
TRACING = ["eager", "aot_eager", heddle]
each_backend = pytest.mark.parametrize("backend", TRACING, ids=["eager", "aot_eager", "heddle"])
functionalizing = pytest.mark.parametrize("backend", TRACING[1:], ids=["aot_eager", "heddle"])

OFFSET = 0.0


@pytest.fixture(autouse=True)
def _fresh():
    torch._dynamo.reset()
    torch.manual_seed(0)


def compiled(function, backend, **settings):
    if backend is heddle:
        settings.setdefault("options", {"fallback": False})
    return torch.compile(function, backend=backend, fullgraph=True, **settings)


def identity(x):
    return x


@hd.kernel
def scale(x, out, factor, BLOCK: hd.Const = 16, THEN: hd.Const = identity):
    i = hd.block_id(0) * BLOCK
    out.store(i, THEN(x.load(i, BLOCK) * factor) + OFFSET)


@hd.kernel
def multiply(x, y, out):
    i = hd.block_id(0) * 16
    out.store(i, x.load(i, 16) * y.load(i, 16))


def scaled(x, factor, kernel=scale, **constants):
    out = torch.empty_like(x)
    kernel[lambda BLOCK: hd.cdiv(x.shape[0], BLOCK)](x, out, factor, **constants)
    return out


@hd.custom_vjp(nondiff_argnums=(1,))
def product(pair, factor):
    out = torch.empty_like(pair["x"])
    multiply[hd.cdiv(out.shape[0], 16)](pair["x"], pair["y"], out)
    return scaled(out, factor)


def product_backward(factor, pair, g):
    x, y = pair["x"], pair["y"]
    return ({"x": product({"x": g, "y": y}, factor), "y": product({"x": g, "y": x}, factor)},)


product.defvjp(lambda pair, factor: (product(pair, factor), pair), product_backward)


def check_gradients(function, reference, *inputs):
    results = []
    for each in (function, reference):
        given = [x.detach().clone().requires_grad_(x.is_floating_point()) for x in inputs]
        out = each(*given)
        out.backward(torch.linspace(-1, 2, out.numel()).view(out.shape))
        results.append([out, *(x.grad for x in given)])
    assert_close(*results, atol=1e-4, rtol=1e-4)


@each_backend
@pytest.mark.filterwarnings("error:.*runs in PyTorch")
def test_sizes_and_scalars_vary_in_one_graph(backend):
    counter = CompileCounterWithBackend(backend)
    function = compiled(lambda x, f: scaled(scaled(x.sin(), f), x.shape[0]), counter, dynamic=True)
    for size, factor in [(20, 0.5), (50, 3.25), (7, -2.0)]:
        x = torch.randn(size)
        assert_close(function(x, factor), x.sin() * factor * size)
    assert counter.frame_count == 1


@each_backend
def test_options_constants_and_tuning(backend):
    tuned = hd.autotune({"BLOCK": [4, 32]})(scale)

    def function(x):
        y = scaled(x, 2, scale.options(warps=2), THEN=lambda v: v + 1)
        y = scaled(y, 3, scale.options(warps=4).options(stages=2), BLOCK=8, THEN=hd.abs)
        return scaled(y, 0.5, tuned)

    x = torch.randn(70)
    assert_close(compiled(function, backend, dynamic=True)(x), ((x * 2 + 1) * 3).abs() / 2)


@pytest.mark.parametrize("block", [4, 32])
def test_each_choice_of_tuning_has_its_grid(block):
    tuned = hd.autotune([{"BLOCK": block}, {"BLOCK": 2**21}])(scale)
    x = torch.randn(70)
    assert_close(compiled(lambda x: scaled(x, 2, tuned), "aot_eager")(x), x * 2)
    assert tuned.config == {"BLOCK": block}


@functionalizing
def test_writes_to_inputs_and_views(backend):
    def function(x, rows):
        before = x + 0
        scale[2](x, x, 2)
        scale[2](x, rows[1], 3)
        local = rows.T.contiguous()
        scale[2](before, local[:, 2], 5)
        return before, local

    x, rows = torch.randn(20), torch.randn(3, 20)
    old, first = x.clone(), rows[0].clone()
    before, local = compiled(function, backend)(x, rows)
    assert_close([before, x, rows[1], rows[0]], [old, old * 2, old * 6, first])
    assert_close(local, torch.stack([first, old * 6, old * 5], 1))


@hd.kernel
def write_then_read(written, seen, out):
    written.store(0, hd.full(4, 7, written.dtype))
    out.store(0, seen.load(0, 4))


@functionalizing
@pytest.mark.filterwarnings("ignore:heddle.launch runs in PyTorch")
def test_overlapping_arguments_see_each_others_writes(backend):
    def function(x):
        x, same, shifted = x + 0, torch.empty(4), torch.empty(4)
        write_then_read[1](x[2:], x[:4], shifted)
        y = x * 0
        write_then_read[1](y, y.detach(), same)
        return x, shifted, same

    x, shifted, same = compiled(function, backend, options=None)(torch.arange(8.0))
    assert x.tolist() == [0, 1, 7, 7, 7, 7, 6, 7]
    assert (shifted.tolist(), same.tolist()) == ([0, 1, 7, 7], [7] * 4)


@hd.kernel
def descend(weights, gradients, rate):
    w, g = weights[hd.block_id(0)], gradients[hd.block_id(0)]
    w.store(0, w.load(0, 16) - rate * g.load(0, 16))


@functionalizing
@pytest.mark.filterwarnings("ignore:heddle.launch runs in PyTorch")
def test_lists_of_parameters(backend):
    weights = [torch.ones(n, requires_grad=True) for n in (3, 9)]
    step = compiled(lambda w, g: descend[len(w)](w, g, 0.25), backend, options=None)
    step(weights, [torch.ones(3), torch.full((9,), 2.0)])
    assert [w.unique().tolist() for w in weights] == [[0.75], [0.5]]


@hd.kernel
def check_positive(x):
    assert x.load(0, 4) > 0, "not positive"


@each_backend
def test_a_kernel_that_only_asserts_is_kept(backend):
    def function(x):
        check_positive[1](x * 2)
        return x + 1

    function = compiled(function, backend)
    function(torch.ones(4))
    with pytest.raises(hd.KernelError, match="not positive"):
        function(-torch.ones(4))


@functionalizing
def test_changes_to_what_a_kernel_reads_are_seen(backend, monkeypatch):
    def adding(n):
        return lambda v: v + n

    function, x = compiled(lambda x, then: scaled(x, 1, THEN=then), backend), torch.zeros(3)
    one = adding(1)
    assert [function(x, then)[0] for then in (one, adding(2))] == [1, 2]
    monkeypatch.setitem(globals(), "OFFSET", 10.0)
    assert function(x, one)[0] == 11


@pytest.mark.parametrize(
    "backend", [*(pytest.param(x, marks=pytest.mark.thorough) for x in TRACING[:2]), heddle]
)
def test_custom_vjp(backend):
    def function(x, y):
        return product({"x": x.sin(), "y": y}, 3.0).add_(1)

    function = compiled(function, backend, dynamic=True)
    for size in (20, 33):
        check_gradients(function, lambda x, y: x.sin() * y * 3 + 1, *torch.randn(2, size))


def test_overwriting_a_saved_tensor_is_noticed():
    def overwrite(x):
        scale[1](x, x, 2)

    y = torch.ones(4, requires_grad=True).exp()
    compiled(overwrite, "aot_eager")(y.detach())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def layer(ops, x, w, bias, gain, labels):
    batch, length, _ = x.shape
    qkv = ops.linear(ops.layer_norm(x, gain), w).view(batch, length, 3, 2, 4).permute(2, 0, 3, 1, 4)
    mixed = ops.attention(qkv[0], qkv[1], qkv[2], causal=True, bias=bias)
    y = ops.swiglu(mixed.transpose(1, 2).reshape(x.shape), ops.rms_norm(x, gain))
    return ops.cross_entropy(ops.matmul(ops.softmax(y), w.T), labels)


class Plain:
    linear, matmul = F.linear, torch.matmul

    def layer_norm(x, gain):
        return F.layer_norm(x, gain.shape, gain)

    def rms_norm(x, gain):
        return F.rms_norm(x, gain.shape, gain, 1e-6)

    def softmax(x):
        return x.softmax(-1)

    def swiglu(gate, up):
        return F.silu(gate) * up

    def cross_entropy(logits, labels):
        return F.cross_entropy(logits.movedim(-1, 1), labels)

    def attention(q, k, v, causal, bias):
        hidden = torch.full((q.shape[2],) * 2, -torch.inf).triu(1)
        return F.scaled_dot_product_attention(q, k, v, bias + hidden)


@pytest.mark.thorough
@functionalizing
@pytest.mark.filterwarnings("error:.*runs in PyTorch")
def test_the_library_and_its_gradients(backend):
    traces = []

    def counting(graph, inputs):
        traces.append(graph)
        return compiled_by(graph, inputs)

    compiled_by = torch._dynamo.lookup_backend(backend)
    function = compiled(lambda *given: layer(hd.ops, *given), counting)
    for length in (9, 11, 13):
        x, bias = torch.randn(2, length, 8), torch.randn(2, length, length)
        labels = torch.randint(24, (2, length))
        inputs = x, torch.randn(24, 8), bias, torch.randn(8), labels
        check_gradients(function, lambda *given: layer(Plain, *given), *inputs)
    assert len(traces) == 2


@pytest.mark.parametrize("backend", [pytest.param("aot_eager", marks=pytest.mark.thorough), heddle])
def test_quantized_layers(backend):
    weight = hd.quantize(np.random.default_rng(0).standard_normal((24, 128), np.float32), hd.int4)
    dense, bias = torch.from_numpy(hd.asarray(weight.dequantize()).numpy()), torch.randn(24)
    model = torch.nn.Sequential(hd.QuantizedLinear(weight, bias), torch.nn.Tanh())
    function = compiled(model, backend)
    check_gradients(function, lambda x: F.linear(x, dense, bias).tanh(), torch.randn(5, 128) / 9)

    codes = weakref.ref(weight.codes)
    del weight, model, function
    gc.collect()
    gc.collect()
    assert codes() is None


def test_a_bias_and_a_gelu_fuse_into_a_users_kernel(target):
    def function(a, b, bias):
        c = a.new_empty(a.shape[0], b.shape[1])
        matmul[hd.cdiv(a.shape[0], 32), hd.cdiv(b.shape[1], 32)](a, b, c, 32, 32, 16)
        return F.gelu(c + bias)

    a, b, bias = torch.randn(40, 24), torch.randn(24, 48), torch.randn(48)
    with hd.explain() as explanation:
        assert_close(compiled(function, heddle)(a, b, bias), F.gelu(a @ b + bias))
    assert explanation.launches == 1


def test_a_graph_runs_between_two_of_pytorchs():
    inner = hd.graph(lambda x: hd.tanh(x) * 2)
    function = torch.compile(lambda x: inner(x.sin()).cos(), backend="aot_eager")
    check_gradients(function, lambda x: (x.sin().tanh() * 2).cos(), torch.randn(5))


def test_arrays_that_are_not_pytorchs():
    counts = hd.asarray(np.ones(3, np.float32))

    def function(x, rows):
        scale[1](counts, counts, 2)
        out = torch.empty_like(x)
        multiply[1](x, counts, out)
        return out, hd.ops.softmax(rows)

    function = torch.compile(function, backend="aot_eager")
    for expected in (2, 4):
        out, weights = function(torch.ones(3), np.zeros(4))
        assert out.tolist() == [expected] * 3
        assert isinstance(weights, np.ndarray)


def test_export():
    class Model(torch.nn.Module):
        def forward(self, x):
            return hd.ops.softmax(scaled(x, 2))

    x = torch.randn(20)
    assert_close(torch.export.export(Model(), (x,)).module()(x), (x * 2).softmax(0))


def test_mistakes_are_named():
    with pytest.raises(Exception, match="cannot launch scale: missing a required argument"):
        compiled(lambda x: scale[1](x, x), "eager")(torch.ones(3))


PROGRAM = """
import sys
import heddle as hd

@hd.kernel
def double(x, out):
    out.store(0, x.load(0, 8) * 2)

assert "torch" not in sys.modules
import torch

@torch.compile(backend="inductor", fullgraph=True, dynamic=True)
def function(x, rows):
    double[1](x, rows[1])
    return hd.ops.softmax(rows.T)

x, rows = torch.randn(5), torch.zeros(3, 5)
result = function(x, rows)
torch.testing.assert_close(rows, torch.stack([x * 0, x * 2, x * 0]))
torch.testing.assert_close(result, rows.T.softmax(1))
"""


@pytest.mark.thorough
def test_inductor_with_heddle_imported_first():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
