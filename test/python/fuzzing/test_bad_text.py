"""Any text where Heddle reads some: each is accepted, or refused with one of Heddle's errors."""

import contextlib
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from launch_support import put, result_of

import heddle as hd
from heddle import _native, _targets
from heddle._frontend import format_value
from heddle._frontend.operations.ir import quote

# `make fuzz-inputs` asks for many examples, and for new ones each time.
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "0"))
fuzz = settings(
    max_examples=EXAMPLES or 40,
    derandomize=not EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

ANY_TEXT = st.text(st.characters(), max_size=12)
OS_TEXT = st.binary(max_size=12).map(lambda data: os.fsdecode(data.replace(b"\0", b"")))
NUMBERS = st.from_regex(r"\A[ +-]?(0x)?[0-9]{0,22}[ .]?\Z")
FORMATS = st.from_regex(
    r"\A(.?[<>=^])?[+ -]?z?#?0?([0-9]{0,2}|[0-9]{12,20})[,_]?"
    r"(\.[0-9]{1,2}|\.[0-9]{10})?[bcdefgnosxX%]?\Z"
)
KERNEL = """module attributes {{tile.version = 1}} {{
  func.func @kernel(%x: !tile.view<?xf32> {{tile.name = {}}}) attributes {{tile.require = [{}]}} {{
    %0 = tile.block_id 0
    %1 = tile.load %x[%0] along [0] : !tile.view<?xf32> -> tensor<64xf32>
    tile.accumulate %1, %x[%0] along [0] : tensor<64xf32> -> !tile.view<?xf32>
    return
  }}
}}"""


@hd.kernel
def show(x, specification: hd.Const):
    print(f"{x[0].load():{specification}}")


@fuzz
@example("c", "int8")
@example("999999999999", "int8")
@given(FORMATS | ANY_TEXT, st.sampled_from(["int8", "uint64", "bool", "bfloat16", "float64"]))
def test_a_format_that_compiles_shows_every_value(specification, dtype):
    try:
        show._ir("cpu", (hd.TensorSpec(1, dtype), specification), {})
    except hd.CompileError as error:
        assert f"the format {specification!r}" in str(error)
        return
    values = np.array([-np.inf, np.nan, 1e38] if "float" in dtype else [-1, 0, 2**63 - 1])
    for value in (values, values[0]):
        assert format_value(f"{dtype}:{specification}", value)


@fuzz
@given(ANY_TEXT | OS_TEXT | st.from_regex(r"\A(sim:){0,2}(cpu|sm_[0-9]{0,3}a?|gfx9.{0,3})\0?\Z"))
def test_target_names(name):
    if name in _native.targets().split():
        assert put.compile(hd.TensorSpec(1, "int64"), 1, target=name).target == name
    else:
        with pytest.raises(hd.CompileError, match="unknown target"):
            put.compile(hd.TensorSpec(1, "int64"), 1, target=name)


@fuzz
@given(ANY_TEXT | NUMBERS.map("cuda:{}".format))
@example("cuda")
@example("cuda:007")
def test_device_names(name):
    try:
        device = _targets.parse_device(name)
    except hd.LaunchError as error:
        assert "unknown device" in str(error)
    else:
        kind, _, ordinal = name.partition(":")
        assert device.name == ("cpu" if name == "cpu" else f"{kind}:{int(ordinal or 0)}")


@fuzz
@given(st.sampled_from(["HEDDLE_SIM_SEED", "HEDDLE_TARGET", "HEDDLE_LOG"]), OS_TEXT | NUMBERS)
def test_environment_variables(name, text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEDDLE_TARGET", "sim:sm_90")
        patch.setenv(name, text)
        try:
            assert result_of(put, 7) == 7
        except hd.LaunchError as error:
            assert name in str(error) or "unknown target" in str(error)


@fuzz
@given(ANY_TEXT | OS_TEXT)
def test_strings_reach_the_compiler_whole(text):
    source = KERNEL.format(quote(text), quote(text)).encode(errors="surrogateescape")
    with pytest.raises(hd.CompileError, match="a kernel cannot require"):
        _native.compile(source, "cpu", "tile")


LOG_PARTS = st.binary(max_size=8) | st.sampled_from(
    [b"Used ", b" registers", b" bytes spill stores", b"C7510", b"\n", b"7", b"9" * 20, b"{0}"]
)


@fuzz
@given(st.lists(LOG_PARTS).map(b"".join), st.booleans())
def test_the_log_of_ptxas(tmp_path, log, succeeds):
    ptxas = tmp_path / "ptxas"
    ptxas.write_text(f'#!/bin/sh\ncat "$0.log"\ntouch "$6"\nexit {int(not succeeds)}\n')
    ptxas.chmod(0o700)
    ptxas.with_suffix(".log").write_bytes(log)
    source = KERNEL.format('"x"', "").encode()
    failure = pytest.raises(hd.CompileError, match="ptxas failed")
    with contextlib.nullcontext() if succeeds else failure:
        assert b"registers" in _native.compile(source, "sm_90", "report", bytes(ptxas))
