"""Compares random kernels with a NumPy reference on every target."""

import argparse
import itertools
import os
import re
import sys
import textwrap
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import heddle as hd

from .. import flags
from ..sandbox import Sandbox
from .campaign import Finding, Tally, shrink_finding, try_seed
from .check import Trial
from .generator import generate
from .reproducer import as_test_file

_SECONDS_BETWEEN_REPORTS = 15


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m fuzz.kernels", description=__doc__)
    flags.add_flags(parser, hd.targets(), tries=1000)
    parser.add_argument("--jobs", type=int, default=1, help="kernels at a time (default: 1)")
    parser.add_argument(
        "--ops", action="store_true", help="count the kernels that have each per-thread op"
    )
    return parser.parse_args()


class _Run:
    """What the jobs share. Each is a thread that keeps one sandbox busy."""

    def __init__(self, settings: argparse.Namespace) -> None:
        self.settings = settings
        self.trials = [Trial(name) for name in settings.targets]
        gpus = flags.gpus_to_compile_for(settings)
        self.trials += [Trial(name, only_compiles=True) for name in gpus]
        self.seeds = flags.seeds(settings)
        self.started = self.reported = time.monotonic()
        self.tally = Tally()
        self.kinds: set[tuple[Trial, str]] = set()
        self.lock = threading.Lock()

    def work(self) -> None:
        try:
            with Sandbox() as sandbox:
                while (seed := self._next_seed()) is not None:
                    tally = try_seed(sandbox, seed, self.trials, self.settings.ops)
                    if finding := self._record(tally):
                        self._save(shrink_finding(sandbox, finding, self.settings.shrink))
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self.seeds = iter(())

    def _next_seed(self) -> int | None:
        with self.lock:
            return next(self.seeds, None)

    def _record(self, tally: Tally) -> Finding | None:
        """Returns a finding whose kind is new to its target. One fault tends to fail many seeds."""
        with self.lock:
            self.tally.add(tally)
            for finding in tally.findings:
                print(str(finding).partition("\n")[0], flush=True)
            if time.monotonic() - self.reported > _SECONDS_BETWEEN_REPORTS:
                self.reported = time.monotonic()
                print(self.progress(), flush=True)
            for finding in tally.findings:
                if (key := (finding.trial, finding.failure.kind)) not in self.kinds:
                    self.kinds.add(key)
                    return finding
            return None

    def _save(self, finding: Finding) -> None:
        target = re.sub(r"\W", "_", finding.trial.target)
        path = self.settings.out / f"test_seed_{finding.case.seed}_{target}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(as_test_file(finding.case, finding.trial, finding.failure))
        print(f"wrote {path}\n{textwrap.indent(finding.case.source, '    ')}", flush=True)

    def progress(self) -> str:
        failed = len({finding.case.seed for finding in self.tally.findings})
        seconds = time.monotonic() - self.started
        return f"{self.tally.kernels} kernels, {failed} failed, {seconds:.0f} s"


def _print_counts(title: str, counts: Counter[str]) -> None:
    """One paragraph for each prefix, as in "dot: 12 float16, 3 int8"."""
    print(f"\n{title}" if counts else f"\n{title} none")
    pairs = [(*name.split(": ", 1), count) for name, count in sorted(counts.items())]
    for group, members in itertools.groupby(pairs, lambda pair: pair[0]):
        text = f"{group}: {', '.join(f'{name} {count}' for _, name, count in members)}"
        print(textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="    "))


def _summarize(tally: Tally) -> None:
    _print_counts("Kernels with each feature:", tally.features)
    _print_counts("Options refused:", tally.refusals)
    print("\nSeconds a kernel:")
    for name, seconds in tally.seconds.items():
        print(f"  {name:24} {seconds / tally.kernels:.3f}")
    seeds: dict[str, list[int]] = {}
    for finding in tally.findings:
        seeds.setdefault(f"{finding.trial}: {finding.failure.kind}", []).append(finding.case.seed)
    for kind, found in sorted(seeds.items()):
        print(f"\n{kind}\n  {len(found)} seeds: {' '.join(map(str, sorted(found)[:15]))}")


def main() -> int:
    settings = _parse()
    if settings.show is not None:
        case = generate(settings.show)
        print(case.source, *case.tensors, dict(case.scalars), sep="\n")
        print(f"grid {case.grid}, options {dict(case.options)}")
        return 0
    # The sandboxes inherit this. Their products are too small to gain from threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    run = _Run(settings)
    with ThreadPoolExecutor(settings.jobs) as pool:
        try:
            for job in [pool.submit(run.work) for _ in range(settings.jobs)]:
                job.result()
        except KeyboardInterrupt:
            run.stop()
    _summarize(run.tally)
    print(f"\n{run.progress()}")
    return 1 if run.tally.findings else 0


if __name__ == "__main__":
    sys.exit(main())
