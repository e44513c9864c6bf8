"""What a traced launch keeps beside the tensors and sizes that are its operands."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._errors import LaunchError
from .._launch.kernel import Kernel
from .._launch.tuples import map_arguments


@dataclass(frozen=True)
class Slot:
    """Stands for an operand: one of the "written" or "read" tensors, or of the "numbers".

    A "float" is a read tensor of rank 0, since tracing fixes an operator's own floats.
    """

    kind: str
    position: int


class Recipe(NamedTuple):
    """A launch whose arguments hold `Slot`s.

    Attributes:
        choices: The constants that tuning may choose, the default first. For each, `numbers` starts
            with the three extents of a grid.
        target: What `hd.target` had chosen. A backward pass may run after its block has ended.
    """

    kernel: Kernel
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    choices: Sequence[Mapping[str, Any]]
    target: str | None

    def fill(self, supply: Callable[[Slot], Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def fill(x: Any) -> Any:
            if isinstance(x, list):
                return [*map(fill, x)]
            return supply(x) if isinstance(x, Slot) else x

        return map_arguments(self.kernel._dispatcher, self.args, self.kwargs, fill, fill)


_recipes: dict[str, Recipe] = {}
_serials = itertools.count()

#: The quantized weights of the call that is being traced. Its recipes go when one of them does.
owners: ContextVar[Sequence[weakref.ref[Any]]] = ContextVar("heddle.owners", default=())


def register(recipe: Recipe) -> str:
    """The key by which a graph names it. It means nothing in another process."""
    key = f"{recipe.kernel._dispatcher.name}.{next(_serials)}"
    _recipes[key] = recipe
    for owner in filter(None, (reference() for reference in owners.get())):
        weakref.finalize(owner, _recipes.pop, key, None)
    return key


def find(key: str) -> Recipe:
    if key not in _recipes:
        raise LaunchError(
            f"the launch {key} was traced by another process, or for a weight that has been deleted"
        )
    return _recipes[key]
