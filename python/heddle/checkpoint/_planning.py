"""Decides which rank writes which boxes into which files."""

from __future__ import annotations

import hashlib
import math
import warnings
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch.distributed.checkpoint.default_planner import DefaultSavePlanner
from torch.distributed.checkpoint.metadata import (
    ChunkStorageMetadata,
    MetadataIndex,
    TensorProperties,
)
from torch.distributed.checkpoint.planner import SavePlan, TensorWriteData, WriteItem, WriteItemType

from .._errors import FileError
from ._mappings import Mappings
from ._ranks import Ranks
from ._tensors import Box, Form, Held, Shape

#: The most data in a file, and so the host memory that streaming a tensor takes.
FILE_BYTES = 64 << 20
_ALIGNMENT = 64


class File(NamedTuple):
    """A box for each of some tensors."""

    boxes: dict[str, Box]
    is_mapped: bool


def padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def warn_of_differences(names: list[str]) -> None:
    if names:
        others = f", and so do {len(names) - 1} more" if len(names) > 1 else ""
        warnings.warn(
            f"'{names[0]}' differs among the ranks{others}, but the checkpoint keeps one rank's; "
            "hd.checkpoint.PerRank keeps each",
            stacklevel=2,
        )


def _sample(view: torch.Tensor) -> int:
    """A checksum of a few elements, which tells most false copies from true ones."""
    few = view[tuple(slice(None, None, max(n // 4, 1)) for n in view.shape)]
    dense = torch.empty(few.numel(), dtype=few.dtype, device="cpu")
    dense.view(few.shape).copy_(few)
    return zlib.crc32(dense.view(torch.uint8).numpy().data)


def _write_item(name: str, form: Form, offsets: Shape, sizes: Shape) -> WriteItem:
    chunk = ChunkStorageMetadata(torch.Size(offsets), torch.Size(sizes))
    whole = torch.Size(form.carried(form.shape))
    data = TensorWriteData(chunk, TensorProperties(form.carrier), whole)
    return WriteItem(MetadataIndex(name, offsets), WriteItemType.SHARD, tensor_data=data)


def _divide(offers: list[dict[str, Any]]) -> list[SavePlan]:
    """Leaves each box to one of the ranks that hold it, and checks that the boxes tile."""
    forms: dict[str, tuple[int, Form]] = {}
    samples: dict[tuple[str, Shape], int] = {}
    differing: dict[str, None] = {}
    plans = []
    for rank, tensors in enumerate(offers):
        items = []
        for name, ((dtype, shape, packed), boxes) in tensors.items():
            form = Form(dtype, tuple(shape), packed)
            first, expected = forms.setdefault(name, (rank, form))
            if form != expected:
                raise FileError(
                    f"'{name}' is {expected} on rank {first}, but {form} on rank {rank}; make it "
                    "an hd.Sharded, or wrap it in hd.checkpoint.PerRank"
                )
            for offsets, sizes, sample in boxes:
                items.append(_write_item(name, form, offsets, sizes))
                if samples.setdefault((name, tuple(offsets)), sample) != sample:
                    differing[name] = None
        plans.append(SavePlan(items))
    planner = DefaultSavePlanner(flatten_state_dict=False, flatten_sharded_tensors=False)
    try:
        plans, metadata = planner.create_global_plan(plans)
    except ValueError as error:
        raise FileError(f"the ranks' parts do not make whole tensors: {error}") from None
    for name, (_, form) in forms.items():
        chunks = getattr(metadata.state_dict_metadata.get(name), "chunks", [])
        if sum(math.prod(chunk.sizes) for chunk in chunks) != math.prod(form.carried(form.shape)):
            raise FileError(f"the ranks that save do not hold all of '{name}'")
    warn_of_differences(list(differing))
    return plans


def _pack(boxes: Iterable[tuple[str, Box]], is_mapped: bool) -> list[File]:
    """PyTorch's reader wants a tensor at most once in a file."""
    files: list[File] = []
    sizes: list[int] = []
    after: dict[str, int] = {}
    first_open = 0
    for name, box in boxes:
        size, index = padded(box.view.nbytes), max(first_open, after.get(name, 0))
        while index < len(files) and sizes[index] + size > FILE_BYTES:
            first_open += index == first_open
            index += 1
        if index == len(files):
            files.append(File({}, is_mapped))
            sizes.append(0)
        files[index].boxes[name] = box
        sizes[index] += size
        after[name] = index + 1
    return files


class Planner:
    """Keeps the division of work for as long as no rank's tensors change their forms."""

    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self._digests: list[str] = []
        self._share: set[tuple[str, Shape]] = set()

    def plan(self, tensors: dict[str, Held], mappings: Mappings) -> list[File]:
        """The files of this rank. All ranks call it together."""
        ranks = self._ranks
        boxes = {
            name: [piece for box in held.boxes for piece in box.cut(FILE_BYTES)]
            for name, held in tensors.items()
        }
        layout = [
            (name, held.form, [(box.offsets, tuple(box.view.shape)) for box in boxes[name]])
            for name, held in tensors.items()
        ]
        with ranks.together("compare the tensors") as digests:
            digests.offer = hashlib.sha256(ascii(layout).encode()).hexdigest()
        if digests.offers != self._digests:

            def describe(box: Box) -> tuple[Shape, Shape, int]:
                sample = _sample(box.view) if ranks.size > 1 else 0
                mappings.release(box.view)
                return box.offsets, tuple(box.view.shape), sample

            with ranks.together("divide the work") as held:
                held.offer = {
                    n: (x.form, list(map(describe, boxes[n]))) for n, x in tensors.items()
                }
            items = _divide(held.offers)[ranks.rank].items
            self._share = {(item.index.fqn, tuple(item.index.offset or ())) for item in items}
            self._digests = digests.offers
        share = [(n, box) for n in boxes for box in boxes[n] if (n, box.offsets) in self._share]
        return [
            *_pack((each for each in share if each[1].view in mappings), is_mapped=True),
            *_pack((each for each in share if each[1].view not in mappings), is_mapped=False),
        ]
