"""Makes a failing case as small as greedy edits can."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

Case = TypeVar("Case", bound=Hashable)


def shrink(
    case: Case,
    edits: Sequence[Callable[[Case], Iterator[Case]]],
    still_fails: Callable[[Case], bool],
    max_tries: int,
) -> Case:
    """Applies edits until none keeps the failure, or until `max_tries` have been tried."""
    tried = {case}
    before = None
    while case != before:
        before = case
        for edit in edits:
            # After a success the edit goes on from the same place, not from its first candidate.
            position = 0
            while True:
                for candidate in itertools.islice(edit(case), position, None):
                    if len(tried) > max_tries:
                        return case
                    if candidate not in tried:
                        tried.add(candidate)
                        if still_fails(candidate):
                            case = candidate
                            break
                    position += 1
                else:
                    break
    return case
