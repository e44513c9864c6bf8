"""Random graphs under random placements agree with PyTorch."""

from fuzz.graphs import placed
from fuzz.graphs.generator import generate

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
