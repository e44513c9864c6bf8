"""`hd.Sharded`: one rank's handle on a tensor that has a placement."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from .. import _dtypes
from .._arrays.array import read_shape
from .._dtypes import DType
from .._errors import CompileError, LaunchError
from .._frameworks import is_torch
from .._launch.compiled import TensorSpec
from .._tracing import current
from . import kinds
from .mesh import Mesh, read_mesh
from .placement import Box, Dim, Home, Stage, axes_of, read_home, read_splits

# `full` gathers so much from each rank at a time.
_ROUND_BYTES = 1 << 26


def _in_graph(function: Callable[..., Any], reflected: bool = False) -> Any:
    """Where a graph's function uses one that it was not given, it stands for the whole tensor."""

    def method(self: Sharded, *others: Any) -> Any:
        trace = current.get()
        if trace is None:
            self.__dlpack__()
        return (
            function(*others, trace.lift(self))
            if reflected
            else function(trace.lift(self), *others)
        )

    return method


class Sharded:
    """A tensor that is cut among a mesh's ranks, or held by one stage, or kept off the device.

    `hd.shard` and graphs make them, and graphs take them. Each rank has only its own part.
    """

    __module__ = "heddle"
    __array_ufunc__ = None

    def __init__(
        self, local: Any, shape: Sequence[int], dtype: DType, home: Home, like: Any
    ) -> None:
        self._local, self._shape, self._dtype, self._home = local, tuple(shape), dtype, home
        #: An array of its kind on its device; None if it has no elements anywhere.
        self._like = like

    @staticmethod
    def _of(local: Any, shape: Sequence[int], dtype: DType, home: Home, like: Any) -> Sharded:
        """Holds on to no more of `like` than its kind and device."""
        is_on_device = local is not None and home.memory is None
        return Sharded(local, shape, dtype, home, local if is_on_device else kinds.sample_of(like))

    @property
    def local(self) -> Any:
        """This rank's part, row-major, or None off its stage. A change to it changes the tensor."""
        _refuse_in_graph(".local")
        return self._local

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the whole tensor."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The type of its elements."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements of the whole."""
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        """Those of the whole tensor."""
        return self.size * self._dtype.itemsize

    @property
    def mesh(self) -> Mesh | None:
        """The mesh that it is placed on, if any."""
        return self._home.mesh

    @property
    def placement(self) -> tuple[Dim, ...]:
        """How each dimension is cut, as `hd.shard` takes it."""
        return self._home.dims

    @property
    def stage(self) -> Stage | None:
        """The axis and the coordinate of the ranks that alone hold it, or None."""
        return self._home.stage

    @property
    def memory(self) -> str | None:
        """None for the device, "host", or a directory."""
        return self._home.memory

    @functools.cached_property
    def _stated(self) -> Home:
        """What a graph is traced for. Without a mesh, that holds no extent."""
        home = self._home
        return home.normalized() if home.mesh else home._replace(splits=((),) * self.ndim)

    def _coordinates(self, rank: int | None = None) -> dict[str, int]:
        """A spec needs no ranks, and speaks for the first."""
        rank = 0 if rank is None and self._like is None else rank
        return self.mesh.coordinates(rank) if self.mesh else {}

    @property
    def local_shape(self) -> tuple[int, ...]:
        """The shape of this rank's part."""
        return self._home.local_shape(self._coordinates())

    @property
    def is_owner(self) -> bool:
        """Whether this is the first of the ranks that hold its part."""
        return self._home.is_owned(self._coordinates())

    def boxes(self, rank: int | None = None) -> list[Box]:
        """The blocks that a rank holds, by default this one. Only `hd.Parts` make several."""
        return self._home.boxes(self._coordinates(rank))

    def _need_elements(self) -> None:
        if self._like is None:
            raise LaunchError(f"{self!r} was made of an hd.TensorSpec, so it serves only compile")

    def full(self) -> Any:
        """Returns a copy of the whole tensor on each rank. All must call it."""
        _refuse_in_graph(".full()")
        self._need_elements()
        if self.stage is None:
            wants_gradient = is_tracked(self) and sys.modules["torch"].is_grad_enabled()
            if not self._home.axes and wants_gradient:
                return self._local.to(self._like.device, copy=True)
            if not self._home.axes:
                return kinds.copy_to(self._local, None, self._like)
            if wants_gradient or not kinds.view_of(self._local)._device.is_host:
                from .shard import moved

                whole = moved(self, (None,) * self.ndim)
                return whole.full() if isinstance(whole, Sharded) else whole
        # On the host this needs no compile, and it is the only way off a stage.
        whole = kinds.from_numpy(self._gather(), self._dtype, self._like)
        is_on_host = kinds.view_of(self._like)._device.is_host
        return whole if is_on_host else kinds.copy_to(whole, None, self._like)

    def _gather(self) -> Any:
        assert self.mesh is not None
        home, world, dtype = self._home, self.mesh._world(), self._dtype.numpy
        ranks = [self._coordinates(rank) for rank in range(world.size)]
        own = kinds.view_of(self._local).numpy() if self.is_owner else np.empty(0, dtype)
        data = own.reshape(-1).view(np.uint8)
        parts = [bytearray() for _ in ranks]
        cuts = home.normalized()._replace(memory=None)
        purpose = f"full() of {self._dtype} {self._shape} that is {cuts}"
        # The first rank's part is as large as any.
        for start in range(0, math.prod(home.local_shape(ranks[0])) * dtype.itemsize, _ROUND_BYTES):
            found = world.all_gather(data[start : start + _ROUND_BYTES].data, purpose)
            for part, more in zip(parts, found, strict=True):
                part += more
        whole: Any = np.empty([part.extent for split in home.splits for part in split], dtype)
        for at, part in zip(ranks, parts, strict=True):
            if part:
                target = whole[(*home.slices(at), ...)]
                target[...] = np.frombuffer(part, dtype).reshape(target.shape)
        return whole.reshape(self._shape)

    @staticmethod
    def from_local(
        local: Any,
        mesh: Mesh | None,
        *dims: Dim,
        shape: Sequence[int] | None = None,
        stage: Stage | None = None,
        memory: object = None,
    ) -> Sharded:
        """Takes each rank's part as it is, unless that is not row-major or is in another memory.

        Args:
            local: Off its stage, any array of the same kind and dtype.
            dims: As for `hd.shard`.
            shape: That of the whole. Without it all ranks must call this, to compare their parts.
        """
        _refuse_in_graph("Sharded.from_local")
        if isinstance(local, Sharded) or not hasattr(local, "__dlpack__"):
            raise CompileError(f"a local part must be an array, not {type(local).__name__}")
        mesh, local = read_mesh(mesh), kinds.adopt(local)
        view = kinds.view_of(local)
        if view.packed:
            raise CompileError("a packed array cannot be a local part; give the whole to hd.shard")
        whole = _agree(view, mesh, dims, stage) if shape is None else read_shape(shape)
        home = read_home(mesh, dims, whole, stage, memory)
        at = mesh.coordinates() if mesh else {}
        if not home.is_held(at):
            return Sharded._of(None, whole, view.dtype, home, local)
        _check_part(view.shape, whole, home, at)
        part = local
        if home.directory or (home.memory and not view._device.is_host):
            part = kinds.copy_to(local, home.memory, local)
        elif not kinds.is_dense(local):
            part = local.contiguous() if is_torch(local) else kinds.copy_to(local, None, local)
        return Sharded._of(part, whole, view.dtype, home, local)

    def with_local(self, local: Any) -> Sharded:
        """A tensor of this shape and placement, with other parts of any dtype."""
        if isinstance(local, TensorSpec):
            return Sharded(local, self._shape, local.dtype, self._home, None)
        given = self._like if local is None else local
        made = Sharded.from_local(
            given,
            self.mesh,
            *self.placement,
            shape=self._shape,
            stage=self.stage,
            memory=self.memory,
        )
        made._like = self._like if self.memory else made._like
        return made

    def zeros_like(self, dtype: object = None) -> Sharded:
        """Zeros of this shape, placement and memory."""
        element = self._dtype if dtype is None else _dtypes.dtype(dtype)
        if self._like is None:
            return self.with_local(TensorSpec(self.local_shape, element))
        like = kinds.zeros([0], element, None, self._like)
        is_held = self._local is not None
        part = kinds.zeros(self.local_shape, element, self.memory, like) if is_held else None
        return Sharded._of(part, self._shape, element, self._home, like)

    def to_dtensor(self) -> Any:
        """PyTorch's `DTensor` of the same parts, which it shares if it can."""
        from .dtensor import to_dtensor

        return to_dtensor(self)

    @staticmethod
    def from_dtensor(dtensor: Any) -> Sharded:
        """Shares the parts of PyTorch's `DTensor`, if they are cut as Heddle can."""
        from .dtensor import from_dtensor

        return from_dtensor(dtensor)

    def __dlpack__(self, *_: object, **__: object) -> NoReturn:
        raise LaunchError(
            f"only a graph can compute with {self!r}\n"
            "its .local is this rank's part, and .full() gathers the whole"
        )

    __array__ = __dlpack_device__ = __dlpack__

    def __repr__(self) -> str:
        mesh = f" on {self.mesh}" * bool(self.mesh)
        return f"<hd.Sharded {self._dtype} of shape {self._shape}, {self._home}{mesh}>"

    __add__, __radd__ = _in_graph(operator.add), _in_graph(operator.add, True)
    __sub__, __rsub__ = _in_graph(operator.sub), _in_graph(operator.sub, True)
    __mul__, __rmul__ = _in_graph(operator.mul), _in_graph(operator.mul, True)
    __truediv__, __rtruediv__ = _in_graph(operator.truediv), _in_graph(operator.truediv, True)
    __matmul__, __rmatmul__ = _in_graph(operator.matmul), _in_graph(operator.matmul, True)
    __iadd__, __isub__, __imul__ = map(_in_graph, (operator.iadd, operator.isub, operator.imul))
    __pow__, __neg__ = _in_graph(operator.pow), _in_graph(operator.neg)
    __getitem__, __setitem__ = _in_graph(operator.getitem), _in_graph(operator.setitem)
    T = property(_in_graph(operator.attrgetter("T")), doc="In a graph, the whole, transposed.")


def is_tracked(x: Sharded) -> bool:
    """Whether PyTorch wants its gradient."""
    part = x._like if x._local is None else x._local
    return is_torch(part) and bool(part.requires_grad)


def _refuse_in_graph(name: str) -> None:
    if current.get() is not None:
        from .._graph.tracing.locations import refuse

        raise refuse(
            f"a graph's function sees whole tensors, so it cannot use {name}\n"
            "use the hd.Sharded itself; inside hd.shard_map, code sees its local parts"
        )


def _check_part(given: Sequence[int], whole: Sequence[int], home: Home, at: dict[str, int]) -> None:
    if tuple(given) != (wanted := home.local_shape(at)):
        raise LaunchError(
            f"the rank at {at} has a part of shape {tuple(given)}, but of a tensor of shape "
            f"{tuple(whole)} that is {home}, it holds {wanted}\n"
            "shards have ceil(extent / ranks) elements, and only the last ones fewer"
        )


def _agree(view: Any, mesh: Mesh | None, dims: Sequence[Dim], stage: object) -> tuple[int, ...]:
    """The shape of the whole. All ranks see all parts, so all raise the same error."""
    if mesh is None:
        return tuple(view.shape)
    held = read_home(mesh, (), (), stage, None)
    found = mesh.all_gather_object([view.dtype.name, view.shape])
    if len(dtypes := {dtype for dtype, _ in found}) > 1:
        raise LaunchError(f"the ranks' parts differ in dtype: {', '.join(sorted(dtypes))}")
    everyone = ((mesh.coordinates(rank), shape) for rank, (_, shape) in enumerate(found))
    parts = [(at, shape) for at, shape in everyone if held.is_held(at)]
    origin, first = parts[0]

    def extent(dim: int, axes: Sequence[str]) -> int:
        others = origin.keys() - axes
        line = (shape for at, shape in parts if all(at[axis] == origin[axis] for axis in others))
        return sum(shape[dim] for shape in line if dim < len(shape))

    splits = read_splits(dims, [0] * len(first))
    whole = tuple(extent(dim, axes_of([split])) for dim, split in enumerate(splits))
    home = read_home(mesh, dims, whole, stage, None)
    for at, shape in parts:
        _check_part(shape, whole, home, at)
    return whole
