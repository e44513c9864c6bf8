"""The table of lowerings, and what each of them is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.utils._pytree import tree_leaves

from ... import _dtypes
from ..._dtypes import DType
from ..._errors import CompileError, Error
from ..._graph.ir.builder import Builder
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import Extent, Shape
from .operands import conform

aten: Any = torch.ops.aten
prims: Any = torch.ops.prims

Lowering = TypeVar("Lowering", bound=Callable[..., Any])
LOWERINGS: dict[OpOverload, Callable[..., Any]] = {}


class Unsupported(Error):
    """An operator cannot be compiled. The message completes "... because"."""


@dataclass(frozen=True)
class Call:
    """One use of an operator. A lowering takes this, and then the operator's own arguments."""

    builder: Builder
    node: torch.fx.Node
    size: Callable[[Any], Extent]  # The graph's form of an int or a `torch.SymInt`
    tf32: bool
    seed: Callable[[], Node]  # An int64 that is new on each run. A lowering may ask for one.
    # Says where the argument that a lowering has just declared comes from, on each run.
    feed: Callable[[Callable[[], Any]], None]

    @property
    def name(self) -> str:
        """The operator's, without its namespace and overload."""
        return str(self.node.target).split(".")[1]

    @property
    def examples(self) -> Sequence[Any]:
        """What PyTorch says that the results are: fake tensors, or None for those left out."""
        value = self.node.meta.get("val")
        return value if isinstance(value, tuple | list) else [value]

    @property
    def operands(self) -> Sequence[Any]:
        """The positional arguments as PyTorch sees them, with fake tensors."""
        return torch.fx.map_arg(self.node.args, lambda node: node.meta["val"])

    def dtype_of(self, result: int) -> DType:
        return _dtypes.dtype(self.examples[result].dtype)

    def shape_of(self, result: int) -> Shape:
        return tuple(self.size(extent) for extent in self.examples[result].shape)

    @property
    def dtype(self) -> DType:
        return self.dtype_of(0)

    @property
    def shape(self) -> Shape:
        return self.shape_of(0)


def overloads(operator: OpOverload | OpOverloadPacket) -> list[OpOverload]:
    """An overload, or those of a packet that PyTorch dispatches and that write no argument."""
    if isinstance(operator, OpOverload):
        return [operator]
    each = (getattr(operator, name) for name in operator.overloads())  # type: ignore[no-untyped-call]
    return [
        overload
        for overload in each
        if not overload._schema.is_mutable and torch._C._dispatch_has_kernel(overload.name())
    ]


def lowering(*operators: OpOverload | OpOverloadPacket) -> Callable[[Lowering], Lowering]:
    """Registers `function(call, *arguments, **keywords)`, which returns the operators' results.

    It gets every argument of the schema, defaults included: keyword-only ones by name, and the
    others by position. Tensors are Nodes, `SymInt`s are Sizes, and a `SymFloat` or `SymBool` is a
    Node of rank 0. It may raise `Unsupported` at any point.
    """

    def register(function: Lowering) -> Lowering:
        for operator in operators:
            LOWERINGS.update(dict.fromkeys(overloads(operator), function))
        return function

    return register


def _check_value(value: object) -> None:
    if isinstance(value, complex) or (isinstance(value, torch.Tensor) and value.is_complex()):
        raise Unsupported("Heddle has no complex numbers")
    if not isinstance(value, torch.Tensor):
        return
    if value.layout != torch.strided or value.is_nested:
        raise Unsupported("Heddle has no sparse or nested tensors")
    try:
        dtype = _dtypes.dtype(value.dtype)
    except Error:
        dtype = None
    if dtype is None or dtype.bits < 8:
        raise Unsupported(f"Heddle cannot take {value.dtype}")
    if value.ndim > 16:
        raise Unsupported("a tensor has more than 16 dimensions")


def check(node: torch.fx.Node) -> None:
    """Raises `Unsupported` for what shows without building anything."""
    inputs = [source.meta.get("val") for source in node.all_input_nodes]
    for value in tree_leaves((node.meta.get("val"), inputs, node.args, node.kwargs)):
        _check_value(value)
    if node.target in LOWERINGS and not node.meta.get("unbacked_bindings"):
        return
    tags = getattr(node.target, "tags", ())
    if torch.Tag.dynamic_output_shape in tags:
        raise Unsupported("the shape of its result depends on data")
    if torch.Tag.data_dependent_output in tags:
        raise Unsupported("it turns data into a Python value")
    raise Unsupported("Heddle has no lowering for it")


def lower(call: Call, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Builds `call.node`. Returns a Node, or a list of Nodes and Nones, as the operator would."""
    check(call.node)
    operator = call.node.target
    assert isinstance(operator, OpOverload)
    positional, keywords = list(args), {}
    for argument in operator._schema.arguments[len(args) :]:
        value = kwargs.get(argument.name, argument.default_value)
        if argument.kwarg_only:
            keywords[argument.name] = value
        else:
            positional.append(value)
    try:
        results = LOWERINGS[operator](call, *positional, **keywords)
    except CompileError as error:
        raise Unsupported(error.message.partition("\n")[0]) from error
    if isinstance(results, Node):
        return _as_promised(call, 0, results)
    if results is None:
        return None
    return [_as_promised(call, index, result) for index, result in enumerate(results)]


def _as_promised(call: Call, index: int, result: Node | None) -> Node | None:
    """Converts a result to the dtype, and broadcasts it to the shape, that PyTorch gives it."""
    if result is None or call.examples[index] is None:
        return None
    dtype = call.dtype_of(index)
    if dtype.is_narrow and dtype not in (result.dtype, _dtypes.float8_e4m3fn):
        raise Unsupported(f"Heddle's casts to {dtype} saturate, and PyTorch's do not")
    return conform(result, dtype, call.shape_of(index))
