"""The tiles of attention's kernels, by the head sizes and the chip."""

from __future__ import annotations

from typing import NamedTuple

import heddle as hd

from .._chips import Chip
from .._tiles import power_of_two

# Up to this head size, a block has room for the sums of all three 16-bit gradients.
MAX_FUSED_SIZE = 128


class Outline(NamedTuple):
    """All that the tiles depend on."""

    queries: int
    # Those of the queries' and the values' heads.
    sizes: tuple[int, int]
    dtype: hd.DType
    chip: Chip | None
    # Whether there are `lengths`.
    ragged: bool
    # The registers that a score takes: 1, 2 with a mask or a bias, and 4 with dropout.
    score_cost: int

    @property
    def tile_sizes(self) -> tuple[int, int]:
        return power_of_two(self.sizes[0], 16), power_of_two(self.sizes[1], 16)

    @property
    def is_even(self) -> bool:
        """Whether rows are whole vectors of 16 bytes."""
        return all(size * self.dtype.bits % 128 == 0 for size in self.sizes)


class Tiling(NamedTuple):
    # The rows that a block keeps, of queries or of keys, and those of the others in each step.
    kept: int
    step: int
    # If None, the compiler chooses.
    warps: int | None = None


Table = dict[int, dict[int, tuple[int, int, int]]]

# Where a warp multiplies alone, its registers hold its rows' sums, their scores and a factor. These
# are large tilings that leave room for all that: by the warp's size, then by a row's bytes.
_FORWARD: Table = {
    32: {128: (128, 64, 4), 256: (128, 64, 8), 512: (128, 16, 8), 1024: (32, 16, 8)},
    64: {128: (128, 64, 4), 256: (256, 64, 8), 512: (128, 32, 8), 1024: (64, 16, 8)},
}
_BACKWARD: Table = {
    32: {128: (128, 32, 8), 256: (64, 32, 8), 512: (64, 32, 8), 1024: (32, 16, 8)},
    64: {128: (128, 64, 8), 256: (128, 32, 8), 512: (64, 32, 8), 1024: (32, 16, 8)},
}
_SMALLEST = 16, 16, 8


def _by_warps(x: Outline, chip: Chip) -> bool:
    return chip.multiplies_by_warp and x.dtype.bits <= chip.matrix_bits


def _is_tight(x: Outline, chip: Chip) -> bool:
    """Bounds that vary take a few more registers. So does ptxas for the smaller NVIDIA chips."""
    return x.ragged or (chip.warp_size == 32 and chip.shared_bytes < 128 * 1024)


def _look_up(table: Table, x: Outline, chip: Chip) -> Tiling:
    row_bytes = max(x.tile_sizes) * x.dtype.bits // 8
    # A row that is loaded element by element takes twice the registers.
    weight = max(row_bytes if x.is_even else 2 * row_bytes, 128)
    kept, step, warps = table[chip.warp_size].get(weight, _SMALLEST)
    # Both factors of the scores pass through shared memory.
    while kept > chip.matrix_rows and (kept + step) * row_bytes > chip.shared_bytes:
        kept //= 2
    return Tiling(kept, step, warps)


def _warpgroup_rows(x: Outline) -> int:
    """Rows that TMA cannot copy take the registers that a second warpgroup would need."""
    return 128 if x.is_even else 64


def _forward(x: Outline) -> Tiling:
    queries, chip = x.queries, x.chip
    if chip is None:
        return Tiling(1 if queries == 1 else 8 if queries <= 8 else 64, 64)
    if _by_warps(x, chip):
        tiling = _look_up(_FORWARD, x, chip)
        # Short sequences would leave rows empty, or blocks too few.
        rows = 16 if queries <= 16 else 64 if queries <= 64 else 128 if queries < 1024 else 256
        if rows < tiling.kept:
            return tiling._replace(kept=rows)
        return tiling._replace(warps=8) if _is_tight(x, chip) else tiling
    # A block of keys or values stays within 32 KB.
    most = 32768 * 8 // (max(x.tile_sizes) * x.dtype.bits)
    if x.dtype.bits == 16:
        # A warpgroup takes 64 rows at a time. Copying edge tiles leaves it fewer registers.
        rows = _warpgroup_rows(x) if queries > 64 and most >= 64 else 64
        return Tiling(rows, 32 if x.ragged and (rows, most) == (128, 64) else min(most, 128))
    return Tiling(1 if queries == 1 else min(most, 32), min(most, 64))


def _backward_by_warps(x: Outline, chip: Chip) -> Tiling:
    size = max(x.tile_sizes)
    kept, step, warps = tiling = _look_up(_BACKWARD, x, chip)
    if x.dtype.bits > 16 or size > MAX_FUSED_SIZE:
        return tiling
    # The sums of three gradients leave a narrow warp no registers for further checks.
    if size == MAX_FUSED_SIZE and chip.warp_size == 32 and (_is_tight(x, chip) or not x.is_even):
        return Tiling(64 if x.is_even else 32, 16, warps)
    # Shared memory holds the keys, the scores, and a step's two tiles in both orders.
    if 2 * ((kept + 4 * step) * size + kept * step) > chip.shared_bytes:
        return Tiling(kept // 2, step, 4)
    return tiling


def _backward(x: Outline) -> Tiling:
    size, chip = max(x.tile_sizes), x.chip
    if chip is None:
        return Tiling(64, 64)
    if _by_warps(x, chip):
        return _backward_by_warps(x, chip)
    if x.dtype.bits == 16:
        if size > 256:
            return Tiling(64, 16)
        return Tiling(_warpgroup_rows(x), 32 if size == 256 or (x.ragged and size == 128) else 64)
    rows = min(32, 16384 * 8 // (size * x.dtype.bits))
    return Tiling(rows, rows)


def _with_room(tiling: Tiling, x: Outline) -> Tiling:
    """Shortens the step so that the scores take no more registers than plain ones."""
    if x.chip is None or x.score_cost == 1:
        return tiling
    return tiling._replace(step=max(tiling.step // x.score_cost, min(tiling.step, 16)))


def forward_tiling(x: Outline) -> Tiling:
    return _with_room(_forward(x), x)


def backward_tiling(x: Outline) -> Tiling:
    return _with_room(_backward(x), x)
