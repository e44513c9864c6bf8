"""Products of narrow matrices, with a scale for each tensor, row or block."""

from __future__ import annotations

import functools
import math
import numbers
import operator
from typing import Any, NamedTuple, NoReturn

import heddle as hd

from ... import _tracing
from ..._frameworks import is_torch
from .._chips import Chip
from .._operands import Operand, Shape, array, expected, finite_number
from .._sums import add_rows
from .._tiles import Tile, View, power_of_two, scheduled
from .parts import biased, own_part

# The rows and the stretch of K that share a scale. Both are powers of two.
Block = tuple[int, int]
WHOLE = 1 << 62
# No sum of this many products of bytes overflows an int32.
INTEGER_DEPTH = 1 << 15


class Scaling(NamedTuple):
    """All that the bare sums lack. `first` and `second` are numbers of about the same size."""

    a_scales: View
    b_scales: View
    first: float
    second: float
    blocks: hd.Const


def scales_at(scales: View, BLOCK: Block, first: Tile, ROWS: int, k: Tile) -> Tile:
    """The scales at `k` of `ROWS` rows, or one if they share it."""
    if BLOCK[0] >= ROWS:
        return scales.load((first // BLOCK[0], k // BLOCK[1]), (1, 1)).to(hd.float32)
    if BLOCK[0] == 1:
        return scales.load((first, k // BLOCK[1]), (ROWS, 1)).to(hd.float32)
    rows = (first + hd.arange(ROWS)[:, None]) // BLOCK[0]
    return scales.gather((rows, k // BLOCK[1])).to(hd.float32)


def scale_tiles(scaling: Scaling, at: Any, TILE: Any, MOVING: bool | None) -> list[Tile]:
    """The scales that change along K, or those that do not, or with None all. They broadcast."""
    tiles = []
    for i in hd.unroll(2):
        scales, block = scaling[i], scaling.blocks[i]
        if scales is not None and MOVING in (None, block[1] < WHOLE):
            column = scales_at(scales, block, at[i], TILE[i], at[2])
            tiles.append(column.T if i else column)
    return tiles


def halves(scale: Tile) -> tuple[Tile, Tile]:
    """A power of two near the square root of a float32, and what is left of it."""
    biased_root = ((scale.bitcast(hd.int32) >> 23 & 255) + 127) >> 1
    root, inverse = (biased_root << 23), (254 - biased_root) << 23
    return root.bitcast(hd.float32), scale * inverse.bitcast(hd.float32)


def scaled(sums: Tile, scales: list[Tile], scaling: Scaling) -> Tile:
    """`sums` times the scales and numbers, which overflows or vanishes only if the result must.

    Neither the scales' product nor the sums times one scale need be in range. So there are two
    factors, and each has half of every exponent.
    """
    first, second = scaling.first, scaling.second
    for scale in scales:
        root, rest = halves(scale)
        first, second = second * root, first * rest
    return sums.to(hd.float32) * first * second


@hd.kernel
def scaled_tiles(a: View, b: View, scaling: Scaling, bias: View, out: View, TILE: hd.Const) -> None:
    """`b` and its scales are [N, K]. An `out` of integers gets the bare sums."""
    BM, BN, BK = TILE
    m, n, scales = hd.block_id(0) * BM, hd.block_id(1) * BN, scaling[:2]
    _, out, part, steps = own_part(a, out, BK)
    is_stepwise = min(block[1] for block in scaling.blocks) < WHOLE
    # The exponents of MX formats span all of float32's, so each step must apply every scale.
    is_wide = is_stepwise and any(s is not None and s.dtype is hd.float8_e8m0fnu for s in scales)
    acc = hd.zeros((BM, BN), hd.float32 if is_stepwise or a.dtype.kind == "float" else hd.int32)
    for k in steps:
        x, y = a.load((m, k), (BM, BK)), b.T.load((k, n), (BK, BN))
        if min(a.dtype.bits, b.dtype.bits) < 8:
            x, y = x.to(hd.bfloat16), y.to(hd.bfloat16)
        if is_wide:
            every = scale_tiles(scaling, (m, n, k), TILE, MOVING=None)
            acc += scaled(hd.dot(x, y), every, scaling)
        elif is_stepwise:
            moving = scale_tiles(scaling, (m, n, k), TILE, MOVING=True)
            acc += hd.dot(x, y).to(hd.float32) * functools.reduce(operator.mul, moving)
        else:
            acc = hd.dot(x, y, acc)
    # The sums of the largest tile leave registers for only a quarter of its scales.
    width = BN // 4 if BM * BN >= 256 * 256 else BN
    for i in hd.unroll(BN // width):
        sums, column = acc[:, i * width : (i + 1) * width], n + i * width
        if out.dtype is not hd.int32:
            if not is_wide:
                fixed = scale_tiles(scaling, (m, column, 0), (BM, width), MOVING=False)
                sums = scaled(sums, fixed, scaling)
            sums = biased(sums, bias, column, part)
        out.store((m, column), sums)


@hd.kernel
def add_integer_parts(parts: View, scaling: Scaling, bias: View, out: View, TILE: hd.Const) -> None:
    """Adds the bare sums of the parts of K exactly, and only then scales them."""
    m, n = hd.block_id(0) * TILE[0], hd.block_id(1) * TILE[1]
    sums = hd.zeros(TILE, hd.int64)
    for part in range(len(parts)):
        sums += parts[part].load((m, n), TILE).to(hd.int64)
    fixed = scale_tiles(scaling, (m, n, 0), TILE, MOVING=False)
    out.store((m, n), biased(scaled(sums, fixed, scaling), bias, n, 0))


@hd.kernel
def restate(x: View, scales: View, out: View, BLOCK: hd.Const, BK: hd.Const) -> None:
    """Copies `x`, times its scales if there are any. Those are the same for `BK` columns."""
    m, k = hd.block_id(0) * 128, hd.block_id(1) * BK
    tile = x.load((m, k), (128, BK))
    if scales is not None:
        tile = tile.to(hd.float32) * scales_at(scales, BLOCK, m, 128, k)
    out.store((m, k), tile)


def _take_codes(x: Any, name: str) -> tuple[Operand, hd.Array | None]:
    """A packed array has no strides, so it comes along with an operand that only describes it."""
    is_paired = is_torch(x) and str(x.dtype).endswith("_x2")
    if not (is_paired or getattr(x, "packed", False)):
        return Operand.of(x, name), None
    try:
        packed = hd.asarray(x) if is_paired else x
    except hd.Error as error:
        raise hd.LaunchError(f"'{name}' cannot be used: {error}") from None
    return Operand(name, x, packed.dtype, packed.shape, (0, 1)[-packed.ndim :]), packed


class Factor:
    """One matrix as [rows, K], with its scales likewise."""

    def __init__(self, x: Any, scales: Any, name: str) -> None:
        codes, self.packed = _take_codes(x, name)
        if len(codes.shape) != 2:
            raise hd.LaunchError(f"{codes} must be a matrix")
        is_byte = codes.dtype in (hd.int8, hd.uint8)
        is_float = codes.dtype.kind == "float" and codes.dtype.bits <= 8
        if not (is_byte or is_float) or codes.dtype in (hd.nf4, hd.float8_e8m0fnu):
            raise hd.LaunchError(
                f"'{name}' must hold int8, uint8 or signed floats of 4 to 8 bits, not {codes.dtype}"
            )
        self.given = codes
        self.codes = codes.transposed() if name == "b" else codes
        if name == "b" and self.packed is not None:
            self.packed = self.packed.T
        self.scales: Operand | None = None
        self.block: Block = (WHOLE, WHOLE)
        self.number = 1.0
        if isinstance(scales, numbers.Real):
            self.number = finite_number(scales, f"{name}_scales")
        elif scales is not None:
            self._take_scales(Operand.of(scales, f"{name}_scales", rank=0))

    def _take_scales(self, given: Operand) -> None:
        if given.dtype.kind != "float":
            raise hd.LaunchError(f"'{given.name}' must hold floats, not {given.dtype}")
        if len(given.shape) > 2:
            raise hd.LaunchError(f"{given} must have at most 2 dimensions")
        if len(given.shape) == 2:
            scales = given.transposed() if self.given.name == "b" else given
        else:
            scales = given.with_axis(1) if given.shape else given.view((1, 1), (0, 0))
        rows, depth = map(_find_block, self.codes.shape, scales.shape)
        if not rows or not depth:
            raise hd.LaunchError(
                f"{given} does not suit {self.given}: along each axis there must be one scale, or "
                "one for each block whose size is a power of two"
            )
        if depth < 16:
            raise hd.LaunchError(
                f"{given} gives {self.given} blocks of {depth} along K; they need at least 16"
            )
        self.scales, self.block = scales, (rows, depth)

    @property
    def array(self) -> Any:
        return self.codes.array if self.packed is None else self.packed

    @property
    def has_exact_scales(self) -> bool:
        """Whether bfloat16 holds each element times its scale."""
        return self.scales is None or self.scales.dtype is hd.float8_e8m0fnu

    def restate(self, out: Operand, dtype: hd.DType, *, scaled: bool = False) -> None:
        """Makes the codes a copy that is contiguous along K, in rows of whole vectors."""
        rows, depth = self.codes.shape
        pitch = hd.cdiv(depth, 16) * 16
        copy = out.new((rows, pitch), dtype)
        scales = self.scales if scaled else None
        step = min(self.block[1], 64)
        restate[hd.cdiv(rows, 128), hd.cdiv(pitch, step)](
            self.array, array(scales), copy.array, self.block, step
        )
        self.codes, self.packed = copy.view((rows, depth), (pitch, 1)), None
        if scaled:
            self.scales, self.block = None, (WHOLE, WHOLE)


def _find_block(extent: int, count: int) -> int | None:
    """The size of the blocks, if `extent` has `count` of some power of two. Only one can."""
    if count == 1 or count == extent == 0:
        return WHOLE
    size = power_of_two(hd.cdiv(extent, max(count, 1)), 1)
    return size if hd.cdiv(extent, size) == count else None


def _is_native(a: Factor, b: Factor, chip: Chip | None) -> bool:
    """Whether the codes are multiplied as they are. The CPU decodes as it packs its operands."""
    names = {a.codes.dtype.name, b.codes.dtype.name}
    return chip is None or names <= {"bfloat16", *chip.matrix_bytes}


def _prepare(a: Factor, b: Factor, out: Operand) -> None:
    """Copies the matrices that a dot would be slow on. No value changes."""
    is_fine = min(a.block[1], b.block[1]) < 128 and a.has_exact_scales and b.has_exact_scales
    widens = is_fine or not _is_native(a, b, out.chip)
    for each in (a, b):
        if widens:
            each.restate(out, hd.bfloat16, scaled=is_fine)
        elif out.chip and (each.codes.strides[1] != 1 or expected(each.codes.strides[0]) % 16):
            each.restate(out, each.codes.dtype)


def _choose_tile(
    chip: Chip | None, rows: int, columns: int, bits: int, is_cramped: bool
) -> tuple[int, int, int]:
    if chip is None:
        return (8, 32, 128) if rows <= 16 else (128, 128, 128)
    if rows <= chip.matrix_rows:
        return chip.matrix_rows, 64, 1024 // bits
    most = chip.registers // (4 if is_cramped else 2)
    bm, bn = next(
        (
            (bm, bn)
            for bm, bn in [(256, 256), (128, 256), (128, 128)]
            if bm * bn <= most and hd.cdiv(rows, bm) * hd.cdiv(columns, bn) >= chip.processors
        ),
        (128, 128) if rows > 64 else (64, 128),
    )
    fits = chip.stages * (bm + bn) * 128 <= chip.shared_bytes
    return bm, bn, (1024 if fits else 512) // bits


def _launch(a: Factor, b: Factor, bias: Operand | None, out: Operand, sizes: Shape) -> None:
    """The tiles suit the M, N and K of `sizes`. The operands may be a rank's parts of those."""
    (rows, columns, depth), chip = sizes, out.chip
    # A copy takes one pass, and pays if many blocks then read it.
    if min(rows, columns) >= 512 and depth:
        _prepare(a, b, out)

    group = min(a.block[1], b.block[1])
    is_stepwise = group < WHOLE
    is_exact = a.codes.dtype.kind != "float" and not is_stepwise
    is_native = _is_native(a, b, chip)
    # A step's own sums take registers, and so does decoding.
    bits = a.codes.dtype.bits if is_native else 16
    bm, bn, bk = _choose_tile(chip, rows, columns, bits, is_stepwise or not is_native)
    tiles = hd.cdiv(rows, bm) * hd.cdiv(columns, bn)
    parts = max(min(chip.processors // tiles, depth // 1024), 1) if chip else 1
    if is_exact:
        parts = max(parts, hd.cdiv(depth, INTEGER_DEPTH))
    sums, (rows, columns) = out, out.shape
    grid = hd.cdiv(rows, bm), hd.cdiv(columns, bn)
    if parts > 1:
        sums = out.new((parts, rows, columns), hd.int32 if is_exact else hd.float32)
    # The numbers' product, as two factors of about the same size.
    root = 2.0 ** (math.frexp(a.number * b.number)[1] // 2)
    rest, blocks = a.number * b.number / root, (a.block, b.block)
    terms = Scaling(array(a.scales), array(b.scales), root, rest, blocks), array(bias)
    scheduled(scaled_tiles, 8 if chip and is_stepwise and bm >= 128 else None)[*grid, parts](
        a.array, b.array, *terms, sums.array, (bm, bn, min(bk, group))
    )
    if parts > 1 and is_exact:
        grid = hd.cdiv(rows, 8), hd.cdiv(columns, 128)
        add_integer_parts[grid](sums.array, *terms, out.array, (8, 128))
    elif parts > 1:
        add_rows(sums.dense(parts, out.size), out)


@hd.custom_vjp(nondiff_argnums=(5,))
def _product(a: Any, b: Any, a_scales: Any, b_scales: Any, bias: Any, dtype: hd.DType) -> Any:
    from ..._graph.arrays.local import has_ranks

    left, right = Factor(a, a_scales, "a"), Factor(b, b_scales, "b")
    (rows, depth), (columns, other) = left.codes.shape, right.codes.shape
    if depth != other:
        raise hd.LaunchError(
            f"cannot multiply {left.given} by {right.given}: "
            f"the inner sizes are {depth} and {other}"
        )
    if (left.codes.dtype.kind == "float") != (right.codes.dtype.kind == "float"):
        raise hd.LaunchError(
            f"'a' holds {left.codes.dtype} but 'b' holds {right.codes.dtype}; "
            "both must be floats, or both integers"
        )
    offsets = None
    if bias is not None:
        offsets = Operand.of_floats(bias, "bias", rank=0).broadcast((columns,))
    sizes, trace = (rows, columns, depth), _tracing.current.get()
    if trace and has_ranks(trace.builder) and rows and columns:
        from .scaled_on_ranks import product_on_ranks

        return product_on_ranks(
            left, right, offsets, dtype, functools.partial(_launch, sizes=sizes)
        )
    out = left.codes.new((rows, columns), dtype)
    if out.size:
        _launch(left, right, offsets, out, sizes)
    return out.like(a)


def _no_gradient(*_: Any) -> NoReturn:
    raise hd.LaunchError("scaled_matmul has no gradient; give it one with hd.custom_vjp")


_product.defvjp(lambda *arguments: (_product(*arguments), None), _no_gradient)
# A graph finds for itself that the kernel has no gradient, and only if one is asked of it.
_product._in_graph = _product._function


def scaled_matmul(
    a: Any,
    b: Any,
    a_scales: Any = None,
    b_scales: Any = None,
    *,
    bias: Any = None,
    dtype: Any = hd.bfloat16,
) -> Any:
    """Returns `(a * a_scales) @ (b * b_scales) + bias`, for `a` of `[M, K]` and `b` of `[K, N]`.

    Both hold floats of 4 to 8 bits, or both int8 or uint8. Scales are a number, a vector for the
    rows of `a` or the columns of `b`, or a matrix with one for each block. Blocks follow from its
    shape, and their sides are powers of two. Only the result is rounded to `dtype`.
    """
    try:
        result = hd.dtype(dtype)
    except hd.Error as error:
        raise hd.LaunchError(f"'dtype' cannot be used: {error}") from None
    if result not in (hd.float16, hd.bfloat16, hd.float32):
        raise hd.LaunchError(f"'dtype' must be float16, bfloat16 or float32, not {result}")
    return _product(a, b, a_scales, b_scales, bias, result)
