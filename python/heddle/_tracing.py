"""Tells the rest of the package that a graph is being traced, without importing the tracer."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._graph.tracing.trace import Trace

current: ContextVar[Trace | None] = ContextVar("heddle.trace", default=None)


class Symbolic:
    """The base of what a graph's function sees in place of tensors and numbers."""

    __slots__ = ()

    if TYPE_CHECKING:
        # As with the arrays and numbers that they stand for, callers know which kind they have.
        def __getattr__(self, name: str) -> Any: ...

    @staticmethod
    def leaked() -> Exception:
        """The error for using one after its trace has ended."""
        from ._graph.tracing.locations import leaked

        return leaked()


@contextmanager
def tracing(trace: Trace | None) -> Iterator[None]:
    """With None, launches inside the block run at once, even while a graph is traced."""
    token = current.set(trace)
    try:
        yield
    finally:
        current.reset(token)


def recompute(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns the function as one whose inner values a gradient computes again, to save memory.

    Outside a graph it is the function itself.
    """

    @functools.wraps(function, updated=())
    def run(*args: Any, **kwargs: Any) -> Any:
        trace = current.get()
        return (
            function(*args, **kwargs) if trace is None else trace.recompute(function, args, kwargs)
        )

    return run
