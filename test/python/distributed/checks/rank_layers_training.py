"""examples/train_gpt.py under each kind of parallelism: its gradients, and twenty steps' losses."""

import json

import layers_support as plain
from ranks import Skip
from torch.utils import _pytree as pytree
from training_support import (
    SMALL,
    assert_same_curve,
    batch_of,
    reference,
    start_of,
    train_gpt,
    write_text,
)

import heddle as hd
from heddle._distributed import transports

plain.compile_in_turns()


def trained(folder, *options):
    """The losses of a run. Only the first rank writes them."""
    world, path = transports.world(), folder / "losses.json"
    text = write_text(folder, f"texte {world.rank}.txt")
    train_gpt.main([text, *options, "--losses", str(path)])
    world.barrier()
    return json.loads(path.read_text())


def assert_trains(folder, flags):
    """`N` in the flags stands for the number of ranks."""
    options = [*SMALL, *flags.replace("N", str(transports.world().size)).split()]
    args = train_gpt.parse_arguments(["--report", *options])
    mesh = train_gpt.mesh_of(args)
    if mesh.size() != transports.world().size:
        raise Skip(f"needs {mesh.size()} ranks")
    losses, expected = reference(options)
    assert_same_curve(trained(folder, *options), losses)

    text = batch_of(1, args)
    _, gradients = train_gpt.make_gradient(args)(start_of(args, mesh), text[:, :-1], text[:, 1:])
    for path, each in pytree.tree_leaves_with_path(expected):
        plain.assert_close(pytree.key_get(gradients, path), each, pytree.keystr(path))


def check_data(folder):
    assert_trains(folder, "--dp N")


def check_zero_1(folder):
    assert_trains(folder, "--dp N --zero 1")


def check_zero_2(folder):
    assert_trains(folder, "--dp N --zero 2 --micro-batches 2")


def check_zero_3(folder):
    assert_trains(folder, "--dp N --zero 3")


def check_tensor(folder):
    assert_trains(folder, "--tp N")


def check_sequence(folder):
    assert_trains(folder, "--tp N --sequence-parallel")


def check_ring(folder):
    assert_trains(folder, "--cp N")


def check_pipeline(folder):
    assert_trains(folder, "--pp N --layers N --micro-batches 4")


def check_data_by_tensor(folder):
    assert_trains(folder, "--dp 2 --tp 2 --sequence-parallel --zero 3 --recompute")


def check_tensor_by_pipeline(folder):
    assert_trains(folder, "--tp 2 --pp 2 --micro-batches 3")


def check_data_by_pipeline(folder):
    assert_trains(folder, "--dp 2 --pp 2 --micro-batches 3 --zero 1")


def check_resuming_on_another_mesh_with_offloaded_state(folder):
    ranks, saves = str(transports.world().size), ["--checkpoint", str(folder / "saves")]
    trained(folder, *SMALL, *saves, "--steps", "7", "--tp", ranks, "--offload", "host")
    later = "--resume", "--dp", ranks, "--zero", "3", "--offload", str(folder / "état")
    assert_same_curve(trained(folder, *SMALL, *saves, *later), reference(SMALL)[0])


def check_zero_3_keeps_a_share_of_the_state_and_a_few_layers():
    ranks, layers = transports.world().size, 16
    flags = f"--report --dp {ranks} --zero 3 --layers {layers} --width 192 --batch {ranks}"
    args = train_gpt.parse_arguments([*flags.split(), "--context", "2"])
    mesh = train_gpt.mesh_of(args)
    params = start_of(args, mesh)
    given = params, train_gpt.optimizer_state(params, args), batch_of(1, args), 1, 0.01
    compiled = train_gpt.make_step(args, mesh).compile(*given, target="cpu")
    assert 5 < compiled(*given) < 6

    tensors = [x for x in pytree.tree_leaves(given[:2]) if isinstance(x, hd.Sharded)]
    kept = sum(x.local.nbytes for x in tensors)
    weights = sum(x.nbytes for x in pytree.tree_leaves(params))
    assert kept <= 1.1 * 3 * weights / ranks
    # The arena holds the gradients, and the whole weights and gradients on their way.
    in_flight = 3 * weights / layers
    assert kept + compiled.arena_bytes(*given) <= 1.1 * 4 * weights / ranks + in_flight
