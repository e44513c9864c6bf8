"""What kind of thing a node of an FX graph is."""

from __future__ import annotations

import functools
import operator
import os
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node

from .._graph.ir.nodes import Place
from .symbolic import NUMBERS

aten: Any = torch.ops.aten

_QUERIES = {
    aten.sym_size.int,
    aten.sym_stride.int,
    aten.sym_numel.default,
    aten.sym_storage_offset.default,
}
_FRAME = re.compile(r'File "(.+)", line (\d+)')
_TORCH = os.path.dirname(torch.__file__) + os.sep
_HEDDLE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def example(node: Node) -> Any:
    """The fake tensor or symbolic number that stands for the node's value."""
    return node.meta.get("val")


def tensors(node: Node) -> list[torch.Tensor]:
    value = example(node)
    values = value if isinstance(value, tuple | list) else [value]
    return [x for x in values if isinstance(x, torch.Tensor)]


def device(node: Node) -> torch.device:
    """That of its result, or else that of an operand."""
    found = (x.device for each in (node, *node.all_input_nodes) for x in tensors(each))
    return next(found, torch.device("cpu"))


def base(node: Node) -> Node:
    first = node.args[0]
    assert isinstance(first, Node)
    return first


def outputs(graph: Graph) -> Sequence[Any]:
    """Nodes, numbers and Nones."""
    returned = graph.output_node().args[0]
    assert isinstance(returned, Sequence)
    return returned


def is_query(node: Node) -> bool:
    """Whether it reads a tensor's sizes, and none of its elements."""
    return node.target in _QUERIES


def is_ignored(node: Node) -> bool:
    """Whether it checks only what tracing has checked already."""
    return node.target is aten._assert_tensor_metadata.default


def is_arithmetic(node: Node) -> bool:
    """Whether it is a number that follows from sizes and other numbers."""
    is_python = not isinstance(node.target, torch._ops.OperatorBase)
    return is_query(node) or (
        node.op == "call_function"
        and is_python
        and node.target is not operator.getitem
        and isinstance(example(node), NUMBERS)
    )


def is_view(node: Node) -> bool:
    """Whether it shares the memory of its `base`."""
    if node.target is operator.getitem:
        return is_view(base(node))
    return isinstance(node.target, OpOverload) and (
        node.target.is_view or node.target is aten._unsafe_view.default
    )


def root(node: Node) -> Node:
    """The node that owns the memory."""
    while is_view(node):
        node = base(node)
    return node


def is_update(node: Node) -> bool:
    """Whether it writes an input's last value back. All other changes are made functional."""
    return node.target is aten.copy_.default and base(node).op == "placeholder"


def is_mutation(node: Node) -> bool:
    return isinstance(node.target, OpOverload) and node.target._schema.is_mutable


def is_random(node: Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def operator_name(node: Node) -> str:
    # These run another operator, which is the one that the user wrote.
    wrapped = [x for x in node.args[:2] if isinstance(x, OpOverload)]
    target = wrapped[0] if wrapped else node.target
    if isinstance(target, OpOverload):
        return str(target).removesuffix(".default")
    return str(getattr(target, "__name__", target))


def place(node: Node) -> Place | None:
    """The innermost line that led to the node, outside PyTorch and Heddle if there is one."""
    return _place(node.meta.get("stack_trace") or "")


@functools.lru_cache(maxsize=1024)
def _place(stack: str) -> Place | None:
    frames = [Place(file, int(line)) for file, line in _FRAME.findall(stack)]
    own = [frame for frame in frames if not frame.file.startswith((_TORCH, _HEDDLE))]
    return (own or frames)[-1] if frames else None
