"""The walk over a kernel's syntax tree. Other modules register what each kind of node does."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any, TypeVar

from .._errors import CompileError
from . import limits
from .frames import Frame
from .guards import Outside
from .operations.ir import Builder, LimitError, Region
from .source import Node

_T = TypeVar("_T")
_Handler = TypeVar("_Handler", bound=Callable[..., Any])
_HANDLERS: dict[type, Callable[..., Any]] = {}

_UNSUPPORTED = {
    "Try": "try is not supported in a kernel",
    "With": "with is not supported in a kernel",
    "Delete": "del is not supported in a kernel\na tile takes no space after its last use",
    "Import": "import is not supported in a kernel\nimport at the top of the file",
    "ImportFrom": "import is not supported in a kernel\nimport at the top of the file",
    "Global": "global is not supported in a kernel\na kernel reads globals, but cannot assign them",
    "Nonlocal": "nonlocal is not supported in a kernel\nreturn the new value instead",
    "ClassDef": "class is not supported in a kernel\ndefine the class outside",
    "Match": "match is not supported in a kernel\nuse if and elif",
    "Yield": "yield is not supported in a kernel\nreturn a tuple or list instead",
    "YieldFrom": "yield is not supported in a kernel\nreturn a tuple or list instead",
    "SetComp": "a set comprehension is not supported in a kernel\nuse a list",
}


def handles(*kinds: type) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        _HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


class OutOfBudgetError(Exception):
    """Carries a located error past the code that retries a loop in another way."""


class Tracer:
    """The state of one trace."""

    frame: Frame

    def __init__(self) -> None:
        self.b = Builder()
        self.outside = Outside()
        self.depth = 0
        self._steps = 0
        self._owned: dict[int, tuple[object, Region]] = {}

    def visit(self, node: Node, *arguments: object) -> Any:
        """Evaluates an expression or runs a statement."""
        kind = type(node)
        if kind not in _HANDLERS:
            default = f"this kind of Python ({kind.__name__}) is not supported in a kernel"
            raise self.frame.file.error(_UNSUPPORTED.get(kind.__name__, default), node)
        return self.at(node, _HANDLERS[kind], self, node, *arguments)

    def at(self, node: Node, action: Callable[..., _T], *arguments: object) -> _T:
        """Runs `action`, whose operations and errors get the place of `node`."""
        b, file = self.b, self.frame.file
        outer, b.location = b.location, file.location(node)
        try:
            self._steps += 1
            if self._steps > limits.EVALUATION_STEPS:
                raise LimitError(
                    f"evaluation runs past the limit of {limits.EVALUATION_STEPS} steps"
                )
            return action(*arguments)
        except CompileError as error:
            if error.file is None:
                raise file.error(error.message, node) from None
            raise
        except LimitError as error:
            advice = "unroll less: a loop over range() is compiled only once"
            raise OutOfBudgetError(file.error(f"{error}\n{advice}", node)) from None
        finally:
            b.location = outer

    def evaluate(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
        """Runs a pure Python function on compile-time values."""
        return natively(self.outside.evaluate, function, *args, **kwargs)

    def own(self, value: _T) -> _T:
        """Notes that the kernel has just made this list or dict."""
        if isinstance(value, list | dict):
            self._owned[id(value)] = value, self.b.region
        return value

    def _owns(self, container: object) -> bool:
        return self._owned.get(id(container), (None, None))[1] is self.b.region

    def prepare_change(self, variable: ast.expr | None) -> None:
        """Gives `variable` a container that can be changed here, if no one could tell."""
        frame = self.frame
        if isinstance(variable, ast.Name) and variable in frame.flow.unaliased:
            value = frame.variables.get(variable.id)
            if isinstance(value, list | dict) and not self._owns(value):
                frame.variables[variable.id] = self.own(value.copy())
                frame.assignments[variable.id] = variable

    def check_mutable(self, container: object) -> None:
        """A change happens once, while tracing, so it cannot depend on run-time control flow."""
        if not self._owns(container):
            kind = type(container).__name__
            raise CompileError(
                f"cannot change a shared {kind} that was made outside the kernel, or outside this "
                f"run-time loop or branch\nit counts as shared once it has gone to a function or "
                f"another variable; assign a new {kind} to the variable instead"
            )


def natively(function: Callable[..., _T], /, *arguments: object, **keywords: object) -> _T:
    """Runs Python on compile-time values, and reports what it raises as a compile error."""
    try:
        return function(*arguments, **keywords)
    except (CompileError, LimitError, OutOfBudgetError, RecursionError):
        raise
    except Exception as error:
        raise CompileError(f"{type(error).__name__}: {error}") from None
