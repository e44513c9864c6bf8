"""Assignment to names, tuples of names and items of lists."""

from __future__ import annotations

import ast
import operator

from .._errors import CompileError
from .operations.ir import Value, describe
from .operations.views import View
from .ranges import items_of
from .tracer import Tracer, natively


def check_assignable(t: Tracer, container: object) -> None:
    if isinstance(container, View):
        raise CompileError(
            "cannot assign to a tensor's elements\nwrite t[i].store(x), or t.store(offsets, tile)"
        )
    if isinstance(container, Value):
        raise CompileError(
            "cannot assign to a tile's elements\ntiles are immutable; make a new one with hd.where"
        )
    if not isinstance(container, list | dict):
        raise CompileError(f"cannot assign to an item of {describe(container)}")
    t.check_mutable(container)


def assign(t: Tracer, target: ast.expr, value: object) -> None:
    if isinstance(target, ast.Name):
        t.frame.variables[target.id] = value
        t.frame.assignments[target.id] = target
    else:
        t.at(target, _assign_parts, t, target, value)


def _assign_parts(t: Tracer, target: ast.expr, value: object) -> None:
    if isinstance(target, ast.Subscript):
        t.prepare_change(target.value)
        container, key = t.visit(target.value), t.visit(target.slice)
        check_assignable(t, container)
        natively(operator.setitem, container, key, value)
        return
    if not isinstance(target, ast.Tuple | ast.List):
        raise CompileError("cannot assign to an attribute in a kernel\nuse a variable")
    items, targets = items_of(t, value), list(target.elts)
    for at, part in enumerate(targets):
        if isinstance(part, ast.Starred):
            targets[at] = part.value
            if (extra := len(items) - len(targets) + 1) >= 0:
                items[at : at + extra] = [t.own(items[at : at + extra])]
    if len(items) != len(targets):
        raise CompileError(f"cannot unpack {len(items)} values into {len(targets)} variables")
    for part, item in zip(targets, items, strict=True):
        assign(t, part, item)
