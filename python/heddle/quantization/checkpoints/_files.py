"""Finds the tensors of a checkpoint in its safetensors files."""

from __future__ import annotations

import os
import re
from pathlib import Path, PureWindowsPath

from ..._arrays.safetensors import Entry, read_header, read_json
from ..._errors import FileError, MissingFileError


def _read_index(index: Path) -> dict[str, Entry]:
    homes = read_json(index).get("weight_map")
    if not isinstance(homes, dict) or not all(isinstance(home, str) for home in homes.values()):
        raise FileError(f"{index}: it has no 'weight_map' from tensor names to file names")
    shards: dict[str, dict[str, Entry]] = {}
    for name, home in homes.items():
        where = f"{index}: tensor '{name}' is listed in {home!r}"
        if home not in shards:
            # Only the name is judged: a model hub's cache is made of links that leave the folder.
            parts = PureWindowsPath(home)
            if parts.anchor or ".." in parts.parts or not home.isprintable():
                raise FileError(f"{where}, which is not inside the index's folder")
            if not os.path.exists(index.parent / home):
                raise MissingFileError(f"{where}, and that shard is missing", index.parent / home)
            shards[home], _ = read_header(index.parent / home)
        if name not in shards[home]:
            raise FileError(f"{where}, which does not hold it")
    for shard in shards.values():
        for name, entry in shard.items():
            if name not in homes:
                raise entry.error(f"is not listed in {index.name}")
    return {name: shards[home][name] for name, home in homes.items()}


def _choose(folder: Path) -> Path:
    """The one index, or else the one file, of a folder."""
    indexes = sorted(folder.glob("*.safetensors.index.json"))
    files = sorted(folder.glob("*.safetensors"))
    if shards := [x for x in files if re.search(r"-\d+-of-0*([2-9]|[1-9]\d+)$", x.stem)]:
        if not indexes:
            raise FileError(f"{shards[0]}: it is a shard, but no *.safetensors.index.json lists it")
        # A whole file of the same name may be left over from another save.
        indexes += [x for x in files if folder / f"{x.name}.index.json" in indexes]
    choices = indexes or files
    if not choices:
        raise FileError(f"{folder}: it holds no .safetensors file, which is all that Heddle reads")
    if len(choices) > 1:
        names = ", ".join(path.name for path in choices)
        raise FileError(f"{folder}: it holds several checkpoints; pass the path of one of {names}")
    return choices[0]


def find_tensors(path: Path) -> dict[str, Entry]:
    """The tensors of a folder, an index or a file."""
    path = _choose(path) if os.path.isdir(path) else path
    return _read_index(path) if path.name.endswith(".index.json") else read_header(path)[0]
