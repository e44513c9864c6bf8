"""Reductions. Floats under 32 bits are summed in float32, and rounded once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import heddle as hd

from ..._graph import arrays
from ..._graph.ir.nodes import Node
from .operands import Operand, at_least_1d, convert, count, dimensions, widened
from .registry import Call, aten, lowering, prims

Dims = int | Sequence[int] | None


def _accumulated(call: Call, x: Node) -> Node:
    """PyTorch converts each element to the result's dtype first."""
    return widened(convert(x, call.dtype))


@lowering(aten.sum, prims.sum)
def _sum(call: Call, x: Node, dims: Dims = None, keepdim: bool = False, **_: Any) -> Node:
    return arrays.sum(_accumulated(call, x), dimensions(x, dims), keepdim)


@lowering(aten.mean)
def _mean(call: Call, x: Node, dims: Dims = None, keepdim: bool = False, **_: Any) -> Node:
    return arrays.mean(_accumulated(call, x), dimensions(x, dims), keepdim)


@lowering(aten.prod)
def _prod(call: Call, x: Node, dim: int | None = None, keepdim: bool = False, **_: Any) -> Node:
    x = _accumulated(call, x)
    total = arrays.prod(arrays.flatten(x), 0) if dim is None else arrays.prod(at_least_1d(x), dim)
    return arrays.reshape(total, call.shape)


@lowering(aten.amax, aten.max.default, prims.amax)
def _amax(call: Call, x: Node, dims: Dims = None, keepdim: bool = False, **_: Any) -> Node:
    return arrays.max(x, dimensions(x, dims), keepdim)


@lowering(aten.amin, aten.min.default, prims.amin)
def _amin(call: Call, x: Node, dims: Dims = None, keepdim: bool = False, **_: Any) -> Node:
    return arrays.min(x, dimensions(x, dims), keepdim)


@lowering(aten.argmax, aten.argmin)
def _position_of_extreme(call: Call, x: Node, dim: int | None, keepdim: bool) -> Node:
    find = arrays.argmax if call.name.endswith("max") else arrays.argmin
    return find(at_least_1d(x), dim, keepdim)


@lowering(aten.max.dim, aten.min.dim)
def _extreme(call: Call, x: Node, dim: int, keepdim: bool) -> list[Node]:
    value = (_amax if call.name == "max" else _amin)(call, x, dim, keepdim)
    return [value, _position_of_extreme(call, x, dim, keepdim)]


@lowering(aten.any, aten.all, aten._is_any_true, aten._is_all_true)
def _quantify(call: Call, x: Node, dims: Dims = None, keepdim: bool = False) -> Node:
    """Unlike the other reductions, these take an empty list for no dimension."""
    quantify = arrays.any if "any" in call.name else arrays.all
    return quantify(x, () if dims in ([], ()) else dimensions(x, dims), keepdim)


def moments(x: Node, dims: Sequence[int], correction: Operand = 0) -> tuple[Node, Node]:
    """The variance and the mean, which keep `dims`. Two passes lose nothing to a large mean."""
    b, mean = x.builder, arrays.mean(x, dims, True)
    squares = arrays.sum(b.map(lambda x, mean: (x - mean) ** 2, x, mean, name="square"), dims, True)
    variance = b.map(
        lambda total, n, less: total / max(n - less, 0),
        *(squares, count(x, dims), correction),
        name="variance",
    )
    return variance, mean


@lowering(aten.var.correction, aten.var_mean.correction)
@lowering(aten.std.correction, aten.std_mean.correction)
def _spread(
    call: Call, x: Node, dims: Dims, *, correction: Operand | None, keepdim: bool
) -> Node | list[Node]:
    spread, mean = moments(widened(x), dimensions(x, dims), 1 if correction is None else correction)
    if call.name.startswith("std"):
        spread = call.builder.map(hd.sqrt, spread)
    spread, mean = arrays.reshape(spread, call.shape), arrays.reshape(mean, call.shape)
    return [spread, mean] if call.name.endswith("mean") else spread
