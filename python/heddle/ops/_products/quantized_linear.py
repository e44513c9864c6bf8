"""Products with a quantized weight, which is decoded a tile at a time."""

from __future__ import annotations

import math
from typing import Any

import heddle as hd

from ... import _tracing
from .._chips import Chip
from .._gradients import cotangent, saved, wanted, watched
from .._operands import Operand, Shape, array, expected, flat, merge_leading, require_shape
from .._sums import add_rows, sum_like
from .._tiles import View, matrix, scheduled, wide
from .parts import biased, own_part, partial_sums
from .quantized_tiles import (
    STEP,
    Fields,
    Tiling,
    backward_tiling,
    forward_tiling,
    load_columns,
    store_columns,
    weights,
)


@hd.kernel
def quantized_tiles(
    codes: View,
    scales: View,
    zeros: View,
    channels: View,
    GROUP: hd.Const,
    x: View,
    bias: View,
    out: View,
    BM: hd.Const,
    BN: hd.Const,
    DTYPE: hd.Const,
) -> None:
    m, n = hd.block_id(0) * BM, hd.block_id(1) * BN
    batch, out, part, steps = own_part(x, out, STEP)
    x = matrix(x, batch)

    # One token without a matrix instruction keeps a sum for each column until the end.
    acc = hd.zeros((BN, STEP) if BM == 1 else (BM, BN), wide(DTYPE))
    for k in steps:
        w = weights(Fields(codes, scales, zeros, channels, GROUP), (n, k), BN, DTYPE)
        a = load_columns(x, channels, m, k, BM).to(DTYPE)
        acc = acc + w * a if BM == 1 else hd.dot(a, w.T, acc)
    if BM == 1:
        acc = hd.sum(acc, axis=1)[None, :]
    out.store((m, n), biased(acc, bias, n, part))


@hd.kernel
def quantized_input_gradient(
    w: Fields, dout: View, dx: View, BM: hd.Const, BN: hd.Const, DTYPE: hd.Const
) -> None:
    m, k = hd.block_id(0) * BM, hd.block_id(1) * STEP
    acc = hd.zeros((BM, STEP), wide(DTYPE))
    for n in range(0, dout.shape[1], BN):
        right = weights(w, (n, k), BN, DTYPE)
        acc = hd.dot(dout.load((m, n), (BM, BN)).to(DTYPE), right, acc)
    store_columns(dx, w.channels, m, k, acc)


@hd.kernel
def permute_columns(x: View, channels: View, out: View, BM: hd.Const) -> None:
    m, k, batch = hd.block_id(0) * BM, hd.block_id(1) * STEP, hd.block_id(2)
    matrix(out, batch).store((m, k), load_columns(matrix(x, batch), channels, m, k, BM))


def parts_of_depth(
    chip: Chip | None, tiling: Tiling, shape: Shape, depth: int, dtype: hd.DType, spare: int
) -> int:
    """Into how many parts K is split, if their sums may take `spare` bytes."""
    if not chip or not spare or 0 in shape:
        return 1
    *batch, tokens, rows = shape
    blocks = hd.cdiv(tokens, tiling.tokens) * hd.cdiv(rows, tiling.rows) * math.prod(batch)
    room = chip.processors * (2 if tiling.warps == 4 else 1)
    fitting = spare // (math.prod(shape) * wide(dtype).itemsize)
    return max(min(room // blocks, depth // 512, fitting), 1)


def _multiply(
    x: Operand, w: Fields, bias: Operand | None, out: Operand, tiling: Tiling, spare: int
) -> None:
    """`out` views contiguous memory. Its partial sums may take `spare` bytes."""
    *batch, tokens, rows = out.shape
    grid = hd.cdiv(tokens, tiling.tokens), hd.cdiv(rows, tiling.rows), math.prod(batch)
    parts = parts_of_depth(out.chip, tiling, out.shape, x.shape[-1], out.dtype, spare)
    sums = partial_sums(out, parts)
    scheduled(quantized_tiles, tiling.warps, tiling.stages)[*grid[:2], grid[2] * parts](
        *w, x.array, array(bias), sums.array, *tiling[:3]
    )
    if parts > 1:
        add_rows(sums.dense(parts, out.size), out)


def _some_rows(x: Operand, start: int, count: int) -> Operand:
    return Operand.of(x.array[..., start : start + count, :], x.name)


def _launch(x: Operand, w: hd.Quantized, bias: Operand | None, out: Operand) -> None:
    x, out = merge_leading([x, out], 1)
    *batch, tokens, depth = x.shape
    fields, tiling = Fields.of(w), forward_tiling(x.chip, x.dtype, tokens, w)
    # Each of two buffers may take a 24th of what the weight would in 16 bits.
    spare = math.prod(w.shape) // 12
    span = spare // max(depth * x.dtype.itemsize, 1)
    if w.channels is None or batch or span < min(tokens, tiling.tokens):
        _multiply(x, fields, bias, out, tiling, spare)
        return

    # Every tile of rows would gather `x` anew, so it is put in the codes' order first.
    span = tokens if span >= tokens else span - span % tiling.tokens
    buffer = x.new((span, depth))
    for start in range(0, tokens, span):
        some, ordered = _some_rows(x, start, span), _some_rows(buffer, 0, tokens - start)
        grid = hd.cdiv(some.shape[0], 8), hd.cdiv(depth, STEP)
        permute_columns[grid](some.array, w.channels, ordered.array, 8)
        results = _some_rows(out, start, span)
        _multiply(ordered, fields._replace(channels=None), bias, results, tiling, spare)


def _operands(x: Any, w: hd.Quantized, bias: Any) -> tuple[Operand, Operand | None]:
    rows = Operand.of_floats(x, "x")
    require_shape(w, ("out", rows.shape[-1]), rows, name="w")
    offsets = None
    if bias is not None:
        offsets = Operand.of_floats(bias, "bias", rank=0).broadcast(w.shape[:1])
    return rows, offsets


def quantized_linear(x: Any, w: hd.Quantized, bias: Any) -> Any:
    rows, offsets = _operands(x, w, bias)
    result = out = rows.new(rows.shape[:-1] + w.shape[:1])
    if len(rows.shape) == 1:
        rows, out = rows.with_axis(0), out.with_axis(0)
    if out.size:
        _launch(rows, w, offsets, out)
    return result.like(x)


def quantized_forward(x: Any, w: hd.Quantized, bias: Any) -> Any:
    """The residuals. `x` itself is not needed, but autograd should watch the weight's tensors."""
    x, bias = saved(x=x, bias=bias)
    return x.shape if wanted(x) else None, w, bias, watched(w)


def _input_gradient(g: Any, w: hd.Quantized) -> Any:
    gradient = Operand.of(g, "gradient")
    tokens = gradient.shape[0]
    out = gradient.new((tokens, w.shape[1]))
    tiling = backward_tiling(out.chip, out.dtype, expected(tokens))
    grid = hd.cdiv(tokens, tiling.tokens), hd.cdiv(w.shape[1], STEP)
    quantized_input_gradient[grid](Fields.of(w), g, out.array, *tiling[:3])
    return out.base


def quantized_backward(residuals: Any, dout: Any) -> Any:
    shape, w, bias, _ = residuals
    g = cotangent(flat(Operand.of(dout, "gradient"))).base
    dx = None if shape is None else _input_gradient(g, w).view(shape)
    return dx, None, sum_like(g, bias) if wanted(bias) else None


@hd.custom_vjp(nondiff_argnums=(1,))
def _traced_product(x: Any, w: hd.Quantized, bias: Any) -> Any:
    """Of a matrix, and a bias for each row of `w`."""
    rows, offsets = _operands(x, w, bias)
    tokens = rows.shape[0]
    out = rows.new((tokens, w.shape[0]))
    # How K is split depends on the count of tokens, so it is not while that may change.
    is_fixed = isinstance(tokens, int)
    if not is_fixed or out.size:
        tiling = forward_tiling(rows.chip, rows.dtype, expected(tokens, 2), w)
        _multiply(rows, Fields.of(w), offsets, out, tiling, math.prod(w.shape) // 12 * is_fixed)
    return out.base


_traced_product.defvjp(
    lambda x, w, bias: (_traced_product(x, w, bias), None),
    lambda w, _, g: (_input_gradient(g, w), hd.sum(g, 0)),
)


def quantized_in_graph(x: Any, w: hd.Quantized, bias: Any) -> Any:
    from ..._graph.arrays.local import has_ranks
    from .quantized_on_ranks import product_on_ranks

    offsets, trace = _operands(x, w, bias)[1], _tracing.current.get()
    *leading, depth = x.shape
    multiply = product_on_ranks if trace and has_ranks(trace.builder) else _traced_product
    product = multiply(x.reshape(math.prod(leading), depth), w, array(offsets))
    return product.reshape(*leading, w.shape[0])
