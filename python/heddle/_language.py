"""The functions of the kernel language.

The front end of kernels recognises each function by identity and compiles the call. A body here
runs only if ordinary Python calls it, which it may while it traces a graph.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeAlias

from ._annotations import Const, Tile, View
from ._dtypes import DType, float32
from ._errors import CompileError
from ._frameworks import dynamo_cdiv, is_symbolic, traced_as
from ._tracing import Symbolic, current

__all__ = [
    "Const", "Tile", "View",
    "abs", "all", "any", "arange", "argmax", "argmin", "argsort", "block_id", "cdiv",
    "ceil", "concat", "cos", "cumsum", "dot", "erf", "exp", "exp2", "floor", "fma", "full",
    "grid_size", "grid_sync", "isnan", "log", "log2", "max", "maximum", "mean", "min", "minimum",
    "next_power_of_2", "pow", "random", "reduce", "round", "rsqrt", "scan", "sigmoid", "sin",
    "sort", "sqrt", "stack", "sum", "tanh", "topk", "unroll", "value_and_slope", "where", "zeros",
]  # fmt: skip

Axis: TypeAlias = int | Sequence[int] | None


def _in_graph(name: str, *arguments: object) -> Any:
    trace = current.get()
    if trace is not None:
        return trace.call(name, *arguments)
    for x in arguments:
        if isinstance(x, Symbolic):
            raise x.leaked()
    raise CompileError(
        f"hd.{name} works only inside a kernel or a graph\n"
        "call it from a function that is decorated with @hd.graph, or with @hd.kernel and launched "
        "as kernel[grid](...)"
    )


@traced_as(dynamo_cdiv)
def cdiv(x: Tile, y: Tile) -> Tile:
    """Integer division that rounds up, and gives 0 for a divisor of 0. Works outside kernels."""
    if isinstance(x, Symbolic) or isinstance(y, Symbolic):
        return _in_graph("cdiv", x, y)
    if not is_symbolic(x) and not is_symbolic(y):
        x, y = operator.index(x), operator.index(y)
    return (x + y - 1) // y if y > 0 else -(-x // y) if y else 0


def next_power_of_2(n: int) -> int:
    """The least of 1, 2, 4 ... that is not below the constant `n`. Works outside kernels."""
    n = n if isinstance(n, Symbolic) else operator.index(n)
    return 1 << (n - 1).bit_length() if n > 1 else 1


def unroll(start: int | Iterable[Any], stop: int | None = None, step: int = 1) -> Iterable[Any]:
    """Like `range`, but a loop over it is unrolled, so its variable is known at compile time.

    A lone argument may also be a range or a sequence. Works outside kernels.
    """
    if isinstance(start, Iterable):
        return start
    return range(0, start, step) if stop is None else range(start, stop, step)


def block_id(axis: int) -> Tile:
    """This block's coordinate on axis 0, 1 or 2 of the grid, as an int64."""
    return _in_graph("block_id", axis)


def grid_size(axis: int) -> Tile:
    """The number of blocks on axis 0, 1 or 2 of the grid, as an int64."""
    return _in_graph("grid_size", axis)


def grid_sync() -> None:
    """Waits until every block has got here, and makes what each wrote before visible to all.

    All blocks must call it equally often, and the device must be able to hold them all at once.
    """
    _in_graph("grid_sync")


def zeros(shape: int | Sequence[int], dtype: DType = float32) -> Tile:
    """A tile of zeros."""
    return _in_graph("zeros", shape, dtype)


def full(shape: int | Sequence[int], value: Tile, dtype: DType | None = None) -> Tile:
    """`value`, cast to `dtype` and broadcast to `shape`.

    Without a dtype, a Python float gives float32 and anything else keeps its type.
    """
    return _in_graph("full", shape, value, dtype)


def arange(start: int, stop: int | None = None, step: int = 1) -> Tile:
    """The int64 tile that holds `range` of the same arguments, which must be constants."""
    return _in_graph("arange", start, stop, step)


def concat(tiles: Sequence[Tile], axis: int = 0) -> Tile:
    """Joins tiles along an axis that they have."""
    return _in_graph("concat", tiles, axis)


def stack(tiles: Sequence[Tile], axis: int = 0) -> Tile:
    """Joins tiles of one shape, or scalars, along a new axis."""
    return _in_graph("stack", tiles, axis)


def random(seed: Tile, counters: Tile) -> Tile:
    """A uniform float32 in [0, 1) for each counter, which depends on it and on `seed` alone.

    Both are integers of up to 64 bits, and are broadcast together. The generator is Philox4x32-10.
    """
    return _in_graph("random", seed, counters)


def where(condition: Tile, x: Tile, y: Tile) -> Tile:
    """`x` where `condition` is true and `y` elsewhere, all three broadcast together."""
    return _in_graph("where", condition, x, y)


def maximum(x: Tile, y: Tile) -> Tile:
    """The larger of each pair of elements, or NaN if either is NaN."""
    return _in_graph("maximum", x, y)


def minimum(x: Tile, y: Tile) -> Tile:
    """The smaller of each pair of elements, or NaN if either is NaN."""
    return _in_graph("minimum", x, y)


def fma(x: Tile, y: Tile, z: Tile) -> Tile:
    """`x * y + z`, rounded once."""
    return _in_graph("fma", x, y, z)


def pow(x: Tile, y: Tile) -> Tile:
    """`x ** y`. On integers it wraps, and a negative power rounds toward zero."""
    return _in_graph("pow", x, y)


def abs(x: Tile) -> Tile:
    """The magnitude of each element. The lowest integer of 8 bits or more stays as it is."""
    return _in_graph("abs", x)


def exp(x: Tile) -> Tile:
    """e to the power of each element."""
    return _in_graph("exp", x)


def exp2(x: Tile) -> Tile:
    """2 to the power of each element."""
    return _in_graph("exp2", x)


def log(x: Tile) -> Tile:
    """The natural logarithm of each element."""
    return _in_graph("log", x)


def log2(x: Tile) -> Tile:
    """The base-2 logarithm of each element."""
    return _in_graph("log2", x)


def sqrt(x: Tile) -> Tile:
    """The square root of each element, correctly rounded."""
    return _in_graph("sqrt", x)


def rsqrt(x: Tile) -> Tile:
    """`1 / sqrt(x)` of each element."""
    return _in_graph("rsqrt", x)


def tanh(x: Tile) -> Tile:
    """The hyperbolic tangent of each element."""
    return _in_graph("tanh", x)


def erf(x: Tile) -> Tile:
    """The error function of each element."""
    return _in_graph("erf", x)


def sigmoid(x: Tile) -> Tile:
    """`1 / (1 + exp(-x))` of each element."""
    return _in_graph("sigmoid", x)


def sin(x: Tile) -> Tile:
    """The sine of each element, in radians."""
    return _in_graph("sin", x)


def cos(x: Tile) -> Tile:
    """The cosine of each element, in radians."""
    return _in_graph("cos", x)


def floor(x: Tile) -> Tile:
    """Rounds each element down to a whole number of the same dtype."""
    return _in_graph("floor", x)


def ceil(x: Tile) -> Tile:
    """Rounds each element up to a whole number of the same dtype."""
    return _in_graph("ceil", x)


def round(x: Tile) -> Tile:
    """Rounds each element to the nearest whole number of the same dtype, ties to even."""
    return _in_graph("round", x)


def isnan(x: Tile) -> Tile:
    """Whether each element is NaN."""
    return _in_graph("isnan", x)


def sum(x: Tile, axis: Axis = None, keepdims: bool = False) -> Tile:
    """The sum along `axis`, or of all elements. Types under 32 bits give float32 or int32."""
    return _in_graph("sum", x, axis, keepdims)


def mean(x: Tile, axis: Axis = None, keepdims: bool = False) -> Tile:
    """The mean along `axis`, or of all elements: float64 for float64, otherwise float32."""
    return _in_graph("mean", x, axis, keepdims)


def max(x: Tile, axis: Axis = None, keepdims: bool = False) -> Tile:
    """The largest element along `axis`, or of all. NaN wins."""
    return _in_graph("max", x, axis, keepdims)


def min(x: Tile, axis: Axis = None, keepdims: bool = False) -> Tile:
    """The smallest element along `axis`, or of all. NaN wins."""
    return _in_graph("min", x, axis, keepdims)


def any(x: Tile, axis: Axis = None, keepdims: bool = False) -> Tile:
    """Whether some element is nonzero, along `axis` or in the whole tile."""
    return _in_graph("any", x, axis, keepdims)


def all(x: Tile, axis: Axis = None, keepdims: bool = False) -> Tile:
    """Whether every element is nonzero, along `axis` or in the whole tile."""
    return _in_graph("all", x, axis, keepdims)


def argmax(x: Tile, axis: int | None = None, keepdims: bool = False) -> Tile:
    """The int64 index of the first largest element along `axis`, or in the flattened tile.

    NaN wins.
    """
    return _in_graph("argmax", x, axis, keepdims)


def argmin(x: Tile, axis: int | None = None, keepdims: bool = False) -> Tile:
    """The int64 index of the first smallest element along `axis`, or in the flattened tile.

    NaN wins.
    """
    return _in_graph("argmin", x, axis, keepdims)


def reduce(
    x: Tile, combine: Callable[..., Tile], axis: Axis = None, keepdims: bool = False
) -> Tile:
    """Joins the elements along `axis`, or all of them, with `combine(earlier, later)`.

    `combine` works element by element on tiles. It must be associative, but need not commute. If
    `x` is a tuple of tiles, `combine` takes two tuples, or the items of both, and returns one.
    """
    return _in_graph("reduce", x, combine, axis, keepdims)


def cumsum(x: Tile, axis: int | None = None, reverse: bool = False) -> Tile:
    """The running sums along `axis`, or of the flattened tile, in the dtype that `sum` gives."""
    return _in_graph("cumsum", x, axis, reverse)


def scan(
    x: Tile, combine: Callable[..., Tile], axis: int | None = None, reverse: bool = False
) -> Tile:
    """What `reduce` gives for each prefix along `axis`, or of the flattened tile.

    With `reverse`, the scan runs from the last element, which then counts as the earliest.
    """
    return _in_graph("scan", x, combine, axis, reverse)


def value_and_slope(function: Callable[[Tile], Tile], x: Tile) -> tuple[Tile, Tile]:
    """`function(x)` and its derivative, for a function that works element by element."""
    if current.get() is not None:
        raise CompileError("hd.value_and_slope works only inside a kernel\nin a graph, use hd.grad")
    return _in_graph("value_and_slope", function, x)  # type: ignore[no-any-return]


def sort(x: Tile, axis: int | None = -1, descending: bool = False) -> Tile:
    """The elements in order along `axis`, or those of the flattened tile. NaN ranks highest."""
    return _in_graph("sort", x, axis, descending)


def argsort(x: Tile, axis: int | None = -1, descending: bool = False) -> Tile:
    """The int64 indices that put `x` in order. Equal elements keep their order."""
    return _in_graph("argsort", x, axis, descending)


def topk(x: Tile, k: int, axis: int | None = -1, largest: bool = True) -> Tile:
    """The `k` largest or smallest elements along `axis`, best first, as `(values, indices)`.

    NaN ranks highest, and of equal elements the one with the lower index comes first.
    """
    return _in_graph("topk", x, k, axis, largest)


def dot(
    a: Tile, b: Tile, acc: Tile = None, *, precision: Literal["exact", "tf32"] = "exact"
) -> Tile:
    """The matrix product of an MxK and a KxN tile, added to `acc` if there is one.

    The operands have one dtype, or are both of 8 bits. Sums are kept in float32 or int32 at
    least, and the result has that type, or `acc`'s. `precision="tf32"` lets a target drop the
    low 13 bits of float32 operands. A target may apply an operand's scale to the sums instead, and
    add up to 128 products of 8-bit floats at its tensor core's precision.
    """
    return _in_graph("dot", a, b, acc, precision)
