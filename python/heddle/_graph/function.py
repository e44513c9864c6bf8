"""`hd.graph`, and the transforms of functions that go with it."""

from __future__ import annotations

import functools
import inspect
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, cast, overload

from .. import _native, _targets
from .._determinism import is_deterministic
from .._distributed import runs, sharded
from .._distributed.mesh import Mesh, read_mesh
from .._errors import CompileError, Error, LaunchError, with_article
from .._frameworks import is_for_jax, is_torch, untraced
from .._frontend import const_parameters
from .._tracing import Symbolic, current
from . import autograd
from .compiled import CompiledGraph
from .interface import by_name, exemplar
from .ir.builder import Builder
from .ir.coll import NeedsMesh
from .ir.sizes import evaluate, symbol_index
from .program import Program
from .recording import Call, Recording, record
from .signatures import Geometry, declared, generalize, geometry_of
from .tracing import gradients
from .tracing.locations import leaked, located
from .trees import Constant, Tree, flatten, is_tensor

Function = Callable[..., Any]

# A program that passes something new at each call must not grow for ever.
_MOST_FAMILIES = 256
_MOST_ENTRIES = 64
_MOST_SIGNATURES = 4096
# No stand-in can answer `flag is True`, so each value of a bool has a trace of its own.
_RUN_TIME = (int, float)


class _Entry:
    """One trace, and when it serves."""

    def __init__(self, recording: Recording, tensors: list[Geometry], program: Program) -> None:
        self.recording, self.tensors, self.program = recording, tensors, program
        self.run = autograd.differentiable(recording, program) if recording.backward else program
        has_symbol = any(port.symbol is not None for port in recording.builder.arguments)
        self.reads_scalars = has_symbol or bool(recording.decisions)

    def fits(self, tensors: Sequence[Geometry], leaves: Sequence[Any]) -> bool:
        symbols = self.program.symbols(leaves)
        return all(x.admits(y, symbols) for x, y in zip(self.tensors, tensors, strict=True))

    def objection(self, leaves: Sequence[Any]) -> str | None:
        """Why it is wrong for arguments whose tensors it fits."""
        symbols, known = self.program.symbols(leaves), self.recording.builder.symbols
        if min(symbols, default=0) < 0:
            return "an integer argument or a stride is negative"
        if guard := self.program.broken_guard(symbols):
            return known.reason(guard)
        for decision in self.recording.decisions:
            if not decision.holds(leaves, symbols):
                return f"{decision.place} relies on a scalar's value"
        return None


@dataclass
class _Family:
    """The traces for arguments that differ only in their sizes and their scalars' values."""

    entries: list[_Entry] = field(default_factory=list)
    #: The tensors of the calls that were traced.
    history: list[tuple[Geometry, ...]] = field(default_factory=list)
    #: The entry that last served each signature.
    latest: dict[tuple[Geometry, ...], _Entry] = field(default_factory=dict)


def _is_tracked(x: Any) -> bool:
    if isinstance(x, sharded.Sharded):
        return sharded.is_tracked(x)
    return is_torch(x) and bool(x.requires_grad)


class Graph:
    """A function of whole tensors, which is traced and compiled when it is first called.

    Attributes:
        mesh: The one that it was given. Without one, it takes that of the tensors that it meets.
    """

    __module__ = "heddle"

    mesh: Mesh | None

    def __init__(self, function: Function, mesh: Mesh | None = None, overlap: bool = True) -> None:
        if not callable(function):
            given = with_article(type(function).__name__)
            raise CompileError(f"hd.graph takes a function, not {given}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._overlap = function, overlap
        inner = function.mesh if isinstance(function, Graph) else None
        self.mesh = read_mesh(mesh) or inner
        self._name: str = getattr(function, "__name__", type(function).__name__)
        parameters = inspect.signature(function).parameters.values()
        self._positional = tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)
        source = inspect.unwrap(function)
        source = getattr(source, "__func__", source)
        self._constants = const_parameters(source) if isinstance(source, FunctionType) else ()
        self._families: dict[Hashable, _Family] = {}
        self._writes = False
        self._lock = threading.RLock()

    def _flatten(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        given, leaves = by_name(self._positional, args, kwargs), list[Any]()
        children = [
            Tree("constant", Constant(x))
            if name in self._constants
            else flatten(x, leaves, _RUN_TIME)
            for name, x in given.items()
        ]
        tree = Tree("dict", (dict, tuple(given)), tuple(children))
        return Call(self._function, self._name, self._positional, len(args), tree, leaves)

    def _measure(self, call: Call) -> tuple[list[Any], tuple[Geometry, ...]]:
        tensors, geometries = [], []
        for at, leaf in enumerate(call.leaves):
            if type(leaf) not in (int, float, bool):
                if isinstance(leaf, Symbolic):
                    raise leaked()
                try:
                    geometries.append(geometry_of(leaf))
                except (Error, TypeError, ValueError, BufferError) as error:
                    raise LaunchError(f"{self._name}: '{call.names()[at]}': {error}") from None
                tensors.append(leaf)
        return tensors, tuple(geometries)

    @untraced
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (trace := current.get()) is not None:
            if self.mesh:
                located(trace.builder.use)(self.mesh)
            return self._function(*args, **kwargs)
        if is_for_jax((args, kwargs)):
            from .. import _jax

            if self.mesh:
                raise LaunchError(f"{self._name} has a mesh, so JAX cannot trace it")
            return _jax.call(self._name, self._function, args, kwargs)
        call = self._flatten(args, kwargs)
        like = exemplar(call.tree, call.leaves)
        if self._writes:
            call.merge_twins()
        try:
            like = runs.like_of(like)
            entry = self._entry(call, *self._measure(call), like)
        except Exception as error:
            runs.tell_others(call.mesh or self._mesh_of(call), error)
            raise
        recording = entry.recording
        if recording.updated and not self._writes:
            self._writes = True
            if call.merge_twins():
                return self(*args, **kwargs)
        arguments, like = recording.with_captured(call.leaves, like)
        if not recording.is_placed:
            return recording.interface.assemble(arguments, entry.run(arguments, like))
        runs.prepare(self._mesh_of(call) or recording.builder.mesh)
        parts = recording.on_parts(entry.run, arguments, like)
        results = recording.wrap(arguments, parts, entry.program.results, like)
        return recording.interface.assemble(arguments, results)

    def _mesh_of(self, call: Call) -> Mesh | None:
        meshes = (x.mesh for x in call.leaves if isinstance(x, sharded.Sharded))
        return self.mesh or next(filter(None, meshes), None)

    def _record(
        self, call: Call, target: str, describe: Callable[[Builder], list[Geometry]], *how: Any
    ) -> tuple[Recording, list[Geometry]]:
        """A function that turns out to have a mesh may have to start again, at fixed shapes."""
        mesh = self._mesh_of(call)
        while True:
            b = Builder(self._name, target, mesh)
            b.overlaps = self._overlap
            try:
                tensors = describe(b)
                return record(b, call, tensors, *how), tensors
            except NeedsMesh as found:
                mesh = found.mesh
            finally:
                call.mesh = b.mesh

    def _entry(
        self, call: Call, tensors: list[Any], geometries: tuple[Geometry, ...], like: Any
    ) -> _Entry:
        device = _targets.HOST if like is None else _native.device_of(like)
        target = _targets.check_target(_targets.target_for(device))
        torch, tracked = sys.modules.get("torch"), None
        if torch is not None and torch.is_grad_enabled() and (like is None or is_torch(like)):
            tracked = tuple(map(_is_tracked, tensors))
        kinds = tuple([(x.dtype, len(x.shape), x.aligned, x.home) for x in geometries])
        key = call.tree, call.by_position, kinds, target, is_deterministic(), tracked, call.slots
        family = self._families.get(key)
        entry = family and family.latest.get(geometries)
        if entry and entry.recording.captures.change() is None:
            if not entry.reads_scalars:
                return entry
            if entry.fits(geometries, call.leaves) and entry.objection(call.leaves) is None:
                return entry

        with self._lock:
            reason = "the arguments or the settings are of a new kind" if self._families else ""
            if key not in self._families and len(self._families) >= _MOST_FAMILIES:
                self._families.clear()
            family = self._families.setdefault(key, _Family())
            entry, cause = _search(family, geometries, call)
            if entry is None:
                history = family.history = [*family.history[:_MOST_ENTRIES], geometries]

                def describe(b: Builder) -> list[Geometry]:
                    calls = [geometries] if b.mesh else history
                    return generalize(calls, call.tensor_names(), b.symbols)

                is_tracked = _is_tracked if tracked is not None else lambda _: False
                recording, general = self._record(call, target, describe, device, is_tracked)
                program = Program(recording.builder, reason=cause or reason or "first call")
                entry = _Entry(recording, general, program)
                family.entries = [entry, *family.entries][:_MOST_ENTRIES]
            if len(family.latest) >= _MOST_SIGNATURES:
                family.latest.clear()
            family.latest[geometries] = entry
            return entry

    def compile(self, /, *args: Any, target: str = "sm_90", **kwargs: Any) -> CompiledGraph:
        """Compiles for arguments like these. It needs no device.

        A tensor may be an `hd.TensorSpec`, whose named dimensions can take any extent.
        """
        call = self._flatten(args, kwargs)
        names: set[int] = set()

        def describe(b: Builder) -> list[Geometry]:
            tensors = declared([x for x in call.leaves if is_tensor(x)], b.symbols)
            names.update(b.symbols.names)
            if b.mesh and names:
                raise CompileError(
                    f"{self._name} has a mesh, so it is compiled for fixed shapes\n"
                    f"give a number in place of {b.symbols.names[0]!r}"
                )
            return tensors

        target = _targets.check_target(target, CompileError)
        recording, _ = self._record(call, target, describe, _targets.HOST)
        b = recording.builder
        for guard, place in b.symbols.guards.items():
            index = symbol_index(guard.size - evaluate(guard.size, [0] * len(b.symbols.values)))
            if guard.relation == "==" and index in names and place:
                raise place.error(
                    f"this holds only while {guard.text(b.symbols.names)}, but that extent has a "
                    "name\ngive the spec a number, or use x.shape where Python wants no int"
                )
        return CompiledGraph(recording)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    # As with a function, a copy is the graph itself, and a pickle holds its name.
    def __deepcopy__(self, memo: object) -> Graph:
        return self

    def __reduce__(self) -> str | tuple[Any, ...]:
        found: object = sys.modules.get(self.__module__)
        for part in (name := getattr(self, "__qualname__", "")).split("."):
            found = getattr(found, part, None)
        return name if found is self else (Graph, (self._function, self.mesh, self._overlap))

    def __repr__(self) -> str:
        return f"<graph {self._name}>"


class _Method(functools.partial[Any]):
    """A graph that is bound to an instance."""

    def compile(self, /, *args: Any, **kwargs: Any) -> CompiledGraph:
        return cast(Graph, self.func).compile(*self.args, *args, **kwargs)


def _search(family: _Family, tensors: Sequence[Geometry], call: Call) -> tuple[_Entry | None, str]:
    """An entry that serves, or else why the nearest does not."""
    cause = ""
    for entry in list(family.entries):
        if changed := entry.recording.captures.change():
            family.entries.remove(entry)
            family.latest = {key: x for key, x in family.latest.items() if x is not entry}
            cause = f"{changed} changed"
        elif entry.fits(tensors, call.leaves):
            if (objection := entry.objection(call.leaves)) is None:
                return entry, ""
            cause = objection
    if family.history and not cause:
        for name, old, new in zip(call.tensor_names(), family.history[-1], tensors, strict=True):
            if old.shape != new.shape:
                return None, f"{name} had shape {old.shape} and has {new.shape}"
            if not old.admits(new, ()):
                return None, f"{name} had strides {old.strides} and has {new.strides}"
    return None, cause


@overload
def graph(function: Function, *, mesh: Mesh | None = None, overlap: bool = True) -> Graph: ...
@overload
def graph(*, mesh: Mesh | None = None, overlap: bool = True) -> Callable[[Function], Graph]: ...
def graph(function: Any = ..., *, mesh: Mesh | None = None, overlap: bool = True) -> Any:
    """Makes a graph of a function of whole tensors, in nested tuples, lists and dicts.

    The function runs on traced tensors, and what it did to them is compiled into a few kernels.

    Args:
        mesh: All its ranks call the graph together, and each computes its share.
        overlap: False waits for each collective where it starts, to show what overlapping gains.
    """
    if isinstance(function, Mesh):
        raise CompileError("a graph takes its mesh by keyword\nwrite @hd.graph(mesh=...)")
    make = functools.partial(Graph, mesh=mesh, overlap=overlap)
    return make if function is ... else make(function)


def _differentiated(
    function: Function,
    argnums: int | Sequence[int],
    has_aux: bool,
    mesh: Mesh | None,
    with_value: bool,
) -> Graph:
    positions: list[Any] = list(argnums) if isinstance(argnums, tuple | list) else [argnums]
    if not positions or not all(type(at) is int for at in positions):
        raise CompileError(f"argnums must be an integer or a sequence of them, not {argnums!r}")
    if not callable(function):
        raise CompileError(f"hd.grad takes a function, not {with_article(type(function).__name__)}")

    @functools.wraps(function, updated=())
    def run(*args: Any, **kwargs: Any) -> Any:
        returned, found = gradients.value_and_grad(function, positions, has_aux, args, kwargs)
        result = tuple(found) if isinstance(argnums, tuple | list) else found[0]
        if with_value:
            return returned, result
        return (result, returned[1]) if has_aux else result

    run.__name__ = f"grad({getattr(function, '__name__', type(function).__name__)})"
    return Graph(run, mesh or (function.mesh if isinstance(function, Graph) else None))


def grad(
    function: Function,
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
    mesh: Mesh | None = None,
) -> Graph:
    """Returns the graph of the gradient of a function that returns one float.

    Args:
        argnums: The argument to differentiate by, whose nesting the gradient has. A sequence of
            positions gives a tuple of gradients.
        has_aux: The function returns `(value, aux)`, and the graph `(gradient, aux)`.
        mesh: As for `hd.graph`. Each gradient is placed as its argument is.
    """
    return _differentiated(function, argnums, has_aux, mesh, with_value=False)


def value_and_grad(
    function: Function,
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
    mesh: Mesh | None = None,
) -> Graph:
    """As `hd.grad`, but the graph returns what the function does, and then the gradient."""
    return _differentiated(function, argnums, has_aux, mesh, with_value=True)


def stop_gradient(x: Any) -> Any:
    """Returns nested tensors as constants, through which no gradient flows."""
    return gradients.stop_gradient(x)
