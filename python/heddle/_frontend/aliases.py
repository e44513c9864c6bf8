"""Finding where only one variable can refer to a list or dict.

Changing one in place is then the same as assigning a changed copy to its variable, and in that
form run-time loops and branches can carry it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable

_FRESH = (ast.List, ast.ListComp, ast.Dict, ast.DictComp, ast.BinOp)
_MUTATORS = {"append", "extend", "insert", "pop", "update"}
# Functions that keep no reference to their argument.
_CONSUMERS = {"concat", "stack", "enumerate", "len", "list", "max", "min", "sum", "tuple", "zip"}


def changed_variable(node: ast.AST) -> ast.Name | None:
    """The `x` of a target `x[i]`, or of a call such as `x.append(y)`."""
    match node:
        case ast.Subscript(value=ast.Name() as name, ctx=ast.Store()):
            return name
        case ast.Call(func=ast.Attribute(value=ast.Name() as name, attr=attr)) if attr in _MUTATORS:
            return name
    return None


def changed_while_iterated(loop: ast.For) -> set[str]:
    """The variables that `loop` walks through, and whose container it also changes."""
    walked = [loop.iter]
    for node in walked:
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("enumerate", "zip"):
            walked += node.args
    names = {node.id for node in walked if isinstance(node, ast.Name)}
    changed = map(changed_variable, ast.walk(loop)) if names else ()
    return names & {name.id for name in changed if name}


def _harmless(node: ast.AST) -> list[ast.AST]:
    """The parts of `node` that can be such a variable without gaining an alias."""
    match node:
        case ast.Assign(targets=[ast.Name() as name], value=value) if isinstance(value, _FRESH):
            return [name]
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            if any(isinstance(part, ast.Starred) for part in (*targets, *values)):
                return []
            return [x for x, y in zip(targets, values, strict=False) if isinstance(y, _FRESH)]
        case ast.Assign(targets=[ast.Tuple()], value=value):
            return [value]
        case ast.Subscript(value=part) | ast.For(iter=part) | ast.comprehension(iter=part):
            return [part]
        case ast.Starred(value=part, ctx=ast.Load()) | ast.AugAssign(target=part):
            return [part]
        case ast.BinOp():
            return [node.left, node.right]
        case ast.Return(value=value) if value:
            return [value]
        case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called)) if (
            called in _CONSUMERS
        ):
            return list(node.args)
    return [changed] if (changed := changed_variable(node)) else []


def _renewed(node: ast.stmt) -> set[str]:
    """The variables to which a statement gives a container that it has just made."""
    parts = _harmless(node) if isinstance(node, ast.Assign) else []
    renewed = {x for x in parts if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    stored = (x for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store))
    return {x.id for x in renewed} - {x.id for x in stored if x not in renewed}


def unaliased(body: list[ast.stmt], parameters: Iterable[str]) -> set[ast.Name]:
    """The uses of a variable that no path reaches with an alias of its value."""
    found: set[ast.Name] = set()

    def use(part: ast.AST, shared: set[str]) -> set[str]:
        nodes = list(ast.walk(part))
        harmless = {x for node in nodes for x in _harmless(node)}
        names = [node for node in nodes if isinstance(node, ast.Name)]
        shared = shared | {name.id for name in names if name not in harmless}
        found.update(name for name in names if name.id not in shared)
        return shared

    def walk(block: list[ast.stmt], shared: set[str]) -> set[str]:
        for node in block:
            match node:
                case ast.If():
                    shared = use(node.test, shared)
                    shared = walk(node.body, shared) | walk(node.orelse, shared)
                case ast.For() | ast.While():
                    # Any part of a loop may have run before any other.
                    shared = use(node, shared)
                    walk(node.body, shared)
                    walk(node.orelse, shared)
                case _:
                    shared = use(node, shared) - _renewed(node)
        return shared

    walk(body, set(parameters))
    return found
