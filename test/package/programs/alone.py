"""Runs a kernel, and leaves its source and a saved graph for the commands."""

from pathlib import Path

import numpy as np

import heddle as hd


@hd.kernel
def matmul(a, b, c):
    m, n = hd.block_id(0) * 64, hd.block_id(1) * 64
    acc = hd.zeros((64, 64), hd.float32)
    for k in range(0, a.shape[1], 32):
        acc = hd.dot(a.load((m, k), (64, 32)), b.load((k, n), (32, 64)), acc)
    c.store((m, n), acc)


random = np.random.default_rng(0)
a, b = (random.integers(-4, 5, shape).astype(np.float16) for shape in [(70, 40), (40, 72)])
product = a.astype(np.float32) @ b.astype(np.float32)

for target in "cpu", "sim:sm_90", "sim:gfx942":
    c = np.full_like(product, np.nan)
    with hd.target(target):
        matmul[2, 2](a, b, c)
    np.testing.assert_array_equal(c, product)

Path("matmul.mlir").write_text(matmul.compile(a, b, c).ir("tile"))
hd.graph(lambda x: hd.maximum(x, 0) + 1).compile(c, target="cpu").save("model.heddle")
np.save("x", c)
