"""`Array.view`: the same memory as another dtype, by way of its bytes."""

from __future__ import annotations

from .. import _dtypes
from .._dtypes import DType
from .._errors import ArrayError
from .array import Array
from .conversions import store
from .packed import Format, PackedArray, replaced, swapped


def _resize(x: Array, dtype: DType, axis: int) -> Array:
    """Splits or joins the elements of an ordinary array along one axis."""
    old, new = x.dtype.itemsize, dtype.itemsize
    if old == new:
        return x._as(dtype)
    extent, steps = x.shape[axis], replaced(x.strides, axis, 0)
    cause = None
    if extent * old % new:
        cause = f"axis {axis} has {extent * old} bytes, which is no multiple of {new}"
    elif x.size and extent > 1 and x.strides[axis] != 1:
        cause = f"axis {axis} is not contiguous; use .copy() first"
    elif x.size:
        offsets = [step * old for n, step in zip(x.shape, steps, strict=True) if n > 1]
        if any(offset % new for offset in (x._address, *offsets)):
            cause = f"its rows are not aligned to {new} bytes; use .copy() first"
    if cause:
        raise ArrayError(f"cannot view this array as elements of {new * 8} bits: {cause}")
    strides = replaced([step * old // new for step in steps], axis, 1)
    return x._view(replaced(x.shape, axis, extent * old // new), strides, dtype=dtype)


def reinterpret(x: Array, dtype: DType, packed: bool | None) -> Array:
    is_loose = x.dtype.bits < 8 and not x.packed
    packs = dtype.bits < 8 and (not is_loose if packed is None else packed)
    if packed and dtype.bits > 8:
        raise ArrayError(f"only numbers of 8 bits or fewer can be packed, not {dtype}")

    axis = x.ndim - 1
    if isinstance(x, PackedArray):
        axis = x._axis
        if dtype.bits == x.dtype.bits and packed is not False and dtype is not _dtypes.bool_:
            return x._as(dtype)
        if x._format.order:
            # The place of a bit in a target's order is no part of the array's meaning.
            plain = store(swapped(x, axis), Format.of(x.dtype, True, x.ndim))
            return swapped(reinterpret(plain._locked(), dtype, packed), axis)
        if x._first:
            raise ArrayError(f"cannot view this array as {dtype}: its rows start inside a byte")
        x = x._carriers
    if axis < 0 and (packs or dtype.itemsize != x.dtype.itemsize):
        raise ArrayError(f"cannot view one {x.dtype} as {dtype}; give the array an axis first")
    if not packs:
        return _resize(x, dtype, axis)
    carriers, format = _resize(x, _dtypes.uint8, axis), Format(dtype, ())
    return PackedArray(carriers, format, axis, 0, format.capacity(carriers.shape[axis]), False)
