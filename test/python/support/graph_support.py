"""Helpers for the tests of graphs."""

import copy

import numpy as np

import heddle as hd


def leaves(x):
    if isinstance(x, tuple | list | dict):
        return [
            leaf for each in (x.values() if isinstance(x, dict) else x) for leaf in leaves(each)
        ]
    return [x]


def assert_close(actual, expected, tolerance=1e-5):
    """Nested arrays of NumPy or PyTorch, with equal shapes."""
    for i, pair in enumerate(zip(leaves(actual), leaves(expected), strict=True)):
        x, y = (
            np.asarray(each.detach().double() if hasattr(each, "detach") else each, np.float64)
            for each in pair
        )
        assert x.shape == y.shape, f"result {i}"
        np.testing.assert_allclose(x, y, tolerance, tolerance, err_msg=f"result {i}")


def check_like_numpy(f, *args, graph=None):
    """For a function that means the same on NumPy's arrays, what it does to them included."""
    mine, theirs = copy.deepcopy(args), copy.deepcopy(args)
    actual, expected = (graph or hd.graph(f))(*mine), f(*theirs)
    assert_close([actual, mine], [expected, theirs])
    return actual


def check_gradients(f, reference, *args, tolerance=1e-4):
    """Compares the value and each gradient with PyTorch's, which works in float64."""
    import torch

    tensors = [torch.tensor(x.astype(np.float64), requires_grad=True) for x in args]
    value = reference(*tensors)
    expected = value, torch.autograd.grad(value, tensors, materialize_grads=True)
    assert_close(hd.value_and_grad(f, tuple(range(len(args))))(*args), expected, tolerance)
