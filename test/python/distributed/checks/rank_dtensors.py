"""What every rank checks of meshes beside PyTorch: its gradients, and its `DTensor`."""

import pytest
import ranks
import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.testing import assert_close

import heddle as hd
from heddle._distributed import transports

RANK, SIZE, _ = transports.launched()
LINE = hd.Mesh(tp=SIZE)
GRID = hd.Mesh(dp=2, tp=SIZE // 2) if SIZE % 2 == 0 else hd.Mesh(dp=1, tp=SIZE)


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def device_mesh(mesh):
    if transports.world().transport != "torch":
        with pytest.raises(hd.LaunchError, match="torchrun"):
            mesh.to_device_mesh()
        raise ranks.Skip("a DTensor needs torch.distributed")
    return mesh.to_device_mesh()


@hd.graph
def layer(x, up, down):
    hidden = hd.tanh(x @ up)
    return hidden, hidden @ down


def eager_gradients(*inputs):
    x, up, down = (each.detach().clone().requires_grad_() for each in inputs)
    hidden = torch.tanh(x @ up)
    (hidden.square().sum() + (hidden @ down).sin().sum()).backward()
    return x.grad, up.grad, down.grad


def check_pytorch_differentiates_by_local_parts():
    inputs = [each.requires_grad_() for each in (random(3, 4), random(4, 5), random(5, 2))]
    x = inputs[0]
    up, down = (
        hd.shard(inputs[1], None, "tp", mesh=LINE),
        hd.shard(inputs[2], "tp", None, mesh=LINE),
    )
    hidden, out = layer(x, up, down)
    (hidden.local.square().sum() + out.sin().sum()).backward()
    got = x.grad, up.with_local(up.local.grad).full(), down.with_local(down.local.grad).full()
    assert_close(got, eager_gradients(*inputs))


def check_pytorch_differentiates_through_full():
    x = hd.shard(random(5, 2).requires_grad_(), "tp", None, mesh=LINE)
    x.full().square().sum().backward()
    assert_close(x.local.grad, 2 * x.local.detach())


def check_pytorch_cannot_differentiate_a_pipeline():
    w = hd.shard(random(2, 2).requires_grad_(), mesh=LINE, stage=("tp", 0))
    with pytest.raises(hd.LaunchError, match="take the gradient inside the graph"):
        hd.graph(lambda w: hd.sum(w * w))(w)


def check_bfloat16_keeps_its_bits_in_each_memory(folder):
    x = random(5, 3).bfloat16()
    for memory in (None, "host", folder):
        cut = hd.shard(x, "tp", None, mesh=LINE, memory=memory)
        assert_close(cut.full(), x, rtol=0, atol=0)
        assert_close(cut.zeros_like(hd.float32).full(), torch.zeros(5, 3))


def check_dtensors_have_the_same_parts():
    theirs, x = device_mesh(GRID), random(5, 3)
    assert hd.Mesh.from_device_mesh(theirs) == GRID == hd.Mesh.from_device_mesh(theirs["tp"])
    for placements, dims in [
        ((Shard(0), Shard(1)), ("dp", "tp")),
        ((Shard(0), Shard(0)), (("dp", "tp"), None)),
        ((Replicate(), Shard(0)), ("tp", None)),
    ]:
        wanted = distribute_tensor(x, theirs, placements)
        ours = hd.shard(x, *dims, mesh=GRID)
        assert_close(ours.local, wanted.to_local())
        assert ours.to_dtensor().placements == placements
        assert_close(ours.to_dtensor().full_tensor(), x)
        back = hd.Sharded.from_dtensor(wanted)
        assert back.placement == dims
        assert back.local.data_ptr() == wanted.to_local().data_ptr()


def check_other_cuts_become_dtensors_too():
    theirs, x = device_mesh(GRID), random(4 * SIZE, 3)
    for dim in (("tp", "dp"), hd.Parts(2, (-1, "tp"))):
        made = hd.shard(x, dim, None, mesh=GRID).to_dtensor()
        assert_close(made.full_tensor(), x)
        assert_close(hd.Sharded.from_dtensor(made).full(), x)
    with pytest.raises(hd.LaunchError, match="redistribute"):
        hd.Sharded.from_dtensor(DTensor.from_local(x, theirs, [Replicate(), Partial()]))


def check_a_graph_takes_and_gives_dtensors():
    theirs, inputs = device_mesh(LINE), (random(3, 4), random(4, 5), random(5, 2))
    x = inputs[0].clone().requires_grad_()
    up = distribute_tensor(inputs[1], theirs, [Shard(1)]).requires_grad_()
    down = distribute_tensor(inputs[2], theirs, [Shard(0)]).requires_grad_()
    hidden, out = layer(x, up, down)
    assert hidden.placements == (Shard(1),)
    (hidden.full_tensor().square().sum() + out.sin().sum()).backward()
    assert_close((x.grad, up.grad.full_tensor(), down.grad.full_tensor()), eager_gradients(*inputs))

    @hd.graph
    def descend(w):
        w -= 0.5 * w

    with torch.no_grad():
        descend(up)
    assert_close(up.full_tensor(), inputs[1] / 2)


@hd.graph
def halve(w):
    w *= 0.5


def check_a_change_to_a_dtensor_spoils_its_gradient():
    theirs = device_mesh(LINE)
    for square, change in [
        (hd.graph(lambda w: hd.sum(w * w)), lambda w: w.mul_(2)),
        (lambda w: (w * w).sum(), halve),
    ]:
        w = distribute_tensor(random(5, 3), theirs, [Shard(0)]).requires_grad_()
        loss = square(w).full_tensor()
        with torch.no_grad():
            change(w)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def check_results_mix_with_their_arguments():
    theirs, x = device_mesh(GRID)["tp"], random(4, 4)
    left, right = (distribute_tensor(x, theirs, [Shard(dim)]) for dim in (1, 0))
    product, twice = hd.graph(lambda a, b: (a @ b, a + a))(left, right)
    assert_close((product + twice + right).full_tensor(), x @ x + 3 * x)


def check_transposed_and_pending_dtensors():
    theirs, x = device_mesh(LINE), random(4, 3)
    w = distribute_tensor(x.clone(), theirs, [Shard(1)])
    halve(w.T)
    assert_close(w.full_tensor(), x / 2)
    pending = w.redistribute(theirs, [Replicate()], async_op=True)
    assert_close(hd.ops.softmax(pending.to_local()), (x / 2).softmax(1))
    assert_close(hd.graph(lambda w: w + w)(pending).full_tensor(), x)
