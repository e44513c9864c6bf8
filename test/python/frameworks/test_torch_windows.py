"""Convolution and pooling through `torch.compile`, with their gradients."""

import os
import random
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from compiled_support import assert_as_eager, compiled, normal

CASES = int(os.environ.get("FUZZ_EXAMPLES", "4"))


def random_convolution(rng):
    rank, groups, is_transposed = rng.randint(1, 3), rng.randint(1, 3), rng.random() < 0.5
    ins, outs = rng.randint(1, 3), rng.randint(1, 3)
    taps, stride, dilation = ([rng.randint(1, 3) for _ in range(rank)] for _ in range(3))
    padding = [rng.randint(0, 3) for _ in range(rank)]
    extra = [
        rng.randrange(max(pair)) * is_transposed for pair in zip(stride, dilation, strict=True)
    ]
    x = normal(rng.randint(1, 2), groups * ins, *(rng.randint(7, 10) for _ in range(rank)))
    if rng.random() < 0.4:
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    w = normal(*((groups * ins, outs) if is_transposed else (groups * outs, ins)), *taps)
    settings = stride, padding, dilation, is_transposed, extra, groups
    return (lambda *args: torch.convolution(*args, *settings)), x, w, normal(groups * outs)


def random_pool(rng):
    rank = rng.randint(1, 3)
    # Few values, so that maxima tie.
    x = (normal(2, 2, *(rng.randint(7, 10) for _ in range(rank))) * 2).round()
    taps, stride = ([rng.randint(1, 4) for _ in range(rank)] for _ in range(2))
    regular = {"kernel_size": taps, "stride": stride, "ceil_mode": rng.random() < 0.5}
    regular["padding"] = [rng.randint(0, n // 2) for n in taps]
    adaptive = {"output_size": [rng.randint(1, 12) for _ in range(rank)]}
    divisor = {"divisor_override": rng.choice([None, None, 5])} if rank > 1 else {}
    dilation = [rng.randint(1, 2) for _ in range(rank)]
    settings = {
        "max": {**regular, "dilation": dilation, "return_indices": True},
        "avg": {**regular, **divisor, "count_include_pad": rng.random() < 0.5},
        "adaptive_max": {**adaptive, "return_indices": True},
        "adaptive_avg": adaptive,
    }
    pools = [partial(getattr(F, f"{kind}_pool{rank}d"), **each) for kind, each in settings.items()]
    return (lambda x: [pool(x) for pool in pools]), x


@pytest.mark.parametrize("seed", range(CASES))
@pytest.mark.parametrize("make", [random_convolution, random_pool])
def test_random_settings(make, seed):
    function, *arguments = make(random.Random(seed))
    assert_as_eager(function, *(x.requires_grad_() for x in arguments), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("channels", "dilation", "layout"),
    [(2, 1, torch.contiguous_format), (2, 2, torch.channels_last), (1, 3, torch.contiguous_format)],
)
def test_nan_and_infinities_stay_in_their_windows_between_strides(channels, dilation, layout):
    x, w = normal(3, channels, 5, 6).to(memory_format=layout), normal(channels, 2, 3, 5)
    x[:, 0, 2, 2] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    w[0, 1, 2, 4] = torch.inf
    assert_as_eager(partial(F.conv_transpose2d, stride=(2, 3), dilation=dilation, padding=1), x, w)


def test_a_maximum_passes_nan_on_and_never_picks_the_padding():
    x = torch.full((1, 2, 4, 4), -torch.inf)
    x[0, 1, 1, 1:3] = torch.nan
    pool = partial(F.max_pool2d, kernel_size=3, stride=2, padding=1, return_indices=True)
    assert_as_eager(pool, x.requires_grad_())
    assert_as_eager(pool, torch.full((1, 1, 4, 4), -(2**40)))


def test_images_of_any_size():
    def function(x, w):
        y = F.max_pool2d(F.conv2d(x, w, stride=2, padding=1), 2)
        return F.adaptive_avg_pool2d(y, (2, 3))

    ours, w = compiled(function), normal(3, 2, 3, 3, requires_grad=True)
    for height, width in (12, 13), (17, 20), (22, 15), (16, 16):
        x = normal(2, 2, height, width, requires_grad=True)
        assert_as_eager(function, x, w, ours=ours, atol=1e-4, rtol=1e-4)
