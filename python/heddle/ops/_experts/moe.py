"""A mixture of gated MLPs that drops no token (Gale et al., "MegaBlocks").

A *choice* is one of a token's k experts. The choices are sorted by expert, and each gets a row in
the matrices between the products. Every sum gathers its terms, so none needs atomics.
"""

from __future__ import annotations

from typing import Any, Literal

import heddle as hd

from .._gradients import cotangent, define_rules, saved, wanted, watched
from .._operands import Operand, expected, flat, integers, new_rows, require_shape
from .._rows.gated import gaussian, gaussian_by_tanh, logistic
from .._tiles import View, row_tile, wide
from .dispatch import combine, dispatch
from .grouped_kernels import multiply, multiply_gated, outer, stacked
from .groups import cut, sort_choices

_SHARES = {"silu": logistic, "gelu": gaussian, "gelu_tanh": gaussian_by_tanh}


@hd.kernel
def gate_rows_backward(
    gates: View,
    ups: View,
    dhidden: View,
    weights: View,
    order: View,
    bounds: View,
    dhalves: View,
    weighted: View,
    dweights: View,
    SHARE: hd.Const,
    TILE: hd.Const,
) -> None:
    """`dhidden` lacks its choice's weight. So that weight's gradient is `dhidden . hidden`, and
    the experts' results need not be kept."""
    m, size = hd.block_id(0) * TILE[0], dhidden.shape[1]
    used = bounds[len(bounds) - 1].load()
    choice = order.load(m, TILE[0], fill=-1)
    at = choice // weights.shape[1], choice % weights.shape[1]
    weight = weights.gather(at).to(wide(gates.dtype))[:, None]
    products = hd.zeros(TILE, weight.dtype)
    for n in range(0, size if m < used else 0, TILE[1]):
        gate, up, g = [t[:used].load((m, n), TILE).to(weight.dtype) for t in (gates, ups, dhidden)]
        share, slope = SHARE(gate)
        hidden = gate * share * up
        products += g * hidden
        weighted.store((m, n), weight * hidden)
        dhalves[:, :size].store((m, n), weight * g * up * (share + gate * slope))
        dhalves[:, size:].store((m, n), weight * g * gate * share)
    dweights.scatter(at, hd.sum(products, axis=1))


def check_mixture(x: Any, gate_up: Any, down: Any, weights: Any, experts: Any) -> tuple[Any, ...]:
    """The arguments of `moe` as operands."""
    tokens = Operand.of_floats(x, "x")
    first, second = stacked(gate_up, "gate_up", tokens), stacked(down, "down", tokens)
    require_shape(second, ("experts", tokens.shape[-1], "hidden"), tokens, name="down")
    count, width, size = second.shape
    require_shape(
        first, (count, 2 * size, width), f"'down' of shape {second.shape}", name="gate_up"
    )
    shares, chosen = Operand.of_floats(weights, "weights"), integers(experts, "experts", tokens)
    require_shape(shares, (*tokens.shape[:-1], "k"), tokens)
    require_shape(chosen, shares.shape, shares)
    return tokens, first, second, shares, chosen


def _run(*arguments: Any, share: Any, keeps: bool) -> Any:
    tokens, gate_up, down, weights, experts = check_mixture(*arguments)
    (count, _, size), rows, k = down.shape, experts.size, experts.shape[-1]
    choices = sort_choices(experts, count, "expert", tokens)
    groups = cut(choices.ends, rows, tokens)

    hidden = tokens.new((rows, size)).base
    halves = [tokens.new((rows, size)).base if keeps else None for _ in range(2)]
    multiply_gated(dispatch(tokens, choices.rows, k, rows), gate_up, groups, hidden, halves, share)
    out = combine(multiply(hidden, down, groups), choices.rows, k, flat(weights), tokens)
    return out.like(arguments[0]), (choices._replace(ends=None), groups, halves)


@hd.custom_vjp(nondiff_argnums=(5,))
def _moe(x: Any, gate_up: Any, down: Any, weights: Any, experts: Any, share: Any) -> Any:
    return _run(x, gate_up, down, weights, experts, share=share, keeps=False)[0]


def _forward(x: Any, gate_up: Any, down: Any, weights: Any, experts: Any, share: Any) -> Any:
    inputs = saved(x=x, gate_up=gate_up, down=down, weights=weights)
    out, made = _run(x, gate_up, down, weights, experts, share=share, keeps=True)
    return out, (inputs, made, watched(gate_up, down))


def _backward(share: Any, residuals: Any, dout: Any) -> Any:
    (x, gate_up, down, weights), (choices, groups, halves), _ = residuals
    tokens, shares = Operand.of(x, "x"), Operand.of(weights, "weights")
    (rows, size), k = halves[0].shape, shares.shape[-1]
    dy = dispatch(cotangent(dout), choices.rows, k, rows)
    weighted, dhalves = (tokens.new((rows, n)).base for n in (size, 2 * size))
    dhidden = multiply(dy, stacked(down, "down", tokens), groups, is_backward=True)

    (dweights, by_token), tile = new_rows(shares, k), row_tile(expected(size), 1024)
    given = *halves, dhidden, flat(shares), choices.order, groups.bounds
    gate_rows_backward[hd.cdiv(rows, tile[0])](*given, dhalves, weighted, by_token, share, tile)
    ddown = outer(dy, weighted, groups) if wanted(down) else None
    del dy, dhidden, weighted, given

    dx = dgate_up = None
    if wanted(gate_up):
        dgate_up = outer(dhalves, dispatch(tokens, choices.rows, k, rows), groups)
    if wanted(x):
        terms = multiply(dhalves, stacked(gate_up, "gate_up", tokens), groups, is_backward=True)
        dx = combine(terms, choices.rows, k, None, tokens).base
    return dx, dgate_up, ddown, dweights.base, None


define_rules(_moe, _forward, _backward)


def moe(
    x: Any,
    gate_up: Any,
    down: Any,
    weights: Any,
    experts: Any,
    *,
    activation: Literal["silu", "gelu", "gelu_tanh"] = "silu",
) -> Any:
    """Returns for each token the weighted sum of its experts' gated MLPs.

    Args:
        x: `[..., width]`.
        gate_up: `[experts, 2 * hidden, width]`: each expert's gate rows, and then its up rows.
        down: `[experts, width, hidden]`. It and `gate_up` may each be an `hd.Quantized`.
        weights: Floats of `[..., k]`, as `route` gives them.
        experts: Integers of `[..., k]`. A choice of -1 adds nothing.
        activation: That of the gate.
    """
    if not isinstance(activation, str) or activation not in _SHARES:
        raise hd.LaunchError(f"'activation' must be one of {list(_SHARES)}, not {activation!r}")
    return _moe(x, gate_up, down, weights, experts, _SHARES[activation])
