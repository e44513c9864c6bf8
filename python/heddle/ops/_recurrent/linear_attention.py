"""Gated linear attention: its arguments, launches and gradient."""

from __future__ import annotations

from typing import Any

import heddle as hd

from .._gradients import cotangent, define_rules, saved, wanted
from .._operands import Operand, array, finite_number, require_same_dtype, require_shape
from .._tiles import power_of_two, wide
from .chunk_kernels import chunk_gradients, chunk_outputs, chunk_states


class _Call:
    """What the launches of one call share."""

    def __init__(self, q: Any, k: Any, v: Any, g: Any, state: Any, scale: float | None) -> None:
        named = {"q": q, "k": k, "v": v, "gates": g}
        self.q, self.k, self.v, self.g = (Operand.of_floats(t, name) for name, t in named.items())
        self.state = None if state is None else Operand.of_floats(state, "state")
        require_same_dtype(self.q, self.k, self.v)
        require_shape(self.q, ("batch", "heads", "sequence", "size"))
        shape = self.q.shape
        for t, needed in (self.k, shape), (self.g, shape), (self.v, (*shape[:3], "size")):
            require_shape(t, needed, self.q)
        self.sizes = int(shape[3]), int(self.v.shape[3])
        if self.state is not None:
            require_shape(self.state, (*shape[:2], *self.sizes), f"{self.q} and {self.v}")
        self.scale = max(self.sizes[0], 1) ** -0.5 if scale is None else scale
        # The work within a chunk grows with its square, which only tensor cores make up for.
        self.chunk = 64 if self.q.dtype.bits == 16 and not self.q.on_cpu else 16
        self.chunks = hd.cdiv(shape[2], self.chunk)

    def _tiles(self, *most: int) -> tuple[int, ...]:
        widths = (min(power_of_two(n, 16), m) for n, m in zip(self.sizes, most, strict=True))
        return self.chunk, *widths

    def _launch(self, kernel: hd.Kernel, blocks: Any, *operands: Any, **constants: Any) -> None:
        grid = blocks, self.q.shape[1], self.q.shape[0]
        kernel[grid](*map(array, operands), self.scale, **constants)

    def states(
        self, x: Operand, y: Operand, first: Operand | None, dtype: hd.DType, *, backward: bool
    ) -> tuple[Operand, Operand]:
        """Those between chunks, and the last, which has `dtype`."""
        states = x.new((*x.shape[:2], self.chunks, *self.sizes))
        last, tiles = x.new((*x.shape[:2], *self.sizes), dtype), self._tiles(64, 64)
        blocks = hd.cdiv(self.sizes[0], tiles[1]) * hd.cdiv(self.sizes[1], tiles[2])
        operands = x, y, self.g, first, states, last
        self._launch(chunk_states, blocks, *operands, BACKWARD=backward, TILES=tiles)
        return states, last

    def outputs(self, y: Operand, states: Operand, *, backward: bool) -> Operand:
        out, tiles = y.new(y.shape), self._tiles(32, 128)
        blocks = self.chunks * hd.cdiv(self.sizes[1], tiles[2])
        operands = self.q, self.k, y, self.g, states, out
        self._launch(chunk_outputs, blocks, *operands, BACKWARD=backward, TILES=tiles)
        return out

    def gradients(self, dout: Operand, states: Operand, dstates: Operand) -> list[Any]:
        """Those of the queries, the keys and the gates."""
        results, tiles = [t.new(t.shape) for t in (self.q, self.k, self.g)], self._tiles(32, 64)
        blocks = self.chunks * hd.cdiv(self.sizes[0], tiles[1])
        operands = self.q, self.k, self.v, self.g, dout, states, dstates, *results
        self._launch(chunk_gradients, blocks, *operands, TILES=tiles)
        return [t.base for t in results]


@hd.custom_vjp(nondiff_argnums=(5,))
def _gated_linear_attention(q: Any, k: Any, v: Any, g: Any, state: Any, scale: Any) -> Any:
    x = _Call(q, k, v, g, state, scale)
    states, last = x.states(x.k, x.v, x.state, wide(x.q.dtype), backward=False)
    return x.outputs(x.v, states, backward=False).like(q), last.like(q)


def _forward(q: Any, k: Any, v: Any, g: Any, state: Any, scale: Any) -> Any:
    inputs = saved(q=q, k=k, v=v, gates=g, state=state)
    return _gated_linear_attention._function(*inputs, scale), inputs


def _backward(scale: float | None, inputs: Any, cotangents: Any) -> Any:
    q, k, v, g, state = inputs
    x = _Call(q, k, v, g, state, scale)
    dout, dlast = map(cotangent, cotangents)
    dstates, dfirst = x.states(x.q, dout, dlast, (x.state or dlast).dtype, backward=True)
    dq = dk = dg = None
    if any(map(wanted, (q, k, g))):
        # The states outweigh the inputs, so they are computed again, and not kept.
        states, _ = x.states(x.k, x.v, x.state, dlast.dtype, backward=False)
        dq, dk, dg = x.gradients(dout, states, dstates)
    dv = x.outputs(dout, dstates, backward=True).base if wanted(v) else None
    return dq, dk, dv, dg, None if state is None else dfirst.base


define_rules(_gated_linear_attention, _forward, _backward)


def gated_linear_attention(
    q: Any, k: Any, v: Any, gates: Any, state: Any = None, *, scale: float | None = None
) -> Any:
    """Returns `(out, state)`. At each position `state = exp(gates)[:, None] * state + outer(k, v)`,
    and then `out = scale * q @ state`.

    Args:
        q: The queries, `[batch, heads, sequence, size]`.
        k: The keys, of the same shape.
        v: The values, whose head size may differ.
        gates: The logarithms of the decays, of the shape of `k`. -inf clears the state.
        state: `[batch, heads, size of k, size of v]`, from before the sequence. By default, zeros.
        scale: By default, one over the square root of the head size.
    """
    scale = None if scale is None else finite_number(scale, "scale")
    return _gated_linear_attention(q, k, v, gates, state, scale)
