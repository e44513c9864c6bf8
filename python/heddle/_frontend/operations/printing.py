"""`print` and `assert`: the text that a kernel sends, and how the host shows its values."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from ... import _dtypes
from ..._dtypes import float64, int64
from ..._errors import CompileError
from .. import limits
from .casts import as_value, cast, working_type
from .ir import Builder, RunTime, Value, describe, names, quote, types
from .views import View

Part = str | tuple[Value, str]


class Text(RunTime):
    """An f-string that holds run-time values, each with its format specification."""

    __slots__ = ("parts",)

    def __init__(self, parts: Iterable[Part]) -> None:
        self.parts = list(parts)

    def __repr__(self) -> str:
        return "a string that holds run-time values"


def is_known(x: object) -> bool:
    """Whether all of `x` is known at compile time."""
    if isinstance(x, tuple | list):
        return all(map(is_known, x))
    if isinstance(x, dict):
        return all(map(is_known, x.values()))
    return not isinstance(x, RunTime)


def format_value(format: str, value: np.ndarray[Any, Any]) -> str:
    """Shows one value of a print or assert record. A format is `dtype:specification`."""
    name, _, specification = format.partition(":")
    dtype = _dtypes.dtype(name)
    array = np.asarray(value).astype((working_type(dtype) if dtype.is_narrow else dtype).numpy)
    if not specification:
        return str(array if array.shape else array[()])

    def show(element: Any) -> str:
        x = element.item()
        if specification.endswith("c") and isinstance(x, int):
            x = x if 0 <= x < 0xD800 or 0xE000 <= x < 0x110000 else 0xFFFD
        return f"{x:{specification}}"

    return np.array2string(array, formatter={"all": show}) if array.shape else show(array)


def parts_of(x: object, specification: str = "") -> list[Part]:
    if re.search(r"\d{5}", specification):
        raise CompileError(f"the format {specification!r} has a width or precision beyond 9999")
    if isinstance(x, Value):
        try:
            format_value(f"{x.dtype}:{specification}", np.zeros(()))
        except ValueError:
            raise CompileError(f"the format {specification!r} does not suit {x.dtype}") from None
        return [(x, specification)]
    if is_known(x):
        try:
            return [format(x, specification) if specification else str(x)]
        except (TypeError, ValueError):
            raise CompileError(
                f"the format {specification!r} does not suit {describe(x)}"
            ) from None
    if isinstance(x, Text) and not specification:
        return x.parts
    if isinstance(x, tuple | list) and not specification:
        items = _joined([[repr(i)] if is_known(i) else parts_of(i) for i in x], ", ")
        if isinstance(x, list):
            return ["[", *items, "]"]
        return ["(", *items, ",)" if len(x) == 1 else ")"]
    raise CompileError(f"cannot show {describe(x)}{View.advice if isinstance(x, View) else ''}")


def _joined(groups: list[list[Part]], separator: str) -> list[Part]:
    return [part for group in groups for part in (separator, *group)][1:]


def _record(b: Builder, parts: list[Part]) -> str:
    pieces, formats, values = [""], [], []
    for part in parts:
        if isinstance(part, str):
            pieces[-1] += part
            continue
        value, specification = part
        pieces.append("")
        formats.append(f"{value.dtype}:{specification}")
        values.append(cast(b, value, float64 if value.dtype.kind == "float" else int64))
    text = f"[{', '.join(map(quote, pieces))}] formats [{', '.join(map(quote, formats))}]"
    return f"{text}, {names(values)} : {types(values)}" if values else text


def print_line(b: Builder, *items: object, sep: object = " ", flush: object = False) -> None:
    if not isinstance(sep, str):
        raise CompileError(f"sep must be a string, but got {describe(sep)}")
    b.speaks = True
    b.statement(f"tile.print {_record(b, _joined([parts_of(item) for item in items], sep))}")


def check(b: Builder, condition: Value | bool, message: object) -> None:
    parts = parts_of(message)
    values = [part[0] for part in parts if not isinstance(part, str)]
    if len(values) > limits.ASSERT_VALUES or any(value.shape for value in values):
        raise CompileError(
            f"the message of an assert can hold at most {limits.ASSERT_VALUES} run-time values, "
            "all scalars\nreduce a tile first, as with hd.max(x), or print it"
        )
    b.speaks = True
    b.statement(f"tile.assert {as_value(b, condition).name}, {_record(b, parts)}")
