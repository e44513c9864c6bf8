"""A checkpoint as a mapping from names to weights."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import heddle as hd

from ..._arrays.safetensors import Entry
from ._awq import Awq
from ._bitsandbytes import BitsAndBytes
from ._compressed_tensors import CompressedTensors
from ._files import find_tensors
from ._gptq import Gptq
from ._layer import Format, Layer
from ._settings import Settings, find_settings
from ._state import State

_METHODS: dict[str, type[Format]] = {
    "gptq": Gptq,
    "awq": Awq,
    "compressed-tensors": CompressedTensors,
    "bitsandbytes": BitsAndBytes,
}
# Taken for an ordinary tensor, any of these would leave a weight without its meaning.
_TELLTALES = (
    *(".qweight", ".qzeros", ".weight.absmax", ".SCB", ".weight.codes"),
    *(".weight_packed", ".weight_scale", ".weight_scale_inv"),
)


def _take_layers(tensors: dict[str, Entry], form: Format) -> dict[str, tuple[Format, Layer]]:
    """Removes the tensors of the quantized layers, and gives those by their weights' names."""
    layers: dict[str, dict[str, Entry]] = {}
    for part in form.PARTS:
        for name, entry in tensors.items():
            if f".{name}".endswith(f".{part}"):
                layers.setdefault(name.removesuffix(part), {})[part] = entry
    result = {}
    for prefix, parts in layers.items():
        if any(form.marks_layer(part, entry) for part, entry in parts.items()):
            for entry in parts.values():
                del tensors[entry.name]
            layer = Layer(prefix.removesuffix("."), parts)
            if prefix + "weight" in tensors:
                raise layer.first.error(f"is quantized, but '{prefix}weight' is there as well")
            result[prefix + "weight"] = form, layer
    return result


def _method(settings: Settings, tensors: Mapping[str, Entry]) -> str | None:
    described = any(".quant_state.bitsandbytes__" in name for name in tensors)
    key = "quant_method|method"
    if described and not settings.get(key, str, None):
        return "bitsandbytes"
    return str(settings.choice(key, _METHODS)) if settings.sources else None


class Checkpoint(Mapping[str, Any]):
    """A model's tensors in safetensors files, by name. Each is read when it is asked for.

    The tensors of a quantized layer appear as one `hd.Quantized` of `[out, in]`, under the name of
    the layer's weight. Any other is an `hd.Array`. Every fault in a file is an `hd.FileError`.

    Args:
        path: A folder, a `.safetensors` file or an index of shards.
        config: The quantization settings, in place of those in the folder's JSON files.

    Attributes:
        method: "gptq", "awq", "compressed-tensors", "bitsandbytes" or None.
        quantized: The names of the quantized weights.
    """

    __module__ = "heddle"

    def __init__(
        self, path: str | os.PathLike[str], *, config: Mapping[str, Any] | None = None
    ) -> None:
        self.path = Path(os.fsdecode(path)).absolute()
        if not isinstance(config, Mapping | None):
            raise hd.LaunchError(f"'config' must be a dict, not {type(config).__name__}")
        tensors = find_tensors(self.path)
        if config is None:
            settings = find_settings(self.path if self.path.is_dir() else self.path.parent)
        else:
            settings = Settings({"the given config": config})
        self.method = _method(settings, tensors)
        self._layers = _take_layers(tensors, State(settings))
        if self.method:
            form = _METHODS[self.method](settings)
            self._layers |= _take_layers(tensors, form)
            tensors = {name: entry for name, entry in tensors.items() if not form.drops(name)}
        for name, entry in tensors.items():
            if f".{name}".endswith(_TELLTALES):
                cause = f"the method in {settings} is {self.method}"
                if not self.method:
                    cause = "no config.json, quantize_config.json or quant_config.json says how"
                raise entry.error(f"belongs to a quantized weight, but {cause}")
        if self.method and form.has_weights and not self._layers:
            raise hd.FileError(
                f"{self.path}: no tensor is quantized, but {settings} says {self.method}"
            )
        self._tensors = tensors
        self.quantized = tuple(self._layers)

    def read(self, name: str, device: object = "cpu") -> Any:
        """Reads one weight onto `device`. Codes are packed for the target that runs there now."""
        if name not in self._layers:
            return hd.asarray(self._tensors[name].read(), device=device)
        form, layer = self._layers[name]
        return form.read(layer).to(device)

    def _entry(self, name: str) -> Entry:
        """An ordinary tensor, or the one that stands for a quantized weight in messages."""
        return self._layers[name][1].first if name in self._layers else self._tensors[name]

    def __getitem__(self, name: str) -> Any:
        return self.read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._layers or name in self._tensors

    def __iter__(self) -> Iterator[str]:
        return iter(sorted([*self._layers, *self._tensors]))

    def __len__(self) -> int:
        return len(self._layers) + len(self._tensors)

    # A mapping's own comparison would read everything.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return (
            f"<hd.Checkpoint {self.path}: {len(self._layers)} quantized weights, "
            f"{len(self._tensors)} other tensors>"
        )
