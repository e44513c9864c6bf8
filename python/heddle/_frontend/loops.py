"""`for` and `while`, unrolled or at run time."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from .._dtypes import bool_, int64
from .._errors import CompileError
from . import limits
from .aliases import changed_while_iterated
from .branches import choose, condition_of, run_block, unless
from .carrying import LoopBody
from .flow import Loop
from .frames import RETURNED, SKIP, STOP, UNBOUND, LoopTargets
from .merging import Pending, Unusable, same
from .operations import lists
from .operations.casts import cast
from .operations.elementwise import where
from .operations.ir import Origin, Value
from .operations.primitives import apply, compare, logical_not
from .operations.views import Index
from .ranges import Counting, Range, Unrolled, items_of, too_many_iterations
from .targets import assign
from .tracer import Tracer, handles

_REPEAT = "$repeat"


def _iteration(t: Tracer, node: Loop, item: object = None) -> None:
    if isinstance(node, ast.For):
        assign(t, node.target, item)
    run_block(t, t.frame.flow.loop_bodies[node])
    t.frame.variables[SKIP] = t.frame.variables[STOP]


@contextmanager
def _looping(t: Tracer, node: Loop) -> Iterator[None]:
    """Makes `node` the target of break and continue, and then runs its else block."""
    frame = t.frame
    live = frame.flow.live_after[node]
    outer, frame.loop = frame.loop, LoopTargets(frame.flow.live_at_head[node], live)
    try:
        yield
    finally:
        frame.loop = outer
    stopped = frame.variables[STOP]
    frame.set_flags(frame.variables[RETURNED])
    if node.orelse and stopped is not True:
        frame.variables["$stopped"] = stopped
        unless(t, "$stopped", lambda: run_block(t, node.orelse), live)
        frame.variables.pop("$stopped", None)


def _preset(t: Tracer, node: ast.For, start: Index, certain: bool) -> None:
    """Gives the loop's variable the value that it holds if the loop never runs."""
    if not isinstance(node.target, ast.Name):
        raise t.frame.file.error("the variable of a loop over a range must be a name", node.target)
    value = start if certain else t.frame.variables.get(node.target.id, UNBOUND)
    if isinstance(value, Pending):
        if value.assigned is True:
            value = value.value
        elif value.assigned is False or getattr(value.value, "dtype", int64) is not int64:
            value = start
        else:
            value = where(t.b, value.assigned, value.value, start)
    t.frame.variables[node.target.id] = start if isinstance(value, Unusable) else value


@handles(ast.For)
def _for(t: Tracer, node: ast.For) -> None:
    iterable = t.visit(node.iter)
    if isinstance(iterable, range | Range | Unrolled) and iterable.start is not None:
        _preset(t, node, iterable.start, certain=isinstance(iterable, range) and bool(iterable))
    with _looping(t, node):
        if isinstance(iterable, Range):
            _count(t, node, iterable, certain=False)
        elif isinstance(iterable, lists.TensorList):
            span = Range(0, iterable.table.shape[0], 1)
            _count(t, node, span, certain=False, item=partial(lists.subscript, t.b, iterable))
        elif isinstance(iterable, range) and iterable:
            _count(t, node, Range(iterable.start, iterable.stop, iterable.step), certain=True)
        else:
            _unroll(t, node, t.at(node.iter, items_of, t, iterable))


def _unroll(t: Tracer, node: ast.For, items: list[object]) -> None:
    lists = {name: t.frame.variables.get(name) for name in changed_while_iterated(node)}
    copies = {name: tuple(x) for name, x in lists.items() if isinstance(x, list)}
    for done, item in enumerate(items, 1):
        unless(t, SKIP, partial(_iteration, t, node, item), t.frame.flow.live_at_head[node])
        # Python would see such a change, but `items` was taken beforehand.
        for name, copy in copies.items():
            now = t.frame.variables.get(name)
            if isinstance(now, list) and not same(tuple(now[done:]), copy[done:]):
                raise CompileError(
                    f"this loop changes items of {name} that it has yet to reach\n"
                    f"loop over hd.unroll(len({name})) instead"
                )


def _count(
    t: Tracer,
    node: ast.For,
    span: Range,
    certain: bool,
    item: Callable[[Value], object] = lambda i: i,
) -> None:
    b = t.b
    counting = Counting(b, span)
    counters: list[Value] = []

    def iterate() -> None:
        counters.append(b.fresh(int64, (), Origin.PYTHON))
        _iteration(t, node, item(counting.variable(b, counters[-1])))

    body = LoopBody(t, node, iterate, certain)
    counter, region, stop = counters[-1], body.path.region, body.path.variables[STOP]
    if stop is False:
        body.leave(
            b.for_op(counter, counting.bounds, body.initial, body.arguments, region, body.yielded)
        )
        return
    lower, upper, step = counting.bounds
    with b.inside(region):
        # Comparing what is left with the step is right even where the next counter would wrap.
        more = compare(b, "ugt", apply(b, "arith.subi", upper, counter), step)
        repeat = apply(b, "arith.andi", more, logical_not(b, cast(b, stop, bool_)))
        following = apply(b, "arith.addi", counter, step)
    enter = compare(b, "slt", lower, upper)
    arguments, yielded = [counter, *body.arguments], [following, *body.yielded]
    body.leave(b.while_op(enter, [lower, *body.initial], arguments, region, repeat, yielded)[1:])


@handles(ast.While)
def _while(t: Tracer, node: ast.While) -> None:
    """Unrolls for as long as it is known whether the loop goes on, and leaves the rest to run."""
    with _looping(t, node):
        for _ in range(limits.UNROLLED_ITERATIONS + 1):
            if t.frame.variables[SKIP] is not False:
                live = t.frame.flow.live_at_head[node]
                unless(t, SKIP, lambda: _repeat(t, node, condition_of(t, node.test)), live)
                return
            condition = condition_of(t, node.test)
            if condition is not True:
                _repeat(t, node, condition)
                return
            _iteration(t, node)
        raise too_many_iterations()


def _repeat(t: Tracer, node: ast.While, enter: Value | bool) -> None:
    if enter is False:
        return
    b = t.b
    tests: list[Value | bool] = []

    def test() -> Value | bool:
        tests.append(condition_of(t, node.test))
        return tests[-1]

    def iterate() -> None:
        tests.clear()
        _iteration(t, node)
        repeat = choose(t, t.frame.variables[STOP], lambda: False, test)
        t.frame.variables[_REPEAT] = repeat

    body = LoopBody(t, node, iterate, certain=enter is True)
    repeat = body.path.variables[_REPEAT]
    go, repeat = cast(b, enter, bool_), cast(b, repeat, bool_)
    body.leave(b.while_op(go, body.initial, body.arguments, body.path.region, repeat, body.yielded))
    if enter is True and all(x is True for x in tests) and not body.targets.has_break:
        t.frame.set_flags(True)
