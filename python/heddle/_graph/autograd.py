"""Lets PyTorch differentiate through a graph."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .._custom_vjp import CustomVjp
from .._distributed.runs import home_in_bundle
from .._errors import LaunchError
from .._frameworks import is_torch
from .bundle import Value
from .ir.builder import Builder
from .program import Program
from .recording import Recording

Run = Callable[[Sequence[Any], Any], list[Any]]


def _named(name: str, function: Run) -> CustomVjp[..., Any]:
    """Of the arguments, and a function that hides from PyTorch the array that results are like."""

    def run(arguments: Sequence[Any], like: Callable[[], Any]) -> list[Any]:
        return function(arguments, like())

    run.__name__ = name
    return CustomVjp(run, nondiff_argnums=(1,))


def _copy(x: Any) -> Any:
    x = x if is_torch(x) else sys.modules["torch"].from_dlpack(x)
    return x.new_empty_strided(x.shape, x.stride()).copy_(x)


def _place_cotangents(b: Builder, results: Sequence[Value]) -> None:
    """They are its last arguments, and come as the compiler has placed the results."""
    for at, value in enumerate(results, len(b.arguments) - len(results)):
        b.arguments[at] = b.arguments[at]._replace(home=home_in_bundle(value, b.mesh))


def differentiable(recording: Recording, forward: Program) -> Run:
    """Only the arguments are kept for the backward graph, which computes the rest again."""
    assert recording.backward is not None
    homes = [*recording.stated, *(port.home for port in forward.builder.arguments)]
    if any(home and home.stage for home in homes):
        raise LaunchError(
            f"PyTorch cannot differentiate {forward.name}, since each rank runs only its stage\n"
            "take the gradient inside the graph, and call it under torch.no_grad()"
        )
    backward = Program(recording.backward, reason="PyTorch asked for its gradient")
    function, updated = _named(forward.name, forward), recording.updated

    def run_forward(arguments: Sequence[Any], like: Callable[[], Any]) -> Any:
        kept = [_copy(x) if at in updated else x for at, x in enumerate(arguments)]
        return forward(arguments, like()), kept

    def run_backward(_: object, arguments: Sequence[Any], cotangents: Sequence[Any]) -> Any:
        if recording.is_placed:
            _place_cotangents(backward.builder, [forward.results[at] for at in recording.varying])
        given = [cotangents[at].contiguous() for at in recording.varying]
        given = [x.clone() if x.data_ptr() % 16 else x for x in given]
        like = next((x for x in given if x.device.type != "cpu"), given[0])
        found = dict(zip(recording.variables, backward([*arguments, *given], like), strict=True))
        return ([found.get(at) for at in range(len(arguments))],)

    def run(arguments: Sequence[Any], like: Any) -> list[Any]:
        results: list[Any] = function(arguments, lambda: like)
        for at, values in zip(updated, results[len(results) - len(updated) :], strict=True):
            x = arguments[at]
            (x if is_torch(x) else sys.modules["torch"].from_dlpack(x)).copy_(values)
        return results

    function.defvjp(run_forward, run_backward)
    return run


def without_gradient(name: str, plain: Run) -> Run:
    """Results that depend on a tracked tensor must not pass for constants."""

    def refuse(*_: object) -> NoReturn:
        raise LaunchError(f"{name} is compiled without a gradient; call the @hd.graph function")

    function = _named(name, plain)
    function.defvjp(lambda arguments, like: (plain(arguments, like()), None), refuse)
    return lambda arguments, like: (
        function(arguments, lambda: like) if is_torch(like) else plain(arguments, like)
    )
