"""Makes a `graph.call` of a kernel and its arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ... import _dtypes
from ..._errors import CompileError, with_article
from ..._frontend import Argument, ConstArg, ScalarArg, TensorArg, TupleArg
from ..._frontend.operations.casts import unboxed
from ..._launch.kernel import Kernel
from ..._launch.tuples import flatten
from .bodies import trace_kernel
from .builder import Builder
from .nodes import Aliased, Node, Packed
from .sizes import Size

_KINDS = {"bool": bool, "int": int, "float": float}


def bind(kernel: Kernel, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, Any]:
    """The value of each parameter, in order."""
    try:
        bound = kernel._dispatcher.python_signature.bind(*args, **kwargs)
    except TypeError as error:
        raise CompileError(f"cannot launch {kernel._dispatcher.name}: {error}") from None
    bound.apply_defaults()
    return bound.arguments


def bind_fields(
    kernel: Kernel, args: Sequence[object], kwargs: Mapping[str, object]
) -> dict[str, Any]:
    return flatten(kernel._dispatcher, bind(kernel, args, kwargs))


def emit(b: Builder, kernel: Kernel, grid: Any, values: Mapping[str, Any]) -> dict[str, Node]:
    """`values` are flattened. Returns what each tensor that the kernel writes holds afterwards."""
    dispatcher = kernel._dispatcher
    arguments: dict[str, Argument] = {}
    operands: list[Node] = []
    parameters: list[int] = []
    positions: dict[str, int] = {}
    shared: dict[Aliased, int] = {}

    def tensor(name: str, x: Node | Aliased) -> Node:
        position = shared.setdefault(x, len(operands)) if isinstance(x, Aliased) else len(operands)
        if position == len(operands):
            operands.append(x.node if isinstance(x, Aliased) else x)
        parameters.append(positions.setdefault(name, position))
        return operands[position]

    def scalar(x: Node | Size | float) -> ScalarArg:
        if isinstance(x, Size):
            x = b.index(x)
        elif not isinstance(x, Node):
            x = b.constant(x, _dtypes.dtype(next(k for k in _KINDS.values() if isinstance(x, k))))
        parameters.append(len(operands))
        operands.append(x)
        return ScalarArg(_KINDS[x.dtype.kind])

    for name, given in values.items():
        value: Any = unboxed(given.value if isinstance(given, ConstArg) else given)
        if isinstance(given, ConstArg) and isinstance(value, Node | Aliased | Packed):
            raise CompileError(
                f"{dispatcher.name}: '{name}' is an hd.Const, but got a value of the graph"
            )
        if isinstance(given, TupleArg):
            arguments[name] = given
        elif isinstance(given, ConstArg):
            arguments[name] = ConstArg(b.symbols.fix(value) if isinstance(value, Size) else value)
        elif isinstance(value, Packed):
            tensor(name, value.carriers)
            scalar(value.first)
            scalar(value.length)
            arguments[name] = value.kind
        elif isinstance(value, Size | int | float) or (
            isinstance(value, Node) and value.weak and not value.shape
        ):
            arguments[name] = scalar(value)
        elif isinstance(value, Node | Aliased):
            node = tensor(name, value)
            arguments[name] = TensorArg(node.dtype, node.ndim)
        else:
            raise CompileError(
                f"{dispatcher.name}: in a graph '{name}' must be a tensor, a number, None or a "
                f"tuple, not {with_article(type(value).__name__)}\n"
                "mark it hd.Const if it is known now"
            )

    extents = list(grid) if isinstance(grid, tuple | list) else [grid]
    if not 1 <= len(extents) <= 3 or not all(
        isinstance(n, Size) or (type(n) is int and n >= 0) for n in extents
    ):
        raise CompileError(
            f"{dispatcher.name}: the grid must be one to three integers, none negative, not {grid}"
        )
    trace = trace_kernel(dispatcher.fn, arguments)
    module = trace.module({}, {**dict(kernel._schedule), "require": dispatcher.require})
    written = {name: at for name, at in positions.items() if name in trace.written}
    writes = sorted(set(written.values()))
    results = b.launch(
        (dispatcher.name, trace, module), [*extents, 1, 1][:3], operands, parameters, writes
    )
    return {name: results[writes.index(at)] for name, at in written.items()}
