"""What the tests of hd.checkpoint share. As a program, it records a checkpoint in a new folder."""

import random
import sys

import numpy as np
import torch

import heddle as hd


def same(a, b):
    """Bit for bit, through lists and dicts."""
    if isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in b)
    if isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(b, torch.Tensor):
        return (a.dtype, a.shape, a.tolist()) == (b.dtype, b.shape, b.tolist())
    if isinstance(b, np.ndarray):
        return a.dtype.name == b.dtype.name and np.array_equal(a, b)
    return a == b


class Training:
    """A run that depends on every kind of state."""

    def __init__(self, seed, optimizer=torch.optim.AdamW, dtype=torch.float32):
        for module in (random, np.random):
            module.seed(seed)
        torch.manual_seed(seed)
        nn, self.dtype = torch.nn, dtype
        layers = nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 1)
        self.model = nn.Sequential(*layers).to(dtype)
        self.model.unused = nn.Parameter(torch.zeros(8, 4, dtype=dtype))
        self.optimizer = optimizer(self.model.parameters())
        self.state = {
            "optimizer": self.optimizer,
            "model": self.model,
            "scheduler": torch.optim.lr_scheduler.MultiStepLR(self.optimizer, [2, 5, 15], 0.5),
            "data": np.random.default_rng(seed),
            "random": hd.checkpoint.RandomState(),
            "losses": [],
        }

    def run(self, steps):
        for _ in range(steps):
            x = self.state["data"].normal(random.random(), 1 + np.random.rand(), (16, 4))
            x = torch.tensor(x, dtype=self.dtype)
            self.optimizer.zero_grad()
            loss = (self.model(x) - x[:, :1]).square().mean()
            loss.backward()
            self.optimizer.step()
            self.state["scheduler"].step()
            self.state["losses"].append(loss.item())

    def results(self):
        return [self.model.state_dict(), self.optimizer.state_dict(), self.state["losses"]]


def recorded_state(shift):
    """Each kind of node, with values that no library's version changes."""
    model = torch.nn.Linear(2, 1, bias=False)
    model.weight.data = torch.tensor([[1.0, 2.0]]) + shift
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.5)
    if not shift:
        optimizer.state[model.weight]["momentum_buffer"] = torch.tensor([[3.0, 4.0]])
    codes = hd.asarray(np.array([[1, 2, 3]], np.uint8) + shift, hd.uint3, packed=True)
    return {
        "model": model,
        "optimizer": optimizer,
        "w": hd.Quantized(codes, np.full((1, 1), 0.5 + shift, np.float32)),
        "data": np.random.default_rng(shift),
        "arrays": [np.array([1 + 2j]) + shift, torch.tensor(1.5 + shift, dtype=torch.bfloat16)],
        "plain": {} if shift else {(1, "é/"): [b"\xff", float("inf"), np.int8(3), {2}, None]},
        "position": hd.checkpoint.PerRank(7 + shift),
    }


if __name__ == "__main__":
    hd.checkpoint.save(sys.argv[1], recorded_state(0))
