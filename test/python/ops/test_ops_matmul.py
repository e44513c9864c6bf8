import numpy as np
import pytest
from ops_support import LAYOUTS, assert_close, wide
from support import FLOATS, bfloat16, normal

import heddle as hd
from heddle.ops._chips import CHIPS


def check(a, b):
    assert_close(hd.ops.matmul(a, b), np.asarray(wide(a) @ wide(b)), a.dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_ragged_edges(target, dtype):
    check(normal(70, 72, dtype=dtype), normal(72, 136, dtype=dtype))


def test_large_tiles(target):
    check(normal(32, 129, 16, dtype=bfloat16), normal(32, 16, 264, dtype=bfloat16))


@pytest.mark.parametrize(("dtype", "depth"), [(bfloat16, 200), (bfloat16, 67), (np.float32, 72)])
def test_largest_tiles(simulator, monkeypatch, dtype, depth):
    """With a single processor, smaller tiles gain nothing."""
    name = simulator.removeprefix("sim:")
    monkeypatch.setitem(CHIPS, name, CHIPS[name]._replace(processors=1))
    check(normal(250, depth, dtype=dtype), normal(depth, 248, dtype=dtype))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((40,), (40,)),
        ((200,), (200, 132)),
        ((20, 40), (40,)),
        ((40,), (3, 40, 12)),
        ((2, 3, 20, 40), (40,)),
        ((2, 3, 20, 40), (40, 12)),
        ((20, 40), (3, 40, 12)),
        ((2, 3, 20, 40), (2, 3, 40, 12)),
        ((2, 1, 20, 40), (3, 40, 12)),
        ((3, 1, 40), (3, 40, 12)),
    ],
)
def test_batches_and_vectors(target, left, right):
    check(normal(*left), normal(*right, seed=1))


@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(target, layout, dtype):
    check(layout(normal(2, 19, 67, dtype=dtype)), layout(normal(67, 21, dtype=dtype)))


def test_broadcast_rows(target):
    check(np.broadcast_to(normal(40), (20, 40)), normal(40, 12))


@pytest.mark.parametrize(
    ("left", "right"), [((0, 4), (4, 3)), ((2, 4), (4, 0)), ((0, 2, 4), (4, 3)), ((2, 0), (0, 3))]
)
def test_empty(target, left, right):
    check(normal(*left), normal(*right))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("rows", [1, 5])
def test_integers_wrap(target, dtype, rows):
    rng, info = np.random.default_rng(0), np.iinfo(dtype)
    a, b = (rng.integers(info.min, info.max, shape, dtype) for shape in [(rows, 40), (40, 7)])
    np.testing.assert_array_equal(hd.ops.matmul(a, b), a @ b, strict=True)


@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
@pytest.mark.parametrize("leading", [(), (2, 11)])
def test_linear(target, dtype, leading):
    x, w, bias = normal(*leading, 264, dtype=dtype), normal(20, 264, dtype=dtype), normal(20)
    assert_close(hd.ops.linear(x, w), wide(x) @ wide(w).T, dtype)
    assert_close(hd.ops.linear(x, w, bias), wide(x) @ wide(w).T + bias, dtype)


def test_linear_with_one_output_or_no_input(target):
    x, w, bias = normal(5, 8), normal(8), np.array(2, np.float32)
    assert_close(hd.ops.linear(x, w, bias), wide(x) @ w + 2, np.float32)
    assert_close(hd.ops.linear(normal(2, 0), normal(3, 0), bias), np.full((2, 3), 2.0), np.float32)


@pytest.mark.parametrize("rows", [1, 8])
def test_skinny_products_with_a_long_sum(target, rows):
    x, w, bias = normal(rows, 1608, dtype=bfloat16), normal(24, 1608, dtype=bfloat16), normal(24)
    assert_close(hd.ops.linear(x, w, bias), wide(x) @ wide(w).T + bias, bfloat16)
    check(normal(2, rows, 1100), normal(2, 1100, 12))
