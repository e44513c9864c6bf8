"""The operators that `scaled_dot_product_attention` dispatches to, on the library's kernels.

They differ in where their causal mask is anchored, and in the shapes of what the forward leaves for
the backward. Dropout's seed travels in the tensor that PyTorch has for its own.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from ..._dtypes import bool_
from ..._graph import arrays
from ..._graph.arrays.attention import Attention
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import coordinates
from ...ops._attention.arguments import Inputs, Options, Outputs
from .registry import Call, Unsupported, aten, lowering

Results = list[Node | None]
Triple = tuple[Node, Node, Node]

# The `custom_mask_type` of the memory-efficient operators.
_MASK_TYPES: dict[int, bool | str] = {0: False, 1: "top_left", 2: True}


def _top_left(is_causal: bool) -> bool | str:
    return is_causal and "top_left"


def _attention(qkv: Triple, bias: Node | None, options: Options) -> Attention:
    if any(isinstance(x, Node) for x in (options.scale, options.dropout)):
        raise Unsupported("its scale or its chance of dropout is known only at run time")
    is_mask = bias is not None and bias.dtype is bool_
    return Attention(Inputs(*qkv, **{"mask" if is_mask else "bias": bias}), options)


def _is_used(call: Call, result: int) -> bool:
    return any(x.target is not operator.getitem or x.args[1] == result for x in call.node.users)


def _forward(
    call: Call, qkv: Triple, bias: Node | None, options: Options, seed_at: int | None = None
) -> Results:
    """Results 0 and 1 are the output and the log-sum-exps. Those that nothing reads stay empty."""
    b = call.builder
    seed = call.seed() if options.dropout else None
    attention = _attention(qkv, bias, options._replace(seed=seed))
    has_sums = _is_used(call, 1) and call.shape_of(1)[2] != 0
    outputs = attention.forward(levels=has_sums)
    results: Results = [
        b.empty(call.dtype_of(i), call.shape_of(i)) if hasattr(example, "shape") else None
        for i, example in enumerate(call.examples)
    ]
    results[0] = outputs.out
    if has_sums:
        # cuDNN's have one more axis, and the memory-efficient operator's are padded.
        sums, shape = attention.log_sums(outputs.levels), call.shape_of(1)
        sums = sums if shape[:3] == sums.shape else b.pad(sums, (0, 0, 0), shape[:3])
        results[1] = b.reshape(sums, shape)
    if seed and seed_at is not None:
        results[seed_at] = seed
    return results


def _backward(
    dout: Node,
    qkv: Triple,
    bias: Node | None,
    options: Options,
    out: Node,
    sums: Node,
    wanted: Sequence[bool] = (True, True, True, False),
) -> Results:
    b, seed = dout.builder, options.seed
    seed = b.view(seed, (0,) * seed.ndim, ()) if options.dropout else None
    attention = _attention(qkv, bias, options._replace(seed=seed))
    sums = b.view(sums, [*coordinates(3), *[0] * (sums.ndim - 3)], qkv[0].shape[:3])
    wanted = *wanted[:3], wanted[3] and bias is not None
    return attention.backward(Outputs(out, attention.levels(sums)), dout, wanted)


def _refuse_debug_mask(asked: bool) -> None:
    if asked:
        raise Unsupported("it is asked for its debug mask")


@lowering(aten._scaled_dot_product_flash_attention_for_cpu.default)
def _for_cpu(
    call: Call,
    q: Node,
    k: Node,
    v: Node,
    rate: float,
    is_causal: bool,
    *,
    attn_mask: Node | None,
    scale: float | None,
) -> Results:
    if rate:
        raise Unsupported("PyTorch allows it no dropout")
    return _forward(call, (q, k, v), attn_mask, Options(_top_left(is_causal), scale))


@lowering(aten._scaled_dot_product_flash_attention_for_cpu_backward.default)
def _for_cpu_backward(
    call: Call,
    dout: Node,
    q: Node,
    k: Node,
    v: Node,
    out: Node,
    sums: Node,
    _: float,
    is_causal: bool,
    *,
    attn_mask: Node | None,
    scale: float | None,
) -> Results:
    options = Options(_top_left(is_causal), scale)
    return _backward(dout, (q, k, v), attn_mask, options, out, sums)[:3]


# Unlike the others, this operator takes the queries for the last positions.
@lowering(aten._scaled_dot_product_flash_attention.default)
def _flash(
    call: Call,
    q: Node,
    k: Node,
    v: Node,
    rate: float,
    is_causal: bool,
    debug: bool,
    *,
    scale: float | None,
) -> Results:
    _refuse_debug_mask(debug)
    return _forward(call, (q, k, v), None, Options(is_causal, scale, rate), seed_at=6)


@lowering(aten._scaled_dot_product_flash_attention_backward.default)
def _flash_backward(
    call: Call,
    dout: Node,
    q: Node,
    k: Node,
    v: Node,
    out: Node,
    sums: Node,
    *rest: Any,
    scale: float | None,
) -> Results:
    *_, rate, is_causal, seed, _ = rest
    return _backward(dout, (q, k, v), None, Options(is_causal, scale, rate, seed), out, sums)[:3]


@lowering(aten._scaled_dot_product_efficient_attention.default)
def _efficient(
    call: Call,
    q: Node,
    k: Node,
    v: Node,
    bias: Node | None,
    _: bool,
    rate: float,
    is_causal: bool,
    *,
    scale: float | None,
) -> Results:
    return _forward(call, (q, k, v), bias, Options(_top_left(is_causal), scale, rate), seed_at=2)


@lowering(aten._scaled_dot_product_efficient_attention_backward.default)
def _efficient_backward(
    call: Call,
    dout: Node,
    q: Node,
    k: Node,
    v: Node,
    bias: Node | None,
    out: Node,
    sums: Node,
    seed: Node,
    _: Node,
    rate: float,
    wanted: Sequence[bool],
    is_causal: bool,
    *,
    scale: float | None,
) -> Results:
    options = Options(_top_left(is_causal), scale, rate, seed)
    return _backward(dout, (q, k, v), bias, options, out, sums, wanted)


@lowering(aten._scaled_dot_product_cudnn_attention.default)
def _cudnn(
    call: Call,
    q: Node,
    k: Node,
    v: Node,
    bias: Node | None,
    _: bool,
    rate: float,
    is_causal: bool,
    debug: bool,
    *,
    scale: float | None,
) -> Results:
    _refuse_debug_mask(debug)
    return _forward(call, (q, k, v), bias, Options(_top_left(is_causal), scale, rate), seed_at=6)


@lowering(aten._scaled_dot_product_cudnn_attention_backward.default)
def _cudnn_backward(
    call: Call,
    dout: Node,
    q: Node,
    k: Node,
    v: Node,
    out: Node,
    sums: Node,
    seed: Node,
    _: Node,
    bias: Node | None,
    *rest: Any,
    scale: float | None,
) -> Results:
    rate, is_causal = rest[-2:]
    options = Options(_top_left(is_causal), scale, rate, seed)
    return _backward(dout, (q, k, v), bias, options, out, sums)[:3]


# `torch.nn.attention.bias` calls these two itself, with the sequence before the heads.
@lowering(aten._efficient_attention_forward.default)
def _by_sequence(
    call: Call,
    q: Node,
    k: Node,
    v: Node,
    bias: Node | None,
    starts: Any,
    key_starts: Any,
    *rest: Any,
    scale: float | None,
    seqlen_k: Any,
    window_size: Any,
) -> Results:
    _refuse_ragged(starts, key_starts, seqlen_k, window_size)
    *_, rate, mask_type, _ = rest
    options = Options(_MASK_TYPES[mask_type], scale, rate)
    results = _forward(call, (_swap(q), _swap(k), _swap(v)), bias, options, seed_at=2)
    return [_swap(results[0]), *results[1:]]


@lowering(aten._efficient_attention_backward.default)
def _by_sequence_backward(
    call: Call,
    dout: Node,
    q: Node,
    k: Node,
    v: Node,
    bias: Node | None,
    out: Node,
    starts: Any,
    key_starts: Any,
    *rest: Any,
    scale: float | None,
    window_size: Any,
    **_: Any,
) -> Results:
    _refuse_ragged(starts, key_starts, window_size)
    sums, rate, seed, _offset, mask_type, wants_bias = rest[2:]
    options, qkv = (
        Options(_MASK_TYPES[mask_type], scale, rate, seed),
        (_swap(q), _swap(k), _swap(v)),
    )
    wanted = True, True, True, wants_bias
    *gradients, dbias = _backward(_swap(dout), qkv, bias, options, _swap(out), sums, wanted)
    return [*map(_swap, gradients), dbias]


def _swap(x: Any) -> Node:
    return arrays.swapaxes(x, 1, 2)


def _refuse_ragged(*arguments: object) -> None:
    if any(x is not None for x in arguments):
        raise Unsupported("it has sequences of different lengths, or a window")
