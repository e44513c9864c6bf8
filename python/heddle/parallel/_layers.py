"""Tensor-parallel layers: the code of one device, and a few placements.

None has a collective, or a gradient of its own. The placements name only channels, so the batch
and the sequence stay split as they arrive.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import heddle as hd

from ._placing import (
    Heads,
    channels,
    column_weight,
    hidden_unit,
    mesh_of,
    place,
    ranks_on,
    row_weight,
)
from ._ring import ring_attention


def _by_channels(x: Any, axis: str | None, unit: int = 1, fused: int = 1) -> Any:
    return place(x, ..., channels(x.shape[-1], axis, unit, fused)) if mesh_of(x) else x


def column_linear(
    x: Any, w: Any, bias: Any = None, *, unit: int = 1, fused: int = 1, axis: str | None = "tp"
) -> Any:
    """`hd.ops.linear`, of which each rank computes some output channels: see `column_weight`."""
    w = column_weight(w, unit=unit, fused=fused, axis=axis)
    if bias is not None:
        bias = column_weight(bias, unit=unit, fused=fused, axis=axis)
    return _by_channels(hd.ops.linear(x, w, bias), axis, unit, fused)


def row_linear(x: Any, w: Any, bias: Any = None, *, unit: int = 1, axis: str | None = "tp") -> Any:
    """`hd.ops.linear`, of which each rank sums over some input channels: see `row_weight`.

    The ranks' sums are added by an all-reduce, or by a reduce-scatter if the result joins a stream
    whose sequence is split over `axis`.
    """
    w = row_weight(w, unit=unit, axis=axis)
    return _by_channels(hd.ops.linear(_by_channels(x, axis, unit), w, bias), None)


def _shared_heads(x: Any, w: Any, bias: Any, share: Heads, axis: str | None) -> Any:
    """Keys or values, with `share.copies` of each head."""
    if share.copies == 1:
        return column_linear(x, w, bias, unit=share.size, axis=axis)
    at = hd.arange(w.shape[0] * share.copies)
    rows = at // (share.size * share.copies) * share.size + at % share.size
    if isinstance(w, hd.Quantized):
        return _by_channels(column_linear(x, w, bias, axis=None)[..., rows], axis, share.size)
    w, bias = (None if t is None else column_weight(t, axis=None)[rows] for t in (w, bias))
    return column_linear(x, w, bias, unit=share.size, axis=axis)


def attention(
    x: Any,
    weights: Mapping[str, Any],
    *,
    heads: int,
    rope: tuple[Any, Any] | None = None,
    axis: str | None = "tp",
    ring: str | None = None,
    **options: Any,
) -> Any:
    """Self-attention of `[batch, sequence, width]`, of which each rank computes some heads.

    Args:
        x: The activations.
        weights: "q", "k", "v" and "out", and any biases, such as "q_bias". If "k" and "v" have
            fewer rows than "q", consecutive query heads share a key head.
        heads: The number of query heads.
        rope: The `cos` and `sin` of `hd.ops.rope`.
        axis: The axis that splits the heads.
        ring: The axis that splits the sequence, if any.
        options: The keywords of `hd.ops.attention`, or with `ring` those of `ring_attention`.
    """
    if len(x.shape) != 3:
        raise hd.LaunchError(f"'x' of shape {tuple(x.shape)} must be [batch, sequence, width]")
    share = Heads(weights, int(heads), ranks_on(axis, mesh_of(weights.get("q"))))
    batch, sequence, _ = x.shape

    def as_heads(y: Any) -> Any:
        return y.reshape(batch, sequence, y.shape[2] // share.size, share.size).swapaxes(1, 2)

    q = as_heads(column_linear(x, weights["q"], weights.get("q_bias"), unit=share.unit, axis=axis))
    k, v = (
        as_heads(_shared_heads(x, weights[name], weights.get(f"{name}_bias"), share, axis))
        for name in "kv"
    )
    if rope is not None:
        q, k = hd.ops.rope(q, *rope), hd.ops.rope(k, *rope)
    if ring is None:
        y = hd.ops.attention(q, k, v, **options)
    else:
        y = ring_attention(q, k, v, axis=ring, **options)
    y = y.swapaxes(1, 2).reshape(batch, sequence, weights["q"].shape[0])
    return row_linear(y, weights["out"], weights.get("out_bias"), unit=share.unit, axis=axis)


def gated_mlp(
    x: Any,
    weights: Mapping[str, Any],
    *,
    activation: Callable[[Any, Any], Any] = hd.ops.swiglu,
    axis: str | None = "tp",
) -> Any:
    """`down(activation(gate(x), up(x)))`, of which each rank computes some hidden channels.

    `weights` has "gate", "up" and "down", and any biases, such as "down_bias". In place of the
    first two it may have "gate_up": all rows of the one, and then all of the other.
    """
    unit = hidden_unit(weights)

    def project(name: str, fused: int = 1) -> Any:
        bias = weights.get(f"{name}_bias")
        return column_linear(x, weights[name], bias, unit=unit, fused=fused, axis=axis)

    if "gate_up" in weights:
        both = project("gate_up", 2)
        both = both.reshape(*x.shape[:-1], 2, both.shape[-1] // 2)
        hidden = activation(both[..., 0, :], both[..., 1, :])
    else:
        hidden = activation(project("gate"), project("up"))
    return row_linear(hidden, weights["down"], weights.get("down_bias"), unit=unit, axis=axis)


def embedding(table: Any, ids: Any, *, axis: str | None = "tp") -> Any:
    """`table[ids]`. Each rank looks up the words that it holds, and the results are added."""
    return _by_channels(column_weight(table, axis=axis)[ids], None)


def cross_entropy(logits: Any, labels: Any, *, axis: str | None = "tp", **options: Any) -> Any:
    """`hd.ops.cross_entropy` of logits whose classes are split, as `column_linear` leaves them.

    Ranks exchange a few numbers for each row, and never the logits.
    """
    return hd.ops.cross_entropy(_by_channels(logits, axis), labels, **options)
