"""`graph.compile`, and bundles that are saved from it."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from graph_support import assert_close
from support import normal

import heddle as hd
from heddle._graph.bundle import Bundle

POSITIONS = normal(16, 4)


@hd.graph
def model(inputs, scale, mode: hd.Const = "sum"):
    x, state = inputs["x"], inputs["rest"][0]
    y = (x + hd.asarray(POSITIONS)[: x.shape[0]]) * scale
    state += getattr(hd, mode)(y, 0)
    return {"y": (y, y[1:].T), "view": x[::-1], "mode": mode, "none": None}


def specs():
    x = hd.TensorSpec(("length", 4), hd.float32, typical={"length": 8})
    return {"x": x, "rest": [hd.TensorSpec(4, hd.float32)]}


def check(f, length):
    x, state = normal(length, 4), normal(4)
    y = (x + POSITIONS[:length]) * 2
    result = f({"rest": (state,), "x": x}, scale=2)
    assert (result["mode"], result["none"]) == ("max", None)
    assert_close([result["y"], result["view"], state], [y, y[1:].T, x[::-1], normal(4) + y.max(0)])
    assert np.shares_memory(result["view"], x)


@pytest.fixture(scope="module")
def compiled():
    return model.compile(specs(), 1.0, "max", target="cpu")


def test_named_dimensions_before_and_after_saving(target, tmp_path):
    compiled = model.compile(specs(), 1.0, "max", target=target)
    compiled.save(tmp_path / "model")
    for f in (compiled, hd.load(tmp_path / "model")):
        for length in (1, 5, 16):
            check(f, length)
        with pytest.raises(hd.LaunchError, match=r"compiled.py:\d+ relies on length <= 16"):
            check_length = {"x": normal(17, 4), "rest": [normal(4)]}
            f(check_length, 1.0)


@pytest.mark.parametrize(
    ("inputs", "keywords", "message"),
    [
        ({"x": normal(2, 4)}, {}, "inputs must be a dict with the keys"),
        ({"x": normal(2, 4), "rest": [1]}, {}, r"inputs\['rest'\]\[0\] must be a tensor, not 1"),
        ({"x": normal(2, 5), "rest": [normal(4)]}, {}, r"inputs\['x'\]"),
        ({"x": normal(2, 4), "rest": [normal(4)]}, {"mode": "min"}, "mode must be 'max'"),
    ],
)
def test_other_arguments_are_refused_by_name(compiled, inputs, keywords, message):
    with pytest.raises(hd.LaunchError, match=message):
        compiled(inputs, 1.0, **keywords)


def test_what_it_shows(compiled, tmp_path):
    assert "graph.reduce max" in compiled.ir() and "plan.launch" in compiled.ir("plan")
    assert "test_graph_compiled.py" in compiled.report
    assert ElementTree.fromstring(compiled._repr_svg_()).tag.endswith("svg")
    compiled.trace(tmp_path / "trace.json", {"x": normal(2, 4), "rest": [normal(4)]}, 1.0)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["ph"] == "X" for event in events) == compiled.launches


def test_it_compiles_for_a_gpu_without_one():
    spec = hd.TensorSpec(("rows", 256), hd.bfloat16)
    (kernel,) = hd.graph(hd.ops.softmax).compile(spec).kernels
    assert ".target sm_90" in kernel.asm


def test_a_named_dimension_cannot_be_fixed():
    with pytest.raises(hd.CompileError, match="only while rows == 512") as caught:
        hd.graph(lambda x: x * len(x)).compile(hd.TensorSpec("rows", hd.float32))
    assert "len(x)" in str(caught.value)


def test_a_decision_on_a_float_is_checked_and_not_saved(tmp_path):
    x = normal(3)
    compiled = hd.graph(lambda x, p: x * p if p else x).compile(x, 0.5, target="cpu")
    assert_close(compiled(x, 2.0), x * 2)
    with pytest.raises(hd.LaunchError, match="relied on the value"):
        compiled(x, 0.0)
    with pytest.raises(hd.CompileError, match=r"hd.Const"):
        compiled.save(tmp_path / "model")


def test_a_gradient_is_refused_and_not_dropped(compiled):
    x = torch.ones(2, 4, requires_grad=True)
    y = compiled({"x": x, "rest": [torch.zeros(4)]}, 1.0)["y"][0]
    with pytest.raises(hd.LaunchError, match="without a gradient"):
        (y + x).sum().backward()


def test_damaged_notes_are_refused(compiled, tmp_path):
    path = tmp_path / "model"
    compiled.save(path)
    notes = json.loads(hd.load(path)._bundle.notes)
    changes = [{"version": 2}, {"leaves": []}, {"inputs": ["set", None, []]}, {"symbols": []}]
    changes.append({"leaves": [["result", 9]] * 3})
    for text in ["{", "[]", *(json.dumps(notes | change) for change in changes)]:
        Bundle(compiled._data).save(path, [POSITIONS], text)
        with pytest.raises(hd.FileError, match="notes"):
            hd.load(path)
