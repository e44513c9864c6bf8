"""Attention, forward and backward, against cuDNN and PyTorch's FlashAttention-2."""

import functools
from collections.abc import Iterator

import torch
from harness.machine import IS_ROCM, Contender, Machine, find_gpu
from harness.measure import Result
from harness.race import Peer, Race, backward_of
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import heddle as hd

# Batch, heads, keys and head size.
SHAPE = (4, 16, 4096, 128)


def by_backend(backend: SDPBackend, causal: bool) -> Contender:
    def attend(*qkv: torch.Tensor) -> torch.Tensor:
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(*qkv, is_causal=causal)

    return attend


def exact(attend: Contender, *inputs: torch.Tensor) -> torch.Tensor | tuple[torch.Tensor, ...]:
    """The result, or with a fourth input the gradients. It stores every score, so goes by head."""
    heads, shape = zip(*(x.float().flatten(0, 1) for x in inputs), strict=True), inputs[0].shape
    if len(inputs) == 3:
        return torch.stack([attend(*head) for head in heads]).view(shape)
    parts = zip(*(backward_of(attend)(*head) for head in heads), strict=True)
    return tuple(torch.stack(each).view(shape) for each in parts)


def race_attention(
    machine: Machine,
    shape: tuple[int, ...],
    label: str,
    is_backward: bool,
    ours: Contender,
    peers: list[Peer],
    reference: Contender,
    density: float,
) -> list[Result]:
    """All sides are given as forward passes. `density` is the share of scores that are seen."""
    batch, heads, keys, size = sizes = machine.sizes(*shape[:3]) + shape[3:]
    if is_backward:
        ours = backward_of(ours)
        peers = [Peer(peer.name, backward_of(peer.run), peer.goal) for peer in peers]
    return Race(
        f"Attention {'backward' if is_backward else 'forward'} {'x'.join(map(str, shape))}{label}",
        lambda: tuple(machine.normal(*sizes) for _ in range(4 if is_backward else 3)),
        ours,
        peers,
        functools.partial(exact, reference),
        # Two products forward, and five backward.
        flops=(5 if is_backward else 2) * density * 2 * batch * heads * keys * keys * size,
        size=(8 if is_backward else 4) * 2 * batch * heads * keys * size,
        # The first rows' gradients are differences of nearly equal rounded numbers.
        tolerance=0.1 if is_backward else 0.02,
        use_graph=False,
    ).run(machine)


def race(machine: Machine, causal: bool, is_backward: bool) -> list[Result]:
    ours = functools.partial(hd.ops.attention, causal=causal)
    flash = by_backend(SDPBackend.FLASH_ATTENTION, causal)
    reference = by_backend(SDPBackend.MATH, causal)
    cudnn = flash if machine.is_dry else by_backend(SDPBackend.CUDNN_ATTENTION, causal)
    peers = [] if IS_ROCM else [Peer("cuDNN", cudnn, 0.85 if is_backward else 0.97)]
    if IS_ROCM or not is_backward:
        peers.append(Peer("FlashAttention-2", flash, 1))
    label, density = (", causal", 0.5) if causal else ("", 1)
    return race_attention(machine, SHAPE, label, is_backward, ours, peers, reference, density)


def run(is_dry: bool) -> Iterator[Result]:
    for is_backward in (False, True):
        for causal in (False, True):
            yield from race(find_gpu(is_dry), causal, is_backward)
