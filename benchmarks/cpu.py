"""The `cpu` target against PyTorch, in float32 on the same number of threads."""

from collections.abc import Iterator

import torch
from harness.machine import Machine
from harness.measure import Result, cpu_threads
from harness.race import Peer, Race

import heddle as hd


def matmul_race(machine: Machine, extent: int) -> Race:
    [n] = machine.sizes(extent)
    return Race(
        f"CPU ops.matmul {extent}x{extent}x{extent}",
        lambda: (machine.normal(n, n), machine.normal(n, n)),
        hd.ops.matmul,
        [Peer("PyTorch", torch.mm, 0.8)],
        lambda a, b: a.double() @ b.double(),
        flops=2 * n**3,
        size=12 * n * n,
        tolerance=1e-5,
    )


def softmax_race(machine: Machine, shape: tuple[int, int]) -> Race:
    rows, columns = machine.sizes(*shape)
    return Race(
        f"CPU ops.softmax {shape[0]}x{shape[1]}",
        lambda: (machine.normal(rows, columns),),
        hd.ops.softmax,
        [Peer("PyTorch", lambda x: x.softmax(-1), 1)],
        lambda x: x.double().softmax(-1),
        flops=0,
        size=8 * rows * columns,
        tolerance=1e-5,
    )


def run(is_dry: bool) -> Iterator[Result]:
    torch.set_num_threads(cpu_threads())
    machine = Machine("cpu", torch.float32, is_dry)
    for extent in (1024, 2048):
        yield from matmul_race(machine, extent).run(machine)
    for shape in ((4096, 1024), (4096, 4096), (128, 131072)):
        yield from softmax_race(machine, shape).run(machine)
