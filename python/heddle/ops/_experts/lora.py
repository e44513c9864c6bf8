"""Low-rank adapters, a different one for each token (Chen et al., "Punica")."""

from __future__ import annotations

import math
from typing import Any

import heddle as hd

from .._gradients import cotangent, define_rules, saved, wanted, watched
from .._operands import Operand, finite_number, integers, require_shape
from .dispatch import combine, dispatch
from .grouped_kernels import multiply, outer, stacked
from .groups import cut, sort_choices


def _run(x: Any, a: Any, b: Any, adapters: Any, scale: float) -> Any:
    tokens = Operand.of_floats(x, "x")
    shrink, expand = stacked(a, "a", tokens), stacked(b, "b", tokens)
    require_shape(shrink, ("adapters", "rank", tokens.shape[-1]), tokens, name="a")
    count, rank, _ = shrink.shape
    require_shape(expand, (count, "out", rank), f"'a' of shape {shrink.shape}", name="b")
    chosen, leading = integers(adapters, "adapters", tokens), tokens.shape[:-1]
    require_shape(chosen, leading[: len(chosen.shape)], tokens)

    repeat = math.prod(leading[len(chosen.shape) :])
    rows, _, ends = sort_choices(chosen, count, "adapter", tokens, repeat)
    groups = cut(ends, rows.shape[0], tokens)
    low = multiply(dispatch(tokens, rows, 1, rows.shape[0]), shrink, groups, scale=scale)
    out = combine(multiply(low, expand, groups), rows, 1, None, tokens)
    return out.like(x), (rows, groups, low)


@hd.custom_vjp(nondiff_argnums=(4,))
def _lora(x: Any, a: Any, b: Any, adapters: Any, scale: float) -> Any:
    return _run(x, a, b, adapters, scale)[0]


def _forward(x: Any, a: Any, b: Any, adapters: Any, scale: float) -> Any:
    inputs = saved(x=x, a=a, b=b)
    out, made = _run(x, a, b, adapters, scale)
    return out, (inputs, made, watched(a, b))


def _backward(scale: float, residuals: Any, dout: Any) -> Any:
    (x, a, b), (rows, groups, low), _ = residuals
    tokens, g = Operand.of(x, "x"), dispatch(cotangent(dout), rows, 1, rows.shape[0])
    dlow = multiply(g, stacked(b, "b", tokens), groups, is_backward=True, scale=scale)
    dx, db = None, outer(g, low, groups) if wanted(b) else None
    if wanted(x):
        terms = multiply(dlow, stacked(a, "a", tokens), groups, is_backward=True)
        dx = combine(terms, rows, 1, None, tokens).base
    da = outer(dlow, dispatch(tokens, rows, 1, rows.shape[0]), groups) if wanted(a) else None
    return dx, da, db, None


define_rules(_lora, _forward, _backward)


def lora(x: Any, a: Any, b: Any, adapters: Any, *, scale: float = 1.0) -> Any:
    """Returns `scale * x @ a[i].T @ b[i].T`, where `i` is each token's own adapter.

    Args:
        x: `[..., in]`.
        a: `[adapters, rank, in]`.
        b: `[adapters, out, rank]`.
        adapters: Integers for the first dimensions of `x`: one for each token, or for each
            sequence. -1 gives zeros.
    """
    return _lora(x, a, b, adapters, finite_number(scale, "scale"))
