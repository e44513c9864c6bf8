"""What the rules of `hd.custom_vjp` functions share, under autograd and in graphs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import heddle as hd

from .._custom_vjp import CustomVjp
from .._frameworks import is_torch
from .._tracing import Symbolic, current
from ._operands import Operand


def saved(**arguments: Any) -> tuple[Any, ...]:
    """Arguments for a backward rule to keep. Autograd watches only PyTorch's for later changes."""
    for name, value in arguments.items():
        if hasattr(value, "__dlpack__") and not is_torch(value) and current.get() is None:
            raise hd.LaunchError(
                f"'{name}' must be a PyTorch tensor, since another argument requires a gradient"
            )
    return tuple(arguments.values())


def watched(*weights: Any) -> list[Any]:
    """The tensors inside those that are quantized. Among the residuals, autograd sees them."""
    quantized = (w for w in weights if isinstance(w, hd.Quantized) and current.get() is None)
    return [(w.codes, w.scales, w.zeros, w.channels) for w in quantized]


def snapshot(indices: Any) -> Any:
    """Integers for a backward rule to keep. Those that PyTorch cannot watch are copied."""
    if indices is None or is_torch(indices):
        return indices
    if isinstance(indices, list | tuple):
        return [*map(snapshot, indices)]
    return np.array(hd.asarray(indices).numpy()) if hasattr(indices, "__dlpack__") else indices


def wanted(x: Any) -> bool:
    """Whether a backward rule has to give the gradient of a saved argument.

    A graph gets every gradient, and drops the launches of those that it does not use.
    """
    if x is None or isinstance(x, hd.Quantized):
        return False
    return isinstance(x, Symbolic) or bool(x.requires_grad)


def cotangent(dout: Any) -> Operand:
    """Tensor cores are fed by rows or columns. The gradient of a sum, for one, has neither."""
    if not isinstance(dout, Symbolic) and 1 not in dout.stride()[-2:]:
        dout = dout.contiguous()
    return Operand.of(dout, "gradient")


def define_rules(
    function: CustomVjp[..., Any], forward: Callable[..., Any], backward: Callable[..., Any]
) -> None:
    """JAX reaches only what has a form for graphs, so that is given too: the same launches."""
    function.defvjp(forward, backward)
    traced = function._in_graph = hd.custom_vjp(function._function, function._nondiff)
    traced.defvjp(forward, backward)
