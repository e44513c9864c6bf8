"""hd.optim's optimizers as PyTorch's: the same results, wherever the state lives."""

import copy
import io
import pickle

import optim_support
import pytest
import torch
from optim_support import (
    Reference,
    assert_close,
    assert_equal,
    backward,
    train,
    twins,
)
from torch import nn

import heddle as hd

place = optim_support.place


def masters(optimizer, params):
    return [optimizer.state[param].get("master", param) for param in params]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_a_hundred_steps_of_adamw(place, dtype):
    ours, theirs = twins(dtype, [(37,), (), (50, 90), (0, 3), (5001,)], place.device)
    optimizer = hd.optim.AdamW(ours, lr=3e-3, weight_decay=0.1, **place.options)
    reference = Reference(torch.optim.AdamW, theirs, lr=3e-3, weight_decay=0.1)
    train(100 if dtype != torch.float16 else 3, optimizer, reference)
    assert_close(masters(optimizer, ours), reference.masters)
    assert_equal(ours, [x.to(dtype) for x in masters(optimizer, ours)])
    for name in ("exp_avg", "exp_avg_sq", "step"):
        expected = [reference.optimizer.state[x][name] for x in reference.masters]
        assert_close([optimizer.state[param][name] for param in ours], expected)


@pytest.mark.parametrize(
    "kind, settings",
    [
        ("AdamW", {"amsgrad": True, "maximize": True, "betas": (0.5, 0.6), "eps": 0.1}),
        ("AdamW", {"lr": torch.tensor(0.01), "betas": (0.0, 0.0), "weight_decay": 0}),
        ("SGD", {"lr": 0.1, "weight_decay": 0.1}),
        ("SGD", {"lr": 0.01, "momentum": 0.8, "dampening": 0.3, "weight_decay": 0.1}),
        ("SGD", {"lr": 0.01, "momentum": 0.8, "nesterov": True, "maximize": True}),
    ],
)
def test_settings(place, kind, settings):
    ours, theirs = place.twins()
    optimizer = getattr(hd.optim, kind)(ours, **settings, **place.options)
    train(4, optimizer, getattr(torch.optim, kind)(theirs, **settings))
    assert_close(ours, theirs)


def test_the_step_kernel_and_the_norm_on_each_target(target):
    ours, theirs = twins(torch.bfloat16, [(1030,), (0,), (3, 5), (4100,)])
    optimizer = hd.optim.AdamW(ours, lr=0.01, max_grad_norm=1e3)
    reference = Reference(torch.optim.AdamW, theirs, lr=0.01)
    train(2, optimizer, reference)
    assert_close(masters(optimizer, ours), reference.masters)
    norm = torch.nn.utils.get_total_norm([x.grad for x in reference.masters])
    assert optimizer.grad_norm == pytest.approx(norm.item(), rel=1e-6)


def lion(weight, gradient, average, *, lr=1e-2, betas=(0.9, 0.99)):
    blend = average * betas[0] + gradient * (1 - betas[0])
    sign = hd.where(blend > 0, 1.0, -1.0)
    return weight - lr * sign, average * betas[1] + gradient * (1 - betas[1])


def test_a_rule_of_the_users(place):
    ours, theirs = place.twins()
    optimizer = hd.optim.Optimizer(ours, lion, lr=0.1, **place.options)
    averages = [torch.zeros_like(param) for param in theirs]
    for step in range(4):
        backward(step, ours, theirs)
        optimizer.step()
        for param, average in zip(theirs, averages, strict=True):
            param.data -= 0.1 * (0.9 * average + 0.1 * param.grad).sign()
            average.lerp_(param.grad, 0.01)
    assert_close(ours, theirs)
    assert_close([optimizer.state[param]["average"] for param in ours], averages)


def models(device):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3), nn.Flatten(), nn.Linear(72, 90), nn.GELU(), nn.Linear(90, 4)
    model = nn.Sequential(*layers).to(device, memory_format=torch.channels_last)
    return model, copy.deepcopy(model)


def loss_of(model, seed):
    x = torch.randn(6, 3, 5, 5, generator=torch.Generator().manual_seed(seed))
    return model(x.to(model[0].weight.device)).square().mean()


@pytest.mark.parametrize("is_fused", [False, True], ids=["clip_grad_norm_", "max_grad_norm"])
def test_four_micro_batches_with_clipping_groups_and_a_schedule(place, is_fused):
    def run(model, kind, clips, **options):
        weights, biases = ([p for p in model.parameters() if (p.ndim > 1) == x] for x in (1, 0))
        groups = [{"params": weights}, {"params": biases, "weight_decay": 0, "eps": 1e-3}]
        optimizer = kind(groups, eps=1e-4, **options)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=8)
        norms = []
        for step in range(8):
            for micro_batch in range(4):
                loss_of(model, 4 * step + micro_batch).backward()
            norm = clips and nn.utils.clip_grad_norm_(model.parameters(), 0.4).item()
            optimizer.step()
            norms.append(norm or optimizer.grad_norm)
            schedule.step()
            optimizer.zero_grad(set_to_none=step % 2 == 0)
        return norms

    ours, theirs = models(place.device)
    fused = {"max_grad_norm": 0.4} if is_fused else {}
    norms = run(ours, hd.optim.AdamW, not is_fused, **fused, **place.options)
    assert norms == pytest.approx(run(theirs, torch.optim.AdamW, True), rel=1e-4)
    assert min(norms) < 0.4 < max(norms)
    assert_close(ours.parameters(), theirs.parameters())


@pytest.mark.parametrize("unscales", [False, True])
def test_a_grad_scaler_skips_overflows_and_its_scale_is_undone(place, unscales):
    def run(model, optimizer):
        scaler = torch.amp.GradScaler(place.device, init_scale=1000.0, growth_interval=2)
        for step in range(7):
            scaler.scale(loss_of(model, step)).backward()
            if step in (0, 4):
                model[2].bias.grad[5] = torch.inf
            if unscales:
                scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        return scaler.get_scale(), optimizer.state[model[0].bias]["step"].item()

    ours, theirs = models(place.device)
    optimizer = hd.optim.AdamW(ours.parameters(), eps=1e-3, **place.options)
    assert run(ours, optimizer) == run(theirs, torch.optim.AdamW(theirs.parameters(), eps=1e-3))
    assert_close(ours.parameters(), theirs.parameters())


def test_parameters_without_gradients_and_groups_that_come_later(place):
    ours, theirs = place.twins()
    optimizers = hd.optim.AdamW(ours[:5], **place.options), torch.optim.AdamW(theirs[:5])
    for step in range(8):
        for params, optimizer in zip((ours, theirs), optimizers, strict=True):
            params[0].requires_grad_(step > 4)
            if step == 4:
                optimizer.add_param_group({"params": params[5:], "lr": 0.1, "amsgrad": True})
            backward(step, params)
            params[4].grad = None
            if step % 3 == 0:
                params[1].grad = None
            optimizer.step()
            optimizer.zero_grad()
    assert_close(ours, theirs)
    assert ours[4] not in optimizers[0].state
    optimizers[0].step()
    assert_close(ours, theirs)


def test_any_strides_and_dtypes(place):
    def make():
        random = torch.Generator().manual_seed(0)
        wide = torch.randn(5, 40, 60, generator=random).to(place.device)
        views = (
            wide[0].T,
            wide[1, ::2, 1::3],
            wide[2, :, 7],
            wide[3, 1:].view(6, 5, -1).movedim(0, 2),
        )
        others = wide[4].double(), torch.view_as_complex(wide[4].clone().view(40, 30, 2))
        return wide, [nn.Parameter(x) for x in (*views, *others)]

    (our_memory, ours), (their_memory, theirs) = make(), make()
    optimizers = hd.optim.AdamW(ours, lr=0.01, **place.options), torch.optim.AdamW(theirs, lr=0.01)
    for step in range(4):
        backward(step, ours, theirs)
        for params, optimizer in zip((ours, theirs), optimizers, strict=True):
            params[0].grad = params[0].grad.contiguous()
            params[4].grad = params[4].grad[:1].expand(40, 60)
            optimizer.step()
            optimizer.zero_grad()
    assert_close([our_memory, *ours], [their_memory, *theirs])
    torch.testing.assert_close(ours[4], theirs[4], rtol=0, atol=1e-14)
    assert_close(
        *([x.state[p]["exp_avg"] for p in x.param_groups[0]["params"]] for x in optimizers)
    )


def test_a_closure_hooks_and_a_parameter_that_is_listed_twice(place):
    def run(model, kind, **options):
        with pytest.warns(UserWarning, match="duplicate"):
            optimizer = kind([*model.parameters(), model[2].weight], momentum=0.5, **options)
        events = []
        optimizer.register_step_pre_hook(lambda *_: events.append(model[4].bias.sum().item()))
        optimizer.register_step_post_hook(lambda *_: events.append(model[4].bias.sum().item()))

        def closure():
            optimizer.zero_grad()
            (loss := loss_of(model, 0)).backward()
            return loss

        optimizer.param_groups[0]["momentum"] = 0
        with torch.no_grad():
            return [*(optimizer.step(closure).item() for _ in range(3)), *events]

    ours, theirs = models(place.device)
    expected = run(theirs, torch.optim.SGD, lr=0.1, foreach=False)
    assert run(ours, hd.optim.SGD, lr=0.1, **place.options) == pytest.approx(expected, abs=1e-6)
    assert_close(ours.parameters(), theirs.parameters())


def test_autograd_sees_that_a_step_changed_what_it_saved(place):
    model, _ = models(place.device)
    optimizer = hd.optim.AdamW(model.parameters(), **place.options)
    loss = loss_of(model, 0)
    loss.backward(retain_graph=True)
    optimizer.step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    "kind, settings", [("AdamW", {}), ("SGD", {"momentum": 0.5, "dampening": 0.5})]
)
def test_the_state_dict_moves_to_and_from_pytorch(place, kind, settings):
    def saved(optimizer):
        torch.save(optimizer.state_dict(), file := io.BytesIO())
        return torch.load(io.BytesIO(file.getvalue()), weights_only=True)

    ours, theirs = place.twins()
    unbroken = getattr(torch.optim, kind)(theirs, lr=0.02, **settings)
    first = getattr(torch.optim, kind)(ours, lr=0.02, **settings)
    second, third = getattr(hd.optim, kind)(ours, **place.options), getattr(torch.optim, kind)(ours)
    train(9, unbroken)
    train(3, first)
    second.load_state_dict(saved(first))
    train(3, second, first=3)
    assert saved(second)["param_groups"] == saved(first)["param_groups"]
    third.load_state_dict(saved(second))
    train(3, third, first=6)
    assert_close(ours, theirs)


@pytest.mark.parametrize("way", ["state_dict", "in place", "pickle", "deepcopy"])
def test_a_resumed_run_has_the_same_bits(place, way):
    ours, others = place.twins(torch.bfloat16)
    optimizer = hd.optim.AdamW(ours, max_grad_norm=50.0, **place.options)
    train(3, optimizer)
    if way in ("pickle", "deepcopy"):
        clone = copy.deepcopy if way == "deepcopy" else lambda x: pickle.loads(pickle.dumps(x))
        others, resumed = clone((ours, optimizer))
    else:
        resumed = hd.optim.AdamW(others, max_grad_norm=50.0, **place.other_options)
        torch._foreach_copy_([x.data for x in others], [x.data for x in ours])
        if way == "in place":
            for param, other in zip(ours, others, strict=True):
                for name, tensor in resumed.state_for(other).items():
                    tensor.copy_(optimizer.state[param][name])
            before = resumed.state[others[1]]["master"]
        resumed.load_state_dict((resumed if way == "in place" else optimizer).state_dict())
        assert way != "in place" or resumed.state[others[1]]["master"] is before
    train(3, optimizer, resumed, first=3)
    assert_equal(masters(resumed, others), masters(optimizer, ours))
    assert resumed.report == optimizer.report


def test_changes_to_the_state_count_and_what_was_replaced_stays_whole(place):
    def run(params, optimizer):
        train(2, optimizer)
        kept = optimizer.state_dict()
        early = copy.deepcopy(kept)
        train(1, optimizer, first=2)
        optimizer.load_state_dict(early)
        train(1, optimizer, first=3)
        optimizer.load_state_dict(kept)
        del optimizer.state[params[1]]
        optimizer.state[params[5]]["exp_avg"] = torch.ones_like(params[5])
        optimizer.state[params[7]]["exp_avg_sq"].mul_(2)
        train(2, optimizer, first=4)

    ours, theirs = place.twins()
    run(ours, hd.optim.AdamW(ours, **place.options))
    run(theirs, torch.optim.AdamW(theirs))
    assert_close(ours, theirs)


def test_a_model_may_change_its_dtype_after_the_optimizer_is_made(place):
    model, _ = models(place.device)
    optimizer = hd.optim.SGD(model.parameters(), lr=1.0, momentum=0.5, **place.options)
    for dtype, velocity in [(torch.float32, 1.0), (torch.bfloat16, 1.5)]:
        model.to(dtype, memory_format=torch.contiguous_format)
        before = [param.detach().float().clone() for param in model.parameters()]
        for param in model.parameters():
            param.grad = torch.ones_like(param)
        optimizer.step()
        assert_close(masters(optimizer, model.parameters()), [x - velocity for x in before])


def test_float32_gradients_of_16_bit_parameters(place):
    ours, theirs = place.twins(torch.bfloat16)
    theirs = [param.detach().float().requires_grad_() for param in theirs]
    optimizer, reference = hd.optim.AdamW(ours, **place.options), torch.optim.AdamW(theirs)
    for step in range(2):
        backward(step, theirs)
        for param, other in zip(ours, theirs, strict=True):
            param.grad_dtype = torch.float32
            param.grad = other.grad.clone()
        optimizer.step()
        reference.step()
    assert_close(masters(optimizer, ours), theirs)


def test_sparse_gradients():
    ours, theirs = twins(shapes=[(9, 4)])
    for params, kind in [(ours, hd.optim.SGD), (theirs, torch.optim.SGD)]:
        nn.functional.embedding(torch.tensor([1, 7, 1]), params[0], sparse=True).sum().backward()
        kind(params, lr=0.1).step()
    assert_close(ours, theirs)
    with pytest.raises(RuntimeError, match="sparse"):
        hd.optim.AdamW(ours).step()


@pytest.mark.thorough
def test_a_compiled_training_step(place):
    ours, theirs = models(place.device)
    optimizer = hd.optim.AdamW(ours.parameters(), eps=1e-3, **place.options)
    reference = torch.optim.AdamW(theirs.parameters(), eps=1e-3)

    def step(model, optimizer, x):
        model(x).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    torch.compiler.reset()
    compiled = torch.compile(step, backend="aot_eager")
    for x in torch.randn(4, 6, 3, 5, 5, device=place.device):
        compiled(ours, optimizer, x)
        step(theirs, reference, x)
    assert_close(ours.parameters(), theirs.parameters())


def returns_too_little(weight, gradient, average):
    return weight - gradient


@pytest.mark.parametrize(
    "use, error, message",
    [
        (lambda p: hd.optim.AdamW(p, lr=-1), ValueError, "lr must be"),
        (lambda p: hd.optim.AdamW([{"params": p, "betas": (0.9, 1)}]), ValueError, "betas must"),
        (lambda p: hd.optim.AdamW(p, capturable=True), ValueError, "no step that is capturable"),
        (lambda p: hd.optim.AdamW(p, offload=True), TypeError, 'None, "host" or a directory'),
        (lambda p: hd.optim.AdamW(p, offload="cpu"), ValueError, 'write "./cpu"'),
        (lambda p: hd.optim.AdamW(p, budget=100), TypeError, "hd.optim.Budget"),
        (lambda p: hd.optim.AdamW(p, max_grad_norm=0), ValueError, "must be positive"),
        (lambda p: hd.optim.SGD(p, nesterov=True), ValueError, "Nesterov"),
        (lambda p: hd.optim.Budget(buffers=100), ValueError, "from 65536 on"),
        (lambda p: hd.optim.Optimizer(p, lion, rate=1), TypeError, "it has lr, betas"),
        (lambda p: hd.optim.Optimizer(p, lambda w, g, lr=1: w), TypeError, "no update rule"),
        (lambda p: hd.optim.Optimizer(p, lambda w, g, *, lr: w), TypeError, "a value for 'lr'"),
        (lambda p: hd.optim.Optimizer(p, returns_too_little).step(), hd.CompileError, "returned 1"),
        (
            lambda p: hd.optim.AdamW([p[0].detach().to("meta").requires_grad_()]).report,
            TypeError,
            "on meta",
        ),
    ],
)
def test_misuse(use, error, message):
    params, before = twins()
    backward(0, params)
    with pytest.raises(error, match=message):
        use(params)
    assert_equal(params, before)


def test_a_state_dict_of_other_shapes_is_refused_whole():
    params, others = twins()
    optimizer, other = hd.optim.AdamW(params), hd.optim.AdamW(others[::-1], lr=0.5)
    train(1, optimizer, other)
    with pytest.raises(ValueError, match=r"of parameter 0 has the shape \(64, 64\), but"):
        optimizer.load_state_dict(other.state_dict())
    assert optimizer.param_groups[0]["lr"] == 1e-3 and len(optimizer.state) == len(params)


def test_the_state_of_another_rule_is_refused():
    param = nn.Parameter(torch.ones(3))
    param.grad = torch.ones(3)
    other, optimizer = torch.optim.SGD([param], 0.5, momentum=0.9), hd.optim.AdamW([param], 0.1)
    other.step()
    with pytest.raises(ValueError, match="it has momentum_buffer, but this one keeps exp_avg, "):
        optimizer.load_state_dict(other.state_dict())
    assert optimizer.param_groups[0]["lr"] == 0.1


def test_a_checkpoint_without_masters_loads_in_place(tmp_path):
    param = nn.Parameter(torch.ones(3, dtype=torch.bfloat16))
    param.grad = torch.ones_like(param)
    theirs = torch.optim.AdamW([param], 0.1)
    theirs.step()
    hd.checkpoint.save(tmp_path / "x", {"param": param, "optimizer": theirs})
    expected = param.detach().float()
    param.data.zero_()
    ours = hd.optim.AdamW([param], offload=tmp_path / "disk")
    moment = ours.state_for(param)["exp_avg"]
    hd.checkpoint.load(tmp_path / "x", {"param": param, "optimizer": ours})
    assert ours.state[param]["exp_avg"] is moment and ours.state[param]["step"] == 1
    assert torch.equal(moment, theirs.state[param]["exp_avg"].float())
    assert torch.equal(ours.state[param]["master"], expected)


def test_a_skipped_step_has_an_infinite_norm():
    param, scaler = nn.Parameter(torch.ones(3)), torch.amp.GradScaler("cpu")
    optimizer = hd.optim.AdamW([param], max_grad_norm=1)
    scaler.scale(param.sum() * torch.inf).backward()
    scaler.step(optimizer)
    assert optimizer.grad_norm == torch.inf


def test_a_checkpoint_loads_after_the_file_was_shortened(tmp_path):
    param = nn.Parameter(torch.ones(3))
    param.grad = torch.ones(3)
    state = {"optimizer": (optimizer := hd.optim.AdamW([param], offload=tmp_path))}
    optimizer.step()
    hd.checkpoint.save(tmp_path / "x", state)
    next(tmp_path.glob("*.state")).write_bytes(b"")
    with pytest.raises(hd.FileError, match="load a checkpoint"):
        optimizer.step()
    hd.checkpoint.load(tmp_path / "x", state)
    optimizer.step()
    assert optimizer.state[param]["exp_avg"].tolist() == pytest.approx([0.19] * 3)
