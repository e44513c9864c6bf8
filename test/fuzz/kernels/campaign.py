"""Tries seeds on several targets, and shrinks what fails."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..failure import Failure
from ..sandbox import CrashError, Sandbox
from ..shrink import shrink
from .case import Case
from .check import Refusal, Trial, check, count_ops, is_valid
from .edits import EDITS
from .generator import generate


@dataclass(frozen=True)
class Finding:
    """`witness` is a trial that the same case passes, if there is one."""

    case: Case
    trial: Trial
    failure: Failure
    witness: Trial | None

    def __str__(self) -> str:
        return f"seed {self.case.seed} on {self.trial}: {self.failure.message.strip()}"


@dataclass
class Tally:
    """What happened to one seed, or to many. `seconds` is by trial."""

    kernels: int = 0
    findings: list[Finding] = field(default_factory=list)
    features: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    seconds: dict[str, float] = field(default_factory=dict)

    def add(self, other: "Tally") -> None:
        self.kernels += other.kernels
        self.findings += other.findings
        self.features += other.features
        self.refusals += other.refusals
        for name, seconds in other.seconds.items():
            self.seconds[name] = self.seconds.get(name, 0) + seconds


def try_case(sandbox: Sandbox, case: Case, trial: Trial) -> Failure | Refusal | None:
    try:
        return sandbox.call(check, case, trial)
    except CrashError as error:
        return Failure.of(error)


def try_seed(sandbox: Sandbox, seed: int, trials: Sequence[Trial], ops: bool = False) -> Tally:
    """With `ops`, the features include the ops that each simulator met."""
    started = time.perf_counter()
    case = sandbox.call(generate, seed)
    tally = Tally(1, features=Counter(case.features))
    tally.seconds["generating"] = time.perf_counter() - started
    outcomes = {}
    for trial in trials:
        started = time.perf_counter()
        outcomes[trial] = try_case(sandbox, case, trial)
        tally.seconds[str(trial)] = time.perf_counter() - started

    witness = next((t for t in trials if not outcomes[t] and not t.only_compiles), None)
    for trial, outcome in outcomes.items():
        if isinstance(outcome, Failure):
            tally.findings.append(Finding(case, trial, outcome, witness))
        elif outcome:
            tally.refusals[f"{trial}: {outcome.option}"] += 1
        elif ops and trial.target.startswith("sim:"):
            tally.features += sandbox.call(count_ops, case, trial.target)
    return tally


def shrink_finding(sandbox: Sandbox, finding: Finding, max_tries: int = 1000) -> Finding:
    """The reference does not check lines that never run, and is lax about some that do. So a
    smaller case must also pass on the witness, lest the fault give way to a wrong program.
    """
    if finding.failure.kind.startswith("crash: no answer"):
        return finding  # Each try could take as long again.
    failures = {finding.case: finding.failure}

    def still_fails(case: Case) -> bool:
        if not sandbox.call(is_valid, case):
            return False
        outcome = try_case(sandbox, case, finding.trial)
        if not isinstance(outcome, Failure) or outcome.kind != finding.failure.kind:
            return False
        failures[case] = outcome
        return not finding.witness or not try_case(sandbox, case, finding.witness)

    smallest = shrink(finding.case, EDITS, still_fails, max_tries)
    return replace(finding, case=smallest, failure=failures[smallest])
