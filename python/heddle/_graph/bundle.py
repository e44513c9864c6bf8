"""A compiled graph as the runtime has it: flat arguments in, flat results out."""

from __future__ import annotations

import functools
import math
import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .. import _dtypes, _native, _targets
from .._distributed import transports
from .._errors import FileError, Unsuited
from .._frameworks import refuse_jax
from .._interop import CODE_OF_NAME
from .results import PlacedResults, Results

__all__ = ["MAGIC", "Bundle", "Unsuited", "Value"]

MAGIC = b"HEDDLEB\n"

_KINDS = "tensor", "int", "float", "bool"


class Value(NamedTuple):
    """An argument or a result. An extent or a stride is None if it depends on the arguments.

    Attributes:
        shape: That of rank 0's shard, which is (0,) for a value of another stage.
        whole: Its shape before it is split.
        splits: For each dimension, its parts' extents and axes. Empty if it is not split.
        stage: The axis and the coordinate of the ranks that hold it, unless all do.
        memory: "host" or a directory, unless it lives on the device.
    """

    name: str
    kind: str
    dtype: str
    shape: tuple[int | None, ...]
    strides: tuple[int | None, ...]
    updated: bool
    constant: bool
    whole: tuple[int | None, ...]
    splits: tuple[tuple[tuple[int, tuple[str, ...]], ...], ...]
    stage: tuple[str, int] | None
    memory: str | None


class Bundle:
    """A verified bundle, from its bytes or its file. Its first run on a device loads it there.

    With a mesh, all ranks run it together, each on its own shards. An argument of another stage
    is ignored, and such a result is None.

    Attributes:
        arguments: Those that a caller passes. A saved bundle holds its constants.
        launches: The number of steps in a run.
    """

    def __init__(self, source: bytes | str | os.PathLike[str]) -> None:
        self._native = _native.Bundle(os.fsencode(source), is_path=not isinstance(source, bytes))
        described = self._native.describe()
        self.name, self.target, self.notes, self.launches, self.mesh = described[:5]
        self.arguments, self.results = (
            tuple(Value(x[0], _KINDS[x[1]], *x[2:]) for x in values) for values in described[5:]
        )
        for value in (*self.arguments, *self.results):
            if value.kind == "tensor" and value.dtype not in CODE_OF_NAME:
                raise FileError(
                    f"'{value.name}' of {self.name} has the unknown dtype {value.dtype!r}"
                )
        self._size = math.prod(self.mesh.values())

    def _is_absent(self, value: Value) -> bool:
        if value.stage is None or self._size == 1:
            return False
        axis, index = value.stage
        inner = math.prod(list(self.mesh.values())[list(self.mesh).index(axis) + 1 :])
        return transports.world_for(self.mesh).rank // inner % self.mesh[axis] != index

    @functools.cached_property
    def _joined(self) -> _native.Bundle:
        if self._size == 1:
            return self._native
        if self.target.startswith("sm_"):
            transports.load_nccl()
        return self._native.join(transports.world_for(self.mesh).native)

    @functools.cached_property
    def _results(self) -> Results | PlacedResults:
        dtypes = [_dtypes.dtype(result.dtype) for result in self.results]
        if not any(result.stage or result.memory for result in self.results):
            return Results(dtypes)
        memories = [result.memory for result in self.results]
        return PlacedResults(dtypes, memories, list(map(self._is_absent, self.results)))

    @functools.cached_property
    def _first_tensor(self) -> int | None:
        """One on the device comes before one that is kept elsewhere."""
        pairs = enumerate(self.arguments)
        tensors = [i for i, x in pairs if x.kind == "tensor" and not self._is_absent(x)]
        return min(tensors, key=lambda i: self.arguments[i].memory is not None, default=None)

    def _locate(self, target: str) -> _native.Device:
        """The ranks on one machine share out its GPUs."""
        turn = transports.world_for(self.mesh).local_rank if self._size > 1 else 0
        return _targets.device_for(target, turn)

    def __repr__(self) -> str:
        return f"<bundle {self.name} for {self.target}>"

    def __call__(self, *arguments: object) -> Any:
        """Runs it. Returns the result, or a tuple unless there is just one."""
        refuse_jax(self.name, arguments)
        results = self.run(arguments)
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, arguments: Sequence[object], like: object = None) -> list[Any]:
        """Returns new results of the kind and device of `like`, or else of the first tensor.

        Raises `Unsuited` if the kernels were compiled for sizes too unlike these.
        """
        return self._run(arguments, like, traces=False)[0]

    def trace(self, arguments: Sequence[object], path: str | os.PathLike[str]) -> list[Any]:
        """Runs it, and writes the time of each step to a file that Perfetto opens.

        Each rank writes the steps of all, so they may give the same path.
        """
        results, text = self._run(arguments, None, traces=True)
        if self._size == 1:
            Path(path).write_text(text or "", encoding="utf-8")
            return results
        draft = Path(path).with_name(f".heddle-{uuid.uuid4().hex}.tmp")
        try:
            draft.write_text(text or "", encoding="utf-8")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        return results

    def _run(
        self, arguments: Sequence[object], like: object, traces: bool
    ) -> tuple[list[Any], str | None]:
        first = self._first_tensor
        if like is None and first is not None and first < len(arguments):
            like = arguments[first]
        allocate = self._results.allocate
        results, text = self._joined.run(arguments, like, allocate, self._locate, traces)
        return self._results.finish(like, results), text

    def arena_bytes(self, arguments: Sequence[object]) -> int:
        """The memory that a run on these arguments needs, besides its results."""
        launch = transports.launched() if self._size > 1 else None
        if launch and launch.size == self._size:
            return self._native.view(launch.rank).arena_bytes(arguments)
        return self._native.arena_bytes(arguments)

    def save(
        self, path: str | os.PathLike[str], constants: Sequence[object] = (), notes: str = ""
    ) -> None:
        """Writes it with the values of the `constant` arguments. Readers never see half a file.

        Those that are split are given whole, and those of every stage are given.
        """
        name, text = os.fsencode(path), notes.encode()
        if b"\0" in name + text:
            raise ValueError("a bundle's path and notes cannot hold a null character")
        self._native.save(name, constants, text)
