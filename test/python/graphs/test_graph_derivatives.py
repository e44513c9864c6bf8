"""The differentiate pass, against PyTorch's autograd and at the points where rules differ."""

import math

import pytest
import torch

import heddle as hd
from heddle._graph import arrays
from heddle._graph.ir.builder import Builder
from heddle._graph.program import Program

INF, NAN = math.inf, math.nan


def derivatives(function, *tensors, order=1):
    """The gradient by each tensor of the sum of `function`, or of the sum of the last gradients."""
    b = Builder("derivatives")

    def differentiate(nodes, order):
        if order == 0:
            return [function(b, *nodes)]
        with b.variables(nodes) as variables:
            outputs = differentiate(variables, order - 1)
            return b.gradient(
                outputs, [b.constant(1, y.dtype, y.shape) for y in outputs], variables
            )

    arguments = [b.argument(hd.dtype(x.dtype), x.shape) for x in tensors]
    for gradient in differentiate(arguments, order):
        b.result(gradient)
    return Program(b)(tensors)


def autograd(function, *tensors, order=1):
    tensors = [x.clone().requires_grad_() for x in tensors]
    outputs = [function(*tensors)]
    for _ in range(order):
        total = sum(y.sum() for y in outputs)
        outputs = torch.autograd.grad(total, tensors, create_graph=True, materialize_grads=True)
    return [y.detach() for y in outputs]


def mapping(function):
    return lambda b, *nodes: b.map(function, *nodes)


def arithmetic(m, x, y):
    return (x - y) * -x / y + x % y + x // y + abs(x - 1) * y + m.floor(x) * m.ceil(y)


def exponentials(m, x, y):
    return m.exp(x * y) + m.exp2(x) * m.log(y) + m.log2(x + y) + m.sigmoid(x - y) + x**y


def others(m, x, y):
    waves = m.sin(x) * m.cos(y) + m.tanh(x * y) + m.erf(x - y)
    return waves + m.sqrt(x) * m.rsqrt(y) + m.maximum(x, y) * m.minimum(x * x, y)


def loop(m, x, y):
    for i in range(1, 4):
        x = m.sin(x * i) + y
    return x


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("function", [arithmetic, exponentials, others, loop])
def test_each_scalar_op_has_its_derivative(function, order):
    x, y = torch.rand(2, 40, dtype=torch.float64, generator=torch.manual_seed(0)) * 2 + 0.2

    def eager(x, y):
        if function is arithmetic:  # PyTorch has no derivative of //.
            return (x - y) * -x / y + x % y + abs(x - 1) * y
        return function(torch, x, y)

    got = derivatives(mapping(lambda x, y: function(hd, x, y)), x, y.clone(), order=order)
    torch.testing.assert_close(got, autograd(eager, x, y, order=order), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(
    ("function", "x", "y", "by_x", "by_y"),
    [
        (
            lambda x, y: abs(x) + hd.sigmoid(y),
            [0, -0.0, -1],
            [0, -0.0, -INF],
            [1, 1, -1],
            [0.25, 0.25, 0],
        ),
        (lambda x, y: hd.maximum(x, y), [1, 2, NAN], [1, 1, 1], [0.5, 1, 1], [0.5, 0, 1]),
        (lambda x, y: x**y, [0, 0, 0, 1], [0, 1, 2, 0], [0, 1, 0, 0], [0, 0, 0, 0]),
        (
            lambda x, y: hd.where(x > 0, hd.sqrt(x), y),
            [4, 0, -1],
            [1, 1, 1],
            [0.25, 0, 0],
            [0, 1, 1],
        ),
        (lambda x, y: x // y + x % y, [INF, 7, -7], [2, 2, 2], [1, 1, 1], [NAN, -3, 4]),
        (lambda x, y: x.to(hd.float8_e4m3fn).to(hd.float32) * y.to(hd.int32), [1.1], [3], [3], [0]),
    ],
)
def test_kinks_and_poles(function, x, y, by_x, by_y):
    x, y, *wanted = (torch.tensor(values, dtype=torch.float32) for values in (x, y, by_x, by_y))
    got = derivatives(mapping(function), x, y)
    torch.testing.assert_close(got, wanted, rtol=0, atol=0, equal_nan=True)


def test_an_fma_of_halves_is_differentiated_through_its_bits():
    x, y, z = (torch.tensor([value], dtype=torch.bfloat16) for value in (3, 5, 2**-100))
    assert [g.item() for g in derivatives(mapping(hd.fma), x, y, z)] == [5, 3, 1]


def test_other_uses_of_bits_are_refused():
    with pytest.raises(hd.CompileError, match="through the bits of a float"):
        derivatives(
            mapping(lambda x: (x.bitcast(hd.int32) >> 1).bitcast(hd.float32)), torch.ones(2)
        )


def test_halves_are_summed_in_float32():
    """In bfloat16, 256 + 1 is 256."""

    def function(b, x):
        copies = b.gather(x, [b.constant(0, hd.int64, (400,))])
        return arrays.concat([copies, b.broadcast(x, (600,))])

    assert derivatives(function, torch.ones(1, dtype=torch.bfloat16))[0].item() == 1000


def test_ties_of_a_reduction_share():
    x = torch.tensor([[1, 3, 3], [NAN, 0, 0], [-INF, -INF, -INF]])
    (got,) = derivatives(lambda b, x: b.reduce("max", x, [1]), x)
    torch.testing.assert_close(got, torch.tensor([[0, 0.5, 0.5], [1, 0, 0], [1 / 3] * 3]))


@pytest.mark.parametrize("ordered", [False, True])
def test_only_the_value_that_lands_has_a_gradient(ordered):
    def function(b, values, into):
        at = b.map(lambda i: i // 4, arrays.arange(b, 12))
        return b.map(lambda x: x * x, b.scatter("set", values, into, [at], ordered=ordered))

    values = torch.arange(1.0, 13.0)
    by_values, by_into = derivatives(function, values, torch.ones(2))
    landed = by_values != 0
    assert landed.reshape(3, 4).sum(1).tolist() == [1, 1, 0]
    assert torch.equal(by_values[landed], 2 * values[landed])
    assert not ordered or landed.nonzero().flatten().tolist() == [3, 7]
    assert by_into.tolist() == [0, 0]


def test_regions_nest_under_a_second_derivative():
    def function(b, x, w):
        def layer(x):
            return b.recompute(lambda: [b.map(hd.tanh, b.contract(x, w))])[0]

        return b.recompute(lambda: [layer(layer(x))])[0]

    x, w = torch.randn(2, 4, 4, dtype=torch.float64, generator=torch.manual_seed(0))
    wanted = autograd(lambda x, w: ((x @ w).tanh() @ w).tanh(), x, w, order=2)
    torch.testing.assert_close(derivatives(function, x, w, order=2), wanted)
