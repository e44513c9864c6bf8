"""PyTorch's AdamW and SGD: the same arguments, groups and state."""

from __future__ import annotations

from typing import Any

import torch
from torch.optim.optimizer import ParamsT

from . import _rules
from ._budget import Budget
from ._optimizer import Group, Offload, Optimizer
from ._rules import Rule

_ADAMW, _AMSGRAD = Rule.of(_rules.adamw), Rule.of(_rules.amsgrad)
_SGD, _MOMENTUM = Rule.of(_rules.sgd), Rule.of(_rules.sgd_momentum)


class AdamW(Optimizer):
    """`torch.optim.AdamW`, with a float32 master for each 16-bit parameter.

    `offload`, `budget` and `max_grad_norm` are those of `hd.optim.Optimizer`. `foreach` and `fused`
    change nothing.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | torch.Tensor = 1e-3,
        betas: tuple[float | torch.Tensor, float | torch.Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        offload: Offload = None,
        budget: Budget | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": True,
        }
        self._start(params, defaults, offload, budget, max_grad_norm)

    def _rule_for(self, group: Group) -> Rule:
        return _AMSGRAD if group["amsgrad"] else _ADAMW

    def _dense(self, gradient: torch.Tensor) -> torch.Tensor:
        raise RuntimeError("AdamW does not support sparse gradients; use torch.optim.SparseAdam")

    def _check_group(self, group: Group) -> None:
        _check(group, "lr", "eps", "weight_decay")
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ValueError(f"betas must be two numbers in [0, 1), not {group['betas']!r}")


class SGD(Optimizer):
    """`torch.optim.SGD`, with a float32 master for each 16-bit parameter.

    `offload`, `budget` and `max_grad_norm` are those of `hd.optim.Optimizer`. `foreach` and `fused`
    change nothing.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | torch.Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | torch.Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
        offload: Offload = None,
        budget: Budget | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        self._start(params, defaults, offload, budget, max_grad_norm)

    def _rule_for(self, group: Group) -> Rule:
        return _MOMENTUM if group["momentum"] else _SGD

    def _check_group(self, group: Group) -> None:
        _check(group, "lr", "momentum", "dampening", "weight_decay")
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")


def _check(group: dict[str, Any], *never_negative: str) -> None:
    for name in never_negative:
        value = group[name]
        if (isinstance(value, torch.Tensor) and value.numel() != 1) or not value >= 0:
            raise ValueError(f"{name} must be one number that is not negative, not {value!r}")
    for name in ("capturable", "differentiable"):
        if group.get(name):
            raise ValueError(f"hd.optim has no step that is {name}")
