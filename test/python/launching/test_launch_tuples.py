"""Tuples as arguments, wherever a launch can stand."""

import collections
from typing import NamedTuple

import numpy as np
import pytest
from launch_support import Foreign, result_of

import heddle as hd


class Affine(NamedTuple):
    weight: object
    bias: object
    #: A scale and a shift.
    after: tuple
    WIDTH: hd.Const = 8

    def finish(self, y):
        return y * self.after[0] + self.after[1]


Pair = collections.namedtuple("Pair", "x out")


@hd.kernel
def apply(pair, layer):
    shape = layer.WIDTH, layer.WIDTH
    y = hd.dot(pair.x.load((0, 0), shape), layer.weight.load((0, 0), shape))
    if layer.bias is not None:
        y += layer.bias.load(0, layer.WIDTH)
    pair.out.store((0, 0), layer.finish(y))


def integers(*shape):
    return (np.arange(np.prod(shape), dtype=np.float32).reshape(shape) * 7) % 5


X, WEIGHT, BIAS = integers(5, 6), integers(7, 6).T, integers(7).astype(np.float16)
EXPECTED = (X @ WEIGHT + BIAS) * 0.5 + 3


def test_fields_keep_their_shapes_strides_and_types(target):
    out = np.zeros((7, 5), np.float32).T
    apply[1](Pair(X, out), Affine(WEIGHT, Foreign(BIAS), (0.5, 3)))
    np.testing.assert_array_equal(out, EXPECTED)
    apply[lambda layer: layer.WIDTH // 4](Pair(X, out), Affine(WEIGHT, None, (2.0, 1), 4))
    np.testing.assert_array_equal(out[:4, :4], X[:4, :4] @ WEIGHT[:4, :4] * 2 + 1)
    np.testing.assert_array_equal(out[4:], EXPECTED[4:])


def test_only_the_structure_and_the_constants_compile_again():
    @hd.kernel
    def count(out, items):
        out[0].store(sum(len(x) if isinstance(x, tuple) else x for x in items))

    assert [result_of(count, items) for items in [(1, 2), (3, 4), ()]] == [3, 7, 0]
    assert len(count._dispatcher.specializations) == 2
    assert [result_of(count, items) for items in [((5, 6), 7), ((5,), 6, 7)]] == [9, 14]


def test_a_list_in_a_tuple_is_a_list_and_a_tuple_is_not():
    @hd.kernel
    def lengths(out, both):
        out[0].store(len(both[0][1]) * 100 + len(both[1][1]))

    assert result_of(lengths, ([X, X], (BIAS, X))) == 30 * 100 + 5


@hd.kernel
def double_each(ts):
    t = ts[hd.block_id(0)]
    t.store(0, t.load(0, 64) * 2)


@pytest.mark.parametrize("make", [tuple, Pair._make])
def test_a_tuple_of_tensors_serves_as_a_list(make):
    tensors = integers(2, 3), integers(4)
    for _ in range(2):
        double_each[2](make(tensors))
    np.testing.assert_array_equal(tensors[0], integers(2, 3) * 4)
    np.testing.assert_array_equal(tensors[1], integers(4) * 4)
    assert "ts.table" in double_each.compile(make(tensors), target="cpu").ir()


@hd.kernel
def dequantize(w, out):
    codes = w.codes.load((0, 0), (2, w.group)).to(hd.float32)
    out.store((0, 0), codes * w.scales.load((0, 0), (2, 1)))


def quantized():
    codes, scales = integers(2, 16).astype(np.int8), np.float32([[0.5], [4]])
    return hd.Quantized(hd.asarray(codes, hd.int4, packed=True), scales, group=16), codes * scales


def test_a_quantized_weight_is_one_argument(target):
    (w, expected), out = quantized(), np.zeros((2, 16), np.float32)
    dequantize[1](w, out)
    np.testing.assert_array_equal(out, expected)


def nested(depth, width=1):
    return (nested(depth - 1, width),) * width if depth else 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bias": "none"}, "'layer.bias' is a str, not a tensor"),
        ({"after": (1.0, 2**70)}, r"'layer.after\[1\]' does not fit in int64"),
        ({"bias": Foreign(np.zeros(2, complex))}, "'layer.bias' has an unsupported dtype"),
        ({"WIDTH": [8]}, "'layer.WIDTH' is an hd.Const, so it cannot be or hold a mutable list"),
        ({"after": nested(40)}, "nests tuples more than 32 deep"),
        ({"after": nested(30, 2)}, "past 4096 fields"),
        ({}, "'pair.out' is read-only, and the kernel writes to it"),
    ],
)
def test_an_error_names_the_field(changes, message):
    with pytest.raises(hd.LaunchError, match=message):
        out = np.broadcast_to(np.float32(0), (5, 7))
        apply[1](Pair(X, out), Affine(WEIGHT, BIAS, (0.5, 3))._replace(**changes))


def test_unpacking_a_list_advises_a_named_tuple():
    @hd.kernel
    def first(out, pair):
        x, _ = pair
        out[0].store(len(x))

    with pytest.raises(hd.CompileError, match="use a NamedTuple"):
        result_of(first, (X, X))
    assert result_of(first, Pair(X, X)) == 5


def test_compile_takes_specs_in_tuples():
    spec = hd.TensorSpec((8, 8), hd.float32)
    text = apply.compile(Pair(spec, spec), Affine(spec, None, (0.5, 3)), target="cpu").ir()
    assert text.count("distinct = true") == 3
    assert all(f'"{name}"' in text for name in ("pair.out", "layer.weight", "layer.after[1]"))


def test_tuning_goes_by_the_fields_shapes_and_writes_once():
    @hd.autotune({"N": [16, 64]})
    def add(pair, N: hd.Const):
        i = hd.block_id(0) * N
        pair.out.store(i, pair.out.load(i, N) + pair.x.load(i, N))

    for length in 100, 120, 300:
        out = np.ones(length, np.float32)
        add[lambda pair, N: hd.cdiv(len(pair.x), N)](Pair(integers(length), out))
        np.testing.assert_array_equal(out, integers(length) + 1)
    assert [len(menu.choices) for menu in add._menus.values()] == [2]


def test_in_a_graph():
    @hd.graph
    def function(x, layer, w):
        out, dense = hd.empty((5, 7), hd.float32), hd.empty((2, 16), hd.float32)
        apply[1](Pair(x, out), layer)
        dequantize[1](w, dense)
        return -out, dense

    w, expected = quantized()
    out, dense = function(X, Affine(WEIGHT, BIAS, (0.5, 3)), w)
    np.testing.assert_array_equal(out, -EXPECTED)
    np.testing.assert_array_equal(dense, expected)
    with pytest.raises(hd.CompileError, match=r"'layer\.bias' must be a tensor"):
        function(X, Affine(WEIGHT, "none", (0.5, 3)), w)


@pytest.mark.filterwarnings("ignore:heddle.launch runs in PyTorch")
@pytest.mark.parametrize("backend", ["aot_eager", "heddle"])
def test_under_torch_compile(backend):
    import torch

    w, expected = quantized()
    w = hd.Quantized(w.codes, torch.from_numpy(w.scales), group=16)

    @torch.compile(backend=backend, fullgraph=True)
    def function(x, weight, bias):
        out, dense = x.new_empty(5, 7), x.new_empty(2, 16)
        apply[1](Pair(x, out), Affine(weight, bias, (0.5, 3)))
        dequantize[1](w, dense)
        double_each[2](Pair(out, dense))
        return out, dense

    out, dense = function(*map(torch.from_numpy, (X, WEIGHT, BIAS)))
    np.testing.assert_array_equal(out, EXPECTED * 2)
    np.testing.assert_array_equal(dense, expected * 2)


def test_pytorch_learns_of_a_write_to_a_field():
    import torch

    pair = Pair(torch.from_numpy(X), torch.zeros(5, 7))
    apply[1](pair, Affine(WEIGHT, BIAS, (0.5, 3)))
    assert [t._version for t in pair] == [0, 1]


def test_under_jax():
    jax = pytest.importorskip("jax")

    @jax.jit
    def function(x, weight, bias, scale):
        out = jax.ShapeDtypeStruct((5, 7), x.dtype)
        return apply[1](Pair(x, out), Affine(weight, bias, (scale, 3)))

    np.testing.assert_array_equal(function(X, WEIGHT, BIAS, 0.5), EXPECTED)


def test_a_property_computes_with_run_time_fields():
    class Box(NamedTuple):
        width: float
        height: float

        @property
        def area(self):
            return self.width * self.height

    @hd.kernel
    def measure(out, box):
        out[0].store(box.area)

    assert result_of(measure, Box(1.5, 4.0)) == 6
