"""Making, indexing and rearranging tiles."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..._dtypes import DType, float32, int64, nf4, uint8
from ..._errors import CompileError
from . import formats, primitives
from .casts import as_dtype, as_index, cast, dtype_of, is_integer, known_int, operand, promote
from .ir import (
    Builder,
    Operand,
    Origin,
    Shape,
    Value,
    check_shape,
    describe,
    names,
    type_text,
    types,
)
from .primitives import apply, broadcast, broadcast_shapes, broadcast_to, rearrange


def as_tuple(x: object) -> tuple[object, ...]:
    """Lets a lone item stand for a tuple of one."""
    return tuple(x) if isinstance(x, tuple | list) else (x,)


def as_shape(x: object) -> Shape:
    shape = tuple(known_int(extent, "a tile's extent") for extent in as_tuple(x))
    if any(extent < 1 for extent in shape):
        raise CompileError(f"a tile's extents must be at least 1, but the shape is {shape}")
    check_shape(shape)
    return shape


def as_axis(x: object, rank: int) -> int:
    axis = known_int(x, "an axis")
    if not -rank <= axis < rank:
        raise CompileError(f"axis {axis} is out of range for {rank} dimensions")
    return axis % rank


def as_axes(x: object, rank: int) -> list[int]:
    """The axes of a reduction, in rising order. None stands for all."""
    axes = list(range(rank)) if x is None else [as_axis(axis, rank) for axis in as_tuple(x)]
    if len(set(axes)) != len(axes):
        raise CompileError(f"the axes {tuple(axes)} name a dimension twice")
    return sorted(axes)


def without(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def along(axis: int, item: object) -> tuple[object, ...]:
    """The subscript that applies `item` to one axis."""
    return (*[slice(None)] * axis, item)


def as_permutation(axes: tuple[object, ...], rank: int) -> tuple[int, ...]:
    order = tuple(as_axis(axis, rank) for axis in (as_tuple(axes[0]) if len(axes) == 1 else axes))
    if sorted(order) != list(range(rank)):
        raise CompileError(f"the axes {order} must name each of {rank} dimensions once")
    return order


def expand_subscript(subscript: object, rank: int) -> list[object]:
    """Fills in `...` and the omitted trailing dimensions."""
    items = list(subscript) if isinstance(subscript, tuple) else [subscript]
    gaps = [i for i, item in enumerate(items) if item is ...]
    count = sum(item is not None and item is not ... for item in items)
    if len(gaps) > 1:
        raise CompileError("a subscript can hold only one ...")
    if count > rank:
        raise CompileError(f"too many indices: {count} for {rank} dimensions")
    at = gaps[0] if gaps else len(items)
    items[at : at + 1] = [slice(None)] * (rank - count)
    return items


def index_tile(b: Builder, x: object) -> Value:
    x = operand(x)
    if not is_integer(dtype_of(x)):
        raise CompileError(f"indices must be integers, but got {describe(x)}")
    return cast(b, x, int64)


def tile_dtype(b: Builder, operands: Sequence[Operand]) -> DType:
    dtype, origin = promote(b, operands)
    return float32 if origin is not Origin.TILE and dtype.kind == "float" else dtype


def full(b: Builder, shape: object, value: object, dtype: object = None) -> Value:
    x = operand(value)
    element = tile_dtype(b, [x]) if dtype is None else as_dtype(dtype)
    return broadcast_to(b, cast(b, x, element), as_shape(shape), "the value")


def zeros(b: Builder, shape: object, dtype: object = float32) -> Value:
    return full(b, shape, 0, dtype)


def iota(b: Builder, axis: int, shape: Shape, dtype: DType = int64) -> Value:
    return b.emit(f"tile.iota {axis} : {type_text(dtype, shape)}", dtype, shape)


def arange(b: Builder, start: object, stop: object = None, step: object = 1) -> Value:
    bounds = (0, start, step) if stop is None else (start, stop, step)
    first, end, stride = (known_int(bound, "an argument of hd.arange") for bound in bounds)
    if stride == 0:
        raise CompileError("the step of hd.arange cannot be zero")
    result = iota(b, 0, as_shape(max(-((first - end) // stride), 0)))
    if stride != 1:
        result = apply(b, "arith.muli", result, cast(b, stride, int64))
    return apply(b, "arith.addi", result, cast(b, first, int64)) if first else result


def reshape(b: Builder, x: Value, *shape: object) -> Value:
    given = as_tuple(shape[0]) if len(shape) == 1 else shape
    wanted = extents = tuple(known_int(extent, "a tile's extent") for extent in given)
    size = math.prod(x.shape)
    if wanted.count(-1) == 1 and (others := -math.prod(wanted)) > 0:
        extents = tuple(size // others if extent == -1 else extent for extent in wanted)
    if math.prod(extents) != size:
        raise CompileError(f"cannot reshape {x!r} to {wanted}\nit has {size} elements")
    return primitives.reshape(b, x, as_shape(extents))


def permute(b: Builder, x: Value, *axes: object) -> Value:
    order = as_permutation(axes, len(x.shape))
    if list(order) == sorted(order):
        return x
    shape = tuple(x.shape[axis] for axis in order)
    return rearrange(b, "tile.transpose", x, shape, f", {list(order)}")


def _common(b: Builder, tiles: object, function: str) -> list[Value]:
    if not isinstance(tiles, tuple | list) or not tiles:
        raise CompileError(f"{function} takes a tuple or list of tiles, but got {describe(tiles)}")
    operands = [operand(x) for x in tiles]
    dtype = tile_dtype(b, operands)
    return [cast(b, x, dtype) for x in operands]


def concat(b: Builder, tiles: object, axis: object = 0) -> Value:
    xs = _common(b, tiles, "hd.concat")
    first = xs[0]
    if not all(x.shape for x in xs):
        raise CompileError("hd.concat cannot join scalars\nhd.stack makes a tile of them")
    at = as_axis(axis, len(first.shape))
    before, after = first.shape[:at], first.shape[at + 1 :]
    for x in xs:
        if len(x.shape) != len(first.shape) or (x.shape[:at], x.shape[at + 1 :]) != (before, after):
            raise CompileError(
                f"cannot join tiles of shapes {first.shape} and {x.shape} along axis {at}\n"
                "their other extents must be equal"
            )
    if len(xs) == 1:
        return first
    shape = (*before, sum(x.shape[at] for x in xs), *after)
    text = f"tile.concat {names(xs)} along {at} : {types(xs)} -> {type_text(first.dtype, shape)}"
    return b.emit(text, first.dtype, shape)


def stack(b: Builder, tiles: object, axis: object = 0) -> Value:
    xs = _common(b, tiles, "hd.stack")
    shape = xs[0].shape
    for x in xs:
        if x.shape != shape:
            raise CompileError(f"cannot stack tiles of different shapes, {shape} and {x.shape}")
    at = as_axis(axis, len(shape) + 1)
    return concat(b, [primitives.reshape(b, x, (*shape[:at], 1, *shape[at:])) for x in xs], at)


def _position(b: Builder, item: object, extent: int) -> Value | int:
    position = as_index(b, item, "an index")
    if isinstance(position, Value):
        return position
    if not -extent <= position < extent:
        raise CompileError(f"index {position} is out of range for an extent of {extent}")
    return position % extent


def _selected(item: slice, extent: int) -> range:
    parts = (item.start, item.stop, item.step)
    start, stop, step = (x if x is None else known_int(x, "a tile's slice") for x in parts)
    if step == 0:
        raise CompileError("the step of a slice cannot be zero")
    if not (selected := range(extent)[start:stop:step]):
        raise CompileError(f"this slice selects none of {extent} elements; a tile cannot be empty")
    return selected


def _pick(b: Builder, op: str, x: Value, shape: Shape, details: str) -> Value:
    """A selection that gives 0 outside `x`. The IR gives zero bits, which are -1.0 in nf4."""
    if x.dtype is not nf4:
        return rearrange(b, op, x, shape, details)
    zero = formats.code_of(0, nf4)
    moved = apply(b, "arith.xori", x.tagged(Origin.TILE, uint8), zero)
    picked = rearrange(b, op, moved, shape, details)
    return apply(b, "arith.xori", picked, zero).tagged(Origin.TILE, nf4)


def subscript(b: Builder, x: Value, index: object) -> Value:
    items = expand_subscript(index, len(x.shape))
    if any(isinstance(item, Value) and item.shape for item in items):
        return _take(b, x, items)
    windows: list[tuple[Value | int, int, int]] = []
    shape: list[int] = []
    for item in items:
        if item is None:
            shape.append(1)
        elif isinstance(item, slice):
            part = _selected(item, x.shape[len(windows)])
            windows.append((part.start, part.step if len(part) > 1 else 1, len(part)))
            shape.append(len(part))
        else:
            windows.append((_position(b, item, x.shape[len(windows)]), 1, 1))
    sliced = tuple(extent for _, _, extent in windows)
    if sliced != x.shape or any(isinstance(at, Value) or at for at, _, _ in windows):
        offsets = names([cast(b, at, int64) for at, _, _ in windows])
        steps = [step for _, step, _ in windows]
        pick = _pick if any(isinstance(at, Value) for at, _, _ in windows) else rearrange
        x = pick(b, "tile.slice", x, sliced, f"[{offsets}] steps {steps}")
    return primitives.reshape(b, x, tuple(shape))


def _take(b: Builder, x: Value, items: list[object]) -> Value:
    """NumPy's indexing by tiles of integers, where those index adjacent dimensions."""
    picked = [i for i, item in enumerate(items) if not _is_whole(item)]
    start, stop = picked[0], picked[-1] + 1
    if any(item is None or isinstance(item, slice) for item in items[start:stop]):
        raise CompileError(
            "index tiles must be adjacent, with only : around them\nslice in a separate step"
        )
    indices = []
    for axis in picked:
        item = operand(items[axis])
        position = item if isinstance(item, Value) else _position(b, item, x.shape[axis])
        indices.append(index_tile(b, position))
    middle = broadcast_shapes(*(index.shape for index in indices))
    before, after = x.shape[:start], x.shape[stop:]
    shape = before + middle + after
    indices = [primitives.reshape(b, index, index.shape + (1,) * len(after)) for index in indices]
    coordinates = [iota(b, axis, shape) for axis in range(start)]
    coordinates += [broadcast(b, index, shape) for index in indices]
    coordinates += [iota(b, axis, shape) for axis in range(start + len(middle), len(shape))]
    return _pick(b, "tile.take", x, shape, f"[{names(coordinates)}]")


def _is_whole(item: object) -> bool:
    return isinstance(item, slice) and item.start is item.stop is item.step is None
