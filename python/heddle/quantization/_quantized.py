"""A weight as narrow codes, with a scale and a zero point for each group of them."""

from __future__ import annotations

import dataclasses
import numbers
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import heddle as hd

from .._frameworks import is_torch
from .._targets import parse_device
from ..ops._operands import Operand
from . import _dequantize


def code_type(value: object, name: str) -> hd.DType:
    dtype = hd.dtype(value)
    if dtype.bits > 8 or dtype.kind == "bool":
        raise hd.LaunchError(f"'{name}' must be of a number type of 8 bits or fewer, not {dtype}")
    if dtype is hd.float8_e8m0fnu:
        raise hd.LaunchError(
            f"'{name}' cannot be {dtype}, which has no sign or zero: it is a scale"
        )
    return dtype


def group_size(group: object, columns: int) -> int:
    """`None` stands for a whole row."""
    if group is None:
        return max(columns, 1)
    if isinstance(group, bool) or not isinstance(group, numbers.Integral) or int(group) < 1:
        raise hd.LaunchError(f"'group' must be a positive integer or None, not {group!r}")
    return int(group)


def _described(x: Any, name: str) -> hd.Array:
    if isinstance(x, hd.Array):
        return x
    if is_torch(x) and x.requires_grad:
        raise hd.LaunchError(f"'{name}' requires a gradient, but can have none; detach it")
    return hd.asarray(Operand.of(x, name, rank=0).base)


def _moved(x: Any, device: str) -> Any:
    if x is None or hd.asarray(x).device == device:
        return x
    return x.to(device.replace("rocm", "cuda")) if is_torch(x) else hd.asarray(x, device=device)


class QuantizedFields(NamedTuple):
    """What a kernel gets for an `hd.Quantized`."""

    codes: Any
    scales: Any
    zeros: Any
    group: hd.Const
    channels: Any


@dataclasses.dataclass(frozen=True, eq=False, repr=False, init=False)
class Quantized:
    """The weight `(codes - zeros) * scales`, in groups along the last axis.

    It keeps the arrays that it is given, which must be on one device. It is a kernel argument, and
    so is each of them.

    Attributes:
        codes: `[..., K]`, of a type of 8 bits or fewer, packed or not.
        scales: Floats of `[..., ceil(K / group)]`. An extent of 1 broadcasts.
        zeros: Likewise, integers or floats; or None.
        group: The codes that share a scale. Passing None makes it K.
        channels: None, or a permutation: column `j` of the codes is column `channels[j]` of the
            weight.
    """

    __module__ = "heddle"

    codes: Any
    scales: Any
    zeros: Any
    group: int
    channels: Any

    def __init__(
        self,
        codes: Any,
        scales: Any,
        zeros: Any = None,
        group: int | None = 128,
        *,
        channels: Any = None,
    ) -> None:
        described = _described(codes, "codes")
        code_type(described.dtype, "codes")
        if not described.ndim:
            raise hd.LaunchError("'codes' has shape (), but needs 1 or more dimensions")
        group = group_size(group, described.shape[-1])
        vars(self).update(codes=codes, scales=scales, zeros=zeros, group=group, channels=channels)
        self._check_groups("scales", "floats", "float")
        if zeros is not None:
            self._check_groups("zeros", "numbers", "float", "int", "uint")
        if channels is not None:
            self._check_channels()

    def _as_fields(self) -> QuantizedFields:
        return QuantizedFields(self.codes, self.scales, self.zeros, self.group, self.channels)

    def _field(self, name: str, what: str, *kinds: str) -> hd.Array:
        field = _described(getattr(self, name), name)
        if field.dtype.kind not in kinds:
            raise hd.LaunchError(f"'{name}' must hold {what}, not {field.dtype}")
        if field.packed:
            raise hd.LaunchError(f"'{name}' must not be packed; only 'codes' may be")
        if field.device != self.device:
            raise hd.LaunchError(f"'{name}' is on {field.device}, but 'codes' is on {self.device}")
        return field

    def _check_groups(self, name: str, what: str, *kinds: str) -> None:
        shape = self._field(name, what, *kinds).shape
        wanted = (*self.shape[:-1], hd.cdiv(self.shape[-1], self.group))
        if len(shape) != len(wanted) or any(
            extent not in (1, full) for extent, full in zip(shape, wanted, strict=True)
        ):
            raise hd.LaunchError(
                f"'{name}' has shape {shape}, but codes of shape {self.shape} in groups of "
                f"{self.group} need {wanted}, or 1 for any of those extents"
            )

    def _check_channels(self) -> None:
        channels, columns = self._field("channels", "integers", "int", "uint"), self.shape[-1]
        if channels.shape != (columns,):
            raise hd.LaunchError(
                f"'channels' has shape {channels.shape}, but codes of shape {self.shape} need "
                f"({columns},)"
            )
        if (missing := np.setdiff1d(np.arange(columns), channels.numpy())).size:
            raise hd.LaunchError(
                f"'channels' must be a permutation of 0 to {columns - 1}, but lacks {missing[0]}"
            )

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the dense weight."""
        return tuple(self.codes.shape)

    @property
    def dtype(self) -> hd.DType:
        """The type of the codes."""
        return hd.dtype(self.codes.dtype)

    @property
    def device(self) -> str:
        """The device of the codes."""
        held = self.codes._like if isinstance(self.codes, hd.Sharded) else self.codes
        return "cpu" if held is None else hd.asarray(held).device

    @property
    def nbytes(self) -> int:
        """The memory of all its arrays, were they whole."""
        fields = (x for x in (self.codes, self.scales, self.zeros, self.channels) if x is not None)
        return sum((x if isinstance(x, hd.Sharded) else hd.asarray(x)).nbytes for x in fields)

    def _shard(self, dims: Sequence[Any], **where: Any) -> Quantized:
        from ._sharding import shard

        return shard(self, dims, **where)

    def full(self) -> Quantized:
        """Undoes `hd.shard`. All ranks call it, as they do `to`, `dequantize` and `save`."""
        from ._sharding import with_fields

        if not isinstance(self.codes, hd.Sharded):
            return self
        return with_fields(self, lambda x: x.full() if isinstance(x, hd.Sharded) else x)

    def to(self, device: object) -> Quantized:
        """Returns it on `device`, with its codes packed for the target that runs there now."""
        name, w = parse_device(device).name, self.full()
        codes = hd.asarray(w.codes, device=name).repack()
        scales, zeros, channels = (_moved(x, name) for x in (w.scales, w.zeros, w.channels))
        if name != "cpu":
            # The codes were written on the default stream, and may be read on any.
            hd.synchronize()
        return Quantized(codes, scales, zeros, self.group, channels=channels)

    def dequantize(self, dtype: object = hd.float32) -> Any:
        """Returns the dense weight, as the kind of array that the scales are."""
        return _dequantize.dequantize(self.full(), dtype)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a safetensors file, which `hd.load` reads for any target."""
        from ._files import save

        save(self.full(), path)

    def __repr__(self) -> str:
        return (
            f"hd.Quantized(shape={self.shape}, dtype={self.dtype}, group={self.group}, "
            f"zero_point={self.zeros is not None}, device={self.device!r})"
        )
