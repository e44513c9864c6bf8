"""One seed on all targets, each in a sandbox."""

from collections.abc import Sequence
from typing import NamedTuple

from ..failure import Failure
from ..sandbox import CrashError, Sandbox
from ..shrink import shrink
from .case import Case
from .check import Trial, check
from .edits import EDITS
from .generator import generate


class Finding(NamedTuple):
    case: Case
    trial: Trial
    failure: Failure

    def __str__(self) -> str:
        return f"seed {self.case.seed} on {self.trial}: {self.failure.message}\n{self.case}"

    def as_test_file(self) -> str:
        lines = "".join(f"        {line!r},\n" for line in self.case.lines)
        return (
            "from fuzz.graphs.case import Case\nfrom fuzz.graphs.check import Trial, check\n\n\n"
            f"def test_seed_{self.case.seed}():\n    lines = (\n{lines}    )\n"
            f"    case = Case({self.case.seed}, lines, {self.case.runs}, {self.case.symbolic})\n"
            f"    assert check(case, {self.trial!r}) is None\n"
        )


def _try(sandbox: Sandbox, case: Case, trial: Trial) -> Failure | None:
    try:
        outcome = sandbox.call(check, case, trial)
    except CrashError as error:
        return Failure.of(error)
    return outcome if isinstance(outcome, Failure) else None


def try_seed(sandbox: Sandbox, seed: int, trials: Sequence[Trial]) -> Finding | None:
    """Stops at the first trial that fails."""
    case = generate(seed)
    for trial in trials:
        if failure := _try(sandbox, case, trial):
            return Finding(case, trial, failure)
    return None


def shrink_finding(sandbox: Sandbox, finding: Finding, max_tries: int = 200) -> Finding:
    def still_fails(case: Case) -> bool:
        nonlocal finding
        try:
            failure = _try(sandbox, case, finding.trial)
        except RuntimeError:
            # The edit has left a program that PyTorch refuses.
            return False
        if not failure or failure.kind != finding.failure.kind:
            return False
        finding = Finding(case, finding.trial, failure)
        return True

    shrink(finding.case, EDITS, still_fails, max_tries)
    return finding
