"""The tensors of one quantized layer, each checked as it is read."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import heddle as hd

from ..._arrays.safetensors import Entry, parse_json
from ._settings import Settings

FLOATS = "float16", "bfloat16", "float32"


class Layer:
    def __init__(self, name: str, parts: Mapping[str, Entry]) -> None:
        self.name, self.parts = name, parts
        # What the configuration claims, to be named when a shape contradicts it.
        self.claim = "the layer's other tensors"

    def __contains__(self, part: str) -> bool:
        return part in self.parts

    def __getitem__(self, part: str) -> Entry:
        if part not in self.parts:
            missing = f"{self.name}.{part}".lstrip(".")
            raise self.first.error(f"needs '{missing}' beside it, which is missing")
        return self.parts[part]

    @property
    def first(self) -> Entry:
        return next(iter(self.parts.values()))

    def matrix(self, part: str) -> tuple[int, int]:
        """The shape of a part that must have two dimensions."""
        entry = self[part]
        if len(entry.shape) != 2 or 0 in entry.shape:
            raise entry.error(f"has shape {entry.shape}, but must be a matrix that is not empty")
        return entry.shape[0], entry.shape[1]

    def read(self, part: str, dtypes: Collection[str], *shapes: tuple[int, ...]) -> NDArray[Any]:
        """A part that must have one of these dtypes and, if any are given, of these shapes."""
        entry = self[part]
        if entry.dtype.name not in dtypes:
            raise entry.error(f"holds {entry.dtype}, but must hold {' or '.join(dtypes)}")
        if shapes and entry.shape not in shapes:
            raise entry.error(f"has shape {entry.shape}, but {shapes[0]} follows from {self.claim}")
        return entry.read()

    def finite(self, part: str, values: NDArray[Any]) -> NDArray[Any]:
        """Checks the scales that were worked out from a part."""
        if not np.isfinite(values).all():
            raise self[part].error("gives a scale that is infinite or NaN")
        return values

    def settings(self, part: str) -> Settings:
        """A part whose bytes are JSON."""
        where = str(self[part])
        return Settings({where: parse_json(self.read(part, ["uint8"]).tobytes(), where)})

    def channels(self, part: str, columns: int, group: int) -> NDArray[np.int32] | None:
        """Sorts the input channels by their groups, which a part holds. None if they are so."""
        groups = self.read(part, ["int32", "int64"], (columns,))
        channels, wanted = np.argsort(groups, kind="stable"), np.arange(columns) // group
        if (wrong := np.flatnonzero(groups[channels] != wanted)).size:
            index = min(groups[channels[wrong[0]]], wanted[wrong[0]])
            raise self[part].error(
                f"puts {np.sum(groups == index)} channels in group {index}, but "
                f"{np.sum(wanted == index)} follows from {self.claim}"
            )
        return None if np.array_equal(groups, wanted) else channels.astype(np.int32)


class Format:
    """One way to store quantized layers. Its constructor checks what it can of the settings."""

    # The names that a layer's tensors may have after the layer's own.
    PARTS: ClassVar[tuple[str, ...]]

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def marks_layer(self, part: str, entry: Entry) -> bool:
        """Whether only a quantized layer has this tensor."""
        return part != "weight"

    def drops(self, name: str) -> bool:
        """Whether a tensor serves only something that Heddle does not do."""
        return False

    @property
    def has_weights(self) -> bool:
        """Whether the settings promise a quantized layer."""
        return True

    def read(self, layer: Layer) -> hd.Quantized:
        """The weight, on the host, with its codes in the plain order."""
        raise NotImplementedError
