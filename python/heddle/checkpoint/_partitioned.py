"""PyTorch's optimizers whose ranks hold different state in plain tensors."""

from __future__ import annotations

import sys
from typing import Any

import torch

#: A `ZeroRedundancyOptimizer` copies all the arguments of `hd.optim`'s into its groups.
_NOT_SETTINGS = ("rule", "offload", "budget", "max_grad_norm")


def params_of(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [param for group in optimizer.param_groups for param in group["params"]]


def is_flattened(optimizer: torch.optim.Optimizer) -> bool:
    """The first FSDP gives each rank a run of elements, and does not say of which tensors."""
    return any(getattr(param, "_fsdp_flattened", False) for param in params_of(optimizer))


def keeper_of(optimizer: Any) -> Any:
    """A `ZeroRedundancyOptimizer` has another inside, for this rank's share of its parameters."""
    module = sys.modules.get("torch.distributed.optim")
    if module is None or not isinstance(optimizer, module.ZeroRedundancyOptimizer):
        return optimizer
    if not isinstance(getattr(optimizer, "optim", None), torch.optim.Optimizer):
        raise ValueError("steps within the backward pass, so its state cannot be reached")
    return optimizer.optim


def _numbers(zero: Any) -> dict[torch.Tensor, int]:
    return {param: number for number, param in enumerate(params_of(zero))}


def widen(zero: Any, state: dict[str, Any]) -> dict[str, Any]:
    """The inner `state_dict`, with the outer numbers and groups, which schedulers change."""
    numbers, own = _numbers(zero), params_of(zero.optim)
    return state | {
        "state": {numbers[own[number]]: entry for number, entry in state["state"].items()},
        "param_groups": [
            {key: x for key, x in group.items() if key not in _NOT_SETTINGS}
            | {"params": [numbers[param] for param in group["params"]]}
            for group in zero.param_groups
        ],
    }


def narrow(zero: Any, state: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `widen`. It gives the outer groups their settings."""
    numbers, groups = _numbers(zero), []
    for outer, inner, saved in zip(
        zero.param_groups, zero.optim.param_groups, state["param_groups"], strict=True
    ):
        settings = {key: x for key, x in saved.items() if key not in ("params", "param_names")}
        outer.update(settings)
        groups.append(settings | {"params": [numbers[param] for param in inner["params"]]})
    return state | {"param_groups": groups}
