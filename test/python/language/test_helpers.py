"""Inlined functions, compile-time Python, and the values that a kernel reads from outside."""

import collections
import dataclasses
import enum
import functools
import math
import operator
import types
from typing import NamedTuple

import numpy as np
from support import check, check_like_numpy, counting

import heddle as hd
from heddle import _frontend

SCALE = 2
WEIGHTS = [1, 2]
SETTINGS = {"offsets": [10]}


@hd.kernel
def evaluate(out, f: hd.Const):
    out.store(f())


def value_of(f):
    out = np.zeros(())
    evaluate[1](out, f)
    return out.item()


def doubled(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        return 2 * f(*args, **kwargs)

    return wrapper


@doubled
def affine(x, /, a=3, *more, b=1, **named):
    return x * a + b + sum(more) + sum(named.values())


def horner(x, first, *rest):
    return first + x * horner(x, *rest) if rest else first


class Pair(NamedTuple):
    low: object
    high: object

    def width(self):
        return self.high - self.low


@dataclasses.dataclass
class Scaler:
    factor: int

    @property
    def half(self):
        return self.factor / 2

    def __call__(self, x):
        return x * self.factor


class Mode(enum.Enum):
    ADD = 1
    MULTIPLY = 2


def test_calls():
    scaler, cached = Scaler(5), functools.cache(lambda n: n + 1)

    def f(x):
        def shifted(y, by=x):
            return y + by + late

        late = 100
        bound = functools.partial(affine, b=x)
        results = affine(x), affine(x, 1, 2, x, b=0, z=x), bound(x), horner(x, 1, 2, 3)
        folded = functools.reduce(operator.add, map(shifted, [x, 1]))
        return *results, folded, Pair(x, x * x).width(), scaler(x), cached(4)

    check_like_numpy(f, counting(4))


def test_lambdas_that_share_a_line():
    fs = [lambda: 1, lambda: 2, (lambda k: lambda: k + 1)(2), (lambda: lambda: 4)(), lambda: 1 + 4]
    assert [value_of(f) for f in fs] == [1, 2, 3, 4, 5]


def test_python_runs_at_compile_time():
    def f(x, mode=Mode.MULTIPLY, bias=None):
        terms = []
        for i, (name, size) in enumerate(zip("abc", [1, 2, 3], strict=True)):
            if name.upper() not in {"B"}:
                terms += [x * size + i]
        terms[0] += 1
        size = 1
        while size < len(x):
            size *= 2
        if bias is not None or mode is Mode.ADD or not isinstance(size, int):
            undefined(x)  # noqa: F821
        table = {i: i * i for i in range(4) if i}
        numbers = math.prod(x.shape), int(math.log2(size)), max(table.values()), round(2.5)
        return *terms, size, *numbers, float(np.finfo(np.float16).max), x.dtype == np.int32

    check_like_numpy(f, counting(5))


def test_functions_of_math_and_of_constants():
    def f(s):
        known = hd.sqrt(16), hd.log2(8), hd.floor(2.5), hd.sigmoid(0), hd.maximum(1, 2.0)
        return math.sqrt(s), math.floor(s), round(s), abs(-s), *known

    check(f, [6.25], [2.5, 6, 6, 6.25, 4.0, 3.0, 2.0, 0.5, 2.0])


def test_a_changed_global_is_seen(monkeypatch):
    def f():
        return SCALE * sum(WEIGHTS) + SETTINGS["offsets"][0]

    monkeypatch.setitem(globals(), "WEIGHTS", [1, 2])
    monkeypatch.setitem(SETTINGS, "offsets", [10])
    assert value_of(f) == 16
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert value_of(f) == 19
    WEIGHTS.append(4)
    assert value_of(f) == 31
    SETTINGS["offsets"][0] = 20
    assert value_of(f) == 41
    monkeypatch.setitem(globals(), "sum", max)
    assert value_of(f) == 32


def test_changed_closures_attributes_and_defaults_are_seen():
    offset, scaler, table = 1, Scaler(10), np.array([100])
    module = types.ModuleType("module")
    module.helper = lambda k=1000: k

    def f():
        return offset + scaler.half + table[0] + module.helper()

    assert value_of(f) == 1106
    offset = 2
    assert value_of(f) == 1107
    scaler.factor = 20
    assert value_of(f) == 1112
    table[0] = 200
    assert value_of(f) == 1212
    module.helper.__defaults__ = (2000,)
    assert value_of(f) == 2212
    module.helper = lambda: 0
    assert value_of(f) == 212


def test_changes_inside_other_objects_are_seen():
    array, queue, scalar = np.array([1, 2]), collections.deque([10]), np.array(100.0)

    def f():
        total = sum(array) + array.max() + sum(queue) + float(scalar)
        return total + 1000 * len(queue) if queue else -1

    assert value_of(f) == 1115
    array[1] = 3
    assert value_of(f) == 1117
    queue.append(20)
    assert value_of(f) == 2137
    scalar[()] = 200
    assert value_of(f) == 2237
    queue.clear()
    assert value_of(f) == -1


def test_nothing_is_traced_again_while_nothing_changes():
    array, scaler, pair = np.array([1, 2]), Scaler(4), Pair(1, 3)

    def kernel(out):
        numbers = array.sum(), array.T[0], array.shape[0], scaler.half, scaler(1), pair.width()
        out.store(sum(numbers) + np.finfo(out.dtype).bits + SETTINGS.get("absent", Mode.ADD.value))

    trace = _frontend.trace(kernel, {"out": _frontend.TensorArg(hd.float32, 0)})
    assert trace.snapshots
    assert all(unchanged() for unchanged in trace.snapshots)


def test_is_on_a_run_time_bool():
    def f(flag, n):
        return flag is True, flag is False, flag is not None, n is True

    check_like_numpy(f, True, 1)


def test_a_decorated_kernel():
    def twice(f):
        @functools.wraps(f)
        def wrapper(x, n=3):
            f(x, n=n)
            f(x, n=n)

        return wrapper

    @hd.kernel
    @twice
    def add(x, *, n: "hd.Const" = 3):
        x.store(0, x.load(0, n) + 1)

    x = np.zeros(4)
    add[1](x)
    assert x.tolist() == [2, 2, 2, 0]


def test_outside_a_kernel():
    assert (hd.cdiv(7, 2), hd.cdiv(np.int32(-36), 5), hd.cdiv(3, 0)) == (4, -7, 0)
    assert list(hd.unroll(1, 7, 2)) == [1, 3, 5]
