"""Ways into the simulator, for Heddle's own tests."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import _native, _targets
from ._launch import caching


class LineCounts(NamedTuple):
    """What the simulator counted on one source line."""

    file: str
    line: int
    instructions: int
    bank_conflicts: int
    sectors: int


def launch_ir(ir: str, target: str, grid: Any, *args: Any) -> list[LineCounts]:
    """Compiles and runs tile or per-thread IR, past every cache.

    `args` are the run-time arguments alone. Only a `sim:` target gives counts.
    """
    image = _native.compile(caching.encode(ir), target, "image")
    module = _native.Module(image, target, _targets.device_for(target))
    return [LineCounts(*line) for line in module.launch(grid, args)]
