"""Attention in a window and within documents, against PyTorch's compiled FlexAttention."""

import functools
from collections.abc import Iterator

import torch
from attention import race_attention
from harness.machine import Contender, Machine, find_gpu
from harness.measure import Result
from harness.race import Peer
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import heddle as hd

# Batch, heads, keys and head size.
SHAPE = (2, 16, 8192, 128)
WINDOW = 1024
# The positions at which documents start, as shares of the sequence. None is at the edge of a block.
STARTS = (0.07, 0.3, 0.34, 0.51, 0.57, 0.9)


def window(batch, head, query, key):
    return (key <= query) & (query - key < WINDOW)


def same_document(batch, head, query, key, documents):
    return (key <= query) & (documents.gather(query) == documents.gather(key))


class Masks:
    """One mask in each side's form. Both prepare theirs once, outside the timed calls."""

    def __init__(self, machine: Machine, name: str, keys: int) -> None:
        self._machine, self._name, self._keys = machine, name, keys

    @functools.cached_property
    def documents(self) -> torch.Tensor:
        shares = torch.arange(self._keys) / self._keys
        return torch.bucketize(shares, torch.tensor(STARTS)).int().to(self._machine.device)

    def for_torch(self):
        if self._name == "window":
            return window
        documents = self.documents
        return lambda b, h, query, key: (key <= query) & (documents[query] == documents[key])

    @functools.cached_property
    def ours(self) -> Contender:
        like = self._machine.normal(1, 1, self._keys, 1)
        given = (window, []) if self._name == "window" else (same_document, [self.documents])
        mask = hd.ops.block_mask(given[0], like, like, given[1])
        return functools.partial(hd.ops.flex_attention, mask=mask)

    @functools.cached_property
    def theirs(self) -> Contender:
        keys, device = self._keys, self._machine.device
        mask = create_block_mask(self.for_torch(), None, None, keys, keys, device)
        compiled = torch.compile(flex_attention, dynamic=False)
        # A timer runs one backward pass many times, so that must not reuse the saved tensors.
        torch._functorch.config.donated_buffer = False
        return functools.partial(flex_attention if device == "cpu" else compiled, block_mask=mask)

    def dense(self) -> torch.Tensor:
        index = torch.arange(self._keys, device=self._machine.device)
        return self.for_torch()(0, 0, index[:, None], index)

    def attend(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        scores = q @ k.mT * q.shape[-1] ** -0.5
        return scores.masked_fill(~self.dense(), -torch.inf).softmax(-1) @ v


def race(machine: Machine, name: str, is_backward: bool) -> list[Result]:
    masks = Masks(machine, name, *machine.sizes(SHAPE[2]))
    ours, theirs = (lambda *qkv: masks.ours(*qkv)), (lambda *qkv: masks.theirs(*qkv))
    # On the CPU, FlexAttention has no backward pass.
    peers = [Peer("FlexAttention", masks.attend if is_backward and machine.is_dry else theirs, 1.2)]
    density = 1 if machine.lack else float(masks.dense().double().mean())
    return race_attention(
        machine, SHAPE, f", {name}", is_backward, ours, peers, masks.attend, density
    )


def run(is_dry: bool) -> Iterator[Result]:
    for name in ("window", "documents"):
        for is_backward in (False, True):
            yield from race(find_gpu(is_dry), name, is_backward)
