"""Sums bags of rows from an embedding table that stays in host memory.

A GPU reads pinned memory in place, so only the rows that a batch names cross the bus.
"""

import numpy as np
import torch

import heddle as hd

BLOCK = 128


@hd.kernel
def pool(table, ids, starts, out):
    bag, k = hd.block_id(0), hd.block_id(1) * BLOCK
    total = hd.zeros(BLOCK, hd.float32)
    for i in range(starts[bag].load(), starts[bag + 1].load()):
        total += table[ids[i].load()].load(k, BLOCK)
    out[bag].store(k, total)


def sum_bags(table, ids, starts):
    """The sum of `table[ids[starts[b] : starts[b + 1]]]` for each b, on the device of `ids`.

    An id outside the table, such as -1 for padding, stands for a row of zeros.
    """
    bags, width = len(starts) - 1, table.shape[1]
    out = hd.empty((bags, width), hd.float32, hd.asarray(ids).device)
    pool[bags, hd.cdiv(width, BLOCK)](table, ids, starts, out)
    return out


def main():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    table = torch.rand(100_000, 96, pin_memory=device == "cuda")
    lengths = torch.randint(40, (64,))
    starts = torch.cat([torch.zeros(1, dtype=torch.int64), lengths.cumsum(0)])
    ids = torch.randint(len(table), (int(starts[-1]),))
    out = sum_bags(table, ids.to(device), starts.to(device)).numpy()
    expected = [table[bag].double().sum(0).numpy() for bag in ids.split(lengths.tolist())]
    print(f"{len(out)} bags read {len(ids) * table[0].nbytes:,} of {table.nbytes:,} bytes")
    print(f"the largest error is {np.abs(out - expected).max():.1e}")


if __name__ == "__main__":
    main()
