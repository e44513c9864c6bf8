"""Weights that a plain kernel decodes for a dot: every code, with zero points and scales."""

import ml_dtypes
import numpy as np
import pytest
from support import bfloat16, small_integers

import heddle as hd

INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in range(1, 9)]
FLOATS = ["float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn"] + [
    f"float8_{name}" for name in ("e4m3fn", "e5m2", "e4m3", "e3m4", "e4m3fnuz")
]


@hd.kernel
def linear(x, codes, scales, zeros, y, BM: hd.Const, BN: hd.Const):
    m, n = hd.block_id(0) * BM, hd.block_id(1) * BN
    acc = hd.zeros((BM, BN), hd.float32)
    for k in range(0, x.shape[1], 128):
        w = codes.load((n, k), (BN, 128)).to(x.dtype)
        if zeros is not None:
            w -= zeros.load((n, k // 128), (BN, 1))
        if scales is not None:
            w *= scales.load((n, k // 128), (BN, 1))
        acc = hd.dot(x.load((m, k), (BM, 128)), w.T, acc)
    y.store((m, n), acc)


def values_of(name):
    """Each code's value, in a type that NumPy has for it."""
    bits = hd.dtype(name).bits
    if name in FLOATS:
        return np.arange(2**bits, dtype=np.uint8).view(getattr(ml_dtypes, name))
    if name.startswith("u"):
        return np.arange(2**bits).astype(np.uint8)
    return np.arange(-(2 ** (bits - 1)), 2 ** (bits - 1)).astype(np.int8)


def multiply(x, weights, name, tile, scales=None, zeros=None, repack=True):
    codes = hd.asarray(weights, dtype=name, packed=True)
    y = np.empty((len(x), len(weights)), np.float32)
    grid = hd.cdiv(len(x), tile[0]), hd.cdiv(len(weights), tile[1])
    linear[grid](x, codes.repack() if repack else codes, scales, zeros, y, *tile)
    return y


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, bfloat16) for name in INTEGERS[:8] + FLOATS + ["uint3", "uint8"]]
    + [(name, np.float16) for name in ["int8", "uint4", "uint7", *FLOATS[2:5]]],
    ids=lambda x: getattr(x, "__name__", x),
)
def test_every_code_reaches_the_dot(name, dtype, target):
    """A row holds one code among zeros, so that an infinity or a NaN spoils no other."""
    values = values_of(name)
    count = max(len(values), 64)
    columns = np.random.default_rng(0).integers(0, 256, count)
    weights = np.zeros((count, 256), values.dtype)
    weights[np.arange(count), columns] = np.resize(values, count)
    x = np.random.default_rng(1).integers(1, 100, (8, 256)).astype(dtype)
    expected = x[:, columns].astype(np.float32) * np.resize(values, count).astype(np.float32)
    found = multiply(x, weights, name, (8, 64))
    if "gfx90a" in target and dtype is np.float16:
        kept = ~(abs(np.resize(values, count).astype(np.float32)) < 2**-14)
        found, expected = found[:, kept], expected[:, kept]
    np.testing.assert_array_equal(found, expected)


def test_nf4_is_looked_up(target):
    from bitsandbytes.functional import get_4bit_type

    table = get_4bit_type("nf4", device="cpu").numpy().astype(np.float16).astype(np.float32)
    codes = np.random.default_rng(0).integers(0, 16, (40, 128), np.uint8)
    found = multiply(np.eye(128, dtype=np.float16), codes, "nf4", (64, 64))
    np.testing.assert_array_equal(found, table[codes].T)


@pytest.mark.parametrize(
    ("name", "tile", "repack"),
    [
        ("uint4", (16, 128), True),
        ("uint4", (8, 64), False),
        ("uint4", (128, 64), True),
        ("uint5", (24, 48), True),
        ("uint3", (16, 32), False),
    ],
    ids=str,
)
def test_zeros_and_scales(name, tile, repack, target):
    rng = np.random.default_rng(0)
    weights = rng.choice(values_of(name), (tile[1] + 3, 5 * 128))
    scales = rng.choice([-0.5, 1, 2], (len(weights), 5)).astype(bfloat16)
    zeros = rng.integers(0, 8, scales.shape).astype(bfloat16)
    x = small_integers((tile[0] - 1, weights.shape[1]), bfloat16)
    spread = [np.repeat(each.astype(np.float32), 128, axis=1) for each in (zeros, scales)]
    expected = x.astype(np.float32) @ ((weights - spread[0]) * spread[1]).T
    np.testing.assert_array_equal(multiply(x, weights, name, tile, scales, zeros, repack), expected)
