"""The directory of a run: its lock, and the checkpoints in it.

A checkpoint gets its name, and loses it, by one rename, so whatever has such a name is whole.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path

from .._errors import FileError, unreadable

LOCK = ".heddle-checkpoints.lock"
_STEP = re.compile("step-([0-9]{8}|[1-9][0-9]{8,})")
_SCRATCH = re.compile(r"\.(writing|deleting)-[0-9a-f]{16}")


def token() -> str:
    """It leaves the user's random generators alone."""
    return os.urandom(8).hex()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Says which path the system's errors are about."""
    try:
        yield
    except OSError as error:
        if isinstance(error, FileError):
            raise
        raise FileError(f"{path}: cannot write it: {error.strerror}") from error


def sync(folder: Path) -> None:
    """Makes the names in it durable."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network file systems have nothing to do, and say so.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def make(folder: Path) -> None:
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    if not missing and not folder.is_dir():
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
    folder.mkdir(parents=True, exist_ok=True)
    for each in missing:
        sync(each.parent)


def path_of(folder: Path, step: int) -> Path:
    return folder / f"step-{step:08}"


def steps(folder: Path) -> list[int]:
    try:
        matches = map(_STEP.fullmatch, os.listdir(folder))
    except OSError as error:
        raise unreadable(folder, error) from None
    return sorted(int(match[1]) for match in matches if match)


def discard(path: Path) -> None:
    """After the rename, a rank that has outlived its run cannot publish what is left of it."""
    doomed = path.with_name(f".deleting-{token()}")
    with contextlib.suppress(FileNotFoundError):
        path.rename(doomed)
        if doomed.is_symlink():
            doomed.unlink()
        else:
            # A file that a reader has open may stay, until the next sweep.
            shutil.rmtree(doomed, ignore_errors=True)


def sweep(folder: Path) -> None:
    """Removes what killed runs have left."""
    for name in os.listdir(folder):
        if _SCRATCH.fullmatch(name):
            discard(folder / name)


def prune(folder: Path, keep: int | None) -> None:
    for step in steps(folder)[:-keep] if keep else []:
        discard(path_of(folder, step))


class Lock:
    """One run's claim to a directory. The system ends it with the process, however that ends."""

    def __init__(self, folder: Path) -> None:
        self._descriptor = os.open(folder / LOCK, os.O_RDWR | os.O_CREAT, 0o666)
        me = f"process {os.getpid()} on {socket.gethostname()}".encode()
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            owner = os.pread(self._descriptor, 256, 0)
            self.release()
            if not isinstance(error, BlockingIOError):
                raise FileError(f"{folder}: cannot lock it: {error.strerror}") from None
            who = f"another run ({owner.decode(errors='replace') or 'unknown'})"
            who = "a Manager of this process that is not closed" if owner == me else who
            raise FileError(f"{folder}: it is in use by {who}") from None
        # The name is a courtesy, and a full disk must not keep a run from restoring.
        with contextlib.suppress(OSError):
            os.ftruncate(self._descriptor, 0)
            os.write(self._descriptor, me)

    def release(self) -> None:
        """In a forked child, it leaves the lock to the parent."""
        os.close(self._descriptor)
