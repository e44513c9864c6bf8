"""Rotary position embedding."""

from __future__ import annotations

from typing import Any

import heddle as hd

from .._gradients import saved, wanted
from .._operands import Operand, merge_leading, row_grid
from .._sums import sum_like
from .._tiles import Tile, View, matrix, row_tile, wide

# In the kernels each tensor is `[2, ..., rows, pairs]`: the pairs' first members, and their second.


def place(TILE: Any) -> tuple[Any, Tile]:
    return (hd.block_id(0) * TILE[0], hd.block_id(2) * TILE[1]), hd.block_id(1)


def load_pair(t: View, TILE: Any, dtype: hd.DType) -> list[Tile]:
    at, batch = place(TILE)
    return [matrix(t[i], batch).load(at, TILE).to(dtype) for i in (0, 1)]


def store_pair(t: View, first: Tile, second: Tile) -> None:
    at, batch = place(first.shape)
    matrix(t[0], batch).store(at, first)
    matrix(t[1], batch).store(at, second)


@hd.kernel
def rotate_pairs(x: View, cos: View, sin: View, out: View, BACK: hd.Const, TILE: hd.Const) -> None:
    """`BACK` applies the transposed matrix, which gives the gradient."""
    (x0, x1), (c0, c1), (s0, s1) = [load_pair(t, TILE, wide(x.dtype)) for t in (x, cos, sin)]
    if BACK:
        s0, s1 = -s1, -s0
    store_pair(out, x0 * c0 - x1 * s0, x1 * c1 + x0 * s1)


@hd.kernel
def table_gradients(x: View, dout: View, dcos: View, dsin: View, TILE: hd.Const) -> None:
    """What each element adds to the gradients of the tables."""
    (x0, x1), (g0, g1) = [load_pair(t, TILE, dcos.dtype) for t in (x, dout)]
    store_pair(dcos, g0 * x0, g1 * x1)
    store_pair(dsin, -g0 * x1, g1 * x0)


def _as_pairs(t: Operand, pairs: int, interleaved: bool) -> Operand:
    """Puts the two members of each pair on a new first axis."""
    step = t.strides[-1]
    if t.shape[-1] == pairs:
        within, between = 0, step
    else:
        within, between = (step, 2 * step) if interleaved else (pairs * step, step)
    return t.view((2, *t.shape[:-1], pairs), (within, *t.strides[:-1], between))


def _operands(x: Any, cos: Any, sin: Any) -> list[Operand]:
    values = Operand.of_floats(x, "x")
    size = values.shape[-1]
    if size % 2:
        raise hd.LaunchError(f"{values} must end in an even size")
    tables = [Operand.of_floats(cos, "cos"), Operand.of_floats(sin, "sin")]
    for table in tables:
        if table.shape[-1] not in (size // 2, size):
            raise hd.LaunchError(f"{table} must end in {size // 2} or {size} to suit {values}")
        table.require_broadcast(values.shape[:-1] + table.shape[-1:])
    return [values, *tables]


def _launch(kernel: Any, operands: list[Operand], interleaved: bool, *constants: Any) -> None:
    if operands[0].size:
        operands, pairs = merge_leading(operands, 1), operands[0].shape[-1] // 2
        tile = row_tile(pairs, 1024)
        grid = (*row_grid(operands[0].shape, tile[0]), hd.cdiv(pairs, tile[1]))
        kernel[grid](*(_as_pairs(t, pairs, interleaved).array for t in operands), *constants, tile)


@hd.custom_vjp(nondiff_argnums=(3, 4))
def _rope(x: Any, cos: Any, sin: Any, interleaved: bool, back: bool) -> Any:
    values, *tables = _operands(x, cos, sin)
    tables = [table.broadcast(values.shape[:-1] + table.shape[-1:]) for table in tables]
    out = values.new(values.shape)
    _launch(rotate_pairs, [values, *tables, out], interleaved, back)
    return out.like(x)


def _forward(x: Any, cos: Any, sin: Any, interleaved: bool, back: bool) -> Any:
    saved(x=x, cos=cos, sin=sin)
    return _rope(x, cos, sin, interleaved, back), (
        x if wanted(cos) or wanted(sin) else None,
        cos,
        sin,
    )


def _backward(interleaved: bool, back: bool, residuals: Any, dout: Any) -> Any:
    x, cos, sin = residuals
    dx = _rope(dout, cos, sin, interleaved, True)
    if x is None:
        return dx, None, None
    values = Operand.of(x, "x")
    terms = [values.new(values.shape, wide(values.dtype)) for _ in range(2)]
    _launch(table_gradients, [values, Operand.of(dout, "dout"), *terms], interleaved)

    def total(terms: Operand, table: Any) -> Any:
        if table.shape[-1] != x.shape[-1]:
            # Both members of a pair use the one value.
            terms = _as_pairs(terms, table.shape[-1], interleaved)
        return sum_like(terms.array, table)

    return dx, total(terms[0], cos), total(terms[1], sin)


def _in_graph(x: Any, cos: Any, sin: Any, interleaved: bool, back: bool) -> Any:
    pairs = _operands(x, cos, sin)[0].shape[-1] // 2

    def as_pairs(t: Any) -> Any:
        members = 1 if t.shape[-1] == pairs else 2
        shape = (pairs, members) if interleaved else (members, pairs)
        return t.reshape(*t.shape[:-1], *shape).to(wide(x.dtype))

    values, is_first = as_pairs(x), hd.arange(2) == 0
    partners = values[..., ::-1] if interleaved else values[..., ::-1, :]
    partners = hd.where(is_first if interleaved else is_first[:, None], -partners, partners)
    return (values * as_pairs(cos) + partners * as_pairs(sin)).to(x.dtype).reshape(x.shape)


_rope.defvjp(_forward, _backward)
_rope._in_graph = _in_graph


def rope(x: Any, cos: Any, sin: Any, *, interleaved: bool = False) -> Any:
    """Rotates each pair `(a, b)` of the last axis to `(a cos - b sin, b cos + a sin)`.

    Element `i` is paired with `i + size / 2` or, if `interleaved`, `2i` with `2i + 1`. `cos` and
    `sin` broadcast against the other axes of `x`, and hold a value per pair or per element.
    """
    return _rope(x, cos, sin, interleaved, False)
