"""How long training stops for a background save, against saves that block."""

import itertools
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from harness.measure import Result, WrongResult, interleave

import heddle as hd

# /tmp may be memory, where a blocking save has no disk to wait for.
DISK = Path(__file__).resolve().parents[1] / "build"


def training_state(layers: int, width: int) -> dict[str, object]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, device=device)
    model = torch.nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
    optimizer = torch.optim.AdamW(model.parameters())
    for parameter in model.parameters():
        parameter.grad = torch.randn_like(parameter)
    optimizer.step()
    optimizer.zero_grad()
    return {"model": model, "optimizer": optimizer}


def run(is_dry: bool) -> Iterator[Result]:
    state = training_state(*((1, 16) if is_dry else (12, 768)))
    parameters, steps = list(state["model"].parameters()), itertools.count()
    DISK.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=DISK) as folder,
        hd.checkpoint.Manager(folder, None) as saves,
    ):

        def ours(wait: bool) -> float:
            step, expected = next(steps), parameters[-1].detach().clone()
            start = time.perf_counter()
            saves.save(step, state, wait=wait)
            elapsed = time.perf_counter() - start
            parameters[-1].data += 1
            saves.wait()
            name, loaded = list(state["model"].state_dict())[-1], torch.empty_like(expected)
            hd.checkpoint.load(saves.path(step), {"model": {name: loaded}}, strict=False)
            if not torch.equal(loaded, expected):
                raise WrongResult("the checkpoint is not the state at the time of the call")
            shutil.rmtree(saves.path(step))
            return elapsed

        def theirs() -> float:
            start = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):
                dcp.save(state, checkpoint_id=Path(folder, "theirs"), no_dist=True)
            elapsed = time.perf_counter() - start
            shutil.rmtree(Path(folder, "theirs"))
            return elapsed

        timers = (lambda: ours(False)), (lambda: ours(True)), theirs
        pause, *blocking = interleave(*timers, rounds=1 if is_dry else 5)
    work = f"Pause for a background save of {sum(3 * p.nbytes for p in parameters) / 1e9:.1f} GB"
    for peer, seconds in zip(("Heddle's blocking save", "dcp.save"), blocking, strict=True):
        yield Result(work, peer, 5, "ms").measured(1e3 * pause, 1e3 * seconds)
