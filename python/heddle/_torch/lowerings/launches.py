"""A traced launch as a `graph.call`, which other operators can be fused into."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch

from ..._graph.ir.calls import bind_fields, emit
from ..._graph.ir.nodes import Aliased, Node, Packed
from ..._graph.ir.sizes import Extent
from ..._graph.signatures import geometry_of
from ..._graph.tracing.packed import Packing, TracedPacked
from ..._tuning import TunedKernel
from .. import nodes, operators, recipes  # noqa: F401
from ..recipes import Slot
from .registry import Call, aten, lowering

_UNSET = {
    aten.empty,
    aten.empty_like,
    aten.empty_permuted,
    aten.empty_strided,
    aten.new_empty,
    aten.new_empty_strided,
}


def _initial(x: Node, source: torch.fx.Node) -> Node:
    """What an output starts as. Elsewhere an empty tensor is zeros, which would cost a launch."""
    if getattr(nodes.root(source).target, "overloadpacket", None) in _UNSET:
        return x.builder.empty(x.dtype, x.shape)
    return dataclasses.replace(x, weak=False)


def _capture(call: Call, key: str, name: str, x: Any) -> Node | Packed:
    """An array that is not PyTorch's becomes one more argument of the graph."""
    packing = Packing.of(x)

    def fetch() -> Any:
        recipe = recipes.find(key)
        keywords = recipe.kwargs | dict(recipe.choices[0])
        found = bind_fields(recipe.kernel, recipe.args, keywords)[name]
        return found._carriers if packing else found

    dtype, shape, strides, aligned, _ = geometry_of(fetch())
    node = call.builder.argument(dtype, shape, name=name, strides=strides, aligned=aligned)
    call.feed(fetch)
    if packing is None:
        return node
    return Packed(node, TracedPacked(node, packing).kind, packing.first, packing.length)


@lowering(torch.ops.heddle.launched.default)
def _launched(
    call: Call, key: str, written: Sequence[Node], read: Sequence[Node], numbers: Sequence[Extent]
) -> list[Node]:
    recipe = recipes.find(key)
    sources: Any = call.node.args[1] if written else []
    kernel, constants = recipe.kernel, recipe.choices[0]
    shared = [Aliased(_initial(x, source)) for x, source in zip(written, sources, strict=True)]

    def supply(slot: Slot) -> Any:
        if slot.kind in ("read", "float"):
            return dataclasses.replace(read[slot.position], weak=slot.kind == "float")
        return (shared if slot.kind == "written" else numbers)[slot.position]

    args, kwargs = recipe.fill(supply)
    if isinstance(kernel, TunedKernel):
        # Fusion will change the kernel, so there is nothing to time.
        kernel = kernel._menu(recipe.args, recipe.kwargs).default.kernel
    values = bind_fields(kernel, args, kwargs | dict(constants))
    for name, x in values.items():
        if hasattr(x, "__dlpack__"):
            values[name] = _capture(call, key, name, x)
    results = emit(call.builder, kernel, list(numbers[:3]), values)
    latest = {values[name]: node for name, node in results.items()}
    return [latest.get(x, x.node) for x in shared]


@lowering(torch.ops.heddle.observe.default)
def _observe(call: Call, key: str, read: Sequence[Node], numbers: Sequence[Extent]) -> None:
    _launched(call, key, [], read, numbers)
