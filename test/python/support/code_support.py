"""What the library's code must be like on each GPU."""

import re


def train(op, *shapes, dtype="bfloat16"):
    import torch

    dtype = getattr(torch, dtype)
    inputs = [torch.zeros(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    out = op(*inputs)
    out.backward(torch.zeros_like(out))


def is_amd(kernel):
    return kernel.target.startswith("gfx")


def assert_unhindered(kernel):
    if is_amd(kernel):
        assert re.search(r"\.vgpr_spill_count: +0\n", kernel.asm)
        # LLVM may reserve scratch memory for scalars that it then keeps in lanes.
        assert not re.search(r"scratch_(load|store)|Folded Spill", kernel.asm)
        # With more, a processor would run only one wave on each of its units.
        assert int(re.search(r"\.vgpr_count: +(\d+)", kernel.asm)[1]) <= 256
    else:
        assert " 0 bytes spill stores" in kernel.report
        assert "C75" not in kernel.report


def assert_matrix_instructions(kernel):
    by_target = {
        "sm_90": "wgmma.mma_async",
        **dict.fromkeys(["sm_80", "sm_86", "sm_89"], "mma.sync"),
    }
    assert by_target.get(kernel.target, "v_mfma") in kernel.asm
    assert "threads multiply" not in kernel.report


def assert_products_fit(launches, spilled):
    """All take matrix instructions. `spilled` bounds the bytes on the two chips tuned for."""
    kernels = [launch.compile() for launch in launches if "tile.dot" in launch.ir()]
    assert kernels
    for kernel in kernels:
        assert_matrix_instructions(kernel)
        if kernel.target in ("sm_90", "gfx942"):
            assert "C75" not in kernel.report
            assert int(re.search(r"with (\d+) bytes spilled", kernel.report)[1]) <= spilled
