"""Python numbers that may change from call to call: scalar arguments, and symbolic extents.

Arithmetic on them is done at run time. Where Python needs a value or a decision, it gets this
call's, and the trace is used again only while that stays the same.
"""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._frontend.operations import constants
from ..._frontend.operations.casts import unboxed
from ..._tracing import Symbolic, current
from ..ir.nodes import Node
from ..ir.sizes import Extent, Size, evaluate, floordiv
from . import protocols
from .locations import active, leaked, located

if TYPE_CHECKING:
    from .trace import Trace

Number = bool | int | float

_ON_SIZES: dict[str, Callable[[Any, Any], Extent]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": floordiv,
    "%": operator.mod,
}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


class Argument(NamedTuple):
    position: int


class Operation(NamedTuple):
    op: str
    left: Formula
    right: Formula


Formula = Number | Size | Argument | Operation


def compute(formula: Formula, arguments: Sequence[Any], symbols: Sequence[int]) -> Number:
    if isinstance(formula, Operation):
        left, right = (compute(each, arguments, symbols) for each in formula[1:])
        return constants.binary(formula.op, left, right)
    if isinstance(formula, Argument):
        value: Number = arguments[formula.position]
        return value
    return evaluate(formula, symbols) if isinstance(formula, Size) else formula


def _sizes_in(formula: Formula) -> list[Size]:
    if isinstance(formula, Operation):
        return _sizes_in(formula.left) + _sizes_in(formula.right)
    return [formula] if isinstance(formula, Size) else []


class Decision(NamedTuple):
    """What a trace relies on, where no guard on symbols can say it."""

    formula: Formula
    value: Number
    place: str

    def holds(self, arguments: Sequence[Any], symbols: Sequence[int]) -> bool:
        return repr(compute(self.formula, arguments, symbols)) == repr(self.value)


def _binary(op: str, reflected: bool = False) -> Callable[[Scalar, Any], Any]:
    def method(self: Scalar, other: Any) -> Any:
        other = unboxed(other)
        if isinstance(other, Scalar | Number):
            return combine(op, other, self) if reflected else combine(op, self, other)
        if hasattr(other, "__dlpack__") and not isinstance(other, Symbolic):
            operands = self, active().tensor(other)
            return constants.OPERATORS[op](*(operands[::-1] if reflected else operands))
        return NotImplemented

    return method


class Scalar(Symbolic):
    """Behaves as the `int`, `float` or `bool` that it is in this call."""

    __slots__ = ("formula", "trace", "value")
    __array_ufunc__ = protocols.scalar_ufunc
    __torch_function__ = classmethod(protocols.scalar_torch_function)

    def __new__(cls, trace: Trace, formula: Formula, value: Number) -> Scalar:
        return object.__new__(Real if isinstance(value, float) else Integral)

    def __init__(self, trace: Trace, formula: Formula, value: Number) -> None:
        self.trace, self.formula, self.value = trace, formula, value

    def _check(self) -> Trace:
        if active() is not self.trace:
            raise leaked()
        return self.trace

    def node(self) -> Node:
        b, built = self._check().builder, self.trace.built

        def build(x: Formula) -> Any:
            if not isinstance(x, Operation):
                return b.arguments[x.position].node if isinstance(x, Argument) else x
            if id(x) not in built or not built[id(x)][1].region.is_open:
                built[id(x)] = x, b.map(constants.OPERATORS[x.op], build(x.left), build(x.right))
            return built[id(x)][1]

        made: Node | Size = build(self.formula)
        return b.index(made) if isinstance(made, Size) else made

    def extent(self) -> Extent:
        """As a size if it can be one, and otherwise as this call's value."""
        size = _as_size(self._check(), self.formula)
        return operator.index(self.fix()) if size is None else size  # type: ignore[arg-type]

    @located
    def fix(self) -> Number:
        trace = self._check()
        if (size := _as_size(trace, self.formula)) is not None:
            return trace.builder.symbols.fix(size)
        for size in _sizes_in(self.formula):
            trace.builder.symbols.refuse_shards(size)
        trace.decisions.append(Decision(self.formula, self.value, str(trace.builder.place)))
        return self.value

    @located
    def __bool__(self) -> bool:
        trace, test = self._check(), self.formula
        if not isinstance(test, Operation) or test.op not in _COMPARISONS:
            test = Operation("!=", test, 0)
        x, y = _as_size(trace, test.left), _as_size(trace, test.right)
        if x is None or y is None:
            return bool(Scalar(trace, test, bool(self.value)).fix())
        symbols = trace.builder.symbols
        if test.op in ("==", "!="):
            return symbols.equal(x, y) == (test.op == "==")
        low, high = (x, y) if "<" in test.op else (y, x)
        return symbols.at_most(low + ("=" not in test.op), high)

    def __int__(self) -> int:
        return int(self.fix())

    def __float__(self) -> float:
        return float(self.fix())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.fix(), dtype)

    def __trunc__(self) -> int:
        return int(self.fix())

    def __hash__(self) -> int:
        return hash(self.fix())

    def __round__(self, digits: Any = None) -> Any:
        return round(self.fix(), digits)

    def _shown(self) -> Number:
        """Text made of it may choose what the trace does, as a dict's key does."""
        by_rank = any(map(self.trace.builder.symbols.shards_in, _sizes_in(self.formula)))
        return self.fix() if current.get() is self.trace and not by_rank else self.value

    def __repr__(self) -> str:
        return repr(self._shown())

    def __format__(self, spec: str) -> str:
        return format(self._shown(), spec)

    def __neg__(self) -> Any:
        return combine("*", -1, self)

    def __pos__(self) -> Scalar:
        return self

    def __abs__(self) -> Any:
        return -self if combine("<", self, 0) else self

    def __divmod__(self, other: Any) -> Any:
        return combine("//", self, other), combine("%", self, other)

    __add__, __radd__ = _binary("+"), _binary("+", True)
    __sub__, __rsub__ = _binary("-"), _binary("-", True)
    __mul__, __rmul__ = _binary("*"), _binary("*", True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", True)
    __floordiv__, __rfloordiv__ = _binary("//"), _binary("//", True)
    __mod__, __rmod__ = _binary("%"), _binary("%", True)
    __pow__, __rpow__ = _binary("**"), _binary("**", True)
    __and__, __rand__ = _binary("&"), _binary("&", True)
    __or__, __ror__ = _binary("|"), _binary("|", True)
    __xor__, __rxor__ = _binary("^"), _binary("^", True)
    __lshift__, __rlshift__ = _binary("<<"), _binary("<<", True)
    __rshift__, __rrshift__ = _binary(">>"), _binary(">>", True)
    __eq__, __ne__ = _binary("=="), _binary("!=")
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")


@numbers.Real.register
class Real(Scalar):
    __slots__ = ()


@numbers.Integral.register
class Integral(Scalar):
    __slots__ = ()

    def __index__(self) -> int:
        return int(self.fix())

    def __invert__(self) -> Any:
        return combine("-", -1, self)

    def bit_length(self) -> int:
        """It holds for all values between the same two powers of two."""
        length, magnitude = int(self.value).bit_length(), abs(self)
        is_in_range = (1 << length >> 1) <= magnitude < (1 << length)
        return length if is_in_range else int(self).bit_length()


def _as_size(trace: Trace, formula: Formula) -> Extent | None:
    if isinstance(formula, Argument):
        return trace.symbol_of(formula.position)
    if not isinstance(formula, Operation):
        return formula if isinstance(formula, Size) or type(formula) is int else None
    if formula.op not in _ON_SIZES:
        return None
    x, y = _as_size(trace, formula.left), _as_size(trace, formula.right)
    return None if x is None or y is None else _ON_SIZES[formula.op](x, y)


def from_extent(trace: Trace, size: Extent) -> Any:
    return Scalar(trace, size, trace.builder.symbols.typical(size)) if type(size) is Size else size


def combine(op: str, *operands: Scalar | Number) -> Any:
    trace = active()
    if any(isinstance(x, Scalar) and x.trace is not trace for x in operands):
        raise leaked()
    x, y = (each.formula if isinstance(each, Scalar) else each for each in operands)
    if op in _ON_SIZES and all(type(each) in (int, Size) for each in (x, y)):
        return from_extent(trace, _ON_SIZES[op](x, y))
    values = [each.value if isinstance(each, Scalar) else each for each in operands]
    on_integers = not any(isinstance(value, float) for value in values)
    # Python's type of an integer power depends on the exponent, and its integers do not wrap.
    if op == "**" and on_integers and operands[1] < 0:
        return combine(op, operands[0] * 1.0, operands[1])
    result = Scalar(trace, Operation(op, x, y), constants.binary(op, *values))
    may_grow = op in ("**", "<<") and on_integers and isinstance(operands[1], Scalar)
    return result.fix() if may_grow and not -(2**63) <= result < 2**63 else result
