"""Helpers for tests of any kind."""

import resource
from pathlib import Path

import ml_dtypes
import numpy as np

import heddle as hd

bfloat16 = ml_dtypes.bfloat16
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, bfloat16, np.float32, np.float64]
DTYPES = [np.bool_, *INTEGERS, *FLOATS]


def name_of(dtype):
    return np.dtype(dtype).name


def is_float(dtype):
    return np.dtype(dtype).type in FLOATS


def most_warps(target):
    """A block has at most 1,024 threads, and AMD's waves have 64."""
    return 16 if "gfx" in target else 32


def small_integers(shape, dtype, seed=0):
    """Values whose sums and products are exact in every type."""
    low = 0 if np.dtype(dtype).kind in "ub" else -3
    high = 2 if dtype is np.bool_ else 4
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def whole(x):
    return x.full() if isinstance(x, hd.Sharded) else x


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def counting(*shape, dtype=np.int32):
    return np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape).astype(dtype)


class Guarded:
    """An array in the middle of a larger one whose bytes are all 0xFF: NaN, in a float type."""

    def __init__(self, contents, margin=8):
        contents = np.asarray(contents)
        self._whole = np.empty([n + 2 * margin for n in contents.shape], contents.dtype)
        self._whole.view(np.uint8)[...] = 0xFF
        self._inside = tuple(slice(margin, margin + n) for n in contents.shape)
        self.array = self._whole[self._inside]
        self.array[...] = contents

    def check(self):
        """Asserts that the margin is untouched, and returns the array."""
        outside = np.ones(self._whole.shape, bool)
        outside[self._inside] = False
        assert (self._whole[outside].view(np.uint8) == 0xFF).all(), "a guard byte was overwritten"
        return self.array


def window(x, offsets, shape, fill=0):
    """What `load` gives, element by element."""
    result = np.full(shape, fill, x.dtype)
    for index in np.ndindex(*shape):
        at = tuple(o + i for o, i in zip(offsets, index, strict=True))
        if all(0 <= i < n for i, n in zip(at, x.shape, strict=True)):
            result[index] = x[at]
    return result


def assert_same(actual, expected, label=""):
    """Equal bit for bit, except that all NaNs are alike."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if is_float(actual.dtype):
        with np.errstate(invalid="ignore"):
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        signs = [np.signbit(x) & ~np.isnan(x) for x in (actual, expected)]
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        np.testing.assert_array_equal(*signs, err_msg=f"the signs of {label}")
    np.testing.assert_array_equal(actual, expected, err_msg=label)


@hd.kernel
def matmul(a, b, c, BM: hd.Const = 128, BN: hd.Const = 256, BK: hd.Const = 64):
    m, n = hd.block_id(0) * BM, hd.block_id(1) * BN
    acc = hd.zeros((BM, BN), hd.float32)
    for k in range(0, a.shape[1], BK):
        acc = hd.dot(a.load((m, k), (BM, BK)), b.load((k, n), (BK, BN)), acc)
    c.store((m, n), acc)


@hd.kernel
def _apply(out, x, y, z, f: hd.Const, shapes: hd.Const, types: hd.Const):
    given = zip((x, y, z), shapes, strict=False)
    results = f(*[t if shape is None else t.load((0,) * t.ndim, shape) for t, shape in given])
    for i, (result, (dtype, shape)) in enumerate(zip(results, types, strict=True)):
        assert (result.dtype, result.shape) == (dtype, shape), (i, result.dtype, result.shape)
        bits = result if dtype is hd.bool_ else result.bitcast(f"uint{dtype.bits}")
        out[(i,) + (0,) * (out.ndim - 1 - len(shape))].store((0,) * len(shape), bits)


def check(f, inputs, expected):
    """Runs `f` in a kernel, and compares the dtype, shape and value of each result exactly.

    `f` takes up to three inputs: arrays arrive as tiles, and Python numbers as run-time scalars.
    """
    expected = [np.asarray(x) for x in expected]
    rank = max(x.ndim for x in expected)
    extents = np.max([(1,) * (rank - x.ndim) + x.shape for x in expected], axis=0).astype(int)
    out = np.zeros((len(expected), *extents), np.uint64)
    shapes = tuple(x.shape if isinstance(x, np.ndarray) else None for x in inputs)
    types = tuple((hd.dtype(x.dtype), x.shape) for x in expected)
    _apply[1](out, *inputs, *[None] * (3 - len(inputs)), f, shapes, types)
    for i, x in enumerate(expected):
        bits = np.asarray(out[(i, *[0] * (rank - x.ndim), *map(slice, x.shape))])
        assert_same(bits.astype(f"u{x.itemsize}").view(x.dtype), x, f"result {i}")


def check_like_numpy(f, *inputs):
    """For a function that means the same on NumPy's arrays as on tiles."""
    with np.errstate(all="ignore"):
        check(f, inputs, f(*inputs))
