"""A parameter, its gradient and its state as flat runs of this rank's real numbers."""

from __future__ import annotations

import dataclasses
import functools
import math
import sys
from typing import Any, NamedTuple

import torch

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_REALS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def is_distributed(tensor: torch.Tensor) -> bool:
    if type(tensor) in _PLAIN:
        return False
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def local(tensor: Any) -> torch.Tensor:
    """Autograd does not notice writes to it: a whole step counts once, by `mark_changed`."""
    part: torch.Tensor = tensor._local_tensor if is_distributed(tensor) else tensor
    return part.data


def mark_changed(params: list[Any]) -> None:
    parts = [param._local_tensor for param in params if is_distributed(param)]
    torch.autograd.graph.increment_version(params + parts)


def local_like(tensor: Any, param: Any) -> torch.Tensor:
    """What goes with this rank's part of `param`. It may take a collective, to add partial sums."""
    if not is_distributed(param):
        return local(tensor.full_tensor() if is_distributed(tensor) else tensor)
    if not is_distributed(tensor):
        from torch.distributed.tensor import distribute_tensor

        tensor = distribute_tensor(tensor, param.device_mesh, param.placements, src_data_rank=None)
    if tensor.placements != param.placements:
        tensor = tensor.redistribute(placements=param.placements).to_local()
        return local(tensor.wait() if hasattr(tensor, "wait") else tensor)
    return local(tensor)


def placed_like(part: torch.Tensor, param: Any) -> torch.Tensor:
    """The inverse of `local`. `DTensor.from_local` would move `part` to the mesh's device."""
    if not is_distributed(param):
        return part
    from torch.distributed.tensor import DTensor

    meta = param._spec.tensor_meta._replace(dtype=part.dtype)
    return DTensor(part, dataclasses.replace(param._spec, tensor_meta=meta), requires_grad=False)


class Layout(NamedTuple):
    """Of a parameter's local part. Its gradient and state follow its order of dimensions."""

    shape: tuple[int, ...]
    order: tuple[int, ...] | None
    dtype: torch.dtype
    device: torch.device

    @staticmethod
    def of(param: torch.Tensor) -> Layout:
        part = local(param) if is_distributed(param) else param
        if part.layout != torch.strided:
            raise TypeError(f"a parameter must be dense, not {part.layout}")
        strides = None if part.is_contiguous() else part.stride()
        return _layout(part.shape, strides, part.dtype, part.device)

    @property
    def size(self) -> int:
        """A complex number counts twice."""
        return math.prod(self.shape) * (2 if self.dtype.is_complex else 1)

    @property
    def state_dtype(self) -> torch.dtype:
        return torch.promote_types(self.dtype.to_real(), torch.float32)

    @property
    def has_master(self) -> bool:
        return self.dtype.to_real().itemsize < 4

    def flat(self, part: torch.Tensor) -> torch.Tensor:
        """A view if `part` is dense in this order, and otherwise a copy."""
        part = part if self.order is None else part.permute(self.order)
        if self.dtype.is_complex:
            part = torch.view_as_real(part.resolve_conj())
        part = part.resolve_neg().contiguous()
        return part if part.ndim == 1 else part.view(-1)

    def shaped(self, flat: torch.Tensor) -> torch.Tensor:
        flat = torch.view_as_complex(flat.view(-1, 2)) if self.dtype.is_complex else flat
        if self.order is None:
            return flat.view(self.shape)
        stored = flat.view([self.shape[dim] for dim in self.order])
        return stored.permute([self.order.index(dim) for dim in range(len(self.shape))])


@functools.lru_cache(4096)
def _layout(
    shape: torch.Size, strides: tuple[int, ...] | None, dtype: torch.dtype, device: torch.device
) -> Layout:
    if dtype.to_real() not in _REALS:
        raise TypeError(f"a parameter must hold floats of 16 bits or more, not {dtype}")
    if device.type not in ("cpu", "cuda"):
        raise TypeError(f"a parameter must be on the CPU or a GPU, not on {device}")
    order = strides and tuple(sorted(range(len(shape)), key=lambda dim: -strides[dim]))
    return Layout(tuple(shape), order, dtype, device)
