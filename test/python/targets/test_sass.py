"""The machine code of the main loops, as ptxas makes it for sm_90 and sm_80."""

import pytest
from sass_support import attention, exercise, find, leaves_signals_alone, main_loop
from support import DTYPES, matmul, name_of

import heddle as hd

# Hand-written CUDA kernels with the same tiles take 11.6 and 29 instructions for each wgmma.
MATMUL_LIMIT = 11.6 * 1.15
ATTENTION_LIMIT = 29 * 1.15
# Triton 3.9's bounded loop for the same tiles on sm_80 takes 270 to 286 for its 128 mma.sync.
AMPERE_LIMIT = 286 / 128


@pytest.mark.parametrize("persistent", [True, False])
@pytest.mark.parametrize("b_strides", [(4096, 1), (1, 4096)])
def test_matmul(tmp_path, persistent, b_strides):
    a = hd.TensorSpec((4096, 4096), hd.bfloat16)
    b = hd.TensorSpec((4096, 4096), hd.bfloat16, strides=b_strides)
    compiled = matmul.options(persistent=persistent).compile(a, b, a, target="sm_90")
    loop = main_loop(compiled, tmp_path)
    assert len(find(loop, "HGMMA.64x256x16")) == 4
    assert len(loop) / 4 <= MATMUL_LIMIT
    assert not find(loop, r"DEPBAR.* 0x0$"), "a dot must stay in flight across the back edge"
    # setmaxnreg hangs unless the block really starts with all these registers.
    assert "Used 168 registers" in compiled.report
    for instruction in ("setmaxnreg", "stmatrix", "tensor.2d.shared", "tensor.2d.global"):
        assert instruction in compiled.asm


def test_matmul_of_unaligned_rows(tmp_path):
    a, b, c = (hd.TensorSpec(s, hd.bfloat16) for s in [(4096, 768), (768, 50257), (4096, 50257)])
    loop = main_loop(matmul.compile(a, b, c, target="sm_90"), tmp_path)
    assert len(loop) / len(find(loop, "HGMMA")) <= 16


def test_attention_overlaps_its_softmax_with_the_previous_dot(tmp_path):
    x = hd.TensorSpec((4096, 128), hd.bfloat16)
    loop = main_loop(attention.compile(x, x, x, x, 0.1, target="sm_90"), tmp_path)
    products, exponentials = find(loop, "HGMMA"), find(loop, "MUFU.EX2")
    [scores_done], [values_done] = find(loop, r"DEPBAR.* 0x1$"), find(loop, r"DEPBAR.* 0x0$")
    assert len(loop) / len(products) <= ATTENTION_LIMIT
    assert products[-1] < scores_done < exponentials[0] < exponentials[-1] < values_done


@pytest.mark.parametrize("chip", ["sm_80", "sm_89"])
@pytest.mark.parametrize("b_strides", [(4096, 1), (1, 4096)])
def test_ampere_matmul(tmp_path, chip, b_strides):
    a = hd.TensorSpec((4096, 4096), hd.bfloat16)
    b = hd.TensorSpec((4096, 4096), hd.bfloat16, strides=b_strides)
    compiled = matmul.compile(a, b, a, target=chip)
    for instruction in (f".target {chip}", "cp.async.cg", "ldmatrix", "mma.sync"):
        assert instruction in compiled.asm
    loop = main_loop(compiled, tmp_path)
    # In each step, a warp reads 64x64 of both operands, and a thread copies 12 runs of 16 bytes.
    steps, rest = divmod(len(find(loop, "HMMA.16816")), 128)
    assert steps and not rest
    assert len(find(loop, "LDSM")) == 32 * steps
    assert len(find(loop, "LDGSTS")) == 12 * steps
    assert len(find(loop, r"\bBAR")) == steps
    # ptxas puts reads that never run between the copies.
    assert not find(loop, r"(?<!@!PT )\b(LDG|LDS|STS)\b")
    assert len(loop) / 128 / steps <= AMPERE_LIMIT


def test_ampere_attention(tmp_path):
    x = hd.TensorSpec((4096, 128), hd.bfloat16)
    loop = main_loop(attention.compile(x, x, x, x, 0.1, target="sm_80"), tmp_path)
    assert find(loop, "LDGSTS") and find(loop, "LDSM") and find(loop, "MUFU.EX2")
    assert not find(loop, r"\bSTS\b"), "the weights must stay in registers"


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=name_of)
def test_ampere_needs_no_later_instruction(dtype):
    x, y = hd.TensorSpec(64, dtype), hd.TensorSpec(64, hd.float32)
    compiled = exercise.compile(x, y, target="sm_80")
    assert ".version 7.4" in compiled.asm
    assert compiled.binary.startswith(b"\x7fELF")


def test_ptxas_leaves_signals_alone():
    assert leaves_signals_alone("sm_90")
