"""Activation functions and their derivatives. The rarer ones are left to the decompositions."""

from __future__ import annotations

import math

import heddle as hd

from ..._graph.ir.nodes import Node
from .elementary import Scalar, expm1, log1p
from .pointwise import compute, register
from .registry import Call, aten, lowering

_SLOPE, _CUBIC = math.sqrt(2 / math.pi), 0.044715


def _gelu(x: Scalar) -> Scalar:
    return 0.5 * x * (1 + hd.erf(x * math.sqrt(0.5)))


def _gelu_backward(grad: Scalar, x: Scalar) -> Scalar:
    density = hd.exp(-0.5 * x * x) * (0.5 * _SLOPE)
    return grad * (0.5 * (1 + hd.erf(x * math.sqrt(0.5))) + x * density)


def _tanh_gelu(x: Scalar) -> Scalar:
    return 0.5 * x * (1 + hd.tanh(_SLOPE * (x + _CUBIC * x * x * x)))


def _tanh_gelu_backward(grad: Scalar, x: Scalar) -> Scalar:
    t = hd.tanh(_SLOPE * (x + _CUBIC * x * x * x))
    return grad * 0.5 * (1 + t + x * (1 - t * t) * _SLOPE * (1 + 3 * _CUBIC * x * x))


def _silu_backward(grad: Scalar, x: Scalar) -> Scalar:
    s = hd.sigmoid(x)
    return grad * s * (1 + x * (1 - s))


def _elu(x: Scalar, alpha: Scalar, scale: Scalar, input_scale: Scalar) -> Scalar:
    return hd.where(x < 0, expm1(x * input_scale) * (alpha * scale), x * scale)


def _mish_backward(grad: Scalar, x: Scalar) -> Scalar:
    t = hd.tanh(log1p(hd.exp(x)))
    return grad * (t + x * hd.sigmoid(x) * (1 - t * t))


register(
    {
        "relu": lambda x: max(x, 0),
        "threshold_backward": lambda grad, x, threshold: hd.where(x <= threshold, 0, grad),
        "leaky_relu": lambda x, slope: hd.where(x > 0, x, x * slope),
        "hardtanh": lambda x, low, high: min(max(x, low), high),
        "hardshrink_backward": lambda grad, x, bound: hd.where(abs(x) <= bound, 0, grad),
        "elu": _elu,
        "sigmoid": hd.sigmoid,
        "sigmoid_backward": lambda grad, y: grad * (1 - y) * y,
        "tanh_backward": lambda grad, y: grad * (1 - y * y),
        "silu": lambda x: x * hd.sigmoid(x),
        "silu_backward": _silu_backward,
        "mish_backward": _mish_backward,
    }
)


@lowering(aten.gelu)
def _lower_gelu(call: Call, x: Node, *, approximate: str) -> Node:
    return compute(call, _tanh_gelu if approximate == "tanh" else _gelu, x)


@lowering(aten.gelu_backward)
def _lower_gelu_backward(call: Call, grad: Node, x: Node, *, approximate: str) -> Node:
    return compute(call, _tanh_gelu_backward if approximate == "tanh" else _gelu_backward, grad, x)
