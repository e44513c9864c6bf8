"""Cuts a step's work into buckets, each of which fills one buffer and takes one launch."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from ._budget import ALIGNMENT, aligned
from ._homes import Home
from ._launches import Update

#: So many elements of any dtype keep the next array aligned.
_GRAIN = ALIGNMENT // 2


class Job(NamedTuple):
    """One parameter's part in a step. The tensors are flat."""

    home: Home
    weight: torch.Tensor
    gradient: torch.Tensor
    update: Update

    @property
    def kind(self) -> Hashable:
        """Jobs of one kind can share a launch."""
        return self.update, self.weight.dtype, self.gradient.dtype


class Piece(NamedTuple):
    job: Job
    start: int
    stop: int


@dataclass(eq=False)
class Bucket:
    update: Update
    #: The elements that still fit.
    room: int
    pieces: list[Piece] = field(default_factory=list)

    @property
    def weights(self) -> list[torch.Tensor]:
        return [job.weight[start:stop] for job, start, stop in self.pieces]

    @property
    def gradients(self) -> list[torch.Tensor]:
        return [job.gradient[start:stop] for job, start, stop in self.pieces]

    @property
    def states(self) -> list[list[torch.Tensor]]:
        return [[x[start:stop] for x in job.home.arrays] for job, start, stop in self.pieces]


def cut(jobs: Iterable[Job], size: int, width: Callable[[Job], int]) -> list[Bucket]:
    """Buckets of at most `size` bytes, in the order of `jobs`. An element takes `width` bytes."""
    buckets: list[Bucket] = []
    filling: dict[Hashable, Bucket] = {}
    for job in jobs:
        start, kind = 0, job.kind
        while start < job.weight.numel():
            if kind not in filling or not filling[kind].room:
                filling[kind] = Bucket(job.update, size // width(job) // _GRAIN * _GRAIN)
                buckets.append(filling[kind])
            bucket = filling[kind]
            if not bucket.room:
                raise ValueError("the budget's buffers are too small for so many moments")
            count = min(job.weight.numel() - start, bucket.room)
            bucket.pieces.append(Piece(job, start, start + count))
            bucket.room -= aligned(count, _GRAIN)
            start += count
    return buckets


class Carver:
    """Hands out the bytes of a buffer, from its start."""

    def __init__(self, buffer: torch.Tensor) -> None:
        self._buffer, self.used = buffer, 0

    def like(self, models: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        made = []
        for model in models:
            made.append(self._buffer[self.used : self.used + model.nbytes].view(model.dtype))
            self.used += aligned(model.nbytes)
        return made


def copy_all(targets: Iterable[torch.Tensor], sources: Iterable[torch.Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source, non_blocking=True)
