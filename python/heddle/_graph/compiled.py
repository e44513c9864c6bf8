"""What `graph.compile` gives."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Sequence
from typing import Any

from .._distributed import runs
from .._distributed.dtensor import as_sharded
from .._distributed.sharded import Sharded
from .._errors import CompileError, LaunchError
from .._frameworks import untraced
from .._launch.compiled import CompiledKernel, _with_source
from . import saved, summary
from .autograd import without_gradient
from .bundle import Bundle
from .interface import exemplar
from .program import compile_bundle, compile_stage, read_symbols
from .recording import Recording

_STAGES = ("graph", "plan")


class CompiledGraph:
    """A graph compiled for one target. Calling it never compiles: it refuses other arguments.

    Attributes:
        target: The target's name.
        mesh: The ranks that must call it together, or None.
    """

    __module__ = "heddle"

    def __init__(self, recording: Recording) -> None:
        b = recording.builder
        self.target, self.mesh = b.target, b.mesh
        self._recording = recording
        self._interface = recording.interface
        self._source = b.text(with_conditions=True)
        self._data = compile_bundle(b.name, self._source, b.target, "compile was called")
        self._run = without_gradient(b.name, lambda *given: self._bundle.run(*given))

    @functools.cached_property
    def _bundle(self) -> Bundle:
        return Bundle(self._data)

    def _text(self, stage: str) -> str:
        return compile_stage(self._source, self.target, stage).decode(errors="surrogateescape")

    def _arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], Any]:
        runs.prepare(self.mesh)
        with runs.together(self.mesh):
            return self._read(args, kwargs)

    def _read(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], Any]:
        leaves = self._interface.flatten(args, kwargs)
        for decision in self._recording.decisions:
            if not decision.holds(leaves, read_symbols(self._interface.symbols, leaves)):
                raise LaunchError(
                    f"{self._interface.name}: {decision.place} relied on the value that a scalar "
                    "had when this was compiled"
                )
        runs.check_homes(self._interface.name, leaves, self._bundle.arguments, self.mesh)
        like = runs.like_of(exemplar(self._interface.inputs, leaves))
        return self._recording.with_captured(leaves, like)

    @untraced
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments, like = self._arguments(args, kwargs)
        parts = self._recording.on_parts(self._run, arguments, like)
        results = self._recording.wrap(arguments, parts, self._bundle.results, like)
        return self._interface.assemble(arguments, results)

    @functools.cached_property
    def kernels(self) -> list[CompiledKernel]:
        """Its distinct kernels. One may serve several launches."""
        listed = json.loads(self._text("kernels"))
        return [
            CompiledKernel(each["name"], each["ir"], each.get("target", self.target))
            for each in listed
        ]

    @property
    def launches(self) -> int:
        """How many a call makes."""
        return self._bundle.launches

    @functools.cached_property
    def report(self) -> str:
        """What was fused into each launch, why the rest was not, and the memory taken."""
        return re.sub(r"(?m)^(\S.*):(\d+):$", _with_source, self._text("report"))

    @functools.cached_property
    def _summary(self) -> Any:
        return json.loads(self._text("summary"))

    @property
    def collectives(self) -> list[summary.Collective]:
        """Those of a call, in the order in which they start."""
        return summary.read(summary.Collective, self._summary["collectives"])

    @property
    def transfers(self) -> list[summary.Transfer]:
        """The copies that a call makes between memories."""
        return summary.read(summary.Transfer, self._summary["transfers"])

    @property
    def memory(self) -> list[summary.Footprint]:
        """What a call needs, for each set of ranks that need the same."""
        return summary.read(summary.Footprint, self._summary["ranks"])

    @functools.cached_property
    def svg(self) -> str:
        """A drawing of its launches and the tensors between them, which a notebook shows."""
        return self._text("svg")

    def _repr_svg_(self) -> str:
        return self.svg

    def ir(self, stage: str = "graph") -> str:
        """Returns the IR as it was traced ("graph"), or as launches with their kernels ("plan")."""
        if stage not in _STAGES:
            raise CompileError(f"unknown stage {stage!r}; the stages are {', '.join(_STAGES)}")
        return self._text(stage)

    def arena_bytes(self, /, *args: Any, **kwargs: Any) -> int:
        """The memory that a call with these arguments takes beside them and its results."""
        return self._bundle.arena_bytes([*map(runs.local_of, self._read(args, kwargs)[0])])

    def trace(self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Runs once on these arguments, and writes the time of each launch for Perfetto.

        All ranks of a mesh call it, and the file shows them all.
        """
        self._bundle.trace([*map(runs.local_of, self._arguments(args, kwargs)[0])], path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a bundle for `hd.load` or the C runtime, with the captured arrays as they are.

        It serves every rank of a mesh. All must call this only if a captured array is sharded.
        """
        for decision in self._recording.decisions:
            raise CompileError(
                f"{decision.place} relied on the value of a scalar, which a bundle cannot check\n"
                "mark that parameter hd.Const, or choose with hd.where"
            )
        given = map(as_sharded, self._recording.captured)
        constants = [x.full() if isinstance(x, Sharded) else x for x in given]
        self._bundle.save(path, constants, saved.describe(self._interface))

    def __repr__(self) -> str:
        return f"<graph {self._interface.name} compiled for {self.target}>"
