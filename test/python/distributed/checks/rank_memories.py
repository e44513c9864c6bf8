"""Each rank's memory, and state that is both split and off the device."""

import ml_dtypes
import numpy as np

import heddle as hd
from heddle._distributed import transports

MESH = hd.Mesh(dp=transports.launched()[1])


def loss(weights, x):
    for weight in weights:
        x = hd.tanh(x @ weight)
    return hd.sum(x * x)


def train(weights, state, x, step):
    gradients = hd.grad(loss)(weights, x)
    return hd.optim.update(
        hd.optim.adamw, weights, gradients, state, step=step, lr=0.01, max_grad_norm=0.5
    )


def check_offloaded_zero_follows_one_rank(folder):
    # On three ranks, the last has none of the 2 or 4 rows, and 1 of the 7.
    rng = np.random.default_rng(0)
    start = [rng.standard_normal(shape, np.float32) for shape in [(7, 4), (4, 2), (2, 1)]]
    x = rng.standard_normal((5, 7), np.float32)
    expected = [w.copy() for w in start]
    plain = hd.optim.init(hd.optim.adamw, expected)
    step = hd.graph(train)
    for number in (1, 2, 3):
        step(expected, plain, x, number)

    for dim, parameters, moments in [(None, None, "host"), ("dp", "host", folder)]:
        weights = hd.shard(start, dim, None, mesh=MESH, memory=parameters)
        state = hd.optim.init(
            hd.optim.adamw,
            weights,
            lambda zeros, _, memory=moments: hd.shard(zeros, "dp", None, memory=memory),
        )
        for number in (1, 2, 3):
            step(weights, state, hd.shard(x, "dp", None, mesh=MESH), number)
        for ours, theirs in zip(weights, expected, strict=True):
            np.testing.assert_allclose(ours.full(), theirs, atol=1e-5)


def check_the_report_gives_this_ranks_memory():
    x = hd.shard(np.ones((100, 300), np.float32), "dp", None, mesh=MESH)
    weight = np.ones((300, 300), np.float32)
    compiled = hd.graph(lambda x, w: (x @ w @ w @ w)[:, :7] + 1).compile(x, weight, target="cpu")
    (own,) = (
        each
        for each in compiled.memory
        if each.where["dp"][0] <= MESH.rank("dp") <= each.where["dp"][1]
    )
    assert own.arguments == x.local.nbytes + weight.nbytes
    assert own.results == compiled(x, weight).local.nbytes
    assert own.arena == compiled.arena_bytes(x, weight) > 0


def check_an_empty_shard_suits_hoppers_kernels():
    rng = np.random.default_rng(1)
    x, weight = (rng.integers(-3, 4, (n, 64)).astype(ml_dtypes.bfloat16) for n in (128, 64))
    # Two parts of 64 rows, so that a third rank has none.
    rows = hd.shard(x, hd.Parts((2, "dp"), 64), None, mesh=MESH)
    compiled = hd.graph(lambda x, w: x.T @ (x @ w).to(x.dtype)).compile(
        rows, weight, target="sim:sm_90"
    )
    product = hd.shard(compiled(rows, weight), None, None, mesh=MESH).local
    np.testing.assert_array_equal(
        product, x.T.astype(float) @ (x.astype(float) @ weight.astype(float))
    )
