"""The negative log-likelihood, which ends most models. The other losses are decomposed."""

from __future__ import annotations

from typing import Any

import heddle as hd

from ..._graph import arrays
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import Extent
from .operands import widened
from .registry import Call, aten, lowering

_NONE, _MEAN, _SUM = range(3)


def _targets(
    x: Node, target: Node, weight: Node | None, ignored: Extent
) -> tuple[int, Node, Node, Node]:
    """The dimension of the classes, and for each target whether it counts, its class and weight."""
    b, dim = x.builder, min(x.ndim - 1, 1)
    target = arrays.cast(target, hd.int64)
    target = arrays.expand_dims(target, 1) if dim else arrays.reshape(target, [1])
    counts = b.map(lambda target, ignored: target != ignored, target, ignored, name="ne")
    target = b.map(hd.where, counts, target, 0)
    if weight is None:
        return dim, counts, target, b.constant(1, widened(x).dtype)
    return dim, counts, target, widened(arrays.take(weight, target, wrap=False))


@lowering(aten.nll_loss_forward, aten.nll_loss2d_forward)
def _nll_loss(
    call: Call, x: Node, target: Node, weight: Node | None, reduction: int, ignored: Extent
) -> list[Node]:
    b = call.builder
    dim, counts, target, weight = _targets(x, target, weight, ignored)
    picked = widened(arrays.take_along_axis(x, target, dim))
    losses = b.map(
        lambda on, x, w: hd.where(on, -x * w, 0), counts, picked, weight, name="nll_loss"
    )
    if reduction == _NONE and dim:
        return [arrays.squeeze(losses, dim), b.constant(0, x.dtype)]
    loss, total = arrays.sum(losses), arrays.sum(b.map(hd.where, counts, weight, 0))
    return [
        b.map(lambda x, y: x / y, loss, total, name="div") if reduction == _MEAN else loss,
        total,
    ]


@lowering(aten.nll_loss_backward, aten.nll_loss2d_backward)
def _nll_loss_backward(
    call: Call, grad: Node, x: Node, target: Node, weight: Any, reduction: int, *rest: Any
) -> Node:
    """A comparison, unlike a scatter, fuses into the backward pass of the softmax before it."""
    b, grad, (ignored, total) = call.builder, widened(grad), rest
    dim, counts, target, weight = _targets(x, target, weight, ignored)
    if reduction == _MEAN:
        grad = b.map(lambda x, y: x / y, grad, total, name="div")
    elif reduction == _NONE and dim:
        grad = arrays.expand_dims(grad, dim)
    grad = b.map(lambda on, grad, w: hd.where(on, -grad * w, 0), counts, grad, weight)
    classes = arrays.iota(b, x.shape, dim)
    return b.map(
        lambda i, t, grad: hd.where(i == t, grad, 0), classes, target, grad, name=call.name
    )
