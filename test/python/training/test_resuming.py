"""What hd.checkpoint saves and restores, in one process."""

import collections
import copy
import dataclasses
import errno
import math
import os
import random
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from resuming_support import Training, recorded_state, same

import heddle as hd
from heddle.checkpoint import _planning


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "essai n° 1"


def blank(x):
    return torch.zeros_like(x) if isinstance(x, torch.Tensor) else np.zeros_like(x)


def test_plain_values_come_back_with_their_types(folder):
    state = {
        "numbers": [0, -(2**100), 0.1, -0.0, math.inf, True, None, np.float32(0.1), np.int8(-3)],
        "text": ('é "\\\n\ud800', b"\0\xff", {1, "a"}, ml_dtypes.bfloat16(1.5)),
        "keys": {1: "a", "1": "b", (2, "x"): "c", None: "d"},
        "milestones": collections.Counter([3, 3, 7]),
    }
    hd.checkpoint.save(folder, {**state, "nan": math.nan})
    loaded = hd.checkpoint.load(folder)
    assert math.isnan(loaded.pop("nan"))
    assert loaded.pop("text") == state.pop("text")
    assert repr(loaded) == repr(state)


def test_tensors_of_every_type_and_layout(folder):
    rng = np.random.default_rng(0)
    base = rng.uniform(0, 7, (6, 10))
    numpy_types = bool, "u2", "i8", "f2", ">f4", "c16", ml_dtypes.bfloat16, ml_dtypes.int4
    torch_types = torch.bfloat16, torch.float8_e4m3fnuz, torch.complex64, torch.uint32, torch.bool
    tensors = [
        *(base.astype(dtype) for dtype in numpy_types),
        *(torch.tensor(base).to(dtype) for dtype in torch_types),
        *(base.T, base[::-1, ::3], np.broadcast_to(base[0], (4, 10)), base[:0], np.array(2.5)),
        *(torch.tensor(base).T, torch.tensor(3), torch.ones(2, 0), torch.tensor(base * 1j).conj()),
    ]
    names = {"a/b": base + 1, "a": {"b": base + 2}, "__metadata__": base + 3, 1: base, "1": -base}
    hd.checkpoint.save(folder, {"tensors": tensors, **names})
    assert same(hd.checkpoint.load(folder), {"tensors": tensors, **names})
    targets = [blank(x) for x in tensors]
    targets[0] = np.zeros((6, 20), bool)[::-1, ::2]
    state = hd.checkpoint.load(folder, {"tensors": list(targets)})
    assert same(targets, tensors)
    assert all(new is old for new, old in zip(state["tensors"], targets, strict=True))


def test_a_tensor_loads_into_another_framework(folder):
    jnp = pytest.importorskip("jax.numpy")
    values = np.arange(6, dtype=np.float32)
    hd.checkpoint.save(folder, {"a": jnp.array(values), "b": values, "c": hd.asarray(values)})
    state = {"a": hd.empty(6, hd.float32), "b": jnp.zeros(6), "c": torch.zeros(6)}
    hd.checkpoint.load(folder, state)
    assert all(np.array_equal(x, values) for x in state.values())


def test_containers_keep_their_identity(folder):
    @dataclasses.dataclass(frozen=True)
    class Progress:
        tokens: int
        mean: np.ndarray

    Pair = collections.namedtuple("Pair", "count x")
    saved = {"losses": [3.0, 2.0], "progress": Progress(7, np.ones(2)), "pair": Pair(1, np.ones(1))}
    hd.checkpoint.save(folder, saved)
    losses, mean = [], np.zeros(2)
    state = {"losses": losses, "progress": Progress(0, mean), "pair": Pair(0, np.zeros(1))}
    hd.checkpoint.load(folder, state)
    assert (losses, list(mean)) == ([3.0, 2.0], [1, 1])
    assert (state["progress"].tokens, state["pair"].count) == (7, 1)


@pytest.mark.parametrize("order", ["cpu", "sm_90"])
def test_quantized_weights_stay_packed_and_suit_any_target(folder, order):
    rng = np.random.default_rng(0)
    codes, scales = rng.integers(0, 8, (64, 250), np.uint8), rng.random((64, 2), np.float32)

    def weight(codes, scales, group=128):
        return hd.Quantized(hd.asarray(codes, hd.uint3, packed=order), scales, group=group)

    hd.checkpoint.save(folder, {"w": weight(codes, scales)})
    assert sum(file.stat().st_size for file in folder.iterdir()) < codes.size * 0.6
    target = weight(blank(codes), blank(scales))
    hd.checkpoint.load(folder, {"w": target})
    for w in (target, hd.checkpoint.load(folder)["w"]):
        assert same([w.codes.numpy(), w.scales, w.group], [codes, scales, 128])
    with pytest.raises(hd.FileError, match="'w/group' was saved as 128, but the state has 125"):
        hd.checkpoint.load(folder, {"w": weight(codes, scales, 125)})


def test_a_quantized_module(folder):
    first, second = (hd.QuantizedLinear(hd.quantize(torch.randn(8, 128), hd.int4)) for _ in "12")
    hd.checkpoint.save(folder, {"layer": first})
    hd.checkpoint.load(folder, {"layer": second})
    assert same(second.state_dict(), first.state_dict())


OPTIMIZERS = {
    "AdamW": lambda p, _: torch.optim.AdamW(p, 0.01),
    "SGD": lambda p, _: torch.optim.SGD(p, 0.01, momentum=0.9),
    "Adafactor": lambda p, _: torch.optim.Adafactor(p),
    "host": lambda p, _: hd.optim.AdamW(p, 0.01, offload="host"),
    "disk": lambda p, scratch: hd.optim.AdamW(p, 0.01, offload=scratch),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_fresh_or_used_optimizer_resumes_bit_for_bit(folder, tmp_path, name):
    def start(seed):
        dtype = torch.bfloat16 if name in ("host", "disk") else torch.float32
        return Training(seed, lambda p: OPTIMIZERS[name](p, tmp_path / str(seed)), dtype)

    with hd.checkpoint.Manager(folder) as saves:
        first = start(0)
        first.run(3)
        saves.save(3, first.state)
        first.run(4)
        expected, second = copy.deepcopy(first.results()), start(1)
        for _ in ("fresh", "used"):
            assert saves.restore(second.state) == 3
            second.run(4)
            assert same(second.results(), expected)


@pytest.mark.parametrize("names", [("AdamW", "disk"), ("disk", "AdamW"), ("host", "disk")])
def test_state_moves_between_optimizers_and_memories(folder, tmp_path, names):
    first, second = (Training(0, lambda p, n=n: OPTIMIZERS[n](p, tmp_path / n)) for n in names)
    first.run(3)
    hd.checkpoint.save(folder, first.state)
    first.run(3)
    hd.checkpoint.load(folder, second.state)
    second.run(3)
    torch.testing.assert_close(second.model.state_dict(), first.model.state_dict())


def test_a_checkpoint_repairs_an_optimizer_whose_disk_failed(folder, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    training = Training(0, lambda p: OPTIMIZERS["disk"](p, tmp_path / "state"))
    with hd.checkpoint.Manager(folder) as saves:
        training.run(1)
        saves.save(1, training.state, wait=True)
        training.run(1)
        expected = copy.deepcopy(training.results())
        with monkeypatch.context() as patch, pytest.raises(hd.FileError):
            patch.setattr(os, "pwrite", fail)
            training.run(1)
        with pytest.raises(hd.FileError, match="only some parameters updated"):
            saves.save(2, training.state)
        saves.restore(training.state)
    training.run(1)
    assert same(training.results(), expected)


def test_parameters_go_by_name_and_wrappers_do_not_count(folder):
    first, second = Training(0), Training(1, lambda p: torch.optim.AdamW(list(p)[::-1]))
    first.run(1)
    wrapper = torch.nn.ModuleDict({"_orig_mod": first.model})
    hd.checkpoint.save(folder, {"model": wrapper, "optimizer": first.optimizer})
    hd.checkpoint.load(folder, {"model": second.model, "optimizer": second.optimizer})
    for p, q in zip(first.model.parameters(), second.model.parameters(), strict=True):
        assert same([q, second.optimizer.state.get(q)], [p, first.optimizer.state.get(p)])
    # Without the model, there is only the order.
    third = Training(2)
    hd.checkpoint.load(folder, {"optimizer": third.optimizer})
    assert same(third.optimizer.state_dict(), first.optimizer.state_dict())
    with pytest.raises(hd.FileError, match=r"a parameter of \(8, 4\), but the state has one of"):
        hd.checkpoint.load(folder, {"optimizer": second.optimizer})


def test_random_generators_continue(folder):
    kinds = np.random.PCG64, np.random.Philox, np.random.MT19937, np.random.SFC64
    own = [random.Random(), np.random.RandomState(), *(np.random.Generator(k()) for k in kinds)]
    state = {"global": hd.checkpoint.RandomState(), "own": own, "torch": torch.Generator()}

    def draw():
        numbers = [x.random() for x in (*own, random, np.random)] + [np.random.normal()]
        return [*numbers, torch.rand(1).item(), torch.rand(1, generator=state["torch"]).item()]

    draw()
    hd.checkpoint.save(folder, state)
    expected = draw()
    hd.checkpoint.load(folder, state)
    assert draw() == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"z": np.zeros(4)}, r"'z' was saved as float64 of shape \(3,\), but .* \(4,\)"),
        ({"z": np.zeros(3, "f4")}, "'z' was saved as float64 .* the state has float32"),
        ({"z": [np.zeros(3)]}, "'z' was saved as a tensor, but the state has a list of 1"),
        ({"z": np.broadcast_to(0.0, 3)}, "cannot load into 'z': it is read-only"),
        ({"z": torch.zeros(3, device="meta")}, "'z': it is on the meta device"),
        ({"other": 0}, "it lacks 'other'"),
        ({"model": torch.nn.Sequential()}, "the state has no place for 'model/0.weight'"),
        ({"data": np.random.RandomState()}, "'data/@0' is not of this kind of generator"),
        ({"data": 0}, "'data' was saved as an hd.checkpoint.PerRank"),
        ({"optimizer": torch.optim.SGD([torch.ones(1)])}, "saved as an AdamW, but .* a SGD"),
    ],
)
def test_a_state_that_does_not_fit_is_left_alone(folder, change, message):
    first, second = Training(0), Training(1)
    first.run(1)
    hd.checkpoint.save(folder, {**first.state, "z": np.ones(3)})
    before = copy.deepcopy(second.results())
    state = {key: value for key, value in second.state.items() if key not in change}
    if "model" in change:
        del state["optimizer"]
    with pytest.raises((hd.FileError, ValueError), match=message):
        hd.checkpoint.load(folder, state | change)
    assert same(second.results(), before)


def test_without_strict_each_side_may_have_more(folder):
    hd.checkpoint.save(folder, {"w": {"a": np.ones(1), "b": np.ones(1)}})
    state = {"w": {"a": np.zeros(1), "c": np.zeros(1)}, "step": 5}
    hd.checkpoint.load(folder, state, strict=False)
    assert same(state, {"w": {"a": np.ones(1), "c": np.zeros(1)}, "step": 5})


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"a": [print]}, "cannot save 'a/0': .* holds no pickles"),
        ({"a": np.array([None])}, "cannot save 'a': it has the type object"),
        ({"a": torch.eye(2).to_sparse()}, "cannot save 'a': it is not a dense tensor"),
        ({"a": {print: 1}}, "'a' has the key"),
        (torch.nn.Identity(), "the state must be a dict"),
    ],
)
def test_what_cannot_be_saved_is_named(tmp_path, state, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hd.checkpoint.save(tmp_path / "x", state)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_large_tensors_span_files_that_pytorch_reads(folder, monkeypatch):
    monkeypatch.setattr(_planning, "FILE_BYTES", 1024)
    state = {"tall": torch.randn(301, 3), "wide": torch.randn(2, 700).T.contiguous().T}
    hd.checkpoint.save(folder, state)
    sizes = [file.stat().st_size for file in folder.glob("*.safetensors")]
    assert len(sizes) >= 9 and max(sizes) < 1500
    theirs = {key: blank(x) for key, x in state.items()}
    dcp.load(theirs, storage_reader=dcp.HuggingFaceStorageReader(str(folder)), no_dist=True)
    assert same(theirs, state) and same(hd.checkpoint.load(folder), state)


def test_version_1_keeps_loading(tmp_path):
    """The folder is what `python resuming_support.py FOLDER` recorded. It must never change."""
    shutil.copytree(Path(__file__).parent / "data/checkpoint-v1", tmp_path / "step-00000002")
    expected, state = recorded_state(0), recorded_state(1)
    with hd.checkpoint.Manager(tmp_path) as saves:
        assert saves.restore(state) == 2
    for each in (expected, state):
        w, model, optimizer, data = map(each.pop, ("w", "model", "optimizer", "data"))
        each["w"] = w.codes.numpy(), w.scales
        each["objects"] = model.state_dict(), optimizer.state_dict()["state"], data.random()
    assert same(state, expected)
