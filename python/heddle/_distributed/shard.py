"""`hd.shard`: gives tensors a placement, inside a graph or outside."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from .._errors import CompileError
from .._frameworks import is_torch
from .._frontend.operations.ir import describe
from .._graph.function import Graph
from .._graph.tracing.locations import active, blamed, located
from .._graph.tracing.packed import Packing, TracedPacked
from .._graph.tracing.tensor import Traced
from .._graph.trees import is_tensor
from .._launch.compiled import TensorSpec
from .._tracing import Symbolic, current
from . import kinds
from .dtensor import as_sharded
from .mesh import Mesh, read_mesh
from .packed import ShardedPacked, home_of_carriers
from .placement import ANY, Dim, Home, Stage, read_home, read_memory, read_splits
from .sharded import Sharded

_LOST = (
    "hd.shard made this tensor of an argument, which would not see the change\n"
    "write to the argument itself, or to a .copy() of this"
)


def shard(
    x: Any,
    *dims: Dim,
    mesh: Mesh | None = None,
    memory: object = None,
    stage: Stage | None = None,
) -> Any:
    """Returns `x` under a placement. It means the same tensor, whatever that is.

    In a graph, the compiler places the other tensors to suit, and adds the collectives. Outside,
    all ranks pass the same array, and each keeps a copy of its part in an `hd.Sharded`. An
    `hd.TensorSpec` gives one without elements, for `compile`. Lists and dicts are placed leaf by
    leaf.

    Args:
        dims: For each dimension, the axis of the mesh that cuts it, a tuple of axes, None if it is
            whole, `hd.Parts`, or `hd.ANY` to let the compiler choose. `...` is `hd.ANY` for the
            rest. Without any, the tensor stays cut as it is.
        mesh: By default that of the graph, or of `x`.
        memory: "device", "host" or a directory.
        stage: An axis and a coordinate, such as `("pp", 1)`. Only those ranks hold the tensor.
    """
    place = functools.partial(_place, dims=dims, mesh=mesh, memory=memory, stage=stage)
    return (blamed if current.get() is None else located)(place)(x)


def _place(x: Any, *, dims: Sequence[Dim], **options: Any) -> Any:
    if x is None:
        return None
    if isinstance(x, dict):
        items = {key: _place(each, dims=dims, **options) for key, each in x.items()}
        return items if hasattr(x, "default_factory") else type(x)(items)
    if isinstance(x, tuple | list):
        return getattr(x, "_make", type(x))([_place(each, dims=dims, **options) for each in x])
    options["mesh"] = read_mesh(options["mesh"])
    if hasattr(type(x), "_shard"):
        return x._shard(dims, **options)
    if current.get() is not None:
        return _in_graph(x, dims, **options)
    if isinstance(x, Symbolic):
        raise x.leaked()
    if not is_tensor(x):
        raise CompileError(f"hd.shard takes tensors, not {describe(x)}")
    return _outside(as_sharded(x), dims, **options)


def _in_graph(x: Any, dims: Sequence[Dim], mesh: Mesh | None, memory: object, stage: object) -> Any:
    trace = active()
    b, x = trace.builder, trace.lift(x)
    b.use(mesh)
    if isinstance(x, TracedPacked):
        if dims:
            home = Home(b.need_mesh(), read_splits(dims, trace.extents(x.shape), ANY))
            dims = home_of_carriers(home, x.packing, x._extent).dims
        return TracedPacked(_in_graph(x._carriers, dims, mesh, memory, stage), x.packing)
    source = trace.tensor(x)
    node = source.node
    is_whole = all(dim is None or dim is ... or dim is ANY for dim in dims)
    if dims and (b.mesh or not is_whole):
        node = b.shard(node, dims)
    elif dims:
        read_splits(dims, [*map(b.symbols.typical, node.shape)])
    if stage is not None:
        node = b.stage(node, stage)
    if memory is not None:
        node = b.keep(node, read_memory(memory))
    made = Traced(node)
    if source.storage.is_argument or source.storage.refusal == _LOST:
        made.storage.refusal = _LOST
    return made


def _outside(x: Any, dims: Sequence[Dim], mesh: Mesh | None, memory: object, stage: object) -> Any:
    if isinstance(x, Sharded):
        if mesh and x.mesh and mesh != x.mesh:
            whole = TensorSpec(x.shape, x.dtype) if x._like is None else x.full()
            return _outside(whole, dims, mesh, x.memory if memory is None else memory, stage)
        mesh, dims = mesh or x.mesh, dims or x.placement
        memory, stage = x.memory if memory is None else memory, x.stage if stage is None else stage
    elif isinstance(x, TensorSpec) and any(isinstance(n, str) for n in x.shape):
        raise CompileError(f"a tensor with a placement has a fixed shape, not {x.shape}")
    elif not isinstance(x, TensorSpec):
        x = kinds.adopt(x)
    home = read_home(mesh, dims, x.shape, stage, memory)
    if packing := Packing.of(x):
        carriers = packing.carriers(x)
        home = home_of_carriers(home, packing, carriers.shape[packing.axis])
        return ShardedPacked(_housed(carriers, home), packing)
    return _housed(x, home)


def _housed(x: Any, home: Home) -> Sharded:
    if isinstance(x, TensorSpec) or (isinstance(x, Sharded) and x._like is None):
        first = home.mesh.coordinates(0) if home.mesh else {}
        return Sharded(TensorSpec(home.local_shape(first), x.dtype), x.shape, x.dtype, home, None)
    at = home.mesh.coordinates() if home.mesh else {}
    if not isinstance(x, Sharded):
        return _cut(x, home, at, x)
    if x.stage in (None, home.stage) and (within := home.within(x._home, at)) is not None:
        extents, slices = within
        part = x._local.reshape(extents)[(*slices, ...)] if home.is_held(at) else None
        return _keep(part, x.shape, x.dtype, home, at, x._like)
    if x.stage or x.memory:
        return _cut(x.full(), home, at, x._like)
    found = moved(x, home.dims)
    part = found._local if isinstance(found, Sharded) else found
    return _keep(part, x.shape, x.dtype, home, at, x._like)


def _cut(whole: Any, home: Home, at: dict[str, int], like: Any) -> Sharded:
    view = kinds.view_of(whole)
    parts = whole.reshape([part.extent for split in home.splits for part in split])
    return _keep(parts[(*home.slices(at), ...)], view.shape, view.dtype, home, at, like)


def _keep(
    part: Any, shape: Sequence[int], dtype: Any, home: Home, at: dict[str, int], like: Any
) -> Sharded:
    """With a copy of the part. If PyTorch tracks the source, that is a new leaf."""
    if not home.is_held(at):
        return Sharded._of(None, shape, dtype, home, like)
    local = kinds.copy_to(part, home.memory, like).reshape(home.local_shape(at))
    if is_torch(local):
        local = local.detach().requires_grad_(like.requires_grad)
    return Sharded._of(local, shape, dtype, home, like)


@functools.lru_cache(maxsize=256)
def _mover(dims: tuple[Dim, ...]) -> Graph:
    def reshard(x: Any) -> Any:
        return shard(x, *dims)

    return Graph(reshard)


def moved(x: Sharded, dims: Sequence[Dim]) -> Any:
    """Cut in another way, by the collectives that the compiler finds."""
    return _mover(tuple(dims))(x)
