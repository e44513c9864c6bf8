"""The kinds of array that hd.ops takes and returns, and what it refuses."""

import pickle
import re

import numpy as np
import pytest
from ops_support import assert_close, wide
from support import normal

import heddle as hd
from heddle import ops

X, HEADS = normal(4, 6), normal(2, 4, 3, 8)


def test_heddle_arrays():
    out = ops.matmul(hd.asarray(X), hd.asarray(X.T))
    assert isinstance(out, hd.Array)
    assert_close(out.numpy(), wide(X) @ X.T, np.float32)


def test_other_dlpack_libraries():
    class Foreign:
        def __init__(self, array):
            self.array = array
            self.__dlpack__ = array.__dlpack__
            self.__dlpack_device__ = array.__dlpack_device__

        def __array_namespace__(self):
            return Foreign

        @staticmethod
        def from_dlpack(x):
            return Foreign(np.from_dlpack(x))

    out = ops.matmul(Foreign(X), Foreign(X.T))
    assert isinstance(out, Foreign)
    assert_close(out.array, wide(X) @ X.T, np.float32)


def test_pytorch_tensors():
    import torch
    from torch.nn import functional

    def same(got, expected):
        torch.testing.assert_close(got, expected)
        assert got.is_contiguous()

    x, w = torch.from_numpy(normal(2, 9, 3, 8))[1:].transpose(1, 2), torch.from_numpy(normal(8, 8))
    same(ops.matmul(x, w), x @ w)
    same(ops.linear(x, w, w[:, 1]), functional.linear(x, w, w[:, 1]))
    same(ops.softmax(x.bfloat16()), x.bfloat16().softmax(-1))
    same(ops.layer_norm(x, w[0], w[1]), functional.layer_norm(x, (8,), w[0], w[1]))
    same(ops.rms_norm(x, w[0]), functional.rms_norm(x, (8,), w[0], 1e-6))
    expected = functional.scaled_dot_product_attention(x[:, :, :4], x, x, is_causal=True)
    same(ops.attention(x[:, :, :4], x, x, causal="top_left"), expected)


def attend(q=HEADS, k=HEADS, v=HEADS, **options):
    return ops.attention(q, k, v, **options)


MISTAKES = {
    "'a' must be an array or a tensor, not list": lambda: ops.matmul([1.0], X),
    "'x' cannot be used": lambda: ops.softmax(X.astype(np.complex64)),
    "'x' has shape (), but needs 1 or more dimensions": lambda: ops.softmax(np.array(1.0)),
    "'x' must hold floats, not int32": lambda: ops.softmax(X.astype(np.int32)),
    "'a' must hold numbers, not bool": lambda: ops.matmul(X > 0, X.T > 0),
    "the inner sizes are 6 and 4": lambda: ops.matmul(X, X),
    "'a' holds float32 but 'b' holds float64": lambda: ops.matmul(X, wide(X.T)),
    "the batches of 'a' of shape (2, 4, 3, 8)": lambda: ops.matmul(HEADS, normal(3, 8, 2)),
    "'w' of shape (6, 4) must be [out, 6]": lambda: ops.linear(X, X.T),
    "'bias' of shape (6,) does not broadcast to (4,)": lambda: ops.linear(X, X, X[0]),
    "'bias' holds int64": lambda: ops.linear(X, X, np.arange(4)),
    "'weight' of shape (4,) must be [6]": lambda: ops.layer_norm(X, X[:, 0]),
    "'eps' must be a finite number, not None": lambda: ops.rms_norm(X, eps=None),
    "must end in an even size": lambda: ops.rope(X[:, :5], X, X),
    "'sin' of shape (4, 2) must end in 3 or 6": lambda: ops.rope(X, X, X[:, :2]),
    "'cos' of shape (3, 6) does not broadcast": lambda: ops.rope(X, X[:3], X),
    "'q' of shape (4, 6) must be [batch, heads, sequence, size]": lambda: attend(q=X),
    "has a head size above 512": lambda: attend(v=normal(2, 4, 3, 513)),
    "must agree on batch, heads and sequence": lambda: attend(v=HEADS[:, :, :2]),
    "must agree on batch and head size": lambda: attend(q=HEADS[..., :4]),
    "must be a multiple of those of 'k'": lambda: attend(q=HEADS[:, :3]),
    "'causal' must be False, True or": lambda: attend(causal="bottom"),
    "'scale' must be a finite number, not nan": lambda: attend(scale=np.nan),
    "'lengths' must hold integers, not float64": lambda: attend(lengths=[1.0, 2.0]),
    "'lengths' of shape (1,) must be [2]": lambda: attend(lengths=[1]),
    "must have one shape": lambda: ops.swiglu(X, X[0]),
    "'approximate' must be": lambda: ops.geglu(X, X, approximate=True),
    "whose classes are the last axis": lambda: ops.cross_entropy(X, [0] * 6),
    "'labels' must hold integers, not float32": lambda: ops.cross_entropy(X, X[:, 0]),
    "'weight' of shape (4,) must be": lambda: ops.cross_entropy(X, X, X[:, 0]),
    "'reduction' must be": lambda: ops.cross_entropy(X, X, reduction="max"),
    "'ignore_index' must be a 64-bit integer": lambda: ops.cross_entropy(X, X, ignore_index=None),
    "'label_smoothing' must be from 0 to 1": lambda: ops.cross_entropy(X, X, label_smoothing=2),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes(message):
    with pytest.raises(hd.LaunchError, match=re.escape(message)):
        MISTAKES[message]()


def test_an_unknown_target_in_the_environment(monkeypatch):
    monkeypatch.setenv("HEDDLE_TARGET", "tpu")
    with pytest.raises(hd.LaunchError, match="unknown target 'tpu'"):
        ops.matmul(X, X.T)


def test_a_pickle_names_a_function_by_its_public_path():
    data = pickle.dumps(ops.rms_norm)
    assert pickle.loads(data) is ops.rms_norm
    assert b"ops._" not in data


def test_earlier_pickles_find_their_functions():
    former = {"norms": "layer_norm", "attention": "attention", "rope": "rope"}
    for module, name in former.items():
        assert pickle.loads(f"cheddle.ops._{module}\n{name}\n.".encode()) is getattr(ops, name)
