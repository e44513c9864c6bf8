"""Chooses each token's experts (Shazeer et al., "Outrageously Large Neural Networks")."""

from __future__ import annotations

import math
import numbers
from typing import Any

import heddle as hd

from .._gradients import saved
from .._operands import Operand, flat, new_rows
from .._tiles import Tile, View, power_of_two, wide

MOST_EXPERTS = 4096


def choose(logits: Tile, k: int, normalize: bool) -> tuple[Tile, Tile]:
    """Of tiles, or of a graph's tensors."""
    best, experts = hd.topk(logits, k)
    top = best[..., :1]
    total = hd.sum(hd.exp((best if normalize else logits) - top), -1, keepdims=True)
    return hd.exp(best - top) / total, experts


@hd.kernel
def route_tokens(
    logits: View, weights: View, experts: View, K: hd.Const, NORMALIZE: hd.Const, TILE: hd.Const
) -> None:
    at = hd.block_id(0) * TILE[0], 0
    shares, chosen = choose(logits.load(at, TILE, -math.inf).to(wide(logits.dtype)), K, NORMALIZE)
    weights.store(at, shares)
    experts.store(at, chosen)


@hd.kernel
def route_gradient(
    logits: View, experts: View, dweights: View, dlogits: View, NORMALIZE: hd.Const, TILE: hd.Const
) -> None:
    m = hd.block_id(0) * TILE[0]
    x = logits.load((m, 0), TILE, -math.inf).to(wide(logits.dtype))
    g, counts = hd.zeros(TILE, x.dtype), hd.full(TILE, not NORMALIZE, hd.bool_)
    for j in range(experts.shape[1]):
        is_chosen = experts.load((m, j), (TILE[0], 1)) == hd.arange(TILE[1])
        g = hd.where(is_chosen, dweights.load((m, j), (TILE[0], 1)).to(x.dtype), g)
        counts |= is_chosen
    p = hd.where(counts, hd.exp(x - hd.max(x, 1, keepdims=True)), 0)
    p /= hd.sum(p, 1, keepdims=True)
    dlogits.store((m, 0), p * (g - hd.sum(p * g, 1, keepdims=True)))


def _scores(logits: Any, k: int) -> Operand:
    scores = Operand.of_floats(logits, "logits")
    if not 1 <= k <= scores.shape[-1]:
        raise hd.LaunchError(f"cannot choose {k} of the {scores.shape[-1]} experts of {scores}")
    if scores.shape[-1] > MOST_EXPERTS:
        raise hd.LaunchError(f"{scores} has more than {MOST_EXPERTS} experts")
    return scores


def _tiling(scores: Operand) -> tuple[int, tuple[int, int]]:
    width = power_of_two(scores.shape[-1], 16)
    height = max(1024 // width, 1)
    return hd.cdiv(math.prod(scores.shape[:-1]), height), (height, width)


@hd.custom_vjp(nondiff_argnums=(1, 2))
def _route(logits: Any, k: int, normalize: bool) -> Any:
    scores = _scores(logits, k)
    (weights, rows), (grid, tile) = new_rows(scores, k), _tiling(scores)
    experts = scores.new(weights.shape, hd.int64)
    route_tokens[grid](flat(scores), rows, experts.dense(*rows.shape).array, k, normalize, tile)
    return weights.like(logits), experts.like(logits)


def _forward(logits: Any, k: int, normalize: bool) -> Any:
    weights, experts = _route(logits, k, normalize)
    return (weights, experts), saved(logits=logits, experts=experts)


def _backward(_: int, normalize: bool, residuals: Any, cotangents: Any) -> Any:
    scores, experts, g = (Operand.of(x, "logits") for x in (*residuals, cotangents[0]))
    (out, rows), (grid, tile) = new_rows(scores, scores.shape[-1]), _tiling(scores)
    route_gradient[grid](flat(scores), flat(experts), flat(g), rows, normalize, tile)
    return (out.base,)


def _in_graph(logits: Any, k: int, normalize: bool) -> Any:
    weights, experts = choose(logits.to(wide(_scores(logits, k).dtype)), k, normalize)
    return weights.to(logits.dtype), experts


_route.defvjp(_forward, _backward)
_route._in_graph = _in_graph


def route(logits: Any, k: int, *, normalize: bool = True) -> Any:
    """Returns the weights and the int64 indices of each token's best `k` experts, best first.

    Args:
        logits: `[..., experts]`. Of equal ones, that of the lower index is the better.
        normalize: Whether the weights are the softmax of the chosen logits, and so add up to 1.
            Otherwise they are taken from the softmax of all.
    """
    if isinstance(k, bool) or not isinstance(k, numbers.Integral):
        raise hd.LaunchError(f"'k' must be an integer, not {k!r}")
    return _route(logits, int(k), bool(normalize))
