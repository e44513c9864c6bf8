"""The functions that PyTorch's operators need and the language lacks, against mpmath."""

import math

import mpmath
import numpy as np
import pytest

import heddle as hd
from heddle._torch.lowerings import elementary, special


@hd.kernel
def evaluate(x, y, FUNCTION: hd.Const):
    y[hd.block_id(0)].store(FUNCTION(x[hd.block_id(0)].load()))


def scaled_bessel(order):
    return lambda x: mpmath.besseli(order, x) * mpmath.exp(-abs(x))


def tetragamma(x):
    return special.polygamma(x, 2)


def ndtri(p):
    if p > 1e-5:
        return mpmath.sqrt(2) * mpmath.erfinv(2 * p - 1)
    return mpmath.findroot(lambda x: mpmath.log(mpmath.ncdf(x) / p), -math.sqrt(-2 * math.log(p)))


# The function, its exact form, its domain, and the bound in units in the last place.
CASES = [
    (elementary.expm1, mpmath.expm1, -1e30, 88, 4),
    (elementary.log1p, mpmath.log1p, -1, 1e30, 4),
    (elementary.log10, mpmath.log10, 0, 1e30, 4),
    (elementary.tan, mpmath.tan, -1e30, 1e30, 4),
    (elementary.atan, mpmath.atan, -1e30, 1e30, 4),
    (elementary.asin, mpmath.asin, -1, 1, 4),
    (elementary.acos, mpmath.acos, -1, 1, 4),
    (elementary.sinh, mpmath.sinh, -89, 89, 4),
    (elementary.cosh, mpmath.cosh, -89, 89, 4),
    (elementary.asinh, mpmath.asinh, -1e30, 1e30, 4),
    (elementary.acosh, mpmath.acosh, 1, 1e30, 4),
    (elementary.atanh, mpmath.atanh, -1, 1, 4),
    (special.erfc, mpmath.erfc, -10, 9, 8),
    (special.erfcx, lambda x: mpmath.erfc(x) * mpmath.exp(x * x), -9, 1e6, 8),
    (special.erfinv, mpmath.erfinv, -1, 1, 8),
    (special.ndtri, ndtri, 0, 1, 8),
    (special.lgamma, mpmath.loggamma, 4, 1e30, 24),
    (special.digamma, mpmath.digamma, 3, 1e30, 8),
    (tetragamma, lambda x: mpmath.psi(2, x), 1e-10, 1e10, 8),
    (special.i0e, scaled_bessel(0), -1e30, 1e30, 16),
    (special.i1e, scaled_bessel(1), -1e30, 1e30, 16),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].__name__)
def test_error_bound(case, dtype):
    function, exact, low, high, bound = case
    rng = np.random.default_rng(0)
    distances = np.concatenate([10 ** rng.uniform(-30, 30, 60), 10 ** rng.uniform(-2, 2, 120)])
    x = np.concatenate([distances, -distances, low + distances, high - distances]).astype(dtype)
    x = rng.permutation(x[(x > dtype(low)) & (x < dtype(high))])[:200]
    y = np.empty_like(x)
    evaluate[len(x)](x, y, FUNCTION=function)
    with mpmath.workdps(40):
        expected = [exact(mpmath.mpf(float(value))) for value in x]
        errors = [
            float(abs(mpmath.mpf(float(got)) - want) / float(np.spacing(dtype(abs(want)))))
            for got, want in zip(y, expected, strict=True)
        ]
    assert np.max(errors) <= bound, x[np.argmax(errors)]
