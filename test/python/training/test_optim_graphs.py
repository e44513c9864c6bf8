"""hd.optim.init and hd.optim.update: steps inside a graph."""

import ml_dtypes
import numpy as np
import pytest
import torch
from optim_support import Reference, assert_close, assert_equal, backward, twins

import heddle as hd

SHAPES = [(33, 20), (7,)]


def stepper(rule, **settings):
    @hd.graph
    def step(params, gradients, state, number, lr):
        return hd.optim.update(rule, params, gradients, state, step=number, lr=lr, **settings)

    return step


@pytest.mark.parametrize(
    "rule, kind, settings, dtype",
    [
        (hd.optim.adamw, torch.optim.AdamW, {"betas": (0.8, 0.99)}, torch.bfloat16),
        (
            hd.optim.sgd_momentum,
            torch.optim.SGD,
            {"momentum": 0.7, "dampening": 0.2},
            torch.float32,
        ),
        pytest.param(hd.optim.sgd, torch.optim.SGD, {}, torch.float16, marks=pytest.mark.thorough),
    ],
    ids=["adamw", "sgd_momentum", "sgd"],
)
def test_clipped_steps_compile_once_and_match_pytorch(rule, kind, settings, dtype, graph_compiles):
    ours, theirs = twins(dtype, SHAPES)
    params = {"w": ours[0].data, "more": [ours[1].data]}
    state = hd.optim.init(rule, params)
    step = stepper(rule, max_grad_norm=30.0, weight_decay=lambda p: 0.1 * (p.ndim > 1), **settings)
    reference = Reference(kind, theirs, **settings)
    groups = zip(reference.masters, (0.1, 0), strict=True)
    optimizer = kind([{"params": x, "weight_decay": y} for x, y in groups], **settings)
    for number in range(1, 21):
        backward(number, ours)
        gradients = {"more": [ours[1].grad], "w": ours[0].grad}
        norm = step(params, gradients, state, number, 0.01 / number)
        for param, master, group in zip(
            ours, reference.masters, optimizer.param_groups, strict=True
        ):
            master.grad, group["lr"] = param.grad.float().clone(), 0.01 / number
        torch.testing.assert_close(norm, torch.nn.utils.clip_grad_norm_(reference.masters, 30.0))
        optimizer.step()
    wide = params if dtype == torch.float32 else state["master"]
    assert_close([wide["w"], *wide["more"]], reference.masters)
    assert_equal(ours, [wide["w"].to(dtype), wide["more"][0].to(dtype)])
    assert len(graph_compiles()) == 1


@pytest.mark.parametrize("memory", ["host", pytest.param("disk", marks=pytest.mark.thorough)])
def test_state_in_another_memory_gives_the_same_steps(memory, tmp_path):
    ours, theirs = twins(torch.bfloat16, SHAPES[:1])
    where = tmp_path if memory == "disk" else memory
    state = hd.optim.init(hd.optim.adamw, ours[0].data, lambda x, _: hd.shard(x, memory=where))
    step, reference = stepper(hd.optim.adamw), Reference(torch.optim.AdamW, theirs)
    for number in range(1, 101):
        ours[0].grad = theirs[0].grad = None
        backward(number, ours, theirs)
        step(ours[0].data, ours[0].grad, state, number, 1e-3)
        reference.step()
    assert_close([state["master"].full()], reference.masters)


def doubling(weight, gradient, total, *, lr):
    weight -= lr * total
    total += gradient
    return weight, total * 2


def test_scaled_gradients_and_those_that_overflow_or_are_missing(target):
    params = [np.ones(5, ml_dtypes.bfloat16), np.ones(3, np.float32), np.arange(4), "text"]
    state = hd.optim.init(doubling, params)
    assert state["total"][2:] == [None, None] and state["master"][1:] == [None] * 3
    step = stepper(doubling, grad_scale=8.0)
    for value in (8, np.inf, 16, np.nan):
        step(params, [np.full(5, value, ml_dtypes.bfloat16), None, None, None], state, 1, 0.25)
    assert params[0].tolist() == [0.5] * 5 and state["total"][0].tolist() == [8] * 5
    assert params[1].tolist() == [1] * 3


def test_state_is_of_its_parameters_kind_and_goes_where_it_is_placed():
    params = {"a": hd.asarray(np.ones(3, np.float16)), "b": torch.ones(2, dtype=torch.float64)}
    params["frozen"] = hd.quantize(np.ones((2, 128), np.float32), hd.int4)
    state = hd.optim.init(hd.optim.adamw, params, lambda zeros, param: (zeros, param))
    assert list(state) == ["exp_avg", "exp_avg_sq", "master"]
    (a, owner), (b, _), frozen = state["exp_avg"].values()
    assert (type(a), a.dtype, a.numpy().tolist()) == (hd.Array, hd.float32, [0] * 3)
    assert owner is params["a"] and frozen is None
    assert (b.dtype, b.tolist(), state["master"]["b"]) == (torch.float64, [0, 0], None)


def test_misuse():
    params = {"w": np.ones(3, np.float32)}
    state = hd.optim.init(hd.optim.adamw, params)
    step = stepper(hd.optim.adamw)
    for message, arguments in {
        r"gradients lacks the \['w'\] of params": ({}, state, 1),
        r"gradients\['w'\] must be a tensor of the shape": (
            {"w": np.ones(1, np.float32)},
            state,
            1,
        ),
        "the state has no 'exp_avg'": (params, hd.optim.init(hd.optim.sgd, params), 1),
        "counts from 1, but it is 0": ({"w": np.ones(3, np.float32)}, state, 0),
    }.items():
        with pytest.raises((ValueError, hd.CompileError), match=message):
            step(params, *arguments, 0.1)
    with pytest.raises(hd.LaunchError, match="inside a graph"):
        hd.optim.update(hd.optim.adamw, params, params, state, step=1)
    assert params["w"].tolist() == [1, 1, 1]
