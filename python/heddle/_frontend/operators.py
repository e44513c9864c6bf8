"""Operators, subscripts and attributes, on values of any kind."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sized
from dataclasses import dataclass
from functools import partial, reduce
from types import FunctionType
from typing import Any

from .._advice import for_name
from .._dtypes import DType
from .._dtypes import dtype as find_dtype
from .._errors import CompileError, Error
from . import limits
from .guards import MISSING
from .operations import (
    accesses,
    casts,
    constants,
    elementwise,
    lists,
    reductions,
    scans,
    sorting,
    tiles,
    views,
)
from .operations.casts import as_value, unboxed
from .operations.ir import Number, RunTime, Value, describe
from .operations.lists import TensorList
from .operations.printing import Text, is_known, parts_of
from .operations.views import View
from .tracer import Tracer, natively

_Implementation = Callable[..., object]

_VIEW_METHODS: dict[str, _Implementation] = {
    "load": accesses.load,
    "store": partial(accesses.write_window, "store"),
    "accumulate": partial(accesses.write_window, "accumulate"),
    "gather": accesses.gather,
    "scatter": accesses.scatter,
    "atomic_cas": accesses.atomic_cas,
    "permute": views.permute,
    **{f"atomic_{kind}": partial(accesses.atomic, kind) for kind in accesses.ATOMICS},
}
_TILE_METHODS: dict[str, _Implementation] = {
    "to": casts.to,
    "bitcast": casts.bitcast,
    "reshape": tiles.reshape,
    "permute": tiles.permute,
    "cumsum": scans.cumsum,
    "argmax": partial(sorting.find_extreme, "max"),
    "argmin": partial(sorting.find_extreme, "min"),
    # There is no .sort(), since NumPy's works in place and a tile's would silently do nothing.
    "argsort": sorting.argsort,
    "topk": sorting.topk,
    **{name: partial(reductions.reduce, name) for name in reductions.REDUCTIONS},
}
_PROPERTIES = ("shape", "dtype", "ndim", "T")


@dataclass(frozen=True, eq=False)
class Method:
    """A method of a tile or view, bound to it."""

    name: str
    implementation: _Implementation
    receiver: RunTime

    def __call__(self, *_: object) -> object:
        raise CompileError(f"only the kernel can call .{self.name}")


def attribute(t: Tracer, x: object, name: str, default: object = MISSING) -> Any:
    if isinstance(x, Number) and (name in _TILE_METHODS or name in _PROPERTIES):
        x = as_value(t.b, x)
    advice = ""
    if isinstance(x, Value | View):
        methods = _VIEW_METHODS if isinstance(x, View) else _TILE_METHODS
        if name in methods:
            return Method(name, methods[name], x)
        if name in _PROPERTIES:
            return _property(t, x, name)
        if name == "size" and isinstance(x, Value):
            return math.prod(x.shape)
        advice = f"\nit has {', '.join(sorted([*_PROPERTIES, *methods]))}"
    elif isinstance(x, TensorList):
        if name == "dtype":
            return x.span.dtype
        advice = x.advice
    value = MISSING if isinstance(x, RunTime) else natively(t.outside.attribute, x, name)
    if type(value) is FunctionType and str(value.__module__).startswith("heddle._distributed"):
        raise CompileError(f"hd.{name} is for graphs, not kernels{for_name(name, in_kernel=True)}")
    if value is not MISSING:
        return value
    if default is not MISSING:
        return default
    owner = getattr(x, "__name__", None) or describe(x)
    if owner == "heddle":
        advice = for_name(name, in_kernel=True)
    elif name == "element_ty":
        advice = "\na tensor's dtype is that of its elements: leave .element_ty out"
    raise CompileError(f"{owner} has no attribute {name}{advice}")


def _property(t: Tracer, x: Value | View, name: str) -> object:
    if name == "dtype":
        return x.dtype
    if name == "ndim":
        return len(x.shape)
    if name == "shape":
        return x.shape if isinstance(x, Value) else tuple(as_value(t.b, n) for n in x.shape)
    order = tuple(reversed(range(len(x.shape))))
    return tiles.permute(t.b, x, order) if isinstance(x, Value) else views.permute(t.b, x, order)


def subscript(t: Tracer, x: Any, index: Any) -> Any:
    if isinstance(x, View):
        return views.subscript(t.b, x, index)
    if isinstance(x, Value):
        return tiles.subscript(t.b, x, index)
    if isinstance(x, TensorList):
        return lists.subscript(t.b, x, index)
    if isinstance(x, RunTime):
        raise CompileError(f"cannot index {x!r}")
    if not is_known([index.start, index.stop, index.step] if isinstance(index, slice) else index):
        raise CompileError(
            f"the index of {describe(x)} must be known at compile time\n"
            "loop with hd.unroll, or make a tile with hd.stack and index that"
        )
    if not isinstance(x, tuple | list | dict):
        return t.evaluate(operator.getitem, x, index)
    item = unboxed(natively(operator.getitem, x, index))
    return t.own(item) if isinstance(index, slice) else item


def _equal_sequences(t: Tracer, x: Any, y: Any) -> object:
    kind = tuple if isinstance(x, tuple) else list
    if not isinstance(y, kind) or len(x) != len(y):
        return False
    return _combined(t, "&", [apply_operator(t, "==", i, j) for i, j in zip(x, y, strict=True)])


def _combined(t: Tracer, op: str, conditions: list[object]) -> object:
    for x in conditions:
        if isinstance(x, Value) and x.shape:
            raise CompileError(f"a comparison of sequences needs scalars, but got {x!r}")
    if any(x is (op == "|") for x in conditions):
        return op == "|"
    unknown: list[object] = [x for x in conditions if isinstance(x, Value)]
    return reduce(partial(elementwise.binary, t.b, op), unknown) if unknown else op == "&"


def _as_comparable(x: object, other: object) -> object:
    """Lets `tile.dtype == np.float16` mean what it says."""
    if isinstance(other, DType) and not isinstance(x, RunTime):
        try:
            return find_dtype(x)
        except Error:
            pass
    return x


def apply_operator(t: Tracer, op: str, x: Any, y: Any) -> Any:
    if op in ("is not", "not in"):
        return elementwise.invert(t.b, apply_operator(t, op.replace("not", "").strip(), x, y))
    if op == "is":
        return _is(t, x, y)
    if op == "in":
        if isinstance(y, tuple | list):
            return _combined(t, "|", [apply_operator(t, "==", x, item) for item in y])
        if isinstance(x, RunTime) or isinstance(y, RunTime):
            raise CompileError(f"cannot look for {describe(x)} in {describe(y)}\nuse comparisons")
        return t.evaluate(operator.contains, y, x)
    if op == "@" and (isinstance(x, RunTime) or isinstance(y, RunTime)):
        return reductions.dot(t.b, x, y)
    if op in ("==", "!=") and not all(isinstance(v, Value | Number) for v in (x, y)):
        if isinstance(x, tuple | list):
            equal = _equal_sequences(t, x, y)
            return equal if op == "==" else elementwise.invert(t.b, equal)
        if x is None or y is None:
            return (x is y) == (op == "==")
        x, y = _as_comparable(x, y), _as_comparable(y, x)
    if (
        op == "+"
        and isinstance(x, str | Text)
        and isinstance(y, str | Text)
        and not is_known([x, y])
    ):
        return Text(parts_of(x) + parts_of(y))
    if isinstance(x, str) and op == "%" and not is_known(y):
        raise CompileError("cannot format run-time values with %\nuse an f-string")
    if isinstance(x, RunTime) or isinstance(y, RunTime):
        return elementwise.binary(t.b, op, x, y)
    if isinstance(x, Number) and isinstance(y, Number):
        return natively(constants.binary, op, x, y)
    if op in ("+", "*") and _length_of_result(op, x, y) > limits.SEQUENCE_LENGTH:
        raise CompileError(f"this sequence grows past the limit of {limits.SEQUENCE_LENGTH} items")
    if isinstance(x, tuple | list | dict) and op in ("+", "*", "|"):
        return t.own(natively(constants.OPERATORS[op], x, y))
    return t.own(t.evaluate(constants.OPERATORS[op], x, y))


def _length_of_result(op: str, *operands: object) -> int:
    lengths = [len(x) for x in operands if isinstance(x, tuple | list | str)]
    counts = [x for x in operands if isinstance(x, int) and op == "*"]
    return sum(lengths) * math.prod(counts)


def _is(t: Tracer, x: object, y: object) -> object:
    unknown = [v for v in (x, y) if isinstance(v, RunTime)]
    if not unknown or not all(isinstance(v, RunTime | Number) for v in (x, y)):
        return x is y
    if len(unknown) == 2 or not any(isinstance(v, bool) for v in (x, y)):
        raise CompileError("cannot compare run-time values with is\nuse ==")
    (value,) = unknown
    is_bool = isinstance(value, Value) and value.dtype.kind == "bool" and not value.shape
    return is_bool and elementwise.binary(t.b, "==", x, y)


def length(t: Tracer, x: object, /) -> object:
    if isinstance(x, TensorList):
        x = x.table
    if isinstance(x, Value | View) and x.shape:
        return x.shape[0] if isinstance(x, Value) else as_value(t.b, x.shape[0])
    if not isinstance(x, Sized):
        raise CompileError(f"{describe(x)} has no length")
    return len(x) if isinstance(x, tuple | list | dict) else t.evaluate(len, x)
