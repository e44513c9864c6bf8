"""Lets heat spread in a box with cold walls, by a seven-point stencil, and checks how it fades."""

import numpy as np

import heddle as hd

DEPTH, HEIGHT, WIDTH = 16, 8, 64


@hd.kernel
def diffuse(u, out, rate):
    """Walks along z, and holds three planes of a tile. What lies outside reads as 0: the walls."""
    x, y, first = hd.block_id(0) * WIDTH, hd.block_id(1) * HEIGHT, hd.block_id(2) * DEPTH

    def plane(z, dy=0, dx=0):
        return u[z].load((y + dy, x + dx), (HEIGHT, WIDTH))

    below, here = plane(first - 1), plane(first)
    for z in range(first, min(first + DEPTH, len(u))):
        above = plane(z + 1)
        around = below + above + plane(z, -1) + plane(z, 1) + plane(z, 0, -1) + plane(z, 0, 1)
        out[z].store((y, x), here + rate * (around - 6 * here))
        below, here = here, above


def simulate(u, rate, steps):
    """The temperatures after `steps` of Euler's method, which is stable up to a rate of 1/6."""
    depth, height, width = u.shape
    grid = hd.cdiv(width, WIDTH), hd.cdiv(height, HEIGHT), hd.cdiv(depth, DEPTH)
    buffers = hd.empty_like(u), hd.empty_like(u)
    for step in range(steps):
        diffuse[grid](u, buffers[step % 2], rate)
        u = buffers[step % 2]
    return u


def main():
    shape, rate, steps = (19, 21, 71), 0.15, 20
    # Half a sine along each axis keeps its form, and fades by a known factor at each step.
    z, y, x = np.ix_(*[np.sin(np.pi * np.arange(1, n + 1) / (n + 1)) for n in shape])
    start = (z * y * x).astype(np.float32)
    fading = (1 - rate * sum(2 - 2 * np.cos(np.pi / (n + 1)) for n in shape)) ** steps
    end = simulate(start, rate, steps)
    print(f"after {steps} steps the centre has cooled from 1 to {end.max():.6f}")
    print(f"theory says {fading:.6f}")
    print(f"the largest error in {end.size:,} cells is {np.abs(end - fading * start).max():.1e}")


if __name__ == "__main__":
    main()
