"""Statements other than branches and loops."""

from __future__ import annotations

import ast
import operator

from .._errors import CompileError
from .branches import condition_of, truth
from .calls import call
from .expressions import SYMBOLS
from .frames import RETURN_VALUE, SKIP, STOP
from .inlining import define
from .operations import printing, reductions
from .operations.ir import Value, describe
from .operators import apply_operator, subscript
from .ranges import items_of
from .targets import assign, check_assignable
from .tracer import Tracer, handles, natively


@handles(ast.Expr)
def _expression(t: Tracer, node: ast.Expr) -> None:
    t.visit(node.value)


@handles(ast.Pass)
def _pass(t: Tracer, node: ast.Pass) -> None:
    pass


@handles(ast.Assign, ast.AnnAssign)
def _assign(t: Tracer, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value:
        value = t.visit(node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assign(t, target, value)


@handles(ast.AugAssign)
def _update(t: Tracer, node: ast.AugAssign) -> None:
    target, symbol = node.target, SYMBOLS[type(node.op)]

    def updated(old: object) -> object:
        value = t.visit(node.value)
        if not isinstance(old, list | dict):
            return apply_operator(t, symbol, old, value)
        t.check_mutable(old)
        if isinstance(old, list) and symbol == "+":
            old += items_of(t, value)
        elif isinstance(old, list):
            old[:] = apply_operator(t, symbol, old, value)
        else:
            old.update(apply_operator(t, symbol, old, value))
        return old

    t.prepare_change(target.value if isinstance(target, ast.Subscript) else target)
    if isinstance(target, ast.Subscript):
        container, key = t.visit(target.value), t.visit(target.slice)
        check_assignable(t, container)
        natively(operator.setitem, container, key, updated(subscript(t, container, key)))
    else:
        assign(t, target, updated(t.visit(target)))


@handles(ast.FunctionDef)
def _def(t: Tracer, node: ast.FunctionDef) -> None:
    decorators = [t.visit(decorator) for decorator in node.decorator_list]
    function: object = define(t, node)
    for decorator in reversed(decorators):
        function = call(t, decorator, [function], {})
    t.frame.variables[node.name] = function
    t.frame.assignments[node.name] = node


@handles(ast.Return)
def _return(t: Tracer, node: ast.Return) -> None:
    value = t.visit(node.value) if node.value else None
    if t.depth == 1 and value is not None:
        raise CompileError(
            f"a kernel cannot return a value, but this is {describe(value)}\n"
            "store results into a tensor argument"
        )
    t.frame.variables[RETURN_VALUE] = value
    if node.value or RETURN_VALUE not in t.frame.assignments:
        t.frame.assignments[RETURN_VALUE] = node
    t.frame.set_flags(True)


@handles(ast.Break, ast.Continue)
def _jump(t: Tracer, node: ast.Break | ast.Continue) -> None:
    t.frame.variables[SKIP] = True
    if isinstance(node, ast.Break) and t.frame.loop:
        t.frame.variables[STOP] = t.frame.loop.has_break = True


@handles(ast.Assert)
def _assert(t: Tracer, node: ast.Assert) -> None:
    if isinstance(node.test, ast.BoolOp):
        condition = condition_of(t, node.test)
    else:
        value = t.visit(node.test)
        condition = truth(
            t, reductions.reduce("all", t.b, value) if isinstance(value, Value) else value
        )
    if condition is True:
        return
    message = t.visit(node.msg) if node.msg else ast.unparse(node.test)
    if condition is False and t.b.region.depth == 0 and printing.is_known(message):
        raise CompileError(f"assertion failed at compile time: {message}")
    printing.check(t.b, condition, message)


@handles(ast.Raise)
def _raise(t: Tracer, node: ast.Raise) -> None:
    if t.b.region.depth or not node.exc:
        raise CompileError(
            "raise is not supported under run-time control flow\n"
            "to fail at run time, write: assert condition, message"
        )
    error = t.visit(node.exc)
    name = error.__name__ if isinstance(error, type) else f"{type(error).__name__}: {error}"
    raise CompileError(f"the kernel raises {name}")
