"""The flags that the fuzzers of kernels and of graphs share."""

from __future__ import annotations

import argparse
import itertools
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path


def add_flags(parser: argparse.ArgumentParser, targets: Sequence[str], tries: int) -> None:
    add = parser.add_argument
    add("--start", type=int, default=0, help="the first seed (default: 0)")
    add("--count", type=int, help="how many seeds (default: 1000, or with --minutes no limit)")
    add("--minutes", type=float, help="start no seed after this long")
    add("--targets", nargs="+", choices=targets, default=targets, metavar="TARGET")
    add("--compile", action="store_true", help="also compile for the GPU of each sim: target")
    add("--shrink", type=int, default=tries, metavar="TRIES", help=f"0 for none (default: {tries})")
    add("--out", type=Path, default=Path("build/fuzz"), help="for tests (default: build/fuzz)")
    add("--show", type=int, metavar="SEED", help="print that seed's program, and stop")


def seeds(settings: argparse.Namespace) -> Iterator[int]:
    """The minutes count from this call."""
    deadline = time.monotonic() + 60 * (settings.minutes or math.inf)
    count = settings.count or (None if settings.minutes else 1000)
    chosen = itertools.islice(itertools.count(settings.start), count)
    return itertools.takewhile(lambda _: time.monotonic() < deadline, chosen)


def gpus_to_compile_for(settings: argparse.Namespace) -> list[str]:
    simulated = [name for name in settings.targets if name.startswith("sim:")]
    return [name.removeprefix("sim:") for name in simulated if settings.compile]
