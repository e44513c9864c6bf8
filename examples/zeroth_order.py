"""Trains a classifier with two forward passes a step: no gradient, and no optimizer state.

Each step measures the loss's slope along one random direction, as SPSA and MeZO do. The direction
is never stored, since a kernel can draw it again from its seed.
"""

import numpy as np

import heddle as hd

BLOCK = 1024


@hd.kernel
def nudge(parameters, seed, distance):
    """Moves each element up or down by `distance`, as the seed decides."""
    which, at = hd.block_id(1), hd.block_id(0) * BLOCK
    p = parameters[which]
    if at < len(p):
        up = hd.random(seed, (which << 40) + at + hd.arange(BLOCK)) < 0.5
        p.store(at, p.load(at, BLOCK) + hd.where(up, distance, -distance))


def step(parameters, loss, seed, rate, reach=1e-3):
    """Updates a list of arrays in place. `loss()` reads them, and must not vary between calls."""
    longest = max((p.size for p in parameters), default=0)
    move = nudge[hd.cdiv(longest, BLOCK), len(parameters)]
    move(parameters, seed, reach)
    ahead = float(loss())
    move(parameters, seed, -2 * reach)
    behind = float(loss())
    slope = (ahead - behind) / (2 * reach)
    move(parameters, seed, reach - rate * slope)


@hd.graph
def cross_entropy(weight, bias, x, labels):
    return hd.ops.cross_entropy(x @ weight + bias, labels)


def main():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((256, 8), np.float32)
    labels = (x @ rng.standard_normal((8, 4))).argmax(1)
    weight, bias = np.zeros((8, 4), np.float32), np.zeros(4, np.float32)

    def loss():
        return cross_entropy(weight, bias, x, labels)

    for done in range(301):
        if done % 100 == 0:
            right = np.mean((x @ weight + bias).argmax(1) == labels)
            print(f"step {done:3}: loss {float(loss()):.3f}, {right:.0%} right")
        step([weight, bias], loss, seed=done, rate=0.2)


if __name__ == "__main__":
    main()
