"""The error bounds and special values of docs/math.md."""

import math

import ml_dtypes
import mpmath
import numpy as np
import pytest

import heddle as hd

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = [np.float32, np.float64]
HALVES = [np.float16, ml_dtypes.bfloat16]

# The reference in float64, the exact one, and the bounds in ulp for float32 and float64.
FUNCTIONS = {
    "exp": (np.exp, mpmath.exp, 1, 1),
    "exp2": (np.exp2, lambda x: 2**x, 1, 1),
    "log": (np.log, mpmath.log, 1.5, 1.5),
    "log2": (np.log2, lambda x: mpmath.log(x, 2), 2.5, 2),
    "sqrt": (np.sqrt, mpmath.sqrt, 0.5, 0.5),
    "rsqrt": (lambda x: 1 / np.sqrt(x), lambda x: 1 / mpmath.sqrt(x), 1.5, 1.5),
    "tanh": (np.tanh, mpmath.tanh, 2, 1.5),
    "erf": (np.vectorize(math.erf), mpmath.erf, 1.5, 1.5),
    "sin": (np.sin, mpmath.sin, 2, 2.5),
    "cos": (np.cos, mpmath.cos, 2, 2.5),
}
NVIDIA_FLOAT32 = {"exp": 3.5, "exp2": 2.5, "tanh": 3, "erf": 2}


@hd.kernel
def apply(x, y, out, f: hd.Const):
    at = (hd.block_id(0) * 512,)
    if y is None:
        out.store(at, f(x.load(at, (512,))))
    else:
        out.store(at, f(x.load(at, (512,)), y.load(at, (512,))))


def run(f, x, y=None, dtype=None):
    out = np.empty(x.shape, dtype or x.dtype)
    apply[hd.cdiv(len(x), 512)](x, y, out, f)
    return out


def identity(x):
    return x


def remainder(x, y):
    return x % y


def with_neighbours(x):
    x = np.concatenate([x, np.nextafter(x, x.dtype.type(0)), np.nextafter(x, x.dtype.type(np.inf))])
    return np.concatenate([x, -x])


def special(dtype):
    info = np.finfo(dtype)
    limits = [info.max, info.tiny, info.smallest_subnormal, 2.0**info.nmant + 1]
    return with_neighbours(np.array([0, 0.5, 1, 2, 3, np.inf, np.nan, *limits], dtype))


def samples(dtype, count, seed=0):
    """Random bit patterns, ordinary values, and the points where an expansion changes its way."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    seams = [0.625, 4, 6, 2.0**-12, 2.0**-27, 2**-0.5, 2**0.5, np.pi / 4, np.pi / 2, np.pi]
    seams += [np.log(info.max), np.log(info.tiny), info.maxexp, info.minexp]
    # Of all floats, these lie nearest to a multiple of pi/2.
    seams += [16367173 * 2.0**72, 6381956970095103 * 2.0**797]
    return np.concatenate(
        [
            special(dtype),
            with_neighbours(np.array(seams, dtype)),
            np.frombuffer(rng.bytes(2 * count * info.bits // 8), dtype),
            *(rng.uniform(-s, s, count).astype(dtype) for s in (1, 7, 1.1 * info.maxexp)),
        ]
    )


def assert_identical(got, expected):
    """Any NaN matches any other, but the sign of zero counts."""
    np.testing.assert_array_equal(got, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))


def assert_within(bound, got, arguments, reference, exact, may_flush=False):
    info = np.finfo(got.dtype)
    expected = reference(*(x.astype(np.float64) for x in arguments))
    rounded = expected.astype(got.dtype)
    ordinary = np.isfinite(rounded) & (expected != 0) & np.isfinite(arguments).all(axis=0)
    assert_identical(got[~ordinary], rounded[~ordinary])
    if may_flush:
        ordinary &= (np.abs(expected) >= info.tiny) | (got != 0)

    got, expected, arguments = got[ordinary], expected[ordinary], np.array(arguments).T[ordinary]
    exponent = np.maximum(np.frexp(expected)[1] - 1, info.minexp)
    ulp = np.ldexp(1.0, exponent - info.nmant)
    if got.dtype == np.float32:
        error = np.abs(got - expected) / ulp
    else:
        with mpmath.workprec(100):
            truth = [exact(*map(mpmath.mpf, x)) for x in arguments]
            error = np.array(
                [abs(t - y) / u for t, y, u in zip(truth, got, ulp, strict=True)], float
            )
    worst = np.argmax(error)
    assert error[worst] <= bound, f"{error[worst]:.2f} ulp at {arguments[worst]}"


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(target, name, dtype):
    reference, exact, *bounds = FUNCTIONS[name]
    single = dtype is np.float32
    bound = bounds[0] if single else bounds[1]
    if single and "sm_" in target:
        bound = NVIDIA_FLOAT32.get(name, bound)
    x = samples(dtype, 4000 if single else 300)
    may_flush = single and name in ("exp", "exp2")
    assert_within(bound, run(getattr(hd, name), x), [x], reference, exact, may_flush)


def pairs(dtype, count):
    edges, x, y = special(dtype), samples(dtype, count), samples(dtype, count, seed=1)
    y = np.random.default_rng(2).permutation(y)
    return np.r_[np.repeat(edges, len(edges)), x], np.r_[np.tile(edges, len(edges)), y]


@pytest.mark.parametrize("dtype", FLOATS)
def test_pow(target, dtype):
    x, y = pairs(dtype, 200)
    # Results all over the range, where the logarithm's error counts most, and negative bases.
    rng = np.random.default_rng(3)
    base = rng.uniform(0.5, 2, 1000)
    power = rng.uniform(-1.1, 1.1, 1000) * np.finfo(dtype).maxexp / np.log2(base)
    x, y = np.r_[x, base, -base].astype(dtype), np.r_[y, power, np.round(power)].astype(dtype)
    assert_within(1, run(hd.pow, x, y), [x, y], np.power, mpmath.power)


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_results_are_exact(target, dtype):
    n = np.arange(-126, 128).astype(dtype)
    powers = np.ldexp(dtype(1), n.astype(int))
    assert_identical(run(hd.log2, powers), n)
    assert_identical(run(hd.exp2, n), powers)
    base, power = np.mgrid[-15:16, 0:7].reshape(2, -1)
    assert_identical(run(hd.pow, base.astype(dtype), power.astype(dtype)), base**power)


@pytest.mark.parametrize("dtype", FLOATS)
def test_remainder_is_exact(target, dtype):
    x, y = pairs(dtype, 2000)
    assert_identical(run(remainder, x, y), np.remainder(x, y))


def grid_of(half):
    """The finite values that are not negative, and one step more in place of infinity."""
    infinity = np.array(np.inf, half).view(np.uint16)
    values = np.arange(infinity, dtype=np.uint16).view(half).astype(np.float64)
    return np.r_[values, 2 * values[-1] - values[-2]]


def round_once(x, half):
    """Finds the nearest value by exact comparisons, as NumPy's own casts may round twice."""
    grid = grid_of(half)
    ties = ((grid[1:] + grid[:-1]) / 2).astype(object)
    size = np.abs(x.astype(object))
    below, above = np.searchsorted(ties, size, "left"), np.searchsorted(ties, size, "right")
    codes = np.where(below % 2 == 0, below, above) | np.signbit(x.astype(np.float64)) << 15
    return codes.astype(np.uint16).view(half)


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_half_widens_exactly(target, half, dtype):
    x = np.arange(2**16, dtype=np.uint16).view(half)
    assert_identical(run(identity, x, dtype=dtype), x.astype(dtype))


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_round_once_to_halves(target, half, dtype):
    grid = grid_of(half)
    ties = (grid[1:] + grid[:-1]) / 2
    x = np.r_[with_neighbours(np.r_[ties[::37], ties[-1]].astype(dtype)), samples(dtype, 200)]
    got, nan = run(identity, x, dtype=half).astype(np.float32), np.isnan(x)
    assert np.isnan(got[nan]).all()
    assert_identical(got[~nan], round_once(x[~nan], half).astype(np.float32))


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integers_round_once_to_halves(target, half, dtype):
    info, grid = np.iinfo(dtype), grid_of(half)
    ties = [int(t) for t in (grid[1:] + grid[:-1])[::23] / 2 if 1 <= t < info.max]
    near = [sign * t + step for t in ties for sign in (1, -1) for step in (-1, 0, 1)]
    x = np.array([n for n in near if n >= info.min] + [info.min, info.max], dtype)
    got = run(identity, x, dtype=half)
    np.testing.assert_array_equal(got.view(np.uint16), round_once(x, half).view(np.uint16))
