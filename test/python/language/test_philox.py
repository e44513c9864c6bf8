"""hd.random."""

import numpy as np
import pytest
from philox_reference import philox, uniform
from support import check

import heddle as hd

# Counter, key and result, from the known-answer tests of Random123.
VECTORS = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


@pytest.mark.parametrize(("counter", "key", "result"), VECTORS)
def test_the_reference_gives_the_published_results(counter, key, result):
    assert philox(counter, key) == result


def test_the_published_result_for_zeros(target):
    check(lambda zero: [hd.random(zero, zero)], [0], [np.float32(0x6627E8 / 2**24)])


def test_all_64_bits_of_seed_and_counter_count(target):
    def f(seed, counters):
        return hd.random(seed, counters), hd.random(2**64 - 1, counters), hd.random(-1, counters)

    seed = 0x299F31D0A4093822
    counters = np.random.default_rng(0).integers(-(2**63), 2**63, (3, 23))
    check(f, [seed, counters], [uniform(seed, counters), *[uniform(-1, counters)] * 2])


def test_dtypes_do_not_matter_and_seeds_broadcast(target):
    seeds, counters = np.array([[1], [255]], np.uint8), np.arange(-3, 4, dtype=np.int32)
    check(lambda *xs: [hd.random(*xs)], [seeds, counters], [uniform(seeds, counters)])


def test_the_tiling_does_not_matter(target):
    @hd.kernel
    def fill(out, seed, BLOCK: hd.Const):
        start = hd.block_id(0) * BLOCK
        out.store(start, hd.random(seed, start + hd.arange(BLOCK)))

    for block in (100, 512):
        out = np.zeros(700, np.float32)
        fill[hd.cdiv(700, block)](out, 42, block)
        np.testing.assert_array_equal(out, uniform(42, np.arange(700)))
