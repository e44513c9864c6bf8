"""Arithmetic on numbers that are known at compile time.

It is Python's, except where Python would raise: there the result is the one a kernel computes.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._dtypes import float64
from ..._errors import CompileError
from ..._language import cdiv
from .. import limits
from .casts import cast_number
from .ir import Number

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "@": operator.matmul,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x))),
    "erf": math.erf,
    "round": np.rint,
}


def _in_float64(function: Callable[..., Any], *arguments: Number) -> float:
    with np.errstate(all="ignore"):
        return float(function(*(np.float64(cast_number(x, float64)) for x in arguments)))


def math_function(name: str, x: Number) -> float:
    return _in_float64(_FUNCTIONS.get(name) or getattr(np, name), x)


def binary(op: str, x: Number, y: Number) -> Number:
    if op in ("maximum", "minimum"):
        if isinstance(x, int) and isinstance(y, int):
            return max(x, y) if op == "maximum" else min(x, y)
        if x != x or y != y:
            return math.nan
        pick = max if op == "maximum" else min
        return float(pick(x, y, key=lambda v: (v, math.copysign(1, v))))
    if isinstance(x, int) and isinstance(y, int):
        return _integer(op, x, y)
    if op in ("+", "-", "*", "/", "//", "%", "**"):
        return _in_float64(OPERATORS[op], x, y)
    if op in ("<<", ">>", "&", "|", "^", "cdiv"):
        raise CompileError(f"{op} needs integers, but got {x} and {y}")
    return bool(OPERATORS[op](x, y))


def _integer(op: str, x: int, y: int) -> Number:
    if op == "cdiv":
        return int(cdiv(x, y))
    if op in ("//", "%") and y == 0:
        return 0
    if (op == "/" and y == 0) or (op == "**" and y < 0):
        return _in_float64(OPERATORS[op], x, y)
    if op in ("<<", ">>") and y < 0:
        return -1 if op == ">>" and x < 0 else 0
    bits = x.bit_length()
    size = {"<<": bits and bits + y, "**": (bits - 1) * y, "*": bits + y.bit_length()}.get(op, 0)
    if size > limits.CONSTANT_BITS:
        raise CompileError(f"this constant grows past the limit of {limits.CONSTANT_BITS} bits")
    result: Number = OPERATORS[op](x, y)
    return result
