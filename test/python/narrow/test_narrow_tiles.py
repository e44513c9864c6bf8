"""Computing with tiles of narrow types."""

import math

import numpy as np
import pytest
from narrow_types import FLOATS, array, check, holding, levels
from support import matmul

import heddle as hd

E4M3, E5M2, E8M0, FP4 = hd.float8_e4m3fn, hd.float8_e5m2, hd.float8_e8m0fnu, hd.float4_e2m1fn
INF, NAN = math.inf, math.nan


def test_promotion():
    rules = [
        (hd.int4, hd.int4, hd.int32),
        (hd.uint3, hd.int8, hd.int32),
        (hd.uint1, hd.bool_, hd.int32),
        (hd.int4, hd.int64, hd.int64),
        (hd.int4, hd.bfloat16, hd.bfloat16),
        (hd.int4, E4M3, hd.float32),
        (E4M3, E4M3, E4M3),
        (E4M3, E5M2, hd.float32),
        (FP4, E8M0, hd.float32),
        (E4M3, hd.int64, hd.float32),
        (E4M3, hd.float16, hd.float16),
        (hd.nf4, hd.float64, hd.float64),
    ]
    rules += [(y, x, result) for x, y, result in rules]
    expected = [(result, [1]) for _, _, result in rules]
    check(lambda: [hd.full(1, 1, x) * hd.full(1, 1, y) for x, y, _ in rules], [], expected)


def test_narrow_integers_compute_in_int32(target):
    def f(x, y):
        wide = x + y, y - 100, x * y, x // 3, x << y, x ^ y, ~y, -x, abs(x), hd.fma(x, x, y)
        return *wide, hd.maximum(y, -1), x < y, y == 200, x / 2, hd.minimum(x, x[::-1])

    x, y = np.array([-8, -1, 0, 7]), np.array([15, 9, 0, 15])
    wide = x + y, y - 100, x * y, x // 3, x << y, x ^ y, ~y, -x, abs(x), x * x + y, y
    expected = [(hd.int32, values) for values in wide]
    expected += [(hd.bool_, x < y), (hd.bool_, y == 200), (hd.float32, x / 2)]
    expected += [(hd.int4, [-8, -1, -1, -8])]
    check(f, [array(x, hd.int4), array(y, hd.uint4)], expected)


def test_narrow_floats_compute_in_float32_and_round_once(target):
    def f(x):
        return x + x, x * 0.001, hd.fma(x, x, -0.3), hd.sqrt(x), x > 1.05, x < 1000, hd.isnan(x)

    x = np.array([1.125, 448, -3, 0.5, NAN], np.float32)
    with np.errstate(invalid="ignore"):
        exact = x + x, x * np.float32(0.001), x * x - np.float32(0.3), np.sqrt(x)
    expected = [(E4M3, np.clip(values, -448, 448).astype(E4M3.numpy)) for values in exact]
    expected += [(hd.bool_, x > 1.05), (hd.bool_, x < 1000), (hd.bool_, np.isnan(x))]
    check(f, [array(x, E4M3)], expected)


def test_a_scale_is_not_rounded_to_the_other_operand(target):
    x, scales = np.array([2.0**-14, 1024], np.float16), array([2.0**20, 2.0**-30], E8M0)
    check(lambda x, s: [x * s], [x, scales], [(hd.float16, [64, 2.0**-20])])


def test_only_arithmetic_saturates_an_infinity(target):
    def f(x):
        picked = hd.where(x > 0, x, 0), hd.maximum(x, 1), hd.minimum(x, x[::-1]), hd.sort(x)
        return *picked, hd.max(x), -x, abs(x), x + 1

    results = [[INF, 0, 2], [INF, 1, 2], [2, -INF, 2], [-INF, 2, INF], INF]
    results += [[-INF, INF, -2], [INF, INF, 2], [57344, -57344, 3]]
    check(f, [array([INF, -INF, 2], E5M2)], [(E5M2, values) for values in results])


@pytest.mark.parametrize("dtype", [hd.int3, hd.float8_e4m3fnuz, hd.nf4], ids=str)
def test_reductions_and_ranking(target, dtype):
    def f(x):
        best, where = hd.topk(x, 2)
        kept = hd.max(x, axis=1), hd.min(x, axis=0), hd.reduce(x, hd.maximum, axis=1)
        ranks = hd.argmin(x, axis=1), hd.argsort(x), where
        return *kept, hd.sort(x), best, *ranks, hd.all(x, axis=1), hd.sum(x[:, :2], axis=1)

    codes = np.random.default_rng(0).choice(np.flatnonzero(np.isfinite(levels(dtype))), (3, 7))
    x = levels(dtype)[codes]
    falling = np.argsort(-x, kind="stable")[:, :2]
    kept = x.max(1), x.min(0), x.max(1), np.sort(x), np.take_along_axis(x, falling, 1)
    ranks = x.argmin(1), np.argsort(x, kind="stable"), falling
    total = hd.float32 if dtype.kind == "float" else hd.int32
    expected = [*((dtype, v) for v in kept), *((hd.int64, v) for v in ranks), (hd.bool_, x.all(1))]
    check(f, [holding(codes, dtype)], [*expected, (total, x[:, :2].sum(1).astype(total.numpy))])


def test_an_index_outside_a_tile_gives_zero(target):
    def f(x, i):
        return x[i], x[i[0]], x[i[1]], hd.concat([x, x[:1]])

    results = [[0, 1, -1, 0], 0, 1, [-1, 1, -1]]
    inputs = [array([-1, 1], hd.nf4), array([-1, 1, 0, 2], hd.int3)]
    check(f, inputs, [(hd.nf4, values) for values in results])


def test_loops_and_branches_carry_narrow_tiles(target):
    def f(x, y):
        last, total, scale = 0, 0, 0.3
        for i in range(x.shape[0]):
            last = x[i]
            total += x[i]
            if x[i, 0] > 0:
                scale = y
        return last, total, scale

    x = [[7, -8], [7, -8], [-3, -8]]
    expected = [(hd.int4, x[-1]), (hd.int32, [11, -24]), (FP4, [1.5])]
    check(f, [array(x, hd.int4), array([1.5], FP4)], expected)


def test_print(target, capsys):
    @hd.kernel
    def show(x, y):
        print(x.load(0, 2), y.load(0, 3), f"{y[1].load():.3f} {x[0].load():+d}")

    show[1](array([-4, 3], hd.int3), holding([0, 14], hd.nf4))
    assert capsys.readouterr().out == "[-4  3] [-1.          0.72295684  0.        ] 0.723 -4\n"


def factor(shape, dtype, seed):
    """Small values, whose products even a tensor core sums exactly."""
    table = levels(dtype)
    codes = np.flatnonzero(
        (abs(table) <= 4) & (np.nan_to_num(table, posinf=0, neginf=0) % 0.5 == 0)
    )
    return np.random.default_rng(seed).choice(table[codes], shape)


@pytest.mark.parametrize(
    ("left", "right", "total"),
    [
        (E4M3, E5M2, hd.float32),
        (hd.float8_e5m2fnuz, hd.float8_e4m3fnuz, hd.float32),
        (hd.int8, E4M3, hd.float32),
        (hd.nf4, hd.nf4, hd.float32),
        (hd.int4, hd.int4, hd.int32),
    ],
    ids=str,
)
def test_dot(target, left, right, total):
    a, b = factor((17, 40), left, 0), factor((40, 9), right, 1)
    inputs = [a.astype(np.int8) if left is hd.int8 else array(a, left), array(b, right)]
    check(lambda a, b: [hd.dot(a, b)], inputs, [(total, a @ b + 0.0)])


def test_dot_keeps_all_the_bits_of_nf4(target):
    a, b = holding(np.arange(16)[:, None], hd.nf4), holding(np.arange(16)[None], hd.nf4)
    exact = np.outer(levels(hd.nf4), levels(hd.nf4)) + 0.0
    check(lambda a, b: [hd.dot(a, b)], [a, b], [(hd.float32, exact.astype(np.float32))])


def test_dot_returns_the_type_of_the_accumulator():
    def f(x):
        return [hd.dot(x, x, hd.full((1, 1), 1, dtype)) for dtype in (hd.float64, E4M3)]

    check(f, [array([[30]], E4M3)], [(hd.float64, [[901]]), (E4M3, [[448]])])


@pytest.mark.parametrize(("left", "right"), [(hd.int4, hd.int8), (FP4, hd.nf4), (E4M3, hd.float16)])
def test_dot_does_not_promote(left, right):
    with pytest.raises(hd.CompileError, match="does not promote"):
        check(lambda: [hd.zeros((1, 1), left) @ hd.zeros((1, 1), right)], [], [(left, [[0]])])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_plain_matmul_takes_every_float(target, dtype):
    a, b = factor((20, 80), dtype, 0), factor((80, 32), dtype, 1)
    c = hd.empty((20, 32), dtype)
    matmul[1, 1](array(a, dtype), array(b, dtype), c)
    table = levels(dtype)[np.isfinite(levels(dtype))]
    errors = abs(levels(dtype)[c.numpy().view(np.uint8)] - a @ b)
    np.testing.assert_array_equal(errors, abs(table - (a @ b)[..., None]).min(-1))
