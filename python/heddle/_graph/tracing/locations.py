"""Gives ops and errors the line of the user's code that they come from."""

from __future__ import annotations

import functools
import itertools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FrameType
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from ..._errors import CompileError
from ..._tracing import current
from ..ir.nodes import Place

if TYPE_CHECKING:
    from .trace import Trace

_P = ParamSpec("_P")
_T = TypeVar("_T")

_PACKAGE = f"{Path(__file__).parents[2]}{os.sep}"
_LIBRARIES = {"heddle", "jax", "numpy", "torch", "contextlib", "functools"}


@functools.lru_cache(maxsize=4096)
def _place(file: str, code: CodeType, offset: int) -> Place:
    line, end_line, start, end = next(itertools.islice(code.co_positions(), offset // 2, None))
    if line is None or start is None or end is None:
        return Place(file, line or code.co_firstlineno)
    return Place(file, line, start + 1, end + 1 if end_line == line else 0)


def here() -> Place | None:
    """What the innermost frame outside Heddle and the array libraries is evaluating."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return _place(frame.f_code.co_filename, frame.f_code, frame.f_lasti) if frame else None


def refuse(message: str) -> CompileError:
    place = here()
    return place.error(message) if place else CompileError(message)


def leaked() -> CompileError:
    return refuse(
        "this value has leaked out of the function that was traced to make it\n"
        "return it from that function, and keep it in no variable outside"
    )


def active() -> Trace:
    trace = current.get()
    if trace is None:
        raise leaked()
    return trace


def blamed(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """For what the user's code calls outside a graph."""

    @functools.wraps(function)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        try:
            return function(*args, **kwargs)
        except CompileError as error:
            if error.file:
                raise
            raise refuse(error.message) from None

    return run


def located(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """For what the user's code calls while it is traced."""

    @functools.wraps(function)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        b = active().builder
        outer, b.place = b.place, here()
        try:
            return function(*args, **kwargs)
        except CompileError as error:
            if b.place is None or not (error.file or _PACKAGE).startswith(_PACKAGE):
                raise
            raise b.place.error(error.message.partition("\ncalled from ")[0]) from None
        finally:
            b.place = outer

    return run
