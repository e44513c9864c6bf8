"""Lists of tensors, whose length is known only at run time."""

from __future__ import annotations

from ..._errors import CompileError
from . import accesses, views
from .casts import as_index
from .ir import Builder, RunTime
from .views import View


class TensorList(RunTime):
    """`span` covers all the tensors, and each row of `table` has one's offset and length in it."""

    __slots__ = ("span", "table")
    advice = "\nts[i] is one of its tensors"

    def __init__(self, span: View, table: View) -> None:
        self.span = span
        self.table = table

    def __repr__(self) -> str:
        return f"a list of {self.span.dtype} tensors"


def subscript(b: Builder, tensors: TensorList, index: object) -> View:
    """A row outside the table reads as zeros, which describe an empty view."""
    if isinstance(index, tuple | slice):
        raise CompileError(
            f"{tensors!r} takes one integer index\nwrite ts[i][lo:hi] for a part of a tensor"
        )
    index = as_index(b, index, "the index of a list of tensors")
    if isinstance(index, int) and index < 0:
        raise CompileError(
            f"the index of a list of tensors cannot be negative, but got {index}\n"
            f"count from the end with len(ts) - {-index}"
        )
    row = views.subscript(b, tensors.table, index)
    offset, length = (accesses.load(b, views.subscript(b, row, column)) for column in (0, 1))
    return views.subscript(b, tensors.span, slice(offset, views.index_op(b, "+", offset, length)))
