"""`hd.grad` and its relatives against PyTorch, and PyTorch's own gradients through a graph."""

import numpy as np
import pytest
import torch
from graph_support import assert_close, check_gradients
from support import normal

import heddle as hd


@hd.kernel
def cube(x, out):
    at = hd.block_id(0) * 32
    out.store(at, x.load(at, 32) ** 3)


@hd.kernel
def cube_gradient(x, g, out):
    at = hd.block_id(0) * 32
    out.store(at, 3 * x.load(at, 32) ** 2 * g.load(at, 32))


@hd.custom_vjp
def cubed(x):
    out = hd.empty_like(x)
    cube[hd.cdiv(x.shape[0], 32)](x, out)
    return out


def cubed_backward(x, g):
    out = torch.empty_like(x)
    cube_gradient[hd.cdiv(x.shape[0], 32)](x, g, out)
    return (out,)


cubed.defvjp(lambda x: (cubed(x), x), cubed_backward)


def test_a_training_step(target):
    def loss(params, x, lib):
        hidden = lib.tanh(x @ params["w"] + params["b"])
        return ((hidden @ params["out"][0]) ** 2).mean()

    @hd.graph
    def step(params, x, rate):
        value, gradients = hd.value_and_grad(loss)(params, x, hd)
        for name in ("w", "b"):
            params[name] -= rate * gradients[name]
        return value, gradients["out"]

    params, x = {"w": normal(6, 5), "b": normal(5), "out": [normal(5, 2)]}, normal(2, 3, 6)
    w, b, out = (
        torch.tensor(p, requires_grad=True) for p in (params["w"], params["b"], *params["out"])
    )
    value = loss({"w": w, "b": b, "out": [out]}, torch.tensor(x), torch)
    value.backward()
    assert_close(step(params, x, 0.5), (value, [out.grad]), 1e-4)
    assert_close([params["w"], params["b"]], [w - 0.5 * w.grad, b - 0.5 * b.grad], 1e-4)


def test_through_indexing_updates_scans_and_sorts():
    rows = np.array([0, 2, 0])

    def shared(x, y, join):
        z = x * 1
        z[1:, ::2] = y
        z[0] *= x[1]
        return join([z[rows], x.T.reshape(3, 4)])

    def f(x, y):
        z = hd.cumsum(shared(x, y, hd.concat), 1)
        return (
            (hd.topk(z, 2)[0] ** 2).sum()
            + z.max(0).sum()
            + hd.reduce(x, lambda a, b: a * b, 1).sum()
        )

    def reference(x, y):
        z = shared(x, y, torch.cat).cumsum(1)
        return (z.topk(2).values ** 2).sum() + z.amax(0).sum() + x.prod(1).sum()

    check_gradients(f, reference, normal(3, 4), normal(2))


def test_functions_that_are_written_in_pieces():
    x = np.array([0, -30, 0.75, 30], np.float32)
    check_gradients(
        lambda x: hd.sum(hd.sigmoid(x) + x % 0.7),
        lambda x: (torch.sigmoid(x) + x % 0.7).sum(),
        x,
    )


def test_casts_never_lose_a_gradient():
    def f(x):
        half = x.to(hd.float16)
        return hd.sum(hd.fma(half, half, 0.1 * half)) + hd.sum(
            x.to(hd.float8_e4m3fn).to(hd.float32)
        )

    x = np.array([0.3, -1.7, 5.1])
    assert_close(hd.grad(f)(x), 2 * x + 1.1, 1e-2)
    with pytest.raises(hd.CompileError, match="gradient") as caught:
        hd.grad(lambda x: hd.sum(x.to(hd.float8_e4m3fn)[::-1] * x))(x)
    assert caught.value.file == __file__


def test_nested_gradients_keep_their_variables_apart():
    assert hd.grad(hd.grad(hd.grad(lambda x: x**4)))(2.0) == 48
    assert hd.grad(lambda x: x * hd.grad(lambda y: x * y + y)(x))(3.0) == 7
    squares = hd.grad(lambda x: hd.sum(hd.cumsum(x) ** 2))
    assert hd.grad(lambda x: hd.sum(squares(x)))(normal(3)).tolist() == [12, 10, 6]


def test_aux_argnums_and_stop_gradient():
    def f(x, n, y):
        return hd.sum(x * hd.stop_gradient(x) * y), {"n": n + 1}

    x, y = normal(3), normal(3, seed=1)
    gradients, aux = hd.grad(f, (2, 0), has_aux=True)(x, 1, y)
    assert_close(gradients, (x * x, x * y))
    assert aux == {"n": 2}


def test_recompute_changes_memory_and_no_value():
    def layer(x, w):
        return hd.tanh(hd.tanh(x @ w) @ w.T)

    def gradient(block):
        def loss(w, x):
            for _ in range(4):
                x = block(x, w)
            return hd.sum(x)

        return hd.grad(loss)

    w, x = normal(4, 64) / 8, normal(256, 4)
    plain, lean = (gradient(f).compile(w, x, target="cpu") for f in (layer, hd.recompute(layer)))
    assert_close(lean(w, x), plain(w, x), 1e-4)
    assert lean.arena_bytes(w, x) < 0.75 * plain.arena_bytes(w, x)


def test_custom_vjp_of_kernels(target):
    check_gradients(
        lambda x: hd.sum(hd.sin(cubed(x * 0.5))), lambda x: ((x * 0.5) ** 3).sin().sum(), normal(40)
    )


def test_custom_vjp_with_nesting_and_at_second_order():
    @hd.custom_vjp(nondiff_argnums=(0,))
    def f(factor, inputs):
        return {"y": factor * inputs["x"] * inputs["w"], "best": inputs["x"].argmax()}

    # This is not the true gradient, so the result shows that the rule was used.
    f.defvjp(
        lambda factor, inputs: (f(factor, inputs), inputs["x"]),
        lambda factor, x, g: ({"x": g["y"] * x**2 * factor, "w": None},),
    )

    def loss(x, w, factor):
        out = f(factor, {"x": x, "w": w})
        return out["y"][out["best"]]

    x, w = np.array([1.0, 3.0]), np.ones(2)
    assert_close(hd.grad(loss, (0, 1))(x, w, 2.0), (np.array([0, 18]), np.zeros(2)))
    assert hd.grad(lambda x: hd.grad(loss)(x, w, 2.0).sum())(x).tolist() == [0, 12]


def test_the_library_at_second_order():
    def inner(x, softmax, norm):
        return (softmax(norm(x)) ** 2).sum()

    def reference(x):
        value = inner(x, lambda x: x.softmax(-1), lambda x: torch.nn.functional.layer_norm(x, (4,)))
        return (torch.autograd.grad(value, x, create_graph=True)[0] ** 2).sum()

    gradient = hd.grad(lambda x: inner(x, hd.ops.softmax, hd.ops.layer_norm))
    check_gradients(lambda x: (gradient(x) ** 2).sum(), reference, normal(4))


def closing_over(x):
    inner = hd.custom_vjp(lambda y: y * x)
    inner.defvjp(lambda y: (y * x, None), lambda _, g: (g,))
    return inner(x).sum()


def with_a_wrong_rule(x):
    inner = hd.custom_vjp(lambda y: y)
    inner.defvjp(lambda y: (y, None), lambda _, g: (g[1:],))
    return inner(x).sum()


def changing_in_recompute(x):
    hd.recompute(lambda: x.__imul__(2))()


@pytest.mark.parametrize(
    ("f", "x", "message"),
    [
        (lambda x: x, normal(3), "of one float.*shape \\(3,\\)"),
        (lambda x: x.sum(), np.arange(3), "holds int64"),
        (lambda x: cubed.__wrapped__(x).sum(), normal(3), "custom_vjp"),
        (closing_over, normal(3), "closes over"),
        (with_a_wrong_rule, normal(3), "which needs a tensor of shape \\(3,\\)"),
        (changing_in_recompute, normal(3), "cannot change"),
    ],
)
def test_what_has_no_gradient_is_an_error(f, x, message):
    with pytest.raises(hd.CompileError, match=message):
        hd.grad(f)(x)


def test_pytorch_differentiates_arguments_and_captured_parameters():
    layer = torch.nn.Linear(4, 3)

    def f(x, scale):
        y = cubed((x @ layer.weight.T + layer.bias).reshape(-1)) * scale
        return y, y[1:], x[0], y.argmax()

    graph = hd.graph(f)
    for rows in (2, 3, 5):
        x = torch.tensor(normal(rows, 4), requires_grad=True)
        wanted = x, *layer.parameters()
        results = [each(x, 0.5) for each in (graph, f)]
        totals = [y.sum() + (part**2).sum() + row.sum() for y, part, row, _ in results]
        assert_close(*results, 1e-4)
        assert_close(*(torch.autograd.grad(total, wanted) for total in totals), 1e-4)
        with torch.no_grad():
            layer.weight *= 0.5
            assert not graph(x, 0.5)[0].requires_grad


def test_pytorch_sees_updates_in_place():
    def f(x, w):
        x[1:] = x[1:] * w
        return x[::2]

    def run(function):
        x, w = (torch.tensor(normal(n), requires_grad=True) for n in (4, 3))
        y = x * 2
        view = function(y, w)
        assert view.data_ptr() == y.data_ptr()
        return y, torch.autograd.grad((y * y).sum() + view.sum(), (x, w))

    assert_close(
        run(hd.graph(f)), run(lambda x, w: (x.copy_(torch.cat([x[:1], x[1:].clone() * w])))[::2])
    )
    with pytest.raises(RuntimeError, match="leaf Variable"):
        hd.graph(f)(torch.ones(4, requires_grad=True), torch.ones(3))


def test_pytorch_differentiates_a_gradient():
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    hd.grad(lambda x: hd.sum(x**3))(x).sum().backward()
    assert x.grad.tolist() == [6, 12]


def test_deterministic_gradients_use_no_atomics():
    f = hd.grad(lambda table, rows: hd.sum(table[rows] ** 2))
    table, rows = normal(5, 8), np.array([1, 4, 1, 1])

    def has_atomics():
        return any(
            "atomic" in k.ir() or "accumulate" in k.ir()
            for k in f.compile(table, rows, target="cpu").kernels
        )

    assert has_atomics()
    with hd.deterministic():
        assert not has_atomics()
        assert_close(f(table, rows), 2 * table * np.bincount(rows)[:, None])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torch_compile_calls_a_graph_as_it_is():
    f, x = hd.graph(lambda x: x**3), torch.tensor([1.0, 2.0], requires_grad=True)
    torch.compile(lambda x: f(x + 1) * 2, backend="eager")(x).sum().backward()
    assert x.grad.tolist() == [24, 54]
