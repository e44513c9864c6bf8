"""Launches and `hd.ops` inside graphs."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from graph_support import assert_close, check_gradients
from support import counting, matmul, normal

import heddle as hd


@hd.kernel
def add(x, y, out, factor=1, BLOCK: hd.Const = 16):
    at = hd.block_id(0) * BLOCK
    out.store(at, x.load(at, BLOCK) + y.load(at, BLOCK) * factor)


def blocks(out, BLOCK):
    return hd.cdiv(out.shape[0], BLOCK)


def test_a_users_matmul_with_a_bias_and_a_gelu_is_one_launch(target):
    @hd.graph
    def layer(a, b, bias):
        c = hd.empty((a.shape[0], b.shape[1]), hd.float32)
        matmul[hd.cdiv(a.shape[0], 64), hd.cdiv(b.shape[1], 64)](a, b, c, 64, 64, 32)
        x = c + bias
        return 0.5 * x * (1 + hd.erf(x / math.sqrt(2)))

    a, b, bias = normal(70, 40, dtype=np.float16), normal(40, 72, dtype=np.float16), normal(72)
    compiled = layer.compile(a, b, bias, target=target)
    assert compiled.launches == len(compiled.kernels) == 1
    expected = F.gelu(torch.tensor(a.astype(np.float64) @ b.astype(np.float64) + bias))
    assert_close(layer(a, b, bias), expected, 1e-4)


def test_launches_write_arguments_and_views(graph_compiles):
    def f(x, y, factor):
        add[blocks](x, x, x, factor)
        out = np.zeros_like(y)
        add[blocks](y[0], y[1], out[1], factor=2)
        add[blocks](out[1, ::-1], x, out[0])
        return out

    graph = hd.graph(f)
    for n in (20, 3, 40):
        mine, theirs = ([counting(n), counting(2, n)] for _ in range(2))
        assert_close([graph(*mine, n), mine], [f(*theirs, n), theirs])
    assert len(graph_compiles()) == 2


def test_views_that_come_to_overlap_are_refused():
    graph = hd.graph(lambda x: add[1](x[:3], x[:3], x[-3:]))
    for n in (7, 6):
        graph(x := counting(n))
        assert x[-3:].tolist() == [2, 4, 6]
    with pytest.raises(hd.CompileError, match="partly overlaps"):
        graph(counting(5))


def test_launches_that_a_graph_cannot_express_are_refused():
    outside = counting(4)
    with pytest.raises(hd.CompileError, match="writes 'out', which partly overlaps 'x'"):
        hd.graph(lambda x: add[1](x[1:], outside, x[:-1]))(counting(4))
    with pytest.raises(hd.CompileError, match=r"add writes 'out'.*not one of its arguments"):
        hd.graph(lambda x: add[1](x, x, outside))(counting(4))
    with pytest.raises(hd.CompileError, match="missing a required argument: 'out'"):
        hd.graph(lambda x: add[1](x, x))(counting(4))


def test_a_kernel_follows_its_globals_and_keeps_its_asserts():
    limit = 9

    @hd.autotune({"BLOCK": [8, 16]})
    def check(x, BLOCK: hd.Const):
        assert hd.all(x.load(0, BLOCK) < limit), "too large"

    graph = hd.graph(lambda x: check[1](x * 2))
    graph(counting(4))
    limit = 8
    with pytest.raises(hd.KernelError, match="too large"):
        graph(counting(4))


def test_a_transformer_block(target):
    labels = np.array([[1, -100, 3], [0, 7, 7]])

    def f(x, w, scale, bias, cos):
        h = hd.ops.linear(hd.ops.layer_norm(x, scale, bias), w, bias)
        h = hd.ops.rope(h, cos, 1 - cos)
        h = hd.ops.matmul(hd.ops.softmax(h @ h.mT), hd.ops.rms_norm(h, scale))
        return hd.ops.cross_entropy(hd.ops.swiglu(h, x), labels)

    def reference(x, w, scale, bias, cos):
        a, b = F.linear(F.layer_norm(x, (8,), scale, bias), w, bias).chunk(2, -1)
        h = torch.cat([a * cos - b * (1 - cos), b * cos + a * (1 - cos)], -1)
        h = (h @ h.mT).softmax(-1) @ F.rms_norm(h, (8,), scale, 1e-6)
        return F.cross_entropy((F.silu(h) * x).flatten(0, 1), torch.tensor(labels).flatten())

    arguments = normal(2, 3, 8), normal(8, 8) / 4, normal(8), normal(8, seed=1), normal(3, 4)
    check_gradients(f, reference, *arguments, tolerance=1e-3)


def test_the_options_of_the_library():
    def f(x, y, labels, weight):
        soft = hd.ops.softmax(y)
        return (
            hd.ops.rope(x, y, soft, interleaved=True),
            hd.ops.geglu(x, y),
            hd.ops.geglu(x, y, approximate="tanh"),
            hd.ops.cross_entropy(x, labels, weight, ignore_index=2, label_smoothing=0.1),
            hd.ops.cross_entropy(x, soft, weight, label_smoothing=0.2),
            hd.ops.cross_entropy(x, labels, reduction="none"),
        )

    arguments = normal(3, 6), normal(3, 6, seed=1), np.array([5, 2, 0]), abs(normal(6))
    assert_close(hd.graph(f)(*arguments), f(*arguments))


def test_the_librarys_hard_cases():
    far = 10_000 + normal(2, 64)
    expected = F.layer_norm(torch.tensor(far).double(), (64,))
    assert_close(hd.graph(hd.ops.layer_norm)(far), expected)
    loss = hd.value_and_grad(hd.ops.cross_entropy)
    value, gradient = loss(normal(2, 4), np.array([-100, -100]))
    assert np.isnan(value) and not gradient.any()
    for label in (4, -1):
        with pytest.raises(hd.KernelError):
            loss(normal(2, 4), np.array([0, label]))


def test_the_library_checks_its_arguments_in_a_graph():
    x = normal(2, 4)
    for f, message in [
        (lambda x: hd.ops.matmul(x, x), "the inner sizes are 4 and 2"),
        (lambda x: hd.ops.softmax(x > 0), "'x' must hold floats"),
        (lambda x: hd.ops.rms_norm(x, x), r"must be \[4\]"),
        (lambda x: hd.ops.rope(x, x[:, :3], x), "must end in 2 or 4"),
    ]:
        with pytest.raises(hd.LaunchError, match=message):
            hd.graph(f)(x)


def test_quantized_weights_as_arguments_and_captured(target, graph_compiles):
    w, other = (hd.quantize(normal(24, 96, seed=i), hd.int4, group=32) for i in (0, 1))
    dense, other_dense = w.dequantize(), other.dequantize()

    @hd.value_and_grad
    def f(x, w):
        return hd.sum(hd.ops.linear(x, w) * hd.ops.linear(x, other, x[0, 0, :24]))

    for tokens in (3, 1, 20):
        x = torch.tensor(normal(1, tokens, 96) / 8, requires_grad=True)
        value = (
            F.linear(x, torch.tensor(dense)) * F.linear(x, torch.tensor(other_dense), x[0, 0, :24])
        ).sum()
        assert_close(f(x.detach().numpy(), w), (value, *torch.autograd.grad(value, x)), 1e-3)
    assert len(graph_compiles()) == 2


def test_narrow_products_and_packed_arrays():
    a, b = (hd.asarray(normal(*shape), hd.float8_e4m3fn).numpy() for shape in ((5, 32), (32, 6)))
    scales, w = abs(normal(5)), hd.quantize(normal(6, 40), hd.uint3, group=16, zero_point=True)

    def f(a, b, scales, w):
        return hd.ops.scaled_matmul(a, b, scales, 0.5, dtype=hd.float32), w.dequantize()

    assert_close(hd.graph(f)(a, b, scales, w), f(a, b, scales, w))
