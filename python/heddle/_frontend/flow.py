"""Which variables a function assigns, and where each may still be read."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache

from .aliases import changed_variable, unaliased
from .source import Definition

Names = frozenset[str]
Loop = ast.For | ast.While

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def _scope(node: ast.AST) -> Iterator[ast.AST]:
    """`node` and all below it that binds names in the same scope."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, (ast.FunctionDef, ast.Lambda, *_COMPREHENSIONS)):
            pending += ast.iter_child_nodes(node)


def assigned(*nodes: ast.AST) -> Names:
    result = set()
    for root in nodes:
        for node in _scope(root):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                result.add(node.id)
            elif isinstance(node, ast.FunctionDef):
                result.add(node.name)
    return frozenset(result)


def _read(node: ast.AST) -> Names:
    names = (n for n in ast.walk(node) if isinstance(n, ast.Name))
    return frozenset(n.id for n in names if isinstance(n.ctx, ast.Load))


def parameters(node: Definition) -> list[str]:
    a = node.args
    return [p.arg for p in (*a.posonlyargs, *a.args, a.vararg, *a.kwonlyargs, a.kwarg) if p]


class Flow:
    """The liveness of a function's variables. It ignores which conditions are constants.

    A function's body is given a final `return` and a loop's a final `continue`, so that every
    path through either leaves in the same way.
    """

    def __init__(self, node: Definition) -> None:
        if isinstance(node, ast.Lambda):
            self.body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
        else:
            self.body = [*node.body, ast.copy_location(ast.Return(None), node)]
        self.locals = assigned(*self.body).union(parameters(node))
        inner = [n for s in self.body for n in ast.walk(s) if isinstance(n, Definition)]
        #: What nested functions read. They may run at any time, so it is always live.
        self.captured = self.locals & {
            name for n in inner for name in _read(n).difference(parameters(n))
        }
        #: Where a variable's list or dict may be copied instead of changed in place.
        private = self.locals - self.captured
        self.unaliased = {x for x in unaliased(self.body, parameters(node)) if x.id in private}
        loops = [n for s in self.body for n in _scope(s) if isinstance(n, Loop)]
        self.loop_bodies = {n: [*n.body, ast.copy_location(ast.Continue(), n)] for n in loops}
        self.loop_assigns = {n: self._assigned_in(n) for n in loops}
        self.live_after: dict[ast.stmt, Names] = {}
        #: What is live where an iteration of each loop ends.
        self.live_at_head: dict[Loop, Names] = {}
        self._reads: dict[ast.AST, Names] = {}
        self._changed = True
        while self._changed:
            self._changed = False
            entry = self._block(self.body, self.captured, None)
        targets = assigned(*(n.target for n in loops if isinstance(n, ast.For)))
        #: Loop variables that may be read after a loop that never ran.
        self.counters = (targets & entry).difference(parameters(node))

    def _assigned_in(self, loop: Loop) -> Names:
        parts = [loop.target if isinstance(loop, ast.For) else loop.test, *loop.body]
        changed = (changed_variable(node) for part in parts for node in _scope(part))
        return assigned(*parts) | {name.id for name in changed if name and name in self.unaliased}

    def _uses(self, node: ast.AST) -> Names:
        if node not in self._reads:
            self._reads[node] = _read(node) & self.locals
        return self._reads[node]

    def _block(self, body: list[ast.stmt], live: Names, loop: Loop | None) -> Names:
        for statement in reversed(body):
            self.live_after[statement] = live
            live = self._statement(statement, live, loop) | self.captured
        return live

    def _statement(self, node: ast.stmt, live: Names, loop: Loop | None) -> Names:
        match node:
            case ast.If():
                branches = self._block(node.body, live, loop) | self._block(node.orelse, live, loop)
                return branches | self._uses(node.test)
            case ast.For() | ast.While():
                return self._loop(node, live, loop)
            case ast.Break() if loop:
                return self.live_after[loop]
            case ast.Continue() if loop:
                return self.live_at_head[loop]
            case ast.Return():
                return self._uses(node)
            case ast.Assign():
                return (live - assigned(*node.targets)) | self._uses(node)
            case ast.AnnAssign() if node.value:
                return (live - assigned(node.target)) | self._uses(node)
            case ast.AugAssign():
                return live | assigned(node.target) | self._uses(node)
            case ast.FunctionDef():
                return (live - {node.name}) | self._uses(node)
        return live | self._uses(node)

    def _loop(self, node: Loop, live: Names, outer: Loop | None) -> Names:
        leave = self._block(node.orelse, live, outer) | live
        before = self.live_at_head.setdefault(node, leave)
        body = self._block(self.loop_bodies[node], before, node)
        if isinstance(node, ast.For):
            head = leave | (body - assigned(node.target)) | self._uses(node.target)
        else:
            head = leave | body | self._uses(node.test)
        self._changed |= head != before
        self.live_at_head[node] = head
        return head | self._uses(node.iter) if isinstance(node, ast.For) else head


flow_of = lru_cache(maxsize=1024)(Flow)
