"""Gated activations (Shazeer, "GLU Variants Improve Transformer")."""

from __future__ import annotations

import math
from typing import Any, Literal

import heddle as hd

from ..._tracing import recompute
from .._gradients import saved
from .._operands import Operand, merge_leading, require_same_dtype
from .._tiles import Tile, View, matrix, wide
from .sweeps import own_tile, tile_grid

# Each activation is `x * share(x)`. These return the share and its slope.


def logistic(x: Tile) -> tuple[Tile, Tile]:
    share = hd.sigmoid(x)
    return share, share * (1 - share)


def gaussian(x: Tile) -> tuple[Tile, Tile]:
    return 0.5 + 0.5 * hd.erf(x * 0.5**0.5), hd.exp(-0.5 * x * x) * (2 * math.pi) ** -0.5


def gaussian_by_tanh(x: Tile) -> tuple[Tile, Tile]:
    """`(1 + tanh(u)) / 2` is the logistic function of `2u`."""
    linear, cubic = (8 / math.pi) ** 0.5, (8 / math.pi) ** 0.5 * 0.044715
    share, slope = logistic(x * (linear + cubic * x * x))
    return share, slope * (linear + 3 * cubic * x * x)


@hd.kernel
def gate_values(gate: View, up: View, out: View, SHARE: hd.Const, TILE: hd.Const) -> None:
    at, batch = own_tile(TILE)
    x, y = [matrix(t, batch).load(at, TILE).to(wide(t.dtype)) for t in (gate, up)]
    matrix(out, batch).store(at, x * SHARE(x)[0] * y)


@hd.kernel
def gate_gradients(
    gate: View, up: View, dout: View, dgate: View, dup: View, SHARE: hd.Const, TILE: hd.Const
) -> None:
    at, batch = own_tile(TILE)
    x, y, g = [matrix(t, batch).load(at, TILE).to(wide(t.dtype)) for t in (gate, up, dout)]
    share, slope = SHARE(x)
    matrix(dgate, batch).store(at, g * y * (share + x * slope))
    matrix(dup, batch).store(at, g * x * share)


def _launch(kernel: Any, share: Any, *operands: Operand) -> None:
    if operands[0].size:
        merged = merge_leading(operands, 1)
        grid, tile = tile_grid(merged[0].shape)
        kernel[grid](*(x.array for x in merged), share, tile)


def _operands(gate: Any, up: Any) -> tuple[Operand, Operand]:
    gates, values = Operand.of_floats(gate, "gate"), Operand.of_floats(up, "up")
    require_same_dtype(gates, values)
    if gates.shape != values.shape:
        raise hd.LaunchError(f"{gates} and {values} must have one shape")
    return gates, values


@hd.custom_vjp(nondiff_argnums=(2,))
def _gated(gate: Any, up: Any, share: Any) -> Any:
    gates, values = _operands(gate, up)
    out = gates.new(gates.shape)
    _launch(gate_values, share, gates, values, out)
    return out.like(gate)


def _forward(gate: Any, up: Any, share: Any) -> Any:
    inputs = saved(gate=gate, up=up)
    return _gated(gate, up, share), inputs


def _backward(share: Any, inputs: Any, dout: Any) -> Any:
    given = [Operand.of(x, "gate") for x in (*inputs, dout)]
    dgate, dup = (x.new(x.shape) for x in given[:2])
    _launch(gate_gradients, share, *given, dgate, dup)
    return dgate.base, dup.base


@recompute
def _in_graph(gate: Any, up: Any, share: Any) -> Any:
    dtype = wide(_operands(gate, up)[0].dtype)
    x = gate.to(dtype)
    return (x * share(x)[0] * up.to(dtype)).to(gate.dtype)


_gated.defvjp(_forward, _backward)
_gated._in_graph = _in_graph


def swiglu(gate: Any, up: Any) -> Any:
    """Returns `silu(gate) * up`. The two may be the halves of one array."""
    return _gated(gate, up, logistic)


def geglu(gate: Any, up: Any, *, approximate: Literal["none", "tanh"] = "none") -> Any:
    """Returns `gelu(gate) * up`, with `approximate` as in PyTorch's `gelu`."""
    if not isinstance(approximate, str) or approximate not in ("none", "tanh"):
        raise hd.LaunchError(f'\'approximate\' must be "none" or "tanh", not {approximate!r}')
    return _gated(gate, up, gaussian if approximate == "none" else gaussian_by_tanh)
