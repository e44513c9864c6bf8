"""Graphs as text, through the compiler's C API."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import heddle as hd
from heddle import _native
from heddle._graph.bundle import Bundle

X = "!graph.tensor<s0 x 32 x f32>"
W = "!graph.tensor<32 x 32 x f32>"


def layers(functions, *, first_line=1, name="layers", x="", attributes=""):
    """For each function f in turn, x becomes f(x @ w)."""
    body = "".join(
        f"""
        %p{i} = graph.contract %x{i}, %w : ({X}, {W}) -> {X} loc("model.py":{first_line + i}:1)
        %x{i + 1} = graph.map "{function}" (%p{i}) : ({X}) -> {X} {{
        ^bb0(%a: f32):
          %b = math.{function} %a : f32 loc("model.py":{first_line + i}:1)
          graph.yield %b : f32
        }} loc("model.py":{first_line + i}:1)"""
        for i, function in enumerate(functions)
    )
    return f"""module attributes {{graph.version = 1}} {{
      func.func @"{name}"(%x0: {X} {{{x}}}, %w: {W}) -> {X}
          attributes {{graph.symbols = array<i64: 20> {attributes}}} {{
        {body}
        return %x{len(functions)} : {X}
      }}
    }}""".encode()


def reference(functions, x, w):
    for function in functions:
        x = getattr(np, function)(x @ w)
    return x


def inputs(rows):
    rng = np.random.default_rng(rows)
    return rng.standard_normal((rows, 32), np.float32), rng.random((32, 32), np.float32) / 16


@pytest.mark.parametrize("donated", ["", "graph.donated"])
@pytest.mark.parametrize("name", ["cpu", "sim:sm_90"])
def test_one_arena_serves_every_size(name, donated):
    functions = ["sin", "cos", "sin", "sin", "cos"]
    bundle = Bundle(_native.compile(layers(functions, x=donated), name, "bundle"))
    for rows in (20, 1, 70):
        x, w = inputs(rows)
        given = x.copy()
        np.testing.assert_allclose(bundle(given, w), reference(functions, x, w), atol=1e-5)
        assert donated or np.array_equal(given, x)
    # The result is one of the two places that a chain needs, and a donated argument the other.
    assert bundle.arena_bytes(inputs(64)) == (0 if donated else 64 * 32 * 4)


def test_equal_layers_share_kernels_that_compile_alone():
    kernels = json.loads(_native.compile(layers(["sin", "cos"] * 10), "sm_90", "kernels"))
    assert len(kernels) == 2
    for kernel in kernels:
        assert b".entry" in _native.compile(kernel["ir"].encode(), "sm_90", "asm")


def test_an_edit_compiles_only_the_kernels_that_it_changes(tmp_path):
    def compile(functions, **options):
        source = layers(functions, **options)
        made = _native.compile(source, "cpu", "bundle", cache=bytes(tmp_path))
        return made, {path: path.stat().st_ino for path in tmp_path.iterdir()}

    cold, first = compile(["sin", "cos"])
    assert len(first) == 2
    assert compile(["sin", "cos"], first_line=50) == (cold, first)
    edited, second = compile(["tanh", "sin", "cos"])
    assert len(second) == 3
    assert first.items() <= second.items()
    x, w = inputs(5)
    expected = reference(["tanh", "sin", "cos"], x, w)
    np.testing.assert_allclose(Bundle(edited)(x, w), expected, atol=1e-5)

    for path in second:
        path.write_bytes(path.read_bytes()[:-9])
    assert compile(["sin", "cos"])[0] == cold


def test_threads_do_not_change_a_bundle(monkeypatch):
    made = set()
    for threads in ("1", "3"):
        monkeypatch.setenv("HEDDLE_NUM_THREADS", threads)
        made.add(_native.compile(layers(["sin", "cos", "tanh"]), "gfx942", "bundle"))
    assert len(made) == 1


def test_a_condition_is_kept_with_its_reason():
    attributes = ', graph.conditions = #graph<sizes[30 - s0]>, graph.reasons = ["too long"]'
    bundle = Bundle(_native.compile(layers(["sin"], attributes=attributes), "cpu", "bundle"))
    bundle(*inputs(30))
    with pytest.raises(hd.LaunchError, match="too long"):
        bundle(*inputs(31))


def test_names_stay_text():
    name = r"</text><script>&\1B[2J\FF\0A"
    source = layers(["sin"], name=name, x=f'graph.name = "{name}"')
    picture = ElementTree.fromstring(_native.compile(source, "cpu", "svg"))
    assert not [element for element in picture.iter() if "script" in element.tag]
    assert any("</text><script>&" in text for text in picture.itertext())
    report = _native.compile(source, "cpu", "report").decode()
    assert "</text><script>&" in report
    assert "\x1b" not in report
