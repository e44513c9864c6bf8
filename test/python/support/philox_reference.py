"""Philox4x32-10 in plain Python."""

import numpy as np


def philox(counter, key):
    (a, b, c, d), (k, m) = counter, key
    for _ in range(10):
        p, q = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = q[0] ^ b ^ k, q[1], p[0] ^ d ^ m, p[1]
        k, m = (k + 0x9E3779B9) % 2**32, (m + 0xBB67AE85) % 2**32
    return [a, b, c, d]


@np.vectorize(otypes=[np.float32])
def uniform(seed, counter):
    key, words = (divmod(int(x) % 2**64, 2**32)[::-1] for x in (seed, counter))
    return (philox([*words, 0, 0], key)[0] >> 8) / 2**24
