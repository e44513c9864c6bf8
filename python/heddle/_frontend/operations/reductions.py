"""Reductions along axes, and matrix products."""

from __future__ import annotations

import math

from ..._dtypes import DType, bfloat16, bool_, float32, int8, int32, uint8
from ..._errors import CompileError, with_article
from .casts import (
    as_value,
    cast,
    is_integer,
    is_python,
    operand,
    promote_types,
    restore,
    working_type,
)
from .elementwise import binary
from .formats import format_text
from .ir import Builder, Origin, RunTime, Value, describe
from .primitives import broadcast, rearrange, reshape
from .tiles import as_axes, without

REDUCTIONS = ("sum", "mean", "max", "min", "any", "all")


def sum_type(dtype: DType) -> DType:
    return int32 if dtype.kind != "float" and dtype.bits < 32 else working_type(dtype)


def reduce(
    name: str, b: Builder, x: object, axis: object = None, keepdims: object = False
) -> Value:
    source = as_value(b, x)
    if name in ("max", "min") and isinstance(axis, RunTime | float):
        raise CompileError(
            f"the second argument of hd.{name} is an axis, but got {describe(axis)}\n"
            f"hd.{name}imum(x, y) compares two tiles"
        )
    axes = as_axes(axis, len(source.shape))

    dtype = bool_ if name in ("any", "all") else source.dtype
    if name == "sum":
        dtype = sum_type(dtype)
    elif name == "mean":
        dtype = working_type(dtype) if dtype.kind == "float" else float32
    work = int32 if dtype is bool_ else working_type(dtype)
    kind = {"sum": "add", "mean": "add", "any": "max", "all": "min"}.get(name, name)
    if kind != "add" and work.kind == "uint":
        kind = "u" + kind

    result = cast(b, cast(b, source, dtype), work)
    for at in axes:
        if result.shape[at] > 1:
            shape = (*result.shape[:at], 1, *result.shape[at + 1 :])
            result = rearrange(b, f"tile.reduce {kind}", result, shape, f" along {at}")
    if not keepdims:
        result = reshape(b, result, without(result.shape, axes))
    if name == "mean":
        result = as_value(b, binary(b, "/", result, math.prod(source.shape[at] for at in axes)))
    origin = source.origin if dtype.kind == "float" else Origin.TILE
    return restore(b, result, dtype).tagged(origin)


def _check_factors(x: Value, y: Value) -> None:
    if len(x.shape) != 2 or len(y.shape) != 2:
        raise CompileError(
            f"hd.dot multiplies two-dimensional tiles, but got shapes {x.shape} and {y.shape}\n"
            "x[None, :] makes a row of a vector, and x[:, None] a column"
        )
    if x.shape[1] != y.shape[0]:
        hint = ""
        if x.shape[1] == y.shape[1] or x.shape[0] == y.shape[0]:
            side = "second" if x.shape[1] == y.shape[1] else "first"
            hint = f"; did you mean to transpose the {side} with .T?"
        raise CompileError(
            f"cannot multiply tiles of shapes {x.shape} and {y.shape}\n"
            f"the inner sizes are {x.shape[1]} and {y.shape[0]}{hint}"
        )
    if x.dtype is not y.dtype and not x.dtype.bits == y.dtype.bits == 8:
        raise CompileError(
            f"cannot multiply {with_article(x.dtype)} tile by {with_article(y.dtype)} tile\n"
            f"hd.dot does not promote; convert one of them, as in .to({y.dtype!r})"
        )


def _factor(b: Builder, x: Value, other: Value) -> Value:
    if x.shape and is_python(x):
        return cast(b, x, float32 if is_python(other) or is_integer(other.dtype) else other.dtype)
    return x


def _multipliable(b: Builder, x: Value, other: Value) -> Value:
    """Widens `x` where `tile.dot` cannot take it beside `other`."""
    if (x.dtype.kind == "float") != (other.dtype.kind == "float"):
        return cast(b, x, bfloat16)
    return cast(b, x, int8) if x.dtype.is_narrow and is_integer(x.dtype) else x


def dot(
    builder: Builder, /, a: object, b: object, acc: object = None, *, precision: object = None
) -> Value:
    x, y = as_value(builder, a), as_value(builder, b)
    x, y = _factor(builder, x, y), _factor(builder, y, x)
    _check_factors(x, y)
    x, y = _multipliable(builder, x, y), _multipliable(builder, y, x)
    if not isinstance(precision, str | None) or precision not in (None, "exact", "tf32"):
        raise CompileError(f'precision must be "exact" or "tf32", but got {describe(precision)}')
    shape = (x.shape[0], y.shape[1])
    natural = sum_type(x.dtype)
    start = operand(0 if acc is None else acc)
    if isinstance(start, Value) and start.shape not in ((), shape):
        raise CompileError(f"the product has shape {shape}, but acc has shape {start.shape}")
    if is_python(start):
        is_float = isinstance(start, float) or getattr(start, "dtype", int32).kind == "float"
        start = cast(builder, start, promote_types(natural, float32) if is_float else natural)
    assert isinstance(start, Value)
    dtype = start.dtype
    if dtype is bool_ or (natural.kind == "float" and dtype.kind != "float"):
        raise CompileError(
            f"cannot add a product of {x.dtype} tiles to an accumulator of {dtype}\n"
            f"make the accumulator {natural}"
        )
    if dtype.kind == "float" and natural.kind != "float":
        product = cast(builder, dot(builder, x, y), working_type(dtype))
        return cast(builder, binary(builder, "+", start, product), dtype)

    work = dtype if dtype.bits > natural.bits else natural
    flags = ["tf32"] if precision == "tf32" and x.dtype is work is float32 else []
    if work is natural and x.dtype.is_narrow:
        flags = [f"lhs_format = {format_text(x.dtype)}", f"rhs_format = {format_text(y.dtype)}"]
    elif work is natural and x.dtype.bits == 8:
        x, y = (cast(builder, v, uint8) if v.dtype is bool_ else v for v in (x, y))
        flags += [f"{side}_unsigned" for side, v in (("lhs", x), ("rhs", y)) if v.dtype is uint8]
    elif work is not float32:
        x, y = cast(builder, x, work), cast(builder, y, work)
    start = broadcast(builder, cast(builder, start, work), shape)
    attributes = f" {{{', '.join(flags)}}}" if flags else ""
    text = f"tile.dot {x.name}, {y.name}, {start.name}{attributes}"
    result = builder.emit(f"{text} : {x.type}, {y.type} -> {start.type}", work, shape)
    return cast(builder, result, dtype)
