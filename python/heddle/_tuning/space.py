"""The configurations that a search chooses from."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .._advice import OPTIONS
from .._errors import CompileError
from .._launch.kernel import Kernel

Config = dict[str, Any]
Space = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]

MAX_CONFIGS = 4096


def refuse(kernel: Kernel, message: str) -> CompileError:
    code = kernel._dispatcher.fn.__code__
    return CompileError(message, code.co_filename, code.co_firstlineno)


def _take(kernel: Kernel, values: object, what: str) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise refuse(kernel, f"{what} must be a list, not {values!r}")
    taken = list(itertools.islice(values, MAX_CONFIGS + 1))
    if not taken:
        raise refuse(kernel, f"{what} must not be empty")
    return taken


def read_space(kernel: Kernel, space: Space) -> list[Config]:
    """Lists a space's configurations, and checks their names and options."""
    configs: Iterable[Any]
    if isinstance(space, Mapping):
        axes = [_take(kernel, values, f"the values of {name!r}") for name, values in space.items()]
        count = math.prod(map(len, axes))
        configs = (dict(zip(space, each, strict=True)) for each in itertools.product(*axes))
    else:
        configs = _take(kernel, space, "a space that is not a dict")
        count = len(configs)
    if count > MAX_CONFIGS:
        raise refuse(kernel, f"a space can have at most {MAX_CONFIGS} configurations")

    constants = [n for n in kernel._dispatcher.parameters if n in kernel._dispatcher.constants]
    known = [*constants, *(name for name in OPTIONS if name not in constants)]
    listed = []
    for config in configs:
        if not isinstance(config, Mapping):
            raise refuse(kernel, f"a configuration must be a dict, not {config!r}")
        for name in config:
            if name not in known:
                raise refuse(
                    kernel,
                    f"cannot tune {name!r}, which is neither an hd.Const parameter nor an option\n"
                    f"the names that can be tuned are {', '.join(known)}",
                )
        listed.append(dict(config))
        configure(kernel, listed[-1])
    return listed


class Variant(NamedTuple):
    """A kernel under one configuration."""

    config: Config
    kernel: Kernel
    constants: Config


def configure(kernel: Kernel, config: Config) -> Variant:
    """A constant that is named like an option is the constant."""
    constants = {n: v for n, v in config.items() if n in kernel._dispatcher.constants}
    options = {n: v for n, v in config.items() if n not in constants}
    return Variant(config, kernel.options(**options), constants)


def _name_of(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_name_of, value))})"
    if hasattr(value, "__qualname__"):
        return str(value.__qualname__)
    return type(value).__name__ if type(value).__repr__ is object.__repr__ else repr(value)


def show(config: Config) -> str:
    """Text that is the same in every process."""
    return ", ".join(f"{n}={_name_of(v)}" for n, v in config.items()) or "the defaults"
