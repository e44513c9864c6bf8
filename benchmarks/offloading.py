"""Offloaded AdamW: the host's step, training on a GPU, and memory as a model grows."""

import contextlib
import functools
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from harness.machine import Machine, find_gpu, host_seconds
from harness.measure import Result, WrongResult, compare_times, cpu_threads, interleave

import heddle as hd

#: A layer of GPT-2, which has 7.1 million parameters.
LAYER = [(2304, 768), (2304,), (768, 768), (768,), (3072, 768), (3072,), (768, 3072), *[(768,)] * 5]
#: A Llama of 1.1 billion parameters.
LLAMA = {"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 22}
LLAMA |= {"num_attention_heads": 32, "num_key_value_heads": 4, "vocab_size": 32000}
TINY = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "vocab_size": 32}
TINY |= {"num_attention_heads": 1, "num_key_value_heads": 1}
BATCH = (8, 2048)


def parameters(machine: Machine, layers: int) -> list[torch.Tensor]:
    params = [machine.normal(*machine.sizes(*shape)) for shape in LAYER * layers]
    for param in params:
        param.grad = torch.randn_like(param)
    return params


def fused_adamw(masters: list[torch.Tensor]) -> torch.optim.Optimizer:
    return torch.optim.AdamW(masters, fused=True)


def deepspeed_adamw(masters: list[torch.Tensor]) -> torch.optim.Optimizer:
    from deepspeed.ops.adam import DeepSpeedCPUAdam

    return DeepSpeedCPUAdam(masters, weight_decay=1e-2)


def host_step_row(machine: Machine, peer: str, make: Callable, goal: float | None) -> Result:
    row = Result("Host AdamW step, 85 M bfloat16 parameters", peer, goal, "ms")
    params = parameters(machine, 12)
    # The peer is given float32 gradients, so it does not pay for widening them.
    masters, copies = [x.float() for x in params], [x.clone() for x in params]
    for master, param in zip(masters, params, strict=True):
        master.grad = param.grad.float()
    try:
        theirs = make(masters)
    except ImportError:
        return row.skipped("needs deepspeed")
    ours = hd.optim.AdamW(params, offload="host")

    def their_step() -> None:
        theirs.step()
        torch._foreach_copy_(copies, masters)

    timers = (functools.partial(host_seconds, step) for step in (ours.step, their_step))
    compare_times(row, *timers, machine.rounds // 2 + 1)
    for param, master in zip(params, masters, strict=True):
        if not torch.allclose(ours.state[param]["master"], master, rtol=1e-5, atol=1e-5):
            raise WrongResult(f"the weights differ from those of {peer}")
    return row


def status_megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def disk_rows(machine: Machine) -> Iterator[Result]:
    memory = Result("State on disk, 142 M parameters: host memory", "14 M", 0.9, "MB")
    speed = Result("State on disk, 142 M parameters: a step", "10 of 14 M", 0.8, "ms")
    hd.optim.AdamW(parameters(machine, 1)).step()  # The compiler's memory is not the optimizer's.
    with contextlib.ExitStack() as stack:
        timers, growths = [], []
        for layers in (20, 2):
            params = parameters(machine, layers)
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            before = status_megabytes("VmRSS")
            optimizer = hd.optim.AdamW(params, offload=folder)
            stack.callback(optimizer.close)
            timers.append(functools.partial(host_seconds, optimizer.step))
            timers[-1]()
            growths.append(max(status_megabytes("VmRSS") - before, 1e-3))
        large, small = interleave(*timers, rounds=machine.rounds // 4 + 1)
    yield memory.measured(*growths)
    yield speed.measured(1e3 * large, 1e4 * small)


def training_seconds(model: torch.nn.Module, ids: torch.Tensor, overlaps: bool, **options) -> float:
    """Of one step among several, so that each overlaps with the next."""
    optimizer = hd.optim.AdamW(model.parameters(), lr=1e-5, **options)
    settle = torch.cuda.synchronize if ids.is_cuda else lambda: None
    for steps in (4, 20) if ids.is_cuda else (1,):
        settle()
        start = time.perf_counter()
        with optimizer.overlap() if overlaps else contextlib.nullcontext():
            for _ in range(steps):
                (loss := model(ids, labels=ids).loss).backward()
                optimizer.step()
                optimizer.zero_grad()
        settle()
    seconds = (time.perf_counter() - start) / steps
    optimizer.close()
    if not loss.isfinite():
        raise WrongResult(f"the loss is {loss.item()}")
    return seconds


def training_rows(machine: Machine) -> Iterator[Result]:
    ways = {
        "": (False, hd.optim.Budget()),
        ", overlapped": (True, hd.optim.Budget(buffers=3 << 30)),
        ", half streamed": (True, hd.optim.Budget(streamed=6 << 30, buffers=2 << 30)),
    }
    rows = [Result(f"1B training, state on the host{way}", "resident", 0.75, "ms") for way in ways]
    if machine.lack:
        yield from (row.skipped(machine.lack) for row in rows)
        return
    import transformers

    settings = LLAMA | TINY if machine.is_dry else LLAMA
    with torch.device(machine.device):
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(use_cache=False, **settings))
        ids = torch.randint(settings["vocab_size"], machine.sizes(*BATCH))
    model.to(machine.dtype)
    resident = 1e3 * training_seconds(model, ids, False)
    for row, (overlaps, budget) in zip(rows, ways.values(), strict=True):
        seconds = training_seconds(model, ids, overlaps, offload="host", budget=budget)
        yield row.measured(1e3 * seconds, resident)


def device_memory_row(machine: Machine, layers: int) -> Result:
    work = f"Device memory of host state, {7.1 * layers:.0f} M parameters"
    row = Result(work, "as reported", 0.99, "MB")
    if machine.lack or machine.is_dry:
        return row.skipped(machine.lack or "needs a GPU")
    params = parameters(machine, layers)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    optimizer = hd.optim.AdamW(params, offload="host")
    for _ in range(3):
        optimizer.step()
    growth = torch.cuda.max_memory_allocated() - before
    return row.measured(growth / 1e6, optimizer.report.device_buffers / 1e6)


def run(is_dry: bool) -> Iterator[Result]:
    torch.set_num_threads(cpu_threads())
    host, gpu = Machine("cpu", torch.bfloat16, is_dry), find_gpu(is_dry)
    yield host_step_row(host, "PyTorch, fused", fused_adamw, 1.1)
    if not is_dry:  # DeepSpeed compiles its C++ when it is first used.
        yield host_step_row(host, "DeepSpeed", deepspeed_adamw, None)
    yield from training_rows(gpu)
    yield from (device_memory_row(gpu, layers) for layers in (14, 140))
    yield from disk_rows(host)
