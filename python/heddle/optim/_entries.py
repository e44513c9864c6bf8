"""Keeps an entry of `optimizer.state` showing its home, though users may put anything there."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from ._homes import Home, Need
from ._rules import MASTER
from ._tensors import local, local_like


def serves(home: Home, need: Need, entry: dict[str, Any] | None) -> bool:
    """An entry that has been dropped or replaced may still be someone's, so it keeps its home."""
    if home.need != need:
        return False
    if home.entry is None:
        return True
    if not entry:
        return False
    # A missing master is made again beside its moments, since a new home would take as much again.
    names = [x for x in need.names if x != MASTER or entry.get(x) is not None] or need.names
    if any(entry.get(name) is None for name in names):
        return False
    return entry is home.entry or all(_is_same(entry[x], home.views[x]) for x in names)


def move_in(home: Home, entry: dict[str, Any]) -> None:
    """Copies what `entry` has into the home, and puts the home's own tensors in its place."""
    layout, names = home.need
    if not home.views:
        home.open()
    if entry is not home.entry or not isinstance(entry.get("step"), torch.Tensor):
        moments = [name for name in names if name != MASTER]
        has_moments = any(entry.get(name) is not None for name in moments)
        # `torch.optim.SGD` counts no steps.
        step = float(entry.get("step", has_moments)) if has_moments or not moments else 0.0
        entry["step"] = torch.tensor(step, dtype=torch.float32, device="cpu")
    for name, view in home.views.items():
        given = entry.get(name)
        if given is view:
            continue
        if given is None and name == MASTER:
            given = home.param
        if given is not None and not _is_same(given, view):
            check_shapes({name: given}, home.param, "a parameter", may_be_scalar=False)
            home.fill(name, layout.flat(local_like(given, home.param)))
        entry[name] = view
    home.entry = entry


def check_shapes(
    entry: Mapping[str, Any], param: torch.Tensor, whose: str, may_be_scalar: bool = True
) -> None:
    for name, x in entry.items():
        if not isinstance(x, torch.Tensor) or name == "step" or (may_be_scalar and not x.ndim):
            continue
        if x.shape != param.shape:
            raise ValueError(
                f"the state {name!r} of {whose} has the shape {tuple(x.shape)}, "
                f"but the parameter has {tuple(param.shape)}"
            )


def check_moments(entry: Mapping[str, Any], moments: tuple[str, ...], whose: str) -> None:
    """Another rule's state would pass for none, and the moments would start again at zero."""
    given = [x for x in entry if x not in ("step", MASTER) and isinstance(entry[x], torch.Tensor)]
    if given and moments and not set(given) & set(moments):
        raise ValueError(
            f"the state of {whose} is of another optimizer: it has {', '.join(given)}, "
            f"but this one keeps {', '.join(moments)}"
        )


def _is_same(x: torch.Tensor, y: torch.Tensor) -> bool:
    return x is y or (x.device == y.device and local(x).is_set_to(local(y)))
