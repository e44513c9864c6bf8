"""Matrix products with a weight for each group of consecutive rows."""

from __future__ import annotations

from typing import Any

import heddle as hd

from .._gradients import cotangent, define_rules, saved, wanted, watched
from .._operands import Operand, integers, require_shape
from .grouped_kernels import multiply, outer, stacked
from .groups import cut


def _run(x: Any, w: Any, offsets: Any, is_linear: bool) -> Any:
    rows = Operand.of_floats(x, "x")
    require_shape(rows, ("rows", "in"))
    if isinstance(w, hd.Quantized) and not is_linear:
        raise hd.LaunchError("a quantized weight is [groups, out, in]; use grouped_linear")
    (count, depth), weight = rows.shape, stacked(w, "w", rows)
    sides = ("out", depth) if is_linear else (depth, "out")
    require_shape(weight, ("groups", *sides), rows, name="w")
    ends = integers(offsets, "offsets", rows)
    require_shape(ends, weight.shape[:1], f"'w' of shape {weight.shape}")

    groups = cut(ends.base, count, rows)
    out = multiply(rows.base, weight, groups, is_backward=not is_linear, clears=True)
    return Operand.of(out, "out").like(x), groups


@hd.custom_vjp(nondiff_argnums=(3,))
def _grouped_product(x: Any, w: Any, offsets: Any, is_linear: bool) -> Any:
    return _run(x, w, offsets, is_linear)[0]


def _forward(x: Any, w: Any, offsets: Any, is_linear: bool) -> Any:
    inputs = saved(x=x, w=w)
    out, groups = _run(x, w, offsets, is_linear)
    return out, (inputs, groups, watched(w))


def _backward(is_linear: bool, residuals: Any, dout: Any) -> Any:
    (x, w), groups, _ = residuals
    rows, g, dx, dw = Operand.of(x, "x"), cotangent(dout).base, None, None
    if wanted(x):
        dx = multiply(g, stacked(w, "w", rows), groups, is_backward=is_linear, clears=True)
    if wanted(w):
        dw = outer(g, rows.base, groups) if is_linear else outer(rows.base, g, groups)
    return dx, dw, None


define_rules(_grouped_product, _forward, _backward)


def grouped_matmul(x: Any, w: Any, offsets: Any) -> Any:
    """Returns `x[start:end] @ w[g]` for each group `g` of rows, end to end.

    Args:
        x: `[rows, in]`.
        w: `[groups, in, out]`.
        offsets: For each group the row after its last. Rows after the last group give zeros.
    """
    return _grouped_product(x, w, offsets, False)


def grouped_linear(x: Any, w: Any, offsets: Any) -> Any:
    """As `grouped_matmul`, for `w` of `[groups, out, in]`, which may be an `hd.Quantized`."""
    return _grouped_product(x, w, offsets, True)
