"""Checks Heddle and its peers on one piece of work, and then times them."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass

import torch

from .machine import Contender, Machine
from .measure import Result, WrongResult, interleave


@dataclass
class Peer:
    name: str
    run: Contender
    goal: float | None
    #: False for a yardstick that does other work, such as a copy.
    is_checked: bool = True


@dataclass
class Race:
    work: str
    make_inputs: Callable[[], tuple]
    ours: Contender
    peers: list[Peer]
    #: The reference, in a wider type than the contenders'.
    exact: Contender
    #: The work's arithmetic, or 0 if it is judged by `size`: the bytes that it must move.
    flops: float
    size: float
    tolerance: float = 0.02
    #: Calls that keep the GPU busy for longer than the host need no graph.
    use_graph: bool = True
    #: The data sheet's rate for this work's type, over that for bfloat16.
    speedup: float = 1

    def run(self, machine: Machine) -> list[Result]:
        """A row for each peer. A failure is noted in the rows, so that the other races go on."""
        unit = "GB/s" if not self.flops else "GFLOP/s" if machine.device == "cpu" else "TFLOP/s"
        rows = [Result(self.work, peer.name, peer.goal, unit) for peer in self.peers]
        if machine.lack:
            return [row.skipped(machine.lack) for row in rows]
        try:
            ours, *theirs = self._measure(machine)
        except Exception as error:
            traceback.print_exc()
            for row in rows:
                row.failed, row.note = True, f"failed: {error}".splitlines()[0]
            return rows

        amount = (self.flops or self.size) / (1e12 if unit == "TFLOP/s" else 1e9)
        least = machine.least_seconds(self.flops / self.speedup, self.size)
        for row, seconds in zip(rows, theirs, strict=True):
            row.ours, row.theirs, row.ratio = amount / ours, amount / seconds, seconds / ours
            row.share = least and least / ours
        return rows

    def _measure(self, machine: Machine) -> list[float]:
        torch.manual_seed(0)
        inputs = machine.input_sets(self.make_inputs)
        expected = self.exact(*inputs[0])
        contenders = [Peer("Heddle", self.ours, None), *self.peers]
        for each in contenders:
            if each.is_checked:
                check(each.name, each.run(*inputs[0]), expected, self.tolerance)
        timers = [machine.timer(each.run, inputs, self.use_graph) for each in contenders]
        return interleave(*timers, rounds=machine.rounds)


def check(name: str, actual: object, expected: object, tolerance: float) -> None:
    """Judges each row alone, which finds a wrong tile among many right ones."""
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            check(name, *pair, tolerance)
        return
    if actual.shape != expected.shape:
        raise WrongResult(f"{name}'s result has the shape {tuple(actual.shape)}")
    norms = expected.norm(dim=-1)
    # A row that is nearly zero is judged against a typical one.
    scale = norms.clamp(min=norms.square().mean().sqrt())
    error = ((actual.to(expected.dtype) - expected).norm(dim=-1) / scale).max().item()
    if not error <= tolerance:
        raise WrongResult(f"a row of {name}'s result is off by {error:.2%}")


def backward_of(forward: Contender) -> Contender:
    """Runs `forward` once for each set of inputs, and from then on only its backward pass."""
    graphs = {}

    def gradients(*inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        *qkv, upstream = inputs
        if upstream not in graphs:
            leaves = [x.detach().requires_grad_() for x in qkv]
            graphs[upstream] = forward(*leaves), leaves
        return torch.autograd.grad(*graphs[upstream], upstream, retain_graph=True)

    return gradients
