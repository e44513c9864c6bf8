"""Attention with every option, from its definition."""

import math

import numpy as np
import torch
from philox_reference import philox


def dropout_mask(shape, rate, seed):
    words = np.arange(math.prod(shape)), 0, 0, 0
    words = _philox(words, (seed % 2**32, seed // 2**32 % 2**32))
    return torch.from_numpy((words[0] >> 8).astype(float).reshape(shape) / 2**24 >= rate)


def _philox(counter, key):
    return philox([np.asarray(x, np.uint64) for x in counter], [np.uint64(x) for x in key])


def reference(
    q, k, v, bias=None, *, mask=None, causal=False, scale=None, lengths=None, dropout=0, seed=None
):
    """Takes float64 tensors."""
    count, keys = q.shape[2], k.shape[2]
    length = torch.tensor(lengths or [keys]).view(-1, 1, 1, 1)
    i, j = torch.arange(count)[:, None], torch.arange(keys)
    seen = (j < length) & (j <= {False: keys, True: i + length - count, "top_left": i}[causal])
    k, v = (t.repeat_interleave(q.shape[1] // k.shape[1], 1) for t in (k, v))
    scores = q @ k.mT * (q.shape[3] ** -0.5 if scale is None else scale)
    if bias is not None:
        scores, seen = scores + bias, seen & (bias != -math.inf)
    seen = (seen if mask is None else seen & mask).expand(scores.shape)
    blind = ~seen.any(-1, keepdim=True)
    weights = scores.masked_fill(~seen, -math.inf).masked_fill(blind, 0).softmax(-1) * seen
    if dropout:
        weights = weights * dropout_mask(weights.shape, dropout, seed) / (1 - dropout or 1)
    return weights @ v
