"""Results and gradients of hd.ops, against PyTorch's in float64."""

import functools
import math

import pytest
import torch
from gradient_support import BF16, F32, F64, check, heads, randn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import heddle as hd
from heddle import ops

each_path = pytest.mark.parametrize("dtype", [BF16, F32], ids=str)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((24,), (24,)),
        ((24,), (3, 24, 12)),
        ((3, 20, 24), (24,)),
        ((2, 3, 20, 24), (24, 12)),
        ((2, 1, 20, 24), (3, 24, 12)),
        ((0, 20, 24), (24, 12)),
        ((20, 0), (0, 12)),
    ],
)
def test_matmul(target, left, right):
    check(ops.matmul, torch.matmul, randn(*left), randn(*right))


@each_path
def test_linear(target, dtype):
    x, w, bias = randn(4, 300, 24, dtype=dtype), randn(16, 24, dtype=dtype), randn(16)
    check(ops.linear, F.linear, x, w, bias)
    check(ops.linear, F.linear, x[0], w, frozen=[1])


def attention(q, k, v, causal=False, scale=None, lengths=None):
    count, keys = q.shape[2], k.shape[2]
    length = torch.tensor(lengths or [keys]).view(-1, 1, 1, 1)
    i, j = torch.arange(count)[:, None], torch.arange(keys)
    exists = j < length
    seen = exists & (j <= {False: keys, True: i + length - count, "top_left": i}[causal])
    k, v = (torch.where(exists.mT, t, 0) for t in (k, v))
    k, v = (t.repeat_interleave(q.shape[1] // k.shape[1], 1) for t in (k, v))
    scores = q @ k.mT * (q.shape[3] ** -0.5 if scale is None else scale)
    return (scores.masked_fill(~seen, -1e300).softmax(-1) * seen) @ v


check_attention = functools.partial(check, ops.attention, attention, roundings=2)


@each_path
def test_attention_under_every_mask(target, dtype):
    for queries, keys in [(130, 260), (200, 70)]:
        for causal in (False, True, "top_left"):
            check_attention(*heads(queries, keys, dtype), causal=causal)
    check_attention(*heads(70, 20, dtype, batch=2, counts=(4, 2)))
    check_attention(*heads(70, 20, dtype), scale=0)


@pytest.mark.parametrize(
    ("size", "value_size", "dtype"),
    [(5, 24, F64), (128, 128, BF16), (200, 256, torch.float16)],
    ids=str,
)
def test_attention_head_sizes(target, size, value_size, dtype):
    inputs = heads(33, 70, dtype, size, value_size=value_size)
    check_attention(*inputs, causal=True, scale=-(size**-0.5))


@each_path
def test_attention_gives_no_gradient_to_what_sees_nothing_or_is_not_seen(target, dtype):
    q, k, v = heads(9, 140, dtype, batch=4)
    lengths = [0, 5, 128, 131]
    for b, length in enumerate(lengths):
        k[b, :, length:] = v[b, :, length:] = math.nan
    dq, dk, dv = check_attention(q, k, v, causal=True, lengths=lengths)
    assert not any(g.any() for g in (dq[0], dq[1, :, :4], dk[1, :, 5:], dv[3, :, 131:]))


@each_path
def test_attention_with_extreme_scores(target, dtype):
    q, k, v = heads(70, 70, dtype)
    # Beside these scores, that of a key outside the tensor would have an infinite weight.
    q[..., 0], k[..., 0] = 32, -32
    # Scores near -180 are themselves rounded about 64 times as coarsely as usual.
    check_attention(q, k, v, condition=64 if dtype is F32 else 8)


def test_attention_with_huge_scores_picks_one_value(target):
    q, k, v = heads(70, 70, BF16)
    check_attention(q * 12_000, k * 12_000, v, scale=1e3, frozen=[0, 1])


@each_path
def test_decoding(target, dtype):
    inputs = heads(1, 800, dtype, batch=2, counts=(4, 2))
    check_attention(*inputs, causal=True, lengths=[3, 790])


@pytest.mark.parametrize("shape", [(0, 1), (1, 0)])
def test_attention_without_queries_or_keys(target, shape):
    check_attention(*heads(*shape, F32))


@pytest.mark.parametrize("who", ["forward", "backward", "torch"])
def test_deterministic_attention_has_no_atomics(launches, who):
    def uses_atomics(on):
        launches.clear()
        q, k, v = (x.requires_grad_() for x in heads(130, 260, BF16))
        torch.use_deterministic_algorithms(on and who == "torch")
        try:
            with hd.deterministic(on and who == "forward"):
                out = ops.attention(q, k, v)
            with hd.deterministic(on and who == "backward"):
                out.sum().backward()
        finally:
            torch.use_deterministic_algorithms(False)
        return any("tile.accumulate" in each.ir() for each in launches)

    assert uses_atomics(False)
    assert not uses_atomics(True)


def test_deterministic_attention(target):
    with hd.deterministic():
        check_attention(*heads(130, 260, BF16), causal=True)


def test_attention_keeps_no_scores():
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()), lambda x: x):
        ops.attention(*(x.requires_grad_() for x in heads(300, 300, F32)))
    assert sum(kept) == 300 * (4 * 32 + 1)


def layer_norm(x, *vectors, **options):
    return F.layer_norm(x, x.shape[-1:], *vectors, **options)


def rms_norm(x, *vectors):
    return F.rms_norm(x, x.shape[-1:], *vectors, eps=1e-6)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((3, 200, 48), BF16), ((5, 48), F64), ((2, 17_000), F32), ((0, 48), F32)]
)
def test_rows(target, shape, dtype):
    x, weight, bias = randn(*shape, dtype=dtype), randn(shape[-1], dtype=dtype), randn(shape[-1])
    check(ops.softmax, lambda x: x.softmax(-1), x, roundings=2)
    check(ops.layer_norm, layer_norm, x, weight, bias)
    check(ops.rms_norm, rms_norm, x, weight)


@pytest.mark.parametrize("width", [48, 17_000])
def test_layer_norm_far_from_zero(target, width):
    x = randn(3, width) + 10_000
    x[2, :1024] += 100
    check(ops.layer_norm, layer_norm, x, randn(width), randn(width))


def test_norms_of_strided_rows_with_frozen_arguments(target):
    x = randn(5, 3, 48).transpose(0, 1)
    check(ops.layer_norm, layer_norm, x)
    check(ops.layer_norm, layer_norm, x, randn(48), randn(48), frozen=[0, 1])


def rope(x, cos, sin, interleaved):
    if interleaved:
        turned = torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    else:
        turned = torch.cat([-x.chunk(2, -1)[1], x.chunk(2, -1)[0]], -1)
    if sin.shape[-1] < x.shape[-1]:
        sin = sin.repeat_interleave(2, -1) if interleaved else sin.tile(2)
    return x * cos + turned * sin


@pytest.mark.parametrize("interleaved", [False, True])
def test_rope(target, interleaved):
    x = randn(2, 5, 3, 8)
    check(ops.rope, rope, x, randn(5, 1, 8), randn(5, 1, 4), interleaved=interleaved)
    check(ops.rope, rope, x, randn(5, 1, 8), randn(5, 1, 8), interleaved=interleaved, frozen=[1, 2])


@each_path
def test_gated_activations(target, dtype):
    gate, up = (3 * randn(2, 5, 96, dtype=dtype)).chunk(2, -1)
    gate[0, 0, :2] = torch.tensor([-200, -1e4])
    check(ops.swiglu, lambda x, y: F.silu(x) * y, gate, up)
    for form in ("none", "tanh"):
        check(ops.geglu, lambda x, y, **how: F.gelu(x, **how) * y, gate, up, approximate=form)


def check_loss(logits, labels, weight=None, **options):
    def theirs(x, labels=labels):
        wide = None if weight is None else weight.double()
        flat = labels.flatten(0, -2) if labels.is_floating_point() else labels.flatten().long()
        loss = F.cross_entropy(x.reshape(-1, x.shape[-1]), flat, wide, **options)
        return loss.view(x.shape[:-1]) if loss.ndim else loss

    def ours(x, labels=labels):
        return ops.cross_entropy(x, labels, weight, **options)

    return check(ours, theirs, logits, *[labels] * labels.is_floating_point())


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_cross_entropy(target, reduction):
    logits, labels, weight = 3 * randn(3, 40, 50), torch.randint(50, (3, 40)), torch.rand(50)
    options = {"reduction": reduction, "label_smoothing": 0.1}
    check_loss(logits, labels, weight, ignore_index=7, **options)
    check_loss(logits, randn(3, 40, 50).softmax(-1), weight, **options)
    logits[..., 0], labels[labels == 0] = -math.inf, -100
    check_loss(logits, labels, reduction=reduction)


@each_path
def test_cross_entropy_of_a_large_vocabulary(target, dtype):
    logits = randn(3, 50_257, dtype=dtype) + 100
    check_loss(logits, torch.tensor([0, -100, 50_256]), label_smoothing=0.2 * (dtype is F32))


@pytest.mark.parametrize("rows", [0, 5])
def test_cross_entropy_with_every_label_ignored(target, rows):
    for reduction in ("mean", "sum"):
        [gradient] = check_loss(randn(rows, 50), torch.full((rows,), -100), reduction=reduction)
        assert not gradient.any()


@pytest.mark.filterwarnings("ignore:size_average and reduce")
def test_cross_entropy_of_other_arguments():
    logits, labels = randn(9, 2, 50), torch.randint(50, (9, 2), dtype=torch.int32)
    check_loss(logits.transpose(0, 1)[:, :-1], labels.T[:, 1:], size_average=False)
    check_loss(logits, labels, reduce=False)
    check_loss(logits[0, 0], labels[0, 0])
    check_loss(randn(9000, 3), torch.randint(3, (9000,)), reduction="none")


@pytest.mark.parametrize("label", [-1, 50])
def test_cross_entropy_of_a_wrong_label(target, label):
    with pytest.raises(hd.KernelError, match=f"a label is {label}, but there are 50 classes"):
        ops.cross_entropy(randn(2, 50), [3, label])


def test_recomputation_keeps_every_gradient():
    def block(linear, norm, x, w):
        return checkpoint(lambda: norm(linear(x, w), w[0]), use_reentrant=False)

    ours = functools.partial(block, ops.linear, ops.rms_norm)
    check(ours, functools.partial(block, F.linear, rms_norm), randn(5, 48), randn(48, 48))


def test_what_autograd_cannot_follow_is_refused():
    x = randn(4, 6).requires_grad_()
    with pytest.raises(hd.LaunchError, match="'w' must be a PyTorch tensor, since another"):
        ops.linear(x, x.detach().numpy())
    with pytest.raises(hd.LaunchError, match="'weight' of cross_entropy has no gradient"):
        ops.cross_entropy(x, [0, 1, 2, 3], x[0])
