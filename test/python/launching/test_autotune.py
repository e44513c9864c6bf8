"""`hd.autotune`. Where a choice is checked, the loser does thousands of times the winner's work."""

import io
import sys

import numpy as np
import pytest

import heddle as hd


def add_into(out, x, BLOCK: hd.Const = 64):
    i = hd.block_id(0) * BLOCK
    out.store((i,), out.load((i,), (BLOCK,)) + x.load((i,), (BLOCK,)))


def grid(out, BLOCK):
    return hd.cdiv(len(out), BLOCK)


def dawdle(out, STEPS: hd.Const):
    x = out[0].load()
    for _ in range(STEPS):
        x = hd.sqrt(x + 2)
    out[0].store(x)


@pytest.fixture
def log(monkeypatch, tmp_path, capsys):
    """Gives what tuning has logged since the last call."""
    monkeypatch.setenv("HEDDLE_CACHE_DIR", str(tmp_path / "tuning é"))
    monkeypatch.setenv("HEDDLE_LOG", "compile")
    return lambda: [line for line in capsys.readouterr().err.splitlines() if "tuning" in line]


def searches(lines):
    return sum(": chose " in line for line in lines)


def test_the_arguments_end_up_as_after_one_launch(target):
    tuned = hd.autotune({"BLOCK": [64, 256], "warps": [1, 2]})(hd.kernel(add_into))
    base = np.arange(600, dtype=np.float32)
    expected, x = base.copy(), np.ones(300, np.float32)
    for _ in range(2):
        tuned[grid](base[::-2], x)
        expected[::-2] += 1
        np.testing.assert_array_equal(base, expected)


def test_overlapping_arguments_and_lists_change_once():
    @hd.autotune({"BLOCK": [4, 8]})
    def add_first(xs, first, BLOCK: hd.Const):
        for i in range(len(xs)):
            assert xs[i][0].load() < 100, "a timed launch saw an earlier one's result"
            xs[i].store((0,), xs[i].load((0,), (BLOCK,)) + first[0].load())

    xs = [np.array([60, 1]), np.array([2, 3, 4])]
    add_first[1](xs, xs[0])
    assert [x.tolist() for x in xs] == [[120, 61], [122, 123, 124]]


def test_the_faster_one_wins_and_is_kept_on_disk(log):
    def tune():
        return hd.autotune([{"STEPS": 300_000}, {"STEPS": 1}, {"STEPS": 400_000}])(dawdle)

    first, out = tune(), np.array([7.0])
    assert first.config is None
    first[1](out)
    assert (first.config, out[0], searches(log())) == ({"STEPS": 1}, 3, 1)
    first[1](out)
    assert log() == []
    second = tune()
    second[1](out)
    assert log() == ["heddle: tuning dawdle: found STEPS=1 in the disk cache"]


@pytest.mark.parametrize(
    ("key", "expected"),
    [(None, [1, 0, 1]), (["out"], [1, 1, 1]), ([], [1, 0, 0]), (lambda x: len(x) % 2, [1, 1, 0])],
)
def test_the_key_says_when_to_search_again(log, key, expected):
    tuned, counts = hd.autotune({"BLOCK": [64, 256]}, key=key)(add_into), []
    for n in (100, 101, 200):
        tuned[grid](np.zeros(n, np.float32), np.ones(n, np.float32))
        counts.append(searches(log()))
    assert counts == expected


def test_what_cannot_run_is_dropped(log):
    @hd.autotune({"N": [2**40, 3, 5]})
    def fill(out, N: hd.Const):
        assert out.shape[0] > N
        out.store((0,), hd.full((N,), 1, hd.int64))

    out = np.zeros(4, np.int64)
    fill[1](out)
    assert out.tolist() == [1, 1, 1, 0]
    lines = log()
    assert f"dropped N={2**40}: " in lines[0] and "dropped N=5: " in lines[1]

    with pytest.raises(hd.KernelError, match="assertion failed"):
        fill[1](out[:1])
    with pytest.raises(hd.CompileError, match="no configuration of fill compiles; this one is N="):
        hd.autotune({"N": [2**40, 2**41]})(fill.__wrapped__)[1](out)


def test_deterministic_mode_takes_the_defaults(log):
    out, tuned = np.zeros(8, np.float32), hd.autotune({"BLOCK": [256]})(add_into)
    slow = hd.autotune({"STEPS": [300_000, 1]})(dawdle)
    tuned[grid](out, out)
    log()
    with hd.deterministic():
        assert hd.is_deterministic()
        tuned[grid](out, out)
        slow[1](np.zeros(1))
    assert (tuned.config, slow.config, log()) == ({}, {"STEPS": 300_000}, [])
    assert not hd.is_deterministic()


def test_what_the_caller_gives_is_not_tuned():
    tuned, out = hd.autotune({"STEPS": [300_000, 1], "warps": [2]})(dawdle), np.array([194.0])
    tuned[1](out, 2)
    assert out[0] == 4
    tuned[1](out, STEPS=0)
    assert out[0] == 4
    text = tuned.options(warps=1).compile(out, target="cpu").ir()
    assert "tile.warps = 1" in text and "300000" in text


def test_an_empty_grid_decides_nothing(log):
    tuned = hd.autotune({"STEPS": [300_000, 1]})(dawdle)
    tuned[0](np.zeros(1))
    tuned[1](np.zeros(1))
    assert (tuned.config, searches(log())) == ({"STEPS": 1}, 1)


def test_a_terminal_shows_progress_and_prints_come_once(log, monkeypatch, capsys):
    @hd.autotune({"N": [1, 2]})
    def greet(N: hd.Const):
        print("hello")

    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    greet[1]()
    assert capsys.readouterr().out == "hello\n"
    assert "greet: compiling 2/2" in terminal.getvalue() and "timing 1/2" in terminal.getvalue()


@pytest.mark.parametrize(
    ("space", "key", "message"),
    [
        ({"x": [1]}, None, "cannot tune 'x'(.|\n)*BLOCK, warps, stages, persistent"),
        ({"BLOCK": 64}, None, "the values of 'BLOCK' must be a list, not 64"),
        ({"BLOCK": []}, None, "must not be empty"),
        ([64], None, "a configuration must be a dict, not 64"),
        ({"BLOCK": range(10**12)}, None, "at most 4096 configurations"),
        ({"warps": [0]}, None, "warps must be a positive integer"),
        ({"BLOCK": [1]}, ["n"], "the key names 'n', but the parameters are out, x, BLOCK"),
        (add_into, None, "hd.autotune needs a space"),
    ],
)
def test_a_bad_space_or_key(space, key, message):
    with pytest.raises(hd.CompileError, match=message):
        hd.autotune(space, key=key)(add_into)


def test_tuning_twice_is_refused():
    with pytest.raises(hd.CompileError, match="tuned already"):
        hd.autotune({"warps": [1]})(hd.autotune({"BLOCK": [1]})(add_into))


def square(x, out, M: hd.Const, K: hd.Const):
    total = hd.zeros((M, M))
    for k in range(0, x.shape[1], K):
        total = hd.dot(x.load((0, k), (M, K)), x.load((k, 0), (K, M)), total)
    out.store((0, 0), total)


@pytest.mark.parametrize(
    ("sizes", "cause"), [((1024, 16), "registers"), ((128, 128), "shared memory")]
)
def test_what_cannot_fit_is_refused_before_code_is_generated(sizes, cause):
    x = hd.TensorSpec((4096, 4096), hd.float16)
    ir = hd.kernel(square).options(stages=8)._ir("sm_90", (x, x, *sizes), {}).encode()
    with pytest.raises(hd.CompileError, match=cause):
        hd._native.compile(ir, "sm_90", "block")


def test_the_first_that_fits_runs_on_the_simulator():
    tuned = hd.autotune(
        [{"M": 1024, "K": 16}, {"M": 128, "K": 128, "stages": 8}, {"M": 16, "K": 16}]
    )(square)
    x, out = np.ones((16, 16), np.float16), np.zeros((16, 16), np.float32)
    with hd.target("sim:sm_90"):
        tuned[1](x, out)
    assert tuned.config == {"M": 16, "K": 16}
    assert (out == 16).all()
