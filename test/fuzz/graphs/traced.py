"""What each line of a case means, as graph ops."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import heddle as hd
from heddle._graph import arrays
from heddle._graph.ir.builder import Builder
from heddle._graph.ir.nodes import Node
from heddle._graph.ir.sizes import Shape, cdiv, coordinates

from .case import Machine, strides_of
from .eager import CLAMP
from .functions import FUNCTIONS
from .launches import COLUMNS, LAUNCHES, ROWS


def _exp_of_difference(x, y):
    return hd.exp(x - y)


def _divide(x, y):
    return x / y


def _mean(total, count):
    return total / max(count, 1)


def _interleave(column, even, odd):
    return hd.where(column % 2 == 0, even, odd)


def _wrap(index, extent):
    return index % (extent + 1)


class Traced(Machine):
    """The graph's first arguments are the values of the symbols."""

    def __init__(self, target: str, typical: Sequence[int], symbolic: Sequence[bool]) -> None:
        b = self.builder = Builder("random", target)
        extents = [
            b.symbols.new(n) if free else n for n, free in zip(typical, symbolic, strict=True)
        ]
        for extent, free in zip(extents, symbolic, strict=True):
            if free:
                b.scalar(int, symbol=extent)
        self._variables = contextlib.ExitStack()
        super().__init__(extents)

    def argument(self, dtype: str, shape: Shape, seed: int, layout: str = "dense") -> Node:
        b, strides = self.builder, strides_of(shape, layout)
        if layout == "loose":
            strides = [b.symbols.new(b.symbols.typical(stride)) for stride in strides]
        flags = {"aligned": layout != "unaligned", "donated": layout == "donated"}
        return b.argument(hd.dtype(dtype), shape, strides=strides, **flags)

    def scalar(self, dtype: str, number: float) -> Node:
        return self.cast(self.builder.scalar(type(number)), dtype)

    def result(self, x: Node, layout: str = "dense") -> None:
        self.builder.result(x, strides=strides_of(x.shape, layout))

    def update(self, argument: Node, x: Node) -> None:
        self.builder.result(x, updates=argument)

    def constant(self, dtype: str, shape: Shape, number: int) -> Node:
        return self.builder.constant(number, hd.dtype(dtype), shape)

    def index(self, function: Callable[..., Any], shape: Shape) -> Node:
        return arrays.cast(self.builder.index(function(*coordinates(len(shape))), shape), hd.int64)

    def apply(self, name: str, *operands: Node) -> Node:
        return self.builder.map(FUNCTIONS[name].traced, *operands, name=name)

    def cast(self, x: Node, dtype: str) -> Node:
        return arrays.cast(x, hd.dtype(dtype))

    def reduce(self, kind: str, x: Node, axes: Sequence[int]) -> Node:
        result = self.builder.reduce(kind, x, axes)
        if kind == "add":
            return result
        clamp, bound = (hd.maximum, -CLAMP) if kind == "max" else (hd.minimum, CLAMP)
        return self.builder.map(clamp, result, bound)

    def softmax(self, x: Node, axis: int) -> Node:
        b = self.builder
        powers = b.map(_exp_of_difference, x, arrays.max(x, axis, keepdims=True))
        return b.map(_divide, powers, arrays.sum(powers, axis, keepdims=True))

    def center(self, x: Node, axis: int) -> Node:
        total = arrays.sum(x, axis, keepdims=True)
        return self.apply("subtract", x, self.builder.map(_mean, total, x.shape[axis]))

    def matmul(self, x: Node, y: Node) -> Node:
        return self.builder.contract(x, y)

    def view(self, x: Node, function: Callable[..., Any], shape: Shape) -> Node:
        return self.builder.view(x, function(*coordinates(len(shape))), shape)

    def reshape(self, x: Node, shape: Shape) -> Node:
        return self.builder.reshape(x, shape)

    def pad(self, x: Node, low: Shape, shape: Shape) -> Node:
        return self.builder.pad(x, low, shape)

    def concat(self, axis: int, *operands: Node) -> Node:
        return arrays.concat(operands, axis)

    def _indices(self, x: Node, axis: int, at: Node) -> list[Node]:
        indices = [arrays.iota(self.builder, at.shape, dim) for dim in range(x.ndim)]
        indices[axis] = self.builder.map(_wrap, at, x.shape[axis])
        return indices

    def gather(self, x: Node, axis: int, at: Node) -> Node:
        return self.builder.gather(x, self._indices(x, axis, at))

    def scatter(self, kind: str, into: Node, axis: int, at: Node, x: Node) -> Node:
        indices = self._indices(into, axis, at)
        return self.builder.scatter(kind, x, into, indices, ordered=kind == "set")

    def _inside(self, x: Node, at: Sequence[Node]) -> list[Node]:
        return [self.builder.map(_wrap, i, n - 1) for i, n in zip(at, x.shape, strict=True)]

    def lookup(self, x: Node, *at: Node) -> Node:
        return self.builder.gather(x, self._inside(x, at), checked=True)

    def put(self, into: Node, x: Node, ordered: bool, *at: Node) -> Node:
        indices = self._inside(into, at)
        return self.builder.scatter("add", x, into, indices, checked=True, ordered=ordered)

    def assign(self, into: Node, function: Callable[..., Any], x: Node) -> Node:
        return arrays.put_view(into, function(*coordinates(x.ndim)), x)

    def launch(self, name: str, *operands: Node) -> Node:
        b, launch = self.builder, LAUNCHES[name]
        tensors = list(operands)
        if name == "by_rows":
            tensors.append(operands[0].shape[1])
        if launch.shape:
            shape = launch.shape(*(x.shape for x in operands))
            tensors += [b.empty(hd.float32, shape) for _ in range(1 + (name == "both"))]
        grid = tuple(map(cdiv, tensors[-1].shape, (ROWS, COLUMNS)))
        outputs = b.call(launch.kernel, grid, *tensors)
        if name == "both":
            outputs = [self.apply("subtract", *outputs)]
        if name == "sparse":
            outputs = [b.map(_interleave, arrays.iota(b, shape, 1), *outputs, *operands)]
        if name == "axpy":
            return b.custom(outputs, operands, lambda g: (self.apply("add", g, g), g))[0]
        if name != "product":
            return self.stop(outputs[0])

        def backward(g: Node) -> tuple[Node, Node]:
            x, y = (arrays.swapaxes(arrays.cast(x, g.dtype)) for x in operands)
            return b.contract(g, y), b.contract(x, g)

        return b.custom(outputs, operands, backward)[0]

    def variable(self, x: Node) -> Node:
        return self._variables.enter_context(self.builder.variables([x]))[0]

    def stop(self, x: Node) -> Node:
        return self.builder.stop_gradient(x)

    def recompute(self, function: Callable[[], Node]) -> Node:
        return self.builder.recompute(lambda: [function()])[0]

    def gradient(self, y: Node, cotangent: Node, x: Node) -> Node:
        return self.builder.gradient([y], [cotangent], [x])[0]
