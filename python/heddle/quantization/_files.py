"""Quantized weights as safetensors files. docs/quantization.md defines the form."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import heddle as hd

from .._arrays.safetensors import read_header
from ._quantized import code_type

FORMAT = "heddle.quantized"
VERSION = 1

_FIELDS = "scales", "zeros", "channels"


def _code_bytes(w: hd.Quantized) -> NDArray[np.uint8]:
    """The rows packed low bits first, with zeros after the last code of each."""
    size, spare = divmod(w.shape[-1] * w.dtype.bits, 8)
    codes = hd.asarray(w.codes).repack("cpu")
    rows: NDArray[np.uint8] = np.array(codes.view(hd.uint8).numpy(), order="C")
    rows[..., size:] &= (1 << spare) - 1
    return rows


def save(w: hd.Quantized, path: str | os.PathLike[str]) -> None:
    from safetensors.numpy import save as serialize

    tensors: dict[str, NDArray[Any]] = {"codes": _code_bytes(w)}
    metadata = {"format": FORMAT, "version": VERSION, "columns": w.shape[-1], "group": w.group}
    metadata["codes"] = w.dtype
    for name in _FIELDS:
        if getattr(w, name) is not None:
            field = hd.asarray(getattr(w, name))
            values = np.ascontiguousarray(field.numpy())
            tensors[name] = values.view(np.uint8) if field.dtype.is_narrow else values
            metadata[name] = field.dtype
    _replace(path, serialize(tensors, {key: str(value) for key, value in metadata.items()}))


def _replace(path: str | os.PathLike[str], content: bytes) -> None:
    """A reader sees the old file or the whole new one, even after a crash."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".heddle-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.tensors, metadata = read_header(
            path, "neither a bundle nor a safetensors file of weights"
        )
        self.metadata = metadata if isinstance(metadata, dict) else {}

    def error(self, cause: str) -> hd.FileError:
        return hd.FileError(f"{self.path}: {cause}")

    def text(self, key: str) -> str:
        if not isinstance(text := self.metadata.get(key), str):
            raise self.error(f"its metadata lacks '{key}'")
        return text

    def number(self, key: str) -> int:
        if not re.fullmatch("[0-9]{1,18}", text := self.text(key)):
            raise self.error(f"'{key}' in its metadata must be a whole number, not {text!r}")
        return int(text)

    def dtype(self, key: str) -> hd.DType:
        name = self.text(key)
        try:
            return hd.dtype(name)
        except TypeError:
            raise self.error(f"its metadata gives '{key}' the unknown type {name!r}") from None

    def tensor(self, name: str, dtype: hd.DType) -> NDArray[Any]:
        if name not in self.tensors:
            raise self.error(f"it lacks the tensor '{name}'")
        entry = self.tensors[name]
        if entry.dtype is not dtype:
            raise entry.error(f"holds {entry.dtype}, where {dtype} is expected")
        return entry.read()

    def field(self, name: str) -> Any:
        dtype = self.dtype(name)
        values = self.tensor(name, hd.uint8 if dtype.is_narrow else dtype).view(dtype.numpy)
        # NumPy has no type of its own for some of the narrow ones.
        return values if hd.dtype(values.dtype) is dtype else hd.asarray(values, dtype)

    def codes(self) -> hd.Array:
        dtype, columns = code_type(self.dtype("codes"), "codes"), self.number("columns")
        rows, size = self.tensor("codes", hd.uint8), hd.cdiv(columns * dtype.bits, 8)
        if rows.shape[-1:] != (size,):
            raise self.tensors["codes"].error(
                f"has shape {rows.shape}, but a row of {columns} {dtype} takes {size} bytes"
            )
        return hd.asarray(rows).view(dtype)[..., :columns]

    def weight(self) -> hd.Quantized:
        if self.metadata.get("format") != FORMAT:
            raise self.error(
                "it is a safetensors file, but not one that hd.Quantized.save wrote; "
                "hd.Checkpoint reads the quantized models of other tools"
            )
        if (version := self.number("version")) != VERSION:
            advice = "; upgrade Heddle" if version > VERSION else ""
            raise self.error(f"it has version {version}, and this release reads {VERSION}{advice}")
        for name, entry in self.tensors.items():
            if name not in ("codes", *_FIELDS):
                raise entry.error(f"is no part of version {version}")
        present = {"scales", *self.tensors, *self.metadata}
        fields = {name: self.field(name) for name in _FIELDS if name in present}
        return hd.Quantized(self.codes(), group=self.number("group"), **fields)


def read(path: Path) -> hd.Quantized:
    reader = _Reader(path)
    try:
        return reader.weight()
    except hd.LaunchError as error:
        raise reader.error(str(error)) from None
