"""Reads safetensors files, and the JSON in and beside them.

The `safetensors` package gives NumPy no FP8 tensor, and does not say which tensor a damaged file
has lost. So the header is read here: eight bytes of length, then JSON, then the tensors end to end.
"""

from __future__ import annotations

import collections
import contextlib
import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _dtypes
from .._errors import FileError, unreadable

_LONGEST_HEADER = 100_000_000
_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.exists() and not path.is_file():
            raise FileError(f"{path}: it is not a regular file")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise unreadable(path, error) from None


class _Stamp(NamedTuple):
    """What changes when a file is written to, or another takes its name."""

    inode: int
    size: int
    modified: int

    @staticmethod
    def of(file: BinaryIO) -> _Stamp:
        status = os.fstat(file.fileno())
        return _Stamp(status.st_ino, status.st_size, status.st_mtime_ns)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        [(key, _)] = collections.Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it has the key '{key}' twice")
    return result


def parse_json(text: bytes, where: object) -> dict[str, Any]:
    """The object in `text`. From bytes, Python's parser accepts a byte order mark."""
    try:
        value = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise FileError(f"{where} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise FileError(f"{where} is not a JSON object")
    return value


def read_json(path: Path) -> dict[str, Any]:
    with _opened(path) as file:
        return parse_json(file.read(), path)


def are_counts(value: object) -> bool:
    return isinstance(value, list) and all(type(x) is int and 0 <= x < 2**56 for x in value)


class Entry(NamedTuple):
    """A tensor in a file, from byte `start` up to `end`, for as long as the file has `stamp`."""

    path: Path
    stamp: _Stamp
    name: str
    dtype: _dtypes.DType
    shape: tuple[int, ...]
    start: int
    end: int

    def __str__(self) -> str:
        return f"{self.path}: tensor '{self.name}'"

    def error(self, cause: str) -> FileError:
        return FileError(f"{self} {cause}")

    def read(self) -> NDArray[Any]:
        """Copies it into memory. A mapping would crash the process if the file were cut later."""
        data = np.empty(self.end - self.start, np.uint8)
        with _opened(self.path) as file:
            file.seek(self.start)
            count = file.readinto(data)  # type: ignore[attr-defined]
            # The stamp comes last, so that a write during the read shows too.
            if count != data.size or _Stamp.of(file) != self.stamp:
                raise self.error("cannot be read: the file has changed since it was opened")
        return data.view(self.dtype.numpy).reshape(self.shape)


def _entry(path: Path, stamp: _Stamp, name: str, fields: Any, origin: int) -> Entry:
    where = f"{path}: tensor '{name}'"
    fields = fields if isinstance(fields, dict) else {}
    code, shape, offsets = (fields.get(key) for key in ("dtype", "shape", "data_offsets"))
    if not (isinstance(code, str) and are_counts(shape) and are_counts(offsets)):
        raise FileError(f"{where} lacks a valid dtype, shape or data_offsets in the header")
    if len(offsets) != 2 or len(shape) > 32 or math.prod(n or 1 for n in shape) >= 2**56:
        raise FileError(f"{where} cannot have the shape {shape} and the data_offsets {offsets}")
    if code not in _DTYPES:
        raise FileError(f"{where} has the dtype {code}, which Heddle cannot read")
    dtype, (start, end) = _dtypes.dtype(_DTYPES[code]), offsets
    if end - start != (size := math.prod(shape) * dtype.itemsize):
        raise FileError(f"{where} has {end - start} bytes, but {dtype} of {shape} needs {size}")
    return Entry(path, stamp, name, dtype, tuple(shape), origin + start, origin + end)


def read_header(
    path: Path, foreign: str = "not a safetensors file"
) -> tuple[dict[str, Entry], Any]:
    """The tensors of one file, checked against its size, and its metadata."""
    with _opened(path) as file:
        stamp, start = _Stamp.of(file), file.read(24)
        size, length = stamp.size, int.from_bytes(start[:8], "little")
        if start.startswith(b"version https://git-lfs"):
            raise FileError(f"{path}: it is a Git LFS pointer; fetch its data with `git lfs pull`")
        if length > _LONGEST_HEADER or start[8:9] not in b"{":
            raise FileError(f"{path}: it is {foreign}")
        if size < 8 + length:
            raise FileError(f"{path}: the file is truncated: it ends in its header, at byte {size}")
        file.seek(8)
        header = parse_json(file.read(length), f"{path}: the header")
    metadata, end = header.pop("__metadata__", None), 8 + length
    entries = {name: _entry(path, stamp, name, fields, end) for name, fields in header.items()}
    for entry in sorted(entries.values(), key=lambda entry: (entry.start, entry.end)):
        if entry.start != end:
            raise entry.error(f"starts at byte {entry.start}, but what is before it ends at {end}")
        if (end := entry.end) > size:
            raise entry.error(f"ends at byte {end}, but the file is truncated at {size}")
    if end < size:
        raise FileError(f"{path}: {size - end} bytes follow its last tensor")
    return entries, metadata
