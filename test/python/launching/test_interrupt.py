"""Ctrl-C during a `cpu` launch."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from launch_support import put, result_of

import heddle as hd


@hd.kernel
def dawdle(out, steps):
    x = out[hd.block_id(0)].load()
    for _ in range(steps):
        x = hd.sqrt(x + 2)
    out[hd.block_id(0)].store(x)


def launch_and_interrupt(out, handler):
    """Each block takes about a millisecond, and the signal comes after the first."""

    def interrupt():
        while not out[0]:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, handler)
    thread = threading.Thread(target=interrupt, daemon=True)
    thread.start()
    try:
        with hd.target("cpu"):
            dawdle[len(out)](out, 200_000)
        thread.join()
    finally:
        signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_between_blocks():
    out = np.zeros(10_000 * len(os.sched_getaffinity(0)))
    with pytest.raises(KeyboardInterrupt):
        launch_and_interrupt(out, signal.default_int_handler)
    assert np.unique(out.round(6)).tolist() == [0, 2]
    assert result_of(put, 3) == 3


def test_a_handler_of_the_program_lets_the_launch_finish():
    out, seen = np.zeros(200 * len(os.sched_getaffinity(0))), []
    launch_and_interrupt(out, lambda number, frame: seen.append(number))
    np.testing.assert_allclose(out, 2)
    assert seen == [signal.SIGINT]
