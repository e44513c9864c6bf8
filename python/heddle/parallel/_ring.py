"""Attention over a sequence that no rank holds whole (Liu et al., "Ring Attention").

Queries stay where they are, and blocks of keys and values go round the ranks. A block's result
comes with its queries' *levels* (see `ops/_attention/softmax.py`), by which results are merged.
Given the merged levels, each block's gradients are those of the ordinary kernels.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import heddle as hd

from .. import _tracing
from .._distributed.placement import Parts
from .._graph import arrays
from .._graph.arrays.attention import Attention
from .._graph.arrays.attention_parts import AttentionParts, attend
from .._graph.ir.builder import Builder
from .._graph.ir.nodes import Node
from ..ops._attention.arguments import Inputs, Options, Outputs
from ..ops._attention.arrays import read_options
from ..ops._attention.launches import level_scale
from ..ops._tiles import wide
from ._placing import ranks_on


def _merged_level(x: Any, y: Any, scale: float) -> Any:
    top = hd.maximum(x, y)
    return top + hd.log2(hd.exp2((x - top) * scale) + hd.exp2((y - top) * scale)) / scale


def _merged(x: Any, x_level: Any, y: Any, y_level: Any, level: Any, scale: float) -> Any:
    return x * hd.exp2((x_level - level) * scale) + y * hd.exp2((y_level - level) * scale)


class _Ring:
    """One rank's work. Block `t` is that of the rank `t` places before it."""

    def __init__(self, whole: Inputs, options: Options, axis: str, is_striped: bool) -> None:
        self._b: Builder = whole.q.builder
        self._axis, self._ranks, self._is_striped = axis, ranks_on(axis), is_striped
        self._length = whole.q.shape[2]
        self._block = hd.cdiv(self._length, self._ranks)
        positions = Parts(self._block, (self._ranks, axis)) if is_striped else axis
        self._parts = AttentionParts(whole, options, positions, [axis])
        self._rank = self._b.coordinate(axis)
        self._q = self._parts.inputs.q
        self._own = [self._padded(x) for x in self._parts.inputs[1:3]]

    def _padded(self, x: Node) -> Node:
        """Ranks exchange blocks of one size."""
        shape = *x.shape[:2], self._block, x.shape[3]
        return x if shape == x.shape else self._b.pad(x, (0,) * 4, shape)

    def _pass(self, xs: Sequence[Node], step: int) -> list[Node]:
        targets = [(rank + step) % self._ranks for rank in range(self._ranks)]
        return [self._b.permute(x, self._axis, targets) for x in xs]

    def _attention(self, t: int, block: Sequence[Node]) -> Attention:
        b, options, counters = self._b, self._parts.options, self._parts.inputs.counters
        source = b.map(_source, self._rank, t, self._ranks)
        lengths, causal = None, options.causal
        if self._is_striped:
            # A query sees the keys of earlier rounds, and that of its own if it is no later.
            if causal:
                lengths = b.map(_striped_keys, source, self._rank, self._block)
        elif causal and not t:
            causal = "top_left"
        elif causal or self._length % self._ranks:
            last = self._rank if causal else self._ranks
            lengths, causal = b.map(_chunk_keys, source, last, self._block, self._length), False
        if counters:
            steps = (1, self._ranks) if self._is_striped else (self._block, 1)
            counters = b.map(_shifted, counters, arrays.iota(b, counters.shape, 3), source, *steps)
        lengths = lengths and b.broadcast(lengths, self._q.shape[:1])
        inputs = Inputs(self._q, block[0], block[1], lengths, counters=counters)
        return Attention(inputs, options._replace(causal=causal), is_checked=True)

    def result(self) -> Node:
        b, block, q = self._b, self._own, self._q
        scale = level_scale(self._parts.inputs, self._parts.options)
        out, level, _ = self._attention(0, block).forward(levels=True)
        for t in range(1, self._ranks):
            block = self._pass(block, 1)
            new, new_level, _ = self._attention(t, block).forward(levels=True)
            both = b.map(_merged_level, level, new_level, scale)
            old, added, total = (arrays.expand_dims(x, 3) for x in (level, new_level, both))
            out, level = b.map(_merged, out, old, new, added, total, scale), both
        outputs = Outputs(arrays.cast(out, q.dtype), level)
        (out,) = b.custom([outputs.out], [q, *self._own], lambda g: self._pull(outputs, block, g))
        return self._parts.join(out)

    def _pull(self, outputs: Outputs, block: Sequence[Node], dout: Node) -> list[Node]:
        """The blocks go back the way they came, and their gradients with them."""
        b, sums = self._b, list[Node]()
        for t in reversed(range(self._ranks)):
            terms = self._attention(t, block).backward(outputs, dout, (True, True, True, False))
            wider = [arrays.cast(x, wide(x.dtype)) for x in terms if x]
            sums = (
                [b.map(operator.add, *x) for x in zip(sums, wider, strict=True)] if sums else wider
            )
            if t:
                block = self._pass(block, -1) if t > 1 else self._own
                sums[1:] = self._pass(sums[1:], -1)
        return sums


def _source(rank: Any, t: int, ranks: int) -> Any:
    return (rank - t) % ranks


def _chunk_keys(source: Any, last: Any, block: int, length: int) -> Any:
    return hd.where(source <= last, hd.minimum(hd.maximum(length - source * block, 0), block), 0)


def _striped_keys(source: Any, rank: Any, block: int) -> Any:
    return hd.where(source <= rank, block, block - 1)


def _shifted(counter: Any, key: Any, source: Any, block_step: int, key_step: int) -> Any:
    """From the counter of a key of the whole sequence to that of the same key of a block."""
    return counter + source * block_step + key * (key_step - 1)


def ring_attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    axis: str = "cp",
    causal: bool = False,
    scale: float | None = None,
    dropout: float = 0.0,
    seed: Any = None,
    striped: bool = False,
) -> Any:
    """`hd.ops.attention` of a sequence to itself, with its positions split over `axis`.

    The batch and the heads stay split as they arrive. If `striped`, rank `i` of `n` has positions
    `i`, `i + n` and so on, which gives all ranks the same work when it is `causal`.
    """
    trace = _tracing.current.get()
    if trace is None:
        return hd.ops.attention(q, k, v, causal=causal, scale=scale, dropout=dropout, seed=seed)
    options = trace.constant(read_options(causal, scale, dropout, seed)._replace(seed=None))

    def on_nodes(*nodes: Node, seed: Any) -> Node:
        whole, given = Inputs(*nodes), options._replace(seed=seed)
        Attention(whole, given)
        if whole.q.builder.is_local:
            raise hd.CompileError(
                "ring attention takes whole tensors; call it outside hd.shard_map"
            )
        ranks, length = ranks_on(axis), whole.q.shape[2]
        if not whole.q.builder.symbols.equal(length, whole.k.shape[2]):
            raise hd.CompileError(
                f"ring attention needs a key for each query, not {whole.k.shape[2]} for {length}"
            )
        if ranks == 1 or length < 2:
            return attend(whole, given)
        if striped and length % ranks:
            raise hd.CompileError(f"{length} positions do not make stripes for {ranks} ranks")
        return _Ring(whole, given._replace(causal=bool(given.causal)), axis, striped).result()

    return trace.on_nodes(on_nodes, *map(trace.tensor, (q, k, v)), seed=seed)
