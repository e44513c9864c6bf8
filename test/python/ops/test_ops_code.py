"""The code that hd.ops compiles for each GPU at full size."""

import functools
import inspect
import math
import re

import pytest
from code_support import (
    assert_matrix_instructions,
    assert_unhindered,
    is_amd,
    train,
)

import heddle as hd
from heddle import ops
from heddle._frontend import const_parameters
from heddle._testing import launch_ir
from heddle.ops._chips import CHIPS


def empty(*shape, dtype=hd.bfloat16):
    return hd.empty(shape, dtype)


def attend(queries, size, **options):
    keys = empty(1, 2, 4096, size)
    ops.attention(empty(1, 2, queries, size), keys, keys, causal=True, **options)


def test_the_library_describes_each_target_as_the_compiler_does(launches, simulator):
    ops.softmax(empty(2, 2**17))
    report, chip = launches[0].compile().report, CHIPS[simulator.removeprefix("sim:")]
    assert f"threads per block: {16 * chip.warp_size}" in report
    assert re.search(rf"memory.*: \d+ of {chip.shared_bytes}\n", report)


PRODUCTS = {
    "matmul": lambda: ops.matmul(empty(4096, 4096), empty(4096, 4096)),
    "linear": lambda: ops.linear(empty(4096, 768), empty(50257, 768), empty(50257)),
    "linear of few rows": lambda: ops.linear(empty(8, 4096), empty(768, 4096)),
    "attention": lambda: attend(4096, 128),
    "attention of size 64": lambda: attend(4096, 64),
    "attention of size 256": lambda: attend(4096, 256),
    "attention with lengths": lambda: attend(4096, 128, lengths=[5]),
    "decoding": lambda: attend(1, 128, lengths=[5]),
}


@pytest.mark.parametrize("call", PRODUCTS)
def test_products_run_unhindered(launches, simulator, call):
    PRODUCTS[call]()
    kernel = launches[0].compile()
    assert_matrix_instructions(kernel)
    assert_unhindered(kernel)
    assert "not pipelined" not in kernel.report
    copies = {
        "sm_90": "cp.async.bulk.tensor",
        **dict.fromkeys(["sm_80", "sm_86", "sm_89"], "cp.async.cg"),
    }
    assert copies.get(kernel.target, "buffer_load_dwordx4") in kernel.asm


@pytest.mark.parametrize(
    ("size", "dtype", "lengths"),
    [
        (64, "float16", None),
        (128, "bfloat16", None),
        (256, "bfloat16", None),
        (100, "bfloat16", None),
        (128, "bfloat16", [5]),
    ],
)
def test_attention_trains_unhindered(launches, simulator, size, dtype, lengths):
    train(lambda *qkv: ops.attention(*qkv, lengths=lengths), *[(1, 2, 4096, size)] * 3, dtype=dtype)
    for launch in launches:
        kernel = launch.compile()
        assert_unhindered(kernel)
        if "tile.dot" in launch.ir():
            assert_matrix_instructions(kernel)
            assert "no room" not in kernel.report


@pytest.mark.parametrize("dtype", [hd.float32, hd.float64], ids=str)
def test_wide_floats_take_matrix_instructions_where_those_are_exact(launches, simulator, dtype):
    x = empty(1, 1, 4096, 64, dtype=dtype)
    ops.linear(x[0, 0], x[0, 0])
    ops.attention(x, x, x)
    for kernel in (launch.compile() for launch in launches):
        if is_amd(kernel):
            assert_matrix_instructions(kernel)
            assert_unhindered(kernel)
        else:
            assert "mma" not in kernel.asm


@pytest.mark.parametrize(
    ("name", "tiles"),
    [
        ("sm_80", (128, 256, 64)),
        ("sm_89", (128, 256, 32)),
        ("sm_90", (128, 256, 64)),
        ("gfx90a", (256, 256, 64)),
        ("gfx942", (256, 256, 64)),
        ("gfx950", (256, 256, 64)),
    ],
)
def test_a_large_product_takes_the_largest_tiles_that_fit(launches, name, tiles):
    with hd.target(f"sim:{name}"):
        ops.matmul(empty(16384, 512), empty(512, 16384))
    assert launches[0].args[-3:] == tiles


@pytest.mark.parametrize("width", [8192, 131_072])
def test_rows_do_not_spill(launches, simulator, width):
    train(ops.softmax, (2, width))
    train(ops.layer_norm, (2, width), (width,), (width,))
    train(lambda x: ops.cross_entropy(x, [0, 1]), (2, width))
    for launch in launches:
        assert_unhindered(launch.compile())


def multiply_in_each_order(depth):
    tall, flat = empty(4096, depth), empty(depth, 4096)
    for a, b in [(tall, flat), (tall, tall.T), (flat.T, flat)]:
        ops.matmul(a, b)


def train_attention(size, deterministic, length):
    with hd.deterministic(deterministic):
        train(ops.attention, *[(1, 1, length, size)] * 3)


LOOPS = {
    "matmul": multiply_in_each_order,
    "attention of size 64": functools.partial(train_attention, 64, False),
    "attention of size 128": functools.partial(train_attention, 128, False),
    "deterministic attention": functools.partial(train_attention, 64, True),
}


def count_conflicts(launch):
    """Runs the launch's first block."""
    function = launch.kernel.__wrapped__
    given = inspect.signature(function).bind(*launch.args, **launch.kwargs).arguments
    constants = const_parameters(function)
    args = [x for name, x in given.items() if name not in constants and x is not None]
    counts = launch_ir(launch.ir(), launch.target, 1, *args)
    assert counts
    return {line.line: line.bank_conflicts for line in counts if line.bank_conflicts}


@pytest.mark.parametrize("call", LOOPS)
def test_loops_have_no_bank_conflicts(launches, simulator, call):
    LOOPS[call](256)
    LOOPS[call](384)
    half = len(launches) // 2
    for short, long in zip(launches[:half], launches[half:], strict=True):
        if conflicts := count_conflicts(short):
            # Before its loop, this one transposes the keys on their way into shared memory.
            assert "gfx" in simulator
            assert short.kernel.__name__ == "attention_key_gradients"
            assert count_conflicts(long) == conflicts


@pytest.mark.parametrize("call", ["linear of few rows", "decoding"])
def test_skinny_work_is_split(launches, simulator, call):
    PRODUCTS[call]()
    assert len(launches) == 2
    assert math.prod(launches[0].grid) >= 32


def test_sequence_lengths_and_masks_share_code(launches):
    for queries, keys, causal in [(65, 65, False), (999, 1000, True), (200, 77, "top_left")]:
        k = empty(2, 2, keys, 64)
        ops.attention(empty(2, 4, queries, 64), k, k, causal=causal)
    assert len({launch.ir() for launch in launches}) == 1


def test_float32_products_have_no_bank_conflicts(launches, simulator):
    x = hd.empty((1, 1, 256, 64), hd.float32)
    ops.linear(x[0, 0], x[0, 0])
    ops.attention(x, x, x)
    for launch in launches:
        assert "bank conflicts" not in launch.compile().report
