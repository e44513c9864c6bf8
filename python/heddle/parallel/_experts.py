"""A mixture of experts whose experts live on different ranks (Lepikhin et al., "GShard").

A token travels once to each rank that has any of its experts, and one row comes back from there.
"""

from __future__ import annotations

import math
import numbers
from typing import Any

import heddle as hd

from .. import _tracing
from .._distributed.placement import read_axes
from .._graph.function import Graph
from ..ops._experts.dispatch import combine, dispatch
from ..ops._experts.moe import check_mixture
from ..ops._operands import Operand
from ..ops._tiles import Tile, View
from ._placing import Axes, mesh_of, place, ranks_on


def expert_weight(w: Any, *, axis: str | None = "ep", mesh: hd.Mesh | None = None) -> Any:
    """Splits the experts of an `[experts, out, in]` weight, which may be an `hd.Quantized`."""
    return place(w, axis, None, None, mesh=mesh)


@hd.kernel
def seat_tokens(experts: View, count: Tile, share: Tile, seats: View, names: View) -> None:
    """Block r gives a seat to each token that has an expert on rank r, while there is room.

    A seat's `names` count from that rank's first expert. -1 stands for no seat, or no expert.
    """
    rank, (_, capacity, k) = hd.block_id(0), names.shape
    taken = hd.zeros((), hd.int64)

    def local(at: Tile, j: Tile) -> Tile:
        expert = experts[:, j].load(at, 1024, fill=-1)
        is_valid = (expert >= -1) & (expert < count)
        wrong = expert[hd.argmin(is_valid.to(hd.int32))]
        assert is_valid, f"expert {wrong} was chosen, but there are {count}; only -1 means none"
        return hd.where(is_valid & (expert // share == rank), expert % share, -1)

    for at in range(0, len(experts), 1024):
        goes = hd.zeros(1024, hd.bool_)
        for j in range(k):
            goes |= local(at, j) >= 0
        seat = taken + hd.cumsum(goes) - 1
        seats[:, rank].store(at, hd.where(goes & (seat < capacity), rank * capacity + seat, -1))
        for j in range(k):
            names[rank, :, j].scatter(seat, local(at, j), mask=goes)
        taken += hd.sum(goes)


@hd.custom_vjp(nondiff_argnums=(1, 2))
def _seated(x: Any, seats: Any, count: int) -> Any:
    """Each token's row at each of its seats. Nothing reads the seats that stay empty."""
    return dispatch(Operand.of(x, "x"), seats.ravel(), seats.shape[1], count)


@hd.custom_vjp(nondiff_argnums=(1,))
def _collected(y: Any, seats: Any) -> Any:
    """For each token the sum of the rows at its seats."""
    like = Operand.of(y, "y").new((seats.shape[0], y.shape[1]))
    return combine(y, seats.ravel(), seats.shape[1], None, like).base


_seated.defvjp(
    lambda x, seats, count: (_seated(x, seats, count), None),
    lambda seats, _count, _, g: (_collected(g, seats),),
)
_collected.defvjp(
    lambda y, seats: (_collected(y, seats), y.shape[0]),
    lambda seats, count, g: (_seated(g, seats, count),),
)


def _exchange(
    x: Any,
    gate_up: Any,
    down: Any,
    weights: Any,
    experts: Any,
    *,
    axis: str,
    count: int,
    capacity: int,
    activation: Any,
) -> Any:
    """One rank's part, for tokens that are the rows of a matrix."""
    ranks, (tokens, k) = ranks_on(axis), experts.shape
    seats, names = hd.empty((tokens, ranks), hd.int64), hd.full((ranks, capacity, k), -1, hd.int32)
    seat_tokens[ranks](experts, count, max(hd.cdiv(count, ranks), 1), seats, names)

    x, weights = (hd.all_to_all(_seated(t, seats, ranks * capacity), axis) for t in (x, weights))
    experts = hd.all_to_all(names.reshape(ranks * capacity, k), axis)
    y = hd.ops.moe(x, gate_up, down, weights, experts, activation=activation)
    return _collected(hd.all_to_all(y, axis), seats)


def moe(
    x: Any,
    gate_up: Any,
    down: Any,
    weights: Any,
    experts: Any,
    *,
    axis: str | None = "ep",
    batch: Axes = None,
    capacity: int | None = None,
    activation: Any = "silu",
) -> Any:
    """`hd.ops.moe`, with the experts split over `axis`.

    Args:
        batch: The axes that split the first dimension of `x`. By default `axis` alone, which is
            added if it is not among them.
        capacity: The most tokens that one rank sends to another, or to itself. Later ones go
            without that rank's experts. By default there is room for all.
    """
    if capacity is not None and (not isinstance(capacity, numbers.Integral) or capacity < 1):
        raise hd.LaunchError(f"'capacity' must be a positive integer or None, not {capacity!r}")
    mesh = mesh_of(down) or mesh_of(x)
    if mesh is not None and _tracing.current.get() is None:
        options = {"axis": axis, "batch": batch, "capacity": capacity, "activation": activation}
        return _alone(x, gate_up, down, weights, experts, tuple(options.items()))
    if mesh is None or axis is None:
        return hd.ops.moe(x, gate_up, down, weights, experts, activation=activation)
    tokens, _, second, shares, chosen = check_mixture(x, gate_up, down, weights, experts)
    if len(tokens.shape) < 2:
        raise hd.LaunchError(f"{tokens} has no dimension of tokens to split")
    axes = read_axes(batch)
    axes += (axis,) * (axis not in axes)
    longest, *inner = tokens.shape[:-1]
    for each in axes:
        longest = hd.cdiv(longest, mesh.size(each))
    most = longest * math.prod(inner)
    room = max(min(most, int(capacity or most)), 1)

    def local(x: Any, gate_up: Any, down: Any, weights: Any, experts: Any) -> Any:
        rows, weights, experts = (
            t.reshape(math.prod(t.shape[:-1]), t.shape[-1]) for t in (x, weights, experts)
        )
        options = {"count": second.shape[0], "capacity": room, "activation": activation}
        return _exchange(rows, gate_up, down, weights, experts, axis=axis, **options).reshape(
            x.shape
        )

    by_token, by_expert = (axes, ...), (axis, None, None)
    specs = [by_token, by_expert, by_expert, by_token, by_token]
    return hd.shard_map(local, specs, by_token)(
        tokens.base, gate_up, down, shares.base, chosen.base.to(hd.int64)
    )


@Graph
def _alone(x: Any, gate_up: Any, down: Any, weights: Any, experts: Any, options: hd.Const) -> Any:
    """For placed tensors outside a graph."""
    return moe(x, gate_up, down, weights, experts, **dict(options))
