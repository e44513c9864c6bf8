"""The tables that native dispatch reads, and what fills them on a miss."""

from __future__ import annotations

import contextlib
import inspect
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple, cast

from .. import _native, _targets
from .._errors import CompileError, LaunchError, with_article
from .._frontend import (
    Argument,
    ConstArg,
    ListArg,
    PackedArg,
    ScalarArg,
    TensorArg,
    TupleArg,
    const_parameters,
    held_now,
    same_constant,
    trace,
)
from .._interop import DTYPE_OF_CODE
from . import caching
from .compiled import find_ptxas

Schedule = tuple[tuple[str, int], ...]

# A program that passes a new lambda or sets a global before each launch must not grow for ever.
_MAX_KEYS = 1024
_MAX_TRACES_PER_KEY = 8


class Facts(NamedTuple):
    """The fields of `#tile.facts`."""

    unit_dim: int
    aligned: bool
    whole: bool
    mappable: bool
    small: bool
    distinct: bool

    def __str__(self) -> str:
        fields = (f"{name} = {str(value).lower()}" for name, value in self._asdict().items())
        return f"#tile.facts<{', '.join(fields)}>"


def _argument(kind: str, *fields: Any) -> Argument:
    if kind == "tensor":
        return TensorArg(DTYPE_OF_CODE[fields[0]], fields[1])
    if kind == "packed":
        return PackedArg(DTYPE_OF_CODE[fields[0]], *fields[1:])
    if kind == "list":
        return ListArg(DTYPE_OF_CODE[fields[0]])
    return ScalarArg(*fields) if kind == "scalar" else ConstArg(*fields)


def _arguments(names: Iterable[str], described: Sequence[Any]) -> dict[str, Argument]:
    arguments: dict[str, Argument] = {}
    for name, (kind, *details) in zip(names, described, strict=True):
        if kind == "tuple":
            arguments[name] = whole = TupleArg(details[0], len(details[1]))
            arguments |= _arguments(whole.labels(name), details[1])
        else:
            arguments[name] = _argument(kind, *details)
    return arguments


def _as_list(described: Any) -> Any:
    """A tuple of tensors of one dtype as a list of them. Anything else stays as it is."""
    fields = described[2] if described[0] == "tuple" else []
    is_alike = fields and all(x[0] == "tensor" and x[1] == fields[0][1] for x in fields)
    return ("list", fields[0][1]) if is_alike else described


def _summary(argument: Argument) -> str:
    if isinstance(argument, PackedArg):
        return (
            f"{with_article(argument.dtype)} tensor of rank {argument.rank}, "
            f"packed along axis {argument.axis}"
            + (f" in the order {argument.order}" if argument.order else "")
            + ("" if argument.exact else ", with bits to spare")
        )
    if isinstance(argument, TensorArg):
        return f"{with_article(argument.dtype)} tensor of rank {argument.rank}"
    if isinstance(argument, ListArg):
        return f"a list of {argument.dtype} tensors"
    if isinstance(argument, ScalarArg):
        return f"a run-time {argument.kind.__name__}"
    if isinstance(argument, TupleArg):
        return f"{with_article(argument.kind.__name__)} of {argument.length}"
    return reprlib.repr(argument.value)


class Specialization:
    """One trace of a kernel, and the modules compiled from it."""

    # What a launch reads is in slots, which are quicker to reach.
    __slots__ = ("__dict__", "guards", "lists", "modules", "snapshots", "written")

    def __init__(self, dispatcher: Dispatcher, arguments: dict[str, Argument], cause: str) -> None:
        self._dispatcher = dispatcher
        self._cause = cause
        # This also keeps alive the constants whose addresses are in the key.
        self._arguments = arguments
        self._trace = trace(dispatcher.fn, arguments)
        #: Those of the IR, and whether each is a tensor.
        self._parameters: dict[str, bool] = {}
        for name, argument in arguments.items():
            if not isinstance(argument, ConstArg | TupleArg):
                self._parameters[name] = not isinstance(argument, ScalarArg)
            if isinstance(argument, ListArg):
                self._parameters[f"{name}.table"] = True
            if isinstance(argument, PackedArg):
                self._parameters |= {f"{name}.first": False, f"{name}.count": False}

        self.guards = tuple((g.holder, g.name, g.value) for g in self._trace.guards)
        self.snapshots = tuple(self._trace.snapshots)
        self.written = bytes(name in self._trace.written for name in self._parameters)
        #: The positions of the named tuples that the kernel takes as lists of tensors.
        self.lists: tuple[int, ...] = ()
        self.modules: dict[object, _native.Module] = {}

    def _tensor_facts(self, facts: list[Any]) -> dict[str, Facts]:
        return {
            name: Facts(*each)
            for name, each in zip(self._parameters, facts, strict=True)
            if self._parameters[name]
        }

    def ir(self, facts: list[Any], schedule: Schedule) -> str:
        texts = {name: str(each) for name, each in self._tensor_facts(facts).items()}
        return self._trace.module(texts, {**dict(schedule), "require": self._dispatcher.require})

    def load(
        self, key: object, where: str | _native.Device, facts: list[Any], schedule: Schedule
    ) -> _native.Module:
        """`where` is the target for host arrays, or the device that the tensors are on."""
        if isinstance(where, str):
            target, device = where, _targets.device_for(where)
        else:
            target, device = _targets.target_for(where), where

        state: dict[str, object] = {"the target": target, **dict(schedule)}
        state |= {name: _summary(argument) for name, argument in self._arguments.items()}
        for name, each in self._tensor_facts(facts).items():
            state |= {f"{name}.{field}": value for field, value in each._asdict().items()}
        dispatcher = self._dispatcher
        before, dispatcher.last_state = dispatcher.last_state, state

        ir = self.ir(facts, schedule)
        ptxas = find_ptxas(target) if "no_spills" in dispatcher.require else None
        module = caching.load(
            dispatcher.name, ir, target, device, ptxas, lambda: self._why(before, state)
        )
        self.modules[key] = module
        return module

    def _why(self, before: Mapping[str, object], now: Mapping[str, object]) -> str:
        if not before:
            return "first launch"
        causes = [self._cause] if self._cause and not self.modules else []
        causes += [
            f"{name} was {before.get(name, 'unset')} and is {now.get(name, 'unset')}"
            for name in {**before, **now}
            if before.get(name) != now.get(name)
        ]
        return "; ".join(causes) or "a constant is another object"

    def constant(self, name: str) -> Any:
        return cast(ConstArg, self._arguments[name]).value

    @property
    def changes(self) -> str:
        """As `staleness`, but empty if all that the trace read still has an equal value."""
        holds = all(same_constant(held_now(holder, name), x) for holder, name, x in self.guards)
        return "" if holds and all(same() for same in self.snapshots) else self.staleness()

    def staleness(self) -> str:
        """What has changed since the trace."""
        names = {
            name or "a closure variable"
            for holder, name, value in self.guards
            if held_now(holder, name) is not value
        }
        return f"{', '.join(sorted(names)) or 'a captured container'} changed"


class Dispatcher:
    """What a kernel shares with its `options` variants."""

    __slots__ = ("__dict__", "__weakref__", "signature", "specializations")

    def __init__(self, fn: FunctionType, require: tuple[str, ...]) -> None:
        self.fn = fn
        self.require = require
        self.name = fn.__name__
        self.python_signature = inspect.signature(fn, follow_wrapped=False)
        self.parameters = self.python_signature.parameters
        for each in self.parameters.values():
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                raise CompileError(
                    f"a kernel cannot take {each}\nname each parameter",
                    fn.__code__.co_filename,
                    fn.__code__.co_firstlineno,
                )
        self.constants = const_parameters(fn)
        self.signature = _native.Signature(
            self.name, [(each, name in self.constants) for name, each in self.parameters.items()]
        )
        self.specializations: dict[bytes, tuple[Specialization, ...]] = {}
        self.last_state: Mapping[str, object] = {}

    def specialize(self, key: bytes, described: list[tuple[Any, ...]]) -> Specialization:
        stale = self.specializations.get(key, ())
        made = self._trace(described, stale[0].staleness() if stale else "")
        if len(self.specializations) >= _MAX_KEYS:
            self.specializations.clear()
        self.specializations[key] = (made, *stale)[:_MAX_TRACES_PER_KEY]
        return made

    def _trace(self, described: list[tuple[Any, ...]], cause: str) -> Specialization:
        """A named tuple of tensors also serves a kernel that is written for a list of them."""
        try:
            return Specialization(self, _arguments(self.parameters, described), cause)
        except CompileError:
            listed = [*map(_as_list, described)]
            if lists := tuple(i for i, x in enumerate(listed) if x is not described[i]):
                with contextlib.suppress(CompileError):
                    made = Specialization(self, _arguments(self.parameters, listed), cause)
                    made.lists = lists
                    return made
            raise


def call_by_name(
    kernel: str, function: Callable[..., object], arguments: dict[str, object], role: str = "grid"
) -> object:
    """Calls a function with the kernel's arguments that it names."""
    if isinstance(function, FunctionType):
        # The usual lambda, without the microseconds that `inspect` takes.
        code = function.__code__
        names = code.co_varnames[: code.co_argcount]
        is_plain = not code.co_kwonlyargcount and not code.co_flags & inspect.CO_VARKEYWORDS
        if is_plain and all(name in arguments for name in names):
            return function(*[arguments[name] for name in names])

    chosen: dict[str, object] = {}
    for name, each in inspect.signature(function).parameters.items():
        if each.kind == each.VAR_KEYWORD:
            chosen |= arguments
        elif name in arguments:
            chosen[name] = arguments[name]
        elif each.default is each.empty and each.kind != each.VAR_POSITIONAL:
            raise LaunchError(
                f"{kernel}: the {role} function names '{name}', but the kernel's parameters are "
                + ", ".join(arguments)
                + f"\nname those that it needs, as in `lambda {[*arguments, ''][0]}: ...`, "
                "or take them all as a dict with `lambda **meta: ...`"
            )
    return function(**chosen)
