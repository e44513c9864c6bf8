"""Rounds a dense weight to the nearest codes."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

import heddle as hd

from .. import _tracing
from .._arrays.array import target_of
from ..ops._operands import Operand, array, row_grid
from ..ops._products.quantized_tiles import STEP, Origin, by_runs, decoded, of_groups
from ..ops._tiles import Tile, View, matrix, row_tile
from ._quantized import Quantized, code_type, group_size

ROWS = 16
# Up to here, no step below overflows float32.
LARGEST = 2.0**126
LARGEST_HALF = 65504.0
SCALE_TYPES = hd.float16, hd.bfloat16, hd.float32, hd.float8_e8m0fnu


def code_range(dtype: hd.DType) -> tuple[float, float]:
    if dtype.kind == "uint":
        return 0, (1 << dtype.bits) - 1
    if dtype.kind == "int":
        return -(1 << dtype.bits - 1), (1 << dtype.bits - 1) - 1
    if dtype is hd.nf4:
        return -1.0, 1.0
    import ml_dtypes

    most = float(ml_dtypes.finfo(dtype.numpy).max)  # type: ignore[no-untyped-call]
    return -most, most


def exponent(x: Tile) -> Tile:
    """The biased exponent of a float32 that is not negative, which is also a code of e8m0."""
    return x.bitcast(hd.int32) >> 23


def power(biased: Tile) -> Tile:
    return hd.maximum(biased, 0).to(hd.uint8).bitcast(hd.float8_e8m0fnu).to(hd.float32)


def rounded_up(x: Tile, dtype: hd.DType) -> Tile:
    """The least value of `dtype` that is not below `x`, so that no weight is clipped."""
    if dtype is hd.float8_e8m0fnu:
        floor = power(exponent(x))
        return hd.where(floor < x, 2 * floor, floor)
    nearest = x.to(dtype)
    if dtype.bits == 16:
        nearest = (nearest.bitcast(hd.int16) + (nearest < x).to(hd.int16)).bitcast(dtype)
    return nearest.to(hd.float32)


def divided(x: Tile, scale: Tile) -> Tile:
    """A group of zeros has the scale 0."""
    return hd.where(scale > 0, x / scale, 0)


def statistics(group: View, count: Tile, center: Tile, n: Tile, shape: tuple[int, int]) -> Any:
    """For each row of `group - center`: its range with 0, its mean and its mean magnitude."""
    low = high = mean = magnitude = hd.zeros(shape, hd.float32)
    for k in range(0, count, shape[1]):
        x = group.load((n, k), shape).to(hd.float32) - center[:, None]
        x = hd.where(k + hd.arange(shape[1]) < count, x, 0)
        low, high = hd.minimum(low, x), hd.maximum(high, x)
        mean, magnitude = mean + x * (1 / count), magnitude + abs(x) * (1 / count)
    return hd.min(low, 1), hd.max(high, 1), hd.sum(mean, 1), hd.sum(magnitude, 1)


@hd.kernel
def measure_groups(
    w: View,
    scales: View,
    zeros: View,
    first_bad: View,
    size: int,
    DTYPE: hd.Const,
    RANGE: hd.Const,
    TILE: hd.Const,
) -> None:
    """Chooses one group's scale and zero point in each of a few rows."""
    g, n, batch = hd.block_id(0), hd.block_id(1) * TILE[0], hd.block_id(2)
    w, (least, most) = matrix(w, batch), RANGE
    count = min(size, w.shape[1] - g * size)
    group = w[:, g * size : g * size + count]
    low, high, mean, magnitude = statistics(group, count, hd.zeros(TILE[0], hd.float32), n, TILE)
    peak = hd.maximum(abs(low), high)
    is_bad = ~(peak <= LARGEST)

    # Floats are densest at zero and one bit has no code for it, so those center on the mean.
    is_centered = zeros is not None and (DTYPE.kind == "float" or DTYPE.bits == 1)
    if is_centered:
        low, high, _, magnitude = statistics(group, count, mean, n, TILE)
        # A constant group too needs a scale, by which to express its zero point.
        peak = hd.maximum(hd.maximum(abs(low), high), abs(mean) / 256)
        magnitude = hd.maximum(magnitude, abs(mean) / 256)

    if DTYPE.bits == 1:
        if is_centered and w.dtype is hd.float16:
            # Both codes should stand for finite values, even once the scale has been rounded up.
            magnitude = hd.minimum(magnitude, hd.maximum(LARGEST_HALF - abs(mean), 1) * 0.99)
        scale = 2 * magnitude
    elif DTYPE.kind == "float":
        scale = peak / most
    elif zeros is not None:
        scale = (high - low) / (most - least)
    else:
        scale = peak / ((most - least) // 2)
    if scales.dtype is hd.float8_e8m0fnu and DTYPE.kind == "float" and DTYPE is not hd.nf4:
        # The MX formats' rule, under which the largest weight may saturate.
        scale = power(exponent(peak) - math.floor(math.log2(most)))
    exact, scale = scale, rounded_up(scale, scales.dtype)
    if w.dtype is hd.float16 and scales.dtype.bits == 16 and zeros is None:
        # Clipping the largest weight a little is better than leaving the largest code unused.
        below = (scale.to(scales.dtype).bitcast(hd.int16) - 1).bitcast(scales.dtype)
        reach = magnitude if DTYPE.bits == 1 else peak
        is_over = (reach * scale > LARGEST_HALF * exact) & (exact < scale) & (scale < math.inf)
        scale = hd.where(is_over, below.to(hd.float32), scale)

    matrix(scales, batch)[:, g].store(n, scale)
    if is_centered:
        matrix(zeros, batch)[:, g].store(n, (least + most) / 2 - divided(mean, scale))
    elif zeros is not None:
        matrix(zeros, batch)[:, g].store(n, least - hd.round(divided(low, scale)))
    # Weights that are not finite come first, and then scales that their type cannot hold.
    flaws = hd.stack([is_bad, ~(scale < math.inf)], 0)
    if hd.any(flaws):
        rows = hd.where(flaws, batch * len(w) + n + hd.arange(TILE[0]), 2**62)
        first_bad.atomic_min(hd.arange(2), hd.min(rows, 1))


def encoded(x: Tile, scales: View, zeros: View, group: Any, at: Origin, dtype: hd.DType) -> Tile:
    """The nearest codes."""
    x = by_runs(divided, x, of_groups(scales, *at, ROWS, group).to(hd.float32))
    if dtype.kind != "float" and dtype.bits > 1:
        x = hd.round(x)
    if zeros is not None:
        x = by_runs(operator.add, x, of_groups(zeros, *at, ROWS, group).to(hd.float32))
    return (hd.round(x) if dtype.bits == 1 else x).to(dtype)


def overflows_half(codes: Tile, groups: tuple[View, View, Any, Origin]) -> Tile:
    """Where codes stand for too much for float16. A GPU may decode in that type, or in float32."""
    scales, zeros, group, at = groups
    fields = scales, zeros, lambda t: of_groups(t, *at, ROWS, group)
    wider = decoded(codes, *fields, hd.float32).to(hd.float16)
    return (abs(wider) == math.inf) | (abs(decoded(codes, *fields, hd.float16)) == math.inf)


@hd.kernel
def encode_tiles(w: View, scales: View, zeros: View, codes: View, GROUP: hd.Const) -> None:
    k, n, batch = hd.block_id(0) * STEP, hd.block_id(1) * ROWS, hd.block_id(2)
    x = matrix(w, batch).load((n, k), (ROWS, STEP)).to(hd.float32)
    groups = matrix(scales, batch), None if zeros is None else matrix(zeros, batch), GROUP, (n, k)
    if w.dtype is hd.float16:
        # A weight whose nearest code overflows moves towards 0, until the next code is nearer.
        # That takes fewer steps than this limit, which is for weights that will be refused.
        steps = 0
        is_over = overflows_half(encoded(x, *groups, codes.dtype), groups)
        while hd.any(is_over) & (steps < 2048):
            x, steps = hd.where(is_over, x * (1 - 2**-10), x), steps + 1
            is_over = overflows_half(encoded(x, *groups, codes.dtype), groups)
    matrix(codes, batch).store((n, k), encoded(x, *groups, codes.dtype))


def scale_type(given: object) -> hd.DType:
    if (dtype := hd.dtype(given)) not in SCALE_TYPES:
        names = ", ".join(map(str, SCALE_TYPES))
        raise hd.LaunchError(f"'scale_dtype' must be one of {names}, not {dtype}")
    return dtype


def _choose_scale_type(given: object, w: Operand, codes: hd.DType) -> hd.DType:
    if given is None:
        return w.dtype if w.dtype.bits == 16 else hd.float32
    dtype = scale_type(given)
    if dtype is hd.float8_e8m0fnu and codes.bits == 1:
        raise hd.LaunchError(f"'scale_dtype' cannot be {dtype} for {codes}: neither holds a zero")
    return dtype


def _middle(dtype: hd.DType, beside: Operand) -> Operand | None:
    """The one zero point of all groups, for a type whose codes are not symmetric around 0."""
    if dtype.bits == 1:
        value: Any = np.float32(sum(code_range(dtype)) / 2)
    elif dtype.kind == "uint":
        value = np.uint8(1 << dtype.bits - 1)
    else:
        return None
    zeros = beside.new((1,) * len(beside.shape), hd.dtype(value.dtype))
    fill[1](zeros.view((), ()).array, value.item())
    return zeros


@hd.kernel
def fill(out: View, value: float) -> None:
    out.store(value)


def _refuse_flaws(first_bad: hd.Array, w: Operand, scales: Operand) -> None:
    causes = (
        f"holds NaN, an infinity or a magnitude above {LARGEST:.1e}",
        f"needs a scale too large for {scales.dtype}; pass scale_dtype=hd.float32",
    )
    for row, cause in zip(first_bad.numpy(), causes, strict=True):
        if row < w.size:
            index = "".join(f"{i}, " for i in np.unravel_index(row, w.shape[:-1] or 1))
            place = f"w[{index}:]" if len(w.shape) > 1 else "it"
            raise hd.LaunchError(f"cannot quantize 'w': {place} {cause}")


def quantize(
    w: Any,
    dtype: object,
    group: int | None = 128,
    zero_point: bool = False,
    *,
    scale_dtype: object = None,
) -> Quantized:
    """Returns `w` rounded to codes of `dtype`, with a scale for each group along its last axis.

    Args:
        w: Finite floats. The result is on its device, and the scales and zeros are its kind of
            array.
        dtype: An integer or a float type of 8 bits or fewer.
        group: The weights that share a scale, or None for a whole row.
        zero_point: Whether each group gets a zero point of its own.
        scale_dtype: float16, bfloat16, float32, or float8_e8m0fnu for the MX formats. The default
            is the dtype of `w` if that has 16 bits, and otherwise float32.
    """
    if _tracing.current.get() is not None:
        raise hd.CompileError("hd.quantize cannot be traced\nquantize the weight outside the graph")
    dense, element = Operand.of_floats(w, "w"), code_type(dtype, "dtype")
    if not isinstance(zero_point, bool | np.bool_):
        raise hd.LaunchError(f"'zero_point' must be True or False, not {zero_point!r}")
    *leading, columns = dense.shape
    size, device = group_size(group, columns), hd.asarray(dense.base).device
    shape = (*leading, hd.cdiv(columns, size))
    scales = dense.new(shape, _choose_scale_type(scale_dtype, dense, element))
    if not zero_point:
        zeros = _middle(element, dense)
    elif element.kind == "float" or element.bits == 1:
        zeros = dense.new(shape, hd.float32)
    else:
        zeros = dense.new(shape, hd.dtype(f"{element.kind}8"))
    codes = hd.empty(dense.shape, element, device, packed=target_of(dense.base))

    def as_matrices(x: Operand | None, shape: tuple[int, ...] = shape) -> Any:
        return array(x and x.broadcast(shape if leading else (1, *shape)))

    x, first_bad = as_matrices(dense, dense.shape), hd.asarray([2**62] * 2, device=device)
    span = min(size, max(columns, 1))
    tile = row_tile(span, 1024)
    measure_groups[shape[-1], *row_grid(x.shape, tile[0])](
        x,
        as_matrices(scales),
        as_matrices(zeros if zero_point else None),
        first_bad,
        span,
        element,
        code_range(element),
        tile,
    )
    encode_tiles[hd.cdiv(columns, STEP), *row_grid(x.shape, ROWS)](
        x,
        as_matrices(scales),
        as_matrices(zeros),
        codes if leading else codes[None],
        size if size < columns else None,
    )
    # This also waits for the codes, which may be on their way on another stream.
    _refuse_flaws(first_bad, dense, scales)
    return Quantized(codes, scales.like(w), zeros and zeros.like(w), size)
