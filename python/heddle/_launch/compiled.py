"""What `kernel.compile` takes and gives."""

from __future__ import annotations

import functools
import importlib.util
import linecache
import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import _dtypes, _native, _targets
from .._arrays.array import Array, dense_strides, read_shape
from .._arrays.packed import Format, PackedArray
from .._errors import CompileError
from .._interop import code_of
from . import caching
from .pictures import Layouts, read_layouts

_STAGES = ("tile", "block", "thread", "llvm")
#: What tiles are chosen for, where a named extent comes without a typical value.
TYPICAL_EXTENT = 512


@dataclass(frozen=True, init=False)
class TensorSpec:
    """Stands for a tensor in `compile`, without its memory.

    `strides` are in elements, and row-major by default. The tensor is taken to start on an
    aligned address, and to overlap no other argument. `packed` is as for `hd.asarray`: True, or a
    target's name for its order. A packed tensor is row-major.

    An extent may be a name, and a graph is then compiled for any extent there. `typical` gives, by
    name, the extents to choose tiles for. Such a tensor is row-major, and its `strides` are ().
    """

    shape: tuple[Any, ...]
    dtype: _dtypes.DType
    strides: tuple[int, ...]
    packed: bool | str = False
    typical: tuple[tuple[str, int], ...] = ()

    def __init__(
        self,
        shape: int | str | Iterable[int | str],
        dtype: object,
        strides: Iterable[int] | None = None,
        *,
        packed: bool | str = False,
        typical: Mapping[str, int] | None = None,
    ) -> None:
        given = [*shape] if np.iterable(shape) and not isinstance(shape, str) else [shape]
        names = [n for n in given if isinstance(n, str)]
        numbers = read_shape([1 if isinstance(n, str) else n for n in given])
        extents = tuple(n if isinstance(n, str) else m for n, m in zip(given, numbers, strict=True))
        usual = tuple(zip(typical or (), read_shape([*(typical or {}).values()]), strict=True))
        for name in {name for name, _ in usual}.difference(names):
            raise ValueError(f"typical has {name!r}, but the shape is {extents}")
        steps = dense_strides(numbers) if strides is None else tuple(map(operator.index, strides))
        if len(steps) != len(given):
            raise ValueError(f"the shape {extents} needs {len(given)} strides, not {len(steps)}")
        element = _dtypes.dtype(dtype)
        format = Format.of(element, packed, len(given))
        if format and steps != dense_strides(numbers):
            raise ValueError(f"a packed TensorSpec is row-major, so its strides cannot be {steps}")
        if names and (format or strides is not None):
            raise ValueError("a TensorSpec with a named extent takes neither strides nor packing")
        steps = () if names else steps
        vars(self).update(shape=extents, dtype=element, strides=steps, packed=packed, typical=usual)


def stand_in(value: object, position: int) -> object:
    """Gives a spec an address that is far from any other, and that nothing reads."""
    if not isinstance(value, TensorSpec):
        return value
    address = (1 << 62) + (position << 50)
    usual = dict(value.typical)
    shape = tuple(usual.get(n, TYPICAL_EXTENT) if isinstance(n, str) else n for n in value.shape)
    dtype, strides = value.dtype, value.strides or dense_strides(shape)
    if format := Format.of(dtype, value.packed, len(shape)):
        shape, dtype = format.carrier_shape(shape), format.carrier
        strides = dense_strides(shape)
    array = Array(None, address, code_of(dtype), shape, strides, _targets.HOST, False)
    return PackedArray(array, format, len(shape) - 1, 0, value.shape[-1], True) if format else array


@functools.cache
def find_ptxas(target: str = "sm_90") -> bytes | None:
    """The one in NVIDIA's Python package, if that is installed and the target is NVIDIA's."""
    if not target.removeprefix("sim:").startswith("sm_"):
        return None
    spec = importlib.util.find_spec("nvidia")
    for folder in (spec and spec.submodule_search_locations) or ():
        for path in sorted(Path(folder).glob("*/bin/ptxas")):
            return bytes(path)
    return None


def _with_source(heading: re.Match[str]) -> str:
    """Completes a heading whose file the compiler cannot read, such as a notebook's cell."""
    return f"{heading[0]} {linecache.getline(heading[1], int(heading[2])).strip()}".rstrip()


class CompiledKernel:
    """A kernel compiled for one target. Each form of it is made when first asked for.

    Attributes:
        target: The target's name.
        asm: PTX, AMD's assembly with its metadata, or the host's assembly.
    """

    def __init__(self, name: str, ir: str, target: str) -> None:
        self._name = name
        self._source = caching.encode(ir)
        self.target = target
        # Made now, so that `compile` is what raises if the kernel does not fit the target.
        self.asm = self._text("asm")

    def _text(self, stage: str) -> str:
        made = _native.compile(self._source, self.target, stage, find_ptxas(self.target))
        return made.decode(errors="surrogateescape")

    @functools.cached_property
    def binary(self) -> bytes:
        """A cubin, which needs `ptxas`; an AMD code object; or the host's object file."""
        return _native.compile(self._source, self.target, "binary", find_ptxas(self.target))

    @functools.cached_property
    def report(self) -> str:
        """What each source line became and why, and the resources that the kernel takes."""
        return re.sub(r"(?m)^(\S.*):(\d+):$", _with_source, self._text("report"))

    @functools.cached_property
    def layouts(self) -> Layouts:
        """For a GPU: the layouts of the kernel's tiles, each with its line and its picture."""
        return read_layouts(self._text("layouts"), self.target)

    def ir(self, stage: str = "tile") -> str:
        """Returns the IR at "tile" or "llvm", or for a GPU also at "block" or "thread"."""
        if stage not in _STAGES:
            raise CompileError(f"unknown stage {stage!r}; the stages are {', '.join(_STAGES)}")
        return self._text(stage)

    def __repr__(self) -> str:
        return f"<kernel {self._name} compiled for {self.target}>"
