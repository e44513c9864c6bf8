"""Offloaded optimizers under PyTorch's kinds of parallelism, against one rank's plain AdamW."""

import copy

import torch
import torch.distributed as dist
from optim_support import SMALL, assert_close, simulated
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor

import heddle as hd


def mesh():
    if not dist.is_initialized():
        dist.init_process_group("gloo")
    return init_device_mesh("cpu", (dist.get_world_size(),))


def models():
    torch.manual_seed(0)
    # The last bias leaves a rank with nothing.
    layers = nn.LayerNorm(30), nn.Linear(30, 96), nn.Tanh(), nn.Linear(96, 31), nn.Linear(31, 1)
    return (model := nn.Sequential(*layers)), copy.deepcopy(model)


def whole(tensors):
    return [x.full_tensor() if isinstance(x, DTensor) else x for x in tensors]


def compare(model, plain, optimizer, splits_batch, clips=True, steps=range(5), reference=None):
    reference = reference or torch.optim.AdamW(plain.parameters(), eps=1e-3)
    for step in steps:
        x = torch.randn(2, 12, 30, generator=torch.Generator().manual_seed(step))
        own = x.chunk(dist.get_world_size(), 1)[dist.get_rank()] if splits_batch else x
        model(own).square().mean().backward()
        plain(x).square().mean().backward()
        optimizer.step()
        if clips:
            norm = nn.utils.clip_grad_norm_(plain.parameters(), 0.1)
            torch.testing.assert_close(torch.tensor(optimizer.grad_norm), norm)
        reference.step()
        model.zero_grad()
        plain.zero_grad()
    assert_close(whole(model.parameters()), plain.parameters())
    return reference


def adamw(model, offload):
    return hd.optim.AdamW(
        model.parameters(), eps=1e-3, offload=offload, budget=SMALL, max_grad_norm=0.1
    )


def check_ddp_replaces_gradients_that_have_left():
    mesh()
    model, plain = models()
    with simulated(haste=1):
        compare(nn.parallel.DistributedDataParallel(model), plain, adamw(model, "host"), True)


def check_fsdp_shares_a_directory_and_its_state_is_distributed(folder):
    from torch.distributed.checkpoint.state_dict import (
        get_optimizer_state_dict,
        set_optimizer_state_dict,
    )
    from torch.distributed.fsdp import fully_shard

    model, plain = models()
    fully_shard(model, mesh=mesh())
    with simulated():
        optimizer = adamw(model, folder)
        reference = compare(model, plain, optimizer, True)
    assert optimizer.report.disk < 0.6 * 8 * sum(x.numel() for x in plain.parameters())
    ours = whole(optimizer.state[x]["exp_avg"] for x in model.parameters())
    assert_close(ours, [reference.state[x]["exp_avg"] for x in plain.parameters()])

    resumed = adamw(model, folder / "resumed")
    set_optimizer_state_dict(model, resumed, get_optimizer_state_dict(model, optimizer))
    compare(model, plain, resumed, True, steps=[5], reference=reference)
    resumed.load_state_dict(reference.state_dict())
    with resumed.overlap():
        compare(model, plain, resumed, True, steps=[6, 7], reference=reference)


def check_tensor_and_sequence_parallel_with_plain_parameters_too(folder):
    from torch.distributed.tensor import Replicate, Shard
    from torch.distributed.tensor.parallel import (
        ColwiseParallel,
        PrepareModuleInput,
        RowwiseParallel,
        SequenceParallel,
        parallelize_module,
    )

    model, plain = models()
    by_sequence = PrepareModuleInput(input_layouts=Replicate(), desired_input_layouts=Shard(1))
    parallelize_module(model, mesh(), {"0": by_sequence})
    plan = {"0": SequenceParallel(), "1": ColwiseParallel(), "3": RowwiseParallel()}
    parallelize_module(model, mesh(), plan)
    compare(model, plain, adamw(model, folder), False)


def check_zero_redundancy_optimizer(folder):
    from torch.distributed.optim import ZeroRedundancyOptimizer

    mesh()
    model, plain = models()
    optimizer = ZeroRedundancyOptimizer(
        model.parameters(), hd.optim.AdamW, eps=1e-3, offload=folder
    )
    compare(nn.parallel.DistributedDataParallel(model), plain, optimizer, True, clips=False)
