"""Runs a step for the parameters of one device, wherever their state lives.

| Tier | What moves | The update runs |
|---|---|---|
| resident | Nothing | Where the parameters are |
| streamed | State, to the device and back | On the device |
| host | Gradients and weights to the host, and weights back | On the host |
| disk | The same, and state from its file and back | On the host |

Weights travel both ways so that a step starts from what they are now, whoever has changed them.
"""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import torch

from .. import _targets
from . import _lanes
from ._buckets import Bucket, Carver, Job, copy_all, cut
from ._budget import DEPTH
from ._early import EarlyGradients
from ._homes import Homes, Tier
from ._lanes import Inline, Lane, Threads, Ticket, Work, nothing
from ._trace import Recorder, Row

_FILE_THREADS = 2


@dataclass
class _Slot:
    """A buffer, and the transfers out of it that its next use must wait for."""

    memory: torch.Tensor
    leaving: list[Ticket] = field(default_factory=list)


@dataclass
class _Visit:
    """A bucket's stay on the host."""

    bucket: Bucket
    name: str
    slot: _Slot
    weights: list[torch.Tensor]
    gradients: list[torch.Tensor]
    states: list[list[torch.Tensor]]
    arriving: list[Ticket] = field(default_factory=list)


class Engine:
    def __init__(self, device: torch.device, homes: Homes, recorder: Recorder) -> None:
        self._device, self._homes, self._recorder = device, homes, recorder
        self._link = _lanes.link_for(device)
        self._early: EarlyGradients | None = None
        self._lanes: dict[str, Lane] = {
            "Disk reads": Threads(_FILE_THREADS),
            "Disk writes": Threads(_FILE_THREADS),
            "Host updates": Inline(),
        }
        self._issued: list[Ticket] = []

    def step(self, jobs: Sequence[Job]) -> None:
        """All has landed when it returns, but resident updates may still be in the device's queue."""
        tiers: defaultdict[Tier, list[Job]] = defaultdict(list)
        for job in jobs:
            tiers[job.home.tier].append(job)
        away = tiers[Tier.HOST] + tiers[Tier.DISK]
        if not away and not tiers[Tier.STREAMED]:
            return self._update_resident(jobs)

        if away and self._link and not self._early:
            self._early = EarlyGradients(
                self._link, self._device, self._homes.bucket, self._recorder
            )
        if self._early:
            order = self._early.order_of_use()
            away.sort(key=lambda job: order.get(job.home.param, len(order)))
        buckets = cut(away, self._homes.bucket, self._host_bytes)
        streamed = cut(tiers[Tier.STREAMED], self._homes.bucket, _state_bytes)
        # What can fail for want of memory comes before the first change.
        host_slots = _slots(self._host_buffers) if buckets else []
        device_slots = _slots(self._device_buffers) if streamed else []
        arrived = self._early.claim(buckets) if self._early else {}
        ready = [self._link.current().submit(nothing)] if self._link else []
        try:
            self._update_resident(tiers[Tier.RESIDENT])
            self._stream(streamed, device_slots, ready)
            self._update_on_host(buckets, host_slots, arrived, ready)
            for ticket in self._issued:
                ticket.wait()
        finally:
            self._drain()
        if self._early and buckets:
            here = (x for x in self._homes.of.values() if x.need.layout.device == self._device)
            self._early.expect(buckets, self._homes.early_bytes(here))

    def close(self) -> None:
        if self._early:
            self._early.settle()

    def _update_resident(self, jobs: Sequence[Job]) -> None:
        kinds: defaultdict[Hashable, list[Job]] = defaultdict(list)
        for job in jobs:
            kinds[job.kind].append(job)
        for alike in kinds.values():
            homes, weights, gradients, updates = zip(*alike, strict=True)
            work = functools.partial(updates[0], weights, gradients, [x.arrays for x in homes])
            if self._recorder.is_on:
                self._updates().submit("resident", work)
            else:
                work()

    def _updates(self) -> Row:
        if self._link:
            return Row("Device updates", self._link.current(), self._recorder)
        return Row("Host updates", self._lanes["Host updates"], self._recorder)

    def _stream(self, buckets: Sequence[Bucket], slots: list[_Slot], ready: list[Ticket]) -> None:
        """It only queues work, which the device then does beside the host's."""
        for i, bucket in enumerate(buckets):
            name, slot = f"streamed {i}", slots[i % DEPTH]
            carver, homes = Carver(slot.memory), bucket.states
            states = [carver.like(each) for each in homes]
            here, there = list(chain(*states)), list(chain(*homes))
            fetch = functools.partial(copy_all, here, there)
            fetched = self._submit("State to the device", name, fetch, [*ready, *slot.leaving])
            update = functools.partial(bucket.update, bucket.weights, bucket.gradients, states)
            updated = self._updates().submit(name, update, [fetched])
            give = functools.partial(copy_all, there, here)
            slot.leaving = [self._submit("State to the host", name, give, [updated])]

    def _update_on_host(
        self,
        buckets: Sequence[Bucket],
        slots: list[_Slot],
        arrived: dict[Bucket, list[torch.Tensor]],
        ready: list[Ticket],
    ) -> None:
        visits: deque[_Visit] = deque()
        for i, bucket in enumerate(buckets):
            slot = slots[i % DEPTH]
            visits.append(self._fetch(bucket, f"bucket {i}", slot, arrived.get(bucket), ready))
            if len(visits) == DEPTH - 1:
                self._update_and_return(visits.popleft())
        for visit in visits:
            self._update_and_return(visit)

    def _fetch(
        self,
        bucket: Bucket,
        name: str,
        slot: _Slot,
        early: list[torch.Tensor] | None,
        ready: list[Ticket],
    ) -> _Visit:
        # A whole update has passed since these began, so they are seldom still under way.
        for ticket in slot.leaving:
            ticket.wait()
        carver = Carver(slot.memory)
        visit = _Visit(bucket, name, slot, bucket.weights, bucket.gradients, bucket.states)
        if self._link:
            sources = visit.weights if early else visit.weights + visit.gradients
            targets = carver.like(sources)
            visit.weights = targets[: len(bucket.pieces)]
            visit.gradients = early or targets[len(bucket.pieces) :]
            copy = functools.partial(copy_all, targets, sources)
            visit.arriving.append(self._submit("To the host", name, copy, ready))
        if bucket.pieces[0].job.home.file:
            visit.states = [carver.like(each) for each in visit.states]
            read = functools.partial(_move_state, visit, is_read=True)
            visit.arriving.append(self._submit("Disk reads", name, read))
        return visit

    def _update_and_return(self, visit: _Visit) -> None:
        bucket, name, slot = visit.bucket, visit.name, visit.slot

        def update() -> None:
            with _targets.target("cpu"):
                bucket.update(visit.weights, visit.gradients, visit.states)

        self._submit("Host updates", name, update, visit.arriving)
        slot.leaving = []
        if self._link:
            copy = functools.partial(copy_all, bucket.weights, visit.weights)
            slot.leaving.append(self._submit("To the device", name, copy))
        if bucket.pieces[0].job.home.file:
            write = functools.partial(_move_state, visit, is_read=False)
            slot.leaving.append(self._submit("Disk writes", name, write))

    def _submit(self, lane: str, name: str, work: Work, after: Sequence[Ticket] = ()) -> Ticket:
        if lane not in self._lanes:
            assert self._link
            self._lanes[lane] = self._link.lane()
        self._issued.append(Row(lane, self._lanes[lane], self._recorder).submit(name, work, after))
        return self._issued[-1]

    def _drain(self) -> None:
        """After a failure too, nothing may still be writing."""
        for ticket in self._issued:
            with contextlib.suppress(Exception):
                ticket.wait()
        self._issued.clear()

    def _host_bytes(self, job: Job) -> int:
        travelling = job.weight.itemsize + job.gradient.itemsize if self._link else 0
        return travelling + (_state_bytes(job) if job.home.file else 0)

    @functools.cached_property
    def _host_buffers(self) -> torch.Tensor:
        allocate = self._link.pinned if self._link else _lanes.pages
        return torch.from_numpy(allocate(DEPTH * self._homes.bucket))

    @functools.cached_property
    def _device_buffers(self) -> torch.Tensor:
        return torch.empty(DEPTH * self._homes.bucket, dtype=torch.uint8, device=self._device)


def _slots(buffers: torch.Tensor) -> list[_Slot]:
    return [_Slot(part) for part in buffers.chunk(DEPTH)]


def _state_bytes(job: Job) -> int:
    return sum(array.itemsize for array in job.home.arrays)


def _move_state(visit: _Visit, is_read: bool) -> None:
    for (job, start, _), arrays in zip(visit.bucket.pieces, visit.states, strict=True):
        assert job.home.file
        move = job.home.file.read if is_read else job.home.file.write
        for index, array in enumerate(arrays):
            move(job.home.position(index, start), array)
