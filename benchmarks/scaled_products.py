"""FP8 products against the GPU vendor's library."""

from collections.abc import Iterator

import torch
from harness.machine import IS_ROCM, find_gpu
from harness.measure import Result
from harness.race import Peer, Race

import heddle as hd

SIZE = 8192


def vendor(*operands: torch.Tensor) -> torch.Tensor:
    """Without fast accumulation, cuBLASLt too adds the tensor cores' sums into float32."""
    return torch._scaled_mm(*operands, out_dtype=torch.bfloat16, use_fast_accum=False)


def run(is_dry: bool) -> Iterator[Result]:
    amd = "gfx950" if "gfx950" in hd.targets() else "gfx942"
    machine = find_gpu(is_dry, amd if IS_ROCM else "sm_89")
    fp8 = torch.float8_e4m3fnuz if IS_ROCM and amd == "gfx942" else torch.float8_e4m3fn
    [n] = machine.sizes(SIZE)

    def make_inputs() -> tuple[torch.Tensor, ...]:
        a, b = (machine.normal(n, n).to(fp8) for _ in range(2))
        return a, b.T, *(torch.tensor(scale, device=machine.device) for scale in (0.5, 0.25))

    yield from Race(
        f"ops.scaled_matmul, FP8, {SIZE}x{SIZE}x{SIZE} NT",
        make_inputs,
        hd.ops.scaled_matmul,
        [Peer("hipBLASLt" if IS_ROCM else "cuBLASLt", vendor, 0.95)],
        lambda a, b, a_scale, b_scale: (a.float() * a_scale) @ (b.float() * b_scale),
        flops=2 * n**3,
        size=4 * n**2,
        speedup=2,
    ).run(machine)
