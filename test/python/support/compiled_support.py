"""Helpers for the tests of `torch.compile(backend="heddle")`."""

import copy

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import heddle as hd


def compiled(function, fallback=False, **keywords):
    torch.compiler.reset()
    return torch.compile(function, backend="heddle", options={"fallback": fallback}, **keywords)


def normal(*shape, **keywords):
    generator = torch.Generator().manual_seed(sum(shape) + len(shape))
    return torch.randn(shape, generator=generator, **keywords)


def tensors_in(value):
    return [x for x in tree_leaves(value) if isinstance(x, torch.Tensor)]


def _own(x):
    """A copy with the same strides."""
    return copy.deepcopy(x.detach()).requires_grad_(x.requires_grad)


def _outcome(function, arguments, parameters):
    arguments = tree_map_only(torch.Tensor, _own, arguments)
    results = tensors_in(function(*arguments))
    tracked = [x for x in results if x.requires_grad]
    leaves = [x for x in (*tensors_in(arguments), *parameters) if x.requires_grad]
    seeds = [normal(*x.shape).to(x.dtype) for x in tracked]
    gradients = torch.autograd.grad(tracked, leaves, seeds, allow_unused=True) if tracked else ()
    return {"results": results, "arguments": tensors_in(arguments), "gradients": gradients}


def assert_as_eager(function, *arguments, ours=None, **tolerances):
    """Compares results with their strides, changes to the arguments, and gradients."""
    parameters = list(function.parameters()) if isinstance(function, torch.nn.Module) else []
    with hd.explain() as explanation:
        actual = _outcome(ours or compiled(function), arguments, parameters)
    expected = _outcome(function, arguments, parameters)
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)
    assert [*map(_strides, actual["results"])] == [*map(_strides, expected["results"])]
    return explanation


def _strides(x):
    return [stride for extent, stride in zip(x.shape, x.stride(), strict=True) if extent > 1]
