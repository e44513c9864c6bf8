"""Gated linear attention and the LSTM cell, against PyTorch a position at a time."""

import math

import numpy as np
import pytest
import torch
from code_support import assert_products_fit, train
from ops_support import sliced
from support import normal

import heddle as hd
from heddle import ops

thorough = pytest.mark.thorough
OTHER_TYPES = [pytest.param(t, marks=thorough) for t in (torch.half, torch.float, torch.double)]


def tensor(*shape, dtype, seed):
    return torch.from_numpy(normal(*shape, seed=seed)).to(dtype)


def with_gradients(function, inputs):
    leaves = [t.detach().requires_grad_() for t in inputs]
    results = function(*leaves)
    loss = sum((t * tensor(*t.shape, dtype=torch.bfloat16, seed=9)).sum() for t in results)
    return *results, *torch.autograd.grad(loss, leaves, allow_unused=True, materialize_grads=True)


def check(ours, theirs, inputs):
    dtype, exact = inputs[0].dtype, with_gradients(theirs, [t.double() for t in inputs])
    for got, expected in zip(with_gradients(ours, inputs), exact, strict=True):
        largest = expected.abs().max().item() if expected.numel() else 0
        error = torch.finfo(dtype).eps * (2 if dtype.itemsize == 2 else 32) * largest
        torch.testing.assert_close(got.double(), expected, rtol=0, atol=error)


def recurrence(q, k, v, gates, state=None):
    state = q.new_zeros(*q.shape[:2], q.shape[3], v.shape[3]) if state is None else state
    outs = [v[:, :, :0]]
    for t in range(q.shape[2]):
        state = gates[:, :, t, :, None].exp() * state + k[:, :, t, :, None] * v[:, :, t, None]
        outs.append(q[:, :, t, None] @ state * q.shape[3] ** -0.5)
    return torch.cat(outs, 2), state


def sequence(batch, heads, length, size, value_size, dtype):
    """Gates from nearly open to strong, in float32 or wider, as is the state."""
    wide, shape = torch.promote_types(dtype, torch.float32), (batch, heads, length)
    q, k, v = (
        tensor(*shape, n, dtype=dtype, seed=i) for i, n in enumerate((size, size, value_size))
    )
    gates = -tensor(*shape, size, dtype=wide, seed=3).abs() * torch.logspace(-3, 1, size)
    return [q, k, v, gates, tensor(batch, heads, size, value_size, dtype=wide, seed=4)]


@pytest.mark.parametrize("dtype", [torch.bfloat16, *OTHER_TYPES], ids=str)
def test_linear_attention_matches_the_recurrence(target, dtype):
    check(ops.gated_linear_attention, recurrence, sequence(1, 2, 70, 16, 24, dtype))


@thorough
def test_linear_attention_on_heads_of_several_tiles(target):
    inputs = sequence(2, 1, 130, 72, 136, torch.bfloat16)
    check(ops.gated_linear_attention, recurrence, [*inputs[:3], inputs[3].bfloat16()])


@thorough
@pytest.mark.parametrize("gate", [-8.0, -math.inf])
def test_strong_gates_overflow_nothing_and_keep_their_gradients(target, gate):
    inputs = sequence(1, 1, 70, 16, 16, torch.bfloat16)
    inputs[3].fill_(gate)
    check(ops.gated_linear_attention, recurrence, inputs)


@thorough
def test_a_gate_for_each_head_with_a_reset(target):
    def expanding(function):
        return lambda q, k, v, gates: function(q, k, v, gates.expand(k.shape))

    *qkv, gates, _ = sequence(1, 2, 70, 16, 16, torch.float16)
    gates[:, :, 37] = -math.inf
    check(expanding(ops.gated_linear_attention), expanding(recurrence), [*qkv, gates[..., 5:6]])


@pytest.mark.parametrize(
    "extents", [(2, 0), *(pytest.param(x, marks=thorough) for x in [(0, 5), (2, 1)])], ids=str
)
def test_linear_attention_on_empty_and_short_sequences(extents):
    inputs = sequence(extents[0], 2, extents[1], 16, 24, torch.bfloat16)
    check(ops.gated_linear_attention, recurrence, inputs)


def torch_cell(x, h, c, w_input, w_hidden, bias=None):
    other = None if bias is None else torch.zeros_like(bias)
    return torch.lstm_cell(x, (h, c), w_input, w_hidden, bias, other)


def cell_inputs(batch, size, units, dtype):
    shapes = (batch, size), (batch, units), (batch, units), (4 * units, size), (4 * units, units)
    return [tensor(*s, dtype=dtype, seed=i) / 2 for i, s in enumerate((*shapes, (4 * units,)))]


@pytest.mark.parametrize("dtype", [torch.bfloat16, *OTHER_TYPES], ids=str)
def test_the_cell_matches_pytorch(target, dtype):
    check(ops.lstm_cell, torch_cell, cell_inputs(5, 24, 72, dtype))


@thorough
@pytest.mark.parametrize("batch", [0, 35])
def test_cells_in_a_row_with_a_wide_state_and_no_bias(target, batch):
    def twice(cell):
        return lambda x, h, c, *weights: cell(x, *cell(x, h, c, *weights), *weights)

    x, h, c, *weights, _ = cell_inputs(batch, 70, 9, torch.float16)
    assert [t.dtype for t in ops.lstm_cell(x, h, c.float(), *weights)] == [torch.half, torch.float]
    check(twice(ops.lstm_cell), twice(torch_cell), [x, h, c.float(), *weights])


CASES = {
    "linear attention": (ops.gated_linear_attention, recurrence, sequence, (2, 2, 20, 8, 12)),
    "cell": (ops.lstm_cell, torch_cell, cell_inputs, (3, 5, 7)),
}


@thorough
@pytest.mark.parametrize("name", CASES)
def test_on_numpy_views_in_a_graph_and_under_torch_compile(name):
    ours, theirs, make, extents = CASES[name]
    inputs = make(*extents, torch.float32)
    for got, expected in zip(
        ours(*(sliced(t.numpy()) for t in inputs)), theirs(*inputs), strict=True
    ):
        assert isinstance(got, np.ndarray)
        np.testing.assert_allclose(got, expected, atol=1e-5)
    check(hd.graph(lambda *x: ours(*x)), theirs, inputs)
    check(torch.compile(lambda *x: ours(*x), backend="aot_eager", fullgraph=True), theirs, inputs)


def test_bad_shapes_are_named():
    names = ["q", "k", "v", "gates", "state"], ["x", "h", "c", "w_input", "w_hidden", "bias"]
    for (function, _, make, extents), each in zip(CASES.values(), names, strict=True):
        for i, name in enumerate(each):
            inputs = make(*extents, torch.float32)
            inputs[i] = inputs[i][None]
            with pytest.raises(hd.LaunchError, match=f"^'{name}' of shape .* must be"):
                function(*inputs)


@thorough
def test_they_train_on_tensor_cores(launches, simulator):
    train(lambda *x: ops.gated_linear_attention(*x)[0], *[(1, 2, 4096, 128)] * 4)
    train(lambda *x: ops.lstm_cell(*x)[0], *[(64, 512)] * 3, *[(2048, 512)] * 2)
    assert_products_fit(launches, spilled=16)
