"""Placements: as users write them, as the IR has them, and what each rank then holds."""

from __future__ import annotations

import enum
import itertools
import math
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from .._errors import CompileError
from .._frontend.operations.ir import quote

if TYPE_CHECKING:
    from .mesh import Mesh


class _Open(enum.Enum):
    """In a placement, a dimension whose split is left to the compiler."""

    ANY = enum.auto()

    def __repr__(self) -> str:
        return "hd.ANY"


ANY = _Open.ANY

Axes: TypeAlias = tuple[str, ...]
Stage: TypeAlias = tuple[str, int]


class Part(NamedTuple):
    """The first axis cuts it into shards of `ceil(extent / ranks)`, and the next cuts those."""

    #: An int, but for a shard of a shard that differs among ranks.
    extent: Any
    axes: Axes = ()


#: The parts of a dimension, from the outermost. An open one has none.
Split: TypeAlias = tuple[Part, ...]


def read_axes(given: object) -> Axes:
    axes = () if given is None else tuple(given) if isinstance(given, tuple | list) else (given,)
    if not all(isinstance(axis, str) for axis in axes):
        raise CompileError(
            f"expected the name of a mesh's axis, a tuple of names or None, not {given!r}"
        )
    return axes


@dataclass(frozen=True, init=False)
class Parts:
    """A dimension that is read as a product of several, from the outermost, each with its split.

    A part is `(extent, axes)`, or an extent alone if it is whole. One extent may be -1.
    `Parts((8, "tp"), 64)` cuts 512 columns between heads of 64, and `Parts(2, (-1, "tp"))` gives
    each rank its share of both halves.
    """

    __module__ = "heddle"

    parts: Split

    def __init__(self, *parts: int | tuple[int, str | Sequence[str] | None]) -> None:
        pairs = [each if isinstance(each, tuple | list) else (each, None) for each in parts]
        for pair in pairs:
            if len(pair) != 2 or not isinstance(pair[0], numbers.Integral):
                raise CompileError(f"a part is an extent, or (extent, axes), not {pair!r}")
        extents = [int(extent) for extent, _ in pairs]
        if not extents or extents.count(-1) > 1 or any(n < 1 and n != -1 for n in extents):
            raise CompileError(f"parts need positive extents, and at most one -1, not {extents}")
        made = (Part(n, read_axes(axes)) for n, (_, axes) in zip(extents, pairs, strict=True))
        vars(self).update(parts=tuple(made))

    def __repr__(self) -> str:
        shown = (repr((n, _public(axes)) if axes else n) for n, axes in self.parts)
        return f"hd.Parts({', '.join(shown)})"

    def of(self, extent: int) -> Split:
        """The parts of a dimension of that extent, with -1 worked out."""
        if extent == 0:
            return (Part(0, axes_of([self.parts])),)
        known = math.prod(n for n, _ in self.parts if n > 0)
        split = tuple(Part(n if n > 0 else extent // known, axes) for n, axes in self.parts)
        if math.prod(n for n, _ in split) != extent:
            raise CompileError(f"{self!r} does not multiply to the dimension's extent of {extent}")
        return split


Dim: TypeAlias = str | Sequence[str] | Parts | _Open | EllipsisType | None


def _public(axes: Axes) -> str | Axes | None:
    return axes[0] if len(axes) == 1 else axes or None


def axes_of(splits: Iterable[Split]) -> Axes:
    return tuple(axis for split in splits for part in split for axis in part.axes)


def expand(dims: Sequence[Dim], shape: Sequence[Any], fill: Dim) -> tuple[Dim, ...]:
    """One for each dimension, with `fill` for those that `...` stands for. None given is `...`."""
    gaps = [at for at, dim in enumerate(dims) if dim is ...]
    if len(gaps) > 1:
        raise CompileError("a placement can have only one ...")
    if not dims:
        return (fill,) * len(shape)
    if gaps and len(dims) <= len(shape) + 1:
        return (*dims[: gaps[0]], *[fill] * (len(shape) + 1 - len(dims)), *dims[gaps[0] + 1 :])
    if len(dims) != len(shape):
        raise CompileError(
            f"the placement {tuple(dims)} does not suit a tensor of shape {tuple(shape)}\n"
            "give mesh axes or None for each dimension, or ... for the rest; "
            '("tp", "dp") cuts one dimension twice'
        )
    return tuple(dims)


def read_splits(dims: Sequence[Dim], shape: Sequence[Any], fill: Dim = None) -> tuple[Split, ...]:
    def read(dim: Dim, extent: Any) -> Split:
        if dim is ANY:
            return ()
        return dim.of(extent) if isinstance(dim, Parts) else (Part(extent, read_axes(dim)),)

    splits = tuple(map(read, expand(dims, shape, fill), shape))
    axes = axes_of(splits)
    for axis in (each for each in axes if axes.count(each) > 1):
        raise CompileError(
            f"the placement {tuple(dims)} names the axis {axis!r} twice\n"
            "an axis can cut only one dimension"
        )
    return splits


def read_stage(given: object, mesh: Mesh) -> Stage:
    match given:
        case (str(axis), numbers.Integral() as index):
            if int(index) not in range(mesh.size(axis)):
                raise CompileError(f"{mesh} has no stage {index} on the axis {axis!r}")
            return axis, int(index)
    raise CompileError(f'a stage is an axis and a coordinate, such as ("pp", 0), not {given!r}')


def read_memory(given: object) -> str:
    """Returns "device", "host", or the absolute path of a directory."""
    if given in ("device", "host"):
        return str(given)
    if not isinstance(given, str | os.PathLike) or "\0" in (path := os.fsdecode(given)) or not path:
        raise CompileError(f'memory must be "device", "host" or a directory, not {given!r}')
    if given in ("cpu", "gpu", "cuda", "disk", "nvme"):
        raise CompileError(
            f'memory must be "device", "host" or a directory, not {given!r}\n'
            f'if that is the name of a directory, write "./{given}"'
        )
    return os.path.abspath(os.path.expanduser(path))


def axes_text(axes: Iterable[str]) -> str:
    return f"[{', '.join(map(quote, axes))}]"


def splits_text(splits: Iterable[Split]) -> str:
    def axes(given: Axes) -> str:
        return quote(given[0]) if len(given) == 1 else axes_text(given)

    def text(split: Split) -> str:
        if len(split) > 1:
            return f"({', '.join(f'{n} by {axes(by)}' if by else f'{n}' for n, by in split)})"
        return "?" if not split else axes(split[0].axes) if split[0].axes else "_"

    return f"<[{', '.join(map(text, splits))}]>"


def stage_text(stage: Stage) -> str:
    return f"<{quote(stage[0])} = {stage[1]}>"


def normalize(split: Split, mesh: Mesh) -> Split:
    """In the fewest parts, and without axes of one rank, so that equal splits look the same."""
    result: list[Part] = []
    for extent, given in split:
        axes = tuple(axis for axis in given if mesh.size(axis) > 1)
        if extent == 0:
            return (Part(0),)
        if extent == 1 and not axes:
            continue
        outer = result[-1] if result else None
        ranks = mesh._count(outer.axes) if outer else 1
        if outer and (outer.extent == ranks if axes else outer.extent % ranks == 0):
            result[-1] = Part(outer.extent * extent, outer.axes + axes)
        else:
            result.append(Part(extent, axes))
    return tuple(result) or (Part(1),)


def chunk(extent: int, ranks: int, coordinate: int) -> range:
    size = -(-extent // ranks)
    return range(extent)[coordinate * size : (coordinate + 1) * size]


class Box(NamedTuple):
    """A block of a whole tensor, and where in a rank's local part it lies."""

    offsets: tuple[int, ...]
    local_offsets: tuple[int, ...]
    extents: tuple[int, ...]


class Home(NamedTuple):
    """Where a tensor lives. Its memory is None if that is the device."""

    mesh: Mesh | None
    splits: tuple[Split, ...]
    stage: Stage | None = None
    memory: str | None = None

    @property
    def dims(self) -> tuple[Dim, ...]:
        """As `hd.shard` takes them."""
        return tuple(
            ANY if not split else _public(split[0].axes) if len(split) == 1 else Parts(*split)
            for split in self.splits
        )

    @property
    def axes(self) -> Axes:
        return axes_of(self.splits)

    @property
    def is_closed(self) -> bool:
        return all(self.splits)

    @property
    def is_plain(self) -> bool:
        """Whether it is whole, on the device of every rank."""
        return not (self.axes or self.stage or self.memory)

    @property
    def directory(self) -> str | None:
        return None if self.memory == "host" else self.memory

    def at(self, stage: object) -> Home:
        assert self.mesh is not None
        axis, index = read_stage(stage, self.mesh)
        if axis in self.axes:
            raise CompileError(f"the axis {axis!r} cannot both cut a tensor and hold its stage")
        return self._replace(stage=(axis, index))

    def normalized(self) -> Home:
        if (mesh := self.mesh) is None:
            return self
        return self._replace(splits=tuple(normalize(split, mesh) for split in self.splits))

    def attributes(self) -> list[str]:
        """Those of an argument or a result."""
        items = [f"coll.memory = {quote(self.memory)}"] if self.memory else []
        if self.mesh and self.is_closed:
            items.append(f"coll.placement = #coll.placement{splits_text(self.splits)}")
        if self.stage:
            items.append(f"coll.stage = #coll.stage{stage_text(self.stage)}")
        return items

    def __str__(self) -> str:
        stage = f" at stage {self.stage}" * bool(self.stage)
        memory = f" in the memory {self.memory!r}" * bool(self.memory)
        return f"placed as {self.dims}{stage}{memory}"

    def is_held(self, at: Mapping[str, int]) -> bool:
        return self.stage is None or at[self.stage[0]] == self.stage[1]

    def is_owned(self, at: Mapping[str, int]) -> bool:
        """Whether it is the first of the ranks that hold the same part."""
        named = {*self.axes, *(self.stage or ())[:1]}
        return self.is_held(at) and not any(at[axis] for axis in at.keys() - named)

    def ranges(self, at: Mapping[str, int]) -> list[list[range]]:
        """For each part of each dimension, what the rank with these coordinates holds."""

        def held(part: Part) -> range:
            result = range(part.extent)
            for axis in part.axes:
                assert self.mesh is not None
                inner = chunk(len(result), self.mesh.size(axis), at[axis])
                result = result[inner.start : inner.stop]
            return result

        return [[*map(held, split)] for split in self.splits]

    def slices(self, at: Mapping[str, int]) -> list[slice]:
        """A rank's share of the whole, once that has a dimension for each part."""
        return [slice(each.start, each.stop) for parts in self.ranges(at) for each in parts]

    def within(self, other: Home, at: Mapping[str, int]) -> tuple[list[int], list[slice]] | None:
        """If it only cuts `other` further: a shape for a rank's part of that, and its share."""
        extents, slices = list[int](), list[slice]()
        for old, new in zip(other.splits, self.splits, strict=True):
            if not self.mesh or not axes_of([old]):
                old = tuple(Part(part.extent) for part in new)
            elif normalize(old, self.mesh) == normalize(new, self.mesh):
                old = new
            pairs = zip(old, new, strict=False)
            if len(old) != len(new) or any(
                x != (y.extent, y.axes[: len(x.axes)]) for x, y in pairs
            ):
                return None
            for had, has in zip(*self._replace(splits=(old, new)).ranges(at), strict=True):
                extents.append(len(had))
                slices.append(slice(has.start - had.start, has.stop - had.start))
        return extents, slices

    def local_shape(self, at: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(math.prod(map(len, parts)) for parts in self.ranges(at))

    def boxes(self, at: Mapping[str, int]) -> list[Box]:
        if not self.is_held(at) or 0 in self.local_shape(at):
            return []
        runs = map(_runs, self.splits, self.ranges(at))
        return [
            Box(*(tuple(run[field] for run in each) for field in range(3)))
            for each in itertools.product(*runs)
        ]


def read_home(
    mesh: Mesh | None, dims: Sequence[Dim], shape: Sequence[int], stage: object, memory: object
) -> Home:
    """Outside a graph, where nothing is left to the compiler."""
    splits = read_splits([None if dim is ANY else dim for dim in dims], shape)
    where = "device" if memory is None else read_memory(memory)
    home = Home(mesh, splits, None, None if where == "device" else where)
    if mesh is None:
        if home.axes or stage is not None:
            raise CompileError(
                "outside a graph, a placement needs its mesh\npass mesh=hd.Mesh(...)"
            )
        return home
    mesh._count(home.axes)
    return home if stage is None else home.at(stage)


def _runs(split: Split, held: Sequence[range]) -> list[tuple[int, int, int]]:
    """The start in the whole, the start in the part, and the length of each unbroken stretch."""
    cut = [at for at, part in enumerate(split) if len(held[at]) < part.extent]
    last = max(cut, default=0)
    steps = [math.prod(part.extent for part in split[at + 1 :]) for at in range(last + 1)]
    length = len(held[last]) * steps[last]
    corners = itertools.product(*held[:last], held[last][:1])
    return [
        (sum(map(int.__mul__, corner, steps)), at * length, length)
        for at, corner in enumerate(corners)
    ]


def home_of(x: Any) -> Home | None:
    """What was stated for a traced tensor: as an argument, or by `hd.shard`. A view has none."""
    return None if x.view.parent else x.storage.first.home
