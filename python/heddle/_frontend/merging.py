"""Joining what a variable holds on two paths of run-time control flow.

The join is a template: a tree whose leaves are the same on both paths, or are slots that the IR
carries. Tuples, lists, dicts and views are taken apart, so only tiles and scalars ever travel.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .._dtypes import DType, bool_, int64
from .._errors import CompileError
from .guards import same_constant
from .operations.casts import cast, cast_number, dtype_of, is_python, promote_types, wrap
from .operations.ir import Builder, Number, Operand, Origin, RunTime, Shape, Value, describe
from .operations.lists import TensorList
from .operations.primitives import broadcast
from .operations.views import View, Window

#: What a variable holds on a path where nothing will read it.
DEAD: Any = object()


@dataclass(frozen=True, eq=False)
class Unusable:
    """Held by a variable that has no one value. It is an error only to read it."""

    error: CompileError


@dataclass(frozen=True, eq=False)
class Pending:
    """Held by a loop variable that some paths have not assigned."""

    assigned: Value | bool
    value: object


class ConflictError(Exception):
    """Two values have no join. The arguments describe them."""


@dataclass(frozen=True)
class Slot:
    dtype: DType
    shape: Shape
    origin: Origin


@dataclass(frozen=True, eq=False)
class Same:
    value: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and same(self.value, other.value)


@dataclass(frozen=True)
class Group:
    kind: object
    children: tuple[Template, ...]
    split: Callable[[Any], list[object]] = field(compare=False)
    build: Callable[[list[Any]], object] = field(compare=False)


Template = Slot | Same | Group


def same(x: object, y: object) -> bool:
    if isinstance(x, Value) and isinstance(y, Value):
        return (x.name, x.dtype, x.origin) == (y.name, y.dtype, y.origin)
    if isinstance(x, tuple) and isinstance(y, tuple):
        return type(x) is type(y) and len(x) == len(y) and all(map(same, x, y))
    return same_constant(x, y)


def _structure(x: Any, y: Any) -> Group | None:
    """How to take both apart in the same way, if they have parts. Either may be DEAD."""
    present = [value for value in (x, y) if value is not DEAD]
    first, last = present[0], present[-1]
    if isinstance(first, Pending) or isinstance(last, Pending):
        return Group(Pending, (), _split_pending, lambda parts: Pending(*parts))
    kind = type(first)
    if kind is not type(last):
        return None
    if isinstance(first, tuple | list) and len(first) == len(last):
        return Group(kind, (), list, getattr(kind, "_make", list if kind is list else tuple))
    if isinstance(first, dict) and list(first) == list(last):
        keys = list(first)
        return Group(
            keys, (), lambda d: list(d.values()), lambda v: dict(zip(keys, v, strict=True))
        )
    if isinstance(first, TensorList) and first.span.dtype is last.span.dtype:
        return Group(kind, (), lambda ts: [ts.span, ts.table], lambda parts: TensorList(*parts))
    if (
        isinstance(first, View)
        and first.dtype is last.dtype
        and len(first.shape) == len(last.shape)
    ):
        return _view_structure(first, dict(sorted({**first.windows, **last.windows}.items())))
    return None


def _split_pending(x: object) -> list[object]:
    return [x.assigned, x.value] if isinstance(x, Pending) else [True, x]


def _view_structure(like: View, windows: dict[int, Window]) -> Group:
    def split(view: View) -> list[object]:
        found = (view.windows.get(tag) for tag in windows)
        parts = [(w.offsets, w.lowers, w.uppers) if w else DEAD for w in found]
        return [view.selector, view.shape, *parts]

    def build(parts: list[Any]) -> View:
        selector, shape, *numbers = parts
        pairs = zip(windows.items(), numbers, strict=True)
        rebuilt = {tag: Window(w.root, w.dims, *entries) for (tag, w), entries in pairs}
        return View(like.dtype, shape, rebuilt, selector)

    return Group(tuple(windows), (), split, build)


def _adopts(number: Operand, dtype: DType) -> bool:
    """Whether a Python number can become a `dtype` without turning into something else."""
    source = dtype_of(number)
    if dtype.kind == "float" or source is bool_:
        return True
    if isinstance(number, Value):
        return source is int64 and dtype is not bool_
    if isinstance(number, float):
        return cast_number(number, dtype) == number
    return number in (0, 1) if dtype is bool_ else wrap(number, dtype) == number


def _slot(x: Operand, y: Operand) -> Slot | None:
    shapes = {value.shape for value in (x, y) if isinstance(value, Value) and value.shape}
    tiles = [value for value in (x, y) if isinstance(value, Value) and not is_python(value)]
    if len(shapes) > 1 or (shapes and not all(tile.shape for tile in tiles)):
        return None
    shape = shapes.pop() if shapes else ()
    if not tiles:
        origins = {v.origin for v in (x, y) if isinstance(v, Value)}
        dtype = promote_types(dtype_of(x), dtype_of(y))
        literal = origins == {Origin.LITERAL} and dtype is int64
        return Slot(dtype, shape, Origin.LITERAL if literal else Origin.PYTHON)
    dtype = tiles[0].dtype
    if len(tiles) == 2:
        return Slot(dtype, shape, Origin.TILE) if tiles[1].dtype is dtype else None
    number = y if tiles[0] is x else x
    if not _adopts(number, dtype):
        return None
    # As in arithmetic, a run-time int64 widens an integer tile.
    if isinstance(number, Value) and number.origin is Origin.PYTHON and number.dtype is int64:
        dtype = int64 if dtype.kind != "float" and dtype.bits < 64 else dtype
    return Slot(dtype, shape, Origin.TILE)


def join(b: Builder, x: object, y: object, mark: int) -> Template:
    """The template of two values. Those defined after serial `mark` are not visible afterwards."""
    if x is y or (not isinstance(x, list) and same(x, y)):
        return Same(x)
    for value in (x, y):
        if isinstance(value, Unusable):
            return Same(value)
    if group := _structure(x, y):
        left, right = (None if value is DEAD else group.split(value) for value in (x, y))
        dead = [DEAD] * len(left or right or ())
        pairs = zip(left or dead, right or dead, strict=True)
        children = tuple(join(b, first, second, mark) for first, second in pairs)
        if (x is DEAD or y is DEAD) and all(isinstance(child, Same) for child in children):
            return Same(y if x is DEAD else x)
        return Group(group.kind, children, group.split, group.build)
    if x is DEAD or y is DEAD:
        only = y if x is DEAD else x
        if isinstance(only, Value) and only.serial > mark:
            return Slot(only.dtype, only.shape, only.origin)
        if isinstance(only, Value) or not isinstance(only, RunTime):
            return Same(only)
    elif isinstance(x, Value | Number) and isinstance(y, Value | Number) and (slot := _slot(x, y)):
        literal = any(getattr(value, "origin", None) is Origin.LITERAL for value in (x, y))
        b.adoptions += literal and slot.origin is Origin.TILE
        return slot
    raise ConflictError(*("unset" if value is DEAD else describe(value) for value in (x, y)))


def guess(x: object) -> Template:
    """The template to try first for a variable that a loop assigns: all its numbers vary."""
    if isinstance(x, Value):
        return Slot(x.dtype, x.shape, x.origin)
    if isinstance(x, Number):
        dtype = dtype_of(x)
        return Slot(dtype, (), Origin.LITERAL if dtype is int64 else Origin.PYTHON)
    if isinstance(x, tuple | list | dict) and (group := _structure(x, x)):
        return Group(group.kind, tuple(map(guess, group.split(x))), group.split, group.build)
    return Same(x)


def settled(template: Template, start: object) -> Template:
    """Ends the search for a type to adopt, unless an outer loop is still making it for `start`."""
    if isinstance(template, Group):
        parts = [DEAD] * len(template.children) if start is DEAD else template.split(start)
        children = tuple(map(settled, template.children, parts))
        return Group(template.kind, children, template.split, template.build)
    if isinstance(template, Slot) and template.origin is Origin.LITERAL:
        return template if isinstance(start, Value) else Slot(int64, (), Origin.PYTHON)
    return template


def widest(old: Template, new: Template) -> Template:
    """`new`, except that what `old` carries stays carried, so that guesses cannot go in circles."""
    if isinstance(old, Group) and isinstance(new, Group):
        if old.kind != new.kind or len(old.children) != len(new.children):
            return new
        children = tuple(map(widest, old.children, new.children))
        return Group(new.kind, children, new.split, new.build)
    return old if isinstance(new, Same) and not isinstance(old, Same) else new


def slots(template: Template, value: object) -> Iterator[tuple[Slot, Any]]:
    """Each slot of `template`, with the part of `value` that goes into it."""
    if isinstance(template, Slot):
        yield template, value
    elif isinstance(template, Group):
        parts = [DEAD] * len(template.children) if value is DEAD else template.split(value)
        for child, part in zip(template.children, parts, strict=True):
            yield from slots(child, part)


def fit(b: Builder, slot: Slot, value: Any) -> Value:
    return broadcast(b, cast(b, 0 if value is DEAD else value, slot.dtype), slot.shape)


def instantiate(template: Template, values: Iterator[Operand]) -> object:
    if isinstance(template, Slot):
        return next(values)
    if isinstance(template, Same):
        return template.value
    return template.build([instantiate(child, values) for child in template.children])
