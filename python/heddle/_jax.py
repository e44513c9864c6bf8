"""Launches, graphs and `hd.custom_vjp` functions on JAX's tracers. Importing this imports JAX.

Each becomes a bundle, which travels in the attributes of one XLA FFI call.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from . import _dtypes, _native, _targets, _tracing
from ._arrays.conversions import asarray, empty
from ._errors import CompileError, LaunchError
from ._frameworks import is_for_jax
from ._graph import arrays, trees
from ._graph.function import Graph, grad
from ._graph.ir.nodes import Node
from ._graph.tracing.locations import here
from ._launch.compiled import TensorSpec, stand_in
from ._launch.kernel import Kernel
from ._launch.tuples import map_arguments

if TYPE_CHECKING:
    from ._custom_vjp import CustomVjp

Function = Callable[..., Any]

# It names the layout of the call's buffers and attributes, which an exported program relies on.
_CALL = "heddle_bundle_v1"

for _platform, _handler in _native.xla_handlers().items():
    jax.ffi.register_ffi_target(_CALL, _handler, platform=_platform)


def _target() -> str:
    """That of JAX's default device."""
    device = jax.config.values["jax_default_device"]
    device = device if isinstance(device, jax.Device) else jax.local_devices(backend=device)[0]
    if device.platform == "cpu":
        target = _targets.check_target(_targets.target_for(_targets.HOST))
        if not _targets.device_for(target).is_host:
            raise LaunchError(f"JAX runs on the CPU here, so the target cannot be {target}")
        return target
    if device.platform != "gpu":
        raise LaunchError(f"Heddle has no target for JAX's device {device}")
    kind = "rocm" if "rocm" in device.client.platform_version.lower() else "cuda"
    return _targets.target_for(_targets.parse_device(f"{kind}:{device.local_hardware_id}"))


def _to_jax(x: Any) -> Any:
    if isinstance(x, jax.Ref):
        return x[...]
    return x if isinstance(x, jax.Array) else jnp.asarray(asarray(x).numpy())


def _spec(x: Any) -> TensorSpec:
    dtype = _dtypes.dtype(x.dtype)
    if dtype.bits < 8:
        raise LaunchError(f"XLA packs {dtype} as Heddle does not; convert it to a wider type")
    return TensorSpec(x.shape, dtype)


def _varying_axes(values: Any) -> frozenset[Any]:
    """The axes of a `jax.shard_map` along which any of the nested values differs."""
    tracers = (x for x in jax.tree.leaves(values) if isinstance(x, jax.core.Tracer))
    types = [jax.typeof(x).manual_axis_type for x in tracers if not isinstance(x, jax.Ref)]
    if any(each.unreduced for each in types):
        raise LaunchError("Heddle cannot take an unreduced array; jax.lax.psum it first")
    return frozenset().union(*(each.varying for each in types))


def _varying_alike(values: Any) -> Any:
    """Casts all arrays to vary along the same axes. The gradient of that cast sums over devices."""
    axes = _varying_axes(values)

    def cast(x: Any) -> Any:
        if not isinstance(x, jax.Array) or isinstance(x, jax.Ref):
            return x
        return jax.lax.pcast(x, tuple(sorted(axes - _varying_axes(x), key=str)), to="varying")

    return jax.tree.map(cast, values) if axes else values


def _type(shape: Any, dtype: Any, axes: frozenset[Any]) -> Any:
    untyped: Any = jax
    if not axes:
        return untyped.ShapeDtypeStruct(shape, dtype)
    whole = jax.NamedSharding(jax.sharding.get_abstract_mesh(), untyped.P())
    varying = untyped.sharding.ManualAxisType(varying=axes)
    return untyped.ShapeDtypeStruct(shape, dtype, sharding=whole, manual_axis_type=varying)


class _Program:
    """A function of a list of traced tensors that returns another, compiled for arrays like these.

    Attributes:
        updated: Which arguments it changes. Their new values follow its results.
    """

    def __init__(self, name: str, function: Function, like: Sequence[Any], target: str) -> None:
        def run(tensors: list[Any]) -> list[Any]:
            # Each result gets memory of its own, and a type that JAX has.
            return [x.to(jax.dtypes.canonicalize_dtype(x.dtype.numpy)) for x in function(tensors)]

        run.__name__ = name
        compiled = Graph(run).compile([*map(_spec, like)], target=target)
        bundle = compiled._bundle
        self._data = compiled._data
        self._captured = [*map(_to_jax, compiled._recording.captured)]
        arguments: Sequence[Any] = bundle.arguments
        self.updated = [at for at, x in enumerate(arguments) if x.updated]
        specs = [TensorSpec(x.shape, x.dtype, x.strides) for x in arguments]
        for x, given in zip(specs[len(like) :], self._captured, strict=True):
            if _spec(given) != x:
                raise LaunchError(
                    f"{name} captures an array that JAX cannot hold as it is; pass it"
                )
        arena = bundle.arena_bytes([stand_in(x, at) for at, x in enumerate(specs)])
        values = *bundle.results, *(arguments[at] for at in self.updated)
        types = [(x.shape, _dtypes.dtype(x.dtype).numpy) for x in values]
        self._types = [*types, ((arena or 1,), np.dtype(np.uint8))]
        self._aliases = dict(zip(self.updated, itertools.count(len(bundle.results))))

    def __call__(self, *tensors: Any) -> list[Any]:
        # Unless it is told, JAX takes an FFI call's results to be the same on all devices.
        axes = _varying_axes(tensors)
        call = jax.ffi.ffi_call(
            _CALL,
            [_type(*each, axes) for each in self._types],
            # With nothing to give, it is there to print or to assert.
            has_side_effect=len(self._types) == 1,
            vmap_method="sequential",
            input_output_aliases=self._aliases,
        )
        digest = hashlib.sha256(self._data).hexdigest()
        return list(call(*tensors, *self._captured, bundle=self._data, digest=digest))[:-1]


def _has_gradient(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.floating)) and x.dtype.itemsize > 1


def _differentiable(name: str, function: Function, forward: _Program, target: str) -> Function:
    """The backward graph takes only the arguments, and computes again what else it needs."""
    place = here()

    def run_forward(*primals: Any) -> tuple[list[Any], list[Any]]:
        tensors = [x.value for x in primals]
        return forward(*tensors), [_Saved(x.value, x.perturbed) for x in primals]

    def run_backward(saved: list[_Saved], cotangents: list[Any]) -> tuple[Any, ...]:
        wanted = [at for at, x in enumerate(saved) if x.is_wanted and _has_gradient(x.value)]
        zero = jax.custom_derivatives.SymbolicZero
        given = {i: g for i, g in enumerate(cotangents) if _has_gradient(g) and type(g) is not zero}

        def gradients(tensors: list[Any]) -> Any:
            def product(variables: list[Any]) -> Any:
                chosen = dict(zip(wanted, variables, strict=True))
                inputs = [chosen.get(at, x).copy() for at, x in enumerate(tensors[: len(saved)])]
                results = [*function(inputs), *(inputs[at] for at in forward.updated)]
                pairs = zip(given, tensors[len(saved) :], strict=True)
                return sum((results[i] * g).sum() for i, g in pairs)

            return grad(product)([tensors[at] for at in wanted])

        found = {}
        if wanted and given:
            tensors = [*(x.value for x in saved), *given.values()]
            try:
                backward = _Program(f"{name}.backward", gradients, tensors, target)
            except CompileError as error:
                # The line that made the call has left the stack by now.
                asker = here()
                if place and asker and (error.file, error.line) == (asker.file, asker.line):
                    raise place.error(error.message) from None
                raise
            found = dict(zip(wanted, backward(*tensors), strict=True))
        return tuple(found.get(at) for at in range(len(saved)))

    result = jax.custom_vjp(lambda *tensors: forward(*tensors))
    result.defvjp(run_forward, run_backward, symbolic_zeros=True)
    return result


@functools.partial(
    jax.tree_util.register_dataclass, data_fields=["value"], meta_fields=["is_wanted"]
)
@dataclasses.dataclass
class _Saved:
    value: Any
    is_wanted: bool


def _as_number(x: Node) -> Node:
    dtype = _dtypes.float64 if x.dtype.kind == "float" else _dtypes.int64
    return dataclasses.replace(arrays.cast(x, dtype), weak=True)


def call(name: str, function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Runs a function that can be traced as a graph. It may change arguments that are refs."""
    leaves: list[Any] = []
    tree = trees.flatten(jax.tree.map(_boxed, (tuple(args), kwargs)), leaves)
    leaves = [x.ref if isinstance(x, _Box) else x for x in leaves]
    places = [at for at, x in enumerate(leaves) if not isinstance(x, int | float)]
    tensors = [_to_jax(leaves[at]) for at in places]
    is_number = [not x.ndim and x.weak_type for x in tensors]
    returned: list[trees.Tree] = []

    def flat(traced: list[Any]) -> list[Any]:
        trace = _tracing.current.get()
        assert trace is not None
        traced = [
            trace.on_nodes(_as_number, x) if weak else x
            for x, weak in zip(traced, is_number, strict=True)
        ]
        given = dict(zip(places, traced, strict=True))
        args, kwargs = trees.unflatten(tree, (given.get(at, x) for at, x in enumerate(leaves)))
        results: list[Any] = []
        returned.append(trees.flatten(function(*args, **kwargs), results))
        return [*map(trace.tensor, results)]

    target = _target()
    program = _Program(name, flat, tensors, target)
    refs = [leaves[places[at]] for at in program.updated]
    if not all(isinstance(x, jax.Ref) for x in refs):
        raise LaunchError(
            f"{name} writes an argument, but JAX's arrays cannot change\n"
            "pass a jax.new_ref(array); or, to have a launch return a new array, its "
            "jax.ShapeDtypeStruct"
        )
    if any(_varying_axes(tensors[at]) != _varying_axes(tensors) for at in program.updated):
        raise LaunchError(
            f"{name} writes a ref that is the same on all devices, from arguments that are not\n"
            'make the ref of jax.lax.pcast(array, axes, to="varying")'
        )
    run = _differentiable(name, flat, program, target)
    if jax.sharding.get_abstract_mesh().manual_axes:
        # By itself, `jax.shard_map` cannot run a `jax.custom_vjp` that has symbolic zeros.
        run = jax.jit(run)
    results = run(*_varying_alike(tensors))
    for ref, value in zip(refs, results[len(results) - len(refs) :], strict=True):
        ref[...] = value
    return trees.unflatten(returned[0], iter(results))


class _Box:
    """Lets a ref pass for a tensor while arguments are flattened."""

    __dlpack__ = None

    def __init__(self, ref: Any) -> None:
        self.ref = ref


def _boxed(x: Any) -> Any:
    return _Box(x) if isinstance(x, jax.Ref) else x


def launch(kernel: Kernel, grid: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Returns a new array for each `jax.ShapeDtypeStruct`: none, one, or a tuple of them."""

    def run(*args: Any, **kwargs: Any) -> Any:
        made = []

        def allocate(x: Any) -> Any:
            if not isinstance(x, jax.ShapeDtypeStruct):
                return x
            made.append(empty(x.shape, _spec(x).dtype))
            return made[-1]

        # By position, so that the results' order does not depend on that of keywords.
        order = [name for name in kernel._dispatcher.parameters if name in kwargs]
        values, named = map_arguments(
            kernel._dispatcher, args, dict.fromkeys(order) | kwargs, allocate
        )
        kernel[grid](*values, **named)
        return made[0] if len(made) == 1 else tuple(made) or None

    return call(kernel._dispatcher.name, run, args, kwargs)


def custom_vjp(function: CustomVjp[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if function._in_graph is not None:
        return call(function._name, function, args, kwargs)
    if not function._rules:
        return function._function(*args, **kwargs)
    args = function._by_position(args, kwargs, lambda _: False)
    # JAX gets only the arguments that hold tracers. It lets none of those be a `nondiff_argnums`,
    # so such ones travel with the residuals.
    traced = {at: x for at, x in enumerate(args) if is_for_jax(x)}
    others = [at for at in range(len(args)) if at not in function._nondiff]

    def complete(given: dict[int, Any]) -> list[Any]:
        return [given.get(at, x) for at, x in enumerate(args)]

    def forward(*values: Any) -> tuple[Any, Any]:
        given = dict(zip(traced, values, strict=True))
        result, residuals = function._rules[0](*complete(given))
        return result, ({at: x for at, x in given.items() if at not in others}, residuals)

    def backward(saved: Any, cotangent: Any) -> tuple[Any, ...]:
        fixed = [complete(saved[0])[at] for at in function._nondiff]
        gradients = function._rules[1](*fixed, saved[1], cotangent)
        if not isinstance(gradients, tuple | list) or len(gradients) != len(others):
            raise LaunchError(
                f"the backward rule of {function._name} must return a tuple of {len(others)}: "
                f"a gradient or None for each of {', '.join(map(function._label, others))}"
            )
        return tuple(map(dict(zip(others, gradients, strict=True)).get, traced))

    @jax.custom_vjp
    def rule(*values: Any) -> Any:
        return function._function(*complete(dict(zip(traced, values, strict=True))))

    rule.defvjp(forward, backward)
    return rule(*_varying_alike([*traced.values()]))
