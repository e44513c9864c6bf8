"""Holds each of PyTorch's operations until the tensors that it touches are back from a step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ._tensors import is_distributed, local

#: They run operations that the gate does not see.
_BACKWARD = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)


class Gate(TorchFunctionMode):
    """It goes by storage, so it also knows views, and weights used outside their module."""

    def __init__(self, finish: Callable[[], None]) -> None:
        super().__init__()
        self._finish = finish
        self._waits: defaultdict[int | None, list[Callable[[], None]]] = defaultdict(list)

    def hold(self, held: Iterable[tuple[torch.Tensor, Callable[[], None]]]) -> None:
        """Each tensor's first use will call its function."""
        for storage, wait in [(_storage(tensor), wait) for tensor, wait in held]:
            self._waits[storage].append(wait)

    def open(self) -> None:
        self._waits.clear()

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        # `zero_grad` only drops the gradients, which the step keeps for as long as it needs them.
        if self._waits and getattr(func, "__self__", None) is not torch.Tensor.grad:
            if func in _BACKWARD:
                self._finish()
            for tensor in _tensors((args, kwargs)):
                for wait in self._waits.pop(_storage(tensor), ()):
                    wait()
        return func(*args, **kwargs)


def _tensors(x: Any) -> Iterator[torch.Tensor]:
    if isinstance(x, torch.Tensor):
        yield x
    elif isinstance(x, tuple | list | dict):
        for each in x.values() if isinstance(x, dict) else x:
            yield from _tensors(each)


def _storage(tensor: torch.Tensor) -> int | None:
    try:
        return (local(tensor) if is_distributed(tensor) else tensor).untyped_storage().data_ptr()
    except RuntimeError:  # Sparse tensors and wrappers have none.
        return None
