"""Makes one of the `operators` of a launch on traced tensors."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import torch
from torch._C._dynamo.guards import compute_overlapping_tensors
from torch._dynamo.exc import unimplemented
from torch.fx.experimental.symbolic_shapes import guard_scalar, statically_known_true, sym_eq

from .. import _dtypes, _targets
from .._errors import CompileError, LaunchError, with_article
from .._frameworks import leaves
from .._frontend import Argument, ConstArg, ListArg, PackedArg, ScalarArg, TensorArg, TupleArg
from .._frontend.operations.casts import unboxed
from .._graph.ir.bodies import is_current, trace_kernel
from .._graph.ir.calls import bind
from .._graph.tracing.packed import Packing, TracedPacked
from .._launch.dispatch import call_by_name
from .._launch.kernel import Kernel
from .._launch.tuples import flatten, holds_only_tensors, map_arguments
from .._tuning import TunedKernel
from . import guards, operators, recipes
from .recipes import Recipe, Slot

Tensor = torch.Tensor

_SYMBOLIC = {torch.SymBool: bool, torch.SymInt: int, torch.SymFloat: float}
_is_functional = ContextVar("heddle.functional", default=False)


@contextlib.contextmanager
def functional() -> Iterator[None]:
    """Launches that are traced inside the block become `heddle::launched` where they can."""
    token = _is_functional.set(True)
    try:
        yield
    finally:
        _is_functional.reset(token)


def choices_of(kernel: Kernel, count: int, keywords: Sequence[str]) -> list[dict[str, Any]]:
    """The constants that tuning may give a launch with such arguments, the default first."""
    if not isinstance(kernel, TunedKernel):
        return [{}]
    menu, parameters = (
        kernel._menu((None,) * count, dict.fromkeys(keywords)),
        kernel._dispatcher.parameters,
    )
    chosen = [x.constants for x in (menu.default, *menu.variants(has_options=True))]
    defaults = {name: parameters[name].default for each in chosen for name in each}
    complete = [defaults | each for each in chosen]
    return list({tuple(map(id, each.values())): each for each in complete}.values())


def fixed(x: Any) -> Any:
    """With each symbolic number in it replaced by its value, which is then guarded."""
    if isinstance(x, tuple):
        return getattr(x, "_make", tuple)(map(fixed, x))
    return guard_scalar(x) if type(x) in _SYMBOLIC else x


def _describe(kernel: Kernel, name: str, x: Any) -> Argument:
    if isinstance(x, ConstArg | TupleArg):
        return x
    if (kind := _SYMBOLIC.get(type(x), type(x))) in (bool, int, float):
        return ScalarArg(kind)
    if isinstance(x, list):
        return ListArg(_dtypes.dtype(x[0].dtype) if x else _dtypes.float32)
    if packing := Packing.of(x):
        return TracedPacked(x._carriers, packing).kind
    if not hasattr(x, "__dlpack__"):
        raise LaunchError(
            f"{kernel._dispatcher.name}: argument '{name}' is {with_article(type(x).__name__)}, "
            "not a tensor, int, float or bool; for a compile-time value, annotate it with hd.Const"
        )
    if x.dtype is torch.float4_e2m1fn_x2:
        axis = max((dim for dim in range(x.ndim) if x.stride(dim) == 1), default=x.ndim - 1)
        return PackedArg(_dtypes.float4_e2m1fn, x.ndim, axis, (), True)
    return TensorArg(_dtypes.dtype(x.dtype), len(x.shape))


def _written(kernel: Kernel, calls: Sequence[Mapping[str, Any]]) -> set[str]:
    """The parameters that any of the calls writes. Tuning drops those that do not compile."""
    fn, traces, errors = kernel._dispatcher.fn, [], []
    for values in calls:
        arguments = {name: _describe(kernel, name, x) for name, x in values.items()}
        try:
            traces.append(trace_kernel(fn, arguments))
        except CompileError as error:
            errors.append(error)
    if not traces:
        raise errors[0]
    is_library = fn.__module__.startswith("heddle.")
    guards.require({} if is_library else {id(x): functools.partial(is_current, x) for x in traces})
    return {name for trace in traces for name in trace.written}


def _extents(kernel: Kernel, grid: Any, values: dict[str, Any]) -> list[Any]:
    name = kernel._dispatcher.name
    grid = call_by_name(name, grid, values) if callable(grid) else grid
    extents = [*map(unboxed, grid if isinstance(grid, tuple | list) else [grid])]
    if not 1 <= len(extents) <= 3 or any(type(n) not in (int, torch.SymInt) for n in extents):
        raise LaunchError(f"{name}: the grid must be one to three integers, not {grid!r}")
    return [*extents, 1, 1][:3]


def _shares_storage(x: Tensor, y: Tensor) -> bool:
    return bool(x.untyped_storage()._cdata == y.untyped_storage()._cdata)


def _is_same(x: Tensor, y: Tensor) -> bool:
    layouts = ((t.shape, t.stride(), t.storage_offset()) for t in (x, y))
    alike = (x.dtype, x.ndim) == (y.dtype, y.ndim) and _shares_storage(x, y)
    return x is y or (alike and statically_known_true(sym_eq(*layouts)))


def _base(x: Tensor) -> Tensor:
    base = getattr(x, "_inference_mode_base", None) if x._base is None else x._base
    return x if base is None else base


def _may_overlap(x: Tensor, others: Sequence[Tensor]) -> bool:
    """With itself, or with another."""
    sharing = [other for other in others if other is not x and _shares_storage(x, other)]
    repeats = any(step == 0 and n > 1 for n, step in zip(x.shape, x.stride(), strict=True))
    return repeats or any(compute_overlapping_tensors([x, other]) for other in sharing)


def _position(tensors: list[Tensor], x: Tensor) -> int | None:
    return next((i for i, other in enumerate(tensors) if _is_same(x, other)), None)


class _Operands:
    """Sorts a launch's arguments into the lists that the operators take."""

    def __init__(self, written: Sequence[Tensor], numbers: list[Any]) -> None:
        self.written: list[Tensor] = []
        self.read: list[Tensor] = []
        self.numbers = numbers
        for x in written:
            self.written += [x] * (_position(self.written, x) is None)

    def slot(self, x: Any) -> Any:
        if isinstance(x, list):
            return [*map(self.slot, x)]
        if isinstance(x, torch.SymInt):
            self.numbers.append(x)
            return Slot("numbers", len(self.numbers) - 1)
        if isinstance(x, torch.SymFloat):
            self.read.append(torch.ones((), dtype=torch.float64, device="cpu").mul(x))
            return Slot("float", len(self.read) - 1)
        if not isinstance(x, Tensor):
            return x
        if (position := _position(self.written, x)) is not None:
            return Slot("written", position)
        self.read.append(x)
        return Slot("read", len(self.read) - 1)


def _normalize(x: Any) -> Any:
    return fixed(x) if isinstance(x, torch.SymBool) else unboxed(x)


def _may_be_list(x: Any) -> bool:
    return holds_only_tensors(x) and len({t.dtype for t in x}) == 1


def trace(kernel: Kernel, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Adds a launch to the graph that is being traced."""
    dispatcher = kernel._dispatcher
    args, kwargs = map_arguments(dispatcher, args, kwargs, _normalize, fixed)
    choices = choices_of(kernel, len(args), list(kwargs))
    bound = [bind(kernel, args, kwargs | choice) for choice in choices]
    grids = [n for values in bound for n in _extents(kernel, grid, values)]
    calls = [flatten(dispatcher, values) for values in bound]

    try:
        names = _written(kernel, calls)
    except CompileError:
        # As in an eager launch, a named tuple of tensors also serves as a list.
        if lists := {k: list(x) for k, x in bound[0].items() if _may_be_list(x)}:
            positional = map(lists.get, dispatcher.parameters, args)
            keywords = {name: lists.get(name, x) for name, x in kwargs.items()}
            with contextlib.suppress(CompileError):
                return trace(kernel, grid, [*positional], keywords)
        raise
    written = leaves(x for name, x in calls[0].items() if name in names)
    everything = [x for x in leaves(calls[0].values()) if isinstance(x, Tensor)]
    if not everything or not all(isinstance(x, Tensor) for x in written):
        unimplemented(
            gb_type="Heddle launch on other arrays",
            context=kernel._dispatcher.name,
            explanation="The launch has no PyTorch tensor, or writes an array that is not one.",
            hints=["Pass the array as torch.from_dlpack(array), made outside the function."],
        )
    is_functional = _is_functional.get() and not (
        any(isinstance(x, list) for x in calls[0].values())
        or any(_may_overlap(x, [t for t in everything if not _is_same(x, t)]) for x in written)
    )
    if not is_functional:
        written = _with_siblings(kernel, written, everything)
    # Autograd does not differentiate a launch.
    with torch.no_grad():
        operands = _Operands(written, grids)
        slots = map_arguments(dispatcher, args, kwargs, operands.slot, operands.slot)
        key = recipes.register(Recipe(kernel, *slots, choices, _targets.chosen.get(None)))
        given = operands.read, operands.numbers
        if not written:
            operators.observe(key, *given)
        elif is_functional:
            results = operators.launched(key, operands.written, *given)
            for x, result in zip(operands.written, results, strict=True):
                x.copy_(result)
        else:
            operators.launch(key, operands.written, *given)


def _with_siblings(kernel: Kernel, written: list[Tensor], everything: list[Tensor]) -> list[Tensor]:
    """PyTorch may run an operator on copies of what it writes, and keeps views of one base together
    only among those. So the views that see a write count as written too."""
    for x in written:
        for y in written:
            if _base(x) is not _base(y) and _shares_storage(x, y) and not _is_same(x, y):
                raise LaunchError(
                    f"{kernel._dispatcher.name} writes two views of one tensor, of which one is "
                    "detached; PyTorch cannot trace that, so detach before taking both views"
                )
    bases = {id(_base(x)) for x in written}
    return [*written, *(x for x in everything if id(_base(x)) in bases)]
