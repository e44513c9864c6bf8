"""Attention in a graph, as calls of the library's kernels."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from ... import _language as hd
from ..._dtypes import DType, int64
from ..._errors import CompileError, LaunchError
from ..._launch.kernel import Kernel
from ...ops._attention import launches
from ...ops._attention.arguments import Inputs, Options, Outputs
from ...ops._attention.arrays import check_head_size, check_inputs
from ...ops._chips import chip_of
from ...ops._tiles import wide
from .. import arrays
from ..ir.builder import Builder
from ..ir.calls import bind_fields, emit
from ..ir.nodes import Node
from ..ir.sizes import Extent, Shape, coordinates, exact_div


@dataclasses.dataclass(eq=False)
class _Slot:
    """Holds a tensor's latest value, so that launches can write it."""

    name: str
    dtype: DType
    shape: Shape
    # None until it is written.
    node: Node | None
    # What it is a folded view of, which a write changes too.
    whole: _Slot | None = None

    def __str__(self) -> str:
        shape = self.node.builder.symbols.show(self.shape) if self.node else self.shape
        return f"'{self.name}' of shape {shape}"


def _slot(node: Node | None, name: str = "") -> Any:
    return node and _Slot(name, node.dtype, node.shape, node)


def _times(x: Any, factor: float) -> Any:
    return x * factor


class _Launcher:
    def __init__(self, builder: Builder) -> None:
        self._b = builder
        self.chip = chip_of(builder.target)
        self.is_deterministic = builder.ordered

    def expect(self, extent: Extent, least: int = 0) -> int:
        return extent if isinstance(extent, int) else max(self._b.symbols.typical(extent), least)

    def new(self, shape: Sequence[Extent], dtype: DType, *, zeros: bool = False) -> _Slot:
        return _Slot("", dtype, tuple(shape), self._b.constant(0, dtype, shape) if zeros else None)

    def read(self, x: _Slot) -> Node:
        return x.node or self._b.empty(x.dtype, x.shape)

    def nodes(self, slots: Sequence[_Slot | None]) -> list[Any]:
        return [x and self.read(x) for x in slots]

    def fold(self, x: _Slot, key_heads: Extent) -> _Slot:
        group = exact_div(x.shape[1], key_heads)
        group = x.shape[1] // key_heads if group is None else group
        shape = x.shape[0], key_heads, group, *x.shape[3:]
        batch, head, member, *rest = coordinates(len(shape))
        node = x.node and self._b.view(x.node, (batch, head * group + member, 0, *rest), shape)
        return _Slot(x.name, x.dtype, shape, node, x)

    def rescale(self, x: _Slot, factor: float, dtype: DType) -> Any:
        return _slot(self._b.map(_times, self.read(x), factor, dtype=dtype, name="scale"))

    def launch(self, kernel: Kernel, grid: Any, /, *args: Any, **keywords: Any) -> None:
        given = bind_fields(kernel, args, keywords)
        values = {name: self.read(x) if isinstance(x, _Slot) else x for name, x in given.items()}
        for name, node in emit(self._b, kernel, grid, values).items():
            slot = given[name]
            slot.node = node
            if slot.whole:
                slot.whole.node = self._b.reshape(node, slot.whole.shape)


def _strong(x: Node) -> Node:
    """A kernel takes it as a tensor, and not as a number."""
    return dataclasses.replace(x, weak=False) if x.weak else x


class Attention:
    """One use of attention, on nodes. Its arguments are those of `hd.ops.attention`.

    If `is_checked`, they are a rank's parts of inputs that suit each other.
    """

    def __init__(self, given: Inputs, options: Options, *, is_checked: bool = False) -> None:
        self._b: Builder = given.q.builder
        self._run = _Launcher(self._b)
        self._given = given
        if isinstance(options.seed, Node):
            if options.seed.shape or options.seed.dtype.kind not in ("int", "uint"):
                raise CompileError(f"'seed' must be one integer, not {options.seed}")
            seed = dataclasses.replace(arrays.cast(options.seed, int64), weak=True)
            options = options._replace(seed=seed)
        self._options = options
        try:
            slots = Inputs(*map(_slot, given, given._fields))
            if not is_checked:
                self._check(slots)
            self._inputs = self._read(slots)
        except LaunchError as error:
            raise CompileError(str(error)) from None

    def _check(self, x: Inputs) -> None:
        for t in filter(None, (x.q, x.k, x.v, x.bias)):
            if t.dtype.kind != "float" or t.dtype.is_narrow:
                raise LaunchError(f"'{t.name}' must hold floats of 16 bits or more, not {t.dtype}")
        if x.lengths and x.lengths.dtype.kind not in ("int", "uint"):
            raise LaunchError(f"'lengths' must hold integers, not {x.lengths.dtype}")
        check_inputs(x, self._b.symbols.equal)

    def _read(self, x: Inputs) -> Inputs:
        """Gives the inputs the very same extents wherever theirs are equal."""
        b = self._b
        size, value_size = (b.symbols.fix(t.shape[3]) for t in (x.q, x.v))
        check_head_size(x.q, size)
        check_head_size(x.v, value_size)
        queries, keys = x.q.shape[:3], (x.q.shape[0], *x.k.shape[1:3])
        scores = *queries, keys[2]
        factors = (*queries, size), (*keys, size), (*keys, value_size)
        shapes = *factors, keys[:1], scores, scores, (*queries, 2)

        def conform(t: _Slot, shape: Shape) -> Any:
            try:
                return _slot(_strong(b.broadcast(self._run.read(t), shape)), t.name)
            except CompileError:
                raise LaunchError(f"{t} does not broadcast to {b.symbols.show(shape)}") from None

        return Inputs(*(t and conform(t, shape) for t, shape in zip(x, shapes, strict=True)))

    def result(self) -> Node:
        """The output, with its gradient."""
        b, given = self._b, self._given
        sources = [t for t in (*given[:3], given.bias) if t]
        wanted = [*map(b.varies, sources), False][:4]
        outputs = self.forward(levels=any(wanted), rests=any(wanted))
        return b.custom([outputs.out], sources, lambda g: self.backward(outputs, g, wanted))[0]

    def forward(self, *, levels: bool, rests: bool = False) -> Outputs:
        outputs = launches.forward(
            self._run, self._inputs, self._options, levels=levels, rests=rests
        )
        return Outputs(*self._run.nodes(outputs))

    def backward(self, outputs: Outputs, dout: Node, wanted: Sequence[bool]) -> list[Node | None]:
        """The gradients of `q`, `k`, `v` and `bias` that are `wanted`."""
        b, x, bias = self._b, self._inputs, self._given.bias
        shape = *x.q.shape[:3], x.v.shape[3]
        out, dout = (_slot(_strong(b.broadcast(t, shape))) for t in (outputs.out, dout))
        rows = (t and _slot(b.broadcast(t, shape[:3])) for t in outputs[1:])
        dtype, summed = None, []
        if wanted[3]:
            padded = (1,) * (4 - bias.ndim) + bias.shape
            # Summing over a symbolic extent is right even where it is 1, so that needs no guard.
            summed = [
                dim
                for dim, (given, full) in enumerate(zip(padded, x.bias.shape, strict=True))
                if given != full and (given == 1 or not b.symbols.equal(given, full))
            ]
            dtype = wide(x.q.dtype) if summed else bias.dtype
        gradients = launches.backward(
            self._run, x, self._options, Outputs(out, *rows), dout, wanted[:3], dtype
        )
        *results, ds = self._run.nodes(gradients)
        if ds and summed:
            ds = b.reduce("add", ds, summed)
        return [*results, ds and arrays.cast(b.reshape(ds, bias.shape), bias.dtype)]

    def log_sums(self, levels: Node) -> Node:
        """The natural logarithm of each query's sum of exponentials, or 0 if it sees no key."""
        return self._b.map(_log_sum, levels, self._level_scale())

    def levels(self, log_sums: Node) -> Node:
        return self._b.map(_times, log_sums, 1 / self._level_scale(), name="level")

    def _level_scale(self) -> float:
        if self._inputs.bias:
            return 1.0
        return launches.level_scale(self._inputs, self._options) * math.log(2)


def _log_sum(level: Any, scale: float) -> Any:
    return hd.where(level == -math.inf, 0, level * scale)
