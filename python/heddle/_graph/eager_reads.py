"""Notes which tensors PyTorch computes from while a graph's function runs."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

from .._frameworks import is_torch, leaves


def has_memory(x: Any) -> bool:
    """Whether it is a PyTorch tensor whose elements lie at its strides from its address."""
    if not is_torch(x):
        return False
    torch = sys.modules["torch"]
    is_plain = type(x).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    return is_plain and torch._C._has_storage(x) and not x.is_nested


class EagerReads:
    """Holds each tensor whose storage an operator has read. Making a view reads nothing."""

    def __init__(self) -> None:
        self._storages: set[int] = set()

    def add(self, x: Any) -> None:
        if has_memory(x):
            self._storages.add(x.untyped_storage()._cdata)

    def __contains__(self, x: Any) -> bool:
        return has_memory(x) and x.untyped_storage()._cdata in self._storages


@functools.cache
def _mode() -> Any:
    """Defined once PyTorch is there."""
    base = sys.modules["torch"].utils._python_dispatch.TorchDispatchMode

    class Mode(base):  # type: ignore[misc,valid-type]
        def __init__(self, reads: EagerReads) -> None:
            super().__init__()
            self.reads = reads

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            """Dynamo never runs here, and to import it takes seconds."""
            return False

        def __torch_dispatch__(
            self, op: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if not op.is_view:
                for x in leaves((*args, *(kwargs or {}).values())):
                    self.reads.add(x)
            return op(*args, **(kwargs or {}))

    return Mode


@contextlib.contextmanager
def eager_reads() -> Iterator[EagerReads]:
    reads = EagerReads()
    with _mode()(reads) if "torch" in sys.modules else contextlib.nullcontext():
        yield reads
