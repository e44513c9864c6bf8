"""Finds the communities of a graph from two labels each, with two graph convolutions.

A layer is Kipf and Welling's: D^-1/2 (A + I) D^-1/2 X W, where D holds the row sums of A + I.
"""

import numpy as np

import heddle as hd

EDGES, FEATURES = 16, 32


@hd.kernel
def sum_neighbours(x, starts, neighbours, out):
    node, k = hd.block_id(0), hd.block_id(1) * FEATURES

    def scale(nodes):
        return hd.rsqrt(starts.gather(nodes + 1) - starts.gather(nodes) + 1)

    mine = neighbours[starts[node].load() : starts[node + 1].load()]
    total = scale(node) * x[node].load(k, FEATURES)
    for e in range(0, len(mine), EDGES):
        others = mine.load(e, EDGES, fill=-1)[:, None]  # x has zeros at row -1
        total += hd.sum(scale(others) * x.gather((others, k + hd.arange(FEATURES))), axis=0)
    out[node].store(k, scale(node) * total)


@hd.custom_vjp
def propagate(x, starts, neighbours):
    out = hd.empty_like(x)
    sum_neighbours[x.shape[0], hd.cdiv(x.shape[1], FEATURES)](x, starts, neighbours, out)
    return out


# The matrix of an undirected graph is its own transpose, so the gradient is the same kernel.
propagate.defvjp(
    lambda x, *graph: (propagate(x, *graph), graph),
    lambda graph, gradient: (propagate(gradient, *graph), None, None),
)


def undirected(edges, nodes):
    """`(starts, neighbours)` in CSR form, from pairs of nodes. Loops and repeats are dropped."""
    edges = edges[edges[:, 0] != edges[:, 1]]
    sources, neighbours = np.unique(np.concatenate([edges, edges[:, ::-1]]), axis=0).T.copy()
    return np.searchsorted(sources, np.arange(nodes + 1)), neighbours


@hd.graph
def network(weights, x, graph):
    hidden = hd.maximum(propagate(x @ weights[0], *graph), 0)
    return propagate(hidden @ weights[1], *graph)


@hd.graph
def train(weights, x, graph, known, labels):
    def loss(weights):
        return hd.ops.cross_entropy(network(weights, x, graph)[known], labels)

    value, gradients = hd.value_and_grad(loss)(weights)
    for weight, gradient in zip(weights, gradients, strict=True):
        weight -= gradient
    return value


def main():
    rng = np.random.default_rng(0)
    nodes, groups = 150, 3
    community = np.arange(nodes) % groups
    chance = np.where(community[:, None] == community, 0.12, 0.003)
    graph = undirected(np.argwhere(rng.random((nodes, nodes)) < chance), nodes)
    x = np.eye(nodes, dtype=np.float32)  # no features: the edges must tell everything
    weights = [0.1 * rng.standard_normal(s, np.float32) for s in [(nodes, 16), (16, groups)]]
    known = np.arange(2 * groups)
    for done in range(121):
        loss = train(weights, x, graph, known, community[known])
        if done % 40 == 0:
            right = (network(weights, x, graph).argmax(1) == community)[len(known) :].mean()
            print(f"step {done:3}: loss {float(loss):.3f}, {right:.0%} of the other nodes right")


if __name__ == "__main__":
    main()
