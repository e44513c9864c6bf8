"""Rows of codes as bytes: end to end, low bits first. Every format is brought to this form."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import heddle as hd

from ..._arrays import packbits

Bytes = NDArray[np.uint8]


def as_bytes(words: NDArray[Any]) -> Bytes:
    return np.ascontiguousarray(words).view(np.uint8)


def unpack(rows: Bytes, bits: int, count: int) -> Bytes:
    """The first `count` codes of each row, one to a byte."""
    codes = packbits.unpack(rows, bits, count)
    codes &= 2**bits - 1
    return codes


def pack(codes: Bytes, bits: int) -> Bytes:
    """The inverse of `unpack`. It ignores any bits above a code."""
    rows = np.empty((len(codes), hd.cdiv(codes.shape[1] * bits, 8)), np.uint8)
    packbits.pack(codes, bits, rows)
    return rows


def reorder(rows: Bytes, bits: int, channels: NDArray[np.int32] | None) -> Bytes:
    """Moves the code in column `channels[j]` to column `j`, in place."""
    if channels is not None:
        for start in range(0, len(rows), 256):
            some = rows[start : start + 256]
            ordered = pack(unpack(some, bits, len(channels)).take(channels, axis=1), bits)
            some[:, : ordered.shape[1]] = ordered
    return rows


def recentre(rows: Bytes, bits: int, count: int) -> Bytes:
    """Subtracts half their range from unsigned codes, in place: that flips each one's top bit."""
    flips = pack(np.full((1, count), 2 ** (bits - 1), np.uint8), bits)
    rows[:, : flips.shape[1]] ^= flips
    return rows


def as_codes(rows: Bytes, dtype: str, count: int) -> hd.Array:
    element = hd.dtype(dtype)
    return hd.asarray(as_bytes(rows[:, : hd.cdiv(count * element.bits, 8)])).view(element)[
        :, :count
    ]
