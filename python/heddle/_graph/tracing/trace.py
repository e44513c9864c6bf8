"""One run of a graph's function: its builder, its arguments, and the arrays that it captures."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any

from ... import _native
from ..._arrays.conversions import asarray
from ..._errors import CompileError, Error
from ..._frontend.operations.casts import as_dtype, unboxed
from ..._frontend.operations.ir import describe
from ..._launch.compiled import TensorSpec
from ..._tracing import Symbolic, tracing
from ..ir.builder import Builder
from ..ir.nodes import Node
from ..ir.sizes import Extent, Shape, Size, row_major, symbol
from ..signatures import Geometry, geometry_of
from . import functions, gradients, launches, tensor
from .locations import leaked, located
from .packed import Packing, TracedPacked
from .scalars import Argument, Decision, Number, Scalar, from_extent
from .storage import View
from .tensor import Traced


class Trace:
    """What `_tracing.current` holds. The rest of the package reaches the tracer through it.

    Args:
        is_tracked: Whether PyTorch will want the gradient of an array.
    """

    call = staticmethod(functions.call)
    launch = staticmethod(launches.launch)
    recompute = staticmethod(gradients.recompute)
    custom_vjp = staticmethod(gradients.custom_vjp)

    def __init__(
        self, builder: Builder, device: _native.Device, is_tracked: Callable[[Any], bool]
    ) -> None:
        self.builder = builder
        self.device = device
        #: What the function sees of each of the builder's arguments.
        self.inputs: list[Traced | Scalar] = []
        #: The arrays that it used without being given them. They are the last arguments.
        self.captured: list[Any] = []
        self.decisions: list[Decision] = []
        #: The nodes of scalars' formulas, by address.
        self.built: dict[int, tuple[object, Node]] = {}
        #: By position, the arguments that PyTorch differentiates by.
        self.variables: dict[int, Node] = {}
        self._is_tracked = is_tracked
        self._level = 0
        self._lifted: dict[int, Traced] = {}

    # Arguments

    def add_tensor(
        self, given: Any, geometry: Geometry, name: str, constant: bool = False
    ) -> Traced:
        b = self.builder
        dtype, shape, strides, aligned, home = geometry
        b.use(home and home.mesh)
        stated = None if strides == row_major(shape) else strides
        node = b.argument(
            dtype, shape, name=name, strides=stated, aligned=aligned, constant=constant, home=home
        )
        if self._is_tracked(given):
            self._level = self._level or b.open_level()
            node = self.variables[len(self.inputs)] = b.variable(node, self._level, node.region)
        self.inputs.append(made := Traced(node, View(shape, strides)))
        made.storage.is_argument = True
        return made

    def add_scalar(self, value: Number, name: str) -> Scalar:
        if not isinstance(value, float) and not -(2**63) <= value < 2**63:
            raise CompileError(f"{name} is {value}, which does not fit in int64")
        self.builder.scalar(type(value), name=name)
        self.inputs.append(made := Scalar(self, Argument(len(self.inputs)), value))
        return made

    def symbol_of(self, position: int) -> Size | None:
        """Makes an `int` argument a symbol, unless it is negative or there is a mesh."""
        b, given = self.builder, self.inputs[position]
        assert isinstance(given, Scalar)
        if type(given.value) is not int or given.value < 0 or b.mesh:
            return None
        port = b.arguments[position]
        if port.symbol is None:
            b.symbols.new(given.value, port.name)
            port = b.arguments[position] = port._replace(symbol=len(b.symbols.values) - 1)
        assert port.symbol is not None
        return symbol(port.symbol)

    # From the function's values to the builder's

    def lift(self, x: Any) -> Any:
        """An array as a traced one. Anything else stays as it is."""
        if isinstance(x, Symbolic | type) or not hasattr(x, "__dlpack__"):
            return x
        if packing := Packing.of(x):
            return TracedPacked(self.lift(x._carriers), packing)
        if id(x) not in self._lifted:
            try:
                geometry = geometry_of(x)
            except Error as error:
                raise CompileError(f"this array cannot be used: {error}") from None
            made = self.add_tensor(x, geometry, f"constant {len(self.captured)}", constant=True)
            made.storage.refusal = (
                "a graph cannot write to an array that is not one of its arguments\n"
                "pass it as one, or make it in the graph with hd.empty, hd.empty_like or hd.zeros"
            )
            self.captured.append(x)
            self._lifted[id(x)] = made
        return self._lifted[id(x)]

    def tensor(self, x: object) -> Traced:
        """A number becomes a tensor of shape ()."""
        x = self.lift(unboxed(x))
        if isinstance(x, Traced):
            if x.storage.node.builder is not self.builder:
                raise leaked()
            return x
        if isinstance(x, TracedPacked):
            x.__dlpack__()
        if isinstance(x, Scalar):
            return Traced(x.node())
        if isinstance(x, Number):
            return Traced(self.builder.constant(x, None))
        raise CompileError(f"expected a tensor or a number, but got {describe(x)}")

    def operand(self, x: object) -> Node | Number:
        x = unboxed(x)
        return x if isinstance(x, Number) else self.tensor(x).node

    def extent(self, x: Any) -> Extent:
        if isinstance(x, Size):
            return x
        if isinstance(x, Scalar) and not isinstance(x.value, float):
            return x.extent()
        if isinstance(x, Traced):
            raise CompileError(
                f"a size cannot come from {x!r}, whose elements are known only when the graph runs"
                "\npass it as a Python int; x[i + hd.arange(n)] slices at a tensor"
            )
        if not isinstance(x, numbers.Integral):
            raise CompileError(f"expected an integer, but got {describe(x)}")
        return operator.index(x)

    def extents(self, sizes: Iterable[object]) -> Shape:
        return tuple(map(self.extent, sizes))

    def shape(self, given: object) -> Shape:
        shape = self.extents(given if isinstance(given, tuple | list) else [given])
        if not all(self.builder.symbols.at_most(0, extent) for extent in shape):
            raise CompileError(
                f"the shape {self.builder.symbols.show(shape)} has a negative extent"
            )
        return shape

    def constant(self, x: Any) -> Any:
        """With each `Scalar` in it fixed at its value."""
        if isinstance(x, tuple | list):
            return getattr(x, "_make", type(x))([self.constant(each) for each in x])
        if isinstance(x, slice):
            return slice(*self.constant((x.start, x.stop, x.step)))
        return x.fix() if isinstance(x, Scalar) else x

    # What the package's functions do in a graph

    def empty(self, shape: Any, dtype: object, packed: bool | str) -> Any:
        if packed is not False:
            shape = tuple(map(int, shape if isinstance(shape, tuple | list) else [shape]))
            if packing := Packing.of(spec := TensorSpec(shape, dtype, packed=packed)):
                carriers = packing.carriers(spec)
                return TracedPacked(self.call("zeros", carriers.shape, carriers.dtype), packing)
        return tensor.empty(shape, dtype)

    @located
    def asarray(self, x: Any, dtype: object, device: object, packed: bool | str | None) -> Any:
        if not isinstance(x, Symbolic) and (packed is not None or not hasattr(x, "__dlpack__")):
            with tracing(None):
                x = asarray(x, dtype, device, packed=packed)
            return self.lift(x)
        x = self.lift(x)
        if dtype is None and packed is None and isinstance(x, TracedPacked):
            return x
        if packed:
            raise CompileError(
                "a graph cannot pack a tensor\na kernel can store it in hd.empty(..., packed=True)"
            )
        x = self.tensor(x)
        return x if dtype is None or as_dtype(dtype) is x.dtype else x.to(dtype)

    @located
    def on_nodes(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a function of nodes and sizes, which returns a node or a tuple of them."""

        def unwrap(x: Any) -> Any:
            if isinstance(x, Scalar) and isinstance(x.formula, Size):
                return x.extent()
            return self.tensor(x).node if isinstance(self.lift(x), Symbolic) else x

        def wrap(x: Any) -> Any:
            if isinstance(x, tuple | list):
                return tuple(map(wrap, x))
            return Traced(x) if isinstance(x, Node) else from_extent(self, x)

        return wrap(function(*map(unwrap, args), **{k: unwrap(x) for k, x in kwargs.items()}))
