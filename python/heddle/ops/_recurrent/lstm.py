"""A step of an LSTM in one launch: both products, the four gates and the new state."""

from __future__ import annotations

from typing import Any

import heddle as hd

from .._gradients import define_rules, saved, wanted
from .._operands import Operand, array, expected, require_same_dtype, require_shape
from .._products.matmul import matmul
from .._sums import add_rows
from .._tiles import Tile, View, row_tile, wide


def activate(sums: list[Tile], c: Tile) -> tuple[Tile, ...]:
    """The input, forget, candidate and output gates, and the new cell."""
    i, f, g, o = hd.sigmoid(sums[0]), hd.sigmoid(sums[1]), hd.tanh(sums[2]), hd.sigmoid(sums[3])
    return i, f, g, o, f * c.to(f.dtype) + i * g


@hd.kernel
def lstm_step(
    x: View,
    h: View,
    c: View,
    w_input: View,
    w_hidden: View,
    bias: View,
    new_h: View,
    new_c: View,
    kept_sums: View,
    TILES: hd.Const,
) -> None:
    """A block has all four gates of its units. The weights are the left factors, since a small
    batch could not fill the rows of a tensor core."""
    UNITS, ROWS, BK = TILES
    unit, row = at = hd.block_id(1) * UNITS, hd.block_id(0) * ROWS
    sums = [hd.zeros((UNITS, ROWS), wide(x.dtype)) for _ in hd.unroll(4)]
    for source, w in (x, w_input), (h, w_hidden):
        for k in range(0, source.shape[1], BK):
            inputs = source.load((row, k), (ROWS, BK)).T
            for gate in hd.unroll(4):
                sums[gate] = hd.dot(w[gate].load((unit, k), (UNITS, BK)), inputs, sums[gate])
    if bias is not None:
        sums = [s + bias[i].load(unit, UNITS).to(s.dtype)[:, None] for i, s in enumerate(sums)]
    if kept_sums is not None:
        for gate in hd.unroll(4):
            kept_sums[:, gate].T.store(at, sums[gate])
    _, _, _, o, cell = activate(sums, c.T.load(at, (UNITS, ROWS)))
    new_c.T.store(at, cell)
    new_h.T.store(at, o * hd.tanh(cell))


@hd.kernel
def lstm_gradients(
    sums: View, c: View, dnew_h: View, dnew_c: View, dsums: View, dc: View, TILE: hd.Const
) -> None:
    at = hd.block_id(0) * TILE[0], hd.block_id(1) * TILE[1]
    old, dh, dcell = [t.load(at, TILE).to(sums.dtype) for t in (c, dnew_h, dnew_c)]
    i, f, g, o, cell = activate([sums[:, gate].load(at, TILE) for gate in hd.unroll(4)], old)
    squashed = hd.tanh(cell)
    dcell += dh * o * (1 - squashed * squashed)
    dsums[:, 0].store(at, dcell * g * i * (1 - i))
    dsums[:, 1].store(at, dcell * old * f * (1 - f))
    dsums[:, 2].store(at, dcell * i * (1 - g * g))
    dsums[:, 3].store(at, dh * squashed * o * (1 - o))
    dc.store(at, dcell * f)


def _operands(*arguments: Any) -> list[Any]:
    names = "x", "h", "c", "w_input", "w_hidden"
    x, h, c, w_input, w_hidden = map(Operand.of_floats, arguments, names)
    bias = None if arguments[5] is None else Operand.of_floats(arguments[5], "bias")
    require_same_dtype(x, h, w_input, w_hidden)
    require_shape(x, ("batch", "in"))
    require_shape(h, (x.shape[0], "hidden"), x)
    require_shape(c, h.shape, h)
    units = h.shape[1]

    def by_gate(t: Operand, *rest: int) -> Operand:
        require_shape(t, (4 * units, *rest), f"{x} and {h}")
        return t.view((4, units, *rest), (units * t.strides[0], *t.strides))

    return [x, h, c, by_gate(w_input, x.shape[1]), by_gate(w_hidden, units), bias and by_gate(bias)]


def _step(*arguments: Any, keeps_sums: bool) -> Any:
    x, h, c, *_ = operands = _operands(*arguments)
    (rows, units), new_h, new_c = h.shape, h.new(h.shape), c.new(c.shape)
    sums = x.new((rows, 4, units), wide(x.dtype)) if keeps_sums else None
    tiles = (64, 16 if expected(rows) <= 16 else 32, 64) if x.dtype.bits == 16 else (16, 16, 32)
    grid = hd.cdiv(rows, tiles[1]), hd.cdiv(units, tiles[0])
    lstm_step[grid](*map(array, (*operands, new_h, new_c, sums)), tiles)
    return (new_h.like(arguments[0]), new_c.like(arguments[0])), sums and sums.base


@hd.custom_vjp
def _lstm_cell(x: Any, h: Any, c: Any, w_input: Any, w_hidden: Any, bias: Any) -> Any:
    return _step(x, h, c, w_input, w_hidden, bias, keeps_sums=False)[0]


def _forward(x: Any, h: Any, c: Any, w_input: Any, w_hidden: Any, bias: Any) -> Any:
    inputs = saved(x=x, h=h, c=c, w_input=w_input, w_hidden=w_hidden, bias=bias)
    state, sums = _step(*inputs, keeps_sums=True)
    return state, (inputs, sums)


def _backward(residuals: Any, cotangents: Any) -> Any:
    (x, h, c, w_input, w_hidden, bias), sums = residuals
    (rows, units), hidden = h.shape, Operand.of(h, "h")
    dsums, dc = hidden.new((rows, 4 * units)), Operand.of(c, "c").new(c.shape)
    tile, by_gate = row_tile(expected(units), 1024), dsums.dense(rows, 4, units)
    grid = hd.cdiv(rows, tile[0]), hd.cdiv(units, tile[1])
    lstm_gradients[grid](sums, c, *cotangents, by_gate.array, dc.array, tile)

    dbias, d = None, dsums.base
    if wanted(bias):
        dbias = Operand.of(bias, "bias").new(bias.shape)
        add_rows(dsums, dbias)
    dx, dh = (matmul(d, w) if wanted(t) else None for t, w in ((x, w_input), (h, w_hidden)))
    dws = (matmul(d.T, t) if wanted(w) else None for t, w in ((x, w_input), (h, w_hidden)))
    return dx, dh, dc.base, *dws, dbias and dbias.base


define_rules(_lstm_cell, _forward, _backward)


def lstm_cell(x: Any, h: Any, c: Any, w_input: Any, w_hidden: Any, bias: Any = None) -> Any:
    """Returns the next `(h, c)`, as `torch.nn.LSTMCell` does, and with its order of gates.

    Args:
        x: `[batch, in]`.
        h: `[batch, hidden]`.
        c: `[batch, hidden]`. It may be of a wider type than the others, and keeps it.
        w_input: `[4 * hidden, in]`.
        w_hidden: `[4 * hidden, hidden]`.
        bias: `[4 * hidden]`: the sum of PyTorch's two.
    """
    return _lstm_cell(x, h, c, w_input, w_hidden, bias)
