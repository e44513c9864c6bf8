"""Recognises tensors that live in files, whoever has mapped them."""

from __future__ import annotations

import bisect
import ctypes
import mmap
from pathlib import Path

import torch

_libc = ctypes.CDLL(None)


def _is_file(name: bytes) -> bool:
    """Anonymous shared memory and a driver's pinned memory have names too."""
    is_special = name.startswith((b"/dev/", b"/memfd:", b"/SYSV")) or not name.startswith(b"/")
    return not is_special or name.startswith(b"/dev/shm/")


class Mappings:
    """The shared mappings of files that the process has now."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            if b"s " not in line:
                continue
            span, access, *rest = line.split(maxsplit=5)
            if access.endswith(b"s") and _is_file(rest[-1]):
                start, end = (int(address, 16) for address in span.split(b"-"))
                self._starts.append(start)
                self._ends.append(end)

    def _end(self, view: torch.Tensor) -> int:
        """Where the mapping ends in which a view starts, or 0."""
        index = bisect.bisect(self._starts, view.data_ptr()) - 1
        is_inside = view.is_cpu and index >= 0 and view.data_ptr() < self._ends[index]
        return self._ends[index] if is_inside else 0

    def __contains__(self, view: torch.Tensor) -> bool:
        return self._end(view) != 0

    def release(self, view: torch.Tensor) -> None:
        """Gives up the pages of a view that lies in a file, which keeps their contents."""
        if end := self._end(view):
            reach = sum((n - 1) * step for n, step in zip(view.shape, view.stride(), strict=True))
            end = min(end, view.data_ptr() + (reach + 1) * view.element_size())
            start = view.data_ptr() // mmap.PAGESIZE * mmap.PAGESIZE
            _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
