"""Results, and timing that treats all sides alike."""

import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass

Timer = Callable[[], float]


@dataclass
class Result:
    """One row of the table. `ratio` is above 1 where Heddle does better than the peer."""

    work: str
    peer: str
    #: The ratio to reach. A row without one is a part of a later row.
    goal: float | None
    unit: str = ""
    ours: float | None = None
    theirs: float | None = None
    ratio: float | None = None
    #: The least time that the hardware allows, over Heddle's time.
    share: float | None = None
    #: Why there are no figures.
    note: str = ""
    failed: bool = False

    def skipped(self, reason: str) -> "Result":
        self.note = f"not measured: {reason}"
        return self

    def measured(self, ours: float, theirs: float) -> "Result":
        """Takes two figures of which the lesser is the better."""
        self.ours, self.theirs, self.ratio = ours, theirs, theirs / ours
        return self


class WrongResult(Exception):
    """A contender's output is wrong, so its time means nothing."""


def interleave(*timers: Timer, rounds: int) -> list[float]:
    """The median of each timer. They take turns, and turns at going first, after a warm-up."""
    samples: list[list[float]] = [[] for _ in timers]
    order = list(enumerate(timers))
    for _ in range(rounds + 1):
        for i, timer in order:
            samples[i].append(timer())
        order.reverse()
    return [statistics.median(times[1:]) for times in samples]


def compare_times(row: Result, ours: Timer, theirs: Timer, rounds: int) -> Result:
    """Fills in a row whose unit is "us" or "ms"."""
    scale = {"us": 1e6, "ms": 1e3}[row.unit]
    return row.measured(*(scale * each for each in interleave(ours, theirs, rounds=rounds)))


def cpu_threads() -> int:
    """As many as Heddle's `cpu` target uses."""
    return int(os.environ.get("HEDDLE_NUM_THREADS") or len(os.sched_getaffinity(0)))
