"""The types of a kernel's parameters and values, for editors, type checkers and the reference.

The compiler reads only `Const`. It finds the others from each launch's arguments.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from ._dtypes import DType

if TYPE_CHECKING:
    Const: TypeAlias = Any
    Tile: TypeAlias = Any
else:

    class Const:
        """Marks a kernel parameter as known at compile time: `BM: hd.Const = 128`.

        Each new value compiles the kernel anew.
        """

        __module__ = "heddle"

        def __class_getitem__(cls, _: object) -> type:
            return cls

    class Tile:
        """Annotates a tile, a run-time scalar or a Python number. Only the compiler knows which."""

        __module__ = "heddle"


Order: TypeAlias = Literal["relaxed", "acquire", "release", "acq_rel"]


class View(Protocol):
    """Annotates a tensor, as a kernel sees it.

    An element that is outside it, or whose `mask` is false, reads as `fill` and is never written.
    `offsets` and `indices` have an entry for each dimension. A view of one element needs neither:
    `t[i, j].store(x)`.
    """

    @property
    def shape(self) -> tuple[Tile, ...]:
        """The extents, which are run-time values."""

    @property
    def dtype(self) -> DType:
        """The type of the elements."""

    @property
    def ndim(self) -> int:
        """The number of dimensions."""

    @property
    def T(self) -> View:
        """The same elements, with the dimensions reversed."""

    def __len__(self) -> int:
        """Returns the first extent."""

    def __getitem__(self, key: Any) -> View:
        """Returns a part. An index drops its dimension, and a slice `lo:hi` narrows it."""

    def permute(self, *axes: int | Sequence[int]) -> View:
        """Returns the same elements, with the dimensions in this order."""

    def load(
        self, offsets: Tile = (), shape: Tile = None, fill: Tile = 0, *, mask: Tile = None
    ) -> Tile:
        """Reads the tile of `shape` whose first element is at `offsets`."""

    def store(self, offsets: Tile, tile: Tile = None, *, mask: Tile = None) -> None:
        """Casts `tile` to this dtype, and writes it from `offsets` on."""

    def accumulate(self, offsets: Tile, tile: Tile = None, *, mask: Tile = None) -> None:
        """Adds `tile` from `offsets` on, each element atomically."""

    def gather(self, indices: Tile, fill: Tile = 0, *, mask: Tile = None) -> Tile:
        """Reads the elements that `indices` name, which are broadcast together."""

    def scatter(self, indices: Tile, values: Tile, *, mask: Tile = None) -> None:
        """Writes the elements that `indices` name. Of two writes to one element, one lands."""

    def atomic_add(
        self, indices: Tile, values: Tile = None, *, mask: Tile = None, order: Order = "relaxed"
    ) -> Tile:
        """Adds to elements atomically, and returns what they held."""

    def atomic_max(
        self, indices: Tile, values: Tile = None, *, mask: Tile = None, order: Order = "relaxed"
    ) -> Tile:
        """Raises elements to `values` atomically, and returns what they held."""

    def atomic_min(
        self, indices: Tile, values: Tile = None, *, mask: Tile = None, order: Order = "relaxed"
    ) -> Tile:
        """Lowers elements to `values` atomically, and returns what they held."""

    def atomic_exchange(
        self, indices: Tile, values: Tile = None, *, mask: Tile = None, order: Order = "relaxed"
    ) -> Tile:
        """Replaces elements atomically, and returns what they held."""

    def atomic_cas(
        self,
        indices: Tile,
        expected: Tile,
        values: Tile = None,
        *,
        mask: Tile = None,
        order: Order = "relaxed",
    ) -> Tile:
        """Replaces the elements that have the bits of `expected`, and returns what all held."""
