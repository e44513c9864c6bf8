"""The kinds of argument that a kernel is traced for, and which of its parameters are constants."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
from dataclasses import dataclass
from types import FunctionType
from typing import Any, ForwardRef

from .._dtypes import DType
from .._language import Const
from .operations.packing import PackedArg


@dataclass(frozen=True)
class TensorArg:
    dtype: DType
    rank: int


@dataclass(frozen=True)
class ListArg:
    """A list of tensors. It becomes two parameters of the IR.

    The first has the argument's name and is a flat view that spans all the tensors. The second,
    `<name>.table`, is an int64 view with a row for each: its offset in the first, and its length.
    """

    dtype: DType


@dataclass(frozen=True)
class ScalarArg:
    """A run-time scalar. `kind` is int, float or bool."""

    kind: type


@dataclass(frozen=True)
class ConstArg:
    value: Any


@dataclass(frozen=True)
class TupleArg:
    """A tuple. Its fields follow it among the arguments, under the names that `labels` gives."""

    kind: type
    length: int

    def labels(self, name: str) -> list[str]:
        fields = getattr(self.kind, "_fields", None)
        return [f"{name}.{fields[i]}" if fields else f"{name}[{i}]" for i in range(self.length)]

    def make(self, fields: list[Any]) -> tuple[Any, ...]:
        """Without its constructor, which may check what the fields are."""
        return tuple.__new__(self.kind if hasattr(self.kind, "_fields") else tuple, fields)


Argument = TensorArg | PackedArg | ListArg | ScalarArg | ConstArg | TupleArg


def _is_const(annotation: object, namespace: dict[str, Any]) -> bool:
    if isinstance(annotation, ForwardRef):
        annotation = annotation.__forward_arg__
    if not isinstance(annotation, str):
        return annotation is Const
    try:
        node = ast.parse(annotation.strip("'\" "), mode="eval").body
    except SyntaxError:
        return False
    node = node.value if isinstance(node, ast.Subscript) else node
    if isinstance(node, ast.Name):
        return node.id == "Const" or namespace.get(node.id) is Const
    return isinstance(node, ast.Attribute) and node.attr == "Const"


def const_parameters(fn: FunctionType) -> frozenset[str]:
    """The parameters that are annotated `hd.Const`."""
    namespace = getattr(inspect.unwrap(fn), "__globals__", {})
    parameters = inspect.signature(fn).parameters
    return frozenset(name for name, p in parameters.items() if _is_const(p.annotation, namespace))


@functools.lru_cache(maxsize=1024)
def const_fields(kind: type) -> tuple[int, ...]:
    """The positions of a named tuple's fields that are annotated `hd.Const`."""
    for base in kind.__mro__:
        if fields := vars(base).get("_fields"):
            namespace = getattr(sys.modules.get(base.__module__), "__dict__", {})
            stated = inspect.get_annotations(base)
            return tuple(i for i, x in enumerate(fields) if _is_const(stated.get(x), namespace))
    return ()
