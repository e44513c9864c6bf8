"""Whole models through `torch.compile`, against Inductor and against eager PyTorch."""

import copy
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import transformers
from harness.machine import Machine, device_seconds, find_gpu, host_seconds
from harness.measure import Result, WrongResult, compare_times, cpu_threads
from harness.race import check

RUNTIME = Path(__file__).resolve().parents[1] / "build/lib/libheddle_runtime.so"
RUNTIME_LIMIT_MB = 3

OPTIONS = {"heddle": {"fallback": False}, "inductor": None}
TINY = {"hidden_size": 16, "num_attention_heads": 1, "vocab_size": 32, "num_hidden_layers": 1}
TINY |= {"bos_token_id": 0, "eos_token_id": 0}
# The class, its configuration, and the shape of a batch.
MODELS = {
    "GPT-2": ("GPT2LMHeadModel", {"attn_pdrop": 0, "resid_pdrop": 0, "embd_pdrop": 0}, (8, 1024)),
    "Llama": (
        "LlamaForCausalLM",
        {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 4}
        | {"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 32000},
        (2, 2048),
    ),
}


def build(name: str, machine: Machine, **changes: int) -> torch.nn.Module:
    kind, settings, _ = MODELS[name]
    if machine.is_dry:
        settings = settings | TINY | {"intermediate_size": 16, "num_key_value_heads": 1}
    model_class = getattr(transformers, kind)
    torch.manual_seed(0)
    with torch.device(machine.device):
        model = model_class(model_class.config_class(use_cache=False, **settings | changes))
    return model.to(machine.dtype)


def tokens(model: torch.nn.Module, machine: Machine, *shape: int) -> torch.Tensor:
    return torch.randint(model.config.vocab_size, machine.sizes(*shape), device=machine.device)


def training_step(model: torch.nn.Module, backend: str, ids: torch.Tensor) -> Callable[[], None]:
    compiled = torch.compile(model, backend=backend, options=OPTIONS.get(backend), dynamic=False)

    def step() -> None:
        model.zero_grad()
        compiled(ids, labels=ids).loss.backward()

    return step


def peak_gigabytes(model: torch.nn.Module, step: Callable[[], None]) -> float:
    model.zero_grad()
    torch.cuda.reset_peak_memory_stats()
    step()
    return torch.cuda.max_memory_allocated() / 1e9


def check_gradients(model: torch.nn.Module, step: Callable[[], None], ids: torch.Tensor) -> None:
    exact = copy.deepcopy(model).float()
    exact(ids, labels=ids).loss.backward()
    step()
    pairs = list(zip(model.parameters(), exact.parameters(), strict=True))
    error = sum((ours.grad - theirs.grad).square().sum() for ours, theirs in pairs)
    if not (share := (error / sum(x.grad.square().sum() for _, x in pairs)).sqrt()) < 0.05:
        raise WrongResult(f"the gradients are off by {share:.2%}")


def training_rows(name: str, machine: Machine) -> Iterator[Result]:
    work = f"{name} {'x'.join(map(str, MODELS[name][2]))}"
    speed = Result(f"{work}, forward and backward", "Inductor", 1.05, "ms")
    memory = Result(f"{work}, peak memory", "Inductor", 1 / 1.1, "GB")
    if machine.lack:
        yield from (row.skipped(machine.lack) for row in (speed, memory))
        return
    torch.compiler.reset()
    model = build(name, machine)
    ids = tokens(model, machine, *MODELS[name][2])
    ours = training_step(model, "heddle", ids)
    theirs = training_step(model, "eager" if machine.is_dry else "inductor", ids)
    check_gradients(model, ours, ids)
    seconds = host_seconds if machine.is_dry else device_seconds
    timers = (functools.partial(seconds, step) for step in (ours, theirs))
    yield compare_times(speed, *timers, machine.rounds)
    if machine.is_dry:
        yield memory.skipped("needs a GPU")
        return
    yield memory.measured(peak_gigabytes(model, ours), peak_gigabytes(model, theirs))


def inference_row(machine: Machine, length: int) -> Result:
    torch.compiler.reset()
    model = build("GPT-2", machine).eval()
    ids = tokens(model, machine, 1, length)
    ours = torch.compile(model, backend="heddle", options=OPTIONS["heddle"])
    with torch.no_grad():
        check("Heddle", ours(ids).logits, model(ids).logits, 1e-4)
        timers = (machine.timer(each, [(ids,)], use_graph=False) for each in (ours, model))
        row = Result(f"CPU GPT-2 inference, {length} tokens", "eager PyTorch", 0.9, "ms")
        return compare_times(row, *timers, min(machine.rounds, 7))


def compile_seconds(name: str, backend: str, layers: int) -> float:
    """The first step less a later one. Without a GPU, it is on a short batch in float32."""
    machine, shape = find_gpu(is_dry=False), MODELS[name][2]
    if machine.lack:
        machine, shape = Machine("cpu", torch.float32), (2, 32)
    model = build(name, machine, num_hidden_layers=layers)
    step = training_step(model, backend, tokens(model, machine, *shape))
    times = []
    for _ in range(3):
        start = time.perf_counter()
        step()
        if machine.device != "cpu":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return times[0] - min(times[1:])


def cold_compile_seconds(name: str, backend: str, layers: int) -> float:
    """In a new process, with empty caches."""
    with tempfile.TemporaryDirectory() as cache:
        folders = ("HEDDLE_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TMPDIR")
        command = [sys.executable, __file__, name, backend, str(layers)]
        environment = os.environ | dict.fromkeys(folders, cache)
        out = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    return float(out.split()[-1])


def compile_rows(is_dry: bool) -> Iterator[Result]:
    place = "" if not find_gpu(is_dry=False).lack else "CPU "
    # The work, its peer and goal, and the model, back end and layers of each side.
    rows = [
        (f"{name}, cold compile", "Inductor", 3, (name, "heddle", n), (name, "inductor", n))
        for name, n in (("GPT-2", 12), ("Llama", 4))
    ]
    deep, shallow = ("GPT-2", "heddle", 20), ("GPT-2", "heddle", 2)
    rows.append(("GPT-2, cold compile of 20 layers", "2 layers", 0.1, deep, shallow))
    for work, peer, goal, ours, theirs in rows:
        row = Result(place + work, peer, goal, "s")
        if is_dry:
            yield row.skipped("left out of a dry run")
            continue
        yield row.measured(cold_compile_seconds(*ours), cold_compile_seconds(*theirs))


def runtime_row() -> Result:
    row = Result("Runtime library", "limit", 1, "MB")
    if not RUNTIME.exists():
        return row.skipped("run `make`")
    return row.measured(RUNTIME.stat().st_size / 1e6, RUNTIME_LIMIT_MB)


def run(is_dry: bool) -> Iterator[Result]:
    torch.set_num_threads(cpu_threads())
    for name in ["GPT-2"] if is_dry else MODELS:
        yield from training_rows(name, find_gpu(is_dry))
    for length in [128] if is_dry else [1, 128, 1024]:
        yield inference_row(Machine("cpu", torch.float32, is_dry), length)
    yield from compile_rows(is_dry)
    yield runtime_row()


if __name__ == "__main__":
    print(compile_seconds(sys.argv[1], sys.argv[2], int(sys.argv[3])))
