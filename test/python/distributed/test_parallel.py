"""hd.parallel: its layers on one rank and on several, their collectives, and their errors."""

from collections import Counter

import layers_support as plain
import numpy as np
import pytest
import ranks
import torch
from layers_support import assert_close, assert_matches, matrices, normal
from repository import BENCHMARKS
from training_support import train_gpt

import heddle as hd
from heddle import parallel

EVERY_LAUNCH = [(launcher, size) for launcher in ("mpirun", "torchrun") for size in (2, 3, 4)]

test_layers = ranks.tests("rank_layers", EVERY_LAUNCH[:1], thorough=EVERY_LAUNCH[1:])
test_further = ranks.tests("rank_layers_further", [], thorough=EVERY_LAUNCH)

BATCH, LENGTH, WIDTH, HEADS = 4, 16, 64, 8
ACTIVATIONS = BATCH * LENGTH * WIDTH * 4


@pytest.fixture(autouse=True)
def _only_plans(request, monkeypatch):
    """Collectives are known before any kernel is compiled, which takes most of the time."""
    if not request.node.get_closest_marker("thorough"):
        monkeypatch.setattr("heddle._graph.compiled.compile_bundle", lambda *_: b"")


def layer_weights(key_heads=4):
    return {
        "attention": plain.attention_weights(WIDTH, HEADS, key_heads, WIDTH // HEADS),
        "mlp": matrices(gate=(96, WIDTH), up=(96, WIDTH), down=(WIDTH, 96)),
        **matrices(attention_norm=(WIDTH,), mlp_norm=(WIDTH,)),
    }


def block(x, layer):
    y, rope = hd.ops.rms_norm(x, layer["attention_norm"]), plain.rope_tables(LENGTH, 8)
    x = x + parallel.attention(y, layer["attention"], heads=HEADS, causal=True, rope=rope)
    return x + parallel.gated_mlp(hd.ops.rms_norm(x, layer["mlp_norm"]), layer["mlp"])


def spec(*shape, dtype=hd.float32):
    return hd.TensorSpec(shape, dtype)


def collectives(function, mesh, *args):
    return hd.graph(function, mesh=mesh).compile(*args, target="cpu").collectives


def block_collectives(mesh, sequence=None, key_heads=4, backward=True):
    layer = torch.utils._pytree.tree_map(lambda w: spec(*w.shape), layer_weights(key_heads))
    layer["attention"] = parallel.attention_weights(layer["attention"], heads=HEADS, mesh=mesh)
    layer["mlp"] = parallel.mlp_weights(layer["mlp"], mesh=mesh)
    x = parallel.tokens(spec(BATCH, LENGTH, WIDTH), sequence=sequence, mesh=mesh)
    if backward:
        return plain.pullback(block).compile((x, layer), x, target="cpu").collectives
    return collectives(block, mesh, x, layer)


def test_without_a_mesh_the_layers_are_ordinary_code():
    x, layer = normal(BATCH, LENGTH, WIDTH), layer_weights()
    assert_close(block(x, layer), plain.block(*plain.to_torch((x, layer)), HEADS))


@pytest.mark.thorough
def test_a_block_on_one_rank(target):
    inputs = normal(BATCH, LENGTH, WIDTH), layer_weights()
    assert_matches(block, lambda x, layer: plain.block(x, layer, HEADS), inputs, hd.Mesh(tp=1))


def test_a_block_has_two_all_reduces_each_way():
    for backward, count in (False, 2), (True, 4):
        found = block_collectives(hd.Mesh(tp=4), backward=backward)
        assert [(x.kind, x.bytes) for x in found] == [("all_reduce", ACTIVATIONS)] * count


def test_with_a_split_sequence_they_become_pairs():
    found = block_collectives(hd.Mesh(tp=4), sequence="tp")
    # Those that are ready together may share a bucket.
    each = ((x.kind, x.bytes // x.tensors) for x in found for _ in range(x.tensors))
    large = Counter(pair for pair in each if pair[0] != "all_reduce")
    assert large == {("reduce_scatter", ACTIVATIONS): 4, ("all_gather", ACTIVATIONS // 4): 4}
    # Each rank has seen other tokens, so the gradients of the two norms' weights are added.
    assert sum(x.bytes for x in found if x.kind == "all_reduce") == 2 * WIDTH * 4


def test_four_key_heads_on_eight_ranks_add_only_their_weights_gradients():
    found = block_collectives(hd.Mesh(tp=8))
    assert {x.kind for x in found} == {"all_reduce"}
    assert sum(x.bytes for x in found) == 4 * ACTIVATIONS + 2 * 32 * WIDTH * 4


def test_logits_are_never_gathered():
    def loss(table, ids, labels):
        logits = parallel.column_linear(parallel.embedding(table, ids), table)
        return parallel.cross_entropy(logits, labels)

    mesh, ids = hd.Mesh(tp=8), spec(BATCH, LENGTH, dtype=hd.int64)
    table = parallel.column_weight(spec(50257, WIDTH), mesh=mesh)
    found = collectives(hd.value_and_grad(loss), mesh, table, ids, ids)
    # The embeddings, their gradient, and three numbers for each token.
    assert sum(x.bytes for x in found) == 2 * ACTIVATIONS + 3 * BATCH * LENGTH * 4


def test_a_ring_only_passes_blocks_to_neighbours():
    mesh = hd.Mesh(dp=2, cp=4)
    q = hd.shard(spec(2, 2, 64, 8), "dp", None, "cp", None, mesh=mesh)
    attend = plain.pullback(lambda *qkv: parallel.ring_attention(*qkv, causal=True))
    found = attend.compile((q, q, q), q, target="cpu").collectives
    assert {(x.kind, tuple(x.axes)) for x in found} == {("permute", ("cp",))}
    # Keys and values go three steps on and two back, and their gradients three back.
    assert sum(x.bytes for x in found) == 2 * (3 + 2 + 3) * q.nbytes // 8


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        (0, {"all_reduce": 1}),
        (2, {"reduce_scatter": 1, "all_gather": 1 / 4}),
        (3, {"reduce_scatter": 1, "all_gather": 1 / 4}),
    ],
)
def test_zero_moves_as_much_as_data_parallelism(stage, expected):
    def loss(w, x):
        return hd.sum(hd.tanh(x @ (parallel.spread_gradients(w) if stage == 2 else w)))

    def step(w, momentum, x):
        momentum += hd.grad(loss)(w, x)
        w -= momentum

    mesh = hd.Mesh(dp=4)
    whole = hd.shard(spec(64, 32), mesh=mesh)
    w, momentum = (parallel.spread(whole) if x else whole for x in (stage == 3, stage > 0))
    found = collectives(step, mesh, w, momentum, hd.shard(spec(8, 64), "dp", None, mesh=mesh))
    assert sorted((x.kind, x.bytes / whole.nbytes) for x in found) == sorted(expected.items())


def test_zero_3_plans_for_a_share_of_the_state_and_a_few_layers():
    args = train_gpt.parse_arguments(
        ["--report", "--dp=8", "--zero=3", "--layers=16", "--width=512"]
    )
    mesh = train_gpt.mesh_of(args)
    params = train_gpt.placed_weights(args, mesh)
    given = params, train_gpt.optimizer_state(params, args), spec(8, 3, dtype=hd.int64), 1, 0.01
    (memory,) = train_gpt.make_step(args, mesh).compile(*given, target="cpu").memory
    weights = sum(x.nbytes for x in torch.utils._pytree.tree_leaves(params))
    # A share of the weights, gradients and moments; and two whole layers.
    assert 4 * weights / 8 < memory.peak < 1.1 * 4 * weights / 8 + 2 * weights / 16


@pytest.mark.thorough
def test_the_two_sides_of_the_benchmark_agree(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from tensor_parallel import Sizes, timed

    [(ours, theirs)] = timed([Sizes(2, 8, 32, 4, 2, 48)], rounds=1)
    assert ours > 0 < theirs


def test_spread_adds_to_a_placement_where_the_shards_are_most_even():
    mesh = hd.Mesh(pp=2, dp=4, tp=2)

    def spread(shape, *dims, **where):
        return parallel.spread(hd.shard(spec(*shape), *dims, mesh=mesh, **where))

    assert spread((16, 8), "tp", None).placement == (("tp", "dp"), None)
    assert spread((16, 8), None, "tp").placement == ("dp", "tp")
    assert spread((6, 8), "tp", None).placement == ("tp", "dp")
    assert spread((16, 8), None, "dp").placement == (None, "dp")
    assert spread((24,), hd.Parts((2, "tp"), 12)).local_shape == (3,)
    assert spread(()).placement == ()
    staged = spread((8,), stage=("pp", 1), memory="host")
    assert (staged.placement, staged.stage, staged.memory) == (("dp",), ("pp", 1), "host")


def test_a_quantized_weight_is_cut_at_its_groups_or_refused():
    def cut(w, *dims):
        graph = hd.graph(lambda x, w: hd.ops.linear(x, hd.shard(w, *dims)), mesh=hd.Mesh(tp=2))
        return graph.compile(spec(2, w.shape[1]), w, target="cpu").collectives

    whole_groups, ragged = (hd.quantize(normal(4, n), hd.int4, group=32) for n in (96, 80))
    assert [(x.kind, x.bytes) for x in cut(whole_groups, None, "tp")] == [("all_reduce", 32)]
    with pytest.raises(hd.CompileError, match=r"80 input channels(.|\n)*multiple of 32"):
        cut(ragged, None, "tp")
    with pytest.raises(hd.CompileError, match="only into runs"):
        cut(whole_groups, None, hd.Parts(3, (32, "tp")))


def test_weights_that_do_not_suit_are_named():
    x, weights = normal(1, 2, 8), plain.attention_weights(8, 6, 4, 2)
    for call, message in (
        (lambda: parallel.attention(x, weights, heads=5), "12 rows of 'q' are not 5 equal heads"),
        (lambda: parallel.attention(x, weights, heads=6), "number of them that divides 6"),
        (lambda: parallel.attention(x[0], weights, heads=6), r"\[batch, sequence, width\]"),
        (lambda: parallel.gated_mlp(x, weights), "dict of 'gate', 'up', 'down'"),
        (lambda: parallel.column_weight(spec(9, 8), fused=2, mesh=hd.Mesh(tp=2)), "2 equal runs"),
        (lambda: parallel.column_weight(spec(8, 8), mesh=hd.Mesh(dp=2)), "'tp'"),
    ):
        with pytest.raises(hd.Error, match=message):
            call()


def test_a_ring_refuses_other_keys_than_its_queries():
    q, k = np.zeros((1, 1, 5, 8), np.float32), np.zeros((1, 1, 7, 8), np.float32)
    mesh = hd.Mesh(cp=2)
    with pytest.raises(hd.CompileError, match="a key for each query, not 7 for 5"):
        collectives(parallel.ring_attention, mesh, q, k, k)
    with pytest.raises(hd.CompileError, match="5 positions do not make stripes for 2"):
        collectives(lambda q: parallel.ring_attention(q, q, q, striped=True), mesh, q)
