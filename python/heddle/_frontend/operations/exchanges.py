"""The step from which scans and sorts are built: each element reads the one at `i ^ mask`."""

from __future__ import annotations

from ..._dtypes import int32
from .ir import Builder, Shape, Value, names
from .primitives import apply, compare, rearrange
from .tiles import iota


def strides_below(extent: int) -> list[int]:
    """The powers of two that are less than `extent`."""
    return [1 << bit for bit in range((extent - 1).bit_length())]


class Line:
    """One axis of the tiles of one shape."""

    def __init__(self, b: Builder, shape: Shape, axis: int) -> None:
        self._b = b
        self._axis = axis
        self._coordinates = [iota(b, dim, shape) for dim in range(len(shape))]
        self.extent = shape[axis]
        self.position = iota(b, axis, shape, int32)

    def exchange(self, tiles: list[Value], mask: int) -> list[Value]:
        """Gives each element its partner's value, or zero if the partner is outside the tile."""
        # The compiler turns a take into shuffles only if its indices have exactly this form.
        indices = list(self._coordinates)
        indices[self._axis] = apply(self._b, "arith.xori", indices[self._axis], mask)
        return [rearrange(self._b, "tile.take", x, x.shape, f"[{names(indices)}]") for x in tiles]

    def has_bit(self, bit: int, is_set: bool = True) -> Value:
        masked = apply(self._b, "arith.andi", self.position, bit)
        return compare(self._b, "ne" if is_set else "eq", masked, 0)
