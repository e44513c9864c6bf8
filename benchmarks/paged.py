"""Decoding with long contexts in a paged cache, against a copy that moves as many bytes."""

from collections.abc import Iterator
from typing import Any

import torch
from harness.machine import Machine, find_gpu
from harness.measure import Result
from harness.race import Peer, Race

import heddle as hd

HEADS, KEY_HEADS, SIZE = 32, 8, 128
# The cache's type, sequences, the length of each, and the page size.
CASES = [
    ("bfloat16", 1, 131072, 64),
    ("bfloat16", 16, 16384, 64),
    ("bfloat16", 16, 16384, 16),
    ("float8_e4m3fn", 16, 16384, 64),
    ("uint4", 16, 16384, 64),
    ("uint2", 16, 16384, 64),
]


def make_inputs(machine: Machine, kind: str, sequences: int, length: int, page: int) -> tuple:
    """The arguments of `paged_attention`, and a tensor that is as large as the keys."""
    pages, q = sequences * hd.cdiv(length, page), machine.normal(sequences, HEADS, SIZE)
    table = torch.randperm(pages, dtype=torch.int32, device=q.device).view(sequences, -1)
    lengths = table.new_full((sequences,), length)
    starts = torch.arange(sequences + 1, dtype=torch.int32, device=q.device) * length
    shape, device = (pages, KEY_HEADS, page, SIZE), hd.asarray(q).device
    cache = [hd.ops.empty_pages(shape, kind, device) for _ in "kv"]
    new = [machine.normal(sequences * length, KEY_HEADS, SIZE) for _ in "kv"]
    hd.ops.append_pages(*new, *cache, table, lengths, starts)
    return q, *cache, table, lengths, machine.normal(cache[0].nbytes // 2)


def exact(q: torch.Tensor, keys: Any, values: Any, table: Any, lengths: Any, _: Any) -> Any:
    dense = [x.dequantize() if isinstance(x, hd.Quantized) else x for x in (keys, values)]
    hd.synchronize()
    results = []
    for query, pages, length in zip(q.float(), table, lengths, strict=True):
        k, v = (torch.from_dlpack(x)[pages].transpose(0, 1).flatten(1, 2).float() for x in dense)
        scores = query.view(KEY_HEADS, -1, SIZE) @ k[:, :length].mT * SIZE**-0.5
        results.append((scores.softmax(-1) @ v[:, :length]).flatten(0, 1))
    return torch.stack(results)


def race(machine: Machine, kind: str, sequences: int, length: int, page: int) -> list[Result]:
    sizes = machine.sizes(sequences, length)
    head = hd.ops.empty_pages((1, 1, 1, SIZE), kind).nbytes
    return Race(
        f"Paged decoding {sequences}x{length} in {kind}, pages of {page}",
        lambda: make_inputs(machine, kind, *sizes, page),
        lambda *inputs: hd.ops.paged_attention(*inputs[:-1]),
        # It reads and writes as much as attention reads of keys and values.
        [Peer("device copy", lambda *inputs: inputs[-1].clone(), 0.85, is_checked=False)],
        exact,
        flops=0,
        size=2 * sizes[0] * sizes[1] * KEY_HEADS * head,
    ).run(machine)


def run(is_dry: bool) -> Iterator[Result]:
    for case in CASES[-1:] if is_dry else CASES:
        yield from race(find_gpu(is_dry), *case)
