"""What every rank checks of pipelines, against PyTorch on the whole batch."""

from functools import partial

import numpy as np
from staged_models import (
    WIDTH,
    assert_close,
    language_model,
    loss,
    on_stages,
    random,
    reference,
    tokens,
)

import heddle as hd
from heddle._distributed import transports
from heddle._graph.trees import leaves_of

RANK, SIZE, _ = transports.launched()
LINE = hd.Mesh(pp=SIZE)
accumulate = hd.parallel.accumulate


def compare(function, params, placed, batch, micro_batches, **options):
    got = accumulate(partial(function, hd), micro_batches, **options)(placed, *batch)
    assert_close(got, reference(function, params, *batch))
    return got


def check_gradients_of_an_uneven_batch():
    params = language_model(SIZE + 1)
    placed = on_stages(params, LINE)
    value, gradients = compare(loss, params, placed, tokens(9), 4)
    assert isinstance(value, np.ndarray)
    for gradient, weight in zip(leaves_of(gradients), leaves_of(placed), strict=True):
        assert gradient.stage == weight.stage
        assert (gradient.local is not None) == (weight.stage == ("pp", RANK))


def check_skip_connections_and_a_weight_of_no_stage():
    def u_net(xp, params, x):
        outputs = [x]
        for w in params["layers"]:
            outputs.append(xp.tanh(outputs[-1] @ w * params["shared"]))
        return ((outputs[-1] * outputs[1] + sum(outputs[:-1])) ** 2).mean()

    layers = [random(WIDTH, WIDTH, seed=i) for i in range(SIZE)]
    params = {"layers": layers, "shared": 1 + random(WIDTH)}
    placed = params | {"layers": hd.parallel.stages(layers, mesh=LINE)}
    compare(u_net, params, placed, [random(6, WIDTH)], 3)
