"""Arrays whose elements lie side by side, whatever their width."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _dtypes, _native, _targets
from .._dtypes import DType
from .._errors import ArrayError, Error, LaunchError
from .._interop import code_of
from . import packbits
from .array import Array, Index, allocate, read_index

#: As `tile.packed` has it. The plain order is empty.
Order = tuple[int, ...]

_BLOCK = 128


class _NoStrides(Error, AttributeError):
    """A step between the rows of a packed array need not be a whole number of elements."""


class Format(NamedTuple):
    """How a row is stored."""

    dtype: DType
    order: Order

    @staticmethod
    def of(dtype: DType, packed: object, rank: int) -> Format | None:
        """Reads a `packed=` argument. None stands for an ordinary array."""
        if not isinstance(packed, bool | np.bool_ | str):
            raise TypeError(f"packed must be True, False or the name of a target, not {packed!r}")
        if not isinstance(packed, str) and not packed:
            return None
        if dtype.bits > 8 or dtype is _dtypes.bool_:
            raise ArrayError(f"only numbers of 8 bits or fewer can be packed, not {dtype}")
        if rank == 0:
            raise ArrayError("an array of shape () has no axis to pack")
        order: Order = ()
        if isinstance(packed, str) and _targets.check_target(packed) != "cpu":
            order = tuple(_native.weight_order(packed))
        return Format(dtype, order) if order or dtype.bits < 8 else None

    @property
    def carrier(self) -> DType:
        return _dtypes.uint32 if self.order else _dtypes.uint8

    @property
    def period(self) -> tuple[int, int]:
        """The elements, and the carriers, after which the pattern of bits repeats."""
        bits = self.dtype.bits
        return (_BLOCK, _BLOCK * bits // 32) if self.order else packbits.period(bits)

    def carriers_for(self, count: int) -> int:
        elements, carriers = self.period
        if self.order:
            return -(-count // elements) * carriers
        return -(-count * carriers // elements)

    def carrier_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return (*shape[:-1], self.carriers_for(shape[-1]))

    def capacity(self, carriers: int) -> int:
        return carriers * self.carrier.bits // self.dtype.bits


def replaced(items: Sequence[Any], at: int, item: object) -> tuple[Any, ...]:
    return (*items[:at], item, *items[at + 1 :])


def swapped(array: Array, axis: int) -> Array:
    """Exchanges an axis with the last."""
    axes = list(range(array.ndim))
    axes[axis], axes[-1] = axes[-1], axes[axis]
    return array.transpose(axes)


class PackedArray(Array):
    """Along one axis, a run of the elements that an ordinary array of carriers holds."""

    _carriers: Array
    _format: Format
    _axis: int
    _first: int
    #: Whether the bits after a row's last element are zeros that belong to no other array.
    _is_padded: bool

    def __init__(
        self, carriers: Array, format: Format, axis: int, first: int, count: int, is_padded: bool
    ) -> None:
        code, order = code_of(format.dtype), bytes(format.order)
        super().__init__(carriers, code, axis, first, count, order)
        self._carriers, self._format, self._axis = carriers, format, axis
        self._first, self._is_padded = first, is_padded

    @staticmethod
    def adopt(tensor: Array) -> PackedArray:
        """Takes what the native module has made of a DLPack tensor with lanes."""
        assert tensor._packing is not None
        shape, strides, axis, first, order = tensor._packing
        carriers = tensor._view(shape, strides, dtype=_dtypes.uint8)
        count = tensor.shape[axis]
        return PackedArray(carriers, Format(tensor.dtype, order), axis, first, count, False)

    @staticmethod
    def allocate(shape: Sequence[int], format: Format, device: _native.Device) -> PackedArray:
        extents = format.carrier_shape(shape)
        has_padding = extents[-1] * format.carrier.bits > shape[-1] * format.dtype.bits
        if shape[-1] >= 2**56:
            raise LaunchError(f"an array of shape {shape} is too large for any memory")
        carriers = allocate(extents, format.carrier, device, zeros=has_padding)
        return PackedArray(carriers, format, len(shape) - 1, 0, shape[-1], True)

    @property
    def packed(self) -> bool:
        return True

    @property
    def strides(self) -> tuple[int, ...]:
        raise _NoStrides(
            "a packed array has no strides in elements; hd.asarray(x, packed=False) unpacks it"
        )

    @property
    def nbytes(self) -> int:
        return self._carriers.nbytes

    @property
    def _count(self) -> int:
        return self.shape[self._axis]

    def __repr__(self) -> str:
        return super().__repr__().removesuffix(")") + ", packed=True)"

    def _over(self, carriers: Array, axis: int) -> PackedArray:
        """The same run of each row, in other carriers."""
        return PackedArray(carriers, self._format, axis, self._first, self._count, self._is_padded)

    def _as(self, dtype: DType) -> PackedArray:
        format = Format(dtype, self._format.order)
        return PackedArray(
            self._carriers, format, self._axis, self._first, self._count, self._is_padded
        )

    def _layout(self) -> NDArray[Any]:
        return np.broadcast_to(np.uint8(0), self.shape)

    def _run(self, start: int, count: int) -> PackedArray:
        """A part of the packed axis, over the fewest carriers that begin with a period."""
        elements, size = self._format.period
        skipped, first = divmod(self._first + start, elements) if count else (0, 0)
        kept = slice(skipped * size, skipped * size + self._format.carriers_for(first + count))
        carriers = self._carriers[(*[slice(None)] * self._axis, kept)]
        is_padded = self._is_padded and start + count == self._count
        return PackedArray(carriers, self._format, self._axis, first, count, is_padded)

    def _whole_blocks(self) -> Array:
        if not self._is_padded:
            return self
        count = self._format.capacity(self._carriers.shape[self._axis]) - self._first
        return PackedArray(self._carriers, self._format, self._axis, self._first, count, True)

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Array:
        items = read_index(index)
        # NumPy finds what is wrong with an index.
        self._layout()[items]
        spread = items.index(...)
        whole = [slice(None)] * (self.ndim + 1 - len(items) + items.count(None))
        items = (*items[:spread], *whole, *items[spread + 1 :])
        at = [i for i, item in enumerate(items) if item is not None][self._axis]
        axis = sum(not isinstance(item, int) for item in items[:at])
        rows = self._over(self._carriers[replaced(items, at, slice(None))], axis)

        chosen = range(self._count)[items[at]]
        if isinstance(chosen, range) and (chosen.step == 1 or len(chosen) <= 1):
            return rows._run(chosen.start, len(chosen))
        # No carriers can describe the others.
        from .conversions import unpack

        within: int | slice
        if isinstance(chosen, int):
            run, within = rows._run(chosen, 1), 0
        else:
            low, high = sorted((chosen[0], chosen[-1]))
            run, within = rows._run(low, high + 1 - low), slice(None, None, chosen.step)
        return unpack(run)[(*[slice(None)] * axis, within)]._locked()

    def transpose(self, *axes: Any) -> Array:
        # The one extent of 2 shows where NumPy sends the packed axis.
        marked = np.empty(replaced([1] * self.ndim, self._axis, 2), np.uint8).transpose(*axes)
        return self._over(self._carriers.transpose(*axes), marked.shape.index(2))

    permute = transpose

    def _reshaped(self, shape: tuple[int, ...]) -> Array | None:
        """A view keeps the packed axis, or regroups whole periods of the last."""
        before, held = math.prod(self.shape[: self._axis]), self._carriers.shape[self._axis]
        if self.size == 0:
            return PackedArray.allocate(shape, self._format, self._device)
        for axis in reversed(range(len(shape))):
            if shape[axis] == self._count and math.prod(shape[:axis]) == before:
                carriers = self._carriers._reshaped(replaced(shape, axis, held))
                return None if carriers is None else self._over(carriers, axis)

        elements = self._format.period[0]
        is_whole = self._first == 0 and self._count % elements == 0
        if not (shape and is_whole and self._axis == self.ndim - 1) or shape[-1] % elements:
            return None
        carriers = self._run(0, self._count)._carriers._reshaped(self._format.carrier_shape(shape))
        if carriers is None:
            return None
        return PackedArray(carriers, self._format, len(shape) - 1, 0, shape[-1], True)

    def _reshaped_copy(self, shape: tuple[int, ...]) -> Array:
        from .conversions import store, unpack

        return store(unpack(self).reshape(shape), self._format if shape else None)

    def _copy_to(self, device: _native.Device) -> PackedArray:
        carriers = swapped(swapped(self._carriers, self._axis)._copy_to(device), self._axis)
        return self._over(carriers, self._axis)

    def _locked(self) -> PackedArray:
        return self._over(self._carriers._locked(), self._axis)

    def numpy(self) -> NDArray[Any]:
        """Returns a copy, with an element in each byte."""
        from .conversions import unpack

        return unpack(self if self._device.is_host else self._copy_to(_targets.HOST)).numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a packed array must be copied to reach NumPy")
        return super().__array__(dtype, copy)

    def __reduce__(self) -> tuple[Any, ...]:
        # Where a bit lies in a target's order may change between releases.
        from .conversions import restore_packed, store

        plain = store(swapped(self, self._axis), Format.of(self.dtype, True, self.ndim))
        data = np.ascontiguousarray(plain.view(_dtypes.uint8).numpy())
        where = self._count, self._axis, self._format.order, self.device
        return restore_packed, (data, self.dtype, *where)
