"""The operators that reach a tensor's memory, and not only its elements."""

from __future__ import annotations

from typing import Any

import torch

from ..._graph import arrays
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import address, product, row_major
from .. import nodes, symbolic
from .registry import Call, Unsupported, aten, lowering


def _memory(x: Node, example: torch.Tensor) -> tuple[Node, list[int]]:
    """The tensor with its dimensions in the order of its memory, and that order."""
    if not symbolic.is_dense(example):
        raise Unsupported("it addresses the memory around a tensor's elements")
    order = symbolic.stride_order(example)
    return arrays.permute(x, order), order


@lowering(aten.copy_.default)
def _update(call: Call, _: Node, new: Node, *__: Any) -> Node:
    """The translation writes this over the input."""
    return new


@lowering(aten.as_strided.default)
def _read_window(call: Call, root: Node, *_: Any) -> Node:
    """The translation passes the tensor that owns the memory, in place of a view of it."""
    example, window = nodes.example(nodes.root(call.node)), call.examples[0]
    symbols = call.builder.symbols
    if window.dtype != example.dtype:
        raise Unsupported("it reads memory of another dtype")
    memory = arrays.flatten(_memory(root, example)[0])
    strides, offset = [*map(call.size, window.stride())], call.size(window.storage_offset())
    last = offset + sum(stride * (n - 1) for stride, n in zip(strides, call.shape, strict=True))
    if not symbols.at_most(last + 1, memory.shape[0]) and not symbols.equal(product(call.shape), 0):
        raise Unsupported("it addresses the memory around a tensor's elements")
    return call.builder.view(memory, [offset + address(strides)], call.shape)


@lowering(aten.as_strided_scatter)
def _write_window(call: Call, x: Node, values: Node, _: Any, strides: Any, offset: Any) -> Node:
    stored, order = _memory(x, call.operands[0])
    b, values = call.builder, arrays.cast(values, x.dtype)
    dims = sorted(range(values.ndim), key=lambda dim: -b.symbols.typical(strides[dim]))
    memory = arrays.permute(values, dims)
    steps = zip(dims, memory.shape, row_major(memory.shape), strict=True)
    is_dense = all(extent == 1 or strides[dim] == step for dim, extent, step in steps)
    # A window on all the memory, as a kernel's result is, replaces it.
    if not is_dense or offset not in (None, 0) or product(values.shape) != product(x.shape):
        places = b.index((0 if offset is None else offset) + address(strides), values.shape)
        memory = b.scatter("set", values, arrays.flatten(stored), [places])
    return arrays.permute(arrays.reshape(memory, stored.shape), [*map(order.index, range(x.ndim))])
