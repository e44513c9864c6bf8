"""Checks the files of a checkpoint, and copies their chunks into boxes."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch.distributed.checkpoint.metadata import (
    ChunkStorageMetadata,
    TensorProperties,
    TensorStorageMetadata,
)
from torch.distributed.checkpoint.planner_helpers import create_read_items_for_chunk_list

from .._errors import FileError, unreadable
from . import _manifest, _tensors
from ._mappings import Mappings
from ._tensors import Form, Held, within


class Reader:
    """Collects what is wanted of a checkpoint. Nothing is overwritten before `read`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, _manifest.read(folder)
        #: For each file: a tensor, a part of its chunk there, and where that goes.
        self._reads: dict[str, list[tuple[str, tuple[slice, ...], torch.Tensor]]]
        self._reads = collections.defaultdict(list)

    def error(self, cause: str) -> FileError:
        return FileError(f"{self.folder}: {cause}")

    def form(self, name: str) -> Form:
        entry = self.manifest["tensors"][name]
        return Form(entry["dtype"], tuple(entry["shape"]), entry["packed"])

    def request(self, name: str, held: Held) -> None:
        form, stored = self.form(name), self.manifest["tensors"][name]["chunks"]
        chunks = [
            ChunkStorageMetadata(torch.Size(chunk["offsets"]), torch.Size(chunk["sizes"]))
            for chunk in stored
        ]
        properties = TensorProperties(form.carrier)
        saved = TensorStorageMetadata(properties, torch.Size(form.carried(form.shape)), chunks)
        items = create_read_items_for_chunk_list(name, saved, [box.chunk for box in held.boxes])
        if sum(math.prod(x.lengths) for x in items) != sum(x.view.numel() for x in held.boxes):
            raise self.error(f"it is damaged: its chunks do not make up '{name}'")
        for item in items:
            assert item.dest_index.index is not None and item.storage_index.index is not None
            view = held.boxes[item.dest_index.index].view[within(item.dest_offsets, item.lengths)]
            part = within(item.storage_offsets, item.lengths)
            self._reads[stored[item.storage_index.index]["file"]].append((name, part, view))

    def check(self, names: Iterable[str] | None = None) -> None:
        """By default, the files that `read` will need."""
        for name in self._reads if names is None else names:
            path, expected = self.folder / name, self.manifest["files"][name]
            if path.name != name:
                raise self.error(f"its manifest lists {name!r}, which is not inside it")
            try:
                with path.open("rb", buffering=0) as file:
                    found = _manifest.checksum(file)
            except OSError as error:
                raise unreadable(path, error) from None
            if found["bytes"] != expected["bytes"]:
                sizes = f"it has {found['bytes']} bytes, and was saved with {expected['bytes']}"
                raise FileError(f"{path}: it is damaged: {sizes}")
            if found["crc32"] != expected["crc32"]:
                raise FileError(f"{path}: it is damaged: its checksum is wrong")

    def read(self) -> None:
        mappings = Mappings()
        views = [view for reads in self._reads.values() for _, _, view in reads]
        _tensors.synchronize(views)
        for name, reads in self._reads.items():
            try:
                # safetensors opens no path that is not UTF-8.
                with (self.folder / name).open("rb") as opened:
                    file: Any = safe_open(f"/proc/self/fd/{opened.fileno()}", "pt")
            except (OSError, SafetensorError) as error:
                cause = f"{name} has changed during the load, and the state is partly overwritten"
                raise self.error(f"{cause}: {error}") from None
            with file, torch.inference_mode():
                for tensor, part, view in reads:
                    view.copy_(file.get_tensor(tensor)[part])
                    mappings.release(view)
        _tensors.synchronize(views)
