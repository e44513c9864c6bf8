"""The machine code for AMD's chips, read back from the code objects by LLVM's own tools."""

import functools
import re

import numpy as np
import pytest
from amd_support import compile_for, count
from sass_support import attention, exercise, leaves_signals_alone
from support import DTYPES, FLOATS, matmul, name_of, small_integers

import heddle as hd
from heddle._testing import launch_ir

CHIPS = ["gfx90a", "gfx942", "gfx950"]
on_each_chip = pytest.mark.parametrize("chip", CHIPS)
for_each_order_of_b = pytest.mark.parametrize("order", ["C", "F"], ids=["rows", "columns"])

# The MFMAs, LDS reads and other vector instructions in the main loop of Triton 3.6's f16 matmul,
# at 256x256x64 with eight waves. gfx90a has the instruction shapes of gfx942.
BASELINES = {"gfx90a": (128, 24, 16), "gfx942": (128, 24, 16), "gfx950": (64, 24, 16)}


@functools.cache
def large_matmul(chip, order):
    a = hd.TensorSpec((4096, 4096), hd.float16)
    b = hd.TensorSpec((4096, 4096), hd.float16, strides=(4096, 1) if order == "C" else (1, 4096))
    return compile_for(chip, matmul.options(warps=8), a, b, a, BM=256, BN=256)


# Code objects


@on_each_chip
def test_the_code_object_is_what_hip_loads(chip):
    code = large_matmul(chip, "C")
    header = code.read("llvm-readelf", "--file-header", "--dyn-syms", "--relocs")
    assert re.search(r"Type: +DYN", header)
    assert re.search(r"OS/ABI: +AMDGPU - HSA\s+ABI Version: +3\n", header), "3 is version 5"
    assert re.search(r"64 OBJECT +GLOBAL .* heddle_matmul\.kd", header)
    assert "There are no relocations" in header
    # With neither xnack nor sramecc named, it loads however those are set.
    assert re.search(rf"amdhsa.target: +amdgcn-amd-amdhsa--{chip}\n", code.notes)
    assert f"amdgcn-amd-amdhsa--{chip}" in code.compiled.asm
    assert (code.field("wavefront_size"), code.field("max_flat_workgroup_size")) == (64, 512)
    assert code.field("group_segment_fixed_size") <= (160 if chip == "gfx950" else 64) << 10

    # Five words a matrix, the grid's three, and the launch's two. None is hidden.
    arguments = re.findall(r"\.offset: +(\d+)\s+\.size: +(\d+)\s+\.value_kind: +(\w+)", code.notes)
    assert arguments == [(str(8 * i), "8", "by_value") for i in range(3 * 5 + 3 + 2)]
    assert code.field("kernarg_segment_size") == 8 * len(arguments)


@on_each_chip
def test_floats_round_to_nearest_and_keep_subnormals(chip):
    code = large_matmul(chip, "C")
    descriptor = code.read("llvm-objdump", "--disassemble-all", "--section=.rodata")
    for widths in ("32", "16_64"):
        assert f"float_round_mode_{widths} 0" in descriptor
        assert f"float_denorm_mode_{widths} 3" in descriptor


def test_linking_leaves_signals_alone():
    assert leaves_signals_alone("gfx942")


# Products


@on_each_chip
@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_matmul(chip, dtype):
    x = hd.TensorSpec((4096, 4096), dtype)
    code = compile_for(chip, matmul, x, x, x)
    code.assert_no_spill()
    factor = name_of(dtype).replace("float", "f")
    assert count(code.main_loop, "v_mfma") == count(code.main_loop, rf"v_mfma\w+x\d+_?{factor}")


@on_each_chip
def test_attention(chip):
    x = hd.TensorSpec((4096, 128), hd.bfloat16)
    code = compile_for(chip, attention, x, x, x, x, 0.1)
    code.assert_no_spill()
    # Two products of 128x128x128, shared among the waves.
    depth, waves = 32 if chip == "gfx950" else 16, code.field("max_flat_workgroup_size") // 64
    assert count(code.main_loop, "v_mfma") * waves == 2 * 128**3 // (16 * 16 * depth)
    assert count(code.main_loop, "v_exp_f32")


@on_each_chip
@pytest.mark.parametrize("depth", [16, 32, 64])
@pytest.mark.parametrize("dtype", [np.int8, *FLOATS[:2]], ids=name_of)
def test_each_depth_has_its_instruction(chip, depth, dtype):
    @hd.kernel
    def product(a, b, c, K: hd.Const):
        c.store((0, 0), hd.dot(a.load((0, 0), (16, K)), b.load((0, 0), (K, 16))))

    x = hd.TensorSpec((64, 64), dtype)
    code = compile_for(chip, product, x, x, x, depth)
    integers = {"gfx90a": [16], "gfx942": [32], "gfx950": [32, 64]}
    halves = {"gfx90a": [16], "gfx942": [16], "gfx950": [16, 32]}
    depths = (integers if dtype is np.int8 else halves)[chip]
    best = max((k for k in depths if k <= depth), default=depths[0])
    assert code.count("v_mfma") == code.count(rf"v_mfma\w+16x16x{best}\D") == hd.cdiv(depth, best)


@on_each_chip
@for_each_order_of_b
def test_the_main_loop_is_as_lean_as_tritons(chip, order):
    code = large_matmul(chip, order)
    code.assert_no_spill()
    products, reads, others = BASELINES[chip]
    loop = code.main_loop
    steps, rest = divmod(count(loop, "v_mfma"), products)
    assert steps and not rest
    assert count(loop, "ds_read") <= reads * steps
    assert count(loop, "v_(?!mfma)") <= others * steps
    assert not count(loop, "global_|flat_|s_and_saveexec")


@on_each_chip
@for_each_order_of_b
def test_the_main_loop_has_no_bank_conflict(chip, order):
    a = small_integers((256, 256), np.float16)
    b = np.asarray(small_integers((256, 256), np.float16, seed=1), order=order)
    c = np.zeros_like(a)
    lines = launch_ir(large_matmul(chip, order).compiled.ir("tile"), f"sim:{chip}", (1,), a, b, c)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)
    assert sum(line.instructions for line in lines) > 4 * 8 * BASELINES[chip][0]
    assert sum(line.bank_conflicts for line in lines) == 0


def test_gfx950_loads_straight_into_lds():
    loop = large_matmul("gfx950", "F").main_loop
    copy = r"buffer_load_dwordx4 .* lds"
    # 512 lanes move two tiles of 32 KiB in each step.
    assert count(loop, "buffer_load") == count(loop, copy) == count(loop, "v_mfma") // 64 * 8
    assert not count(loop, "ds_write")
    # Most of a step's products pass before its copies are waited for.
    start = next(i for i, instruction in enumerate(loop) if re.match(copy, instruction))
    wait = next(i for i, instruction in enumerate(loop) if i > start and "vmcnt" in instruction)
    assert count(loop[start:wait], "v_mfma") >= 48


@on_each_chip
@for_each_order_of_b
def test_waves_alternate_between_moving_and_multiplying(chip, order):
    phases = [
        part.split("\n")
        for part in "\n".join(large_matmul(chip, order).main_loop).split("s_barrier")
    ]
    moving, multiplying = phases[0::2], phases[1::2]
    assert len(multiplying) >= 3
    assert not any(count(phase, "v_mfma") for phase in moving)
    for phase in multiplying:
        assert (
            count(phase, "v_mfma") and count(phase, "s_setprio 1") and count(phase, "s_setprio 0")
        )
        assert not count(phase, "ds_|buffer_")


@on_each_chip
@for_each_order_of_b
def test_no_write_to_lds_is_in_flight_at_a_barrier(chip, order):
    """The simulator stops at the fences. It is LLVM that turns them into waits."""
    pending = set()
    for instruction in large_matmul(chip, order).main_loop * 2:
        if instruction.startswith("ds_write"):
            pending.add("lgkmcnt(0)")
        if instruction.startswith("s_waitcnt"):
            pending -= set(instruction.split())
        assert not (pending and instruction == "s_barrier")


# The rest of the language


@on_each_chip
def test_a_wave_reduces_with_lane_operations(chip):
    @hd.kernel
    def total(x, out):
        out[0].store(hd.sum(x.load(0, 64)))

    x = hd.TensorSpec(64, hd.float32)
    code = compile_for(chip, total, x, x)
    assert code.field("group_segment_fixed_size") == 0
    assert code.count(r"v_\w+_dpp") >= 3
    assert code.count(r"v_\w+_dpp|ds_swizzle|ds_bpermute|v_permlane") == 6


@on_each_chip
def test_an_offset_from_a_reduction_needs_no_loop_over_lanes(chip):
    @hd.kernel
    def follow(x, y):
        y.store(0, y.load(hd.max(x.load(0, 64)), 64))

    x = hd.TensorSpec(4096, hd.int32)
    code = compile_for(chip, follow, x, x)
    assert code.count("buffer_load") >= 2
    assert not code.count("v_cmp_eq_u64")


@on_each_chip
def test_all_waves_finish_their_stores_before_a_release(chip):
    @hd.kernel
    def publish(data, flag):
        data.store(0, hd.arange(4096))
        flag.atomic_exchange(0, 1, order="release")

    x = hd.TensorSpec(4096, hd.int32)
    text = "\n".join(compile_for(chip, publish, x, x).instructions)
    last = text[text.rindex("buffer_store") :]
    write_back = "" if chip == "gfx90a" else "buffer_wbl2 sc1.*"
    assert re.search(rf"(?s)vmcnt\(0\).*s_barrier.*{write_back}global_atomic_swap", last)


@hd.kernel
def apply(x, y, out, f: hd.Const):
    out.store(0, f(x.load(0, 64), y.load(0, 64)))


def elementwise(chip, f, dtype, result=None):
    x = hd.TensorSpec(64, dtype)
    return compile_for(chip, apply, x, x, hd.TensorSpec(64, result or dtype), f)


@on_each_chip
def test_a_narrowed_product_keeps_the_sign_of_zero(chip):
    code = elementwise(chip, lambda x, y: x * y, hd.float32, hd.float16)
    assert code.count("v_mul_f32") == 1
    assert not code.count("v_fma")


def test_bit_operations_that_share_an_operand_stay_apart():
    def mix(x, y):
        shared = ~y ^ (x + y)
        return (y & (x | shared)) ^ shared

    assert not elementwise("gfx950", mix, hd.int32).count("v_bitop3")


@on_each_chip
def test_an_xor_among_products_of_bytes_is_no_addition(chip):
    def mix(x, y):
        return (x >> 24) * (y >> 24) + ((x & 255) * (y & 255) ^ x)

    assert not elementwise(chip, mix, hd.uint32).count("v_dot4")


@on_each_chip
def test_a_shifted_half_is_not_sign_extended_further(chip):
    def mix(x, y):
        return y - (x.to(hd.int16) >> 8).to(hd.uint16).to(hd.int32)

    assert not elementwise(chip, mix, hd.int32).count(r"v_sub\w+_sdwa .*sext")


@on_each_chip
@pytest.mark.parametrize("dtype", [hd.float16, hd.float32])
def test_a_reciprocal_is_a_whole_division(chip, dtype):
    assert elementwise(chip, lambda x, _: 1 / x, dtype).count("v_div_fixup") == 1


@on_each_chip
@pytest.mark.parametrize("dtype", [hd.uint32, hd.uint64])
def test_integers_of_24_bits_are_not_divided_as_floats(chip, dtype):
    code = elementwise(chip, lambda x, y: (x & 0xFFFFFF) // (y & 0xFFFFFF), dtype)
    assert code.count("v_mul_hi_u32")
    assert not code.count("v_trunc_f32")


@on_each_chip
@pytest.mark.parametrize("dtype", DTYPES[1:], ids=name_of)
def test_atomics_and_casts_have_instructions(chip, dtype):
    x = hd.TensorSpec(64, dtype)
    code = compile_for(chip, exercise, x, hd.TensorSpec(64, hd.float32))
    assert code.count("global_atomic") >= 5
    assert not code.count("s_swappc|s_trap|flat_")
    if dtype in (np.float32, np.float64):
        assert code.count("global_atomic_add_f") == 1


def test_more_warps_than_the_chip_has_are_refused():
    x = hd.TensorSpec(64, hd.float32)
    with pytest.raises(hd.CompileError, match="limit on gfx942 is 1024; warps=16 would fit"):
        compile_for("gfx942", apply.options(warps=32), x, x, x, hd.maximum)
