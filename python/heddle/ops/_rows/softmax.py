"""Softmax."""

from __future__ import annotations

import math
from typing import Any

import heddle as hd

from .._operands import Operand, merge_leading
from .._tiles import View, matrix, wide
from .sweeps import max_and_total, over_rows, pieces, reader, row_sum, row_tiling


@hd.kernel
def softmax_rows(x: View, out: View, TILE: hd.Const, WHOLE: hd.Const) -> None:
    row, batch = hd.block_id(0) * TILE[0], hd.block_id(1)
    x, out = matrix(x, batch), matrix(out, batch)
    read = reader(x, row, TILE, WHOLE, fill=-math.inf)
    top, total = max_and_total(x, read, TILE, WHOLE)
    inverse = 1 / total
    for column in reversed(pieces(x, TILE, WHOLE)):
        out.store((row, column), hd.exp(read(column) - top) * inverse)


@hd.kernel
def softmax_gradient(y: View, dy: View, dx: View, TILE: hd.Const, WHOLE: hd.Const) -> None:
    row, batch = hd.block_id(0) * TILE[0], hd.block_id(1)
    y, dy, dx = matrix(y, batch), matrix(dy, batch), matrix(dx, batch)
    read_y, read_dy = reader(y, row, TILE, WHOLE), reader(dy, row, TILE, WHOLE)
    sums = hd.zeros(TILE, wide(y.dtype))
    for column in pieces(y, TILE, WHOLE):
        sums += read_y(column) * read_dy(column)
    mean = row_sum(sums)
    for column in reversed(pieces(y, TILE, WHOLE)):
        dx.store((row, column), read_y(column) * (read_dy(column) - mean))


def _map_rows(kernel: Any, *inputs: Operand) -> Operand:
    result = inputs[0].new(inputs[0].shape)
    if result.size:
        operands = merge_leading([*inputs, result], 1)
        over_rows(kernel, operands[0], row_tiling(result), *(x.array for x in operands))
    return result


@hd.custom_vjp
def softmax(x: Any) -> Any:
    """Returns `exp(x) / sum(exp(x))` along the last axis."""
    return _map_rows(softmax_rows, Operand.of_floats(x, "x")).like(x)


def _forward(x: Any) -> Any:
    y = softmax(x)
    return y, y


def _backward(y: Any, dy: Any) -> Any:
    return (_map_rows(softmax_gradient, Operand.of(y, "y"), Operand.of(dy, "dy")).base,)


@hd.custom_vjp
def _in_graph(x: Any) -> Any:
    dtype = wide(Operand.of_floats(x, "x").dtype)
    if not x.shape[-1]:
        return x.copy()
    values = x.to(dtype)
    powers = hd.exp(values - hd.max(values, -1, keepdims=True))
    return (powers * (1 / hd.sum(powers, -1, keepdims=True))).to(x.dtype)


def _backward_in_graph(y: Any, dy: Any) -> Any:
    y, dy = y.to(wide(y.dtype)), dy.to(wide(y.dtype))
    return (y * (dy - hd.sum(y * dy, -1, keepdims=True)),)


softmax.defvjp(_forward, _backward)
_in_graph.defvjp(lambda x: (_in_graph(x),) * 2, _backward_in_graph)
softmax._in_graph = _in_graph
