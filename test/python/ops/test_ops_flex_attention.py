"""hd.ops.flex_attention, against attention that stores every score."""

import math

import numpy as np
import pytest
import torch
from code_support import assert_products_fit, train
from support import normal

import heddle as hd
from heddle import ops

thorough = pytest.mark.thorough


def window(batch, head, query, key):
    return (key <= query) & (query - key < 260)


def same_document(batch, head, query, key, documents):
    """A negative document is padding, which sees nothing."""
    own = documents[batch].gather(query)
    return (own == documents[batch].gather(key)) & (own >= 0)


def strided_by_head(batch, head, query, key):
    return key // 128 % 2 == head % 2


def capped_with_slopes(scores, batch, head, query, key, slopes):
    return 2 * hd.tanh(scores / 2) - slopes[head].load() * abs(query - key)


def reference(q, k, v, seen, score=lambda s: s, scale=None):
    k, v = (t.repeat_interleave(q.shape[1] // k.shape[1], 1) for t in (k, v))
    scores = score(q @ k.mT * (q.shape[3] ** -0.5 if scale is None else scale))
    seen = torch.as_tensor(seen).expand(scores.shape)
    blind = ~seen.any(-1, keepdim=True)
    return (scores.masked_fill(~seen, -math.inf).masked_fill(blind, 0).softmax(-1) * seen) @ v


def inputs(batch, heads, key_heads, queries, keys, dtype, sizes=(16, 16)):
    shapes = (heads, queries, sizes[0]), (key_heads, keys, sizes[0]), (key_heads, keys, sizes[1])
    return [
        torch.from_numpy(normal(batch, *shape, seed=i)).to(dtype).requires_grad_()
        for i, shape in enumerate(shapes)
    ]


def with_gradients(function, qkv):
    out = function(*qkv)
    upstream = torch.from_numpy(normal(*out.shape, seed=9)).bfloat16().to(out.dtype)
    return out, *torch.autograd.grad(out, qkv, upstream)


def check(ours, theirs, qkv):
    results = with_gradients(ours, qkv)
    exact = with_gradients(theirs, [t.detach().double().requires_grad_() for t in qkv])
    dtype = qkv[0].dtype
    for got, expected in zip(results, exact, strict=True):
        largest = expected.abs().max().item() if expected.numel() else 0
        error = torch.finfo(dtype).eps * (3 if dtype.itemsize == 2 else 32) * largest
        assert got.dtype == dtype
        torch.testing.assert_close(got.double(), expected, rtol=0, atol=error)
    return results


def grid(queries, keys):
    return torch.arange(queries)[:, None], torch.arange(keys)


def test_documents_with_a_cap_and_slopes(target):
    qkv = inputs(2, 2, 1, 200, 200, torch.bfloat16)
    documents = torch.tensor([[0] * 140 + [1] * 50 + [-1] * 10, [-1] * 200])
    slopes, (i, j) = torch.tensor([0.1, 0.01]), grid(200, 200)
    mask = ops.block_mask(same_document, *qkv[:2], [documents], per_batch=True)
    seen = (documents[:, :, None] == documents[:, None]) & (documents[:, None] >= 0)

    def score(s):
        return 2 * torch.tanh(s / 2) - slopes[:, None, None] * (i - j).abs()

    results = check(
        lambda *x: ops.flex_attention(*x, mask=mask, score=capped_with_slopes, tensors=[slopes]),
        lambda *x: reference(*x, seen[:, None], score),
        qkv,
    )
    for t in results:
        assert not t[1].any()
        assert not t[0, :, 190:].any()


@thorough
@pytest.mark.parametrize(
    ("dtype", "sizes", "scale"),
    [
        (torch.float16, (64, 24), -0.2),
        (torch.float32, (20, 16), None),
        (torch.float64, (16, 16), 0.0),
        (torch.bfloat16, (256, 256), None),
    ],
)
def test_a_window(target, dtype, sizes, scale):
    qkv, (i, j) = inputs(1, 1, 1, 530, 260, dtype, sizes), grid(530, 260)
    mask = ops.block_mask(window, *qkv[:2])
    check(
        lambda *x: ops.flex_attention(*x, mask=mask, scale=scale),
        lambda *x: reference(*x, window(0, 0, i, j), scale=scale),
        qkv,
    )


@thorough
def test_a_mask_for_each_head_without_atomics(target):
    qkv, (i, j) = inputs(2, 4, 2, 130, 260, torch.bfloat16), grid(130, 260)
    mask = ops.block_mask(strided_by_head, *qkv[:2], per_head=True)
    seen = strided_by_head(0, torch.arange(4)[:, None, None], i, j)
    with hd.deterministic():
        check(lambda *x: ops.flex_attention(*x, mask=mask), lambda *x: reference(*x, seen), qkv)


@thorough
def test_a_score_function_may_hide_keys_or_swallow_scores(target):
    def hide(s, batch, head, query, key):
        return hd.where(key < query, s + hd.where(query == 7, -1e30, 0.0), -math.inf)

    qkv, (i, j) = inputs(1, 1, 1, 40, 40, torch.float32), grid(40, 40)
    check(
        lambda *x: ops.flex_attention(*x, score=hide),
        lambda *x: reference(*x, j < i, lambda s: s + torch.where(i == 7, -1e30, 0)),
        qkv,
    )


@pytest.mark.parametrize("extents", [(0, 5, 5), (1, 0, 5), (1, 5, 0), (1, 1, 5)], ids=str)
def test_empty_and_short_sequences(extents):
    batch, queries, keys = extents
    qkv = inputs(batch, 1, 1, queries, keys, torch.float32)
    check(ops.flex_attention, lambda *x: reference(*x, True), qkv)


def test_blocks_are_listed_as_full_partial_or_not_at_all(target):
    q = np.empty((1, 1, 600, 16), np.float32)
    mask = ops.block_mask(window, q, q)
    seen = np.pad(window(0, 0, *grid(600, 600)).numpy(), (0, 40)).reshape(5, 128, 5, 128)
    full, some = seen.all((1, 3)), seen.any((1, 3))
    for lists, turn in (mask.by_query, np.asarray), (mask.by_key, np.transpose):
        for row, whole, any_ in zip(lists[0, 0], turn(full), turn(some), strict=True):
            starts = [*np.flatnonzero(whole) * 128, *np.flatnonzero(any_ & ~whole) * 128]
            assert list(row[: 2 + row[1]]) == [whole.sum(), any_.sum(), *starts]


def test_the_functions_read_any_number_of_tensors():
    def below(batch, head, query, key, *bounds):
        return key <= sum(t.gather(query) for t in bounds)

    def biased(s, batch, head, query, key, *biases):
        return s + sum(t.gather(key) for t in biases)

    qkv, (_, j) = inputs(1, 1, 1, 20, 20, torch.float32), grid(20, 20)
    bounds, biases = torch.arange(100).view(5, 20) % 7, torch.arange(120.0).view(6, 20).sin()
    mask = ops.block_mask(below, *qkv[:2], [*bounds])
    check(
        lambda *x: ops.flex_attention(*x, mask=mask, score=biased, tensors=[*biases]),
        lambda *x: reference(*x, j <= bounds.sum(0)[:, None], lambda s: s + biases.sum(0)),
        qkv,
    )


def test_empty_blocks_are_never_read():
    q, k, v = (normal(1, 1, 384, 16, seed=i) for i in range(3))
    seen = strided_by_head(0, 0, *grid(384, 384))
    expected = reference(*map(torch.from_numpy, (q, k, v)), seen)
    k[:, :, 128:256] = v[:, :, 128:256] = np.nan
    got = ops.flex_attention(q, k, v, mask=ops.block_mask(strided_by_head, q, k, per_head=True))
    assert isinstance(got, np.ndarray)
    np.testing.assert_allclose(got, expected, atol=1e-5)


@thorough
@pytest.mark.parametrize("is_inside", [True, False])
def test_in_a_graph(is_inside):
    def loss(q, k, v, documents, slopes, mask=None):
        mask = mask or ops.block_mask(same_document, q, k, [documents], per_batch=True)
        out = ops.flex_attention(q, k, v, mask=mask, score=capped_with_slopes, tensors=[slopes])
        return (out * out).sum()

    graph = hd.graph(hd.grad(loss, argnums=(0, 1, 2)))
    for length in 150, 270:
        qkv = inputs(2, 2, 2, length, length, torch.float32)
        documents, slopes = torch.arange(2 * length).view(2, -1) // 140, torch.tensor([0.1, 0.2])
        mask = ops.block_mask(same_document, *qkv[:2], [documents], per_batch=True)
        got = graph(*(t.detach() for t in qkv), documents, slopes, None if is_inside else mask)
        torch.testing.assert_close(got, torch.autograd.grad(loss(*qkv, documents, slopes), qkv))


@thorough
@pytest.mark.parametrize("is_inside", [False, True])
def test_under_torch_compile(is_inside):
    qkv, seen = inputs(1, 1, 1, 150, 150, torch.float32), window(0, 0, *grid(150, 150))
    mask = ops.block_mask(window, *qkv[:2])

    def attend(q, k, v):
        return ops.flex_attention(q, k, v, mask=ops.block_mask(window, q, k) if is_inside else mask)

    compiled = torch.compile(attend, backend="aot_eager", fullgraph=True)
    check(compiled, lambda *x: reference(*x, seen), qkv)


@thorough
def test_under_jax():
    jax = pytest.importorskip("jax")
    qkv, seen = inputs(1, 1, 1, 150, 150, torch.float32), window(0, 0, *grid(150, 150))
    q, k, v = (jax.numpy.asarray(t.detach().numpy()) for t in qkv)
    mask = ops.block_mask(window, q, k)
    got = jax.jit(jax.grad(lambda q: ops.flex_attention(q, k, v, mask=mask).sum()))(q)
    (expected,) = torch.autograd.grad(reference(*qkv, seen).sum(), qkv[0])
    np.testing.assert_allclose(got, expected, atol=1e-5)


def test_bad_arguments_are_named():
    q = torch.zeros(2, 2, 8, 16)
    mask, learned = ops.block_mask(window, q, q), torch.ones(2, requires_grad=True)
    for message, options in {
        "must come from hd.ops.block_mask": {"mask": window},
        "'mask' is for": {"mask": ops.block_mask(window, q[:1], q[:1], per_batch=True)},
        "'score' must be a function": {"score": 1.0},
        "'tensors' are for 'score'": {"mask": mask, "tensors": [q]},
        "must be a list or tuple": {"score": capped_with_slopes, "tensors": q},
        "requires a gradient": {"score": capped_with_slopes, "tensors": [learned]},
    }.items():
        with pytest.raises(hd.LaunchError, match=message):
            ops.flex_attention(q, q, q, **options)
    with pytest.raises(hd.CompileError, match="must return bools"):
        ops.block_mask(lambda batch, head, query, key: query - key, q, q)
    # Neither says what it depends on.
    for function, tensors in (strided_by_head, []), (same_document, [torch.zeros(2, 8)]):
        with pytest.raises(hd.CompileError, match="pass per_batch=True or per_head=True"):
            ops.block_mask(function, q, q, tensors)


@thorough
@pytest.mark.parametrize("kind", ["window", "documents", "scores"])
def test_it_trains_on_tensor_cores(launches, simulator, kind):
    def attend(q, k, v):
        mask = ops.block_mask(window, q, k)
        if kind == "documents":
            documents = torch.zeros(1, 4096, dtype=torch.int32)
            mask = ops.block_mask(same_document, q, k, [documents], per_batch=True)
        options = {"score": capped_with_slopes, "tensors": [torch.ones(2)]}
        return ops.flex_attention(q, k, v, mask=mask, **(options if kind == "scores" else {}))

    train(attend, *[(1, 2, 4096, 128)] * 3)
    assert_products_fit(launches, spilled=128)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_mask_whose_function_has_changed_is_refused(compiled):
    class Options:
        width = 10

    def attend(mask):
        return ops.flex_attention(q, q, q, mask=mask)

    def recent(batch, head, query, key):
        return (key <= query) & (query - key < Options.width)

    q, distance = torch.from_numpy(normal(1, 1, 300, 16)), np.arange(300)[:, None] - np.arange(300)
    run = torch.compile(attend, backend="aot_eager", fullgraph=True) if compiled else attend
    narrow = ops.block_mask(recent, q, q)
    run(narrow)
    Options.width = 200
    with pytest.raises(hd.Error, match="width changed since the block mask was made"):
        run(narrow)
    wide = ops.block_mask(recent, q, q)
    for mask, Options.width in (wide, 200), (narrow, 10):
        seen = (distance >= 0) & (distance < Options.width)
        torch.testing.assert_close(run(mask), reference(q, q, q, seen))


@pytest.mark.parametrize("part", ["mask", "score"])
@pytest.mark.parametrize("in_graph", [False, True])
def test_layers_that_share_a_variable_are_right_or_refused(part, in_graph):
    def loss(x, own):
        for width in 10, 200:

            def near(batch, head, query, key, mine=width):
                return abs(query - key) < (mine if own else width)  # noqa: B023

            def hide(scores, *place, near=near):
                return hd.where(near(*place), scores, -math.inf)

            given = {"mask": ops.block_mask(near, x, x)} if part == "mask" else {"score": hide}
            x = ops.flex_attention(x, x, x, **given)
        return x.sum()

    def gradient(own):
        if in_graph:
            return hd.graph(hd.grad(lambda x: loss(x, own)))(q.detach())
        return torch.autograd.grad(loss(q, own), q)[0]

    q = y = torch.from_numpy(normal(1, 1, 300, 16)).requires_grad_()
    if not in_graph:
        with pytest.raises(hd.Error, match="a closure variable changed since"):
            gradient(own=False)
    for width in 10, 200:
        y = reference(y, y, y, abs(np.arange(300)[:, None] - np.arange(300)) < width)
    expected = torch.autograd.grad(y.sum(), q)[0]
    # A graph traces each backward pass at once, so there the shared variable does no harm.
    torch.testing.assert_close(gradient(own=not in_graph), expected, atol=1e-4, rtol=1e-4)
