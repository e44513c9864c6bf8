"""Random graphs under random placements agree with PyTorch."""

import numpy as np
from fuzz.graphs import placed
from fuzz.graphs.generator import generate

import heddle as hd
from heddle._distributed import transports


def try_seeds(seeds, target):
    # Every rank must get through all of them, so none asserts on the way.
    failures = {seed: placed.check(generate(seed), target) for seed in seeds}
    assert not {seed: failure.message for seed, failure in failures.items() if failure}


def check_on_the_cpu():
    first = 100 * transports.world().size
    try_seeds(range(first, first + 8), "cpu")


def check_on_a_simulated_gpu():
    try_seeds([transports.world().size], "sim:sm_90")


def check_terms_that_cancel():
    @hd.graph(mesh=hd.Mesh(dp=transports.world().size))
    def sums(x):
        wide, fine, huge = (hd.sum(hd.shard(row, "dp")) for row in x)
        return wide.to(hd.float16), fine.to(hd.float16), huge * 4

    found = sums(np.array([[7e4, -6e4], [1025.25, -1024], [3e38, -3e38]], np.float32))
    assert [float(x) for x in found] == [1e4, 1.25, 0]
