"""The state as JSON, with names in place of its tensors.

A node is None, a bool, a number or a string, or an object of one key, which is its kind.
"""

from __future__ import annotations

import base64
import collections
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from .. import _dtypes
from .._errors import FileError, with_article
from ..quantization import Quantized
from . import _objects, _partitioned, _tensors

Node = Any

_COLLECTIONS = {"list": list, "tuple": tuple, "set": set}
_ESCAPES = str.maketrans({"%": "%25", "/": "%2F", "#": "%23"})


def child(name: str, key: object) -> str:
    """The name of an entry of a dict. No two keys give the same."""
    label = (key if isinstance(key, str) else repr(key)).translate(_ESCAPES)
    if not isinstance(key, str):
        label = f"#{label}"
    elif key in ("", "__metadata__"):
        label = f"%{label}"
    return f"{name}/{label}" if name else label


def split(node: Node) -> tuple[str, Any]:
    """Its kind and its contents."""
    return next(iter(node.items())) if isinstance(node, dict) else ("value", node)


def entries(node: Node) -> dict[Any, Node]:
    """Those of a node that has keys."""
    return {decode(key): value for key, value in split(node)[1]}


def has_keys(node: Node) -> bool:
    return split(node)[0] in ("dict", "counter", "quantized")


class Encoder:
    """Walks the state of one rank, and collects its tensors."""

    def __init__(self, state: Mapping[Any, Any], rank: int) -> None:
        self.tensors: dict[str, _tensors.Held] = {}
        self._rank, self._names = rank, _objects.name_parameters(state)
        self._is_per_rank = False
        self.tree = self._encode(state, "")

    def _pairs(self, x: Mapping[Any, Any], name: str) -> list[list[Node]]:
        pairs = []
        for key, value in x.items():
            if not _is_key(key):
                raise TypeError(f"'{name}' has the key {key!r}; use strings, numbers or tuples")
            pairs.append([self._encode(key, name), self._encode(value, child(name, key))])
        return pairs

    def _encode(self, x: Any, name: str) -> Node:
        if x is None or type(x) in (bool, int, str):
            return x
        if type(x) is float:
            return x if math.isfinite(x) else {"float": repr(x)}
        if isinstance(x, np.generic) and x.dtype.kind not in "OSUMm":
            return {"scalar": [x.dtype.name, x.tobytes().hex()]}
        if isinstance(x, bytes):
            return {"bytes": base64.b64encode(x).decode()}
        if isinstance(x, list | tuple | set):
            kind = next(kind for kind, cls in _COLLECTIONS.items() if isinstance(x, cls))
            items = sorted(x, key=repr) if isinstance(x, set) else x
            return {kind: [self._encode(item, f"{name}/{i}") for i, item in enumerate(items)]}
        return self._encode_object(_objects.canonical(x), name)

    def _encode_object(self, x: Any, name: str) -> Node:
        try:
            if _tensors.is_tensor(x):
                self.tensors[name] = _tensors.hold(x, is_target=False)
                return {"tensor": [name, _tensors.kind_of(x)]}
            if isinstance(x, torch.optim.Optimizer):
                if _partitioned.is_flattened(x) and not self._is_per_rank:
                    raise ValueError(
                        "has the flat parameters of FullyShardedDataParallel, whose state differs "
                        "among the ranks; wrap it in hd.checkpoint.PerRank, or use fully_shard"
                    )
                x = _objects.Optimizer(x, self._names, is_target=False).by_name()
        except ValueError as error:
            raise ValueError(f"cannot save '{name}': it {error}") from None
        if isinstance(x, _objects.PerRank):
            outside, self._is_per_rank = self._is_per_rank, True
            node = self._encode(x.value, f"{name}/@{self._rank}")
            self._is_per_rank = outside
            return {"ranks": [[self._rank, node]]}
        if isinstance(x, _objects.Generator):
            return self._encode(x.get(), name)
        if isinstance(x, torch.nn.Module):
            return self._encode(_objects.open_module(x)[0], name)
        if _objects.is_stateful(x):
            return self._encode(x.state_dict(), name)
        if isinstance(x, Mapping):
            return {
                "counter" if isinstance(x, collections.Counter) else "dict": self._pairs(x, name)
            }
        if (fields := _objects.fields_of(x)) is not None:
            return {"quantized" if isinstance(x, Quantized) else "dict": self._pairs(fields, name)}
        raise TypeError(
            f"cannot save '{name}': it is {with_article(type(x).__name__)}, and a checkpoint holds "
            "no pickles; convert it to numbers, strings or tensors, or give its class the methods "
            "state_dict and load_state_dict"
        )


def _is_key(key: object) -> bool:
    if isinstance(key, tuple):
        return all(map(_is_key, key))
    return key is None or isinstance(key, int | float | str | bytes | np.number)


def decode(node: Node, tensor: Callable[[str, str], Any] | None = None) -> Any:
    """The value of a node. `tensor` gives that of a tensor, from its name and its kind."""
    kind, contents = split(node)
    if kind == "value":
        return node
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](decode(item, tensor) for item in contents)
    if kind == "float":
        return float(contents)
    if kind == "bytes":
        return base64.b64decode(contents)
    if kind == "scalar":
        name, data = contents
        dtype = name if name in np.sctypeDict else _dtypes.dtype(name).numpy
        return np.frombuffer(bytes.fromhex(data), dtype)[0]
    if kind == "tensor":
        assert tensor is not None
        return tensor(*contents)
    values = {key: decode(value, tensor) for key, value in entries(node).items()}
    if kind == "ranks":
        return list(values.values())
    if kind == "quantized":
        return Quantized(**values)
    return collections.Counter(values) if kind == "counter" else values


def tensors_in(node: Node) -> list[tuple[str, str]]:
    """The name and the kind of each."""
    kind, contents = split(node)
    if kind == "tensor":
        return [tuple(contents)]
    if has_keys(node) or kind == "ranks":
        return [found for _, value in contents for found in tensors_in(value)]
    return [found for x in contents for found in tensors_in(x)] if kind in _COLLECTIONS else []


def merge(nodes: list[Node], differing: list[str], name: str = "") -> Node:
    """The ranks' trees as one. Where values differ, the first is kept and its name is noted."""
    # A rank may have None for what another stage holds.
    nodes = [node for node in nodes if node is not None]
    if all(node == nodes[0] for node in nodes):
        return nodes[0] if nodes else None
    kinds, contents = zip(*map(split, nodes), strict=True)
    if len(set(kinds)) == 1:
        if kinds[0] == "tensor":
            return nodes[0]
        if kinds[0] == "ranks":
            return {"ranks": [pair for pairs in contents for pair in pairs]}
        if has_keys(nodes[0]):
            keyed: dict[str, tuple[Node, list[Node]]] = {}
            for key, value in (pair for pairs in contents for pair in pairs):
                keyed.setdefault(json.dumps(key), (key, []))[1].append(value)
            pairs = [[k, merge(vs, differing, child(name, decode(k)))] for k, vs in keyed.values()]
            return {kinds[0]: pairs}
        if kinds[0] in _COLLECTIONS and len(set(map(len, contents))) == 1:
            columns = enumerate(zip(*contents, strict=True))
            return {kinds[0]: [merge(list(xs), differing, f"{name}/{i}") for i, xs in columns]}
    if any(map(tensors_in, nodes)) or "ranks" in kinds:
        raise FileError(
            f"the ranks hold different kinds of value, or lists of different lengths, as '{name}'; "
            "use a dict, or hd.checkpoint.PerRank"
        )
    differing.append(name)
    return nodes[0]
