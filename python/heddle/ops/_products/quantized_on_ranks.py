"""A product with a quantized weight on a mesh: each rank multiplies by the part that it holds."""

from __future__ import annotations

from typing import Any

import heddle as hd

from ... import _tracing
from ..._distributed.placement import Home, Part, home_of
from ..._graph import arrays
from ..._graph.arrays.local import Local
from ..._graph.ir.builder import Builder
from ..._graph.ir.nodes import Node, Packed
from ..._graph.ir.sizes import Extent, cdiv
from ..._graph.tracing.packed import Packing
from ...quantization._sharding import Runs
from .._chips import chip_of
from .._tiles import scheduled, wide
from .quantized_linear import parts_of_depth, quantized_input_gradient, quantized_tiles
from .quantized_tiles import STEP, Fields, backward_tiling, forward_tiling


def _stated(w: hd.Quantized, stored: Any) -> tuple[Home, Runs]:
    """How the output and the input channels were split, as the codes or their carriers show."""
    home, packing = home_of(stored), Packing.of(w.codes)
    if home is None or not home.is_closed or (packing and packing.axis == 0):
        return Home(None, ((Part(w.shape[0]),),)), Runs(1, ())
    rows = Home(home.mesh, home.splits[:1])
    if not any(part.axes for part in home.splits[1]):
        return rows, Runs(1, ())
    return rows, Runs.of(w, home.splits[1])


class _Product:
    """`x @ w.T` in the type of its sums. The tokens stay split as they arrive."""

    def __init__(self, x: Node, w: hd.Quantized) -> None:
        trace = _tracing.current.get()
        assert trace is not None
        self._b: Builder = x.builder
        self._w, self._chip = w, chip_of(x.builder.target)
        fields = Fields.of(w)
        codes = trace.lift(fields.codes)
        stored = trace.tensor(codes._carriers if codes.packed else codes)
        rows, runs = _stated(w, stored)
        self._local = local = Local(x.builder, (*rows.axes, *runs.axes))
        self._dims, self._summed = (local.infer(x.shape[0]), *rows.dims), runs.axes
        self._shape = x.shape[0], w.shape[0]

        def split(field: Any) -> Any:
            if field is None:
                return None
            return local.split(trace.tensor(field).node, *rows.dims, runs.dim(field.shape[1]))

        self._x = local.split(x, self._dims[0], runs.dim(w.shape[1]))
        held, scales, zeros = map(split, (stored, fields.scales, fields.zeros))
        self._rows: Extent = held.shape[0] if rows.axes else w.shape[0]
        if codes.packed:
            length = self._x.shape[1] if runs.axes else codes.packing.length
            held = Packed(held, codes.kind, codes.packing.first, length)
        self._fields = Fields(held, scales, zeros, None, fields.group)

    def _forward(self) -> Node:
        b, x, typical = self._b, self._x, self._b.symbols.typical
        shape = x.shape[0], self._rows
        tokens, rows, depth = map(typical, (*shape, x.shape[1]))
        tiling = forward_tiling(self._chip, x.dtype, tokens, self._w)
        parts = parts_of_depth(
            self._chip, tiling, (tokens, rows), depth, x.dtype, rows * depth // 12
        )
        out = b.empty(wide(x.dtype), (parts, *shape) if parts > 1 else shape)
        grid = cdiv(shape[0], tiling.tokens), cdiv(shape[1], tiling.rows), parts
        kernel = scheduled(quantized_tiles, tiling.warps, tiling.stages)
        (out,) = b.call(kernel, grid, *self._fields, x, None, out, *tiling[:3])
        return b.reduce("add", out, [0]) if parts > 1 else out

    def _backward(self, dout: Node) -> list[Node]:
        b, x = self._b, self._x
        tiling = backward_tiling(self._chip, x.dtype, b.symbols.typical(x.shape[0]))
        grid = cdiv(x.shape[0], tiling.tokens), cdiv(x.shape[1], STEP)
        given = self._fields, arrays.cast(dout, x.dtype), b.empty(x.dtype, x.shape)
        return [*b.call(quantized_input_gradient, grid, *given, *tiling[:3])]

    def result(self) -> Node:
        (out,) = self._b.custom([self._forward()], [self._x], self._backward)
        return self._local.join(out, self._shape, *self._dims, sum=self._summed)


def product_on_ranks(x: Any, w: hd.Quantized, bias: Any) -> Any:
    """Of a matrix, and a bias for each row of `w`."""
    trace = _tracing.current.get()
    assert trace is not None
    # The groups of an act-order weight are runs of its codes, so `x` is put in their order.
    ordered = x if w.channels is None else x[:, w.channels]
    sums = trace.on_nodes(lambda node: _Product(node, w).result(), ordered)
    return (sums if bias is None else sums + bias.to(sums.dtype)).to(x.dtype)
