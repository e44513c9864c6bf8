"""Where each parameter's state lives."""

from __future__ import annotations

import enum
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from . import _lanes
from ._budget import ALIGNMENT, DEPTH, Budget, Report, aligned
from ._files import Directory, File
from ._tensors import Layout, placed_like

_WRITTEN_AT_ONCE = 1 << 20
#: Large arrays lie this much further apart, or they would share the sets of a processor's caches.
_STAGGER = 17 * ALIGNMENT


class Tier(enum.Enum):
    RESIDENT = "resident"
    STREAMED = "streamed"
    HOST = "host"
    DISK = "disk"


class Need(NamedTuple):
    """The state of one parameter: an array for each name."""

    layout: Layout
    names: tuple[str, ...]

    @property
    def array_bytes(self) -> int:
        size = aligned(self.layout.size * self.layout.state_dtype.itemsize)
        return size + _STAGGER if size >= 1 << 20 and size % 4096 == 0 else size

    @property
    def bytes(self) -> int:
        return len(self.names) * self.array_bytes


@dataclass(eq=False)
class Home:
    param: torch.Tensor
    need: Need
    tier: Tier
    #: Flat, and zero at first. Those on disk are a mapping of the file, from `offset` on.
    arrays: list[torch.Tensor] = field(default_factory=list)
    file: File | None = None
    offset: int = 0
    #: The arrays as the user sees them, and the entry of `optimizer.state` that shows them.
    views: dict[str, torch.Tensor] = field(default_factory=dict)
    entry: dict[str, Any] | None = None

    def open(self) -> None:
        layout, names = self.need
        if not self.arrays:
            like: dict[str, Any] = {"dtype": layout.state_dtype, "device": layout.device}
            self.arrays = [torch.zeros(layout.size, **like) for _ in names]
        for name, array in zip(names, self.arrays, strict=True):
            self.views[name] = placed_like(layout.shaped(array), self.param)

    def position(self, index: int, element: int) -> int:
        """In the file."""
        width = self.need.layout.state_dtype.itemsize
        return self.offset + index * self.need.array_bytes + element * width

    def fill(self, name: str, flat: torch.Tensor) -> None:
        """A little at a time, so that converting takes little memory."""
        index = self.need.names.index(name)
        array = self.arrays[index]
        for at in range(0, len(flat), _WRITTEN_AT_ONCE):
            part = flat[at : at + _WRITTEN_AT_ONCE]
            if self.file:
                self.file.write(self.position(index, at), part.to("cpu", array.dtype).contiguous())
            else:
                array[at : at + len(part)].copy_(part)


class Homes:
    """Gives out the tiers by the budget, a whole parameter at a time, in the parameters' order."""

    def __init__(self, is_offloaded: bool, directory: Directory | None, budget: Budget) -> None:
        self.is_offloaded, self.directory, self.budget = is_offloaded, directory, budget
        self.bucket = budget.bucket(directory is not None)
        self.of: dict[torch.Tensor, Home] = {}

    def _plan(self, needs: Mapping[torch.Tensor, Need]) -> list[Home]:
        """For those that have no home yet. Nothing is allocated."""
        used: Counter[tuple[torch.device, Tier]] = Counter()
        for home in self.of.values():
            used[home.need.layout.device, home.tier] += home.need.bytes
        planned = []
        for param, need in needs.items():
            if param not in self.of:
                planned.append(Home(param, need, self._choose(need, used)))
                used[need.layout.device, planned[-1].tier] += need.bytes
        return planned

    def _choose(self, need: Need, used: Counter[tuple[torch.device, Tier]]) -> Tier:
        device = need.layout.device
        is_apart = _lanes.link_for(device) is not None
        if not (self.is_offloaded and need.bytes and (is_apart or self.directory)):
            return Tier.RESIDENT
        if used[device, Tier.RESIDENT] + need.bytes <= self.budget.resident:
            return Tier.RESIDENT
        if is_apart and used[device, Tier.STREAMED] + need.bytes <= self.budget.streamed:
            return Tier.STREAMED
        return Tier.DISK if self.directory else Tier.HOST

    def house(self, needs: Mapping[torch.Tensor, Need]) -> None:
        """Gives each a home, with one allocation for each tier. If that fails, none gets one."""
        planned = self._plan(needs)
        tiers: defaultdict[tuple[Tier, Any], list[Home]] = defaultdict(list)
        for home in planned:
            # A GPU's memory is taken only when it is used. So is the host's, by being touched.
            is_on_gpu = home.tier is Tier.RESIDENT and home.need.layout.device.type != "cpu"
            if home.need.bytes and not is_on_gpu:
                pinned_for = home.need.layout.device if home.tier is Tier.STREAMED else None
                tiers[home.tier, pinned_for].append(home)
        for (tier, device), homes in tiers.items():
            size, file = sum(home.need.bytes for home in homes), None
            if tier is Tier.DISK and self.directory:
                file = self.directory.create(size)
                memory: Any = file.mapping
            elif tier is Tier.STREAMED and (link := _lanes.link_for(device)):
                memory = link.pinned(size)
            else:
                memory = _lanes.pages(size)
            _carve(memory, homes, file)
        self.of.update((home.param, home) for home in planned)

    def report(self, needs: Mapping[torch.Tensor, Need]) -> Report:
        homes = [*self.of.values(), *self._plan(needs)]
        sizes: Counter[str] = Counter()
        for home in homes:
            sizes[home.tier.value] += home.need.bytes
        for device in {home.need.layout.device for home in homes}:
            here = [home for home in homes if home.need.layout.device == device]
            tiers = {home.tier for home in here}
            if Tier.STREAMED in tiers:
                sizes["device_buffers"] += DEPTH * self.bucket
            if tiers & {Tier.HOST, Tier.DISK}:
                sizes["host_buffers"] += DEPTH * self.bucket
                if _lanes.link_for(device):
                    sizes["device_buffers"] += self.bucket
                    sizes["host_buffers"] += self.early_bytes(here)
        return Report(**sizes)

    def early_bytes(self, homes: Iterable[Home]) -> int:
        """The room for gradients that leave during the backward pass."""
        wanted = sum(
            aligned(home.need.layout.size * home.need.layout.dtype.to_real().itemsize)
            for home in homes
            if home.tier in (Tier.HOST, Tier.DISK)
        )
        return min(wanted, self.budget.buffers - DEPTH * self.bucket)


def _carve(memory: Any, homes: Iterable[Home], file: File | None) -> None:
    """Each array gets its own storage, so that saving or copying one leaves the others out."""
    at = 0
    for home in homes:
        home.file, home.offset = file, at
        layout, names = home.need
        for _ in names:
            array = torch.frombuffer(memory, dtype=layout.state_dtype, count=layout.size, offset=at)
            home.arrays.append(array)
            at += home.need.array_bytes
