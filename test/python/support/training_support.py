"""The model and the optimizer of examples/train_gpt.py, in PyTorch and float64."""

import layers_support as plain
import numpy as np
import torch
import torch.nn.functional as F
from repository import example
from torch.utils import _pytree as pytree

import heddle as hd

train_gpt = example("train_gpt")

TEXT = "Le métier à tisser lève les fils de chaîne, et la navette passe.\n" * 20
MODEL = "--layers 2 --width 32 --heads 4 --key-heads 2"
SMALL = f"{MODEL} --batch 6 --context 14 --steps 20 --lr 0.01 --warmup 4".split()


def write_text(folder, name="tissage été.txt"):
    (path := folder / name).write_bytes(TEXT.encode())
    return str(path)


def start_of(args, mesh):
    specs = train_gpt.placed_weights(args, mesh)
    return train_gpt.initial_values(specs, np.random.default_rng(args.seed), "cpu")


def batch_of(step, args):
    return train_gpt.batch_of(np.frombuffer(TEXT.encode(), np.uint8), step, args)


def loss_of(params, text, heads):
    x = params["embedding"][text[:, :-1]]
    for layer in params["layers"]:
        x = plain.block(x, layer, heads)
    logits = plain.rms_norm(x, params["norm"]) @ params["head"].T
    return F.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())


def reference(options):
    """Each step's loss, and the first step's gradients."""
    args = train_gpt.parse_arguments(["--report", *options])
    args.pp = 1
    params = plain.to_torch(start_of(args, hd.Mesh(dp=1, cp=1, tp=1)))
    leaves = pytree.tree_leaves(params)
    groups = [
        {"params": [x for x in leaves if x.ndim == rank], "weight_decay": decay}
        for rank, decay in ((1, 0.0), (2, 0.1))
    ]
    optimizer, losses = torch.optim.AdamW(groups, betas=(0.9, 0.95)), []
    for step in range(1, args.steps + 1):
        loss = loss_of(params, torch.from_numpy(batch_of(step, args)), args.heads)
        optimizer.zero_grad()
        loss.backward()
        if step == 1:
            gradients = pytree.tree_map(lambda x: x.grad.clone(), params)
        torch.nn.utils.clip_grad_norm_(leaves, 1)
        for group in optimizer.param_groups:
            group["lr"] = args.lr * min(step / args.warmup, (args.warmup / step) ** 0.5)
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.7 * losses[0] or args.steps < 20
    return losses, gradients


def assert_same_curve(losses, expected):
    np.testing.assert_allclose(losses, expected, rtol=2e-4)
