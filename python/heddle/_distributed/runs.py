"""Between the whole tensors that a caller passes and gets, and the local parts of a bundle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _dtypes
from .._errors import Error, LaunchError
from .._frameworks import is_torch
from . import kinds
from .dtensor import as_sharded, is_dtensor
from .mesh import Mesh
from .placement import Home, Part
from .sharded import Sharded

if TYPE_CHECKING:
    from .._graph.bundle import Value


def local_of(x: Any) -> Any:
    """The array that a bundle takes for a leaf."""
    if isinstance(x, Sharded):
        x._need_elements()
        return x._local
    return x.to_local().contiguous() if is_dtensor(x) else x


def like_of(x: Any) -> Any:
    """An array of the kind and the device of a leaf."""
    if isinstance(x, Sharded):
        x._need_elements()
        return x._like
    return x._local_tensor if is_dtensor(x) else x


def home_in_bundle(value: Value, mesh: Mesh | None) -> Home:
    whole = tuple((Part(extent),) for extent in value.whole or value.shape)
    splits = tuple(tuple(Part(*part) for part in split) for split in value.splits)
    return Home(mesh, splits or whole, value.stage, value.memory)


def wrap(
    parts: Sequence[Any],
    values: Sequence[Value],
    mesh: Mesh | None,
    like: Any,
    stated: Sequence[Home | None] = (),
) -> list[Any]:
    """A bundle's results. One is `Sharded` if it is not plain, or if its line of code cuts it."""

    def one(part: Any, value: Value, said: Home | None) -> Any:
        home = home_in_bundle(value, mesh)
        shape: Any = value.whole if part is None or home.axes else part.shape
        if not home.axes:
            home = home._replace(splits=tuple((Part(n),) for n in shape))
        if said and said.axes and said.is_closed:
            home = home._replace(splits=said.splits)
        if home.is_plain:
            return part
        sample = np.empty(0) if like is None else like.detach() if is_torch(like) else like
        return Sharded._of(part, shape, _dtypes.dtype(value.dtype), home, kinds.adopt(sample))

    return [*map(one, parts, values, [*stated, *[None] * len(parts)])]


def check_homes(
    name: str, given: Sequence[Any], values: Sequence[Value], mesh: Mesh | None
) -> None:
    """For a compiled graph. Its bundle sees only parts, which may happen to fit."""
    for x, value in zip(map(as_sharded, given), values, strict=False):
        if value.kind != "tensor":
            continue
        wanted = home_in_bundle(value, mesh)
        if not isinstance(x, Sharded):
            if wanted.axes or wanted.stage:
                raise LaunchError(f"{name}: '{value.name}' must be {wanted}; use hd.shard")
        elif x.mesh not in (None, mesh) and not x._home.normalized()._replace(memory=None).is_plain:
            raise LaunchError(f"{name}: '{value.name}' is on {x.mesh}, not on {mesh}")
        elif _cuts(x._home) != _cuts(wanted) or x.stage != wanted.stage:
            whole = f" of shape {value.whole}," * bool(wanted.axes)
            raise LaunchError(f"{name}: '{value.name}' must be{whole} {wanted}, but is {x}")


def _cuts(home: Home) -> object:
    normal = home.normalized()
    return normal.splits if normal.axes else None


def prepare(mesh: Mesh | None) -> None:
    """A bundle finds its ranks by itself, but only the mesh knows how long to wait for them."""
    if mesh is not None and mesh._timeout is not None:
        mesh._world()


@contextmanager
def together(mesh: Mesh | None) -> Iterator[None]:
    """For what comes before a run. If it fails here, the ranks that wait in the run hear why."""
    try:
        yield
    except Exception as error:
        tell_others(mesh, error)
        raise


def tell_others(mesh: Mesh | None, error: Exception) -> None:
    if mesh is None or mesh.size() == 1:
        return
    from . import transports

    if (launched := transports.launched()) and launched.size == mesh.size():
        # If the others are gone, this rank's own error still says more.
        with suppress(Error):
            mesh._world().refuse(f"{type(error).__name__}: {error}")
