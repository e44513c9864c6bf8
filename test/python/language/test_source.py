"""Finding the source of kernels and helpers."""

import ast
import linecache
import subprocess
import sys

import numpy as np
import pytest

import heddle as hd

PROGRAM = """\
import heddle as hd

def helper():
    return 1

@hd.kernel
def größe(out):
    ç = "é"; out.store(helper() + len(ç))
"""


def load(path):
    namespace = {}
    exec(compile(path.read_bytes(), str(path), "exec"), namespace)
    return namespace


def run(namespace):
    out = np.zeros((), np.int64)
    namespace["größe"][1](out)
    return out.item()


@pytest.mark.parametrize(
    "data",
    [
        PROGRAM.replace("\n", "\r\n").encode(),
        PROGRAM.replace("    ", "\t").rstrip().encode("utf-8-sig"),
        ("# coding: latin-1\n\f\n" + PROGRAM).encode("latin-1"),
    ],
    ids=["crlf", "bom-and-tabs", "latin-1"],
)
def test_files_as_editors_save_them(target, tmp_path, data):
    path = tmp_path / 'mes "noyaux" à moi.py'
    path.write_bytes(data)
    assert run(load(path)) == 2


def test_carets_count_characters(tmp_path):
    path = tmp_path / "kernel.py"
    path.write_text(PROGRAM.replace("len(ç)", "çç"), encoding="utf-8")
    with pytest.raises(hd.CompileError) as caught:
        run(load(path))
    assert str(caught.value).splitlines() == [
        f"{path}:8: çç is not defined",
        '    ç = "é"; out.store(helper() + çç)',
        "                                  ^^",
    ]


def test_an_edited_helper_takes_effect_once_it_is_reloaded(tmp_path):
    path = tmp_path / "kernel.py"
    path.write_text(PROGRAM, encoding="utf-8")
    namespace = load(path)
    assert run(namespace) == 2
    path.write_text(PROGRAM.replace("return 1", "return 50"), encoding="utf-8")
    assert run(namespace) == 2
    namespace["helper"] = load(path)["helper"]
    assert run(namespace) == 51


@pytest.mark.parametrize("edit", ["return 7", "return", "return 1 +", "return (1)\n    pass"])
def test_text_that_is_not_what_python_loaded_is_refused(tmp_path, edit):
    path = tmp_path / "kernel.py"
    path.write_text(PROGRAM, encoding="utf-8")
    namespace = load(path)
    path.write_text(PROGRAM.replace("return 1", edit), encoding="utf-8")
    with pytest.raises(hd.CompileError, match="has changed since Python loaded it"):
        run(namespace)


def test_a_function_that_has_only_moved_still_compiles(tmp_path):
    path = tmp_path / "kernel.py"
    path.write_text(PROGRAM, encoding="utf-8")
    namespace = load(path)
    path.write_text("def helper():\n    return 9\n" + PROGRAM, encoding="utf-8")
    assert run(namespace) == 2


def test_a_notebook_cell(monkeypatch):
    # A notebook keeps a cell's text in linecache, and compiles its statements one at a time.
    text, name = PROGRAM.replace("helper() +", "hd.cdiv(helper(), 1) +"), "<cell-1>"
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
    namespace = {}
    for statement in ast.parse(text).body:
        exec(compile(ast.Module([statement], []), name, "exec"), namespace)
    assert run(namespace) == 2


def test_a_program_on_the_command_line():
    program = PROGRAM + "out = hd.empty((), hd.int64); größe[1](out); print(out.numpy())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2\n"


def test_asserts_that_pytest_has_rewritten():
    @hd.kernel
    def bounded(n):
        assert -1 < n < 2**4, f"got {n}"

    bounded[1](15)
    with pytest.raises(hd.KernelError, match="got 16"):
        bounded[1](16)


def test_a_function_without_source():
    namespace = {}
    exec(compile(PROGRAM, "<nowhere>", "exec"), namespace)
    with pytest.raises(hd.CompileError, match="cannot read the source of größe"):
        run(namespace)


def test_operations_carry_the_line_of_their_helper(tmp_path):
    path = tmp_path / "kernel.py"
    path.write_text(PROGRAM.replace("return 1", "assert hd.block_id(0) < 0\n    return 1"), "utf-8")
    with pytest.raises(hd.KernelError, match=r"kernel\.py:4: "):
        run(load(path))
