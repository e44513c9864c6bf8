"""Micro-batches on one rank, the plans of pipelines, and pipelines on real ranks."""

import re
from collections import Counter
from functools import partial

import ml_dtypes
import numpy as np
import pytest
import ranks
from repository import PROGRAMS
from staged_models import (
    WIDTH,
    assert_close,
    block,
    language_model,
    loss,
    on_stages,
    random,
    reference,
    tokens,
)

import heddle as hd
from heddle._graph.trees import leaves_of, map_tensors

accumulate = hd.parallel.accumulate

OTHERS = [("mpirun", 3), ("mpirun", 4), ("torchrun", 2), ("torchrun", 3), ("torchrun", 4)]
test_on_ranks = ranks.tests("rank_pipelines", [("mpirun", 2)], thorough=OTHERS)
test_further = ranks.tests("rank_pipelines_further", [], thorough=[("mpirun", 2), *OTHERS])
test_at_random = ranks.tests("rank_pipelines_random", [], thorough=[("mpirun", 4), ("torchrun", 3)])


def squares(xp, w, x, power=2):
    return ((x @ w) ** power).mean()


@pytest.mark.parametrize(("rows", "count"), [(7, 3), (2, 5)])
def test_micro_batches_weigh_as_their_rows_do(rows, count):
    w, x = random(5, 3), random(rows, 5)
    got = accumulate(partial(squares, hd), count)(w, x, power=4)
    assert_close(got, reference(partial(squares, power=4), w, x))


def test_a_sum_with_aux_and_a_write_to_the_batch():
    def total(w, x, seen, shift):
        seen += 1
        return (x @ w + shift).sum(), x.shape[0] + 0 * seen

    w, x, seen = random(5, 3), random(5, 5), np.zeros(5, np.int64)
    (value, aux), gradient = accumulate(total, 2, reduction="sum", has_aux=True)(w, x, seen, 0.5)
    assert_close((value, gradient), reference(lambda _, w, x: (x @ w + 0.5).sum(), w, x))
    assert [each.tolist() for each in aux] == [[2, 2], [3, 3, 3]]
    assert seen.tolist() == [1] * 5


def test_a_mean_over_labelled_tokens_where_a_micro_batch_has_none():
    def masked(xp, w, x, mask):
        return ((x @ w) ** 2 * mask).sum() / mask.sum()

    w, x = random(5, 3), random(6, 5)
    mask = (random(6, 3) > 0).astype(np.float32)
    mask[2:4] = 0
    got = accumulate(partial(masked, hd), 3, weight=lambda x, mask: mask.sum())(w, x, mask)
    assert_close(got, reference(masked, w, x, mask))


def test_narrow_gradients_are_summed_in_float32():
    w, x = np.ones(1, ml_dtypes.bfloat16), np.array([256, 1, 1, 1, 1], ml_dtypes.bfloat16)
    _, gradient = accumulate(lambda w, x: (w * x).sum(), 5, reduction="sum")(w, x)
    assert gradient.dtype == w.dtype
    assert gradient[0] == 260


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, x: accumulate(f, 0), "positive integer"),
        (lambda f, x: accumulate(x, 2), "takes a function"),
        (lambda f, x: accumulate(f, 2, reduction="max"), '"mean" or "sum"'),
        (lambda f, x: accumulate(f, 2, reduction="sum", weight=f), "weight must be a function"),
        (lambda f, x: accumulate(f, 2, weight=lambda x: x)(x, x), "one number"),
        (lambda f, x: accumulate(f, 2)(x, 1.0), "no batch"),
        (lambda f, x: accumulate(f, 2)(x, x, x[:3]), r"equal first extents, not \[3, 4\]"),
        (lambda f, x: accumulate(lambda w, x: w, 2)(x, x), "a gradient is of one float"),
        (lambda f, x: accumulate(f, 2, has_aux=True)(x, x), r"\(value, aux\)"),
        (lambda f, x: hd.parallel.stages({"a": x}, mesh=hd.Mesh(pp=1)), "a list of layers"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(hd.CompileError, match=message):
        call(lambda w, *x: w.sum(), random(4))


def test_a_pipeline_of_one_stage_needs_no_launcher():
    w, x = random(5, 3), random(4, 5)
    placed = hd.shard(w, mesh=hd.Mesh(pp=1), stage=("pp", 0))
    assert_close(accumulate(partial(squares, hd), 2)(placed, x), reference(squares, w, x))


def test_a_saved_pipeline_runs_without_python(tmp_path):
    def chain(xp, weights, x):
        return squares(xp, weights[1], xp.tanh(x @ weights[0]))

    weights, x = [random(5, 4), random(4, 3)], random(6, 5)
    placed = hd.parallel.stages(specs(weights), mesh=hd.Mesh(pp=2))
    compiled = accumulate(partial(chain, hd), 3).compile(placed, specs(x), target="cpu")
    compiled.save(tmp_path / "step")
    files = [tmp_path / f"{i}.npy" for i in range(3)]
    for path, array in zip(files, [*weights, x], strict=True):
        np.save(path, array)
    program = PROGRAMS / "heddle-run"
    ended = ranks.launch("mpirun", 2, program, "step", *files, cwd=tmp_path)
    assert ended.returncode == 0, ended.stdout
    results = [np.load(tmp_path / f"result{i}.npy") for i in range(3)]
    assert_close(results, reference(chain, weights, x))


def specs(tree):
    return map_tensors(lambda x: hd.TensorSpec(x.shape, x.dtype), tree)


def planned(mesh, micro_batches, function=loss, length=3):
    """A step with two rows to a micro-batch, compiled with no ranks running."""
    params = specs(language_model(mesh.size("pp")))
    step = accumulate(partial(function, hd), micro_batches)
    batch = specs(tokens(2 * micro_batches, length))
    return step.compile(on_stages(params, mesh), *batch, target="cpu")


def peer(message):
    return int(re.findall(r"\d+", message.cause)[0])


def drains_when_blocking(messages, count):
    """Whether all are delivered if a send and its receive must each wait for the other."""
    queues = [[(x.kind, peer(x), x.bytes) for x in messages if x.stage == s] for s in range(count)]
    for _ in messages:
        for stage, queue in enumerate(queues):
            kind, other, size = queue[0] if queue else (None, 0, 0)
            if kind == "send" and queues[other][:1] == [("receive", stage, size)]:
                del queue[0], queues[other][0]
    return not any(queues)


def test_each_border_carries_one_tensor_each_way_in_1f1b_order():
    compiled = planned(hd.Mesh(pp=3), 5)
    messages = [x for x in compiled.collectives if x.bytes > 4]
    assert {(x.bytes, x.tensors) for x in messages} == {(2 * 3 * WIDTH * 4, 1)}

    def passes(stage):
        sent = [x for x in messages if x.stage == stage and x.kind == "send"]
        return "".join("F" if peer(x) > stage else "B" for x in sent)

    assert [*map(passes, range(3))] == ["FFFFF", "FFBFBFBFBB", "BBBBB"]
    assert drains_when_blocking(compiled.collectives, 3)
    assert "stage 2" in compiled.report
    assert compiled.svg.count("<svg") == 1


@pytest.mark.parametrize("recomputes", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_memory_follows_the_stages_in_flight_not_the_micro_batches(recomputes):
    function = partial(loss, block=hd.recompute(block) if recomputes else block)
    few, many = (planned(hd.Mesh(pp=3), count, function, 32).memory for count in (8, 24))
    for before, after in zip(few, many, strict=True):
        assert after.arena <= 1.1 * before.arena
    assert many[0].arena > many[2].arena


def test_accumulating_keeps_one_sum_of_the_gradients():
    w = hd.TensorSpec((256, 256), hd.float32)
    step = accumulate(partial(squares, hd), 16)
    (memory,) = step.compile(w, hd.TensorSpec((16, 256), hd.float32), target="cpu").memory
    assert memory.arena <= 2.1 * 256 * 256 * 4


def test_data_parallel_ranks_sum_each_gradient_once():
    def split_loss(xp, params, *batch):
        return loss(xp, params, *(hd.shard(x, "dp", None) for x in batch))

    compiled = planned(hd.Mesh(dp=2, pp=2), 4, split_loss)
    weights = sum(x.nbytes for x in leaves_of(language_model(2)))
    summed = sum(x.bytes for x in compiled.collectives if x.axes == ("dp",))
    assert weights <= summed < weights + 100


def test_tensor_parallel_stages_keep_megatrons_count():
    compiled = planned(hd.Mesh(pp=2, tp=2), 3)
    counts = Counter((x.stage, x.kind) for x in compiled.collectives if x.axes == ("tp",))
    assert counts == {(0, "all_reduce"): 6, (1, "all_reduce"): 6}


def test_the_axis_of_the_stages_splits_nothing():
    w = hd.shard(hd.TensorSpec((4, 4), hd.float32), mesh=hd.Mesh(pp=2), stage=("pp", 0))
    with pytest.raises(hd.CompileError, match="holds the stages of a pipeline"):
        hd.graph(lambda w, x: hd.shard(x, "pp", None) @ w).compile(w, specs(random(4, 4)))
