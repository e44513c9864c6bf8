"""How much memory an offloaded optimizer may use, and what it then uses."""

from __future__ import annotations

import dataclasses
import numbers
from dataclasses import dataclass

#: The buckets in flight: two arrive while one is updated and one leaves.
DEPTH = 4
#: Each array in a buffer or a file starts on a multiple of this.
ALIGNMENT = 64

_LEAST_BUFFERS = 64 << 10


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits in bytes, for each device that has parameters.

    Args:
        resident: State that stays with its parameters.
        streamed: State that lies in pinned host memory, and visits the GPU to be updated there.
        buffers: Host memory that transfers pass through. For a GPU it is pinned.
    """

    resident: int = 0
    streamed: int = 0
    buffers: int = 1 << 30

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            least = _LEAST_BUFFERS if name == "buffers" else 0
            if not isinstance(value, numbers.Real) or not least <= float(value) < 2**63:
                raise ValueError(f"{name} must be a number of bytes from {least} on, not {value!r}")
            object.__setattr__(self, name, int(float(value)))

    def bucket(self, is_on_disk: bool) -> int:
        """The bytes of one buffer. Half of `buffers` or more is left for early gradients."""
        largest = 16 << 20 if is_on_disk else 64 << 20
        return min(self.buffers // (2 * DEPTH) // ALIGNMENT * ALIGNMENT, largest)


@dataclass(frozen=True)
class Report:
    """This rank's bytes in each tier, once every parameter that requires a gradient has had one."""

    #: State that stays with its parameters.
    resident: int = 0
    #: State in pinned host memory, which is updated on the GPU.
    streamed: int = 0
    host: int = 0
    disk: int = 0
    device_buffers: int = 0
    host_buffers: int = 0

    def __str__(self) -> str:
        rows = {
            "State with the parameters": self.resident,
            "State in pinned memory, streamed": self.streamed,
            "State on the host": self.host,
            "State on disk": self.disk,
            "Buffers on the device": self.device_buffers,
            "Buffers on the host": self.host_buffers,
        }
        return "\n".join(f"{name:<34}{size:>18,} bytes" for name, size in rows.items())


def aligned(size: int, unit: int = ALIGNMENT) -> int:
    return -(-size // unit) * unit
