"""Loads a checkpoint, once every rank has found that it can."""

from __future__ import annotations

import os
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

from .._errors import FileError, MissingFileError, with_article
from . import _directory, _manifest, _objects
from ._matching import Matcher
from ._ranks import Ranks
from ._reading import Reader


def check_state(state: object) -> None:
    if not isinstance(state, MutableMapping):
        kind = with_article(type(state).__name__)
        raise TypeError(f"the state must be a dict, such as {{'model': model}}, not {kind}")


def _find(path: Path) -> Path:
    """A checkpoint, or the last one of a run."""
    if (path / _manifest.NAME).exists():
        return path
    if steps := _directory.steps(path):
        return _directory.path_of(path, steps[-1])
    raise MissingFileError(f"{path}: it holds no {_manifest.NAME}, and no checkpoint", path)


def _is_below(name: str, names: set[str]) -> bool:
    while name and name not in names:
        name = name.rpartition("/")[0]
    return bool(name)


def load_from(folder: Path, state: Any, ranks: Ranks, strict: bool) -> Any:
    with ranks.together("match the state") as matches:
        reader = Reader(folder)
        matcher = Matcher(reader, ranks, strict, _objects.name_parameters(state))
        tree = reader.manifest["state"]
        finish = matcher.create(tree) if state is None else matcher.entries(state, tree, "")
        matches.offer = reader.manifest["crc32"], matcher.unclaimed if strict else []
    if len({checksum for checksum, _ in matches.offers}) > 1:
        raise FileError(f"{folder}: another rank is loading another checkpoint")
    unclaimed = [set(names) for _, names in matches.offers]
    for name in sorted(set().union(*unclaimed)):
        if all(_is_below(name, names) for names in unclaimed):
            raise FileError(f"{folder}: the state has no place for '{name}'; strict=False skips it")
    with ranks.together("check the files"):
        reader.check()
    with ranks.together("read the files"):
        reader.read()
    result = finish()
    for load_optimizer in matcher.last:
        load_optimizer()
    return result


def load(
    path: str | os.PathLike[str], state: Any = None, *, strict: bool = True, alone: bool = False
) -> Any:
    """Loads a checkpoint, or the last one in a run's directory. It writes and locks nothing.

    Args:
        state: A dict that is filled in place and returned, as by `Manager.restore`. Without one,
            the result is all that was saved, with whole tensors on the host.
        strict: Whether it is an error if only one side has a key.
        alone: Whether this rank loads by itself. It does if there is no `state`.
    """
    if state is not None:
        check_state(state)
    ranks, path = Ranks(alone or state is None), Path(path).expanduser()
    name = ranks.on_first("find a checkpoint", lambda: os.path.relpath(_find(path), path))
    return load_from(path / name, state, ranks, strict)


def verify(path: str | os.PathLike[str]) -> None:
    """Raises `hd.FileError` unless every byte of a checkpoint is as it was saved."""
    reader = Reader(_find(Path(path).expanduser()))
    reader.check(reader.manifest["files"])
