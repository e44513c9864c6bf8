"""Keeps a user's function to one meaning, from a block mask's making to its last backward pass.

Each launch reads the function's globals and closure anew. Were one of them to change in between,
the launches would disagree, and give a result that is right for neither value.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import heddle as hd

from ..._frameworks import traced_as
from ..._launch.dispatch import Specialization
from .._operands import Operand
from .._tiles import Tile

ADVICE = "give each function its own value, as in `lambda ..., width=width:`, or put it in a tensor"


@hd.kernel
def _apply(function: hd.Const, given: Any, batch: int, head: int, IS_SCORE: hd.Const) -> None:
    scores = [hd.zeros((16, 16), hd.float32)] if IS_SCORE else []
    positions = hd.arange(16).to(hd.int32)
    function(*scores, batch, head, positions[:, None], positions[None, :], *given[0])


def watch(function: Callable[..., Any], tensors: Sequence[Any], is_score: bool) -> Specialization:
    """A trace of the function, which knows what it read. It is the same while all that is."""
    operands = (Operand.of(t, f"tensors[{i}]", rank=0) for i, t in enumerate(tensors))
    specs = tuple(hd.TensorSpec((1,) * len(t.shape), t.dtype) for t in operands)
    return _apply._specialize("cpu", (function, (specs,), 0, 0, is_score), {})[0]


@functools.lru_cache(256)
def _checked(trace: Specialization) -> Callable[..., Any]:
    function = trace.constant("function")

    def mask(*arguments: Tile) -> Tile:
        assert not trace.changes, f"{trace.changes} since the block mask was made\n{ADVICE}"
        return function(*arguments)

    return mask


def _as_it_is(function: Callable[..., Any], tensors: Sequence[Any]) -> Callable[..., Any]:
    return function


@traced_as(_as_it_is)
def pin(function: Callable[..., Any], tensors: Sequence[Any]) -> Callable[..., Any]:
    """The mask function, which now fails to compile once a value that it read has changed."""
    return _checked(watch(function, tensors, is_score=False))
