"""To and from PyTorch's `DeviceMesh` and `DTensor`."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

from .. import _dtypes
from .._arrays.array import dense_strides
from .._errors import CompileError, LaunchError
from .._frameworks import is_torch
from .._tracing import tracing
from . import kinds
from .mesh import Mesh
from .placement import Dim, Home, normalize
from .sharded import Sharded

# Making one is a collective, and opens groups. They end with the group of all ranks.
_device_meshes: weakref.WeakKeyDictionary[Any, dict[tuple[Mesh, str], Any]]
_device_meshes = weakref.WeakKeyDictionary()


def is_dtensor(x: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(x, getattr(module, "DTensor", ()))


def as_sharded(x: Any) -> Any:
    """Anything but a `DTensor` stays as it is."""
    return from_dtensor(x) if is_dtensor(x) else x


def _known() -> dict[tuple[Mesh, str], Any]:
    return _device_meshes.setdefault(sys.modules["torch"].distributed.group.WORLD, {})


def _names(device_mesh: Any) -> tuple[str, ...]:
    return tuple(device_mesh.mesh_dim_names or (f"dim{i}" for i in range(device_mesh.ndim)))


def mesh_of(device_mesh: Any) -> Mesh:
    if type(device_mesh).__name__ != "DeviceMesh":
        raise CompileError(f"expected PyTorch's DeviceMesh, not {type(device_mesh).__name__}")
    root = device_mesh._get_root_mesh()
    mesh = Mesh(dict(zip(_names(root), root.shape, strict=True)))
    if (mesh, root.device_type) not in _known() or _known()[mesh, root.device_type] is not root:
        everyone = range(sys.modules["torch"].distributed.get_world_size())
        if root.mesh.flatten().tolist() != list(everyone):
            raise CompileError(
                f"an hd.Mesh has all {len(everyone)} ranks in row-major order, and {root} has not"
            )
        _known()[mesh, root.device_type] = root
    return mesh


def device_mesh_of(mesh: Mesh, device_type: str) -> Any:
    from torch import distributed
    from torch.distributed.device_mesh import init_device_mesh

    if mesh._world().transport != "torch" and not distributed.is_initialized():
        raise LaunchError(
            "a DTensor needs torch.distributed, which this run has not set up\n"
            "start it with torchrun, or call torch.distributed.init_process_group first"
        )
    if not distributed.is_initialized() or (mesh, device_type) not in _known():
        made = init_device_mesh(device_type, tuple(mesh.shape.values()), mesh_dim_names=mesh.axes)
        _known()[mesh, device_type] = made
    return _known()[mesh, device_type]


def _dims(x: Any) -> list[Dim] | None:
    """How it is cut, if a placement can say that."""
    cutters: list[list[str]] = [[] for _ in x.shape]
    pairs = [*zip(_names(x.device_mesh), x.placements, strict=True)]
    # What FSDP cuts after tensor parallelism has is "strided", and its axis comes first.
    for axis, placement in reversed(pairs):
        kind = type(placement).__name__
        if kind == "Shard":
            cutters[placement.dim].insert(0, axis)
        elif kind == "_StridedShard":
            inner = cutters[placement.dim]
            ranks = mesh_of(x.device_mesh)._count(inner)
            if placement.split_factor != ranks:
                return None
            inner.append(axis)
        elif kind != "Replicate":
            return None
    return [tuple(axes) for axes in cutters]


def from_dtensor(x: Any) -> Sharded:
    if not is_dtensor(x):
        raise CompileError(f"expected PyTorch's DTensor, not {type(x).__name__}")
    mesh, dims = mesh_of(x.device_mesh), _dims(x)
    if dims is None or not set(_names(x.device_mesh)) <= set(mesh.axes):
        raise LaunchError(
            f"a DTensor placed as {x.placements} on {x.device_mesh} has no equal in Heddle\n"
            "redistribute it to Shard and Replicate, on axes of the mesh of all ranks"
        )
    with tracing(None):
        return Sharded.from_local(x.to_local(), mesh, *dims, shape=x.shape)


def _placements(home: Home) -> list[Any] | None:
    from torch.distributed.tensor import Replicate, Shard
    from torch.distributed.tensor.placement_types import _StridedShard

    assert home.mesh is not None
    order, found = home.mesh.axes.index, dict[str, Any]()
    for dim, split in enumerate(home.splits):
        (_, axes), *others = split if len(split) == 1 else normalize(split, home.mesh)
        if others:
            return None
        if list(axes) == sorted(axes, key=order):
            found |= {axis: Shard(dim) for axis in axes}
        elif len(axes) == 2:
            stride = home.mesh.size(axes[0])
            found |= {axes[0]: Shard(dim), axes[1]: _StridedShard(dim, split_factor=stride)}
        else:
            return None
    return [found.get(axis, Replicate()) for axis in home.mesh.axes]


def to_dtensor(x: Sharded, preferred: Any = None) -> Any:
    """On the `DeviceMesh` that is `preferred`, if that slice has all the axes that cut it."""
    import torch
    from torch.distributed.tensor import DTensor
    from torch.utils.dlpack import from_dlpack

    from .shard import shard

    x._need_elements()
    if x.mesh is None or x.stage or x.dtype.bits < 8 or x.dtype is _dtypes.nf4:
        raise LaunchError(
            f"a DTensor is on all ranks of a mesh, in a dtype of PyTorch's; {x} is not"
        )
    placements = _placements(x._home)
    if placements is None:
        # Its parts are cut again, in the order of the mesh.
        splits = [{axis for part in split for axis in part.axes} for split in x._home.splits]
        plain = [tuple(axis for axis in x.mesh.axes if axis in axes) for axes in splits]
        return to_dtensor(shard(x, *plain), preferred)
    local = x._local
    if not is_torch(local):
        local = from_dlpack(kinds.view_of(local))
    device_mesh = device_mesh_of(x.mesh, local.device.type)
    if preferred is not None and set(x._home.axes) <= set(_names(preferred)):
        by_axis = dict(zip(x.mesh.axes, placements, strict=True))
        device_mesh, placements = preferred, [by_axis[axis] for axis in _names(preferred)]
    return DTensor.from_local(
        local, device_mesh, placements, shape=torch.Size(x.shape), stride=dense_strides(x.shape)
    )


def call_on_parts(
    run: Callable[[Sequence[Any]], list[Any]],
    arguments: Sequence[Any],
    parts: Sequence[Any],
    updated: Collection[int],
) -> list[Any]:
    """Runs a graph on the `parts` of its arguments.

    PyTorch counts the changes of a `DTensor` apart from those of its part, and so would miss that
    a gradient is taken from values that have changed.
    """
    tensors = {at: x for at, x in enumerate(arguments) if is_dtensor(x)}
    results = run(parts)
    for at in tensors.keys() & updated:
        if not (local := tensors[at].to_local()).is_contiguous():
            local.copy_(parts[at])
        sys.modules["torch"].autograd.graph.increment_version(tensors[at])
    versions = [
        (x, x._version) for at, x in tensors.items() if at not in updated and not x.is_inference()
    ]

    def check(_: object) -> None:
        if any(x._version != version for x, version in versions):
            raise RuntimeError(
                "a DTensor that the gradient of a graph needs has been modified by an inplace "
                "operation"
            )

    for result in results if versions else ():
        if getattr(result, "requires_grad", False):
            result.register_hook(check)
    return results


def as_given(results: Sequence[Any], arguments: Sequence[Any]) -> Sequence[Any]:
    """A caller that passes `DTensor`s gets them back; whole ones too, if it passes nothing else."""
    tensors = [x for x in arguments if type(x) not in (int, float, bool)]
    meshes = [x.device_mesh for x in tensors if is_dtensor(x)]
    if not meshes:
        return results
    widest = max(meshes, key=lambda each: each.ndim)

    def one(x: Any) -> Any:
        if is_torch(x) and len(meshes) == len(tensors):
            x = Sharded.from_local(x, mesh_of(widest), shape=x.shape)
        return to_dtensor(x, widest) if isinstance(x, Sharded) and not x.stage else x

    return [*map(one, results)]
