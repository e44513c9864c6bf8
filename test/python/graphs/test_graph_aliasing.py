"""Random programs of views and updates, against NumPy, at sizes that change from call to call.

`HEDDLE_TEST_PROGRAMS=500 pytest test/python/graphs/test_graph_aliasing.py` runs more of them.
"""

import os
import random

import numpy as np
import pytest
from support import assert_same, counting

import heddle as hd


def subscript(rng, rank):
    def item():
        ends = (rng.choice([None, None, -3, -1, 0, 1, 2, 4]) for _ in range(2))
        return rng.choice([slice(*ends, rng.choice([1, 1, -1, 2, -2])), slice(None), 0, -1])

    items = [item() for _ in range(rng.randint(0, rank))]
    items.insert(rng.randint(0, len(items)), ...)
    return (*items, *[None] * (rng.random() < 0.2))


def run(seed, x):
    """Its choices depend on ranks alone, so it is one program at all sizes."""
    rng, pool = random.Random(seed), [x, x.copy()]
    for step in range(10):
        y, action = rng.choice(pool), rng.randrange(7)
        if action < 2:
            pool.append(y[subscript(rng, y.ndim)])
        elif action == 2:
            pool.append(y.transpose(rng.sample(range(y.ndim), y.ndim)))
        elif action == 3 and y.ndim > 1:
            at, shape = rng.randrange(y.ndim - 1), y.shape
            pool.append(y.reshape(*shape[:at], shape[at] * shape[at + 1], *shape[at + 2 :]))
        elif action == 4:
            y[subscript(rng, y.ndim)] *= step + 2
        elif action == 5 and y.ndim:
            y += y[::-1]
        else:
            y[subscript(rng, y.ndim)] = rng.choice(pool).sum() % 100
    return [y + 0 for y in pool], rng.sample(pool, 2)


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEDDLE_TEST_PROGRAMS", "3"))))
def test_a_random_program(seed):
    graph = hd.graph(lambda x: run(seed, x))
    for shape in [(4, 5, 6), (5, 6, 6), (7, 2, 6), (1, 5, 6)]:
        mine, theirs = (counting(*shape, dtype=np.int64) for _ in range(2))
        try:
            expected = run(seed, theirs)
        except IndexError:
            with pytest.raises(hd.CompileError, match="out of range"):
                graph(mine)
            continue
        values, views = graph(mine)
        for x, y in zip([mine, *values, *views], [theirs, *expected[0], *expected[1]], strict=True):
            assert_same(x, y, str(shape))
        for x, y in zip(views, expected[1], strict=True):
            assert np.shares_memory(x, mine) == np.shares_memory(y, theirs)
        assert np.shares_memory(*views) == np.shares_memory(*expected[1])
