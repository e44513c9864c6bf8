"""What attention's kernels do to one block of scores.

A block starts at query `m` and key `n`, and has a row for each query unless it is `transposed`.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import heddle as hd

from .._tiles import Tile, View

#: Takes a block, its batch entry, its head, `m` and `n`.
Step = Callable[[Tile, Tile, Tile, Tile, Tile], Tile]


def key_count(k: View, lengths: View, batch: Tile) -> Tile:
    if lengths is None:
        return k.shape[2]
    given, most = lengths[batch].load().to(hd.int64), k.shape[2]
    assert 0 <= given <= most, f"lengths[{batch}] is {given}, but there are {most} keys"
    return min(max(given, 0), most)


def within(t: View, length: Tile, lengths: View) -> View:
    """Hides what lies beyond `length`, since a weight of zero would not stop a NaN there."""
    return t if lengths is None else t[:length]


def seen_by(query: Tile, length: Tile, diagonal: Tile) -> Tile:
    """How many keys a query sees."""
    return min(max(query + diagonal + 1, 0), length)


def below(count: Tile, size: int) -> Tile:
    """For each of `count`, a row of `size` that is true that many times."""
    return hd.arange(size).to(hd.int32) < hd.minimum(max(count, 0), size).to(hd.int32)[:, None]


def scorer(mask: View, bias: View, factor: Tile, negate: bool, transposed: bool = False) -> Step:
    """Makes scores of the products of queries and keys. Only with a bias are they scaled."""

    def score(products: Tile, batch: Tile, head: Tile, m: Tile, n: Tile) -> Tile:
        def block(t: View) -> Tile:
            t, corner = (t[batch, head].T, (n, m)) if transposed else (t[batch, head], (m, n))
            return t.load(corner, products.shape)

        scores = -products if negate else products
        if bias is not None:
            scores = hd.fma(scores, factor, block(bias).to(scores.dtype))
        return scores if mask is None else hd.where(block(mask), scores, -math.inf)

    return score


def dropper(
    q: View, k: View, counters: View, rate: Tile, seed: Tile, transposed: bool = False
) -> Step:
    """Applies dropout. A weight's counter is its place among all of them, in row-major order.

    If `q` and `k` are parts of larger tensors, `counters` has those of each query's first two keys.
    """

    def drop(x: Tile, batch: Tile, head: Tile, m: Tile, n: Tile) -> Tile:
        if rate is None:
            return x
        down, across = hd.arange(x.shape[0])[:, None], hd.arange(x.shape[1])
        query, key = (m + across, n + down) if transposed else (m + down, n + across)
        if counters is None:
            places = ((batch * q.shape[1] + head) * q.shape[2] + query) * k.shape[2] + key
        else:
            first, second = [counters[batch, head, :, i].gather(query) for i in hd.unroll(2)]
            places = first + (second - first) * key
        return hd.where(hd.random(seed, places) >= rate, x * (1 / (1 - rate)), 0)

    return drop
