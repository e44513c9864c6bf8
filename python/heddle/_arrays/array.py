"""A minimal array, for programs that use no framework."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from types import EllipsisType, SimpleNamespace
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from .. import _dtypes, _native, _targets, _tracing
from .._dtypes import DType
from .._errors import ArrayError, LaunchError
from .._frameworks import is_fake
from .._interop import DTYPE_OF_CODE, code_of
from . import packbits

Index = SupportsIndex | slice | EllipsisType | None


def read_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    extents = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    if not all(0 <= extent < 2**63 for extent in extents):
        raise ArrayError(f"the extents of a shape must be from 0 to 2**63 - 1, not {extents}")
    return extents


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


def read_index(index: Index | tuple[Index, ...]) -> tuple[Any, ...]:
    items: list[Any] = []
    for item in index if isinstance(index, tuple) else (index,):
        if item is None or isinstance(item, slice | EllipsisType):
            items.append(item)
        elif isinstance(item, int | np.integer) and not isinstance(item, bool):
            items.append(int(item))
        else:
            raise IndexError(
                f"an hd.Array takes integers, slices, ... and None, not a {type(item).__name__}"
            )
    # With an ellipsis NumPy makes a view of even a single element, and reads nothing.
    return tuple(items if ... in items else [*items, ...])


def numpy_view(
    owner: object, address: int, shape: Sequence[int], strides: Sequence[int], size: int, lock: bool
) -> NDArray[Any]:
    """NumPy's view of unsigned elements of `size` bytes at an address."""
    interface = {
        "version": 3,
        "data": (address, lock),
        "typestr": f"=u{size}",
        "shape": tuple(shape),
        "strides": tuple(stride * size for stride in strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


class _Layout(np.ndarray[Any, Any]):
    """A shape and strides with no memory behind them, on which NumPy works out views."""

    ORIGIN = 1 << 62

    def __repr__(self) -> str:
        return f"<layout {self.shape} by {self.strides}>"

    __str__ = __repr__


class Array(_native.Tensor):
    """A view of memory on the host or a GPU. `hd.asarray` and `hd.empty` make one.

    It is a kernel argument and a DLPack tensor. It has views, and no arithmetic.
    """

    __module__ = "heddle"

    @property
    def dtype(self) -> DType:
        """The type of its elements."""
        return DTYPE_OF_CODE[self._code]

    @property
    def device(self) -> str:
        """Where its memory is: "cpu", "cuda:N" or "rocm:N"."""
        return self._device.name

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def _is_dense(self) -> bool:
        return self._layout().flags.c_contiguous

    @property
    def packed(self) -> bool:
        """Whether the elements of one axis share their bytes, or lie in a target's order."""
        return False

    @property
    def nbytes(self) -> int:
        """The bytes that hold its elements; if it is packed, its rows with their padding."""
        return self.size * self._itemsize

    @property
    def _itemsize(self) -> int:
        return self.dtype.itemsize

    def __len__(self) -> int:
        return len(self._layout())

    def __repr__(self) -> str:
        return f"hd.Array(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def _view(
        self,
        shape: Sequence[int],
        strides: Sequence[int],
        offset: int = 0,
        dtype: DType | None = None,
    ) -> Array:
        """Any other view of the same memory, unchecked. `offset` is in elements."""
        address = self._address + offset * self._itemsize
        code = self._code if dtype is None else code_of(dtype)
        return Array(self._owner, address, code, shape, strides, self._device, self._read_only)

    def _as(self, dtype: DType) -> Array:
        """The same elements as another type that takes the same room."""
        return self._view(self.shape, self.strides, dtype=dtype)

    def _locked(self) -> Array:
        """Read-only, for a copy that stands in for a view: writes to it would be lost."""
        layout = self.shape, self.strides
        return Array(self._owner, self._address, self._code, *layout, self._device, True)

    def _whole_blocks(self) -> Array:
        """The view out to the end of the zeros that pad a packed row, if they follow it."""
        return self

    def _layout(self) -> NDArray[Any]:
        return numpy_view(None, _Layout.ORIGIN, self.shape, self.strides, 1, True).view(_Layout)

    def _follow(self, layout: NDArray[Any]) -> Array:
        offset = layout.ctypes.data - _Layout.ORIGIN if layout.size else 0
        return self._view(layout.shape, layout.strides, offset)

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Array:
        """Returns a view, by NumPy's basic indexing: integers, slices, `...` and `None`."""
        return self._follow(self._layout()[read_index(index)])

    def transpose(self, *axes: Any) -> Array:
        """Returns a view with the dimensions in this order, or reversed if none is given."""
        return self._follow(self._layout().transpose(*axes))

    permute = transpose

    @property
    def T(self) -> Array:
        """A view with the dimensions in reverse order."""
        return self.transpose()

    def reshape(self, *shape: Any, copy: bool | None = None) -> Array:
        """Returns a view of another shape or, if there is none, a read-only copy.

        Args:
            copy: True always gives a new array that can be written, and False never copies.
        """
        try:
            extents = np.broadcast_to(np.uint8(0), self.shape).reshape(*shape).shape
        except ValueError:
            wanted = shape[0] if len(shape) == 1 else shape
            raise ArrayError(f"cannot reshape an array of shape {self.shape} to {wanted}") from None
        view = self._reshaped(extents)
        if view is not None:
            return view.copy() if copy else view
        if copy is False:
            raise ArrayError(f"reshaping {self!r} to {extents} needs a copy")
        made = self._reshaped_copy(extents)
        return made if copy else made._locked()

    def _reshaped(self, shape: tuple[int, ...]) -> Array | None:
        try:
            return self._follow(self._layout().reshape(shape, copy=False))
        except ValueError:
            return None

    def _reshaped_copy(self, shape: tuple[int, ...]) -> Array:
        return self.copy()._view(shape, dense_strides(shape))

    def view(self, dtype: object, *, packed: bool | None = None) -> Array:
        """Returns the same bits as another dtype.

        If the width differs, the extent of the packed axis changes, or else that of the last.

        Args:
            packed: Whether elements of under 8 bits are packed. By default they are, unless this
                array holds such elements one to a byte.
        """
        from .reinterpret import reinterpret

        return reinterpret(self, _dtypes.dtype(dtype), packed)

    def repack(self, target: str | None = None) -> Array:
        """Returns these elements with the last axis packed as a target's `hd.dot` reads it best.

        The default is the target that a launch on this array would use now. The result is a new
        array, unless this one is in that order already.
        """
        from .conversions import asarray

        return asarray(self, packed=target_of(self) if target is None else target)

    def copy(self) -> Array:
        """Returns a new, contiguous array on the same device. A packed one stays packed."""
        return self._copy_to(self._device)

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def _copy_to(self, device: _native.Device) -> Array:
        if not self._is_dense or (self.device != device.name and not self._device.is_host):
            return upload(self.numpy(), self.dtype, device)
        array = allocate(self.shape, self.dtype, device)
        if not self._device.is_host:
            _native.synchronize()
        device.copy(array._address, self._address, self.nbytes)
        return array

    def numpy(self) -> NDArray[Any]:
        """Returns the same memory if it is on the host; otherwise waits, and returns a copy."""
        dtype = self.dtype
        if self.size == 0:
            return np.empty(self.shape, dtype.numpy)
        if not self._device.is_host:
            return self._download()
        size = dtype.itemsize
        array = numpy_view(self, self._address, self.shape, self.strides, size, self._read_only)
        if dtype.bits < 8 and (dtype.kind == "float" or dtype.numpy.kind in "iu"):
            # A kernel ignores the bits above an element, and these NumPy types do not.
            values = packbits.extend(array, dtype)
            if not np.array_equal(values.view(np.uint8), array):
                values.flags.writeable = False
                return values
        return array.view(dtype.numpy)

    def _download(self) -> NDArray[Any]:
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        first = sum(reach for reach in reaches if reach < 0)
        span = allocate([sum(map(abs, reaches)) + 1], self.dtype, _targets.HOST)
        _native.synchronize()
        self._device.copy(span._address, self._address + first * self._itemsize, span.nbytes)
        return np.asarray(span._view(self.shape, self.strides, -first).numpy(), order="C")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and not self._device.is_host:
            raise ValueError(f"an array on {self.device} must be copied to reach NumPy")
        values = self.numpy()
        if self.dtype is _dtypes.nf4 and dtype is not None and np.dtype(dtype) != values.dtype:
            from .conversions import asarray

            # Only uint8 stands for the codes.
            values = asarray(self, _dtypes.float32).numpy()
            if copy is False:
                raise ValueError(f"an nf4 array must be copied to become {np.dtype(dtype)}")
        return np.asarray(values, dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.numpy(), self.device, self.dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device.dlpack

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError(f"the array is on {self.device}; move it with hd.asarray")
        version = (0, 0) if max_version is None else tuple(max_version)
        if self.dtype is _dtypes.nf4:
            raise BufferError("DLPack has no nf4; export the array's bytes, with .view(hd.uint8)")
        if self.dtype.bits < 8 and not self.packed and version < (1, 1):
            raise BufferError(
                f"{self.dtype} elements of a byte each need DLPack 1.1; export the array's bytes, "
                "with .view(hd.uint8)"
            )
        source = self.copy() if copy else self
        # Arrays are used on the default stream, which the protocol numbers 1 for CUDA and 0 for
        # ROCm; -1 asks for no wait.
        if stream is not None and stream > 1 and not self._device.is_host:
            self._device.wait(stream, 0)
        return source._capsule(version[0] >= 1)


def allocate(
    shape: Sequence[int], dtype: DType, device: _native.Device, *, zeros: bool = False
) -> Array:
    """A new row-major array."""
    if math.prod(extent or 1 for extent in shape) >= 2**56:
        raise LaunchError(f"an array of shape {shape} is too large for any memory")
    size = math.prod(shape) * dtype.itemsize
    memory = _native.Memory(device, size)
    if zeros:
        blank = np.zeros(size, np.uint8)
        device.copy(memory.address, blank.ctypes.data, size)
    return Array(memory, memory.address, code_of(dtype), shape, dense_strides(shape), device, False)


def upload(values: NDArray[Any], dtype: DType, device: _native.Device) -> Array:
    """A new row-major array with the bits of `values`."""
    array = allocate(values.shape, dtype, device)
    dense = np.asarray(values, order="C")
    device.copy(array._address, dense.ctypes.data, dense.nbytes)
    return array


def _restore(values: NDArray[Any], device: str, dtype: DType | None = None) -> Array:
    """Pickles name this function, so its name and parameters must stay."""
    return upload(values, dtype or _dtypes.dtype(values.dtype), _targets.parse_device(device))


def target_of(array: object) -> str:
    """The target that a launch on `array` would use now. It touches no stream."""
    if (trace := _tracing.current.get()) is not None:
        return trace.builder.target
    return _targets.target_for(device_of(array))


def device_of(array: Any) -> _native.Device:
    is_stand_in = is_fake(array) or isinstance(array, _tracing.Symbolic)
    return _targets.parse_device(array.device) if is_stand_in else _native.device_of(array)
