"""Attention with the user's mask and score functions: its arguments, launches and gradient."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import heddle as hd

from ..._frameworks import is_fake, is_torch
from ..._tracing import Symbolic
from .._attention.arguments import Inputs, Options, Outputs
from .._attention.arrays import EagerLauncher, read_inputs
from .._attention.launches import exact_scale, level_scale, run_gradients, score_factor
from .._attention.tiles import Outline, Tiling, backward_tiling, forward_tiling
from .._gradients import cotangent, define_rules, saved, wanted
from .._operands import Operand, finite_number
from .._tiles import Tile, scheduled, wide
from . import captures, kernels
from .block_masks import BLOCK, BlockMask, bind, block_mask, read_tensors, require_function


class Settings(NamedTuple):
    mask: Callable[..., Any]
    extents: tuple[Any, ...]
    score: Callable[..., Any] | None
    scale: float | None


class Extras(NamedTuple):
    """The tensors that have no gradient."""

    by_query: Any
    by_key: Any
    of_mask: tuple[Any, ...]
    of_score: tuple[Any, ...]


def _everything(batch: Tile, head: Tile, query: Tile, key: Tile) -> bool:
    return True


_NO_MASK = BlockMask(_everything, (), (None,) * 4, None, None)


def _check_extents(extents: tuple[Any, ...], q: Operand, k: Operand) -> None:
    needed = *q.shape[:3], k.shape[2]
    if any(m is not None and m != n for m, n in zip(extents, needed, strict=True)):
        raise hd.LaunchError(
            f"'mask' is for [batch, heads, queries, keys] of {extents}, "
            f"but {q} and {k} need {needed}"
        )


class _Call:
    """What the launches of one call share."""

    def __init__(self, q: Any, k: Any, v: Any, extras: Extras, settings: Settings) -> None:
        x = read_inputs(q, k, v)
        self.q, self.k, self.v = x[:3]
        _check_extents(settings.extents, x.q, x.k)
        if extras.by_query is None:
            mask = block_mask(_everything, q, k)
            extras = extras._replace(by_query=mask.by_query, by_key=mask.by_key)
        self.run, self.extras = EagerLauncher(x.q), extras
        self.has_score = settings.score is not None
        sizes, cost = (int(x.q.shape[3]), int(x.v.shape[3])), 2 if self.has_score else 1
        queries = self.run.expect(x.q.shape[2], BLOCK)
        self.outline = Outline(queries, sizes, x.q.dtype, self.run.chip, False, cost)
        # Scores are scaled before a score function, as they are before a bias.
        options = Options(scale=settings.scale)
        self.scale = level_scale(x._replace(bias=settings.score), options)
        self.factor = score_factor(x, options)
        self._functions = bind(settings.mask, extras.of_mask), bind(settings.score, extras.of_score)

    def launch(self, kernel: hd.Kernel, tiling: Tiling, *args: Any, **keywords: Any) -> None:
        by_key = kernel is kernels.flex_key_gradients
        rows, step = min(tiling.kept, BLOCK), min(tiling.step, BLOCK)
        batch, heads, count, _ = (self.k if by_key else self.q).shape
        self.run.launch(
            scheduled(kernel, tiling.warps),
            (hd.cdiv(count, rows), heads, batch),
            *(self.q, self.k, self.v, self.extras.by_key if by_key else self.extras.by_query),
            *self._functions,
            *args,
            scale=self.scale,
            factor=self.factor,
            TILES=(*((step, rows) if by_key else (rows, step)), *self.outline.tile_sizes),
            NEGATE=not self.has_score and bool(self.factor < 0),
            **keywords,
        )

    def forward(self, *, for_backward: bool) -> list[Any]:
        """The output, the levels and their rests."""
        q, needs = self.q, (for_backward, for_backward and self.has_score)
        out = q.new((*q.shape[:3], self.v.shape[3]))
        rows = [q.new(q.shape[:3], wide(q.dtype)) if needed else None for needed in needs]
        exact, tiling = exact_scale(self.scale), forward_tiling(self.outline)
        self.launch(kernels.flex_outputs, tiling, out, *rows, exact_scale=exact)
        return [out, *rows]

    def backward(self, outputs: Outputs, dout: Operand, needs: Sequence[bool]) -> Sequence[Any]:
        tiling, sizes = backward_tiling(self.outline), self.outline.tile_sizes

        def by_keys(given: Any, *written: Any) -> None:
            self.launch(kernels.flex_key_gradients, tiling, *given, *written[:3])

        def by_queries(given: Any, dq: Any) -> None:
            self.launch(kernels.flex_query_gradients, tiling, *given, dq)

        x = Inputs(self.q, self.k, self.v)
        return run_gradients(
            self.run, x, sizes, self.factor, outputs, dout, needs, by_keys, by_queries
        )


def _bases(operands: Sequence[Operand | None]) -> list[Any]:
    return [None if t is None else t.base for t in operands]


@hd.custom_vjp(nondiff_argnums=(4,))
def _flex_attention(q: Any, k: Any, v: Any, extras: Extras, settings: Settings) -> Any:
    return _Call(q, k, v, extras, settings).forward(for_backward=False)[0].like(q)


def _forward(q: Any, k: Any, v: Any, extras: Extras, settings: Settings) -> Any:
    tensors = {f"tensors[{i}]": t for i, t in enumerate(extras.of_score)}
    tensors |= {f"mask.tensors[{i}]": t for i, t in enumerate(extras.of_mask)}
    saved(q=q, k=k, v=v, mask=extras.by_query, **tensors)
    call = _Call(q, k, v, extras, settings)
    outputs = _bases(call.forward(for_backward=True))
    # What torch.compile traces once serves later steps too, between which a value may change.
    score = None if is_fake(q) else settings.score
    trace = score and captures.watch(score, extras.of_score, is_score=True)
    return outputs[0], ((q, k, v), call.extras, outputs, trace)


def _backward(settings: Settings, residuals: Any, dout: Any) -> Any:
    (q, k, v), extras, outputs, trace = residuals
    if trace and trace.changes:
        raise hd.LaunchError(
            f"for 'score', {trace.changes} since the forward pass\n{captures.ADVICE}"
        )
    call, needs = _Call(q, k, v, extras, settings), [*map(wanted, (q, k, v))]
    return *_bases(call.backward(Outputs(*outputs), cotangent(dout), needs)), None


define_rules(_flex_attention, _forward, _backward)


def _needs_gradient(x: Any) -> bool:
    is_recorded = not is_torch(x) or sys.modules["torch"].is_grad_enabled()
    return is_recorded and bool(getattr(x, "requires_grad", False))


def flex_attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    mask: BlockMask | None = None,
    score: Callable[..., Any] | None = None,
    tensors: Sequence[Any] = (),
    scale: float | None = None,
) -> Any:
    """Returns `softmax(score(scale * q @ k.T)) @ v`, over the keys that `mask` lets a query see.

    Args:
        q: The queries. They, `k`, `v` and `scale` are as for `attention`.
        mask: From `block_mask`. Its empty blocks are skipped, and its full ones are not masked.
        score: `score(scores, batch, head, query, key, *tensors)`, in the kernel language, changes
            the scaled scores element by element.
        tensors: Arrays for `score` to read. They have no gradient.

    A query that sees no key gives zeros.
    """
    tensors = read_tensors(tensors)
    if score is not None:
        require_function(score, "score")
    elif tensors:
        raise hd.LaunchError("'tensors' are for 'score'; give those of a mask to block_mask")
    for i, tensor in enumerate(tensors):
        if _needs_gradient(tensor):
            raise hd.LaunchError(
                f"'tensors[{i}]' requires a gradient, but has none; detach it, "
                "or give a learned bias to hd.ops.attention"
            )
    mask = _NO_MASK if mask is None else mask
    if not isinstance(mask, BlockMask):
        raise hd.LaunchError(f"'mask' must come from hd.ops.block_mask, not be {mask!r:.60}")
    scale = None if scale is None else finite_number(scale, "scale")
    scale = scale.fix() if isinstance(scale, Symbolic) else scale
    extras = Extras(mask.by_query, mask.by_key, mask.tensors, tensors)
    return _flex_attention(q, k, v, extras, Settings(mask.function, mask.extents, score, scale))
