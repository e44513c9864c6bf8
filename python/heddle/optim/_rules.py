"""Update rules: what one step does to one element.

A rule is a plain function, `rule(weight, gradient, *moments, step, **settings)`, which returns the
new weight and moments. The step kernel inlines it on tiles, and `update` traces it on tensors.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import heddle as hd

from .._errors import with_article

#: The state that holds a 16-bit parameter in float32.
MASTER = "master"


def adamw(
    weight: Any,
    gradient: Any,
    exp_avg: Any,
    exp_avg_sq: Any,
    *,
    step: int,
    lr: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 1e-2,
) -> tuple[Any, ...]:
    """Adam with decoupled weight decay, as `torch.optim.AdamW` has it."""
    exp_avg, exp_avg_sq = _averages(gradient, exp_avg, exp_avg_sq, betas)
    change = _adam_change(exp_avg, exp_avg_sq, step, lr, betas, eps)
    return weight * (1 - lr * weight_decay) - change, exp_avg, exp_avg_sq


def amsgrad(
    weight: Any,
    gradient: Any,
    exp_avg: Any,
    exp_avg_sq: Any,
    max_exp_avg_sq: Any,
    *,
    step: int,
    lr: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 1e-2,
) -> tuple[Any, ...]:
    """`adamw`, but it divides by the largest second moment so far."""
    exp_avg, exp_avg_sq = _averages(gradient, exp_avg, exp_avg_sq, betas)
    largest = hd.maximum(max_exp_avg_sq, exp_avg_sq)
    change = _adam_change(exp_avg, largest, step, lr, betas, eps)
    return weight * (1 - lr * weight_decay) - change, exp_avg, exp_avg_sq, largest


def _averages(gradient: Any, first: Any, second: Any, betas: tuple[float, float]) -> Any:
    first = first * betas[0] + gradient * (1 - betas[0])
    return first, second * betas[1] + gradient * (1 - betas[1]) * gradient


def _adam_change(
    first: Any, second: Any, step: int, lr: float, betas: tuple[float, float], eps: float
) -> Any:
    spread = hd.sqrt(second) * (1 - betas[1] ** step) ** -0.5 + eps
    return first * (lr / (1 - betas[0] ** step)) / spread


def sgd(
    weight: Any, gradient: Any, *, lr: float = 1e-3, weight_decay: float = 0.0
) -> tuple[Any, ...]:
    """Gradient descent, which keeps no state."""
    return (weight - (gradient + weight * weight_decay) * lr,)


def sgd_momentum(
    weight: Any,
    gradient: Any,
    momentum_buffer: Any,
    *,
    step: int,
    lr: float = 1e-3,
    momentum: float = 0.9,
    dampening: float = 0.0,
    weight_decay: float = 0.0,
    nesterov: bool = False,
) -> tuple[Any, ...]:
    """As `torch.optim.SGD` with momentum, which does not dampen the first step."""
    gradient = gradient + weight * weight_decay
    velocity = momentum_buffer * momentum + gradient * (1 - dampening * (step > 1))
    direction = gradient + velocity * momentum if nesterov else velocity
    return weight - direction * lr, velocity


def precise(weight: Any, master: Any) -> Any:
    """The master, except where the weight has been given another value since it was rounded."""
    return hd.where(master.to(weight.dtype) == weight, master, weight.to(master.dtype))


@dataclass(frozen=True)
class Rule:
    """What a rule's signature says."""

    function: Callable[..., Any]
    moments: tuple[str, ...]
    settings: tuple[str, ...]
    defaults: Mapping[str, Any]
    counts_steps: bool

    @staticmethod
    def of(function: Callable[..., Any]) -> Rule:
        if not callable(function):
            raise TypeError(f"a rule is a function, not {with_article(type(function).__name__)}")
        parameters = inspect.signature(function).parameters.values()
        tensors = [x for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
        keywords = [x for x in parameters if x.kind == x.KEYWORD_ONLY]
        moments = tuple(x.name for x in tensors[2:])
        if (
            len(tensors) < 2
            or len(tensors) + len(keywords) < len(parameters)
            or any(x.default is not x.empty for x in tensors)
            or {"step", "lr", MASTER} & set(moments)
        ):
            raise TypeError(
                f"{_name(function)} is no update rule\na rule takes the weight, the gradient and "
                "its moments, and after a * its settings: def rule(w, g, m, *, step, lr=0.1)"
            )
        settings = [x for x in keywords if x.name != "step"]
        defaults = {x.name: x.default for x in settings if x.default is not x.empty}
        names = tuple(x.name for x in settings)
        return Rule(function, moments, names, defaults, len(settings) < len(keywords))

    def refuse_unknown(self, given: Mapping[str, Any]) -> None:
        for name in given:
            if name not in self.settings:
                known = ", ".join(self.settings) or "none"
                raise TypeError(f"{_name(self.function)} has no setting {name!r}; it has {known}")

    def bind(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A value for each setting. `given` may hold other things too."""
        values = {**self.defaults, **given}
        for name in self.settings:
            if name not in values:
                raise TypeError(f"{_name(self.function)} needs a value for {name!r}")
        return {name: values[name] for name in self.settings}


def apply(rule: Callable[..., Any], tensors: Any, settings: Mapping[str, Any]) -> Any:
    """The new weight and moments, in a kernel or in a graph."""
    results = rule(*tensors, **settings)
    results = results if isinstance(results, (tuple, list)) else (results,)
    if len(results) != len(tensors) - 1:
        raise TypeError(
            f"the rule must return the weight and its {len(tensors) - 2} moments, "
            f"but returned {len(results)} values"
        )
    return results


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", None) or repr(function)
