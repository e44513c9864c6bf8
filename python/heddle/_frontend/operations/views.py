"""Views of tensor arguments. They exist only here: the IR sees a root, bounds and offsets."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeVar

from ..._dtypes import DType, bool_, int8, int64
from ..._errors import CompileError, with_article
from .casts import as_index, cast, wrap
from .elementwise import binary, where
from .ir import Builder, Origin, RunTime, Value, type_text
from .tiles import as_permutation, expand_subscript

Index = Value | int
_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Root:
    """A tensor argument, or the elements that a packed one's carriers hold."""

    parameter: str
    name: str
    type: str
    extents: tuple[Value, ...]
    is_packed: bool = False


@dataclass(frozen=True, eq=False)
class Window:
    """A part of a root. `dims` holds the root dimension of each of the view's dimensions.

    The other tuples have an entry for each root dimension, in the root's coordinates.
    """

    root: Root
    dims: tuple[int, ...]
    offsets: tuple[Index, ...]
    lowers: tuple[Index, ...]
    uppers: tuple[Index, ...]

    def emit(self, b: Builder) -> str:
        """The name of an IR view that has this window's bounds."""
        name = self.root.name
        for dim, extent in enumerate(self.root.extents):
            lower, upper = self.lowers[dim], self.uppers[dim]
            if upper is not extent or not _is_zero(lower):
                bounds = f"from {cast(b, lower, int64).name} to {cast(b, upper, int64).name}"
                name = b.emit(f"tile.narrow {name}, {dim} {bounds} : {self.root.type}", int64).name
        return name


class View(RunTime):
    """What a kernel sees of a tensor.

    Run-time control flow can leave a choice of several windows. Each has a tag, which is unique to
    its root and `dims`, and `selector` holds the tag of the one in force.
    """

    __slots__ = ("dtype", "selector", "shape", "windows")
    advice = "\nread a tile from it with .load(offsets, shape), or one element with t[i].load()"

    def __init__(
        self, dtype: DType, shape: tuple[Index, ...], windows: dict[int, Window], selector: Index
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.windows = windows
        self.selector = selector

    def __repr__(self) -> str:
        return f"{with_article(self.dtype)} tensor of rank {len(self.shape)}"


def storage_type(dtype: DType) -> DType:
    return int8 if dtype is bool_ else dtype


def argument_view(b: Builder, parameter: str, dtype: DType, rank: int) -> tuple[Root, View]:
    name = b.fresh(int64).name
    text = f"!tile.view<{'?x' * rank}{type_text(storage_type(dtype))}>"
    extents = tuple(
        b.invariant(f"tile.dim {name}, {dim} : {text}", int64).tagged(Origin.PYTHON)
        for dim in range(rank)
    )
    root = Root(parameter, name, text, extents)
    window = Window(root, tuple(range(rank)), (0,) * rank, (0,) * rank, extents)
    return root, window_view(b, window, dtype, extents)


def window_view(b: Builder, window: Window, dtype: DType, shape: tuple[Index, ...]) -> View:
    tag = _tag(b, window)
    return View(dtype, shape, {tag: window}, tag)


def _tag(b: Builder, window: Window) -> int:
    return b.window_tags.setdefault((window.root.name, window.dims), len(b.window_tags))


def _derive(b: Builder, view: View, shape: list[Index], windows: list[Window]) -> View:
    """A view of `windows`, which were made one for one from those of `view`."""
    tags = [_tag(b, window) for window in windows]
    selector: Index = tags[0]
    if tags == list(view.windows):
        selector = view.selector
    elif len(tags) > 1:
        for old, new in list(zip(view.windows, tags, strict=True))[1:]:
            selector = _choose(b, view.selector, old, new, selector)
    merged: dict[int, Window] = {}
    for old, tag, window in zip(view.windows, tags, windows, strict=True):
        # Two orders of one root's dimensions become the same once enough of them are indexed.
        if other := merged.get(tag):
            fields = {
                field: tuple(
                    _choose(b, view.selector, old, x, y)
                    for x, y in zip(getattr(window, field), getattr(other, field), strict=True)
                )
                for field in ("offsets", "lowers", "uppers")
            }
            window = Window(window.root, window.dims, **fields)
        merged[tag] = window
    return View(view.dtype, tuple(shape), merged, selector)


def _choose(b: Builder, selector: Index, tag: int, x: Index, y: Index) -> Index:
    if x is y:
        return x
    return as_index(b, where(b, binary(b, "==", selector, tag), x, y), "an index")


def _is_zero(x: Index) -> bool:
    return isinstance(x, int) and x == 0


def index_op(b: Builder, op: str, x: Index, y: Index) -> Index:
    """Arithmetic on int64 scalars that leaves no trace of adding zero."""
    if op in "+-" and _is_zero(y):
        return x
    if op == "+" and _is_zero(x):
        return y
    result = binary(b, op, x, y)
    return result if isinstance(result, Value) else wrap(int(result), int64)


def _bound(b: Builder, x: object, what: str) -> Index:
    if isinstance(x, Value) and x.shape:
        raise CompileError(
            f"{what} must be a scalar, but got {x!r}\n"
            "to index a tensor by tiles, use .gather(indices) or .scatter(indices, values)"
        )
    index = as_index(b, x, what)
    if isinstance(index, int) and index < 0:
        raise CompileError(
            f"{what} cannot be negative, but got {index}\n"
            f"indices of a tensor do not wrap; count from the end with t.shape[axis] - {-index}"
        )
    return index


def replaced(entries: tuple[_T, ...], dim: int, entry: _T) -> tuple[_T, ...]:
    return (*entries[:dim], entry, *entries[dim + 1 :])


def _slice(
    b: Builder, window: Window, axis: int, size: Index, lo: Index, hi: Index | None
) -> Window:
    dim = window.dims[axis]
    offset, lower, upper = window.offsets[dim], window.lowers[dim], window.uppers[dim]
    start = index_op(b, "+", offset, lo)
    if not _is_zero(lo):
        lower = start if _is_zero(lower) else index_op(b, "maximum", lower, start)
    if hi is not None:
        # Clamping first keeps a huge end, which means "all the rest", from wrapping.
        end = hi if _is_zero(offset) else index_op(b, "+", offset, index_op(b, "minimum", hi, size))
        upper = end if upper is window.root.extents[dim] else index_op(b, "minimum", upper, end)
    return replace(
        window,
        offsets=replaced(window.offsets, dim, start),
        lowers=replaced(window.lowers, dim, lower),
        uppers=replaced(window.uppers, dim, upper),
    )


def _fix(b: Builder, window: Window, axis: int, index: Index) -> Window:
    dim = window.dims[axis]
    offsets = replaced(window.offsets, dim, index_op(b, "+", window.offsets[dim], index))
    return replace(window, offsets=offsets, dims=window.dims[:axis] + window.dims[axis + 1 :])


def subscript(b: Builder, view: View, index: object) -> View:
    items = expand_subscript(index, len(view.shape))
    if any(item is None for item in items):
        raise CompileError("cannot add an axis to a tensor\nload a tile, and add the axis to that")
    windows = list(view.windows.values())
    shape: list[Index] = []
    for item, size in zip(items, view.shape, strict=True):
        axis = len(shape)
        if not isinstance(item, slice):
            position = _bound(b, item, "a tensor's index")
            windows = [_fix(b, window, axis, position) for window in windows]
            continue
        if item.step is not None and (isinstance(item.step, RunTime) or item.step != 1):
            raise CompileError(
                "a slice of a tensor cannot have a step\n"
                "slice the array before the launch, slice a loaded tile, or use .gather"
            )
        lo = 0 if item.start is None else _bound(b, item.start, "the start of a slice")
        hi = None if item.stop is None else _bound(b, item.stop, "the end of a slice")
        if hi is not None or not _is_zero(lo):
            windows = [_slice(b, window, axis, size, lo, hi) for window in windows]
            size = index_op(b, "-", index_op(b, "maximum", size if hi is None else hi, lo), lo)
        shape.append(size)
    return _derive(b, view, shape, windows)


def permute(b: Builder, view: View, *axes: object) -> View:
    order = as_permutation(axes, len(view.shape))
    windows = [replace(w, dims=tuple(w.dims[i] for i in order)) for w in view.windows.values()]
    return _derive(b, view, [view.shape[i] for i in order], windows)
