"""C and C++ programs link the runtime of a wheel, or of `cmake --install`, and run a bundle."""

import runpy
import shutil

import numpy as np
import pytest
from installed import ROOT, run

ROW = [0.5, -1, 2, 0.25]


@pytest.fixture
def check(installed):
    """Compares what a command prints for a bundle and a row with NumPy's answer."""
    script = shutil.copy(ROOT / "examples/save_bundle.py", installed.folder)
    installed.run("python", script, "mlp.heddle")
    model = runpy.run_path(script)
    wanted = np.maximum(ROW @ model["W1"], 0) @ model["W2"]

    def check(program):
        printed = installed.run(program, "mlp.heddle", *ROW)
        np.testing.assert_allclose(np.loadtxt([printed]), wanted, 1e-4)

    return check


def build_example(folder, definition):
    source = shutil.copytree(ROOT / "examples/cmake_project", folder / "project")
    run("cmake", "-S", source, "-B", source / "build", "-G", "Ninja", definition)
    run("cmake", "--build", source / "build")
    return source / "build/predict"


def install_and_move(build, folder):
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def find_package(folder, prefix, arguments, status):
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(Asks NONE)\n"
        f"find_package(Heddle {arguments})\n"
    )
    options = "--fresh", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}"
    return run("cmake", "-S", folder, "-B", folder / "asks", *options, status=status)


def test_cmake_finds_the_wheels_runtime(installed, check):
    check(build_example(installed.folder, f"-DHeddle_DIR={installed.ask('--cmake-dir')}"))


def test_c_links_the_wheels_runtime_without_cmake(installed, check):
    include, lib = installed.ask("--include-dir"), installed.ask("--lib-dir")
    program = installed.folder / "run_bundle"
    flags = f"-I{include}", f"-L{lib}", "-l:libheddle_runtime.so.0", f"-Wl,-rpath,{lib}"
    run("cc", ROOT / "examples/run_bundle.c", *flags, "-o", program)
    check(program)
    headers = {path.name for path in ROOT.glob("include/heddle-c/*")}
    headers |= {path.name for path in ROOT.glob("runtime/include/heddle-c/*")}
    assert {path.name for path in include.glob("heddle-c/*")} == headers


def test_the_package_answers_for_versions_and_components(installed):
    asks = installed.folder, installed.package
    find_package(*asks, "0.1 REQUIRED COMPONENTS Runtime Compiler", 0)
    assert 'requested version "99"' in " ".join(find_package(*asks, "99 REQUIRED", 1).split())
    assert "no component Loom" in find_package(*asks, "REQUIRED COMPONENTS Loom", 1)


def test_an_installed_prefix_can_be_moved(installed, check):
    prefix = install_and_move(ROOT / "build", installed.folder)
    check(build_example(installed.folder, f"-DCMAKE_PREFIX_PATH={prefix}"))
    for program in "kernel-opt", "heddle-run":
        assert f"{prefix}/bin/../lib/libheddle" in run("ldd", prefix / "bin" / program)


def configure_runtime(build):
    options = "-DHEDDLE_BUILD_COMPILER=OFF", "-DHEDDLE_BUILD_TESTS=OFF", "-DCMAKE_CXX_COMPILER=g++"
    run("cmake", "-S", ROOT, "-B", build, "-G", "Ninja", *options)
    return build


def test_the_runtimes_own_build_uses_nothing_of_llvm(tmp_path):
    commands = run("ninja", "-C", configure_runtime(tmp_path), "-t", "commands")
    assert "heddle-run" in commands
    assert not [word for word in ("llvm-", "lld", "clang") if word in commands]


@pytest.mark.skipif("not config.option.rebuild", reason="needs --rebuild")
def test_the_runtime_builds_and_installs_alone(installed, check):
    build = configure_runtime(installed.folder / "build")
    run("cmake", "--build", build)
    prefix = install_and_move(build, installed.folder)
    check(build_example(installed.folder, f"-DCMAKE_PREFIX_PATH={prefix}"))
    described = installed.run(prefix / "bin/heddle-run", "--describe", "mlp.heddle")
    assert described.startswith("mlp for cpu")
    asks = installed.folder, prefix, "REQUIRED COMPONENTS Compiler"
    assert "no component Compiler" in find_package(*asks, 1)
