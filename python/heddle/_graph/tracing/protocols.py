"""What NumPy's and PyTorch's own functions do when they meet a traced tensor or scalar."""

from __future__ import annotations

import operator
from typing import Any

from ... import _language as hd
from ..._errors import CompileError
from ..._frontend.operations.casts import unboxed
from .locations import active, refuse

# NumPy calls these for the operators of its arrays and scalars.
_OPERATORS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "matmul": "matmul",
    "floor_divide": "floordiv", "remainder": "mod", "power": "pow", "bitwise_and": "and_",
    "bitwise_or": "or_", "bitwise_xor": "xor", "left_shift": "lshift", "right_shift": "rshift",
    "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt",
    "greater_equal": "ge",
}  # fmt: skip
_FILLS = {"empty_like": None, "zeros_like": 0, "ones_like": 1}


def _foreign(library: str, name: str) -> CompileError:
    instead = f"hd.{name}" if name in hd.__all__ else "operators, the hd. functions and hd.ops"
    return refuse(f"{library}.{name} cannot take a traced tensor\nuse {instead}")


def _like(name: str, x: Any, dtype: object = None, device: object = None) -> Any:
    fill = _FILLS[name]
    if fill is None:
        return x.new_empty(x.shape, dtype=dtype)
    return x.new_full(x.shape, fill, dtype=dtype)


def array_ufunc(_: Any, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
    from .tensor import apply

    if ufunc.__name__ not in _OPERATORS or method != "__call__":
        raise _foreign("np", ufunc.__name__)
    if keywords:
        raise refuse(
            "a traced tensor cannot be stored in an array from outside the graph\n"
            "pass that array as an argument, or assign the result to a variable"
        )
    return apply(getattr(operator, _OPERATORS[ufunc.__name__]), *inputs)


def array_function(_: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if function.__name__ in ("shape", "ndim"):
        return getattr(args[0], function.__name__)
    if function.__name__ not in _FILLS:
        raise _foreign("np", function.__name__)
    return _like(function.__name__, *args, **kwargs)


def torch_function(_: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    name = function.__name__
    if name in _FILLS:
        return _like(name, *args, **(kwargs or {}))
    if name == "__getitem__":
        return active().tensor(args[0])[args[1]]
    if (name.endswith("_") and not name.endswith("__")) or name == "__setitem__":
        raise refuse(
            "a traced tensor cannot be stored in a tensor from outside the graph\n"
            "pass that tensor as an argument, or assign the result to a variable"
        )
    if function.__qualname__.startswith(("Tensor.", "TensorBase.")):
        # An operator of PyTorch's then leaves the work to the reflected one.
        return NotImplemented
    raise _foreign("torch", name)


def scalar_ufunc(_: Any, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
    """Operators stay run-time ones. Any other function gets this call's value."""
    trace = active()
    if ufunc.__name__ in _OPERATORS and method == "__call__" and not keywords:
        operands = (trace.lift(unboxed(x)) for x in inputs)
        return getattr(operator, _OPERATORS[ufunc.__name__])(*operands)
    return getattr(ufunc, method)(*trace.constant(inputs), **keywords)


def scalar_torch_function(
    _: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    if any(
        hasattr(kind, "__dlpack__") and not kind.__module__.startswith("torch") for kind in types
    ):
        return NotImplemented
    trace, name = active(), function.__name__
    if name in ("add", "sub", "mul", "div") and len(args) == 2 and not kwargs:
        return getattr(operator, name.replace("div", "truediv"))(*map(trace.lift, args))
    fix = trace.constant
    return function(*fix(args), **{name: fix(x) for name, x in (kwargs or {}).items()})
