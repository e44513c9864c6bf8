"""The record of everything that a trace reads from outside the kernel."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from fractions import Fraction
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from .._dtypes import DType
from .operations.casts import unboxed
from .operations.ir import RunTime

#: Stands for a name that is not defined.
MISSING: Any = object()

_CONTAINERS = (tuple, list, dict, set, frozenset)
_IMMUTABLE = (
    int | float | str | bytes | range | slice | DType | Enum | Fraction | None
    | np.generic | np.dtype | np.finfo | np.iinfo
)  # fmt: skip


class Guard(NamedTuple):
    """Holds while `holder[name]`, a cell's contents or an object's attribute is `value`."""

    holder: Any
    name: str | None
    value: Any


def held_now(holder: Any, name: str | None) -> object:
    """What a guard on `holder` and `name` would find."""
    if isinstance(holder, dict):
        return holder.get(name, MISSING)
    try:
        return getattr(holder, name or "cell_contents")
    except (AttributeError, ValueError):
        return MISSING


def same_constant(x: object, y: object) -> bool:
    """Whether a kernel could not tell two compile-time values apart."""
    if x is y:
        return True
    if type(x) is not type(y):
        return False
    if isinstance(x, tuple | list) and isinstance(y, tuple | list):
        return len(x) == len(y) and all(map(same_constant, x, y))
    if isinstance(x, np.ndarray) and isinstance(y, np.ndarray):
        return (x.dtype, x.shape) == (y.dtype, y.shape) and x.tobytes() == y.tobytes()
    if isinstance(x, float | np.generic):
        return repr(x) == repr(y)
    by_value = int | str | bytes | range | Fraction | np.dtype | MethodType | BuiltinMethodType
    return isinstance(x, by_value) and x == y


def _contents(container: Any) -> list[object]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _is_transparent(x: object) -> bool:
    """Whether `x` can change only in ways that `Outside.capture` watches."""
    if isinstance(x, _CONTAINERS):
        return all(map(_is_transparent, _contents(x)))
    return isinstance(x, _IMMUTABLE | RunTime | type | ModuleType | FunctionType)


class Outside:
    """Reads values from outside the kernel, and notes how to tell when they have changed."""

    def __init__(self) -> None:
        self._guards: dict[tuple[int, str | None], Guard] = {}
        self._seen: dict[int, object] = {}
        self.snapshots: list[Callable[[], bool]] = []

    @property
    def guards(self) -> list[Guard]:
        return list(self._guards.values())

    def _guard(self, holder: object, name: str | None, value: object) -> Any:
        self._guards[id(holder), name] = Guard(holder, name, value)
        return self.capture(value)

    def capture(self, value: object) -> Any:
        """Watches the contents of every list, dict and set in `value`."""
        pending = [value]
        while pending:
            item = pending.pop()
            if isinstance(item, _CONTAINERS) and id(item) not in self._seen:
                self._seen[id(item)] = item
                pending += self._snapshot(item)
        return unboxed(value)

    def _snapshot(self, container: Any) -> list[object]:
        items = _contents(container)
        if not isinstance(container, tuple | frozenset):
            self.snapshots.append(lambda: same_constant(_contents(container), items))
        return items

    def evaluate(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
        """Calls a pure function, and watches its result if the arguments have hidden state."""
        if _is_transparent([getattr(function, "__self__", None), args, kwargs]):
            return unboxed(function(*args, **kwargs))
        return self.watch(lambda: function(*args, **kwargs))

    def entry(self, namespace: dict[str, Any], name: str) -> Any:
        return self._guard(namespace, name, namespace.get(name, MISSING))

    def cell(self, cell: CellType) -> Any:
        try:
            return self._guard(cell, None, cell.cell_contents)
        except ValueError:
            return MISSING

    def attribute(self, holder: object, name: str) -> Any:
        if isinstance(holder, ModuleType) and name in vars(holder):
            return self.entry(vars(holder), name)
        value = getattr(holder, name, MISSING)
        if type(holder) in _CONTAINERS or isinstance(holder, _IMMUTABLE):
            return unboxed(value)
        if isinstance(holder, tuple) and name in getattr(holder, "_fields", ()):
            return unboxed(value)
        is_stored = value is not MISSING and getattr(holder, name) is value
        if is_stored and not isinstance(holder, dict | CellType):
            return self._guard(holder, name, value)
        return self.watch(lambda: getattr(holder, name, MISSING))

    def watch(self, read: Callable[[], object]) -> Any:
        """For a value that is made anew by each read, such as a property's."""
        value = read()

        def unchanged() -> bool:
            try:
                return same_constant(read(), value)
            except Exception:
                return False

        self.snapshots.append(unchanged)
        return self.capture(value)

    def function(self, function: FunctionType) -> None:
        """Reloading tools change a function's code and defaults in place."""
        for name in ("__code__", "__defaults__"):
            self._guard(function, name, getattr(function, name))
        if function.__kwdefaults__:
            self._guard(function, "__kwdefaults__", function.__kwdefaults__)
