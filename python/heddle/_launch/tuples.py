"""Takes tuple arguments apart for the launches that native dispatch does not see, by its rules."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._errors import LaunchError
from .._frameworks import as_tuple
from .._frontend import ConstArg, TupleArg, const_fields
from .compiled import TensorSpec

if TYPE_CHECKING:
    from .dispatch import Dispatcher

_MAX_NESTING = 32


def holds_only_tensors(x: object) -> bool:
    items = x if isinstance(x, tuple) else ()
    return bool(items) and all(hasattr(t, "__dlpack__") or type(t) is TensorSpec for t in items)


def _as_parameter(x: Any) -> Any:
    """A plain tuple of only tensors is a list, unless it is a field of another tuple."""
    return list(x) if holds_only_tensors(x) and not hasattr(x, "_fields") else x


def _fields(kernel: str, name: str, x: tuple[Any, ...], depth: int) -> list[tuple[str, Any, bool]]:
    """The name and value of each, and whether it is a constant."""
    if depth == _MAX_NESTING:
        raise LaunchError(f"{kernel}: argument '{name}' nests tuples more than {depth} deep")
    labels, constants = TupleArg(type(x), len(x)).labels(name), const_fields(type(x))
    return [(labels[i], field, i in constants) for i, field in enumerate(x)]


def flatten(dispatcher: Dispatcher, values: Mapping[str, Any]) -> dict[str, Any]:
    """Bound values by name, with each constant as a `ConstArg`, and each tuple as a `TupleArg`
    that its fields follow."""
    flat: dict[str, Any] = {}

    def add(name: str, x: Any, is_const: bool, depth: int) -> None:
        if is_const or x is None:
            flat[name] = ConstArg(x)
        elif isinstance(x := as_tuple(x if depth else _as_parameter(x)), tuple):
            flat[name] = TupleArg(type(x), len(x))
            for field in _fields(dispatcher.name, name, x, depth):
                add(*field, depth + 1)
        else:
            flat[name] = x

    for name, x in values.items():
        add(name, x, name in dispatcher.constants, 0)
    return flat


def map_arguments(
    dispatcher: Dispatcher,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    function: Callable[[Any], Any],
    constant: Callable[[Any], Any] = lambda x: x,
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The same arguments, with `constant` applied to each constant and `function` to each other
    value or field."""

    def visit(name: str, x: Any, is_const: bool, depth: int) -> Any:
        if is_const:
            return constant(x)
        if isinstance(x := as_tuple(x if depth else _as_parameter(x)), tuple):
            fields = [visit(*each, depth + 1) for each in _fields(dispatcher.name, name, x, depth)]
            return TupleArg(type(x), len(x)).make(fields)
        return function(x)

    def parameter(name: str, x: Any) -> Any:
        return visit(name, x, name in dispatcher.constants, 0)

    names = itertools.chain(dispatcher.parameters, itertools.repeat(""))
    return tuple(map(parameter, names, args)), {k: parameter(k, x) for k, x in kwargs.items()}
