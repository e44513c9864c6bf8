"""Heddle as its users get it: installed in a new environment, outside the checkout."""

import os
import sys
import venv
from pathlib import Path

import pytest
from installed import ROOT, Installed, run


def pytest_addoption(parser):
    parser.addoption(
        "--rebuild",
        action="store_true",
        help="installs the last commit by its git URL, not the wheel in dist/, and builds the "
        "runtime alone",
    )
    parser.addoption("--all-orders", action="store_true", help="tries all 24 orders of imports")
    parser.addoption("--environment", type=Path, help="tests the Heddle in this environment")


@pytest.fixture(scope="session")
def wheel():
    wheels = list((ROOT / "dist").glob("*.whl"))
    assert wheels, "run `make wheel`"
    return max(wheels, key=os.path.getmtime)


@pytest.fixture(scope="session")
def environment(request, tmp_path_factory):
    if request.config.option.environment:
        return request.config.option.environment.resolve()
    folder = tmp_path_factory.mktemp("package") / "an environment é"
    venv.create(folder, symlinks=True)
    rebuilds = request.config.option.rebuild
    source = f"git+{ROOT.as_uri()}" if rebuilds else request.getfixturevalue("wheel")
    # pip clones and builds there.
    temporary = folder.with_name("a build é")
    temporary.mkdir()
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", source, env={**os.environ, "TMPDIR": str(temporary)})
    return folder


@pytest.fixture
def installed(environment, tmp_path):
    folder = tmp_path / "a folder é"
    folder.mkdir()
    return Installed(environment, folder)
