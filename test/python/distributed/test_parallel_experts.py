"""Expert parallelism: on several ranks, without any, and the collectives that it takes."""

import experts_support as plain
import pytest
import ranks
from experts_support import assert_close, choices, mixture

import heddle as hd
from heddle import parallel

LAUNCHES = [("mpirun", 2), ("torchrun", 3), ("mpirun", 4)]

test_experts = ranks.tests("rank_experts", LAUNCHES[:1], thorough=LAUNCHES[1:])
test_further = ranks.tests("rank_experts_further", [], thorough=LAUNCHES)


def test_without_a_mesh_it_is_the_plain_mixture():
    inputs, experts = mixture(3, 7), choices(3, 7, 2, among=5)
    assert_close(parallel.moe(*inputs, experts), plain.moe(*(x.double() for x in inputs), experts))


@pytest.mark.thorough
def test_only_tokens_travel():
    def loss(floats, experts):
        return hd.sum(parallel.moe(*floats, experts, capacity=4) ** 2)

    def split(x):
        return hd.shard(hd.TensorSpec(tuple(x.shape), x.dtype), "ep", ..., mesh=hd.Mesh(ep=8))

    *floats, experts = map(split, (*mixture(64, count=16), choices(64, 2, among=16)))
    collectives = hd.grad(loss).compile(floats, experts, target="cpu").collectives
    assert {each.kind for each in collectives} == {"all_to_all"}
    # Forward, a seat's token, weights, experts and result. Backward, all but the experts.
    assert sum(each.bytes for each in collectives) == 8 * 4 * (4 * 24 + 3 * 2) * 4


def test_a_capacity_is_a_positive_integer():
    with pytest.raises(hd.LaunchError, match="'capacity' must be a positive integer"):
        parallel.moe(*mixture(7), choices(7, 2, among=5), capacity=0.5)


@pytest.mark.thorough
def test_one_rank_and_a_bad_expert(target):
    (x, *dense, weights), experts = mixture(7), choices(7, 2, among=[-1, 0, 4])
    held = parallel.expert_weight(dense, mesh=hd.Mesh(ep=1))
    expected = plain.moe(*(t.double() for t in (x, *dense, weights)), experts)
    assert_close(parallel.moe(x, *held, weights, experts), expected)
    with pytest.raises(hd.KernelError, match="expert 5 was chosen, but there are 5"):
        parallel.moe(x, *held, weights, experts + 1)
