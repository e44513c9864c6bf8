"""What a graph's function sees in place of an array."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from ... import _language as hd
from ..._dtypes import DType, float32
from ..._errors import CompileError, with_article
from ..._frontend.operations.casts import as_dtype, unboxed
from ..._frontend.operations.tiles import as_axes, as_axis, as_permutation
from ..._tracing import Symbolic
from .. import arrays
from ..arrays.shapes import resolve_shape
from ..ir.nodes import Node
from ..ir.sizes import Extent, Shape, coordinates, product, row_major
from . import protocols, subscripts
from .locations import active, located, refuse
from .scalars import Number, Scalar, from_extent
from .storage import Storage, View

_KINDS = {"bool": 0, "uint": 1, "int": 1, "float": 2}


def _is_operand(x: object) -> bool:
    return isinstance(unboxed(x), Symbolic | Number) or hasattr(x, "__dlpack__")


def _binary(function: Callable[..., Any], reflected: bool = False) -> Any:
    def method(self: Traced, other: Any) -> Any:
        if not _is_operand(other):
            return NotImplemented
        return apply(function, other, self) if reflected else apply(function, self, other)

    return method


def _operators(function: Callable[..., Any]) -> tuple[Any, Any, Any]:
    """The plain, the reflected and the in-place form."""

    @located
    def in_place(self: Traced, other: Any) -> Traced:
        result = apply(function, self, other)
        if _KINDS[result.dtype.kind] > _KINDS[self.dtype.kind]:
            raise CompileError(
                f"cannot store this {result.dtype} result in {with_article(self.dtype)} tensor\n"
                "assign it to a variable, or convert it with x[...] = y"
            )
        self.write(result.node)
        return self

    return _binary(function), _binary(function, True), in_place


@located
def apply(function: Callable[..., Any], *operands: Any, name: str | None = None) -> Traced:
    """An element-wise function of the kernel language."""
    trace = active()
    given = [trace.operand(x) for x in operands]
    if function is not operator.matmul:
        return Traced(trace.builder.map(function, *given, name=name))
    x, y = (trace.tensor(each).node for each in operands)
    return Traced(arrays.matmul(*as_factors(x, y)))


def as_factors(x: Node, y: Node) -> tuple[Node, Node]:
    """A product does not promote, but one that is made of Python floats takes the other's type."""
    return arrays.cast(x, y.dtype) if x.weak else x, arrays.cast(y, x.dtype) if y.weak else y


def _bitcast(x: Any, dtype: DType) -> Any:
    return x.bitcast(dtype)


def _items(given: tuple[Any, ...]) -> tuple[Any, ...]:
    """Takes both `f(1, 2)` and `f((1, 2))`."""
    return tuple(given[0]) if len(given) == 1 and isinstance(given[0], tuple | list) else given


class Traced(Symbolic):
    """A tensor of a graph. It has a shape and a dtype, and no elements until the graph runs."""

    __slots__ = ("_read", "storage", "view")
    packed = False

    def __init__(self, source: Node | Storage, view: View | None = None) -> None:
        self.storage = source if isinstance(source, Storage) else Storage(source)
        shape = self.storage.node.shape
        self.view = view or View(shape, row_major(shape))
        self._read: tuple[Node, Node] | None = None

    @property
    def node(self) -> Node:
        """Its elements as they are now."""
        whole = self.storage.read()
        if self._read is None or self._read[0] is not whole or not self._read[1].region.is_open:
            self._read = whole, self.view.read(whole)
        return self._read[1]

    def write(self, values: Node) -> None:
        self.storage.write(self.view, values)

    def at(self, indices: Sequence[Extent], shape: Sequence[Extent]) -> Traced:
        return Traced(self.storage, self.view.at(indices, shape))

    @property
    def dtype(self) -> DType:
        return self.storage.node.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(n if type(n) is int else from_extent(active(), n) for n in self.view.shape)

    @property
    def ndim(self) -> int:
        return len(self.view.shape)

    @property
    def size(self) -> Any:
        return from_extent(active(), product(self.view.shape))

    @property
    def device(self) -> str:
        return active().device.name

    @property
    def requires_grad(self) -> bool:
        """Whether a gradient is being taken through it."""
        return self.storage.node.builder.depends(self.storage.node)

    def __repr__(self) -> str:
        shape = self.storage.node.builder.symbols.show(self.view.shape)
        return f"<traced {self.dtype} tensor of shape {shape}>"

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a tensor of shape () has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Traced]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise refuse(
            f"Python cannot branch on {self!r}, whose elements are known only when the graph runs\n"
            "choose with hd.where(condition, x, y), and combine conditions with & | ~"
        )

    def _value(self, *_: object, **__: object) -> NoReturn:
        active()
        raise refuse(
            f"this needs the elements of {self!r}, which are known only when the graph runs\n"
            "use the hd. functions on it, or return it; hd.asarray(a)[i] indexes an array by it"
        )

    __index__ = __int__ = __float__ = __array__ = __dlpack__ = item = tolist = numpy = _value
    __array_ufunc__ = protocols.array_ufunc
    __array_function__ = protocols.array_function
    __torch_function__ = classmethod(protocols.torch_function)

    __add__, __radd__, __iadd__ = _operators(operator.add)
    __sub__, __rsub__, __isub__ = _operators(operator.sub)
    __mul__, __rmul__, __imul__ = _operators(operator.mul)
    __matmul__, __rmatmul__, __imatmul__ = _operators(operator.matmul)
    __truediv__, __rtruediv__, __itruediv__ = _operators(operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(operator.floordiv)
    __mod__, __rmod__, __imod__ = _operators(operator.mod)
    __pow__, __rpow__, __ipow__ = _operators(operator.pow)
    __and__, __rand__, __iand__ = _operators(operator.and_)
    __or__, __ror__, __ior__ = _operators(operator.or_)
    __xor__, __rxor__, __ixor__ = _operators(operator.xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _operators(operator.rshift)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __hash__ = object.__hash__

    def __neg__(self) -> Traced:
        return apply(operator.neg, self)

    def __pos__(self) -> Traced:
        return self.copy()

    def __invert__(self) -> Traced:
        return apply(operator.invert, self)

    def __abs__(self) -> Traced:
        return apply(hd.abs, self)

    __getitem__ = located(subscripts.read)
    __setitem__ = located(subscripts.write)

    sum, mean, max, min, any, all = hd.sum, hd.mean, hd.max, hd.min, hd.any, hd.all
    argmax, argmin, argsort, topk, cumsum = hd.argmax, hd.argmin, hd.argsort, hd.topk, hd.cumsum

    @located
    def copy(self, *_: object) -> Traced:
        return Traced(self.node)

    clone = __copy__ = __deepcopy__ = copy

    @located
    def to(self, dtype: object) -> Traced:
        """A new tensor, even if the dtype is the same."""
        return Traced(arrays.cast(self.node, as_dtype(dtype)))

    astype = to

    @located
    def bitcast(self, dtype: object) -> Traced:
        return Traced(active().builder.map(_bitcast, self.node, as_dtype(dtype)))

    @located
    def reshape(self, *shape: Any) -> Traced:
        """A view where NumPy's would be one, and otherwise a copy."""
        trace = active()
        extents = resolve_shape(trace.builder, self.view.shape, trace.extents(_items(shape)))
        return Traced(*self.storage.reshape(self.view, extents))

    def ravel(self) -> Traced:
        return self.reshape(self.size)

    def flatten(self) -> Traced:
        return self.ravel().copy()

    @located
    def permute(self, *axes: Any) -> Traced:
        """Without axes, it reverses the dimensions."""
        given = tuple(map(operator.index, _items(axes))) or tuple(reversed(range(self.ndim)))
        order, dims = as_permutation((given,), self.ndim), coordinates(self.ndim)
        indices = [dims[order.index(axis)] for axis in range(self.ndim)]
        return self.at(indices, [self.view.shape[axis] for axis in order])

    transpose = permute

    @located
    def swapaxes(self, first: int, second: int) -> Traced:
        i, j = (as_axis(operator.index(axis), self.ndim) for axis in (first, second))
        return self.permute([{i: j, j: i}.get(axis, axis) for axis in range(self.ndim)])

    T = property(permute)
    mT = property(lambda self: self.swapaxes(-2, -1))

    @located
    def squeeze(self, axis: Any = None) -> Traced:
        shape = self.shape
        axes = as_axes(active().constant(axis), self.ndim)
        ones = [at for at in axes if shape[at] == 1]
        if axis is not None and ones != axes:
            raise CompileError(f"cannot squeeze axis {axis} of {self!r}: its extent is not 1")
        return self.reshape([n for at, n in enumerate(shape) if at not in ones])

    @located
    def _view(self, shape: Sequence[Any], strides: Sequence[Any]) -> Traced:
        return _strided(self, active().extents(shape), active().extents(strides))

    @property
    def nbytes(self) -> Any:
        return self.size * self.dtype.itemsize

    def numel(self) -> Any:
        return self.size

    def contiguous(self) -> Traced:
        return self if self.view.strides == row_major(self.view.shape) else self.copy()

    @located
    def detach(self) -> Traced:
        return Traced(active().builder.stop_gradient(self.node))

    def new_empty(self, *shape: Any, dtype: object = None, size: Any = None) -> Traced:
        return empty(_items(shape) if size is None else size, dtype or self.dtype)

    def new_zeros(self, *shape: Any, dtype: object = None) -> Traced:
        return self.new_full(_items(shape), 0, dtype=dtype)

    def new_full(self, shape: Any, value: Scalar | Number, *, dtype: object = None) -> Traced:
        result: Traced = hd.full(shape, value, as_dtype(dtype or self.dtype))
        return result


def _strided(x: Traced, shape: Shape, strides: Shape) -> Traced:
    """The view that has these strides, counted as if `x` were row-major."""
    typical, dims = active().builder.symbols.typical, coordinates(len(shape))
    moving = [dim for dim, n in enumerate(shape) if n != 1 and strides[dim] != 0]
    moving.sort(key=lambda dim: -typical(strides[dim]))
    dense = tuple(shape[dim] for dim in moving)
    is_dense = tuple(strides[dim] for dim in moving) == row_major(dense)
    if is_dense and product(dense) == product(x.view.shape):
        return x.reshape(dense).at([dims[dim] for dim in moving], shape)
    return x.ravel().at([sum(dims[dim] * strides[dim] for dim in moving)], shape)


@located
def empty(shape: Any, dtype: object = float32) -> Traced:
    trace = active()
    return Traced(trace.builder.empty(as_dtype(dtype), trace.shape(shape)))
