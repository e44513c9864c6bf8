"""The machine code of `hd.ops.linear` on a large quantized weight."""

import numpy as np
import pytest
from sass_support import PRODUCT, find, main_loop
from support import bfloat16

import heddle as hd

# Hand-written CUDA takes 15.6 instructions for each product of 16 rows by 8 tokens, and 8.9 with
# 16 tokens, where one wgmma does the work of two.
LIMITS = {1: 15.6 * 1.15, 16: 2 * 8.9 * 1.15}


def compile_linear(launches, name, tokens, zero_point=False):
    target = hd._arrays.array.target_of(np.empty(0)).removeprefix("sim:")
    codes = hd.empty((14336, 4096), name, packed=target)
    scales = np.ones((14336, 32), bfloat16)
    w = hd.Quantized(codes, scales, scales if zero_point else None)
    hd.ops.linear(np.empty((tokens, 4096), bfloat16), w)
    [launch] = [each for each in launches if each.kernel.__name__ == "quantized_tiles"]
    return launch.compile()


@pytest.mark.parametrize("tokens", LIMITS)
def test_the_int4_loop_is_about_as_short_as_by_hand(launches, tokens, tmp_path):
    compiled = compile_linear(launches, "int4", tokens)
    loop = main_loop(compiled, tmp_path)
    assert len(loop) / len(find(loop, PRODUCT)) <= LIMITS[tokens]
    assert find(loop, "LDS") == find(loop, r"LDS\.128")
    assert not find(loop, "HMUL2"), "the scales belong on the sums"


@pytest.mark.parametrize(
    ("name", "tokens", "zero_point"),
    [
        *[(f"int{bits}", 1, False) for bits in (2, 3, 5, 6, 7, 8)],
        ("uint4", 32, True),
        ("uint4", 2048, True),
        ("float4_e2m1fn", 1, False),
    ],
)
def test_weights_arrive_whole_and_nothing_spills(launches, simulator, name, tokens, zero_point):
    compiled = compile_linear(launches, name, tokens, zero_point)
    loads = [line for line in compiled.report.splitlines() if "load codes" in line]
    ways = "TMA,", "cp.async", "16-byte vectors", "straight into LDS"
    if "1 stage" in compiled.report:
        # Through registers, a plane of one bit has less than 16 bytes for each thread.
        loads = [line for line in loads if "x4 32-bit" not in line]
    assert loads and all(any(way in line for way in ways) for line in loads), loads
    assert "with 0 bytes spilled" in compiled.report
    assert "C75" not in compiled.report
    assert "left operand in registers" in compiled.report
