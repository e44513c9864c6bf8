"""Moves the runtime's messages through a Gloo group of `torch.distributed`."""

from __future__ import annotations

import contextlib
import os
import re
import threading
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, ProcessGroupGloo
from torch.distributed.rendezvous import rendezvous

from .._errors import DistributedError

# As HeddleOutcomeKind has them.
_DONE, _LATE, _LOST, _ABORTED = range(4)
# No channel of the runtime has it.
_UNUSED_TAG = 1 << 20
_NEVER = timedelta(days=3650)
_GRACE_SECONDS = 1.0


def _summarize(error: Exception) -> str:
    """Gloo's first sentence, without the place in its source."""
    return re.sub(r"^\[.*?\] ", "", str(error)).partition(". ")[0].partition("\n")[0]


class Gloo:
    """The group is its own, so it outlives the program's groups, and its failure spares them.

    A wait in Gloo ends only with its connections. So a rank that fails puts its reason in the
    store, and then breaks them; the others, woken by that, read the reason.
    """

    def __init__(self, rank: int, size: int, timeout: float) -> None:
        limit = timedelta(seconds=min(timeout, _NEVER.total_seconds()))
        try:
            if dist.is_initialized():
                store = dist.distributed_c10d._get_default_store()
            else:
                store, _, _ = next(rendezvous("env://", rank, size, timeout=limit))
            attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
            self._store = PrefixStore(f"heddle/{attempt}", store)
            self._group: Any = ProcessGroupGloo(self._store, rank, size, limit)
        except (RuntimeError, ValueError) as error:
            raise DistributedError(
                f"rank {rank} of {size} could not reach the others within {timeout:g} s: "
                f"{_summarize(error)}; HEDDLE_TIMEOUT sets this limit"
            ) from None
        self._peers = [peer for peer in range(size) if peer != rank]
        self._process = os.getpid()
        # By the threads that wait.
        self._deadlines: dict[int, float] = {}
        self._late: int | None = None
        self._has_failed = False
        self._is_closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="heddle timeouts", daemon=True)
        self._watcher.start()

    def exchange(
        self, channel: int, packets: Sequence[tuple[memoryview, int, bool]], seconds: float
    ) -> tuple[int, int, str]:
        if not packets:
            reason = self._find_reason()
            return (_ABORTED, -1, reason) if reason else (_DONE, -1, "")
        thread = threading.get_ident()
        self._deadlines[thread] = time.monotonic() + seconds
        started = []
        try:
            for memory, peer, is_sent in packets:
                start = self._group.send if is_sent else self._group.recv
                started.append(
                    (peer, start([torch.frombuffer(memory, dtype=torch.uint8)], peer, channel))
                )
            for peer, work in started:  # noqa: B007
                work.wait(_NEVER)
        except RuntimeError as error:
            if self._late == thread:
                return _LATE, peer, ""
            reason = self._find_reason()
            return (_ABORTED, peer, reason) if reason else (_LOST, peer, _summarize(error))
        finally:
            del self._deadlines[thread]
        return _DONE, -1, ""

    def abort(self, reason: bytes) -> None:
        self._has_failed = True
        with contextlib.suppress(RuntimeError):
            self._store.compare_set("reason", "", reason.decode(errors="replace"))
        self._break_connections()

    def close(self) -> None:
        if os.getpid() != self._process:
            return
        self._is_closed.set()
        self._watcher.join()
        # Once a rank has failed, torchrun ends the rest. They should have reported by then.
        if self._has_failed:
            time.sleep(_GRACE_SECONDS)
        del self._group

    def _find_reason(self) -> str:
        # The store may have gone with the rank that held it.
        with contextlib.suppress(RuntimeError):
            # A rank that timed out is about to say for whom. A blocking wait would keep this
            # process's other threads from the store.
            end = time.monotonic() + 10 * self._store.check(["late"])
            while not self._store.check(["reason"]) and time.monotonic() < end:
                time.sleep(0.01)
            if self._store.check(["reason"]):
                return self._store.get("reason").decode()
        return ""

    def _break_connections(self) -> None:
        """Gloo does so when a wait times out, unless that one connection is already broken."""
        for peer in self._peers:
            with contextlib.suppress(RuntimeError):
                byte = torch.empty(1, dtype=torch.uint8, device="cpu")
                self._group.recv([byte], peer, _UNUSED_TAG).wait(timedelta(milliseconds=1))

    def _watch(self) -> None:
        """Gloo's own timeout would look to the others as if this rank had been killed."""
        while not self._is_closed.wait(0.25):
            for thread, deadline in self._deadlines.copy().items():
                if deadline < time.monotonic():
                    self._late = thread
                    with contextlib.suppress(RuntimeError):
                        self._store.set("late", "")
                    self._break_connections()
                    return
