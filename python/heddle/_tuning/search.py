"""Finds the fastest variant of a kernel for one call."""

from __future__ import annotations

import contextlib
import contextvars
import math
import os
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .._errors import CompileError, KernelError, LaunchError
from .._launch import caching
from .space import Variant, show

if TYPE_CHECKING:
    from .._native import BoundCall

#: After each round, those slower than the best by its factor are out.
_ROUNDS = (3.0, 1.5, 1.25, 1.1, 1.0)
#: What a candidate's launches of one round should add up to.
_SECONDS_PER_ROUND = 0.005
_MAX_LAUNCHES_PER_ROUND = 10


@dataclass
class _Candidate:
    index: int
    variant: Variant
    call: BoundCall
    samples: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return statistics.median(self.samples)


@contextlib.contextmanager
def _progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives the function that marks a step as done. Only a terminal shows the count."""
    stream, done = sys.stderr, 0
    is_shown = stream is not None and stream.isatty()

    def draw(text: str) -> None:
        if is_shown:
            print(f"\r{text}\x1b[K", end="", file=stream, flush=True)

    def step() -> None:
        nonlocal done
        done += 1
        draw(f"{title} {done}/{total}")

    draw(f"{title} 0/{total}")
    try:
        yield step
    finally:
        draw("")


def _drop(name: str, candidate: _Candidate, error: Exception) -> None:
    cause = error.message if isinstance(error, CompileError) else str(error)
    config = show(candidate.variant.config)
    caching.log(lambda: f"tuning {name}: dropped {config}: {cause.splitlines()[0]}")


def _compile(name: str, candidates: list[_Candidate]) -> list[_Candidate]:
    """Keeps those that fit. The compiler refuses the others as it plans them, before any code."""
    loaded = []
    errors: list[CompileError | LaunchError] = []
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        jobs = [pool.submit(contextvars.copy_context().run, c.call.load) for c in candidates]
        with _progress(f"tuning {name}: compiling", len(jobs)) as step:
            for candidate, job in zip(candidates, jobs, strict=True):
                try:
                    job.result()
                    loaded.append(candidate)
                except (CompileError, LaunchError) as error:
                    errors.append(error)
                    _drop(name, candidate, error)
                step()
    finally:
        pool.shutdown(cancel_futures=True)
    if not loaded:
        first = show(candidates[0].variant.config)
        errors[0].add_note(f"no configuration of {name} compiles; this one is {first}")
        raise errors[0]
    return loaded


def _time(name: str, candidates: list[_Candidate], grid: object) -> list[_Candidate]:
    """One round. A candidate's first launch of all is a warm-up."""
    timed = []
    with _progress(f"tuning {name}: timing", len(candidates)) as step:
        for each in candidates:
            try:
                if each.samples:
                    count = math.ceil(_SECONDS_PER_ROUND / max(each.seconds, 1e-9))
                    each.samples += each.call.time(grid, min(count, _MAX_LAUNCHES_PER_ROUND))
                else:
                    each.samples += each.call.time(grid, 3)[1:]
                timed.append(each)
            except (KernelError, LaunchError) as error:
                _drop(name, each, error)
            step()
    return timed


def search(
    name: str, variants: Sequence[Variant], bind: Callable[[Variant], BoundCall], grid: object
) -> tuple[int, bool]:
    """The index of the fastest variant, and True; or, if none can be timed, of one that fits.

    Nothing here writes to the call's arguments.
    """
    fitting = _compile(name, [_Candidate(i, each, bind(each)) for i, each in enumerate(variants)])
    alive = fitting
    for factor in _ROUNDS:
        if len(alive) == 1:
            break
        alive = _time(name, alive, grid)
        if not alive:
            return fitting[0].index, False
        best = min(each.seconds for each in alive)
        # An empty grid takes no time, and says nothing of the next call.
        if best == 0:
            return alive[0].index, False
        # Turning round evens out a drift of the machine's speed.
        alive = [each for each in reversed(alive) if each.seconds <= best * factor]
    winner = min(alive, key=lambda each: each.index)
    took = f", {winner.seconds * 1e6:.1f} us" if winner.samples else ""
    caching.log(lambda: f"tuning {name}: chose {show(winner.variant.config)}{took}")
    return winner.index, True
