"""Sphinx's settings. build.py gives it the sources."""

import re

from pygments.lexers import TextLexer
from sphinx.ext.napoleon import GoogleDocstring

import heddle

project = html_title = "Heddle"
release = heddle.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]

html_theme = "furo"
html_copy_source = html_show_copyright = False
highlight_language = "text"
myst_heading_anchors = 4
smartquotes = False
# Pygments does not know all of TableGen, and then shows the rest plainly.
suppress_warnings = ["misc.highlighting_failure"]

autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "signature"
maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"


def convert_docstring(app, kind, name, value, options, lines):
    """Docstrings have Google's sections, and mark code as Markdown does. Autodoc reads reST."""
    parts = []
    # As an extension, Napoleon would take a property's words before a colon for its type.
    for part in str(GoogleDocstring(lines)).split("\n\n"):
        if not part.startswith("    "):
            part = re.sub(r"`([^`]+)`", r"\\ ``\1``\\ ", part)
        elif not parts[-1].startswith("    "):
            parts.append("::")
        parts.append(part)
    lines[:] = "\n\n".join(parts).split("\n")


def drop_navigation(app, name, template, context, doctree):
    """The theme works it out anew for each page, which the listings of sources can do without."""
    if "orphan" in (context.get("meta") or {}):
        del context["toctree"]


def setup(app):
    app.add_lexer("mlir", TextLexer)  # Pygments has none for it.
    app.connect("autodoc-process-docstring", convert_docstring)
    app.connect("html-page-context", drop_navigation, priority=400)
