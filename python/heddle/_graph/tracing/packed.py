"""Packed arrays in graphs. The graph holds their carriers, and only kernels see the elements."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn

from ..._arrays.array import Array
from ..._arrays.packed import Format, PackedArray, replaced
from ..._distributed.packed import ShardedPacked
from ..._distributed.sharded import Sharded
from ..._dtypes import DType
from ..._frontend import PackedArg
from ..._launch.compiled import TensorSpec
from ..._tracing import Symbolic
from .locations import refuse


class Packing(NamedTuple):
    """How carriers hold the elements: all that a `PackedArray` has beside them."""

    format: Format
    axis: int
    first: int
    length: int
    is_padded: bool

    @staticmethod
    def of(x: object) -> Packing | None:
        if isinstance(x, TracedPacked | ShardedPacked):
            return x.packing
        if isinstance(x, PackedArray):
            return Packing(x._format, x._axis, x._first, x._count, x._is_padded)
        if isinstance(x, TensorSpec) and (format := Format.of(x.dtype, x.packed, len(x.shape))):
            return Packing(format, len(x.shape) - 1, 0, x.shape[-1], True)
        return None

    def carriers(self, x: Any) -> Any:
        if isinstance(x, TensorSpec):
            return TensorSpec(self.format.carrier_shape(x.shape), self.format.carrier)
        return x._carriers

    def over(self, carriers: Any) -> PackedArray | TracedPacked | ShardedPacked:
        if isinstance(carriers, Sharded):
            return ShardedPacked(carriers, self)
        if isinstance(carriers, Symbolic):
            return TracedPacked(carriers, self)
        return PackedArray(carriers if type(carriers) is Array else Array(carriers), *self)

    def __str__(self) -> str:
        order = f" in the order {self.format.order}" if self.format.order else ""
        return f"{self.length} {self.format.dtype} elements packed along axis {self.axis}{order}"


class TracedPacked(Symbolic):
    """A packed array while a graph is traced."""

    __slots__ = ("_carriers", "packing")
    packed = True

    def __init__(self, carriers: Any, packing: Packing) -> None:
        self._carriers, self.packing = carriers, packing

    @property
    def dtype(self) -> DType:
        return self.packing.format.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return replaced(self._carriers.shape, self.packing.axis, self.packing.length)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> Any:
        return self._carriers.nbytes

    @property
    def device(self) -> str:
        return str(self._carriers.device)

    @property
    def T(self) -> TracedPacked:
        axis = self.ndim - 1 - self.packing.axis
        return TracedPacked(self._carriers.T, self.packing._replace(axis=axis))

    @property
    def _extent(self) -> int:
        return int(self._carriers.shape[self.packing.axis])

    @property
    def kind(self) -> PackedArg:
        format, axis, _, length, _ = self.packing
        is_exact = length * format.dtype.bits == self._extent * format.carrier.bits
        return PackedArg(format.dtype, self.ndim, axis, format.order, is_exact)

    def _whole_blocks(self) -> TracedPacked:
        if not self.packing.is_padded:
            return self
        length = self.packing.format.capacity(self._extent) - self.packing.first
        return TracedPacked(self._carriers, self.packing._replace(length=length))

    def __dlpack__(self, *_: object, **__: object) -> NoReturn:
        raise refuse(
            "in a graph, a packed array can only be passed to a kernel or to hd.ops\n"
            "unpack it outside, with hd.asarray(x, packed=False)"
        )

    def __getitem__(self, index: object) -> TracedPacked:
        if index is not None:
            self.__dlpack__()
        return TracedPacked(self._carriers[None], self.packing._replace(axis=self.packing.axis + 1))
