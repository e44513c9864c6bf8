"""Where PyTorch's and JAX's tracers enter. A framework is imported only once it has called."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ._errors import LaunchError

if TYPE_CHECKING:
    from ._launch.kernel import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])


def is_torch(x: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def importer_for(array: Any) -> Callable[[Any], Any] | None:
    """The `from_dlpack` of the library that an array is of, if that has one."""
    if hasattr(array, "__array_namespace__"):
        library = array.__array_namespace__()
    else:
        library = sys.modules.get(type(array).__module__.partition(".")[0])
    return getattr(library, "from_dlpack", None)


def is_fake(x: object) -> bool:
    """Whether it is a PyTorch tensor that is being traced, and has no memory."""
    fakes = sys.modules.get("torch._subclasses.fake_tensor")
    if fakes is None:
        return False
    plain = sys.modules["torch"].Tensor
    return type(x) is not plain and isinstance(x, plain) and bool(fakes.is_fake(x))


def is_symbolic(x: object) -> bool:
    """Whether it is a size that PyTorch is tracing. Making an `int` of it would fix its value."""
    return type(x).__name__ == "SymInt"


def as_tuple(x: Any) -> Any:
    """An object such as an `hd.Quantized` stands for the named tuple of its `_as_fields`."""
    return x._as_fields() if hasattr(type(x), "_as_fields") else x


def leaves(values: Iterable[Any]) -> list[Any]:
    """What nested lists and tuples hold. Each is opened once, as a constant may repeat them."""
    found, opened, pending = [], {}, [*values][::-1]
    while pending:
        if not isinstance(x := as_tuple(pending.pop()), list | tuple):
            found.append(x)
        elif id(x) not in opened:
            opened[id(x)] = x
            pending += reversed(x)
    return found


def is_for_jax(values: Any) -> bool:
    """Whether nested values hold a tracer, a ref or a mere shape, which only XLA can use."""
    jax = sys.modules.get("jax")
    if jax is None or not hasattr(jax, "ffi"):
        return False
    kinds = jax.core.Tracer, jax.Ref, jax.ShapeDtypeStruct
    return any(isinstance(x, kinds) for x in jax.tree_util.tree_leaves(values))


def refuse_jax(name: str, values: Any) -> None:
    """For a graph that is compiled already."""
    if is_for_jax(values):
        raise LaunchError(
            f"{name} is a compiled bundle, which JAX cannot trace\n"
            "call it outside jax.jit, or give JAX the @hd.graph function itself"
        )


def divert(kernel: Kernel, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Gets a launch that was refused. Returns NotImplemented unless a framework is tracing it."""
    values = leaves((*args, *kwargs.values()))
    if any(map(is_fake, values)):
        from ._torch import launches

        return launches.trace(kernel, grid, args, kwargs)
    if is_for_jax(values):
        from . import _jax

        return _jax.launch(kernel, grid, args, kwargs)
    return NotImplemented


# Dynamo traces a function's `_torchdynamo_inline` in its place, and it does run `import`. So these
# cost an eager call nothing, and need no registration with a PyTorch that may be imported later.


def traced_as(stand_in: Callable[..., Any]) -> Callable[[Function], Function]:
    def mark(function: Function) -> Function:
        function._torchdynamo_inline = stand_in  # type: ignore[attr-defined]
        return function

    return mark


def _dynamo() -> Any:
    import heddle._torch.dynamo as dynamo

    return dynamo


# A method's stand-in must have no closure: Dynamo would look for it on the method.
def dynamo_subscript(kernel: Kernel, grid: Any) -> Any:
    return _dynamo().Scheduled(kernel, ())[grid]


def dynamo_options(kernel: Kernel, /, **options: Any) -> Any:
    return _dynamo().Scheduled(kernel, ()).options(**options)


def dynamo_custom_vjp(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _dynamo().custom_vjp(function, args, kwargs)


def dynamo_cdiv(x: Any, y: Any) -> Any:
    return (x + y - 1) // y if y > 0 else -(-x // y) if y else 0


def dynamo_library(function: str | Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: _dynamo().library(function, args, kwargs)


@traced_as(lambda: True)
def _is_dynamo() -> bool:
    return False


def untraced(function: Function) -> Function:
    """Makes `torch.compile` end its graph at the function, and run all of it as it is."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if _is_dynamo():
            return _dynamo().run_untraced(function, args, kwargs)
        return function(*args, **kwargs)

    return cast(Function, call)
