"""Splits a quantized weight over a mesh, at the borders of its groups."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import heddle as hd

from .._distributed.placement import ANY, Dim, Parts, Split, axes_of, expand, read_splits
from .._graph.tracing.packed import Packing


def least_cut(w: hd.Quantized) -> int:
    """The fewest input channels that make whole groups, and whole carriers of packed codes."""
    packing = Packing.of(w.codes)
    grouped = (field.shape[-1] > 1 for field in (w.scales, w.zeros) if field is not None)
    return math.lcm(w.group if any(grouped) else 1, packing.format.period[0] if packing else 1)


class Runs(NamedTuple):
    """The input channels as equal runs, of which each rank holds some."""

    number: int
    axes: tuple[str, ...]

    @staticmethod
    def of(w: hd.Quantized, split: Split) -> Runs:
        """As near to `split` as the groups allow."""
        axes, depth, least = axes_of([split]), w.shape[-1], least_cut(w)
        if not axes or depth < 2:
            return Runs(1, ())
        (count, outer), *_ = (part for part in split if part.extent > 1 or part.axes)
        packing = Packing.of(w.codes)
        if outer != axes:
            raise hd.CompileError(
                f"the input channels of {w!r} can be cut only into runs, not as {Parts(*split)}"
            )
        if packing and (packing.first or packing.axis != len(w.shape) - 1):
            raise hd.CompileError(
                f"the codes of {w!r} are a view of other packed codes, so they cannot be cut\n"
                "pack them anew, with hd.asarray(hd.asarray(codes, packed=False), packed=True)"
            )
        if depth % least:
            raise hd.CompileError(
                f"cannot split the {depth} input channels of {w!r}: a rank needs whole groups and "
                f"whole packed words, so they must be a multiple of {least}\n"
                "split its output channels instead, or quantize it in groups that divide its rows"
            )
        return Runs(depth // least if depth % (count * least) else count, axes)

    def dim(self, extent: int) -> Dim:
        """The placement of a dimension that spans the channels: of codes, carriers or groups."""
        if not self.axes or extent % self.number or extent == 1:
            return None
        return Parts((self.number, self.axes), extent // self.number)


def shard(w: hd.Quantized, dims: Sequence[Dim], **where: Any) -> hd.Quantized:
    """`hd.shard` of a quantized weight. An extent of 1 in its scales or zeros stays whole."""

    def placed(field: Any) -> Any:
        if not dims:
            return hd.shard(field, **where)
        if field is w.channels:
            return hd.shard(field, None, **where)
        *leading, last = (None if dim is ANY else dim for dim in expand(dims, w.shape, None))
        runs = Runs.of(w, read_splits([*leading, last], w.shape)[-1])
        given = zip(leading, field.shape, w.shape, strict=False)
        leading = [dim if extent == full else None for dim, extent, full in given]
        return hd.shard(field, *leading, runs.dim(field.shape[-1]), **where)

    return with_fields(w, placed)


def with_fields(w: hd.Quantized, function: Callable[[Any], Any]) -> hd.Quantized:
    """The same weight, held in another way. Its constructor's checks would want the elements."""
    made = copy.copy(w)
    for name in ("codes", "scales", "zeros", "channels"):
        if (field := getattr(w, name)) is not None:
            vars(made)[name] = function(field)
    return made
