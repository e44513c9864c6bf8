"""What every rank checks of meshes, placements and `shard_map`, without a framework."""

import json
import os

import numpy as np
import pytest
from support import whole

import heddle as hd
from heddle._distributed import transports

RANK, SIZE, _ = transports.launched()
LINE = hd.Mesh(tp=SIZE)
GRID = hd.Mesh(dp=2, tp=SIZE // 2) if SIZE % 2 == 0 else hd.Mesh(dp=1, tp=SIZE)


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def chunks(x, count, axis=0):
    size = -(-x.shape[axis] // count)
    return np.split(x, [size * i for i in range(1, count)], axis)


def assert_close(got, wanted):
    assert whole(got).shape == np.shape(wanted)
    np.testing.assert_allclose(whole(got), wanted, rtol=1e-4, atol=1e-5)


def check_ranks_are_in_row_major_order():
    assert GRID.rank() == RANK
    assert (GRID.rank("dp"), GRID.rank("tp")) == divmod(RANK, GRID.size("tp"))
    assert GRID.all_gather_object({"é": RANK}) == [{"é": rank} for rank in range(SIZE)]
    GRID.barrier()
    with pytest.raises(hd.LaunchError, match=f"{SIZE + 1}"):
        hd.Mesh(tp=SIZE + 1).rank()


def check_each_rank_keeps_its_chunk():
    for rows in (0, 1, 5, 12):
        x = random(rows, 7)
        cut = hd.shard(x, ("tp", "dp"), None, mesh=GRID)
        own = chunks(chunks(x, GRID.size("tp"))[GRID.rank("tp")], GRID.size("dp"))[GRID.rank("dp")]
        np.testing.assert_array_equal(cut.local, own, strict=True)
        np.testing.assert_array_equal(cut.full(), x, strict=True)
        assert hd.Sharded.from_local(own, GRID, ("tp", "dp"), None).shape == x.shape
        further = hd.shard(hd.shard(x, "tp", None, mesh=GRID), ("tp", "dp"), None)
        np.testing.assert_array_equal(further.local, own, strict=True)


def check_parts_cut_each_half():
    x = np.arange(2 * 5 * 3 * 2).reshape(2, 30)
    cut = hd.shard(hd.asarray(x), None, hd.Parts(2, (5, "tp"), 3), mesh=LINE)
    own = chunks(x.reshape(2, 2, 5, 3), SIZE, 2)[RANK]
    np.testing.assert_array_equal(cut.local.numpy(), own.reshape(2, own.size // 2))
    np.testing.assert_array_equal(cut.full().numpy(), x)
    for (row, column), (_, at), (rows, columns) in cut.boxes():
        block = cut.local.numpy()[:, at : at + columns]
        np.testing.assert_array_equal(block, x[row : row + rows, column : column + columns])


def check_a_stage_is_held_by_its_ranks_alone():
    x = random(5, 3)
    held = hd.shard(x, "dp", None, mesh=GRID, stage=("tp", GRID.size("tp") - 1))
    assert (held.local is None) == (GRID.rank("tp") != GRID.size("tp") - 1)
    np.testing.assert_array_equal(held.full(), x)
    np.testing.assert_array_equal(hd.shard(held, stage=("tp", 0)).full(), x)


def check_packed_arrays_are_cut_between_bytes():
    codes = np.random.default_rng(0).integers(-4, 4, (2, 40), np.int8)
    packed = hd.asarray(codes, hd.int3, packed=True)
    cut = hd.shard(packed, None, hd.Parts((5, "tp"), 8), mesh=LINE)
    own = chunks(codes.reshape(2, 5, 8), SIZE, 1)[RANK]
    np.testing.assert_array_equal(cut.local.numpy(), own.reshape(2, own.size // 2))
    np.testing.assert_array_equal(cut.full().numpy(), codes)


def check_parts_that_make_no_tensor_fail_on_all_ranks():
    with pytest.raises(hd.LaunchError, match="ceil"):
        hd.Sharded.from_local(np.zeros(1 + 3 * RANK), LINE, "tp")
    with pytest.raises(hd.LaunchError, match="differ in dtype"):
        hd.Sharded.from_local(np.zeros(2, np.int8 if RANK else np.int16), LINE, "tp")


def check_training_updates_shards_in_place():
    def loss(params, x):
        return hd.sum((hd.maximum(x @ params["up"], 0) @ params["down"]) ** 2)

    @hd.graph
    def step(params, x, rate):
        value, gradients = hd.value_and_grad(loss)(params, hd.shard(x, "dp", None))
        for name in params:
            params[name] -= rate * gradients[name]
        return value, gradients["down"]

    x, up, down = random(5, 4), random(4, 7), random(7, 3)
    params = {
        "up": hd.shard(up, None, "tp", mesh=GRID),
        "down": hd.shard(down, "tp", None, mesh=GRID),
    }
    for rate in (0.001, 0.002):
        value, gradient = step(params, x, rate)
        hidden = np.maximum(x @ up, 0)
        out = hidden @ down
        assert_close(value, np.sum(out**2))
        assert_close(gradient, hidden.T @ (2 * out))
        assert (
            gradient.placement == ("tp", None)
            if GRID.size("tp") > 1
            else type(gradient) is np.ndarray
        )
        up, down = (
            up - rate * x.T @ (2 * out @ down.T * (hidden > 0)),
            down - rate * whole(gradient),
        )
    assert_close(params["up"], up)
    assert_close(params["down"], down)


def check_captured_shards_are_read_at_each_call():
    values, x = random(5, 3), random(2, 3)
    w = hd.shard(values, "tp", None, mesh=LINE)
    product = hd.graph(lambda x: x @ w.T)
    assert_close(product(x), x @ values.T)
    w.local[...] *= 2
    assert_close(product(x), x @ values.T * 2)


def check_resharding():
    x = random(5, 7)
    moved = hd.shard(hd.shard(x, "tp", None, mesh=LINE), None, "tp")
    np.testing.assert_array_equal(moved.local, chunks(x, SIZE, 1)[RANK], strict=True)


@hd.kernel
def scale_rows(x, w, out):
    row = hd.block_id(0)
    out[row].store(0, x[row].load(0, 8) * w.load(0, 8))


@hd.custom_vjp
def scaled(x, w):
    out = hd.empty_like(x)
    scale_rows[x.shape[0]](x, w, out)
    return out


scaled.defvjp(
    lambda x, w: (scaled(x, w), (x, w)),
    lambda kept, g: (scaled(g, kept[1]), hd.sum(g * kept[0], 0)),
)


def check_gradients_pass_through_a_kernel_on_uneven_shards():
    def loss(x, w):
        local = hd.shard_map(lambda x: hd.ops.softmax(scaled(x, w)), ("tp", None), ("tp", None))
        return hd.sum(local(x) * weights)

    x, w, weights = random(SIZE + 1, 6), random(6), random(SIZE + 1, 6, seed=1)
    value, (dx, dw) = hd.value_and_grad(loss, (0, 1), mesh=LINE)(x, w)
    soft = np.exp(x * w) / np.exp(x * w).sum(1, keepdims=True)
    inner = soft * (weights - (soft * weights).sum(1, keepdims=True))
    assert_close(value, np.sum(soft * weights))
    assert_close(dx, inner * w)
    assert_close(dw, np.sum(inner * x, 0))


def check_a_kernel_writes_its_argument():
    x, w = random(5, 6), random(6)
    out = hd.shard(np.zeros_like(x), "tp", None, mesh=LINE)
    rows = ("tp", None)
    hd.shard_map(lambda x, w, out: scale_rows[x.shape[0]](x, w, out), (rows, None, rows), None)(
        x, w, out
    )
    assert_close(out, x * w)


def check_a_quantized_weight_is_cut_for_local_code():
    x, w = random(3, 64 * SIZE), hd.quantize(random(5, 64 * SIZE), hd.int4, group=32)
    columns = (None, "tp")
    product = hd.shard_map(hd.ops.linear, (columns, columns), hd.Sum("tp"), mesh=GRID)
    np.testing.assert_allclose(whole(product(x, w)), x @ np.asarray(w.dequantize()).T, atol=1e-3)


def check_collectives():
    def local(x, uneven):
        own = x[0]
        return {
            "sum": hd.all_reduce(own, "tp"),
            "mean": hd.all_reduce(own, "tp", "mean"),
            "max": hd.all_reduce(own, "tp", "max"),
            "stacked": hd.all_gather(own, "tp"),
            "gathered": hd.all_gather(uneven, "tp", 0),
            "scattered": hd.reduce_scatter(own, "tp", 1),
            "exchanged": hd.all_to_all(uneven, "tp", 1, 0),
            "shifted": hd.permute(x, "tp", 1) + hd.coordinate("tp"),
            "sent": hd.permute(x, "tp", [SIZE - 1, *[None] * (SIZE - 1)]),
            "added": own,
        }

    specs = dict.fromkeys(["sum", "mean", "max", "stacked", "gathered"])
    specs |= dict.fromkeys(["scattered", "exchanged"], (None, "tp"))
    specs |= {"shifted": "tp", "sent": "tp", "added": hd.Sum("tp")}
    x, uneven = random(SIZE, 2, 5), random(SIZE + 1, 7)
    x[-1, 0, 0] = np.nan
    got = hd.shard_map(local, ("tp", "tp"), specs, mesh=LINE)(x, uneven)
    for name in ("sum", "scattered", "added"):
        assert_close(got[name], x.sum(0))
    assert_close(got["mean"], x.mean(0))
    assert_close(got["max"], x.max(0))
    assert_close(got["stacked"], x)
    assert_close(got["gathered"], uneven)
    assert_close(got["exchanged"], uneven)
    assert_close(got["shifted"], np.roll(x, 1, 0) + np.arange(SIZE)[:, None, None])
    assert_close(got["sent"], np.concatenate([np.zeros_like(x[1:]), x[:1]]))


def check_gradients_pass_through_collectives():
    def local(x, rows):
        largest = hd.all_reduce(hd.max(rows, 0), "tp", "max")
        own = hd.permute(x[0], "tp") * hd.all_reduce(x[0], "tp")
        turned = hd.all_to_all(rows, "tp", 1, 0) * hd.reduce_scatter(own, "tp", 1)
        return largest * hd.all_gather(rows, "tp", 0), turned

    def loss(x, rows):
        first, second = hd.shard_map(local, ("tp", "tp"), (None, (None, "tp")))(x, rows)
        return hd.sum(hd.sin(first)) + hd.sum(hd.sin(second))

    def reference(x, rows):
        second = rows * (np.roll(x, 1, 0) * x.sum(0)).sum(0)
        return np.sin(rows.max(0) * rows).sum() + np.sin(second).sum()

    given = random(SIZE, SIZE + 1, 5).astype(np.float64), random(SIZE + 1, 5).astype(np.float64)
    value, gradients = hd.value_and_grad(loss, (0, 1), mesh=LINE)(*given)
    assert_close(value, reference(*given))
    for x, gradient in zip(given, gradients, strict=True):
        slopes = np.empty_like(x)
        for at in np.ndindex(x.shape):
            x[at] += 1e-6
            above = reference(*given)
            x[at] -= 2e-6
            slopes[at] = (above - reference(*given)) / 2e-6
            x[at] += 1e-6
        assert_close(gradient, slopes)


def check_a_saved_graph_runs_and_is_traced_on_all_ranks(folder):
    x, first, second = random(3, 4), random(4, 5), random(5, 2)
    w, kept = hd.shard(first, None, "tp", mesh=LINE), hd.shard(second, "tp", None, mesh=LINE)
    compiled = hd.graph(lambda x, w: (x @ w, x @ w @ kept)).compile(x, w, target="cpu")
    compiled.save(folder / f"é {RANK}.heddle")
    LINE.barrier()
    for function in (compiled, hd.load(folder / "é 0.heddle")):
        hidden, out = function(x, w)
        assert hidden.placement == (None, "tp")
        assert_close(hidden, x @ first)
        assert_close(out, x @ first @ second)
        with pytest.raises(hd.LaunchError, match=r"'w' must be placed as \(None, 'tp'\)"):
            function(x, w.local)
        function.trace(folder / f"{RANK}.json", x, w)
        events = json.loads((folder / f"{RANK}.json").read_text())["traceEvents"]
        assert len({event["pid"] for event in events if event["ph"] == "X"}) == SIZE


def check_an_error_on_one_rank_reaches_the_others():
    @hd.graph(mesh=LINE)
    def total(x):
        if x.ndim != 1:
            raise ValueError("not a vector")
        return hd.sum(hd.shard(x, "tp"))

    assert total(np.ones(6, np.float32)) == 6
    with pytest.raises(ValueError if RANK == 1 else hd.LaunchError, match="not a vector"):
        total(np.ones((6, 1) if RANK == 1 else 6, np.float32))
    with pytest.raises(hd.LaunchError, match=r"\b7\b"):
        total(np.ones(7 if RANK == 1 else 6, np.float32))
    assert total(np.ones(6, np.float32)) == 6


def biased_kernel():
    """Each rank would choose its own number, as the others take longer."""

    @hd.autotune({"CHOICE": list(range(SIZE))})
    def count(out, favourite, CHOICE: hd.Const):
        total = hd.zeros(8, hd.float32)
        for _ in range(1 if favourite == CHOICE else 20_000):
            total = hd.sin(total + 1)
        out.store(0, total)

    return count


def check_ranks_that_tune_agree(folder):
    usual = os.environ.get("HEDDLE_CACHE_DIR", "")
    try:
        for length, cache in ((8, "shared"), (32, f"own {RANK}")):
            os.environ["HEDDLE_CACHE_DIR"] = str(folder / cache)
            kernel = biased_kernel()
            LINE.barrier()
            kernel[1](np.zeros(length, np.float32), RANK)
            assert LINE.all_gather_object(kernel.config) == [kernel.config] * SIZE
        if RANK == 1:
            kernel[1](np.zeros(128, np.float32), RANK)
            assert kernel.config == {"CHOICE": 1}
    finally:
        os.environ["HEDDLE_CACHE_DIR"] = usual


def check_shards_live_in_other_memories(folder):
    @hd.graph
    def decay(state, x):
        state[...] = 0.5 * state + x
        return hd.sum(state)

    x = random(SIZE + 1, 3)
    state = hd.shard(x, "tp", None, mesh=LINE, memory=folder)
    assert_close(decay(state, x), 1.5 * x.sum())
    assert_close(state, 1.5 * x)
