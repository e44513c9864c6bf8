"""Every kind of array as the same thing: boxes of a whole tensor, seen through PyTorch."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata
from torch.distributed.tensor import DTensor

from .. import _dtypes, _targets
from .._arrays.array import Array
from .._arrays.conversions import _codes, empty
from .._arrays.copy_kernels import copy_into
from .._arrays.packed import PackedArray
from .._distributed.packed import ShardedPacked
from .._distributed.sharded import Sharded

Shape = tuple[int, ...]

#: The types that safetensors has had since its version 0.5. Others are stored as one of them.
_NATIVE = {
    *("bool", "float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}
_COMPLEX = {"complex64": torch.float32, "complex128": torch.float64}


class Form(NamedTuple):
    """A whole tensor, apart from its elements."""

    dtype: str
    shape: Shape
    packed: bool = False

    def __str__(self) -> str:
        return f"{'packed ' if self.packed else ''}{self.dtype} of shape {self.shape}"

    @property
    def carrier(self) -> torch.dtype:
        """The type in the files."""
        if self.dtype in _NATIVE:
            return getattr(torch, self.dtype)  # type: ignore[no-any-return]
        return _COMPLEX.get(self.dtype, torch.uint8)

    def carried(self, shape: Sequence[int]) -> Shape:
        """The shape in the files, of a box of this many elements."""
        if self.packed:
            return (*shape[:-1], -(-shape[-1] * _dtypes.dtype(self.dtype).bits // 8))
        return (*shape, 2) if self.dtype in _COMPLEX else tuple(shape)

    def corner(self, offsets: Sequence[int]) -> Shape:
        """Where a box starts in the files."""
        if self.packed and offsets[-1] * _dtypes.dtype(self.dtype).bits % 8:
            raise ValueError(f"is split inside a byte, at column {offsets[-1]}")
        return (*offsets, 0) if self.dtype in _COMPLEX else self.carried(offsets)


class Box(NamedTuple):
    """Carriers, and their place in the whole tensor."""

    offsets: Shape
    view: torch.Tensor

    @property
    def chunk(self) -> ChunkStorageMetadata:
        return ChunkStorageMetadata(torch.Size(self.offsets), self.view.shape)

    def cut(self, limit: int) -> Iterator[Box]:
        """Into boxes of at most `limit` bytes."""
        if self.view.nbytes <= limit:
            yield self
            return
        dim, extent = next((dim, n) for dim, n in enumerate(self.view.shape) if n > 1)
        step = max(limit // (self.view.nbytes // extent), 1)
        for start in range(0, extent, step):
            offsets = (*self.offsets[:dim], self.offsets[dim] + start, *self.offsets[dim + 1 :])
            yield from Box(offsets, self.view.narrow(dim, start, min(step, extent - start))).cut(
                limit
            )


class Held(NamedTuple):
    """What this rank has of a tensor. No box is empty."""

    form: Form
    boxes: list[Box]
    #: Once the boxes are filled, gives the array with their contents.
    finish: Callable[[], Any]


def then(finish: Callable[[], Any], take: Callable[[Any], object], x: Any) -> Callable[[], Any]:
    """A function that passes the result of `finish` to `take`, and returns `x`."""

    def both() -> Any:
        take(finish())
        return x

    return both


def within(offsets: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(start, start + n) for start, n in zip(offsets, sizes, strict=True))


def _is_jax(x: object) -> bool:
    return "jax" in sys.modules and isinstance(x, sys.modules["jax"].Array)


def is_tensor(x: object) -> bool:
    return isinstance(x, np.ndarray | torch.Tensor | Array | Sharded) or _is_jax(x)


def kind_of(x: Any) -> str:
    """What a load makes of it when there is no array to fill."""
    if isinstance(x, Sharded) and not isinstance(x, ShardedPacked):
        x = x._like
    if isinstance(x, torch.Tensor):
        return "torch"
    return "heddle" if isinstance(x, Array | Sharded) else "numpy"


def _form(dtype: object, shape: Sequence[int], is_packed: bool = False) -> Form:
    name = str(getattr(dtype, "name", dtype)).removeprefix("torch.")
    if name not in _NATIVE and name not in _COMPLEX:
        try:
            _dtypes.dtype(name)
        except TypeError:
            raise ValueError(f"has the type {dtype}, which a checkpoint cannot hold") from None
    return Form(name, tuple(shape), is_packed and _dtypes.dtype(name).bits < 8)


def _whole(form: Form, view: torch.Tensor, finish: Callable[[], Any]) -> Held:
    return Held(form, [Box((0,) * view.ndim, view)] if view.numel() else [], finish)


def _of_torch(x: torch.Tensor, is_target: bool) -> Held:
    if x.is_meta or x.layout != torch.strided or x.is_nested:
        raise ValueError("is on the meta device" if x.is_meta else "is not a dense tensor")
    form, view = _form(x.dtype, x.shape), x.detach()
    if is_target and any(n > 1 and not step for n, step in zip(x.shape, x.stride(), strict=True)):
        raise ValueError("is a broadcast view, which cannot be filled")
    if view.is_conj() or view.is_neg():
        inner = _of_torch(view.resolve_conj().resolve_neg(), is_target)
        return inner._replace(finish=then(inner.finish, view.copy_, x))
    view = torch.view_as_real(view) if view.is_complex() else view
    return _whole(form, view if view.dtype == form.carrier else view.view(form.carrier), lambda: x)


def _of_numpy(x: NDArray[Any], is_target: bool) -> Held:
    form, plain = _form(x.dtype, x.shape), np.asarray(x)
    if isinstance(x, np.ma.MaskedArray):
        raise ValueError("is a masked array; save its data and its mask")
    if is_target and not x.flags.writeable:
        raise ValueError("is read-only")
    if not x.size:
        return Held(form, [], lambda: x)
    if not x.dtype.isnative or any(step < 0 or step % x.itemsize for step in x.strides):
        # PyTorch has no such view.
        inner = _of_numpy(plain.astype(x.dtype.newbyteorder("="), order="C"), is_target)
        return inner._replace(finish=then(inner.finish, functools.partial(np.copyto, x), x))
    if form.dtype in _COMPLEX:
        plain = plain[..., None].view(plain.real.dtype)
    bits = plain.view(f"u{plain.itemsize}")
    if not bits.flags.writeable:
        # PyTorch has no read-only tensors, and warns of that. This one is only read.
        interface = {**bits.__array_interface__, "data": (bits.ctypes.data, False)}
        bits = np.asarray(SimpleNamespace(__array_interface__=interface, owner=bits))
    return _whole(form, torch.from_numpy(bits).view(form.carrier), lambda: x)


def _of_array(x: Array, is_target: bool) -> Held:
    form = _form(x.dtype, x.shape, x.packed)
    if is_target and x._read_only:
        raise ValueError("is read-only")
    if not x.size:
        return Held(form, [], lambda: x)
    if x.device != "cpu":
        _targets.synchronize()
    # The files have the plain order, which suits every target.
    plain = x.repack("cpu") if x.packed else x
    if is_target and isinstance(x, PackedArray):
        if x._axis != x.ndim - 1:
            raise ValueError("is packed along another axis than its last, so it cannot be filled")
        if plain is x and not x._is_padded and x.shape[-1] * x.dtype.bits % 8:
            plain = x.copy()
    bits = plain.view(_dtypes.uint8) if plain.packed else plain
    bits = bits._as(_dtypes.dtype(f"uint{8 * bits.dtype.itemsize}"))
    if x.device == "cpu":
        inner = _of_numpy(bits.numpy(), is_target)
    else:
        inner = _of_torch(torch.from_dlpack(bits), is_target)  # type: ignore[attr-defined]

    def finish() -> Array:
        inner.finish()
        if plain is not x:
            copy_into(_codes(plain), _codes(x))
        return x

    return _whole(form, inner.boxes[0].view.view(form.carrier), finish)


def _of_jax(x: Any, is_target: bool) -> Held:
    if not is_target:
        return _of_numpy(np.asarray(x), is_target)
    values = np.empty(x.shape, x.dtype)
    put = sys.modules["jax"].device_put
    return _of_numpy(values, is_target)._replace(finish=lambda: put(values, x.sharding))


def _is_one_box(x: DTensor) -> bool:
    """A strided shard is if later axes make its strides, as in FSDP over tensor parallelism."""
    dims = [getattr(placement, "dim", None) for placement in x.placements]
    for axis, placement in enumerate(x.placements):
        later = (x.device_mesh.size(i) for i in range(axis + 1, len(dims)) if dims[i] == dims[axis])
        if getattr(placement, "split_factor", 1) not in (1, math.prod(later)):
            return False
    return True


def _of_dtensor(x: DTensor, is_target: bool) -> Held:
    form = _form(x.dtype, x.shape)
    if any(placement.is_partial() for placement in x.placements):
        raise ValueError("is a partial sum; redistribute it first")
    if x.device_mesh.get_coordinate() is None:
        return Held(form, [], lambda: x)
    [chunk] = x.__create_chunk_list__()  # type: ignore[no-untyped-call]
    with torch.no_grad():
        local = _of_torch(x.to_local(), is_target)
    if not _is_one_box(x) or (local.boxes and local.form.shape != chunk.sizes):
        raise ValueError(f"has parts that are not the blocks of {x.placements}; redistribute it")
    boxes = [Box(form.corner(chunk.offsets), box.view) for box in local.boxes]
    return Held(form, boxes, then(local.finish, lambda _: None, x))


def _of_sharded(x: Sharded, is_target: bool) -> Held:
    if x._like is None:
        raise ValueError("was made of an hd.TensorSpec, and has no elements")
    form = _form(x.dtype, x.shape, isinstance(x, ShardedPacked))
    if x.local is None:
        return Held(form, [], lambda: x)
    local = hold(x.local, is_target)
    boxes = [
        Box(form.corner(whole), box.view[within(form.corner(offsets), form.carried(extents))])
        for box in local.boxes
        for whole, offsets, extents in x.boxes()
        if math.prod(extents)
    ]
    return Held(form, boxes, then(local.finish, lambda _: None, x))


def hold(x: Any, is_target: bool) -> Held:
    """Shares the memory of `x` where it can. A `ValueError` says what is wrong with `x`."""
    if isinstance(x, Sharded):
        return _of_sharded(x, is_target)
    if isinstance(x, DTensor):
        return _of_dtensor(x, is_target)
    if isinstance(x, torch.Tensor):
        return _of_torch(x, is_target)
    if isinstance(x, np.ndarray):
        return _of_numpy(x, is_target)
    return _of_array(x, is_target) if isinstance(x, Array) else _of_jax(x, is_target)


def allocate(form: Form, kind: str) -> Any:
    """A whole tensor on the host."""
    if kind == "torch":
        return torch.empty(form.shape, dtype=getattr(torch, form.dtype), device="cpu")
    if form.dtype in _COMPLEX:
        return np.empty(form.shape, form.dtype)
    if kind == "numpy":
        return np.empty(form.shape, _dtypes.dtype(form.dtype).numpy)
    return empty(form.shape, form.dtype, packed=form.packed)


def synchronize(views: Iterable[torch.Tensor]) -> None:
    """Waits for every stream of the GPUs that hold these."""
    for device in {view.device for view in views if view.is_cuda}:
        torch.cuda.synchronize(device)
