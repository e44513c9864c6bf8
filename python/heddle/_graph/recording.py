"""Runs a function on traced values, and makes what it returns and changes the graph's results."""

from __future__ import annotations

import copy
import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _native, _targets
from .._arrays.conversions import asarray
from .._distributed import runs
from .._distributed.dtensor import as_given, as_sharded, call_on_parts
from .._distributed.mesh import Mesh
from .._distributed.placement import Home, Part, home_of
from .._distributed.sharded import Sharded
from .._errors import CompileError
from .._tracing import tracing
from . import arrays
from .captures import Captures
from .eager_reads import eager_reads
from .interface import Interface, Output, Window
from .ir.builder import Builder
from .ir.nodes import Node, Place
from .program import sources_of
from .signatures import Geometry
from .tracing.locations import here, refuse
from .tracing.scalars import Decision, Scalar
from .tracing.storage import Storage
from .tracing.tensor import Traced
from .tracing.trace import Trace
from .trees import Tree, flatten, is_tensor, unflatten


@dataclass
class Call:
    """The arguments of one call."""

    function: Callable[..., Any]
    name: str
    positional: tuple[str, ...]
    #: How many arguments came so.
    by_position: int
    tree: Tree
    leaves: list[Any]
    #: Which of those each leaf of the tree is, if any is there twice.
    slots: tuple[int, ...] = ()
    #: What tracing has found it to run on.
    mesh: Mesh | None = None

    def merge_twins(self) -> bool:
        """Keeps one leaf for an array that is passed twice, so that it sees its own changes."""
        seen: dict[object, int] = {}
        keys = [id(x) if is_tensor(x) else str(at) for at, x in enumerate(self.leaves)]
        slots = tuple(seen.setdefault(key, len(seen)) for key in keys)
        if len(seen) < len(slots):
            self.leaves, self.slots = [*dict(zip(slots, self.leaves, strict=True)).values()], slots
        return len(seen) < len(slots)

    def names(self) -> list[str]:
        pairs = zip(self.tree.detail[1], self.tree.children, strict=True)
        names = [each for name, child in pairs for each in child.names(name)]
        return [*dict(zip(self.slots, names, strict=True)).values()] if self.slots else names

    def tensor_names(self) -> list[str]:
        return [name for name, x in zip(self.names(), self.leaves, strict=True) if is_tensor(x)]

    def roots(self) -> list[object]:
        """Where the function can find values other than its leaves."""

        def constants(tree: Tree) -> Iterator[object]:
            if tree.kind in ("constant", "object"):
                yield tree.detail.value if tree.kind == "constant" else tree.detail[0]
            for child in tree.children:
                yield from constants(child)

        return [self.function, *constants(self.tree)]


@dataclass
class Recording:
    builder: Builder
    interface: Interface
    captures: Captures
    decisions: list[Decision]
    #: The arguments that follow the leaves.
    captured: list[Any]
    #: The positions of the arguments that it changes.
    updated: list[int]
    #: If PyTorch can differentiate it: the variables by position, and the graph of their gradients.
    #: That also takes a cotangent for each of `varying`, and the updates are then the last results.
    variables: Sequence[int] = ()
    varying: Sequence[int] = ()
    backward: Builder | None = None
    #: What the code says of each result's placement.
    stated: Sequence[Home | None] = ()

    @functools.cached_property
    def is_placed(self) -> bool:
        """Whether any argument or result may be an `hd.Sharded`."""
        homes = [*self.stated, *(port.home for port in self.builder.arguments)]
        return self.builder.mesh is not None or any(homes)

    def on_parts(self, run: Callable[..., list[Any]], arguments: Sequence[Any], like: Any) -> Any:
        parts = [*map(runs.local_of, arguments)]
        return call_on_parts(lambda given: run(given, like), arguments, parts, self.updated)

    def wrap(self, arguments: Sequence[Any], parts: Any, values: Any, like: Any) -> Sequence[Any]:
        results = runs.wrap(parts, values, self.builder.mesh, like, self.stated)
        return as_given(results, arguments)

    def with_captured(self, leaves: list[Any], like: Any) -> tuple[list[Any], Any]:
        """All the graph's arguments, and the array that its results are like.

        A captured array of the host is copied to a GPU for each call, since it may change.
        """
        if not self.captured:
            return leaves, like
        like = runs.like_of(self.captured[0]) if like is None else like
        device, captured = _native.device_of(like), self.captured
        if not device.is_host:
            captured = [asarray(x, device=device.name) if _is_host(x) else x for x in captured]
        return [*leaves, *captured], like


def _is_host(x: Any) -> bool:
    return not isinstance(as_sharded(x), Sharded) and _native.device_of(x).is_host


def _home_of_argument(b: Builder, at: int) -> Home | None:
    """For its update or its gradient, which must not be left to the compiler."""
    port = b.arguments[at]
    if b.mesh is None or (port.home and port.home.mesh):
        return port.home
    splits = tuple((Part(extent),) for extent in port.node.shape)
    return Home(b.mesh, splits, None, port.home and port.home.memory)


def record(
    b: Builder,
    call: Call,
    geometries: Sequence[Geometry],
    device: _native.Device,
    is_tracked: Callable[[Any], bool] = lambda _: False,
) -> Recording:
    code = getattr(inspect.unwrap(call.function), "__code__", None)
    b.place = Place(code.co_filename, code.co_firstlineno) if code else here()
    trace, supply = Trace(b, device, is_tracked), iter(geometries)
    for name, leaf in zip(call.names(), call.leaves, strict=True):
        if is_tensor(leaf):
            try:
                trace.add_tensor(leaf, next(supply), name)
            except CompileError as error:
                raise refuse(f"{call.name}: '{name}': {error.message}") from None
        else:
            trace.add_scalar(leaf, name)
    given = [trace.inputs[at] for at in call.slots] or list(trace.inputs)
    items = list(unflatten(call.tree, iter(given)).items())
    args, kwargs = (
        [value for _, value in items[: call.by_position]],
        dict(items[call.by_position :]),
    )

    before = Captures(call.roots())
    with tracing(trace), _targets.target(b.target), eager_reads() as reads:
        returned: list[Any] = []
        tree = flatten(call.function(*args, **kwargs), returned)
        results, stated, outputs = _outputs(trace, returned, len(call.leaves))
    captures = Captures(call.roots())
    captures.ignore_side_effects(before)
    captures.watch_arrays(trace.captured, reads)
    for each in b.traces.values():
        captures.include(each.guards, each.snapshots)

    updates = {
        at: x.storage.node
        for at, x in enumerate(trace.inputs)
        if isinstance(x, Traced) and x.storage.node is not x.storage.first
    }
    interface = Interface(call.name, call.positional, call.tree, tree, outputs, sources_of(b))
    made = Recording(b, interface, captures, trace.decisions, trace.captured, list(updates))
    nodes = [*results, *updates.values()]
    made.stated = homes = [*stated, *(_home_of_argument(b, at) for at in updates)]
    made.varying = [at for at, node in enumerate(nodes) if b.depends(node)]
    if made.varying:
        made.builder, made.backward = copy.copy(b), b
        made.variables = list(trace.variables)
        _differentiate(b, [nodes[at] for at in made.varying], trace.variables)
        results, updates = nodes, {}
    for node, home in zip(results, homes, strict=False):
        made.builder.result(node, home=home)
    for at, node in updates.items():
        b.result(node, updates=b.arguments[at].node, home=_home_of_argument(b, at))
    return made


def _differentiate(b: Builder, outputs: Sequence[Node], variables: Mapping[int, Node]) -> None:
    b.name = f"{b.name}.backward"
    cotangents = [b.argument(x.dtype, x.shape, name=f"gradient {i}") for i, x in enumerate(outputs)]
    found = b.gradient(outputs, cotangents, [*variables.values()])
    for at, node in zip(variables, found, strict=True):
        b.result(node, home=_home_of_argument(b, at))


def _outputs(
    trace: Trace, returned: list[Any], count: int
) -> tuple[list[Node], list[Home | None], tuple[Output, ...]]:
    """The results, their homes, and how each leaf comes of them or the first `count` arguments."""
    arguments = {x.storage: at for at, x in enumerate(trace.inputs[:count]) if type(x) is Traced}
    tensors = [trace.tensor(x) for x in returned]
    captured = {x.storage for x in trace.inputs[count:] if type(x) is Traced}
    views = Counter(storage for storage, _ in {(x.storage, x.view) for x in tensors})
    results: list[Node] = []
    positions: dict[Storage, int] = {}

    homes: list[Home | None] = []

    def result(node: Node, home: Home | None = None) -> int:
        homes.append(home)
        trace.builder.check([node])
        results.append(arrays.cast(node, node.dtype))
        return len(results) - 1

    def output(leaf: Any, x: Traced) -> Output:
        if isinstance(leaf, Scalar | int | float):
            return Output("number", result(x.node))
        view = x.view
        window = Window(view.shape, view.strides, view.offset) if view.parent else None
        if window and (trace.builder.mesh or x.storage.first.home):
            # Its elements may be on other ranks than those of its base, or in another memory.
            return Output("result", result(x.node))
        # A lone view is all that anyone can see of a storage that is no argument.
        is_alone = views[x.storage] == 1 and x.storage not in arguments
        if window and not is_alone:
            x.storage.settle()
        if x.storage in arguments:
            return Output("argument", arguments[x.storage], window)
        if x.storage in captured:
            return Output("result", result(x.node, home_of(x)))
        if x.storage not in positions:
            positions[x.storage] = result(x.node if is_alone else x.storage.node, home_of(x))
        return Output("result", positions[x.storage], None if is_alone else window)

    return results, homes, tuple(map(output, returned, tensors))
