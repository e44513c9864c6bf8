"""A Llama block's training step on two CPU ranks, against PyTorch's DTensor version of it.

Both run in the same two processes, on one thread each, and both over Gloo. Both start from
the same weights, and take turns at steps of forward, backward and plain SGD.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from measure import Result, WrongResult, interleave

RANKS = 2
RATE = 1e-2


class Sizes(NamedTuple):
    batch: int
    sequence: int
    width: int
    heads: int
    key_heads: int
    hidden: int


CASES = [Sizes(4, 128, 512, 8, 4, 1408), Sizes(2, 512, 1024, 16, 4, 2816)]


def torch_block(sizes: Sizes) -> Any:
    import torch
    import torch.nn.functional as F
    from torch import nn

    width, size = sizes.width, sizes.width // sizes.heads

    class Attention(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.q, self.out = (nn.Linear(width, width, bias=False) for _ in range(2))
            self.k, self.v = (nn.Linear(width, sizes.key_heads * size, bias=False) for _ in "kv")

        def forward(self, x: Any) -> Any:
            qkv = (f(x).unflatten(-1, (-1, size)).transpose(1, 2) for f in (self.q, self.k, self.v))
            y = F.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True)
            return self.out(y.transpose(1, 2).flatten(2))

    class MLP(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.gate, self.up = (nn.Linear(width, sizes.hidden, bias=False) for _ in range(2))
            self.down = nn.Linear(sizes.hidden, width, bias=False)

        def forward(self, x: Any) -> Any:
            return self.down(F.silu(self.gate(x)) * self.up(x))

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.first, self.second = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)
            self.attention, self.mlp = Attention(), MLP()

        def forward(self, x: Any) -> Any:
            x = x + self.attention(self.first(x))
            return x + self.mlp(self.second(x))

    torch.manual_seed(0)
    return Block()


def dtensor_step(block: Any, x: Any, dy: Any) -> Callable[[], Any]:
    """The plan of torchtitan. Each input becomes a DTensor once, so there are four all-reduces."""
    import torch
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import Replicate
    from torch.distributed.tensor import parallel as tp

    plan: dict[str, Any] = {
        name: tp.PrepareModuleInput(input_layouts=Replicate(), desired_input_layouts=Replicate())
        for name in ("attention", "mlp")
    }
    columns = "attention.q", "attention.k", "attention.v", "mlp.gate", "mlp.up"
    plan |= {name: tp.ColwiseParallel() for name in columns}
    plan |= {name: tp.RowwiseParallel() for name in ("attention.out", "mlp.down")}
    tp.parallelize_module(block, init_device_mesh("cpu", (RANKS,)), plan)
    optimizer = torch.optim.SGD(block.parameters(), RATE)

    def step() -> Any:
        given = x.detach().requires_grad_()
        y = block(given)
        y.backward(dy)
        optimizer.step()
        optimizer.zero_grad()
        return y.detach(), given.grad

    return step


def heddle_step(block: Any, x: Any, dy: Any, heads: int) -> Callable[[], Any]:
    import heddle as hd
    from heddle import parallel

    def weights(module: Any) -> dict[str, Any]:
        return {name: each.weight.detach() for name, each in module.named_children()}

    mesh = hd.Mesh(tp=RANKS)
    attention = parallel.attention_weights(weights(block.attention), heads=heads, mesh=mesh)
    mlp = parallel.mlp_weights(weights(block.mlp), mesh=mesh)
    norms = {name: getattr(block, name).weight.detach().clone() for name in ("first", "second")}

    def forward(params: Any, x: Any, dy: Any) -> Any:
        attention, mlp, norms = params
        y = hd.ops.rms_norm(x, norms["first"])
        x = x + parallel.attention(y, attention, heads=heads, causal=True)
        x = x + parallel.gated_mlp(hd.ops.rms_norm(x, norms["second"]), mlp)
        return hd.sum(x * dy), x

    @hd.graph(mesh=mesh)
    def step(params: Any, x: Any, dy: Any) -> Any:
        (gradients, dx), y = hd.grad(forward, (0, 1), has_aux=True)(params, x, dy)
        for group, found in zip(params, gradients, strict=True):
            for name in group:
                group[name] -= RATE * found[name]
        return y, dx

    return lambda: step([attention, mlp, norms], x, dy)


def race(sizes: Sizes, rounds: int) -> list[float]:
    import torch
    import torch.distributed as dist

    block = torch_block(sizes)
    x, dy = torch.randn(2, *sizes[:3]).unbind()
    dy = dy / (sizes.batch * sizes.sequence)
    steps = heddle_step(block, x, dy, sizes.heads), dtensor_step(block, x, dy)
    # The second step's results show the first one's update too.
    for _ in range(2):
        for ours, theirs in zip(*(step() for step in steps), strict=True):
            if not (ours - theirs).abs().max() <= 1e-4 * theirs.abs().max():
                raise WrongResult("the two sides disagree")

    def timer(step: Callable[[], Any]) -> Callable[[], float]:
        def seconds() -> float:
            dist.barrier()
            start = time.perf_counter()
            step()
            dist.barrier()
            return time.perf_counter() - start

        return seconds

    return interleave(*map(timer, steps), rounds=rounds)


def serve(path: str, request: str) -> None:
    import torch.distributed as dist

    dist.init_process_group("gloo")
    cases, rounds = json.loads(request)
    times = [race(Sizes(*sizes), rounds) for sizes in cases]
    if dist.get_rank() == 0:
        Path(path).write_text(json.dumps(times))


def timed(cases: list[Sizes], rounds: int) -> list[list[float]]:
    """Starts the ranks. For each case it gives the seconds of Heddle's step and of PyTorch's."""
    launcher = f"--standalone --local-addr 127.0.0.1 --nproc-per-node {RANKS}".split()
    settings = {"OMP_NUM_THREADS": "1", "HEDDLE_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "times.json")
        program = __file__, path, json.dumps([cases, rounds])
        command = sys.executable, "-m", "torch.distributed.run", *launcher, *program
        subprocess.run(command, env=os.environ | settings, check=True, timeout=1200)
        return json.loads(path.read_text())


def run(is_dry: bool) -> Iterator[Result]:
    import torch  # noqa: F401

    names = (f"{each.batch}x{each.sequence}x{each.width}" for each in CASES)
    rows = [Result(f"Tensor-parallel block {x}, 2 ranks", "DTensor", 1.0, "ms") for x in names]
    if is_dry or len(os.sched_getaffinity(0)) < RANKS:
        reason = "a dry run starts no ranks" if is_dry else "needs a core for each rank"
        yield from (row.skipped(reason) for row in rows)
        return
    for row, (ours, theirs) in zip(rows, timed(CASES, rounds=15), strict=True):
        row.ours, row.theirs, row.ratio = 1e3 * ours, 1e3 * theirs, theirs / ours
        yield row


if __name__ == "__main__":
    serve(*sys.argv[1:])
