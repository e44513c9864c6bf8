"""Update rules, their step inside a graph, and `torch.optim.Optimizer`s that offload."""

import importlib as _importlib
import typing as _typing

from ._budget import Budget, Report
from ._functional import init, update
from ._rules import adamw, amsgrad, sgd, sgd_momentum

if _typing.TYPE_CHECKING:
    from ._optimizer import Optimizer as Optimizer
    from ._standard import SGD as SGD
    from ._standard import AdamW as AdamW
else:

    def __getattr__(name):
        # These import PyTorch, so they wait until they are asked for, and are not in __all__.
        module = {"Optimizer": "._optimizer", "AdamW": "._standard", "SGD": "._standard"}.get(name)
        if module is None:
            raise AttributeError(f"module 'heddle.optim' has no attribute {name!r}")
        return getattr(_importlib.import_module(module, __name__), name)


__all__ = ["Budget", "Report", "adamw", "amsgrad", "init", "sgd", "sgd_momentum", "update"]
