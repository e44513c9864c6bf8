"""`hd.autotune`: picks a kernel's constants and options by timing them."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

from .. import _native, _targets, _tracing
from .._determinism import is_deterministic
from .._errors import CompileError, LaunchError
from .._frameworks import divert, dynamo_subscript, traced_as
from .._launch import caching
from .._launch.compiled import CompiledKernel
from .._launch.dispatch import Schedule, call_by_name
from .._launch.kernel import Extents, Kernel
from . import ranks
from .search import search
from .space import Config, Space, Variant, configure, read_space, refuse, show

if TYPE_CHECKING:
    from .._native import BoundCall

Key = str | Sequence[str] | Callable[..., object] | None

_FORMAT = b"heddle-tuning 1"
_MAX_CHOICES = 4096

# Two searches at once would spoil each other's times.
_searching = threading.RLock()


def _forget_the_search_in_progress() -> None:
    global _searching
    _searching = threading.RLock()


os.register_at_fork(after_in_child=_forget_the_search_in_progress)


class _Menu:
    """The variants that are left when the caller has fixed some constants or options."""

    def __init__(self, kernel: Kernel, configs: list[Config], fixed: set[str]) -> None:
        self._kernel = kernel
        parameters = kernel._dispatcher.parameters
        self._configs = [{n: v for n, v in each.items() if n not in fixed} for each in configs]
        # A constant without a default takes its first value.
        self._required: Config = {}
        for config in self._configs:
            for name, value in configure(kernel, config).constants.items():
                if parameters[name].default is parameters[name].empty:
                    self._required.setdefault(name, value)
        self.default = configure(kernel, self._required)
        #: By situation: the variant, and the constants whose addresses are in the situation.
        self.choices: dict[object, tuple[Variant, object]] = {}

    def variants(self, has_options: bool) -> list[Variant]:
        constants = self._kernel._dispatcher.constants
        distinct: dict[object, Config] = {}
        for each in self._configs:
            config = self._required | {
                n: v for n, v in each.items() if has_options or n in constants
            }
            names = sorted(config)
            distinct.setdefault(tuple((name, repr(config[name])) for name in names), config)
        return [configure(self._kernel, config) for config in distinct.values()]


class TunedKernel(Kernel):
    """A kernel whose launches run the fastest of several configurations."""

    def __init__(self, kernel: Kernel, space: Space, key: Key) -> None:
        if isinstance(kernel, TunedKernel):
            raise refuse(kernel, "this kernel is tuned already\nput both spaces in one")
        vars(self).update(vars(kernel))
        self._plain = kernel
        self._configs = read_space(kernel, space)
        self._menus: dict[object, _Menu] = {}
        self._key = key
        self._key_function = key if callable(key) else None
        self._key_parameters: list[int] | None = None
        if key is not None and not callable(key):
            names = list(self._dispatcher.parameters)
            chosen = list(key) if isinstance(key, list | tuple) else [key]
            for name in chosen:
                if name not in names:
                    message = f"the key names {name!r}, but the parameters are {', '.join(names)}"
                    raise refuse(kernel, message)
            self._key_parameters = [names.index(str(name)) for name in chosen]
        self._latest: Variant | None = None

    @property
    def config(self) -> Config | None:
        """The constants and options that tuning gave the latest launch; None before the first."""
        return None if self._latest is None else dict(self._latest.config)

    @traced_as(dynamo_subscript)
    def __getitem__(self, grid: Extents | Callable[..., Extents]) -> Callable[..., None]:
        return functools.partial(self._launch, grid)

    def _rescheduled(self, schedule: Schedule) -> Self:
        """These options are fixed, and the rest are still tuned."""
        variant = super()._rescheduled(schedule)
        variant._plain = self._plain._rescheduled(schedule)
        variant._menus = {}
        return variant

    def _recipe(self, named: object) -> tuple[Any, ...]:
        # A decorator's space and key may hold lambdas, which have no name of their own.
        if isinstance(named, TunedKernel) and named._configs is self._configs:
            return named._rescheduled, (self._schedule,)
        return TunedKernel, (self._plain, self._configs, self._key)

    def compile(self, /, *args: Any, target: str = "sm_90", **kwargs: Any) -> CompiledKernel:
        """Compiles the defaults, as timing needs a device. Pass constants to see others."""
        _, kernel, constants = self._menu(args, kwargs).default
        return kernel.compile(*args, target=target, **kwargs, **constants)

    def _menu(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Menu:
        form = (len(args), *kwargs)
        if form not in self._menus:
            constants = self._dispatcher.constants
            fixed = constants & {*list(self._dispatcher.parameters)[: len(args)], *kwargs}
            options = {name for name, _ in self._schedule} - constants
            self._menus[form] = _Menu(self._plain, self._configs, options | fixed)
        return self._menus[form]

    def _launch(self, grid: object, /, *args: Any, **kwargs: Any) -> Any:
        menu = self._menu(args, kwargs)
        variant = menu.default
        if (trace := _tracing.current.get()) is not None:
            # There is nothing to time yet, and fusion will change the kernel.
            self._latest = variant
            return trace.launch(variant.kernel, grid, *args, **kwargs, **variant.constants)
        if not is_deterministic():
            keywords = kwargs | variant.constants
            try:
                situation = _native.situation(variant.kernel, args, keywords, self._key_parameters)
            except LaunchError:
                if (result := divert(self, grid, args, kwargs)) is NotImplemented:
                    raise
                return result
            if self._key_function is not None:
                values = _native.BoundCall(variant.kernel, args, keywords).values()
                key = call_by_name(self._dispatcher.name, self._key_function, values, "key")
                situation = situation[0], caching.encode(repr(key))
            known = menu.choices.get(situation)
            variant = known[0] if known else self._choose(menu, situation, grid, args, kwargs)
        self._latest = variant
        return _native.launch(variant.kernel, grid, *args, **kwargs, **variant.constants)

    def _choose(
        self,
        menu: _Menu,
        situation: tuple[bytes, bytes],
        grid: object,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Variant:
        def bind(variant: Variant) -> BoundCall:
            return _native.BoundCall(variant.kernel, args, kwargs | variant.constants)

        call = bind(menu.default)
        with _searching:
            if known := menu.choices.get(situation):
                return known[0]
            variant, is_final = self._decide(menu, call, bind, grid, situation[1])
        if is_final:
            if len(menu.choices) >= _MAX_CHOICES:
                menu.choices.clear()
            menu.choices[situation] = variant, call.describe()
        return variant

    def _decide(
        self,
        menu: _Menu,
        call: BoundCall,
        bind: Callable[[Variant], BoundCall],
        grid: object,
        sizes: bytes,
    ) -> tuple[Variant, bool]:
        """The variant to launch, and whether later calls should take it too."""
        name, device = self._dispatcher.name, call.device()
        target = _targets.target_for(device)
        variants = menu.variants(has_options=target != "cpu")
        if target.startswith("sim:"):
            return _first_that_fits([menu.default, *variants], bind), True

        model = (_targets.device_for(target) if device.is_host else device).model()
        if target == "cpu":
            model += f", {os.environ.get('HEDDLE_NUM_THREADS') or len(os.sched_getaffinity(0))}"
        texts = [target, model, _first_ir(variants, bind), *(show(v.config) for v in variants)]
        key = b"\0".join([_FORMAT, _native.fingerprint(), *map(caching.encode, texts), sizes])
        index, is_final = _stored(name, key, variants), True
        if index is None and call.is_captured():
            return _first_that_fits([menu.default, *variants], bind), False
        if index is None:
            if target != "cpu":
                # An earlier launch's failed assert must not be taken for a candidate's.
                _native.synchronize()
            with ranks.turn():
                index, is_final = _search_once(name, key, variants, bind, grid)
        return variants[ranks.first_choice(key, index) if is_final else index], is_final


def _stored(name: str, key: bytes, variants: list[Variant]) -> int | None:
    if not (stored := _native.read_cache(caching.directory(), key)):
        return None
    config = variants[int(stored)].config
    caching.log(lambda: f"tuning {name}: found {show(config)} in the disk cache")
    return int(stored)


def _search_once(
    name: str,
    key: bytes,
    variants: list[Variant],
    bind: Callable[[Variant], BoundCall],
    grid: object,
) -> tuple[int, bool]:
    """Another rank may have searched while this one waited."""
    if (stored := _stored(name, key, variants)) is not None:
        return stored, True
    index, is_final = search(name, variants, bind, grid)
    if is_final and (failure := _native.write_cache(caching.directory(), key, b"%d" % index)):
        caching.log(lambda: f"tuning {name}: the choice is not cached: {failure}")
    return index, is_final


def _first_ir(variants: list[Variant], bind: Callable[[Variant], BoundCall]) -> str:
    """Stands for the kernel's source, its argument types and the constants that are not tuned."""
    for variant in variants:
        with contextlib.suppress(CompileError):
            return bind(variant).ir()
    return ""


def _first_that_fits(variants: list[Variant], bind: Callable[[Variant], BoundCall]) -> Variant:
    """If none does, the first: its launch raises the error."""
    for variant in variants:
        with contextlib.suppress(CompileError, LaunchError):
            bind(variant).load()
            return variant
    return variants[0]


def autotune(space: Space, key: Key = None) -> Callable[[Callable[..., object]], TunedKernel]:
    """Makes a kernel pick its constants and options by timing, at its first launch.

    The search works on copies, so the arguments end up as one launch would leave them.

    Args:
        space: A dict from names to lists of values, of which every combination is tried; or a
            list of dicts. A name is an `hd.Const` parameter, "warps", "stages" or "persistent".
        key: What calls for a new search when it changes, beside the device and all that calls for
            a new compile. It is a list of parameter names, where a tensor counts by its shape; or
            a function of the arguments that it names. By default it is the shapes of all
            tensors, each extent rounded up to a power of two.
    """
    if callable(space):
        raise CompileError('hd.autotune needs a space: @hd.autotune({"BLOCK": [256, 1024]})')
    return lambda fn: TunedKernel(fn if isinstance(fn, Kernel) else Kernel(fn), space, key)
