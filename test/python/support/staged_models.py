"""Small models for pipelines. `xp` is `heddle`, or `torch` for the reference."""

import numpy as np
from support import normal, whole

import heddle as hd
from heddle._graph.trees import leaves_of, map_tensors

WIDTH, WORDS = 12, 19


def random(*shape, seed=0):
    return (normal(*shape, dtype=np.float64, seed=seed) / np.sqrt(shape[0])).astype(np.float32)


def language_model(layers, width=WIDTH, tied=False):
    blocks = [
        {
            "gain": 1 + random(width, seed=i),
            "up": random(width, 2 * width, seed=i),
            "down": random(2 * width, width, seed=i),
            "bias": random(width, seed=100 + i),
        }
        for i in range(layers)
    ]
    ends = {"table": random(WORDS, width)} | ({} if tied else {"head": random(width, WORDS)})
    return {"blocks": blocks, **ends}


def on_stages(params, mesh):
    """Also splits the blocks as Megatron does, if the mesh has the axis for that."""
    blocks = params["blocks"]
    if "tp" in mesh.axes:
        dims = {"gain": [None], "up": [None, "tp"], "down": ["tp", None], "bias": [None]}
        blocks = [{k: hd.shard(x, *dims[k], mesh=mesh) for k, x in b.items()} for b in blocks]
    ends = {"table": 0, "head": mesh.size("pp") - 1}
    return {"blocks": hd.parallel.stages(blocks, mesh=mesh)} | {
        k: hd.shard(params[k], mesh=mesh, stage=("pp", at)) for k, at in ends.items() if k in params
    }


def tokens(rows, length=3):
    ids, labels = np.random.default_rng(rows).integers(WORDS, size=(2, rows, length))
    return ids, labels


def block(xp, p, h):
    normed = h / xp.sqrt((h * h).mean(-1)[..., None] + 1e-5) * p["gain"]
    return h + xp.tanh(normed @ p["up"]) @ p["down"] + p["bias"]


def logits(xp, params, ids, block=block):
    h = params["table"][ids]
    for p in params["blocks"]:
        h = block(xp, p, h)
    return h @ (params["head"] if "head" in params else params["table"].T)


def loss(xp, params, ids, labels, block=block):
    cross_entropy = hd.ops.cross_entropy if xp is hd else xp.nn.functional.cross_entropy
    return cross_entropy(logits(xp, params, ids, block).reshape(-1, WORDS), labels.reshape(-1))


def in_torch(tree, requires_grad=False):
    import torch

    def convert(x):
        x = torch.tensor(np.asarray(x, np.float64) if x.dtype.kind != "i" else x)
        return x.requires_grad_(requires_grad)

    return map_tensors(convert, tree)


def reference(function, params, *batch):
    """The value and the gradients that PyTorch finds, in float64."""
    import torch

    params = in_torch(params, requires_grad=True)
    value = function(torch, params, *in_torch(batch))
    value.backward()
    return value, map_tensors(lambda x: 0 * x if x.grad is None else x.grad, params)


def assert_close(got, wanted, tolerance=2e-5):
    for x, y in zip(leaves_of(got), leaves_of(wanted), strict=True):
        x, y = whole(x), y.detach().numpy()
        assert x.shape == y.shape
        np.testing.assert_allclose(x.astype(np.float64), y, atol=tolerance, rtol=10 * tolerance)
