"""Graphs large enough to be chunked, bucketed and gathered twice, against NumPy."""

import numpy as np
from ranks import line
from support import whole

import heddle as hd


def draw(*shape, seed=0):
    """Small integers, whose sums are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(np.float32)


def is_chunked(compiled):
    return any(each.chunks > 1 for each in compiled.collectives)


def check_a_product_is_summed_in_chunks():
    mesh, x, w = line("tp"), draw(3, 131, 520), draw(520, 700)
    for rows in (None, "tp"):

        def product(x, w, rows=rows):
            return hd.shard(hd.shard(x, None, None, "tp") @ w, None, rows, None)

        for overlap in (True, False):
            compiled = hd.graph(product, mesh=mesh, overlap=overlap).compile(x, w, target="cpu")
            assert is_chunked(compiled) == overlap
            assert len(compiled.collectives) == 1
            np.testing.assert_array_equal(whole(compiled(x, w)), x @ w)


def check_rows_are_multiplied_as_they_arrive():
    mesh, x, q, k = line("tp"), draw(2, 301, 260), draw(260, 50), draw(260, 34)

    @hd.graph(mesh=mesh)
    def project(x, q, k):
        x = hd.shard(x, None, None, None)
        return x @ hd.shard(q, None, "tp"), x @ hd.shard(k, None, "tp"), x + 1

    given = hd.shard(x, None, "tp", None, mesh=mesh), q, k
    compiled = project.compile(*given, target="cpu")
    assert is_chunked(compiled)
    for found, expected in zip(compiled(*given), (x @ q, x @ k, x + 1), strict=True):
        np.testing.assert_array_equal(whole(found), expected)


def check_split_weights_are_whole_only_in_flight():
    mesh, layers, width = line("dp"), 24, 181
    weights = [draw(width, width, seed=i) / 27 for i in range(layers)]
    x = draw(7, width)

    def loss(weights, x):
        for w in weights:
            x = hd.shard(x @ hd.shard(w, None, None), "dp", None)
        return hd.sum(x * x) / 2

    inputs = [x.astype(np.float64)]
    for w in weights:
        inputs.append(inputs[-1] @ w)
    expected, g = [], inputs.pop()
    for w, given in zip(weights[::-1], inputs[::-1], strict=True):
        expected.insert(0, given.T @ g)
        g = g @ w.T

    @hd.graph(mesh=mesh)
    def gradients(weights, x):
        return hd.shard(hd.grad(loss)(weights, x), "dp", None)

    arguments = hd.shard(weights, "dp", None, mesh=mesh), hd.shard(x, "dp", None, mesh=mesh)
    compiled = gradients.compile(*arguments, target="cpu")
    assert compiled.arena_bytes(*arguments) < 10 * weights[0].nbytes
    for found, right in zip(compiled(*arguments), expected, strict=True):
        np.testing.assert_allclose(found.full(), right, atol=1e-4 * np.abs(right).max())


def check_small_gradients_travel_together():
    mesh, x = line("dp"), draw(9, 5)
    scales = [draw(5, seed=i) for i in range(12)]

    def loss(scales, x):
        return sum(hd.sum((x + i) * scale) for i, scale in enumerate(scales))

    @hd.graph(mesh=mesh)
    def gradients(scales, x):
        return hd.shard(hd.grad(loss)(scales, hd.shard(x, "dp", None)), None)

    compiled = gradients.compile(scales, x, target="cpu")
    assert [each.tensors for each in compiled.collectives] == [len(scales)]
    np.testing.assert_array_equal(compiled(scales, x), [(x + i).sum(0) for i in range(12)])
