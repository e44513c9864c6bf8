"""What a build from source starts with, and what it says when something is missing."""

import os
import re
import sys
import tarfile

import pytest
from installed import ROOT, run


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The unpacked sdist."""
    folder = tmp_path_factory.mktemp("sdist")
    code = "import sys, scikit_build_core.build as backend; backend.build_sdist(sys.argv[1])"
    run(sys.executable, "-c", code, folder, cwd=ROOT)
    (path,) = folder.glob("*.tar.gz")
    with tarfile.open(path) as archive:
        archive.extractall(folder, filter="data")
    return (folder / path.name.removesuffix(".tar.gz")).rename(folder / "the source é")


def pip_wheel(source, *settings, status, **options):
    flags = [f"--config-settings={setting}" for setting in settings]
    pip = sys.executable, "-m", "pip", "wheel", "-v", "--no-deps", "--no-build-isolation"
    return run(*pip, *flags, source, cwd=source.parent, status=status, **options)


def test_the_sdist_has_every_input_of_the_build_and_nothing_built(source):
    assert not [path for name in ("*.so*", "*.pyc", ".venv") for path in source.rglob(name)]
    for path in ROOT.glob("python/**/*.py*"):
        assert path.suffix == ".pyc" or (source / path.relative_to(ROOT)).exists()
    # Ninja checks its inputs and runs nothing, so the first file to install is missing.
    output = pip_wheel(source, "build.tool-args=-n", status=1)
    assert re.search(r"Linking CXX shared module lib/_native", output)
    assert "file INSTALL cannot find" in output


def test_missing_libraries_are_named_at_once(source):
    absent = (f"cmake.define.CMAKE_DISABLE_FIND_PACKAGE_{x}=ON" for x in ("MLIR", "Boost"))
    output = pip_wheel(source, *absent, status=1)
    assert "apt-get install libboost-context-dev libmlir-22-dev mlir-22-tools llvm-22-dev" in output


def test_a_missing_compiler_is_answered_with_the_manuals_packages(source):
    def packages(text):
        return re.search(r"apt-get install ((?:.*\\\n)*.*)", text)[1].replace("\\", "").split()

    named = packages(pip_wheel(source, status=1, env={**os.environ, "CC": "absent-clang"}))
    assert "clang-22" in named
    assert named == packages((ROOT / "docs/installing.md").read_text())
    assert set(named) <= set((ROOT / "Makefile").read_text().split())
