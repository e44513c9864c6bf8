"""Products of 8-bit floats, and of bytes with different signs: results, and machine code."""

import numpy as np
import pytest
from amd_support import compile_for, count
from fp8_support import E4M3, E5M2, FNUZ, NATIVE, OCP, family_of
from sass_support import find, main_loop
from support import Guarded, matmul, name_of, small_integers

import heddle as hd


@hd.kernel
def product(a, b, c, SHAPE: hd.Const, START: hd.Const = None):
    M, N, K = SHAPE
    c.store((0, 0), hd.dot(a.load((0, 0), (M, K)), b.load((0, 0), (K, N)), START))


def check_product(a, b, start=None):
    c = np.zeros((len(a), b.shape[1]), np.float32)
    product[1](a, b, c, (*c.shape, len(b)), start)
    with np.errstate(invalid="ignore"):
        expected = a.astype(np.float64) @ b.astype(np.float64) + (start or 0)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(("left", "right"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_every_pair_of_codes(target, left, right):
    codes = np.arange(256, dtype=np.uint8)
    types = family_of(target)
    for half in codes.reshape(2, 128):
        check_product(half[:, None].view(types[left]), codes[None].view(types[right]))


def test_formats_stay_with_their_operands_in_a_deep_instruction(target):
    types = family_of(target)
    check_product(small_integers((16, 128), types[1]), small_integers((128, 16), types[0], seed=1))


@hd.kernel
def product_with_made_codes(b, c, d, MAKE: hd.Const):
    made, loaded = MAKE((16, 16)).to(hd.float8_e4m3b11fnuz), b.load((0, 0), (16, 16))
    c.store((0, 0), hd.dot(made, loaded))
    d.store((0, 0), hd.dot(loaded, made))


@pytest.mark.parametrize(
    ("make", "made"),
    [
        (lambda shape: hd.full(shape, 3, hd.float8_e4m3b11fnuz), np.full((16, 16), 3)),
        (lambda shape: hd.arange(256).reshape(shape) % 7, np.arange(256).reshape(16, 16) % 7),
    ],
    ids=["constant", "coordinates"],
)
def test_codes_that_come_from_no_load(target, make, made):
    b = small_integers((16, 16), E4M3)
    c, d = np.zeros((2, 16, 16), np.float32)
    product_with_made_codes[1](b, c, d, make)
    np.testing.assert_array_equal(c, made @ b.astype(np.float64))
    np.testing.assert_array_equal(d, b.astype(np.float64) @ made)


def test_the_other_family_is_not_reinterpreted(target):
    own, other = (OCP, FNUZ) if family_of(target) == OCP else (FNUZ, OCP)
    a, b = small_integers((20, 40), np.float32), small_integers((40, 24), np.float32, seed=1)
    check_product(a.astype(other[0]), b.astype(other[1]))
    check_product(a.astype(own[0]), b.astype(other[0]))


@pytest.mark.parametrize("types", [(np.int8, np.uint8), (np.uint8, np.int8)], ids=["su", "us"])
def test_bytes_with_different_signs(target, types):
    a, b = np.random.default_rng(0).integers(0, 256, (2, 48, 48), np.uint8)
    check_product(a.view(types[0]), b.view(types[1]))


def test_small_products_reach_a_large_accumulator(target):
    ones = np.ones((64, 64), family_of(target)[0])
    check_product(ones, ones, start=2.0**20)


def test_no_more_than_128_products_share_the_tensor_cores_precision(target):
    a = np.full((64, 416), 0.125, family_of(target)[0])
    a[:, :128] = 0
    a[:, 0] = 128
    check_product(a, a[:24].T)


@pytest.mark.parametrize(
    ("tile", "order"), [((128, 256, 64), "F"), ((128, 128, 128), "C"), ((40, 72, 256), "F")]
)
def test_the_plain_matmul(target, tile, order):
    types = family_of(target)
    a = small_integers((136, 528), types[0])
    b = np.asarray(small_integers((528, 272), types[1], seed=1), order=order)
    c = Guarded(np.zeros((136, 272), np.float32))
    matmul[hd.cdiv(136, tile[0]), hd.cdiv(272, tile[1])](a, b, c.array, *tile)
    np.testing.assert_array_equal(c.check(), a.astype(np.float64) @ b.astype(np.float64))


# Machine code


def large(left, right=None):
    """The right operand is contiguous along K, as the instructions read it."""
    a = hd.TensorSpec((8192, 8192), left)
    b = hd.TensorSpec((8192, 8192), right or left, strides=(1, 8192))
    return a, b, hd.TensorSpec((8192, 8192), hd.bfloat16)


@pytest.mark.parametrize("depth", [64, 128])
def test_hopper_adds_each_half_of_a_step_once(tmp_path, depth):
    compiled = matmul.compile(*large(E4M3, E5M2), BK=depth, target="sm_90")
    assert ".version 8.0" in compiled.asm
    loop = main_loop(compiled, tmp_path)
    products = find(loop, r"QGMMA.64x128x32.F32.E4M3.E5M2")
    assert len(products) == 2 * depth // 32
    assert len(find(loop, "FADD")) == 128
    assert len(find(loop, "DEPBAR")) == 2
    assert len(loop) - 128 <= 12 * len(products)


def test_hopper_does_not_spill_where_threads_transpose_an_operand(tmp_path):
    a, _, c = large(E4M3)
    assert find(main_loop(matmul.compile(a, a, c, target="sm_90"), tmp_path), "QGMMA.64x128x32")


def test_hopper_retires_another_dot_before_one_that_it_promotes():
    @hd.kernel
    def two(x, y, out):
        wide = narrow = hd.zeros((64, 64), hd.float32)
        for k in range(0, x.shape[1], 64):
            wide = hd.dot(y.load((0, k), (64, 64)), y.load((k, 0), (64, 64)), wide)
            narrow = hd.dot(x.load((0, k), (64, 64)), x.T.load((k, 0), (64, 64)), narrow)
        out.store((0, 0), wide + narrow)

    x, _, y = large(E4M3)
    report = two.compile(x, y, y, target="sm_90").report
    assert "dot 64x64x64 float8: 2 x wgmma.e4m3 m64n64k32, summed in float32 by threads" in report
    assert "C75" not in report


def test_ada_multiplies_codes_as_they_lie(tmp_path):
    compiled = matmul.compile(*large(E5M2, E4M3), target="sm_89")
    loop = main_loop(compiled, tmp_path)
    products = find(loop, r"QMMA.16832.F32.E5M2.E4M3")
    assert products and len(find(loop, "FADD")) == 2 * len(products)
    assert not find(loop, "PRMT")
    assert len(loop) <= 5.5 * len(products)


@pytest.mark.parametrize(("chip", "opcode"), [("sm_80", "IMMA"), ("sm_90", "IGMMA")])
def test_bytes_with_different_signs_take_the_tensor_cores(tmp_path, chip, opcode):
    @hd.kernel
    def total(a, b, c):
        acc = hd.zeros((128, 128), hd.int32)
        for k in range(0, a.shape[1], 128):
            acc = hd.dot(a.load((0, k), (128, 128)), b.load((k, 0), (128, 128)), acc)
        c.store((0, 0), acc)

    loop = main_loop(total.compile(*large(np.uint8, np.int8), target=chip), tmp_path)
    assert find(loop, rf"{opcode}\S*\.U8\S*\.S8")


@pytest.mark.parametrize(
    ("chip", "instruction"),
    [("gfx942", "16x16x32_bf8_fp8"), ("gfx950", "16x16x128_f8f6f4 .* cbsz:1$")],
)
def test_cdna_multiplies_codes_as_they_lie(chip, instruction):
    code = compile_for(chip, matmul, *large(*NATIVE[chip]), BM=256, BK=128)
    code.assert_no_spill()
    # The instruction's first operand is the right one.
    products = count(code.main_loop, f"v_mfma_f32_{instruction}")
    assert products == count(code.main_loop, "v_mfma")
    assert count(code.main_loop, "v_(?!mfma)") <= products / 3


@pytest.mark.parametrize("chip", ["sm_86", *NATIVE])
@pytest.mark.parametrize("dtype", [E4M3, FNUZ[0]], ids=name_of)
def test_only_a_chips_own_family_skips_decoding(chip, dtype):
    x = hd.TensorSpec((64, 64), dtype)
    block = product.compile(x, x, x, (64, 64, 64), target=chip).ir("block")
    assert ("bf16" not in block) == (dtype in NATIVE.get(chip, ()))
