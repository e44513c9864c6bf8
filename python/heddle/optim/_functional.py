"""Optimizer steps inside a graph, where the state's placement decides where they run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import heddle as hd

from .. import _tracing
from .._graph import trees
from ..ops._tiles import wide
from ._rules import MASTER, Rule, apply, precise


def init(
    rule: Callable[..., Any], params: Any, place: Callable[[Any, Any], Any] | None = None
) -> dict[str, Any]:
    """Returns the state of `rule` before the first step, for `update`.

    For each of the rule's moments, and for "master", it has a tree that nests as `params` does.
    What is not needed is None: all of a tensor that is not a float, and the master of a wide one.

    Args:
        place: Takes new zeros, which are placed as their parameter is, and that parameter. It
            returns what the state holds, such as `hd.shard(zeros, "dp", ..., memory="host")`.
    """

    def make(name: str, param: Any) -> Any:
        dtype = hd.dtype(param.dtype)
        if dtype.kind != "float" or (name == MASTER and dtype.bits >= 32):
            return None
        zeros = _zeros_like(param, wide(dtype))
        return place(zeros, param) if place else zeros

    leaves: list[Any] = []
    tree = trees.flatten(params, leaves)
    are_trained = [
        trees.is_tensor(x) and not is_packed
        for x, is_packed in zip(leaves, tree.are_weights(), strict=True)
    ]
    return {
        name: _rebuild(
            tree, (make(name, x) if y else None for x, y in zip(leaves, are_trained, strict=True))
        )
        for name in (*Rule.of(rule).moments, MASTER)
    }


def update(
    rule: Callable[..., Any],
    params: Any,
    gradients: Any,
    state: dict[str, Any],
    *,
    step: int | None = None,
    max_grad_norm: float | None = None,
    grad_scale: Any = None,
    **settings: Any,
) -> Any:
    """Takes one step of `rule` inside a graph, and writes `params` and `state` in place.

    Args:
        gradients: They nest as `params` does. What has None stays as it is.
        step: The number of this step, from 1.
        max_grad_norm: Shrinks the gradients so that the norm of them all is at most this.
        grad_scale: What the loss was multiplied by. With it, gradients whose norm is not finite
            change nothing.
        settings: The rule's. Each may be a function, which gets a parameter and gives its value.

    Returns the norm of the unscaled gradients if it was needed, and otherwise None.
    """
    described = Rule.of(rule)
    described.refuse_unknown(settings)
    settings = described.bind(settings)
    if _tracing.current.get() is None:
        raise hd.LaunchError("hd.optim.update runs inside a graph; call it under @hd.graph")
    if described.counts_steps:
        if step is None or (not trees.is_tensor(step) and step < 1):
            raise ValueError(f"the rule needs step=, which counts from 1, but it is {step!r}")
        settings["step"] = step
    names = (MASTER, *described.moments)
    if missing := [name for name in names if name not in state]:
        raise ValueError(f"the state has no {missing[0]!r}; make it by hd.optim.init of this rule")
    others = {"gradients": gradients, **{f"state[{name!r}]": state[name] for name in names}}
    rows = list(_rows(trees.flatten(params, []), params, others))

    norm: Any = None
    factor = 1 if grad_scale is None else 1 / grad_scale
    if max_grad_norm is not None or grad_scale is not None:
        unscaled = (gradient.to(wide(param.dtype)) * factor for param, gradient, *_ in rows)
        norm = hd.sqrt(sum((hd.sum(x * x) for x in unscaled), hd.zeros((), hd.float32)))
    if max_grad_norm is not None:
        factor = factor * hd.minimum(max_grad_norm / (norm + 1e-6), 1.0)

    for param, gradient, master, *moments in rows:
        weight = param if master is None else precise(param, master)
        own = {name: x(param) if callable(x) else x for name, x in settings.items()}
        # Copies, so that a rule's `+=` means what it does on a kernel's tiles.
        old = [weight.to(wide(param.dtype)).copy(), *moments]
        gradient = gradient.to(old[0].dtype) * factor
        new = apply(rule, [old[0].copy(), gradient, *(x.copy() for x in moments)], own)
        if grad_scale is not None:
            new = [hd.where(norm < np.inf, x, y) for x, y in zip(new, old, strict=True)]
        for tensor, value in zip((param, master, *moments), (new[0], *new), strict=True):
            if tensor is not None:
                tensor[...] = value
    return norm


def _zeros_like(param: Any, dtype: hd.DType) -> Any:
    if isinstance(param, _tracing.Symbolic):
        return hd.zeros(param.shape, dtype)
    if isinstance(param, hd.Sharded):
        return param.zeros_like(dtype)
    if isinstance(param, hd.TensorSpec):
        return hd.TensorSpec(param.shape, dtype)
    if isinstance(param, hd.Array):
        return hd.asarray(np.zeros(param.shape, dtype.name), device=param.device)
    zeros = hd.empty_like(param, dtype)
    zeros[...] = 0
    return zeros


def _rebuild(tree: trees.Tree, leaves: Iterator[Any]) -> Any:
    """As `unflatten`, with one None for a whole quantized weight or constant."""
    if tree.kind in ("quantized", "packed", "constant"):
        for _ in tree.are_weights():
            next(leaves)
        return None
    if tree.kind in trees.LEAVES:
        return next(leaves)
    items = [_rebuild(child, leaves) for child in tree.children]
    flat = tree._replace(children=(trees.LEAVES["tensor"],) * len(items))
    return trees.unflatten(flat, iter(items))


def _rows(
    tree: trees.Tree, params: Any, others: dict[str, Any], path: str = ""
) -> Iterator[list[Any]]:
    """Each parameter that has a gradient, with what each of `others` has in its place."""
    if others["gradients"] is None:
        return
    if tree.kind == "tensor":
        for position, (name, x) in enumerate(others.items()):
            is_absent_master = x is None and position == 1
            if not is_absent_master and not (trees.is_tensor(x) and x.shape == params.shape):
                raise ValueError(f"{name}{path} must be a tensor of the shape of params{path}")
        yield [params, *others.values()]
    elif tree.kind in ("tuple", "list", "dict", "object"):
        keys = tree.detail[1] if tree.kind in ("dict", "object") else range(len(tree.children))
        for key, label, child in zip(keys, tree.labels(), tree.children, strict=True):
            inner = {}
            for name, x in {"params": params, **others}.items():
                try:
                    inner[name] = getattr(x, str(key)) if tree.kind == "object" else x[key]
                except (LookupError, AttributeError, TypeError):
                    raise ValueError(f"{name}{path} lacks the {label} of params{path}") from None
            yield from _rows(child, inner.pop("params"), inner, path + label)
