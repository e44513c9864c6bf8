"""Single IR operations, with broadcasting but no promotion.

A Python number among the operands takes the dtype of the others, which must hold it exactly.
"""

from __future__ import annotations

from ..._dtypes import bool_
from ..._errors import CompileError
from .ir import Builder, Operand, Shape, Value, names, type_text


def broadcast_shapes(*shapes: Shape) -> Shape:
    result = shapes[0]
    for shape in shapes[1:]:
        if shape == result or not shape:
            continue
        rank = max(len(shape), len(result))
        pairs = list(zip(_padded(result, rank), _padded(shape, rank), strict=True))
        if any(m != n and m != 1 and n != 1 for m, n in pairs):
            raise CompileError(
                f"cannot broadcast tiles of shapes {result} and {shape} together\n"
                "counted from the last, extents must be equal or 1; x[:, None] adds an axis"
            )
        result = tuple(max(pair) for pair in pairs)
    return result


def _padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def rearrange(b: Builder, op: str, x: Value, shape: Shape, details: str = "") -> Value:
    """An operation from one tile to another of the same dtype."""
    text = f"{op} {x.name}{details} : {x.type} -> {type_text(x.dtype, shape)}"
    return b.emit(text, x.dtype, shape).tagged(x.origin)


def reshape(b: Builder, x: Value, shape: Shape) -> Value:
    if x.shape == shape:
        return x
    if not x.shape:
        return broadcast(b, x, shape)
    if not shape:
        return b.emit(f"tile.item {x.name} : {x.type}", x.dtype, pure=False).tagged(x.origin)
    return rearrange(b, "tile.reshape", x, shape)


def broadcast(b: Builder, x: Value, shape: Shape) -> Value:
    if x.shape == shape:
        return x
    if not x.shape:
        text = f"tile.splat {x.name} : {type_text(x.dtype, shape)}"
        return b.emit(text, x.dtype, shape).tagged(x.origin)
    x = reshape(b, x, _padded(x.shape, len(shape)))
    return x if x.shape == shape else rearrange(b, "tile.broadcast", x, shape)


def broadcast_to(b: Builder, x: Value, shape: Shape, what: str) -> Value:
    """Broadcasts in one direction only; `what` names `x` if that fails."""
    pairs = zip(reversed(x.shape), reversed(shape), strict=False)
    if len(x.shape) > len(shape) or any(m not in (1, n) for m, n in pairs):
        raise CompileError(f"{what} has shape {x.shape}, which does not broadcast to {shape}")
    return broadcast(b, x, shape)


def _aligned(b: Builder, operands: tuple[Operand, ...], shape: Shape = ()) -> list[Value]:
    values = [x for x in operands if isinstance(x, Value)]
    shape = broadcast_shapes(shape, *(x.shape for x in values))
    dtype = values[0].dtype
    return [
        broadcast(b, x if isinstance(x, Value) else b.constant(x, dtype), shape) for x in operands
    ]


def apply(b: Builder, op: str, *operands: Operand) -> Value:
    """An element-wise operation whose result has the type of its operands."""
    xs = _aligned(b, operands)
    return b.emit(f"{op} {names(xs)} : {xs[0].type}", xs[0].dtype, xs[0].shape)


def compare(b: Builder, predicate: str, x: Operand, y: Operand) -> Value:
    xs = _aligned(b, (x, y))
    op = "arith.cmpf" if xs[0].dtype.kind == "float" else "arith.cmpi"
    return b.emit(f"{op} {predicate}, {names(xs)} : {xs[0].type}", bool_, xs[0].shape)


def select(b: Builder, condition: Value, x: Operand, y: Operand) -> Value:
    xs = _aligned(b, (x, y), condition.shape)
    first = xs[0]
    condition = broadcast(b, condition, first.shape)
    signature = f"{condition.type}, {first.type}" if first.shape else first.type
    text = f"arith.select {condition.name}, {names(xs)} : {signature}"
    return b.emit(text, first.dtype, first.shape)


def logical_not(b: Builder, x: Value) -> Value:
    return apply(b, "arith.xori", x, True).tagged(x.origin)
