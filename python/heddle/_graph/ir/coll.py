"""The ops of the `coll` dialect: placements, the borders of local code, and collectives."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..._distributed.placement import (
    ANY,
    Axes,
    Dim,
    Home,
    Part,
    Parts,
    Split,
    axes_of,
    axes_text,
    chunk,
    expand,
    read_axes,
    read_splits,
    splits_text,
    stage_text,
)
from ..._dtypes import int64
from ..._errors import CompileError
from ..._frontend.operations.ir import quote
from .nodes import Node, Region
from .sizes import Extent, Shape, Shard, exact_div, product, symbol
from .writer import Writer

if TYPE_CHECKING:
    from ..._distributed.mesh import Mesh


# Stands for the axes of a `shard_map` in the text, until all are known.
_BLANK = "\1"
# An inferred axis may leave any extent. Guards are tried on so many small ones, and even shares.
_TRIED = 256


class NeedsMesh(BaseException):
    """A trace has met a mesh. What it did without one must be done again, at fixed shapes."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh


@dataclass(eq=False)
class Scope:
    """The body of a `shard_map`."""

    outer: Region
    region: Region
    #: Those along which its ranks differ. A collective adds its own.
    axes: list[str]
    #: What stands for each node from outside.
    entered: dict[Node, Node] = field(default_factory=dict)


def _is_inferred(axis: str) -> bool:
    return axis.startswith("?")


@functools.lru_cache(maxsize=1024)
def _shares(extents: Set[int], axes: Axes, mesh: Mesh) -> tuple[int, ...]:
    """What ranks may have of any of these extents, rising."""
    for axis in axes:
        if _is_inferred(axis):
            most, counts = max(extents), range(1, min(mesh.size(), _TRIED) + 1)
            extents = {*range(min(most, _TRIED)), *(-(-most // ranks) for ranks in counts)}
        else:
            ranks = mesh.size(axis)
            extents = {len(chunk(n, ranks, at)) for n in extents for at in range(ranks)}
    return tuple(sorted(extents))


class Placing(Writer):
    """The part of a `Builder` that needs a mesh. Dimensions are written as for `hd.shard`."""

    def __init__(self, name: str, target: str | None = None, mesh: Mesh | None = None) -> None:
        super().__init__(name, target)
        self.mesh = mesh
        self.scope: Scope | None = None
        self._inferred = 0

    def use(self, mesh: Mesh | None) -> None:
        """Makes it the graph's mesh, unless it is so already."""
        if mesh is None or mesh == self.mesh:
            return
        if self.mesh is not None:
            raise CompileError(
                f"this is on {mesh}, but the graph is on {self.mesh}\na graph has one mesh"
            )
        if self.symbols.values or self._top.lines or self.region is not self._top:
            raise NeedsMesh(mesh)
        self.mesh = mesh

    def need_mesh(self) -> Mesh:
        if self.mesh is None:
            raise CompileError(
                "this needs a mesh, and the graph has none\n"
                "use @hd.graph(mesh=...), or pass mesh= here"
            )
        return self.mesh

    def _known(self, axes: Sequence[str]) -> Axes:
        self.need_mesh()._count([axis for axis in axes if not _is_inferred(axis)])
        return tuple(axes)

    # Whole tensors

    def _mark(self, x: Node, op: str, words: str, home: Home | None = None) -> Node:
        node = self._node(x.dtype, x.shape, [x], weak=x.weak)
        node.home = home
        return self._define(node, f"coll.{op} {x.name} {words} : {node.type}")

    def _open_home(self, x: Node) -> Home:
        return x.home or Home(self.mesh, ((),) * x.ndim)

    def _need_whole(self) -> None:
        if self.scope:
            raise CompileError(
                "inside hd.shard_map tensors are local parts, which have no placement\n"
                "move them with hd.all_gather and the like, or place the result outside"
            )

    def shard(self, x: Node, dims: Sequence[Dim]) -> Node:
        splits = read_splits(dims, x.shape, ANY)
        self.need_mesh()._count(axes_of(splits))
        self._need_whole()
        return self._mark(x, "shard", f"as {splits_text(splits)}", Home(self.mesh, splits))

    def like(self, x: Node, model: Node) -> Node:
        self.need_mesh()
        self.check([model])
        node = self._node(x.dtype, x.shape, [x], weak=x.weak)
        text = f"coll.like {x.name} as {model.name} : {node.type}, {model.type}"
        return self._define(node, text)

    def stage(self, x: Node, stage: object) -> Node:
        self._need_whole()
        home = self._open_home(x)._replace(mesh=self.need_mesh(), memory=None).at(stage)
        assert home.stage is not None
        return self._mark(x, "stage", f"at {stage_text(home.stage)}", home)

    def micro_batch(self, x: Node, number: int) -> Node:
        return self._mark(x, "micro_batch", f"number {number}")

    def keep(self, x: Node, memory: str) -> Node:
        home = self._open_home(x)._replace(memory=None if memory == "device" else memory)
        return self._mark(x, "keep", f"in {quote(memory)}", home)

    # Local parts

    @property
    def is_local(self) -> bool:
        return self.scope is not None

    @property
    def manual(self) -> Axes:
        return tuple(self.scope.axes) if self.scope else ()

    def infer(self) -> str:
        """A new name for axes that the compiler finds."""
        self._inferred += 1
        return f"?{self._inferred - 1}"

    @contextmanager
    def local(self, axes: Sequence[str]) -> Iterator[Scope]:
        """For code that sees local parts. Only what it joins can be used afterwards."""
        self.need_mesh()._count(axes)
        if self.scope:
            raise CompileError(
                "one shard_map cannot be inside another\nname all axes in the specs of the outer"
            )
        outer = self.region
        with self._inside() as region:
            scope = self.scope = Scope(outer, region, [*dict.fromkeys(axes)])
            try:
                yield scope
            finally:
                self.scope = None
        over = axes_text(scope.axes)
        outer.lines += [line.replace(_BLANK, over) for line in region.lines]

    @contextmanager
    def outside(self) -> Iterator[None]:
        """Within local code, for ops on whole tensors. They come before all of it."""
        scope, region = self.scope, self.region
        assert scope is not None
        self.scope, self.region = None, scope.outer
        try:
            yield
        finally:
            self.scope, self.region = scope, region

    def reach(self, x: Node) -> Node:
        """`x` as the code that is being traced sees it. Local code gets a whole copy."""
        scope, is_number = self.scope, x.weak and not self._open & x.levels
        if scope is None or is_number or x.region.depth >= scope.region.depth:
            return x
        if x not in scope.entered:
            inner, self.region = self.region, scope.region
            try:
                scope.entered[x] = self.split(x, (), scope)
            finally:
                self.region = inner
        return scope.entered[x]

    def local_extent(self, extent: Extent, axes: Axes) -> Extent:
        """That of a rank's shard. It is a symbol if ranks differ in it, or may."""
        mesh = self.need_mesh()
        axes = tuple(axis for axis in axes if _is_inferred(axis) or mesh.size(axis) > 1)
        if not axes or extent == 0:
            return extent
        values = _shares(frozenset(self.symbols.values_of(extent)), axes, mesh)
        return values[0] if len(values) == 1 else self.symbols.shard(Shard(extent, axes, values))

    def _local_shape(self, splits: Sequence[Split]) -> Shape:
        return tuple(product(self.local_extent(*part) for part in split) for split in splits)

    def _over(self, over: Sequence[str] | Scope) -> str:
        return _BLANK if isinstance(over, Scope) else axes_text(self._known(over))

    def split(self, x: Node, dims: Sequence[Dim], over: Sequence[str] | Scope) -> Node:
        splits = read_splits(_closed(dims), x.shape)
        axes, shape = self._known(axes_of(splits)), self._local_shape(splits)
        text = f"coll.split {x.name} as {splits_text(splits)} over {self._over(over)}"
        node = self._op(text, [x], x.dtype, shape, x.weak)
        node.differs = x.differs.union(axes)
        return node

    def _whole(self, dim: Dim, extent: Extent, over: Sequence[str]) -> Split | None:
        """The dimension that local ones of this extent make when they are put end to end."""
        mesh = self.need_mesh()
        if isinstance(dim, Parts):
            return dim.parts if all(part.extent > 0 for part in dim.parts) else None
        axes = read_axes(dim)
        cutting = tuple(axis for axis in axes if _is_inferred(axis) or mesh.size(axis) > 1)
        for index, shard in self.symbols.shards_in(extent).items():
            factor = exact_div(extent, symbol(index))
            if shard.axes == cutting and isinstance(factor, int):
                return (Part(shard.whole, axes), *[Part(factor)] * (factor != 1))
            if set(shard.axes).intersection(over):
                return None
        return None if any(map(_is_inferred, axes)) else (Part(extent * mesh._count(axes), axes),)

    def join(
        self,
        x: Node,
        dims: Sequence[Dim],
        over: Sequence[str] | Scope,
        sum: Sequence[str] = (),
        shape: Sequence[Extent] | None = None,
    ) -> Node:
        axes, show = over.axes if isinstance(over, Scope) else over, self.symbols.show
        if shape is None:
            given = zip(expand(_closed(dims), x.shape, None), x.shape, strict=True)
            splits = [self._whole(dim, extent, axes) or () for dim, extent in given]
        else:
            splits = [*read_splits(_closed(dims), shape)]
        named = self._known([*axes_of(splits), *sum])
        if not all(splits) or self._local_shape(splits) != x.shape:
            raise CompileError(
                f"local parts of shape {show(x.shape)} make no tensor that is placed as "
                f"{tuple(dims)}\nan extent that differs among ranks needs the axes that cut it, "
                "and hd.Parts the extents of the whole"
            )
        whole = [product(part.extent for part in split) for split in splits]
        text = f"coll.join {x.name} as {splits_text(splits)} over {self._over(over)}"
        node = self._op(f"{text} sum {axes_text(sum)}", [x], x.dtype, whole)
        node.differs = x.differs.difference(named, axes)
        if isinstance(over, Scope):
            node.region = over.outer
            node.home = Home(self.mesh, tuple(splits))
        return node

    # Collectives

    def _among(self, axes: Sequence[str]) -> Axes:
        self.need_mesh()._count(axes)
        if self.scope:
            self.scope.axes += [axis for axis in axes if axis not in self.manual]
        return tuple(axes)

    def coordinate(self, axis: str) -> Node:
        node = self._node(int64, (), weak=True)
        node.differs = frozenset(self._among([axis]))
        return self._define(node, f"coll.coordinate {quote(axis)} : {node.type}")

    def _collective(
        self, op: str, x: Node, axes: Sequence[str], shape: Sequence[Extent], words: str = ""
    ) -> Node:
        over = self._among(axes)
        for dim, extent in enumerate(x.shape):
            if any(set(each.axes) & set(over) for each in self.symbols.shards_in(extent).values()):
                raise CompileError(
                    f"{op} needs one shape on all ranks along {', '.join(map(repr, over))}, but "
                    f"dimension {dim} of {self.symbols.show(x.shape)} differs among them\n"
                    "reduce that dimension first, or pad the tensor so that the ranks divide it"
                )
        node = self._node(x.dtype, shape, [x])
        is_same = op in ("all_reduce", "all_gather")
        node.differs = x.differs.difference(over) if is_same else x.differs.union(over)
        self._statement(
            [],
            f"{node.name}.start = coll.{op} ({x.name}) over {axes_text(over)} {words}because "
            f'"the code calls it" : ({x.type}) -> !coll.pending<{node.type}>',
        )
        return self._define(node, f"coll.done {node.name}.start : <{node.type}>")

    def all_reduce(self, x: Node, axes: str | Sequence[str]) -> Node:
        return self._collective("all_reduce", x, read_axes(axes), x.shape)

    def all_gather(self, x: Node, axis: str) -> Node:
        return self._collective("all_gather", x, [axis], (self.need_mesh().size(axis), *x.shape))

    def reduce_scatter(self, x: Node, axis: str) -> Node:
        return self._collective("reduce_scatter", x, [axis], x.shape[1:])

    def all_to_all(self, x: Node, axis: str) -> Node:
        return self._collective("all_to_all", x, [axis], x.shape)

    def permute(self, x: Node, axis: str, targets: Sequence[int]) -> Node:
        return self._collective("permute", x, [axis], x.shape, f"to {list(targets)} ")


def _closed(dims: Sequence[Dim]) -> Sequence[Dim]:
    if any(dim is ANY for dim in dims):
        raise CompileError(
            "local code must know its shapes, so hd.ANY cannot stand here\nuse an axis or None"
        )
    return dims
