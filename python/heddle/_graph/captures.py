"""Tells when something that a graph's function reads from outside has changed.

Python runs that function itself, so what it read is not known. What it could read is: the globals
and closure variables of the functions that it can reach, and the attributes that any of them names.
"""

from __future__ import annotations

import argparse
import ctypes
import dis
import functools
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import (
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from .._arrays.array import Array
from .._distributed.sharded import Sharded
from .._frontend import MISSING, Guard, held_now
from .._frontend.guards import same_constant
from .._launch.kernel import Kernel
from .._tracing import Symbolic
from .eager_reads import EagerReads, has_memory
from .signatures import geometry_of

_LIBRARIES = {*sys.stdlib_module_names, "heddle", "jax", "ml_dtypes", "numpy", "torch"}
# Attributes that are read without being named: by a call, by a `torch.nn.Module`, by our wrappers.
_IMPLIED = {"__call__", "__wrapped__", "forward", "_parameters", "_buffers", "_modules", "_rules"}
# With these, code can read any attribute.
_REFLECTION = {"getattr", "hasattr", "attrgetter", "vars", "__dict__", "__getattribute__"}
# Beyond these sizes a check would cost more than a call, so only the length is watched, or nothing.
_MOST_ITEMS = 10_000
_MOST_BYTES = 1 << 16

Snapshot = tuple[str, Callable[[], bool]]


def _is_library(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


class _Names(NamedTuple):
    globals: frozenset[str]
    imports: frozenset[str]
    #: Those that may be attributes.
    attributes: frozenset[str]


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> _Names:
    instructions = list(dis.get_instructions(code))
    read, imported = (
        frozenset(each.argval for each in instructions if each.opname == opname)
        for opname in ("LOAD_GLOBAL", "IMPORT_NAME")
    )
    named = frozenset(code.co_names)
    strings = {each for each in code.co_consts if isinstance(each, str)}
    if "globals" in read:
        read |= strings
    if not named.isdisjoint(_REFLECTION):
        named |= strings
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return _Names(*map(frozenset.union, (read, imported, named), *inner))


def _is_same(x: object, y: object) -> bool:
    return x is y or (isinstance(x, int | float | str) and same_constant(x, y))


def _contents(container: Any) -> list[object]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _memory(x: Any) -> int:
    """The same for an array and its views."""
    while (base := getattr(x, "_owner" if isinstance(x, Array) else "base", None)) is not None:
        x = base
    return id(x if getattr(x, "_base", None) is None else x._base)


class Captures:
    """All that can be reached from some functions and values, as it is now."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._guards: dict[tuple[int, str | None], Guard] = {}
        self._snapshots: dict[object, Snapshot] = {}
        self._arrays: dict[int, tuple[str, Any]] = {}
        self._attributes = set(_IMPLIED)
        self._holders: list[object] = []
        self._visited: set[tuple[int, str]] = set()
        seen: dict[int, object] = {}
        pending = [("an argument", each) for each in roots]
        while pending:
            while pending:
                name, value = pending.pop()
                if id(value) not in seen:
                    seen[id(value)] = value
                    pending += self._visit(name, value)
            pending += [item for holder in self._holders for item in self._attributes_of(holder)]

    def _guard(self, holder: object, name: str | None) -> object:
        value = held_now(holder, name)
        self._guards[id(holder), name] = Guard(holder, name, value)
        return value

    def _visit(self, name: str, x: Any) -> Iterator[tuple[str, object]]:
        if x is MISSING or isinstance(x, Symbolic | Kernel):
            return
        if isinstance(x, tuple | list | deque | dict | set | frozenset):
            count = len(x)
            items = _contents(x) if count <= _MOST_ITEMS else []
            if not isinstance(x, tuple | frozenset):
                self._snapshots[id(x)] = name, functools.partial(_holds_still, x, count, items)
            yield from ((name, each) for each in items)
        elif isinstance(x, FunctionType):
            yield from self._function(x)
        elif isinstance(x, MethodType | classmethod | staticmethod):
            yield from ((name, each) for each in (x.__func__, getattr(x, "__self__", None)))
        elif isinstance(x, functools.partial):
            yield from ((name, each) for each in (x.func, x.args, x.keywords))
        elif isinstance(x, property):
            yield name, x.fget
        elif hasattr(type(x), "__dlpack__"):
            self._arrays[id(x)] = name, x
        elif isinstance(x, type | ModuleType):
            if not _is_library(x.__module__ if isinstance(x, type) else x.__name__):
                self._holders.append(x)
                yield from ((name, each) for each in getattr(x, "__bases__", ()))
        elif hasattr(x, "__dict__") or not _is_library(type(x).__module__):
            self._holders.append(x)
            yield name, type(x)

    def _function(self, function: FunctionType) -> Iterator[tuple[str, object]]:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            yield name, self._guard(cell, None)
        if not _is_library(function.__globals__.get("__name__")):
            read, imported, named = _names(self._guard(function, "__code__"))
            self._attributes |= named
            yield from ((name, self._guard(function.__globals__, name)) for name in read)
            yield from ((name, sys.modules.get(name)) for name in imported)
            yield "a default", (function.__defaults__, function.__kwdefaults__)

    def _attributes_of(self, x: object) -> Iterator[tuple[str, object]]:
        own, kind = getattr(x, "__dict__", {}), type(x)
        is_reflected = not self._attributes.isdisjoint(_REFLECTION)
        if is_reflected and isinstance(x, type | ModuleType) and self._is_new(x, ""):
            # To follow all of its code as well would be to walk whole libraries.
            self._snapshots[id(x)] = x.__name__, _watch_namespace(own)
            yield from (
                (name, value)
                for name, value in own.items()
                if not (name.startswith("__") or callable(value) or isinstance(value, ModuleType))
            )
        if isinstance(x, type):
            # Each read may give a new object, such as a bound method, so the namespace is watched.
            for name in self._attributes.intersection(own):
                if self._is_new(x, name):
                    self._snapshots[id(x), name] = name, _watch_entry(own, name)
                    yield name, own[name]
            return
        # An instance may also come to have what its class has.
        names = {name for name in self._attributes if name in own or hasattr(kind, name)}
        if is_reflected and _holds_settings(x):
            names.update(own)
            self._snapshots.setdefault(id(own), ("an object's attributes", _watch(len, own)))
        for name in names:
            if self._is_new(x, name):
                is_slot = isinstance(getattr(kind, name, None), MemberDescriptorType)
                yield name, self._guard(x if is_slot else own, name)

    def _is_new(self, x: object, name: str) -> bool:
        count = len(self._visited)
        self._visited.add((id(x), name))
        return len(self._visited) > count

    def ignore_side_effects(self, before: Captures) -> None:
        """A function that counts its traces, or logs them in a list, does not depend on those."""
        for key, (holder, name, value) in before._guards.items():
            if isinstance(value, int) and held_now(holder, name) != value:
                self._guards.pop(key, None)
        for address, (_, holds) in before._snapshots.items():
            if not holds():
                self._snapshots.pop(address, None)

    def watch_arrays(self, captured: Sequence[Any], reads: EagerReads) -> None:
        """The graph reads `captured` anew in each call. Python has read the others only once."""
        live = set(map(_memory, captured))
        for address, (name, x) in self._arrays.items():
            if _memory(x) in live and x not in reads:
                continue
            if hasattr(x, "is_inference"):
                self._snapshots[address, "elements"] = name, _watch(_state_of_tensor, x)
            elif (
                isinstance(x, Array)
                and x._device.is_host
                and x.size * x.dtype.bits <= 8 * _MOST_BYTES
            ):
                self._snapshots[address] = name, _watch(lambda x: x.numpy().tobytes(), x)
            elif isinstance(x, np.ndarray) and x.nbytes <= _MOST_BYTES:
                self._snapshots[address] = name, _watch(np.ndarray.tobytes, x)
        parts = (x._local if isinstance(x, Sharded) else x for x in captured)
        for x in (each for each in parts if hasattr(each, "requires_grad")):
            # What autograd recorded for a tensor that the function computed serves only once.
            is_spent = x.grad_fn is not None and x._base is None and id(x) not in self._arrays
            holds = _watch(lambda x: (x.requires_grad, x.device, geometry_of(x)), x)
            self._snapshots[id(x)] = "a captured tensor", bool if is_spent else holds

    def change(self) -> str | None:
        """The name of something that has changed."""
        for holder, name, value in self._guards.values():
            if not _is_same(held_now(holder, name), value):
                return name or "a closure variable"
        for name, holds in self._snapshots.values():
            if not holds():
                return name
        return None

    def include(self, guards: Iterable[Guard], snapshots: Iterable[Callable[[], bool]]) -> None:
        """Adds what a kernel or the function of a map has read, unless that is the library's."""
        for guard in guards:
            namespace = getattr(guard.holder, "__globals__", guard.holder)
            if not isinstance(namespace, dict) or not _is_library(namespace.get("__name__")):
                self._guards[id(guard.holder), guard.name] = guard
        self._snapshots |= {id(each): ("a captured container", each) for each in snapshots}


def _holds_settings(x: object) -> bool:
    """Whether the attributes of an instance are the program's, not a library's workings."""
    is_layer = "_parameters" in getattr(x, "__dict__", ())
    is_plain = isinstance(x, SimpleNamespace | argparse.Namespace)
    return is_layer or is_plain or not _is_library(type(x).__module__)


def _state_of_tensor(x: Any) -> object:
    """PyTorch counts no write through `.data` or NumPy, so a small tensor's bytes count too."""
    version = None if x.is_inference() else x._version
    if not has_memory(x):
        return version
    start, shape, strides = x.data_ptr(), x.shape, x.stride()
    span = (1 + sum(map(operator.mul, shape, strides)) - sum(strides)) * x.element_size()
    is_cheap = x.is_cpu and start and 0 not in shape and span <= _MOST_BYTES
    is_whole = is_cheap and x.storage_offset() * x.itemsize + span <= x.untyped_storage().nbytes()
    return version, start, shape, strides, is_whole and ctypes.string_at(start, span)


def _watch_namespace(namespace: Mapping[str, object]) -> Callable[[], bool]:
    values = list(namespace.values())
    return lambda: _holds_still(namespace.values(), len(values), values)


def _holds_still(container: Any, count: int, items: list[object]) -> bool:
    if len(container) != count or not items:
        return len(container) == count
    now = _contents(container)
    return all(map(operator.is_, now, items)) or all(map(_is_same, now, items))


def _watch_entry(namespace: Mapping[str, object], name: str) -> Callable[[], bool]:
    value = namespace[name]
    return lambda: _is_same(namespace.get(name, MISSING), value)


def _watch(read: Callable[[Any], object], x: object) -> Callable[[], bool]:
    before = read(x)
    return lambda: read(x) == before
