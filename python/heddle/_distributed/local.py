"""`hd.shard_map`: code that sees each rank's local parts."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._errors import CompileError
from .._frontend.operations.ir import describe
from .._graph import arrays
from .._graph.function import Graph
from .._graph.ir.coll import Scope
from .._graph.ir.nodes import Node
from .._graph.tracing.locations import active, located
from .._graph.tracing.packed import TracedPacked
from .._graph.tracing.scalars import Scalar
from .._graph.tracing.tensor import Traced
from .._graph.trees import instance, is_tensor
from ..quantization import Quantized
from .collectives import summable
from .mesh import Mesh
from .packed import home_of_carriers
from .placement import Dim, Home, Parts, axes_of, read_axes, read_splits


class Sum:
    """For a result of `hd.shard_map`: the sum of the ranks' values along `axes`, placed as `dims`.

    Unlike `hd.all_reduce`, it leaves the compiler to find the cheapest collective.
    """

    __module__ = "heddle"

    def __init__(self, axes: str | Sequence[str], *dims: Dim) -> None:
        self.axes, self.dims = read_axes(axes), dims

    def __repr__(self) -> str:
        return f"hd.Sum({', '.join(map(repr, (self.axes, *self.dims)))})"


def _dims(spec: Any, name: str) -> tuple[Dim, ...]:
    if spec is None or isinstance(spec, str | Parts):
        return () if spec is None else (spec, ...)
    if isinstance(spec, tuple | list):
        return tuple(spec)
    raise CompileError(f"the spec of {name} must be a tuple of dimensions or None, not {spec!r}")


def _walk(x: Any, spec: Any, name: str, leaf: Callable[[Any, Any, str], Any]) -> Any:
    """Specs nest as the values do. One for a container serves all that is in it."""
    if isinstance(x, tuple | list):
        specs = spec if isinstance(spec, tuple | list) else [spec] * len(x)
        if len(specs) != len(x):
            raise CompileError(f"{name} has {len(x)} items, but there are specs for {len(specs)}")
        items = [_walk(x[i], specs[i], f"{name}[{i}]", leaf) for i in range(len(x))]
        return getattr(x, "_make", type(x))(items)
    is_object = dataclasses.is_dataclass(x) and not isinstance(x, type | Quantized)
    if not is_object and not isinstance(x, dict):
        return leaf(x, spec, name)
    fields = {f.name: getattr(x, f.name) for f in dataclasses.fields(x)} if is_object else x
    by_key = spec if isinstance(spec, dict) else dict.fromkeys(fields, spec)
    if by_key.keys() != fields.keys():
        raise CompileError(f"{name} has the keys {list(fields)}, but its specs {list(by_key)}")
    made = {key: _walk(fields[key], by_key[key], f"{name}[{key!r}]", leaf) for key in fields}
    return instance(type(x), made.items()) if is_object else made


class _Border:
    """Takes values into local code, and out of it."""

    def __init__(self, scope: Scope, checks: bool) -> None:
        self._trace, self._scope, self._checks = active(), scope, checks
        self._b = self._trace.builder
        #: Each argument, its local part, and how it was cut.
        self._entered: list[tuple[Traced, Traced, tuple[Dim, ...], str]] = []

    def _cut_along(self, axes: Sequence[str]) -> None:
        self._b.need_mesh()._count(axes)
        self._scope.axes += [axis for axis in axes if axis not in self._scope.axes]

    def enter(self, x: Any, spec: Any, name: str) -> Any:
        if isinstance(x, Quantized):
            return self._enter_weight(x, _dims(spec, name), name)
        x = self._trace.lift(x)
        if isinstance(x, TracedPacked):
            return self._enter_packed(x, _dims(spec, name), name)
        if not isinstance(x, Traced):
            return x
        dims = _dims(spec, name)
        with self._b.outside():
            node = x.node
        self._cut_along(axes_of(read_splits(dims, node.shape)))
        part = Traced(self._b.split(node, dims, self._scope))
        self._entered.append((x, part, dims, name))
        return part

    def _enter_packed(self, x: TracedPacked, dims: Sequence[Dim], name: str) -> TracedPacked:
        home = Home(self._b.need_mesh(), read_splits(dims, x.shape))
        carriers = self.enter(x._carriers, home_of_carriers(home, x.packing, x._extent).dims, name)
        length = x.packing.length * int(carriers.shape[x.packing.axis]) // max(x._extent, 1)
        return TracedPacked(carriers, x.packing._replace(length=length))

    def _enter_weight(self, w: Quantized, dims: Sequence[Dim], name: str) -> Quantized:
        *rows, columns = read_splits(dims, w.codes.shape)
        axes = axes_of([columns])
        is_even = len(columns) == 1 and not columns[0].extent % (
            w.group * self._b.need_mesh()._count(axes)
        )
        if axes and (not is_even or w.channels is not None):
            raise CompileError(
                f"the spec of {name} would cut groups of {w.group}, or reordered columns\n"
                "cut its rows, or give each rank the same number of whole groups"
            )
        plain = (*Home(None, tuple(rows)).dims, axes)
        fields = {
            key: self.enter(getattr(w, key), plain, name) for key in ("codes", "scales", "zeros")
        }
        made: Quantized = instance(Quantized, (vars(w) | fields).items())
        return made

    def _join(self, node: Node, dims: Sequence[Dim], total: Sequence[str], name: str) -> Node:
        b, mesh = self._b, self._b.need_mesh()
        named = (*axes_of(read_splits(dims, [0] * node.ndim)), *total)
        if len(set(named)) < len(named):
            raise CompileError(f"{name} cannot be both cut and summed along one axis")
        self._cut_along(named)
        loose = sorted(axis for axis in node.differs.difference(named) if mesh.size(axis) > 1)
        if loose and self._checks:
            raise CompileError(
                f"{name} may differ among the ranks along {loose[0]!r}, but its spec says they "
                f"hold copies\nname {loose[0]!r} in the spec, or add the parts with hd.Sum or "
                "hd.all_reduce; if they are equal after all, pass check=False"
            )
        node = arrays.cast(node, node.dtype)
        return b.join(summable(node) if total else node, dims, self._scope, total)

    def leave(self, x: Any, spec: Any, name: str) -> Any:
        if not is_tensor(x) and not isinstance(x, Scalar):
            if isinstance(x, Quantized):
                raise CompileError(f"shard_map cannot return {describe(x)}\nreturn its fields")
            if spec is None or x is None:
                return x
        dims, total = (spec.dims, spec.axes) if isinstance(spec, Sum) else (_dims(spec, name), ())
        whole = self._join(self._trace.tensor(x).node, dims, total, name)
        with self._b.outside():
            return Traced(whole)

    def changes(self) -> list[tuple[Traced, Node]]:
        """What the code has written to its arguments."""
        return [
            (x, self._join(part.node, dims, (), f"what is written to {name}"))
            for x, part, dims, name in self._entered
            if part.storage.node is not part.storage.first
        ]


def _run(
    function: Callable[..., Any],
    args: Sequence[Any],
    specs: tuple[Any, Any],
    axes: Sequence[str],
    check: bool,
) -> Any:
    in_specs, out_specs = specs
    is_one_each = isinstance(in_specs, tuple | list) and len(in_specs) == len(args)
    if len(args) == 1 and not is_one_each:
        in_specs = [in_specs]
    elif isinstance(in_specs, tuple | list) and not is_one_each:
        raise CompileError(f"there are {len(args)} arguments, but in_specs has {len(in_specs)}")
    with active().builder.local(axes) as scope:
        border = _Border(scope, check)
        returned = function(*_walk(args, in_specs, "args", border.enter))
        joined = _walk(returned, out_specs, "the result", border.leave)
        changes = border.changes()
    for x, node in changes:
        x.write(node)
    return joined


def shard_map(
    f: Callable[..., Any],
    in_specs: Any,
    out_specs: Any,
    *,
    mesh: Mesh | None = None,
    axes: str | Sequence[str] = (),
    check: bool = True,
) -> Graph:
    """Returns a function of whole tensors, which runs `f` on each rank's parts of them.

    `f` may launch kernels, and use collectives such as `hd.all_reduce`. Tensors that it uses
    without being given them are whole. The result is a graph, for use alone or in another.

    Args:
        in_specs: A spec for each argument: a tuple of dimensions as `hd.shard` takes them, or None
            for a whole tensor. Those of lists and dicts nest as they do.
        out_specs: The same for what `f` returns, whose parts are put end to end. `hd.Sum` adds
            them.
        axes: Further axes along which ranks differ, beside those that specs and collectives name.
        check: Whether it is an error if ranks might differ where a spec says that they do not.
    """
    if not callable(f):
        raise CompileError(f"hd.shard_map takes a function, not {describe(f)}")
    specs, named = (in_specs, out_specs), read_axes(axes)

    @functools.wraps(f, updated=())
    def run(*args: Any, **kwargs: Any) -> Any:
        return located(_run)(functools.partial(f, **kwargs), args, specs, named, check)

    return Graph(run, mesh)
