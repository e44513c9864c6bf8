"""Gradients while a graph is traced: `hd.grad`, `hd.recompute` and `hd.custom_vjp`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..._errors import CompileError
from ..._frontend.operations.ir import describe
from ..._tracing import current
from .. import arrays
from ..ir.nodes import Node
from ..trees import Tree, flatten, is_tensor, leaves_of, map_tensors, unflatten
from .locations import active, located
from .scalars import Scalar
from .tensor import Traced

if TYPE_CHECKING:
    from ..._custom_vjp import CustomVjp

Function = Callable[..., Any]


def has_gradient(x: Node | Traced) -> bool:
    return x.dtype.kind == "float" and not x.dtype.is_narrow


def _without_weights(tree: Tree) -> Tree:
    """A quantized weight has no gradient."""
    if tree.kind in ("quantized", "packed"):
        return flatten(None, [])
    return tree._replace(children=tuple(map(_without_weights, tree.children)))


@located
def value_and_grad(
    function: Function, argnums: Sequence[int], has_aux: bool, args: Sequence[Any], kwargs: Any
) -> tuple[Any, list[Any]]:
    trace = active()
    b = trace.builder
    if not all(-len(args) <= i < len(args) for i in argnums):
        raise CompileError(f"argnums is {argnums}, but {len(args)} arguments came by position")
    argnums = [i % len(args) for i in argnums]
    if len(set(argnums)) < len(argnums):
        raise CompileError(f"argnums names an argument twice: {argnums}")
    leaves: list[Any] = []
    tree = flatten([args[i] for i in argnums], leaves)
    names = [
        n for i, child in zip(argnums, tree.children, strict=True) for n in child.names(f"{i}")
    ]
    sources = {at: trace.tensor(leaves[at]) for at, x in enumerate(tree.are_weights()) if not x}
    for at, x in sources.items():
        if not has_gradient(x):
            raise CompileError(
                f"cannot differentiate by argument {names[at]}, which holds {x.dtype}\n"
                "only floats of 16 bits or more have gradients"
            )

    with b.variables([x.node for x in sources.values()]) as variables:
        inner = dict(zip(sources, map(Traced, variables), strict=True))
        given = unflatten(tree, (inner.get(at, x) for at, x in enumerate(leaves)))
        replaced = dict(zip(argnums, given, strict=True))
        returned = function(*(replaced.get(i, x) for i, x in enumerate(args)), **kwargs)
        if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise CompileError(
                f"with has_aux the function must return (value, aux), not {describe(returned)}"
            )
        value = returned[0] if has_aux else returned
        is_number = is_tensor(value) or isinstance(value, Scalar | float)
        if not is_number or (loss := trace.tensor(value)).ndim or not has_gradient(loss):
            raise CompileError(
                f"a gradient is of one float, but the function returned "
                f"{value if is_number else describe(value)}\n"
                "reduce it with hd.sum or hd.mean; has_aux=True lets it return (value, aux)"
            )
        results = b.gradient([loss.node], [b.constant(1, loss.dtype)], variables)
    for at, x in inner.items():
        if x.storage.node is not x.storage.first:
            sources[at].write(x.storage.node)
    return returned, unflatten(_without_weights(tree), map(Traced, results))


def stop_gradient(x: Any) -> Any:
    if current.get() is not None:
        x = _lift(x)
    return map_tensors(lambda each: each.detach() if hasattr(each, "detach") else each, x)


def _lift(x: Any) -> Any:
    return map_tensors(active().lift, x)


def _with_nodes(x: Any, nodes: Sequence[Node], chosen: Callable[[Any], bool]) -> Any:
    supply = iter(nodes)
    return map_tensors(lambda each: Traced(next(supply)) if chosen(each) else each, x)


def _is_traced(x: object) -> bool:
    return isinstance(x, Traced)


def _is_wide(x: object) -> bool:
    return isinstance(x, Traced) and has_gradient(x)


@located
def recompute(function: Function, args: Sequence[Any], kwargs: Any) -> Any:
    returned: list[Any] = []

    def compute() -> list[Node]:
        returned.append(function(*args, **kwargs))
        return [x.node for x in leaves_of(returned) if _is_traced(x)]

    nodes = active().builder.recompute(compute)
    return _with_nodes(returned[0], nodes, _is_traced)


def _pair_up(name: str, given: Any, gradient: Any) -> list[Node | None]:
    """The gradient of each tensor of wide floats in an argument."""
    count = sum(map(_is_wide, leaves_of(given)))
    if gradient is None or not count:
        return [None] * count
    if isinstance(given, Traced):
        if is_tensor(gradient) and (x := active().tensor(gradient)).shape == given.shape:
            return [x.node]
        wanted = f"a tensor of shape {given.shape}"
    elif isinstance(given, tuple | list):
        if isinstance(gradient, tuple | list) and len(gradient) == len(given):
            pairs = enumerate(zip(given, gradient, strict=True))
            return [x for i, pair in pairs for x in _pair_up(f"{name}[{i}]", *pair)]
        wanted = f"a tuple or list of {len(given)}"
    elif isinstance(given, dict):
        if isinstance(gradient, dict) and gradient.keys() == given.keys():
            return [x for k in given for x in _pair_up(f"{name}[{k!r}]", given[k], gradient[k])]
        wanted = f"a dict with the keys {list(given)}"
    elif type(gradient) is type(given):
        return _pair_up(name, vars(given), vars(gradient))
    else:
        wanted = f"a {type(given).__name__}"
    shown = repr(gradient) if is_tensor(gradient) else describe(gradient)
    raise CompileError(f"the backward rule gave {shown} for {name}, which needs {wanted}")


@located
def custom_vjp(function: CustomVjp[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    trace, name = active(), function._name
    b = trace.builder
    args, kwargs = _lift((args, kwargs))
    if function._in_graph is not None:
        return function._in_graph(*args, **kwargs)

    def varies(x: Any) -> bool:
        return any(_is_traced(each) and b.varies(each.storage.node) for each in leaves_of(x))

    if not varies((args, kwargs)):
        return function._function(*args, **kwargs)
    if not function._rules:
        raise CompileError(f"{name} has no gradient; define it with {name}.defvjp")
    args = function._by_position(args, kwargs, varies)
    others = {i: x for i, x in enumerate(args) if i not in function._nondiff}
    sources = [x for x in leaves_of(list(others.values())) if _is_wide(x)]
    inputs = [x.node for x in sources]

    # Where nothing differentiates the rule, it gets nodes that do not vary. Any that do, it took
    # from elsewhere.
    is_last = b.order == 1

    def stand_in(x: Any) -> Any:
        if not _is_wide(x):
            return x
        return Traced(dataclasses.replace(x.node, levels=0) if is_last else x.node)

    given = map_tensors(stand_in, args)
    with b.in_rule():
        pair = function._rules[0](*given)
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise CompileError(f"the forward rule of {name} must return (result, residuals)")
    if any(_is_wide(x) and x.storage.node is not x.storage.first for x in leaves_of(given)):
        raise CompileError(f"{name} changes an argument in place, so it cannot be differentiated")
    result, residuals = _lift(pair)
    outputs = [x.node for x in leaves_of(result) if _is_wide(x)]
    if is_last and any(map(b.depends, outputs)):
        raise CompileError(
            f"{name} closes over a tensor that is being differentiated\npass it as an argument"
        )
    kept = [x.node for x in leaves_of(residuals) if _is_traced(x)]

    def backward(*cotangents: Node) -> list[Node | None]:
        supply = iter(cotangents)

        def cotangent(x: Any) -> Any:
            return Traced(next(supply) if _is_wide(x) else arrays.full(b, x.view.shape, 0, x.dtype))

        fixed = [args[i] for i in function._nondiff]
        saved = _with_nodes(residuals, kept, _is_traced)
        gradients = function._rules[1](*fixed, saved, map_tensors(cotangent, result))
        labels = [function._label(i) for i in others]
        if not isinstance(gradients, tuple | list) or len(gradients) != len(others):
            raise CompileError(
                f"the backward rule of {name} must return a tuple of {len(others)}: "
                f"a gradient or None for each of {', '.join(labels)}"
            )
        items = zip(labels, others.values(), gradients, strict=True)
        return [x for label, *item in items for x in _pair_up(f"{label} of {name}", *item)]

    return _with_nodes(result, b.custom(outputs, inputs, backward), _is_wide) if outputs else result
