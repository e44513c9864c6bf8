"""What the library's kernels share."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np

import heddle as hd
from heddle import Tile as Tile

# Unlike `hd.View`, this also admits None, and the host's array in a tuple of arguments.
View: TypeAlias = Any


def matrix(t: View, index: Tile) -> View:
    """The matrix at a flat `index` of the dimensions before the last two."""
    for _ in hd.unroll(len(t.shape) - 2):
        t, index = t[index % t.shape[0]], index // t.shape[0]
    return t


def wide(dtype: hd.DType) -> hd.DType:
    """The type in which values of `dtype` are summed."""
    if dtype.bits == 64:
        return dtype
    return hd.float32 if dtype.kind == "float" else hd.int32


def lowest(dtype: hd.DType) -> float:
    """The start of a running maximum. Unlike -inf, it can be subtracted from -inf."""
    return float(np.finfo(dtype.numpy).min)


@functools.cache
def scheduled(kernel: hd.Kernel, warps: int | None, stages: int | None = None) -> hd.Kernel:
    """`kernel.options`, but made once, so that each launch finds its code at once."""
    return kernel.options(warps=warps, stages=stages or None) if warps or stages else kernel


def power_of_two(size: int, least: int) -> int:
    """Rounds a size up, so that many sizes share one compiled kernel."""
    # Under `torch.compile`, comparing a symbolic size does not fix it at its value.
    power = 1
    while power < size:
        power *= 2
    return max(power, least)


def row_tile(width: int, elements: int = 4096) -> tuple[int, int]:
    """The shape of a tile of whole rows or, if they are too wide, of a piece of one."""
    columns = min(power_of_two(width, 64), elements)
    return elements // columns, columns
