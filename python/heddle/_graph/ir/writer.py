"""The text of a graph's module: its function, arguments, results, regions and locations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, Self, cast

from ... import _dtypes, _targets
from ..._determinism import is_deterministic
from ..._dtypes import DType
from ..._errors import CompileError
from ..._frontend import Trace
from ..._frontend.operations.ir import quote, type_text
from . import bodies
from .nodes import Node, Place, Port, Region, names, sizes_text, types
from .sizes import Extent, Size, Symbols, symbol, symbol_index

if TYPE_CHECKING:
    from ..._distributed.mesh import Mesh
    from ..._distributed.placement import Home
    from .builder import Builder

_IR_VERSION = 1
_MAX_RANK = 16


class _Result(NamedTuple):
    node: Node
    attributes: str
    #: The position of the argument that it is written over.
    updates: int | None


class Writer:
    """All of a `Builder` but its ops.

    Attributes:
        target: What the graph is meant for, so that calls can choose their tiles.
        place: The source line of the ops that are made next.
        ordered: Whether scatters, those of gradients too, are made without atomics.
    """

    def __init__(self, name: str, target: str | None = None) -> None:
        self.name = name
        self.target = target or _targets.target_for(_targets.HOST)
        self.mesh: Mesh | None = None
        #: Whether collectives and transfers may run beside other work.
        self.overlaps = True
        self.place: Place | None = None
        self.ordered = is_deterministic()
        self.symbols = Symbols()
        self.symbols.blame = lambda: self.place
        self.arguments: list[Port] = []
        self.results: list[_Result] = []
        #: What the maps' functions and the kernels were traced into.
        self.traces: dict[int, bodies.Body | Trace] = {}
        self.region = self._top = Region()
        self._count = 0
        self._positions: dict[Node, int] = {}
        self._locations: dict[Place | None, str] = {None: "loc(unknown)"}
        self._modules: dict[str, str] = {}
        # A bit for each call of `variables`; those that are open; and the depth of custom regions.
        self._levels = self._open = self._rules = 0

    def __copy__(self) -> Self:
        """The graph so far, which takes results while this one goes on growing."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), arguments=[*self.arguments], results=[*self.results])
        twin._top, twin._modules = Region([*self._top.lines]), dict(self._modules)
        return twin

    # The function

    def argument(
        self,
        dtype: DType,
        shape: Sequence[Extent],
        *,
        name: str | None = None,
        strides: Sequence[Extent] | None = None,
        aligned: bool = True,
        constant: bool = False,
        donated: bool = False,
        home: Home | None = None,
    ) -> Node:
        """A tensor. It is row-major by default, and `aligned` if it starts on 16 bytes."""
        flags = ["graph.unaligned"] * (not aligned) + ["graph.constant"] * constant
        flags += ["graph.donated"] * donated
        node = self._node(dtype, shape, region=self._top)
        node.home, self._positions[node] = home, len(self.arguments)
        port = Port(node, name, strides and tuple(strides), tuple(flags), None, home)
        self.arguments.append(port)
        return node

    def scalar(self, kind: type, *, name: str | None = None, symbol: Size | None = None) -> Node:
        """A Python `int`, `float` or `bool`, passed by value. It may give a symbol its value."""
        node = self._node(_dtypes.dtype(kind), (), weak=True, region=self._top)
        index = None if symbol is None else symbol_index(symbol)
        self.arguments.append(Port(node, name, None, ("graph.scalar",), index))
        return node

    def result(
        self,
        node: Node,
        *,
        name: str | None = None,
        strides: Sequence[Extent] | None = None,
        updates: Node | None = None,
        home: Home | None = None,
    ) -> None:
        """Returns `node` in a new buffer, or writes it over the argument `updates`."""
        self.check([node])
        position = None if updates is None else self._positions[updates]
        flags = () if position is None else (f"graph.updates = {position}",)
        port = Port(node, name, strides and tuple(strides), flags, None, home)
        self.results.append(_Result(node, port.attributes, position))

    def text(self, typical: Sequence[int] | None = None, *, with_conditions: bool = False) -> str:
        """The module. Each symbol from `Symbols.derive` is one more scalar argument, at the end.

        `with_conditions` leaves the guards to the runtime.
        """
        here = self._location()
        ports = [f"{x.node.name}: {x.node.type} {x.attributes} {here}" for x in self.arguments]
        ports += [
            f"%{symbol(i)}: !graph.tensor<i64> {{graph.scalar, graph.symbol = {i}}} {here}"
            for i in self.symbols.derived
        ]
        values = self.symbols.values if typical is None else typical
        attributes = [f"graph.symbols = array<i64: {str(list(values))[1:-1]}>"] * bool(values)
        if with_conditions and self.symbols.guards:
            attributes.append(self._conditions())
        if self.mesh:
            attributes.append(f"coll.mesh = {self.mesh._text}")
        if not self.overlaps:
            attributes.append("coll.blocking")
        results = ", ".join(f"{x.node.type} {x.attributes}" for x in self.results)
        returned = [x.node for x in self.results]
        return "\n".join(
            [
                *(
                    f"{text[4:-1]} = {place.text}"
                    for place, text in self._locations.items()
                    if place
                ),
                f"module attributes {{graph.version = {_IR_VERSION} : i32}} {{",
                f"func.func @{quote(self.name)}({', '.join(ports)}) -> ({results})"
                f" attributes {{{', '.join(attributes)}}} {{",
                *self._top.lines,
                f"return {names(returned)} : {types(returned)} {here}" if returned else "return",
                f"}} {here}",
                *(f"module @{name}{text[len('module') :]}" for text, name in self._modules.items()),
                f"}} {here}\n",
            ]
        )

    def _conditions(self) -> str:
        pairs = [(size, guard) for guard in self.symbols.guards for size in guard.conditions]
        sizes = sizes_text([size for size, _ in pairs])
        reasons = ", ".join(quote(self.symbols.reason(guard)) for _, guard in pairs)
        return f"graph.conditions = #graph<sizes{sizes}>, graph.reasons = [{reasons}]"

    # Its body

    @contextmanager
    def _inside(self) -> Iterator[Region]:
        outer, self.region = self.region, Region(depth=self.region.depth + 1)
        try:
            yield self.region
        finally:
            self.region.is_open, self.region = False, outer

    def _yield(self, values: Sequence[Node]) -> None:
        self.check(values)
        self._statement([], f"graph.yield {names(values)}{' : ' * bool(values)}{types(values)}")

    def _location(self) -> str:
        if self.place not in self._locations:
            self._locations[self.place] = f"loc(#at{len(self._locations)})"
        return self._locations[self.place]

    def check(self, operands: Sequence[Node]) -> None:
        for x in operands:
            if x.builder.symbols is not self.symbols or not x.region.is_open:
                raise CompileError(
                    "this tensor has leaked out of the function that was traced to make it\n"
                    "return it from that function, and keep it in no variable outside"
                )

    def _node(
        self,
        dtype: DType,
        shape: Sequence[Extent],
        operands: Sequence[Node] = (),
        *,
        weak: bool = False,
        region: Region | None = None,
    ) -> Node:
        if len(shape) > _MAX_RANK:
            raise CompileError(f"a tensor has {len(shape)} dimensions; the limit is {_MAX_RANK}")
        self.check(operands)
        self._count += 1
        text = f"!graph.tensor<{''.join(f'{n} x ' for n in shape)}{type_text(dtype)}>"
        node = Node(
            cast("Builder", self),
            region or self.region,
            f"%v{self._count}",
            text,
            dtype,
            tuple(shape),
        )
        node.weak = weak and (not shape or dtype.kind == "float")
        if self._open and dtype.kind == "float":
            for x in operands:
                node.levels |= x.levels
        if self.mesh:
            node.differs = node.differs.union(*(x.differs for x in operands))
        return node

    def _statement(self, results: Sequence[Node], text: str) -> None:
        defined = f"{names(results)} = " if results else ""
        self.region.lines.append(f"{defined}{text} {self._location()}")

    def _define(self, node: Node, text: str) -> Node:
        self._statement([node], text)
        return node

    def _op(
        self,
        text: str,
        operands: Sequence[Node],
        dtype: DType,
        shape: Sequence[Extent],
        weak: bool = False,
    ) -> Node:
        node = self._node(dtype, shape, operands, weak=weak)
        return self._define(node, f"{text} : ({types(operands)}) -> {node.type}")
