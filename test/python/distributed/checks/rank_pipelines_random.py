"""Random graphs with their weights on random stages. None may hang, or differ from PyTorch."""

from functools import partial

import numpy as np
from staged_models import assert_close, random, reference

import heddle as hd
from heddle._distributed import transports

_, SIZE, _ = transports.launched()
MESH = hd.Mesh(pp=SIZE)
WIDTH, GRAPHS = 24, 12


def model(seed, xp, params, x):
    rng = np.random.default_rng(seed)
    values = [x]

    def pick(among):
        return among[rng.integers(len(among))]

    def mark(h, stage):
        return hd.shard(h, stage=("pp", stage)) if xp is hd else h

    def again(function, *args):
        return (hd.recompute(function) if xp is hd else function)(*args)

    steps = [
        lambda h: xp.tanh(h @ pick(params["matrices"])),
        lambda h: h @ pick(params["matrices"]).T,
        lambda h: h * pick(params["vectors"]),
        lambda h: h + pick(values),
        lambda h: h * xp.tanh(pick(values)),
        lambda h: h - pick(values).mean(-1)[:, None],
        lambda h: h / (1 + (pick(params["vectors"]) ** 2).sum()),
        lambda h: h * params["scalar"],
        lambda h: mark(h, int(rng.integers(SIZE))),
        lambda h: again(lambda v, w: xp.tanh(h @ v) @ w, *map(pick, [params["matrices"]] * 2)),
    ]
    for _ in range(12):
        values.append(pick(steps)(values[-1]))
    return (values[-1] ** 2).mean() + pick(values).mean()


def check_random_graphs():
    for seed in range(GRAPHS):
        rng = np.random.default_rng(seed)

        def place(x, rng=rng):
            stage = int(rng.integers(-1, SIZE))
            return x if stage < 0 else hd.shard(x, mesh=MESH, stage=("pp", stage))

        params = {
            "matrices": [random(WIDTH, WIDTH, seed=i) for i in range(4)],
            "vectors": [1 + random(WIDTH, seed=i) for i in range(3)],
            "scalar": np.array(1.5, np.float32),
        }
        placed = {k: [*map(place, v)] if k != "scalar" else place(v) for k, v in params.items()}
        x = random(7, WIDTH, seed=seed)
        step = hd.parallel.accumulate(partial(model, seed, hd), int(rng.integers(1, 5)))
        got = hd.graph(step, mesh=MESH)(placed, place(x))
        assert_close(got, reference(partial(model, seed), params, x))
