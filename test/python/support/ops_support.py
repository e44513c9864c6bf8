"""What the tests of hd.ops share."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import heddle as hd

bfloat16 = ml_dtypes.bfloat16
FLOATS = [np.float16, bfloat16, np.float32, np.float64]


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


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


class Launch(NamedTuple):
    kernel: hd.Kernel
    grid: tuple
    args: tuple
    kwargs: dict
    target: str

    def ir(self):
        return self.kernel._ir(self.target, self.args, self.kwargs)

    def compile(self):
        target = self.target.removeprefix("sim:")
        return self.kernel.compile(*self.args, target=target, **self.kwargs)


@pytest.fixture
def launches(monkeypatch, request):
    """Collects the launches that the test's `simulator`, or else Hopper, would get. None runs."""
    seen, target = [], "sim:sm_90"
    if "simulator" in request.fixturenames:
        target = request.getfixturevalue("simulator")

    def launcher(kernel, grid):
        return lambda *args, **kwargs: seen.append(Launch(kernel, grid, args, kwargs, target))

    monkeypatch.setattr(hd.Kernel, "__getitem__", launcher)
    with hd.target(target):
        yield seen
