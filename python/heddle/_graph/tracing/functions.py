"""The functions of the kernel language, on whole tensors. Each has the name of its `hd.` one."""

from __future__ import annotations

import dataclasses
import inspect
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from ... import _language as hd
from ..._errors import CompileError
from ..._frontend.operations import constants
from ..._frontend.operations.casts import as_dtype, cast_number
from ..._frontend.operations.elementwise import MATH_FUNCTIONS
from ..._frontend.operations.ir import describe
from ..._frontend.operations.tiles import as_axes, as_axis
from ..._tracing import Symbolic
from .. import arrays
from ..arrays.shapes import common_dtype
from ..ir.nodes import Node
from ..ir.sizes import product
from .locations import active, located
from .scalars import Number
from .tensor import Traced, apply, as_factors

_ELEMENTWISE = {*MATH_FUNCTIONS, "abs", "fma", "isnan", "maximum", "minimum", "pow"}
_ELEMENTWISE |= {"random", "where"}
_REDUCTIONS = {"sum", "mean", "max", "min", "any", "all", "argmax", "argmin"}
_FUNCTIONS: dict[str, Callable[..., Any]] = {}


@located
def call(name: str, *args: Any) -> Any:
    if name in _FUNCTIONS:
        return _FUNCTIONS[name](*args)
    if name in _REDUCTIONS:
        return _reduction(name, *args)
    if name not in _ELEMENTWISE:
        raise CompileError(f"hd.{name} works only inside a kernel\na graph has no blocks")
    if name in MATH_FUNCTIONS and isinstance(args[0], Number):
        return constants.math_function(name, args[0])
    return apply(getattr(hd, name), *args)


def _function(function: Callable[..., Any]) -> Callable[..., Any]:
    _FUNCTIONS[function.__name__] = function
    return function


def _node(x: object) -> Node:
    return active().tensor(x).node


def _as_weak_as(source: Node, result: Node) -> Traced:
    """What is made of Python floats alone still promotes as they do."""
    is_weak = source.weak and result.dtype.kind == "float"
    return Traced(dataclasses.replace(result, weak=True) if is_weak else result)


def _reduction(name: str, x: object, axis: object, keepdims: object) -> Traced:
    trace, node = active(), _node(x)
    if isinstance(axis, Traced | float):
        hint = f"\nhd.{name}imum(x, y) compares two tensors" * (name in ("max", "min"))
        raise CompileError(f"the second argument of hd.{name} is an axis, not {axis!r}{hint}")
    axis = trace.constant(axis)
    extents = (node.shape[i] for i in as_axes(axis, node.ndim) if name.endswith(("max", "min")))
    symbols = trace.builder.symbols
    # The maximum of an empty shard is the lowest value, which another rank's will beat.
    if not all(
        (name in ("max", "min") and symbols.shards_in(n)) or symbols.at_most(1, n) for n in extents
    ):
        raise CompileError(f"hd.{name} of {x!r} has no elements to choose from")
    return _as_weak_as(node, getattr(arrays, name)(node, axis, bool(keepdims)))


@_function
def full(shape: object, value: object, dtype: object) -> Traced:
    trace = active()
    given = trace.operand(value)
    if dtype is None:
        dtype = common_dtype([_node(value)])
    return Traced(arrays.full(trace.builder, trace.shape(shape), given, as_dtype(dtype)))


@_function
def cdiv(x: Any, y: Any) -> Any:
    if not all(isinstance(each, numbers.Integral) for each in (x, y)):
        return apply(hd.cdiv, x, y)
    return (x + y - 1) // y if y > 0 else -(-x // y)


@_function
def zeros(shape: object, dtype: object) -> Any:
    return full(shape, 0, dtype)


@_function
def arange(start: object, stop: object, step: object) -> Traced:
    trace = active()
    symbols = trace.builder.symbols
    first, end = trace.extents([0, start] if stop is None else [start, stop])
    stride = symbols.fix(trace.extent(step))
    if stride == 0:
        raise CompileError("the step of hd.arange cannot be zero")
    span = end - first if stride > 0 else first - end
    count = (span + abs(stride) - 1) // abs(stride) if symbols.at_most(0, span) else 0
    return Traced(arrays.arange(trace.builder, count, first, stride))


def _joined(tensors: object, name: str) -> list[Node]:
    if not isinstance(tensors, tuple | list) or not tensors:
        raise CompileError(f"hd.{name} takes a tuple or list of tensors, not {describe(tensors)}")
    # An integer constant takes the others' type.
    others = [_node(x) for x in tensors if type(x) is not int]
    dtype = common_dtype(others) if others else None
    if dtype is None or dtype.kind == "bool":
        return [_node(x) for x in tensors]
    b = active().builder
    return [
        b.constant(cast_number(x, dtype), dtype) if type(x) is int else _node(x) for x in tensors
    ]


@_function
def concat(tensors: object, axis: object) -> Traced:
    nodes = _joined(tensors, "concat")
    if not all(x.ndim for x in nodes):
        raise CompileError("hd.concat cannot join scalars\nhd.stack makes a tensor of them")
    return Traced(arrays.concat(nodes, active().constant(axis)))


@_function
def stack(tensors: object, axis: object) -> Traced:
    return Traced(arrays.stack(_joined(tensors, "stack"), active().constant(axis)))


@_function
def dot(a: object, b: object, acc: object, precision: object) -> Traced:
    if precision not in ("exact", "tf32"):
        raise CompileError(f'precision must be "exact" or "tf32", but got {describe(precision)}')
    x, y = _node(a), _node(b)
    if x.ndim != 2 or y.ndim != 2:
        raise CompileError(
            f"hd.dot multiplies matrices, but got {a!r} and {b!r}\n@ also takes vectors and batches"
        )
    x, y = as_factors(x, y)
    result = Traced(arrays.matmul(x, y, tf32=precision == "tf32"))
    if acc is None:
        return result
    total: Traced = result + acc
    if not isinstance(acc, Traced) or acc.node.weak:
        return total
    if result.dtype.kind == "float" != acc.dtype.kind:
        raise CompileError(f"cannot add a product of {x.dtype} to an accumulator of {acc.dtype}")
    return total.to(acc.dtype)


def _line(x: object, axis: object) -> tuple[Node, int]:
    """No axis means the flattened tensor."""
    node = _node(x)
    if axis is None:
        return arrays.flatten(node), 0
    return node, as_axis(active().constant(axis), node.ndim)


@_function
def cumsum(x: object, axis: object, reverse: object) -> Traced:
    node, at = _line(x, axis)
    return _as_weak_as(node, arrays.cumsum(node, at, bool(reverse)))


@_function
def sort(x: object, axis: object, descending: object) -> Traced:
    return Traced(arrays.sort(*_line(x, axis), bool(descending))[0])


@_function
def argsort(x: object, axis: object, descending: object) -> Traced:
    return Traced(arrays.argsort(*_line(x, axis), bool(descending)))


@_function
def topk(x: object, k: object, axis: object, largest: object) -> tuple[Traced, ...]:
    (node, at), count = _line(x, axis), active().extent(k)
    symbols = node.builder.symbols
    if not symbols.at_most(0, count) or not symbols.at_most(count, node.shape[at]):
        raise CompileError(f"k is {k}, but the axis has {symbols.show(node.shape[at])} elements")
    return tuple(map(Traced, arrays.topk(node, count, at, bool(largest))))


def _parts(x: Any, combine: object, name: str) -> list[Node]:
    if not callable(combine) or isinstance(combine, Symbolic):
        raise CompileError(f"the second argument of hd.{name} is a function, not {combine!r}")
    nodes = [_node(each) for each in (x if isinstance(x, tuple | list) else [x])]
    b = active().builder
    shape = b.broadcast_shapes(*(each.shape for each in nodes))
    return [b.broadcast(each, shape) for each in nodes]


def _scan_by_doubling(nodes: Sequence[Node], combine: Any, axis: int, is_tuple: bool) -> list[Node]:
    """A scan made of ordinary ops, so that it has a gradient."""
    b, extent = nodes[0].builder, nodes[0].shape[axis]
    takes_items = not is_tuple or len(inspect.signature(combine).parameters) != 2
    distance = 1
    while not b.symbols.at_most(extent, distance):
        earlier, later = (
            tuple(Traced(arrays.narrow(x, axis, start, extent - distance)) for x in nodes)
            for start in (0, distance)
        )
        joined = combine(*earlier, *later) if takes_items else combine(earlier, later)
        nodes = [
            arrays.concat(
                [arrays.narrow(x, axis, 0, distance), arrays.cast(_node(y), x.dtype)], axis
            )
            for x, y in zip(nodes, joined if is_tuple else [joined], strict=True)
        ]
        distance *= 2
    return list(nodes)


def _like_given(x: object, results: Sequence[Node]) -> Any:
    return tuple(map(Traced, results)) if isinstance(x, tuple | list) else Traced(results[0])


@_function
def scan(x: object, combine: Any, axis: object, reverse: object) -> Any:
    lines = [_line(Traced(each), axis) for each in _parts(x, combine, "scan")]
    nodes, at = [node for node, _ in lines], lines[0][1]
    if len(nodes) <= 3 and not any(map(active().builder.varies, nodes)):
        return _like_given(x, arrays.scan(nodes, _for(x, combine), at, bool(reverse)))
    axes = [at] * bool(reverse)
    nodes = [arrays.flip(each, axes) for each in nodes]
    nodes = _scan_by_doubling(nodes, combine, at, isinstance(x, tuple | list))
    return _like_given(x, [arrays.flip(each, axes) for each in nodes])


def _for(x: object, combine: Any) -> Any:
    """The kernel scans a lone tensor bare, even if it came in a tuple."""
    if not isinstance(x, tuple | list) or len(x) > 1:
        return combine
    return lambda earlier, later: combine((earlier,), (later,))[0]


@_function
def reduce(x: object, combine: Any, axis: object, keepdims: object) -> Any:
    nodes = _parts(x, combine, "reduce")
    b, shape = active().builder, nodes[0].shape
    axes = as_axes(active().constant(axis), len(shape))
    kept = [at for at in range(len(shape)) if at not in axes]
    rows = [*(shape[at] for at in kept), product(shape[at] for at in axes)]
    if not b.symbols.at_most(1, rows[-1]):
        raise CompileError("hd.reduce has no elements to combine")
    nodes = [arrays.reshape(arrays.permute(each, kept + axes), rows) for each in nodes]
    if len(nodes) <= 3 and not any(map(b.varies, nodes)):
        nodes = arrays.fold(nodes, _for(x, combine), -1)
    else:
        nodes = _scan_by_doubling(nodes, combine, len(kept), isinstance(x, tuple | list))
        nodes = [arrays.select(each, -1, rows[-1] - 1) for each in nodes]
    return _like_given(x, [arrays.expand_dims(each, axes) if keepdims else each for each in nodes])
