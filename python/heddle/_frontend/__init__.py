"""The front end: it walks a kernel's syntax tree, evaluates what is known, and writes tile IR."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from .._dtypes import DType, dtype, int64
from .._errors import CompileError
from . import loops, statements  # noqa: F401  (they register their handlers)
from .guards import MISSING, Guard, held_now, same_constant
from .inlining import from_python, inline
from .operations.ir import Origin, Value, quote
from .operations.lists import TensorList
from .operations.packing import PackedArg, packed_view
from .operations.printing import format_value
from .operations.views import View, argument_view
from .parameters import (
    Argument,
    ConstArg,
    ListArg,
    ScalarArg,
    TensorArg,
    TupleArg,
    const_fields,
    const_parameters,
)
from .tracer import OutOfBudgetError, Tracer

__all__ = [
    "MISSING",
    "Argument",
    "ConstArg",
    "Guard",
    "ListArg",
    "PackedArg",
    "ScalarArg",
    "TensorArg",
    "Trace",
    "TupleArg",
    "const_fields",
    "const_parameters",
    "format_value",
    "held_now",
    "same_constant",
    "trace",
]

_IR_VERSION = 1


@dataclass(frozen=True)
class Trace:
    """A kernel's IR for one set of argument types, and when it stays valid."""

    #: The tensor parameters that the kernel writes.
    written: frozenset[str]
    #: Whether it prints or asserts.
    speaks: bool
    guards: list[Guard]
    #: Checks of what a guard cannot express, such as the contents of a list.
    snapshots: list[Callable[[], bool]]
    _symbol: str
    _parameters: dict[str, str]
    _body: str
    _location: str

    def module(self, facts: Mapping[str, str], options: Mapping[str, Any]) -> str:
        """The whole IR, given the `#tile.facts` of tensor parameters.

        `options` may hold "warps" and "stages" (ints), "persistent" (a bool) and "require" (names).
        """
        parameters = []
        for name, declaration in self._parameters.items():
            known = f", tile.facts = {facts[name]}" if name in facts else ""
            parameters.append(
                f"{declaration} {{tile.name = {quote(name)}{known}}} {self._location}"
            )
        schedule = [f"tile.{k} = {options[k]} : i32" for k in ("warps", "stages") if k in options]
        if (persistent := options.get("persistent")) is not None:
            schedule.append(f"tile.persistent = {'true' if persistent else 'false'}")
        if required := options.get("require"):
            schedule.append(f"tile.require = [{', '.join(map(quote, required))}]")
        attributes = f" attributes {{{', '.join(schedule)}}}" if schedule else ""
        return (
            f"module attributes {{tile.version = {_IR_VERSION} : i32}} {{\n"
            f"func.func @{self._symbol}({', '.join(parameters)}){attributes} {{\n"
            f"{self._body}\n}} {self._location}\n}} {self._location}\n"
        )


def trace(fn: FunctionType, arguments: Mapping[str, Argument]) -> Trace:
    """Traces a kernel. `arguments` describes each of its parameters and their fields, in order."""
    t = Tracer()
    kernel = from_python(t, fn)
    b = t.b
    b.location = location = kernel.file.location(kernel.node)
    parameters: dict[str, str] = {}

    def tensor(name: str, dtype: DType, rank: int) -> View:
        root, view = argument_view(b, name, dtype, rank)
        parameters[name] = f"{root.name}: {root.type}"
        return view

    def scalar(name: str, kind: type) -> Value:
        value = b.fresh(dtype(kind), (), Origin.PYTHON)
        parameters[name] = f"{value.name}: {value.type}"
        return value

    pending = iter(arguments.items())

    def receive(name: str, argument: Argument) -> object:
        match argument:
            case ConstArg():
                return t.outside.capture(argument.value)
            case TupleArg():
                return argument.make([receive(*next(pending)) for _ in range(argument.length)])
            case TensorArg():
                return tensor(name, argument.dtype, argument.rank)
            case PackedArg():
                carriers = tensor(name, argument.carrier, argument.rank)
                first, count = scalar(f"{name}.first", int), scalar(f"{name}.count", int)
                return packed_view(b, argument, carriers, first, count)
            case ListArg():
                span = tensor(name, argument.dtype, 1)
                return TensorList(span, tensor(f"{name}.table", int64, 2))
        return scalar(name, argument.kind)

    values = {name: receive(name, argument) for name, argument in pending}
    try:
        inline(t, kernel, values)
    except OutOfBudgetError as error:
        raise error.args[0] from None
    except RecursionError:
        message = "the kernel's expressions, branches and calls nest too deeply for Python's stack"
        raise kernel.file.error(message + "\nsplit them up", kernel.node) from None
    except CompileError as error:
        if error.file is None:
            raise kernel.file.error(error.message, kernel.node) from None
        raise error.with_traceback(None) from None
    body = "\n".join([*b.prologue.lines, *b.region.lines, f"return {location}"])
    written, outside = frozenset(b.written), t.outside
    symbol = quote(fn.__name__)
    return Trace(
        written, b.speaks, outside.guards, outside.snapshots, symbol, parameters, body, location
    )
