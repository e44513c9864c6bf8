"""More of expert parallelism: idle ranks, a capacity, quantized experts and a second axis."""

import experts_support as plain
import ranks
import torch
from experts_support import assert_matches, choices, mixture
from rank_experts import assert_layer_matches, on
from ranks import line

import heddle as hd
from heddle import parallel


def check_ranks_without_tokens_or_experts():
    assert_layer_matches(line("ep"), mixture(1, 3, count=2))


def check_a_capacity_drops_the_last_tokens():
    mesh, tokens, capacity = line("ep"), 2501, 300
    experts = choices(tokens, 2, among=[-1, 0, 1, 4])
    owners, kept = experts // hd.cdiv(5, mesh.size()), experts.clone()
    for own, left in zip(owners.chunk(mesh.size()), kept.chunk(mesh.size()), strict=True):
        for rank in range(mesh.size()):
            left[(own == rank) & ((own == rank).any(1, keepdim=True).cumsum(0) > capacity)] = -1
    assert not torch.equal(kept, experts)
    x, gate_up, down, weights = mixture(tokens)
    assert_matches(
        lambda x, weights, *w: parallel.moe(x, *w, weights, experts, capacity=capacity),
        lambda x, weights, *w: plain.moe(x, *w, weights, kept),
        (x, weights, gate_up, down),
        on(mesh),
    )


def check_quantized_experts():
    x, *dense, weights = mixture(7, width=64)
    assert_layer_matches(
        line("ep"), (x, *(hd.quantize(w, hd.uint4, 32, True) for w in dense), weights)
    )


def check_beside_data_parallelism():
    if line("ep").size() != 4:
        raise ranks.Skip("needs four ranks")
    assert_layer_matches(hd.Mesh(dp=2, ep=2), mixture(7, 3), batch="dp")


def check_placed_weights_outside_a_graph():
    (x, *dense, weights), experts = mixture(12), choices(12, 2, among=5)
    placed = parallel.expert_weight(dense, mesh=line("ep"))
    out = parallel.moe(x, *placed, weights, experts)
    plain.assert_close(out, plain.moe(*(t.double() for t in (x, *dense, weights)), experts))
