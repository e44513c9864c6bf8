"""Where tensor benchmarks run, and how a call is timed there."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

import heddle as hd

from .measure import Timer, WrongResult

Contender = Callable[..., torch.Tensor | tuple[torch.Tensor, ...]]

# PyTorch for ROCm calls AMD's GPUs, their events and their graphs "cuda" too.
IS_ROCM = bool(torch.version.hip)

# NVIDIA's data sheets: dense bfloat16 FLOP/s, and bytes of memory a second.
LIMITS = {
    "NVIDIA H100 80GB HBM3": (989e12, 3.35e12),
    "NVIDIA H100 PCIe": (756e12, 2.0e12),
    "NVIDIA H100 NVL": (835e12, 3.9e12),
    "NVIDIA H200": (989e12, 4.8e12),
}

# A timer goes through inputs of at least four times the last cache of an H100, or of an MI300X.
ROTATED_BYTES = 1_100_000_000 if IS_ROCM else 200_000_000


@dataclass(frozen=True)
class Machine:
    device: str
    dtype: torch.dtype
    #: A dry run goes through the steps on tiny tensors.
    is_dry: bool = False
    #: Why nothing can be measured.
    lack: str = ""

    @property
    def rounds(self) -> int:
        return 1 if self.is_dry else 20

    def sizes(self, *extents: int) -> tuple[int, ...]:
        return tuple(n // 128 + 2 for n in extents) if self.is_dry else extents

    def normal(self, *shape: int) -> torch.Tensor:
        return torch.randn(shape, device=self.device, dtype=self.dtype)

    def input_sets(self, make: Callable[[], tuple]) -> list[tuple]:
        first = make()
        size = sum(x.nbytes for x in first)
        count = min(max(ROTATED_BYTES // size + 1, 2), 64) if self.device == "cuda" else 2
        return [first, *(make() for _ in range(count - 1))]

    def least_seconds(self, flops: float, size: float) -> float | None:
        """What the slower of the arithmetic and the memory needs, if their limits are known."""
        limits = LIMITS.get(torch.cuda.get_device_name()) if self.device == "cuda" else None
        return max(flops / limits[0], size / limits[1]) if limits else None

    def timer(self, contender: Contender, inputs: list[tuple], use_graph: bool) -> Timer:
        """Gives the seconds of one call."""

        def call_all() -> None:
            for arguments in inputs:
                contender(*arguments)

        if self.device == "cpu":
            return lambda: host_seconds(call_all) / len(inputs)
        run = capture(contender, inputs) if use_graph else call_all
        return lambda: device_seconds(run) / len(inputs)


def find_gpu(is_dry: bool, target: str | None = None) -> Machine:
    if is_dry:
        return Machine("cpu", torch.bfloat16, is_dry=True)
    lack = ""
    if hd.devices() == ["cpu"]:
        lack = "needs a GPU"
    elif target and target not in hd.targets():
        lack = f"needs a GPU that runs {target}"
    elif ("rocm:0" if IS_ROCM else "cuda:0") not in hd.devices() or not torch.cuda.is_available():
        lack = "needs a build of PyTorch for this GPU"
    return Machine("cuda", torch.bfloat16, lack=lack)


def host_seconds(run: Callable[[], None]) -> float:
    # Meanwhile the other side's threads stop spinning.
    run()
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def device_seconds(run: Callable[[], None]) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # The GPU is then busy while the host submits the timed run.
    run()
    start.record()
    run()
    stop.record()
    stop.synchronize()
    return start.elapsed_time(stop) / 1e3


def capture(contender: Contender, inputs: list[tuple]) -> Callable[[], None]:
    """The calls as a CUDA graph, which leaves out the host's share of their time."""
    for arguments in inputs:
        contender(*arguments)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [contender(*arguments) for arguments in inputs]

    # A launch that missed the capturing stream would leave a graph that takes no time.
    for result in results:
        result.fill_(torch.nan)
    graph.replay()
    if any(result.isnan().any() for result in results):
        raise WrongResult("replaying the CUDA graph did not write the results")
    return graph.replay
