"""Random numbers. Each use of an operator has a seed of its own, and counts its elements."""

from __future__ import annotations

import math
from typing import Any

import torch

from ... import _language as hd
from ..._dtypes import DType, float32, float64, int64, uint64
from ..._graph.ir.nodes import Node
from ..._graph.ir.sizes import address, row_major
from .registry import Call, Unsupported, aten, lowering

# `hd.random` gives this many bits.
_BITS = 24
# An element's further draws take counters that no tensor reaches.
_NEXT_DRAW = 2**56
_SIGNIFICANDS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}


def _draw(call: Call, function: Any, *args: Any, generator: object = None) -> Node:
    """Maps `function(seed, counter, *args)` over the result's shape."""
    if generator is not None:
        raise Unsupported("it draws from a generator of its own")
    b, shape = call.builder, call.shape
    counter = b.index(address(row_major(shape)), shape)
    return b.map(function, call.seed(), counter, *args, dtype=call.dtype)


def _significand(dtype: DType) -> int:
    if dtype.name not in _SIGNIFICANDS:
        raise Unsupported(f"it draws {dtype} numbers")
    return _SIGNIFICANDS[dtype.name]


def _word(seed: Any, counter: Any) -> Any:
    """64 random bits."""
    word = hd.zeros((), uint64)
    for draw in hd.unroll(3):
        word = word << _BITS | (hd.random(seed, counter + draw * _NEXT_DRAW) * 2**_BITS).to(uint64)
    return word


def _unit(seed: Any, counter: Any, bits: int) -> Any:
    """A multiple of 2^-bits in [0, 1), which a float of so many bits does not round to 1."""
    if bits > _BITS:
        return (_word(seed, counter) >> 64 - bits).to(float64) * 2.0**-bits
    if bits < _BITS:
        return hd.floor(hd.random(seed, counter) * 2.0**bits) * 2.0**-bits
    return hd.random(seed, counter)


def _uniform(seed: Any, counter: Any, low: Any, high: Any, dtype: DType, bits: int) -> Any:
    value = (low + (high - low) * _unit(seed, counter, bits)).to(dtype)
    start = hd.full((), low, dtype)
    return hd.where(value == hd.full((), high, dtype), start, value)


def _normal(seed: Any, counter: Any, mean: Any, deviation: Any, bits: int) -> Any:
    """By the transform of Box and Muller."""
    radius = hd.sqrt(-2 * hd.log(1 - _unit(seed, counter, bits)))
    angle = 2 * math.pi * _unit(seed, counter + 3 * _NEXT_DRAW, bits)
    return mean + deviation * (radius * hd.cos(angle))


def _exponential(seed: Any, counter: Any, rate: Any, bits: int) -> Any:
    # Never 0, by which those who sample with it divide.
    return -hd.log(hd.maximum(_unit(seed, counter, bits), 2.0 ** -(bits + 1))) / rate


def _bernoulli(seed: Any, counter: Any, chance: Any) -> Any:
    return hd.random(seed, counter) < chance


def _integer(seed: Any, counter: Any, low: Any, high: Any) -> Any:
    span = (hd.full((), high, int64) - hd.full((), low, int64)).to(uint64)
    return (_word(seed, counter) % span).to(int64) + low


def _working_bits(call: Call) -> int:
    return max(_significand(call.dtype), _significand(float32))


@lowering(aten.rand, aten.rand_like)
def _rand(call: Call, _: Any, *, generator: object = None, **__: Any) -> Node:
    return _draw(call, _unit, _significand(call.dtype), generator=generator)


@lowering(aten.uniform)
def _fill_uniform(call: Call, _: Node, low: Any, high: Any, *, generator: object) -> Node:
    return _draw(call, _uniform, low, high, call.dtype, _working_bits(call), generator=generator)


@lowering(aten.randn, aten.randn_like)
def _randn(call: Call, _: Any, *, generator: object = None, **__: Any) -> Node:
    return _draw(call, _normal, 0.0, 1.0, _working_bits(call), generator=generator)


@lowering(aten.normal)
def _normal_around(call: Call, mean: Any, std: Any, *_: Any, generator: object, **__: Any) -> Node:
    return _draw(call, _normal, mean, std, _working_bits(call), generator=generator)


@lowering(aten.normal_functional)
def _fill_normal(call: Call, _: Node, mean: Any, std: Any, *, generator: object) -> Node:
    return _normal_around(call, mean, std, generator=generator)


@lowering(aten.exponential)
def _fill_exponential(call: Call, _: Node, rate: Any, *, generator: object) -> Node:
    return _draw(call, _exponential, rate, _working_bits(call), generator=generator)


@lowering(aten.bernoulli)
def _toss(call: Call, x: Node, chance: Any = None, *, generator: object) -> Node:
    return _draw(call, _bernoulli, x if chance is None else chance, generator=generator)


def _integers(call: Call, bounds: list[Any], generator: object) -> Node:
    low, high = [0, *bounds][-2:]
    return _draw(call, _integer, low, high, generator=generator)


@lowering(aten.randint)
def _randint(call: Call, *args: Any, generator: object = None, **_: Any) -> Node:
    return _integers(call, list(args[:-1]), generator)


@lowering(aten.randint_like)
def _randint_like(call: Call, _: Node, *bounds: Any, generator: object = None, **__: Any) -> Node:
    return _integers(call, list(bounds), generator)


def dropout(x: torch.Tensor, chance: float, train: bool | None) -> Any:
    """A decomposition that sets the mask apart, so that the backward pass needs to save only it."""
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = aten.bernoulli.p(torch.empty_like(x, dtype=torch.bool), 1 - chance)
    return x * kept * (0.0 if chance == 1 else 1 / (1 - chance)), kept
