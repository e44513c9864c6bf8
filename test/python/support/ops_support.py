"""What the tests of hd.ops share."""

import ml_dtypes
import numpy as np


def wide(x):
    return np.asarray(x, np.float64)


def assert_close(got, expected, dtype):
    """Allows the result's own rounding, and some for its sums, relative to the largest value."""
    assert isinstance(got, np.ndarray)
    assert (got.dtype, got.shape) == (dtype, expected.shape)
    info = ml_dtypes.finfo(dtype)
    largest = np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
    tolerance = float(info.eps) * (1 if info.bits == 16 else 16) * largest
    np.testing.assert_allclose(wide(got), expected, rtol=0, atol=tolerance)


def sliced(x):
    """The same values, misaligned, and with NaN all round them."""
    padded = np.full([n + 2 for n in x.shape], np.nan, x.dtype)
    view = padded[(slice(1, -1),) * x.ndim]
    view[...] = x
    return view


def reversed_(x):
    return np.flip(np.flip(x).copy())


LAYOUTS = [np.asfortranarray, sliced, reversed_]
