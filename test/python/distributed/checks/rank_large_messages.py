"""Messages of more bytes than an int counts. See test_transports.py."""

import numpy as np

from heddle._distributed import transports


def check_gathers_more_than_two_gibibytes():
    world = transports.world()
    words = np.arange(2**29 + 5, dtype=np.uint32)
    first, second = world.all_gather(words if world.rank == 0 else b"short")
    assert second == b"short"
    assert np.array_equal(np.frombuffer(first, np.uint32), words)
