"""Checks of hd.checkpoint on several ranks."""

import errno
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
import ranks
import torch
from resuming_support import Training, same

import heddle as hd
from heddle._distributed import transports

WORLD = transports.world()
RANK, SIZE = WORLD.rank, WORLD.size
MESH = hd.Mesh(tp=SIZE)
WHOLE = np.arange(10 * 7, dtype=np.float32).reshape(10, 7)


def on_first(work):
    if RANK == 0:
        work()
    WORLD.barrier()


def check_a_fused_weight_loads_on_one_rank_as_gate_then_up(folder):
    gate, up = WHOLE[:5], WHOLE[5:]
    local = torch.cat([torch.tensor(x).chunk(SIZE)[RANK] for x in (gate, up)]) if RANK < 3 else None
    local = np.empty((0, 7), np.float32) if local is None else local.numpy()
    fused = hd.Sharded.from_local(local, MESH, hd.Parts(2, (5, "tp")), None, shape=(10, 7))
    hd.checkpoint.save(folder / "x", {"gate_up": fused})
    one = hd.checkpoint.load(folder / "x", {"gate_up": np.zeros_like(WHOLE)}, alone=True)
    assert same(one["gate_up"], np.concatenate([gate, up]))


def check_each_placement_loads_as_every_other(folder):
    grid = hd.Mesh(dp=2, tp=SIZE // 2) if SIZE % 2 == 0 else hd.Mesh(dp=1, tp=SIZE)
    placements = [
        lambda x: x.copy(),
        lambda x: hd.shard(x, "tp", None, mesh=MESH),
        lambda x: hd.shard(torch.tensor(x), None, "tp", mesh=MESH, memory="host"),
        lambda x: hd.shard(x, hd.Parts(5, (2, "tp")), None, mesh=MESH),
        lambda x: hd.shard(x, hd.Parts((1, "tp"), 10), None, mesh=MESH),
        lambda x: hd.shard(x, "dp", "tp", mesh=grid, memory=folder / "disk"),
        lambda x: hd.shard(x, None, ("tp", "dp"), mesh=grid),
        lambda x: hd.shard(x, "tp", None, mesh=grid, stage=("dp", grid.size("dp") - 1)),
    ]
    hd.checkpoint.save(folder / "x", {"xs": [f(WHOLE + i) for i, f in enumerate(placements)]})
    written = sum(file.stat().st_size for file in (folder / "x").glob("*.safetensors"))
    assert written < WHOLE.nbytes * len(placements) + 2000 * SIZE
    assert same(
        list(map(np.asarray, hd.checkpoint.load(folder / "x")["xs"])), [WHOLE + i for i in range(8)]
    )
    for place in placements:
        xs = [place(np.zeros_like(WHOLE)) for _ in placements]
        hd.checkpoint.load(folder / "x", {"xs": list(xs)})
        for i, x in enumerate(xs):
            loaded, expected = (getattr(each, "local", each) for each in (x, place(WHOLE + i)))
            assert same(loaded, expected)


def check_a_quantized_weight_changes_its_split(folder):
    dense = np.random.default_rng(0).normal(size=(6, 96)).astype(np.float32)
    whole, other = (hd.quantize(x, hd.int3, group=32) for x in (dense, -dense * 2))
    hd.checkpoint.save(
        folder / "x", {"w": hd.shard(whole, None, hd.Parts((3, "tp"), 32), mesh=MESH)}
    )
    loaded = hd.checkpoint.load(folder / "x")["w"]
    assert same(
        [loaded.codes.numpy(), np.asarray(loaded.scales)], [whole.codes.numpy(), whole.scales]
    )
    rows, expected = (hd.shard(w, "tp", None, mesh=MESH) for w in (other, whole))
    hd.checkpoint.load(folder / "x", {"w": rows})
    assert same(rows.codes.local.numpy(), expected.codes.local.numpy())


def check_dtensors_and_a_fresh_optimizer(folder):
    if WORLD.transport != "torch":
        raise ranks.Skip("DTensor needs a torch.distributed group")
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

    mesh = init_device_mesh("cpu", (SIZE,))

    def start(values, dim, kind):
        def place(x):
            x = torch.tensor(x)
            return x if dim is None else distribute_tensor(x, mesh, [Shard(dim)])

        w = torch.nn.Parameter(place(values[:2]))
        w.grad = place(np.sin(WHOLE[:2]))
        return {"w": w, "optimizer": kind([w], 0.1)}

    reference, first = (start(WHOLE, dim, torch.optim.AdamW) for dim in (None, 0))
    for state in (reference, reference, first):
        state["optimizer"].step()
    hd.checkpoint.save(folder / "x", first)
    for kind in (torch.optim.AdamW, hd.optim.AdamW):
        second = hd.checkpoint.load(folder / "x", start(WHOLE * 0, 1, kind))
        second["optimizer"].step()
        torch.testing.assert_close(second["w"].full_tensor(), reference["w"].data)


def check_strided_dtensors(folder):
    if WORLD.transport != "torch" or SIZE % 2:
        raise ranks.Skip("needs an even number of ranks in a torch.distributed group")
    from torch.distributed.tensor import DTensor
    from torch.distributed.tensor.placement_types import _StridedShard

    grid, whole = hd.Mesh(dp=SIZE // 2, tp=2), torch.arange(4.0 * SIZE)
    hd.checkpoint.save(folder / "x", {"x": hd.shard(whole, ("tp", "dp"), mesh=grid).to_dtensor()})
    assert same(hd.checkpoint.load(folder / "x")["x"], whole)
    placements = [_StridedShard(0, split_factor=2)]
    scattered = DTensor.from_local(torch.zeros(4), MESH.to_device_mesh(), placements)
    with pytest.raises(ValueError, match="'x': it has parts that are not the blocks of"):
        hd.checkpoint.load(folder / "x", {"x": scattered})


def check_fsdp_resumes_as_ddp(folder):
    if WORLD.transport != "torch":
        raise ranks.Skip("FSDP needs a torch.distributed group")
    from torch.distributed.fsdp import fully_shard

    def start(seed, wrap):
        torch.manual_seed(seed)
        model = wrap(torch.nn.Sequential(torch.nn.Linear(7, 5), torch.nn.Linear(5, 1)))
        return {"model": model, "optimizer": torch.optim.AdamW(model.parameters(), 0.1)}

    def step(state):
        state["optimizer"].zero_grad()
        loss = state["model"](torch.tensor(WHOLE).sin()).square().mean()
        loss.backward()
        state["optimizer"].step()
        return loss.item()

    first = start(0, fully_shard)
    step(first)
    hd.checkpoint.save(folder / "x", first)
    expected = [step(first) for _ in range(3)]
    for wrap in (fully_shard, torch.nn.parallel.DistributedDataParallel):
        second = hd.checkpoint.load(folder / "x", start(1, wrap))
        assert [step(second) for _ in range(3)] == pytest.approx(expected, rel=1e-4)


def check_stages_with_their_own_modules_and_optimizers(folder):
    def start(layers, steps):
        model = torch.nn.ModuleDict({str(i): torch.nn.Linear(2, 2, False) for i in layers})
        optimizer = torch.optim.AdamW(model.parameters())
        for i, layer in model.items():
            layer.weight.data.fill_(int(i) * steps)
            layer.weight.grad = torch.full((2, 2), int(i) + 1.0)
        for _ in range(steps):
            optimizer.step()
        return {"model": model, "optimizer": optimizer}

    hd.checkpoint.save(folder / "x", start([RANK], 2))
    for layers, alone in ((range(SIZE), True), ([SIZE - 1 - RANK], False)):
        state = hd.checkpoint.load(folder / "x", start(layers, 0), alone=alone)
        for key, expected in start(layers, 2).items():
            assert same(state[key].state_dict(), expected.state_dict())
    with pytest.raises(hd.FileError, match="the state has no place for 'model/1"):
        hd.checkpoint.load(folder / "x", start([0], 0))


def check_each_rank_resumes_its_own_run(folder):
    def state(training):
        return {"all": hd.checkpoint.PerRank(training.state)}

    with hd.checkpoint.Manager(folder) as saves:
        first = Training(RANK)
        first.run(2)
        saves.save(2, state(first))
        # Collectives go on while the files are written.
        assert MESH.all_gather_object(RANK) == list(range(SIZE))
        first.run(2)
        second = Training(99)
        saves.restore(state(second))
        second.run(2)
    assert same(second.results(), first.results())
    with pytest.raises(hd.FileError, match=f"'all' has a value for each of {SIZE} ranks"):
        hd.checkpoint.load(folder, state(second), alone=True)


def check_generators_on_another_number_of_ranks(folder):
    make = np.random.default_rng
    on_first(lambda: hd.checkpoint.save(folder / "one", {"data": make(5)}, alone=True))
    assert hd.checkpoint.load(folder / "one", {"data": make()})["data"].random() == make(5).random()
    hd.checkpoint.save(folder / "all", {"data": make(RANK)})
    loaded = hd.checkpoint.load(folder / "all", {"data": make()}, alone=True)
    assert loaded["data"].random() == make(0).random()


def check_ranks_that_disagree(folder):
    with hd.checkpoint.Manager(folder) as saves:
        for step, x, message in (
            (RANK, 0, "rank 0 saves step-00000000, but rank 1 saves step-00000001"),
            (0, np.ones(RANK + 1), r"'x' is float64 of shape \(1,\) on rank 0, but .* on rank 1"),
            (0, [np.ones(1)] * (RANK + 1), "lists of different lengths, as 'x'"),
            (0, print if RANK == 1 else 0, "cannot save 'x'"),
        ):
            with pytest.raises((hd.FileError, TypeError), match=message):
                saves.save(step, {"x": x}, wait=True)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            saves.save(0, {"x": np.full(9, RANK), "position": RANK}, wait=True)
        assert [str(each.message).split()[0] for each in caught] == ["'x'", "'position'"]
        saves.save(1, {"position": 0})
        with pytest.raises(hd.FileError, match="another rank is loading another checkpoint"):
            saves.restore({"position": 0}, step=min(RANK, 1))


def check_an_error_on_one_rank_reaches_all(folder):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    x = hd.shard(WHOLE.copy(), "tp", None, mesh=MESH)
    with hd.checkpoint.Manager(folder, keep=1) as saves:
        saves.save(1, {"x": x}, wait=True)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(hd.FileError, match="No space"):
            if RANK == 1:
                patch.setattr(os, "fsync", fail)
            saves.save(2, {"x": x})
            saves.wait()
        assert (saves.steps, saves.latest) == ([1], 1)
        # Only rank 1 needs this file.
        on_first(lambda: (saves.path(1) / "rank-00001-00000.safetensors").write_bytes(b"?"))
        x.local[...] = -1
        with pytest.raises(hd.FileError, match=r"00001-00000\.safetensors: it is damaged"):
            saves.restore({"x": x})
        assert (x.local == -1).all()


def check_writers_that_do_not_see_each_other(folder):
    """As on a network file system, which remembers that a file was missing."""
    exists = Path.exists
    with hd.checkpoint.Manager(folder) as saves, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "exists", lambda path: "receipt" not in path.name and exists(path))
        saves.save(1, {"x": hd.shard(WHOLE, "tp", None, mesh=MESH)}, wait=True)
    assert same(np.asarray(hd.checkpoint.load(folder)["x"]), WHOLE)


def check_tensors_on_disk_that_differ(folder):
    x = np.memmap(folder / f"rank {RANK}", np.float32, "w+", shape=9)
    x[:] = RANK
    with pytest.warns(UserWarning, match="'x' differs among the ranks"):
        hd.checkpoint.save(folder / "x", {"x": x})


def _small_run(seed, wrap, optimize):
    torch.manual_seed(seed)
    model = wrap(torch.nn.Sequential(torch.nn.Linear(7, 5), torch.nn.Linear(5, 1)))
    optimizer = optimize(model.parameters())
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    def step():
        optimizer.zero_grad()
        loss = model(torch.tensor(WHOLE).sin()).square().mean()
        loss.backward()
        optimizer.step()
        scheduler.step()
        return loss.item()

    return {"model": model, "optimizer": optimizer, "scheduler": scheduler}, step


def check_zero_redundancy_resumes_with_and_without_it(folder):
    if WORLD.transport != "torch":
        raise ranks.Skip("ZeroRedundancyOptimizer needs a torch.distributed group")
    from torch.distributed.optim import ZeroRedundancyOptimizer

    MESH.to_device_mesh()  # It starts the default group.

    def zero(kind, **options):
        return lambda params: ZeroRedundancyOptimizer(params, kind, lr=0.1, **options)

    kinds = (
        zero(hd.optim.AdamW, offload=folder / "disk"),
        zero(torch.optim.AdamW),
        torch.optim.AdamW,
    )
    state, step = _small_run(0, lambda model: model, kinds[1])
    step()
    hd.checkpoint.save(folder / "0", state)
    expected = [step() for _ in range(2 * len(kinds))]
    for i, optimize in enumerate(kinds):
        state, step = _small_run(1, lambda model: model, optimize)
        hd.checkpoint.load(folder / str(i), state)
        assert [step(), step()] == pytest.approx(expected[2 * i : 2 * i + 2], rel=1e-4)
        hd.checkpoint.save(folder / str(i + 1), state)


def check_the_first_fsdp_needs_per_rank(folder):
    if WORLD.transport != "torch":
        raise ranks.Skip("FSDP needs a torch.distributed group")
    from torch.distributed.fsdp import FullyShardedDataParallel

    MESH.to_device_mesh()  # It starts the default group.

    def wrap(model):
        return FullyShardedDataParallel(model, device_id=torch.device("cpu"))

    def per_rank(state):
        return state | {"optimizer": hd.checkpoint.PerRank(state["optimizer"])}

    (first, step), (second, resumed) = (_small_run(i, wrap, torch.optim.AdamW) for i in (0, 1))
    step()
    with pytest.raises(ValueError, match=r"'optimizer'.*wrap it in hd\.checkpoint\.PerRank"):
        hd.checkpoint.save(folder / "x", first)
    hd.checkpoint.save(folder / "x", per_rank(first))
    hd.checkpoint.load(folder / "x", per_rank(second))
    assert [resumed() for _ in range(3)] == [step() for _ in range(3)]
