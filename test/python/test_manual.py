"""Runs the code on each page of the manual. docs/internals/manual.md says how a block is marked."""

import ast
import doctest
import re
import subprocess
import sys
import types
from pathlib import Path
from subprocess import CalledProcessError
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt
from repository import PROGRAMS, ROOT

MARK = re.compile(r"<!-- test: (\S+) ?([^\n]*?)(?: -->|\n(.*)-->)\s*", re.DOTALL)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
# Both launchers stay on the loopback device, and take more ranks than there are cores.
LAUNCHERS = {
    "GLOO_SOCKET_IFNAME": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMP_NUM_THREADS": "1",
    "PET_LOCAL_ADDR": "127.0.0.1",
    "PET_STANDALONE": "1",
}


class Block(NamedTuple):
    line: int
    language: str
    text: str
    mark: str
    argument: str


def blocks_of(text, start=0, mark=("", "")):
    for token in MarkdownIt().parse(text):
        if token.type == "fence":
            yield Block(start + token.map[0] + 1, token.info, token.content, *mark)
            mark = "", ""
        elif token.type == "html_block" and "test:" in token.content:
            *mark, hidden = MARK.fullmatch(token.content).groups()
            if hidden:
                yield from blocks_of(hidden, start + token.map[0] + 1, mark)
                mark = "", ""
        else:
            assert not mark[0], f"no block follows the comment 'test: {mark[0]}'"


def execute(block, names):
    if block.language == "sh":
        shell = ["bash", "-e", "-o", "pipefail", "-c", block.text]
        subprocess.run(shell, check=True, stdin=subprocess.DEVNULL, timeout=600)
    else:
        # A kernel needs its source in a file.
        source = Path(f"line_{block.line}.py").absolute()
        source.write_text(block.text, encoding="utf-8")
        exec(compile(block.text, source, "exec"), names)


def run(text, names, capfd):
    printed = ""
    for block in blocks_of(text):
        match block.mark:
            case "skip":
                assert block.argument, f"line {block.line}: say why the block is skipped"
                if block.language == "python":
                    ast.parse("\n" * block.line + block.text)
            case "file":
                with open(block.argument, "a", encoding="utf-8") as file:
                    file.write(block.text)
            case "output":
                if not doctest.OutputChecker().check_output(block.text, printed + "\n", LOOSELY):
                    pytest.fail(f"line {block.line}: the output was\n{printed}")
            case "raises":
                is_shell = block.language == "sh"
                with pytest.raises(CalledProcessError if is_shell else Exception) as caught:
                    execute(block, names)
                printed = "".join(capfd.readouterr())
                if not is_shell:
                    # The block itself may be what imports the error's name.
                    if not isinstance(caught.value, eval(block.argument, names)):
                        raise caught.value
                    printed += str(caught.value)
            case "" | "hidden":
                if block.language in ("python", "sh"):
                    execute(block, names)
                    printed = "".join(capfd.readouterr())
            case _:
                pytest.fail(f"line {block.line}: no such mark as {block.mark!r}")


@pytest.fixture
def names(tmp_path, monkeypatch):
    """Enters a folder that looks like the checkout, and gives the globals of a new program."""
    for entry in [*ROOT.glob("[a-zR]*"), ROOT / ".venv"]:
        (tmp_path / entry.name).symlink_to(entry)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", f"{PROGRAMS}:{Path(sys.executable).parent}", prepend=":")
    for name, value in LAUNCHERS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(sys.modules, "page", types.ModuleType("page"))
    return vars(sys.modules["page"])


PAGES = {
    str(path.relative_to(ROOT)): text
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if re.search("```(python|sh)", text := path.read_text(encoding="utf-8"))
}


@pytest.mark.parametrize("page", PAGES)
def test_page(page, names, capfd):
    run(PAGES[page], names, capfd)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```python\nassert 1 == 2, 'ran'\n```", "ran"),
        ("<!-- test: hidden\n```sh\nfalse | cat\n```\n-->", "non-zero exit status"),
        ("```sh\necho 12\n```\n<!-- test: output -->\n```text\n13\n```", "the output was"),
        ("<!-- test: raises KeyError -->\n```python\npass\n```", "DID NOT RAISE"),
        ("<!-- test: raises KeyError -->\n```python\n1 / 0\n```", "division by zero"),
        ("<!-- test: skip a fragment -->\n```python\nfor x\n```", "invalid syntax"),
        ("<!-- test: skipp -->\n```sh\ntrue\n```", "no such mark"),
        ("<!-- test: output -->\n\nText.", "no block follows"),
    ],
    ids=lambda value: value if "`" not in value and "<" not in value else "",
)
def test_a_wrong_page_fails(text, complaint, names, capfd):
    with pytest.raises(BaseException, match=complaint):
        run(text, names, capfd)
