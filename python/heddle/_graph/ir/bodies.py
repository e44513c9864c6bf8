"""Traces the functions of maps and the kernels of calls, once for each kind of arguments."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from ..._dtypes import DType
from ..._errors import CompileError
from ..._frontend import Argument, ConstArg, Guard, Trace, held_now, trace
from ..._frontend.calls import call
from ..._frontend.operations.casts import as_value, cast, operand
from ..._frontend.operations.ir import Origin, Value
from ..._frontend.tracer import OutOfBudgetError, Tracer

_CAPACITY = 4096


class Element(NamedTuple):
    """A run-time argument of a map's function. A weak one promotes as a Python number does."""

    dtype: DType
    weak: bool


class Body(NamedTuple):
    """The region of a map, with a NUL wherever its location belongs."""

    text: str
    dtype: DType
    weak: bool
    guards: Sequence[Guard]
    snapshots: Sequence[Callable[[], bool]]


_Traced = TypeVar("_Traced", Body, Trace)
_traces: dict[Hashable, Any] = {}


def is_current(traced: Body | Trace) -> bool:
    """Whether all that a trace read from outside its function is as it was."""
    return all(held_now(holder, name) is value for holder, name, value in traced.guards) and all(
        unchanged() for unchanged in traced.snapshots
    )


class _Same:
    """Stands in a key for a value that has no hash, and keeps its address from being reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


def constant_key(x: object) -> Hashable:
    """Tells apart what `==` does not, such as 1, 1.0 and True, or the two zeros."""
    if isinstance(x, float):
        return float, x.hex()
    if isinstance(x, tuple | list):
        return type(x), *map(constant_key, x)
    try:
        hash(x)
    except (TypeError, CompileError):
        return _Same(x)
    return type(x), x


def _function_key(fn: Callable[..., object]) -> Hashable:
    """Equal for the lambdas that one expression makes around equal values."""
    if not isinstance(fn, FunctionType) or fn.__kwdefaults__:
        return fn
    cells = tuple(held_now(cell, None) for cell in fn.__closure__ or ())
    return fn.__code__, id(fn.__globals__), constant_key((cells, fn.__defaults__))


def _cached(key: Hashable, make: Callable[[], _Traced]) -> _Traced:
    found: _Traced | None = _traces.get(key)
    if found is None or not is_current(found):
        if len(_traces) >= _CAPACITY:
            _traces.clear()
        found = _traces[key] = make()
    return found


def trace_map(fn: Callable[..., object], arguments: Sequence[object], dtype: DType | None) -> Body:
    """`arguments` are `Element`s and compile-time values. The result is cast to `dtype`."""
    keys = [x if type(x) is Element else constant_key(x) for x in arguments]
    return _cached((_function_key(fn), dtype, *keys), lambda: _trace_map(fn, arguments, dtype))


def _trace_map(fn: Callable[..., object], arguments: Sequence[object], dtype: DType | None) -> Body:
    t = Tracer()
    t.depth = 1  # As a helper of a kernel, the function may return a value.
    b = t.b
    values = [
        b.fresh(x.dtype, (), Origin.PYTHON if x.weak else Origin.TILE)
        if type(x) is Element
        else t.outside.capture(x)
        for x in arguments
    ]
    try:
        returned = operand(call(t, fn, values, {}))
    except OutOfBudgetError as error:
        raise error.args[0] from None
    result = as_value(b, returned) if dtype is None else cast(b, returned, dtype)
    if result.shape or not isinstance(result, Value):
        raise CompileError(f"the function of a map must give a scalar, but gave {result!r}")
    lines = [*b.prologue.lines, *b.region.lines]
    lines = [line.rpartition(" loc(")[0] + " \0" if line[-1] == ")" else line for line in lines]
    if parameters := [f"{x.name}: {x.type} \0" for x in values if isinstance(x, Value)]:
        lines.insert(0, f"^bb0({', '.join(parameters)}):")
    lines.append(f"graph.yield {result.name} : {result.type} \0")
    weak = result.origin is not Origin.TILE
    return Body("\n".join(lines), result.dtype, weak, t.outside.guards, t.outside.snapshots)


def trace_kernel(fn: FunctionType, arguments: Mapping[str, Argument]) -> Trace:
    keys = [constant_key(x.value) if isinstance(x, ConstArg) else x for x in arguments.values()]
    return _cached((trace, fn, *keys), lambda: trace(fn, arguments))
