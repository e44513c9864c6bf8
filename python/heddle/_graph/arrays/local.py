"""Lets a call of a kernel work on whatever parts of its operands the ranks hold."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ..ir.builder import Builder
from ..ir.nodes import Node
from ..ir.sizes import Extent


def has_ranks(b: Builder) -> bool:
    """Whether the compiler may still split what is made now."""
    mesh = b.mesh
    return mesh is not None and mesh.size() > 1 and not b.is_local


class Local:
    """Code on local parts, between the splits of its inputs and the joins of its outputs.

    All its axes come first. The first tensor that is split by an inferred one decides what that
    stands for, and the others are moved to suit it.
    """

    def __init__(self, b: Builder, named: Sequence[str] = ()) -> None:
        self._b = b
        self._over = list(named)

    def infer(self, extent: Extent) -> str | None:
        """An axis for a dimension whose indices are independent, or None if it stays whole."""
        if not has_ranks(self._b) or not isinstance(extent, int) or extent < 2:
            return None
        self._over.append(self._b.infer())
        return self._over[-1]

    def split(self, x: Node, *dims: Any) -> Node:
        """Dimensions beyond `dims` are whole, and so are those that broadcast."""
        if not self._over:
            return x
        return self._b.split(x, _for_shape(dims, x.shape), self._over)

    def join(self, x: Node, shape: Sequence[Extent], *dims: Any, sum: Sequence[str] = ()) -> Node:
        if not self._over:
            return x
        return self._b.join(x, _for_shape(dims, shape), self._over, sum=sum, shape=tuple(shape))


def _for_shape(dims: Sequence[Any], shape: Sequence[Extent]) -> tuple[Any, ...]:
    return tuple(None if n == 1 else dim for dim, n in itertools.zip_longest(dims, shape))


def along_last_axis(function: Callable[..., Sequence[Node]], xs: Sequence[Node]) -> list[Node]:
    """Applies a function of each row alone to tensors of one shape."""
    local, leading = Local(xs[0].builder), xs[0].shape[:-1]
    dims = [local.infer(extent) for extent in leading]
    results = function(*(local.split(x, *dims) for x in xs))
    return [local.join(y, (*leading, y.shape[-1]), *dims) for y in results]
