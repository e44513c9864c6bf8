"""Modules, optimizers and random generators, as state that does not depend on the mesh."""

from __future__ import annotations

import copy
import dataclasses
import random
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch.distributed.checkpoint.stateful import Stateful

from . import _partitioned

#: By name, the number of each parameter in an optimizer's `state_dict`, and the parameter.
Group = dict[str | int, tuple[int, torch.Tensor]]


@dataclasses.dataclass
class PerRank:
    """A part of the state that differs among the ranks, such as a place in the data.

    Each rank gets its own `value` back, so loading it needs as many ranks as saved it.
    """

    __module__ = "heddle.checkpoint"

    value: Any


class Stream(PerRank):
    """A random generator, which may be loaded on any number of ranks."""


def _without_arrays(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _without_arrays(value) for key, value in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


class Generator:
    """The state of a generator as plain values, so that those of two ranks can be compared."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def get(self) -> Any:
        generator = self._generator
        if isinstance(generator, torch.Generator):
            return generator.get_state().numpy().tobytes()
        if isinstance(generator, random.Random) or generator is random:
            return generator.getstate()
        if isinstance(generator, np.random.Generator):
            return _without_arrays(generator.bit_generator.state)
        return generator and _without_arrays(generator.get_state(legacy=False))

    def set(self, state: Any) -> None:
        generator = self._generator
        if generator is None or state is None:
            return
        if isinstance(generator, torch.Generator):
            generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
        elif isinstance(generator, random.Random) or generator is random:
            generator.setstate(state)
        elif isinstance(generator, np.random.Generator):
            generator.bit_generator.state = state
        else:
            generator.set_state(state)

    def check(self, state: Any) -> None:
        """Raises what `set` would."""
        generator = self._generator
        if generator is random:
            generator = random.Random()
        elif generator is np.random:
            generator = np.random.RandomState(type(np.random.get_bit_generator())())
        Generator(copy.deepcopy(generator)).set(state)


class RandomState:
    """Stands for the global generators of Python, NumPy and PyTorch, on each rank."""

    __module__ = "heddle.checkpoint"

    def _streams(self) -> dict[str, Stream]:
        gpu = None
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            gpu = torch.cuda.default_generators[torch.cuda.current_device()]
        generators = {"python": random, "numpy": np.random, "torch": torch.default_generator}
        return {name: Stream(Generator(x)) for name, x in {**generators, "gpu": gpu}.items()}


def canonical(x: Any) -> Any:
    """What stands for `x` in the state."""
    if isinstance(x, torch.Generator | random.Random | np.random.Generator | np.random.RandomState):
        return Stream(Generator(x))
    return x._streams() if isinstance(x, RandomState) else x


def is_stateful(x: object) -> bool:
    return isinstance(x, Stateful) and not isinstance(x, type)


def fields_of(x: Any) -> dict[str, Any] | None:
    """Those of a dataclass."""
    if not dataclasses.is_dataclass(x) or isinstance(x, type):
        return None
    return {field.name: getattr(x, field.name) for field in dataclasses.fields(x)}


def _unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    """Neither `torch.compile` nor data parallelism may change a parameter's name."""
    while isinstance(module, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel) or (
        "_orig_mod" in module._modules
    ):
        module = module._modules.get("_orig_mod") or module.module  # type: ignore[assignment]
    return module


def _bare(name: str) -> str:
    return name.replace("_orig_mod.", "").replace("_checkpoint_wrapped_module.", "")


def open_module(module: torch.nn.Module) -> tuple[dict[str, Any], Callable[[Any], object]]:
    """Its state, and the function that takes it back."""
    module = _unwrapped(module)
    state = module.state_dict()

    def close(loaded: dict[str, Any]) -> object:
        # The same dict, since it carries the versions of the layers.
        state.update({name: loaded[_bare(name)] for name in state})
        return module.load_state_dict(state)

    return {_bare(name): value for name, value in state.items()}, close


def name_parameters(state: Any, prefix: str = "") -> dict[int, str]:
    """The names of the tensors in the state and its modules, by their `id`."""
    if isinstance(state, torch.Tensor):
        return {id(state): prefix[:-1]}
    if isinstance(state, torch.nn.Module):
        return {id(p): prefix + _bare(name) for name, p in _unwrapped(state).named_parameters()}
    if isinstance(state, list | tuple):
        state = dict(enumerate(state))
    names: dict[int, str] = {}
    for key, value in (state if isinstance(state, Mapping) else fields_of(state) or {}).items():
        if not isinstance(value, int | float | str | PerRank):
            names.update(name_parameters(value, f"{prefix}{key}."))
    return names


class Optimizer:
    """An optimizer whose parameters go by name: their numbers differ among pipeline stages."""

    def __init__(
        self, optimizer: torch.optim.Optimizer, names: dict[int, str], is_target: bool
    ) -> None:
        #: The one that has this rank's state, which may be inside the given one.
        self.keeper: Any = _partitioned.keeper_of(optimizer)
        self.type, self._optimizer = type(self.keeper).__name__, optimizer
        # After a failed step Heddle's own refuse to be saved, but not to be loaded.
        is_lenient = is_target and hasattr(self.keeper, "state_for")
        self.state: dict[str, Any] = (
            torch.optim.Optimizer.state_dict(self.keeper)
            if is_lenient
            else self.keeper.state_dict()
        )
        if self.keeper is not optimizer:
            self.state = _partitioned.widen(optimizer, self.state)
        self.groups: list[Group] = []
        for packed, group in zip(self.state["param_groups"], optimizer.param_groups, strict=True):
            members = list(zip(packed["params"], group["params"], strict=True))
            given = group.get("param_names") or packed["params"]
            keys = [names.get(id(p), key) for (_, p), key in zip(members, given, strict=True)]
            self.groups.append(dict(zip(keys, members, strict=True)))
        count = sum(len(group["params"]) for group in optimizer.param_groups)
        if len({key for group in self.groups for key in group}) < count:
            raise ValueError("has two parameters of the same name")

    def load(self, state: dict[str, Any]) -> None:
        """Takes back a `state` like its own."""
        if self.keeper is not self._optimizer:
            state = _partitioned.narrow(self._optimizer, state)
        self.keeper.load_state_dict(state)

    def by_name(self) -> dict[str, Any]:
        state, groups = self.state["state"], self.state["param_groups"]
        return {
            "type": self.type,
            "state": {
                key: state[number]
                for group in self.groups
                for key, (number, _) in group.items()
                if state.get(number)
            },
            # The names are keys, so that those of several ranks merge.
            "param_groups": [
                _without(packed, "param_names")
                | {"params": {key: tuple(p.shape) for key, (_, p) in group.items()}}
                for packed, group in zip(groups, self.groups, strict=True)
            ],
            **_without(self.state, "state", "param_groups"),
        }


def _without(entries: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if key not in keys}
