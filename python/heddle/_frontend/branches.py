"""Run-time branches, and blocks of statements that an early exit may cut short."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._dtypes import bool_
from .._errors import CompileError
from .flow import Names
from .frames import (
    FLAGS,
    PARTLY_BOUND,
    RESULT,
    RETURN_VALUE,
    RETURNED,
    SKIP,
    STOP,
    UNBOUND,
    Function,
    Variables,
)
from .merging import (
    DEAD,
    ConflictError,
    Same,
    Slot,
    Template,
    Unusable,
    fit,
    instantiate,
    join,
    same,
    slots,
)
from .operations.casts import cast, unboxed
from .operations.ir import Origin, Region, RunTime, Value
from .operations.primitives import logical_not, select
from .tracer import Tracer, handles

# A branch with no more than this many scalar operations on each side becomes selects.
_SPECULATED_OPERATIONS = 8


@dataclass
class Path:
    """A region, and the variables at its end."""

    region: Region
    variables: Variables

    def run(self, t: Tracer, action: Callable[[], object]) -> None:
        frame = t.frame
        outer, frame.variables = frame.variables, self.variables
        try:
            with t.b.inside(self.region):
                action()
            self.variables = frame.variables
        finally:
            frame.variables = outer


def truth(t: Tracer, x: object) -> Value | bool:
    x = unboxed(x)
    if isinstance(x, Value) and not x.shape:
        return x if x.dtype is bool_ else cast(t.b, x, bool_).tagged(Origin.PYTHON)
    if isinstance(x, Value):
        raise CompileError(
            f"a condition must be a scalar, but got {x!r}\n"
            "use hd.where and the operators &, | and ~ on tiles, or reduce with hd.any or hd.all"
        )
    if isinstance(x, RunTime):
        raise CompileError(f"{x!r} is neither true nor false\nto test for None, write: is None")
    return bool(x if isinstance(x, int | tuple | list | dict) else t.evaluate(bool, x))


def condition_of(t: Tracer, node: ast.expr) -> Value | bool:
    """The truth of `node`. Here the operands of `and` and `or` may differ in type."""
    if isinstance(node, ast.BoolOp):
        result: Value | bool = t.visit(node, True)
        return result
    return t.at(node, truth, t, t.visit(node))


def conflict(t: Tracer, name: str, error: ConflictError, where: tuple[str, str]) -> Unusable:
    subject = {RETURN_VALUE: "the returned value", RESULT: "this expression"}.get(name, name)
    message = (
        f"{subject} is {error.args[0]} {where[0]} and {error.args[1]} {where[1]}\n"
        "what a run-time loop or branch carries keeps one type and shape; use .to(dtype), start "
        "from hd.zeros(shape, dtype), or decide at compile time"
    )
    node = t.frame.assignments.get(name)
    return Unusable(t.frame.file.error(message, node) if node else CompileError(message))


def _holds_function(x: object) -> bool:
    if isinstance(x, tuple | list | dict):
        return any(map(_holds_function, x.values() if isinstance(x, dict) else x))
    return isinstance(x, Function)


class Branch:
    """The two paths from a run-time condition."""

    def __init__(self, t: Tracer, condition: Value) -> None:
        self.t = t
        self.condition = condition
        self.mark = t.b.serial
        self.yes = Path(t.b.subregion(), dict(t.frame.variables))
        self.no = Path(t.b.subregion(), dict(t.frame.variables))

    def _needed(self, variables: Variables, live: Names | None) -> Variables:
        """Leaves out what nothing reads from the end of this path on."""
        frame = self.t.frame
        if variables.get(SKIP) is True:
            if variables[RETURNED] is True or frame.loop is None:
                escapes = _holds_function(variables.get(RETURN_VALUE))
                live = frame.flow.captured if escapes else frozenset()
            else:
                live = frame.loop.exit if variables[STOP] is True else frame.loop.head
        elif live is not None and variables.get(SKIP) is not False and frame.loop:
            live |= frame.loop.head
        if live is None:
            return variables
        return {name: x for name, x in variables.items() if name in live or name[0] == "$"}

    def merge(self, live: Names | None = None) -> None:
        """Emits the branch, and continues after it with the variables in `live`, or all."""
        t = self.t
        yes, no = (self._needed(path.variables, live) for path in (self.yes, self.no))
        templates: dict[str, Template] = {}
        pairs: dict[str, list[tuple[Slot, Any, Any]]] = {}
        for name in yes | no:
            x, y = yes.get(name, DEAD), no.get(name, DEAD)
            try:
                template = join(t.b, x, y, self.mark)
            except ConflictError as error:
                template = Same(conflict(t, name, error, ("on one path", "on the other")))
            if isinstance(template, Same) and template.value is UNBOUND and x is not y:
                template = Same(UNBOUND if x is DEAD or y is DEAD else PARTLY_BOUND)
            templates[name] = template
            both = zip(slots(template, x), slots(template, y), strict=True)
            pairs[name] = [(slot, first, second) for (slot, first), (_, second) in both]
        results = iter(self._emit([pair for group in pairs.values() for pair in group]))
        t.frame.variables = {name: instantiate(x, results) for name, x in templates.items()}

    def _emit(self, pairs: list[tuple[Slot, Any, Any]]) -> list[Value]:
        b, condition = self.t.b, self.condition
        keys = [(slot, id(x), id(y)) for slot, x, y in pairs]
        results: dict[tuple[Slot, int, int], Value] = {}
        carried: dict[tuple[Slot, int, int], tuple[Slot, Value, Value]] = {}
        for key, (slot, x, y) in dict(zip(keys, pairs, strict=True)).items():
            if slot.dtype is bool_ and isinstance(x, bool) and isinstance(y, bool):
                results[key] = (condition if x else logical_not(b, condition)).tagged(slot.origin)
                continue
            with b.inside(self.yes.region):
                first = fit(b, slot, x)
            with b.inside(self.no.region):
                carried[key] = slot, first, fit(b, slot, y)

        regions = (self.yes.region, self.no.region)
        is_small = all(r.cheap and len(r.lines) <= _SPECULATED_OPERATIONS for r in regions)
        if is_small and not any(slot.shape for slot, _, _ in carried.values()):
            for region in regions:
                b.splice(region)
            for key, (slot, x, y) in carried.items():
                results[key] = select(b, condition, x, y).tagged(slot.origin)
        else:
            fresh = {key: b.fresh(s.dtype, s.shape, s.origin) for key, (s, _, _) in carried.items()}
            then = self.yes.region, [x for _, x, _ in carried.values()]
            otherwise = self.no.region, [y for _, _, y in carried.values()]
            if not self.yes.region.lines and not carried:
                condition, then, otherwise = logical_not(b, condition), otherwise, then
            b.if_op(list(fresh.values()), condition, then, otherwise)
            results |= fresh
        return [results[key] for key in keys]


def choose(
    t: Tracer, condition: Value | bool, then: Callable[[], object], otherwise: Callable[[], object]
) -> Any:
    """Evaluates one of two expressions."""
    if not isinstance(condition, Value):
        return then() if condition else otherwise()

    def record(value: object) -> None:
        t.frame.variables[RESULT] = value

    branch = Branch(t, condition)
    branch.yes.run(t, lambda: record(then()))
    branch.no.run(t, lambda: record(otherwise()))
    branch.merge()
    result = t.frame.variables.pop(RESULT)
    if isinstance(result, Unusable):
        raise result.error
    return result


def unless(t: Tracer, flag: str, action: Callable[[], object], live: Names) -> None:
    """Runs `action` on the paths where `flag` is not set."""
    condition = t.frame.variables[flag]
    if not isinstance(condition, Value):
        if not condition:
            action()
        return
    branch = Branch(t, condition)
    for name in FLAGS:
        if same(branch.yes.variables[name], condition):
            branch.yes.variables[name] = True
        branch.no.variables[name] = False
    branch.no.run(t, action)
    branch.merge(live)


def run_block(t: Tracer, body: list[ast.stmt]) -> None:
    for at, statement in enumerate(body):
        if t.frame.variables[SKIP] is not False:
            live = t.frame.flow.live_after[body[-1]]
            t.at(statement, unless, t, SKIP, lambda rest=body[at:]: run_block(t, rest), live)
            return
        if not isinstance(statement, ast.If):
            t.visit(statement)
        elif t.visit(statement, body[at + 1 :]):
            return


@handles(ast.If)
def _if(t: Tracer, node: ast.If, rest: list[ast.stmt]) -> bool:
    """Returns whether it has also run `rest`, the statements that follow."""
    condition = condition_of(t, node.test)
    if not isinstance(condition, Value):
        run_block(t, node.body if condition else node.orelse)
        return False
    branch = Branch(t, condition)
    branch.yes.run(t, lambda: run_block(t, node.body))
    branch.no.run(t, lambda: run_block(t, node.orelse))
    # If one path always leaves, the rest belongs to the other, and no flag has to be tested.
    staying = [path for path in (branch.yes, branch.no) if path.variables[SKIP] is not True]
    takes_rest = len(staying) == 1 and bool(rest)
    if takes_rest:
        staying[0].run(t, lambda: run_block(t, rest))
    branch.merge(t.frame.flow.live_after[rest[-1] if takes_rest else node])
    return takes_rest
