"""Runs random graphs under random placements. Each rank compares its parts with PyTorch's."""

import argparse
import random
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch

import heddle as hd
from heddle._distributed import transports
from heddle._distributed.placement import Home, read_splits
from heddle._graph.ir.nodes import Node
from heddle._graph.program import Program

from ..failure import Failure
from .case import Case
from .check import compare
from .eager import Eager
from .generator import generate
from .traced import Traced

#: For each dimension, its parts: an extent, and the axes that cut it.
Layout = list[list[tuple[int, tuple[str, ...]]]]


def _divisors(number: int) -> list[int]:
    return [n for n in range(2, number) if number % n == 0]


def choose_mesh(r: random.Random, ranks: int) -> hd.Mesh:
    outer = r.choice([1, ranks, *_divisors(ranks) * 6])
    return hd.Mesh(a=outer, b=ranks // outer)


def choose_layout(r: random.Random, shape: Sequence[int]) -> Layout:
    layout: Layout = []
    for extent in shape:
        outer = r.choice(_divisors(extent)) if _divisors(extent) and r.random() < 0.25 else None
        layout.append([(outer, ()), (extent // outer, ())] if outer else [(extent, ())])
    for axis in r.sample("ab", 2):
        if layout and r.random() < 0.7:
            parts = r.choice(layout)
            at = r.randrange(len(parts))
            parts[at] = parts[at][0], (*parts[at][1], axis)
    return layout


def _dims(layout: Layout) -> list[Any]:
    return [
        hd.Parts(*((n, axes or None) for n, axes in parts)) if parts[1:] else parts[0][1] or None
        for parts in layout
    ]


def local_part(x: torch.Tensor, layout: Layout, mesh: hd.Mesh) -> torch.Tensor:
    """By `torch.chunk`, as DTensor has it."""
    for dim, parts in enumerate(layout):
        indices = torch.arange(x.shape[dim]).reshape([extent for extent, _ in parts])
        for at, (_, axes) in enumerate(parts):
            for axis in axes:
                chunks, own = indices.chunk(mesh.size(axis), at), mesh.rank(axis)
                indices = chunks[own] if own < len(chunks) else indices.narrow(at, 0, 0)
        x = x.index_select(dim, indices.flatten())
    return x.clone(memory_format=torch.contiguous_format)


class Placed(Traced):
    """Places the arguments, the results, and some of the values between."""

    def __init__(self, target: str, extents: Sequence[int], seed: int, ranks: int) -> None:
        super().__init__(target, extents, [False] * len(extents))
        r = self._random = random.Random(seed)
        self._share = r.choice((0, 0.1, 0.3, 0.6))
        self.builder.mesh = choose_mesh(r, ranks)
        self.layouts: list[Layout | None] = []
        self.result_layouts: list[Layout] = []
        for name, method in self.names.items():
            if hasattr(method, "__self__") and name not in ("argument", "variable"):
                self.names[name] = self._placing(method)

    def _placing(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any) -> Any:
            x, r = method(*args), self._random
            if x is None or r.random() >= self._share:
                return x
            dims = _dims(choose_layout(r, x.shape))
            return self.builder.shard(x, [hd.ANY if r.random() < 0.2 else dim for dim in dims])

        return run

    def _home(self, layouts: list[Any], shape: Sequence[int]) -> Home:
        layouts.append(choose_layout(self._random, shape))
        return Home(self.builder.mesh, read_splits(_dims(layouts[-1]), shape))

    def argument(self, dtype: str, shape: Any, seed: int, layout: str = "dense") -> Node:
        return self.builder.argument(hd.dtype(dtype), shape, home=self._home(self.layouts, shape))

    def scalar(self, dtype: str, number: float) -> Node:
        self.layouts.append(None)
        return super().scalar(dtype, number)

    def result(self, x: Node, layout: str = "dense") -> None:
        self.builder.result(x, home=self._home(self.result_layouts, x.shape))


def trace(case: Case, target: str, ranks: int) -> Placed:
    placed = Placed(target, case.runs[0], case.seed, ranks)
    placed.run(*case.lines)
    return placed


def _run(case: Case, target: str) -> Failure | None:
    machines = Eager(case.runs[0]), Eager(case.runs[0], precise=True)
    for machine in machines:
        machine.run(*case.lines)
    eager, precise = machines
    placed = trace(case, target, transports.world().size)
    mesh = placed.builder.mesh
    arguments = [
        data if layout is None else local_part(data.detach(), layout, mesh)
        for (data, _), layout in zip(eager.arguments, placed.layouts, strict=True)
    ]
    with hd.target(target):
        results = Program(placed.builder)(arguments, torch.empty(0))
    found = [*zip(results, placed.result_layouts, eager.results, precise.results, strict=True)]
    found += [
        (arguments[at], placed.layouts[at], wanted, precise.updates[at])
        for at, wanted in eager.updates.items()
    ]
    for index, (got, layout, *right) in enumerate(found):
        what = f"result {index} on rank {mesh.rank()} of {mesh}"
        if failure := compare(what, got, *right, lambda x, at=layout: local_part(x, at, mesh)):
            return failure
    return None


def check(case: Case, target: str = "cpu") -> Failure | None:
    """Every rank must call it."""
    torch.set_num_threads(1)
    try:
        return _run(case, target)
    except Exception as error:
        return Failure.of(error)


def main() -> int:
    parser = argparse.ArgumentParser(
        "mpirun -n 4 python -m fuzz.graphs.placed", description=__doc__
    )
    parser.add_argument("--start", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--count", type=int, default=100, help="how many seeds (default: 100)")
    parser.add_argument("--target", default="cpu", help="cpu, or a sim: target")
    parser.add_argument("--show", type=int, metavar="RANKS", help="print the first graph, and stop")
    settings = parser.parse_args()
    if settings.show:
        print(trace(generate(settings.start), settings.target, settings.show).builder.text())
        return 0
    failed = 0
    for seed in range(settings.start, settings.start + settings.count):
        if failure := check(generate(seed), settings.target):
            print(f"seed {seed}: {failure.message}", flush=True)
            failed += 1
    print(f"{settings.count} graphs, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
