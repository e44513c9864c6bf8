"""Builds the site: gathers written and generated pages in build/manual, and runs Sphinx on them."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import api
import ods
from sphinx.cmd.build import main

ROOT = Path(__file__).absolute().parents[2]
DOCS, SOURCES, SITE = ROOT / "docs", ROOT / "build/manual", ROOT / "build/site"

# A fenced block or a span of code, which stays as it is, or the path of a relative link.
LINK = re.compile(r"(?s:```.*?```)|`[^`\n]*`|\]\((?P<path>[^/:#)\s][^:#)\s]*)(?=[#)])")
LANGUAGES = {".c": "c", ".cpp": "cpp", ".h": "cpp", ".py": "python", ".td": "tablegen"}


def name_on_site(path: Path) -> str:
    if path == ROOT / "README.md":
        return "overview.md"
    if path.is_relative_to(DOCS) and path.suffix == ".md":
        return str(path.relative_to(DOCS))
    return f"source/{path.relative_to(ROOT)}.md"


def listing(path: Path, title: str) -> str:
    text = path.read_text(encoding="utf-8")
    return f"# `{title}`\n\n````{LANGUAGES.get(path.suffix, 'text')}\n{text}````\n"


def relink(text: str, path: Path, pages: dict[str, str]) -> str:
    """Points the links of the page at `path` into the site. A source file gets a page there."""

    def replace(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        target = Path(os.path.normpath(path.parent / match["path"]))
        name = name_on_site(target)
        if name.startswith("source/") and target.is_file():
            page = listing(target, str(target.relative_to(ROOT)))
            pages.setdefault(name, f"---\norphan: true\nnosearch: true\n---\n{page}")
        return f"](/{name}"

    return LINK.sub(replace, text)


def toctree(names: Iterable[str], option: str) -> str:
    return "\n```{toctree}\n" + option + "\n\n" + "\n".join(names) + "\n```\n"


def navigation(index: str, generated: dict[str, list[str]]) -> str:
    """Each section of the index is one of the navigation, with the pages that it links."""
    text = ""
    for section in index.split("\n## ")[1:]:
        title = section.partition("\n")[0]
        names = re.findall(r"\]\(/([^#)]+)\)", section) + generated.get(title, [])
        text += toctree(names, f":hidden:\n:caption: {title}")
    return text


def gather() -> dict[str, str]:
    headers = {
        name_on_site(path): listing(path, f"heddle-c/{path.name}")
        for folder in ("runtime/include", "include")
        for path in sorted((ROOT / folder).glob("heddle-c/*.h"))
    }
    groups = {
        "api.md": ("Python API", dict(api.pages())),
        "headers.md": ("C API", headers),
        "dialects.md": ("Dialects", dict(ods.dialect_pages())),
    }
    pages = {}
    for name, (title, members) in groups.items():
        pages |= {name: f"# {title}\n" + toctree(members, ":maxdepth: 1"), **members}
    pages["passes.md"] = relink(ods.passes_page(), DOCS / "passes.md", pages)
    for path in [ROOT / "README.md", *DOCS.rglob("*.md")]:
        pages[name_on_site(path)] = relink(path.read_text(encoding="utf-8"), path, pages)
    generated = {"Reference": ["api.md", "headers.md"], "Internals": ["dialects.md", "passes.md"]}
    pages["overview.md"] = pages["overview.md"].replace("# Heddle", "# Overview", 1)
    pages["index.md"] += navigation(pages["index.md"], generated)
    return pages


if __name__ == "__main__":
    for folder in SOURCES, SITE:
        shutil.rmtree(folder, ignore_errors=True)
    for name, text in gather().items():
        (SOURCES / name).parent.mkdir(parents=True, exist_ok=True)
        (SOURCES / name).write_text(text, encoding="utf-8")
    flags = "--fail-on-warning", "--quiet", f"--doctree-dir={SOURCES}/.doctrees"
    sys.exit(main([*flags, f"--conf-dir={DOCS}/site", str(SOURCES), str(SITE)]))
