"""How `hd.graph` takes arguments, when it traces again, and what it refuses."""

import collections
import dataclasses
import sys
import types

import numpy as np
import pytest
import torch
from graph_support import assert_close, check_like_numpy
from support import counting, normal

import heddle as hd

Pair = collections.namedtuple("Pair", "first second")
SCALE = 2.0
WEIGHT = counting(3, dtype=np.float32)


@dataclasses.dataclass
class Layer:
    weight: object
    name: str


def test_nesting_and_kinds_of_arrays():
    @hd.graph
    def f(tree, *, layer):
        total = tree["a"][0] + tree["b"].second * layer.weight
        return {"sum": [total], "rest": Pair(layer.name, total.shape[0] + tree["n"])}

    def arguments(convert):
        x = convert(counting(3))
        return {"a": (x,), "b": Pair(None, x), "n": 4}, Layer(x, "one")

    for convert, kind in ((np.asarray, np.ndarray), (hd.asarray, hd.Array)):
        tree, layer = arguments(convert)
        result = f(tree, layer=layer)
        assert type(result["sum"][0]) is kind
        assert np.asarray(result["sum"][0]).tolist() == [2, 6, 12]
        assert result["rest"] == Pair("one", 7) and type(result["rest"].second) is int


def test_no_scalar_value_is_special(graph_compiles):
    def f(x, rate, step, flag):
        return x * (rate / (1 - 0.9**step)) + step * flag

    graph = hd.graph(f)
    for scalars in [(1.0, 1, True), (0.0, 16, True), (-2.5, -3, True)]:
        check_like_numpy(f, normal(3), *scalars, graph=graph)
    assert len(graph_compiles()) == 1


def test_a_bool_is_the_real_one(tmp_path):
    def f(x, flags):
        return x * 2 if flags[0] is True else x + ~flags[1]

    graph, x = hd.graph(f), np.ones(1, np.float32)
    assert [graph(x, [flag, 4]).item() for flag in (True, False, np.True_)] == [2, -4, 2]
    graph.compile(x, [True, 4], target="cpu").save(tmp_path / "f")
    loaded = hd.load(tmp_path / "f")
    assert loaded(x, [np.True_, 4]).item() == 2
    with pytest.raises(hd.LaunchError, match=r"flags\[0\] must be True, not False"):
        loaded(x, [False, 4])


def test_the_largest_of_no_elements_is_refused_at_any_time():
    graph = hd.graph(lambda x: x.max(1))
    for n in (2, 3):
        assert graph(np.ones((2, n), np.float32)).tolist() == [1, 1]
    with pytest.raises(hd.CompileError, match="no elements"):
        graph(np.ones((2, 0), np.float32))
    compiled = graph.compile(hd.TensorSpec((2, "n"), hd.float32), target="cpu")
    with pytest.raises(hd.LaunchError):
        compiled(np.ones((2, 0), np.float32))


def test_python_may_decide_on_a_scalar(graph_compiles):
    def f(x, rate, axis):
        return x.sum(axis) * rate if rate > 0 else x

    graph = hd.graph(f)
    for scalars in [(1.0, 0), (2.0, 0), (2.0, -1), (-1.0, 0), (3.0, 0), (3.0, -1)]:
        check_like_numpy(f, normal(2, 3), *scalars, graph=graph)
    assert len(graph_compiles()) == 3


@pytest.mark.parametrize(
    "number",
    [lambda n: 2**n, lambda n: 1 << abs(n), lambda n: n**-2, lambda n: len(f"{n}{(n, 1)}")],
)
def test_powers_and_text_of_a_scalar_are_pythons(number):
    graph = hd.graph(lambda x, n: x * number(n))
    for n in (3, -2, 70, 5):
        assert graph(np.ones(1), n) == pytest.approx(number(n), rel=1e-14)


def test_a_position_in_a_cache_is_a_run_time_value(graph_compiles):
    def step(cache, new, position):
        cache[:, position] = new
        return cache[:, : position + 1].sum(1)

    graph = hd.graph(step)
    for position in range(5):
        check_like_numpy(step, normal(2, 5), normal(2), position, graph=graph)
    assert len(graph_compiles()) == 1
    with pytest.raises(hd.CompileError, match="index 5 is out of range for an extent of 5"):
        graph(normal(2, 5), normal(2), 5)


def test_ten_lengths_take_two_compiles(target, graph_compiles):
    table, positions = normal(11, 8), normal(64, 8)

    @hd.graph
    def model(tokens):
        batch, length = tokens.shape
        x = hd.asarray(table)[tokens] + hd.asarray(positions)[:length]
        heads = x.reshape(batch, length, 2, -1).permute(0, 2, 1, 3)
        causal = hd.arange(length)[:, None] >= hd.arange(length)
        scores = hd.where(causal, heads @ heads.mT * length**-0.5, -np.inf)
        return (hd.ops.softmax(scores) @ heads)[:, :, -1], x[:, 1:].reshape(-1, 8) * 2

    for length in (7, 1, 2, 3, 16, 17, 33, 64, 5, 8):
        tokens = counting(2, length) % 11
        x = table[tokens] + positions[:length]
        heads = x.reshape(2, length, 2, 4).transpose(0, 2, 1, 3)
        powers = np.exp(heads[:, :, -1:] @ heads.mT * length**-0.5)
        last = (powers / powers.sum(-1, keepdims=True) @ heads)[:, :, 0]
        assert_close(model(tokens), (last, x[:, 1:].reshape(-1, 8) * 2), 1e-4)
    first, second = graph_compiles()
    assert first.endswith("first call")
    assert second.endswith("tokens had shape (2, 7) and has (2, 1)")


def test_a_decision_on_a_size_is_guarded(graph_compiles):
    def f(x, y):
        return x[:4] + 1 if x.shape[0] > 2 else x * y

    graph = hd.graph(f)
    for n, m in [(5, 5), (6, 6), (9, 9), (3, 3), (2, 2), (1, 1), (2, 1), (1, 2)]:
        check_like_numpy(f, normal(n), normal(m), graph=graph)
    assert any(line.endswith("relies on x.shape[0] >= 4") for line in graph_compiles())


def test_sizes_that_break_an_assumed_fact_compile_again(graph_compiles):
    graph, w = (
        hd.graph(lambda x, w: x.T @ w[: x.shape[0]]),
        (counting(256, 64) % 3).astype(np.float16),
    )
    with hd.target("sim:sm_90"):
        for rows in (128, 256, 0, 192, 0):
            x = (counting(rows, 64) % 5 // 3).astype(np.float16)
            assert_close(graph(x, w), x.T @ w[:rows])
    assert len(graph_compiles()) == 3


def test_strides_and_alignment_may_change():
    graph, whole = hd.graph(lambda x: x + x[::-1]), normal(9, 12)
    for x in (whole, whole.T, whole[:, 1:], whole[::2, :8], whole[::3, :4], whole[::-1]):
        assert_close(graph(x), x + x[::-1])


def test_captured_values_are_followed(monkeypatch):
    class Model:
        bias = 1.0

        @hd.graph
        def forward(self, x):
            traces.append(None)
            return helper(x) + self.bias + x * (offsets * 2)

    def helper(x):
        return x * SCALE * WEIGHT

    traces, model, x, offsets = [], Model(), np.ones(3, np.float32), np.zeros(3, np.float32)
    monkeypatch.setitem(globals(), "WEIGHT", WEIGHT.copy())
    assert model.forward(x).tolist() == [3, 5, 7]
    WEIGHT[0] = 10
    assert model.forward(x).tolist() == [21, 5, 7]
    assert len(traces) == 1
    monkeypatch.setitem(globals(), "WEIGHT", x.copy())
    assert model.forward(x).tolist() == [3, 3, 3]
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert model.forward(x).tolist() == [4, 4, 4]
    model.bias = 2.0
    assert model.forward(x).tolist() == [5, 5, 5]
    offsets[1] = 1
    assert model.forward(x).tolist() == [5, 7, 5]


@pytest.mark.parametrize(
    "make",
    [lambda: types.ModuleType("settings"), lambda: type("Settings", (), {}), types.SimpleNamespace],
)
def test_attributes_with_computed_names_are_followed(make):
    holder, x = make(), np.ones(1, np.float32)
    graph = hd.graph(lambda x: x * getattr(holder, f"scales{len(x)}", [1.0])[0])
    assert graph(x).item() == 1
    holder.scales1 = [2.0]
    assert graph(x).item() == 2
    holder.scales1 = [3.0]
    assert graph(x).item() == 3
    holder.scales1[0] = 1.0
    assert graph(x).item() == 1


def test_globals_by_name_and_local_imports_are_followed(monkeypatch):
    @hd.graph
    def f(x):
        import local_settings

        return x * globals()["SCALE"] + local_settings.bias

    module, x = types.ModuleType("local_settings"), np.ones(1, np.float32)
    monkeypatch.setitem(sys.modules, "local_settings", module)
    for scale, module.bias in (2.0, 0.0), (3.0, 0.0), (3.0, 1.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert f(x).item() == scale + module.bias


def test_what_python_computes_from_a_tensor_is_current():
    @hd.graph
    def f(x):
        traces.append(None)
        return x * both / both.max() + (eager * 2) + live[:1] + float(array.numpy()[0])

    both, eager, live, x = (torch.ones(1) for _ in range(4))
    traces, array = [], hd.asarray(np.zeros(1, np.float32))
    assert f(x).item() == 4
    live.add_(1)
    assert f(x).item() == 5 and len(traces) == 1
    eager.data.add_(1)
    assert f(x).item() == 7
    eager.data = torch.zeros(1)
    assert f(x).item() == 3
    both.mul_(2)
    assert f(x).item() == 3
    array.numpy()[0] = 1
    assert f(x).item() == 4


def write_to_captured(x):
    hd.asarray(WEIGHT)[0] = x[0, 0]


def add_floats_to_integers(x):
    counts = hd.arange(3)
    counts += x[0]


REFUSALS = [
    (lambda x: x if x.sum() > 0 else -x, "cannot branch.*", "x.sum() > 0"),
    (lambda x: float(x[0, 0]), "needs the elements", "float(x[0, 0])"),
    (lambda x: WEIGHT[x.argmax()], "hd.asarray", "WEIGHT["),
    (lambda x: x + x.T, r"cannot broadcast shapes \(2, 3\) and \(3, 2\)", "x + x.T"),
    (lambda x: x @ x, "inner sizes are 3 and 2; did you mean to transpose", "x @ x"),
    (lambda x: x @ x.T.to(hd.float16), "does not promote", "x @ x.T"),
    (lambda x: x.reshape(4, -1), "it has 6 elements", "x.reshape"),
    (lambda x: x[2], "index 2 is out of range", "x[2]"),
    (lambda x: x[x > 0], "hd.where", "x[x > 0]"),
    (lambda x: x[: x.argmax()], "a size cannot come from", "x[: x"),
    (lambda x: x & x, "cannot apply & to float32", "x & x"),
    (lambda x: hd.sum(x, 2), "axis 2 is out of range", "hd.sum"),
    (lambda x: hd.concat([x, x.T]), "cannot join", "hd.concat"),
    (lambda x: np.exp(x), "use hd.exp", "np.exp"),
    (lambda x: hd.block_id(0), "only inside a kernel", "hd.block_id"),
    (write_to_captured, "not one of its arguments", "[0] = x"),
    (add_floats_to_integers, "cannot store this float32 result", "counts +="),
]


@pytest.mark.parametrize(("f", "message", "source"), REFUSALS)
def test_errors_show_the_users_line(f, message, source):
    with pytest.raises(hd.CompileError, match=message) as caught:
        hd.graph(f)(normal(2, 3))
    assert caught.value.file == __file__
    assert source in str(caught.value)


def test_a_leaked_tensor_is_refused():
    kept = []
    hd.graph(lambda x: kept.append(x))(normal(3))
    uses = [lambda: kept[0] + 1, lambda: hd.exp(kept[0]), lambda: np.asarray(kept[0])]
    uses += [lambda: hd.graph(lambda x: x + kept[0])(normal(3)), lambda: hd.graph(abs)(kept[0])]
    for use in uses:
        with pytest.raises(hd.CompileError, match="leaked"):
            use()


def test_a_bad_argument_is_named():
    with pytest.raises(hd.LaunchError, match=r"params\['w'\]"):
        hd.graph(lambda params: params)({"w": np.zeros(2, complex)})
    with pytest.raises(hd.LaunchError, match="read-only"):
        locked = normal(3)
        locked.flags.writeable = False
        hd.graph(lambda x: x.__iadd__(1))(locked)


def test_a_scalar_times_a_captured_tensor_stays_a_run_time_value(graph_compiles):
    weight = torch.ones(2)
    graph = hd.graph(lambda x, rate: x + weight * rate + rate / weight)
    assert [graph(weight + 1, rate).tolist() for rate in (1.0, 2.0)] == [[4, 4], [6, 6]]
    assert len(graph_compiles()) == 1


def test_numpy_gets_the_value_of_a_symbolic_extent():
    def f(x):
        n = x.shape[0]
        return x / np.sqrt(n) + np.arange(n) * n

    graph = hd.graph(f)
    for n in (2, 3, 4):
        check_like_numpy(f, normal(n), graph=graph)
