"""The values of a graph that is being built."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ..._dtypes import DType
from ..._errors import CompileError
from ..._frontend import PackedArg
from ..._frontend.operations.ir import quote
from .sizes import Extent, Shape

if TYPE_CHECKING:
    from ..._distributed.placement import Home
    from .builder import Builder


class Place(NamedTuple):
    """A line of source. Columns count from 1, and are 0 if unknown."""

    file: str
    line: int
    column: int = 0
    end_column: int = 0

    @property
    def text(self) -> str:
        end = f" to :{self.end_column}" if self.end_column else ""
        return f"loc({quote(self.file)}:{self.line}:{self.column}{end})"

    def error(self, message: str) -> CompileError:
        return CompileError(message, *self)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(eq=False)
class Region:
    lines: list[str] = field(default_factory=list)
    is_open: bool = True
    #: How many regions enclose it.
    depth: int = 0


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """A tensor in the IR. Its elements never change."""

    builder: Builder
    region: Region
    name: str
    type: str
    dtype: DType
    shape: Shape
    #: Whether it promotes as a Python number does.
    weak: bool = False
    #: A bit for each call of `Builder.variables` whose variables it may depend on.
    levels: int = 0
    #: For narrow floats that were cast from wide ones, those.
    unrounded: Node | None = None
    #: Where it was stated to live.
    home: Home | None = None
    #: In local code, the axes along which ranks may hold different elements.
    differs: frozenset[str] = frozenset()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"<node of {self.dtype} and shape {self.shape}>"


@dataclass(frozen=True, eq=False)
class Aliased:
    """A tensor for a call. The parameters that get one such object share their memory."""

    node: Node


@dataclass(frozen=True, eq=False)
class Packed:
    """A packed tensor for a call: `length` elements of each row of carriers, from `first`."""

    carriers: Node | Aliased
    kind: PackedArg
    first: Extent
    length: Extent


class Port(NamedTuple):
    """An argument or a result."""

    node: Node
    name: str | None
    strides: Sequence[Extent] | None
    flags: tuple[str, ...]
    #: The symbol that a scalar argument gives its value to.
    symbol: int | None
    home: Home | None = None

    @property
    def attributes(self) -> str:
        items = [f"graph.dtype = {quote(self.node.dtype.name)}", *self.flags]
        if self.symbol is not None:
            items.append(f"graph.symbol = {self.symbol}")
        if self.name is not None:
            items.append(f"graph.name = {quote(self.name)}")
        if self.strides:
            items.append(f"graph.strides = #graph<sizes{sizes_text(self.strides)}>")
        if self.home:
            items += self.home.attributes()
        return f"{{{', '.join(items)}}}"


def names(nodes: Sequence[Node]) -> str:
    return ", ".join([x.name for x in nodes])


def types(nodes: Sequence[Node]) -> str:
    return ", ".join([x.type for x in nodes])


def sizes_text(sizes: Sequence[Extent]) -> str:
    return f"[{', '.join(map(str, sizes))}]"
