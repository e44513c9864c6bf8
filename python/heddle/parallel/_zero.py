"""ZeRO (Rajbhandari et al.): what data-parallel ranks would each hold a copy of is split instead.

Stage 1 does so to the optimizer's state, stage 2 to the gradients too, and stage 3 to the
parameters. The gathers and the reduce-scatters follow from those placements.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import heddle as hd

from .. import _tracing
from .._distributed.placement import Home, Part, Split, home_of, read_axes, read_splits
from .._graph import trees
from ._placing import Axes, mesh_of


def _cut_further(
    splits: tuple[Split, ...], axes: tuple[str, ...], mesh: hd.Mesh
) -> tuple[Split, ...]:
    """Adds `axes` to the part that they cut most evenly, and of those to the outermost."""

    def excess(at: tuple[int, int]) -> float:
        extent, held = splits[at[0]][at[1]]
        for axis in held:
            extent = hd.cdiv(extent, mesh.size(axis))
        largest = extent
        for axis in axes:
            largest = hd.cdiv(largest, mesh.size(axis))
        return float(largest / max(extent, 1))

    places = [(dim, part) for dim, split in enumerate(splits) for part in range(len(split))]
    chosen = min(places, key=excess, default=None)
    return tuple(
        tuple(Part(n, held + axes * ((dim, i) == chosen)) for i, (n, held) in enumerate(split))
        for dim, split in enumerate(splits)
    )


def _spread_dims(x: Any, axes: Axes, mesh: hd.Mesh) -> tuple[Any, ...]:
    """The placement that `x` was given, with those of `axes` that it lacks."""
    dims: tuple[Any, ...] = ()
    if isinstance(x, hd.Sharded):
        dims = x.placement
    elif isinstance(x, _tracing.Symbolic) and (home := home_of(x)):
        dims = tuple(None if dim is hd.ANY else dim for dim in home.dims)
    stated = Home(mesh, read_splits(dims, x.shape))
    added = tuple(axis for axis in read_axes(axes) if axis not in stated.axes)
    return Home(mesh, _cut_further(stated.splits, added, mesh)).dims


def _each_tensor(function: Callable[[Any], Any], tensors: Any) -> Any:
    """Quantized and packed weights are not trained, and stay as they are."""
    leaves: list[Any] = []
    tree = trees.flatten(tensors, leaves)
    pairs = zip(leaves, tree.are_weights(), strict=True)
    return trees.unflatten(
        tree, (function(x) if trees.is_tensor(x) and not is_fixed else x for x, is_fixed in pairs)
    )


def spread(tensors: Any, axes: Axes = "dp", *, mesh: hd.Mesh | None = None) -> Any:
    """Splits each of some nested tensors over `axes`, on top of the placement that it has.

    Of the optimizer's state this is ZeRO-1, and of the parameters ZeRO-3. Each tensor keeps its
    stage and its memory. A plain array needs `mesh`.
    """

    def placed(x: Any) -> Any:
        if (found := mesh_of(x, mesh)) is None:
            return x
        return hd.shard(x, *_spread_dims(x, axes, found), mesh=found)

    return _each_tensor(placed, tensors)


@hd.custom_vjp(nondiff_argnums=(1,))
def _with_gradient_at(x: Any, dims: tuple[Any, ...]) -> Any:
    return x


_with_gradient_at.defvjp(lambda x, dims: (x, None), lambda dims, _, g: (hd.shard(g, *dims),))


def spread_gradients(params: Any, axes: Axes = "dp") -> Any:
    """Returns `params`, whose gradients will be placed as `spread` would place them: ZeRO-2.

    Call it inside the function that is differentiated. Each gradient is then reduce-scattered as
    soon as it is computed, in each micro-batch, so no rank keeps a whole one.
    """

    def marked(x: Any) -> Any:
        mesh = mesh_of(x)
        if mesh is None or not isinstance(x, _tracing.Symbolic):
            return x
        return _with_gradient_at(x, _spread_dims(x, axes, mesh))

    return _each_tensor(marked, params)
