"""Helpers for the tests of narrow types inside kernels."""

import numpy as np
from fuzz.kernels import narrow
from support import assert_same

import heddle as hd

INTEGERS = [hd.dtype(name) for name in narrow.INTEGERS]
FLOATS = [hd.dtype(name) for name in narrow.FLOATS]
NARROW = [*INTEGERS, *FLOATS]


def levels(dtype):
    """The value of each code, by ml_dtypes or the format's definition."""
    if not dtype.is_narrow:
        return np.arange(256, dtype=np.uint8).view(dtype.numpy).astype(np.float64)
    return narrow.table(narrow.dtype_named(dtype.name)).astype(np.float64)


def holding(codes, dtype):
    """An unpacked array of these codes."""
    return hd.asarray(
        narrow.for_host(narrow.from_codes(codes, narrow.dtype_named(dtype.name))), dtype
    )


def array(values, dtype):
    """An unpacked array of values that `dtype` has."""
    values, table = np.asarray(values, np.float64)[..., None], levels(dtype)
    is_equal = (values == table) & (np.signbit(values) == np.signbit(table))
    matches = is_equal | (np.isnan(values) & np.isnan(table))
    assert matches.any(-1).all(), f"{dtype} lacks one of these values"
    return holding(matches.argmax(-1), dtype)


def values_of(bits, dtype):
    """What unsigned integers mean as `dtype`, in float64."""
    if dtype.is_narrow:
        return levels(dtype)[bits]
    with np.errstate(invalid="ignore"):
        return bits.astype(f"u{dtype.itemsize}").view(dtype.numpy).astype(np.float64)


@hd.kernel
def _apply(out, x, y, f: hd.Const, shapes: hd.Const, types: hd.Const):
    results = f(*[t.load((0,) * t.ndim, shape) for t, shape in zip((x, y), shapes, strict=False)])
    for i, (result, (dtype, shape)) in enumerate(zip(results, types, strict=True)):
        assert (result.dtype, result.shape) == (dtype, shape), (i, result.dtype, result.shape)
        bits = result if dtype is hd.bool_ else result.bitcast(f"uint{dtype.bits}")
        out[i].store(0, bits.reshape(-1) if shape else bits)


def check(f, inputs, expected):
    """Runs `f` on up to two tiles. Each item of `expected` is a result's dtype and its values."""
    expected = [(dtype, np.asarray(values, np.float64)) for dtype, values in expected]
    out = np.zeros((len(expected), max(values.size for _, values in expected)), np.uint64)
    shapes, types = tuple(x.shape for x in inputs), tuple((t, v.shape) for t, v in expected)
    _apply[1](out, *inputs, *[None] * (2 - len(inputs)), f, shapes, types)
    for i, (dtype, values) in enumerate(expected):
        found = values_of(out[i, : values.size], dtype).reshape(values.shape)
        assert_same(found, values if dtype.kind == "float" else values + 0.0, f"{i}: {dtype}")
