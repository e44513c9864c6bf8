"""The checkpoints of one run."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import operator
import os
import sys
from pathlib import Path
from types import TracebackType
from typing import Any, Self, SupportsIndex

from .._errors import FileError, MissingFileError
from . import _directory, _manifest
from ._loading import check_state, load_from
from ._planning import Planner
from ._ranks import Ranks
from ._writing import Save, Staging

_open: set[Manager] = set()


def _count(value: SupportsIndex, name: str, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"'{name}' must be an integer, not {value!r}")
    if operator.index(value) < least:
        raise ValueError(f"'{name}' must be {least} or more, not {value}")
    return operator.index(value)


class Manager:
    """Saves the steps of a run in a directory, and restores them. All ranks make the same calls.

    It locks the directory until `close`, or the end of a `with` block or of the process.

    Args:
        keep: How many checkpoints stay. The oldest go once a new one is durable. None keeps all.
        alone: Whether this rank acts by itself, though a launcher has started others.
    """

    __module__ = "heddle.checkpoint"

    def __init__(
        self, directory: str | os.PathLike[str], keep: int | None = 3, *, alone: bool = False
    ) -> None:
        self._keep = None if keep is None else _count(keep, "keep", 1)
        self.directory = Path(directory).expanduser().absolute()
        self._ranks = Ranks(alone)
        self._planner, self._staging = Planner(self._ranks), Staging()
        self._lock: _directory.Lock | None = None
        self._pending: Save | None = None
        self._latest: int | None = self._ranks.on_first("lock a directory", self._claim)
        #: Whether `restore` has gone back past checkpoints that are still there.
        self._has_gone_back = False
        _open.add(self)

    def _claim(self) -> int | None:
        if _manifest.is_in(self.directory):
            raise FileError(
                f"{self.directory}: it is one checkpoint, and not the directory of a run; "
                "name the directory that holds it, or read it with hd.checkpoint.load"
            )
        with _directory.writing(self.directory):
            _directory.make(self.directory)
            self._lock = _directory.Lock(self.directory)
            try:
                _directory.sweep(self.directory)
                return max(self.steps, default=None)
            except BaseException:
                self._lock.release()
                raise

    @property
    def steps(self) -> list[int]:
        """Those whose checkpoints are complete now, in order."""
        return _directory.steps(self.directory)

    @property
    def latest(self) -> int | None:
        """The step that the next must follow, which may still be on its way. The ranks agree."""
        return self._pending.step if self._pending else self._latest

    def path(self, step: int) -> Path:
        """Where the checkpoint of a step is, or will be."""
        return _directory.path_of(self.directory, _count(step, "step", 0))

    def save(self, step: int, state: dict[Any, Any], *, wait: bool = False) -> None:
        """Takes a snapshot of `state`, and writes it in the background.

        It first waits for the save before, and raises its error if that has failed.

        Args:
            wait: Whether to return only once the checkpoint is durable. That needs no snapshot.
        """
        self.wait()
        step = _count(step, "step", 0)
        check_state(state)
        self._check_order(step)
        if self._has_gone_back:
            self._ranks.on_first("set steps aside", self._set_aside)
            self._has_gone_back = False
        folder, keep = self.directory, self._keep
        save = Save(self._ranks, self.path(step), step, lambda: _directory.prune(folder, keep))
        save.start(state, self._planner, self._staging, is_streamed=wait)
        self._pending = save
        if wait:
            self.wait()

    def _check_order(self, step: int) -> None:
        if self._latest is not None and step <= self._latest:
            raise FileError(
                f"{self.directory}: it has step {self._latest} already, so it cannot take step "
                f"{step}; restore from it, or use another directory"
            )

    def _set_aside(self) -> None:
        """Otherwise a restart would take up the history that the user has left."""
        assert self._latest is not None
        with _directory.writing(self.directory):
            for path in (self.path(step) for step in self.steps if step > self._latest):
                path.rename(path.with_name(f"abandoned-{path.name}-{_directory.token()}"))

    def wait(self) -> None:
        """Returns once the last save is durable, or raises its error on every rank."""
        if self not in _open:
            raise ValueError(f"the Manager of {self.directory} is closed")
        if (save := self._pending) is None:
            return
        # An interrupt here leaves the save pending.
        save.join()
        self._pending = None
        try:
            save.finish()
        finally:
            if save.is_published:
                self._latest = save.step

    def restore(
        self, state: dict[Any, Any], step: int | None = None, *, strict: bool = True
    ) -> int | None:
        """Loads a step into `state` and returns it: by default the last, or None if none is there.

        Tensors are filled in place, as they are placed now. Keys, shapes, types and checksums are
        checked on all ranks before anything is overwritten.

        Args:
            strict: Whether it is an error if only one side has a key.
        """
        self.wait()
        check_state(state)
        steps: list[int] = self._ranks.on_first("list the steps", lambda: self.steps)
        if step is None and not steps:
            return None
        step = steps[-1] if step is None else _count(step, "step", 0)
        if step not in steps:
            there = f"its steps are {steps}" if steps else "it has none"
            raise MissingFileError(
                f"{self.directory}: it lacks step {step}; {there}", self.path(step)
            )
        try:
            load_from(self.path(step), state, self._ranks, strict)
        except FileError as error:
            if earlier := [each for each in steps if each < step]:
                error.add_note(f"restore(state, step={earlier[-1]}) loads the checkpoint before it")
            raise
        self._latest, self._has_gone_back = step, step < steps[-1]
        return step

    def close(self) -> None:
        """Waits as `wait` does, and gives up the directory and the memory for snapshots."""
        if self in _open:
            try:
                self.wait()
            finally:
                self._leave()

    def _leave(self) -> Exception | None:
        """Needs no other rank, since those may be gone. Returns the error of this one's writer."""
        error = self._pending.join() if self._pending else None
        if self._pending and error:
            self._pending.discard()
        self._forget()
        return error

    def _forget(self) -> None:
        _open.discard(self)
        if self._lock:
            self._lock.release()
        self._lock, self._pending, self._staging = None, None, Staging()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            self.close()
        elif failure := self._leave():
            if isinstance(error, SystemExit):
                raise failure
            error.add_note(f"The last save has failed too: {failure}")


def save(path: str | os.PathLike[str], state: dict[Any, Any], *, alone: bool = False) -> None:
    """Writes one checkpoint as the new folder `path`, and returns once it is durable."""
    check_state(state)
    ranks, target = Ranks(alone), Path(os.path.abspath(os.path.expanduser(path)))

    def check_name() -> None:
        if os.path.lexists(target):
            raise FileError(f"{target}: it exists already, and a checkpoint is never overwritten")

    ranks.on_first("check a name", check_name)
    single = Save(ranks, target, None, lambda: None)
    single.start(state, Planner(ranks), Staging(), is_streamed=True)
    single.finish()


@atexit.register
def _finish_all() -> None:
    for error in filter(None, [manager._leave() for manager in list(_open)]):
        print(f"error: the last checkpoint was not saved: {error}", file=sys.stderr, flush=True)
        # Python ignores what an exit handler raises. This sets the status, after all of them.
        libc = ctypes.CDLL(None)
        with contextlib.suppress(AttributeError):
            getattr(libc, "__cxa_atexit")(libc._exit, ctypes.c_void_p(1), None)


def _forget_all() -> None:
    """A worker of a data loader must not keep the lock once its parent is killed."""
    for manager in list(_open):
        manager._forget()


os.register_at_fork(after_in_child=_forget_all)
