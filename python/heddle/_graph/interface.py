"""Between a function's nested values and a bundle's flat ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.array import Array
from .._distributed.sharded import Sharded
from .._errors import LaunchError
from .._frameworks import is_torch, refuse_jax
from .ir.sizes import Extent, Shape, evaluate
from .program import Source, read_symbols
from .trees import Mismatch, Tree, is_tensor, match, unflatten


def exemplar(inputs: Tree, leaves: Sequence[Any]) -> Any:
    """The tensor whose kind the results take. Those of a quantized weight are the last resort."""
    first = next((x for x in leaves if type(x) not in (int, float, bool)), None)
    if type(first) is not Array and not isinstance(first, Sharded):
        return first
    pairs = zip(leaves, inputs.are_weights(), strict=False)
    tensors = [x for x, is_weight in pairs if is_tensor(x) and not is_weight]
    if tensors and isinstance(tensors[0], Sharded) and tensors[0].memory:
        # What is kept on the host or on disk may never have been on the GPU that the rest are on.
        return next(filter(_is_on_gpu, tensors), tensors[0])
    return tensors[0] if tensors else first


def _is_on_gpu(x: Any) -> bool:
    array = x._like if isinstance(x, Sharded) else x
    if is_torch(array):
        return bool(array.device.type != "cpu")
    return isinstance(array, Array) and not array._device.is_host


class Window(NamedTuple):
    """A view, in elements from the first of the tensor that it is on."""

    shape: Shape
    strides: Shape
    offset: Extent

    def on(self, base: Any, symbols: Sequence[int]) -> Any:
        """A copy, if arrays of this kind have no such view."""
        shape, strides = ([evaluate(n, symbols) for n in each] for each in self[:2])
        offset = 0 if 0 in shape else evaluate(self.offset, symbols)
        if is_torch(base):
            flipped = [dim for dim, stride in enumerate(strides) if stride < 0 < shape[dim] - 1]
            offset += sum((shape[dim] - 1) * strides[dim] for dim in flipped if 0 not in shape)
            view = base.as_strided(shape, [*map(abs, strides)], base.storage_offset() + offset)
            return view.flip(flipped) if flipped else view
        view = (base if isinstance(base, Array) else Array(base))._view(shape, strides, offset)
        if isinstance(base, Array | np.ndarray):
            return view if isinstance(base, Array) else view.numpy()
        from ..ops._operands import Operand

        return Operand.of(view.copy(), "out", rank=0).like(base)


class Output(NamedTuple):
    """A leaf of what a function returns."""

    #: "result", "argument", or "number" for a result of shape () that becomes a Python number.
    source: str
    position: int
    window: Window | None = None


def by_name(
    positional: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    names = [
        *positional[: len(args)],
        *(f"argument {i}" for i in range(len(positional), len(args))),
    ]
    if repeated := kwargs.keys() & names:
        raise TypeError(f"the argument '{min(repeated)}' is given twice")
    return dict(zip(names, args, strict=True), **kwargs)


class Interface(NamedTuple):
    name: str
    #: The names of the parameters that can be passed by position.
    positional: tuple[str, ...]
    #: A dict, by those names and the keywords.
    inputs: Tree
    outputs: Tree
    leaves: tuple[Output, ...]
    symbols: tuple[Source, ...]

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """For a graph that is compiled already. A constant argument may be left out."""
        refuse_jax(self.name, (args, kwargs))
        given, leaves = by_name(self.positional, args, kwargs), list[Any]()
        try:
            for name, tree in zip(self.inputs.detail[1], self.inputs.children, strict=True):
                if name in given:
                    match(tree, given.pop(name), name, leaves)
                elif tree.kind != "constant":
                    raise Mismatch(f"{name} is missing")
            for name in given:
                raise Mismatch(f"it was compiled without {name}")
        except Mismatch as error:
            raise LaunchError(f"{self.name}: {error}") from None
        return leaves

    def assemble(self, arguments: Sequence[Any], results: Sequence[Any]) -> Any:
        has_windows = any(leaf.window for leaf in self.leaves)
        symbols = read_symbols(self.symbols, arguments) if has_windows else ()

        def make(leaf: Output) -> Any:
            base = (arguments if leaf.source == "argument" else results)[leaf.position]
            if leaf.source == "number":
                return (base.numpy() if isinstance(base, Array) else base).item()
            return leaf.window.on(base, symbols) if leaf.window else base

        return unflatten(self.outputs, map(make, self.leaves))
