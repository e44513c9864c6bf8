"""A Llama block's training step on two CPU ranks, against PyTorch's DTensor version of it.

Both run in the same two processes, on one thread each, and both over Gloo. Both start from
the same weights, and take turns at steps of forward, backward and plain SGD.
"""

import os
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from harness.block import CASES, RATE, Sizes, descend, forward
from harness.measure import Result, WrongResult
from harness.ranks import LAUNCHERS, RANKS, launch, serve, time_together
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate
from torch.distributed.tensor import parallel as tp

import heddle as hd
from heddle import parallel


class Attention(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width, self.size = sizes.width, sizes.width // sizes.heads
        self.q, self.out = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.k, self.v = (nn.Linear(width, sizes.key_heads * self.size, bias=False) for _ in "kv")

    def forward(self, x: Any) -> Any:
        projected = self.q(x), self.k(x), self.v(x)
        qkv = (t.unflatten(-1, (-1, self.size)).transpose(1, 2) for t in projected)
        y = F.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True)
        return self.out(y.transpose(1, 2).flatten(2))


class MLP(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.gate, self.up = (nn.Linear(sizes.width, sizes.hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(sizes.hidden, sizes.width, bias=False)

    def forward(self, x: Any) -> Any:
        return self.down(F.silu(self.gate(x)) * self.up(x))


class Block(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.first, self.second = (nn.RMSNorm(sizes.width, 1e-6) for _ in range(2))
        self.attention, self.mlp = Attention(sizes), MLP(sizes)

    def forward(self, x: Any) -> Any:
        x = x + self.attention(self.first(x))
        return x + self.mlp(self.second(x))


def dtensor_step(block: Any, x: Any, dy: Any) -> Callable[[], Any]:
    """The plan of torchtitan. Each input becomes a DTensor once, so there are four all-reduces."""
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
    def weights(module: Any) -> dict[str, Any]:
        return {name: each.weight.detach() for name, each in module.named_children()}

    mesh = hd.Mesh(tp=RANKS)
    attention = parallel.attention_weights(weights(block.attention), heads=heads, mesh=mesh)
    mlp = parallel.mlp_weights(weights(block.mlp), mesh=mesh)
    norms = {name: getattr(block, name).weight.detach().clone() for name in ("first", "second")}

    def loss(params: Any, x: Any, dy: Any) -> Any:
        y = forward(params, x, heads)
        return hd.sum(y * dy), y

    @hd.graph(mesh=mesh)
    def step(params: Any, x: Any, dy: Any) -> Any:
        (gradients, dx), y = hd.grad(loss, (0, 1), has_aux=True)(params, x, dy)
        descend(params, gradients)
        return y, dx

    return lambda: step([attention, mlp, norms], x, dy)


def race(sizes: Sizes, rounds: int) -> list[float]:
    torch.manual_seed(0)
    block = Block(sizes)
    x, dy = torch.randn(2, *sizes[:3]).unbind()
    dy = dy / (sizes.batch * sizes.sequence)
    steps = heddle_step(block, x, dy, sizes.heads), dtensor_step(block, x, dy)
    # The second step's results show the first one's update too.
    for _ in range(2):
        for ours, theirs in zip(*(step() for step in steps), strict=True):
            if not (ours - theirs).abs().max() <= 1e-4 * theirs.abs().max():
                raise WrongResult("the two sides disagree")
    return time_together(steps, dist.barrier, rounds)


def timed(cases: list[Sizes], rounds: int) -> list[list[float]]:
    """Starts the ranks. For each case it gives the seconds of Heddle's step and of PyTorch's."""
    return launch(LAUNCHERS["Gloo"], __file__, cases, rounds)


def run(is_dry: bool) -> Iterator[Result]:
    names = (f"{each.batch}x{each.sequence}x{each.width}" for each in CASES)
    rows = [Result(f"Tensor-parallel block {x}, 2 ranks", "DTensor", 1.0, "ms") for x in names]
    if is_dry or len(os.sched_getaffinity(0)) < RANKS:
        reason = "a dry run starts no ranks" if is_dry else "needs a core for each rank"
        yield from (row.skipped(reason) for row in rows)
        return
    for row, (ours, theirs) in zip(rows, timed(CASES, rounds=15), strict=True):
        yield row.measured(1e3 * ours, 1e3 * theirs)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    serve(lambda cases, rounds: [race(Sizes(*each), rounds) for each in cases], dist.get_rank)
