"""The kernel behind `hd.asarray`'s casts and `Array.repack`."""

from __future__ import annotations

import math
from typing import Any

from .. import _language as hd
from .. import _native, _targets
from .._launch.kernel import kernel
from .array import Array


@kernel
def convert(x: Any, out: Any, ROWS: hd.Const, COLUMNS: hd.Const) -> None:
    corner = hd.block_id(1) * ROWS, hd.block_id(0) * COLUMNS
    out.store(corner, x.load(corner, (ROWS, COLUMNS)))


def copy_into(x: Array, out: Array) -> None:
    """Stores `x` in a new array of its shape, and waits. Only a last axis may be packed."""
    if x.size == 0:
        return
    rows = math.prod(x.shape[:-1])
    shape = rows, x.size // rows
    if x._reshaped(shape) is None:
        # A packed array's own reshape would unpack it, which comes back here.
        x = x.copy()
    x = x.reshape(shape, copy=False)
    # The padding takes the zeros that are read past the edge, and so no store is a partial one.
    out = out.reshape(shape, copy=False)._whole_blocks()
    height, width = (1, 1024) if rows == 1 else (16, 128)
    # Arrays on a GPU run there, whatever is chosen.
    with _targets.target("cpu"):
        convert[-(-out.shape[1] // width), -(-rows // height)](x, out, height, width)
    if not x._device.is_host:
        # The caller's next launch may be on another stream.
        _native.synchronize()
