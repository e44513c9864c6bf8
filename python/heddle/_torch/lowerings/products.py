"""Matrix products. What is added to one is added to its sums, before they are rounded."""

from __future__ import annotations

from typing import Any

from ..._graph import arrays
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import product
from .operands import Operand, is_number, multiply, widened
from .pointwise import compute
from .registry import Call, aten, lowering


@lowering(aten.mm, aten.bmm, aten._int_mm)
def _matmul(call: Call, x: Node, y: Node, *_: Any) -> Node:
    return arrays.matmul(x, y, tf32=call.tf32)


@lowering(aten.mv, aten.dot, aten.vdot)
def _inner(call: Call, x: Node, y: Node) -> Node:
    """A row reduction reads the matrix once, and needs no tiles of one column."""
    return arrays.sum(multiply(widened(x), y), -1)


def _plain(x: Any, y: Any) -> Any:
    return x + y


def _scaled(y: Any, alpha: Any) -> Any:
    return alpha * y


def _weighted(x: Any, y: Any, beta: Any, alpha: Any) -> Any:
    return beta * x + alpha * y


def _combine(call: Call, addend: Node, sums: Node, beta: Operand, alpha: Operand) -> Node:
    if is_number(beta, 0):
        # Not even a NaN in the addend shows.
        return compute(call, _scaled, sums, alpha)
    if is_number(beta, 1) and is_number(alpha, 1):
        return compute(call, _plain, addend, sums)
    return compute(call, _weighted, addend, sums, beta, alpha)


@lowering(aten.addmm, aten.baddbmm)
def _addmm(call: Call, addend: Node, x: Node, y: Node, *_: Any, beta: Any, alpha: Any) -> Node:
    return _combine(call, addend, _matmul(call, x, y), beta, alpha)


@lowering(aten.addmv)
def _addmv(call: Call, addend: Node, x: Node, y: Node, *, beta: Any, alpha: Any) -> Node:
    return _combine(call, addend, _inner(call, x, y), beta, alpha)


@lowering(aten.addbmm)
def _addbmm(call: Call, addend: Node, x: Node, y: Node, *, beta: Any, alpha: Any) -> Node:
    inner = product(y.shape[:2])
    x = arrays.reshape(arrays.swapaxes(x, 0, 1), [x.shape[1], inner])
    sums = _matmul(call, x, arrays.reshape(y, [inner, y.shape[2]]))
    return _combine(call, addend, sums, beta, alpha)
