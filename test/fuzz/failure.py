"""What went wrong with a case, in a form that a smaller case can be compared with."""

from __future__ import annotations

import re
import traceback
from typing import NamedTuple

import heddle as hd

from .sandbox import CrashError


class Failure(NamedTuple):
    """`kind` is what shrinking must preserve, so it holds no sizes or names."""

    kind: str
    message: str

    @staticmethod
    def of(error: Exception) -> Failure:
        """An error that Heddle did not mean to raise comes with its traceback."""
        name = "crash" if isinstance(error, CrashError) else type(error).__name__
        is_meant = isinstance(error, hd.Error | CrashError)
        message = f"{name}: {error}" if is_meant else "".join(traceback.format_exception(error))
        return Failure(f"{name}: {_kind_of(str(error))}", message)


def _kind_of(message: str) -> str:
    """The first line, less its source position and whatever has a digit in it."""
    headline = re.sub(r"^\S+:\d+: ", "", message.strip().partition("\n")[0])
    return re.sub(r"\S*\d\S*", "N", headline)[:100]
