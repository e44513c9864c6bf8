"""Matrix products."""

from __future__ import annotations

import math
from typing import Any

import heddle as hd

from .._chips import Chip
from .._gradients import cotangent, saved, wanted
from .._operands import Operand, array, broadcast_shapes, flat, merge_leading, require_same_dtype
from .._sums import add_rows, broadcast_axes, sum_like
from .._tiles import View, matrix, wide
from .parts import biased, own_part, partial_sums
from .quantized_linear import (
    quantized_backward,
    quantized_forward,
    quantized_in_graph,
    quantized_linear,
)


@hd.kernel
def matmul_tiles(
    a: View, b: View, bias: View, out: View, BM: hd.Const, BN: hd.Const, BK: hd.Const
) -> None:
    m, n = hd.block_id(0) * BM, hd.block_id(1) * BN
    batch, out, part, steps = own_part(a, out, BK)
    a, b = matrix(a, batch), matrix(b, batch)
    acc = hd.zeros((BM, BN), wide(a.dtype))
    for k in steps:
        acc = hd.dot(a.load((m, k), (BM, BK)), b.load((k, n), (BK, BN)), acc)
    out.store((m, n), biased(acc, bias, n, part))


@hd.kernel
def matmul_row(
    a: View, b: View, bias: View, out: View, BN: hd.Const, BK: hd.Const, K_LAST: hd.Const
) -> None:
    """One row times a matrix, which is read once. Tiles lie as the matrix does in memory."""
    n = hd.block_id(1) * BN
    batch, out, part, steps = own_part(a, out, BK)
    a, b = matrix(a, batch), matrix(b, batch)
    acc = hd.zeros((BN, BK) if K_LAST else (BK, BN), wide(a.dtype))
    for k in steps:
        x = a[0].load(k, BK).to(acc.dtype)
        if K_LAST:
            acc += b.T.load((n, k), (BN, BK)).to(acc.dtype) * x[None, :]
        else:
            acc += b.load((k, n), (BK, BN)).to(acc.dtype) * x[:, None]
    out[0].store(n, biased(hd.sum(acc, axis=1 if K_LAST else 0), bias, n, part))


# Tiles for matrix instructions, and an estimate of their speeds against each other.
_MATRIX_TILES = {(256, 256): 1.15, (128, 256): 1.0, (128, 128): 0.85, (64, 128): 0.55}


def _count_blocks(out: Operand, tiles: tuple[int, int, int]) -> int:
    *batch, rows, columns = out.shape
    return math.prod([hd.cdiv(rows, tiles[0]), hd.cdiv(columns, tiles[1]), *batch])


def _cpu_tiles(out: Operand, k_last: bool) -> tuple[int, int, int]:
    """A few rows stream `b` along its memory. More want large tiles, if the cores all get some."""
    rows = out.shape[-2]
    if rows == 1:
        return (1, 8, 64) if k_last else (1, 512, 4)
    if rows <= 16:
        return (8, 32, 128) if k_last else (8, 512, 16)
    large = (256, 256, 64)
    return large if rows > 128 and _count_blocks(out, large) >= out.processors else (128, 128, 64)


def _gpu_tiles(out: Operand, k_last: bool, chip: Chip, has_vectors: bool) -> tuple[int, int, int]:
    rows, bits = out.shape[-2], out.dtype.bits
    if rows == 1:
        return (1, 4, 512) if k_last else (1, 64, 32)
    if out.dtype.kind != "float" or bits > chip.matrix_bits:
        return (16 if rows <= 16 else 64), 64, 32
    if rows <= chip.matrix_rows and chip.multiplies_by_warp:
        return chip.matrix_rows, 64, 2048 // bits

    # The sums may fill half of the registers. Without a producer, the same warps also load, and
    # single elements take more of the rest than vectors.
    is_cramped = chip.multiplies_by_warp and not has_vectors
    most = min(chip.registers // 2 * 32 // wide(out.dtype).bits, 128 * 256 if is_cramped else 2**16)

    def deepen(bm: int, bn: int) -> tuple[int, int, int]:
        """A step takes 128 bytes along K, or half that where there is no room."""
        fits = chip.stages * (bm + bn) * 128 <= chip.shared_bytes and not is_cramped
        return bm, bn, (128 if fits else 64) * 8 // bits

    def time(tiles: tuple[int, int, int]) -> float:
        waves: int = hd.cdiv(_count_blocks(out, tiles), chip.processors)
        return waves * tiles[0] * tiles[1] / _MATRIX_TILES[tiles[:2]]

    return min((deepen(bm, bn) for bm, bn in _MATRIX_TILES if bm * bn <= most), key=time)


def _launch(a: Operand, b: Operand, bias: Operand | None, out: Operand) -> None:
    """Multiplies matrices that agree on their batch dimensions. `out` views contiguous memory."""
    if all(n == 1 or not step for n, step in zip(b.shape[:-2], b.strides, strict=False)):
        # With one `b` for all, a batch is only more rows.
        a, out = merge_leading([a, out], 1)
        b = b.view(b.shape[-2:], b.strides[-2:]).broadcast(a.shape[:-2] + b.shape[-2:])
    else:
        a, b, out = merge_leading([a, b, out], 2)
    *batch, rows, columns = out.shape
    k_last, chip = abs(b.strides[-2]) < abs(b.strides[-1]), out.chip
    if chip is None:
        (bm, bn, bk), parts = _cpu_tiles(out, k_last), 1
    else:
        tiles = bm, bn, bk = _gpu_tiles(out, k_last, chip, a.has_vectors and b.has_vectors)
        room = chip.processors * (4 if rows == 1 else 1)
        parts = max(min(room // _count_blocks(out, tiles), a.shape[-1] // 512), 1)

    sums = partial_sums(out, parts)
    grid = hd.cdiv(rows, bm), hd.cdiv(columns, bn), math.prod(batch) * parts
    if rows == 1:
        matmul_row[grid](a.array, b.array, array(bias), sums.array, bn, bk, k_last)
    else:
        matmul_tiles[grid](a.array, b.array, array(bias), sums.array, bm, bn, bk)
    if parts > 1:
        add_rows(sums.dense(parts, out.size), out)


def _check_dtypes(a: Operand, b: Operand) -> None:
    require_same_dtype(a, b)
    if a.dtype.kind == "bool":
        raise hd.LaunchError(f"'{a.name}' must hold numbers, not bool")
    if a.dtype.is_narrow:
        raise hd.LaunchError(
            f"'{a.name}' holds {a.dtype}, which is too narrow for the result; "
            "use scaled_matmul, or linear with an hd.Quantized"
        )


def _product(a: Operand, b: Operand, bias: Operand | None = None) -> Operand:
    batch = a.shape[:-2]
    if len(b.shape) > 2:
        try:
            batch = broadcast_shapes(batch, b.shape[:-2])
        except ValueError:
            raise hd.LaunchError(f"the batches of {a} and {b} do not broadcast") from None
    rows, columns = a.shape[-2:-1], b.shape[1:][-1:]
    result = out = a.new(batch + rows + columns)

    # A vector counts as one row on the left, and as one column on the right.
    if not rows:
        a, out = a.with_axis(0), out.with_axis(len(batch))
    if not columns:
        b, out = b.with_axis(1), out.with_axis(len(batch) + 1)
    if out.size:
        a, b = a.broadcast(batch + a.shape[-2:]), b.broadcast(batch + b.shape[-2:])
        if bias is not None:
            bias = bias.broadcast(out.shape[-1:])
        elif out.shape[-1] == 1 < out.shape[-2]:
            a, b, out = b.transposed(), a.transposed(), out.transposed()
        _launch(a, b, bias, out)
    return result


def _factors(a: Any, b: Any) -> tuple[Operand, Operand]:
    left, right = Operand.of(a, "a"), Operand.of(b, "b")
    inner = left.shape[-1], right.shape[-2:][0]
    if inner[0] != inner[1]:
        raise hd.LaunchError(
            f"cannot multiply {left} by {right}: the inner sizes are {inner[0]} and {inner[1]}"
        )
    _check_dtypes(left, right)
    return left, right


def _linear_operands(x: Any, w: Any, bias: Any) -> tuple[Operand, Operand, Operand | None]:
    rows, weights = Operand.of(x, "x"), Operand.of(w, "w")
    if len(weights.shape) > 2 or weights.shape[-1] != rows.shape[-1]:
        raise hd.LaunchError(f"{weights} must be [out, {rows.shape[-1]}] to suit {rows}")
    offsets = None
    if bias is not None:
        offsets = Operand.of(bias, "bias", rank=0).broadcast(weights.shape[:-1])
        if not rows.dtype.kind == offsets.dtype.kind == "float":
            require_same_dtype(rows, offsets)
    _check_dtypes(rows, weights)
    return rows, weights.transposed(), offsets


@hd.custom_vjp
def matmul(a: Any, b: Any) -> Any:
    """Returns the matrix product, as `torch.matmul` does.

    Dimensions before the last two are a batch, and broadcast. A vector is a row on the left and a
    column on the right. Both operands have one dtype, which the result shares.
    """
    return _product(*_factors(a, b)).like(a)


@hd.custom_vjp
def linear(x: Any, w: Any, bias: Any = None) -> Any:
    """Returns `x @ w.T + bias`, for `x` of `[..., in]`, `w` of `[out, in]` and `bias` of `[out]`.

    The bias is added before the sums are rounded to the dtype of `x`. `w` may be an
    `hd.Quantized`, which has no gradient.
    """
    if isinstance(w, hd.Quantized):
        return quantized_linear(x, w, bias)
    return _product(*_linear_operands(x, w, bias)).like(x)


def _contract(left: Any, right: Any, shape: tuple[int, ...]) -> Any:
    """`left @ right` summed down to `shape`. The batch axes that go become more of K."""
    batch = broadcast_shapes(left.shape[:-2], right.shape[:-2])
    summed, kept = broadcast_axes(batch, tuple(shape[:-2]))
    depth = math.prod(batch[i] for i in summed) * left.shape[-1]

    def fold(x: Any) -> Any:
        x = x.expand(*batch, -1, -1).permute(*kept, *summed, -2, -1)
        return x.reshape(*x.shape[: len(kept)], depth, x.shape[-1])

    return matmul(fold(left.mT).mT, fold(right)).view(shape)


def _matmul_forward(a: Any, b: Any) -> Any:
    inputs = saved(a=a, b=b)
    return matmul(a, b), inputs


def _matmul_backward(inputs: Any, dout: Any) -> Any:
    left, right = a, b = inputs
    if b.ndim == 1:
        right, dout = b[:, None], dout[..., None]
    if a.ndim == 1:
        left, dout = a[None], dout[..., None, :]
    dout = cotangent(dout).base
    return (
        _contract(dout, right.mT, left.shape).view(a.shape) if wanted(a) else None,
        _contract(left.mT, dout, right.shape).view(b.shape) if wanted(b) else None,
    )


def _linear_forward(x: Any, w: Any, bias: Any) -> Any:
    is_dense = not isinstance(w, hd.Quantized)
    inputs = saved(x=x, w=w, bias=bias) if is_dense else quantized_forward(x, w, bias)
    return linear(x, w, bias), inputs


def _linear_backward(inputs: Any, dout: Any) -> Any:
    if isinstance(inputs[1], hd.Quantized):
        return quantized_backward(inputs, dout)
    x, w, bias = inputs
    rows, weights = flat(Operand.of(x, "x")), flat(Operand.of(w, "w"))
    g = cotangent(dout.reshape(rows.shape[0], weights.shape[0])).base
    return (
        matmul(g, weights).view(x.shape) if wanted(x) else None,
        matmul(g.mT, rows).view(w.shape) if wanted(w) else None,
        sum_like(g, bias) if wanted(bias) else None,
    )


def _matmul_in_graph(a: Any, b: Any) -> Any:
    _factors(a, b)
    return (a @ b).to(a.dtype)


def _linear_in_graph(x: Any, w: Any, bias: Any = None) -> Any:
    if isinstance(w, hd.Quantized):
        return quantized_in_graph(x, w, bias)
    _linear_operands(x, w, bias)
    sums = x @ w.T
    return (sums if bias is None else sums + bias.to(sums.dtype)).to(x.dtype)


matmul.defvjp(_matmul_forward, _matmul_backward)
linear.defvjp(_linear_forward, _linear_backward)
matmul._in_graph, linear._in_graph = _matmul_in_graph, _linear_in_graph
