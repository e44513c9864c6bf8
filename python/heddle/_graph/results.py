"""Allocates a graph's results as the caller's kind of array."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _native
from .._arrays import disk
from .._arrays.array import Array, allocate
from .._dtypes import DType
from .._errors import LaunchError
from .._frameworks import importer_for, is_torch

# A shape, and the strides of a dense array.
Layout = tuple[tuple[int, ...], tuple[int, ...]]


def _is_foreign(x: object) -> bool:
    return not (x is None or isinstance(x, np.ndarray | Array) or is_torch(x))


class Results:
    """The results of one graph."""

    def __init__(self, dtypes: Sequence[DType]) -> None:
        self._dtypes = dtypes
        self._has_narrow = any(dtype.bits < 8 for dtype in dtypes)

    def allocate(self, like: Any, layouts: list[Layout], arena_bytes: int) -> tuple[list[Any], Any]:
        """Returns the results, and an arena if the runtime should not use its own."""
        if is_torch(like):
            return self._for_torch(like.device, layouts, arena_bytes)
        pairs = zip(self._dtypes, layouts, strict=True)
        if (like is None or isinstance(like, np.ndarray)) and not self._has_narrow:
            return [_for_numpy(dtype, *layout) for dtype, layout in pairs], None
        device = _native.device_of(np.empty(0) if like is None else like)
        return [
            allocate([math.prod(layout[0])], dtype, device)._view(*layout)
            for dtype, layout in pairs
        ], None

    def finish(self, like: Any, results: list[Any]) -> list[Any]:
        """Converts those that were allocated as `hd.Array` for want of a better kind."""
        if _is_foreign(like):
            if convert := importer_for(like):
                return [*map(convert, results)]
        elif self._has_narrow and (like is None or isinstance(like, np.ndarray)):
            return [each.numpy() for each in results]
        return results

    @functools.cached_property
    def _torch_dtypes(self) -> list[Any]:
        torch = sys.modules["torch"]
        for dtype in self._dtypes:
            if dtype.bits < 8 or not hasattr(torch, dtype.name):
                raise LaunchError(f"a result is {dtype}, which a PyTorch tensor cannot hold")
        return [getattr(torch, dtype.name) for dtype in self._dtypes]

    def _for_torch(self, device: Any, layouts: list[Layout], size: int) -> tuple[list[Any], Any]:
        torch = sys.modules["torch"]
        results = [
            torch.empty_strided(shape, strides, dtype=dtype, device=device)
            for dtype, (shape, strides) in zip(self._torch_dtypes, layouts, strict=True)
        ]
        # On the host PyTorch keeps no freed memory, so each run would fault its arena in.
        if not size or device.type == "cpu":
            return results, None
        return results, torch.empty(size, dtype=torch.uint8, device=device)


class PlacedResults:
    """Results of which some live on the host, in a directory, or on another stage."""

    def __init__(
        self, dtypes: Sequence[DType], memories: Sequence[str | None], absent: Sequence[bool]
    ) -> None:
        self._dtypes, self._memories, self._absent = dtypes, memories, absent
        self._on_device = [i for i, x in enumerate(memories) if x is None and not absent[i]]
        self._device = Results([dtypes[i] for i in self._on_device])

    def allocate(self, like: Any, layouts: list[Layout], arena_bytes: int) -> tuple[list[Any], Any]:
        made, arena = self._device.allocate(
            like, [layouts[i] for i in self._on_device], arena_bytes
        )
        results = self._spread(made, [None] * len(layouts))
        for i, memory in enumerate(self._memories):
            if memory and not self._absent[i]:
                results[i] = _keep_away(like, self._dtypes[i], *layouts[i], memory)
        return results, arena

    def finish(self, like: Any, results: list[Any]) -> list[Any]:
        return self._spread(
            self._device.finish(like, [results[i] for i in self._on_device]), results
        )

    def _spread(self, on_device: list[Any], results: list[Any]) -> list[Any]:
        for i, result in zip(self._on_device, on_device, strict=True):
            results[i] = result
        return results


def _keep_away(
    like: Any, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...], memory: str
) -> Any:
    """A PyTorch tensor if `like` is one, and otherwise a NumPy array."""
    size = max(math.prod(shape), 1) * dtype.itemsize
    raw = np.empty(size, np.uint8) if memory == "host" else disk.empty([size], "u1", memory)
    if is_torch(like):
        (kind,) = Results([dtype])._torch_dtypes
        return sys.modules["torch"].from_numpy(raw).view(kind).as_strided(shape, strides)
    return np.ndarray(shape, dtype.numpy, raw, strides=[x * dtype.itemsize for x in strides])


def _for_numpy(dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    result = np.empty(shape, dtype.numpy)
    steps = tuple(stride * dtype.itemsize for stride in strides)
    if result.strides == steps or not result.size:
        return result
    return np.ndarray(shape, result.dtype, result.reshape(-1).view(np.uint8), strides=steps)
