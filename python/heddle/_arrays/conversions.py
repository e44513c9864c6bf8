"""Makes arrays, and converts them between dtypes, packings and devices."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import _dtypes, _targets, _tracing
from .._dtypes import DType
from .._interop import DTYPE_OF_CODE, code_of_numpy
from . import packbits
from .array import Array, allocate, read_shape, upload
from .copy_kernels import copy_into
from .packed import Format, Order, PackedArray, swapped


def _codes(x: Array) -> Array:
    """As unsigned integers, which are copied bit for bit, and by one kernel for each width."""
    return x._as(_dtypes.dtype(f"uint{x.dtype.bits}"))


def unpack(x: PackedArray) -> Array:
    """A new array with an element in each byte."""
    rows = swapped(x, x._axis)
    if x._device.is_host and not x._format.order:
        data = swapped(x._carriers, x._axis).numpy()
        codes = packbits.unpack(data, x.dtype.bits, x._first + x._count)[..., x._first :]
        return upload(packbits.extend(codes.swapaxes(x._axis, -1), x.dtype), x.dtype, x._device)
    out = allocate(rows.shape, x.dtype, x._device)
    # Only the stand-ins of signed integers hold more than the code.
    is_extended = x.dtype.numpy == np.int8
    copy_into(*((rows, out) if is_extended else (_codes(rows), _codes(out))))
    return out if x._axis == x.ndim - 1 else swapped(out, x._axis).copy()


def pack(x: Array, format: Format) -> PackedArray:
    """A new array of the same dtype, packed along its last axis."""
    out = PackedArray.allocate(x.shape, format, x._device)
    by_numpy = x._device.is_host and not format.order
    if isinstance(x, PackedArray) and (x._axis != x.ndim - 1 or (by_numpy and not x._format.order)):
        x = unpack(x)
    if by_numpy and not x.packed:
        packbits.pack(x._as(_dtypes.uint8).numpy(), x.dtype.bits, out._carriers.numpy())
    else:
        copy_into(_codes(x), _codes(out))
    return out


def store(x: Array, format: Format | None) -> Array:
    """`x` in this format, or unpacked for None. It is `x` itself if that is so already."""
    if not isinstance(x, PackedArray):
        return x if format is None else pack(x, format)
    if format is None:
        return unpack(x)
    return x if (x._format, x._axis, x._first) == (format, x.ndim - 1, 0) else pack(x, format)


def _cast(x: Array, dtype: DType) -> Array:
    """Converts an unpacked array. To and from narrow types, that follows a kernel's rules."""
    if x.dtype.numpy == dtype.numpy and dtype.bits < x.dtype.bits == 8:
        return x._as(dtype)
    if x._device.is_host and dtype.bits < 8 and "float" not in (x.dtype.kind, dtype.kind):
        # Integers wrap in NumPy too, and no kernel has to be compiled.
        low_bytes = x.numpy().astype(np.int8).view(np.uint8)
        return upload(packbits.extend(low_bytes, dtype), dtype, x._device)
    out = allocate(x.shape, dtype, x._device)
    # As one row, short ones waste no part of a tile.
    shape = (x.size,) if x._is_dense else x.shape
    copy_into(x.reshape(shape), out.reshape(shape))
    return out


def _read(x: Any, dtype: DType | None) -> Array:
    """Takes what `asarray` is given. NumPy converts its own arrays between ordinary types."""
    if isinstance(x, np.ndarray) or not hasattr(x, "__dlpack__"):
        code = code_of_numpy(x.dtype) if isinstance(x, np.ndarray | np.generic) else None
        if dtype is None or (code is not None and DTYPE_OF_CODE[code].is_narrow):
            x = np.asanyarray(x)
        elif dtype.is_narrow:
            x = np.asanyarray(x)
            x = np.require(x, x.dtype.newbyteorder("="), "A")
        else:
            x = np.asanyarray(x, dtype.numpy)
    if isinstance(x, Array):
        return x
    array = Array(x)
    return array if array._packing is None else PackedArray.adopt(array)


def asarray(
    x: Any, dtype: object = None, device: object = None, *, packed: bool | str | None = None
) -> Array:
    """Returns a NumPy array, a DLPack tensor or nested lists as an `hd.Array`.

    It shares `x`'s memory unless `dtype`, `device` or `packed` differ from `x`'s own. In a graph
    it gives a traced tensor.

    Args:
        dtype: Values are converted to or from a narrow type as `.to(dtype)` does in a kernel. But
            an int8 or uint8 array that is `dtype.numpy` is taken to hold that type already.
        packed: True packs the last axis: low bits first, with each row starting on a byte. The
            name of a target asks for that target's order, and False unpacks. By default a packed
            array stays packed if `dtype` allows it.
    """
    if (trace := _tracing.current.get()) is not None:
        return trace.asarray(x, dtype, device, packed)  # type: ignore[no-any-return]
    element = None if dtype is None else _dtypes.dtype(dtype)
    array = _read(x, element)
    element = element or array.dtype
    where = array._device if device is None else _targets.parse_device(device)
    is_kept = packed is None and element is array.dtype
    if packed is None:
        packed = array.packed and element.bits < 8
    format = Format.of(element, packed, array.ndim)

    if element is not array.dtype:
        if not element.is_narrow and not array.dtype.is_narrow:
            array = upload(np.asarray(array.numpy(), element.numpy), element, where)
        else:
            array = _cast(store(array, None), element)
    if not is_kept:
        array = store(array, format)
    return array if array.device == where.name else array._copy_to(where)


def empty(
    shape: int | Iterable[int], dtype: object, device: object = "cpu", *, packed: bool | str = False
) -> Array:
    """Allocates a row-major array whose elements are not set.

    `device` is "cpu", "cuda:N" for an NVIDIA GPU or "rocm:N" for an AMD one. N defaults to 0.
    `packed` is as for `hd.asarray`. In a graph it gives a traced tensor, on the graph's device.
    """
    if (trace := _tracing.current.get()) is not None:
        return trace.empty(shape, dtype, packed)  # type: ignore[no-any-return]
    shape, element = read_shape(shape), _dtypes.dtype(dtype)
    where = _targets.HOST if device is None else _targets.parse_device(device)
    if packed is not False and (format := Format.of(element, packed, len(shape))):
        return PackedArray.allocate(shape, format, where)
    # NumPy can share the bytes of narrow elements only while their high bits are right.
    return allocate(shape, element, where, zeros=element.bits < 8 and where.is_host)


def restore_packed(
    data: packbits.Bytes, dtype: DType, count: int, axis: int, order: Order, device: str
) -> Array:
    """Pickles name this function, so its name and parameters must stay."""
    carriers = upload(data, _dtypes.uint8, _targets.parse_device(device))
    plain = carriers.view(dtype)[..., :count]
    return swapped(pack(plain, Format(dtype, order)) if order else plain, axis)
