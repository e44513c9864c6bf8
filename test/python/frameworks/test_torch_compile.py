"""`torch.compile(backend="heddle")` against eager PyTorch: all but the single operators."""

import inspect
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from compiled_support import assert_as_eager, compiled, normal
from torch._dynamo.exc import BackendCompilerFailed
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils.checkpoint import checkpoint

import heddle as hd

may_fall_back = pytest.mark.filterwarnings("ignore:.*runs in PyTorch")


def layer(x, w):
    return F.gelu(x @ w.T) + 1


def test_importing_heddle_imports_no_framework():
    code = "import sys, heddle; heddle.explain; assert not {'torch', 'sympy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_forward_and_backward_run_on_the_target(target):
    x, w = normal(5, 16, requires_grad=True), normal(8, 16, requires_grad=True)
    explanation = assert_as_eager(layer, x, w)
    graphs = [(graph.name, graph.target, graph.calls) for graph in explanation.graphs]
    assert graphs == [("forward", target, 1), ("backward", target, 1)]


def test_the_backward_follows_its_forward_and_a_call_follows_the_target():
    ours, x = compiled(torch.sin), normal(4, requires_grad=True)
    with hd.explain() as explanation:
        with hd.target("sim:sm_80"):
            y = ours(x).sum()
        y.backward()
        ours(x).sum().backward()
    assert [graph.target for graph in explanation.graphs] == ["sim:sm_80"] * 2 + ["cpu"] * 2
    torch.testing.assert_close(x.grad, 2 * x.cos())


def test_an_explanation_counts_launches_and_reports_lines():
    ours = compiled(layer, name="mlp")
    with hd.explain() as explanation:
        for _ in range(3):
            ours(normal(64, 64), normal(64, 64))
    assert explanation.launches == 3
    assert str(explanation) == "mlp.inference on cpu: 1 launch, 3 calls"
    assert (
        f"test_torch_compile.py:{layer.__code__.co_firstlineno + 1}" in explanation.graphs[0].report
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"options": {"fallbak": False}}, "no option 'fallbak'; it has 'fallback'"),
        ({"options": {"fallback": "no"}}, "'fallback' must be True or False, not 'no'"),
        ({"mode": "max-autotune"}, "no mode 'max-autotune'"),
    ],
)
def test_unknown_options_are_errors(keywords, message):
    torch.compiler.reset()
    with pytest.raises(BackendCompilerFailed, match=message):
        torch.compile(torch.sin, backend="heddle", **keywords)(normal(3))


# Operators that PyTorch runs


def with_a_determinant(x):
    y = x.sin()
    z = torch.linalg.det(y.T + 1)
    return y * z, y[1:]


DETERMINANT_LINE = inspect.getsourcelines(with_a_determinant)[1] + 2


def test_what_cannot_be_compiled_runs_in_pytorch_and_is_reported():
    ours = compiled(with_a_determinant, fallback=True)
    with pytest.warns(UserWarning, match="_linalg_det runs in PyTorch, because") as caught:
        explanation = assert_as_eager(with_a_determinant, normal(3, 3), ours=ours)
    assert (caught[0].filename, caught[0].lineno) == (__file__, DETERMINANT_LINE)
    [fallback] = explanation.fallbacks
    assert (fallback.operator, fallback.line) == ("aten._linalg_det", DETERMINANT_LINE)
    assert len(explanation.graphs) == 2


def test_without_fallback_it_is_an_error_at_the_users_line():
    with pytest.raises(hd.CompileError, match=r"cannot compile aten\._linalg_det") as caught:
        compiled(with_a_determinant)(normal(3, 3))
    assert (caught.value.file, caught.value.line) == (__file__, DETERMINANT_LINE)
    assert "torch.linalg.det(y.T + 1)" in str(caught.value)


@may_fall_back
def test_an_operator_that_its_lowering_declines_runs_in_pytorch():
    def pooled(x):
        return F.avg_pool2d((x + 1).transpose(1, 2), 2) * 3

    x = torch.arange(32).reshape(2, 4, 4)
    [fallback] = assert_as_eager(pooled, x, ours=compiled(pooled, fallback=True)).fallbacks
    assert (fallback.operator, fallback.reason) == ("aten.avg_pool2d", "it averages integers")


@torch.library.custom_op("heddle_tests::by_columns", mutates_args=())
def by_columns(x: torch.Tensor) -> torch.Tensor:
    """Its fake promises rows."""
    return x.T.contiguous().T


by_columns.register_fake(torch.empty_like)


@may_fall_back
def test_an_independent_operator_splits_nothing_and_may_give_other_strides():
    def function(x):
        return x.cos() + by_columns(x)

    ours = compiled(function, fallback=True)
    assert assert_as_eager(function, normal(3, 4), ours=ours).launches == 1


@may_fall_back
def test_sizes_that_depend_on_data():
    def function(x):
        picked = (x * 2)[x > 0]
        return picked.exp().repeat(2), x + (x.sum() * 4).long().item()

    with torch._dynamo.config.patch(
        capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True
    ):
        ours = compiled(function, fallback=True, fullgraph=True)
        for x in normal(9), -normal(9).abs(), torch.tensor([1.0] + [-1] * 8), normal(9).abs():
            assert_as_eager(function, x, ours=ours)


# Mutation and aliasing


def test_an_input_is_changed_in_place_by_one_launch(target):
    def step(x, g):
        x.mul_(0.5).add_(g)

    assert assert_as_eager(step, normal(6, 5).T, normal(5, 6)).launches == 1


def changes_a_slice(x):
    x[1:, ::2] += 1
    return x.sum()


def swaps(x, y):
    kept = x.clone()
    x.copy_(y)
    y.copy_(kept.flip(0))


def changes_a_window(x):
    y = x * 2
    y.as_strided((2, 2), (1, 4), 1).add_(100)
    return y, y.T[1].as_strided((3,), (5,), 0) + 1, x.as_strided((2, 3), (1, 1), 2) * 1


@pytest.mark.parametrize("function", [changes_a_slice, swaps, changes_a_window])
def test_changes_are_those_of_eager(function):
    arguments = [normal(3, 4), normal(3, 4) + 5][: function.__code__.co_argcount]
    assert_as_eager(function, *arguments)


def test_results_alias_as_in_eager():
    def function(x):
        x.add_(1)
        y = x * 2
        return x[1], y, y.T, y.clone(), x

    x = torch.zeros(2, 3)
    row, y, transposed, clone, same = compiled(function)(x)
    row += 10
    transposed[0, 0] = -1
    assert same is x
    assert x.tolist() == [[1] * 3, [11] * 3]
    assert (y.tolist(), clone.tolist()) == ([[-1, 2, 2], [2] * 3], [[2] * 3] * 2)


def test_a_changed_input_may_share_memory_with_another():
    def function(x, y):
        x.add_(y)

    ours, actual, expected = compiled(function), normal(4, 8), normal(4, 8)
    ours(normal(4, 8)[:, :4], normal(4, 8)[:, 4:])
    ours(actual[:, :4], actual[:, 4:])
    function(expected[:, :4], expected[:, 4:])
    torch.testing.assert_close(actual, expected)


@may_fall_back
@pytest.mark.parametrize("starts", [(4, 1, 0, 4), (1, 2, 4, 1)])
def test_inputs_may_overlap_in_other_ways_than_when_traced(starts):
    def function(x, y):
        return x.mul_(2) + y

    ours = compiled(function, fallback=True)
    for start in starts:
        actual, expected = torch.arange(8.0), torch.arange(8.0)
        results = ours(actual[:4], actual[start:][:4]), function(expected[:4], expected[start:][:4])
        torch.testing.assert_close((results[0], actual), (results[1], expected))

    ours = compiled(function)
    ours(normal(4), normal(4))
    with pytest.raises(hd.CompileError, match="overlaps another"):
        ours(actual[:4], actual[1:5])


def test_buffers_are_updated_in_training():
    ours, theirs = torch.nn.BatchNorm1d(4), torch.nn.BatchNorm1d(4)
    for model in compiled(ours), theirs:
        for _ in range(2):
            model(normal(6, 4)).square().sum().backward()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_saved_view_of_a_weight_is_not_copied_and_a_change_to_it_is_noticed():
    x, w = normal(5, 16, requires_grad=True), normal(8, 16, requires_grad=True)
    y = compiled(F.linear)(x, w)
    assert {each.data_ptr() for each in y.grad_fn.saved_tensors} == {x.data_ptr(), w.data_ptr()}
    w.detach().zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_cheap_values_are_computed_again_and_not_saved():
    def function(x, labels):
        return F.cross_entropy((x.tanh() * x).float(), labels)

    x, labels = normal(4, 500, dtype=torch.bfloat16, requires_grad=True), torch.arange(4)
    saved = compiled(function)(x, labels).grad_fn.saved_tensors
    assert [each.data_ptr() for each in saved if each.numel() > 4] == [x.data_ptr()]


def test_results_have_the_strides_of_eager():
    def function(x):
        y = x + 1
        return y, y[:, 1:, ::2], y.sum(0).expand(2, -1, -1), y.contiguous(), x.sum(1, keepdim=True)

    assert_as_eager(function, normal(2, 3, 4).permute(2, 0, 1).requires_grad_())


def test_tensors_whose_sign_or_zeros_are_only_flags():
    ours, negated = compiled(torch.sin), torch.ones(4, dtype=torch.complex64).mul(1j).conj().imag
    torch.testing.assert_close(ours(negated), negated.sin())
    x = normal(4, requires_grad=True)
    ours(x).backward(torch.ones(4))
    ours(x).backward(torch._efficientzerotensor(4))
    torch.testing.assert_close(x.grad, x.cos())


def test_inputs_may_start_anywhere():
    ours, memory = compiled(torch.exp), normal(40)
    mapped = torch.frombuffer(bytearray(129), dtype=torch.float32, offset=1)
    with pytest.warns(UserWarning, match="each call copies it"):
        torch.testing.assert_close(ours(mapped), torch.ones(32))
    for start in 0, 1, 4, 3:
        torch.testing.assert_close(
            ours(memory[start : start + 32]), memory[start : start + 32].exp()
        )


def test_a_graph_can_be_retained():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh(), torch.nn.Linear(8, 8))
    loss, weights = compiled(model)(normal(8, 8)).sum(), list(model.parameters())
    first = torch.autograd.grad(loss, weights, retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(loss, weights), first, atol=0, rtol=0)


def test_an_lstm_is_unrolled():
    with torch._dynamo.config.patch(allow_rnn=True):
        assert assert_as_eager(torch.nn.LSTM(4, 5), normal(2, 2, 4)).graphs


# Sizes and numbers


def test_ten_lengths_take_two_compiles(monkeypatch, capfd):
    def attend(x, table):
        x = x + table[: x.shape[1]]
        scores = x @ x.mT / x.shape[1] ** 0.5
        return F.pad(scores.softmax(-1) @ x, (0, 0, 1, 0))[:, ::2].flatten(1)

    torch.compiler.reset()
    counter = CompileCounterWithBackend("heddle")
    ours, table = torch.compile(attend, backend=counter), normal(200, 8, requires_grad=True)
    monkeypatch.setenv("HEDDLE_LOG", "compile")
    for length in 7, 16, 5, 33, 4, 64, 9, 100, 128, 31:
        assert_as_eager(attend, normal(2, length, 8), table, ours=ours, atol=1e-4, rtol=1e-4)
    assert counter.frame_count == 2
    assert capfd.readouterr().err.count("the graph forward") == 2


def test_arithmetic_on_sizes_and_arguments():
    def function(x, n, scale):
        rows = x.shape[0]
        return x[: max(rows - 3, 2)] * (n % 3 - n) * scale, x.new_ones(rows // 2) / rows, rows * n

    ours = compiled(function, dynamic=True)
    for rows, n, scale in (8, 5, 0.5), (4, -7, 1e-3), (11, 2, -3.0):
        assert_as_eager(function, normal(rows, 3), n, scale, ours=ours)
        assert ours(normal(rows, 3), n, scale)[2] == rows * n


def test_constants_and_scalar_tensors():
    def function(x, scale, count):
        return x * scale + torch.tensor([1.0, 2.0, 3.0]) + count, scale * torch.tensor(2.0)

    scale = torch.tensor(0.1, dtype=torch.float64, requires_grad=True)
    assert_as_eager(function, normal(2, 3), scale, torch.tensor(200, dtype=torch.uint8))


def test_autocast():
    def function(x, w):
        with torch.autocast("cpu", torch.bfloat16):
            return layer(x, w), F.mse_loss(x @ w.T, x[:, :8])

    x, w = normal(5, 16, requires_grad=True), normal(8, 16, requires_grad=True)
    assert_as_eager(function, x, w, atol=0.06, rtol=0.02)


def test_tf32_is_used_only_when_allowed(request):
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    ours, x = compiled(torch.mm), torch.full((64, 64), 1 + 2**-16)
    with hd.target("sim:sm_90"):
        assert ours(x, torch.eye(64))[0, 0] == 1 + 2**-16
        torch.set_float32_matmul_precision("high")
        assert ours(x, torch.eye(64))[0, 0] == 1


def test_deterministic_mode_adds_in_order():
    ours, table = compiled(F.embedding), torch.zeros(2, 1, requires_grad=True)
    seeds = normal(3000, 1) * 10.0 ** (torch.arange(3000) % 7)[:, None]
    with hd.deterministic(), hd.target("sim:sm_90"):
        rows = ours(torch.zeros(3000, dtype=torch.long), table)
    rows.backward(seeds)
    assert table.grad[0, 0].item() == seeds.numpy().cumsum(dtype="float32")[-1]


# Random numbers


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_dropout_repeats_under_a_seed_and_keeps_its_mask_for_the_backward(is_checkpointed):
    def drop(x):
        return F.dropout(x * 1, 0.25), F.dropout(x * 1, 0.25)

    ours = compiled(
        (lambda x: checkpoint(drop, x, use_reentrant=False)) if is_checkpointed else drop
    )
    x = torch.ones(100, 100, requires_grad=True)
    torch.manual_seed(1)
    (first, other), (second, _) = ours(x), ours(x)
    torch.manual_seed(1)
    assert torch.equal(ours(x)[0], first)
    assert first.unique().tolist() == [0, pytest.approx(4 / 3)]
    for independent in other, second:
        both = ((first == 0) & (independent == 0)).float().mean()
        assert both.item() == pytest.approx(1 / 16, abs=0.01)
    first.sum().backward()
    assert torch.equal(x.grad, first)


def test_distributions_are_pytorchs():
    def draw(x):
        return [
            torch.rand_like(x),
            torch.rand(x.shape, dtype=torch.float64),
            torch.rand(x.shape, dtype=torch.bfloat16),
            torch.randn(x.shape),
            torch.normal(x + 3, 2.0),
            torch.randint(-3, 2**40, x.shape),
            torch.randint_like(x, 5),
            torch.bernoulli(x + 0.3),
            x.clone().uniform_(-2, 5),
            x.clone().exponential_(4),
        ]

    torch.manual_seed(0)
    x = torch.zeros(20_000)
    actual = compiled(draw)(x)
    assert actual[2].max() < 1
    for ours, theirs in zip(actual, draw(x), strict=True):
        assert ours.dtype == theirs.dtype
        # The two-sample statistic of Kolmogorov and Smirnov
        ours, theirs = ours.double().sort().values, theirs.double().sort().values
        ranks = [torch.searchsorted(each, theirs, right=True) for each in (ours, theirs)]
        assert (ranks[0] - ranks[1]).abs().max() / len(x) < 0.025


def test_a_backward_that_is_cut_to_free_memory_gives_the_same_gradients(monkeypatch):
    monkeypatch.setattr("heddle._torch.memory._LEAST", 0)
    layers = [each for _ in range(4) for each in (torch.nn.Linear(8, 8), torch.nn.Tanh())]
    explanation = assert_as_eager(torch.nn.Sequential(*layers), normal(8, 8))
    assert [graph.name for graph in explanation.graphs].count("backward") > 2
