"""Fits a matrix with an Adam whose moments are of low rank, as GaLore's are.

One kernel projects the gradient onto a basis, updates the moments there and projects the step back.
Now and then the basis becomes the gradient's leading singular vectors.
"""

import numpy as np

import heddle as hd

ROWS, COLUMNS = 32, 64
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


@hd.kernel
def update(weight, gradient, basis, mean, square, rate, steps, RANK: hd.Const):
    n = hd.block_id(0) * COLUMNS
    g = hd.zeros((RANK, COLUMNS), hd.float32)
    for k in range(0, len(weight), ROWS):
        g = hd.dot(basis.load((k, 0), (ROWS, RANK)).T, gradient.load((k, n), (ROWS, COLUMNS)), g)

    m = BETA1 * mean.load((0, n), g.shape) + (1 - BETA1) * g
    v = BETA2 * square.load((0, n), g.shape) + (1 - BETA2) * g * g
    mean.store((0, n), m)
    square.store((0, n), v)
    change = -rate / (1 - BETA1**steps) * m / (hd.sqrt(v / (1 - BETA2**steps)) + EPSILON)

    for k in range(0, len(weight), ROWS):
        w = weight.load((k, n), (ROWS, COLUMNS))
        weight.store((k, n), hd.dot(basis.load((k, 0), (ROWS, RANK)), change, w))


class LowRankAdam:
    """Updates a float32 matrix in place, and chooses a new basis every `period` steps."""

    def __init__(self, weight, rank, rate, period):
        self.weight, self.rate, self.period = weight, rate, period
        self.rank = min(rank, *weight.shape)
        self.moments = np.zeros((2, self.rank, weight.shape[1]), np.float32)
        self.basis = None
        self.steps = 0

    def step(self, gradient):
        if self.steps % self.period == 0:
            self.basis = np.linalg.svd(gradient, full_matrices=False).U[:, : self.rank].copy()
        self.steps += 1
        update[hd.cdiv(self.weight.shape[1], COLUMNS)](
            self.weight,
            gradient,
            self.basis,
            *self.moments,
            self.rate,
            self.steps,
            RANK=hd.next_power_of_2(self.rank),
        )


@hd.value_and_grad
def squared_error(weight, x, y):
    return hd.mean((x @ weight - y) ** 2)


def main():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((256, 96), np.float32)
    # The answer has rank 24, so no one basis of 8 can reach it.
    answer = rng.standard_normal((96, 24), np.float32) @ rng.standard_normal((24, 120), np.float32)
    y = x @ answer / 48
    weight = np.zeros_like(answer)
    optimizer = LowRankAdam(weight, rank=8, rate=0.02, period=20)
    for done in range(201):
        loss, gradient = squared_error(weight, x, y)
        if done % 50 == 0:
            print(f"step {done:3}: loss {float(loss):.4f}")
        optimizer.step(gradient)
    state = optimizer.moments.nbytes + optimizer.basis.nbytes
    print(f"the state has {state:,} bytes, where Adam's has {2 * weight.nbytes:,}")


if __name__ == "__main__":
    main()
