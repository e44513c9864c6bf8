"""Attention over a paged cache, and appending to one, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
import quantized_support
from ops_support import assert_close, wide
from support import bfloat16, normal

import heddle as hd

thorough = pytest.mark.thorough


def poisoned(shape, dtype, group=None):
    """Pages whose every bit is set, which in floats is NaN."""
    pages = hd.ops.empty_pages(shape, dtype, group=group)
    for field in fields(pages):
        field[...] = 255
    return pages


def fields(pages):
    """The bytes of a store."""
    parts = (pages.codes, pages.scales, pages.zeros) if hasattr(pages, "codes") else (pages,)
    return [x.view(hd.uint8).numpy() for x in parts if x is not None]


def decoded(pages):
    return (
        quantized_support.dense(pages) if isinstance(pages, hd.Quantized) else wide(pages.numpy())
    )


class Case:
    """Sequences of `lengths` in shuffled pages, of which the last `counts` tokens are new."""

    def __init__(self, lengths, counts=None, *, dtype=np.float32, types=None, page=16, **options):
        heads, shared, size, value_size = options.get("shape", (6, 2, 32, 32))
        needed = [hd.cdiv(n, page) for n in lengths]
        free = iter(np.random.default_rng(0).permutation(sum(needed) + 2))
        self.table = np.full((len(lengths), max(needed) + 1), -7, np.int32)
        for row, count in zip(self.table, needed, strict=True):
            row[:count] = [next(free) for _ in range(count)]
        self.lengths, self.page = np.array(lengths, np.int32), page
        self.counts = counts or [1] * len(lengths)
        self.starts = counts and np.cumsum([0, *counts], dtype=np.int32)
        self.q = normal(sum(self.counts), heads, size, dtype=dtype)
        self.k = normal(sum(lengths), shared, size, dtype=dtype, seed=1)
        self.v = normal(sum(lengths), shared, value_size, dtype=dtype, seed=2)
        self.cache = [
            poisoned((sum(needed) + 2, shared, page, n), kind, options.get("group"))
            for n, kind in zip((size, value_size), types or (dtype, dtype), strict=True)
        ]
        whole = np.cumsum([0, *lengths], dtype=np.int32)
        hd.ops.append_pages(self.k, self.v, *self.cache, self.table, self.lengths, whole)

    @property
    def arguments(self):
        return *self.cache, self.table, self.lengths, self.starts

    def stored(self, pages):
        """Each sequence's `[length, heads, size]`, as the cache has it."""
        dense, places = decoded(pages), map(np.arange, self.lengths)
        return [
            dense[row[n // self.page], :, n % self.page]
            for row, n in zip(self.table, places, strict=True)
        ]

    def expected(self, scale=None):
        results, queries = [], np.split(wide(self.q), np.cumsum(self.counts)[:-1])
        for q, k, v in zip(queries, *map(self.stored, self.cache), strict=True):
            k, v = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
            scores = np.einsum("qhd,khd->hqk", q, k) * (scale or q.shape[2] ** -0.5)
            scores[:, ~np.tri(len(q), len(k), len(k) - len(q), bool)] = -np.inf
            weights = np.exp(scores - scores.max(2, keepdims=True, initial=-np.inf))
            results.append(np.einsum("hqk,khd->qhd", weights / weights.sum(2, keepdims=True), v))
        return np.concatenate(results)

    def check(self, scale=None):
        expected = self.expected(scale)
        assert np.isfinite(expected).all()
        got = hd.ops.paged_attention(self.q, *self.arguments, scale=scale)
        assert_close(got, expected, self.q.dtype)


# Prefill from nothing, decoding, an empty sequence, prefill in a chunk, a few tokens, a sequence
# that waits, a whole page, and idle ones with one token and with many.
MIXED = [37, 21, 0, 90, 19, 5, 16, 0, 0], [37, 1, 0, 50, 3, 0, 1, 1, 6]


def test_a_mixed_batch(target):
    case = Case(*MIXED, dtype=bfloat16)
    np.testing.assert_array_equal(np.concatenate(case.stored(case.cache[0])), wide(case.k))
    np.testing.assert_array_equal(np.concatenate(case.stored(case.cache[1])), wide(case.v))
    case.check()


@pytest.mark.parametrize("size", [264, pytest.param(512, marks=thorough)])
def test_the_largest_heads(target, size):
    Case([70, 9], [1, 9], dtype=bfloat16, page=64, shape=(2, 1, size, size)).check()


@pytest.mark.parametrize("backend", ["heddle", pytest.param("inductor", marks=thorough)])
def test_one_tensor_holds_the_cache_of_compiled_layers(backend):
    import torch

    def layers(q, k, cache):
        for keys, values in cache:
            hd.ops.append_pages(k, 2 * k, keys, values, table, lengths)
            q = q + hd.ops.paged_attention(q, keys, values, table, lengths)
        return q

    table, lengths = torch.tensor([[0], [2]]), torch.tensor([1, 1])
    q, k = (torch.from_numpy(normal(2, 1, 32, seed=seed)) for seed in range(2))
    cache, expected = torch.zeros(2, 2, 3, 1, 16, 32), torch.zeros(2, 2, 3, 1, 16, 32)
    out = torch.compile(layers, backend=backend, fullgraph=True)(q, k, cache)
    expected[:, 0, ::2, :, 0], expected[:, 1, ::2, :, 0] = k, 2 * k
    torch.testing.assert_close((out, cache), (q + 4 * k, expected))


def test_a_ragged_table_is_refused():
    with pytest.raises(hd.LaunchError, match="the rows of 'table' must be equally long"):
        case = Case([3, 20])
        hd.ops.paged_attention(case.q, *case.cache, [[0], [1, 2]], case.lengths)


def test_long_contexts_in_4_bits_and_fp8(target):
    types = hd.uint4, hd.float8_e4m3fn
    Case([530, 0, 3], dtype=bfloat16, types=types, page=64, shape=(2, 1, 32, 32)).check()


@thorough
@pytest.mark.parametrize(
    ("dtype", "types", "group", "page", "shape"),
    [
        (bfloat16, (hd.uint4, hd.uint2), 32, 64, (8, 2, 128, 128)),
        (np.float16, (hd.int2, hd.int4), None, 32, (2, 2, 64, 64)),
        (np.float16, (hd.float8_e5m2, hd.float8_e4m3fnuz), None, 128, (4, 1, 64, 64)),
        (bfloat16, (hd.int8, hd.float4_e2m1fn), 16, 16, (3, 1, 80, 40)),
        (np.float16, None, None, 24, (71, 1, 20, 12)),
        (bfloat16, None, None, 256, (2, 1, 256, 256)),
        (np.float32, (hd.uint3, hd.bfloat16), None, 5, (10, 10, 7, 9)),
        (np.float64, None, None, 16, (4, 2, 16, 16)),
    ],
)
def test_types_and_shapes(target, dtype, types, group, page, shape):
    lengths, counts = [*MIXED[0], 513, 600], [*MIXED[1], 3, 1]
    Case(lengths, counts, dtype=dtype, types=types, group=group, page=page, shape=shape).check()


@pytest.mark.parametrize("scale", [-0.3, 1.0])
def test_a_scale_and_queries_on_both_sides_of_a_split(scale):
    case = Case([514, 257, 700], [4, 3, 1])
    got = hd.ops.paged_attention(case.q, *case.arguments, scale=scale)
    np.testing.assert_allclose(got, case.expected(scale), atol=2e-5)


def test_appending_rounds_to_the_nearest_code(target):
    case = Case([19, 0, 2], types=(hd.uint2, hd.float8_e4m3fn), group=16)
    keys, values = (np.concatenate(case.stored(x)).reshape(-1, 16) for x in case.cache)
    k, v = wide(case.k).reshape(-1, 16), wide(case.v).reshape(-1, 16)
    span = k.max(1, keepdims=True, initial=0) - k.min(1, keepdims=True, initial=0)
    assert (abs(keys - k) <= 1.01 * span / 3 / 2).all()
    assert (abs(values - v) <= abs(v) / 16 + 1e-5).all()


def test_appending_in_steps_is_appending_at_once():
    case = Case([19, 7], types=(hd.uint2, hd.float8_e4m3fn), group=16)
    cache = [poisoned(x.shape, x.dtype, 16) for x in case.cache]
    for tokens, lengths, starts in [
        ([*range(15), *range(19, 25)], [15, 6], [0, 15, 21]),
        ([15, 25], [16, 7], None),
        ([16, 17, 18], [19, 7], [0, 3, 3]),
    ]:
        hd.ops.append_pages(case.k[tokens], case.v[tokens], *cache, case.table, lengths, starts)
    for got, expected in zip(cache, case.cache, strict=True):
        np.testing.assert_equal(fields(got), fields(expected))


def test_zeros_stay_zeros_and_nan_stays_nan():
    case = Case([3], types=(hd.uint2, hd.float8_e4m3fn), group=16)
    case.k[0], case.k[1, 0, 3] = 0, np.nan
    hd.ops.append_pages(case.k, case.k, *case.cache, case.table, [3], [0, 3])
    for pages in case.cache:
        (stored,) = case.stored(pages)
        assert not stored[0].any()
        assert np.isnan(stored[1, 0, :16]).all()
        assert np.isnan(stored).sum() == 16


@pytest.mark.parametrize("bad", [-1, 3, 2**32, -(2**63)])
def test_a_bad_page_touches_nothing(target, bad):
    # The cache is the middle three of five pages.
    memory = np.full((2, 5, 1, 16, 16), np.nan, np.float16)
    memory[:, 1:4] = 1
    cache, before = memory[:, 1:4], memory.copy()
    x, table = normal(1, 1, 16, dtype=np.float16), np.array([[0, bad]])
    message = rf"table\[0, 1\] is {bad}, but there are 3 pages"
    with pytest.raises(hd.KernelError, match=message):
        hd.ops.append_pages(x, x, *cache, table, [20])
    np.testing.assert_array_equal(memory, before)

    results = []
    with pytest.MonkeyPatch.context() as patch:
        empty = hd.empty
        patch.setattr(hd, "empty", lambda *a, **k: results.append(empty(*a, **k)) or results[-1])
        with pytest.raises(hd.KernelError, match=message):
            hd.ops.paged_attention(0 * x, *cache, table, [20])
    # Sixteen ones and four zeros, and no NaN from next door.
    np.testing.assert_allclose(results[0].numpy(), 0.8, atol=1e-3)


@pytest.mark.parametrize(
    ("lengths", "starts", "message"),
    [
        (
            [20, 49],
            [0, 8, 9],
            r"lengths\[1\] is 49, but it has 1 new tokens and the table holds 48",
        ),
        ([7, 5], [0, 8, 9], r"lengths\[0\] is 7, but it has 8 new"),
        ([20, -1], [0, 8, 9], r"lengths\[1\] is -1"),
        ([40, 5], [0, 8, 9], r"table\[0, 2\] is -7"),
        ([20, 5], [1, 8, 9], "starts must rise from 0 to 9, but sequence 0 is 1 to 8"),
        ([20, 5], [0, 7, 8], "sequence 1 is 7 to 8"),
        ([20, 5], [0, 2**30, 9], "starts must rise"),
    ],
)
def test_a_bad_batch(lengths, starts, message):
    case = Case([20, 5], [8, 1])
    batch = *case.cache, case.table, np.int32(lengths), np.int32(starts)
    with pytest.raises(hd.KernelError, match=message):
        hd.ops.paged_attention(case.q, *batch)
    with pytest.raises(hd.KernelError, match=message):
        hd.ops.append_pages(case.k[:9], case.v[:9], *batch)


def test_bad_arguments():
    q, pages, table = normal(2, 4, 32), normal(3, 2, 16, 32), [[0], [1]]
    attend, append, empty = hd.ops.paged_attention, hd.ops.append_pages, hd.ops.empty_pages
    codes = np.zeros(pages.shape, ml_dtypes.uint4)
    shared = hd.Quantized(codes, np.ones((1, 1, 1, 1), np.float32))
    for message, function, *arguments in [
        ("must be .tokens, heads, size", attend, q[0], pages, pages, table, [1, 1]),
        ("a multiple of its heads", attend, q[:, :3], pages, pages, table, [1, 1]),
        ("must agree on pages", attend, q, pages, pages[:2], table, [1, 1]),
        ("'keys' must hold floats or", attend, q, codes, pages, table, [1, 1]),
        ("'values' needs scales of shape", attend, q, pages, shared, table, [1, 1]),
        ("must be .sequences, pages", attend, q, pages, pages, [0, 1], [1, 1]),
        ("'lengths' of shape", attend, q, pages, pages, table, [1]),
        ("'starts' of shape", attend, q, pages, pages, table, [1, 1], [0, 2]),
        ("one token for each row", attend, q[:1], pages, pages, table, [1, 1]),
        ("'k' of shape .* must be .* to suit 'k'", append, q, q, pages, pages, table, [1, 1]),
        ("must be .pages, heads, page size", empty, (3, 2, 16), hd.uint4),
        ("2 bits or more", empty, pages.shape, hd.uint1),
    ]:
        with pytest.raises(hd.LaunchError, match=message):
            function(*arguments)
    with pytest.raises(hd.LaunchError, match="a power of two from 16, not 24"):
        empty(pages.shape, hd.uint4, group=24)


def test_no_tokens():
    case = Case([5], [0])
    hd.ops.append_pages(case.k[:0], case.v[:0], *case.arguments)
    assert hd.ops.paged_attention(case.q, *case.arguments).shape == (0, 6, 32)


@thorough
@pytest.mark.parametrize("kind", [hd.uint4, hd.float32])
def test_in_a_graph(kind):
    @hd.graph
    def step(q, k, v, *batch):
        hd.ops.append_pages(k, v, *batch)
        return hd.ops.paged_attention(q * 1, *batch)

    for lengths, counts in [([20, 600], [8, 1]), ([9, 530, 4], [7, 2, 4])]:
        case = Case(lengths, counts, types=(kind, kind))
        before = case.expected()
        got = step(case.q, case.q[:, :2], case.q[:, 2:4], *case.arguments)
        assert_close(got, case.expected(), np.float32)
        assert abs(got - before).max() > 0.1


@thorough
def test_pytorch_with_heads_inside_tokens():
    import torch

    case = Case([20, 5], [8, 1])
    q, batch = torch.from_numpy(case.q), [*map(torch.from_numpy, case.arguments[2:])]
    cache = [torch.full((len(x), 16, 2, 32), torch.nan).transpose(1, 2) for x in case.cache]
    k, v = torch.from_numpy(case.k), torch.from_numpy(case.v)
    hd.ops.append_pages(k, v, *cache, *batch[:2], [0, 20, 25])
    assert_close(hd.ops.paged_attention(q, *cache, *batch).numpy(), case.expected(), np.float32)
    with pytest.raises(hd.LaunchError, match="'q' requires a gradient"):
        hd.ops.paged_attention(q.requires_grad_(), *cache, *batch)


def launch_for_llama(kind, pages, starts=None):
    cache = hd.ops.empty_pages((4, 8, 64, 128), kind)
    q, table = normal(1, 32, 128, dtype=bfloat16), np.zeros((1, pages), np.int32)
    hd.ops.paged_attention(q, cache, cache, table, np.int32([1]), starts)


def test_one_long_sequence_fills_a_gpu(launches):
    launch_for_llama(hd.bfloat16, 512)
    assert np.prod(launches[0].grid) >= 4 * 132


@thorough
@pytest.mark.parametrize("kind", [hd.bfloat16, hd.float8_e4m3fn, hd.uint4, hd.uint2])
def test_hopper_copies_pages_by_tma_and_spills_nothing(launches, kind):
    launch_for_llama(kind, 512)
    launch_for_llama(kind, 512, np.int32([0, 1]))
    for launch in launches:
        report = str(launch.compile().report)
        assert "with 0 bytes spilled" in report
        if "dot " in report:
            assert "wgmma" in report
            assert any("load keys" in line and "TMA" in line for line in report.splitlines())
