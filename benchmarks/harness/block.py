"""The Llama block whose tensor-parallel training step two groups time."""

from typing import Any, NamedTuple

import heddle as hd
from heddle import parallel

RATE = 1e-2


class Sizes(NamedTuple):
    batch: int
    sequence: int
    width: int
    heads: int
    key_heads: int
    hidden: int


CASES = [Sizes(4, 128, 512, 8, 4, 1408), Sizes(2, 512, 1024, 16, 4, 2816)]


def forward(weights: Any, x: Any, heads: int) -> Any:
    attention, mlp, norms = weights
    y = hd.ops.rms_norm(x, norms["first"])
    x = x + parallel.attention(y, attention, heads=heads, causal=True)
    return x + parallel.gated_mlp(hd.ops.rms_norm(x, norms["second"]), mlp)


def descend(weights: Any, gradients: Any) -> None:
    for group, found in zip(weights, gradients, strict=True):
        for name in group:
            group[name] -= RATE * found[name]
