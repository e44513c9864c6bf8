"""Sums bags of rows from an embedding table that stays in host memory.

A kernel reads one device's memory. So a kernel on the CPU packs the distinct rows that a batch
names, and only those go to the target, where a second kernel sums them.
"""

import numpy as np

import heddle as hd

BLOCK = 128


@hd.kernel
def pack(table, ids, rows):
    i = hd.block_id(0)
    row = table[ids[i].load()]
    for k in range(0, len(row), BLOCK):
        rows[i].store(k, row.load(k, BLOCK))


@hd.kernel
def pool(rows, places, starts, out):
    bag, k = hd.block_id(0), hd.block_id(1) * BLOCK
    total = hd.zeros(BLOCK, hd.float32)
    for i in range(starts[bag].load(), starts[bag + 1].load()):
        total += rows[places[i].load()].load(k, BLOCK)
    out[bag].store(k, total)


def sum_bags(table, ids, starts):
    """The sum of `table[ids[starts[b] : starts[b + 1]]]` for each b, and the bytes that it sent.

    An id outside the table, such as -1 for padding, stands for a row of zeros.
    """
    distinct, places = np.unique(ids, return_inverse=True)
    rows = np.empty((len(distinct), table.shape[1]), table.dtype)
    with hd.target("cpu"):
        pack[len(distinct)](table, distinct, rows)
    out = np.empty((len(starts) - 1, table.shape[1]), np.float32)
    pool[len(out), hd.cdiv(table.shape[1], BLOCK)](rows, places, starts, out)
    return out, rows.nbytes + places.nbytes + starts.nbytes


def main():
    rng = np.random.default_rng(0)
    table = rng.random((100_000, 96), np.float32)
    starts = np.cumsum([0, *rng.integers(0, 40, 64)])
    ids = rng.zipf(1.2, starts[-1]) % len(table)
    out, sent = sum_bags(table, ids, starts)
    expected = [table[bag].sum(0, np.float64) for bag in np.split(ids, starts[1:-1])]
    print(f"{len(out)} bags name {len(ids):,} rows, of which {len(set(ids))} are distinct")
    print(f"the target reads {sent:,} bytes, and the table has {table.nbytes:,}")
    print(f"the largest error is {np.abs(out - expected).max():.1e}")


if __name__ == "__main__":
    main()
