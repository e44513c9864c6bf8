"""Runs steps for the parameters of one device, wherever their state lives.

| Tier | What moves | The update runs |
|---|---|---|
| resident | Nothing | Where the parameters are |
| streamed | State, to the device and back | On the device |
| host | Gradients and weights to the host, and weights back | On the host |
| disk | The same, and state from its file and back | On the host |
"""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import chain

import torch

from . import _lanes
from ._buckets import Bucket, Carver, Job, copy_all, cut
from ._budget import DEPTH
from ._early import EarlyGradients
from ._homes import Home, Homes, Tier
from ._lanes import Inline, Threads, Ticket, nothing
from ._pipeline import Pipeline, Rows, Slot
from ._trace import Recorder, Row

_FILE_THREADS = 2


class Engine:
    """A step is `begin`, and then `finish`."""

    def __init__(self, device: torch.device, homes: Homes, recorder: Recorder) -> None:
        self._device, self._homes, self._recorder = device, homes, recorder
        self._link = _lanes.link_for(device)
        self._background = Threads(1)
        self._early: EarlyGradients | None = None
        self._buckets: list[Bucket] = []
        self._pipeline: Pipeline | None = None
        self._tickets: list[Ticket] = []

    def begin(self, jobs: Sequence[Job], in_background: bool) -> None:
        tiers: defaultdict[Tier, list[Job]] = defaultdict(list)
        for job in jobs:
            tiers[job.home.tier].append(job)
        # What can fail for want of memory comes before the first change.
        streamed = cut(tiers[Tier.STREAMED], self._homes.bucket, _state_bytes)
        slots = Slot.ring(self._device_buffers) if streamed else []
        is_moving = len(tiers[Tier.RESIDENT]) < len(jobs)
        ready = [self._link.current().submit(nothing)] if self._link and is_moving else []
        if away := tiers[Tier.HOST] + tiers[Tier.DISK]:
            self._pipeline = self._plan(away, ready)

        self._update_resident(tiers[Tier.RESIDENT])
        self._stream(streamed, slots, ready)
        if self._pipeline and in_background:
            self._tickets.insert(0, self._background.submit(self._pipeline.run))
        elif self._pipeline:
            self._pipeline.run()

    def wait_for(self, home: Home) -> bool:
        """Whether the parameter now has its new value, which it lacks only after a failure."""
        return self._pipeline is None or self._pipeline.wait_for(home)

    def finish(self) -> None:
        """All has then landed, but that resident updates may still be in the device's queue."""
        # The pipeline's own tickets are complete once the first of ours has been waited for.
        tickets = self._tickets, self._pipeline.tickets if self._pipeline else []
        try:
            for ticket in chain(*tickets):
                ticket.wait()
        except BaseException:
            for ticket in chain(*tickets):  # Nothing may go on writing.
                with contextlib.suppress(Exception):
                    ticket.wait()
            raise
        finally:
            buckets, self._buckets, self._pipeline, self._tickets = self._buckets, [], None, []
        if self._early and buckets:
            self._early.expect(buckets)

    def skip(self) -> None:
        if self._early:
            self._early.forget()

    def _plan(self, jobs: list[Job], ready: list[Ticket]) -> Pipeline:
        size = self._homes.bucket
        if self._link and not self._early:
            self._early = EarlyGradients(self._link, self._device, size, self._recorder)
        if self._early:
            here = (x for x in self._homes.of.values() if x.need.layout.device == self._device)
            self._early.reserve(self._homes.early_bytes(here))
            order = self._early.order_of_use()
            jobs.sort(key=lambda job: order.get(job.home.param, len(order)))
        self._buckets = cut(jobs, size, self._host_bytes)
        early = self._early.claim(self._buckets) if self._early else {}
        return Pipeline(self._host_rows, self._buckets, Slot.ring(self._host_buffers), early, ready)

    def _update_resident(self, jobs: Sequence[Job]) -> None:
        kinds: defaultdict[Hashable, list[Job]] = defaultdict(list)
        for job in jobs:
            kinds[job.kind].append(job)
        for alike in kinds.values():
            homes, weights, gradients, updates = zip(*alike, strict=True)
            work = functools.partial(updates[0], weights, gradients, [x.arrays for x in homes])
            self._updates().submit("resident", work)

    def _stream(self, buckets: Sequence[Bucket], slots: list[Slot], ready: list[Ticket]) -> None:
        """It only queues work, which the device then does beside the host's."""
        for i, bucket in enumerate(buckets):
            name, slot, (inward, outward) = f"streamed {i}", slots[i % DEPTH], self._stream_rows
            carver, homes = Carver(slot.memory), bucket.states
            states = [carver.like(each) for each in homes]
            here, there = list(chain(*states)), list(chain(*homes))
            fetch = functools.partial(copy_all, here, there)
            fetched = inward.submit(name, fetch, [*ready, *slot.leaving])
            update = functools.partial(bucket.update, bucket.weights, bucket.gradients, states)
            updated = self._updates().submit(name, update, [fetched])
            slot.leaving = [
                outward.submit(name, functools.partial(copy_all, there, here), [updated])
            ]
            self._tickets += slot.leaving

    def _host_bytes(self, job: Job) -> int:
        travelling = job.weight.itemsize + job.gradient.itemsize if self._link else 0
        return travelling + (_state_bytes(job) if job.home.file else 0)

    def _updates(self) -> Row:
        if self._link:
            return Row("Device updates", self._link.current(), self._recorder)
        return self._host_rows.updates

    def _device_row(self, title: str) -> Row:
        assert self._link
        return Row(title, self._link.lane(), self._recorder)

    @functools.cached_property
    def _host_rows(self) -> Rows:
        return Rows(
            self._device_row("To the host") if self._link else None,
            self._device_row("To the device") if self._link else None,
            Row("Disk reads", Threads(_FILE_THREADS), self._recorder),
            Row("Disk writes", Threads(_FILE_THREADS), self._recorder),
            Row("Host updates", Inline(), self._recorder),
        )

    @functools.cached_property
    def _stream_rows(self) -> tuple[Row, Row]:
        return self._device_row("State to the device"), self._device_row("State to the host")

    @functools.cached_property
    def _host_buffers(self) -> torch.Tensor:
        allocate = self._link.pinned if self._link else _lanes.pages
        return torch.from_numpy(allocate(DEPTH * self._homes.bucket))

    @functools.cached_property
    def _device_buffers(self) -> torch.Tensor:
        return torch.empty(DEPTH * self._homes.bucket, dtype=torch.uint8, device=self._device)


def _state_bytes(job: Job) -> int:
    return sum(array.itemsize for array in job.home.arrays)
