"""Copies between memories that keep an array's kind: NumPy's, PyTorch's or Heddle's own."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _dtypes, _native, _targets
from .._arrays import disk
from .._arrays.array import Array, allocate, dense_strides
from .._dtypes import DType
from .._frameworks import is_torch


def adopt(x: Any) -> Any:
    """An array of any other kind as an `hd.Array`."""
    return x if isinstance(x, np.ndarray | Array) or is_torch(x) else Array(x)


def view_of(x: Any) -> Array:
    return x if isinstance(x, Array) else Array(x.detach() if is_torch(x) else x)


def is_dense(x: Any) -> bool:
    view = view_of(x)
    triples = zip(view.shape, view.strides, dense_strides(view.shape), strict=True)
    return not view.size or all(n == 1 or stride == dense for n, stride, dense in triples)


def sample_of(x: Any) -> Any:
    """An array without elements, which has the kind and the device of `x`."""
    if is_torch(x):
        return x.new_empty(0).requires_grad_(x.requires_grad)
    return np.empty(0, x.dtype) if isinstance(x, np.ndarray) else allocate([0], x.dtype, x._device)


def from_numpy(values: NDArray[Any], dtype: DType, like: Any) -> Any:
    """The same memory, as a host array of the kind of `like`."""
    if isinstance(like, np.ndarray):
        return values
    if isinstance(like, Array):
        return Array(values)._as(dtype)
    torch = sys.modules["torch"]
    if not values.size:
        return torch.empty(values.shape, dtype=getattr(torch, dtype.name))
    bits = values.view(_dtypes.dtype(f"int{8 * dtype.itemsize}").numpy)
    return torch.from_numpy(bits).view(getattr(torch, dtype.name))


def zeros(shape: Sequence[int], dtype: DType, memory: str | None, like: Any) -> Any:
    if memory == "host" or (memory is None and isinstance(like, np.ndarray)):
        return from_numpy(np.zeros(shape, dtype.numpy), dtype, like)
    if memory is None and is_torch(like):
        return like.new_zeros(shape, dtype=getattr(sys.modules["torch"], dtype.name))
    if memory is None:
        return allocate(shape, dtype, like._device, zeros=True)
    return from_numpy(disk.empty(shape, dtype.numpy, memory), dtype, like)


def copy_to(x: Any, memory: str | None, like: Any) -> Any:
    """A row-major copy of `x`, which is of the kind of `like`. That says which device None is."""
    if memory not in (None, "host"):
        view = view_of(x)
        kept = disk.empty(view.shape, view.dtype.numpy, memory)
        disk.write(kept, np.asarray(view.numpy(), order="C"))
        return from_numpy(kept, view.dtype, like)
    if is_torch(x):
        return x.new_empty(x.shape, device="cpu" if memory else like.device).copy_(x.detach())
    if isinstance(x, Array):
        return x._copy_to(_targets.HOST if memory else _native.device_of(like))
    return np.array(x, order="C")
