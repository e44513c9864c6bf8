"""Tensor arguments whose elements are packed into wider carriers."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ..._dtypes import DType, int64, uint8, uint32
from .ir import Builder, Origin, Value
from .primitives import apply
from .views import Root, View, Window, index_op, replaced, window_view

#: A repacked row is made of whole blocks of this many elements.
_BLOCK = 128


@dataclass(frozen=True)
class PackedArg:
    """A tensor that is packed along `axis`. It becomes three parameters of the IR.

    The first has the argument's name and holds the carriers. `<name>.first` and `<name>.count` say
    which of the elements in a row of those belong to the tensor.
    """

    dtype: DType
    rank: int
    axis: int
    #: How a repacked block is arranged, or () for the plain order.
    order: tuple[int, ...]
    #: Whether the tensor has every element that the carriers hold, and no bit is left over.
    exact: bool

    @property
    def carrier(self) -> DType:
        return uint32 if self.order else uint8


def _capacity(b: Builder, argument: PackedArg, carriers: Value) -> Value:
    """The elements in a full row, as a product whose constant factor the compiler can use."""
    bits, width = argument.dtype.bits, argument.carrier.bits
    run = _BLOCK if argument.order else width // math.gcd(width, bits)
    runs = apply(b, "arith.divui", carriers, run * bits // width)
    return apply(b, "arith.muli", runs, run).tagged(Origin.PYTHON)


def packed_view(
    b: Builder, argument: PackedArg, carriers: View, first: Value, count: Value
) -> View:
    (whole,) = carriers.windows.values()
    source, axis = whole.root, argument.axis
    order = f" order {list(argument.order)}" if argument.order else ""
    text = f"tile.packed {source.name}, {axis} bits {argument.dtype.bits}{order} : {source.type}"
    name = b.invariant(text, int64).name
    capacity = _capacity(b, argument, source.extents[axis])
    extents = replaced(source.extents, axis, capacity)
    root = Root(source.parameter, name, f"!tile.view<{'?x' * argument.rank}i8>", extents, True)
    if argument.exact:
        window = Window(root, whole.dims, whole.offsets, whole.lowers, extents)
        return window_view(b, window, argument.dtype, extents)
    starts = replaced(whole.offsets, axis, first)
    ends = replaced(whole.uppers, axis, index_op(b, "+", first, count))
    window = Window(root, whole.dims, starts, starts, ends)
    return window_view(b, window, argument.dtype, replaced(source.extents, axis, count))
