"""How much of a tensor-parallel block's communication hides behind its computation.

Two CPU ranks talk through Gloo in a network namespace of their own, whose loopback device `tc`
slows down. They take turns at a training step with overlap, at one without, and at the step's
collectives alone. What the first saves on the second, over the third, is the share that is hidden.
"""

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
from tensor_parallel import CASES, RANKS, RATE, TINY, Sizes

import heddle as hd
from heddle import parallel

#: Each way. One queue carries both.
GIGABITS = 1
SLOW_LINK = (
    "ip link set lo up mtu 9000 && "
    f"tc qdisc add dev lo root tbf rate {2 * GIGABITS}gbit burst 256kb latency 1s"
)
UNSHARE = ("unshare", "--map-root-user", "--net", "sh", "-c")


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
    import torch
    import torch.distributed as dist

    mesh = hd.Mesh(tp=RANKS)
    x = np.random.default_rng(1).standard_normal(sizes[:3], np.float32)
    steps = [make_step(sizes, mesh, x, overlap) for overlap in (True, False)]
    for _ in range(2):
        ours, theirs = (step() for step in steps)
        if not np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max():
            raise WrongResult("overlap changes the result")
    zeros = torch.zeros(x.shape)

    def communicate() -> None:
        for _ in range(4):
            dist.all_reduce(zeros)

    def timer(work: Callable[[], Any]) -> Timer:
        def seconds() -> float:
            dist.barrier()
            start = time.perf_counter()
            work()
            dist.barrier()
            return time.perf_counter() - start

        return seconds

    return interleave(*map(timer, (*steps, communicate)), rounds=rounds)


def serve(path: str, mode: str) -> None:
    import torch.distributed as dist

    dist.init_process_group("gloo")
    times = race(TINY, 1) if mode == "dry" else race(CASES[-1], 21)
    if dist.get_rank() == 0:
        Path(path).write_text(json.dumps(times))


def can_slow_a_link() -> bool:
    return bool(shutil.which("unshare")) and not (
        subprocess.run([*UNSHARE, SLOW_LINK], capture_output=True, check=False).returncode
    )


def run(is_dry: bool) -> Iterator[Result]:
    import torch  # noqa: F401

    step = Result(f"Tensor-parallel block at {GIGABITS} Gb/s, 2 ranks", "no overlap", None, "ms")
    hidden = Result("Its communication that is hidden", "all of it", 0.5, "ms")
    if cpu_threads() < RANKS and not is_dry:
        yield hidden.skipped("needs a core for each rank")
        return
    if not can_slow_a_link():
        yield hidden.skipped("needs ip, tc, and the right to make a network namespace")
        return
    launcher = f"--standalone --local-addr 127.0.0.1 --nproc-per-node {RANKS}".split()
    settings = {"OMP_NUM_THREADS": "1", "HEDDLE_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "times.json")
        program = __file__, path, "dry" if is_dry else "timed"
        ranks = sys.executable, "-m", "torch.distributed.run", *launcher, *program
        command = *UNSHARE, f'{SLOW_LINK} && exec "$@"', "sh", *ranks
        subprocess.run(command, env=os.environ | settings, check=True, timeout=1200)
        overlapped, blocking, alone = (1e3 * each for each in json.loads(path.read_text()))
    step.ours, step.theirs, step.ratio = overlapped, blocking, blocking / overlapped
    yield step
    hidden.ours, hidden.theirs = blocking - overlapped, alone
    hidden.ratio = hidden.ours / alone
    yield hidden


if __name__ == "__main__":
    serve(*sys.argv[1:])
