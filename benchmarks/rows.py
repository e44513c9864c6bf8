"""Softmax and the norms against a copy of the same bytes."""

from collections.abc import Iterator

import torch
from harness.machine import Machine, find_gpu
from harness.measure import Result
from harness.race import Peer, Race
from torch.nn.functional import layer_norm, rms_norm

import heddle as hd

ELEMENTS = 2**27
WIDTHS = [1024, 4096, 16384, 32768, 131072]

# Heddle's and PyTorch's, as functions of the rows, a weight and a bias.
OPERATIONS = {
    "softmax": (lambda x, w, b: hd.ops.softmax(x), lambda x, w, b: x.softmax(-1)),
    "layer_norm": (hd.ops.layer_norm, lambda x, w, b: layer_norm(x, w.shape, w, b)),
    "rms_norm": (
        lambda x, w, b: hd.ops.rms_norm(x, w),
        lambda x, w, b: rms_norm(x, w.shape, w, 1e-6),
    ),
}


def copy(x: torch.Tensor, *_: torch.Tensor) -> torch.Tensor:
    return x.clone()


def race(machine: Machine, name: str, width: int) -> list[Result]:
    rows, columns = machine.sizes(ELEMENTS // width, width)
    ours, reference = OPERATIONS[name]
    return Race(
        f"ops.{name} {ELEMENTS // width}x{width}",
        lambda: (machine.normal(rows, columns), machine.normal(columns), machine.normal(columns)),
        ours,
        [Peer("device copy", copy, 0.9, is_checked=False)],
        lambda *inputs: reference(*(x.float() for x in inputs)),
        flops=0,
        size=4 * rows * columns,
    ).run(machine)


def run(is_dry: bool) -> Iterator[Result]:
    for name in OPERATIONS:
        for width in WIDTHS[:1] if is_dry else WIDTHS:
            yield from race(find_gpu(is_dry), name, width)
