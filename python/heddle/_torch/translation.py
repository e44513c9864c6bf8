"""Turns a piece of an FX graph into a Heddle graph."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.utils._pytree import tree_map_only

from .. import _dtypes
from .._graph import arrays
from .._graph.ir.builder import Builder
from .._graph.ir.nodes import Node
from .._graph.ir.sizes import Extent, strides_in_order
from . import nodes, symbolic
from .lowerings import Call, Unsupported, lower
from .nodes import aten, example
from .settings import Settings
from .symbolic import Formula, Values

#: Makes one argument of the Heddle graph from the piece's inputs and the symbols.
Feed = Callable[[list[Any], Values], Any]

#: Where a call keeps its seeds, so that it draws once however many graphs it tries.
SEEDS = "seeds"

_CONVOLUTIONS = {aten.convolution.default, aten.convolution_backward.default}


@dataclass(eq=False)
class Piece:
    """Nodes that are compiled together. The dicts are sets that keep their order."""

    device: torch.device
    inputs: dict[fx.Node, None] = field(default_factory=dict)
    body: dict[fx.Node, None] = field(default_factory=dict)
    outputs: list[fx.Node] = field(default_factory=list)
    #: The nodes of the body that write an input.
    updates: list[fx.Node] = field(default_factory=list)
    #: The inputs that it may overwrite.
    donated: set[fx.Node] = field(default_factory=set)


class Layout(NamedTuple):
    """What PyTorch's guards leave open about an input."""

    is_aligned: bool
    #: Whether its memory holds its elements at the example's strides. If not, it is copied.
    is_as_promised: bool
    #: Whether it is updated or donated, and shares its storage with another input.
    is_shared: bool


class Translation:
    """The graph of a piece, for one call's layouts, settings and symbols.

    Its results are the piece's outputs, and then the new value of each input in `copied_back`.

    Attributes:
        feeds: For each of its arguments, the position of an input, or a function that makes it.
        declined: The nodes whose lowerings refused them. If there is one, the graph is of no use.
        restrided: The strides that PyTorch promised, by position, where an output may have others.
    """

    def __init__(
        self, name: str, piece: Piece, layouts: Sequence[Layout], settings: Settings, values: Values
    ) -> None:
        self.builder = Builder(name, settings.target)
        self.feeds: list[int | Feed] = []
        self.declined: dict[fx.Node, str] = {}
        self.copied_back: list[int] = []
        self.restrided: dict[int, Formula] = {}
        self._piece, self._settings = piece, settings
        self._numbers = symbolic.Numbers(self.builder, values, self._feed_number)
        self._seeds: Iterator[Node] = self._declare_seeds()
        self._updated = {nodes.base(update) for update in piece.updates}
        #: The inputs that the graph can write.
        self._writable: dict[fx.Node, Node] = {}
        self._values: dict[fx.Node, Any] = {}
        for position, node in enumerate(piece.inputs):
            self._values[node] = self._declare_input(position, node, layouts[position])
        for node in piece.body:
            self.builder.place = nodes.place(node) or self.builder.place
            try:
                self._values[node] = self._translate(node)
            except Unsupported as error:
                self.declined[node] = str(error)
                self._values[node] = tree_map_only(torch.Tensor, self._stand_in, example(node))
        self._declare_results()

    def _shape(self, x: torch.Tensor) -> list[Extent]:
        return [self._numbers.size(extent) for extent in x.shape]

    def _stand_in(self, x: torch.Tensor) -> Node:
        """Lets the translation go on, so that one pass finds all that is declined."""
        return self.builder.empty(_dtypes.dtype(x.dtype), self._shape(x))

    # Arguments

    def _feed_number(self, compute: Formula) -> None:
        self.feeds.append(lambda _, values: compute(values))

    def _declare_input(self, position: int, node: fx.Node, layout: Layout) -> Node:
        b, x, device = self.builder, example(node), self._piece.device
        dtype, shape, name = _dtypes.dtype(x.dtype), self._shape(x), f"input{position}"
        fits_scalar = dtype is not _dtypes.uint64 and not dtype.is_narrow
        if x.is_cpu and not shape and fits_scalar and node not in self._updated:
            # By value, it can meet tensors on any device.
            self.feeds.append(lambda inputs, _: inputs[position].item())
            kind = {"float": float, "bool": bool}.get(dtype.kind, int)
            return arrays.cast(b.scalar(kind, name=name), dtype)
        if x.device != device or not layout.is_as_promised:
            self.feeds.append(lambda inputs, _: _copy(inputs[position], device))
            return b.argument(dtype, shape, name=name)
        strides = [self._numbers.size(stride) for stride in x.stride()]
        self.feeds.append(position)
        is_donated = node in self._piece.donated and not layout.is_shared
        argument = b.argument(
            dtype, shape, name=name, strides=strides, aligned=layout.is_aligned, donated=is_donated
        )
        if not layout.is_shared:
            self._writable[node] = argument
        return argument

    def _feed(self, fetch: Callable[[], Any]) -> None:
        self.feeds.append(lambda *_: fetch())

    def _declare_seeds(self) -> Iterator[Node]:
        """Each call draws them from the device's generator, which a CUDA graph can replay."""
        count, device = sum(map(nodes.is_random, self._piece.body)), self._piece.device

        def draw(_: list[Any], values: Values) -> Any:
            if SEEDS not in values:
                values[SEEDS] = torch.randint(2**63 - 1, (count,), device=device)
            return values[SEEDS]

        self.feeds.append(draw)
        seeds = self.builder.argument(_dtypes.int64, [count], name="seeds")
        for index in range(count):
            yield arrays.select(seeds, 0, index)

    # The body

    def _operand(self, node: fx.Node) -> Any:
        x = example(node)
        return self._numbers.convert(x) if isinstance(x, symbolic.NUMBERS) else self._values[node]

    def _translate(self, node: fx.Node) -> Any:
        operands: Any = fx.map_arg((node.args, node.kwargs), self._operand)
        args, kwargs = operands
        if node.target is operator.getitem:
            return args[0][args[1]]
        if node.target is aten.as_strided.default:
            if nodes.root(node) not in self._values:
                raise Unsupported("it reads the memory under a view that PyTorch makes")
            args = (self._values[nodes.root(node)], *args[1:])
        is_convolution = node.target in _CONVOLUTIONS
        tf32 = self._settings.tf32_convolutions if is_convolution else self._settings.tf32_products
        call = Call(self.builder, node, self._numbers.size, tf32, self._seeds.__next__, self._feed)
        value = lower(call, args, kwargs)
        if nodes.is_update(node):
            self._values[nodes.base(node)] = value
        return value

    # Results

    def _declare_results(self) -> None:
        for position, node in enumerate(self._piece.outputs):
            x, value = example(node), self._values[node]
            strides = strides_in_order(value.shape, symbolic.stride_order(x))
            self.builder.result(value, strides=strides)
            if strides != tuple(map(self._numbers.size, x.stride())):
                self.restrided[position] = symbolic.formula(x.stride())
        for position, node in enumerate(self._piece.inputs):
            if node in self._updated:
                self.builder.result(self._values[node], updates=self._writable.get(node))
                self.copied_back += [position] * (node not in self._writable)


def _copy(x: torch.Tensor, device: torch.device) -> torch.Tensor:
    return torch.empty(x.shape, dtype=x.dtype, device=device).copy_(x)
