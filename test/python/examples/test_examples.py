"""The short examples, each held to NumPy, PyTorch or plain Python."""

import itertools
import re
import runpy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from philox_reference import uniform
from repository import EXAMPLES, ROOT, example
from support import Guarded, bfloat16, normal

import heddle as hd


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


def test_the_manual_lists_every_example():
    listed = re.findall(r"^\| `(\S+)`", (ROOT / "docs/examples.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(x.name + "/" * x.is_dir() for x in EXAMPLES.glob("[a-z]*"))


@pytest.mark.parametrize("shape", [(18, 9, 67), slow((1, 1, 1)), slow((0, 3, 4)), slow((3, 4, 0))])
def test_stencil(target, shape):
    start = Guarded(normal(*shape))
    u = start.array.astype(np.float64)
    for _ in range(3):
        walled = np.pad(u, 1)
        around = sum(np.roll(walled, by, axis) for axis in range(3) for by in (-1, 1))
        u = 0.4 * u + 0.1 * around[1:-1, 1:-1, 1:-1]
    assert_allclose(example("stencil").simulate(start.array, 0.1, 3), u, atol=1e-6)
    assert_array_equal(start.check(), normal(*shape))


def test_zeroth_order(target):
    parameters = [normal(3, 343), normal(0), normal(5)]
    signs = [
        np.where(uniform(7, (i << 40) + np.arange(p.size)) < 0.5, 1, -1).reshape(p.shape)
        for i, p in enumerate(parameters)
    ]
    # Central differences are exact for half a sum of squares, whose gradient is the point itself.
    slope = sum(np.sum(p * z) for p, z in zip(parameters, signs, strict=True))
    expected = [p - 0.01 * slope * z for p, z in zip(parameters, signs, strict=True)]

    def loss():
        return sum(np.sum(p.astype(np.float64) ** 2) for p in parameters) / 2

    example("zeroth_order").step(parameters, loss, seed=7, rate=0.01, reach=0.125)
    for p, wanted in zip(parameters, expected, strict=True):
        assert_allclose(p, wanted, atol=1e-5)
    example("zeroth_order").step([], loss, seed=7, rate=0.01)


@pytest.mark.parametrize(
    ("shape", "rank"), [((37, 70), 5), slow((70, 3), 8), slow((9, 9), 1), slow((4, 0), 2)]
)
def test_low_rank(target, shape, rank):
    weight = Guarded(normal(*shape))
    optimizer = example("low_rank").LowRankAdam(weight.array, rank, rate=0.1, period=2)
    expected = weight.array.astype(np.float64)
    small = torch.zeros(min(rank, *shape), shape[1], dtype=torch.float64)
    adam = torch.optim.Adam([small], lr=0.1)
    for step in range(3):
        gradient = normal(*shape, seed=step + 1)
        optimizer.step(gradient)
        if step % 2 == 0:
            basis = np.linalg.svd(gradient).U[:, : len(small)].astype(np.float64)
        small.zero_().grad = torch.from_numpy(basis.T @ gradient)
        adam.step()
        expected += basis @ small.numpy()
        assert_allclose(weight.check(), expected, atol=1e-4)


@pytest.mark.parametrize(("width", "dtype"), [(131, np.float32), slow(8, bfloat16), slow(0, "f4")])
def test_host_gather(target, width, dtype):
    table = Guarded(normal(50, width).astype(dtype)).array
    for bags in [[], [3, 49, 3, 0], [], [-1, 7, 50, 2**40], [49]], [[], []], []:
        ids = np.array([i for bag in bags for i in bag], np.int64)
        starts = np.cumsum([0, *map(len, bags)])
        out = example("host_gather").sum_bags(table, ids, starts)
        expected = [table[[i for i in bag if 0 <= i < 50]].astype(float).sum(0) for bag in bags]
        assert_allclose(out, np.reshape(expected, (len(bags), width)), atol=1e-6)


# A hub with more neighbours than a tile, a loop, a repeated edge, and nodes with no edge.
EDGES = [(0, i) for i in range(1, 20)] + [(3, 3), (4, 5), (5, 4), (20, 2)]


@pytest.mark.parametrize(("nodes", "edges"), [(23, EDGES), slow(3, []), slow(0, [])])
def test_graph_convolution(target, nodes, edges):
    module = example("graph_convolution")
    graph = module.undirected(np.array(edges, np.int64).reshape(-1, 2), nodes)
    matrix = np.eye(nodes)
    for i, j in edges:
        matrix[i, j] = matrix[j, i] = 1
    matrix /= np.sqrt(np.outer(matrix.sum(1), matrix.sum(1)))
    x, g = normal(nodes, 35), normal(nodes, 35, seed=1)

    def loss(x, g, graph):
        y = module.propagate(x, *graph)
        return hd.sum(y * g), y

    gradient, y = hd.grad(loss, has_aux=True)(x, g, graph)
    assert_allclose(y, matrix @ x, atol=1e-5)
    assert_allclose(gradient, matrix.T @ g, atol=1e-5)


@pytest.mark.parametrize(("count", "size"), [(131, 61), slow(2, 1), slow(0, 64)])
def test_hash_grid(target, count, size):
    tables, g = normal(2, size, 2), normal(count, 2, 2)
    resolutions = np.array([2, 19], np.int32)
    points = np.random.default_rng(0).random((count, 3), np.float32)
    points[:2] = np.array([[0, 0, 0], [1, 0.5, 1]])[:count]
    expected, sums = np.zeros(g.shape), np.zeros(tables.shape)
    for i, level in np.ndindex(count, 2):
        point = points[i].astype(float) * resolutions[level]
        for x, y, z in itertools.product(*[(int(p), int(p) + 1) for p in point]):
            row = (x ^ y * 2654435761 ^ z * 805459861) % 2**32 % size
            weight = np.prod(1 - np.abs(point - (x, y, z)))
            expected[i, level] += weight * tables[level, row]
            sums[level, row] += weight * g[i, level]
    encode = example("hash_grid").encode

    def loss(tables, points, g):
        y = encode(tables, points, resolutions)
        return hd.sum(y * g), y

    gradient, y = hd.grad(loss, has_aux=True)(tables, points, g)
    assert_allclose(y, expected, atol=2e-5)
    assert_allclose(gradient, sums, atol=2e-5)


def mix(x):
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        x = (x ^ x >> shift) * factor % 2**64
    return x ^ x >> 31


@pytest.mark.parametrize(("capacity", "count"), [(128, 140), slow(256, 200), slow(0, 9)])
def test_cuckoo_filter(target, capacity, count):
    members = example("cuckoo_filter").CuckooFilter(capacity)
    buckets = len(members.table)

    def identity(bucket, mark):
        return min(bucket, (bucket ^ mix(mark)) % buckets), mark

    def of_key(key):
        hashed = mix(key % 2**64)
        return identity(hashed % buckets, (hashed >> 48) % 0xFFFF + 1)

    def check(keys):
        expected = sorted(map(of_key, keys.tolist()))
        held = [identity(b, m) for b, row in enumerate(members.table.tolist()) for m in row if m]
        assert sorted(held + [divmod(x, 2**16) for x in members.stash.tolist()]) == expected
        assert members.contains(asked).tolist() == [of_key(k) in expected for k in asked.tolist()]

    asked = np.random.default_rng(0).integers(-(2**63), 2**63, count + 50)
    asked[:4] = 0, -1, 5, 5
    keys = asked[:count]
    members.add(keys[:0])
    check(keys[:0])
    members.add(keys)
    check(keys)
    # Which slots stay empty depends on how the blocks interleave.
    assert np.count_nonzero(members.table) >= 0.97 * min(count, members.table.size)
    members.remove(keys[3:])
    check(keys[:3])
    members.remove(keys[:3])
    check(keys[:0])


@pytest.mark.parametrize(
    ("m", "k", "n", "density"),
    [(6, 9, 75, 0.2), slow(4, 5, 6, 0), slow(0, 5, 6, 1), slow(4, 0, 6, 1), slow(4, 40, 1, 1)],
)
def test_sparse_product(target, m, k, n, density):
    module, rng = example("sparse_product"), np.random.default_rng(0)

    def random(*shape):
        kept = rng.random(shape) < density
        kept[1:2], kept[2:3] = False, density > 0
        dense = kept * normal(*shape)
        starts = np.cumsum([0, *kept.sum(1)])
        return dense, kept, module.Sparse(starts, kept.nonzero()[1].astype(np.int32), dense[kept])

    (a, in_a, sparse_a), (b, in_b, sparse_b) = random(m, k), random(k, n)
    c = module.multiply(sparse_a, sparse_b)
    rows = np.repeat(np.arange(m), np.diff(c.starts))
    order = np.lexsort([c.columns, rows])
    assert_array_equal([rows[order], c.columns[order]], (in_a @ in_b).nonzero())
    assert_allclose(c.values[order], (a.astype(float) @ b)[in_a @ in_b], atol=1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("cuckoo_filter", r"removed: 10,00\d"),
        ("graph_convolution", r"(9\d|100)% of the other nodes right"),
        ("hash_grid", r"is 0\.00\d+ \(RMS\)"),
        ("host_gather", r"error is \S+e-0[5-7]"),
        ("low_rank", r"loss 0\.0[0-4]\d+\nthe state .*"),
        ("sparse_product", r"triangles: (\d+)\nby dense products: \1"),
        ("stencil", r"cells is \S+e-0[67]"),
        ("zeroth_order", r"9\d% right"),
    ],
)
def test_what_an_example_prints(name, ending, capsys):
    runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")
    assert re.search(ending + "$", capsys.readouterr().out)
