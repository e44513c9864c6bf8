"""Matches the state that a program has against the one that was saved, and changes nothing.

Each match gives a function, which is called once the tensors are read, and returns the new value.
"""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import numpy as np
import torch

from .._errors import FileError, with_article
from ..quantization import Quantized
from . import _objects, _partitioned, _tensors, _tree
from ._ranks import Ranks
from ._reading import Reader
from ._tensors import then
from ._tree import Node, child

Finish = Callable[[], Any]


def _is_plain(x: object) -> bool:
    """Whether nothing in it can be filled in place."""
    if isinstance(x, Mapping):
        return all(map(_is_plain, x.values()))
    if isinstance(x, list | tuple | set):
        return all(map(_is_plain, x))
    return x is None or isinstance(x, int | float | str | bytes | np.generic)


def _replace(old: Any, new: Any) -> Any:
    """A list or a dict stays the same object, since the program may know it by another name."""
    if isinstance(old, list) and isinstance(new, list):
        old[:] = new
    elif isinstance(old, dict | set) and isinstance(new, dict if isinstance(old, dict) else set):
        old.clear()
        old.update(new)
    elif isinstance(old, tuple) and isinstance(new, tuple | list):
        is_named = hasattr(old, "_make") and len(old) == len(new)
        return old._make(new) if is_named else tuple(new)  # type: ignore[attr-defined]
    else:
        return new
    return old


def _describe(node: Node) -> str:
    kind, contents = _tree.split(node)
    if kind in ("list", "tuple"):
        return f"a {kind} of {len(contents)}"
    names = {"ranks": "an hd.checkpoint.PerRank", "quantized": "an hd.Quantized"}
    return repr(node) if kind == "value" else names.get(kind, with_article(kind))


class Matcher:
    def __init__(self, reader: Reader, ranks: Ranks, strict: bool, names: dict[int, str]) -> None:
        self._reader, self._ranks, self._strict, self._names = reader, ranks, strict, names
        #: The names of what was saved and has no place on this rank.
        self.unclaimed: list[str] = []
        #: Optimizers load after all else, since they may copy their parameters.
        self.last: list[Callable[[], object]] = []

    def _mismatch(self, name: str, wanted: object, found: object) -> FileError:
        return self._reader.error(f"'{name}' was saved as {found}, but the state has {wanted}")

    def _lack(self, name: str) -> None:
        if self._strict:
            raise self._reader.error(f"it lacks '{name}'; strict=False leaves that as it is")

    def create(self, node: Node) -> Finish:
        """For what has nothing to be loaded into."""
        made = {}
        for name, kind in _tree.tensors_in(node):
            made[name] = _tensors.hold(_tensors.allocate(self._reader.form(name), kind), True)
            self._reader.request(name, made[name])
        return lambda: _tree.decode(node, lambda name, _: made[name].finish())

    def match(self, x: Any, node: Node, name: str, is_open: bool = False) -> Finish:
        """Where `is_open`, as in an object's `state_dict`, dicts take the keys that were saved."""
        kind, contents = _tree.split(node)
        if _tensors.is_tensor(x):
            return self._tensor(x, node, name)
        if (inner := _objects.canonical(x)) is not x:
            return then(self.match(inner, node, name), lambda _: None, x)
        if isinstance(x, _objects.PerRank):
            return self._per_rank(x, node, name)
        if kind == "ranks" and x is not None:
            raise self._mismatch(name, with_article(type(x).__name__), _describe(node))
        if isinstance(x, _objects.Generator):
            return self._generator(x, node, name)
        if isinstance(x, torch.optim.Optimizer):
            return self._optimizer(x, node, name)
        if isinstance(x, torch.nn.Module):
            state, close = _objects.open_module(x)
            return then(self.entries(state, node, name), close, x)
        if _objects.is_stateful(x):
            return then(self.match(x.state_dict(), node, name, True), x.load_state_dict, x)
        if _is_plain(x):
            made = self.create(node)
            return lambda: _replace(x, made())
        if isinstance(x, Mapping):
            return self.entries(x, node, name, is_open)
        if isinstance(x, list | tuple):
            if kind not in ("list", "tuple") or len(contents) != len(x):
                raise self._mismatch(name, f"a {type(x).__name__} of {len(x)}", _describe(node))
            items = [self.match(x[i], contents[i], f"{name}/{i}", is_open) for i in range(len(x))]
            return lambda: _replace(x, [item() for item in items])
        if (fields := _objects.fields_of(x)) is not None:
            return self._dataclass(x, fields, node, name)
        raise self._mismatch(name, with_article(type(x).__name__), _describe(node))

    def _tensor(self, x: Any, node: Node, name: str, may_round: bool = False) -> Finish:
        try:
            held = _tensors.hold(x, is_target=True)
        except ValueError as error:
            raise ValueError(f"cannot load into '{name}': it {error}") from None
        kind, contents = _tree.split(node)
        if kind != "tensor":
            raise self._mismatch(name, held.form, _describe(node))
        saved = self._reader.form(contents[0])
        floats = {"float16", "bfloat16", "float32", "float64"}
        is_rounded = may_round and {saved.dtype, held.form.dtype} <= floats
        if saved.shape != held.form.shape or (saved != held.form and not is_rounded):
            raise self._mismatch(name, held.form, saved)
        self._reader.request(contents[0], held)
        return held.finish

    def _saved_entries(self, node: Node, name: str) -> dict[Any, Node]:
        if not _tree.has_keys(node):
            raise self._mismatch(name, "something with named parts", _describe(node))
        return _tree.entries(node)

    def entries(self, x: Mapping[Any, Any], node: Node, name: str, is_open: bool = False) -> Finish:
        saved, parts = self._saved_entries(node, name), {}
        for key, value in x.items():
            if key in saved:
                parts[key] = self.match(value, saved[key], child(name, key), is_open)
            elif not (is_open and _is_plain(value)):
                self._lack(child(name, key))
        for key in (key for key in saved if key not in x):
            if is_open:
                parts[key] = self.create(saved[key])
            # A program may ask for some of the outermost keys, such as the model alone.
            elif name:
                self.unclaimed.append(child(name, key))

        def finish() -> Any:
            result = x if isinstance(x, MutableMapping) else dict(x)
            for key, part in parts.items():
                result[key] = part()
            return result

        return finish

    def _dataclass(self, x: Any, fields: dict[str, Any], node: Node, name: str) -> Finish:
        if isinstance(x, Quantized):
            saved = self._saved_entries(node, name)
            for key, value in fields.items():
                if _is_plain(value) and saved.get(key) != value:
                    raise self._mismatch(child(name, key), repr(value), _describe(saved.get(key)))
        inner = self.entries(fields, node, name)

        def finish() -> Any:
            changed = {key: new for key, new in inner().items() if new is not getattr(x, key)}
            if isinstance(x, Quantized):
                changed.pop("group", None)
            result = copy.copy(x) if changed and x.__dataclass_params__.frozen else x
            for key, value in changed.items():
                object.__setattr__(result, key, value)
            return result

        return finish

    def _per_rank(self, x: _objects.PerRank, node: Node, name: str) -> Finish:
        if _tree.split(node)[0] == "ranks":
            rank, size, count = self._ranks.rank, self._ranks.size, self._reader.manifest["ranks"]
            saved = _tree.entries(node)
            is_stream, first = isinstance(x, _objects.Stream), next(iter(saved))
            # Generators that were in step stay so, on any number of ranks.
            if is_stream and len(saved) == count and all(v == saved[first] for v in saved.values()):
                rank = first
            elif size != count and not is_stream:
                if not self._strict:
                    return lambda: x
                raise self._reader.error(
                    f"'{name}' has a value for each of {count} ranks, but there are {size} now; "
                    "strict=False leaves it as it is"
                )
            if rank not in saved:
                if is_stream:
                    warnings.warn(f"rank {rank} is new, so it keeps its own '{name}'", stacklevel=2)
                else:
                    self._lack(f"{name}/@{rank}")
                return lambda: x
            node, name = saved[rank], f"{name}/@{rank}"
        return then(self.match(x.value, node, name), lambda v: setattr(x, "value", v), x)

    def _generator(self, x: _objects.Generator, node: Node, name: str) -> Finish:
        try:
            state = _tree.decode(node, lambda *_: None)
            x.check(state)
        except (TypeError, ValueError, LookupError, RuntimeError) as error:
            raise self._reader.error(
                f"'{name}' is not of this kind of generator: {error}"
            ) from None
        return then(lambda: state, x.set, x)

    def _optimizer(self, x: torch.optim.Optimizer, node: Node, name: str) -> Finish:
        saved = self._saved_entries(node, name)
        if not {"type", "state", "param_groups"} <= saved.keys():
            raise self._mismatch(name, "an optimizer", _describe(node))
        try:
            own = _objects.Optimizer(x, self._names, is_target=True)
        except ValueError as error:
            raise ValueError(f"cannot load into '{name}': it {error}") from None
        if (kind := saved.pop("type")) != own.type and self._strict:
            raise self._mismatch(name, with_article(own.type), with_article(kind))
        states, share = _tree.entries(saved.pop("state")), set(_partitioned.params_of(own.keeper))
        groups = _tree.split(saved["param_groups"])[1]
        if len(groups) != len(own.groups):
            raise self._mismatch(name, len(own.groups), f"{len(groups)} parameter groups")
        kept, loaded = dict(own.state["state"]), {}
        for i, group in enumerate(groups):
            shapes = _tree.decode(_tree.entries(group)["params"])
            members = self._members(own.groups[i], shapes, f"{name}/param_groups/{i}/params")
            for key, (number, parameter) in members.items():
                live = kept.pop(number, None)
                if key in states and parameter in share:
                    label = child(f"{name}/state", key)
                    loaded[number] = self._moments(own.keeper, parameter, live, states[key], label)
        rest = {key: self.create(value) for key, value in saved.items()}

        def finish() -> None:
            state = own.state | {key: part() for key, part in rest.items()}
            state["state"] = kept | {number: part() for number, part in loaded.items()}
            pairs = zip(own.state["param_groups"], state["param_groups"], strict=True)
            state["param_groups"] = [old | new | {"params": old["params"]} for old, new in pairs]
            own.load(state)

        self.last.append(finish)
        return lambda: x

    def _members(self, own: _objects.Group, shapes: dict[Any, Any], name: str) -> _objects.Group:
        """The parameters of a group that were saved, by the names that they had then."""
        # Without the model in the state, on either side, only their order is known.
        is_unnamed = any(all(isinstance(key, int) for key in side) for side in (own, shapes))
        if is_unnamed and len(own) == len(shapes):
            own = dict(zip(shapes, own.values(), strict=True))
        self.unclaimed += [child(name, key) for key in shapes if key not in own]
        for key, (_, parameter) in own.items():
            if key not in shapes:
                self._lack(child(name, key))
            elif shapes[key] != parameter.shape:
                wanted = f"one of {tuple(parameter.shape)}"
                raise self._mismatch(child(name, key), wanted, f"a parameter of {shapes[key]}")
        return {key: member for key, member in own.items() if key in shapes}

    def _moments(
        self, x: torch.optim.Optimizer, parameter: torch.Tensor, live: Any, node: Node, name: str
    ) -> Finish:
        """The state of one parameter, in the place where the optimizer keeps it."""
        live = x.state_for(parameter) if hasattr(x, "state_for") else live or {}
        parts = {}
        for key, value in self._saved_entries(node, name).items():
            kind, contents = _tree.split(value)
            target = live.get(key)
            if kind == "tensor" and target is None and key != "step":
                form = self._reader.form(contents[0])
                if form.shape == parameter.shape:
                    target = torch.empty_like(parameter, dtype=getattr(torch, form.dtype))
            if kind == "tensor" and _tensors.is_tensor(target):
                parts[key] = self._tensor(target, value, child(name, key), may_round=True)
            else:
                parts[key] = self.create(value)
        return lambda: {key: part() for key, part in parts.items()}
