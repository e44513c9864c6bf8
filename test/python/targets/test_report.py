"""The report, `require`, and pictures of layouts."""

import collections
import linecache
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from sass_support import attention

import heddle as hd
from heddle._launch.compiled import find_ptxas
from heddle._testing import launch_ir

GPUS = ["sm_80", "sm_86", "sm_89", "sm_90", "gfx90a", "gfx942", "gfx950"]
FAMILIES = ["sm_80", "sm_90", "gfx942"]
ALL = ["tensor_cores", "vectorized", "no_bank_conflicts", "no_layout_conversions"]
needs_ptxas = pytest.mark.skipif(not find_ptxas(), reason="needs ptxas")


def matmul(a, b, c, depth: hd.Const = 64):
    acc = hd.zeros((128, 128), hd.float32)
    for k in range(0, a.shape[1], depth):
        acc = hd.dot(a.load((0, k), (128, depth)), b.load((k, 0), (depth, 128)), acc)
    c.store((0, 0), acc)


def tiled(a, b, c, rows: hd.Const = 128, columns: hd.Const = 256):
    m, n = hd.block_id(0) * rows, hd.block_id(1) * columns
    acc = hd.zeros((rows, columns), hd.float32)
    for k in range(0, a.shape[1], 64):
        acc = hd.dot(a.load((m, k), (rows, 64)), b.load((k, n), (64, columns)), acc)
    c.store((m, n), acc)


def masked(a, b, c, rows):
    acc = hd.zeros((16, 16), hd.float32)
    for k in range(0, a.shape[1], 64):
        left = a.load((0, k), (16, 64), mask=hd.arange(16)[:, None] < rows)
        acc = hd.dot(left, b.load((k, 0), (64, 16)), acc)
    c.store((0, 0), acc)


def apply(x, y, f: hd.Const):
    y.store((0, 0), f(x.load((0, 0), (64, 64))))


def shifted(x, y, start):
    y.store((0, 0), x.load((0, start), (64, 64)))


def chase(x, y, steps):
    """Its indices are the same in all threads only in the first iteration."""
    t = x.load((0,), (256,))
    index = hd.zeros((256,), hd.int32)
    for _ in range(steps):
        index = t[index] + hd.arange(256).to(hd.int32)
    y.store((0,), index)


def symmetric(t):
    return t + t.T


def operands(dtype=np.float16, depth=64):
    return np.ones((128, depth), dtype), np.ones((depth, 128), dtype), np.ones((128, 128), dtype)


def squares(dtype=np.float32):
    return np.ones((64, 64), dtype), np.ones((64, 64), dtype)


def report_of(fn, *args, gpu, **options):
    return hd.kernel(fn).options(**options).compile(*args, target=gpu).report


# How `a` reaches its dot; the instructions of one warp; and the peak of a card.
THROUGH_REGISTERS = "16-byte vectors by buffer_load, an iteration ahead through registers, 1 stage"
MATMULS = {
    "sm_80": ("cp.async, 3 stages", "128 x mma.sync.f16 m16n8k16, 32 x ldmatrix", 2.039, 312),
    "sm_86": ("cp.async, 3 stages", "128 x mma.sync.f16 m16n8k16, 32 x ldmatrix", 0.696, 149.7),
    "sm_89": ("cp.async, 3 stages", "128 x mma.sync.f16 m16n8k16, 32 x ldmatrix", 0.864, 362),
    "sm_90": ("TMA, 4 stages", "4 x wgmma.f16 m64n128k16", 3.35, 989),
    "gfx90a": (THROUGH_REGISTERS, "64 x v_mfma_f32_16x16x16f16, 16 reads", 1.6, 191.5),
    "gfx942": (THROUGH_REGISTERS, "64 x v_mfma_f32_16x16x16_f16, 16 reads", 5.3, 1307),
    "gfx950": ("buffer_load straight into LDS, 2 stages", "32 x v_mfma_f32_16x16x32_f16", 8, 2517),
}


@pytest.mark.parametrize("gpu", GPUS)
def test_the_matmul_meets_all_requirements_and_is_explained_by_line(gpu):
    route, instructions, terabytes, teraflops = MATMULS[gpu]
    required = [*ALL, "no_spills"] if gpu.startswith("gfx") or find_ptxas() else ALL
    compiled = hd.kernel(matmul, require=required).compile(*operands(), target=gpu)
    report = compiled.report
    line = matmul.__code__.co_firstlineno + 3
    assert f"{__file__}:{line}: acc = hd.dot(a.load(" in report
    assert f"load a, 128x64 float16: {route}\n" in report
    assert f"dot 128x128x64 float16: {instructions}" in report
    assert report.index("load a,") < report.index("load b,") < report.index("dot 128")
    assert not re.search(r"(load \w|dot \d).*times", report)
    assert instructions.split()[2].removesuffix(".f16").rstrip(",") in compiled.asm
    assert f"{2 * 128 * 64 * 2:,} bytes loaded, 0 stored, {2 * 128 * 128 * 64:,} FLOPs" in report
    assert f"limited by memory, to {64 * terabytes:.1f} of {teraflops:.0f} TFLOP/s" in report
    assert bool(re.search("TMA|wgmma|H100", report)) == (gpu == "sm_90")
    assert bool(re.search("ptxas|multiprocessor|warp", report)) == gpu.startswith("sm_")


def test_a_simulator_gets_the_report_of_its_gpu():
    simulated = report_of(apply, *squares(), symmetric, gpu="sim:gfx950")
    assert simulated.replace("sim:", "") == report_of(apply, *squares(), symmetric, gpu="gfx950")


HALVES = hd.TensorSpec((512, 512), hd.float16)
COLUMNS = hd.TensorSpec((512, 512), hd.float16, (1, 512))
CUT = hd.TensorSpec((512, 509), hd.float16, (512, 1))
ODD = hd.TensorSpec((512, 511), hd.float16)
HUGE = hd.TensorSpec((1 << 21, 512), hd.float16)
ROUTES = {
    "direct": ("gfx950", COLUMNS, {}, "buffer_load straight into LDS, 2 stages\n  dot"),
    "transposed": ("gfx950", HALVES, {}, "through registers, 2 stages\n.*transpose.*\n.*with K as"),
    "one stage": ("sm_80", HALVES, {"stages": 1}, r"through registers, 1 stage\n.*\n.*stages=2"),
    "cut": ("sm_80", CUT, {}, "single elements, .*\n.*may not end.*\n.*multiples of 8"),
    "late": ("sm_89", ODD, {"warps": 1}, "not overlapped with the dots, 3 stages\n.*do not start"),
    "huge": ("gfx942", HUGE, {}, "vectors by global_load, an iteration ahead"),
}


@pytest.mark.parametrize(("gpu", "b", "options", "expected"), ROUTES.values(), ids=ROUTES)
def test_a_load_says_how_it_reaches_shared_memory(gpu, b, options, expected):
    report = report_of(tiled, HALVES, b, HALVES, 16, 64, gpu=gpu, **options)
    assert re.search(f"load b, 64x64 float16: .*{expected}", report), report


@pytest.mark.parametrize("gpu", ["sm_80", "gfx942"])
def test_a_load_that_is_not_pipelined_says_why(gpu):
    report = report_of(masked, HALVES, HALVES, HALVES, 5, gpu=gpu)
    assert re.search("load a, .*through registers\n.*not pipelined, as it has a mask", report)


@pytest.mark.parametrize("gpu", ["sm_80", "gfx942"])
def test_an_operand_that_stays_in_registers_is_no_layout_conversion(gpu):
    @hd.kernel(require=["no_layout_conversions"])
    def scores(q, k, out):
        queries = q.load((0, 0), (64, 64))
        for n in range(0, k.shape[0], 16):
            out.store((0, n), hd.dot(queries, k.load((n, 0), (16, 64)).T))

    report = scores.compile(HALVES, HALVES, HALVES, target=gpu).report
    assert "operand 64x64 float16: through shared memory into the dot's registers" in report
    assert "left operand in registers" in report


def test_a_tensor_too_large_for_a_buffer_is_pointed_out():
    report = report_of(apply, HUGE, HALVES, hd.exp2, gpu="gfx90a")
    assert re.search("load x, .* by global_load\n.*spans 2 GiB", report)
    assert re.search("store y, .* by buffer_store\n\n", report)


@pytest.mark.parametrize(
    ("warps", "expected"),
    [
        (8, "two groups of 4 waves take turns at the matrix cores"),
        (4, "all waves load and multiply in step\n    why: only a block of 8 waves"),
    ],
)
def test_a_loop_says_whether_waves_take_turns(warps, expected):
    kernel = hd.kernel(tiled).options(warps=warps)
    compiled = kernel.compile(*[HALVES] * 3, 64, 64, target="gfx942")
    assert f"for k in range(0, a.shape[1], 64):\n  {expected}" in compiled.report
    assert ("s_setprio" in compiled.asm) == ("two groups of" in compiled.report)


@pytest.mark.parametrize(
    ("gpu", "band", "chiplets"), [("sm_80", 16, 0), ("gfx90a", 8, 0), ("gfx950", 8, 8)]
)
def test_the_order_of_blocks_is_given(gpu, band, chiplets):
    report = report_of(tiled, *[HALVES] * 3, 16, 16, gpu=gpu)
    assert f"in bands of {band} " in report
    assert re.findall(r"each of (\d+) chiplets", report) == ([str(chiplets)] if chiplets else [])
    assert not re.search("bands|chiplets", report_of(apply, *squares(), hd.exp2, gpu=gpu))


@pytest.mark.parametrize(
    ("gpu", "warps", "expected"),
    [
        ("sm_80", 1, "32 blocks on a multiprocessor, 32 of 64 warps, limited by the number of"),
        ("sm_89", 1, "24 blocks on a multiprocessor, 24 of 48 warps, limited by the number of"),
        ("sm_89", 16, "3 blocks on a multiprocessor, 48 of 48 warps, limited by threads"),
        ("gfx942", 16, "2 blocks on a compute unit, 32 of 32 waves, limited by threads"),
    ],
)
def test_occupancy_follows_the_chip(gpu, warps, expected):
    assert expected in report_of(apply, *squares(np.int8), lambda t: t, gpu=gpu, warps=warps)


@pytest.mark.parametrize("gpu", ["sm_80", "gfx942"])
def test_a_reduction_counts_its_moves_between_lanes(gpu):
    def total(x):
        x.store((0,), hd.sum(x.load((0,), (256,)), keepdims=True))

    shuffles = 6 if gpu == "gfx942" else 5
    report = report_of(total, np.ones(256, np.float32), gpu=gpu, warps=1)
    assert f"reduction of 256 float32: {shuffles} shuffles" in report


def test_the_cpu_has_a_report_and_no_use_for_tensor_cores():
    kernel = hd.kernel(matmul, require=[*ALL, "no_spills"])
    report = kernel.compile(*operands(np.float32), target="cpu").report
    assert "dot 128x128x64 float32: multiply-adds on vectors" in report
    assert "load a, 128x64 float32: vectors" in report


def count_reported_conflicts(report):
    reported = collections.Counter()
    for text in report.splitlines():
        if heading := re.match(r"\S.*?:(\d+): ", text):
            line = int(heading[1])
        elif found := re.search(r"(\d+) extra passes[a-z ]*(?:\((\d+) times)?", text):
            reported[line] += int(found[1]) * int(found[2] or 1)
    assert "bank conflicts: unknown" not in report
    return reported


def count_simulated_conflicts(compiled, *arrays):
    counts = launch_ir(compiled.ir(), compiled.target, (1,), *arrays)
    return collections.Counter({c.line: c.bank_conflicts for c in counts if c.bank_conflicts})


REARRANGEMENTS = {
    "transpose": (np.float32, symmetric, False),
    "bytes": (np.int8, symmetric, False),
    "even columns": (np.float32, lambda t: t[:, ::2], True),
    "columns": (np.float32, lambda t: t.T[:, 1:], True),
    "doubles": (np.float64, lambda t: t.T[::3, 1:], True),
}


@pytest.mark.parametrize(("dtype", "f", "has_some"), REARRANGEMENTS.values(), ids=REARRANGEMENTS)
def test_bank_conflicts_are_the_simulators(dtype, f, has_some, simulator):
    compiled = hd.kernel(apply).compile(*squares(dtype), f, target=simulator)
    reported = count_reported_conflicts(compiled.report)
    assert reported == count_simulated_conflicts(compiled, *squares(dtype))
    if has_some or "sm_" in simulator:
        assert bool(reported) == has_some


LOOPS = {
    "halves": (np.float16, 64, 0),
    "unaligned": (np.float16, 64, 1),
    "shallow": (np.float16, 16, 0),
    "bytes": (np.int8, 16, 0),
    "floats": (np.float32, 16, 0),
}


@pytest.mark.parametrize(("dtype", "depth", "short"), LOOPS.values(), ids=LOOPS)
def test_bank_conflicts_of_a_loop_are_the_simulators(dtype, depth, short, simulator):
    once, twice = (operands(dtype, trips * depth - short) for trips in (1, 2))
    compiled = hd.kernel(matmul).compile(*once, depth, target=simulator)
    first, second = (count_simulated_conflicts(compiled, *arrays) for arrays in (once, twice))
    # A ring is filled ahead, so only the difference shows what one iteration adds.
    store = matmul.__code__.co_firstlineno + 4
    expected = second - first + collections.Counter({store: first[store]})
    assert count_reported_conflicts(compiled.report) == expected


STRIDED = np.ones((64, 128), np.float32)[:, ::2]
INDICES = np.zeros(256, np.int32), np.zeros(256, np.int32)
UNMET = [
    (
        "tensor_cores",
        matmul,
        (*operands(np.int16), 16),
        "hd.dot(",
        "the same type: float16, bfloat16, ",
    ),
    ("vectorized", masked, (HALVES, ODD, HALVES, 5), "b.load(", "rows to a multiple of 8"),
    ("vectorized", shifted, (*squares(), 3), "x.load(", "offset as a multiple of 4"),
    ("vectorized", apply, (STRIDED, squares()[1], lambda t: t), "x.load(", "contiguous"),
    ("no_layout_conversions", apply, (*squares(), symmetric), "t + t.T", "transposing"),
    ("no_bank_conflicts", apply, (*squares(), lambda t: t[:, ::2]), "t[:, ::2]", "load the"),
    ("no_bank_conflicts", chase, (*INDICES, 2), "t[index]", "follow from arange"),
]


@pytest.mark.parametrize("gpu", [*FAMILIES, "sim:gfx950"])
@pytest.mark.parametrize(("name", "fn", "args", "source", "fix"), UNMET)
def test_an_unmet_requirement_gives_the_line_and_the_fix(name, fn, args, source, fix, gpu):
    with pytest.raises(hd.CompileError, match=f"requires {name}") as error:
        hd.kernel(fn, require=[name]).compile(*args, target=gpu)
    assert source in linecache.getline(error.value.file, error.value.line)
    assert fix in error.value.message.partition("\nfix: ")[2]


@pytest.mark.parametrize("gpu", FAMILIES)
def test_the_types_that_are_advised_have_instructions(gpu):
    kernel = hd.kernel(matmul, require=["tensor_cores"])
    with pytest.raises(hd.CompileError, match="the same type") as error:
        kernel.compile(*operands(np.int16), 32, target=gpu)
    for name in re.findall(r"\w+\d", error.value.message.partition("the same type: ")[2]):
        code = kernel.compile(*operands(hd.dtype(name).numpy), 32, target=gpu).report
        assert re.search("mma|mfma", str(code)), name


def test_only_amds_matrix_instructions_take_exact_float32():
    kernel, args = hd.kernel(matmul, require=["tensor_cores"]), (*operands(np.float32), 16)
    assert "x v_mfma_f32_16x16x4_f32" in kernel.compile(*args, target="gfx942").report
    for gpu in ("sm_80", "sm_90"):
        with pytest.raises(hd.CompileError, match='fix: pass precision="tf32"'):
            kernel.compile(*args, target=gpu)


def test_a_launch_checks_requirements_for_each_kind_of_tensor(target):
    kernel = hd.kernel(apply, require=ALL)
    x, y = squares()
    kernel[1](x, y, hd.exp2)
    assert (y == 2).all()
    with pytest.raises(hd.CompileError, match="requires vectorized"):
        kernel[1](STRIDED, y, hd.exp2)


@pytest.mark.parametrize(
    ("gpu", "lanes", "registers"),
    [
        pytest.param("sm_80", 32, 320, marks=needs_ptxas),
        pytest.param("sim:sm_90", 32, 320, marks=needs_ptxas),
        ("gfx942", 64, 512),
    ],
)
def test_spills_are_refused(gpu, lanes, registers):
    @hd.kernel(require=["no_spills"])
    def normalize(x, n: hd.Const):
        t = x.load((0,), (n,))
        x.store((0,), t - hd.sum(t))

    x = np.ones(4096, np.float32)
    assert "with 0 bytes spilled" in normalize.compile(x, 1024, target=gpu).report
    with pytest.raises(hd.CompileError, match=f"(?s)no_spills.*{registers} registers.*warps=2"):
        normalize.options(warps=1).compile(x, registers * lanes, target=gpu)


def test_a_notebook_cell_is_quoted_as_text(monkeypatch):
    line = "x.store((0,), x.load((0,), (256,)) + 1)  # </text><b>&é"
    source, name = f"def bump(x):\n    {line}\n", "<cell & 1>"
    monkeypatch.setitem(linecache.cache, name, (len(source), None, source.splitlines(True), name))
    scope = {}
    exec(compile(source, name, "exec"), scope)
    compiled = hd.kernel(scope["bump"]).compile(np.ones(256, np.float32))
    assert f"{name}:2: {line}\n" in compiled.report
    caption = ElementTree.fromstring(compiled.layouts[0]._repr_svg_()).find("{*}text").text
    assert caption.split() == f"{name}:2: {line}".split()


def read_cells(layouts, shared, tile, columns):
    """The label and the colour of each cell of a picture."""
    layout = next(x for x in layouts if (x.shared, x.tile) == (shared, tile))
    grid = list(ElementTree.fromstring(layout.svg()).findall("{*}g")[-1])
    boxes = [i for i, x in enumerate(grid) if x.tag.endswith("rect")]
    labels, colours = [int(grid[i + 1].text) for i in boxes], [grid[i].get("fill") for i in boxes]
    return np.reshape(labels, (-1, columns)), np.reshape(colours, (-1, columns))


def test_pictures_show_the_hardwares_layouts():
    layouts = hd.kernel(matmul).compile(*operands(), target="sm_90").layouts
    assert all(len(layout.svg()) < 200_000 for layout in layouts)
    assert layouts._repr_html_().count("<svg") == len(layouts)
    offsets, _ = read_cells(layouts, True, "128x64 float16", 64)
    row, column = np.ogrid[:16, :64]
    assert (offsets == 64 * row + (column ^ row % 8 * 8)).all()
    threads, _ = read_cells(layouts, False, "128x128 float32", 32)
    row, column = np.ogrid[:32, :32]
    assert (threads == row // 16 * 32 + row % 8 * 4 + column % 8 // 2).all()


@pytest.mark.parametrize(("gpu", "banks"), [("gfx942", 32), ("gfx950", 64)])
def test_pictures_show_waves_and_the_chips_banks(gpu, banks):
    layouts = hd.kernel(tiled).compile(*[HALVES] * 3, 16, 16, target=gpu).layouts
    assert "16x16 in 1 wave of 64 lanes" in layouts._repr_html_()
    # An MFMA's result, transposed.
    threads, _ = read_cells(layouts, False, "16x16 float32", 16)
    row, column = np.ogrid[:16, :16]
    assert (threads == row + column // 4 * 16).all()
    offsets, colours = read_cells(layouts, True, "16x64 float16", 64)
    groups = offsets * 2 // 16 % (banks // 4)
    assert len(set(zip(groups.flat, colours.flat, strict=True))) == len(set(colours.flat))
    assert len(set(colours.flat)) == banks // 4
    assert any(layout.shared and layout.tile == "64x16 float16" for layout in layouts)


def test_work_beside_a_dot_does_not_raise_the_cards_peak():
    x = hd.TensorSpec((256, 128), hd.float16)
    report = attention.compile(x, x, x, x, 1.0, target="sm_90").report
    assert " of 989 TFLOP/s" in report
