"""Packed arrays with placements. What is cut is their carriers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._arrays.packed import replaced
from .._errors import CompileError
from .._launch.compiled import TensorSpec
from .mesh import Mesh
from .placement import Home, Part, Split, axes_of, normalize
from .sharded import Sharded

if TYPE_CHECKING:
    from .._graph.tracing.packed import Packing


def _rescaled(split: Split, mesh: Mesh, old: int, new: int) -> Split | None:
    """With `new` in place of each run of `old`, unless a border falls inside such a run."""
    has_runs = not split[-1].axes and split[-1].extent % old == 0
    *outer, (extent, axes) = split if has_runs else normalize(split, mesh)
    if extent % (old * mesh._count(axes)):
        return None
    return (*outer, Part(extent // old * new, axes))


def _cuts(split: Split, mesh: Mesh | None) -> bool:
    return mesh is not None and mesh._count(axes_of([split])) > 1


def home_of_carriers(home: Home, packing: Packing, carriers: int) -> Home:
    split = home.splits[packing.axis]
    scaled: Split | None = split and (Part(carriers, axes_of([split])),)
    if home.mesh and _cuts(split, home.mesh):
        elements, count = packing.format.period
        scaled = _rescaled(split, home.mesh, elements, count)
        if scaled is None or packing.first or carriers * elements != packing.length * count:
            raise CompileError(
                f"{packing} can be cut only at multiples of {elements}, and "
                f"{home.dims[packing.axis]!r} on {home.mesh} would cut elsewhere\n"
                f"use hd.Parts((-1, axis), {elements}), or cut another dimension"
            )
    assert scaled is not None
    return home._replace(splits=replaced(home.splits, packing.axis, scaled))


class ShardedPacked(Sharded):
    """Its shape and placement count elements."""

    packed = True

    def __init__(self, carriers: Sharded, packing: Packing) -> None:
        home, axis = carriers._home, packing.axis
        split: Split | None = (Part(packing.length, axes_of([home.splits[axis]])),)
        if home.mesh and _cuts(home.splits[axis], home.mesh):
            split = _rescaled(home.splits[axis], home.mesh, *packing.format.period[::-1])
        if split is None:
            raise CompileError(f"{packing} are cut inside an element\nplace them with hd.shard")
        home = home._replace(splits=replaced(home.splits, axis, split))
        shape = replaced(carriers.shape, axis, packing.length)
        super().__init__(None, shape, packing.format.dtype, home, carriers._like)
        self._carriers, self.packing = carriers, packing
        if self._like is None:
            self._local = TensorSpec(self.local_shape, self.dtype)
        elif carriers._local is not None:
            self._local = packing._replace(length=self.local_shape[axis]).over(carriers._local)

    @property
    def nbytes(self) -> int:
        return self._carriers.nbytes

    def full(self) -> Any:
        return self.packing.over(self._carriers.full())
