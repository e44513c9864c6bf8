"""Tensors of a graph on the host and on disk."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import ranks

import heddle as hd

WIDTH = 32

test_on_ranks = ranks.tests("rank_memories", [("mpirun", 3)], thorough=[("torchrun", 2)])


@pytest.fixture(params=["host", "disk"])
def memory(request, tmp_path):
    if request.param == "host":
        return "host"
    (folder := tmp_path / "état 1").mkdir()
    return str(folder)


def read(x):
    return np.array(x.local if isinstance(x, hd.Sharded) else x)


def spec(shape, dtype=hd.float32, memory=None):
    plain = hd.TensorSpec(shape, dtype)
    return hd.shard(plain, memory=memory) if memory else plain


def make_model(layers, rng):
    weights = [rng.standard_normal((WIDTH, WIDTH), np.float32) / 6 for _ in range(layers)]
    return weights, rng.standard_normal((16, WIDTH), np.float32)


def loss(weights, x, activations=None):
    for weight in weights:
        x = hd.tanh(x.to(weight.dtype) @ weight)
        x = hd.shard(x, memory=activations) if activations else x
    return hd.sum(x * x)


def reference_gradients(weights, x):
    outputs = [*itertools.accumulate(weights, lambda x, w: np.tanh(x @ w), initial=x.astype(float))]
    gradients, flowing = [], 2 * outputs[-1]
    for weight, before, after in reversed([*zip(weights, outputs, outputs[1:], strict=False)]):
        flowing = flowing * (1 - after**2)
        gradients.insert(0, before.T @ flowing)
        flowing = flowing @ weight.T
    return gradients


def train(weights, state, x, step, clip=None, kept=None):
    gradients = hd.grad(loss)(weights, x)
    gradients = hd.shard(gradients, memory=kept) if kept else gradients
    hd.optim.update(
        hd.optim.adamw, weights, gradients, state, step=step, lr=0.01, max_grad_norm=clip
    )


def compile_training(layers, memory, *, width=256, dtype=hd.bfloat16, **options):
    weights = [spec((width, width), dtype) for _ in range(layers)]
    state = hd.optim.init(hd.optim.adamw, weights, lambda x, _: hd.shard(x, memory=memory))
    step = hd.graph(lambda *args: train(*args, **options))
    return step.compile(weights, state, spec((8, width)), 1, target="sm_90")


def moved(compiled, source, target):
    return sum(x.bytes for x in compiled.transfers if (x.source, x.target) == (source, target))


@pytest.mark.parametrize("clip", [None, 0.5])
def test_offloaded_state_follows_pytorch(target, memory, clip):
    torch = pytest.importorskip("torch")
    weights, x = make_model(3, np.random.default_rng(0))
    theirs = [torch.tensor(w, requires_grad=True) for w in weights]
    optimizer = torch.optim.AdamW(theirs, lr=0.01)
    state = hd.optim.init(hd.optim.adamw, weights, lambda x, _: hd.shard(x, memory=memory))
    step = hd.graph(lambda *args: train(*args, clip=clip, kept=clip and memory))
    for number in range(1, 4):
        step(weights, state, x, number)
        optimizer.zero_grad()
        y = torch.tensor(x)
        for weight in theirs:
            y = torch.tanh(y @ weight)
        y.square().sum().backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(theirs, clip)
        optimizer.step()
    for ours, moment, weight in zip(weights, state["exp_avg"], theirs, strict=True):
        np.testing.assert_allclose(ours, weight.detach(), atol=1e-4)
        np.testing.assert_allclose(read(moment), optimizer.state[weight]["exp_avg"], atol=1e-4)


@pytest.mark.parametrize("what", ["parameters", "activations"])
def test_gradients_of_what_is_kept_away(target, memory, what):
    weights, x = make_model(6, np.random.default_rng(1))
    expected = reference_gradients(weights, x)
    if what == "parameters":
        gradients = hd.grad(loss)(hd.shard(weights, memory=memory), x)
    else:
        gradients = hd.grad(lambda weights, x: loss(weights, x, memory))(weights, x)
    for ours, theirs in zip(gradients, expected, strict=True):
        np.testing.assert_allclose(read(ours), theirs, atol=1e-3)


def test_parameters_are_updated_where_they_live(target, memory):
    weights, x = make_model(3, np.random.default_rng(2))
    expected = [w - 0.1 * g for w, g in zip(weights, reference_gradients(weights, x), strict=True)]

    @hd.graph
    def step(weights, x):
        for weight, gradient in zip(weights, hd.grad(loss)(weights, x), strict=True):
            weight -= 0.1 * gradient

    kept = hd.shard(weights, memory=memory)
    step(kept, x)
    for ours, theirs in zip(kept, expected, strict=True):
        np.testing.assert_allclose(read(ours), theirs, atol=1e-4)


def test_state_of_several_chunks_at_any_size(target, tmp_path):
    @hd.graph
    def step(weight, master, moment, gradient, rate):
        moment[...] = 0.5 * moment + gradient.to(hd.float32)
        master -= rate * moment
        weight[...] = master.to(hd.bfloat16)

    rng = np.random.default_rng(3)
    # The second size makes the extent a symbol, and the third leaves some of its chunks empty.
    for size in [7, 2**22 + 4097, 5]:
        master, moment, gradient = rng.integers(-99, 99, (3, size)).astype(np.float32)
        weight = np.zeros(size, ml_dtypes.bfloat16)
        kept = hd.shard(master, memory=tmp_path), hd.shard(moment, memory="host")
        step(weight, *kept, gradient.astype(weight.dtype), 0.25)
        moment = 0.5 * moment + gradient
        master -= 0.25 * moment
        np.testing.assert_array_equal(read(kept[0]), master)
        np.testing.assert_array_equal(read(kept[1]), moment)
        assert np.array_equal(weight, master.astype(weight.dtype))


def test_only_narrow_gradients_and_parameters_cross(memory):
    compiled = compile_training(4, memory)
    parameters = 4 * 256 * 256
    # A step reads the old parameter beside its gradient.
    assert moved(compiled, "device", "host") == 4 * parameters
    assert moved(compiled, "host", "device") == 2 * parameters
    (footprint,) = compiled.memory
    assert footprint.arguments == 2 * parameters + 8 * 256 * 4
    assert footprint.memories[memory] - footprint.arenas[memory] == 12 * parameters
    if memory != "host":
        assert moved(compiled, memory, "host") == moved(compiled, "host", memory) == 12 * parameters
    assert {kernel.target for kernel in compiled.kernels} == {"sm_90", "cpu"}


@pytest.mark.parametrize("dtype", [hd.bfloat16, hd.float32])
def test_buffers_do_not_grow_with_the_layers(memory, dtype):
    (few,), (many,) = (compile_training(n, memory, dtype=dtype).memory for n in (8, 24))
    activations = 16 * 8 * 256 * 8
    assert many.arena <= few.arena + activations
    assert many.arenas["host"] <= few.arenas["host"]


def test_buffers_do_not_grow_with_a_tensor_on_disk(tmp_path):
    (small,), (large,) = (compile_training(1, tmp_path, width=n).memory for n in (4096, 16384))
    assert large.memories["host"] == small.memories["host"]


def test_gradients_leave_before_their_norm_is_known(memory):
    kept = None if memory == "host" else memory
    (footprint,) = compile_training(24, memory, clip=1.0, kept=kept).memory
    assert footprint.arena < 24 * 256 * 256 * 2 / 3


def test_kept_activations_leave_the_device(memory):
    def measure(activations):
        gradient = hd.grad(lambda weights, x: loss(weights, x, activations))
        return gradient.compile([spec((64, 64))] * 32, spec((4096, 64))).memory[0].arena

    assert measure(memory) < measure(None) / 3


def test_a_slice_is_fetched_alone(target, memory):
    table = np.arange(8 * 5 * 3, dtype=np.float32).reshape(8, 5, 3)
    f = hd.graph(lambda table, x: (table[2] + x, hd.shard(table[:, 1] * x[0], memory=memory)))
    row, kept = f(hd.shard(table, memory=memory), table[0])
    np.testing.assert_array_equal(row, table[2] + table[0])
    np.testing.assert_array_equal(read(kept), table[:, 1] * table[0, 0])
    assert kept.memory == memory
    compiled = hd.graph(lambda table: table[2] + 1).compile(spec(table.shape, memory=memory))
    assert moved(compiled, memory, "device") == 5 * 3 * 4


def test_state_of_every_kind(target, memory):
    @hd.graph
    def step(count, seen, table, empty, x, at):
        count += 1
        seen |= x > 0
        table[at] = x[:2] * count.to(hd.float32)
        empty *= 2
        return table[at[::-1]]

    x, at = np.arange(-7, 8, dtype=np.float32).reshape(5, 3), np.array([3, 1])
    state = np.array(2), x == -3, np.ones((4, 3), np.float32), np.ones((0, 3), np.float16)
    kept = hd.shard(state, memory=memory)
    np.testing.assert_array_equal(step(*kept, x, at), 3 * x[1::-1])
    state[2][at] = 3 * x[:2]
    for ours, theirs in zip(kept, [3, state[1] | (x > 0), *state[2:]], strict=True):
        np.testing.assert_array_equal(read(ours), theirs)


@hd.kernel
def halve(x):
    at = hd.block_id(0) * 64
    x.store(at, x.load(at, 64) * 0.5)


def test_a_kernel_updates_state_through_the_device(target, memory):
    state = hd.shard(np.arange(100, dtype=np.float32), memory=memory)
    hd.graph(lambda x: halve[2](x))(state)
    np.testing.assert_array_equal(read(state), np.arange(100) / 2)


def test_a_recomputed_layer_starts_from_a_kept_input(target, memory):
    weights, x = make_model(5, np.random.default_rng(4))

    def saving(weights, x):
        for weight in weights:
            x = hd.recompute(lambda x, w: hd.tanh(x @ w))(hd.shard(x, memory=memory), weight)
        return hd.sum(x * x)

    for ours, theirs in zip(
        hd.grad(saving)(weights, x), reference_gradients(weights, x), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def run_program(steps, tensors, keep, product):
    """Each step appends a value, or writes one over an argument."""
    values = list(tensors)
    for kind, first, second, memory in steps:
        a, b = values[first % len(values)], values[second % len(values)]
        if kind == "update":
            tensors[first % len(tensors)][...] = b + 0
            continue
        make = {
            "mix": lambda: (a + b) * 0.5,  # noqa: B023
            "decay": lambda: a * 0.75 + 1,  # noqa: B023
            "product": lambda: product(a, b) * 0.0625,  # noqa: B023
            "transpose": lambda: a.T + 0,  # noqa: B023
            "reshape": lambda: (a.reshape(-1) * 0.5).reshape(a.shape),  # noqa: B023
            "scale": lambda: a * b[1, 2] * 0.25,  # noqa: B023
            "keep": lambda: keep(a, memory),  # noqa: B023
        }
        values.append(make[kind]())
    return [x + 0 for x in values[-2:]], keep(values[-3], steps[0][3])


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.thorough) for n in range(4, 16))]
)
def test_random_programs_in_random_memories(target, tmp_path, seed):
    rng = np.random.default_rng(seed)
    memories = ["device", "host", str(tmp_path)]
    kinds = ["decay", "product", "transpose", "reshape", "scale", "keep", *["mix", "update"] * 2]
    steps = [
        (str(rng.choice(kinds)), *rng.integers(1000, size=2).tolist(), str(rng.choice(memories)))
        for _ in range(24)
    ]
    arrays = list(rng.standard_normal((5, 8, 8), np.float32))
    placed = [hd.shard(x.copy(), memory=str(rng.choice(memories))) for x in arrays]
    ours = hd.graph(
        lambda tensors: run_program(
            steps, tensors, lambda x, memory: hd.shard(x, memory=memory), lambda a, b: a @ b
        )
    )(placed)
    theirs = run_program(steps, arrays, lambda x, _: x.copy(), np.matmul)
    for x, y in zip([*ours[0], ours[1], *placed], [*theirs[0], theirs[1], *arrays], strict=True):
        np.testing.assert_allclose(read(x), y, rtol=1e-4, atol=1e-5)
