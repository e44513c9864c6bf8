"""Functions with a gradient of their own."""

from __future__ import annotations

import contextvars
import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar, cast, overload

from . import _tracing
from ._determinism import deterministic, is_deterministic
from ._errors import LaunchError
from ._frameworks import dynamo_custom_vjp, is_for_jax, is_torch, traced_as

Function = Callable[..., Any]
P = ParamSpec("P")
R = TypeVar("R")


def _torch() -> Any:
    """PyTorch, if the program has imported it. Heddle never does."""
    return sys.modules.get("torch")


def _is_tracked(x: Any) -> bool:
    """Whether `x` is or holds a tensor that requires a gradient."""
    if is_torch(x):
        return bool(x.requires_grad)
    if isinstance(x, tuple | list | dict):
        return any(map(_is_tracked, x.values() if isinstance(x, dict) else x))
    return False


def _leaves(x: Any) -> list[Any]:
    """All that nested tuples, lists and dicts hold, in order."""
    if isinstance(x, tuple | list | dict):
        return [
            leaf for item in (x.values() if isinstance(x, dict) else x) for leaf in _leaves(item)
        ]
    return [x]


def _map(function: Function, x: Any) -> Any:
    """The same nesting, with `function` applied to each leaf in order."""
    if isinstance(x, dict):
        return {key: _map(function, item) for key, item in x.items()}
    if isinstance(x, tuple | list):
        return getattr(x, "_make", type(x))([_map(function, item) for item in x])
    return function(x)


class _Skeleton:
    """A nested value without its tensors, which are autograd's to keep."""

    _HOLE = object()

    def __init__(self, value: Any) -> None:
        self._value = _map(lambda x: self._HOLE if is_torch(x) else x, value)

    def fill(self, tensors: Iterable[Any]) -> Any:
        supply = iter(tensors)
        return _map(lambda x: next(supply) if x is self._HOLE else x, self._value)


def _tensors(x: Any) -> list[Any]:
    return [leaf for leaf in _leaves(x) if is_torch(leaf)]


def _has_tangent(x: Any) -> bool:
    """Whether `x` holds a dual tensor, whose tangent a kernel would silently drop."""
    forward = _torch().autograd.forward_ad
    return forward._current_level >= 0 and any(
        forward.unpack_dual(tensor).tangent is not None for tensor in _tensors(x)
    )


class _Call:
    """One call that autograd records: what its backward needs of its forward."""

    def __init__(self, function: CustomVjp[..., Any], args: tuple[Any, ...]) -> None:
        self.name = function._name
        self._rules = function._rules
        self._fixed = [args[i] for i in function._nondiff]
        # Each other argument, with the shape of each tensor in it.
        self._expected = [
            (function._label(i), _map(lambda x: _Shape(x) if is_torch(x) else None, arg))
            for i, arg in enumerate(args)
            if i not in function._nondiff
        ]

    def forward(self, node: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
        # PyTorch may run the backward on another thread, or after a `with` block has ended.
        self._context = contextvars.copy_context()
        outputs, saved = self.run_forward(args)
        node.save_for_backward(*saved)
        return tuple(outputs)

    def run_forward(self, args: tuple[Any, ...]) -> tuple[list[Any], list[Any]]:
        """The tensors of the result, and those of the residuals."""
        pair = self._rules[0](*args)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise LaunchError(f"the forward rule of {self.name} must return (result, residuals)")
        self.result, self._residuals = map(_Skeleton, pair)
        outputs = _tensors(pair[0])
        if not outputs:
            raise LaunchError(f"{self.name} must return PyTorch tensors to be differentiated")
        return outputs, _tensors(pair[1])

    def backward(self, saved: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        asked = is_deterministic()

        def run() -> list[Any]:
            with deterministic(asked or is_deterministic()), _torch().no_grad():
                return self.run_backward(saved, cotangents)

        return self._context.copy().run(run)

    def run_backward(self, saved: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        residuals, cotangent = self._residuals.fill(saved), self.result.fill(cotangents)
        gradients = self._rules[1](*self._fixed, residuals, cotangent)
        if not isinstance(gradients, tuple | list) or len(gradients) != len(self._expected):
            raise LaunchError(
                f"the backward rule of {self.name} must return a tuple of {len(self._expected)}: "
                f"a gradient or None for each of {', '.join(name for name, _ in self._expected)}"
            )
        return [
            leaf
            for (name, expected), gradient in zip(self._expected, gradients, strict=True)
            for leaf in self._match(name, expected, gradient)
        ]

    def _match(self, name: str, expected: Any, gradient: Any) -> list[Any]:
        """The gradient of each tensor in an argument."""
        if gradient is None or expected is None:
            return [None for leaf in _leaves(expected) if leaf is not None]
        if isinstance(expected, _Shape):
            if is_torch(gradient) and gradient.shape == expected.extents:
                return [gradient]
            wanted = f"a tensor of shape {tuple(expected.extents)}"
        elif isinstance(expected, dict):
            if isinstance(gradient, dict) and gradient.keys() == expected.keys():
                return self._match_items(name, expected, gradient, expected)
            wanted = f"a dict with the keys {list(expected)}"
        else:
            if isinstance(gradient, tuple | list) and len(gradient) == len(expected):
                return self._match_items(name, expected, gradient, range(len(expected)))
            wanted = f"a tuple or list of {len(expected)}"
        given = f"a {type(gradient).__name__}"
        if is_torch(gradient):
            given = f"a tensor of shape {tuple(gradient.shape)}"
        raise LaunchError(
            f"the backward rule of {self.name} gave {given} for {name}, which needs {wanted}"
        )

    def _match_items(self, name: str, expected: Any, given: Any, keys: Iterable[Any]) -> list[Any]:
        return [x for k in keys for x in self._match(f"{name}[{k!r}]", expected[k], given[k])]


class _Shape:
    """Stands for a tensor argument. Unlike a tuple, it is a leaf."""

    def __init__(self, tensor: Any) -> None:
        self.extents = tensor.shape


@functools.cache
def _node() -> Any:
    """The autograd function, defined once PyTorch is there."""
    torch = _torch()

    class NoSecondDerivative(torch.autograd.Function):  # type: ignore[misc,name-defined]
        @staticmethod
        def forward(node: Any, name: str, gradient: Any, *sources: Any) -> Any:
            node.function = name
            return gradient.detach()

        @staticmethod
        def backward(node: Any, _: Any) -> None:
            raise LaunchError(f"{node.function} has no second derivative")

    class CustomVjp(torch.autograd.Function):  # type: ignore[misc,name-defined]
        @staticmethod
        def forward(node: Any, call: _Call, args: tuple[Any, ...], *inputs: Any) -> Any:
            node.call = call
            return call.forward(node, args)

        @staticmethod
        def backward(node: Any, *cotangents: Any) -> Any:
            saved = node.saved_tensors
            # A gradient that PyTorch knows to be zero may have no memory.
            dense = [c.clone() if c._is_zerotensor() else c for c in cotangents]
            gradients = node.call.backward(saved, dense)
            if torch.is_grad_enabled():
                # Under create_graph, the gradients must not pass for constants.
                sources = torch.empty(0, requires_grad=True), *saved, *cotangents
                guard = functools.partial(NoSecondDerivative.apply, node.call.name)
                gradients = [None if g is None else guard(g, *sources) for g in gradients]
            return None, None, *gradients

    return CustomVjp


class CustomVjp(Generic[P, R]):
    """A function that `hd.custom_vjp` has wrapped. Give it its gradient with `defvjp`."""

    def __init__(self, function: Callable[P, R], nondiff_argnums: Iterable[int]) -> None:
        if not callable(function):
            raise LaunchError(f"hd.custom_vjp takes a function, not a {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function: Function = function
        self._name: str = getattr(function, "__name__", type(function).__name__).lstrip("_")
        self._signature = inspect.signature(function)
        self._parameters = [
            name
            for name, each in self._signature.parameters.items()
            if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        ]
        self._nondiff = sorted(set(nondiff_argnums))
        self._rules: tuple[Function, ...] = ()
        #: What a graph calls instead, if the function can be said in the graph's own ops.
        self._in_graph: Function | None = None

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """Defines the gradient.

        Args:
            fwd: Takes the function's arguments, and returns its result and any residuals.
            bwd: Takes the `nondiff_argnums` arguments, the residuals and the result's gradient.
                Returns a tuple with a gradient, or None for zero, for each other argument.
        """
        if not callable(fwd) or not callable(bwd):
            raise LaunchError(f"{self._name}.defvjp takes two functions")
        self._rules = fwd, bwd

    @traced_as(dynamo_custom_vjp)
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return cast(R, self._call(args, kwargs))

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (trace := _tracing.current.get()) is not None:
            return trace.custom_vjp(self, args, kwargs)
        if is_for_jax((args, kwargs)):
            from . import _jax

            return _jax.custom_vjp(self, args, kwargs)
        torch = _torch()
        if torch is not None and _has_tangent((args, kwargs)):
            raise LaunchError(f"{self._name} has no forward-mode derivative; use backward()")
        if torch is None or not torch.is_grad_enabled() or not _is_tracked((args, kwargs)):
            return self._function(*args, **kwargs)
        call, args, inputs = self._record(args, kwargs)
        outputs = _node().apply(call, args, *inputs)
        return call.result.fill(outputs)

    def _record(self, args: Any, kwargs: Any) -> tuple[_Call, tuple[Any, ...], list[Any]]:
        """A call for autograd, its arguments by position, and the tensors that have gradients."""
        if not self._rules:
            raise LaunchError(f"{self._name} has no gradient; define it with {self._name}.defvjp")
        args = self._by_position(args, kwargs)
        inputs = _tensors([arg for i, arg in enumerate(args) if i not in self._nondiff])
        return _Call(self, args), args, inputs

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def _label(self, position: int) -> str:
        named = position < len(self._parameters)
        return f"'{self._parameters[position]}'" if named else f"argument {position}"

    def _by_position(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], is_tracked: Function = _is_tracked
    ) -> tuple[Any, ...]:
        if kwargs or not len(args) == len(self._parameters) == len(self._signature.parameters):
            bound = self._signature.bind(*args, **kwargs)
            bound.apply_defaults()
            if bound.kwargs:
                raise LaunchError(
                    f"'{next(iter(bound.kwargs))}' of {self._name} must not be keyword-only, "
                    "since the gradient's rules take arguments by position"
                )
            args = bound.args
        for i in self._nondiff:
            if not 0 <= i < len(args):
                raise LaunchError(f"nondiff_argnums has {i}, but {self._name} takes {len(args)}")
            if is_tracked(args[i]):
                raise LaunchError(
                    f"{self._label(i)} of {self._name} requires a gradient, but has none; detach it"
                )
        return args


@overload
def custom_vjp(
    function: Callable[P, R], nondiff_argnums: Iterable[int] = ()
) -> CustomVjp[P, R]: ...
@overload
def custom_vjp(
    *, nondiff_argnums: Iterable[int] = ()
) -> Callable[[Callable[P, R]], CustomVjp[P, R]]: ...
def custom_vjp(function: Function | None = None, nondiff_argnums: Iterable[int] = ()) -> Any:
    """Lets PyTorch and `hd.grad` differentiate a function that allocates and launches kernels.

    Args:
        function: It runs as it is whenever no gradient is wanted.
        nondiff_argnums: The positions of arguments that have no gradient. The backward rule
            receives them first.
    """
    if function is None:
        return functools.partial(CustomVjp, nondiff_argnums=nondiff_argnums)
    return CustomVjp(function, nondiff_argnums)
