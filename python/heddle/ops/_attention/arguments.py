"""Attention's arguments, from those of the caller to those of the kernels."""

from __future__ import annotations

from typing import Any, NamedTuple

#: A view, a launcher's kind of tensor, or None. Its extents may be symbolic.
Tensor = Any


class Inputs(NamedTuple):
    """`mask` and `bias` have the shape of the scores.

    Dropout needs `counters`, of `[batch, heads, queries, 2]`, where these are one rank's parts.
    """

    q: Tensor
    k: Tensor
    v: Tensor
    lengths: Tensor = None
    mask: Tensor = None
    bias: Tensor = None
    counters: Tensor = None


class Options(NamedTuple):
    causal: bool | str = False
    scale: float | None = None
    dropout: float = 0.0
    seed: Any = None


class Settings(NamedTuple):
    """The options as the kernels take them.

    Query `i` sees the keys up to `i + diagonal`, counted from their end if `from_end`. `scale` is
    positive and in base two, and `factor` is the scale as the caller gave it.
    """

    scale: Any
    factor: float | None
    dropout: float | None
    seed: Any
    diagonal: Any
    from_end: bool


class Outputs(NamedTuple):
    out: Tensor
    levels: Tensor = None
    rests: Tensor = None


class Known(NamedTuple):
    """What the backward pass knows of each query before it meets the keys."""

    dout: Tensor
    levels: Tensor
    rests: Tensor
    deltas: Tensor
