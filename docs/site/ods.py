"""The pages of the dialects and the passes, which mlir-tblgen writes from their definitions."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).absolute().parents[2]
LLVM = Path("/usr/lib/llvm-22")

STORED = "This dialect is part of a [stored format](../formats.md), which later releases will read."
INTERNAL = (
    "This dialect is internal, and may change in any release. "
    "Only tile IR and graph IR are [stored formats](../formats.md)."
)
PROMISES = {
    "tile": STORED,
    "graph": STORED,
    "coll": "The ops that [the graph format](../kernel-opt.md#the-graph-format) lists are stored "
    "with it. The others are internal, and may change in any release.",
}
PASSES = """\
# Passes

Single passes, and the IR between them, are internal and may change in any release. Only tile IR and
graph IR are [stored formats](formats.md). [`kernel-opt`](kernel-opt.md#running-passes) runs a pass
by its flag, and [`Pipelines.cpp`](../lib/Driver/Pipelines.cpp) has their order.
"""


def generate(source: Path, *flags: str) -> str:
    command = [LLVM / "bin/mlir-tblgen", source, f"-I{LLVM}/include", f"-I{ROOT}/dialects", *flags]
    text = subprocess.check_output(command, encoding="utf-8")
    text = re.sub(r"docs/(\S+\.md)", r"[\1](/\1)", text)
    text = re.sub(
        r"(?m)^#### ((?:Attributes|Operands|Results|Parameters|Cases):)$", r"**\1**", text
    )
    text = text.replace("<table>", '<table class="docutils">')
    return re.sub(r" \(::heddle::\S+Op\)", "", text)


def dialect_pages() -> Iterator[tuple[str, str]]:
    for source in sorted(ROOT.glob("dialects/*/*Ops.td")):
        name = source.parent.name.lower()
        text = generate(source, "-gen-dialect-doc", f"-dialect={name}")
        text = text.replace(f"'{name}' Dialect", f"`{name}`")
        yield f"dialects/{name}.md", text.replace("[TOC]", f"**{PROMISES.get(name, INTERNAL)}**")


def passes_page() -> str:
    sections = [PASSES]
    for source in sorted(ROOT.glob("include/**/Passes.td"), reverse=True):
        title = re.search(r"Passes\.td - (.*?) -*===//", source.read_text(encoding="utf-8"))[1]
        sections += f"## {title}", generate(source, "-gen-pass-doc")
    return "\n".join(sections)
