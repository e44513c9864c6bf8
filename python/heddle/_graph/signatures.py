"""The shapes and strides that a trace is for, and which of them become symbols."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._arrays.array import dense_strides
from .._distributed.dtensor import as_sharded
from .._distributed.placement import Home
from .._distributed.sharded import Sharded
from .._dtypes import DType
from .._errors import CompileError
from .._interop import DTYPE_OF_CODE
from .._launch.compiled import TYPICAL_EXTENT, TensorSpec
from .ir.sizes import Extent, Shape, Symbols, evaluate, row_major, strides_in_order


class Geometry(NamedTuple):
    dtype: DType
    shape: Shape
    strides: Shape
    #: Whether it starts on 16 bytes.
    aligned: bool
    #: If it has one, the shape is that of the whole.
    home: Home | None = None

    def order(self) -> list[int] | None:
        """If it is dense, its dimensions from the outermost."""
        dims = list(range(len(self.shape)))
        for order in (dims, sorted(dims, key=lambda dim: -evaluate(self.strides[dim], ()))):
            if self._replace(strides=strides_in_order(self.shape, order)).admits(self, ()):
                return order
        return None

    def admits(self, actual: Geometry, symbols: Sequence[int]) -> bool:
        """Strides count only where they lead to another element."""
        if any(evaluate(m, symbols) != n for m, n in zip(self.shape, actual.shape, strict=True)):
            return False
        strides = zip(self.strides, actual.strides, actual.shape, strict=True)
        return 0 in actual.shape or all(n == 1 or evaluate(s, symbols) == t for s, t, n in strides)


def geometry_of(x: Any) -> Geometry:
    if type(x) is not np.ndarray and isinstance(x := as_sharded(x), Sharded):
        is_aligned = x._like is None or x._local is None or geometry_of(x._local).aligned
        return Geometry(x.dtype, x.shape, dense_strides(x.shape), is_aligned, x._stated)
    view = _native.Tensor(x)
    shape = view.shape
    return Geometry(
        DTYPE_OF_CODE[view._code], shape, view.strides, not view._address % 16 or 0 in shape
    )


def generalize(
    calls: Sequence[Sequence[Geometry]], names: Sequence[str], symbols: Symbols
) -> list[Geometry]:
    """The tensors of the last call, with a symbol wherever an earlier call differed.

    Sizes that have always been equal share a symbol.
    """
    made: dict[Hashable, Extent] = {}

    def size(history: tuple[Any, ...], name: str) -> Extent:
        if len(set(history)) > 1 and history not in made:
            symbols.preferred[len(symbols.values)] = max(history)
            made[history] = symbols.new(history[-1], name)
        return made.get(history, history[0])

    histories = list(zip(*calls, strict=True))
    shapes = [
        tuple(
            size(extents, f"{name}.shape[{dim}]")
            for dim, extents in enumerate(zip(*(x.shape for x in history), strict=True))
        )
        for name, history in zip(names, histories, strict=True)
    ]
    results = []
    for name, history, shape in zip(names, histories, shapes, strict=True):
        last = history[-1]
        # An extent of 1 fits any order, so the call with the most elements knows best.
        orders = (x.order() for x in (max(history, key=lambda x: math.prod(x.shape)), last))
        options = [
            last._replace(shape=shape, strides=strides_in_order(shape, each))
            for each in orders
            if each
        ]
        fitting = next((x for x in options if x.admits(last, symbols.values)), None)
        # A symbol is never negative, and a stride of 1 or 0 is worth a trace of its own.
        loose = (
            stride
            if stride <= 1 or last.shape[dim] == 1
            else size(tuple(x.strides[dim] for x in history), f"{name}.strides[{dim}]")
            for dim, stride in enumerate(last.strides)
        )
        results.append(fitting or last._replace(shape=shape, strides=tuple(loose)))
    return results


def declared(tensors: Sequence[Any], symbols: Symbols) -> list[Geometry]:
    """Of arrays and `hd.TensorSpec`s, with a symbol for each name of a dimension."""
    specs = [x for x in tensors if isinstance(x, TensorSpec)]
    typical: dict[str, int] = {}
    for name, value in (item for spec in specs for item in spec.typical):
        if typical.setdefault(name, value) != value:
            raise CompileError(
                f"'{name}' is typically {typical[name]} in one spec, {value} in another"
            )
    names = dict.fromkeys(n for spec in specs for n in spec.shape if isinstance(n, str))
    made = {name: symbols.new(typical.get(name, TYPICAL_EXTENT), name) for name in names}

    symbols.is_declared = True

    def one(x: Any) -> Geometry:
        if not isinstance(x, TensorSpec):
            return generalize([[geometry_of(x)]], [""], symbols)[0]
        shape = tuple(made.get(n, n) for n in x.shape)
        return Geometry(x.dtype, shape, x.strides or row_major(shape), True)

    return [one(x) for x in tensors]
