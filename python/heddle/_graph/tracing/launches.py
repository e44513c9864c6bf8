"""`kernel[grid](...)` while a graph is traced."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from ..._arrays.array import _Layout, numpy_view
from ..._errors import CompileError
from ..._frontend import ConstArg
from ..._launch.dispatch import call_by_name
from ..._launch.kernel import Kernel
from ..._launch.tuples import flatten
from .. import arrays
from ..ir import calls
from ..ir.nodes import Aliased, Packed
from ..ir.sizes import Extent, Shape, Symbols, slope, with_coordinates
from ..trees import is_tensor
from .locations import active, located
from .packed import TracedPacked
from .scalars import Scalar
from .storage import Storage, View
from .tensor import Traced


def _reach(symbols: Symbols, index: Extent, shape: Shape) -> tuple[Extent, Extent]:
    """The least and the greatest value of a view's index."""
    low = high = with_coordinates(index, [0] * len(shape))
    for dim, extent in enumerate(shape):
        step = slope(index, dim)
        if symbols.at_most(0, step):
            high += step * (extent - 1)
        else:
            low += step * (extent - 1)
    return low, high


def _overlap(symbols: Symbols, x: View, y: View) -> bool:
    if x.parent == y.parent and x.indices and y.indices:
        for i, j in zip(x.indices, y.indices, strict=True):
            first, second = _reach(symbols, i, x.shape), _reach(symbols, j, y.shape)
            for end, start in ((first[1], second[0]), (second[1], first[0])):
                if symbols.typical(start - end) > 0:
                    return not symbols.at_most(end + 1, start)

    def layout(view: View) -> Any:
        shape, strides = ([*map(symbols.fix, each)] for each in (view.shape, view.strides))
        return numpy_view(None, _Layout.ORIGIN + symbols.fix(view.offset), shape, strides, 1, True)

    return bool(np.shares_memory(layout(x), layout(y)))


@located
def launch(kernel: Kernel, grid: Any, /, *args: Any, **kwargs: Any) -> None:
    trace = active()
    b, dispatcher = trace.builder, kernel._dispatcher
    values = calls.bind(kernel, args, kwargs)
    if callable(grid):
        grid = call_by_name(dispatcher.name, grid, values)
    tensors: dict[str, Traced] = {}
    shared: dict[tuple[Storage, View], Aliased] = {}

    def operand(name: str, x: Traced) -> Aliased:
        tensors[name] = x
        return shared.setdefault((x.storage, x.view), Aliased(arrays.cast(x.node, x.dtype)))

    def argument(name: str, given: Any) -> Any:
        if isinstance(given, ConstArg):
            x = given.value
            return ConstArg(x.node if isinstance(x, Traced) else trace.constant(x))
        if isinstance(given, list) and any(map(is_tensor, given)):
            raise CompileError(
                f"{dispatcher.name}: '{name}' is a list of tensors, which a graph cannot pass\n"
                "pass a NamedTuple, launch the kernel outside, or loop over the tensors"
            )
        x = trace.lift(given)
        if isinstance(x, TracedPacked):
            return Packed(operand(name, x._carriers), x.kind, x.packing.first, x.packing.length)
        if not isinstance(x, Traced | Scalar):
            return x
        x = trace.tensor(x)
        return x.node if x.storage.node.weak and not x.ndim else operand(name, x)

    extents = trace.extents(grid if isinstance(grid, tuple | list) else [grid])
    fields = flatten(dispatcher, values).items()
    results = calls.emit(b, kernel, extents, {k: argument(k, x) for k, x in fields})
    for name, other in itertools.product(results, tensors):
        x, y = tensors[name], tensors[other]
        if x.storage is y.storage and x.view != y.view and _overlap(b.symbols, x.view, y.view):
            raise CompileError(
                f"{dispatcher.name} writes '{name}', which partly overlaps '{other}'\n"
                f"a graph cannot keep them in step; pass a .copy() for the one that is only read"
            )
    for node, name in {node: name for name, node in results.items()}.items():
        try:
            tensors[name].write(node)
        except CompileError as error:
            raise CompileError(f"{dispatcher.name} writes '{name}': {error.message}") from None
