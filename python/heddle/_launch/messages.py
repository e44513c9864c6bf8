"""Shows what kernels report through `print` and `assert`."""

from __future__ import annotations

import linecache
import warnings

import numpy as np

from .._errors import KernelError
from .._frontend import format_value

_ASSERT, _DROPPED = 1, 2

# Text, or a value: its format, whether it is a float, its shape and its 64-bit elements.
Part = str | tuple[str, bool, list[int], bytes]


def _text(part: Part) -> str:
    if isinstance(part, str):
        return part
    spec, is_float, shape, elements = part
    values = np.frombuffer(elements, np.float64 if is_float else np.int64)
    return format_value(spec, values.reshape(shape))


def show(
    kind: int, kernel: str, file: str, line: int, block: tuple[int, int, int], parts: list[Part]
) -> None:
    """Takes one HeddleMessage from the native module."""
    text = "".join(map(_text, parts))
    if kind == _DROPPED:
        message = f"{kernel} printed more than its log holds, and the rest is lost"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    elif kind == _ASSERT:
        cause = f"{file}:{line}: assertion failed in block {block} of {kernel}"
        source = linecache.getline(file, line).strip()
        raise KernelError(cause + (text and f": {text}") + (source and f"\n    {source}"))
    else:
        print(text)
