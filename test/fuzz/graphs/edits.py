"""Ways to make a case simpler."""

import re
from collections.abc import Iterator
from dataclasses import replace

from .case import EXTENTS, Case, names_in, pruned
from .traced import Traced


def _line_edits(case: Case) -> Iterator[list[str]]:
    traced = Traced("cpu", case.runs[0], [True] * len(EXTENTS))
    traced.run(*case.lines)
    lines = list(case.lines)
    calls = dict(line.split(" = ", 1) for line in lines if line.startswith("v"))
    body, endings = lines[: len(calls)], lines[len(calls) :]
    computed = [name for name, call in calls.items() if not call.startswith("argument")]
    for name in computed:
        yield [*body, f"result({name})"]
    for ending in endings if len(endings) > 1 else []:
        yield [line for line in lines if line != ending]
    for at, (name, call) in reversed(list(enumerate(calls.items()))):
        if name not in computed or call.startswith("variable"):
            continue
        node = traced.names[name]
        fresh = f'{name} = argument("{node.dtype.name}", {node.shape}, {name[1:]})'
        yield [*lines[:at], fresh, *lines[at + 1 :]]
        for other in names_in(call):
            if (traced.names[other].dtype, traced.names[other].shape) == (node.dtype, node.shape):
                yield [*lines[:at], *(re.sub(rf"\b{name}\b", other, x) for x in lines[at + 1 :])]
    for at, line in enumerate(lines):
        plain = re.sub(r', "(dense|transposed|padded|stepped|unaligned|loose|donated)"', "", line)
        yield [*lines[:at], plain, *lines[at + 1 :]]


def _drop_runs(case: Case) -> Iterator[Case]:
    for run in case.runs:
        yield replace(case, runs=(run,))
    for run in case.runs[1:]:
        yield replace(case, runs=(case.runs[0], run))


def _simplify_lines(case: Case) -> Iterator[Case]:
    return (replace(case, lines=pruned(lines)) for lines in _line_edits(case))


def _shrink_extents(case: Case) -> Iterator[Case]:
    for at, values in enumerate(zip(*case.runs, strict=True)):
        if len(set(values)) == 1:
            yield replace(case, symbolic=(*case.symbolic[:at], False, *case.symbolic[at + 1 :]))
        for limit in (2, 3, 4, 8, 17, 33, 130):
            runs = tuple((*run[:at], min(run[at], limit), *run[at + 1 :]) for run in case.runs)
            yield replace(case, runs=runs)


EDITS = [_drop_runs, _simplify_lines, _shrink_extents]
