"""A finished graph, compiled for each target when it first runs there."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _native, _targets
from .._distributed.runs import together
from .._errors import LaunchError
from .._launch import caching
from .._launch.compiled import find_ptxas
from .bundle import Bundle, Unsuited, Value
from .ir.builder import Builder
from .ir.sizes import Guard, evaluate, symbol_index

# A captured CUDA graph may replay a bundle's kernels at any time, so none is dropped.
_bundles: dict[bytes, Bundle] = {}


def compile_stage(ir: str, target: str, stage: str, *, fuse: bool = True) -> bytes:
    """Kernels that any graph has had before come from the disk cache."""
    source, ptxas = caching.encode(ir), find_ptxas(target)
    return _native.compile(source, target, stage, ptxas, fuse=fuse, cache=caching.directory())


def _key(ir: str, target: str, fuse: bool) -> bytes:
    kind = b"bundle" if fuse else b"unfused bundle"
    digest = hashlib.sha256(caching.encode(ir)).digest()
    return b"\0".join([_native.fingerprint(), target.encode(), kind, digest])


def compile_bundle(name: str, ir: str, target: str, reason: str, *, fuse: bool = True) -> bytes:
    compile = functools.partial(compile_stage, ir, target, "bundle", fuse=fuse)
    return caching.fetch(
        _key(ir, target, fuse), f"the graph {name}", target, lambda: reason, compile
    )


class Source(NamedTuple):
    """Where a symbol's value is found: in an argument, or a dimension of one."""

    position: int
    #: "value", "shape" or "strides"; or "shard", for an extent that only the bundle needs.
    field: str
    dim: int

    def read(self, arguments: Sequence[Any]) -> Any:
        if self.field == "shard":
            return 0
        x = arguments[self.position]
        if self.field == "value":
            return x
        return x.shape[self.dim] if self.field == "shape" else _native.Tensor(x).strides[self.dim]


def _sources(builder: Builder) -> dict[int | None, Source]:
    found: dict[int | None, Source] = dict.fromkeys(builder.symbols.shards, Source(0, "shard", 0))
    for position, port in enumerate(builder.arguments):
        found.setdefault(port.symbol, Source(position, "value", 0))
        for dim, extent in enumerate(port.node.shape):
            found.setdefault(symbol_index(extent), Source(position, "shape", dim))
    for position, port in enumerate(builder.arguments):
        for dim, stride in enumerate(port.strides or ()):
            found.setdefault(symbol_index(stride), Source(position, "strides", dim))
    return found


def sources_of(builder: Builder) -> tuple[Source, ...]:
    """For a graph without derived symbols."""
    found = _sources(builder)
    return tuple(found[index] for index in range(len(builder.symbols.values)))


def read_symbols(sources: Sequence[Source], arguments: Sequence[Any]) -> list[int]:
    return [source.read(arguments) for source in sources]


class Program:
    """Runs a builder's graph on flat arguments, one for each that the builder declared.

    Args:
        reason: What HEDDLE_LOG=compile gives as the cause of the first compile.
        fuse: False makes a launch of each op, for tests.
    """

    def __init__(self, builder: Builder, *, reason: str = "first call", fuse: bool = True) -> None:
        self.builder = builder
        self.name = builder.name
        self._reason, self._fuse = reason, fuse
        self._symbols = builder.symbols
        self._loaded: dict[str, list[Bundle]] = {}
        ports = builder.arguments
        self._first = next((i for i, port in enumerate(ports) if not port.node.weak), None)
        self._sources = _sources(builder)
        #: Those of its bundles, once it has run.
        self.results: Sequence[Value] = ()

    def symbols(self, arguments: Sequence[Any]) -> list[int]:
        values: list[int] = []
        for index in range(len(self._symbols.values)):
            if index in self._symbols.derived:
                function, sizes = self._symbols.derived[index]
                values.append(function(*(evaluate(size, values) for size in sizes)))
            else:
                values.append(self._sources[index].read(arguments))
        return values

    def broken_guard(self, symbols: Sequence[int]) -> Guard | None:
        return next((guard for guard in self._symbols.guards if not guard.holds(symbols)), None)

    def accepts(self, arguments: Sequence[Any]) -> bool:
        """Whether the guards hold. If not, the graph must be built again for these sizes."""
        return not self._symbols.guards or self.broken_guard(self.symbols(arguments)) is None

    def _typical(self) -> list[int] | None:
        known = self._symbols
        values = [known.preferred.get(index, value) for index, value in enumerate(known.values)]
        return None if self.broken_guard(values) else values

    def bundle(self, target: str, typical: Sequence[int] | None = None, reason: str = "") -> Bundle:
        ir = self.builder.text(typical)
        key = _key(ir, target, self._fuse)
        if key not in _bundles:
            data = compile_bundle(self.name, ir, target, reason or self._reason, fuse=self._fuse)
            _bundles[key] = Bundle(data)
        return _bundles[key]

    def __call__(self, arguments: Sequence[Any], like: Any = None) -> list[Any]:
        """Returns the results that update no argument, of the kind and on the device of `like`.

        That is by default the first tensor. The caller sees to it that the program `accepts`.
        """
        if like is None and self._first is not None:
            like = arguments[self._first]
        target = _targets.target_for(_targets.HOST if like is None else _native.device_of(like))
        if derived := self._symbols.derived:
            values = self.symbols(arguments)
            arguments = [*arguments, *(values[index] for index in derived)]
        if target not in self._loaded:
            reason = f"the target is {target}" if self._loaded else ""
            with together(self.builder.mesh):
                first = self.bundle(_targets.check_target(target), self._typical(), reason)
            self._loaded[target], self.results = [first], first.results
        for bundle in self._loaded[target]:
            try:
                return bundle.run(arguments, like)
            except Unsuited as error:
                refusal = str(error)
        typical = None if self.builder.mesh else self.symbols(arguments)
        bundle = self.bundle(target, typical, refusal)
        if bundle in self._loaded[target]:
            raise LaunchError(refusal)
        self._loaded[target].append(bundle)
        return bundle.run(arguments, like)
