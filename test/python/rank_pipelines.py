"""What every rank checks of pipelines, against PyTorch on the whole batch."""

from functools import partial

import numpy as np
import ranks
import torch
from staged_models import (
    WIDTH,
    assert_close,
    block,
    in_torch,
    language_model,
    logits,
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


def check_outputs_stay_on_the_last_stage():
    params, (ids, _) = language_model(SIZE), tokens(4)
    out = hd.graph(partial(logits, hd))(on_stages(params, LINE), ids)
    assert out.stage == ("pp", SIZE - 1)
    assert_close(out, logits(torch, *in_torch((params, ids))))


def check_tied_weights_and_fewer_micro_batches_than_stages():
    params = language_model(SIZE, tied=True)
    compare(loss, params, on_stages(params, LINE), tokens(2 * (SIZE - 1)), SIZE - 1)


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


def check_twenty_steps_with_a_clipped_norm():
    params, batch = language_model(SIZE), tokens(4)
    placed = on_stages(params, LINE)
    state = hd.optim.init(hd.optim.adamw, placed)
    settings = {"lr": 0.01, "weight_decay": 0.1}

    @hd.graph
    def step(params, state, number):
        value, gradients = accumulate(partial(loss, hd), 2)(params, *batch)
        rule = hd.optim.adamw
        return value, hd.optim.update(
            rule, params, gradients, state, step=number, max_grad_norm=0.5, **settings
        )

    params = in_torch(params, requires_grad=True)
    optimizer = torch.optim.AdamW(leaves_of(params), **settings)
    for number in range(1, 21):
        optimizer.zero_grad()
        value = loss(torch, params, *in_torch(batch))
        value.backward()
        norm = torch.nn.utils.clip_grad_norm_(leaves_of(params), 0.5)
        optimizer.step()
        assert_close(step(placed, state, number), (value, norm), 1e-4)
    assert_close(placed, params, 1e-4)


def check_tensor_by_pipeline():
    if SIZE != 4:
        raise ranks.Skip("it needs four ranks")
    params = language_model(3)
    compare(loss, params, on_stages(params, hd.Mesh(pp=2, tp=2)), tokens(6), 3)


def check_data_by_pipeline():
    if SIZE != 4:
        raise ranks.Skip("it needs four ranks")

    def split_loss(xp, params, *batch):
        return loss(xp, params, *(hd.shard(x, "dp", None) if xp is hd else x for x in batch))

    params = language_model(2)
    compare(split_loss, params, on_stages(params, hd.Mesh(dp=2, pp=2)), tokens(9), 3)


def check_marks_recomputation_and_a_copy_of_a_tied_weight():
    def marked_loss(xp, params, *batch):
        if xp is not hd:
            return loss(xp, params, *batch)

        @hd.recompute
        def marked_block(xp, p, h):
            return block(xp, p, hd.shard(h, stage=next(stages)))

        stages = (("pp", i) for i in range(SIZE))
        head = hd.shard(params["table"], stage=("pp", SIZE - 1)).T
        return loss(xp, params | {"head": head}, *batch, marked_block)

    params = language_model(SIZE, tied=True)
    compare(marked_loss, params, on_stages(params, LINE), tokens(6), 3)
