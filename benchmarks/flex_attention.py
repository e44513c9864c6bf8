"""Attention in a window and within documents, against PyTorch's compiled FlexAttention."""

import functools
from collections.abc import Iterator

import torch
from attention import backward_of
from machine import Contender, Machine, find_gpu
from measure import Result
from race import Peer, Race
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

    def exact(self, *inputs: torch.Tensor) -> torch.Tensor | tuple[torch.Tensor, ...]:
        """The result, or with a fourth input the gradients. It goes head by head."""
        heads = zip(*(x.float().flatten(0, 1) for x in inputs), strict=True)
        if len(inputs) == 3:
            return torch.stack([self.attend(*head) for head in heads]).view(inputs[0].shape)
        parts = zip(*(backward_of(self.attend)(*head) for head in heads), strict=True)
        return tuple(torch.stack(each).view(inputs[0].shape) for each in parts)


def race(machine: Machine, name: str, is_backward: bool) -> list[Result]:
    batch, heads, keys, size = shape = machine.sizes(*SHAPE[:3]) + SHAPE[3:]
    masks = Masks(machine, name, keys)
    ours, theirs = (lambda *qkv: masks.ours(*qkv)), (lambda *qkv: masks.theirs(*qkv))
    if is_backward:
        # On the CPU, FlexAttention has no backward pass.
        ours, theirs = backward_of(ours), backward_of(masks.attend if machine.is_dry else theirs)
    seen = 0 if machine.lack else int(masks.dense().sum())
    return Race(
        f"Attention {'backward' if is_backward else 'forward'} {'x'.join(map(str, SHAPE))}, {name}",
        lambda: tuple(machine.normal(*shape) for _ in range(4 if is_backward else 3)),
        ours,
        [Peer("FlexAttention", theirs, 1.2)],
        masks.exact,
        flops=(5 if is_backward else 2) * 2 * batch * heads * max(seen, 1) * size,
        size=(8 if is_backward else 4) * 2 * batch * heads * keys * size,
        tolerance=0.1 if is_backward else 0.02,
        use_graph=False,
    ).run(machine)


def run(is_dry: bool) -> Iterator[Result]:
    for name in ("window", "documents"):
        for is_backward in (False, True):
            yield from race(find_gpu(is_dry), name, is_backward)
