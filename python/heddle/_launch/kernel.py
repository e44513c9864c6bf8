"""The `hd.kernel` decorator."""

from __future__ import annotations

import functools
import itertools
import numbers
import sys
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType, MethodType
from typing import Any, NamedTuple, NoReturn, Self, SupportsIndex, overload

from .. import _native, _targets, _tracing
from .._advice import OPTIONS
from .._errors import CompileError, LaunchError, with_article
from .._frameworks import dynamo_options, dynamo_subscript, traced_as
from .compiled import CompiledKernel, TensorSpec, stand_in
from .dispatch import Dispatcher, Schedule, Specialization
from .tuples import map_arguments

Extents = SupportsIndex | Sequence[SupportsIndex]

_current_trace = _tracing.current.get

_REQUIREMENTS = (
    "tensor_cores",
    "vectorized",
    "no_spills",
    "no_bank_conflicts",
    "no_layout_conversions",
)


def _read_requirements(require: Iterable[str], fn: FunctionType) -> tuple[str, ...]:
    names = list(require) if isinstance(require, list | tuple | set | frozenset) else [require]
    for name in names:
        if not isinstance(name, str) or name not in _REQUIREMENTS:
            raise CompileError(
                f"a kernel cannot require {name!r}\nit can require {', '.join(_REQUIREMENTS)}",
                fn.__code__.co_filename,
                fn.__code__.co_firstlineno,
            )
    return tuple(name for name in _REQUIREMENTS if name in names)


def _stand_in(value: object, position: int) -> object:
    """Replaces an `hd.TensorSpec`, also in a list, by a tensor that nothing reads."""
    if not isinstance(value, list):
        return stand_in(value, position)
    # Only their dtype counts, and empty ones overlap nothing.
    return [
        stand_in(TensorSpec(0, x.dtype, packed=x.packed), 0) if isinstance(x, TensorSpec) else x
        for x in value
    ]


class LineCounts(NamedTuple):
    """What the simulator counted on one source line."""

    file: str
    line: int
    instructions: int
    bank_conflicts: int
    sectors: int


class Kernel:
    """A function that runs once for each block of a grid: `kernel[grid](*args)`."""

    #: The function itself.
    __wrapped__: Callable[..., object]

    def __init__(self, fn: Callable[..., object], *, require: Iterable[str] = ()) -> None:
        if not isinstance(fn, FunctionType):
            given = with_article(type(fn).__name__)
            raise CompileError(f"hd.kernel takes a Python function, not {given}")
        functools.update_wrapper(self, fn, updated=())
        self._dispatcher = Dispatcher(fn, _read_requirements(require, fn))
        self._schedule: Schedule = ()

    @traced_as(dynamo_subscript)
    def __getitem__(self, grid: Extents | Callable[..., Extents]) -> Callable[..., None]:
        """Returns the function that launches this grid.

        `grid` is one to three integers, or a function that returns them and that receives the
        kernel's arguments that it names.
        """
        if grid is None:
            raise LaunchError(f"{self._dispatcher.name}: the grid must be one to three integers")
        if (trace := _current_trace()) is not None:
            return functools.partial(trace.launch, self, grid)
        # This costs less than functools.partial, which makes a dict and copies the arguments.
        return MethodType(MethodType(_native.launch, self), grid)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        name = self._dispatcher.name
        raise LaunchError(f"{name} is a kernel, and needs a grid: {name}[grid](...)")

    # Otherwise Python would iterate through `__getitem__`, for ever.
    __iter__ = None

    @traced_as(dynamo_options)
    def options(
        self,
        *,
        warps: int | None = None,
        stages: int | None = None,
        persistent: bool | None = None,
        **unknown: NoReturn,
    ) -> Self:
        """Returns the same kernel under another schedule. What is not given stays as it is.

        Args:
            warps: The warps of a block that compute.
            stages: The slots of a pipelined loop's ring in shared memory.
            persistent: Whether a GPU runs only as many blocks as are resident, each looping over
                the grid.
        """
        for name in unknown:
            meant = name.removeprefix("num_")
            advice = f"use {meant}=" if meant in OPTIONS else f"they are {', '.join(OPTIONS)}"
            raise CompileError(f"{name!r} is not one of a kernel's options\n{advice}")
        if persistent is not None and not isinstance(persistent, bool):
            raise CompileError(f"persistent must be True or False, not {persistent!r}")
        schedule = dict(self._schedule)
        for name, value in {"warps": warps, "stages": stages}.items():
            if value is None:
                continue
            is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
            if not is_integer or not 0 < value < 2**31:
                raise CompileError(f"{name} must be a positive integer, not {value!r}")
            schedule[name] = int(value)
        if persistent is not None:
            schedule["persistent"] = persistent
        return self._rescheduled(tuple(sorted(schedule.items())))

    def _rescheduled(self, schedule: Schedule) -> Self:
        variant = object.__new__(type(self))
        vars(variant).update(vars(self), _schedule=schedule)
        return variant

    def compile(self, /, *args: Any, target: str = "sm_90", **kwargs: Any) -> CompiledKernel:
        """Compiles the code that a launch with these arguments would run. It needs no device.

        A tensor argument may be an `hd.TensorSpec`.
        """
        return CompiledKernel(self._dispatcher.name, self._ir(target, args, kwargs), target)

    def count(
        self,
        grid: Extents | Callable[..., Extents],
        /,
        *args: Any,
        target: str = "sim:sm_90",
        **kwargs: Any,
    ) -> list[LineCounts]:
        """Launches on a simulator, and returns what it counted on each source line.

        The tensors must be on the host. A tuned kernel takes the defaults of its function.
        """
        name = self._dispatcher.name
        if not _targets.check_target(target).startswith("sim:"):
            raise LaunchError(f"{name}: only a sim: target counts, and {target} is none")
        with _targets.target(target):
            call = _native.BoundCall(self, args, kwargs)
            if not call.device().is_host:
                raise LaunchError(f"{name}: the simulator takes no tensors on {call.device().name}")
            return [LineCounts(*line) for line in call.count(grid)]

    def _ir(self, target: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        specialization, facts = self._specialize(target, args, kwargs)
        return specialization.ir(facts, self._schedule)

    def _specialize(
        self, target: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Specialization, list[Any]]:
        _targets.check_target(target, CompileError)
        positions = itertools.count()
        args, kwargs = map_arguments(
            self._dispatcher, args, kwargs, lambda x: _stand_in(x, next(positions))
        )
        values = *args, *kwargs.values()
        return _native.specialize(self, target, values, tuple(kwargs))

    # As with a function, a copy is the kernel itself, and a pickle holds its name.
    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> str | tuple[Any, ...]:
        fn = self._dispatcher.fn
        named: object = sys.modules.get(fn.__module__)
        for part in fn.__qualname__.split("."):
            named = getattr(named, part, None)
        return fn.__qualname__ if named is self else self._recipe(named)

    def _recipe(self, named: object) -> tuple[Any, ...]:
        """How to make this kernel again, given what has its function's name."""
        fn = self._dispatcher.fn
        is_decorated = isinstance(named, Kernel) and named._dispatcher.fn is fn
        return _restore, (named if is_decorated else fn, self._dispatcher.require, self._schedule)

    def __repr__(self) -> str:
        options = "".join(f", {name}={value}" for name, value in self._schedule)
        return f"<kernel {self._dispatcher.name}{options}>"


def _restore(source: Kernel | FunctionType, require: tuple[str, ...], schedule: Schedule) -> Kernel:
    """Pickles name this function, so its name and parameters must stay."""
    fn = source._dispatcher.fn if isinstance(source, Kernel) else source
    return Kernel(fn, require=require)._rescheduled(schedule)


@overload
def kernel(fn: Callable[..., object], *, require: Iterable[str] = ()) -> Kernel: ...
@overload
def kernel(*, require: Iterable[str] = ()) -> Callable[[Callable[..., object]], Kernel]: ...
def kernel(
    fn: Callable[..., object] | None = None, *, require: Iterable[str] = ()
) -> Kernel | Callable[[Callable[..., object]], Kernel]:
    """Makes a kernel of a function. It is compiled when it is first launched.

    Args:
        require: What must hold of its code, or else the compile fails: "tensor_cores",
            "vectorized", "no_spills", "no_bank_conflicts" or "no_layout_conversions".
    """
    return functools.partial(Kernel, require=require) if fn is None else Kernel(fn, require=require)
