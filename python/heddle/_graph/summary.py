"""What a compiled graph's report says of communication and memory, as values."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

_T = TypeVar("_T")


@dataclass(frozen=True)
class Collective:
    """One exchange among the ranks that differ along `axes`."""

    #: "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "permute", "send" or "receive".
    kind: str
    axes: tuple[str, ...]
    #: Of the buffer that each rank passes.
    bytes: int
    #: How many travel together.
    tensors: int
    cause: str
    file: str | None = None
    line: int | None = None
    stage: int | None = None
    #: The pieces in which it travels, so that a matrix product can run beside it.
    chunks: int = 1


@dataclass(frozen=True)
class Transfer:
    """One copy between "device", "host" and directories."""

    source: str
    target: str
    bytes: int
    cause: str
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Footprint:
    """The bytes that each of some ranks needs. The first four are on the device."""

    arguments: int
    results: int
    arena: int
    peak: int
    #: By memory, those that are off the device.
    memories: Mapping[str, int]
    #: Of those bytes, the ones that are neither arguments nor results.
    arenas: Mapping[str, int]
    #: How many ranks it is true of; and by axis, their first and last coordinates.
    ranks: int
    where: Mapping[str, list[int]]


def read(kind: type[_T], items: list[dict[str, Any]]) -> list[_T]:
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]

    def one(item: dict[str, Any]) -> _T:
        axes = tuple(item.get("axes", ()))
        item = item | {"source": item.get("from"), "target": item.get("to"), "axes": axes}
        return kind(**{name: item[name] for name in names & item.keys()})

    return [*map(one, items)]
