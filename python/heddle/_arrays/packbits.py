"""Narrow codes in NumPy: one to a byte, or packed along the last axis with the low bits first."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dtypes import DType

Bytes = NDArray[np.uint8]


def period(bits: int) -> tuple[int, int]:
    """The fewest elements that fill whole bytes, and the number of those bytes."""
    common = math.gcd(bits, 8)
    return 8 // common, bits // common


def extend(codes: Bytes, dtype: DType) -> NDArray[Any]:
    """A new array of `dtype.numpy`, from the low bits of each byte."""
    spare = 8 - dtype.bits
    result = np.array(codes, order="C")
    result <<= spare
    shifted = result.view(np.int8) if dtype.numpy == np.int8 else result
    shifted >>= spare
    return result.view(dtype.numpy)


def _pieces(codes: Bytes, data: Bytes, bits: int) -> Iterator[tuple[Bytes, Bytes, int]]:
    """Each place in a period with each byte that it touches, and its bit 0 counted in that byte."""
    elements, size = period(bits)
    for place in range(elements):
        for byte in range(place * bits // 8, ((place + 1) * bits + 7) // 8):
            some = codes[..., place::elements]
            yield some, data[..., byte::size][..., : some.shape[-1]], place * bits - 8 * byte


def pack(codes: Bytes, bits: int, data: Bytes) -> None:
    """Fills `data`, which has just enough bytes. What is left of a row's last one is zero."""
    data[...] = 0
    for some, carriers, shift in _pieces(codes, data, bits):
        low = some & (1 << bits) - 1
        carriers |= low << shift if shift >= 0 else low >> -shift


def unpack(data: Bytes, bits: int, count: int) -> Bytes:
    """The first `count` codes of each row. The bits above a code are not cleared."""
    codes = np.zeros((*data.shape[:-1], count), np.uint8)
    for some, carriers, shift in _pieces(codes, data, bits):
        some |= carriers >> shift if shift >= 0 else carriers << -shift
    return codes
