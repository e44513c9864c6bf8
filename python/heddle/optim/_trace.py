"""What each lane did and when, as a file that Perfetto opens."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .._errors import FileError
from ._lanes import Lane, Ticket, Work


class _Event(NamedTuple):
    row: str
    name: str
    first: Ticket
    last: Ticket


class Recorder:
    def __init__(self) -> None:
        self._events: list[_Event] | None = None

    @property
    def is_on(self) -> bool:
        return self._events is not None

    def note(self, row: str, name: str, first: Ticket, last: Ticket) -> None:
        if self._events is not None:
            self._events.append(_Event(row, name, first, last))

    @contextlib.contextmanager
    def recording(self, path: Path, rank: int) -> Iterator[None]:
        if self.is_on:
            raise RuntimeError("the optimizer is being traced already")
        origin = time.perf_counter()
        events = self._events = list[_Event]()
        try:
            yield
        finally:
            self._events = None
        try:
            path.write_text(json.dumps({"traceEvents": list(_format(events, origin, rank))}))
        except OSError as error:
            raise FileError(f"{path}: cannot write the trace: {error.strerror}") from error


def _format(events: Iterable[_Event], origin: float, rank: int) -> Iterator[dict[str, Any]]:
    rows: dict[str, int] = {}
    for row, name, first, last in events:
        if row not in rows:
            rows[row] = len(rows) + 1
            label = {"name": "thread_name", "args": {"name": row}}
            yield {"ph": "M", "pid": rank, "tid": rows[row], **label}
        start, end = first.span()[0], last.span()[1]
        times = {"ts": (start - origin) * 1e6, "dur": max(end - start, 0) * 1e6}
        yield {"ph": "X", "pid": rank, "tid": rows[row], "name": name, **times}


class Row(NamedTuple):
    """A lane whose work has a row in the trace."""

    title: str
    lane: Lane
    recorder: Recorder

    def submit(self, name: str, work: Work, after: Iterable[Ticket] = ()) -> Ticket:
        ticket = self.lane.submit(work, after)
        self.recorder.note(self.title, name, ticket, ticket)
        return ticket
