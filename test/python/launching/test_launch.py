"""Grids, binding arguments, targets, options, and when a launch compiles."""

import collections
import gc
import multiprocessing
import re
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from launch_support import copy, copy2d, finish, put, put_const, result_of, start_python

import heddle as hd
from heddle import _testing

SCALE = 2


@pytest.fixture
def misses(monkeypatch, capsys):
    """Gives the reason for each launch since it was last asked that had no code ready."""
    monkeypatch.setenv("HEDDLE_LOG", "compile")
    monkeypatch.setattr("heddle._launch.caching._modules", {})
    return lambda: re.findall(r"^heddle: .*?: (.*)$", capsys.readouterr().err, re.MULTILINE)


@hd.kernel
def count_blocks(counts):
    index = hd.block_id(0), hd.block_id(1), hd.block_id(2)
    counts[index].store(counts[index].load() + 1)


@pytest.mark.parametrize("grid", [(1, 1, 70_000), (3, 5, 7)])
def test_every_block_runs_once(target, grid):
    counts = np.zeros(grid, np.int32)
    count_blocks.options(warps=1)[grid](counts)
    assert (counts == 1).all()


@pytest.mark.parametrize(
    ("grid", "blocks"),
    [
        (2, 2),
        ((2, 3), 6),
        ([2, 3, 4], 24),
        ((np.int32(2), np.uint64(3)), 6),
        (0, 0),
        ((2, 0, 4), 0),
        (lambda: 3, 3),
        (lambda counts: counts.shape, 64),
        (lambda *, counts, rows=2: (rows, len(counts)), 8),
        (lambda **named: named["counts"].ndim, 3),
    ],
)
def test_forms_of_grid(grid, blocks):
    counts = np.zeros((4, 4, 4), np.int32)
    count_blocks[grid](counts)
    assert counts.sum() == blocks


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ((), r"one to three integers, not \(\)"),
        ((1, 1, 1, 1), "one to three integers"),
        (2.0, "one to three integers, not 2.0"),
        (True, "one to three integers"),
        (lambda: None, "one to three integers, not None"),
        ((2, -1), r"from 0 up, not \(2, -1\)"),
        ((2**16, 2**15), "more than 2147483647 blocks"),
        (2**70, "more than 2147483647 blocks"),
        (lambda n: n, "names 'n', but the kernel's parameters are counts"),
    ],
)
def test_wrong_grid(grid, message):
    with pytest.raises(hd.LaunchError, match=message):
        count_blocks[grid](np.zeros((1, 1, 1), np.int32))


def test_last_elements_of_a_huge_tensor(target):
    @hd.kernel
    def increment_tail(x):
        start = x.shape[0] - 1500
        x.store((start,), x.load((start,), (2048,)) + 1)

    # Pages that nothing touches take no memory.
    x = np.zeros(2**31 + 1000, np.int8)
    tail = np.arange(2000) % 100
    x[-2000:] = tail
    increment_tail[1](x)
    np.testing.assert_array_equal(x[-2000:], tail + (np.arange(2000) >= 500))
    assert not x[:2000].any()


@hd.kernel
def digits(out, a, /, b, c=3, *, d: hd.Const = 4):
    out[0].store(a * 1000 + b * 100 + c * 10 + d)


def test_arguments_bind_as_in_python():
    assert result_of(digits, 1, 2) == 1234
    assert result_of(digits, 1, 2, 5) == 1254
    assert result_of(digits, 1, d=9, c=8, b=7) == 1789


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((1,), {}, "digits: argument 'b' is missing"),
        ((1, 2, 3, 4), {}, "takes 4 positional arguments, and was given 5"),
        ((1, 2), {"b": 2}, "argument 'b' is given twice"),
        ((1, 2), {"e": 2}, "no keyword parameter 'e'"),
        ((), {"a": 1, "b": 2}, "no keyword parameter 'a'"),
        ((1, 2**63), {}, "argument 'b' does not fit in int64"),
        ((1, "2"), {}, "argument 'b' is a str, not a tensor.*hd.Const"),
        ((1, 2j), {}, "argument 'b' is a complex"),
        ((1, np.timedelta64(2)), {}, "argument 'b' is a numpy.timedelta64"),
        ((1, [2]), {}, "argument 'b' is a list"),
        ((1, hd.TensorSpec(2, "int8")), {}, "argument 'b' is a TensorSpec"),
        ((1, 2), {"d": (1, [2])}, "argument 'd' is an hd.Const.*mutable list"),
        ((1, 2), {"d": np.ones(1)}, "argument 'd' is an hd.Const.*mutable numpy.ndarray"),
    ],
)
def test_wrong_argument(args, kwargs, message):
    with pytest.raises(hd.LaunchError, match=message):
        result_of(digits, *args, **kwargs)


def test_constant_nested_too_deeply():
    value = 1
    for _ in range(10_000):
        value = (value, value)
    with pytest.raises(hd.LaunchError, match="nests tuples more than 32 deep"):
        result_of(put_const, value)


def test_what_is_no_kernel():
    with pytest.raises(hd.LaunchError, match=r"needs a grid: put\[grid\]"):
        put(np.zeros(1), 1)
    with pytest.raises(hd.CompileError, match="takes a Python function, not a builtin"):
        hd.kernel(len)
    with pytest.raises(hd.CompileError, match=r"test_launch.py:\d+: a kernel cannot take \*xs"):
        hd.kernel(lambda *xs: None)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (-(2**63), np.int64),
        (2**63 - 1, np.int64),
        (0.1, np.float64),
        (True, np.bool_),
        (np.uint8(200), np.int64),
        (np.float32(0.1), np.float64),
        (ml_dtypes.bfloat16(1.5), np.float64),
        (np.False_, np.bool_),
    ],
)
def test_scalars_arrive_exactly(target, value, dtype):
    assert result_of(put, value, dtype=dtype) == dtype(value)


def test_no_integer_is_special(target, misses):
    @hd.kernel
    def halve(out, n):
        out[0].store(n.to(hd.float32) / 2)

    assert [result_of(halve, n) for n in (1, 16, 17, 0)] == [0.5, 8, 8.5, 0]
    assert misses() == ["first launch"]


def test_shapes_do_not_recompile_on_the_cpu(misses):
    kernel = hd.kernel(copy2d.__wrapped__)
    x = np.arange(256, dtype=np.float32).reshape(16, 16)
    for view in (x, x[:1], x[:, :1], x[1:, 1:], x[::-2], x[:0], x[:1, ::-16]):
        out = np.zeros(view.shape, np.float32)
        kernel[1](view, out)
        np.testing.assert_array_equal(out, view)
    assert misses() == ["first launch"]


def test_the_log_says_why(misses):
    @hd.kernel
    def scale(x, out, by: hd.Const):
        out.store((0,), x.load((0,), (4,)) * by * SCALE)

    x, out = np.ones(8, np.float32), np.ones(8, np.float32)
    scale[1](x, out, 2)
    scale[1](x, out, 3)
    scale[1](x[::2], out, 3)
    scale[1](x, out, 2)
    scale[1](x.astype(np.int8)[::2], out, 3)
    assert misses() == [
        "first launch",
        "by was 2 and is 3",
        "x.unit_dim was 0 and is -1",
        "x was a float32 tensor of rank 1 and is an int8 tensor of rank 1",
    ]


Pair = collections.namedtuple("Pair", "a b")


def test_constants_that_are_equal_but_not_the_same(capsys):
    @hd.kernel
    def show(value: hd.Const):
        print(value)

    values = [1, 1.0, True, 0.0, -0.0, 0, 2**70, 2**71, -1, "1", "é", "€", np.int8(1), np.uint8(1)]
    values += [(value,) for value in values] + [((1,), 2), ((1, 2),), (1, 2), Pair(1, 2)]
    for value in values * 2:
        show[1](value)
    assert capsys.readouterr().out.splitlines() == [str(value) for value in values * 2]


def test_equal_constants_share_a_trace():
    kernel = hd.kernel(put_const.__wrapped__)
    for _ in range(3):
        assert np.isnan(result_of(kernel, float("nan")))
        assert result_of(kernel, int("123456")) == 123456
    assert len(kernel._dispatcher.specializations) == 2


def test_short_lived_functions_are_not_confused():
    @hd.kernel
    def apply(out, f: hd.Const):
        out[0].store(f())

    assert [result_of(apply, lambda n=n: n) for n in range(4)] == [0, 1, 2, 3]


def test_a_changed_global_is_seen(target, monkeypatch, misses):
    @hd.kernel
    def scaled(out, x):
        out[0].store(x * SCALE)

    assert result_of(scaled, 5) == 10
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert result_of(scaled, 5) == 15
    monkeypatch.setitem(globals(), "SCALE", 2)
    assert result_of(scaled, 5) == 10
    assert misses() == ["first launch", "SCALE changed"]


def test_changed_closures_attributes_and_helpers_are_seen(monkeypatch):
    offset, settings, table = 1, types.SimpleNamespace(gain=10), [100]

    def helper(x):
        return x

    @hd.kernel
    def combine(out, x):
        out[0].store(helper(abs(x)) + offset + settings.gain + table[0])

    assert result_of(combine, -1000) == 1111
    offset = 2
    assert result_of(combine, -1000) == 1112
    settings.gain = 20
    assert result_of(combine, -1000) == 1122
    table[0] = 200
    assert result_of(combine, -1000) == 1222

    def helper(x):  # noqa: F811
        return 2 * x

    assert result_of(combine, -1000) == 2222
    monkeypatch.setitem(globals(), "abs", lambda x: 0)
    assert result_of(combine, -1000) == 222


def test_a_launch_keeps_neither_its_arguments_nor_its_kernel():
    kernel, out = hd.kernel(put.__wrapped__), np.zeros(1)
    kernel[1](out, 1.0)
    references = weakref.ref(kernel._dispatcher), weakref.ref(out)
    del kernel, out
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@hd.kernel
def positive(x):
    assert x > 0, f"got {x}"


def test_threads_get_their_own_results_and_errors():
    kernel = hd.kernel(copy.__wrapped__)

    def work(n):
        x, out = np.full(20_000, n), np.zeros(20_000, int)
        kernel[hd.cdiv(len(x), 64)](x, out)
        np.testing.assert_array_equal(out, x)
        try:
            positive[4](n if n % 2 else -n)
        except hd.KernelError as error:
            return re.search(r"got (\S+)", str(error))[1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(40))) == [None if n % 2 else str(-n) for n in range(40)]


def test_launches_work_after_fork():
    def work():
        x, out = np.arange(100_000.0), np.zeros(100_000)
        copy[hd.cdiv(len(x), 64)](x, out)
        np.testing.assert_array_equal(out, x)

    work()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_a_failed_assert_names_its_line_and_spoils_nothing(target):
    pattern = r"test_launch.py:\d+: assertion failed in block \(0, 0, 0\) of positive: got -3\n"
    with pytest.raises(hd.KernelError, match=pattern + "    assert x > 0"):
        positive[1](-3)
    positive[1](3)
    hd.synchronize()


def test_printing_more_than_the_log_holds(capsys):
    @hd.kernel
    def chatter():
        print(hd.arange(2**16))

    with pytest.warns(RuntimeWarning, match="chatter printed more than its log holds"):
        chatter[5]()
    assert len(capsys.readouterr().out.splitlines()) == 3


def test_choosing_a_target(monkeypatch, misses):
    kernel = hd.kernel(put.__wrapped__)
    monkeypatch.delenv("HEDDLE_TARGET", raising=False)
    result_of(kernel, 1)
    monkeypatch.setenv("HEDDLE_TARGET", "sim:sm_90")
    with hd.target("cpu"):
        result_of(kernel, 1)
    assert misses() == ["first launch"]
    result_of(kernel, 1)
    assert misses()[0].startswith("the target was cpu and is sim:sm_90")
    assert {"cpu", "sim:sm_90"} <= set(hd.targets())


def test_unknown_target(monkeypatch):
    message = "unknown target 'sm_1'; the targets are .*sim:sm_90"
    with pytest.raises(hd.LaunchError, match=message), hd.target("sm_1"):
        pass
    with pytest.raises(hd.CompileError, match=message):
        put.compile(np.zeros(1), 1, target="sm_1")
    monkeypatch.setenv("HEDDLE_TARGET", "sm_1")
    with pytest.raises(hd.LaunchError, match=message):
        result_of(put, 1)


def test_wrong_simulator_seed(monkeypatch):
    monkeypatch.setenv("HEDDLE_SIM_SEED", "-1")
    with hd.target("sim:sm_90"), pytest.raises(hd.LaunchError, match=r"SEED must be.* not '-1'"):
        result_of(put, 1)


def test_importing_needs_no_framework_and_thread_counts_are_checked():
    script = """if True:
        import sys, heddle as hd
        from heddle import _testing
        print(*{"torch", "jax", "cupy", "triton"} & set(sys.modules))
        try:
            _testing.launch_ir(sys.argv[1], "cpu", 2, 1)
        except hd.LaunchError as error:
            print(error)
    """
    ir = positive.compile(1, target="cpu").ir()
    out, _ = finish(start_python("-c", script, ir, HEDDLE_NUM_THREADS="many"))
    assert out == "\nHEDDLE_NUM_THREADS must be from 1 to 1024, not 'many'\n"


def test_none_is_no_grid():
    with pytest.raises(hd.LaunchError, match="put: the grid must be one to three integers"):
        put[None]


def test_options_add_up_and_leave_the_kernel_alone(target):
    tuned = put.options(warps=2).options(stages=3, persistent=True)
    assert result_of(tuned, 7) == 7
    ir = tuned.compile(np.zeros(1), 7, target=target).ir("tile")
    assert "tile.warps = 2" in ir
    assert "tile.stages = 3" in ir
    assert "tile.persistent = true" in ir
    assert "tile.warps" not in put.compile(np.zeros(1), 7, target=target).ir("tile")


@pytest.mark.parametrize(
    "options", [{"warps": 0}, {"warps": True}, {"stages": 2.0}, {"persistent": "yes"}]
)
def test_wrong_option(options):
    with pytest.raises(hd.CompileError, match=f"{next(iter(options))} must be"):
        put.options(**options)


def test_requirements_reach_the_compiler():
    strict = hd.kernel(require=["no_spills", "no_bank_conflicts"])(put.__wrapped__)
    assert '["no_spills", "no_bank_conflicts"]' in strict._ir("cpu", (np.zeros(1), 7), {})
    with pytest.raises(hd.CompileError, match=r"cannot require 'speed'(.|\n)*tensor_cores, vec"):
        hd.kernel(put.__wrapped__, require=["speed"])


def test_compiling_for_a_gpu_needs_none():
    spec = hd.TensorSpec((1024,), hd.bfloat16)
    compiled = copy.compile(spec, out=spec)
    assert ".target sm_90" in compiled.asm
    assert compiled.binary.startswith(b"\x7fELF")
    assert "register" in compiled.report
    assert "nvptx" in compiled.ir("llvm")
    assert compiled.ir("tile").count("distinct = true") == 2
    with pytest.raises(hd.CompileError, match="unknown stage 'sass'"):
        compiled.ir("sass")


def test_a_spec_compiles_as_its_array_does():
    x, out = hd.empty((24, 40), "float32").T, hd.empty((40, 24), "float32")
    specs = hd.TensorSpec((40, 24), np.float32, (1, 40)), hd.TensorSpec((40, 24), "float32")
    assert copy2d.compile(*specs).ir() == copy2d.compile(x, out).ir()
    with pytest.raises(ValueError, match="needs 2 strides, not 1"):
        hd.TensorSpec((2, 2), "int8", (1,))


def test_printed_ir_runs_and_is_counted():
    x, out = hd.asarray(np.arange(64.0)), hd.empty(64, "float64")
    ir = copy.compile(x, out).ir("thread")
    (counts,) = [c for c in _testing.launch_ir(ir, "sim:sm_90", 1, x, out) if c.sectors]
    np.testing.assert_array_equal(out, x)
    assert counts.file.endswith("launch_support.py")
    assert counts.sectors >= 2 * 64 * 8 // 32
    with pytest.raises(hd.CompileError):
        _testing.launch_ir(ir[: len(ir) // 2], "sim:sm_90", 1, x, out)
