"""Many low-rank adapters in one batch, with their gradients."""

import pytest
import torch
from experts_support import assert_matches, both, by_autograd, by_graph, choices, normal

import heddle as hd


def adapted(*tokens, count=5, rank=4, dtype=torch.bfloat16):
    shapes = (*tokens, 24), (count, rank, 24), (count, 40, rank)
    return tuple(normal(*shape, dtype=dtype) for shape in shapes)


def test_an_adapter_or_none_for_each_token(target):
    assert_matches(*both("lora", choices(3, 7, among=[-1, 0, 2, 4]), scale=0.5), adapted(3, 7))


@pytest.mark.parametrize(
    "differentiate", [by_autograd, pytest.param(by_graph, marks=pytest.mark.thorough)]
)
@pytest.mark.parametrize(("adapters", "length"), [([4, -1, 0], 7), (2, 7), ([4, -1, 0], 0)])
def test_an_adapter_for_each_sequence(adapters, length, differentiate):
    inputs = adapted(3, length)
    assert_matches(*both("lora", torch.tensor(adapters), scale=0.5), inputs, differentiate)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("tokens", "count", "rank", "dtype"),
    [(6, 2100, 1, torch.float32), (400, 3, 24, torch.float16), (9, 2, 3, torch.float64)],
)
def test_other_sizes(target, tokens, count, rank, dtype):
    inputs = adapted(tokens, count=count, rank=rank, dtype=dtype)
    assert_matches(*both("lora", choices(tokens, among=count), scale=0.3), inputs)


def test_a_bad_adapter_is_an_error(target):
    with pytest.raises(hd.KernelError, match="adapter 5 was chosen, but there are 5"):
        hd.ops.lora(*adapted(3, 7), [0, 5, 1])


def test_arguments_that_do_not_suit():
    x, a, b = adapted(3, 7)
    with pytest.raises(hd.LaunchError, match=r"'adapters' of shape \(7,\) must be \[3\]"):
        hd.ops.lora(x, a, b, [0] * 7)
    with pytest.raises(hd.LaunchError, match=r"'b' of shape \(5, 4, 40\) must be \[5, out, 4\]"):
        hd.ops.lora(x, a, b.mT, 0)
