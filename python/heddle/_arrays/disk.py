"""Arrays that live in a directory."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _native
from .array import numpy_view


def empty(
    shape: Sequence[int], dtype: DTypeLike, directory: str | os.PathLike[str]
) -> NDArray[Any]:
    """A row-major array of zeros that maps space in a file without a name.

    Plans and the functions below move it with file I/O, which costs no host memory. Indexing
    works too, through the page cache. Raises `FileError` if the space cannot be reserved.
    """
    name = os.fsencode(directory)
    if not name or b"\0" in name:
        raise ValueError(f"{directory!r} is not the name of a directory")
    size = math.prod(shape) * np.dtype(dtype).itemsize
    space = _native.DiskSpace(name, min(size, 2**63))
    return numpy_view(space, space.address, [size], [1], 1, False).view(dtype).reshape(shape)


def write(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Copies the bytes of one contiguous array to another. Either may be, or be in, a file."""
    if not (target.flags.c_contiguous and source.flags.c_contiguous and target.flags.writeable):
        raise ValueError("both arrays must be contiguous, and the target writable")
    if target.nbytes != source.nbytes:
        raise ValueError(f"cannot copy {source.nbytes} bytes to an array of {target.nbytes}")
    _native.disk_copy(target.ctypes.data, source.ctypes.data, source.nbytes)


def read(source: NDArray[Any]) -> NDArray[Any]:
    """A copy of a contiguous array, in host memory."""
    target = np.empty(source.shape, source.dtype)
    write(target, source)
    return target
