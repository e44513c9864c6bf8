"""Sends gradients to the host during the backward pass, in the buckets of the step before.

That is a guess: until `step`, anything may change a gradient, and not every way counts in its
version. So each bucket is first copied within the device, and a fingerprint of that copy, which is
exactly what the host gets, is compared at the step with one of the gradients as they are then.
"""

from __future__ import annotations

import weakref
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ._buckets import Bucket, Carver, copy_all
from ._budget import aligned
from ._homes import Home
from ._lanes import Link, Ticket, nothing
from ._launches import add_fingerprint
from ._tensors import local
from ._trace import Recorder, Row

#: Steps without sending, after one in which every guess was wrong, as under DDP.
_REST = 15


@dataclass(eq=False)
class _Parcel:
    pieces: list[tuple[Home, int, int]]
    #: A run of the pinned memory, and the pieces in it.
    memory: torch.Tensor
    gradients: list[torch.Tensor]
    #: On the device: the fingerprints of what was sent, and of the gradients at the step.
    digests: torch.Tensor
    awaited: int
    ticket: Ticket | None = None


def _identity(bucket: Bucket) -> Hashable:
    dtype = bucket.pieces[0].job.gradient.dtype
    return dtype, *((job.home, start, stop) for job, start, stop in bucket.pieces)


class EarlyGradients:
    def __init__(self, link: Link, device: torch.device, bucket: int, recorder: Recorder) -> None:
        self._link, self._recorder = link, recorder
        self._hooks: dict[torch.Tensor, Any] = {}
        self._parcels: dict[Hashable, _Parcel] = {}
        self._parcels_of: dict[torch.Tensor, list[_Parcel]] = {}
        #: How often each gradient has been added to, and in the step before, latest last.
        self._arrivals: Counter[torch.Tensor] = Counter()
        self._expected: Counter[torch.Tensor] = Counter()
        self._marks: list[Ticket] = []
        self._rest = 0
        self._lane = Row("Early gradients", link.lane(), recorder)
        self._staging = torch.empty(bucket, dtype=torch.uint8, device=device)
        self._memory = torch.empty(0, dtype=torch.uint8, device="cpu")

    def __del__(self) -> None:
        for hook in self._hooks.values():
            hook.remove()
        self._settle()

    def reserve(self, room: int) -> None:
        if len(self._memory) != room:
            self._memory = torch.from_numpy(self._link.pinned(room))

    def order_of_use(self) -> dict[torch.Tensor, int]:
        """The backward pass meets the parameters in the reverse order of the forward pass."""
        return {param: i for i, param in enumerate(reversed(self._arrivals))}

    def claim(self, buckets: Sequence[Bucket]) -> dict[Bucket, list[torch.Tensor]]:
        """The gradients that are on the host already, and are still right."""
        sent = {key: parcel for key, parcel in self._parcels.items() if parcel.ticket}
        if not sent:
            return {}
        found = {x: parcel for x in buckets if (parcel := sent.get(_identity(x)))}

        def check() -> None:
            for bucket, parcel in found.items():
                add_fingerprint(bucket.gradients, parcel.digests[1:])

        tickets = [parcel.ticket for parcel in sent.values() if parcel.ticket]
        self._link.current().submit(check, tickets).wait()
        pairs = torch.stack([x.digests for x in found.values()]).tolist() if found else []
        right = {
            bucket: parcel.gradients
            for (bucket, parcel), (then, now) in zip(found.items(), pairs, strict=True)
            if then == now
        }
        if found and not right:
            self._rest = _REST
        return right

    def expect(self, buckets: Sequence[Bucket]) -> None:
        """Ends a step. The buckets that the next backward pass completes first get the room."""
        self._expected = self._arrivals
        self.forget()
        self._watch(job.home.param for bucket in buckets for job, _, _ in bucket.pieces)
        if self._rest:
            self._rest -= 1
            return
        carver = Carver(self._memory)
        digests = self._staging.new_zeros((len(buckets), 2), dtype=torch.int64)
        for i, bucket in enumerate(reversed(buckets)):
            models, first = bucket.gradients, carver.used
            if first + sum(aligned(x.nbytes) for x in models) > len(self._memory):
                break
            pieces = [(job.home, start, stop) for job, start, stop in bucket.pieces]
            gradients = carver.like(models)
            memory = self._memory[first : carver.used]
            parcel = _Parcel(pieces, memory, gradients, digests[i], len(pieces))
            self._parcels[_identity(bucket)] = parcel
            for home, _, _ in pieces:
                self._parcels_of[home.param].append(parcel)

    def forget(self) -> None:
        """Ends a step, which may have been skipped."""
        self._settle()
        if self._marks:
            self._recorder.note("Backward pass", "gradients", self._marks[0], self._marks[-1])
        self._arrivals, self._marks = Counter(), []
        self._parcels, self._parcels_of = {}, defaultdict(list)

    def _settle(self) -> None:
        for parcel in self._parcels.values():
            if parcel.ticket:
                parcel.ticket.wait()

    def _watch(self, params: Iterable[torch.Tensor]) -> None:
        arrive = weakref.WeakMethod(self._arrive)

        @torch.compiler.disable  # type: ignore[untyped-decorator]
        def hook(param: torch.Tensor) -> None:
            if method := arrive():
                method(param)

        for param in params:
            if param not in self._hooks and param.requires_grad and param.is_leaf:
                self._hooks[param] = param.register_post_accumulate_grad_hook(hook)  # type: ignore[no-untyped-call]

    def _arrive(self, param: torch.Tensor) -> None:
        count = self._arrivals[param] = self._arrivals.pop(param, 0) + 1
        if param.is_cuda and torch.cuda.is_current_stream_capturing():
            return
        if count != self._expected[param]:
            return
        if self._recorder.is_on:
            self._marks.append(self._link.current().submit(nothing))
        for parcel in self._parcels_of.get(param, ()):
            parcel.awaited -= 1
            if not parcel.awaited:
                self._send(parcel)

    def _send(self, parcel: _Parcel) -> None:
        sources = []
        for home, start, stop in parcel.pieces:
            gradient, layout = home.param.grad, home.need.layout
            if gradient is None or gradient.is_sparse or local(gradient).shape != layout.shape:
                return
            sources.append(layout.flat(local(gradient))[start:stop])
        staged = Carver(self._staging).like(parcel.gradients)
        whole = self._staging[: len(parcel.memory)]

        def send() -> None:
            copy_all(staged, sources)
            add_fingerprint(staged, parcel.digests[:1])
            copy_all([parcel.memory], [whole])

        parcel.ticket = self._lane.submit("bucket", send, [self._link.current().submit(nothing)])
