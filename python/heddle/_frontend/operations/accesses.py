"""The methods of a view that read and write memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..._dtypes import DType, bool_, int8, int64
from ..._errors import CompileError
from . import codes, formats
from .casts import as_index, as_value, cast, cast_number, operand
from .ir import Builder, Number, Shape, Value, describe, names, type_text
from .primitives import apply, broadcast, broadcast_shapes, broadcast_to, compare
from .tiles import as_shape, as_tuple, index_tile
from .views import Index, View, Window, index_op, storage_type

ATOMICS = ("add", "max", "min", "exchange")
_ORDERS = ("relaxed", "acquire", "release", "acq_rel")
_MOVES_BITS = ("atomic_exchange", "atomic_cas")
_FP8_ATOMICS = f"8-bit floats have only {' and '.join(_MOVES_BITS)}"


def _dispatch(
    b: Builder, view: View, access: Callable[[Window], list[Value]], tags: Sequence[int] = ()
) -> list[Value]:
    """Runs `access` on the window that the view's selector names."""
    first, *others = tags or view.windows
    if not others:
        return access(view.windows[first])
    condition = compare(b, "eq", cast(b, view.selector, int64), first)
    with b.inside(then := b.subregion()):
        picked = access(view.windows[first])
    with b.inside(otherwise := b.subregion()):
        rest = _dispatch(b, view, access, others)
    results = [b.fresh(x.dtype, x.shape) for x in picked]
    b.if_op(results, condition, (then, picked), (otherwise, rest))
    return results


def _stored(b: Builder, view: View, x: object) -> Value:
    return cast(b, cast(b, operand(x), view.dtype), storage_type(view.dtype))


def _is_zero_bits(x: Number, dtype: DType) -> bool:
    value = cast_number(x, dtype)
    if dtype.is_narrow:
        return formats.code_of(value, dtype) == 0
    return repr(value) in ("0", "0.0", "False")


def _mask(b: Builder, mask: object, shape: Shape) -> str:
    if mask is None or mask is True:
        return ""
    value = as_value(b, mask)
    if value.dtype is not bool_:
        raise CompileError(f"a mask must be bool, but got {describe(mask)}\ncompare it: mask != 0")
    return f" mask {broadcast_to(b, value, shape, 'the mask').name}"


def _fill(b: Builder, view: View, fill: object) -> str:
    fill = operand(fill)
    if not isinstance(fill, Value):
        if _is_zero_bits(fill, view.dtype):
            return ""
    elif fill.shape:
        raise CompileError(f"fill must be a scalar, but got {fill!r}\nuse hd.where after the load")
    return f" fill {_stored(b, view, fill).name}"


def _per_dimension(view: View, given: object, what: str) -> tuple[object, ...]:
    items = as_tuple(given)
    if len(items) != len(view.shape):
        raise CompileError(
            f"{view!r} needs one {what} per dimension, but got {len(items)}\n"
            "t[i] drops a dimension of a tensor"
        )
    return items


def _offsets(b: Builder, view: View, offsets: object, shape: Shape) -> list[Index]:
    items = _per_dimension(view, offsets, "offset")
    if shape and len(shape) != len(view.shape):
        raise CompileError(
            f"a tile of shape {shape} cannot be a window of {view!r}\n"
            "their ranks must be equal; t[i] drops a dimension of a tensor, and x[None] adds one "
            "to a tile"
        )
    for item in items:
        if isinstance(item, Value) and item.shape:
            raise CompileError(
                f"an offset must be a scalar, but got {item!r}\n"
                "give the position of the tile's first element, or use .gather or .scatter"
            )
    return [as_index(b, item, "an offset") for item in items]


def _window_text(b: Builder, window: Window, offsets: list[Index], shape: Shape) -> str:
    start = list(window.offsets)
    for dim, offset in zip(window.dims, offsets, strict=True):
        start[dim] = index_op(b, "+", start[dim], offset)
    dims = list(window.dims) if shape else []
    return f"{window.emit(b)}[{names([cast(b, x, int64) for x in start])}] along {dims}"


def _indices(b: Builder, view: View, indices: object) -> tuple[list[Value], Shape]:
    tiles = [index_tile(b, item) for item in _per_dimension(view, indices, "index")]
    return tiles, broadcast_shapes((), *(tile.shape for tile in tiles))


def _elements_text(b: Builder, window: Window, indices: list[Value], shape: Shape) -> str:
    coordinates = [cast(b, offset, int64) for offset in window.offsets]
    for dim, index in zip(window.dims, indices, strict=True):
        offset = window.offsets[dim]
        moved = isinstance(offset, Value) or offset != 0
        coordinates[dim] = apply(b, "arith.addi", index, offset) if moved else index
    return f"{window.emit(b)}[{names([broadcast(b, x, shape) for x in coordinates])}]"


def _read(b: Builder, view: View, shape: Shape, head: Callable[[Window], str]) -> Value:
    dtype = storage_type(view.dtype)

    def access(window: Window) -> list[Value]:
        text = f"{head(window)} : {window.root.type} -> {type_text(dtype, shape)}"
        x = b.emit(text, dtype, shape, pure=False)
        has_spare_bits = dtype.bits < 8 and not window.root.is_packed
        return [codes.truncate(b, x, dtype) if has_spare_bits else x]

    return cast(b, _dispatch(b, view, access)[0], view.dtype)


def _write(
    b: Builder, view: View, op: str, x: Value, place: Callable[[Window], str], returns: bool = False
) -> list[Value]:
    def access(window: Window) -> list[Value]:
        b.written.add(window.root.parameter)
        # Where NumPy holds a narrow integer in an int8, the byte must read as its value.
        extends = x.dtype.is_narrow and x.dtype.numpy == int8.numpy and not window.root.is_packed
        written = codes.extend(b, x) if extends else x
        text = f"{op} {written.name}, {place(window)} : {x.type} -> {window.root.type}"
        if returns:
            return [b.emit(text, x.dtype, x.shape, pure=False)]
        b.statement(text)
        return []

    return _dispatch(b, view, access)


def _check_atomic(view: View, method: str) -> None:
    if view.dtype.bits < 8 or (view.dtype.is_narrow and method not in _MOVES_BITS):
        wide = "float32" if view.dtype.kind == "float" else "int32"
        raise CompileError(
            f".{method} cannot update {view!r}: "
            + ("types under 8 bits have no atomics" if view.dtype.bits < 8 else _FP8_ATOMICS)
            + f"\nupdate a tensor of {wide}, and convert that afterwards"
        )
    if any(window.root.is_packed for window in view.windows.values()):
        raise CompileError(
            f".{method} cannot update a repacked tensor\nupdate a plain one, and repack that"
        )


def _split(view: View, where: object, what: object, name: str) -> tuple[object, object]:
    """A view of one element needs no position, so its only argument is the value."""
    if what is not None:
        return where, what
    if view.shape:
        raise CompileError(
            f"writing to {view!r} needs both {name} and a value\n"
            "only a single element, as in t[i, j].store(x), takes the value alone"
        )
    return (), where


def load(
    b: Builder,
    view: View,
    offsets: object = (),
    shape: object = None,
    fill: object = 0,
    *,
    mask: object = None,
) -> Value:
    if shape is None and view.shape:
        raise CompileError(
            f"loading from {view!r} needs offsets and a shape\n"
            "write t.load(offsets, shape) for a tile, or t[i, j].load() for one element"
        )
    extents = as_shape(() if shape is None else shape)
    start = _offsets(b, view, offsets, extents)
    options = _mask(b, mask, extents) + _fill(b, view, fill)
    return _read(
        b, view, extents, lambda w: f"tile.load {_window_text(b, w, start, extents)}{options}"
    )


def write_window(
    op: str, b: Builder, view: View, offsets: object, tile: object = None, *, mask: object = None
) -> None:
    """`op` is "store" or "accumulate"."""
    offsets, tile = _split(view, offsets, tile, "offsets")
    if op == "accumulate" and view.dtype is bool_:
        raise CompileError("cannot accumulate into a bool tensor\nstore True under a mask")
    if op == "accumulate":
        _check_atomic(view, op)
    x = _stored(b, view, tile)
    start = _offsets(b, view, offsets, x.shape)
    options = _mask(b, mask, x.shape)
    _write(b, view, f"tile.{op}", x, lambda w: _window_text(b, w, start, x.shape) + options)


def gather(
    b: Builder, view: View, indices: object, fill: object = 0, *, mask: object = None
) -> Value:
    tiles, shape = _indices(b, view, indices)
    options = _mask(b, mask, shape) + _fill(b, view, fill)
    return _read(
        b, view, shape, lambda w: f"tile.gather {_elements_text(b, w, tiles, shape)}{options}"
    )


def scatter(
    b: Builder, view: View, indices: object, values: object, *, mask: object = None
) -> None:
    tiles, shape = _indices(b, view, indices)
    x = broadcast_to(b, _stored(b, view, values), shape, "the tile of values")
    options = _mask(b, mask, shape)
    _write(b, view, "tile.scatter", x, lambda w: _elements_text(b, w, tiles, shape) + options)


def _atomic(
    b: Builder,
    view: View,
    kind: str,
    indices: object,
    expected: object,
    values: object,
    mask: object,
    order: object,
) -> Value:
    if not isinstance(order, str) or order not in _ORDERS:
        choices = ", ".join(f'"{name}"' for name in _ORDERS)
        raise CompileError(f"order must be one of {choices}, but got {describe(order)}")
    _check_atomic(view, f"atomic_{kind}")
    if kind == "add" and view.dtype is bool_:
        kind = "max"
    if kind in ("max", "min") and view.dtype.kind in ("uint", "bool"):
        kind = "u" + kind
    tiles, shape = _indices(b, view, indices)
    x = broadcast_to(b, _stored(b, view, values), shape, "the tile of values")
    options = _mask(b, mask, shape)
    if kind == "cas":
        old = broadcast_to(b, _stored(b, view, expected), shape, "the expected tile")
        options = f" expected {old.name}{options}"
    op = f"tile.atomic {kind} {order}"
    results = _write(b, view, op, x, lambda w: _elements_text(b, w, tiles, shape) + options, True)
    return cast(b, results[0], view.dtype)


def atomic(
    kind: str,
    b: Builder,
    view: View,
    indices: object,
    values: object = None,
    *,
    mask: object = None,
    order: object = "relaxed",
) -> Value:
    indices, values = _split(view, indices, values, "indices")
    return _atomic(b, view, kind, indices, None, values, mask, order)


def atomic_cas(
    b: Builder,
    view: View,
    indices: object,
    expected: object,
    values: object = None,
    *,
    mask: object = None,
    order: object = "relaxed",
) -> Value:
    if values is None and not view.shape:
        indices, expected, values = (), indices, expected
    return _atomic(b, view, "cas", indices, expected, values, mask, order)
