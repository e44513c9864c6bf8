"""The host's time for one launch of a compiled kernel, against Triton."""

import time
from collections.abc import Callable, Iterator

import torch
import triton
import triton.language as tl
from harness.machine import Machine, find_gpu
from harness.measure import Result, Timer, WrongResult, compare_times

import heddle as hd

# Few enough that the GPU's queue never fills, which would make the host wait.
LAUNCHES = 500
SIZE = 1024


@hd.kernel
def heddle_add(x, y, out, n, BLOCK: hd.Const):
    out[:n].store((0,), x.load((0,), (BLOCK,)) + y.load((0,), (BLOCK,)))


@triton.jit
def triton_add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def timer(machine: Machine, name: str, kernel: Callable) -> Timer:
    x, y, out = (machine.normal(SIZE) for _ in range(3))

    def seconds() -> float:
        out.zero_()
        start = time.perf_counter()
        for _ in range(LAUNCHES):
            kernel[(1,)](x, y, out, SIZE, SIZE)
        elapsed = time.perf_counter() - start
        # This also waits for the queue to empty.
        if not torch.equal(out, x + y):
            raise WrongResult(f"{name}'s sum is wrong")
        return elapsed / LAUNCHES

    return seconds


def run(is_dry: bool) -> Iterator[Result]:
    machine = find_gpu(is_dry)
    row = Result("Host time of a cached launch", f"Triton {triton.__version__}", 2.5, "us")
    if machine.lack:
        yield row.skipped(machine.lack)
        return
    # Triton runs only on a GPU.
    theirs = timer(machine, "Triton", heddle_add if is_dry else triton_add)
    yield compare_times(row, timer(machine, "Heddle", heddle_add), theirs, machine.rounds)
