"""A small graph with something of everything that a bundle describes."""

import numpy as np

import heddle as hd
from heddle._graph.bundle import Bundle

WEIGHT = (np.arange(8 * 4, dtype=np.float32).reshape(8, 4) % 5) - 2


@hd.graph
def step(x, total, scale):
    y = x @ WEIGHT * scale
    total[...] = total + hd.sum(y, axis=0)
    return y - hd.max(y, axis=0), y > 0


def inputs(rows):
    return [(np.arange(rows * 8, dtype=np.float32) % 7).reshape(rows, 8), np.ones(4, "f4"), 0.5]


def expected(rows):
    """The results, and then the updated argument."""
    x, total, scale = inputs(rows)
    y = x @ WEIGHT * np.float32(scale)
    return y - y.max(axis=0), y > 0, total + y.sum(axis=0)


def save(path, target):
    x, total = hd.TensorSpec(("rows", 8), hd.float32), hd.TensorSpec((4,), hd.float32)
    step.compile(x, total, 0.5, target=target).save(path)
    return path


def saved(folder, target):
    return Bundle(save(folder / "step.heddle", target))
