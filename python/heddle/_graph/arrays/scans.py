"""Scans and sorts, which are calls of kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ... import _language as hd
from ..._dtypes import DType, float64, int32, int64, uint32, uint64
from ..._errors import CompileError
from ..._frontend.operations.reductions import sum_type
from ..._launch.kernel import Kernel
from ..ir.nodes import Node
from ..ir.sizes import cdiv, product
from .indexing import take_along_axis
from .local import along_last_axis
from .shapes import cast, flip, moveaxis, narrow, reshape, squeeze

_SCAN_TILE = 1024
# The elements that one block sorts, and how many sorted runs a pass merges into one.
_RUN = 256
_FAN_IN = 16


def _tile(x: Node, elements: int) -> tuple[int, int]:
    rows, columns = (hd.next_power_of_2(x.builder.symbols.typical(n)) for n in x.shape)
    columns = min(max(columns, 16), elements)
    return min(elements // columns, rows), columns


def _by_rows(function: Callable[..., Sequence[Node]], xs: Sequence[Node], axis: int) -> list[Node]:
    """Applies a function of matrices, whose rows are the lines along `axis` that a rank holds."""

    def apply(*lines: Node) -> list[Node]:
        *others, width = lines[0].shape
        results = function(*(reshape(x, [product(others), width]) for x in lines))
        return [reshape(y, [*others, y.shape[1]]) for y in results]

    results = along_last_axis(apply, [moveaxis(x, axis, -1) for x in xs])
    return [moveaxis(y, -1, axis) for y in results]


@Kernel
def scan_rows(
    x0: Any, x1: Any, x2: Any, y0: Any, y1: Any, y2: Any, COMBINE: hd.Const, TILE: hd.Const
) -> None:
    """Up to three tensors are scanned together. Results that are narrower get the last columns."""
    xs, ys = [x for x in (x0, x1, x2) if x is not None], [y for y in (y0, y1, y2) if y is not None]

    def scanned(tiles: Any, axis: int) -> Any:
        if len(xs) == 1:
            return (hd.scan(tiles[0], COMBINE, axis),)
        return hd.scan(tuple(tiles), COMBINE, axis)

    row = hd.block_id(0) * TILE[0]
    carried = [hd.zeros((TILE[0], 1), x.dtype) for x in xs]
    for column in range(0, x0.shape[1], TILE[1]):
        own = scanned([x.load((row, column), TILE) for x in xs], 1)
        pairs = [hd.stack([hd.full(TILE, c), t]) for c, t in zip(carried, own, strict=True)]
        joined = zip(own, scanned(pairs, 0), strict=True)
        totals = [hd.where(column == 0, t, both[1]) for t, both in joined]
        for y, total in zip(ys, totals, strict=True):
            y.store((row, column + y.shape[1] - x0.shape[1]), total)
        carried = [total[:, -1:] for total in totals]


def _scan(xs: Sequence[Node], combine: Callable[..., Any], axis: int, last: bool) -> list[Node]:
    if not 1 <= len(xs) <= 3:
        raise CompileError(f"a graph scans one to three tensors together, not {len(xs)}")
    b = xs[0].builder

    def launch(*rows: Node) -> Sequence[Node]:
        count, width = rows[0].shape
        outs = [b.empty(x.dtype, (count, 1 if last else width)) for x in xs]
        tile, unused = _tile(rows[0], _SCAN_TILE), [None] * (3 - len(xs))
        return b.call(
            scan_rows, cdiv(count, tile[0]), *rows, *unused, *outs, *unused, combine, tile
        )

    return _by_rows(launch, [b.broadcast(x, xs[0].shape) for x in xs], axis)


def scan(
    xs: Sequence[Node], combine: Callable[..., Any], axis: int, reverse: bool = False
) -> list[Node]:
    """`hd.scan` of one to three nodes. It has no gradient."""
    if not reverse:
        return _scan(xs, combine, axis, False)
    return [flip(y, axis) for y in _scan([flip(x, axis) for x in xs], combine, axis, False)]


def fold(xs: Sequence[Node], combine: Callable[..., Any], axis: int) -> list[Node]:
    """The last elements of `scan`, without `axis`. They are unspecified if that is empty."""
    return [squeeze(y, axis) for y in _scan(xs, combine, axis, True)]


def _add(x: Any, y: Any) -> Any:
    return x + y


def _multiply(x: Any, y: Any) -> Any:
    return x * y


def cumsum(x: Node, axis: int, reverse: bool = False) -> Node:
    """In the dtype that `sum` gives."""
    x = cast(x, sum_type(x.dtype))
    sums = scan([x], _add, axis, reverse)
    return x.builder.custom(sums, [x], lambda g: [cumsum(g, axis, not reverse)])[0]


def cumprod(x: Node, axis: int) -> Node:
    """In the dtype that `sum` gives. It has no gradient."""
    return scan([cast(x, sum_type(x.dtype))], _multiply, axis)[0]


def _one_if_empty(total: Any, count: Any) -> Any:
    return hd.where(count == 0, 1, total)


def prod(x: Node, axis: int) -> Node:
    """In the dtype that `sum` gives. It has no gradient."""
    (total,) = fold([cast(x, sum_type(x.dtype))], _multiply, axis)
    return x.builder.map(_one_if_empty, total, x.shape[axis], name="prod")


def _highest(dtype: DType) -> int:
    return (1 << (dtype.bits - 1)) - 1


def _sort_key(x: Any, descending: bool) -> Any:
    """A signed integer that rises as the order does."""
    kind = int64 if x.dtype.bits == 64 or x.dtype is uint32 else int32
    if x.dtype.kind == "float":
        bits = abs(x.to(float64 if kind is int64 else "float32")).bitcast(kind)
        key = hd.where(hd.isnan(x), _highest(kind), hd.where(x < 0, -bits, bits))
    else:
        key = (x ^ (1 << 63) if x.dtype is uint64 else x).to(kind)
    return ~key if descending else key


@Kernel
def sort_runs(x: Any, keys: Any, order: Any, TILE: hd.Const) -> None:
    at = hd.block_id(1) * TILE[0], hd.block_id(0) * TILE[1]
    run = x.load(at, TILE, fill=_highest(x.dtype))
    local = hd.argsort(run, 1)
    order.store(at, local + at[1])
    if keys is not None:
        keys.store(at, run[hd.arange(TILE[0])[:, None], local])


@Kernel
def merge_runs(
    keys: Any, order: Any, new_keys: Any, new_order: Any, run: int, span: int, TILE: hd.Const
) -> None:
    """Each element counts, by bisection, those that precede it in the other runs of its span."""
    row, column = hd.block_id(1), hd.block_id(0) * TILE
    key = keys[row].load(column, TILE)
    first, own = column // span * span, column // run * run
    rank = first + column - own + hd.arange(TILE)
    for start in range(first, min(first + span, keys.shape[1]), run):
        length = 0 if start == own else min(run, keys.shape[1] - start)
        count, step = hd.zeros(TILE, int64), run
        while step > 0:
            other = keys[row].gather(start + count + step - 1, mask=count + step <= length)
            precedes = (other < key) | ((other == key) & (start < own))
            count += hd.where(precedes & (count + step <= length), step, 0)
            step //= 2
        rank += count
    exists = column + hd.arange(TILE) < keys.shape[1]
    new_order[row].scatter(rank, order[row].load(column, TILE), mask=exists)
    if new_keys is not None:
        new_keys[row].scatter(rank, key, mask=exists)


def argsort(x: Node, axis: int = -1, descending: bool = False) -> Node:
    """NaN ranks highest, and equal elements keep their order."""
    return _by_rows(_order_of_rows, [x.builder.map(_sort_key, x, bool(descending))], axis)[0]


def _order_of_rows(keys: Node) -> Sequence[Node]:
    b = keys.builder
    (rows, width), tile = keys.shape, _tile(keys, _RUN)

    def outputs(is_last: bool) -> list[Node | None]:
        return [None if is_last else b.empty(keys.dtype, keys.shape), b.empty(int64, keys.shape)]

    run = tile[1]
    is_last = isinstance(width, int) and width <= run
    grid = cdiv(width, run), cdiv(rows, tile[0])
    state = b.call(sort_runs, grid, keys, *outputs(is_last), tile)
    while not is_last:
        # The last pass merges as many runs as there turn out to be.
        is_last = b.symbols.typical(width) <= run * _FAN_IN
        span = 1 << 62 if is_last else run * _FAN_IN
        state = b.call(merge_runs, (grid[0], rows), *state, *outputs(is_last), run, span, tile[1])
        run = span
    return state


def sort(x: Node, axis: int = -1, descending: bool = False) -> tuple[Node, Node]:
    """The elements in order, and their indices."""
    order = argsort(x, axis, descending)
    return take_along_axis(x, order, axis, checked=False), order


def topk(x: Node, k: Any, axis: int = -1, largest: bool = True) -> tuple[Node, Node]:
    """The first `k` of `sort`, which must be no more than there are."""
    order = narrow(argsort(x, axis, largest), axis, 0, k)
    return take_along_axis(x, order, axis, checked=False), order
