"""The simulator names what is missing from a lowered kernel, and where."""

import inspect
import re

import numpy as np
import pytest
from support import small_integers

import heddle as hd
from heddle._testing import launch_ir

TARGET = "sim:sm_90"
SEEDS = range(5)  # The four extreme schedules, and a random one.


@hd.kernel
def matmul(a, b, c):
    acc = hd.zeros((128, 64), hd.float32)
    for k in range(0, a.shape[1], 64):
        x = a.load((0, k), (128, 64))
        y = b.load((k, 0), (64, 64))
        acc = hd.dot(x, y, acc)
    c.store((0, 0), acc)


@hd.kernel
def total(x, out):
    value = hd.sum(x.load((0,), (4096,)))
    out[0].store(value)


@hd.kernel
def reverse_in_place(x, out):
    x.store((0,), hd.arange(1024))
    tile = x.gather(1023 - hd.arange(1024))
    out.store((0,), tile)


@hd.kernel
def hand_over(data, flag, out):
    if hd.block_id(0) == 0:
        data.store((0,), hd.arange(512))
        flag.atomic_exchange(0, 1, order="release")
    else:
        while flag.atomic_add(0, 0, order="acquire") == 0:
            pass
        tile = data.load((0,), (512,))
        out.store((0,), tile)


def operands(offset=0):
    """Enough of K to go round any ring. An odd `offset` puts A out of TMA's reach."""
    a = small_integers((128, 768 + offset), np.float16)[:, offset:]
    b = small_integers((768, 64), np.float16, seed=1)
    return a, b, np.zeros((128, 64), np.float16)


def indices(*sizes):
    return [np.zeros(size, np.int32) for size in sizes]


# Each has a kernel, its grid, fresh arguments, and what the last of them must hold in the end.
PROGRAMS = {
    "aligned": (matmul, 1, operands, lambda a, b: a.astype(np.float32) @ b),
    "copies": (matmul, 1, lambda: operands(1), lambda a, b: a.astype(np.float32) @ b),
    "turns": (matmul.options(warps=8), 1, operands, lambda a, b: a.astype(np.float32) @ b),
    "sum": (total, 1, lambda: [np.arange(4096, dtype=np.int32), *indices(1)], np.sum),
    "reverse": (reverse_in_place, 1, lambda: indices(1024, 1024), lambda _: np.arange(1024)[::-1]),
    "flag": (hand_over, 2, lambda: indices(512, 1, 512), lambda *_: np.arange(512)),
}


def lowered(name, target=TARGET):
    kernel, _, arguments, _ = PROGRAMS[name]
    return kernel.compile(*arguments(), target=target).ir("thread")


def without(ir, op, occurrence):
    """Takes out one op, or with `None` all. Registers that it pinned go straight to their users."""
    if occurrence is None:
        return re.sub(rf".*\.{op}\b.*\n", "", ir)
    lines = ir.splitlines()
    at = [i for i, line in enumerate(lines) if re.search(rf"\.{op}\b", line)][occurrence]
    removed = lines.pop(at)
    if pins := re.match(r"( *)(%\w+)(?::\d+)? = [^%]*(%.*?) :", removed):
        indent, result, registers = pins[1], pins[2], pins[3].split(", ")
        while lines[at].startswith(indent):
            lines[at] = re.sub(
                rf"{result}(?:#(\d+))?\b", lambda use: registers[int(use[1] or 0)], lines[at]
            )
            at += 1
    return "\n".join(lines)


def place(kernel, text):
    """`file:line` of the kernel's line that holds `text`."""
    lines, first = inspect.getsourcelines(inspect.unwrap(kernel))
    (number,) = [first + i for i, line in enumerate(lines) if text in line]
    return f"{__file__}:{number}: "


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_whole_kernel_is_right_at_every_seed(name, simulator, monkeypatch):
    kernel, blocks, arguments, expected = PROGRAMS[name]
    for seed in [*SEEDS, 5, 6, 7]:
        monkeypatch.setenv("HEDDLE_SIM_SEED", str(seed))
        *inputs, out = arguments()
        kernel[blocks](*inputs, out)
        np.testing.assert_array_equal(out, expected(*inputs))


# The program, the op to remove, which one of those, the fault, and the source that it must name.
HOPPER = [
    ("aligned", "proxy_fence", 0, "missing proxy fence: .* mbarrier", ["a.load"]),
    ("aligned", "barrier", 0, "mbarrier race: .* before it is initialized", []),
    ("aligned", "mbarrier_wait", 0, "race: .* an mbarrier_wait for", ["a.load"]),
    ("aligned", "mbarrier_wait", -1, "race: .* an mbarrier_wait for", ["a.load", "hd.dot"]),
    ("aligned", "mbarrier_arrive", 0, "deadlock", ["a.load", "hd.dot"]),
    ("aligned", "wgmma_fence", 0, "missing wgmma_fence", ["hd.dot"]),
    ("aligned", "wgmma_commit", 0, "race: .* a wgmma may still read", ["hd.dot", "a.load"]),
    ("aligned", "wgmma_wait", 0, "race: .* a wgmma may still read", ["hd.dot", "a.load"]),
    ("aligned", "warp_sync", 0, "mbarrier race: .* another phase", ["hd.dot"]),
    ("aligned", "wgmma_wait", -1, "accumulator in flight", ["hd.dot", "c.store"]),
    ("aligned", "proxy_fence", -1, "missing proxy fence: tma_store", ["c.store"]),
    ("aligned", "barrier", -1, "shared-memory race: .* no barrier", ["c.store"]),
    ("aligned", "bulk_commit", 0, "exit with work in flight: .* bulk_commit", ["c.store"]),
    ("aligned", "bulk_wait", None, "exit with work in flight: .* bulk_wait", ["c.store"]),
    ("copies", "proxy_fence", 1, "missing proxy fence: wgmma", ["a.load", "hd.dot"]),
]
EVERYWHERE = [
    ("sum", "barrier", -1, "shared-memory race: .* no barrier", ["hd.sum"]),
    ("reverse", "barrier", -1, "global-memory race: .* of 'x'", ["x.store", "x.gather"]),
    ("flag", "barrier", 0, "global-memory race: .* of 'data'", ["data.store", "data.load"]),
    ("flag", "fence", 0, "no release and acquire", ["data.store", "data.load"]),
    ("flag", "fence", 1, "no release and acquire", ["data.store", "data.load"]),
]
AMPERE = [
    # Which of the two is named depends on whether the copier has reached its wait.
    ("aligned", "barrier", 0, "race: .* (no barrier|its thread must happen before)", ["hd.dot"]),
    ("aligned", "barrier", 1, "race: .* (no barrier|its thread must happen before)", ["hd.dot"]),
    ("aligned", "async_commit", 0, "race: .* an async_commit", ["hd.dot"]),
    ("aligned", "async_commit", -2, "race: .* an async_commit", ["hd.dot"]),
    ("aligned", "async_wait", 0, "race: .* an async_wait", ["hd.dot"]),
    ("aligned", "async_wait", 1, "race: .* an async_wait", ["hd.dot"]),
    ("aligned", "async_wait", -1, "in flight.* an async_wait", []),
]
NO_RELEASE, NO_ACQUIRE = "race: .* no release fence", "race: .* no acquire fence"
CDNA = [
    ("aligned", "barrier", 1, "shared-memory race: .* no barrier", ["hd.dot"]),
    ("aligned", "release", 1, NO_RELEASE, ["hd.dot"]),
    ("aligned", "acquire", 1, NO_ACQUIRE, ["hd.dot"]),
    # The second barrier is the one that holds a group back.
    ("turns", "barrier", 1, "shared-memory race", ["hd.dot"]),
    ("turns", "release", 1, NO_RELEASE, ["hd.dot"]),
    ("turns", "release", 2, NO_RELEASE, ["hd.dot"]),
    ("turns", "acquire", 1, NO_ACQUIRE, ["hd.dot"]),
    ("turns", "acquire", 2, NO_ACQUIRE, ["hd.dot"]),
    ("reverse", "release", 0, f"global-memory {NO_RELEASE}", ["x.store", "x.gather"]),
    ("reverse", "acquire", 0, f"global-memory {NO_ACQUIRE}", ["x.store", "x.gather"]),
    ("flag", "release", 0, "global-memory race: .* of 'data'", ["data.store", "data.load"]),
]
DIRECT_COPIES = [
    ("aligned", "wait_copies", 0, "race: .* a wait_copies", ["a.load", "hd.dot"]),
    ("turns", "wait_copies", 1, "race: .* a wait_copies", ["a.load", "hd.dot"]),
]
REMOVALS = {
    "sim:sm_80": AMPERE,
    "sim:sm_86": AMPERE,
    "sim:sm_89": AMPERE,
    "sim:sm_90": HOPPER,
    "sim:gfx90a": CDNA,
    "sim:gfx942": CDNA,
    "sim:gfx950": CDNA + DIRECT_COPIES,
}


@pytest.mark.parametrize(
    ("chip", "name", "op", "occurrence", "fault", "sources"),
    [
        pytest.param(chip, *row, id="-".join(map(str, [chip, *row[:3]])))
        for chip, own in REMOVALS.items()
        for row in own + EVERYWHERE
    ],
)
def test_a_removed_op_is_named(chip, name, op, occurrence, fault, sources, monkeypatch):
    kernel, blocks, arguments, _ = PROGRAMS[name]
    broken = without(lowered(name, chip), op, occurrence)
    # Without TMA, the extreme schedules differ only in the order of the warps.
    for seed in SEEDS if chip == TARGET else SEEDS[:2]:
        monkeypatch.setenv("HEDDLE_SIM_SEED", str(seed))
        with pytest.raises(hd.SimulationError, match=fault) as error:
            launch_ir(broken, chip, (blocks,), *arguments())
        for text in sources:
            assert place(kernel, text) in str(error.value)


@pytest.mark.parametrize("chip", REMOVALS)
def test_each_kind_of_barrier_wait_and_fence_is_removed(chip):
    kinds = r"\.(\w*(?:barrier|wait|fence|commit|sync)|release|acquire|wait_\w+)\b"
    used = {op for name in PROGRAMS for op in re.findall(kinds, lowered(name, chip))}
    assert used - {"schedule_barrier"} <= {row[1] for row in REMOVALS[chip] + EVERYWHERE}


def test_a_kernels_own_race_names_both_lines_and_spoils_nothing():
    @hd.kernel
    def shift(x):
        tile = x.load((hd.block_id(0) * 32 - 1,), (32,))
        x.store((hd.block_id(0) * 32,), tile)

    with hd.target(TARGET):
        with pytest.raises(hd.SimulationError, match=r"race: at byte 124 of 'x'") as error:
            shift[2](np.zeros(64, np.int32))
        x = np.arange(1, 33, dtype=np.int32)
        shift[1](x)
    assert place(shift, "x.store") + "store_global by thread" in str(error.value)
    assert place(shift, "x.load") + "load_global by thread" in str(error.value)
    np.testing.assert_array_equal(x, np.arange(32))


def test_waiting_for_a_later_block_is_a_deadlock():
    @hd.kernel
    def wait_for_last(flag):
        while flag.atomic_add(0, hd.block_id(0)) == 0:
            pass

    with hd.target(TARGET), pytest.raises(hd.SimulationError, match="deadlock") as error:
        wait_for_last[2](np.zeros(1, np.int32))
    assert place(wait_for_last, "while") in str(error.value)


@pytest.mark.parametrize(("n", "d"), [(1, 0), (-(2**63), -1)])
def test_an_unguarded_division_is_a_fault_and_not_a_crash(n, d):
    @hd.kernel
    def divide(out, n, d):
        out[0].store(n // d)

    out = np.zeros(1, np.int64)
    ir = divide.compile(out, n, d, target=TARGET).ir("thread")
    # The tensor takes three words, so the divisor is the fifth.
    unguarded = re.sub(r"(arith.divsi %\w+), %\w+", r"\1, %arg4", ir)
    launch_ir(ir, TARGET, (1,), out, n, d)
    with pytest.raises(hd.SimulationError, match="undefined division") as error:
        launch_ir(unguarded, TARGET, (1,), out, n, d)
    assert place(divide, "n // d") in str(error.value)


def test_the_matmul_moves_each_sector_once_without_bank_conflicts():
    a, b, c = operands()
    counts = {
        f"{line.file}:{line.line}: ": line
        for line in launch_ir(lowered("aligned"), TARGET, (1,), a, b, c)
    }
    for text, tensor in ("a.load", a), ("b.load", b), ("c.store", c):
        # NumPy aligns to 16 bytes, so a row of a box, four sectors long, may reach into a fifth.
        per_row = 5 if tensor.ctypes.data % 32 else 4
        assert counts[place(matmul, text)].sectors == tensor.nbytes // 128 * per_row
    assert sum(line.bank_conflicts for line in counts.values()) == 0


@pytest.mark.parametrize("chip", ["sim:sm_90", "sim:gfx942"])
def test_count_launches_and_gives_each_lines_sectors(chip):
    @hd.kernel
    def spread(x, out, step, BLOCK: hd.Const = 256):
        at = hd.block_id(0) * BLOCK
        values = x.gather((at + hd.arange(BLOCK)) * step)
        out.store(at, values)

    x, out = hd.asarray(np.arange(4096, dtype=np.float32)).copy(), hd.empty(512, hd.float32)
    counts = spread.count(lambda BLOCK: 512 // BLOCK, x, out, step=8, target=chip)
    sectors = {f"{each.file}:{each.line}: ": each.sectors for each in counts}
    assert sectors[place(spread, "x.gather")] == 512
    assert sectors[place(spread, "out.store")] == out.nbytes // 32
    np.testing.assert_array_equal(out.numpy(), x.numpy()[::8])
    assert spread.count(0, x, out, 8, target=chip) == []
    with pytest.raises(hd.LaunchError, match="only a sim: target counts, and cpu is none"):
        spread.count(2, x, out, 8, target="cpu")


def test_blocks_whose_stores_overlap_race():
    @hd.kernel
    def overlap(x, out):
        i = hd.block_id(0)
        out.store(i * 64, x.load(i * 128, 128))

    x = np.arange(512, dtype=np.float32)
    with hd.target("sim:sm_90"), pytest.raises(hd.SimulationError, match="global-memory race"):
        overlap[4](x, np.zeros_like(x))
