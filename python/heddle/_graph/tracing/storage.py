"""Views that alias as NumPy's do, on top of nodes that never change.

A storage holds its latest node. Reading a view applies it to that node, and writing one makes the
storage a new node.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..._errors import CompileError
from .. import arrays
from ..ir.nodes import Node
from ..ir.sizes import Extent, Shape, coordinates, product, row_major, slope, with_coordinates


@dataclass(frozen=True, slots=True)
class View:
    """The whole storage, or a step from `parent`: linear `indices` into it, or else a reshape.

    The strides and the offset are those that NumPy's view would have.
    """

    shape: Shape
    strides: Shape
    offset: Extent = 0
    parent: View | None = None
    indices: Shape | None = None

    def at(self, indices: Sequence[Extent], shape: Sequence[Extent]) -> View:
        if tuple(shape) == self.shape and tuple(indices) == coordinates(len(shape)):
            return self
        address = self.offset + sum(i * s for i, s in zip(indices, self.strides, strict=True))
        strides = tuple(slope(address, dim) for dim in range(len(shape)))
        offset = with_coordinates(address, [0] * len(shape))
        if self.indices is None:
            return View(tuple(shape), strides, offset, self, tuple(indices))
        joined = tuple(with_coordinates(index, indices) for index in self.indices)
        return View(tuple(shape), strides, offset, self.parent, joined)

    def reshaped(self, shape: Shape) -> View | None:
        """None if that takes a copy for some values of the symbols."""
        strides = _strides_for(self, shape)
        return None if strides is None else self.with_strides(shape, strides)

    def with_strides(self, shape: Shape, strides: Shape) -> View:
        if shape == self.shape:
            return self
        parent = self.parent if self.parent and self.indices is None else self
        return View(shape, strides, self.offset, parent)

    def read(self, whole: Node) -> Node:
        if self.parent is None:
            return whole
        outer = self.parent.read(whole)
        if self.indices is None:
            return arrays.reshape(outer, self.shape)
        return outer.builder.view(outer, self.indices, self.shape)

    def write(self, whole: Node, values: Node) -> Node:
        if self.parent is None:
            return values
        if self.indices is None:
            outer = arrays.reshape(values, self.parent.shape)
        elif (inverse := _inverse(self.indices, self.shape, self.parent.shape)) is not None:
            outer = values.builder.view(values, inverse, self.parent.shape)
        else:
            outer = arrays.put_view(self.parent.read(whole), self.indices, values)
        return self.parent.write(whole, outer)

    @property
    def repeats(self) -> bool:
        return 0 not in self.shape and any(
            s == 0 and n not in (0, 1) for n, s in zip(self.shape, self.strides, strict=True)
        )


def _strides_for(view: View, shape: Shape) -> Shape | None:
    """Each run of dimensions that lie end to end must become whole dimensions of `shape`."""
    if shape == view.shape:
        return view.strides
    runs: list[tuple[Extent, Extent]] = []
    for extent, stride in zip(view.shape, view.strides, strict=True):
        if runs and runs[-1][1] == extent * stride:
            runs[-1] = runs[-1][0] * extent, stride
        elif extent != 1:
            runs.append((extent, stride))
    if len(runs) <= 1 or product(shape) == 0:
        return tuple(each * (runs[0][1] if runs else 1) for each in row_major(shape))
    strides: list[Extent] = []
    covered: Extent = 1
    for extent in reversed(shape):
        strides.insert(0, covered * runs[-1][1] if runs else 1)
        covered *= extent
        if runs and covered == runs[-1][0]:
            runs.pop()
            covered = 1
    return None if runs else tuple(strides)


def _inverse(indices: Shape, shape: Shape, outer: Shape) -> list[Extent] | None:
    """The indices that undo a view, if it only permutes, reverses, or adds and drops ones."""
    inverse: list[Extent] = [0] * len(shape)
    left = [dim for dim, extent in enumerate(shape) if extent != 1]
    for index, extent, back in zip(indices, outer, coordinates(len(outer)), strict=True):
        if extent == 1:
            continue
        dims = [dim for dim in left if slope(index, dim) != 0]
        if len(dims) != 1 or shape[dims[0]] != extent:
            return None
        is_reversed = index == extent - 1 - coordinates(len(shape))[dims[0]]
        if not is_reversed and index != coordinates(len(shape))[dims[0]]:
            return None
        inverse[dims[0]] = extent - 1 - back if is_reversed else back
        left.remove(dims[0])
    return None if left else inverse


class Storage:
    """The memory behind a tensor and its views."""

    __slots__ = ("doubts", "first", "is_argument", "node", "refusal", "region")

    def __init__(self, node: Node) -> None:
        self.first = self.node = node
        self.region = node.builder.region
        self.is_argument = False
        #: Why it cannot be written, if so.
        self.refusal: str | None = None
        #: Each guards that a reshape is a view, or a copy. Only a write can tell, so they wait.
        self.doubts: list[Callable[[], object]] = []

    def read(self) -> Node:
        """Its node, as the code that is being traced sees it."""
        b = self.node.builder
        return b.reach(self.node) if b.scope else self.node

    def settle(self) -> None:
        while self.doubts:
            self.doubts.pop()()

    def reshape(self, view: View, shape: Shape) -> tuple[Storage, View | None]:
        """A view where NumPy's would be one at the sizes that are traced, and otherwise a copy."""
        if reshaped := view.reshaped(shape):
            return self, reshaped
        symbols = self.node.builder.symbols
        now = [tuple(map(symbols.typical, each)) for each in (view.shape, view.strides, shape)]
        if (strides := _strides_for(View(now[0], now[1]), now[2])) is not None:
            self.doubts.append(lambda: [symbols.fix(n) for n in (*view.shape, *view.strides)])
            return self, view.with_strides(shape, strides)

        def keep_apart() -> None:
            moving = [dim for dim, n in enumerate(view.shape) if not symbols.at_most(n, 1)]
            for outer, inner in itertools.pairwise(moving):
                symbols.equal(view.strides[outer], view.shape[inner] * view.strides[inner])

        copy = Storage(arrays.reshape(view.read(self.read()), shape))
        for each in (self, copy):
            each.doubts.append(keep_apart)
        return copy, None

    def write(self, view: View, values: Node) -> None:
        b = values.builder
        if self.refusal:
            raise CompileError(self.refusal)
        if view.repeats:
            raise CompileError("cannot write to a broadcast tensor, whose elements share memory")
        if self.region is not b.region:
            raise CompileError(
                "inside hd.recompute, hd.shard_map or a backward rule, a tensor from outside "
                "cannot change\nchange a copy of it, made with .copy()"
            )
        self.settle()
        whole = self.node
        self.node = view.write(whole, b.broadcast(arrays.cast(values, whole.dtype), view.shape))
