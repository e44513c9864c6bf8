import numpy as np
import pytest
from ops_support import LAYOUTS, assert_close, wide
from support import FLOATS, bfloat16, normal

import heddle as hd

each_path = pytest.mark.parametrize("dtype", [bfloat16, np.float32])


def reference(q, k, v, causal=False, scale=None, lengths=None):
    q, k, v = wide(q), wide(k), wide(v)
    batch, heads, queries, size = q.shape
    out = np.zeros((batch, heads, queries, v.shape[3]))
    for b, h, i in np.ndindex(batch, heads, queries):
        length = k.shape[2] if lengths is None else int(lengths[b])
        seen = {False: length, True: i + length - queries + 1, "top_left": min(i + 1, length)}
        keys = np.s_[b, h // (heads // k.shape[1]), : seen[causal]]
        if seen[causal] > 0:
            scores = k[keys] @ q[b, h, i] * (size**-0.5 if scale is None else scale)
            weights = np.exp(scores - scores.max())
            out[b, h, i] = weights @ v[keys] / weights.sum()
    return out


def inputs(queries, keys, dtype, size=32, batch=1, heads=(1, 1), value_size=None):
    return (
        normal(batch, heads[0], queries, size, dtype=dtype),
        normal(batch, heads[1], keys, size, dtype=dtype, seed=1),
        normal(batch, heads[1], keys, value_size or size, dtype=dtype, seed=2),
    )


def check(q, k, v, **options):
    got = hd.ops.attention(q, k, v, **options)
    assert_close(got, reference(q, k, v, **options), q.dtype)
    return got


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_mask(target, dtype):
    for queries, keys in [(130, 130), (70, 290), (150, 70)]:
        for causal in (False, True, "top_left"):
            check(*inputs(queries, keys, dtype), causal=causal)


@each_path
@pytest.mark.parametrize(("size", "value_size"), [(5, 3), (80, 24), (128, 128), (256, 256)])
def test_head_sizes(target, dtype, size, value_size):
    check(*inputs(65, 129, dtype, size, value_size=value_size), causal=True)


def test_long_sequences_of_queries(target):
    check(*inputs(1030, 70, bfloat16, 128), causal="top_left")


@each_path
def test_shared_key_heads(target, dtype):
    check(*inputs(9, 20, dtype, batch=2, heads=(6, 2)))


@each_path
@pytest.mark.parametrize("queries", [1, 9])
def test_nan_beyond_lengths_stays_out(target, dtype, queries):
    q, k, v = inputs(queries, 140, dtype, batch=5)
    lengths = np.array([0, 5, 128, 131, 140])
    for b, length in enumerate(lengths):
        k[b, :, length:] = v[b, :, length:] = np.nan
    for causal in (False, True, "top_left"):
        assert not np.isnan(wide(check(q, k, v, lengths=lengths, causal=causal))).any()
    check(q, k, v, lengths=lengths.tolist())


@each_path
def test_rows_that_see_no_key_are_zero(target, dtype):
    q, k, v = inputs(9, 4, dtype)
    v[..., 0] = np.inf
    assert not wide(hd.ops.attention(q, k, v, causal=True)[:, :, :5]).any()
    assert not wide(check(*inputs(9, 0, dtype))).any()


@each_path
@pytest.mark.parametrize("scale", [0, -0.3, 0.4])
def test_scales(target, dtype, scale):
    check(*inputs(9, 140, dtype), scale=scale, causal=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_huge_scores_pick_one_key(target, dtype):
    q, k, v = inputs(70, 140, dtype)
    check(q * dtype(12_000), k * dtype(12_000), v, scale=1e3 if dtype is not np.float64 else 1e12)


@each_path
@pytest.mark.parametrize("layout", [*LAYOUTS, lambda x: x.swapaxes(1, 2).copy().swapaxes(1, 2)])
def test_any_strides(target, dtype, layout):
    check(*map(layout, inputs(9, 20, dtype, batch=2, heads=(2, 2))), causal=True)


@pytest.mark.parametrize("shape", [(0, 2, 3, 4), (2, 0, 3, 4), (2, 2, 0, 4), (2, 2, 3, 0)])
def test_empty(shape):
    assert hd.ops.attention(*[normal(*shape)] * 3).shape == shape


@pytest.mark.parametrize("length", [-1, 21])
def test_length_outside_the_cache(target, length):
    with pytest.raises(hd.KernelError, match=rf"lengths\[0\] is {length}, but there are 20 keys"):
        hd.ops.attention(*inputs(9, 20, np.float32), lengths=[length])
