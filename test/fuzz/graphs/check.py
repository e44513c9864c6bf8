"""Runs one case on one target, and compares it with PyTorch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import heddle as hd
from heddle._graph.program import Program, compile_stage

from ..failure import Failure
from .case import Case, InvalidError, strides_of
from .eager import Eager, Value
from .traced import Traced

#: The elements before and after each argument, which nothing may write.
_GUARD = 32


class Trial(NamedTuple):
    target: str
    fuse: bool = True
    only_compiles: bool = False

    def __str__(self) -> str:
        return f"{self.target} {'fused' if self.fuse else 'unfused'}"


def _place(data: Any, layout: str) -> tuple[Any, Any]:
    """Memory that is NaN or a stray number, and a copy of `data` in the midst of it."""
    if layout == "scalar":
        return None, data
    strides = strides_of(tuple(data.shape), layout)
    span = sum(n * stride for n, stride in zip(data.shape, strides, strict=True))
    stray = torch.nan if data.is_floating_point() else 99
    memory = torch.full((span + 2 * _GUARD,), stray).to(data.dtype)
    placed = memory.as_strided(data.shape, strides, _GUARD + (layout == "unaligned"))
    rows = slice(1) if layout == "broadcast" and data.ndim else ...
    placed[rows] = data.detach()[rows]
    return memory, placed


def compare(
    what: str,
    got: torch.Tensor,
    wanted: Value,
    precise: Value,
    part: Callable[[torch.Tensor], torch.Tensor] = torch.clone,
) -> Failure | None:
    """`got` is that `part` of the value."""
    if (got.dtype, got.shape) != (wanted.data.dtype, part(wanted.data).shape):
        return Failure("wrong type", f"{what} is {got.dtype} of {got.shape}")
    got, right, allowed = got.double(), wanted.data.detach().double(), 0.0
    if wanted.tolerance and right.numel():
        rounding = (right - precise.data.detach()).abs().max().item()
        allowed = wanted.tolerance * max(right.abs().max().item(), 1) + 16 * rounding
    right = part(right)
    wrong = ~((got - right).abs() <= allowed)
    if not wrong.any():
        return None
    at = tuple(wrong.nonzero()[0].tolist())
    return Failure(
        "wrong value",
        f"{what} at {list(at)} is {got[at]:g}, not {right[at]:g}; "
        f"{wrong.sum()} of {wrong.numel()} are wrong",
    )


def trace(case: Case, target: str) -> Traced:
    traced = Traced(target, case.runs[0], case.symbolic)
    traced.run(*case.lines)
    return traced


def _run(case: Case, program: Program, eager: Eager, precise: Eager, run: int) -> Failure | None:
    extents = case.runs[run]
    symbols = [n for n, free in zip(extents, case.symbolic, strict=True) if free]
    # Strides that are symbols change from run to run.
    other = {"loose": ("loose", "transposed", "stepped")[run]}
    arguments = [(data, other.get(layout, layout)) for data, layout in eager.arguments]
    placed = [_place(*argument) for argument in arguments]
    results = program([*symbols, *(tensor for _, tensor in placed)], torch.empty(0))
    for index, (got, *right) in enumerate(
        zip(results, eager.results, precise.results, strict=True)
    ):
        if failure := compare(f"at {extents}, result {index}", got, *right):
            return failure
    for index, ((memory, got), (data, layout)) in enumerate(zip(placed, arguments, strict=True)):
        what = f"at {extents}, argument {index}"
        update = eager.updates.get(index)
        if update and (failure := compare(what, got, update, precise.updates[index])):
            return failure
        if update or layout == "donated":
            data = got
        if layout != "scalar" and not torch.equal(
            memory.view(torch.uint8), _place(data, layout)[0].view(torch.uint8)
        ):
            return Failure("stray write", f"{what} or the memory around it has changed")
    return None


def check(case: Case, trial: Trial) -> Failure | InvalidError | None:
    torch.set_num_threads(1)
    machines = [(Eager(run), Eager(run, precise=True)) for run in case.runs]
    try:
        for pair in machines:
            for machine in pair:
                machine.run(*case.lines)
    except InvalidError as error:
        return error
    try:
        if trial.only_compiles:
            compile_stage(trace(case, trial.target).builder.text(), trial.target, "bundle")
            return None
        with hd.target(trial.target):
            program = Program(trace(case, trial.target).builder, fuse=trial.fuse)
            for run, pair in enumerate(machines):
                if failure := _run(case, program, *pair, run):
                    return failure
    except Exception as error:
        return Failure.of(error)
    return None
