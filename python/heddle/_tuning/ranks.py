"""Makes the ranks of a run agree on a choice. None waits for a rank that is not tuning."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from .._launch import caching

# After so many seconds a rank stops waiting for its turn, and searches beside the other.
_PATIENCE = 600.0


def _has_others() -> bool:
    from .._distributed import transports

    launched = transports.launched()
    return launched is not None and launched.size > 1


@contextlib.contextmanager
def turn() -> Iterator[None]:
    """Of the ranks that share a disk cache, one searches, and the rest then find its choice."""
    with contextlib.ExitStack() as stack:
        # Without a cache that can be written, there is nothing to wait for.
        with contextlib.suppress(OSError):
            if _has_others():
                os.makedirs(caching.directory(), exist_ok=True)
                path = os.path.join(caching.directory(), b"tuning.lock")
                _lock(stack.enter_context(open(path, "ab")).fileno())
        yield


def _lock(file: int) -> None:
    end = time.monotonic() + _PATIENCE
    while time.monotonic() < end:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)


def first_choice(key: bytes, index: int) -> int:
    """What the first rank to get here proposed, as far as the launcher has a place to note it."""
    if not _has_others():
        return index
    name = f"heddle-tuning-{hashlib.sha256(key).hexdigest()}"
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        store = distributed.distributed_c10d._get_default_store()
        return int(store.compare_set(name, "", str(index)))
    if folder := _folder_of_launcher():
        with contextlib.suppress(OSError), tempfile.NamedTemporaryFile("w", dir=folder) as own:
            print(index, file=own, flush=True)
            with contextlib.suppress(FileExistsError):
                os.link(own.name, folder / name)
            return int((folder / name).read_text())
    return index


def _folder_of_launcher() -> Path | None:
    """What mpirun or torchrun keeps for this run on this machine."""
    if errors := os.environ.get("TORCHELASTIC_ERROR_FILE"):
        return Path(errors).parent.parent
    return Path(path) if (path := os.environ.get("PMIX_SERVER_TMPDIR")) else None
