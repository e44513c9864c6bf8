"""PyTorch's symbolic numbers: their values in one call, and their form in a graph."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, optimization_hint
from torch.utils._sympy import functions
from torch.utils._sympy.printers import PythonPrinter

from .._graph.ir.builder import Builder
from .._graph.ir.nodes import Node
from .._graph.ir.sizes import Extent, floordiv, product, strides_in_order

#: The value of each of PyTorch's symbols in one call, by its name.
Values = dict[str, Any]
Formula = Callable[[Mapping[str, Any]], Any]

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
NUMBERS = (*SYMBOLIC, int, float)

_GLOBALS = {**SYMPY_INTERP, "math": math, "inf": math.inf, "nan": math.nan}


def expression(x: Any) -> Any:
    """Looking at this, unlike at `x`, never adds a guard."""
    return x.node.expr if isinstance(x, SYMBOLIC) else x


def _source(x: Any) -> str:
    if isinstance(x, tuple | list):
        return f"({''.join(f'{_source(item)}, ' for item in x)})"
    x = expression(x)
    return str(PythonPrinter().doprint(x)) if isinstance(x, sympy.Basic) else repr(x)


def formula(x: Any) -> Formula:
    """Computes a number, or nested tuples of them, as PyTorch computes those in its guards."""
    return functools.partial(eval, _compile(_source(x)), _GLOBALS)


@functools.lru_cache(maxsize=4096)
def _compile(source: str) -> Any:
    return compile(source, "<sizes>", "eval")


def _numbers(example: Any, read: Callable[[Any], Any]) -> Iterator[tuple[Any, Any]]:
    """Each symbolic number in an example, with a function that finds it in the real thing."""
    if isinstance(example, SYMBOLIC):
        yield example, read
    elif isinstance(example, tuple | list):
        for i, item in enumerate(example):
            yield from _numbers(item, lambda x, i=i: read(x)[i])  # type: ignore[misc]
    elif isinstance(example, torch.Tensor) and example._has_symbolic_sizes_strides:
        yield from _numbers(example.shape, lambda x: read(x).shape)
        if example.layout == torch.strided:
            yield from _numbers(example.stride(), lambda x: read(x).stride())
            yield from _numbers(example.storage_offset(), lambda x: read(x).storage_offset())


def binders(example: Any, bound: set[sympy.Symbol]) -> Iterator[Callable[[Any, Values], None]]:
    """Functions that learn new symbols from the value that `example` stands for."""
    for number, read in _numbers(example, lambda x: x):
        # PyTorch may since have replaced a symbol by a function of others.
        for known in (number.node._expr, number.node.expr):
            unknown = known.free_symbols - bound
            if len(unknown) == 1 and (binder := _solve(known, min(unknown), read)):
                bound.update(unknown)
                yield binder


def _solve(
    known: Any, symbol: sympy.Symbol, read: Callable[[Any], Any]
) -> Callable[[Any, Values], None] | None:
    name = symbol.name
    # A bool that comes from data is stated as a symbol that equals 1.
    if known in (symbol, sympy.Eq(symbol, 1)):
        return lambda x, values: values.__setitem__(name, read(x))
    if not isinstance(known, sympy.Expr):
        return None
    rest, term = known.as_independent(symbol, as_Add=True)
    factor, left = term.as_coeff_Mul()
    if left != symbol or not factor.is_Integer:
        return None
    offset, divisor = formula(rest), int(factor)
    return lambda x, values: values.__setitem__(name, (read(x) - offset(values)) // divisor)


def hint(x: Any) -> int:
    """A likely value, for choices that change only speed."""
    return optimization_hint(x, fallback=1024)


def stride_order(example: torch.Tensor) -> list[int]:
    """The dimensions from the outermost in memory to the innermost."""
    shape, strides = example.shape, example.stride()
    return sorted(range(example.ndim), key=lambda d: (-hint(strides[d]), hint(shape[d]) == 1))


def _unclamped(stride: Any) -> Any:
    """PyTorch's strides count an extent of 0 as 1, which matters to no element."""
    if isinstance(stride, int):
        return stride
    return stride.replace(
        lambda x: isinstance(x, functions.Max) and len(x.args) == 2 and 1 in x.args,
        lambda x: math.prod(x.args),
    )


def is_dense(example: torch.Tensor) -> bool:
    """Whether the elements fill the start of their memory, without gaps and once each."""
    shape = [expression(extent) for extent in example.shape]
    strides = [_unclamped(expression(stride)) for stride in example.stride()]
    dense = strides_in_order(shape, stride_order(example))
    return expression(example.storage_offset()) == 0 and all(
        extent == 1 or given == wanted or sympy.expand(given - wanted) == 0
        for extent, given, wanted in zip(shape, strides, dense, strict=True)
    )


class Numbers:
    """Gives PyTorch's numbers their form in one graph, and declares the arguments that this needs.

    Args:
        values: Those of the call that the graph is built for.
        declared: Is told how to compute each new scalar argument.
    """

    def __init__(
        self, builder: Builder, values: Values, declared: Callable[[Formula], None]
    ) -> None:
        self._builder, self._values, self._declared = builder, values, declared
        self._sizes: dict[Any, Extent] = {}

    def convert(self, x: Any) -> Extent | float | Node:
        """What a lowering gets for a number."""
        if isinstance(x, torch.SymInt):
            return self.size(x)
        if not isinstance(x, SYMBOLIC):
            return x  # type: ignore[no-any-return]
        kind, compute = float if isinstance(x, torch.SymFloat) else bool, formula(x)
        if not expression(x).free_symbols:
            return kind(compute({}))
        self._declared(lambda values: kind(compute(values)))
        return self._builder.scalar(kind)

    def size(self, x: Any) -> Extent:
        if isinstance(x, int):
            return x
        key = expression(x)
        if key not in self._sizes:
            self._sizes[key] = self._size(key)
        return self._sizes[key]

    def _size(self, x: Any) -> Extent:
        if x.is_Integer:
            return int(x)
        if all(part.is_integer for part in x.args) and (size := self._combine(x)) is not None:
            return size
        compute = formula(x)
        if x.is_nonnegative:
            return self.symbol(compute, str(x))
        # A graph's symbols are never negative.
        above = self.symbol(lambda values: max(compute(values), 0), f"max({x}, 0)")
        return above - self.symbol(lambda values: max(-compute(values), 0), f"max(-{x}, 0)")

    def _combine(self, x: Any) -> Extent | None:
        parts = map(self.size, x.args)
        if x.is_Add:
            return sum(parts)
        if x.is_Mul:
            return product(parts)
        if isinstance(x, sympy.Pow | functions.PowByNatural) and x.args[1].is_Integer:
            return product([next(parts)] * int(x.args[1]))
        if isinstance(x, functions.FloorDiv):
            return floordiv(*parts)
        if isinstance(x, functions.Mod | functions.PythonMod):
            return next(parts) % next(parts)
        if isinstance(x, functions.Max):
            return functools.reduce(self._builder.symbols.maximum, parts)
        if isinstance(x, functions.Min):
            return functools.reduce(self._builder.symbols.minimum, parts)
        return None

    def symbol(self, compute: Formula, name: str) -> Extent:
        size = self._builder.symbols.new(int(compute(self._values)), name)
        self._builder.scalar(int, name=name, symbol=size)
        self._declared(lambda values: int(compute(values)))
        return size
