"""Multiplies two sparse matrices into a third, and counts the triangles of a graph with that.

By Gustavson's method, a row of A @ B is a sum of rows of B. A block adds them up in a hash table,
so work and memory grow with the number of products, and not with the size of the matrices.
"""

from typing import NamedTuple

import numpy as np

import heddle as hd

BLOCK, FREE = 32, -1


class Sparse(NamedTuple):
    """CSR: row i has the entries from `starts[i]` to `starts[i + 1]`, in any order."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def row(matrix, i):
    start, end = matrix.starts[i].load(), matrix.starts[i + 1].load()
    return matrix.columns[start:end], matrix.values[start:end]


@hd.kernel
def accumulate(a, b, tables, sizes):
    i, size = hd.block_id(0), 0
    (inner, factors), (keys, sums) = row(a, i), row(tables, i)
    for e in range(len(inner)):
        columns, values = row(b, inner[e].load())
        for k in range(0, len(columns), BLOCK):
            column = columns.load(k, BLOCK, fill=FREE)
            slot = (column.to(hd.uint32) * 2654435761).to(hd.int64) * len(keys) >> 32
            waiting = column != FREE
            while waiting.any():
                held = keys.atomic_cas(slot, FREE, column, mask=waiting)
                size += hd.sum(waiting & (held == FREE))
                waiting &= (held != FREE) & (held != column)
                slot = hd.where(waiting, (slot + 1) % len(keys), slot)
            sums.atomic_add(slot, factors[e].load() * values.load(k, BLOCK), mask=column != FREE)
    sizes[i].store(size)


@hd.kernel
def compact(tables, c):
    i, done = hd.block_id(0), 0
    (keys, sums), (columns, values) = row(tables, i), row(c, i)
    for k in range(0, len(keys), BLOCK):
        key = keys.load(k, BLOCK, fill=FREE)
        used = key != FREE
        place = done + hd.cumsum(used) - 1
        columns.scatter(place, key, mask=used)
        values.scatter(place, sums.load(k, BLOCK), mask=used)
        done += hd.sum(used)


def offsets(sizes):
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def multiply(a, b):
    """A @ B. An entry whose products cancel stays, as a zero."""
    # Two slots for each product keep every row's table at most half full.
    at = 2 * offsets(np.diff(b.starts)[a.columns])[a.starts]
    keys = np.full(at[-1], FREE, b.columns.dtype)
    sums = np.zeros(at[-1], np.result_type(a.values, b.values))
    tables, sizes = Sparse(at, keys, sums), np.empty(len(a.starts) - 1, np.int64)
    accumulate[len(sizes)](a, b, tables, sizes)
    starts = offsets(sizes)
    c = Sparse(starts, np.empty(starts[-1], keys.dtype), np.empty(starts[-1], sums.dtype))
    compact[len(sizes)](tables, c)
    return c


def main():
    nodes = 300
    upper = np.triu(np.random.default_rng(0).random((nodes, nodes)) < 0.02, 1)
    dense = (upper | upper.T).astype(np.float32)
    a = Sparse(offsets((dense != 0).sum(1)), dense.nonzero()[1], dense[dense != 0])
    paths = multiply(a, a)
    print(f"A has {len(a.values):,} entries of {dense.size:,}, and A @ A has {len(paths.values):,}")
    # An edge that joins the ends of a path of two steps closes a triangle, in six ways.
    rows = np.repeat(np.arange(nodes), np.diff(paths.starts))
    print(f"triangles: {paths.values @ dense[rows, paths.columns] / 6:.0f}")
    print(f"by dense products: {np.trace(dense @ dense @ dense) / 6:.0f}")


if __name__ == "__main__":
    main()
