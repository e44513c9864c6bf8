"""How a saved bundle's arguments and results nest. It is JSON, in the bundle's notes."""

from __future__ import annotations

import json
import os
from typing import Any

from .. import _dtypes
from .._arrays.packed import Format
from .._distributed import runs
from .._distributed.dtensor import as_given, call_on_parts
from .._distributed.mesh import Mesh
from .._errors import CompileError, Error, FileError
from .autograd import without_gradient
from .bundle import Bundle
from .interface import Interface, Output, Window, exemplar
from .ir.sizes import Extent, from_json, to_json
from .program import Source
from .tracing.packed import Packing
from .trees import LEAVES, Constant, Tree

_VERSION = 1
_PLAIN = (type(None), bool, int, float, str)


def _write_value(x: Any) -> Any:
    if isinstance(x, _dtypes.DType):
        return {"dtype": x.name}
    if type(x) in (tuple, list):
        return {type(x).__name__: [*map(_write_value, x)]}
    if type(x) not in _PLAIN:
        raise CompileError(
            f"a bundle cannot hold {x!r} among its arguments or results\n"
            "let the function capture it, or use None, a number, a string or a dtype"
        )
    return x


def _read_value(x: Any) -> Any:
    match x:
        case {"dtype": str(name)}:
            return _dtypes.dtype(name)
        case {"tuple": list(items)} | {"list": list(items)}:
            return (tuple if "tuple" in x else list)(map(_read_value, items))
    if type(x) not in _PLAIN:
        raise ValueError("a constant is of no known kind")
    return x


def _write_tree(tree: Tree, is_input: bool) -> Any:
    """A class is not saved: a named tuple comes back as a tuple, and a dataclass as a dict."""
    kind, detail, children = tree
    inner = [_write_tree(child, is_input) for child in children]
    if kind in LEAVES:
        return kind
    if kind == "constant":
        return [kind, _write_value(detail.value)]
    if kind in ("dict", "object"):
        return [kind if is_input else "dict", [*map(_write_value, detail[1])], inner]
    if kind == "packed":
        return [kind, [detail.format.dtype.name, detail.format.order, *detail[1:]], inner]
    return [kind, detail if kind == "quantized" else None, inner]


def _read_tree(x: Any, is_input: bool) -> Tree:
    match x:
        case str() if x in LEAVES:
            return LEAVES[x]
        case ["constant", value]:
            return Tree("constant", Constant(_read_value(value)))
        case [str(kind), detail, list(inner)]:
            children = tuple(_read_tree(each, is_input) for each in inner)
            match kind, detail, len(children):
                case "tuple" | "list", None, _:
                    return Tree(kind, tuple if kind == "tuple" else list, children)
                case "dict", list(keys), count if count == len(keys):
                    return Tree(kind, (dict, _keys(keys)), children)
                case "object", list(keys), count if count == len(keys) and is_input:
                    return Tree(kind, (object, tuple(map(str, keys))), children)
                case "quantized", int(), 4:
                    return Tree(kind, detail, children)
                case "packed", [name, list(order), int(), int(), int(), bool()], 1:
                    format = Format(_dtypes.dtype(name), tuple(order))
                    return Tree(kind, Packing(format, *detail[2:]), children)
    raise ValueError("a nesting is of no known kind")


def _keys(keys: list[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(map(_read_value, keys)))


def describe(interface: Interface) -> str:
    def leaf(output: Output) -> Any:
        if output.window is None:
            return output[:2]
        shape, strides, offset = output.window
        return *output[:2], [*map(to_json, shape)], [*map(to_json, strides)], to_json(offset)

    notes = {
        "version": _VERSION,
        "positional": interface.positional,
        "inputs": _write_tree(interface.inputs, True),
        "outputs": _write_tree(interface.outputs, False),
        "leaves": [*map(leaf, interface.leaves)],
        "symbols": interface.symbols,
    }
    return json.dumps(notes)


def _read_interface(notes: Any, bundle: Bundle) -> Interface:
    inputs, outputs = _read_tree(notes["inputs"], True), _read_tree(notes["outputs"], False)
    count = len([*inputs.names("")])
    symbols = tuple(Source(*each) for each in notes["symbols"])

    def size(x: Any) -> Extent:
        return from_json(x, len(symbols))

    def leaf(source: str, position: int, *window: Any) -> Output:
        limit = {"argument": count, "result": len(bundle.results), "number": len(bundle.results)}
        if position not in range(limit[source]):
            raise ValueError(f"there is no {source} {position}")
        if not window:
            return Output(source, position)
        shape, strides = zip(*zip(*window[:2], strict=True), strict=True) if window[0] else ((), ())
        made = Window(tuple(map(size, shape)), tuple(map(size, strides)), size(window[2]))
        return Output(source, position, made)

    leaves = tuple(leaf(*each) for each in notes["leaves"])
    if inputs.kind != "dict" or len(leaves) != len([*outputs.names("")]):
        raise ValueError("the nesting does not suit its leaves")
    given = [x for x in symbols if x.field != "shard"]
    if not all(
        x.position in range(count) and x.field in ("value", "shape", "strides") for x in given
    ):
        raise ValueError("a symbol comes from no argument")
    positional = tuple(map(str, notes["positional"]))
    return Interface(bundle.name, positional, inputs, outputs, leaves, symbols)


class SavedGraph:
    """A bundle that takes and returns what the function did that it was saved from.

    Attributes:
        target: The target's name.
        mesh: The ranks that must call it together, or None.
    """

    def __init__(self, bundle: Bundle, interface: Interface) -> None:
        self.target = bundle.target
        self.mesh = Mesh(bundle.mesh) if bundle.mesh else None
        self._bundle, self._interface = bundle, interface
        self._run = without_gradient(interface.name, bundle.run)

    def _arguments(self, args: Any, kwargs: Any) -> tuple[list[Any], list[Any], Any]:
        with runs.together(self.mesh):
            leaves = self._interface.flatten(args, kwargs)
            runs.check_homes(self._interface.name, leaves, self._bundle.arguments, self.mesh)
            like = runs.like_of(exemplar(self._interface.inputs, leaves))
            return leaves, [*map(runs.local_of, leaves)], like

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves, parts, like = self._arguments(args, kwargs)
        updated = [at for at, value in enumerate(self._bundle.arguments) if value.updated]
        parts = call_on_parts(lambda given: self._run(given, like), leaves, parts, updated)
        results = runs.wrap(parts, self._bundle.results, self.mesh, like)
        return self._interface.assemble(leaves, as_given(results, leaves))

    def trace(self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Runs once on these arguments, and writes the time of each launch for Perfetto."""
        self._bundle.trace(self._arguments(args, kwargs)[1], path)

    def __repr__(self) -> str:
        return f"<graph {self._interface.name} loaded for {self.target}>"


def restore(bundle: Bundle) -> SavedGraph:
    try:
        notes = json.loads(bundle.notes)
        if (version := notes["version"]) == _VERSION:
            return SavedGraph(bundle, _read_interface(notes, bundle))
    except (ValueError, TypeError, LookupError, RecursionError, Error) as error:
        raise FileError(f"the notes of the bundle {bundle.name} are damaged: {error!r}") from None
    raise FileError(
        f"the notes of the bundle {bundle.name} have version {version!r}, but this release reads "
        f"version {_VERSION}"
    )
