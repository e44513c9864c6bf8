"""The file that describes a checkpoint. docs/resuming.md defines its form."""

from __future__ import annotations

import json
import zlib
from pathlib import Path
from typing import Any, BinaryIO

from .._arrays.safetensors import parse_json
from .._errors import FileError, unreadable

NAME = "manifest.json"
FORMAT = "heddle.checkpoint"
VERSION = 1


def checksum(file: BinaryIO) -> dict[str, int]:
    """What the manifest says of a file."""
    buffer, crc, size = memoryview(bytearray(1 << 20)), 0, 0
    while count := file.readinto(buffer):  # type: ignore[attr-defined]
        crc, size = zlib.crc32(buffer[:count], crc), size + count
    return {"bytes": size, "crc32": crc}


def is_in(folder: Path) -> bool:
    """Other programs have files of that name too."""
    try:
        with (folder / NAME).open("rb") as file:
            return f'"{FORMAT}"'.encode() in file.readline(100)
    except OSError:
        return False


def serialize(contents: dict[str, Any]) -> bytes:
    """One JSON object, whose first line has the checksum of the others."""
    lines = (f'"{key}": {json.dumps(value, allow_nan=False)}' for key, value in contents.items())
    rest = (",\n".join(lines) + "}\n").encode()
    first = f'{{"format": "{FORMAT}", "version": {VERSION}, "crc32": {zlib.crc32(rest)},\n'
    return first.encode() + rest


def read(folder: Path) -> dict[str, Any]:
    path = folder / NAME
    try:
        text = path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None
    manifest = parse_json(text, f"{path}: it is damaged: it")
    if manifest.get("format") != FORMAT:
        raise FileError(f"{path}: it is not the manifest of a checkpoint of hd.checkpoint")
    if (version := manifest.get("version")) != VERSION:
        advice = "; upgrade Heddle" if isinstance(version, int) and version > VERSION else ""
        raise FileError(
            f"{path}: it has version {version}, and this release reads {VERSION}{advice}"
        )
    if manifest.get("crc32") != zlib.crc32(text.partition(b"\n")[2]):
        raise FileError(f"{path}: it is damaged: its checksum is wrong")
    return manifest
