"""compressed-tensors, the format of llm-compressor and vLLM."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import heddle as hd

from ..._arrays.safetensors import Entry, are_counts
from ._codes import Bytes, as_bytes, as_codes, pack, recentre, reorder, unpack
from ._layer import FLOATS, Format, Layer
from ._settings import Settings

_INTEGERS = [f"int{bits}" for bits in range(1, 9)]
# The types of codes that each format can hold.
_FORMATS = {
    "pack-quantized": _INTEGERS,
    "int-quantized": _INTEGERS,
    "float-quantized": ["float8_e4m3fn"],
    "naive-quantized": [*_INTEGERS, "float8_e4m3fn"],
    "mxfp8-quantized": ["float8_e4m3fn"],
    "mxfp6-pack-quantized": ["float6_e2m3fn"],
    "mxfp4-pack-quantized": ["float4_e2m1fn"],
    "nvfp4-pack-quantized": ["float4_e2m1fn"],
}
_FLOAT_OF_BITS = {4: "float4_e2m1fn", 6: "float6_e2m3fn", 8: "float8_e4m3fn"}
_OF_ACTIVATIONS = tuple(
    f".{value}_{field}"
    for value in ("input", "output", "q", "k", "v")
    for field in ("scale", "global_scale", "zero_point")
)


class _Scheme(NamedTuple):
    name: str
    format: str
    dtype: hd.DType
    strategy: str
    # The rows and the columns that share a scale. None stands for all.
    rows: int | None
    group: int | None
    symmetric: bool
    act_order: bool


def _extents(weights: Settings) -> tuple[str, int | None, int | None]:
    group = weights.group_size("group_size", -1)
    implied = "group" if group else "channel" if weights.get("group_size", int, 0) else "tensor"
    strategies = "tensor", "channel", "group", "tensor_group", "block"
    strategy = weights.choice("strategy", strategies, implied)
    if strategy.endswith("group") != bool(group):
        raise weights.error("group_size", f", which does not suit the strategy '{strategy}'")
    if strategy != "block":
        return strategy, None if strategy == "tensor" else 1, group
    block = weights.get("block_structure", object)
    if isinstance(block, str):
        block = [int(x) if x.isdecimal() else x for x in block.split("x")]
    if not are_counts(block) or len(block) != 2 or 0 in block:
        raise weights.error("block_structure", ", but must be two positive integers")
    return strategy, block[0], block[1]


def _scheme(name: str, group: Settings, settings: Settings) -> _Scheme:
    owner = group if group.get("format", str, None) else settings
    form, weights = owner.choice("format", _FORMATS), group.section("weights")
    if weights.choice("type", ("int", "float"), "int") == "int":
        dtype = f"int{weights.choice('num_bits', range(1, 9), 8)}"
    else:
        dtype = _FLOAT_OF_BITS[weights.choice("num_bits", _FLOAT_OF_BITS, 8)]
    if dtype not in _FORMATS[form]:
        raise owner.error("format", f", which cannot hold the {dtype} weights of '{name}'")
    symmetric = weights.get("symmetric", bool, True)
    act_order = weights.get("actorder", object, None) in (True, "group", "dynamic")
    return _Scheme(name, form, hd.dtype(dtype), *_extents(weights), symmetric, act_order)


class _Words(NamedTuple):
    """How pack-quantized fills 32-bit words. Older releases let no code lie across two."""

    bits: int
    spaced: bool

    def count(self, codes: int) -> int:
        return -(-codes * self.bits // (32 - 32 % self.bits if self.spaced else 32))

    def rows(self, words: NDArray[Any], codes: int) -> Bytes:
        if not self.spaced:
            return as_bytes(words)
        each = unpack(as_bytes(words).reshape(-1, 4), self.bits, 32 // self.bits)
        return pack(each.reshape(len(words), -1)[:, :codes], self.bits)

    @staticmethod
    def of(entry: Entry, bits: int, codes: int) -> _Words:
        dense, spaced = _Words(bits, False), _Words(bits, True)
        if 32 % bits == 0 or codes * bits <= 32 or entry.shape[-1:] != (spaced.count(codes),):
            return dense
        if dense.count(codes) == spaced.count(codes):
            raise entry.error(
                f"has rows of {codes} {bits}-bit codes, which releases of compressed-tensors pack "
                "in two ways that take the same room"
            )
        return spaced


class CompressedTensors(Format):
    PARTS = (
        "weight",
        "weight_packed",
        "weight_shape",
        "weight_scale",
        "weight_global_scale",
        "weight_zero_point",
        "weight_g_idx",
    )

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        settings.section("sparsity_config").choice("format", ["dense"], "dense")
        for transform in settings.section("transform_config").sections("config_groups").values():
            for use in transform.get("apply", list, []):
                # The others are already part of the weights.
                if not isinstance(use, dict) or "weight" not in str(use.get("location")):
                    raise transform.error("apply", "; Heddle does not transform activations")
        self.ignored = settings.strings("ignore")
        self.schemes: dict[str, _Scheme] = {}
        dropped = ["the KV cache"] if settings.get("kv_cache_scheme", dict, None) else []
        for name, group in settings.sections("config_groups").items():
            if group.get("weights", dict, None) is not None:
                scheme = _scheme(name, group, settings)
                self.schemes.update(dict.fromkeys(group.strings("targets"), scheme))
            if any(group.get(f"{side}_activations", dict, None) for side in ("input", "output")):
                dropped.append(f"the activations of '{name}'")
        if dropped:
            warnings.warn(
                f"{settings} also quantizes {' and '.join(dropped)}. Heddle reads the weights "
                "only: all else keeps its float type, and its scales are left out",
                stacklevel=4,
            )

    @property
    def has_weights(self) -> bool:
        return bool(self.schemes)

    def marks_layer(self, part: str, entry: Entry) -> bool:
        return part != "weight" or entry.dtype.bits == 8

    def drops(self, name: str) -> bool:
        return f".{name}".endswith(_OF_ACTIVATIONS)

    def _named(self, layer: Layer, targets: Any) -> list[str]:
        """The targets that match a layer's name, with the most specific first."""
        patterns = sorted(each for each in targets if each.startswith("re:"))
        return [each for each in targets if each == layer.name] + [
            each for each in patterns if self.settings.matches(each[3:], layer.name)
        ]

    def _scheme_of(self, layer: Layer) -> _Scheme:
        if ignored := self._named(layer, self.ignored):
            cause = f"'{ignored[0]}' is under 'ignore' in {self.settings}"
        elif named := self._named(layer, self.schemes):
            return self.schemes[named[0]]
        else:
            # Any other target is a class, such as Linear, and no file says what class a layer has.
            classes = {k: v for k, v in self.schemes.items() if k.isidentifier() and k[0].isupper()}
            if len({scheme[1:] for scheme in classes.values()}) == 1:
                return next(iter(classes.values()))
            cause = f"no group in {self.settings} targets its layer"
            if classes:
                cause = f"its class is unknown, and {self.settings} treats {[*classes]} differently"
        raise layer.first.error(f"is quantized, but {cause}")

    def _codes(self, layer: Layer, scheme: _Scheme) -> tuple[Bytes, int]:
        """The rows of signed or float codes, and how many codes each has."""
        bits = scheme.dtype.bits
        if scheme.format == "pack-quantized":
            shape = layer.read("weight_shape", ["int64", "int32"], (2,)).tolist()
            if min(shape) < 1:
                raise layer["weight_shape"].error(f"holds {shape}, which is no weight's shape")
            rows, columns = shape
            words = _Words.of(layer["weight_packed"], bits, columns)
            stored = layer.read("weight_packed", ["int32"], (rows, words.count(columns)))
            return recentre(words.rows(stored, columns), bits, columns), columns
        if "pack" in scheme.format:
            return layer.read("weight_packed", ["uint8"]), layer.matrix("weight_packed")[
                1
            ] * 8 // bits
        _, columns = layer.matrix("weight")
        codes = layer.read("weight", ["int8" if scheme.dtype.kind == "int" else scheme.dtype.name])
        if bits == 8:
            return as_bytes(codes), columns
        if not -(2 ** (bits - 1)) <= codes.min() <= codes.max() < 2 ** (bits - 1):
            raise layer["weight"].error(f"holds codes too large for {layer.claim}")
        return pack(as_bytes(codes), bits), columns

    def _scales(self, layer: Layer, scheme: _Scheme, *shapes: tuple[int, ...]) -> NDArray[Any]:
        if scheme.format.startswith("mx"):
            exponents = layer.read("weight_scale", ["uint8", "float8_e8m0fnu"], *shapes)
            return exponents.view(hd.float8_e8m0fnu.numpy)
        scales = layer.read("weight_scale", [*FLOATS, "float8_e4m3fn"], *shapes)
        if scheme.strategy != "tensor_group" and "weight_global_scale" not in layer:
            return scales
        divisor = layer.finite(
            "weight_global_scale", layer.read("weight_global_scale", FLOATS, (1,), ())
        )
        with np.errstate(all="ignore"):
            return scales.astype(np.float32) / divisor.astype(np.float32)

    def _zeros(self, layer: Layer, scheme: _Scheme, columns: int, *shapes: Any) -> Any:
        part, bits = "weight_zero_point", scheme.dtype.bits
        if scheme.symmetric and part not in layer:
            return None
        if layer[part].dtype is hd.int32 and scheme.format == "pack-quantized":
            # They are packed as the codes are, but down the columns.
            (rows, groups), words = shapes[0], _Words.of(layer["weight_packed"], bits, columns)
            stored = layer.read(part, ["int32"], (words.count(rows), groups))
            unsigned = unpack(words.rows(stored.T, rows), bits, rows).T
            zeros = (unsigned - np.uint8(2 ** (bits - 1))).view(np.int8)
        else:
            zeros = layer.read(part, ["int8", "float8_e4m3fn", *FLOATS], *shapes)
        if scheme.symmetric and (zeros != 0).any():
            raise layer[part].error(f"is not all zeros, but '{scheme.name}' is symmetric")
        return None if scheme.symmetric else zeros

    def _channels(self, layer: Layer, scheme: _Scheme, columns: int) -> NDArray[np.int32] | None:
        part = "weight_g_idx"
        # One that was never filled in holds -1.
        if not scheme.act_order and (part not in layer or (layer[part].read() == -1).all()):
            return None
        return layer.channels(part, columns, scheme.group or columns)

    def read(self, layer: Layer) -> hd.Quantized:
        scheme = self._scheme_of(layer)
        size = " by ".join(str(n) for n in (scheme.rows, scheme.group) if n and n > 1)
        layer.claim = (
            f"'{scheme.name}' in {self.settings} ({scheme.dtype}, {scheme.strategy}"
            f"{size and ' of '}{size})"
        )
        codes, columns = self._codes(layer, scheme)
        rows = len(codes)
        shape = hd.cdiv(rows, scheme.rows or rows), hd.cdiv(columns, scheme.group or columns)
        shapes = [shape, (1,), ()] if scheme.strategy == "tensor" else [shape]

        def by_row(values: NDArray[Any]) -> NDArray[Any]:
            if scheme.strategy == "block":
                return values[np.arange(rows) // (scheme.rows or rows)]
            return np.ascontiguousarray(values).reshape(shape)

        scales = by_row(layer.finite("weight_scale", self._scales(layer, scheme, *shapes)))
        zeros = self._zeros(layer, scheme, columns, *shapes)
        channels = self._channels(layer, scheme, columns)
        return hd.Quantized(
            as_codes(reorder(codes, scheme.dtype.bits, channels), scheme.dtype.name, columns),
            scales,
            None if zeros is None else by_row(zeros),
            scheme.group,
            channels=channels,
        )
