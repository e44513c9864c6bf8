"""Copies tokens to the rows of their choices, and adds those rows up again.

The products could gather their rows themselves, but only element by element, and not ahead of time.
"""

from __future__ import annotations

from typing import Any

import heddle as hd

from .._operands import Operand, expected, flat, new_rows
from .._tiles import Tile, View, row_tile, wide


@hd.kernel
def dispatch_rows(x: View, rows: View, k: Tile, out: View, WIDTH: hd.Const) -> None:
    """A token is read once, and written to the row of each of its choices."""
    n, token = hd.block_id(0) * WIDTH, hd.block_id(1)
    values = x[token].load(n, WIDTH)
    for j in range(k):
        out[rows[token * k + j].load()].store(n, values)


@hd.kernel
def combine_rows(y: View, rows: View, k: Tile, weights: View, out: View, WIDTH: hd.Const) -> None:
    n, token = hd.block_id(0) * WIDTH, hd.block_id(1)
    total = hd.zeros(WIDTH, wide(y.dtype))
    for j in range(k):
        row = rows[token * k + j].load()
        term = y[row].load(n, WIDTH).to(total.dtype)
        if weights is not None:
            term *= weights[token, j].load(mask=row >= 0).to(total.dtype)
        total += term
    out[token].store(n, total)


def _by_token(tokens: int, columns: int) -> tuple[tuple[int, int], int]:
    width = row_tile(expected(columns), 2048)[1]
    return (hd.cdiv(columns, width), tokens), width


def dispatch(x: Operand, rows: Any, k: int, count: int) -> Any:
    """A matrix of `count` rows, of which `rows[i]` is token `i // k`. The others are not set."""
    tokens, out = flat(x), x.new((count, x.shape[-1])).base
    grid, width = _by_token(*tokens.shape)
    dispatch_rows[grid](tokens, rows, k, out, width)
    return out


def combine(y: Any, rows: Any, k: int, weights: Any, like: Operand) -> Operand:
    """The transpose of `dispatch`, with weights or without."""
    out, tokens = new_rows(like, y.shape[1])
    grid, width = _by_token(*tokens.shape)
    combine_rows[grid](y, rows, k, weights, tokens, width)
    return out
