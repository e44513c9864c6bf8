"""Pipelines with tied weights, an optimizer, and the other kinds of parallelism."""

from functools import partial

import ranks
import torch
from rank_pipelines import compare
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


def check_outputs_stay_on_the_last_stage():
    params, (ids, _) = language_model(SIZE), tokens(4)
    out = hd.graph(partial(logits, hd))(on_stages(params, LINE), ids)
    assert out.stage == ("pp", SIZE - 1)
    assert_close(out, logits(torch, *in_torch((params, ids))))


def check_tied_weights_and_fewer_micro_batches_than_stages():
    params = language_model(SIZE, tied=True)
    compare(loss, params, on_stages(params, LINE), tokens(2 * (SIZE - 1)), SIZE - 1)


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
    placed = on_stages(params, hd.Mesh(dp=2, pp=2))
    compare(split_loss, params, placed, tokens(9), 3)
    compare(split_loss, params, hd.parallel.spread(placed, "dp"), tokens(9), 3)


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


def check_state_on_the_host_and_a_simulated_gpu():
    layers = [random(WIDTH, WIDTH, seed=i) for i in range(SIZE)]

    def chain(xp, layers, x):
        for w in layers:
            x = xp.tanh(x @ w)
        return (x * x).mean()

    @hd.graph
    def step(layers, sums, x):
        value, gradients = accumulate(partial(chain, hd), 2)(layers, x)
        for total, gradient in zip(sums, gradients, strict=True):
            total += gradient
        return value

    placed, x = hd.parallel.stages(layers, mesh=LINE), random(4, WIDTH)
    sums = [hd.shard(w.zeros_like(hd.float32), memory="host", stage=w.stage) for w in placed]
    with hd.target("sim:sm_80"):
        assert_close((step(placed, sums, x), sums), reference(chain, layers, x))
