"""The time to partition and plan a 70B model's training step, for 1,024 ranks against 8.

The step is forward, backward and AdamW under ZeRO-3 and tensor parallelism. No rank runs, and no
weight has memory. The time is that from the traced graph to the finished plan.
"""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from harness.measure import Result, Timer, compare_times

import heddle as hd
from heddle import parallel


class Model(NamedTuple):
    layers: int
    width: int
    heads: int
    key_heads: int
    hidden: int
    words: int
    sequence: int


LLAMA_70B = Model(80, 8192, 64, 8, 28672, 128256, 4096)
TINY = Model(1, 128, 8, 8, 128, 128, 16)


def make_weights(model: Model, mesh: hd.Mesh) -> dict[str, Any]:
    width, keys = model.width, model.width // model.heads * model.key_heads

    def spec(*shape: int) -> Any:
        return hd.TensorSpec(shape, hd.bfloat16)

    def layer() -> dict[str, Any]:
        square, narrow = spec(width, width), spec(keys, width)
        attention = {"q": square, "k": narrow, "v": narrow, "out": square}
        up, down = spec(model.hidden, width), spec(width, model.hidden)
        return {
            "attention": parallel.attention_weights(attention, heads=model.heads, mesh=mesh),
            "mlp": parallel.mlp_weights({"gate": up, "up": up, "down": down}, mesh=mesh),
            "norms": [spec(width), spec(width)],
        }

    weights = {
        "table": parallel.column_weight(spec(model.words, width), mesh=mesh),
        "layers": [layer() for _ in range(model.layers)],
        "norm": spec(width),
        "head": parallel.column_weight(spec(model.words, width), mesh=mesh),
    }
    return dict(parallel.spread(weights, "dp", mesh=mesh))


def make_step(model: Model, mesh: hd.Mesh) -> tuple[Any, tuple[Any, ...]]:
    """The graph and its arguments."""

    def loss(weights: Any, ids: Any, labels: Any) -> Any:
        x = parallel.embedding(weights["table"], ids)
        for layer in weights["layers"]:
            y = hd.ops.rms_norm(x, layer["norms"][0])
            x = x + parallel.attention(y, layer["attention"], heads=model.heads, causal=True)
            x = x + parallel.gated_mlp(hd.ops.rms_norm(x, layer["norms"][1]), layer["mlp"])
        logits = parallel.column_linear(hd.ops.rms_norm(x, weights["norm"]), weights["head"])
        return parallel.cross_entropy(logits.reshape(-1, model.words), labels.reshape(-1))

    @hd.graph(mesh=mesh)
    def step(weights: Any, state: Any, ids: Any, labels: Any, number: int) -> Any:
        value, gradients = hd.value_and_grad(loss)(weights, ids, labels)
        hd.optim.update(hd.optim.adamw, weights, gradients, state, step=number, lr=1e-4)
        return value

    weights = make_weights(model, mesh)
    tokens = hd.TensorSpec((mesh.size("dp"), model.sequence), hd.int64)
    ids = hd.shard(tokens, "dp", None, mesh=mesh)
    return step, (weights, hd.optim.init(hd.optim.adamw, weights), ids, ids, 1)


def timer(model: Model, mesh: hd.Mesh, target: str) -> Timer:
    step, arguments = make_step(model, mesh)
    compiled = step.compile(*arguments, target=target)

    def seconds() -> float:
        start = time.perf_counter()
        compiled.ir("plan")
        return time.perf_counter() - start

    return seconds


def run(is_dry: bool) -> Iterator[Result]:
    model, target = (TINY, "cpu") if is_dry else (LLAMA_70B, "sm_90")
    many, few = hd.Mesh(dp=128, tp=8), hd.Mesh(dp=2, tp=4)
    row = Result("Planning a 70B model's step for 1,024 ranks", "8 ranks", 0.5, "ms")
    timers = timer(model, many, target), timer(model, few, target)
    yield compare_times(row, *timers, rounds=1 if is_dry else 3)
