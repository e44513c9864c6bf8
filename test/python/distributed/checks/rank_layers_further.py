"""More of hd.parallel on real ranks, and the library's kernels under placements."""

import layers_support as plain
import numpy as np
import torch
import torch.nn.functional as F
from layers_support import assert_close, assert_matches, matrices, normal
from quantized_support import dense
from rank_layers import assert_ring, dropped_attention
from ranks import Skip, line

import heddle as hd
from heddle import parallel
from heddle._distributed import transports


def square(*axes):
    if transports.world().size != 4:
        raise Skip("needs four ranks")
    return hd.Mesh(dict.fromkeys(axes, 2))


def quantized(weights, dtype=hd.int4, group=8):
    return {name: hd.quantize(w, dtype, group=group) for name, w in weights.items()}


def assert_attention_layer(weights, heads):
    mesh, x, rope = line("tp"), normal(2, 5, 16), plain.rope_tables(5, 4)
    assert_matches(
        lambda x, w: parallel.attention(x, w, heads=heads, causal=True, rope=rope),
        lambda x, w: plain.attention(x, w, heads),
        (x, weights),
        mesh,
        (x, parallel.attention_weights(weights, heads=heads, mesh=mesh)),
    )


def check_more_ranks_than_key_heads():
    ranks = transports.world().size
    key_heads = ranks // 2
    weights = plain.attention_weights(16, 2 * ranks, key_heads, 4)
    assert_attention_layer(weights | matrices(v_bias=(4 * key_heads,)), 2 * ranks)
    assert_attention_layer(quantized(weights), 2 * ranks)


def check_more_ranks_than_query_heads():
    assert_attention_layer(plain.attention_weights(16, 1, 1, 4), 1)
    assert_attention_layer(plain.attention_weights(16, 2, 2, 4), 2)


def check_a_quantized_mlp_whose_shards_would_cut_a_group():
    mesh, x = line("tp"), normal(3, 5, 32)
    weights = quantized(matrices(gate=(80, 32), up=(80, 32), down=(32, 80)), hd.int3, 16)
    placed = parallel.mlp_weights(weights, mesh=mesh)
    assert_matches(parallel.gated_mlp, plain.gated_mlp, (x, weights), mesh, (x, placed))


def check_quantized_linear_follows_its_operands():
    mesh, x, bias = line("a"), normal(7, 80), normal(11)
    for w in (
        hd.quantize(normal(11, 80), *how) for how in ((hd.float4_e2m1fn, 16), (hd.int8, None))
    ):
        for x_dims, w_dims in (("a", None), ()), ((), ("a", None)), ((None, "a"), (None, "a")):
            placed = hd.shard(x, *x_dims, mesh=mesh), hd.shard(w, *w_dims, mesh=mesh), bias
            assert_matches(hd.ops.linear, F.linear, (x, w, bias), mesh, placed)
            assert_close(placed[1].dequantize(), torch.from_numpy(dense(w)))


def check_scaled_matmul_follows_its_operands():
    mesh = line("a")
    a, b = (normal(*shape).astype(hd.float8_e4m3fn.numpy) for shape in ((7, 160), (160, 80)))
    a_scales, b_scales, bias = normal(7, 5), normal(5, 5, seed=1), normal(80)
    left = a.astype(np.float64) * a_scales.repeat(32, 1)
    expected = left @ (b.astype(np.float64) * b_scales.repeat(32, 0).repeat(16, 1)) + bias

    @hd.graph
    def product(a, b):
        return hd.ops.scaled_matmul(a, b, a_scales, b_scales, bias=bias, dtype=hd.float32)

    for a_dims, b_dims in (("a", None), ()), ((), (None, "a")), ((None, "a"), ("a", None)):
        out = product(hd.shard(a, *a_dims, mesh=mesh), hd.shard(b, *b_dims, mesh=mesh))
        assert_close(out, torch.from_numpy(expected))


def check_attention_follows_its_queries_with_a_bias_and_dropout():
    mesh = line("a")
    q, k, v, bias = normal(3, 10, 6, 8), normal(3, 5, 6, 8), normal(3, 5, 6, 4), normal(10, 1, 6)
    for dims in ("a", ...), (None, hd.Parts((5, "a"), 2), ...), (None, "a", ...), (..., "a", None):
        assert_matches(
            lambda q, k, v, b: hd.ops.attention(q, k, v, causal=True, bias=b, dropout=0.25, seed=5),
            lambda q, k, v, b: dropped_attention(q, k, v, True, 0.25, bias=b),
            (q, k, v, bias),
            mesh,
            (hd.shard(q, *dims, mesh=mesh), k, v, bias),
        )


def check_decoding_with_lengths():
    mesh, lengths = line("a"), np.array([9, 1, 4])
    q, k = normal(3, 6, 1, 8), normal(3, 1, 9, 8)
    seen = torch.from_numpy(np.arange(9) < lengths[:, None, None, None])
    for dims in ("a", ...), (None, "a", ...):
        assert_matches(
            lambda q, k: hd.ops.attention(q, k, k, lengths=lengths),
            lambda q, k: F.scaled_dot_product_attention(q, k, k, seen, enable_gqa=True),
            (q, k),
            mesh,
            (hd.shard(q, *dims, mesh=mesh), k),
        )


def check_scans_and_sorts_follow_their_rows():
    x = normal(5, 300)
    sums, order = hd.graph(lambda x: (hd.cumsum(x, 1), hd.argsort(x, 1)))(
        hd.shard(x, "a", None, mesh=line("a"))
    )
    assert sums.placement == order.placement == ("a", None)
    assert_close(sums, torch.from_numpy(x).double().cumsum(1))
    np.testing.assert_array_equal(order.full(), x.argsort(1))


def check_ring_attention_to_all_keys():
    assert_ring(12, False)
    assert_ring(5, False, 0.25)


def check_ring_attention_over_several_tiles():
    assert_ring(300, True)


def check_striped_ring_attention():
    assert_ring(12, True, 0.25, striped=True)
    assert_ring(12, False, striped=True)


def check_a_block_on_two_axes():
    layer = {
        "attention": plain.attention_weights(16, 4, 2, 4),
        "mlp": matrices(gate=(10, 16), up=(10, 16), down=(16, 10)),
        **matrices(attention_norm=(16,), mlp_norm=(16,)),
    }
    x, rope = normal(3, 7, 16), plain.rope_tables(7, 4)
    for other, where in ("dp", {"batch": "dp"}), ("cp", {"sequence": ("cp", "tp")}):
        ring = other if other == "cp" else None

        def block(x, layer, where=where, ring=ring):
            x = parallel.tokens(x, **where)
            y = hd.ops.rms_norm(x, layer["attention_norm"])
            x = x + parallel.attention(
                y, layer["attention"], heads=4, causal=True, rope=rope, ring=ring
            )
            return x + parallel.gated_mlp(hd.ops.rms_norm(x, layer["mlp_norm"]), layer["mlp"])

        mesh = square(other, "tp")
        assert_matches(block, lambda x, layer: plain.block(x, layer, 4), (x, layer), mesh)


def check_the_kernels_of_a_gpu():
    """Its codes lie in another order, in words of 128, and few tokens make it split K."""
    mesh, x = line("tp"), normal(3, 4224)
    with hd.target("sim:sm_90"):
        w = hd.quantize(normal(40, 4224), hd.int4, group=32).to("cpu")
        assert_matches(
            hd.ops.linear, F.linear, (x, w), mesh, (x, parallel.row_weight(w, mesh=mesh))
        )
        assert_ring(40, True, 0.25)
