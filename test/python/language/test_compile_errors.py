"""What the front end refuses, and where it says the fault is."""

import runpy
import textwrap

import numpy as np
import pytest

import heddle as hd

TEMPLATE = """\
import math, os, random, time, numpy as np, heddle as hd
ARRAY, ITEMS = np.zeros(3), []
@hd.kernel
def other(t): pass
def generator(): yield 1
@hd.kernel
def kernel(t, flags, n):
    x, i = t.load((0, 0), (4, 8)), hd.arange(4).to(hd.int8)
{}
"""

# Each is a kernel's body and a part of its message. The fault is on the line marked #, or the last.
ERRORS = [
    # Python
    ("try: pass #\nfinally: pass", "try is not supported"),
    ("with t: pass", "with is not supported"),
    ("del x", "del is not supported"),
    ("import os", "import at the top"),
    ("from os import path", "import at the top"),
    ("global g", "cannot assign them"),
    ("def f():\n  nonlocal x #\nf()", "nonlocal is not supported"),
    ("class A: pass", "class is not supported"),
    ("match n: #\n  case 1: pass", "use if and elif"),
    ("def f(): yield 1 #\nf()", "yield is not supported"),
    ("{k for k in (1, 2)}", "set comprehension"),
    ("async def f(): pass", "(AsyncFunctionDef) is not supported"),
    ("return x", "a kernel cannot return a value"),
    ("missing + 1", "missing is not defined"),
    ("y = y + 1", "y is used before it is assigned"),
    ("hd.softmax(x)", "heddle has no attribute softmax"),
    ("x.astype(hd.int8)", "has no attribute astype\nit has T, all"),
    ("t.x = 1", "cannot assign to an attribute"),
    ("t[0, 0] = 1", "write t[i].store(x)"),
    ("x[0] += 1", "tiles are immutable"),
    ("(1, 2)[0] = 1", "cannot assign to an item of a tuple"),
    ("a, b, c = t.shape", "cannot unpack 2 values into 3"),
    ("(1, 2)[n]", "must be known at compile time"),
    ("(1, 2)[2]", "IndexError"),
    ("{n: 1}", "needs a compile-time value"),
    ("range(n)[0]", "cannot index a range"),
    ("ITEMS.append(1)", "cannot change a shared list"),
    ("xs = [0]\nys = xs\nfor k in range(n):\n  xs[0] += 1", "assign a new list"),
    ("def f(ys): ys[0] = 1 #\nxs = [0]\nif n: f(xs)", "assign a new list"),
    ("xs = []\nfor k in range(n):\n  xs.append(k)", "xs is a list of length 0 before the loop"),
    ("for k in range(n):\n  if k: print(y) #\n  y = k", "y is assigned on only some"),
    ("xs = [1, 2]\nfor k, v in enumerate(xs): xs[1] += v", "yet to reach"),
    ("[k for k in range(n)]", "only a for statement can loop over it"),
    ("[k for k in range(3) if k < n]", "condition must be known at compile time"),
    ("[(y := k) for k in range(3)]", ":= is not supported"),
    ("n is n", "cannot compare run-time values with is"),
    ("n in range(3)", "cannot look for"),
    ("(x, 1) == (x, 1)", "needs scalars"),
    ("len(n)", "has no length"),
    ("int(x)", "int() needs a scalar"),
    ("max(x)", "use hd.max(x)"),
    ("getattr(x, 1)", "must be a string"),
    ("assert x.shape[0] == 5, 'five rows'", "failed at compile time: five rows"),
    ("raise ValueError('no')", "raises ValueError: no"),
    ("if n: raise ValueError('no')", "write: assert condition"),
    # Calls
    ("x()", "cannot call a float32 tile of shape (4, 8)"),
    ("hd.exp(x, 2)", "cannot call hd.exp(x): too many"),
    ("t.load((0, 0), (4, 4), other=1)", "unexpected keyword argument 'other'"),
    ("(lambda a, b: a)(1)", "missing b"),
    ("(lambda a: a)(1, 2)", "too many positional"),
    ("hd.sum(x, axis=0, **{'axis': 1})", "axis is given twice"),
    ("hd.sum(**x)", "** needs a dict"),
    ("np.exp(x)", "np.exp works only on compile-time values"),
    ("time.time()", "call it outside"),
    ("np.random.rand()", "call it outside"),
    ("other(t)", "a helper is a plain function"),
    ("sorted([1, 2], key=lambda k: k)", "only the kernel can call it"),
    ("sorted([1, 2], key=x.to)", "only the kernel can call .to"),
    # Control flow
    ("if x > 0: pass", "a condition must be a scalar"),
    ("(x > 0) and (x < 1)", "the operators &, | and ~"),
    ("if t: pass", "neither true nor false"),
    ("if n > 0:\n  y = 1\nprint(y)", "y is assigned on only some"),
    ("for k in range(n):\n  y = k\nprint(y)", "y is assigned on only some"),
    ("if n:\n  for k in range(n): pass\nprint(k)", "k is assigned on only some"),
    (
        "for k in range(n):\n  x = x.to(hd.float16)",
        "float32 tile of shape (4, 8) before the loop and a float16 tile",
    ),
    ("for k in range(n):\n  i = i + k", "an int8 tile of shape (4,) before the loop and an int64"),
    ("if n:\n  x = x.T #\nprint(x)", "x is a float32 tile of shape (8, 4) on one path"),
    ("y = 0.5\nif n:\n  y = i #\nprint(y)", "and 0.5 on the other"),
    ("y = None\nfor k in range(n):\n  y = x #\nprint(y)", "y is None before the loop"),
    ("t if n else flags", "this expression is a float32 tensor of rank 2 on one path"),
    ("def f():\n  if n: return x #\nf()", "the returned value is"),
    ("for a, b in range(n): pass", "must be a name"),
    ("for k in range(0, 4, 0): pass", "cannot be zero"),
    ("for k in range(1.5): pass", "must be an integer scalar"),
    ("for k in n: pass", "cannot iterate over"),
    ("for k in hd.unroll(n): pass", "must be a compile-time integer"),
    # Types
    ("x + t", "read a tile from it with .load"),
    ("x + ARRAY", "pass the array to the kernel"),
    ("x + None", "expected a tile or a number, but got None"),
    ("i + 128", "128 does not fit in int8"),
    ("flags.store(0, i.to(hd.uint8) == -1)", "-1 does not fit in uint8"),
    ("i + i.to(hd.uint64)", "no integer type holds both"),
    ("x << 1", "cannot apply << to float32"),
    ("hd.cdiv(1.5, 2)", "cdiv needs integers"),
    ("~x", "cannot apply ~"),
    ("(x > 0) - (x > 1)", "use &, |, ^ and ~"),
    ("-(x > 0)", "cannot apply - to bool"),
    ("x.to('float33')", "float33 is not a supported dtype"),
    ("x.bitcast(hd.int8)", "cannot bitcast float32 to int8"),
    # Tiles
    ("x + i", "cannot broadcast tiles of shapes (4, 8) and (4,)"),
    ("hd.zeros((n, 4))", "a parameter marked hd.Const"),
    ("hd.zeros((0, 4))", "must be at least 1"),
    ("hd.arange(0, 4, 0)", "cannot be zero"),
    ("x.reshape(5, -1)", "it has 32 elements"),
    ("x.permute(0, 0)", "must name each"),
    ("x[4]", "index 4 is out of range"),
    ("x[0, 0, 0]", "too many indices"),
    ("x[..., ...]", "only one ..."),
    ("x[n:]", "must be a compile-time integer"),
    ("x[2:2]", "a tile cannot be empty"),
    ("x[::0]", "cannot be zero"),
    ("x[x > 0]", "indices must be integers"),
    ("x[i, 1:]", "index tiles must be adjacent"),
    ("hd.concat(x)", "takes a tuple or list"),
    ("hd.concat([n, n])", "cannot join scalars"),
    ("hd.concat([x, x.T])", "other extents must be equal"),
    ("hd.stack([x, x.T])", "different shapes"),
    ("hd.sum(x, 2)", "axis 2 is out of range"),
    ("hd.sum(x, (0, -2))", "name a dimension twice"),
    ("hd.max(x, x)", "hd.maximum(x, y) compares"),
    ("hd.block_id(3)", "axes 0, 1 and 2"),
    ("hd.dot(x, i)", "two-dimensional tiles"),
    ("hd.dot(x, x.T.to(hd.float16))", "does not promote"),
    ("hd.dot(x, x.T, x)", "acc has shape (4, 8)"),
    ("hd.dot(x, x.T, hd.zeros((4, 4), hd.int32))", "make the accumulator float32"),
    ("hd.dot(x, x.T, precision='fast')", "precision must be"),
    # Tensors
    ("t[-1]", "do not wrap"),
    ("t[0, :-1]", "the end of a slice cannot be negative"),
    ("t[::2]", "cannot have a step"),
    ("t[None]", "cannot add an axis"),
    ("t[i]", "use .gather"),
    ("t.load()", "needs offsets and a shape"),
    ("t.load(0, (4, 4))", "one offset per dimension"),
    ("t.load((i, 0), (4, 4))", "an offset must be a scalar"),
    ("t.load((0.5, 0), (4, 4))", "must be an integer scalar"),
    ("t.load((0, 0), (4, 8), fill=x)", "fill must be a scalar"),
    ("t.load((0, 0), (4, 8), mask=x)", "a mask must be bool"),
    ("t.store((0, 0), x, mask=i > 0)", "does not broadcast to (4, 8)"),
    ("t.store((0, 0), i)", "ranks must be equal"),
    ("t.store(x)", "needs both offsets and a value"),
    ("t.gather(i)", "one index per dimension"),
    ("t.scatter((i, i), x)", "does not broadcast to (4,)"),
    ("t.atomic_add((0, 0), 1, order='strong')", "order must be one of"),
    ("flags.accumulate(0, i)", "cannot accumulate into a bool"),
    # Printing
    ("print(t)", "cannot show a float32 tensor of rank 2"),
    ("print(f'{x:d}')", "does not suit float32"),
    ("print(f'{None:d}')", "does not suit None"),
    ("print(f'{x:{n}}')", "must be known at compile time"),
    ("print('%d' % n)", "use an f-string"),
    ("print(n, sep=1)", "sep must be a string"),
    ("assert n, f'{x}'", "all scalars"),
    # Scans, sorts and random numbers
    ("hd.reduce(x, 1, max)", "write hd.reduce(x, combine, axis=...)"),
    ("hd.scan((), max)", "nothing to combine"),
    ("hd.scan((x, i), max)", "cannot broadcast"),
    ("hd.scan(i, lambda a, b: a / b)", "must return an int8 tile of shape (4,), but returns a"),
    ("hd.reduce(x, lambda a, b: a[0], 1)", "works element by element"),
    ("hd.reduce((x, x), lambda a, b: a[0])", "a value for each tile, 2 in all"),
    ("hd.reduce(x, lambda a, b: a if a > b else b)", "a condition must be a scalar"),
    ("hd.cumsum(x, 2)", "axis 2 is out of range"),
    ("hd.argmax(x, (0, 1))", "an axis must be a compile-time integer"),
    ("hd.sort(x, descending=n > 0)", "needs a compile-time value"),
    ("hd.topk(x, n)", "k must be a compile-time integer"),
    ("hd.topk(x, 9)", "k must be from 1 to 8"),
    ("hd.topk(x, 0)", "k must be from 1 to 8"),
    ("hd.random(0.5, i)", "the seed of hd.random must be of integer type"),
    ("hd.random(n, x)", "the counters of hd.random must be of integer type"),
    ("hd.next_power_of_2(n)", "hd.next_power_of_2 must be a compile-time integer"),
    # Habits from elsewhere
    ("hd.program_id(0)", "no attribute program_id\nuse hd.block_id(axis)"),
    ("hd.load(t)", "t.load(offsets, shape"),
    ("hd.load(t, mask=x > 0, other=0)", "t.load(offsets, shape"),
    ("hd.empty(4, hd.float32)", "cannot call hd.empty in a kernel\ncall it outside"),
    ("x.to(hd.float8e4nv)", "use hd.float8_e4m3fn"),
    ("hd.gather(x, i, 0)", "use a tile's x[indices]"),
    ("hd.clamp(x, 0, 1)", "hd.minimum(hd.maximum("),
    ("t.gather((i, i), other=0)", "use fill= for other="),
    ("hd.sum(x, 0, keep_dims=True)", "use keepdims= for keep_dims="),
    ("np.tanh(x)", "use hd.tanh"),
    ("os.environ.get('N')", "cannot call os.environ.get in a kernel\ncall it outside"),
    ("random.uniform(0, 1)", "cannot call random.uniform in a kernel\ncall it outside"),
    # Limits
    ("hd.zeros((2048, 1024))", "the limit is 1048576"),
    ("hd.arange(2048)[:, None] + hd.arange(2048)", "the limit is 1048576"),
    ("hd.arange(10**30)", "the limit is 1048576"),
    ("hd.zeros((1,) * 9)", "the limit is 8"),
    ("for k in hd.unroll(10**6): x += 1", "limit of 4096 iterations"),
    ("while True: pass", "limit of 4096 iterations"),
    ("[0] * 10**12", "limit of 65536 items"),
    ("s = 'ab'\nwhile True: s += s", "limit of 65536 items"),
    ("v = (0,) * 130\nfor k in range(n): v = (i, *v[:-1])", "do not settle"),
    ("2 ** 10**10", "limit of 4096 bits"),
    ("def f(k): return f(k - 1) if k else 0 #\nf(n)", "past the limit of 32"),
    ("[[i // i for a in range(999)] for b in range(999)]", "limit of 50000 operations"),
    ("[[0 for a in range(4000)] for b in range(4000)]", "limit of 250000 steps"),
    ("if n == 0: return\n" * 64 + "if n == 1: return", "nest past the limit of 64"),
]


def error_of(tmp_path, body):
    path = tmp_path / "kernel.py"
    path.write_text(TEMPLATE.format(textwrap.indent(body, "    ")))
    kernel = runpy.run_path(str(path))["kernel"]
    with pytest.raises(hd.CompileError) as caught:
        kernel[1](np.zeros((4, 8), np.float32), np.zeros(4, bool), 1)
    assert caught.value.file == str(path)
    return caught.value


@pytest.mark.parametrize(("body", "message"), ERRORS, ids=[body[:40] for body, _ in ERRORS])
def test_the_cause_and_the_line(tmp_path, body, message):
    error = error_of(tmp_path, body)
    assert message in error.message
    assert error.line == TEMPLATE.count("\n") + body.partition("#")[0].count("\n")


def test_the_whole_message(tmp_path):
    error = error_of(tmp_path, "def scores(q, k):\n    return 2 * hd.dot(q, k)\nscores(x, x)")
    assert str(error).splitlines() == [
        f"{error.file}:10: cannot multiply tiles of shapes (4, 8) and (4, 8)",
        "    return 2 * hd.dot(q, k)",
        "               ^^^^^^^^^^^^",
        "the inner sizes are 8 and 4; did you mean to transpose the second with .T?",
        f"called from {error.file}:11",
    ]


def test_a_generator_cannot_be_inlined(tmp_path):
    assert "generator uses yield" in error_of(tmp_path, "generator()").message


def test_an_expression_too_deep_for_python(tmp_path):
    assert "nest too deeply" in error_of(tmp_path, " + ".join(["n"] * 600)).message


def test_a_tile_too_large_for_the_gpu():
    @hd.kernel
    def huge(x):
        tile = x.load((0, 0), (1024, 1024))
        x.store((0, 0), hd.dot(tile, tile.T))

    with pytest.raises(hd.CompileError, match=r"registers|shared memory") as caught:
        huge.compile(np.zeros((8, 8), np.float32), target="sm_90")
    assert caught.value.file == __file__
    assert 2 <= caught.value.line - huge.__wrapped__.__code__.co_firstlineno <= 3


@pytest.mark.parametrize(
    "name",
    sorted(
        set(hd._language.__all__) - {"Const", "Tile", "View", "cdiv", "next_power_of_2", "unroll"}
    ),
)
def test_a_call_outside_a_kernel(name):
    function = getattr(hd, name)
    with pytest.raises(hd.CompileError, match=f"hd.{name} works only inside a kernel"):
        function(*[1] * function.__code__.co_argcount)
