"""Expert parallelism on real ranks against one rank's PyTorch, at sizes that they do not divide."""

import functools

import experts_support as plain
from experts_support import assert_matches, by_graph, mixture, normal
from layers_support import compile_in_turns
from ranks import line

import heddle as hd
from heddle import parallel

compile_in_turns()


def on(mesh):
    """Differentiates with the last two inputs, which are the experts' weights, placed."""

    def differentiate(function, inputs, cotangent):
        placed = [parallel.expert_weight(w, mesh=mesh) for w in inputs[-2:]]
        return by_graph(function, (*inputs[:-2], *placed), cotangent, mesh)

    return differentiate


def assert_layer_matches(mesh, inputs, **options):
    def layer(route, moe, x, router, gate_up, down):
        return moe(x, gate_up, down, *route(x @ router.T, 2, normalize=False))

    x, gate_up, down, _ = inputs
    assert_matches(
        functools.partial(layer, hd.ops.route, functools.partial(parallel.moe, **options)),
        functools.partial(layer, plain.route, plain.moe),
        (x, normal(down.shape[0], x.shape[-1]) / 4, gate_up, down),
        on(mesh),
    )


def check_a_routed_layer():
    assert_layer_matches(line("ep"), mixture(5, 3))
