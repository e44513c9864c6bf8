"""The disk cache, as separate processes see it."""

import pytest
from launch_support import finish, start_python

MAIN = """\
import os, numpy as np, heddle as hd
from helpers import shift

SCALE = int(os.environ.get("SCALE", 2))

@hd.kernel
def run(out):
    out[0].store(shift(out[0].load() * SCALE))

out = np.array([10])
run[1](out)
print(out[0])
"""


class Project:
    def __init__(self, root):
        self.root = root / "mes données"
        self.root.mkdir()
        self.cache = self.root / "cache"
        (self.root / "main.py").write_text(MAIN, newline="\r\n")
        self.write_helper(1)

    def write_helper(self, amount):
        (self.root / "helpers.py").write_text(f"def shift(x):\n    return x + {amount}\n")

    def start(self, **environment):
        environment = {"HEDDLE_CACHE_DIR": self.cache, "HEDDLE_LOG": "compile"} | environment
        return start_python(self.root / "main.py", **environment)

    def run(self, **environment):
        """The result, and whether it took a compile."""
        out, err = finish(self.start(**environment))
        return int(out), "heddle: compiling" in err


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_a_second_process_compiles_only_what_has_changed(project):
    assert project.run() == (21, True)
    assert project.run() == (21, False)
    assert project.run(SCALE=3) == (31, True)
    project.write_helper(5)
    assert project.run() == (25, True)
    assert project.run(HEDDLE_TARGET="sim:sm_90") == (25, True)
    assert project.run(HEDDLE_TARGET="sim:sm_90") == (25, False)


def test_an_entry_cut_in_half_is_replaced(project):
    project.run()
    (entry,) = project.cache.iterdir()
    entry.write_bytes(entry.read_bytes()[: entry.stat().st_size // 2])
    assert project.run() == (21, True)
    assert project.run() == (21, False)


def test_a_read_only_cache(project):
    project.run()
    project.cache.chmod(0o500)
    assert project.run() == (21, False)
    assert project.run(SCALE=3) == (31, True)
    project.cache.chmod(0o700)


def test_a_cache_that_not_even_root_can_write(project):
    project.cache.write_text("a file")
    out, err = finish(project.start())
    assert out == "21\n"
    assert "run is not cached: cannot write to" in err
    assert project.cache.read_text() == "a file"


def test_eight_processes_at_once(project):
    processes = [project.start() for _ in range(8)]
    assert [finish(process)[0] for process in processes] == ["21\n"] * 8
    assert len(list(project.cache.iterdir())) == 1
    assert project.run() == (21, False)


def test_the_default_place(project):
    out, err = finish(
        project.start(HEDDLE_CACHE_DIR="", HEDDLE_LOG="", XDG_CACHE_HOME=project.root)
    )
    assert (out, err) == ("21\n", "")
    assert len(list((project.root / "heddle").iterdir())) == 1
