"""Checks the arguments of an operation, and views them as its kernels need."""

from __future__ import annotations

import itertools
import math
import numbers
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

import heddle as hd

from .. import _tracing
from .._arrays.array import dense_strides, device_of, target_of
from .._frameworks import importer_for, is_fake, is_symbolic, is_torch
from .._targets import check_target
from .._tracing import Symbolic
from ._chips import Chip, chip_of, processors_of

Shape = tuple[int, ...]


class Operand(NamedTuple):
    """A shape and strides on the memory of an argument. Deriving one copies nothing."""

    name: str
    # A PyTorch tensor stays one, so that the launch goes to PyTorch's stream. Else an hd.Array.
    base: Any
    dtype: hd.DType
    shape: Shape
    strides: Shape

    @staticmethod
    def of(x: Any, name: str, *, rank: int = 1) -> Operand:
        """Takes an argument that must have at least `rank` dimensions."""
        if not hasattr(x, "__dlpack__"):
            raise hd.LaunchError(f"'{name}' must be an array or a tensor, not {type(x).__name__}")
        try:
            if (trace := _tracing.current.get()) is not None:
                # A graph chooses its own strides, so these only say how views are derived.
                base: Any = trace.tensor(x)
                dtype, strides = base.dtype, dense_strides(base.shape)
            elif is_torch(x):
                # Under torch.compile a detached view is cut off from its base, and its siblings.
                base = x.detach() if x.requires_grad else x
                dtype, strides = hd.dtype(x.dtype), x.stride()
            else:
                base = x if isinstance(x, hd.Array) else hd.asarray(x)
                dtype, strides = base.dtype, base.strides
        except (hd.Error, RuntimeError) as error:
            raise hd.LaunchError(f"'{name}' cannot be used: {error}") from None
        shape = tuple(base.shape)
        if len(shape) < rank:
            raise hd.LaunchError(f"'{name}' has shape {shape}, but needs {rank} or more dimensions")
        return Operand(name, base, dtype, shape, strides)

    @staticmethod
    def of_floats(x: Any, name: str, *, rank: int = 1) -> Operand:
        result = Operand.of(x, name, rank=rank)
        if result.dtype.kind != "float":
            raise hd.LaunchError(f"'{name}' must hold floats, not {result.dtype}")
        if result.dtype.is_narrow:
            raise hd.LaunchError(
                f"'{name}' must hold floats of 16 bits or more, not {result.dtype}"
            )
        return result

    @property
    def array(self) -> Any:
        """What a kernel takes."""
        if isinstance(self.base, hd.Array | Symbolic):
            return self.base._view(self.shape, self.strides)
        if self.shape == self.base.shape and self.strides == self.base.stride():
            return self.base
        return self.base.as_strided(self.shape, self.strides)

    @property
    def chip(self) -> Chip | None:
        """The GPU, real or simulated, whose code a launch would run now."""
        return chip_of(check_target(target_of(self.base)))

    @property
    def on_cpu(self) -> bool:
        return self.chip is None

    @property
    def processors(self) -> int:
        return processors_of(self.chip)

    @property
    def has_vectors(self) -> bool:
        """Whether its matrices' rows, or else their columns, are runs of whole 16-byte vectors."""
        (extent, step), (count, pitch) = sorted(
            zip(self.shape[-2:], self.strides[-2:], strict=True), key=lambda dim: abs(dim[1])
        )
        return step == 1 < count and all(n * self.dtype.bits % 128 == 0 for n in (extent, pitch))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"'{self.name}' of shape {self.shape}"

    def view(self, shape: Sequence[int], strides: Sequence[int]) -> Operand:
        return Operand(self.name, self.base, self.dtype, tuple(shape), tuple(strides))

    def transposed(self) -> Operand:
        """Swaps the last two dimensions."""
        shape, strides = self.shape, self.strides
        return self.view(shape[:-2] + shape[:-3:-1], strides[:-2] + strides[:-3:-1])

    def with_axis(self, at: int) -> Operand:
        """Inserts a dimension of extent 1, which becomes dimension `at`."""
        shape, strides = self.shape, self.strides
        return self.view((*shape[:at], 1, *shape[at:]), (*strides[:at], 0, *strides[at:]))

    def require_broadcast(self, shape: Shape) -> None:
        added = len(shape) - len(self.shape)
        kept = zip(self.shape, shape[added:], strict=False)
        if added < 0 or any(old not in (new, 1) for old, new in kept):
            raise hd.LaunchError(f"{self} does not broadcast to {shape}")

    def broadcast(self, shape: Shape) -> Operand:
        if shape == self.shape:
            return self
        self.require_broadcast(shape)
        added = len(shape) - len(self.shape)
        strides = (0 if n == 1 else s for n, s in zip(self.shape, self.strides, strict=True))
        return self.view(shape, (0,) * added + tuple(strides))

    def dense(self, *shape: int) -> Operand:
        """A contiguous operand in another shape."""
        return self.view(shape, dense_strides(shape))

    def new(self, shape: Sequence[int], dtype: hd.DType | None = None) -> Operand:
        """Allocates a result on this operand's device, by default with its dtype."""
        dtype = dtype or self.dtype
        if is_torch(self.base):
            base = self.base.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype.name))
        else:
            base = hd.empty(shape, dtype, device=self.base.device)
        return Operand("out", base, dtype, tuple(shape), dense_strides(shape))

    def like(self, original: Any) -> Any:
        """This result as the kind of array that the caller passed."""
        if is_torch(original) or isinstance(original, hd.Array) or isinstance(self.base, Symbolic):
            return self.base
        if isinstance(original, np.ndarray):
            return self.base.numpy()
        return convert(self.base) if (convert := importer_for(original)) else self.base


def merge_leading(operands: Sequence[Operand], keep: int) -> list[Operand]:
    """Merges all but the last `keep` dimensions into as few as every operand's strides allow.

    The operands agree on those extents. One dimension always remains, so contiguous tensors of
    any rank share a compiled kernel.
    """
    extents: list[int] = []
    strides: list[list[int]] = []
    for dim, extent in enumerate(operands[0].shape[:-keep]):
        inner = [x.strides[dim] for x in operands]
        if extent == 1:
            continue
        if strides and strides[-1] == [extent * stride for stride in inner]:
            extents[-1] *= extent
            strides[-1] = inner
        else:
            extents.append(extent)
            strides.append(inner)
    if not extents:
        extents, strides = [1], [[0] * len(operands)]
    return [
        x.view((*extents, *x.shape[-keep:]), (*leading, *x.strides[-keep:]))
        for x, leading in zip(operands, zip(*strides, strict=True), strict=True)
    ]


def flat(x: Operand) -> Any:
    """A whole argument as a matrix of its rows, copied only if its strides allow no such view."""
    return x.base.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def new_rows(x: Operand, columns: int) -> tuple[Operand, Any]:
    """A result with a row for each of `x`, and its view as a matrix."""
    out = x.new((*x.shape[:-1], columns))
    return out, out.dense(math.prod(x.shape[:-1]), columns).array


def broadcast_shapes(x: Sequence[int], y: Sequence[int]) -> Shape:
    """As NumPy's, but sizes that `torch.compile` keeps symbolic stay so."""
    pairs = [*itertools.zip_longest(reversed(x), reversed(y), fillvalue=1)][::-1]
    if any(m != 1 and n != 1 and m != n for m, n in pairs):
        raise ValueError(f"{x} and {y} do not broadcast")
    return tuple(n if m == 1 else m for m, n in pairs)


def row_grid(shape: Shape, rows: int) -> tuple[int, int]:
    """A block for each `rows` rows of each matrix."""
    return hd.cdiv(shape[-2], rows), math.prod(shape[:-2])


def empty_like(x: Any, dtype: object = None) -> Any:
    """Returns a row-major array of the kind, shape and device of `x`. Its elements are not set."""
    given = Operand.of(x, "x", rank=0)
    return given.new(given.shape, None if dtype is None else hd.dtype(dtype)).like(x)


def require_same_dtype(first: Operand, *others: Operand) -> None:
    for other in others:
        if other.dtype is not first.dtype:
            raise hd.LaunchError(
                f"'{first.name}' holds {first.dtype} but '{other.name}' holds {other.dtype}; "
                "convert one of them"
            )


def require_shape(x: Any, shape: Sequence[Any], suited: object = None, *, name: str = "") -> None:
    """A string in `shape` stands for any extent. What is no operand needs a `name`."""
    pairs = zip(x.shape, shape, strict=True)
    if len(x.shape) != len(shape) or any(not isinstance(n, str) and m != n for m, n in pairs):
        given = f"'{name}' of shape {x.shape}" if name else x
        reason = "" if suited is None else f" to suit {suited}"
        raise hd.LaunchError(f"{given} must be [{', '.join(map(str, shape))}]{reason}")


def expected(extent: Any, least: int = 0) -> int:
    """A value to choose tiles for. If a graph keeps the extent symbolic, it is at least
    `least`, and the choice does not make it compile again."""
    if isinstance(extent, int):
        return extent
    return max(int(extent.value if isinstance(extent, Symbolic) else extent.node.hint or 0), least)


def finite_number(value: Any, name: str) -> float:
    if isinstance(value, Symbolic) and isinstance(value, numbers.Real):
        # It stays a run-time number.
        finite_number(value.value, name)
        return cast(float, value * 1.0)
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise hd.LaunchError(f"'{name}' must be a finite number, not {value!r}")
    return float(value)


def array(operand: Operand | None) -> Any:
    """A kernel's optional argument."""
    return None if operand is None else operand.array


def _traced_tensor(values: Sequence[Any], device: Any) -> Any:
    """`torch.tensor` alone would fix each symbolic number at its value."""
    torch = sys.modules["torch"]
    if not any(map(is_symbolic, values)):
        return torch.tensor(values, device=device)
    return torch.stack([torch.full((), x, device=device) for x in values])


def integers(value: Any, name: str, beside: Operand) -> Operand:
    """Takes an array of integers. A list or a NumPy array goes to the device of `beside`."""
    if isinstance(value, list | tuple) and value and is_fake(beside.base):
        value = _traced_tensor(value, beside.base.device)
    elif isinstance(value, list | tuple | numbers.Integral):
        try:
            value = np.array(value)
        except ValueError:
            raise hd.LaunchError(f"the rows of '{name}' must be equally long") from None
        value = value if value.size else value.astype(np.int64)
    operand = Operand.of(value, name, rank=0)
    if operand.dtype.kind not in ("int", "uint"):
        raise hd.LaunchError(f"'{name}' must hold integers, not {operand.dtype}")
    if isinstance(value, np.ndarray):
        return Operand.of(hd.asarray(value, device=device_of(beside.base).name), name, rank=0)
    return operand
