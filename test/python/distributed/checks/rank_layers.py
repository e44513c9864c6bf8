"""Each layer of hd.parallel on real ranks against PyTorch, at sizes that they do not divide."""

import layers_support as plain
import numpy as np
import torch
import torch.nn.functional as F
from layers_support import assert_matches, matrices, normal
from ranks import line

import heddle as hd
from heddle import parallel

plain.compile_in_turns()


def check_attention_with_grouped_heads():
    mesh, x = line("tp"), normal(2, 7, 24)
    weights = plain.attention_weights(24, 15, 5, 4) | matrices(q_bias=(60,), out_bias=(24,))
    placed = parallel.attention_weights(weights, heads=15, mesh=mesh)
    rope = plain.rope_tables(7, 4)
    _, gradients = assert_matches(
        lambda x, w: parallel.attention(x, w, heads=15, causal=True, rope=rope),
        lambda x, w: plain.attention(x, w, 15),
        (x, weights),
        mesh,
        (x, placed),
    )
    assert all(gradients[name].boxes() == placed[name].boxes() for name in ("q", "out"))


def check_fused_mlp_with_a_split_sequence():
    mesh, x = line("tp"), normal(2, 7, 24)
    weights = matrices(gate_up=(22, 24), gate_up_bias=(22,), down=(24, 11), down_bias=(24,))
    placed = parallel.mlp_weights(weights, mesh=mesh)
    own = np.arange(11)[mesh.rank() * (size := hd.cdiv(11, mesh.size())) :][:size]
    np.testing.assert_array_equal(placed["gate_up"].local, weights["gate_up"][[*own, *own + 11]])
    assert_matches(
        lambda x, w: x + parallel.gated_mlp(x, w),
        lambda x, w: x + plain.gated_mlp(x, w),
        (x, weights),
        mesh,
        (parallel.tokens(x, sequence="tp", mesh=mesh), placed),
    )


def check_a_vocabulary_that_the_ranks_do_not_divide():
    mesh, table = line("tp"), normal(37, 8)
    ids, labels = np.random.default_rng(0).integers(37, size=(2, 3, 9))
    ids[0, :2], labels[0, :3] = (0, 36), (36, -100, 0)

    def loss(table):
        logits = parallel.column_linear(parallel.embedding(table, ids), table)
        return parallel.cross_entropy(logits, labels, label_smoothing=0.1)

    def reference(table):
        logits, classes = table[ids] @ table.T, torch.from_numpy(labels)
        return F.cross_entropy(logits.flatten(0, 1), classes.flatten(), label_smoothing=0.1)

    assert_matches(loss, reference, (table,), mesh, (parallel.column_weight(table, mesh=mesh),))


def kept(seed, shape, rate):
    """Dropout's choice, from `hd.random` on one rank."""
    draws = hd.graph(lambda x: hd.random(seed, x))(np.arange(np.prod(shape)).reshape(shape))
    return torch.from_numpy(draws >= rate) / (1 - rate)


def dropped_attention(q, k, v, causal, rate, seed=5, bias=0):
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.mT / q.shape[3] ** 0.5 + bias
    if causal:
        scores = scores.masked_fill(torch.ones(scores.shape[2:]).triu(1).bool(), -np.inf)
    return (scores.softmax(-1) * (kept(seed, scores.shape, rate) if rate else 1)) @ v


def assert_ring(length, causal, rate=0.0, striped=False):
    inputs = normal(2, 4, length, 8), *(normal(2, 2, length, 8, seed=i) for i in (1, 2))
    options = {"causal": causal, "dropout": rate, "seed": 5, "striped": striped}
    assert_matches(
        lambda q, k, v: parallel.ring_attention(q, k, v, **options),
        lambda q, k, v: dropped_attention(q, k, v, causal, rate),
        inputs,
        line("cp"),
    )


def check_causal_ring_attention_with_dropout():
    assert_ring(13, True, 0.25)


def check_an_act_order_weight_split_by_input_channels():
    mesh, x = line("tp"), normal(5, 64)
    w = hd.quantize(normal(6, 64), hd.uint4, group=32, zero_point=True)
    # Even input channels are in the one group, and odd ones in the other.
    w = hd.Quantized(w.codes, w.scales, w.zeros, 32, channels=np.r_[0:64:2, 1:64:2])
    placed = hd.shard(x, None, "tp", mesh=mesh), parallel.row_weight(w, mesh=mesh)
    assert_matches(hd.ops.linear, F.linear, (x, w), mesh, placed)
