"""How much of a tensor-parallel block's communication hides behind its computation.

Two CPU ranks talk over TCP in a network namespace of their own, whose loopback device `tc`
slows down. They take turns at a training step with overlap, at one without, and at the step's
collectives alone. What the first saves on the second, over the third, is the share that is hidden.
"""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from measure import Result, Timer, WrongResult, cpu_threads, interleave
from tensor_parallel import CASES, RANKS, RATE, Sizes

import heddle as hd
from heddle import parallel

TINY = Sizes(2, 8, 32, 4, 2, 48)
#: Each way. One queue carries both.
GIGABITS = 1
SLOW_LINK = (
    "ip link set lo up mtu 9000 && "
    f"tc qdisc add dev lo root tbf rate {2 * GIGABITS}gbit burst 256kb latency 1s"
)
UNSHARE = ("unshare", "--map-root-user", "--net", "sh", "-c")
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


def make_weights(sizes: Sizes, mesh: hd.Mesh) -> list[dict[str, Any]]:
    random = np.random.default_rng(0)
    width, keys = sizes.width, sizes.width // sizes.heads * sizes.key_heads

    def draw(**shapes: tuple[int, int]) -> dict[str, Any]:
        return {
            name: random.standard_normal(shape, np.float32) * shape[1] ** -0.5
            for name, shape in shapes.items()
        }

    square, up = (width, width), (sizes.hidden, width)
    attention = draw(q=square, k=(keys, width), v=(keys, width), out=square)
    return [
        parallel.attention_weights(attention, heads=sizes.heads, mesh=mesh),
        parallel.mlp_weights(draw(gate=up, up=up, down=up[::-1]), mesh=mesh),
        {name: np.ones(width, np.float32) for name in ("first", "second")},
    ]


def make_step(sizes: Sizes, mesh: hd.Mesh, x: Any, overlap: bool) -> Callable[[], Any]:
    def loss(weights: Any, x: Any) -> Any:
        attention, mlp, norms = weights
        y = hd.ops.rms_norm(x, norms["first"])
        x = x + parallel.attention(y, attention, heads=sizes.heads, causal=True)
        x = x + parallel.gated_mlp(hd.ops.rms_norm(x, norms["second"]), mlp)
        # The backward pass needs this, so it cannot hide the last all-reduce of the forward one.
        return hd.mean(x * x)

    @hd.graph(mesh=mesh, overlap=overlap)
    def step(weights: Any, x: Any) -> Any:
        gradients, dx = hd.grad(loss, (0, 1))(weights, x)
        for group, found in zip(weights, gradients, strict=True):
            for name in group:
                group[name] -= RATE * found[name]
        return dx

    weights = make_weights(sizes, mesh)
    return lambda: step(weights, x)


def race(sizes: Sizes, rounds: int) -> list[float]:
    mesh = hd.Mesh(tp=RANKS)
    x = np.random.default_rng(1).standard_normal(sizes[:3], np.float32)
    steps = [make_step(sizes, mesh, x, overlap) for overlap in (True, False)]
    for _ in range(2):
        ours, theirs = (step() for step in steps)
        if not np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max():
            raise WrongResult("overlap changes the result")

    def sum_four_times(x: Any) -> Any:
        for _ in range(4):
            x = hd.all_reduce(x, "tp")
        return x

    communicate = hd.graph(hd.shard_map(sum_four_times, [None], None), mesh=mesh)

    def timer(work: Callable[[], Any]) -> Timer:
        def seconds() -> float:
            mesh.barrier()
            start = time.perf_counter()
            work()
            mesh.barrier()
            return time.perf_counter() - start

        return seconds

    return interleave(*map(timer, (*steps, lambda: communicate(x))), rounds=rounds)


def serve(path: str, mode: str) -> None:
    times = race(TINY, 1) if mode == "dry" else race(CASES[-1], 21)
    if hd.Mesh(tp=RANKS).rank() == 0:
        Path(path).write_text(json.dumps(times))


def can_slow_a_link() -> bool:
    return bool(shutil.which("unshare")) and not (
        subprocess.run([*UNSHARE, SLOW_LINK], capture_output=True, check=False).returncode
    )


def launch(transport: str, is_dry: bool) -> list[float]:
    settings = {"OMP_NUM_THREADS": "1", "HEDDLE_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "times.json")
        program = sys.executable, __file__, path, "dry" if is_dry else "timed"
        command = *UNSHARE, f'{SLOW_LINK} && exec "$@"', "sh", *LAUNCHERS[transport], *program
        subprocess.run(command, env=os.environ | settings, check=True, timeout=1200)
        return [1e3 * each for each in json.loads(path.read_text())]


def find_obstacle(transport: str, is_dry: bool) -> str | None:
    if cpu_threads() < RANKS and not is_dry:
        return "needs a core for each rank"
    if not can_slow_a_link():
        return "needs ip, tc, and the right to make a network namespace"
    if transport == "MPI":
        return None if shutil.which("mpirun") else "needs Open MPI"
    return None if importlib.util.find_spec("torch") else "needs torch"


def run(is_dry: bool) -> Iterator[Result]:
    for transport in ["MPI"] if is_dry else LAUNCHERS:
        link = f"{transport} at {GIGABITS} Gb/s"
        step = Result(f"Tensor-parallel block, {link}", "no overlap", None, "ms")
        hidden = Result(f"Hidden communication, {link}", "all of it", 0.5, "ms")
        if obstacle := find_obstacle(transport, is_dry):
            yield hidden.skipped(obstacle)
            continue
        overlapped, blocking, alone = launch(transport, is_dry)
        step.ours, step.theirs, step.ratio = overlapped, blocking, blocking / overlapped
        yield step
        hidden.ours, hidden.theirs = blocking - overlapped, alone
        hidden.ratio = hidden.ours / alone
        yield hidden


if __name__ == "__main__":
    serve(*sys.argv[1:])
