"""`hd.Mesh`: a program's ranks, in a grid with named axes."""

from __future__ import annotations

import json
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .._errors import CompileError
from .._frontend.operations.ir import quote
from .._tracing import current

if TYPE_CHECKING:
    from .transports import World

_MOST_AXES = 8
_MOST_RANKS = 2**24


class Mesh:
    """All ranks of a run, in row-major order over named axes: `Mesh(dp=2, tp=4)` has eight.

    It looks for its ranks only when it needs one, so any mesh can be compiled for on one machine.
    Meshes with the same axes and extents are equal.

    Args:
        shape: The axes, for names that cannot be keywords.
        timeout: How many seconds a rank waits for the others before it raises
            `hd.DistributedError`. By default it is HEDDLE_TIMEOUT, or 300.
    """

    __module__ = "heddle"

    def __init__(
        self,
        shape: Mapping[str, int] | None = None,
        /,
        *,
        timeout: float | None = None,
        **axes: int,
    ) -> None:
        if not isinstance(shape, Mapping | None):
            raise CompileError(f"a mesh names its axes, as hd.Mesh(dp=2, tp=4) does; got {shape!r}")
        given = dict(shape or {}) | axes
        if len(given) != len(shape or ()) + len(axes) or not 1 <= len(given) <= _MOST_AXES:
            raise CompileError(f"a mesh needs 1 to {_MOST_AXES} axes, of different names")
        for axis, extent in given.items():
            if not isinstance(axis, str) or not axis or axis[0] == "?" or not axis.isprintable():
                raise CompileError(f"{axis!r} cannot be the name of an axis")
            if not isinstance(extent, numbers.Integral) or isinstance(extent, bool) or extent < 1:
                raise CompileError(f"the axis {axis!r} needs 1 or more ranks, not {extent!r}")
        self._shape = {axis: int(extent) for axis, extent in given.items()}
        self._key = tuple(self._shape.items())
        if self.size() > _MOST_RANKS:
            raise CompileError(f"{self} has {self.size()} ranks; the limit is {_MOST_RANKS}")
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise CompileError(f"a timeout is a positive number of seconds, not {timeout!r}")
        self._timeout = timeout

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of the axes, outermost first."""
        return tuple(self._shape)

    @property
    def shape(self) -> dict[str, int]:
        """The extent of each axis, by its name."""
        return dict(self._shape)

    def size(self, *axes: str) -> int:
        """How many ranks differ only along these axes. Without any, how many there are."""
        return self._count(axes or self._shape)

    def _count(self, axes: Iterable[str]) -> int:
        ranks = 1
        for axis in axes:
            if not isinstance(axis, str) or axis not in self._shape:
                raise CompileError(f"{self} has no axis {axis!r}")
            ranks *= self._shape[axis]
        return ranks

    def rank(self, axis: str | None = None) -> int:
        """This process's coordinate on an axis, or its number among all ranks."""
        if current.get() is not None:
            from .._graph.tracing.locations import refuse

            raise refuse(
                "all ranks run one graph, so its function cannot ask which rank it is on\n"
                "inside hd.shard_map, hd.coordinate(axis) gives that as a tensor"
            )
        if axis is None:
            return self._world().rank
        self._count([axis])
        return self.coordinates()[axis]

    def coordinates(self, rank: int | None = None) -> dict[str, int]:
        """Those of a rank, by default this one, by axis."""
        rank = self._world().rank if rank is None else rank
        if rank not in range(self.size()):
            raise CompileError(f"{self} has no rank {rank!r}")
        extents = [*self._shape.values()]
        return {
            axis: rank // math.prod(extents[at + 1 :]) % extents[at]
            for at, axis in enumerate(self._shape)
        }

    def barrier(self) -> None:
        """Returns once every rank has called it."""
        self._world().barrier("Mesh.barrier")

    def all_gather_object(self, value: Any) -> list[Any]:
        """Every rank passes something that JSON can hold, and gets all of them by rank."""
        from .runs import together

        with together(self):
            data = json.dumps(value).encode()
        found = self._world().all_gather(data, "Mesh.all_gather_object")
        return [*map(json.loads, found)]

    def to_device_mesh(self, device_type: str = "cpu") -> Any:
        """PyTorch's `DeviceMesh` of the same ranks. All of them must call it."""
        from .dtensor import device_mesh_of

        return device_mesh_of(self, device_type)

    @staticmethod
    def from_device_mesh(device_mesh: Any) -> Mesh:
        """Of PyTorch's `DeviceMesh`, or of the one that it is a slice of."""
        from .dtensor import mesh_of

        return mesh_of(device_mesh)

    def _world(self) -> World:
        from . import transports

        return transports.world_for(self._shape, self._timeout)

    @property
    def _text(self) -> str:
        return f"#coll.mesh<{', '.join(f'{quote(axis)} = {n}' for axis, n in self._key)}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mesh) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        if all(axis.isidentifier() and axis != "timeout" for axis in self._shape):
            return f"hd.Mesh({', '.join(f'{axis}={n}' for axis, n in self._key)})"
        return f"hd.Mesh({self._shape})"


def read_mesh(given: object) -> Mesh | None:
    if given is None or isinstance(given, Mesh):
        return given
    if type(given).__name__ == "DeviceMesh":
        return Mesh.from_device_mesh(given)
    raise CompileError(f"mesh must be an hd.Mesh, such as hd.Mesh(tp=2), not {given!r}")


def current_mesh() -> Mesh | None:
    """That of the graph which is being traced."""
    trace = current.get()
    return None if trace is None else trace.builder.mesh
