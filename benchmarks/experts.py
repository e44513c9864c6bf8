"""A mixture of 64 experts, against the same layer on PyTorch's grouped matmul."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from harness.machine import Machine, find_gpu
from harness.measure import Result
from harness.race import Peer, Race, backward_of

import heddle as hd

# OLMoE's layer.
EXPERTS, K, WIDTH, HIDDEN = 64, 8, 2048, 1024


def fused(
    x: torch.Tensor, logits: torch.Tensor, gate_up: torch.Tensor, down: torch.Tensor
) -> torch.Tensor:
    return hd.ops.moe(x, gate_up, down, *hd.ops.route(logits, K))


def grouped(
    x: torch.Tensor, logits: torch.Tensor, gate_up: torch.Tensor, down: torch.Tensor
) -> torch.Tensor:
    """Like Heddle's, it never waits for the host."""
    best, experts = logits.topk(K)
    experts, order = experts.flatten().sort(stable=True)
    after = torch.arange(1, EXPERTS + 1, device=x.device)
    offsets = torch.searchsorted(experts, after, out_int32=True)
    gate, up = F.grouped_mm(x[order // K], gate_up.mT, offs=offsets).chunk(2, -1)
    y = F.grouped_mm(F.silu(gate) * up, down.mT, offs=offsets)
    rows = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=x.device))
    return (best.softmax(-1).to(x.dtype)[:, None] @ y[rows].view(len(x), K, -1))[:, 0]


def one_by_one(
    x: torch.Tensor, logits: torch.Tensor, gate_up: torch.Tensor, down: torch.Tensor
) -> torch.Tensor:
    best, experts = logits.topk(K)
    weights, out = best.softmax(-1), torch.zeros_like(x)
    for expert, (first, second) in enumerate(zip(gate_up, down, strict=True)):
        tokens, choices = torch.where(experts == expert)
        gate, up = F.linear(x[tokens], first).chunk(2, -1)
        terms = weights[tokens, choices, None] * F.linear(F.silu(gate) * up, second)
        out = out.index_add(0, tokens, terms)
    return out


def race(machine: Machine, tokens: int, is_backward: bool) -> list[Result]:
    work = f"ops.moe {'backward' if is_backward else 'forward'}, 64 experts, {tokens} tokens"
    tokens, width, hidden = (8, 16, 16) if machine.is_dry else (tokens, WIDTH, HIDDEN)
    wrap = backward_of if is_backward else lambda forward: forward

    def make() -> tuple[torch.Tensor, ...]:
        # In float32 no two logits are equal, so all sides choose the same experts.
        return (
            machine.normal(tokens, width),
            torch.randn(tokens, EXPERTS, device=machine.device),
            machine.normal(EXPERTS, 2 * hidden, width) / width**0.5,
            machine.normal(EXPERTS, width, hidden) / hidden**0.5,
            *[machine.normal(tokens, width)] * is_backward,
        )

    passes, weights = 1 + is_backward, 3 * width * hidden
    return Race(
        work,
        make,
        wrap(fused),
        [Peer("PyTorch's grouped_mm", wrap(grouped), 1.2)],
        lambda *inputs: wrap(one_by_one)(*(x.float() for x in inputs)),
        flops=passes * 2 * tokens * K * weights,
        size=passes * 2 * (EXPERTS * weights + 2 * tokens * width),
        tolerance=0.1 if is_backward else 0.02,
        use_graph=not is_backward,
    ).run(machine)


def run(is_dry: bool) -> Iterator[Result]:
    machine = find_gpu(is_dry)
    for tokens, is_backward in ((64, False), (8192, False), (8192, True)):
        yield from race(machine, tokens, is_backward)
