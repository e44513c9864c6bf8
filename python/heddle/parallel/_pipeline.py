"""Micro-batches, and layers on the stages of a pipeline."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import heddle as hd

from .._errors import CompileError
from .._frontend.operations.ir import describe
from .._graph.function import Graph
from .._graph.tracing import gradients
from .._graph.tracing.locations import active, located
from .._graph.tracing.scalars import Scalar
from .._graph.tracing.tensor import Traced, apply
from .._graph.trees import flatten, map_tensors, unflatten

Function = Callable[..., Any]


def stages(layers: Sequence[Any], *, mesh: hd.Mesh, axis: str = "pp") -> list[Any]:
    """Puts consecutive runs of layers on the stages along `axis`, as evenly as they go.

    A layer is a tensor or a nest of them, and keeps the splits that it has.
    """
    if not isinstance(layers, list | tuple):
        raise CompileError(f"stages takes a list of layers, not {describe(layers)}")
    count = mesh.size(axis)
    return [
        hd.shard(layer, mesh=mesh, stage=(axis, i * count // len(layers)))
        for i, layer in enumerate(layers)
    ]


def _has_rows(x: object) -> bool:
    return isinstance(x, Traced) and x.ndim > 0


def _cut(batch: tuple[Any, ...], count: int) -> Iterator[tuple[Any, float]]:
    """Each micro-batch, with its share of the rows."""
    leaves: list[Any] = []
    tree = flatten(map_tensors(active().lift, batch), leaves)
    is_cut = [_has_rows(x) and not w for x, w in zip(leaves, tree.are_weights(), strict=True)]
    lengths = sorted({len(x) for x in itertools.compress(leaves, is_cut)})
    if not lengths:
        raise CompileError(
            "there is no batch to cut into micro-batches\n"
            "pass its tensors by position, after the parameters"
        )
    if len(lengths) > 1:
        raise CompileError(
            f"the tensors of a batch need equal first extents, not {lengths}\n"
            "pass by keyword what each micro-batch is to get whole"
        )
    rows = lengths[0]
    count = max(1, min(count, rows))
    for start, end in itertools.pairwise(rows * i // count for i in range(count + 1)):
        cut = (x[start:end] if is_cut[i] else x for i, x in enumerate(leaves))
        yield unflatten(tree, cut), (end - start) / rows if rows else 1.0


def _run_marked(function: Function, number: int, micro_batch: Any) -> Any:
    """Tells the compiler where a micro-batch starts. Writes to it reach the batch."""
    b = active().builder
    pairs: list[tuple[Traced, Traced]] = []

    def mark(x: Any) -> Any:
        if _has_rows(x):
            pairs.append((x, Traced(b.micro_batch(x.node, number))))
        return pairs[-1][1] if _has_rows(x) else x

    result = function(*map_tensors(mark, micro_batch))
    for source, marked in pairs:
        if marked.storage.node is not marked.storage.first:
            source.write(marked.node)
    return result


def _differentiate(
    function: Function, has_aux: bool, share: Any, params: Any, *micro_batch: Any
) -> tuple[Traced, Any, Any]:
    """The value and the gradient, both times `share`, with the `aux` between them."""

    def scale(value: Any) -> Any:
        if not isinstance(value, Traced | Scalar | float):
            return value
        value = active().tensor(value)
        if not gradients.has_gradient(value):
            return value
        return value * (share.to(value.dtype) if isinstance(share, Traced) else share)

    def scaled(*args: Any) -> Any:
        returned = function(*args)
        if has_aux and isinstance(returned, tuple | list) and len(returned) == 2:
            return scale(returned[0]), returned[1]
        return scale(returned)

    returned, (found,) = gradients.value_and_grad(scaled, [0], has_aux, (params, *micro_batch), {})
    value, aux = returned if has_aux else (returned, None)
    return active().tensor(value), aux, found


def _wide_sum(x: Any, y: Any) -> Any:
    return x + y if y.dtype.bits >= 32 else x.to(hd.float32) + y.to(hd.float32)


def _add(total: Traced | None, term: Traced) -> Traced:
    if total is None:
        return term
    # As one op, the casts and the sum leave the ranks' parts of a gradient unreduced.
    added = apply(_wide_sum, total, term, name="accumulate")
    # Left to itself, fusion would keep all the terms and add them at the end.
    return Traced(active().builder.after(added.node))


@located
def _accumulate(
    function: Function,
    count: int,
    is_mean: bool,
    weight: Function | None,
    has_aux: bool,
    params: Any,
    batch: tuple[Any, ...],
) -> tuple[Any, Any]:
    micro_batches, shares = zip(*_cut(batch, count), strict=True)
    if weight is not None:
        weights = [active().tensor(weight(*each)) for each in micro_batches]
        if weights[0].ndim:
            raise CompileError(f"weight must return one number, not {weights[0]}")
        weights = [each.to(hd.float64) for each in weights]
        whole = functools.reduce(Traced.__add__, weights)
        shares = tuple(each / whole for each in weights)

    aux: list[Any] = []
    totals: list[Any] = []
    for number, (micro_batch, share) in enumerate(zip(micro_batches, shares, strict=True)):
        run = functools.partial(_differentiate, function, has_aux, share if is_mean else 1, params)
        value, extra, found = _run_marked(run, number, micro_batch)
        aux.append(extra)
        terms = [value]
        tree = flatten(found, terms)
        dtypes = [term.dtype for term in terms]
        if weight is not None:
            # A mean over nothing is NaN, and so may its gradient be.
            terms = [hd.where(share == 0, 0, term) for term in terms]
        totals = [_add(*pair) for pair in itertools.zip_longest(totals, terms)]
    value, *found = (total.to(dtype) for total, dtype in zip(totals, dtypes, strict=True))
    return (value, aux) if has_aux else value, unflatten(tree, iter(found))


def accumulate(
    function: Function,
    micro_batches: int,
    *,
    reduction: Literal["mean", "sum"] = "mean",
    weight: Function | None = None,
    has_aux: bool = False,
) -> Graph:
    """As `hd.value_and_grad` of `function(params, *batch)`, but a micro-batch at a time.

    The batch's tensors are cut along their first dimension, into parts that differ by a row at
    most. Numbers, tensors of rank 0 and keyword arguments reach each micro-batch as they are. If
    the parameters are on stages, the micro-batches go through those one forward, one backward.

    Args:
        micro_batches: How many. A batch with fewer rows has one for each.
        reduction: What `function` makes of its rows' losses.
        weight: For a mean over something other than rows, such as the tokens that have a label.
            It takes a micro-batch, and counts them.
        has_aux: The function returns `(value, aux)`, and the graph a list of each micro-batch's
            `aux` in that place.
    """
    if not callable(function):
        raise CompileError(f"accumulate takes a function, not {describe(function)}")
    if type(micro_batches) is not int or micro_batches < 1:
        raise CompileError(f"micro_batches must be a positive integer, not {micro_batches!r}")
    if reduction not in ("mean", "sum"):
        raise CompileError(f'reduction must be "mean" or "sum", not {reduction!r}')
    if weight is not None and not (callable(weight) and reduction == "mean"):
        raise CompileError('weight must be a function of a micro-batch, and reduction "mean"')

    def run(params: Any, *batch: Any, **whole: Any) -> Any:
        given = functools.partial(function, **whole)
        is_mean = reduction == "mean"
        return _accumulate(given, micro_batches, is_mean, weight, has_aux, params, batch)

    run.__name__ = f"accumulate({getattr(function, '__name__', type(function).__name__)})"
    return Graph(run)
