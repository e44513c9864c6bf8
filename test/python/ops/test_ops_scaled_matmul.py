"""hd.ops.scaled_matmul, against the float64 product of the dequantized matrices."""

import ml_dtypes
import numpy as np
import pytest
from amd_support import Code, count
from fp8_support import E4M3, E5M2, family_of
from ops_support import wide
from sass_support import find, main_loop
from support import bfloat16, normal

import heddle as hd
from heddle.ops import scaled_matmul

E8M0, FP4 = ml_dtypes.float8_e8m0fnu, ml_dtypes.float4_e2m1fn
ALL = 1 << 30


def codes(shape, dtype, seed=0):
    if np.dtype(dtype).kind in "iu":
        return np.random.default_rng(seed).integers(0, 256, shape, np.uint8).view(dtype)
    return (2 * normal(*shape, seed=seed)).clip(-6, 6).astype(dtype)


def scales_for(x, block, dtype=np.float32, seed=0):
    """Random scales, and `x` times them."""
    shape = [max(hd.cdiv(n, size), 1) for n, size in zip(x.shape, block, strict=True)]
    scales = np.exp2(2 * normal(*shape, seed=seed + 2)).astype(dtype)
    index = np.ix_(*(np.arange(n) // size for n, size in zip(x.shape, block, strict=True)))
    return scales, wide(x) * wide(scales)[index]


def assert_product(got, a, b, bias=0):
    """An FP8 instruction's sums have 13 bits of fraction."""
    assert (got.dtype, got.shape) == (np.float32, (len(a), b.shape[1]))
    assert (np.abs(got - (a @ b + bias)) <= 2**-12 * (np.abs(a) @ np.abs(b) + np.abs(bias))).all()


def check(shape, types, a_block, b_block, scale_type=np.float32, prepare=lambda x: x):
    m, n, k = shape
    a, b = codes((m, k), types[0]), codes((n, k), types[1], seed=1)
    a_scales, left = scales_for(a, a_block, scale_type)
    b_scales, right = scales_for(b, b_block, scale_type, seed=1)
    bias = normal(n)
    got = scaled_matmul(prepare(a), prepare(b).T, a_scales, b_scales.T, bias=bias, dtype=np.float32)
    assert_product(np.asarray(got), left, right.T, bias)


def pack(x):
    return hd.asarray(x, packed=True)


BLOCKS = {
    "tensor": ((ALL, ALL), (ALL, ALL)),
    "row": ((1, ALL), (1, ALL)),
    "128x128": ((1, 128), (128, 128)),
    "1x128": ((1, 128), (1, 128)),
    "uneven": ((4, ALL), (32, 64)),
}


@pytest.mark.parametrize("blocks", BLOCKS)
def test_fp8(target, blocks):
    check((136, 200, 304), family_of(target), *BLOCKS[blocks])


@pytest.mark.parametrize("name", ["cpu", "sim:gfx942", "sim:gfx950"])
def test_the_largest_tile_is_scaled_and_stored_in_parts(name, monkeypatch):
    monkeypatch.setattr(
        "heddle.ops._products.scaled_matmul._choose_tile", lambda *_: (256, 256, 128)
    )
    with hd.target(name):
        check((136, 392, 144), family_of(name), *BLOCKS["row"])


@pytest.mark.parametrize("blocks", ["row", "128x128"])
def test_int8(target, blocks):
    check((40, 136, 272), (np.uint8, np.int8), *BLOCKS[blocks], scale_type=bfloat16)


@pytest.mark.parametrize("types", [(E4M3, E4M3), (FP4, FP4), (E5M2, FP4)], ids=["8", "4", "8x4"])
def test_mx(target, types):
    check((24, 72, 112), types, (1, 32), (1, 32), E8M0, pack)


def test_mx_scales_cancel_at_the_ends_of_their_range_and_pass_nan_on():
    a = np.full((2, 64), 448, E4M3)
    scales = np.array([[254, 0], [255, 0]], np.uint8).view(E8M0)
    got = scaled_matmul(a, a.T[:, :1], scales, scales[:1, ::-1].T, dtype=np.float32)
    np.testing.assert_array_equal(got, [[64 * 448**2], [np.nan]])


def test_nvfp4():
    check((5, 9, 80), (FP4, FP4), (1, 16), (1, 16), E4M3, pack)


def test_large_mx_operands_become_bfloat16_first():
    check((512, 520, 72), (E4M3, FP4), (1, 32), (1, 32), E8M0, pack)


@pytest.mark.parametrize("chip", ["sm_90", "gfx942"], ids=["transposed", "decoded"])
def test_large_operands_are_copied_to_suit_the_instruction(chip):
    with hd.target(f"sim:{chip}"):
        check((512, 512, 40), (E4M3, E5M2), (1, ALL), (1, 32), prepare=np.asfortranarray)


def test_few_rows_split_k(simulator):
    check((3, 40, 2200), family_of(simulator), *BLOCKS["128x128"])


@pytest.mark.parametrize("shape", [(0, 5, 5), (5, 0, 5), (5, 5, 0), (1, 1, 1)])
def test_small_sizes(shape):
    check(shape, (E4M3, E4M3), *BLOCKS["128x128"])


def test_long_integer_sums_are_exact(target):
    a = np.full((2, 70000), 255, np.uint8)
    b = np.stack([a[0], codes(70000, np.uint8)], axis=1)
    scales = np.array([1, 0.25], np.float32)
    expected = (a.astype(np.int64) @ b).astype(np.float32) * scales[:, None] + np.float32(512)
    got = scaled_matmul(a, b, scales, bias=np.full(2, 512, np.float32), dtype=np.float32)
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(
    ("a_kind", "b_kind"),
    [("mx", "mx"), ("mx", "row"), ("mx", "number"), ("row", "row"), ("number", "number")],
)
def test_scales_overflow_only_if_the_result_does(a_kind, b_kind):
    def scales(kind, exponent):
        shape, dtype = ((2, 2), E8M0) if kind == "mx" else (2, np.float32)
        return 2.0**exponent if kind == "number" else np.full(shape, 2.0**exponent, dtype)

    for code, i, j in [(2**-9, 65, 65), (2**15, -80, -80), (2**15, 127, -126), (2**-9, -126, 127)]:
        a = np.array([[code] * 64, [0] * 64], E5M2)
        got = scaled_matmul(a, a.T, scales(a_kind, i), scales(b_kind, j), dtype=np.float32)
        np.testing.assert_array_equal(got, [[64 * code**2 * 2.0 ** (i + j), 0], [0, 0]])


def test_numbers_and_vectors_are_scales_too():
    a, b = codes((6, 40), E4M3), codes((40, 6), E4M3)
    vector = normal(6)
    got = scaled_matmul(a, b, 0.25, vector, dtype=hd.float32)
    assert_product(got, wide(a) / 4, wide(b) * vector)
    got = scaled_matmul(a, b, vector, np.array(3, np.float16), dtype="float32")
    assert_product(got, wide(a) * vector[:, None], 3 * wide(b))
    np.testing.assert_array_equal(scaled_matmul(a, b), (wide(a) @ wide(b)).astype(bfloat16))


def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    a, b = (torch.from_numpy(normal(16, 32, seed=i)).to(torch.float8_e4m3fn) for i in range(2))
    half, three = torch.tensor(0.5), torch.tensor(3.0)
    expected = torch._scaled_mm(a, b.T, half, three, out_dtype=torch.float32)
    torch.testing.assert_close(scaled_matmul(a, b.T, half, three, dtype=torch.float32), expected)
    with pytest.raises(hd.LaunchError, match="has no gradient"):
        scaled_matmul(a, b.T, half.requires_grad_()).sum().backward()

    x = codes((4, 32), FP4)
    halves = x.view(np.uint8)
    pairs = torch.from_numpy(halves[:, ::2] | halves[:, 1::2] << 4).view(torch.float4_e2m1fn_x2)
    assert_product(scaled_matmul(pairs, pairs.T, dtype=torch.float32).numpy(), wide(x), wide(x).T)


A = np.zeros((8, 384), E4M3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"a": A[0]}, r"'a' of shape \(384,\) must be a matrix"),
        ({"b": A}, "the inner sizes are 384 and 8"),
        ({"a": A.astype(np.float16)}, "'a' must hold int8, uint8 or signed floats"),
        ({"b": A.T.view(np.int8)}, "both must be floats, or both integers"),
        ({"a_scales": normal(8, 4)}, r"'a_scales' of shape \(8, 4\) does not suit 'a'"),
        ({"b_scales": normal(8, 3)}, r"'b_scales' of shape \(8, 3\) does not suit 'b'"),
        ({"a_scales": normal(0)}, "does not suit"),
        ({"a_scales": normal(8, 48)}, "blocks of 8 along K"),
        ({"a_scales": normal(1, 1, 1)}, "at most 2 dimensions"),
        ({"b_scales": np.ones(8, np.uint8)}, "'b_scales' must hold floats"),
        ({"a_scales": np.nan}, "'a_scales' must be a finite number"),
        ({"bias": normal(7)}, "'bias' of shape"),
        ({"dtype": np.int32}, "'dtype' must be float16, bfloat16 or float32"),
    ],
)
def test_errors(changes, message):
    with pytest.raises(hd.LaunchError, match=message):
        scaled_matmul(**{"a": A, "b": A.T} | changes)


def test_the_other_operations_refuse_narrow_floats():
    with pytest.raises(hd.LaunchError, match="use scaled_matmul"):
        hd.ops.matmul(A, A.T)
    with pytest.raises(hd.LaunchError, match="'x' must hold floats of 16 bits or more"):
        hd.ops.softmax(A)


def compile_large(launches, target, blocks):
    x = hd.empty((8192, 8192), family_of(target)[0])
    a, b = (hd.empty([hd.cdiv(8192, n) for n in block], hd.float32) for block in BLOCKS[blocks])
    scaled_matmul(x, x.T, a, b.T)
    return launches[-1].compile()


@pytest.mark.parametrize("blocks", ["row", "128x128"])
def test_large_products_do_not_spill(launches, simulator, blocks, tmp_path):
    compiled = compile_large(launches, simulator, blocks)
    if "gfx" in simulator:
        code = Code(compiled)
        code.assert_no_spill()
        assert count(code.main_loop, r"v_mfma\w+" + ("bf16" if "90a" in simulator else "fp?8"))
    else:
        loop = main_loop(compiled, tmp_path)
        assert find(loop, "QG?MMA" if simulator in ("sim:sm_89", "sim:sm_90") else "HMMA")
