"""A simulated device for offloaded optimizers, and PyTorch's optimizers as their reference."""

import contextlib
import dataclasses
import random
import threading
import time
from collections import deque

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import heddle as hd
from heddle.optim import _lanes

#: Buckets of 8 KiB, so that small parameters fill many and are cut by them.
SMALL = hd.optim.Budget(buffers=64 << 10)
#: Some parameters in each tier.
MIXED = hd.optim.Budget(resident=1000, streamed=100_000, buffers=64 << 10)
SHAPES = [(37,), (70, 90), (), (0, 3), (5, 3, 2, 2), (9001,), (1,), (64, 64)]


class Device:
    """Takes host tensors for a device's. Its lanes run work when something waits for it, which
    is as late as is legal, or with `haste` sooner by chance."""

    def __init__(self, haste=0.0):
        self.haste, self.chance = haste, random.Random(0)
        self.lanes, self.pinned_bytes = [], 0
        #: How often the program has queued work of its own, and how much of it the host has seen
        #: end. That work is done at once here, so `submit` checks that a lane would wait for it.
        self.clock = self.seen = 0
        self.lock = threading.RLock()
        self.main = Lane(self, is_main=True)

    def compute(self, *_):
        self.clock += 1

    def current(self):
        return self.main

    def lane(self):
        self.lanes.append(Lane(self))
        return self.lanes[-1]

    def pinned(self, size):
        self.pinned_bytes += size
        return _lanes.pages(size)

    @property
    def queued(self):
        return sum(len(lane.queue) for lane in self.lanes)

    def finish(self):
        for lane in self.lanes:
            if lane.queue:
                lane.queue[-1].land()


class Lane:
    def __init__(self, device, is_main=False):
        self.device, self.is_main, self.queue = device, is_main, deque()
        self.seen = 0

    def submit(self, work, after=()):
        with self.device.lock:
            return self.enqueue(self.device, work, list(after))

    def enqueue(self, device, work, after):
        known = [self.seen, device.seen, *(x.seen for x in after), device.clock * self.is_main]
        self.seen = max(known)
        assert self.seen == device.clock, "this work could overtake the program's"
        ticket = Ticket(self, work, after)
        self.queue.append(ticket)
        # The program's own operations are not queued, so those before them must have run.
        if self.is_main or device.chance.random() < device.haste:
            ticket.land()
        return ticket


class Ticket:
    def __init__(self, lane, work, after):
        self.lane, self.work, self.after, self.times = lane, work, after, None
        self.seen = lane.seen

    def wait(self):
        with self.lane.device.lock:
            self.land()
            self.lane.device.seen = max(self.lane.device.seen, self.seen)

    def land(self):
        while self.times is None:
            first = self.lane.queue.popleft()
            for earlier in first.after:
                earlier.land()
            start = time.perf_counter()
            first.work()
            first.times, first.work, first.after = (start, time.perf_counter()), None, ()

    def span(self):
        self.wait()
        return self.times


class Reference:
    """One of PyTorch's optimizers on float32 masters of the 16-bit parameters."""

    def __init__(self, kind, params, **settings):
        self.params = list(params)
        self.masters = [
            p.detach().float().requires_grad_() if p.dtype.itemsize < 4 else p for p in self.params
        ]
        self.optimizer = kind(self.masters, **settings)

    def step(self):
        pairs = [(p, x) for p, x in zip(self.params, self.masters, strict=True) if p is not x]
        for param, master in pairs:
            master.grad = None if param.grad is None else param.grad.float()
        self.optimizer.step()
        for param, master in pairs:
            param.data.copy_(master)


def twins(dtype=torch.float32, shapes=SHAPES, device="cpu"):
    """Two equal lists of parameters."""
    random = torch.Generator().manual_seed(0)
    values = [torch.randn(shape, generator=random, dtype=dtype).to(device) for shape in shapes]
    return [[torch.nn.Parameter(x.clone()) for x in values] for _ in range(2)]


def backward(seed, *lists, scale=1.0):
    """Adds the same random gradients to each list, through autograd."""
    for params in lists:
        random = torch.Generator().manual_seed(seed)
        noise = [torch.randn(p.shape, generator=random).to(p.device, p.dtype) for p in params]
        pairs = [(p, x * scale) for p, x in zip(params, noise, strict=True) if p.requires_grad]
        torch.autograd.backward([p * 1 for p, _ in pairs], [x for _, x in pairs])


def train(steps, *optimizers, first=0):
    for step in range(first, first + steps):
        for optimizer in optimizers:
            params = getattr(optimizer, "params", None) or params_of(optimizer)
            backward(step, params)
            optimizer.step()
            for param in params:
                param.grad = None


def params_of(optimizer):
    return [param for group in optimizer.param_groups for param in group["params"]]


def assert_close(ours, theirs):
    """To the rounding of float32, for values of about 1."""
    for x, y in zip(ours, theirs, strict=True):
        torch.testing.assert_close(x.detach().cpu(), y.detach().cpu(), rtol=2e-6, atol=2e-6)


def assert_equal(ours, theirs):
    for x, y in zip(ours, theirs, strict=True):
        assert torch.equal(x.cpu(), y.cpu())


class Place:
    """Where the parameters are, and the options that say where their state is."""

    def __init__(self, name, folder):
        self.device = "cuda" if name.startswith("gpu") else "cpu"
        self.options, self.other_options = (
            {
                "offload": folder / each if "disk" in name else "host" if "host" in name else None,
                "budget": dataclasses.replace(MIXED if "mixed" in name else SMALL, buffers=1 << 17),
            }
            for each in ("état 1", "état 2")
        )

    def twins(self, dtype=torch.float32):
        return twins(dtype, device=self.device)


@contextlib.contextmanager
def simulated(haste=0.0):
    device = Device(haste)
    with pytest.MonkeyPatch.context() as patch, register_optimizer_step_pre_hook(device.compute):
        patch.setattr(_lanes, "link_for", lambda _: device)
        yield device


needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PLACES = [
    "cpu",
    "cpu-disk",
    "late-host",
    pytest.param("late-disk", marks=pytest.mark.thorough),
    pytest.param("hasty-host-mixed", marks=pytest.mark.thorough),
    "late-disk-mixed",
    *(pytest.param(f"gpu{x}", marks=needs_gpu) for x in ("", "-host", "-disk-mixed")),
]


@pytest.fixture(params=PLACES)
def place(request, tmp_path):
    haste = {"late": 0.0, "hasty": 0.5}.get(request.param.split("-")[0])
    with contextlib.nullcontext() if haste is None else simulated(haste):
        yield Place(request.param, tmp_path)
