"""Random kernels agree with the reference, and the fuzzer finds and shrinks planted faults."""

import math
import os
import re
import runpy
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from fuzz.failure import Failure
from fuzz.kernels import reference
from fuzz.kernels.campaign import shrink_finding, try_seed
from fuzz.kernels.case import Case, Tensor
from fuzz.kernels.check import Refusal, Trial, check
from fuzz.kernels.generator import generate
from fuzz.kernels.reproducer import as_test_file
from fuzz.sandbox import CrashError, Sandbox

import heddle as hd

SIMULATOR = "sim:sm_90"
BATCHES, SEEDS_PER_BATCH = 8, 16


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox() as opened:
        yield opened


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_kernels_agree_with_the_reference(batch, sandbox):
    trials = [Trial(name) for name in hd.targets()]
    for seed in range(batch * SEEDS_PER_BATCH, (batch + 1) * SEEDS_PER_BATCH):
        findings = try_seed(sandbox, seed, trials).findings
        advice = f'\nto shrink it: make fuzz ARGS="--start {seed} --count 1"'
        assert not findings, "\n".join(map(str, findings)) + advice


def swap_lanes_that_read_shared_memory(ir):
    """A layout fault: each thread reads the word beside its own, which is as legal to read."""
    load = r"(?m)^( *)%(\w+) = simt.load_shared (%\w+)(.* : (?:f32|i32) .*)$"
    swapped = r"\1%bit\2 = arith.constant 4 : i32\n\1%at\2 = arith.xori \3, %bit\2 : i32\n"
    return re.sub(load, swapped + r"\1%\2 = simt.load_shared %at\2\4", ir)


def reach_one_past_the_end(ir):
    """A bounds fault: the index that equals an extent counts as inside."""
    return re.sub(r"arith.cmpi ult(, %\w+, %\d+ : i32)", r"arith.cmpi ule\1", ir)


@pytest.mark.parametrize(
    ("tamper", "kinds"),
    [
        (swap_lanes_that_read_shared_memory, "wrong value"),
        (reach_one_past_the_end, "SimulationError: (out-of-bounds|stray) access"),
    ],
)
def test_a_planted_fault_is_found_and_shrunk(tamper, kinds, sandbox, tmp_path, monkeypatch):
    trials = [Trial(SIMULATOR, tamper=tamper), Trial(SIMULATOR)]
    findings = (f for seed in range(40) for f in try_seed(sandbox, seed, trials).findings)
    found = next(f for f in findings if re.match(kinds, f.failure.kind))
    assert (found.trial, found.witness) == tuple(trials)

    small = shrink_finding(sandbox, found)
    assert small.failure.kind == found.failure.kind
    assert len(small.case.body.splitlines()) <= 6
    assert len(small.case.body) < len(found.case.body)
    assert sum(math.prod(tensor.shape) for tensor in small.case.tensors) <= 256

    # The test that it writes passes with the true compiler.
    (path := tmp_path / "test_found.py").write_text(
        as_test_file(small.case, small.trial, small.failure)
    )
    runpy.run_path(str(path))[f"test_seed_{small.case.seed}"](monkeypatch)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (Tensor("x", "bfloat16", (4,), "wide", steps=(-2,)), Tensor("y", "float32", (4,))),
        (Tensor("x", "bfloat16", (1000,), "wide", steps=(-2,)), Tensor("y", "float32", (1000,))),
        (Tensor("x", "nf4", (9,), "wide"), Tensor("y", "int3", (9,), shift=3, packing="plain")),
        (Tensor("x", "int4", (300,), packing="sm_90"), Tensor("y", "float8_e5m2", (300,))),
    ],
)
def test_a_written_test_fails_on_a_wrong_result(x, y, tmp_path, monkeypatch):
    case = Case(7, f"y.store(0, x.load(0, {x.shape}) + n)", (x, y), (("n", 1),))
    text = as_test_file(case, Trial("cpu"), Failure("", ""))
    (right := tmp_path / "right.py").write_text(text)
    (wrong := tmp_path / "wrong.py").write_text(text.replace("+ n)", "- n)"))
    runpy.run_path(str(right))["test_seed_7"](monkeypatch)
    with pytest.raises(AssertionError, match=", not "):
        runpy.run_path(str(wrong))["test_seed_7"](monkeypatch)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y.store(0, hd.arange(4))", "blocks race"),
        ("y.store(hd.block_id(0), y.load(1 - hd.block_id(0), 1))", "blocks race"),
        ("y.store(hd.block_id(0) + 2, y.atomic_add(0, 1))", "blocks race"),
        ("y.scatter(hd.arange(2) * 0 + hd.block_id(0), hd.arange(2))", "either of two writes"),
        ("y.store(hd.block_id(0), hd.sum(hd.arange(8) * 0.1))", "it might be an fma"),
        ("y.store(hd.block_id(0), hd.sum(hd.arange(8) / 10))", "order would matter"),
        ("y.accumulate(0, hd.full((1,), 2**23, hd.float32))", "order would matter"),
        ("y.store(hd.block_id(0), hd.round(hd.exp(hd.full((), 30, hd.float32))))", "math function"),
        ("v = hd.full((1, 1), 3, hd.float16) * 683; hd.dot(v, v)", "may move to the sums"),
        ("v = hd.full((1, 1), 96, hd.float8_e4m3fn); hd.dot(v, v)", "a tensor core may round"),
    ],
)
def test_the_reference_refuses_what_the_language_leaves_open(body, reason):
    with pytest.raises(reference.InvalidError, match=reason):
        reference.run(Case(0, body, (Tensor("y", "float32", (4,)),), grid=(2,)))


def test_only_an_explicit_option_may_be_refused(monkeypatch):
    monkeypatch.setenv("HEDDLE_SIM_SEED", "0")
    tensors = Tensor("x", "float16", (64, 64)), Tensor("y", "float32", (64, 64))
    body = "for k in range(2):\n    v = x.load((0, k), (64, 64))\n    y.store((0, 0), hd.dot(v, v))"
    case = Case(0, body, tensors, options=(("stages", 64),))
    assert check(case, Trial(SIMULATOR)) == Refusal("stages")
    too_large = replace(case, body="y.store((0, 0), x.load((0, 0), (1024, 1024)))")
    assert check(too_large, Trial(SIMULATOR)).kind.startswith("CompileError: a tile of N elements")


def test_a_crash_or_a_hang_costs_only_its_own_call():
    with Sandbox(timeout=60) as sandbox:
        with pytest.raises(CrashError, match="exit status 3"):
            sandbox.call(os._exit, 3)
        assert sandbox.call(abs, -1) == 1
    with Sandbox(timeout=0.1) as sandbox, pytest.raises(CrashError, match="no answer"):
        sandbox.call(time.sleep, 60)


def test_a_seed_means_the_same_in_every_process(sandbox):
    assert [sandbox.call(generate, seed) for seed in range(10)] == list(map(generate, range(10)))


def test_the_command_reports_what_it_ran(tmp_path):
    flags = ["--count", "2", "--jobs", "2", "--targets", SIMULATOR, "--compile", "--ops"]
    done = subprocess.run(
        [sys.executable, "-m", "fuzz.kernels", *flags, "--out", tmp_path],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=True,
    )
    for text in "2 kernels, 0 failed", "sm_90 (compiled)", "simt.store_global 2":
        assert text in " ".join(done.stdout.split())
