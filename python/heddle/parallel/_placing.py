"""Where Megatron-LM puts a transformer's weights and activations (Shoeybi et al.).

Each function works inside a graph and outside one. Without a mesh, it returns what it is given.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import heddle as hd

from .._distributed.mesh import current_mesh
from ..quantization._sharding import least_cut

#: Axes of a mesh, or None for none.
Axes = str | tuple[str, ...] | None


def ranks_on(axis: str | None, mesh: hd.Mesh | None = None) -> int:
    mesh = mesh or current_mesh()
    return 1 if mesh is None or axis is None else mesh.size(axis)


def mesh_of(x: Any, mesh: hd.Mesh | None = None) -> hd.Mesh | None:
    """The one that is given, or else that of `x` or of the graph."""
    held = x.codes if isinstance(x, hd.Quantized) else x
    return mesh or (held.mesh if isinstance(held, hd.Sharded) else current_mesh())


def place(x: Any, *dims: Any, mesh: hd.Mesh | None = None) -> Any:
    mesh = mesh_of(x, mesh)
    return x if x is None or mesh is None else hd.shard(x, *dims, mesh=mesh)


def channels(extent: int, axis: str | None, unit: int = 1, fused: int = 1) -> Any:
    """The placement of a dimension of `fused` equal runs, each cut at multiples of `unit`."""
    if unit < 1 or fused < 1 or extent % (unit * fused):
        runs = f"{fused} equal runs of " * (fused != 1)
        raise hd.LaunchError(f"{extent} channels are not {runs}whole units of {unit}")
    if axis is None or unit == fused == 1:
        return axis
    return hd.Parts(fused, (extent // (unit * fused), axis), unit)


def column_weight(
    w: Any, *, unit: int = 1, fused: int = 1, axis: str | None = "tp", mesh: hd.Mesh | None = None
) -> Any:
    """Splits the output channels of an `[out, in]` weight, or of its bias, or a table's words.

    Args:
        w: A tensor, an `hd.TensorSpec` or an `hd.Quantized`.
        unit: The channels that stay together, such as those of a head.
        fused: How many equal weights are stacked in it. Each rank gets its share of each.
        axis: The axis of the mesh.
        mesh: By default that of `w`, or of the graph.
    """
    if mesh_of(w, mesh) is None:
        return w
    rest = [None] * (len(w.shape) - 1)
    return place(w, channels(w.shape[0], axis, unit, fused), *rest, mesh=mesh)


def row_weight(
    w: Any, *, unit: int = 1, axis: str | None = "tp", mesh: hd.Mesh | None = None
) -> Any:
    """Splits the input channels of an `[out, in]` weight. Quantized groups stay whole."""
    if mesh_of(w, mesh) is None:
        return w
    return place(w, None, channels(w.shape[-1], axis, unit), mesh=mesh)


def tokens(
    x: Any,
    *,
    batch: Axes = None,
    sequence: Axes | hd.Parts = None,
    mesh: hd.Mesh | None = None,
) -> Any:
    """Places ids of `[batch, sequence]`, or activations of `[batch, sequence, width]`.

    On the residual stream, `batch="dp"` is data parallelism and `sequence="tp"` is sequence
    parallelism (Korthikanti et al.).
    """
    return place(x, batch, sequence, *[None] * (len(x.shape) - 2), mesh=mesh)


def _check_names(weights: Mapping[str, Any], *names: str) -> None:
    """Each of `names` must be there, and may have a bias."""
    known = {*names, *(f"{name}_bias" for name in names)}
    if not isinstance(weights, Mapping) or not {*names} <= weights.keys() <= known:
        given = list(weights) if isinstance(weights, Mapping) else type(weights).__name__
        raise hd.LaunchError(
            f"'weights' must be a dict of {', '.join(map(repr, names))} and any biases, such as "
            f"'{names[0]}_bias', not {given}"
        )
    for name in names:
        if len(shape := tuple(weights[name].shape)) != 2:
            raise hd.LaunchError(f"'{name}' has shape {shape}, but must be [out, in]")


class Heads:
    """How the ranks share out the heads of attention.

    Attributes:
        size: The channels of a head.
        copies: Where ranks outnumber key heads, into how many parts each group of query heads is
            cut. Each part then needs a copy of its key head.
        unit: The channels of the query heads that stay together.
    """

    def __init__(self, weights: Mapping[str, Any], heads: int, ranks: int) -> None:
        _check_names(weights, "q", "k", "v", "out")
        queries, keys = (int(weights[name].shape[0]) for name in "qk")
        if heads < 1 or not queries or queries % heads:
            raise hd.LaunchError(f"the {queries} rows of 'q' are not {heads} equal heads")
        self.size = queries // heads
        if not keys or keys % self.size or queries % keys or weights["v"].shape[0] != keys:
            raise hd.LaunchError(
                f"'k' and 'v' have {keys} and {weights['v'].shape[0]} rows, but need equally many "
                f"heads of {self.size}, and a number of them that divides {heads}"
            )
        key_heads, group = keys // self.size, queries // keys
        self.copies = math.gcd(math.lcm(ranks, key_heads) // key_heads, group)
        self.unit = self.size * group // self.copies


def attention_weights(
    weights: Mapping[str, Any], *, heads: int, axis: str | None = "tp", mesh: hd.Mesh | None = None
) -> dict[str, Any]:
    """Places the weights of `attention` by heads. Key heads that ranks share stay whole."""
    mesh = mesh_of(next(iter(weights.values()), None), mesh)
    share = Heads(weights, heads, ranks_on(axis, mesh))

    def placed(name: str, w: Any) -> Any:
        if name == "out":
            return row_weight(w, unit=share.unit, axis=axis, mesh=mesh)
        if name in ("q", "q_bias"):
            return column_weight(w, unit=share.unit, axis=axis, mesh=mesh)
        if name == "out_bias" or share.copies > 1:
            return column_weight(w, axis=None, mesh=mesh)
        return column_weight(w, unit=share.size, axis=axis, mesh=mesh)

    return {name: w if w is None else placed(name, w) for name, w in weights.items()}


def hidden_unit(weights: Mapping[str, Any]) -> int:
    """The hidden channels of a gated MLP that stay together."""
    names = ("gate_up", "down") if "gate_up" in weights else ("gate", "up", "down")
    _check_names(weights, *names)
    down = weights["down"]
    unit = least_cut(down) if isinstance(down, hd.Quantized) else 1
    # If it does not fit, placing `down` says why.
    return 1 if down.shape[1] % unit else unit


def mlp_weights(
    weights: Mapping[str, Any], *, axis: str | None = "tp", mesh: hd.Mesh | None = None
) -> dict[str, Any]:
    """Places the weights of `gated_mlp` by hidden channels."""
    unit = hidden_unit(weights)

    def placed(name: str, w: Any) -> Any:
        if name == "down":
            return row_weight(w, unit=unit, axis=axis, mesh=mesh)
        if name == "down_bias":
            return column_weight(w, axis=None, mesh=mesh)
        fused = 2 if name.startswith("gate_up") else 1
        return column_weight(w, unit=unit, fused=fused, axis=axis, mesh=mesh)

    return {name: w if w is None else placed(name, w) for name, w in weights.items()}
