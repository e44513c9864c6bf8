"""Compares the library's gradients with PyTorch's."""

import torch

BF16, F32, F64 = torch.bfloat16, torch.float32, torch.float64


def randn(*shape, dtype=F32):
    return torch.randn(shape, dtype=F64).to(dtype)


def assert_close(got, expected, roundings=1):
    """Allows the type's rounding, relative to the largest value, and some for float32 sums."""
    assert got.shape == expected.shape
    finite = expected[expected.isfinite()].abs()
    unit = torch.finfo(got.dtype).eps * (1 if got.itemsize == 2 else 16)
    tolerance = roundings * unit * float(finite.max() if finite.numel() else 0)
    torch.testing.assert_close(got.double(), expected, rtol=0, atol=tolerance, equal_nan=True)


def check(op, reference, *inputs, frozen=(), roundings=1, condition=1, **options):
    ours = [x.detach().requires_grad_(i not in frozen) for i, x in enumerate(inputs)]
    theirs = [x.detach().double().requires_grad_(x.requires_grad) for x in ours]
    got, expected = op(*ours, **options), reference(*theirs, **options)
    assert got.dtype == inputs[0].dtype
    assert_close(got.detach(), expected.detach(), condition)
    cotangent = randn(*got.shape, dtype=got.dtype)
    got.backward(cotangent)
    expected.backward(cotangent.double())
    for x, y in zip(ours, theirs, strict=True):
        if x.requires_grad:
            assert_close(x.grad, y.grad, roundings * condition)
    return [x.grad for x in ours]


def heads(queries, keys, dtype, size=32, batch=1, counts=(1, 1), value_size=None):
    return (
        randn(batch, counts[0], queries, size, dtype=dtype),
        randn(batch, counts[1], keys, size, dtype=dtype),
        randn(batch, counts[1], keys, value_size or size, dtype=dtype),
    )
