"""Writes graph IR as text: a method for each op, on immutable nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..._dtypes import DType, float32, int32, int64
from ..._errors import CompileError
from ..._frontend import Trace
from ..._frontend.operations.casts import unboxed
from ..._frontend.operations.ir import quote
from ..._launch.kernel import Kernel
from . import bodies
from .coll import Placing
from .nodes import Node, Region, names, sizes_text, types
from .sizes import Extent, Shape, Size, coordinates


def identity(x: Any) -> Any:
    return x


class Builder(Placing):
    """One graph. Its methods check little: the helpers in `arrays` do, and so does the compiler."""

    # Computing

    def empty(self, dtype: DType, shape: Sequence[Extent]) -> Node:
        node = self._node(dtype, shape)
        return self._define(node, f"graph.empty : {node.type}")

    def index(self, value: Extent, shape: Sequence[Extent] = ()) -> Node:
        """An int64 linear function of `coordinates`. At rank 0 it is a size, and weak."""
        node = self._node(int64, shape, weak=not shape)
        node.differs = frozenset(a for x in self.symbols.shards_in(value).values() for a in x.axes)
        return self._define(node, f"graph.index [{value}] : {node.type}")

    def map(
        self,
        fn: Callable[..., Any],
        *args: Any,
        dtype: DType | None = None,
        shape: Sequence[Extent] = (),
        name: str | None = None,
    ) -> Node:
        """Applies a function of the kernel language to each element, with that language's rules.

        Nodes are broadcast together and with `shape`. A `Size` is a run-time Python int, and any
        other argument is a compile-time value. The result is cast to `dtype`.
        """
        given = [self.index(x) if isinstance(x, Size) else unboxed(x) for x in args]
        inputs = [x for x in given if isinstance(x, Node)]
        shape = self.broadcast_shapes(*(x.shape for x in inputs), tuple(shape))
        kinds = [bodies.Element(x.dtype, x.weak) if isinstance(x, Node) else x for x in given]
        body = bodies.trace_map(fn, kinds, dtype)
        self.traces[id(body)] = body
        inputs = [self.broadcast(x, shape) for x in inputs]
        weak = body.weak and (not shape or body.dtype.kind == "float")
        node = self._node(body.dtype, shape, inputs, weak=weak)
        name = name or getattr(fn, "__name__", "map").strip("_<>")
        region = body.text.replace("\0", self._location())
        text = f"graph.map {quote(name)} ({names(inputs)}) : ({types(inputs)}) -> {node.type}"
        return self._define(node, f"{text} {{\n{region}\n}}")

    def constant(
        self, value: Extent | float, dtype: DType | None, shape: Sequence[Extent] = ()
    ) -> Node:
        """Without a dtype, it promotes as the Python number does."""
        return self.map(identity, value, dtype=dtype, shape=shape, name="constant")

    def reduce(self, kind: str, x: Node, dims: Sequence[int]) -> Node:
        """`kind` is "add", "max" or "min". `x` has 32- or 64-bit floats, or whole bytes of ints."""
        shape = [extent for dim, extent in enumerate(x.shape) if dim not in dims]
        text = f"graph.reduce {_combiner(kind, x)} {x.name} along {sorted(dims)}"
        return self._op(text, [x], x.dtype, shape)

    def contract(self, lhs: Node, rhs: Node, *, tf32: bool = False) -> Node:
        """...xMxK by ...xKxN, of one dtype. It gives float32 for 16-bit floats, int32 for int8."""
        dtype = lhs.dtype
        if dtype.bits < 32:
            dtype = float32 if dtype.kind == "float" else int32
        text = f"graph.contract {lhs.name}, {rhs.name}{_flags(tf32=tf32)}"
        return self._op(text, [lhs, rhs], dtype, (*lhs.shape[:-1], rhs.shape[-1]))

    def gather(self, source: Node, indices: Sequence[Node], *, checked: bool = False) -> Node:
        """`indices` has an int64 node for each dimension. They are broadcast together."""
        shape = self.broadcast_shapes(*(x.shape for x in indices))
        indices = [self.broadcast(x, shape) for x in indices]
        text = f"graph.gather {source.name}[{names(indices)}]{_flags(checked=checked)}"
        return self._op(text, [source, *indices], source.dtype, shape)

    def scatter(
        self,
        kind: str,
        values: Node,
        into: Node,
        indices: Sequence[Node],
        *,
        checked: bool = False,
        ordered: bool | None = None,
    ) -> Node:
        """`kind` is "set", "add", "max" or "min". `values` is broadcast with the indices."""
        shape = self.broadcast_shapes(*(x.shape for x in indices), values.shape)
        values, *indices = (self.broadcast(x, shape) for x in (values, *indices))
        flags = _flags(checked=checked, ordered=self.ordered if ordered is None else ordered)
        text = f"graph.scatter {_combiner(kind, into)} {values.name}, {into.name}[{names(indices)}]"
        return self._op(text + flags, [values, into, *indices], into.dtype, into.shape)

    def call(self, kernel: Kernel, grid: Any, /, *args: Any, **kwargs: Any) -> tuple[Node, ...]:
        """Launches a kernel, and returns the tensors that it writes in the order of its parameters.

        A node, `Packed` or `Aliased` is a tensor. A number, `Size` or weak node of rank 0 is a
        scalar. `grid` has one to three extents.
        """
        from .calls import bind_fields, emit

        return tuple(emit(self, kernel, grid, bind_fields(kernel, args, kwargs)).values())

    def launch(
        self,
        kernel: tuple[str, Trace, str],
        grid: Sequence[Extent],
        operands: Sequence[Node],
        parameters: Sequence[int],
        writes: Sequence[int],
    ) -> list[Node]:
        """The op behind `call`, given a kernel's name, trace and module."""
        name, trace, module = kernel
        self.traces[id(trace)] = trace
        callee = self._modules.setdefault(module, quote(f"{name}.{len(self._modules)}"))
        results = [self._node(operands[i].dtype, operands[i].shape, operands) for i in writes]
        self.check(operands)
        self._statement(
            results,
            f"graph.call @{callee} grid {sizes_text(grid)} ({names(operands)}) parameters "
            f"{list(parameters)} writes {list(writes)}{_flags(speaks=trace.speaks)} : "
            f"({types(operands)}) -> ({types(results)})",
        )
        return results

    # Rearranging

    def view(self, x: Node, indices: Sequence[Extent], shape: Sequence[Extent]) -> Node:
        """Reads `x` at `indices`, which are linear in `coordinates(len(shape))` and stay inside."""
        if tuple(shape) == x.shape and tuple(indices) == coordinates(x.ndim):
            return x
        return self._op(f"graph.view {x.name}{sizes_text(indices)}", [x], x.dtype, shape, x.weak)

    def reshape(self, x: Node, shape: Sequence[Extent]) -> Node:
        if tuple(shape) == x.shape:
            return x
        return self._op(f"graph.reshape {x.name}", [x], x.dtype, shape, x.weak)

    def pad(self, x: Node, low: Sequence[Extent], shape: Sequence[Extent]) -> Node:
        """Places `x` at `low` among zeros, and drops what lies outside `shape`."""
        return self._op(f"graph.pad {x.name} at {sizes_text(low)}", [x], x.dtype, shape)

    def broadcast_shapes(self, *shapes: Shape) -> Shape:
        result: Shape = ()
        for shape in shapes:
            if shape != result and shape:
                result = self._broadcast_pair(result, shape) if result else shape
        return result

    def _broadcast_pair(self, x: Shape, y: Shape) -> Shape:
        symbols, rank = self.symbols, max(len(x), len(y))
        result = []
        for m, n in zip((1,) * (rank - len(x)) + x, (1,) * (rank - len(y)) + y, strict=True):
            if m == 1 or n == 1 or m == n:
                result.append(n if m == 1 else m)
            elif symbols.typical(m) == symbols.typical(n) and symbols.equal(m, n):
                result.append(n if isinstance(n, int) else m)
            elif ones := [k for k in (m, n) if symbols.typical(k) == 1 and symbols.equal(k, 1)]:
                result.append(n if ones[0] == m else m)
            else:
                raise CompileError(
                    f"cannot broadcast shapes {symbols.show(x)} and {symbols.show(y)} together\n"
                    "counted from the last, extents must be equal or 1; x[:, None] adds an axis"
                )
        return tuple(result)

    def broadcast(self, x: Node, shape: Sequence[Extent]) -> Node:
        """Also gives `x` the very extents of `shape`, where its own merely equal them."""
        if x.shape == tuple(shape):
            return x
        symbols, added = self.symbols, len(shape) - x.ndim
        indices: list[Extent] = []
        for m, n, index in zip(
            x.shape, shape[added:], coordinates(len(shape))[added:], strict=False
        ):
            if m == n or (m != 1 and symbols.typical(m) == symbols.typical(n)):
                indices += [index] * symbols.equal(m, n)
            else:
                indices += [0] * symbols.equal(m, 1)
        if added < 0 or len(indices) != x.ndim:
            raise CompileError(
                f"cannot broadcast shape {symbols.show(x.shape)} to {symbols.show(shape)}"
            )
        return self.view(x, indices, shape)

    # Differentiating

    def open_level(self) -> int:
        """Starts a set of variables, and returns its bit of `Node.levels`."""
        level = 1 << self._levels
        self._levels += 1
        self._open |= level
        return level

    def after(self, x: Node) -> Node:
        """`x`, computed and stored by this point."""
        return self._op(f"graph.after {x.name} ()", [x], x.dtype, x.shape)

    def variable(self, x: Node, level: int, region: Region | None = None) -> Node:
        node = self._node(x.dtype, x.shape, [x], weak=x.weak, region=region)
        node.levels |= level
        node.home = x.home
        node.region.lines.append(
            f"{node.name} = graph.variable {x.name} : {node.type} {self._location()}"
        )
        return node

    @contextmanager
    def variables(self, nodes: Sequence[Node]) -> Iterator[list[Node]]:
        """Gives stand-ins for `nodes`. Within the block, `gradient` can differentiate by them."""
        level = self.open_level()
        try:
            yield [self.variable(x, level) for x in nodes]
        finally:
            self._open &= ~level

    @property
    def order(self) -> int:
        """How many more times what is made now may be differentiated."""
        return self._open.bit_count() - self._rules

    @contextmanager
    def in_rule(self) -> Iterator[None]:
        """For the parts of a gradient's rule, which are differentiated once less."""
        self._rules += 1
        try:
            yield
        finally:
            self._rules -= 1

    def depends(self, x: Node) -> bool:
        return bool(x.levels & self._open)

    def varies(self, x: Node) -> bool:
        """Whether some gradient may yet be taken through `x`."""
        return self.depends(x) and self.order > 0

    def gradient(
        self, outputs: Sequence[Node], cotangents: Sequence[Node], variables: Sequence[Node]
    ) -> list[Node]:
        operands = [*outputs, *cotangents, *variables]
        results = [self._node(x.dtype, x.shape, operands, weak=x.weak) for x in variables]
        self._statement(
            results,
            f"graph.gradient ({names(outputs)}) with ({names(cotangents)}) by ({names(variables)})"
            f"{_flags(ordered=self.ordered)} : ({types(operands)}) -> ({types(results)})",
        )
        return results

    def custom(
        self,
        outputs: Sequence[Node],
        inputs: Sequence[Node],
        backward: Callable[..., Sequence[Node | None]],
    ) -> list[Node]:
        """Returns `outputs`, with a gradient of their own.

        `backward` takes a cotangent for each output, and gives one or None for each input. It is
        called at once if an input `varies`, and otherwise never. Outputs must hold wide floats.
        """
        wanted = [i for i, x in enumerate(inputs) if self.varies(x)]
        if not wanted and not any(map(self.varies, outputs)):
            return list(outputs)
        with self._inside() as region, self.in_rule():
            cotangents = [self._node(x.dtype, x.shape) for x in outputs]
            for cotangent in cotangents:
                cotangent.levels = self._open
            given = backward(*cotangents) if wanted else ()
            self._yield([self._like(given[i], inputs[i]) for i in wanted])
        inputs = [inputs[i] for i in wanted]
        self.check(outputs)
        results = [self._node(x.dtype, x.shape, inputs, weak=x.weak) for x in outputs]
        for result, output in zip(results, outputs, strict=True):
            # A gradient of a higher order also flows through what the region uses.
            result.levels |= output.levels if inputs else 0
            result.differs = output.differs
        ports = ", ".join(f"{x.name}: {x.type} {self._location()}" for x in cotangents)
        signature = f"({types([*outputs, *inputs])}) -> ({types(results)})"
        text = f"graph.custom ({names(outputs)}) of ({names(inputs)}) : {signature}"
        self._statement(results, "\n".join([f"{text} {{\n^bb0({ports}):", *region.lines, "}"]))
        return results

    def stop_gradient(self, x: Node) -> Node:
        return self.custom([x], [], tuple)[0]

    def recompute(self, compute: Callable[[], Sequence[Node]]) -> list[Node]:
        """What `compute` returns. A gradient computes its inner values again, and keeps none."""
        with self._inside() as region:
            inner = list(compute())
            self._yield(inner)
            results = [self._node(x.dtype, x.shape, [x], weak=x.weak) for x in inner]
        for result in results:
            result.region = self.region
        text = f"graph.recompute : () -> ({types(results)}) {{"
        self._statement(results, "\n".join([text, *region.lines, "}"]))
        return results

    def _like(self, given: Node | None, x: Node) -> Node:
        if given is None:
            return self.constant(0, x.dtype, x.shape)
        if given.dtype is not x.dtype:
            given = self.map(identity, given, dtype=x.dtype, name="cast")
        return self.broadcast(given, x.shape)


def _combiner(kind: str, x: Node) -> str:
    return f"u{kind}" if kind in ("max", "min") and x.dtype.kind == "uint" else kind


def _flags(**flags: bool) -> str:
    chosen = [name for name, holds in flags.items() if holds]
    return f" {{{', '.join(chosen)}}}" if chosen else ""
