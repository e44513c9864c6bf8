"""Attention on a mesh: each rank takes the batch entries and the heads of `q` that it holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._distributed.placement import Parts
from ...ops._attention.arguments import Inputs, Options
from ..ir.builder import Builder
from ..ir.nodes import Node
from ..ir.sizes import address, row_major
from .attention import Attention
from .local import Local, has_ranks


class AttentionParts:
    """One rank's parts of the arguments of attention.

    Args:
        positions: The placement of the sequence, whose ranks the caller must make work together.
        axes: Those that it names.
    """

    def __init__(
        self, whole: Inputs, options: Options, positions: Any = None, axes: Sequence[str] = ()
    ) -> None:
        Attention(whole, options)
        q, k, v, lengths, mask, bias = whole[:6]
        b: Builder = q.builder
        self._local = local = Local(b, axes)
        self._shape = *q.shape[:3], v.shape[3]

        # A query head needs its key head, so they move in groups, unless all have the same one.
        count, shared = q.shape[1], k.shape[1]
        batch, key_heads = local.infer(q.shape[0]), None
        heads: Any = local.infer(count) if shared == 1 else None
        if isinstance(count, int) and count and (key_heads := local.infer(shared)):
            heads = Parts((shared, key_heads), count // shared)
        self._dims = dims = batch, heads, positions

        def as_scores(x: Node | None) -> Node | None:
            return x and local.split(b.reshape(x, (1,) * (4 - x.ndim) + x.shape), *dims)

        self.inputs = Inputs(
            local.split(q, *dims),
            local.split(k, batch, key_heads, positions),
            local.split(v, batch, key_heads, positions),
            lengths and local.split(lengths, batch),
            as_scores(mask),
            as_scores(bias),
            local.split(_counters(q, k), *dims) if options.dropout else None,
        )
        seed = options.seed
        self.options = options._replace(seed=local.split(seed) if isinstance(seed, Node) else seed)

    def join(self, out: Node) -> Node:
        return self._local.join(out, self._shape, *self._dims)


def _counters(q: Node, k: Node) -> Node:
    """The row-major indices of each query's first two scores, by which dropout chooses."""
    index = address(row_major((*q.shape[:3], k.shape[2])))
    return q.builder.index(index, (*q.shape[:3], 2))


def attend(inputs: Inputs, options: Options) -> Node:
    """`hd.ops.attention` on nodes, with its gradient."""
    if not has_ranks(inputs.q.builder):
        return Attention(inputs, options).result()
    parts = AttentionParts(inputs, options)
    return parts.join(Attention(parts.inputs, parts.options, is_checked=True).result())
