"""Arithmetic, comparisons and math functions, as tables of functions of scalars."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch._inductor.inductor_prims  # noqa: F401  It defines `prims.fma`.
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

import heddle as hd

from ... import _dtypes
from ..._graph.ir.nodes import Node
from . import elementary, special
from .elementary import Scalar
from .operands import Operand, apply, as_node, is_number, opmath, widened
from .registry import Call, Unsupported, aten, lowering, prims

Table = Mapping[str, Callable[..., Any]]


def compute(call: Call, function: Callable[..., Any], *args: Operand | None) -> Node:
    """Most operators cast their arguments to the `opmath` of their result."""
    return apply(call.builder, function, args, opmath(call.dtype), call.dtype, name=call.name)


def _compute_in_common(call: Call, function: Callable[..., Any], *args: Operand) -> Node:
    """Those that jump round their arguments first, so that a bfloat16 can equal 0.1."""
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    common = _dtypes.dtype(elementwise_dtypes(*call.operands, type_promotion_kind=kind)[1])
    return apply(call.builder, function, args, common, call.dtype, name=call.name)


def _compute_on_truths(call: Call, function: Callable[..., Any], *args: Operand) -> Node:
    return apply(call.builder, function, args, hd.bool_, name=call.name)


def register(table: Table, how: Callable[..., Node] = compute) -> None:
    """Each key has the names of operators, whose arguments its function takes in order."""

    def lowered(function: Callable[..., Any]) -> Callable[..., Node]:
        return lambda call, *args, **keywords: how(call, function, *args, *keywords.values())

    for names, function in table.items():
        for name in names.split():
            space = prims if name.startswith("prims.") else aten
            lowering(operator.attrgetter(name.removeprefix("prims."))(space))(lowered(function))


def _rounded_down(x: Scalar, y: Scalar) -> Scalar:
    """Whether `x // y` of integers is below the quotient that C gives."""
    return (x % y != 0) & ((x < 0) != (y < 0))


def _divide_toward_zero(x: Scalar, y: Scalar) -> Scalar:
    if x.dtype.kind == "float":
        return elementary.trunc(x / y)
    return hd.where(_rounded_down(x, y), x // y + 1, x // y)


def _fmod(x: Scalar, y: Scalar) -> Scalar:
    if x.dtype.kind == "float":
        return elementary.fmod(x, y)
    return hd.where(_rounded_down(x, y), x % y - y, x % y)


def _remainder(x: Scalar, y: Scalar) -> Scalar:
    if x.dtype.kind != "float":
        return x % y
    rest = elementary.fmod(x, y)
    return hd.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


def _gcd(x: Scalar, y: Scalar) -> Scalar:
    # Euclid's worst case is a pair of Fibonacci numbers, with 1.44 steps for each bit.
    for _ in range(3 * x.dtype.bits // 2):
        x, y = hd.where(y == 0, x, y), x % y
    return abs(x)


def _sign(x: Scalar) -> Scalar:
    return x if x.dtype is hd.bool_ else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def _clamp(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    x = x if low is None else max(x, low)
    return x if high is None else min(x, high)


def _fma(x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    return hd.fma(x, y, z) if x.dtype.kind == "float" else x * y + z


def _lerp(x: Scalar, y: Scalar, weight: Scalar) -> Scalar:
    return hd.where(abs(weight) < 0.5, x + weight * (y - x), y - (y - x) * (1 - weight))


register(
    {
        "abs prims.abs": lambda x: abs(x),
        "neg prims.neg": lambda x: -x,
        "sign sgn prims.sign": _sign,
        "angle": lambda x: hd.where(hd.isnan(x), x, elementary.signbit(x).to(x.dtype) * math.pi),
        "prims.add": lambda x, y: x + y,
        "prims.sub": lambda x, y: x - y,
        "mul prims.mul": lambda x, y: x * y,
        "div.Tensor div.Scalar true_divide": lambda x, y: x / y,
        "floor_divide": lambda x, y: x // y,
        "reciprocal prims.reciprocal": lambda x: 1 / x,
        "addcmul": lambda x, y, z, value: x + value * y * z,
        "addcdiv": lambda x, y, z, value: x + value * y / z,
        "prims.fma": _fma,
        "lerp": _lerp,
        "gcd prims.gcd": _gcd,
        "lcm": lambda x, y: abs(x // _gcd(x, y) * y),
        "maximum clamp_min prims.maximum": hd.maximum,
        "minimum clamp_max prims.minimum": hd.minimum,
        "fmax": lambda x, y: hd.where(hd.isnan(y) | (x > y), x, y),
        "fmin": lambda x, y: hd.where(hd.isnan(y) | (x < y), x, y),
        "clamp": _clamp,
        "floor prims.floor": hd.floor,
        "ceil prims.ceil": hd.ceil,
        "round.default prims.round": hd.round,
        "trunc prims.trunc": elementary.trunc,
        "frac": lambda x: x - elementary.trunc(x),
        "copysign": elementary.copysign,
        "bitwise_and prims.bitwise_and": lambda x, y: x & y,
        "bitwise_or prims.bitwise_or": lambda x, y: x | y,
        "bitwise_xor prims.bitwise_xor": lambda x, y: x ^ y,
        "bitwise_not prims.bitwise_not": lambda x: ~x,
        "bitwise_left_shift __lshift__": lambda x, y: x << y,
        "bitwise_right_shift __rshift__": lambda x, y: x >> y,
        "sqrt prims.sqrt": hd.sqrt,
        "rsqrt prims.rsqrt": hd.rsqrt,
        "hypot": elementary.hypot,
        "exp prims.exp": hd.exp,
        "exp2": hd.exp2,
        "expm1": elementary.expm1,
        "log prims.log": hd.log,
        "log2": hd.log2,
        "log10": elementary.log10,
        "log1p": elementary.log1p,
        "logaddexp": elementary.log_add_exp,
        "sin": hd.sin,
        "cos": hd.cos,
        "tan": elementary.tan,
        "asin": elementary.asin,
        "acos": elementary.acos,
        "atan": elementary.atan,
        "atan2": elementary.atan2,
        "sinh": elementary.sinh,
        "cosh": elementary.cosh,
        "tanh": hd.tanh,
        "asinh": elementary.asinh,
        "acosh": elementary.acosh,
        "atanh": elementary.atanh,
        "erf": hd.erf,
        "erfc": special.erfc,
        "special_erfcx": special.erfcx,
        "erfinv": special.erfinv,
        "special_ndtri": special.ndtri,
        "lgamma": special.lgamma,
        "digamma": special.digamma,
        "i0 special_modified_bessel_i0": special.i0,
        "special_i0e": special.i0e,
        "special_i1 special_modified_bessel_i1": special.i1,
        "special_i1e": special.i1e,
    }
)

register(
    {
        "eq prims.eq": lambda x, y: x == y,
        "ne prims.ne": lambda x, y: x != y,
        "lt prims.lt": lambda x, y: x < y,
        "le prims.le": lambda x, y: x <= y,
        "gt prims.gt": lambda x, y: x > y,
        "ge prims.ge": lambda x, y: x >= y,
        "isnan": hd.isnan,
        "isinf": elementary.isinf,
        "signbit": lambda x: elementary.signbit(x) if x.dtype.kind == "float" else x < 0,
        "fmod": _fmod,
        "remainder": _remainder,
    },
    _compute_in_common,
)

register(
    {
        "logical_and": lambda x, y: x & y,
        "logical_or": lambda x, y: x | y,
        "logical_xor": lambda x, y: x ^ y,
        "logical_not": lambda x: ~x,
    },
    _compute_on_truths,
)

# Without `alpha`, and with it.
_SUMS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "add": (lambda x, y: x + y, lambda x, y, alpha: x + alpha * y),
    "sub": (lambda x, y: x - y, lambda x, y, alpha: x - alpha * y),
    "rsub": (lambda x, y: y - x, lambda x, y, alpha: y - alpha * x),
}


@lowering(aten.add, aten.sub, aten.rsub)
def _add(call: Call, x: Operand, y: Operand, alpha: Operand) -> Node:
    plain, scaled = _SUMS[call.name]
    return compute(call, plain, x, y) if is_number(alpha, 1) else compute(call, scaled, x, y, alpha)


_DIVISIONS: dict[str | None, Callable[..., Any]] = {
    None: lambda x, y: x / y,
    "floor": lambda x, y: x // y,
    "trunc": _divide_toward_zero,
}


@lowering(aten.div.Tensor_mode, aten.div.Scalar_mode)
def _divide(call: Call, x: Operand, y: Operand, *, rounding_mode: str | None) -> Node:
    return compute(call, _DIVISIONS[rounding_mode], x, y)


@lowering(prims.div)
def _divide_as_in_c(call: Call, x: Operand, y: Operand) -> Node:
    return _divide(call, x, y, rounding_mode=None if call.dtype.kind == "float" else "trunc")


_POWERS: dict[float, Callable[..., Any]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: hd.sqrt,
    -0.5: hd.rsqrt,
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


@lowering(aten.pow, prims.pow)
def _pow(call: Call, x: Operand, y: Operand) -> Node:
    if call.dtype is hd.bool_:
        return apply(call.builder, hd.pow, (x, y), hd.int32, name="pow")
    if isinstance(y, int | float) and y in _POWERS and (y > 0 or call.dtype.kind == "float"):
        return compute(call, _POWERS[y], x)
    return compute(call, hd.pow, x, y)


@lowering(aten.round.decimals)
def _round(call: Call, x: Node, *, decimals: int) -> Node:
    scale = 10.0 ** abs(decimals) if abs(decimals) < 309 else math.inf
    if decimals < 0:
        return call.builder.map(lambda x: hd.round(x / scale) * scale, widened(x), name="round")
    return call.builder.map(lambda x: hd.round(x * scale) / scale, widened(x), name="round")


@lowering(aten.polygamma)
def _polygamma(call: Call, order: int, x: Node) -> Node:
    if order > 100:
        raise Unsupported("its order is above 100")
    x = as_node(call.builder, x, opmath(call.dtype))
    return (
        call.builder.map(special.polygamma, x, order)
        if order
        else compute(call, special.digamma, x)
    )


@lowering(aten.nextafter)
def _nextafter(call: Call, x: Node, y: Node) -> Node:
    args = (x, y)
    return apply(call.builder, elementary.nextafter, args, call.dtype, name=call.name, widen=False)


@lowering(aten.ldexp.Tensor)
def _ldexp(call: Call, x: Node, exponent: Node) -> Node:
    b, work = call.builder, opmath(call.dtype)
    function = _times_power_of_two if exponent.dtype.kind == "float" else elementary.ldexp
    return apply(b, function, (x, exponent), work, name=call.name)


def _times_power_of_two(x: Scalar, exponent: Scalar) -> Scalar:
    return x * hd.pow(2, exponent)


@lowering(aten.frexp.Tensor)
def _frexp(call: Call, x: Node) -> list[Node]:
    x = widened(x)
    return [
        call.builder.map(lambda x, part: elementary.frexp(x)[part], x, part, name="frexp")
        for part in (0, 1)
    ]


@lowering(aten.where.self, prims.where)
def _where(call: Call, condition: Node, x: Operand, y: Operand) -> Node:
    b = call.builder
    return b.map(hd.where, condition, as_node(b, x, call.dtype), as_node(b, y, call.dtype))


@lowering(aten.masked_fill)
def _masked_fill(call: Call, x: Node, mask: Node, value: Operand) -> Node:
    return _where(call, mask, value, x)
