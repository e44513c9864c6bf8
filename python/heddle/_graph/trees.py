"""Nested arguments and results: their leaves, and the rest as a hashable tree."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._launch.compiled import TensorSpec
from .._tracing import Symbolic
from .ir.bodies import constant_key
from .tracing.packed import Packing

_QUANTIZED = ("codes", "scales", "zeros", "channels")


class Constant:
    """A value that is fixed in a trace. Two are equal if no function could tell them apart."""

    __slots__ = ("_key", "value")

    def __init__(self, value: Any) -> None:
        self.value, self._key = value, constant_key(value)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key == other._key


class Tree(NamedTuple):
    """A kind, what else it takes to make one, and the trees inside it.

    | `kind` | `detail` |
    |---|---|
    | tensor, int, float, bool | These are the leaves. |
    | constant | A `Constant` |
    | tuple, list | The class |
    | dict, object | The class, and the keys or the attributes |
    | packed | A `Packing`. The child is the carriers. |
    | quantized | The group |
    """

    kind: str
    detail: Any = None
    children: tuple[Tree, ...] = ()

    def labels(self) -> Iterable[str]:
        """What follows a name to reach each child."""
        if self.kind == "dict":
            return (f"[{key!r}]" for key in self.detail[1])
        if self.kind in ("object", "quantized"):
            return (
                f".{name}" for name in (self.detail[1] if self.kind == "object" else _QUANTIZED)
            )
        return [""] if self.kind == "packed" else (f"[{i}]" for i in range(len(self.children)))

    def are_weights(self, inside: bool = False) -> list[bool]:
        """For each leaf, whether it is part of a packed array or a quantized weight."""
        inside |= self.kind in ("quantized", "packed")
        if self.kind in LEAVES:
            return [inside]
        return [each for child in self.children for each in child.are_weights(inside)]

    def names(self, prefix: str) -> Iterator[str]:
        """Those of the leaves."""
        if self.kind in LEAVES:
            yield prefix
        for label, child in zip(self.labels(), self.children, strict=True):
            yield from child.names(prefix + label)


LEAVES = {kind: Tree(kind) for kind in ("tensor", "int", "float", "bool")}
_TENSOR = LEAVES["tensor"]


def is_tensor(x: object) -> bool:
    return isinstance(x, TensorSpec) or (hasattr(x, "__dlpack__") and not isinstance(x, type))


def flatten(x: Any, leaves: list[Any], numbers: tuple[type, ...] = (int, float, bool)) -> Tree:
    """Appends the leaves of `x`: tensors and `numbers`. A packed array counts as its carriers."""
    kind = type(x)
    if kind is np.ndarray:
        leaves.append(x)
        return _TENSOR
    if isinstance(x, tuple | list):
        children = tuple([flatten(each, leaves, numbers) for each in x])
        return Tree("tuple" if isinstance(x, tuple) else "list", kind, children)
    if isinstance(x, dict):
        children = tuple([flatten(each, leaves, numbers) for each in x.values()])
        return Tree("dict", (kind, tuple(x)), children)
    if isinstance(x, np.generic):
        return flatten(x.item(), leaves, numbers)
    if kind in numbers:
        leaves.append(x)
        return LEAVES[kind.__name__]
    if packing := Packing.of(x):
        return Tree("packed", packing, (flatten(packing.carriers(x), leaves),))
    if is_tensor(x):
        leaves.append(x)
        return _TENSOR
    if isinstance(x, Symbolic):
        leaves.append(x)
        return LEAVES[type(x.value).__name__]
    if dataclasses.is_dataclass(x) and not isinstance(x, type):
        from ..quantization import Quantized

        if isinstance(x, Quantized):
            fields = (getattr(x, name) for name in _QUANTIZED)
            return Tree("quantized", x.group, tuple(flatten(each, leaves) for each in fields))
        names, inner = tuple(field.name for field in dataclasses.fields(x)), list[Any]()
        children = tuple(flatten(getattr(x, name), inner, numbers) for name in names)
        if any(map(is_tensor, inner)):
            leaves += inner
            return Tree("object", (kind, names), children)
    return Tree("constant", Constant(x))


def instance(kind: type, fields: Iterable[tuple[str, Any]]) -> Any:
    """Without its constructor, whose checks may want elements."""
    made: Any = object.__new__(kind)
    for name, value in fields:
        object.__setattr__(made, name, value)
    return made


def unflatten(tree: Tree, leaves: Iterator[Any]) -> Any:
    kind, detail, children = tree
    if kind in LEAVES:
        return next(leaves)
    if kind == "constant":
        return detail.value
    items = [unflatten(child, leaves) for child in children]
    if kind == "dict":
        entries = dict(zip(detail[1], items, strict=True))
        return entries if hasattr(detail[0], "default_factory") else detail[0](entries)
    if kind == "object":
        return instance(detail[0], zip(detail[1], items, strict=True))
    if kind == "packed":
        return None if items[0] is None else detail.over(items[0])
    if kind == "quantized":
        from ..quantization import Quantized

        return instance(Quantized, [*zip(_QUANTIZED, items, strict=True), ("group", detail)])
    return getattr(detail, "_make", detail)(items)


def leaves_of(x: Any) -> list[Any]:
    leaves: list[Any] = []
    flatten(x, leaves)
    return leaves


def map_tensors(function: Callable[[Any], Any], x: Any) -> Any:
    leaves: list[Any] = []
    tree = flatten(x, leaves)
    return unflatten(tree, (function(each) if is_tensor(each) else each for each in leaves))


class Mismatch(Exception):
    """Says which part of a value differs from a tree, and how."""


def match(tree: Tree, x: Any, name: str, leaves: list[Any]) -> None:
    """Appends the leaves of `x` in the order of `tree`. A list passes for a tuple."""
    kind, detail, children = tree
    items: Iterable[Any] = ()
    if kind in ("tuple", "list"):
        wanted = f"a list or tuple of {len(children)}"
        fits, items = isinstance(x, tuple | list) and len(x) == len(children), x
    elif kind == "dict":
        wanted = f"a dict with the keys {list(detail[1])}"
        fits = isinstance(x, Mapping) and x.keys() == set(detail[1])
        items = (x[key] for key in detail[1])
    elif kind in ("object", "quantized"):
        names = detail[1] if kind == "object" else _QUANTIZED
        wanted = f"an object with {', '.join(names)}"
        fits, items = all(hasattr(x, each) for each in names), (getattr(x, each) for each in names)
        if kind == "quantized":
            wanted, fits = f"an hd.Quantized in groups of {detail}", fits and x.group == detail
    elif kind == "packed":
        wanted, fits = str(detail), Packing.of(x) == detail
        items = [detail.carriers(x)] if fits else []
    elif kind == "constant":
        x = bool(x) if isinstance(x, np.bool_) and isinstance(detail.value, bool) else x
        wanted, fits = repr(detail.value), Constant(x) == detail
    else:
        x = x.item() if isinstance(x, np.generic) else x
        x = float(x) if kind == "float" and type(x) is int else x
        wanted = {"tensor": "a tensor", "int": "an int"}.get(kind, f"a {kind}")
        is_plain = is_tensor(x) and not Packing.of(x)
        fits = is_plain if kind == "tensor" else type(x).__name__ == kind
        leaves.append(x)
    if not fits:
        raise Mismatch(f"{name} must be {wanted}, not {_summary(x)}")
    for label, child, item in zip(tree.labels(), children, items, strict=True):
        match(child, item, name + label, leaves)


def _summary(x: object) -> str:
    if isinstance(x, Mapping):
        return f"one with the keys {list(x)}"
    if isinstance(x, tuple | list):
        return f"a {type(x).__name__} of {len(x)}"
    if packing := Packing.of(x):
        return str(packing)
    return "a tensor" if is_tensor(x) else repr(x)[:80]
