"""What Dynamo traces in place of launches, `hd.custom_vjp` functions and `hd.ops`.

A user's own code, such as a grid function or a gradient's rules, is traced as any other, so that
all it reads is guarded. Heddle's code is put into the graph whole, as a call of `_invoke`, and is
then run on fake tensors. The launches that it makes on those become operators: see `launches`.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch._guards import active_fake_mode

from .. import ops
from .._arrays.array import Array
from .._custom_vjp import CustomVjp, _is_tracked
from .._graph.trees import instance
from .._launch.dispatch import call_by_name
from .._launch.kernel import Kernel
from ..quantization import Quantized
from . import guards, launches, operators, recipes

Function = TypeVar("Function", bound=Callable[..., Any])

_LITERALS = (torch.Tensor, np.ndarray, bool, int, float, str, torch.dtype, type(None))
_FIELDS = "codes", "scales", "zeros", "channels", "group"

# A graph names other objects by their addresses here. Arrays are not kept alive: Dynamo's guards on
# them fail once they die.
_objects: dict[str, Callable[[], Any]] = {}


def _constant(function: Function) -> Function:
    """Dynamo calls it while tracing, on the real arguments, and keeps the result."""
    torch.compiler.assume_constant_result(function)  # type: ignore[no-untyped-call]
    return function


@_constant
def _remember(x: object) -> str:
    key = hex(id(x))
    _objects[key] = weakref.ref(x) if isinstance(x, Array | Quantized) else lambda: x
    return key


def _pack(x: Any) -> tuple[str, Any]:
    """As what a node of the graph can take."""
    if isinstance(x, _LITERALS):
        return "literal", x
    if type(x) in (tuple, list):
        return type(x).__name__, [_pack(item) for item in x]
    if isinstance(x, dict):
        return "dict", {name: _pack(item) for name, item in x.items()}
    if isinstance(x, tuple) and hasattr(x, "_make"):
        return "named", (_remember(type(x)), [_pack(item) for item in x])
    if isinstance(x, Quantized):
        return "quantized", (_remember(x), [_pack(getattr(x, name)) for name in _FIELDS])
    # Unless asked for its identity, Dynamo takes closures of the same code for the same function.
    id(x)
    return "object", _remember(x)


def _unpack(packed: tuple[str, Any], owners: list[Any]) -> Any:
    kind, content = packed
    if kind == "literal":
        return content
    if kind == "object":
        return _objects[content]()
    if kind == "dict":
        return {name: _unpack(item, owners) for name, item in content.items()}
    if kind in ("tuple", "list"):
        return (tuple if kind == "tuple" else list)(_unpack(item, owners) for item in content)
    original, items = _objects[content[0]](), [_unpack(item, owners) for item in content[1]]
    if kind == "named":
        return original._make(items)
    owners.append(weakref.ref(original))
    return instance(Quantized, zip(_FIELDS, items, strict=True))


def _call_packed(function: str, arguments: tuple[str, Any]) -> Any:
    guards.require({})
    owners: list[Any] = []
    args, kwargs = _unpack(arguments, owners)
    token = recipes.owners.set(owners)
    try:
        return _objects[function]()(*args, **kwargs)
    finally:
        recipes.owners.reset(token)


def _call(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


run_untraced = torch.compiler.disable(_call, reason="Heddle runs this itself")  # type: ignore[no-untyped-call]


def _invoke(function: str, arguments: tuple[str, Any]) -> Any:
    # After a graph break this runs outside any graph, and Dynamo must not look inside then either.
    return run_untraced(_call_packed, (function, arguments), {})


torch.compiler.allow_in_graph(torch.fx.node.has_side_effect(_invoke))  # type: ignore[no-untyped-call]


# The library


def _call_library(function: str | Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Its options are fixed in a graph, but for the seed, which changes at every step."""
    options = {key: x if key == "seed" else launches.fixed(x) for key, x in kwargs.items()}
    callee = getattr(ops, function) if isinstance(function, str) else function
    return callee(*map(launches.fixed, args), **options)


def library(function: str | Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Calls a function of `hd.ops`. One that Dynamo sees only as its stand-in goes by its name."""
    result = _invoke(_remember(_call_library), _pack(((function, *args), kwargs)))
    # In the graph a NumPy array is a tensor.
    return result.numpy() if isinstance([*args, *kwargs.values()][0], np.ndarray) else result


# Launches


Schedule = tuple[tuple[str, Any], ...]


@functools.cache
def _with_options(kernel: Kernel, options: Schedule) -> Kernel:
    return kernel.options(**dict(options)) if options else kernel


class Scheduled:
    """A kernel and options for it. Dynamo can make one of these, but cannot make a kernel."""

    def __init__(self, kernel: Kernel, options: Schedule) -> None:
        self._kernel, self._options = kernel, options

    def options(self, **given: Any) -> Scheduled:
        added = tuple((name, x) for name, x in given.items() if x is not None)
        return Scheduled(self._kernel, self._options + added)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return functools.partial(_launch, self._kernel, self._options, grid)

    # For one that outlives the compiled function.
    def __getattr__(self, name: str) -> Any:
        return getattr(_with_options(self._kernel, self._options), name)


@_constant
def _implied(kernel: Kernel, count: int, keywords: tuple[str, ...]) -> tuple[Any, ...]:
    """The parameters' names, and for each choice of tuning the arguments that are not given."""
    parameters = kernel._dispatcher.parameters
    defaults = {name: x.default for name, x in parameters.items() if x.default is not x.empty}
    choices = launches.choices_of(kernel, count, keywords)
    return tuple(parameters), tuple(tuple((defaults | each).items()) for each in choices)


def _launch(kernel: Kernel, options: Schedule, grid: Any, /, *args: Any, **kwargs: Any) -> None:
    grids = [grid]
    if callable(grid):
        names, implied = _implied(kernel, len(args), tuple(kwargs))
        given = {**dict(zip(names, args, strict=False)), **kwargs}
        grids = [call_by_name(_name(kernel), grid, {**dict(each), **given}) for each in implied]
    _invoke(_remember(_launch_one_of), _pack(((kernel, options, grids, *args), kwargs)))


@_constant
def _name(kernel: Kernel) -> str:
    return kernel._dispatcher.name


def _launch_one_of(
    kernel: Kernel, options: Schedule, grids: Sequence[Any], /, *args: Any, **kwargs: Any
) -> None:
    choices = launches.choices_of(kernel, len(args), list(kwargs)) if len(grids) > 1 else [{}]
    kernel = _with_options(kernel, launches.fixed(options))
    grid = operators.grid_function(choices, grids)
    # A launch on arrays that are all real would otherwise run while it is traced.
    if active_fake_mode() is None:
        kernel[grid](*args, **kwargs)
    else:
        launches.trace(kernel, grid, args, kwargs)


# Users' gradients


class _WithGradient(torch.autograd.Function):
    """Gives a forward rule's results the gradient that its backward rule computes."""

    @staticmethod
    def forward(node: Any, call: Any, inputs: int, outputs: int, *tensors: Any) -> Any:
        node.call, node.others = call, len(tensors) - inputs
        node.save_for_backward(*tensors[inputs + outputs :])
        return tuple(x.clone() for x in tensors[inputs : inputs + outputs])

    @staticmethod
    def backward(node: Any, *cotangents: Any) -> Any:
        gradients = node.call.run_backward(node.saved_tensors, cotangents)
        return None, None, None, *gradients, *[None] * node.others


def custom_vjp(function: CustomVjp[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if function._in_graph is not None:
        return library(function, args, kwargs)
    if not torch.is_grad_enabled() or not _is_tracked((args, kwargs)):
        return function._function(*args, **kwargs)
    call, args, inputs = function._record(args, kwargs)
    with torch.no_grad():
        outputs, saved = call.run_forward(args)
    counts = len(inputs), len(outputs)
    # Dynamo refuses to pass one tensor twice.
    tensors = [x.view_as(x) for x in inputs] + [x.detach() for x in (*outputs, *saved)]
    return call.result.fill(_WithGradient.apply(call, *counts, *tensors))
