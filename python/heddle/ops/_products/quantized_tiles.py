"""What the kernels on quantized weights share, and the shapes of their tiles."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import heddle as hd

from .._chips import Chip
from .._operands import Operand
from .._tiles import Tile, View, power_of_two, wide

# The columns of a tile of codes. Repacked rows are whole blocks of this many.
STEP = 128
# A tile's first row and column.
Origin = tuple[Tile, Tile]


class Fields(NamedTuple):
    """A quantized weight as a kernel's argument."""

    codes: Any
    scales: Any
    zeros: Any
    channels: Any
    # None if a row is one group, so that rows of all lengths share a kernel.
    group: hd.Const

    @staticmethod
    def of(w: hd.Quantized) -> Fields:
        """The scales and zeros get their full shape, and a vector becomes a row."""
        codes = w.codes if len(w.shape) > 1 else hd.asarray(w.codes)[None]
        groups = (*codes.shape[:-1], hd.cdiv(w.shape[-1], w.group))
        scales, zeros = (
            None if field is None else Operand.of(field, "w").broadcast(groups).array
            for field in (w.scales, w.zeros)
        )
        if getattr(codes, "packed", False):
            codes = codes._whole_blocks()
        return Fields(codes, scales, zeros, w.channels, w.group if groups[-1] > 1 else None)

    def pick(self, matrix: Callable[[View], View]) -> Fields:
        """In a kernel, one of a stack of weights."""
        codes, scales, zeros = [None if t is None else matrix(t) for t in self[:3]]
        return Fields(codes, scales, zeros, self.channels, self.group)


def of_groups(t: View, n: Tile, k: Tile, rows: int, group: int | None) -> Tile:
    """The scales or zeros for a tile of codes: one for each of its equal runs of columns."""
    if group is None:
        return t.load((n, 0), (rows, 1))
    run = math.gcd(group, STEP)
    if run in (group, STEP):
        return t.load((n, k // group), (rows, STEP // run))
    return t.gather((n + hd.arange(rows)[:, None], (k + hd.arange(0, STEP, run)) // group))


def by_runs(operation: Any, w: Tile, values: Tile) -> Tile:
    """Combines each run of `w` with its one of `values`."""
    if values.shape[1] == 1:
        return operation(w, values)
    return operation(w.reshape(*values.shape, -1), values[:, :, None]).reshape(w.shape)


def weights(w: Fields, at: Origin, rows: int, dtype: hd.DType) -> Tile:
    """A tile of the dense weight, `STEP` columns wide."""
    # Any finite fill will do, and the one whose bits are zero costs nothing.
    codes = w.codes.load(at, (rows, STEP), fill=-1.0 if w.codes.dtype is hd.nf4 else 0)
    return decoded(codes, w.scales, w.zeros, lambda t: of_groups(t, *at, rows, w.group), dtype)


def decoded(codes: Tile, scales: View, zeros: View, load: Any, dtype: hd.DType) -> Tile:
    """The weights that a tile of codes stands for. `load` reads its part of the scales or zeros."""
    w = codes.to(dtype)
    if zeros is not None:
        zero = load(zeros)
        is_exact = zero.dtype is dtype or (zero.dtype.bits <= 8 and zero.dtype.kind != "float")
        w = by_runs(operator.sub, w, zero.to(dtype if is_exact else wide(dtype)))
    scale = load(scales)
    scale = scale if scale.dtype is dtype else scale.to(wide(dtype))
    return by_runs(operator.mul, w, scale).to(dtype)


def _columns(channels: View, k: Tile) -> Tile:
    """Those past the last channel are outside any tensor."""
    return hd.where(k + hd.arange(STEP) < len(channels), channels.load(k, STEP).to(hd.int64), -1)


def load_columns(x: View, channels: View, m: Tile, k: Tile, rows: int) -> Tile:
    """The columns of `x` that belong to the codes from `k` on."""
    if channels is None:
        return x.load((m, k), (rows, STEP))
    return x.gather((m + hd.arange(rows)[:, None], _columns(channels, k)))


def store_columns(x: View, channels: View, m: Tile, k: Tile, tile: Tile) -> None:
    if channels is None:
        x.store((m, k), tile)
    else:
        x.scatter((m + hd.arange(len(tile))[:, None], _columns(channels, k)), tile)


class Tiling(NamedTuple):
    """A block's tokens and weight rows, the type that it multiplies in, and its schedule."""

    tokens: int
    rows: int
    dtype: hd.DType
    warps: int | None = None
    stages: int | None = None


def _decoding_tiling(chip: Chip, dtype: hd.DType, tokens: int, w: hd.Quantized) -> Tiling:
    """Reading the weights takes all the time, so many of them must be on their way at once."""
    # A warp with 32 rows spends less on the loop itself, if there are rows for all processors.
    rows = 128 if w.shape[0] >= 32 * chip.processors else 64
    warps, blocks = 4, 2
    if chip.stages < 3:
        return Tiling(tokens, rows, dtype, warps)
    if rows == 128 and tokens > 8 and not chip.multiplies_by_warp:
        # With their loading warps, two blocks would not fit in the registers.
        rows, warps, blocks = 256, 8, 1
    if w.group < 32:
        # So many scales may pass through shared memory too, and the compiler knows what fits then.
        return Tiling(tokens, 64, dtype, 4)
    is_packed = getattr(w.codes, "packed", False)
    bits = power_of_two(w.dtype.bits, 2) if is_packed else 8
    slot = STEP * (rows * bits // 8 + tokens * dtype.itemsize)
    return Tiling(tokens, rows, dtype, warps, min((chip.shared_bytes // blocks - 2048) // slot, 8))


def forward_tiling(chip: Chip | None, dtype: hd.DType, tokens: int, w: hd.Quantized) -> Tiling:
    if chip is None:
        if tokens == 1:
            return Tiling(1, 4, wide(dtype))
        return Tiling(8, 32, wide(dtype)) if tokens <= 16 else Tiling(128, 128, wide(dtype))
    if dtype.bits > 16:
        if tokens == 1:
            return Tiling(1, 16, dtype)
        return Tiling(16 if tokens <= 16 or dtype.bits == 64 else 64, 32, dtype)

    if chip.multiplies_by_warp:
        most = 128 if chip.shared_bytes >= chip.stages * 128 * STEP * 3 else 64
        least = 8 if chip.warp_size == 32 else 16
    else:
        most, least = 256, 8
    bm = min(power_of_two(tokens, least), most)
    if bm <= 32:
        return _decoding_tiling(chip, dtype, bm, w)
    # Each tile of tokens decodes the weights again, so it shrinks only to fill the chip.
    while bm > 64 and hd.cdiv(tokens, bm) * hd.cdiv(w.shape[0], 128) < chip.processors // 2:
        bm //= 2
    # With fewer warps, the sums and the decoded weights together would spill.
    return Tiling(bm, 128, dtype, warps=8 if chip.multiplies_by_warp and bm > 64 else None)


def backward_tiling(chip: Chip | None, dtype: hd.DType, tokens: int) -> Tiling:
    if chip is None:
        return Tiling(8 if tokens <= 16 else 128, 32, wide(dtype))
    if dtype.bits > 16:
        return Tiling(16 if tokens <= 16 else 32, 16, dtype)
    return Tiling(min(power_of_two(tokens, chip.matrix_rows), 128), 64, dtype)
