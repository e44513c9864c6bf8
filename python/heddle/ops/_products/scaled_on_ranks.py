"""A scaled product on a mesh: each rank multiplies the parts of the factors that it holds."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import heddle as hd

from ..._distributed.placement import Parts
from ..._graph.arrays.local import Local
from ..._graph.tracing.locations import active
from ..._graph.tracing.packed import TracedPacked
from .._operands import Operand
from .scaled_matmul import WHOLE, Factor


class _Cut:
    """One of M, N and K, in units that keep its blocks of scales whole."""

    def __init__(self, local: Local, extent: int, *blocks: int, is_allowed: bool = True) -> None:
        unit = max((block for block in blocks if block < WHOLE), default=1)
        is_allowed = is_allowed and isinstance(extent, int) and not extent % unit
        self._units = extent // unit
        self.axis = local.infer(self._units) if is_allowed else None

    def dim(self, extent: int) -> Any:
        """For the codes, or for their scales."""
        if self.axis is None or extent == 1:
            return None
        return Parts((self._units, self.axis), extent // self._units)


def product_on_ranks(
    a: Factor, b: Factor, bias: Operand | None, dtype: hd.DType, launch: Callable[..., None]
) -> Any:
    trace = active()
    local = Local(trace.builder)
    codes = [trace.lift(x.packed) for x in (a, b)]

    def is_free(x: Any, axis: int) -> bool:
        return x is None or x.packing.axis != axis

    rows, columns = (
        _Cut(local, x.codes.shape[0], x.block[0], is_allowed=is_free(packed, 0))
        for x, packed in zip((a, b), codes, strict=True)
    )
    # Sums of integers are exact until they are scaled, so ranks do not share them out.
    may_share = a.codes.dtype.kind == "float" and all(is_free(x, 1) for x in codes)
    depth = _Cut(local, a.codes.shape[1], a.block[1], b.block[1], is_allowed=may_share)

    def split(x: Any, *cuts: _Cut) -> Any:
        dims = [cut.dim(extent) for cut, extent in zip(cuts, x.shape, strict=True)]
        return trace.on_nodes(local.split, x, *dims)

    def part(whole: Factor, packed: Any, cut: _Cut) -> Factor:
        x = copy.copy(whole)
        if packed is None:
            x.codes = Operand.of(split(whole.codes.array, cut, depth), x.codes.name)
        else:
            carriers = Operand.of(split(packed._carriers, cut, depth), x.codes.name)
            x.packed = TracedPacked(carriers.base, packed.packing)  # type: ignore[assignment]
            x.codes = carriers._replace(dtype=packed.dtype, shape=x.array.shape, strides=(0, 1))
        if whole.scales:
            x.scales = Operand.of(split(whole.scales.array, cut, depth), whole.scales.name)
        return x

    # The second factor is the weight, which had better not move.
    right, left = part(b, codes[1], columns), part(a, codes[0], rows)
    out = left.codes.new((left.codes.shape[0], right.codes.shape[0]), hd.float32)
    launch(left, right, None, out)
    shape = a.codes.shape[0], b.codes.shape[0]
    dims, summed = (rows.dim(shape[0]), columns.dim(shape[1])), [*filter(None, [depth.axis])]
    sums = trace.on_nodes(lambda x: local.join(x, shape, *dims, sum=summed), out.base)
    return (sums if bias is None else sums + bias.array.to(hd.float32)).to(dtype)
