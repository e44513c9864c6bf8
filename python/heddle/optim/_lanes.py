"""Lanes: queues whose work runs beside the caller. They are all that a step knows of a device."""

from __future__ import annotations

import contextlib
import mmap
import os
import time
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt
import torch

from .._errors import LaunchError

Work = Callable[[], object]
Memory = npt.NDArray[np.uint8]

_PORTABLE = 1  # cudaHostRegisterPortable


class Ticket(Protocol):
    """Stands for work that was submitted."""

    def wait(self) -> None:
        """Holds the calling thread until the work has finished."""

    def span(self) -> tuple[float, float]:
        """Waits, and says when it began and ended, as `time.perf_counter` would."""


class Lane(Protocol):
    def submit(self, work: Work, after: Iterable[Ticket] = ()) -> Ticket:
        """`after` holds tickets of the same device. Work may be called at any time from now on."""


class Link(Protocol):
    """A device with its own memory. Each of its lanes runs its work in order."""

    def current(self) -> Lane:
        """Where this thread's own work on the device goes."""

    def lane(self) -> Lane:
        """A new lane, which waits for nothing by itself."""

    def pinned(self, size: int) -> Memory:
        """Zeroed host memory that lanes can copy to and from."""


def link_for(device: torch.device) -> Link | None:
    """None for the host itself."""
    return None if device.type == "cpu" else CudaLink(device)


def pages(size: int, flags: int = mmap.MAP_PRIVATE) -> Memory:
    """Zeros, which take no memory until they are touched."""
    try:
        memory = mmap.mmap(-1, size, flags=flags)
    except OSError as error:
        raise MemoryError(f"the host cannot give the optimizer {size:,} bytes") from error
    with contextlib.suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.uint8)


def nothing() -> None:
    """The work that only marks a lane's progress."""


def _run(work: Work, after: Iterable[Ticket]) -> tuple[float, float]:
    for ticket in after:
        ticket.wait()
    start = time.perf_counter()
    work()
    return start, time.perf_counter()


class HostTicket:
    def __init__(self, span: Callable[[], tuple[float, float]]) -> None:
        self._span = span

    def wait(self) -> None:
        self._span()

    def span(self) -> tuple[float, float]:
        return self._span()


class Inline:
    """The calling thread, as a lane. It can wait for any ticket."""

    def submit(self, work: Work, after: Iterable[Ticket] = ()) -> Ticket:
        span = _run(work, after)
        return HostTicket(lambda: span)


class Threads:
    """A lane of host threads, for files. Only `after` orders its work."""

    def __init__(self, count: int) -> None:
        self._count, self._owner = count, 0

    def submit(self, work: Work, after: Iterable[Ticket] = ()) -> Ticket:
        if self._owner != os.getpid():  # A forked child has none of the threads.
            self._pool, self._owner = ThreadPoolExecutor(self._count, "heddle-optim"), os.getpid()
        return HostTicket(self._pool.submit(_run, work, list(after)).result)


class CudaLink:
    """PyTorch's streams and events, under CUDA or ROCm."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def current(self) -> Lane:
        return CudaLane(torch.cuda.current_stream(self._device))

    def lane(self) -> Lane:
        return CudaLane(torch.cuda.Stream(self._device))  # type: ignore[no-untyped-call]

    def pinned(self, size: int) -> Memory:
        # PyTorch's own pinned allocator rounds up to a power of two, and never gives back.
        # Private pages would be copied on a write after a fork, from under the device.
        memory = pages(size, mmap.MAP_SHARED)
        address = memory.ctypes.data
        with torch.cuda.device(self._device):
            error = int(_runtime().cudaHostRegister(address, size, _PORTABLE))
        if error:
            raise LaunchError(
                f"cannot pin {size:,} bytes of host memory (CUDA error {error})\n"
                "give the optimizer a smaller hd.optim.Budget"
            )
        # An array is finalized before it lets go of its pages.
        weakref.finalize(memory, _unpin, self._device, address, os.getpid()).atexit = False
        return memory


def _unpin(device: torch.device, address: int, owner: int) -> None:
    if os.getpid() == owner:
        torch.cuda.synchronize(device)
        _runtime().cudaHostUnregister(address)


def _runtime() -> Any:
    return torch.cuda.cudart()  # type: ignore[no-untyped-call]


def _record(stream: Any) -> Any:
    event = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
    event.record(stream)
    return event


class CudaLane:
    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def submit(self, work: Work, after: Iterable[Any] = ()) -> Ticket:
        for ticket in after:
            self.stream.wait_event(ticket.end)
        start = _record(self.stream)
        with torch.cuda.stream(self.stream):
            work()
        return CudaTicket(self.stream, start, _record(self.stream))


class CudaTicket:
    def __init__(self, stream: Any, start: Any, end: Any) -> None:
        self.stream, self.start, self.end = stream, start, end

    def wait(self) -> None:
        self.end.synchronize()

    def span(self) -> tuple[float, float]:
        # Events tell only the time between them, so a new one ties them to the host's clock.
        mark = _record(self.stream)
        mark.synchronize()
        now = time.perf_counter()
        return now - self.start.elapsed_time(mark) / 1e3, now - self.end.elapsed_time(mark) / 1e3
