"""How much of a tensor-parallel block's communication hides behind its computation.

Two CPU ranks talk over TCP in a network namespace of their own, whose loopback device `tc`
slows down. They take turns at a training step with overlap, at one without, and at the step's
collectives alone. What the first saves on the second, over the third, is the share that is hidden.
"""

import importlib.util
import shutil
import subprocess
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from harness.block import CASES, Sizes, descend, forward
from harness.measure import Result, WrongResult, cpu_threads
from harness.ranks import LAUNCHERS, RANKS, launch, serve, time_together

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
        x = forward(weights, x, sizes.heads)
        # The backward pass needs this, so it cannot hide the last all-reduce of the forward one.
        return hd.mean(x * x)

    @hd.graph(mesh=mesh, overlap=overlap)
    def step(weights: Any, x: Any) -> Any:
        gradients, dx = hd.grad(loss, (0, 1))(weights, x)
        descend(weights, gradients)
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
    return time_together([*steps, lambda: communicate(x)], mesh.barrier, rounds)


def can_slow_a_link() -> bool:
    return bool(shutil.which("unshare")) and not (
        subprocess.run([*UNSHARE, SLOW_LINK], capture_output=True, check=False).returncode
    )


def timed(transport: str, is_dry: bool) -> list[float]:
    launcher = *UNSHARE, f'{SLOW_LINK} && exec "$@"', "sh", *LAUNCHERS[transport]
    request = (TINY, 1) if is_dry else (CASES[-1], 21)
    return [1e3 * each for each in launch(launcher, __file__, *request)]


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
        overlapped, blocking, alone = timed(transport, is_dry)
        yield step.measured(overlapped, blocking)
        hidden.ours, hidden.theirs = blocking - overlapped, alone
        hidden.ratio = hidden.ours / alone
        yield hidden


if __name__ == "__main__":
    serve(lambda sizes, rounds: race(Sizes(*sizes), rounds), hd.Mesh(tp=RANKS).rank)
