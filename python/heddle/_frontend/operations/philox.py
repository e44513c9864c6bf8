"""Random numbers by Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC 2011)."""

from __future__ import annotations

from ..._dtypes import float32, int64, uint32, uint64
from ..._errors import CompileError
from .casts import cast, dtype_of, is_integer, operand
from .ir import Builder, Value, describe
from .primitives import apply

_ROUNDS = 10
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_FLOAT_BITS = 24


def _as_bits(b: Builder, x: object, what: str) -> Value:
    x = operand(x)
    if not is_integer(dtype_of(x)):
        raise CompileError(
            f"the {what} of hd.random must be of integer type, but got {describe(x)}"
        )
    is_negative = isinstance(x, int) and x < 0
    return cast(b, cast(b, x, int64) if is_negative else x, uint64)


def _halves(b: Builder, x: Value) -> tuple[Value, Value]:
    """The low and the high word."""
    return cast(b, x, uint32), cast(b, apply(b, "arith.shrui", x, 32), uint32)


def random(b: Builder, seed: object, counters: object) -> Value:
    keys = list(_halves(b, _as_bits(b, seed, "seed")))
    zero = b.constant(0, uint32)
    words = [*_halves(b, _as_bits(b, counters, "counters")), zero, zero]
    for _ in range(_ROUNDS):
        (low0, high0), (low1, high1) = (
            _halves(b, apply(b, "arith.muli", cast(b, word, uint64), multiplier))
            for word, multiplier in zip(words[::2], _MULTIPLIERS, strict=True)
        )
        mixed = [
            apply(b, "arith.xori", high, apply(b, "arith.xori", word, key))
            for high, word, key in zip((high1, high0), words[1::2], keys, strict=True)
        ]
        words = [mixed[0], low1, mixed[1], low0]
        keys = [apply(b, "arith.addi", *pair) for pair in zip(keys, _KEY_STEPS, strict=True)]
    # More bits than a float32 holds could round up to 1.
    fraction = cast(b, apply(b, "arith.shrui", words[0], 32 - _FLOAT_BITS), float32)
    return apply(b, "arith.mulf", fraction, 2.0**-_FLOAT_BITS)
