"""Expands a quantized weight."""

from __future__ import annotations

from typing import Any

import heddle as hd

from ..ops._operands import Operand, row_grid
from ..ops._products.quantized_tiles import STEP, Fields, store_columns, weights
from ..ops._tiles import View, matrix, wide

ROWS = 16


@hd.kernel
def decode_tiles(w: Fields, out: View) -> None:
    k, n, batch = hd.block_id(0) * STEP, hd.block_id(1) * ROWS, hd.block_id(2)
    tile = weights(w.pick(lambda t: matrix(t, batch)), (n, k), ROWS, wide(out.dtype))
    store_columns(matrix(out, batch), w.channels, n, k, tile)


def dequantize(w: hd.Quantized, dtype: object) -> Any:
    element = hd.dtype(dtype)
    if element.kind != "float" or element.is_narrow:
        raise hd.LaunchError(f"'dtype' must be a float type of 16 bits or more, not {element}")
    result = Operand.of(w.scales, "scales").new(w.shape, element)
    out = result if len(w.shape) > 1 else result.with_axis(0)
    decode_tiles[hd.cdiv(w.shape[-1], STEP), *row_grid(out.shape, ROWS)](Fields.of(w), out.array)
    return result.like(w.scales)
