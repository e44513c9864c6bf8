"""Takes buckets through the host: while one is updated, the next two arrive and the last leaves.

Weights travel both ways, so that a step starts from what they are now, whoever has changed them.
"""

from __future__ import annotations

import functools
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from .. import _targets
from ._buckets import Bucket, Carver, copy_all
from ._budget import DEPTH
from ._homes import Home
from ._lanes import Ticket
from ._trace import Row


class Rows(NamedTuple):
    """Those of the device are None if the parameters are on the host."""

    to_host: Row | None
    to_device: Row | None
    reads: Row
    writes: Row
    updates: Row


@dataclass
class Slot:
    """A buffer, and the transfers out of it that its next use must wait for."""

    memory: torch.Tensor
    leaving: list[Ticket] = field(default_factory=list)

    @staticmethod
    def ring(buffers: torch.Tensor) -> list[Slot]:
        return [Slot(part) for part in buffers.chunk(DEPTH)]


@dataclass
class _Visit:
    """A bucket's stay on the host."""

    bucket: Bucket
    name: str
    slot: Slot
    weights: list[torch.Tensor]
    gradients: list[torch.Tensor]
    states: list[list[torch.Tensor]]
    arriving: list[Ticket] = field(default_factory=list)


class Pipeline:
    """One step's. `early` has the gradients that are on the host already."""

    def __init__(
        self,
        rows: Rows,
        buckets: Sequence[Bucket],
        slots: Sequence[Slot],
        early: Mapping[Bucket, list[torch.Tensor]],
        ready: Sequence[Ticket],
    ) -> None:
        self._rows, self._buckets, self._slots = rows, buckets, slots
        self._early, self._ready = early, ready
        self.tickets: list[Ticket] = []
        self._progress = threading.Condition()
        self._returned: dict[Home, Ticket] = {}
        self._has_ended = False

    def run(self) -> None:
        """Returns when the last transfer has been submitted."""
        visits: deque[_Visit] = deque()
        try:
            for i, bucket in enumerate(self._buckets):
                visits.append(self._fetch(bucket, f"bucket {i}", self._slots[i % DEPTH]))
                if len(visits) == DEPTH - 1:
                    self._update_and_return(visits.popleft())
            for visit in visits:
                self._update_and_return(visit)
        finally:
            with self._progress:
                self._has_ended = True
                self._progress.notify_all()

    def wait_for(self, home: Home) -> bool:
        """Holds another thread until that parameter is back. False if it never will be."""
        with self._progress:
            self._progress.wait_for(lambda: home in self._returned or self._has_ended)
        if home in self._returned:
            self._returned[home].wait()
        return home in self._returned

    def _fetch(self, bucket: Bucket, name: str, slot: Slot) -> _Visit:
        # A whole update has passed since these began, so they are seldom still under way.
        for ticket in slot.leaving:
            ticket.wait()
        carver, early = Carver(slot.memory), self._early.get(bucket)
        visit = _Visit(bucket, name, slot, bucket.weights, bucket.gradients, bucket.states)
        if self._rows.to_host:
            sources = visit.weights if early else visit.weights + visit.gradients
            targets = carver.like(sources)
            visit.weights = targets[: len(bucket.pieces)]
            visit.gradients = early or targets[len(bucket.pieces) :]
            copy = functools.partial(copy_all, targets, sources)
            visit.arriving.append(self._keep(self._rows.to_host.submit(name, copy, self._ready)))
        if bucket.pieces[0].job.home.file:
            visit.states = [carver.like(each) for each in visit.states]
            read = functools.partial(_move_state, visit, is_read=True)
            visit.arriving.append(self._keep(self._rows.reads.submit(name, read)))
        return visit

    def _update_and_return(self, visit: _Visit) -> None:
        bucket, name, slot = visit.bucket, visit.name, visit.slot
        update = functools.partial(bucket.update, visit.weights, visit.gradients, visit.states)
        with _targets.target("cpu"):
            returned = self._rows.updates.submit(name, update, visit.arriving)
        slot.leaving = []
        if self._rows.to_device:
            copy = functools.partial(copy_all, bucket.weights, visit.weights)
            returned = self._keep(self._rows.to_device.submit(name, copy))
            slot.leaving.append(returned)
        if bucket.pieces[0].job.home.file:
            write = functools.partial(_move_state, visit, is_read=False)
            slot.leaving.append(self._keep(self._rows.writes.submit(name, write)))
        with self._progress:
            for job, _, stop in bucket.pieces:
                if stop == len(job.weight):
                    self._returned[job.home] = returned
            self._progress.notify_all()

    def _keep(self, ticket: Ticket) -> Ticket:
        self.tickets.append(ticket)
        return ticket


def _move_state(visit: _Visit, is_read: bool) -> None:
    for (job, start, _), arrays in zip(visit.bucket.pieces, visit.states, strict=True):
        assert job.home.file
        move = job.home.file.read if is_read else job.home.file.write
        for index, array in enumerate(arrays):
            move(job.home.position(index, start), array)
