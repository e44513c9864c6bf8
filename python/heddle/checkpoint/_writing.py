"""One save, from the snapshot to the rename that publishes it.

The ranks talk only on the thread that trains. Their writers meet in the file system: each leaves a
receipt, and one that finds all the receipts writes the manifest and renames the folder.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import save_file

from .._errors import FileError
from . import _directory, _manifest, _tensors, _tree
from ._mappings import Mappings
from ._planning import File, Planner, padded, warn_of_differences
from ._ranks import Ranks

Staged = dict[str, torch.Tensor]


class Staging:
    """Host memory for snapshots. It is kept, since fresh pages cost more than the copy."""

    def __init__(self) -> None:
        self._buffers: dict[int, torch.Tensor] = {}

    @torch.inference_mode()
    def copy(self, file: File, slot: int) -> Staged:
        """Copies from a GPU are only started."""
        views = {name: box.view for name, box in file.boxes.items()}
        size = sum(padded(view.nbytes) for view in views.values())
        if slot not in self._buffers or len(self._buffers[slot]) < size:
            if any(view.is_cuda for view in views.values()):
                buffer = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
            else:
                # NumPy asks for huge pages.
                buffer = torch.from_numpy(np.empty(size, np.uint8))
            self._buffers[slot] = buffer
        staged, start = {}, 0
        for name, view in views.items():
            place = self._buffers[slot][start : start + view.nbytes].view(view.dtype)
            staged[name] = place.view(view.shape)
            if type(view) is torch.Tensor and view.is_cpu and view.is_contiguous():
                # PyTorch's threads would meet after each tensor, which is slow on a busy host.
                ctypes.memmove(place.data_ptr(), view.data_ptr(), view.nbytes)
            else:
                staged[name].copy_(view, non_blocking=view.is_cuda)
            start += padded(view.nbytes)
        return staged

    def copy_all(self, files: list[File]) -> list[Staged]:
        views = [box.view for file in files for box in file.boxes.values()]
        # Another thread would not know this rank's GPU.
        is_shared_out = len(files) > 1 and all(view.is_cpu for view in views)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            staged = list((pool.map if is_shared_out else map)(self.copy, files, range(len(files))))
        _tensors.synchronize(views)
        return staged


class Save:
    """All ranks make one together, and later call `finish` together."""

    def __init__(
        self, ranks: Ranks, target: Path, step: int | None, afterwards: Callable[[], None]
    ) -> None:
        self._ranks, self._target, self.step, self._afterwards = ranks, target, step, afterwards
        self._thread: threading.Thread | None = None
        self._error: Exception | None = None
        self._differing: list[str] = []
        self._receipt: dict[str, Any] = {"files": {}}
        #: For each file, where its chunks lie in their tensors.
        self._corners: list[dict[str, Any]] = []
        #: The ranks agree on it after `finish`.
        self.is_published = False

    def start(self, state: Any, planner: Planner, staging: Staging, is_streamed: bool) -> None:
        """Returns once the state may change. What `is_streamed` is written without a snapshot."""
        ranks, target = self._ranks, self._target
        with ranks.together("read the state") as names:
            encoder, mappings = _tree.Encoder(state, ranks.rank), Mappings()
            _tensors.synchronize(box.view for x in encoder.tensors.values() for box in x.boxes)
            names.offer = target.name, _directory.token()
        first, token = names.offers[0]
        for rank, (name, _) in enumerate(names.offers):
            if name != first:
                raise FileError(f"rank 0 saves {first}, but rank {rank} saves {name}")
        self._folder = target.with_name(f".writing-{token}")
        files = planner.plan(encoder.tensors, mappings)
        self._describe(encoder, files)
        ranks.on_first("make a folder", self._make_folder)
        try:
            with ranks.together("take a snapshot"):
                if not self._folder.is_dir():
                    raise FileError(f"{target.parent}: it is not the directory that rank 0 sees")
                later = self._snapshot(files, staging, mappings, is_streamed)
        except BaseException:
            self.discard()
            raise
        self._thread = threading.Thread(None, self._run, "heddle-save", (later,), daemon=False)
        self._thread.start()

    def _make_folder(self) -> None:
        with _directory.writing(self._target):
            _directory.make(self._folder.parent)
            self._folder.mkdir()

    def _snapshot(
        self, files: list[File], staging: Staging, mappings: Mappings, is_streamed: bool
    ) -> dict[int, Staged]:
        """The snapshot of what lives on disk is its file. Returns the files that are left."""
        later: dict[int, File] = {}
        for index, file in enumerate(files):
            if is_streamed or file.is_mapped:
                staged = staging.copy(file, slot=-1)
                _tensors.synchronize(box.view for box in file.boxes.values())
                for box in file.boxes.values():
                    mappings.release(box.view)
                self._write(index, staged)
            else:
                later[index] = file
        return dict(zip(later, staging.copy_all(list(later.values())), strict=True))

    def _name(self, index: int) -> str:
        return f"rank-{self._ranks.rank:05}-{index:05}.safetensors"

    def _describe(self, encoder: _tree.Encoder, files: list[File]) -> None:
        tensors = {name: {**x.form._asdict(), "chunks": []} for name, x in encoder.tensors.items()}
        for index, file in enumerate(files):
            for name, box in file.boxes.items():
                chunk = {"file": self._name(index), "offsets": box.offsets, "sizes": box.view.shape}
                tensors[name]["chunks"].append(chunk)
            self._corners.append({n: {"saved_offsets": x.offsets} for n, x in file.boxes.items()})
        self._receipt.update(state=encoder.tree, tensors=tensors)

    def _write(self, index: int, staged: Staged) -> None:
        # With this, torch.distributed.checkpoint reads the files as its own.
        corners = json.dumps(self._corners[index])
        metadata = {"format": "pt", "DCP_VERSION": "1.0", "DCP_SHARDING_INFO": corners}
        with _directory.writing(self._target):
            try:
                save_file(staged, self._folder / self._name(index), metadata)
            except SafetensorError as error:
                if found := re.search(r"(?:os error|code:) (\d+)", str(error)):
                    raise OSError(int(found[1]), os.strerror(int(found[1]))) from None
                raise FileError(f"{self._target}: cannot write it: {error}") from None

    def _seal(self, index: int) -> None:
        path = self._folder / self._name(index)
        # safetensors makes files that only their owner can read.
        with contextlib.suppress(OSError):
            path.chmod(self._folder.stat().st_mode & 0o666)
        with path.open("rb", buffering=0) as file:
            self._receipt["files"][path.name] = _manifest.checksum(file)
            os.fsync(file.fileno())

    def _run(self, later: dict[int, Staged]) -> None:
        try:
            with _directory.writing(self._target):
                for index, staged in later.items():
                    self._write(index, staged)
                for index in range(len(self._corners)):
                    self._seal(index)
                draft = self._folder / f"draft-{self._ranks.rank}"
                draft.write_text(json.dumps(self._receipt))
                draft.rename(self._receipts()[self._ranks.rank])
                if all(path.exists() for path in self._receipts()):
                    self._publish()
        except Exception as error:
            self._error = error
            # The space is needed now: training may go on for long before it hears of this.
            for index in range(len(self._corners)):
                with contextlib.suppress(OSError):
                    (self._folder / self._name(index)).unlink()

    def _receipts(self) -> list[Path]:
        return [self._folder / f"receipt-{rank}" for rank in range(self._ranks.size)]

    def _publish(self) -> None:
        try:
            file = (self._folder / _manifest.NAME).open("xb")
        except (FileExistsError, FileNotFoundError):
            # Another rank was first.
            return
        with file:
            receipts = [json.loads(path.read_bytes()) for path in self._receipts()]
            tensors: dict[str, Any] = {}
            for name, entry in (each for x in receipts for each in x["tensors"].items()):
                tensors.setdefault(name, {**entry, "chunks": []})["chunks"] += entry["chunks"]
            contents = {
                "step": self.step,
                "ranks": self._ranks.size,
                "files": {name: sums for x in receipts for name, sums in x["files"].items()},
                "tensors": tensors,
                "state": _tree.merge([x["state"] for x in receipts], self._differing),
            }
            file.write(_manifest.serialize(contents))
            file.flush()
            os.fsync(file.fileno())
        for path in self._receipts():
            path.unlink()
        _directory.sync(self._folder)
        self._folder.rename(self._target)
        self.is_published = True
        _directory.sync(self._target.parent)
        self._afterwards()

    def join(self) -> Exception | None:
        """Waits for this rank alone, and returns its error."""
        if self._thread:
            self._thread.join()
        return self._error

    def finish(self) -> None:
        """Returns once the checkpoint is durable, or raises on every rank."""
        ranks, error = self._ranks, self.join()
        with ranks.together("wait for a save") as outcomes:
            outcomes.offer = self.is_published, self._differing
        self.is_published, differing = max(map(tuple, outcomes.offers))
        try:
            with ranks.together("check a save"):
                if error:
                    raise error
            if not self.is_published:
                # A network file system may have hidden the last receipts from each other.
                differing = ranks.on_first("publish a save", self._publish_late)
                self.is_published = True
        except Exception:
            self.discard()
            raise
        warn_of_differences(differing)

    def _publish_late(self) -> list[str]:
        with _directory.writing(self._target):
            self._publish()
        if not self.is_published:
            raise FileError(f"{self._target}: its files were removed while they were written")
        return self._differing

    def discard(self) -> None:
        if self._ranks.rank == 0:
            with contextlib.suppress(OSError):
                _directory.discard(self._folder)
