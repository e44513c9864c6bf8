"""Run-time values, and the builder that writes tile IR as text."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import numpy as np

from ..._dtypes import DType, bool_, uint8
from ..._errors import CompileError, with_article
from .. import limits
from . import formats

Shape = tuple[int, ...]
Number = bool | int | float


class LimitError(Exception):
    """A budget of the whole kernel ran out, so no other way of tracing it is worth a try."""


class Origin(enum.Enum):
    """How firmly a value holds its dtype under promotion."""

    TILE = enum.auto()
    #: A Python number that is known only at run time, such as an argument or a block id.
    PYTHON = enum.auto()
    #: An integer constant that a loop reassigns, while the type that it adopts is being found.
    LITERAL = enum.auto()


class RunTime:
    """The base of all that is unknown at compile time. Python's own operators refuse it."""

    __slots__ = ()

    def _refuse(self, *_: object) -> NoReturn:
        raise CompileError(f"this needs a compile-time value, but got {self!r}")

    __bool__ = __eq__ = __hash__ = __index__ = __iter__ = _refuse


class Value(RunTime):
    """A tile or scalar in the IR. `serial` orders definitions, and is 0 in the prologue."""

    __slots__ = ("dtype", "name", "origin", "remake", "serial", "shape")

    def __init__(
        self, name: str, serial: int, dtype: DType, shape: Shape, origin: Origin = Origin.TILE
    ) -> None:
        self.name = name
        self.serial = serial
        self.dtype = dtype
        self.shape = shape
        self.origin = origin if not shape or dtype.kind == "float" else Origin.TILE
        #: Computes the value directly in another float type, where that beats a conversion.
        self.remake: Callable[[DType], Value] | None = None

    @property
    def type(self) -> str:
        return type_text(self.dtype, self.shape)

    def tagged(self, origin: Origin, dtype: DType | None = None) -> Value:
        """The same SSA value under another origin or signedness."""
        return Value(self.name, self.serial, dtype or self.dtype, self.shape, origin)

    def __repr__(self) -> str:
        return describe_type(self.dtype, self.shape)


Operand = Value | Number


def type_text(dtype: DType, shape: Shape = ()) -> str:
    if dtype.is_narrow:
        element = "i8"
    elif dtype.kind == "float":
        element = "bf16" if dtype.name == "bfloat16" else f"f{dtype.bits}"
    else:
        element = "i1" if dtype is bool_ else f"i{dtype.bits}"
    return f"tensor<{shape_text(shape)}x{element}>" if shape else element


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def describe_type(dtype: DType, shape: Shape) -> str:
    return f"{with_article(dtype)} tile of shape {shape}" if shape else f"a run-time {dtype} scalar"


def describe(x: object) -> str:
    """Names any value for an error message."""
    if isinstance(x, RunTime | Number | str | DType | None) and len(text := repr(x)) <= 60:
        return text
    if isinstance(x, tuple | list):
        return f"a {type(x).__name__} of length {len(x)}"
    return "a function" if callable(x) else f"a value of type {type(x).__name__}"


def quote(text: str) -> str:
    """An MLIR string literal."""
    data = text.encode("utf-8", "backslashreplace")
    escaped = (chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in data)
    return f'"{"".join(escaped)}"'


def names(values: Sequence[Value]) -> str:
    return ", ".join(value.name for value in values)


def types(values: Sequence[Value]) -> str:
    return ", ".join(value.type for value in values)


def check_shape(shape: Shape) -> None:
    if len(shape) > limits.TILE_RANK:
        raise CompileError(f"a tile has {len(shape)} dimensions; the limit is {limits.TILE_RANK}")
    if math.prod(shape) > limits.TILE_ELEMENTS:
        raise CompileError(
            f"a tile of shape {shape} has {math.prod(shape)} elements; the limit is "
            f"{limits.TILE_ELEMENTS}\nloop over smaller tiles, or spread them over the grid"
        )


def _literal(value: Number, dtype: DType) -> str:
    if dtype is bool_:
        return "true" if value else "false"
    if dtype.is_narrow:
        return _literal(formats.code_of(value, dtype), uint8)
    if dtype.kind != "float":
        half = 1 << (dtype.bits - 1)
        text = str((int(value) + half) % (2 * half) - half)
    elif math.isfinite(value):
        digits, e, exponent = repr(float(value)).partition("e")
        text = (digits if "." in digits else digits + ".0") + e + exponent
    else:
        text = f"0x{np.array(value, dtype.numpy).view(f'u{dtype.bits // 8}').item():X}"
    return f"{text} : {type_text(dtype)}"


class Region:
    """A list of operations. It is `cheap` while all are scalar and safe to run unconditionally."""

    __slots__ = ("cheap", "depth", "lines")

    def __init__(self, depth: int = 0) -> None:
        self.lines: list[str] = []
        self.cheap = True
        self.depth = depth


class Builder:
    """Appends operations to the current region, at the current source location."""

    def __init__(self) -> None:
        self.location = "loc(unknown)"
        self.prologue = Region()
        self.region = Region()
        self.serial = 0
        #: The tensor parameters that the kernel writes.
        self.written: set[str] = set()
        #: Whether the kernel prints or asserts.
        self.speaks = False
        #: How often an `Origin.LITERAL` value has taken another integer type.
        self.adoptions = 0
        #: A number for each pair of a tensor parameter and an order of its dimensions.
        self.window_tags: dict[tuple[str, tuple[int, ...]], int] = {}
        self._operations = 0
        self._constants: dict[str, Value] = {}

    def fresh(self, dtype: DType, shape: Shape = (), origin: Origin = Origin.TILE) -> Value:
        """A value that some operation or region is about to define."""
        if shape:
            check_shape(shape)
        self.serial += 1
        return Value(f"%{self.serial}", self.serial, dtype, shape, origin)

    def statement(self, text: str, cheap: bool = False) -> None:
        self._operations += 1
        if self._operations > limits.OPERATIONS:
            raise LimitError(f"the kernel grows past the limit of {limits.OPERATIONS} operations")
        self.region.lines.append(f"{text} {self.location}")
        self.region.cheap &= cheap

    def emit(self, text: str, dtype: DType, shape: Shape = (), pure: bool = True) -> Value:
        result = self.fresh(dtype, shape)
        self.statement(f"{result.name} = {text}", cheap=pure and not shape)
        return result

    def invariant(self, text: str, dtype: DType) -> Value:
        """A scalar that depends on the arguments alone. It is defined once, in the prologue."""
        if text not in self._constants:
            with self.inside(self.prologue):
                self._constants[text] = self.emit(text, dtype)
            self._constants[text].serial = 0
        return self._constants[text].tagged(Origin.TILE, dtype)

    def constant(self, value: Number, dtype: DType) -> Value:
        """A scalar constant, which `dtype` must hold exactly."""
        return self.invariant(f"arith.constant {_literal(value, dtype)}", dtype)

    def subregion(self) -> Region:
        if self.region.depth >= limits.NESTING_DEPTH:
            raise CompileError(
                f"run-time loops and branches nest past the limit of {limits.NESTING_DEPTH}\n"
                "what follows an early return, break or continue counts as nested in it"
            )
        return Region(self.region.depth + 1)

    @contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        outer, self.region = self.region, region
        try:
            yield
        finally:
            self.region = outer

    def splice(self, region: Region) -> None:
        self.region.lines += region.lines
        self.region.cheap &= region.cheap

    def _open(self, results: Sequence[Value], header: str) -> None:
        self.region.lines.append(f"{names(results)} = {header}" if results else header)

    def _body(self, region: Region, yielded: Sequence[Value]) -> None:
        self.splice(region)
        self.statement(f"scf.yield {names(yielded)} : {types(yielded)}" if yielded else "scf.yield")

    def if_op(
        self,
        results: Sequence[Value],
        condition: Value,
        then: tuple[Region, Sequence[Value]],
        otherwise: tuple[Region, Sequence[Value]],
    ) -> None:
        signature = f" -> ({types(results)})" if results else ""
        self._open(results, f"scf.if {condition.name}{signature} {{")
        self._body(*then)
        if results or otherwise[0].lines:
            self.region.lines.append("} else {")
            self._body(*otherwise)
        self.statement("}")

    def for_op(
        self,
        counter: Value,
        bounds: Sequence[Value],
        initial: Sequence[Value],
        arguments: Sequence[Value],
        body: Region,
        yielded: Sequence[Value],
    ) -> list[Value]:
        results = [self.fresh(x.dtype, x.shape, x.origin) for x in arguments]
        lower, upper, step = (bound.name for bound in bounds)
        header = f"scf.for {counter.name} = {lower} to {upper} step {step}"
        if results:
            header += f" iter_args({_bindings(arguments, initial)}) -> ({types(results)})"
        self._open(results, header + " : i64 {")
        self._body(body, yielded)
        self.statement("}")
        return results

    def while_op(
        self,
        enter: Value,
        initial: Sequence[Value],
        arguments: Sequence[Value],
        body: Region,
        repeat: Value,
        yielded: Sequence[Value],
    ) -> list[Value]:
        """A loop that starts if `enter` holds, and goes on while the body's `repeat` does."""
        results = [self.fresh(x.dtype, x.shape, x.origin) for x in arguments]
        go, *state = tested = [self.fresh(x.dtype, x.shape) for x in (enter, *arguments)]
        bindings = _bindings(tested, [enter, *initial])
        self._open(results, f"scf.while ({bindings}) : ({types(tested)}) -> ({types(state)}) {{")
        passed = f" {names(state)} : {types(state)}" if state else ""
        self.statement(f"scf.condition({go.name}){passed}")
        self.region.lines.append("} do {")
        if arguments:
            declared = ", ".join(f"{x.name}: {x.type} {self.location}" for x in arguments)
            self.region.lines.append(f"^bb0({declared}):")
        self._body(body, [repeat, *yielded])
        self.statement("}")
        return results


def _bindings(arguments: Sequence[Value], initial: Sequence[Value]) -> str:
    return ", ".join(f"{x.name} = {y.name}" for x, y in zip(arguments, initial, strict=True))
