"""Launches the kernels on lists of flat PyTorch tensors."""

from __future__ import annotations

import math
import numbers
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from . import _kernels
from ._budget import aligned
from ._rules import Rule
from ._tensors import is_distributed

#: Every block looks at every tensor of its launch.
_TENSORS_PER_LAUNCH = 64

Tensors = Sequence[torch.Tensor]


def _grids(tensors: Tensors) -> Iterator[tuple[slice, int, int]]:
    """For each launch: its tensors, its blocks, and the share of each block."""
    for first in range(0, len(tensors), _TENSORS_PER_LAUNCH):
        some = slice(first, first + _TENSORS_PER_LAUNCH)
        total = sum(aligned(each.numel(), _kernels.TILE) for each in tensors[some])
        share = aligned(min(max(total // 1024, 4096), 65536), _kernels.TILE)
        yield some, -(-total // share), share


class Update:
    """A rule with the settings and the number of one step."""

    def __init__(self, rule: Rule, settings: Mapping[str, Any], step: int, factor: float) -> None:
        self._rule, self._step, self._factor = rule, step, factor
        self._numbers: list[float] = []
        self._copies: dict[torch.device, torch.Tensor] = {}
        self._settings = tuple((name, *self._describe(x)) for name, x in settings.items())
        if rule.counts_steps:
            self._settings += (("step", "step", None),)

    def _describe(self, value: Any) -> tuple[str, Any]:
        """Numbers are passed at run time, so that a schedule compiles nothing."""
        if isinstance(value, tuple | list):
            return "tuple", tuple(map(self._describe, value))
        if isinstance(value, numbers.Real | torch.Tensor) and not isinstance(value, bool):
            self._numbers.append(float(value))
            return "number", len(self._numbers) - 1
        return "constant", value

    def __call__(self, weights: Tensors, gradients: Tensors, states: Sequence[Tensors]) -> None:
        """Each list has one dtype and one device."""
        device = weights[0].device
        if device not in self._copies:
            values = torch.tensor(self._numbers, dtype=torch.float64, device="cpu")
            self._copies[device] = values.to(device, non_blocking=True)
        for some, blocks, share in _grids(weights):
            _kernels.step_kernel[blocks](
                weights[some],
                gradients[some],
                [array for state in states[some] for array in state] or None,
                self._copies[device],
                self._factor,
                self._step,
                share,
                self._rule.function,
                len(self._rule.moments),
                self._settings,
            )


def add_fingerprint(tensors: Tensors, digest: torch.Tensor) -> None:
    for some, blocks, share in _grids(tensors):
        digest.mul_(0x2545F4914F6CDD1D)  # Positions start again with each launch.
        _kernels.fingerprint[blocks](tensors[some], digest, share)


def total_norm(params: Sequence[Any], gradients: Tensors, factor: float) -> float:
    """Of the gradients times `factor`, over all ranks that have other parts of them."""
    kinds: defaultdict[Any, list[torch.Tensor]] = defaultdict(list)
    for param, gradient in zip(params, gradients, strict=True):
        mesh, axes = None, tuple[int, ...]()
        if is_distributed(param) and param.device_mesh.get_coordinate() is not None:
            mesh = param.device_mesh
            axes = tuple(i for i, each in enumerate(param.placements) if not each.is_replicate())
        kinds[mesh, axes, gradient.device, gradient.dtype].append(gradient)

    totals = []
    for (mesh, axes, device, _), tensors in kinds.items():
        total = torch.zeros((), dtype=torch.float64, device=device)
        for some, blocks, share in _grids(tensors):
            sums = total.new_empty(blocks)
            _kernels.sum_squares[blocks](tensors[some], sums, factor, share)
            total += sums.sum()
        for axis in axes:
            total = total.to(mesh.device_type)
            torch.distributed.all_reduce(total, group=mesh.get_group(axis))
        totals.append(total)
    return math.sqrt(sum(each.item() for each in totals))
