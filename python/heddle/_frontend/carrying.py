"""Tracing the body of a run-time loop until what it carries has settled."""

from __future__ import annotations

from collections.abc import Callable

from .._errors import CompileError
from . import limits
from .branches import Path, conflict
from .flow import Loop
from .frames import FLAGS, PARTLY_BOUND, RETURN_VALUE, RETURNED, STOP, UNBOUND, LoopTargets
from .merging import (
    DEAD,
    ConflictError,
    Pending,
    Same,
    Template,
    Unusable,
    fit,
    guess,
    instantiate,
    join,
    settled,
    slots,
    widest,
)
from .operations.ir import RunTime, Value
from .tracer import Tracer

_WHERE = ("before the loop", "after an iteration")


class LoopBody:
    """The traced body of a run-time loop, and the values that go in, round and out.

    A variable's type can depend on the body, as when `total = 0` later holds a tile. So the body is
    traced under a guess, and again under the join of each variable's first and last values, until
    the guess confirms itself. Most loops take one pass.
    """

    def __init__(self, t: Tracer, node: Loop, iterate: Callable[[], None], certain: bool) -> None:
        """`certain` says that the loop runs at least once."""
        self.t, self.node, self._iterate = t, node, iterate
        flow = t.frame.flow
        self._before = before = dict(t.frame.variables)
        self._assigned = assigned = flow.loop_assigns[node]
        live = flow.live_at_head[node]
        unset = {name for name in assigned if isinstance(before.get(name, PARTLY_BOUND), Unusable)}
        before.update({name: PARTLY_BOUND for name in unset if before.get(name) is UNBOUND})
        self._carried = sorted((assigned & live) - unset)
        # These leave the loop, but do not enter it.
        self._produced = sorted(unset & live) if certain else []
        live -= unset.difference(self._produced)
        self.targets = LoopTargets(live, flow.live_after[node] & live)
        self._certain = certain
        try:
            self._settle({name: guess(before[name]) for name in self._carried})
        except CompileError as error:
            # A constant may be assigned only in code that is never reached, and be needed as one.
            if all(isinstance(before[name], RunTime) for name in self._carried):
                raise
            try:
                self._settle({name: Same(before[name]) for name in self._carried})
            except CompileError:
                raise error from None
        self._connect()

    def _trace(self, templates: dict[str, Template]) -> dict[str, object]:
        t, b = self.t, self.t.b
        self._mark = b.serial
        self.arguments = [
            b.fresh(slot.dtype, slot.shape, slot.origin)
            for template in templates.values()
            for slot, _ in slots(template, DEAD)
        ]
        arguments = iter(self.arguments)
        entry = {name: instantiate(template, arguments) for name, template in templates.items()}
        self.path = Path(b.subregion(), self._before | entry)
        self.targets.has_break = False
        outer, t.frame.loop = t.frame.loop, self.targets
        try:
            self.path.run(t, self._iterate)
        finally:
            t.frame.loop = outer
        return entry

    def _settle(self, templates: dict[str, Template]) -> None:
        b, before = self.t.b, self._before
        written = set(b.written)
        for attempt in range(limits.LOOP_PASSES):
            b.written = set(written)
            adoptions = b.adoptions
            entry = self._trace(templates)
            # An integer that turns out to stay an int64 must not have adopted any other type.
            joined = {name: settled(x, before[name]) for name, x in templates.items()}
            if adoptions == b.adoptions:
                templates = dict(joined)
            conflicts = {}
            for name in self._carried:
                last = self.path.variables.get(name, DEAD)
                if isinstance(entry[name], Unusable):
                    continue
                try:
                    last = before[name] if last is entry[name] else last
                    found = settled(join(b, before[name], last, self._mark), before[name])
                    joined[name] = widest(joined[name], found) if attempt else found
                except ConflictError as error:
                    conflicts[name] = Same(conflict(self.t, name, error, _WHERE))
            # A conflict is believed only once all else has settled, since a guess may cause it.
            if joined == templates and not conflicts:
                self._templates = templates
                return
            templates = joined | conflicts if joined == templates else joined
        raise CompileError(
            "the types of this loop's variables do not settle\n"
            "give each its type before the loop, as with hd.zeros(shape, dtype)"
        )

    def _connect(self) -> None:
        b, end = self.t.b, self.path.variables
        start = {name: self._before[name] for name in self._carried}
        flags = [RETURNED, STOP] if self.node.orelse else [RETURNED]
        for name in (*self._produced, RETURN_VALUE, *flags):
            start[name] = False if name in flags else DEAD
            try:
                template = join(b, start[name], end.get(name, DEAD), self._mark)
            except ConflictError as error:
                template = Same(conflict(self.t, name, error, _WHERE))
            self._templates[name] = template = settled(template, DEAD)
            self.arguments += [
                b.fresh(s.dtype, s.shape, s.origin) for s, _ in slots(template, DEAD)
            ]
        self.initial: list[Value] = []
        self.yielded: list[Value] = []
        for name, template in self._templates.items():
            self.initial += [fit(b, *pair) for pair in slots(template, start[name])]
            with b.inside(self.path.region):
                self.yielded += [fit(b, *pair) for pair in slots(template, end.get(name, DEAD))]

    def leave(self, results: list[Value]) -> None:
        """Continues after the loop, whose results match `arguments`."""
        kinds = [slot for x in self._templates.values() for slot, _ in slots(x, DEAD)]
        values = (x.tagged(slot.origin) for x, slot in zip(results, kinds, strict=True))
        after = {name: instantiate(x, values) for name, x in self._templates.items()}
        variables = self._before | dict.fromkeys(self._assigned, PARTLY_BOUND)
        for name, value in after.items():
            last = self.path.variables.get(name)
            if self._certain and isinstance(value, Pending) and not isinstance(last, Pending):
                value = value.value
            if value is not DEAD:
                variables[name] = value
        variables.update(dict.fromkeys(FLAGS[:2], after.get(STOP, after[RETURNED])))
        self.t.frame.variables = variables
