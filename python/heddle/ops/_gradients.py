"""What the operations on groups of rows share: their checks, and rules that also serve graphs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import heddle as hd

from .._custom_vjp import CustomVjp
from .._tracing import Symbolic
from ._operands import Operand, require_same_dtype, saved, wanted, with_unit_stride


def stacked(w: Any, name: str, x: Operand) -> Operand | hd.Quantized:
    """Takes a matrix for each group, by which `x` can be multiplied."""
    if not isinstance(w, hd.Quantized):
        w = Operand.of(w, name, rank=0)
        require_same_dtype(x, w)
    elif w.channels is not None:
        raise hd.LaunchError(f"'{name}' has reordered channels, which grouped products do not take")
    if len(w.shape) != 3:
        raise hd.LaunchError(f"'{name}' has shape {w.shape}, but needs 3 dimensions")
    weight: Operand | hd.Quantized = w
    return weight


def require_shape(x: Any, name: str, shape: tuple[Any, ...], reason: object) -> None:
    """A name in `shape` stands for any extent."""
    pairs = zip(x.shape, shape, strict=True)
    if len(x.shape) != len(shape) or any(not isinstance(n, str) and m != n for m, n in pairs):
        needed = ", ".join(map(str, shape))
        raise hd.LaunchError(f"'{name}' of shape {x.shape} must be [{needed}] to suit {reason}")


def reshaped(x: Operand, *shape: int) -> Any:
    """Copied only if its strides allow no such view."""
    if isinstance(x.base, hd.Array):
        try:
            return x.base.reshape(*shape)
        except ValueError:
            return x.base.copy().reshape(*shape)
    return x.base.reshape(*shape)


def flat(x: Operand) -> Any:
    return reshaped(x, math.prod(x.shape[:-1]), x.shape[-1])


def new_rows(x: Operand, columns: int) -> tuple[Operand, Any]:
    """A result with a row for each of `x`, and its view as a matrix."""
    out = x.new((*x.shape[:-1], columns))
    return out, out.dense(math.prod(x.shape[:-1]), columns).array


def kept(**arguments: Any) -> tuple[Any, ...]:
    """`saved`, in graphs too. Autograd watches a quantized weight's tensors, which come last."""
    values = tuple(arguments.values())
    if isinstance(values[0], Symbolic):
        return *values, None
    weights = [w for w in values if isinstance(w, hd.Quantized)]
    return *saved(**arguments), [(w.codes, w.scales, w.zeros) for w in weights]


def is_wanted(x: Any) -> bool:
    """A graph gets every gradient, and drops the launches of those that it does not use."""
    return not isinstance(x, hd.Quantized) and (isinstance(x, Symbolic) or wanted(x))


def cotangent(dout: Any) -> Operand:
    return Operand.of(dout if isinstance(dout, Symbolic) else with_unit_stride(dout), "gradient")


def define_rules(
    function: CustomVjp, forward: Callable[..., Any], backward: Callable[..., Any]
) -> None:
    """JAX reaches only what has a form for graphs, so that is given too: the same launches."""
    function.defvjp(forward, backward)
    traced = function._in_graph = hd.custom_vjp(function._function, function._nondiff)
    traced.defvjp(forward, backward)
