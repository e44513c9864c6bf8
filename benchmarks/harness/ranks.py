"""Times work on two CPU ranks, of one thread each, that talk over the loopback device."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .measure import interleave

RANKS = 2
LAUNCHERS = {
    "MPI": (
        f"mpirun --allow-run-as-root --oversubscribe --bind-to none -n {RANKS} --mca pml ob1 "
        "--mca btl self,tcp --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo"
    ).split(),
    "Gloo": [
        sys.executable,
        *("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--no-python"),
        f"--nproc-per-node={RANKS}",
    ],
}


def launch(launcher: Sequence[str], script: str, *arguments: Any) -> Any:
    """Runs a script that calls `serve`, and returns the result. All values travel as JSON."""
    settings = {"OMP_NUM_THREADS": "1", "HEDDLE_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.json")
        command = *launcher, sys.executable, script, path, json.dumps(arguments)
        subprocess.run(command, env=os.environ | settings, check=True, timeout=1200)
        return json.loads(path.read_text())


def serve(function: Callable[..., Any], rank: Callable[[], int]) -> None:
    """Calls `function` with the arguments of `launch`, which gets what it returns on rank 0."""
    result = function(*json.loads(sys.argv[2]))
    if rank() == 0:
        Path(sys.argv[1]).write_text(json.dumps(result))


def time_together(
    works: Sequence[Callable[[], Any]], barrier: Callable[[], Any], rounds: int
) -> list[float]:
    """The seconds of each piece of work, until the last rank has done it."""

    def seconds(work: Callable[[], Any]) -> float:
        barrier()
        start = time.perf_counter()
        work()
        barrier()
        return time.perf_counter() - start

    return interleave(*(functools.partial(seconds, work) for work in works), rounds=rounds)
