"""Opens the files that Heddle writes."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ._errors import FileError, unreadable
from ._graph.bundle import MAGIC, Bundle
from .quantization import _files


def _is_bundle(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    except OSError as error:
        raise unreadable(path, error) from None


def load(path: str | os.PathLike[str], device: object = "cpu") -> Any:
    """Returns a saved graph as a function, or saved weights as an `hd.Quantized`.

    Weights are put on `device`, and packed for the target there. A graph runs where its arguments
    are. Its file holds machine code, so load only one that you would run as a program.

    A file that is damaged, foreign or too new raises `hd.FileError`.
    """
    if not _is_bundle(Path(path)):
        return _files.read(Path(path)).to(device)
    bundle = Bundle(path)
    if not bundle.notes:
        return bundle
    from ._graph.saved import restore

    try:
        return restore(bundle)
    except FileError as error:
        raise FileError(f"{path}: {error}") from None
