"""The 4-bit weights of bitsandbytes. Each carries its own settings, as JSON in a tensor."""

from __future__ import annotations

import math
import warnings

import numpy as np
from numpy.typing import NDArray

import heddle as hd

from ..._arrays.safetensors import are_counts
from ..._frontend.operations import formats
from ._codes import Bytes, as_bytes, as_codes, pack, unpack
from ._layer import FLOATS, Format, Layer
from ._settings import Settings

_STATE = "weight.quant_state.bitsandbytes__"
# Its FP4 is these over 12. That is not E2M1, but E3M2 has every one of them.
_FP4 = np.array([sign * x for sign in (1, -1) for x in (0, 1 / 16, 8, 12, 4, 6, 2, 3)], np.float32)


def _block_size(state: Settings, key: str) -> int:
    size: int = state.get(key, int)
    if not 0 < size < 2**32:
        raise state.error(key, ", which is no size of a block")
    return size


def _rows(stored: Bytes, rows: int, columns: int) -> Bytes:
    """The stored codes run on from row to row, and each byte has its first in the high half."""
    swapped: Bytes = stored << np.uint8(4)
    swapped |= stored >> np.uint8(4)
    if columns % 2:
        return pack(unpack(swapped[None], 4, rows * columns).reshape(rows, columns), 4)
    return swapped[: rows * columns // 2].reshape(rows, -1)


class BitsAndBytes(Format):
    PARTS = (
        "weight",
        "weight.absmax",
        "weight.quant_map",
        "weight.nested_absmax",
        "weight.nested_quant_map",
        _STATE + "nf4",
        _STATE + "fp4",
    )

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if settings.get("load_in_8bit", bool, False):
            raise settings.error("load_in_8bit", "; Heddle reads bitsandbytes' NF4 and FP4 only")

    def _maxima(self, layer: Layer, state: Settings, count: int) -> NDArray[np.float32]:
        """The scale of each block. Double quantization stores those as codes, in blocks too."""
        nested = state.get("nested_blocksize", int, None) is not None
        if self.settings.get("bnb_4bit_use_double_quant", bool, nested) != nested:
            cause = f", but {layer['weight.absmax']} is {'' if nested else 'not '}quantized"
            raise self.settings.error("bnb_4bit_use_double_quant", cause)
        if not nested:
            return layer.read("weight.absmax", FLOATS, (count,)).astype(np.float32)
        block = _block_size(state, "nested_blocksize")
        state.choice("nested_dtype", ["float32"])
        codes = layer.read("weight.absmax", ["uint8"], (count,))
        table = layer.read("weight.nested_quant_map", ["float32"], (256,))
        scales = layer.read("weight.nested_absmax", ["float32"], (hd.cdiv(count, block),))
        offset = np.float32(state.get("nested_offset", float))
        maxima: NDArray[np.float32] = table[codes] * scales[np.arange(count) // block] + offset
        return maxima

    def _state(self, layer: Layer) -> tuple[str, Settings]:
        kind = "fp4" if _STATE + "fp4" in layer else "nf4"
        state = layer.settings(_STATE + kind)
        for settings, key in (state, "quant_type"), (self.settings, "bnb_4bit_quant_type"):
            if settings.get(key, str, kind) != kind:
                raise settings.error(key, f", but {layer['weight']} is {kind}")
        values = np.array(formats.values(hd.nf4)) if kind == "nf4" else _FP4 / 12
        if not np.allclose(layer.read("weight.quant_map", ["float32"], (16,)), values, 1e-6, 0):
            raise layer["weight.quant_map"].error(f"does not hold the 16 values of {kind}")
        return kind, state

    def read(self, layer: Layer) -> hd.Quantized:
        kind, state = self._state(layer)
        shape, block = state.get("shape", list), _block_size(state, "blocksize")
        if not are_counts(shape) or len(shape) != 2 or 0 in shape:
            raise state.error("shape", ", but must be that of a matrix that is not empty")
        rows, columns = shape
        layer.claim = f"the shape {rows, columns} and the blocks of {block} in its quant_state"
        # The bytes may be stored under a wider type, so that they can be sharded with others.
        words = hd.cdiv(rows * columns, 2 * layer["weight"].dtype.itemsize)
        stored = layer.read("weight", ["uint8", "int8", *FLOATS], (words, 1), (words,))
        codes = _rows(as_bytes(stored).reshape(-1), rows, columns)
        with np.errstate(all="ignore"):
            maxima = self._maxima(layer, state, hd.cdiv(rows * columns, block))
        layer.finite("weight.absmax", maxima)
        if kind == "fp4":
            table = _FP4.astype(hd.float6_e3m2fn.numpy).view(np.uint8)
            codes, maxima = pack(table[unpack(codes, 4, columns)], 6), maxima / np.float32(12)

        # Blocks run on from row to row too. Groups of this size lie within one row and one block.
        group = math.gcd(columns, block)
        if group < 8:
            warnings.warn(
                f"{layer['weight']} has blocks of {block} that run across its rows of {columns}, "
                f"so its scales take {32 // group} bits for each weight",
                stacklevel=4,
            )
        scales = maxima[np.arange(0, rows * columns, group) // block].reshape(rows, -1)
        dtype = "nf4" if kind == "nf4" else "float6_e3m2fn"
        return hd.Quantized(as_codes(codes, dtype, columns), scales, group=group)
