"""Learns the distance to a ring with a multiresolution hash grid, the encoding of Instant NGP.

Each level has a grid over the unit cube, whose corners are hashed to the rows of a table. A point's
features are those of the eight corners around it, interpolated.
"""

import itertools

import numpy as np

import heddle as hd

BLOCK, FEATURES = 128, 2
PRIMES = 1, 2654435761, 805459861


def corners(points, first, resolution, size):
    """For each corner of the points' cells: its indices in a level's table, and its weight."""
    scaled = [points.load((first, axis), (BLOCK, 1)) * resolution for axis in hd.unroll(3)]
    found = []
    for corner in tuple(itertools.product((0, 1), repeat=3)):
        row, weight = 0, 1.0
        for x, side, prime in zip(scaled, corner, PRIMES, strict=True):
            row ^= (hd.floor(x).to(hd.uint32) + side) * prime
            weight *= x - hd.floor(x) if side else 1 - (x - hd.floor(x))
        found = [*found, ((row % size.to(hd.uint32), hd.arange(FEATURES)), weight)]
    return found


@hd.kernel
def interpolate(tables, points, resolutions, out):
    first, level = hd.block_id(0) * BLOCK, hd.block_id(1)
    table, total = tables[level], 0.0
    for at, weight in corners(points, first, resolutions[level].load(), len(table)):
        total += weight * table.gather(at)
    out[:, level].store((first, 0), total)


@hd.kernel
def spread(gradient, points, resolutions, tables):
    first, level = hd.block_id(0) * BLOCK, hd.block_id(1)
    table, g = tables[level], gradient[:, level].load((first, 0), (BLOCK, FEATURES))
    inside = first + hd.arange(BLOCK)[:, None] < len(points)
    for at, weight in corners(points, first, resolutions[level].load(), len(table)):
        table.atomic_add(at, weight * g, mask=inside)


def grid(points, tables):
    return hd.cdiv(points.shape[0], BLOCK), tables.shape[0]


@hd.custom_vjp
def lookup(tables, points, resolutions):
    out = hd.empty((points.shape[0], tables.shape[0], FEATURES), tables.dtype)
    interpolate[grid(points, tables)](tables, points, resolutions, out)
    return out


def backward(saved, gradient):
    tables, points, resolutions = saved
    sums = hd.zeros(tables.shape, tables.dtype)
    spread[grid(points, tables)](gradient, points, resolutions, sums)
    return sums, None, None


lookup.defvjp(lambda *arguments: (lookup(*arguments), arguments), backward)


@hd.graph
def encode(tables, points, resolutions):
    """[n, levels, 2] from tables of [levels, size, 2]. Only the tables have a gradient."""
    return lookup(tables, points, resolutions)


@hd.graph
def train(tables, points, resolutions, distances):
    def loss(tables):
        # The sum stands where a small network usually does.
        return hd.mean((hd.sum(encode(tables, points, resolutions), (1, 2)) - distances) ** 2)

    value, gradient = hd.value_and_grad(loss)(tables)
    tables -= 8 * gradient
    return value


def main():
    rng = np.random.default_rng(0)
    resolutions = np.array([3, 6, 12, 24], np.int32)
    tables = np.zeros((len(resolutions), 2048, FEATURES), np.float32)
    for done in range(151):
        points = rng.random((2000, 3), np.float32)
        x, y, z = points.T - 0.5
        loss = train(tables, points, resolutions, np.hypot(np.hypot(x, y) - 0.3, z))
        if done % 50 == 0:
            print(f"step {done:3}: the error at new points is {float(loss) ** 0.5:.4f} (RMS)")


if __name__ == "__main__":
    main()
