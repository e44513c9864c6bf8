"""The launches of attention and of its gradient, the same for arrays and for graphs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import heddle as hd

from .._chips import Chip, processors_of
from .._tiles import scheduled, wide
from . import kernels
from .arguments import Inputs, Known, Options, Outputs, Settings, Tensor
from .tiles import MAX_FUSED_SIZE, Outline, backward_tiling, forward_tiling

MAX_PARTS = 32


class Launcher(Protocol):
    """Runs kernels at once, or adds them to a graph."""

    chip: Chip | None
    is_deterministic: bool

    def expect(self, extent: Any, least: int = 0) -> int:
        """The value to choose tiles for. That of a symbolic extent is no less than `least`."""

    def new(self, shape: Sequence[Any], dtype: hd.DType, *, zeros: bool = False) -> Tensor: ...

    def fold(self, x: Tensor, key_heads: Any) -> Tensor:
        """Views `[batch, heads, 1, ...]` as `[batch, key_heads, heads // key_heads, ...]`."""

    def rescale(self, x: Tensor, factor: float, dtype: hd.DType) -> Tensor: ...

    def launch(self, kernel: hd.Kernel, grid: Any, /, *args: Any, **keywords: Any) -> None: ...


def _blocks(count: Any, size: int) -> Any:
    return (count + size - 1) // size


def score_factor(x: Inputs, options: Options) -> float:
    scale = options.scale
    return max(int(x.q.shape[3]), 1) ** -0.5 if scale is None else scale


def level_scale(x: Inputs, options: Options) -> float:
    """What turns a level into the base-two logarithm of its query's sum."""
    if x.bias is not None:
        return 1 / math.log(2)
    # A positive scale keeps masked scores at -inf, and the maximum on top.
    least = 2.0 ** (-1000 if x.q.dtype.bits == 64 else -120)
    return max(abs(score_factor(x, options)) / math.log(2), least)


def exact_scale(scale: float) -> float:
    return 2.0 ** math.ceil(math.log2(scale))


def _settings(x: Inputs, options: Options, *, needs_factor: bool) -> dict[str, Any]:
    """The keywords that all kernels on scores take."""
    from_end, factor = bool(options.causal != "top_left"), score_factor(x, options)
    settings = Settings(
        level_scale(x, options),
        factor if needs_factor else None,
        options.dropout or None,
        options.seed if options.dropout else None,
        -x.q.shape[2] if options.causal and from_end else 0,
        from_end,
    )
    return {"settings": settings, "NEGATE": x.bias is None and factor < 0}


def _outline(run: Launcher, x: Inputs, options: Options) -> Outline:
    cost = 4 if options.dropout else 1 if x.mask is None and x.bias is None else 2
    sizes = int(x.q.shape[3]), int(x.v.shape[3])
    queries = run.expect(x.q.shape[2], 128)
    return Outline(queries, sizes, x.q.dtype, run.chip, x.lengths is not None, cost)


def _attend(run: Launcher, x: Inputs, options: Options, outputs: Outputs) -> None:
    outline = _outline(run, x, options)
    settings = _settings(x, options, needs_factor=x.bias is not None)
    kept, step, warps = forward_tiling(outline)
    tiles, scale = (kept, step, *outline.tile_sizes), level_scale(x, options)
    batch, heads, count, _ = shape = outputs.out.shape

    def attend(parts: Any, outputs: Outputs) -> None:
        kernel = scheduled(kernels.flash_attention, warps)
        grid = _blocks(count, kept) * parts, heads, batch
        run.launch(
            kernel, grid, x, outputs, exact_scale=exact_scale(scale), TILES=tiles, **settings
        )

    # Few queries cannot keep the device busy, so blocks share out the keys.
    parts = 1
    if outline.queries <= kept:
        room = processors_of(run.chip) // max(run.expect(heads * batch), 1)
        parts = min(room, run.expect(x.k.shape[2], 1024) // 256, MAX_PARTS)
    if parts < 2:
        return attend(1, outputs)
    partial = _new_outputs(run, x, (parts, *shape), wide(x.q.dtype), levels=True, rests=True)
    attend(parts, partial)
    tile = MAX_PARTS, tiles[3]
    run.launch(kernels.merge_parts, (count, heads, batch), partial, outputs, scale, tile)


def _new_outputs(
    run: Launcher, x: Inputs, shape: Sequence[Any], dtype: hd.DType, *, levels: bool, rests: bool
) -> Outputs:
    kept = levels, rests and x.bias is not None
    rows = (run.new(shape[:-1], wide(dtype)) if wanted else None for wanted in kept)
    return Outputs(run.new(shape, dtype), *rows)


def forward(run: Launcher, x: Inputs, options: Options, *, levels: bool, rests: bool) -> Outputs:
    """Only `backward` has use for `levels`, and for `rests` with them."""
    shape = (*x.q.shape[:3], x.v.shape[3])
    results = outputs = _new_outputs(run, x, shape, x.q.dtype, levels=levels, rests=rests)
    if 0 in shape and not levels:
        return results
    if shape[2] == 1 and options.causal != "top_left" and x.k.shape[1] != 0:
        # One position sees all keys, so the heads that share them can be rows of one tile.
        key_heads = x.k.shape[1]
        q, mask, bias, counters, *folded = (
            None if t is None else run.fold(t, key_heads) for t in (x.q, *x[4:], *outputs)
        )
        x, outputs = x._replace(q=q, mask=mask, bias=bias, counters=counters), Outputs(*folded)
        options = options._replace(causal=False)
    _attend(run, x, options, outputs)
    return results


def run_gradients(
    run: Launcher,
    x: Inputs,
    sizes: tuple[int, int],
    factor: float,
    outputs: Outputs,
    dout: Tensor,
    wanted: Sequence[bool],
    by_keys: Callable[..., None],
    by_queries: Callable[..., None],
    ds: Tensor = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Chooses the passes that give the `wanted` gradients of `q`, `k` and `v`, and fill `ds`.

    Both kinds of pass take what is `Known`. Then `by_keys` takes `dq`, `dk`, `dv` and `ds`, each of
    them or None, and `by_queries` takes `dq`.
    """
    q, k, v = x[:3]
    # With room for the accumulators, one pass gives all three gradients, and adds up dq atomically.
    roomy = max(sizes) <= MAX_FUSED_SIZE or q.dtype.bits > 16 or run.chip is None
    fused = roomy and q.dtype.bits == 16 and run.chip is not None and not run.is_deterministic
    sums = run.new(q.shape, hd.float32) if fused and wanted[0] and any(wanted[1:]) else None
    dk, dv = (run.new(t.shape, t.dtype) if wanted[i] else None for i, t in ((1, k), (2, v)))

    deltas, rows = run.new(q.shape[:3], wide(q.dtype)), 4096 // max(sizes)
    grid = _blocks(q.shape[2], rows), q.shape[1], q.shape[0]
    run.launch(kernels.attention_deltas, grid, outputs.out, dout, deltas, sums, (rows, *sizes))
    known = Known(dout, outputs.levels, outputs.rests, deltas)
    passes = [(sums, dk, dv, ds)] if roomy else [(None, dk, None, ds), (None, None, dv, None)]
    for written in passes:
        if any(t is not None for t in written):
            by_keys(known, *written)
    if sums is not None:
        return run.rescale(sums, factor, q.dtype), dk, dv
    dq = run.new(q.shape, q.dtype) if wanted[0] else None
    if dq is not None:
        by_queries(known, dq)
    return dq, dk, dv


def backward(
    run: Launcher,
    x: Inputs,
    options: Options,
    outputs: Outputs,
    dout: Tensor,
    wanted: Sequence[bool],
    score_dtype: hd.DType | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients of `q`, `k` and `v` that are `wanted`, and the scores' if it has a dtype."""
    outline, settings = _outline(run, x, options), _settings(x, options, needs_factor=True)
    (kept, step, warps), sizes = backward_tiling(outline), outline.tile_sizes
    factor = score_factor(x, options)

    def over(t: Tensor, kernel: hd.Kernel, *tiles: int) -> Callable[..., None]:
        grid = _blocks(t.shape[2], kept), t.shape[1], t.shape[0]
        return lambda known, *written: run.launch(
            scheduled(kernel, warps), grid, x, known, *written, TILES=(*tiles, *sizes), **settings
        )

    ds = None
    if score_dtype is not None:
        skips = bool(options.causal) or x.lengths is not None
        ds = run.new((*x.q.shape[:3], x.k.shape[2]), score_dtype, zeros=skips)
    by_keys = over(x.k, kernels.attention_key_gradients, step, kept)
    by_queries = over(x.q, kernels.attention_query_gradients, kept, step)
    return *run_gradients(run, x, sizes, factor, outputs, dout, wanted, by_keys, by_queries, ds), ds
