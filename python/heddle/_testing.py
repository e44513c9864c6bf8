"""Ways into the simulator, for Heddle's own tests."""

from __future__ import annotations

from typing import Any

from . import _native, _targets
from ._frameworks import leaves
from ._launch import caching
from ._launch.kernel import LineCounts


def launch_ir(ir: str, target: str, grid: Any, *args: Any) -> list[LineCounts]:
    """Compiles and runs tile or per-thread IR, past every cache.

    `args` are the run-time arguments alone, or tuples of them. Only a `sim:` target gives counts.
    """
    given = tuple(x for x in leaves(args) if x is not None)
    image = _native.compile(caching.encode(ir), target, "image")
    module = _native.Module(image, target, _targets.device_for(target))
    return [LineCounts(*line) for line in module.launch(grid, given)]
