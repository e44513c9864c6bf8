"""The ranks that `mpirun` or `torchrun` started, and what they say to each other outside graphs."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import importlib.util
import math
import os
import sys
import threading
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple

from .. import _native
from .._errors import LaunchError


class Launch(NamedTuple):
    rank: int
    size: int
    local_rank: int


# Where each launcher puts the fields of a Launch.
_VARIABLES = {
    "torch": ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    "mpi": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
}


class World:
    """All ranks make the same calls on it in the same order, from one thread at a time.

    Attributes:
        local_rank: Its number among the ranks on its machine.
        transport: "mpi", "torch", or "none" for a lone rank.
    """

    def __init__(self, native: _native.World, transport: str) -> None:
        self.native = native
        self.transport = transport
        self.rank, self.size, self.local_rank, _ = native.describe()

    def __repr__(self) -> str:
        return f"<rank {self.rank} of {self.size}>"

    @property
    def timeout(self) -> float:
        """The seconds for which this rank waits for another."""
        return self.native.describe()[3]

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        self.native.set_timeout(seconds)

    def all_gather(self, data: Any, purpose: str = "a gather") -> list[bytes]:
        """Each rank's bytes, whose lengths may differ. The ranks must state the same purpose."""
        view = memoryview(data)
        return self.native.gather(view if view.c_contiguous else bytes(view), _encode(purpose))

    def barrier(self, purpose: str = "a barrier") -> None:
        self.all_gather(b"", purpose)

    def refuse(self, reason: str) -> None:
        """Fails the others' next run or gather, in place of joining it. The world goes on."""
        self.native.refuse(_encode(reason))

    def abort(self, reason: str) -> None:
        """Fails all that any rank does with the world, now or later."""
        self.native.abort(_encode(reason))


def _encode(text: str) -> bytes:
    return text.replace("\0", " ").encode(errors="backslashreplace")


def _read_launch(names: tuple[str, str, str]) -> Launch:
    texts = [os.environ.get(name, os.environ[names[0]]) for name in names]
    with contextlib.suppress(ValueError):
        launch = Launch(*map(int, texts))
        if 0 <= launch.rank < launch.size and launch.local_rank >= 0:
            return launch
    settings = ", ".join(f"{name}={text}" for name, text in zip(names, texts, strict=True))
    raise LaunchError(f"the launcher's settings name no rank: {settings}")


def _find_launcher() -> tuple[str, Launch] | None:
    dist = sys.modules.get("torch.distributed")
    if dist and dist.is_available() and dist.is_initialized():
        rank = dist.get_rank()
        local = next((os.environ[x[2]] for x in _VARIABLES.values() if x[2] in os.environ), "")
        return "torch", Launch(rank, dist.get_world_size(), int(local) if local.isdigit() else rank)
    for transport, names in _VARIABLES.items():
        is_reachable = transport != "torch" or "MASTER_ADDR" in os.environ
        if is_reachable and names[0] in os.environ and names[1] in os.environ:
            return transport, _read_launch(names)
    return None


def launched() -> Launch | None:
    """This process's place, if a launcher started it. It waits for no one."""
    if _world:
        return Launch(_world.rank, _world.size, _world.local_rank)
    found = _find_launcher()
    return found[1] if found else None


_world: World | None = None
_opening = threading.Lock()


@functools.cache
def _alone() -> World:
    return World(_native.World(0, 1, None, math.inf), "none")


def world(timeout: float | None = None) -> World:
    """The process's world. The first call waits for all ranks. A timeout holds from now on."""
    global _world
    with _opening:
        if _world is None:
            found = _find_launcher()
            if not found or found[1].size == 1:
                return _alone()
            _world = _open(*found, timeout or _native.default_timeout())
        elif timeout:
            _world.timeout = timeout
        return _world


def world_for(mesh: Mapping[str, int], timeout: float | None = None) -> World:
    """The world that runs a mesh. One of a single rank is this process alone, wherever it runs."""
    size = math.prod(mesh.values())
    if size == 1:
        return _alone()
    launch = launched()
    if not launch or launch.size != size:
        axes = ", ".join(f"{name}={extent}" for name, extent in mesh.items())
        cause = (
            f"the launcher started {launch.size}" if launch else "no launcher started this process"
        )
        raise LaunchError(
            f"the mesh ({axes}) has {size} ranks, but {cause}\n"
            f"start it with `mpirun -n {size}` or `torchrun --nproc-per-node {size}`"
        )
    return world(timeout)


def _open(transport: str, launch: Launch, timeout: float) -> World:
    if transport == "mpi":
        opened = World(_native.World(timeout), transport)
    else:
        from .transports_torch import Gloo

        gloo = Gloo(launch.rank, launch.size, timeout)
        atexit.register(gloo.close)
        opened = World(_native.World(launch.rank, launch.size, gloo, timeout), transport)
    atexit.register(opened.native.leave)
    previous = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, at: TracebackType | None) -> None:
        try:
            previous(kind, error, at)
        finally:
            opened.abort("".join(traceback.format_exception_only(error)).strip())

    sys.excepthook = report
    return opened


@functools.cache
def load_nccl() -> None:
    """NVIDIA's package, which comes with PyTorch, is not on the loader's path."""
    spec = importlib.util.find_spec("nvidia")
    folders = (spec and spec.submodule_search_locations) or ()
    for path in ("libnccl.so.2", *(Path(each, "nccl/lib/libnccl.so.2") for each in folders)):
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(path))
            return
