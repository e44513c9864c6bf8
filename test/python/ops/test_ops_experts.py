"""Grouped products, routing and mixtures of experts, with their gradients."""

import functools

import experts_support as plain
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from experts_support import (
    assert_close,
    assert_matches,
    both,
    by_autograd,
    by_graph,
    choices,
    mixture,
    normal,
)
from ops_support import LAYOUTS

import heddle as hd

thorough = functools.partial(pytest.param, marks=pytest.mark.thorough)
BF16 = torch.bfloat16
DTYPES = [BF16, *map(thorough, (torch.float16, torch.float32, torch.float64))]
# Experts 1 and 3 are empty, and some tokens choose one expert twice, or none.
EXPERTS = choices(3, 7, 2, among=[-1, 0, 2, 4])


# Grouped products


@pytest.mark.parametrize("dtype", DTYPES)
def test_grouped_matmul_with_empty_groups_and_rows_of_none(target, dtype):
    inputs = normal(42, 24, dtype=dtype), normal(5, 24, 40, dtype=dtype)
    assert_matches(*both("grouped_matmul", [0, 30, 30, 31, 37]), inputs)


@pytest.mark.thorough
@pytest.mark.parametrize(("rows", "groups"), [(0, 3), (5, 0), (700, 3), (200, 150), (9, 64)])
def test_grouped_matmul_of_other_sizes(target, rows, groups):
    offsets = choices(groups, among=rows + 1).sort().values.int()
    inputs = normal(rows, 70, dtype=BF16), normal(groups, 70, 300, dtype=BF16)
    if groups:
        assert_matches(*both("grouped_matmul", offsets), inputs)
    else:
        assert_close(hd.ops.grouped_matmul(*inputs, offsets), torch.zeros(rows, 300).double(), BF16)


def test_a_nan_stays_in_its_group(target):
    x, w = normal(42, 24, dtype=BF16), normal(5, 24, 40, dtype=BF16)
    x[30], x[37:], w[0] = torch.nan, torch.nan, torch.nan
    ours, _ = both("grouped_matmul", [0, 30, 30, 31, 37])
    out, (dx, dw) = by_autograd(ours, (x, w), torch.ones(42, 40, dtype=BF16))
    assert out.isnan().any(1).nonzero().tolist() == [[30]]
    assert dw.isnan().any(2).any(1).tolist() == [False, False, False, True, False]
    assert not out[37:].any() and not dx.isnan().any()


@pytest.mark.parametrize("offsets", [[9, 5, 20], [-1, 5, 20], [0, 5, 21], [0, 2**62, 20]])
def test_bad_offsets_are_an_error(target, offsets):
    with pytest.raises(hd.KernelError, match="must never fall, and lie between 0 and the 20 rows"):
        hd.ops.grouped_matmul(normal(20, 24), normal(3, 24, 40), offsets)


# Routing


@pytest.mark.parametrize("normalize", [True, thorough(False)])
def test_routing_and_its_gradient(target, normalize):
    logits = normal(3, 7, 5)
    logits[0, 0], logits[0, 1, :2], logits[0, 2] = 1.0, -torch.inf, logits[0, 2] + 1000
    ours, theirs = both("route", 2, normalize=normalize)
    assert torch.equal(ours(logits)[1], theirs(logits)[1])
    assert_matches(lambda x: ours(x)[0], lambda x: theirs(x)[0], (logits,))


# Mixtures


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_mixture_with_empty_experts(target, dtype):
    assert_matches(*both("moe", EXPERTS), mixture(3, 7, dtype=dtype))


def test_a_mixture_of_no_tokens(target):
    assert_matches(*both("moe", EXPERTS[:0]), mixture(0, 7, dtype=BF16))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("tokens", "count", "k", "width", "size"),
    [((), 3, 2, 8, 8), ((300,), 3, 2, 72, 136), ((350,), 130, 7, 9, 5), ((5,), 1, 1, 2100, 20)],
)
def test_mixtures_of_other_sizes(target, tokens, count, k, width, size):
    inputs = mixture(*tokens, count=count, width=width, size=size, k=k, dtype=BF16)
    assert_matches(*both("moe", choices(*tokens, k, among=count).short()), inputs)


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "approximate"), [("gelu", "none"), ("gelu_tanh", "tanh")])
def test_other_activations(name, approximate):
    gelu = functools.partial(F.gelu, approximate=approximate)
    ours, theirs = both("moe", EXPERTS, activation=name)[0], both("moe", EXPERTS, gelu)[1]
    assert_matches(ours, theirs, mixture(3, 7))


@pytest.mark.parametrize(
    ("codes", "differentiate"),
    [(hd.uint4, by_autograd), thorough(hd.int5, by_graph), thorough(hd.float8_e4m3fn, by_autograd)],
)
def test_quantized_experts(target, codes, differentiate):
    x, *dense, weights = mixture(3, 7, width=160, dtype=BF16)
    gate_up, down = (hd.quantize(w, codes, 32, zero_point=codes is hd.uint4) for w in dense)
    assert_matches(*both("moe", EXPERTS), (x, gate_up, down, weights), differentiate)


@pytest.mark.thorough
def test_a_quantized_grouped_linear(target):
    w, offsets = hd.quantize(normal(3, 40, 200), hd.int3, None), [7, 7, 19]
    assert_matches(
        lambda x, w: hd.ops.grouped_linear(x, w, offsets),
        lambda x, w: plain.grouped_matmul(x, w.mT, offsets),
        (normal(20, 200), w),
    )


@pytest.mark.parametrize("wrong", [5, -2, 2**32, 2**63 - 1, -(2**63)])
def test_a_bad_expert_is_an_error(target, wrong):
    experts = EXPERTS.clone()
    experts[1, 3, 1] = wrong
    with pytest.raises(hd.KernelError, match=f"expert {wrong} was chosen, but there are 5"):
        hd.ops.moe(*mixture(3, 7, dtype=BF16), experts)


def test_a_bad_expert_touches_no_other_memory(target, monkeypatch):
    """On a GPU the launches after a failed one may still run. Here they all do."""
    launcher, failures = hd.Kernel.__getitem__, []

    def carrying_on(kernel, grid):
        def launch(*args):
            try:
                launcher(kernel, grid)(*args)
            except hd.KernelError as error:
                failures.append(str(error))

        return launch

    def among_nans(w):
        return F.pad(w, (0, 0, 0, 0, 2, 2), value=torch.nan)[2:-2]

    monkeypatch.setattr(hd.Kernel, "__getitem__", carrying_on)
    x, gate_up, down, weights = mixture(3, 7, dtype=BF16)
    experts = choices(3, 7, 2, among=[-2, 0, 4, 5, 6, 2**32, 2**40 + 1])
    weights[(experts < 0) | (experts > 4)] = torch.nan
    assert_matches(*both("moe", experts), (x, among_nans(gate_up), among_nans(down), weights))
    assert len(failures) == 1 and "was chosen" in failures[0]


def test_the_same_bits_in_any_order_of_tokens(target):
    inputs, cotangent = mixture(3, 7, dtype=BF16), normal(3, 7, 24, dtype=BF16)
    with hd.deterministic():
        runs = [by_autograd(both("moe", EXPERTS)[0], inputs, cotangent) for _ in range(2)]
    torch.testing.assert_close(*runs, rtol=0, atol=0)
    x, gate_up, down, weights = inputs
    flipped = hd.ops.moe(x.flip(1), gate_up, down, weights.flip(1), EXPERTS.flip(1))
    assert torch.equal(flipped.flip(1), runs[0][0])


def layer(ops, x, router, gate_up, down):
    return ops.moe(x, gate_up, down, *ops.route(x @ router.T, 2))


def layer_inputs(tokens):
    x, gate_up, down, _ = mixture(2, tokens)
    return x, normal(5, 24) / 4, gate_up, down


def test_a_routed_layer_in_a_graph():
    """A graph cannot read an element while it is traced, so nothing here waits for the host."""
    ours, theirs = (functools.partial(layer, ops) for ops in (hd.ops, plain))
    assert_matches(ours, theirs, layer_inputs(9), by_graph)


@pytest.mark.thorough
def test_one_graph_serves_any_number_of_tokens(target):
    def loss(inputs):
        return hd.sum(layer(hd.ops, *inputs) ** 2)

    _, *rest = (hd.TensorSpec(tuple(x.shape), hd.float32) for x in layer_inputs(1))
    specs = hd.TensorSpec((2, "n", 24), hd.float32), *rest
    compiled = hd.grad(loss).compile(specs, target=target)
    # Code that is compiled ahead for TMA refuses empty tensors.
    for tokens in [0] * (target == "cpu") + [1, 9, 70]:
        wide = [x.double().requires_grad_() for x in layer_inputs(tokens)]
        expected = torch.autograd.grad(layer(plain, *wide).square().sum(), wide)
        for pair in zip(compiled(layer_inputs(tokens)), expected, strict=True):
            assert_close(*pair)


@pytest.mark.thorough
def test_under_torch_compile():
    ours = torch.compile(lambda *x: layer(hd.ops, *x), backend="aot_eager", fullgraph=True)
    for tokens in (9, 12):
        assert_matches(ours, functools.partial(layer, plain), layer_inputs(tokens))


@pytest.mark.thorough
def test_under_jax():
    jax = pytest.importorskip("jax")

    def by_jax(function, inputs, cotangent):
        out, pull = jax.vjp(jax.jit(function), *(jax.numpy.asarray(x.numpy()) for x in inputs))
        return np.array(out), [*map(np.array, pull(cotangent.numpy()))]

    ours, theirs = (functools.partial(layer, ops) for ops in (hd.ops, plain))
    assert_matches(ours, theirs, layer_inputs(9), by_jax)


@pytest.mark.parametrize("layout", [LAYOUTS[1], thorough(LAYOUTS[0]), thorough(LAYOUTS[2])])
def test_numpy_arrays_with_any_strides(layout):
    inputs = mixture(3, 7)
    out = hd.ops.moe(*(layout(x.numpy()) for x in inputs), EXPERTS.tolist())
    assert isinstance(out, np.ndarray)
    assert_close(out, plain.moe(*(x.double() for x in inputs), EXPERTS))


@pytest.mark.thorough
@pytest.mark.parametrize("tokens", [32, 1024])
def test_the_code_for_hopper(launches, tokens):
    inputs = mixture(tokens, count=8, width=512, size=256, dtype=BF16)
    by_autograd(both("moe", choices(tokens, 2, among=8))[0], inputs, inputs[0])
    for launch in launches:
        detached = tuple(x.detach() if torch.is_tensor(x) else x for x in launch.args)
        report = str(launch._replace(args=detached).compile().report)
        assert "with 0 bytes spilled" in report, report
        assert "atomic" not in report, report
        if launch.kernel.__name__.startswith(("grouped", "gated")):
            assert "wgmma" in report and "single elements" not in report, report


# Arguments

X, GATE_UP, DOWN, WEIGHTS = mixture(3, 7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hd.ops.moe(X, GATE_UP[:, 1:], DOWN, WEIGHTS, EXPERTS), r"must be \[5, 80, 24\]"),
        (lambda: hd.ops.moe(X, GATE_UP, DOWN.mT, WEIGHTS, EXPERTS), r"\[experts, 24, hidden\]"),
        (lambda: hd.ops.moe(X, GATE_UP, DOWN[0], WEIGHTS, EXPERTS), "needs 3 dimensions"),
        (lambda: hd.ops.moe(X, GATE_UP.half(), DOWN, WEIGHTS, EXPERTS), "convert one of them"),
        (lambda: hd.ops.moe(X, GATE_UP, DOWN, WEIGHTS[0], EXPERTS), r"must be \[3, 7, k\]"),
        (lambda: hd.ops.moe(X, GATE_UP, DOWN, WEIGHTS, EXPERTS[1:]), r"must be \[3, 7, 2\]"),
        (lambda: hd.ops.moe(X, GATE_UP, DOWN, WEIGHTS, WEIGHTS), "'experts' must hold integers"),
        (lambda: hd.ops.moe(X, GATE_UP, DOWN, WEIGHTS, EXPERTS, activation="relu"), "one of"),
        (lambda: hd.ops.route(X, 25), "cannot choose 25 of the 24 experts"),
        (lambda: hd.ops.route(X, 2.0), "'k' must be an integer"),
        (lambda: hd.ops.grouped_matmul(X, DOWN, [1] * 5), r"must be \[rows, in\]"),
        (lambda: hd.ops.grouped_matmul(X[0], DOWN, [1] * 6), r"'offsets' .* must be \[5\]"),
        (lambda: hd.ops.grouped_linear(X[0], DOWN, [1] * 5), r"must be \[groups, out, 24\]"),
    ],
)
def test_arguments_that_do_not_suit(call, message):
    with pytest.raises(hd.LaunchError, match=message):
        call()
