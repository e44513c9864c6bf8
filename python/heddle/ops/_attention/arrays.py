"""Attention on arrays: its arguments, and its gradient for PyTorch."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

import heddle as hd

from ... import _tracing
from ..._determinism import is_deterministic
from .._gradients import cotangent, saved, snapshot, wanted
from .._operands import (
    Operand,
    expected,
    finite_number,
    integers,
    require_same_dtype,
    require_shape,
)
from .._sums import sum_like
from .._tiles import wide
from . import kernels
from .arguments import Inputs, Known, Options, Outputs
from .launches import backward, forward

MAX_HEAD_SIZE = 512


def _as_argument(x: Any) -> Any:
    if isinstance(x, Inputs | Outputs | Known):
        return type(x)(*map(_as_argument, x))
    return x.array if isinstance(x, Operand) else x


class EagerLauncher:
    """Allocates beside an operand, and launches at once."""

    expect = staticmethod(expected)

    def __init__(self, beside: Operand) -> None:
        self._beside = beside
        self.chip = beside.chip
        self.is_deterministic = is_deterministic()

    def new(self, shape: Sequence[int], dtype: hd.DType, *, zeros: bool = False) -> Operand:
        result = self._beside.new(shape, dtype)
        if zeros:
            result.base.zero_()
        return result

    def fold(self, x: Operand, key_heads: int) -> Operand:
        group, (across, down, _, *steps) = x.shape[1] // key_heads, x.strides
        shape = x.shape[0], key_heads, group, *x.shape[3:]
        return x.view(shape, (across, down * group, down, *steps))

    def rescale(self, x: Operand, factor: float, dtype: hd.DType) -> Operand:
        out = x.new(x.shape, dtype)
        flat = x.dense(x.size).array, out.dense(x.size).array
        kernels.rescale[hd.cdiv(x.size, 4096)](*flat, factor, 4096)
        return out

    def launch(self, kernel: hd.Kernel, grid: Any, /, *args: Any, **keywords: Any) -> None:
        kernel[grid](*map(_as_argument, args), **keywords)


def check_inputs(x: Inputs, equal: Callable[[Any, Any], bool] = operator.eq) -> None:
    """Checks all but the shapes of the mask and the bias, and the head sizes' limit."""
    q, k, v, lengths, mask = x[:5]
    require_same_dtype(q, k, v)
    for t in (q, k, v):
        require_shape(t, ("batch", "heads", "sequence", "size"))
    if not all(map(equal, k.shape[:3], v.shape[:3])):
        raise hd.LaunchError(f"{k} and {v} must agree on batch, heads and sequence")
    if not all(map(equal, q.shape[::3], k.shape[::3])):
        raise hd.LaunchError(f"{q} and {k} must agree on batch and head size")
    heads, shared = q.shape[1], k.shape[1]
    if not equal(heads, shared) and not equal(heads % shared if shared != 0 else heads, 0):
        raise hd.LaunchError(f"the heads of {q} must be a multiple of those of {k}")
    if lengths is not None and (len(lengths.shape) != 1 or not equal(lengths.shape[0], q.shape[0])):
        raise hd.LaunchError(f"{lengths} must be [{q.shape[0]}] to suit {q}")
    if mask is not None and mask.dtype is not hd.bool_:
        raise hd.LaunchError(
            f"'mask' must hold bool, not {mask.dtype}; what is added to the scores is 'bias'"
        )


def check_head_size(x: object, size: int) -> None:
    if size > MAX_HEAD_SIZE:
        raise hd.LaunchError(f"{x} has a head size above {MAX_HEAD_SIZE}")


def read_inputs(
    q: Any, k: Any, v: Any, lengths: Any = None, mask: Any = None, bias: Any = None
) -> Inputs:
    queries = Operand.of_floats(q, "q")
    x = Inputs(
        queries,
        Operand.of_floats(k, "k"),
        Operand.of_floats(v, "v"),
        None if lengths is None else integers(lengths, "lengths", queries),
        None if mask is None else Operand.of(mask, "mask", rank=0),
        None if bias is None else Operand.of_floats(bias, "bias", rank=0),
    )
    check_inputs(x)
    for t in x[:3]:
        check_head_size(t, t.shape[3])
    scores = *queries.shape[:3], x.k.shape[2]
    return Inputs(*x[:4], *(None if t is None else t.broadcast(scores) for t in x[4:]))


@hd.custom_vjp(nondiff_argnums=(6,))
def _attention(q: Any, k: Any, v: Any, lengths: Any, mask: Any, bias: Any, options: Options) -> Any:
    x = read_inputs(q, k, v, lengths, mask, bias)
    return forward(EagerLauncher(x.q), x, options, levels=False, rests=False).out.like(q)


def _forward(q: Any, k: Any, v: Any, lengths: Any, mask: Any, bias: Any, options: Options) -> Any:
    saved(q=q, k=k, v=v, mask=mask, bias=bias)
    x = read_inputs(q, k, v, lengths, mask, bias)
    outputs = forward(EagerLauncher(x.q), x, options, levels=True, rests=True)
    kept = [None if t is None else t.base for t in outputs]
    return kept[0], ((q, k, v, snapshot(lengths), mask, bias), kept)


def _backward(options: Options, residuals: Any, gradient: Any) -> Any:
    inputs, kept = residuals
    x, bias = read_inputs(*inputs), inputs[5]
    outputs = Outputs(*(None if t is None else Operand.of(t, "out") for t in kept))
    dout = cotangent(gradient)
    dtype, is_summed = None, False
    if wanted(bias):
        is_summed = bias.numel() != x.bias.size
        dtype = wide(x.q.dtype) if is_summed else x.bias.dtype
    needs = [wanted(t) for t in inputs[:3]]
    gradients = backward(EagerLauncher(x.q), x, options, outputs, dout, needs, dtype)
    dq, dk, dv, ds = (None if t is None else t.base for t in gradients)
    if ds is not None:
        ds = sum_like(ds, bias) if is_summed else ds.view(bias.shape)
    return dq, dk, dv, None, None, ds


def _in_graph(q: Any, k: Any, v: Any, lengths: Any, mask: Any, bias: Any, options: Options) -> Any:
    from ..._graph.arrays.attention_parts import attend

    def on_nodes(*nodes: Any, seed: Any) -> Any:
        return attend(Inputs(*nodes), fixed._replace(seed=seed))

    trace = _tracing.current.get()
    assert trace is not None
    fixed = trace.constant(options._replace(seed=None))
    if isinstance(lengths, list | tuple):
        lengths = hd.stack([*map(trace.tensor, lengths)])
    tensors = (x if x is None else trace.tensor(x) for x in (q, k, v, lengths, mask, bias))
    return trace.on_nodes(on_nodes, *tensors, seed=options.seed)


_attention.defvjp(_forward, _backward)
_attention._in_graph = _in_graph


def read_options(causal: Any, scale: Any, dropout: Any, seed: Any) -> Options:
    if trace := _tracing.current.get():
        causal = trace.constant(causal)
    if not isinstance(causal, int | np.bool_ | str) or causal not in (False, True, "top_left"):
        raise hd.LaunchError(f"'causal' must be False, True or \"top_left\", not {causal!r}")
    rate = finite_number(dropout, "dropout")
    if not 0 <= rate <= 1:
        raise hd.LaunchError(f"'dropout' must be from 0 to 1, not {dropout!r}")
    if rate and (seed is None or isinstance(seed, bool | float | str)):
        raise hd.LaunchError(f"dropout needs an integer 'seed', a new one each step, not {seed!r}")
    causal = causal if isinstance(causal, str) else bool(causal)
    return Options(causal, None if scale is None else finite_number(scale, "scale"), rate, seed)


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool | Literal["top_left"] = False,
    scale: float | None = None,
    lengths: Any = None,
    mask: Any = None,
    bias: Any = None,
    dropout: float = 0.0,
    seed: Any = None,
) -> Any:
    """Returns `softmax(scale * q @ k.T + bias) @ v`, each of `[batch, heads, sequence, size]`.

    Args:
        q: The queries. If it has more heads than `k`, consecutive ones share a key head.
        k: The keys.
        v: The values, whose head size may differ.
        causal: With `True` the queries are the last positions of the sequence, and with
            `"top_left"` the first. Each sees the keys up to its own position.
        scale: By default, one over the square root of the head size.
        lengths: The number of keys of each batch entry. What lies beyond has no effect.
        mask: Bools that broadcast to `[batch, heads, queries, keys]`: whether a query sees a key.
        bias: Floats that broadcast likewise. A key whose bias is -inf is not seen.
        dropout: The chance that a weight is dropped. The others grow to keep the mean.
        seed: The integer that decides which are, as for `hd.random`.

    A query that sees no key gives zeros.
    """
    return _attention(q, k, v, lengths, mask, bias, read_options(causal, scale, dropout, seed))
