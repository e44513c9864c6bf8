"""What offloading adds to an optimizer: overlap, budgets, reports, and files that may fail."""

import dataclasses
import errno
import gc
import json
import os
import resource
import threading
from collections import defaultdict
from unittest import mock

import optim_support
import pytest
import torch
from launch_support import finish, start_python
from optim_support import (
    MIXED,
    SMALL,
    Reference,
    assert_close,
    assert_equal,
    backward,
    needs_gpu,
    simulated,
    train,
    twins,
)
from support import resident_bytes
from torch import nn

import heddle as hd
from heddle.optim import _files, _lanes, _launches

place = optim_support.place

#: Room for all gradients to leave early, in several buckets.
ROOMY = hd.optim.Budget(buffers=256 << 10)


@pytest.fixture(params=["late", "prompt", pytest.param("gpu", marks=needs_gpu)])
def device(request):
    if request.param == "gpu":
        yield "cuda"
        return
    with simulated(haste=request.param == "prompt"):
        yield "cpu"


def read_trace(path):
    """The start and end of each event, by row."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {x["tid"]: x["args"]["name"] for x in events if x["ph"] == "M"}
    rows = defaultdict(list)
    for x in events:
        if x["ph"] == "X":
            rows[names[x["tid"]]].append((x["ts"], x["ts"] + x["dur"]))
    return rows


def swap_two(tensor):
    tensor.data[[0, 1]] = tensor.data[[1, 0]]


CHANGES = {
    "scaled": lambda p: p[1].grad.mul_(3),
    "scaled unseen": lambda p: p[1].grad.data.mul_(3),
    "one element": lambda p: p[5].grad.data[-1].neg_(),
    "swapped": lambda p: swap_two(p[5].grad),
    "replaced": lambda p: setattr(p[1], "grad", torch.ones_like(p[1])),
    "dropped": lambda p: setattr(p[1], "grad", None),
    "another pass": lambda p: backward(99, p),
    "weights": lambda p: p[5].data.clamp_(-0.5, 0.5),
    "new weights": lambda p: setattr(p[5], "data", p[5].data * 2),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_backward_and_step_counts(device, change):
    ours, theirs = twins(device=device)
    optimizer = hd.optim.AdamW(ours, lr=0.01, offload="host", budget=ROOMY)
    reference = torch.optim.AdamW(theirs, lr=0.01)
    train(3, optimizer, reference)
    for params, each in [(ours, optimizer), (theirs, reference)]:
        backward(3, params)
        CHANGES[change](params)
        each.step()
        each.zero_grad()
    train(2, optimizer, reference, first=4)
    assert_close(ours, theirs)


def test_a_gradient_that_is_changed_and_restored_while_it_leaves():
    with simulated() as device:
        ours, theirs = twins()
        optimizer = hd.optim.AdamW(ours, offload="host", budget=ROOMY)
        reference = torch.optim.AdamW(theirs)
        train(3, optimizer, reference)
        backward(3, ours, theirs)
        ours[5].grad.data *= 4
        assert device.queued > 2
        device.finish()
        ours[5].grad.data /= 4
        optimizer.step()
    reference.step()
    assert_close(ours, theirs)


def test_a_changed_16_bit_weight_replaces_its_master(place):
    ours, theirs = place.twins(torch.bfloat16)
    optimizer, reference = (
        hd.optim.AdamW(ours, **place.options),
        Reference(torch.optim.AdamW, theirs),
    )
    train(3, optimizer, reference)
    ours[5].data[::2] = reference.masters[5].data[::2] = 8.0
    train(1, optimizer, reference, first=3)
    assert_close([optimizer.state[param]["master"] for param in ours], reference.masters)


def test_a_fingerprint_sees_each_bit_and_position(target):
    def digest(*tensors):
        _launches.add_fingerprint(tensors, total := torch.zeros(1, dtype=torch.int64))
        return total.item()

    x, y = torch.arange(1500).bfloat16(), torch.zeros(7).bfloat16()
    variants = [(x, y), (x, -y), (y, x), (x.flip(0), y), (x, torch.eye(7)[6].bfloat16())]
    assert len({digest(*each) for each in variants}) == len(variants)
    assert digest(x, y) == digest(x.clone(), y.clone())


def stack(device, width=64):
    torch.manual_seed(0)
    return nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(6)).to(device)


def last_to_first(layers):
    x = torch.ones(2, layers[0].in_features, device=layers[0].weight.device)
    for layer in reversed(layers):
        x = layer(x).tanh()
    return x.sum()


def test_gradients_leave_once_in_the_last_backward_pass_and_weights_return_in_order(monkeypatch):
    layers, copies = stack("cpu"), []
    copy = torch.Tensor.copy_
    monkeypatch.setattr(
        torch.Tensor,
        "copy_",
        lambda x, y, **_: copies.append((x.data_ptr(), y.data_ptr())) or copy(x, y),
    )
    with simulated(haste=1):
        optimizer = hd.optim.AdamW(layers.parameters(), offload="host", budget=ROOMY)
        for _ in range(3):
            optimizer.zero_grad()
            copies.clear()
            last_to_first(layers).backward()
            assert not copies
            last_to_first(layers).backward()
            early = [source for _, source in copies]
            copies.clear()
            optimizer.step()
    gradients = [layer.weight.grad.data_ptr() for layer in layers]
    weights = [layer.weight.data_ptr() for layer in layers]
    assert [x for x in early if x in gradients] == gradients
    assert not [x for _, x in copies if x in gradients]
    assert [x for x, _ in copies if x in weights] == weights[::-1]


def test_the_trace_has_every_lane_in_a_legal_order(device, tmp_path):
    params, _ = twins(device=device)
    optimizer = hd.optim.AdamW(params, offload=tmp_path, budget=MIXED)
    train(2, optimizer)
    with optimizer.trace(path := tmp_path / "étape 3.json"):
        train(1, optimizer)
    rows = read_trace(path)
    others = {"Backward pass", "Early gradients", "Device updates"}
    others |= {"State to the device", "State to the host"}
    stages = ["To the host", "Disk reads", "Host updates", "To the device", "Disk writes"]
    assert set(rows) == {*stages, *others}
    # The clocks of a GPU and the host agree to some microseconds.
    slack = 200 if device == "cuda" else 0.01
    for fetched, read, updated, returned, written in zip(*map(rows.get, stages), strict=True):
        assert max(fetched[1], read[1]) <= updated[0] + slack
        assert updated[1] <= min(returned[0], written[0]) + slack


def test_files_are_read_and_written_while_the_host_updates(tmp_path, monkeypatch):
    """Each of them waits for the other here, so a step that did one at a time would time out."""
    params, _ = twins(shapes=[(6000,)])
    optimizer = hd.optim.AdamW(params, offload=tmp_path, budget=SMALL)
    train(1, optimizer)
    meeting, calls = threading.Barrier(3, timeout=120), defaultdict(int)

    def meet(holder, name, is_due):
        original = getattr(holder, name)

        def wrapper(*args):
            calls[name] += 1
            if is_due(*args):
                meeting.wait()
                calls["met"] += 1
            return original(*args)

        monkeypatch.setattr(holder, name, wrapper)

    # A bucket has 4,096 bytes of each moment.
    meet(_files.File, "write", lambda _, offset, __: offset == 0)
    meet(_launches.Update, "__call__", lambda *_: calls["__call__"] == 2)
    meet(_files.File, "read", lambda _, offset, __: offset == 3 * 4096)
    train(1, optimizer)
    assert calls["met"] == 3


def test_overlapping_steps_give_the_same_bits(place):
    def run(options, overlaps):
        torch.manual_seed(0)
        model = nn.TransformerEncoderLayer(32, 2, 200, dropout=0).to(place.device)
        optimizer = hd.optim.AdamW(model.parameters(), lr=0.01, **options)
        alias, seen = model.linear2.weight.detach()[-1], []
        with optimizer.overlap() if overlaps else torch.enable_grad():
            for step, x in enumerate(torch.randn(5, 3, 2, 32, device=place.device)):
                model(x).mul(x).sum().backward()
                optimizer.step()
                if step == 1:
                    seen.append(alias.clone())
                if step == 2:
                    seen.append(optimizer.state[model.linear2.weight]["exp_avg"].clone())
                model.zero_grad(set_to_none=step != 3)
        return [*model.parameters(), *seen]

    assert_equal(run(place.options, True), run(place.other_options, False))


def test_the_forward_pass_starts_before_an_overlapping_step_has_ended(tmp_path, monkeypatch):
    layers, plain = stack("cpu", 32), stack("cpu", 32)
    optimizer = hd.optim.AdamW(layers.parameters(), lr=0.1, offload=tmp_path, budget=SMALL)
    turns, update = threading.Semaphore(0), _launches.Update.__call__

    def take_turn(*args):
        assert turns.acquire(timeout=120)
        update(*args)

    @hd.kernel
    def fetch(x, out):
        out.store(0, x[0].load(0, 32))

    monkeypatch.setattr(_launches.Update, "__call__", take_turn)
    for each in (layers, plain):
        last_to_first(each).backward()
    torch.optim.AdamW(plain.parameters(), lr=0.1).step()
    row = torch.empty(32)
    with optimizer.overlap():
        optimizer.step()
        optimizer.zero_grad()
        # Each layer is one bucket.
        for layer, expected in zip(layers[:4], plain, strict=False):
            threading.Timer(0.02, turns.release).start()
            assert_close([layer(torch.eye(32))], [expected.weight.T])
        threading.Timer(0.02, turns.release).start()
        fetch[1](layers[4].weight, row)
        turns.release()
    assert_close([row, *layers.parameters()], [plain[4].weight[0], *plain.parameters()])


@pytest.mark.thorough
def test_compiled_code_sees_the_new_weights_of_an_overlapping_step(tmp_path):
    layers, plain = stack("cpu"), stack("cpu")
    optimizer = hd.optim.SGD(layers.parameters(), 0.1, 0.5, offload=tmp_path, budget=SMALL)
    reference = torch.optim.SGD(plain.parameters(), 0.1, 0.5)
    compiled = torch.compile(last_to_first, backend="heddle")
    compiled(layers)
    with optimizer.overlap():
        for _ in range(3):
            for loss, each in [(compiled(layers), optimizer), (last_to_first(plain), reference)]:
                loss.backward()
                each.step()
                each.zero_grad()
    assert_close(layers.parameters(), plain.parameters())


@pytest.mark.parametrize("copies", [1, 10])
def test_the_report_says_beforehand_what_a_run_takes(tmp_path, copies):
    params, _ = twins(torch.bfloat16, [(16,)] + [(4096,)] * 8 * copies)
    budget = hd.optim.Budget(resident=50_000, streamed=100_000, buffers=64 << 10)
    with simulated() as device:
        optimizer = hd.optim.AdamW(params, offload=tmp_path, budget=budget)
        report = optimizer.report
        assert not device.pinned_bytes and not list(tmp_path.glob("*.state"))
        train(3, optimizer)
        assert optimizer.report == report
    each = 12 * 4096
    assert dataclasses.astuple(report) == (
        12 * 16 + each, 2 * each, 0, (8 * copies - 3) * each, 5 * 8192, 65536,
    )  # fmt: skip
    assert device.pinned_bytes == report.streamed + report.host_buffers
    assert [path.stat().st_size for path in tmp_path.glob("*.state")] == [report.disk]
    assert f"{report.disk:,} bytes" in str(report)


def test_state_on_disk_takes_no_memory_to_step_or_to_load(tmp_path):
    params = [nn.Parameter(torch.zeros(2_000_000, dtype=torch.bfloat16)) for _ in range(4)]
    backward(0, params)
    small = hd.optim.AdamW(twins(torch.bfloat16)[0])
    train(1, small)
    before = resident_bytes()
    optimizer = hd.optim.AdamW(params, offload=tmp_path, budget=hd.optim.Budget(buffers=4 << 20))
    optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
    assert optimizer.report.disk == 96_000_000 > 4 * (resident_bytes() - before)


@needs_gpu
@pytest.mark.parametrize("count", [4, 40])
def test_the_device_holds_only_the_stated_buffers(count):
    params, _ = twins(torch.bfloat16, [(1 << 20,)] * count, "cuda")
    backward(0, params)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    optimizer = hd.optim.AdamW(params, offload="host", budget=hd.optim.Budget(buffers=16 << 20))
    for _ in range(3):
        optimizer.step()
    assert torch.cuda.max_memory_allocated() - before <= optimizer.report.device_buffers + 65536


def test_a_full_disk_changes_nothing_and_the_step_can_be_taken_again(tmp_path):
    ours, theirs = twins()
    optimizer = hd.optim.AdamW(ours, offload=tmp_path, budget=MIXED)
    train(1, hd.optim.AdamW(twins()[0]))  # The disk cache is to be written before the limit.
    backward(0, ours, theirs)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(hd.FileError, match=r"cannot reserve 155,\d+ bytes for optimizer state"):
            optimizer.step()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_equal(ours, theirs)
    assert not list(tmp_path.glob("*.state"))
    optimizer.step()
    torch.optim.AdamW(theirs).step()
    assert_close(ours, theirs)


@pytest.mark.parametrize("overlaps", [False, True])
def test_a_write_that_fails_stops_training_until_a_state_is_loaded(tmp_path, monkeypatch, overlaps):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    ours, theirs = twins()
    optimizer, reference = (
        hd.optim.AdamW(ours, offload=tmp_path, budget=SMALL),
        torch.optim.AdamW(theirs),
    )
    train(1, optimizer, reference)
    with monkeypatch.context() as patch, pytest.raises(hd.FileError, match="No space left"):
        patch.setattr(os, "pwrite", fail)
        with optimizer.overlap() if overlaps else torch.enable_grad():
            train(1, optimizer)
            ours[-1].sum()
            pytest.fail("a parameter was used that the step never reached")
    for use in (optimizer.step, optimizer.state_dict):
        with pytest.raises(hd.FileError, match="load a checkpoint"):
            use()
    optimizer.zero_grad()
    torch._foreach_copy_([x.data for x in ours], [x.data for x in theirs])
    optimizer.load_state_dict(reference.state_dict())
    train(1, optimizer, reference, first=1)
    assert_close(ours, theirs)


def test_a_file_that_was_cut_short(tmp_path):
    optimizer = hd.optim.AdamW(twins()[0], offload=tmp_path)
    train(1, optimizer)
    os.truncate(next(tmp_path.glob("*.state")), 1000)
    with pytest.raises(hd.FileError, match="shortened"):
        train(1, optimizer)


def test_a_directory_that_cannot_be_written(tmp_path):
    (tmp_path / "file").write_text("kept")
    for path in (tmp_path / "file", tmp_path / "file" / "below"):
        with pytest.raises(hd.FileError, match=f"{path}: cannot keep optimizer state there"):
            hd.optim.AdamW(twins()[0], offload=path)
    assert (tmp_path / "file").read_text() == "kept"


def test_a_directory_serves_one_optimizer_until_that_ends(tmp_path):
    def make():
        return hd.optim.AdamW(twins()[0], offload=str(tmp_path))

    train(1, first := make())
    with pytest.raises(hd.FileError, match=rf"in use by another run \(process {os.getpid()} on"):
        make()
    if (child := os.fork()) == 0:
        first.close()
        os._exit(0)
    os.waitpid(child, 0)
    assert len(list(tmp_path.glob("*.state"))) == 1
    with pytest.raises(hd.FileError, match="in use"):
        make()
    kept = first.state_dict()["state"][0]["exp_avg"]
    first.close()
    with pytest.raises(RuntimeError, match="closed"):
        first.step()
    train(1, second := make())
    assert_equal([kept], [second.state_dict()["state"][0]["exp_avg"]])
    second.cycle = second
    del second
    make()
    gc.collect()
    assert not list(tmp_path.glob("*.state"))


@pytest.mark.thorough
def test_a_killed_run_frees_its_directory(tmp_path):
    program = f"""
import os, signal, torch, heddle as hd
weight = torch.ones(100, requires_grad=True)
weight.sum().backward()
optimizer = hd.optim.AdamW([weight], offload={str(tmp_path)!r})
optimizer.step()
print(flush=True)
signal.pause()
"""
    with start_python("-c", program) as other:
        try:
            other.stdout.readline()
            with pytest.raises(hd.FileError, match=f"process {other.pid} on"):
                hd.optim.AdamW(twins()[0], offload=tmp_path)
        finally:
            other.kill()
    assert list(tmp_path.glob("*.state"))
    hd.optim.AdamW(twins()[0], offload=tmp_path)
    assert not list(tmp_path.glob("*.state"))


def test_only_the_optimizer_classes_import_pytorch():
    finish(
        start_python(
            "-c", "import sys, heddle; heddle.optim.adamw; assert 'torch' not in sys.modules"
        )
    )


def test_a_cuda_lane_orders_its_work_by_events_and_unpins_what_it_pinned(monkeypatch):
    cuda = mock.MagicMock(dir(torch.cuda))
    cuda.Event.side_effect = lambda **_: mock.Mock(["record", "synchronize"])
    register = cuda.cudart.return_value.cudaHostRegister
    register.return_value = 0
    monkeypatch.setattr(torch, "cuda", cuda)
    link = _lanes.link_for(torch.device("cuda:1"))
    first = link.current().submit(_lanes.nothing)
    first.end.record.assert_called_once_with(cuda.current_stream.return_value)

    def work():
        cuda.Stream.return_value.wait_event.assert_called_once_with(first.end)
        cuda.stream.assert_called_with(cuda.Stream.return_value)

    (second := link.lane().submit(work, [first])).wait()
    second.end.record.assert_called_once_with(cuda.Stream.return_value)
    second.end.synchronize.assert_called_once()

    address = link.pinned(5000).ctypes.data
    register.assert_called_once_with(address, 5000, 1)
    cuda.cudart.return_value.cudaHostUnregister.assert_called_once_with(address)
    register.return_value = 2
    with pytest.raises(hd.LaunchError, match="cannot pin 5,000 bytes"):
        link.pinned(5000)
