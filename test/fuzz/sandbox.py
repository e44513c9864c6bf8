"""A process to call functions in, so that an abort or a hang costs only that call."""

import contextlib
import multiprocessing
import os
import signal
import tempfile
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")

# Heddle never unloads a kernel or evicts one from its cache, so both start afresh this often.
_CALLS_PER_PROCESS = 1000


class CrashError(Exception):
    """The process died or hung. The message begins with how."""


def _serve(connection: Connection, folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["HEDDLE_CACHE_DIR"] = os.path.join(folder, "cache")
    os.dup2(os.open(os.path.join(folder, "stderr"), os.O_WRONLY | os.O_APPEND), 2)
    with contextlib.suppress(EOFError):
        while True:
            function, arguments = connection.recv()
            try:
                connection.send((function(*arguments), None))
            except Exception:
                connection.send((None, traceback.format_exc()))


class _Process:
    def __init__(self) -> None:
        self.calls = 0
        self._folder = tempfile.TemporaryDirectory(prefix="heddle-fuzz-")
        self._log = Path(self._folder.name, "stderr")
        self._log.touch()
        # A forked child could not use a GPU that its parent has opened.
        context = multiprocessing.get_context("spawn")
        self._connection, far_end = context.Pipe()
        self._child = context.Process(target=_serve, args=(far_end, self._folder.name), daemon=True)
        self._child.start()
        far_end.close()

    def call(self, function: Callable[..., T], arguments: tuple[Any, ...], seconds: float) -> T:
        self.calls += 1
        self._log.write_bytes(b"")
        try:
            self._connection.send((function, arguments))
            if not self._connection.poll(seconds):
                raise CrashError(f"no answer in {seconds:g} seconds")
            result, error = self._connection.recv()
        except (EOFError, ConnectionError):
            self._child.join()
            code = self._child.exitcode or 0
            how = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            raise CrashError(f"{how}: {self._log.read_text(errors='replace')[:4000]}") from None
        if error:
            raise RuntimeError(f"{function.__name__} failed in the sandbox:\n{error}")
        return result  # type: ignore[no-any-return]

    def stop(self) -> None:
        self._child.kill()
        self._child.join()
        self._connection.close()
        self._folder.cleanup()


class Sandbox:
    """Starts its process when one is needed. One thread may use it at a time."""

    def __init__(self, timeout: float = 120) -> None:
        self._timeout = timeout
        self._process: _Process | None = None

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._process and self._process.calls >= _CALLS_PER_PROCESS:
            self.close()
        self._process = self._process or _Process()
        try:
            return self._process.call(function, arguments, self._timeout)
        except CrashError:
            self.close()
            raise

    def close(self) -> None:
        if self._process:
            self._process.stop()
        self._process = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
