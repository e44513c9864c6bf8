"""Optimizer state on disk: a directory that one run holds, and the scratch files in it."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import mmap
import os
import socket
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

import torch

from .._errors import FileError


@contextlib.contextmanager
def _failing(path: Path, action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"{path}: cannot {action}: {error.strerror or error}") from error


def _release(descriptor: int, owner: int, path: Path | None) -> None:
    # A forked child, such as a data loader, shares the lock and the files with its parent.
    if os.getpid() == owner:
        with contextlib.suppress(OSError):
            path.unlink() if path else fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


class Directory:
    """Holds the lock of one rank. The kernel lifts it however the process ends."""

    def __init__(self, path: Path, rank: int, *, may_share: bool = False) -> None:
        self.path, self._prefix = path, f"optimizer-{rank}"
        with _failing(path, "keep optimizer state there"):
            with contextlib.suppress(FileExistsError):  # Opening the lock says what is wrong.
                path.mkdir(parents=True, exist_ok=True)
            lock = os.open(path / f"{self._prefix}.lock", os.O_RDWR | os.O_CREAT, 0o666)
            self.close = weakref.finalize(self, _release, lock, os.getpid(), None)
            if _take(lock):
                for left in path.glob(f"{self._prefix}-*.state"):
                    left.unlink(missing_ok=True)
                os.ftruncate(lock, 0)
                os.write(lock, f"process {os.getpid()} on {socket.gethostname()}".encode())
            elif not may_share:
                holder = os.read(lock, 200).decode(errors="replace") or "unknown"
                self.close()
                raise FileError(
                    f"{path} is in use by another run ({holder})\n"
                    "give each optimizer its own directory, or close() the other one"
                )

    def create(self, size: int) -> File:
        with _failing(self.path, f"reserve {size:,} bytes for optimizer state"):
            descriptor, name = tempfile.mkstemp(".state", f"{self._prefix}-", self.path)
            return File(descriptor, Path(name), size)


def _take(lock: int) -> bool:
    for is_last in (False, True):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if not is_last:
                gc.collect()  # The holder may be an optimizer that only a cycle keeps.
    return False


class File:
    """Zeros at first. Steps read and write it; only users touch `mapping`, which outlives it."""

    def __init__(self, descriptor: int, path: Path, size: int) -> None:
        self._descriptor, self.path = descriptor, path
        remove = weakref.finalize(self, _release, descriptor, os.getpid(), path)
        try:
            # So the disk is full now, before anything has changed, and not within a step.
            os.posix_fallocate(descriptor, 0, size)
            self.mapping = mmap.mmap(descriptor, size)
        except BaseException:
            remove()
            raise

    def mend(self) -> None:
        """Touching the mapping beyond the end of a shortened file would kill the process."""
        with _failing(self.path, "reserve space for optimizer state"):
            if os.fstat(self._descriptor).st_size < len(self.mapping):
                os.posix_fallocate(self._descriptor, 0, len(self.mapping))

    def read(self, offset: int, target: torch.Tensor) -> None:
        left = _bytes(target)
        with _failing(self.path, "read optimizer state"):
            while left:
                count = os.preadv(self._descriptor, [left], offset)
                if not count:
                    raise OSError("something has shortened the file")
                left, offset = left[count:], offset + count

    def write(self, offset: int, source: torch.Tensor) -> None:
        left = _bytes(source)
        with _failing(self.path, "write optimizer state"):
            while left:
                count = os.pwrite(self._descriptor, left, offset)
                left, offset = left[count:], offset + count


def _bytes(tensor: torch.Tensor) -> memoryview:
    return tensor.numpy().data.cast("B")
