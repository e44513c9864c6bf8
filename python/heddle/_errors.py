"""The exceptions that Heddle raises."""

from __future__ import annotations

import errno
import linecache
import os


def with_article(name: object) -> str:
    """For the name of a type or a dtype: "an int8", but "a uint8"."""
    return f"{'an' if str(name)[:1].lower() in 'aeio' else 'a'} {name}"


class Error(Exception):
    """The base of every error that Heddle raises."""

    __module__ = "heddle"


class CompileError(Error):
    """A kernel cannot be compiled.

    The first line of `message` is the cause, and the lines after it say what to do. Lines and
    columns count from 1, columns in characters, and `end_column` is one past the last of them.
    """

    __module__ = "heddle"

    def __init__(
        self,
        message: str,
        file: str | None = None,
        line: int | None = None,
        column: int | None = None,
        end_column: int | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.file = file
        self.line = line
        self.column = column
        self.end_column = end_column

    def __str__(self) -> str:
        if self.file is None:
            return self.message
        cause, *advice = self.message.split("\n")
        place = f"{self.file}:{self.line}" if self.line else self.file
        return "\n".join([f"{place}: {cause}", *self._excerpt(), *advice])

    def _excerpt(self) -> list[str]:
        source = linecache.getline(self.file or "", self.line or 0).rstrip()
        text = source.lstrip()
        if not text:
            return []
        if not self.column:
            return ["    " + text]
        indent = len(source) - len(text)
        start = min(max(self.column - 1 - indent, 0), len(text) - 1)
        end = min(self.end_column - 1 - indent, len(text)) if self.end_column else len(text)
        return ["    " + text, "    " + " " * start + "^" * max(end - start, 1)]


class LaunchError(Error):
    """A launch was given a wrong argument or grid, or its device cannot run it."""

    __module__ = "heddle"


class ArrayError(Error, ValueError):
    """An array cannot have the shape, the view or the packing that was asked for."""


class Unsuited(LaunchError):
    """A compiled graph relies on a fact that these sizes lack. Nothing ran."""


class DistributedError(LaunchError):
    """Another rank has failed or ended, or did not answer in time. No more can run among them."""

    __module__ = "heddle"


class SimulationError(Error):
    """The simulator found a race, a deadlock or something else that hardware forbids."""

    __module__ = "heddle"


class KernelError(Error):
    """An `assert` in a kernel failed."""

    __module__ = "heddle"


class FileError(Error):
    """A file is damaged, is not what it should be, or is of a kind that Heddle cannot read."""

    __module__ = "heddle"


class MissingFileError(FileError, FileNotFoundError):
    """A file to be read does not exist. Users catch it as either of its bases."""

    def __init__(self, message: str, path: object = None) -> None:
        super().__init__(message)
        self.errno, self.strerror = errno.ENOENT, os.strerror(errno.ENOENT)
        self.filename = None if path is None else str(path)

    def __str__(self) -> str:
        return str(self.args[0])

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (str(self), self.filename)


def unreadable(path: object, error: OSError) -> FileError:
    """What to raise when opening or reading a file has failed with `error`."""
    message = f"{path}: cannot read it: {error.strerror}"
    is_missing = isinstance(error, FileNotFoundError)
    return MissingFileError(message, path) if is_missing else FileError(message)
