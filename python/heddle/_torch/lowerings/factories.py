"""Operators that make a tensor, or copy one. Strides and devices are the back end's concern."""

from __future__ import annotations

from typing import Any

import heddle as hd

from ..._graph import arrays
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import Size
from .elementary import Scalar
from .operands import Operand, as_node
from .registry import Call, aten, lowering, prims


def _filled(call: Call, value: Operand) -> Node:
    return as_node(call.builder, value, call.dtype, call.shape)


@lowering(aten.zeros, aten.zeros_like, aten.new_zeros, aten.zero, aten._efficientzerotensor)
@lowering(aten.empty, aten.empty_like, aten.new_empty, aten.empty_permuted, prims.empty_permuted)
@lowering(aten.empty_strided, aten.new_empty_strided, prims.empty_strided)
def _zeros(call: Call, *_: Any, **__: Any) -> Node:
    return _filled(call, 0)


@lowering(aten.ones, aten.ones_like, aten.new_ones)
def _ones(call: Call, *_: Any, **__: Any) -> Node:
    return _filled(call, 1)


@lowering(aten.full, aten.full_like, aten.new_full, aten.fill, aten.scalar_tensor)
def _full(call: Call, *args: Any, **_: Any) -> Node:
    return _filled(call, args[-1])


@lowering(aten.clone, aten._to_copy, aten.alias, aten.alias_copy, aten.detach, aten.detach_copy)
@lowering(aten.lift, aten.lift_fresh, aten.lift_fresh_copy, aten._conj_physical)
@lowering(prims.convert_element_type, prims.clone, prims.view_of, prims.copy_strided)
def _same(call: Call, x: Node, *_: Any, **__: Any) -> Node:
    return x


@lowering(aten.copy.default)
def _copy(call: Call, destination: Node, source: Operand, non_blocking: bool) -> Node:
    return source if isinstance(source, Node) else _filled(call, source)


def _ramp(position: Scalar, start: Scalar, step: Scalar, dtype: hd.DType) -> Scalar:
    return hd.full((), start, dtype) + hd.full((), step, dtype) * position.to(dtype)


@lowering(aten.arange)
def _arange(call: Call, *args: Operand, **_: Any) -> Node:
    b, (length,) = call.builder, call.shape
    start, step = args[0] if len(args) > 1 else 0, args[2] if len(args) > 2 else 1
    if isinstance(start, int | Size) and isinstance(step, int | Size):
        return arrays.arange(b, length, start + 0, step + 0)
    work = hd.float64 if call.dtype.kind == "float" else hd.int64
    return b.map(_ramp, arrays.arange(b, length), start, step, work, name="arange")


@lowering(prims.iota)
def _iota(call: Call, length: Operand, *, start: Operand, step: Operand, **_: Any) -> Node:
    return _arange(call, start, length, step)


def _between(position: Scalar, count: Scalar, start: Scalar, end: Scalar, base: Scalar) -> Scalar:
    """Each half counts from its own end, so that both ends are exact."""
    start, end = start.to(hd.float64), end.to(hd.float64)
    step = (end - start) / max(count - 1, 1)
    is_early = position < max(count // 2, 1)
    value = hd.where(is_early, start + step * position, end - step * (count - 1 - position))
    return value if base is None else base**value


@lowering(aten.linspace, aten.logspace)
def _space(
    call: Call, start: Operand, end: Operand, steps: Operand, base: Any = None, **_: Any
) -> Node:
    """Integer results have integer ends, which PyTorch's decomposition overlooks."""
    b, dtype = call.builder, hd.float64 if call.dtype.kind == "float" else call.dtype
    ends = as_node(b, start, dtype), as_node(b, end, dtype)
    return b.map(_between, arrays.arange(b, call.shape[0]), steps, *ends, base, name=call.name)


@hd.kernel
def assertion(condition: Any, MESSAGE: hd.Const) -> None:
    assert condition.load(0, 1) != 0, MESSAGE


@lowering(aten._assert_async)
def _assert(call: Call, condition: Node, message: str = "a tensor is zero") -> None:
    call.builder.call(assertion, 1, arrays.flatten(arrays.cast(condition, hd.bool_)), message)
