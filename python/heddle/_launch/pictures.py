"""The layouts of a compiled kernel, which draw themselves in a notebook."""

from __future__ import annotations

import json
import linecache
import os
from dataclasses import dataclass

from .. import _native


@dataclass(frozen=True, repr=False)
class Layout:
    """Where the elements of a tile live.

    Attributes:
        file: The file of the line that uses the layout.
        line: That line's number.
        source: That line's text.
        tile: The tile's shape and type, such as "128x64 float16".
        shared: Whether the tile is in shared memory, rather than in registers.
        text: The compiler's own form, which `kernel-opt --emit=svg` reads.
        target: The target whose banks the picture shows.
    """

    file: str
    line: int
    source: str
    tile: str
    shared: bool
    text: str
    target: str

    def svg(self) -> str:
        """Returns the picture."""
        caption = f"{os.path.basename(self.file)}:{self.line}: {self.source}"
        text = f"// {' '.join(caption.split())}\n{self.text}"
        return _native.compile(text.encode(errors="replace"), self.target, "svg").decode()

    def _repr_svg_(self) -> str:
        return self.svg()

    def __repr__(self) -> str:
        where = "shared memory" if self.shared else "registers"
        return f"<{self.tile} in {where} at {self.file}:{self.line}>"


class Layouts(tuple[Layout, ...]):
    """A kernel's layouts in the order of their lines. A notebook shows them all."""

    def _repr_html_(self) -> str:
        return "".join(f"<div>{layout.svg()}</div>" for layout in self)


def read_layouts(listing: str, target: str) -> Layouts:
    """Reads the compiler's stage "layouts"."""
    entries = json.loads(listing)
    for entry in entries:
        # A notebook's cells are not files, so the compiler cannot read them.
        known = linecache.getline(entry["file"], entry["line"]).strip()
        entry["source"] = known or entry["source"]
    return Layouts(Layout(**entry, target=target) for entry in entries)
