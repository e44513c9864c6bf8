"""The installed package: by itself, beside the frameworks, and under a type checker."""

import itertools
import re
import shutil
import sys
import sysconfig
import zipfile

import numpy as np
from installed import ROOT

MODULES = "heddle", "torch", "triton", "jax"


def pytest_generate_tests(metafunc):
    if "order" in metafunc.fixturenames:
        every = metafunc.config.option.all_orders
        orders = list(itertools.permutations(MODULES)) if every else [MODULES, MODULES[::-1]]
        metafunc.parametrize("order", orders, ids="-".join)


def test_the_wheel_is_small_and_has_each_library_once(wheel):
    assert wheel.stat().st_size < 55e6
    assert "manylinux" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        libraries = sorted(name for name in archive.namelist() if "libheddle" in name)
    assert libraries == ["heddle/lib/libheddle.so.0", "heddle/lib/libheddle_runtime.so.0"]


def test_it_has_the_notices_of_what_is_linked_in(installed):
    names = " ".join(path.name for path in installed.package.glob("share/heddle/licenses/*"))
    for name in (
        "Apache",
        "flatbuffers",
        "llvm",
        "pthreadpool",
        "pybind11",
        "xxhash",
        "zlib",
        "zstd",
    ):
        assert name in names


def test_it_compiles_and_runs_with_no_other_tool(installed):
    log = installed.folder / "files.log"
    strace = shutil.which("strace"), "-Afzqq", "-o", log, "--seccomp-bpf", "--trace=%file"
    installed.run(*strace, "python", "alone.py")

    kernel_opt = *strace, "kernel-opt", "matmul.mlir"
    assert "wgmma.mma_async" in installed.run(*kernel_opt, "--target=sm_90")
    assert "v_mfma" in installed.run(*kernel_opt, "--target=gfx942")
    installed.run(*kernel_opt, "--target=gfx942", "--emit=binary", "-o", "code")
    code = (installed.folder / "code").read_bytes()
    # A shared object for EM_AMDGPU, so it has been linked.
    assert (code[:4], code[16], code[18]) == (b"\x7fELF", 3, 224)

    installed.run(*strace, "heddle-run", "model.heddle", "x.npy")
    x, result = (np.load(installed.folder / name) for name in ("x.npy", "result0.npy"))
    np.testing.assert_array_equal(result, np.maximum(x, 0) + 1)

    calls = re.findall(r'(\w+)\((?:\w+, )?"([^"]*)"', log.read_text())
    programs = {path.rpartition("/")[2] for call, path in calls if call == "execve"}
    assert programs == {"python", "kernel-opt", "heddle-run"}
    foreign = re.compile(f"^{re.escape(str(ROOT))}/|/llvm-|libLLVM|libMLIR|/cuda|/rocm|/gcc/")
    paths = {path for _, path in calls}
    assert any(path.endswith("libheddle.so.0") for path in paths)
    assert not [path for path in paths if foreign.search(path)]


def test_it_shares_a_process_with_the_frameworks(installed, order):
    installed.run("python", "beside.py", sysconfig.get_path("platlib"), *order)


def test_a_type_checker_sees_its_types_and_every_public_name(installed):
    lines = installed.run("python", "public_names.py")
    assert "heddle.ops.softmax\n" in lines
    with (installed.folder / "typed.py").open("a") as file:
        file.write(f"import heddle\n{lines}")
    python = f"--python-executable={installed.environment}/bin/python"
    installed.run(sys.executable, "-m", "mypy", "--strict", python, "typed.py")
