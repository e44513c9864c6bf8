"""Bundles from Python: arrays of each kind, wrong arguments, files and traces."""

import json
import os
import threading

import numpy as np
import pytest
from bundle_support import expected, inputs, save, saved
from launch_support import STAND_INS, Foreign, run_tests
from support import assert_same

import heddle as hd
from heddle._graph.bundle import Bundle


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save(tmp_path_factory.mktemp("bundle") / "step.heddle", "cpu")


def check(bundle, rows, wrap=lambda x: x):
    x, total, scale = inputs(rows)
    results = bundle.run([wrap(x), wrap(total), scale])
    for actual, wanted in zip([*results, total], expected(rows), strict=True):
        assert_same(actual, wanted)
    return results


def test_a_saved_bundle_runs_on_its_own_target_at_any_size(target, tmp_path):
    bundle = saved(tmp_path, target)
    with hd.target("cpu"):
        for rows in (1, 5, 130, 5):
            check(bundle, rows)


def test_it_describes_what_a_caller_passes(path):
    bundle = Bundle(path)
    assert [(x.name, x.kind, x.shape, x.updated) for x in bundle.arguments] == [
        ("x", "tensor", (None, 8), False),
        ("total", "tensor", (4,), True),
        ("scale", "float", (), False),
    ]
    assert [(x.dtype, x.shape) for x in bundle.results] == [
        ("float32", (None, 4)),
        ("bool", (None, 4)),
    ]
    assert bundle.arena_bytes(inputs(4096)) >= bundle.arena_bytes(inputs(1))


def test_results_are_of_the_callers_kind(path):
    bundle = Bundle(path)
    assert type(check(bundle, 3)[0]) is np.ndarray
    assert type(check(bundle, 3, hd.asarray)[0]) is hd.Array
    assert type(check(bundle, 3, Foreign)[0]) is hd.Array


def test_pytorch_hears_of_an_update(path):
    torch = pytest.importorskip("torch")
    given = []

    def wrap(x):
        given.append(torch.from_numpy(x))
        return given[-1]

    assert [x.dtype for x in check(Bundle(path), 3, wrap)] == [torch.float32, torch.bool]
    assert [x._version for x in given] == [0, 1]


def test_threads_share_a_bundle(path):
    bundle, done = Bundle(path), []

    def work(first):
        for rows in range(first, first + 30):
            check(bundle, rows)
        done.append(first)

    threads = [threading.Thread(target=work, args=(first,)) for first in (1, 10, 200)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(done) == len(threads)


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, t, s: (x, t), "step takes 3 arguments, not 2"),
        (lambda x, t, s: (x.view("i4"), t, s), "argument 'x' must be float32, not int32"),
        (lambda x, t, s: (x[0], t, s), "'x' must have 2 dimensions, not 1"),
        (lambda x, t, s: (x, t[:3], s), "'total' has the extent 3 on dimension 0, and must have 4"),
        (lambda x, t, s: (x[::2], t, s), "'x' has the stride 16 on dimension 0, and must have 8"),
        (lambda x, t, s: (x, np.ones(5, "f4")[1:], s), "'total' must start on a multiple of 16"),
        (lambda x, t, s: (x, read_only(t), s), "'total' is read-only"),
        (lambda x, t, s: (x, x[1, :4], s), "'x' shares memory with argument 'total'"),
        (lambda x, t, s: (x, [1.0] * 4, s), "'total' must be a tensor, not list"),
        (lambda x, t, s: (x, t, t), "'scale' must be a float, not numpy.ndarray"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_runs(path, change, message):
    given = inputs(6)
    with pytest.raises(hd.LaunchError, match=message):
        Bundle(path)(*change(*given))
    assert_same(given[1], inputs(6)[1])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "is damaged: it has .* bytes, which is fewer"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "is damaged: its checksum"),
        (lambda data: data[:8] + b"\2" + data[9:], "has version 2, and this runtime reads"),
        (lambda data: data[:9], "is damaged"),
    ],
)
def test_a_damaged_file_is_named(path, tmp_path, damage, message):
    (tmp_path / "bad").write_bytes(damage(path.read_bytes()))
    with pytest.raises(hd.FileError, match=f"bad: the bundle {message}"):
        hd.load(tmp_path / "bad")


def test_saving_replaces_a_file_whole_or_not_at_all(path, tmp_path):
    bundle = Bundle(path)
    (tmp_path / "old").write_text("old")
    (tmp_path / "link").symlink_to("old")
    with open(tmp_path / "old") as reader:
        bundle.save(tmp_path / "link")
        assert reader.read() == "old"
    check(hd.load(tmp_path / "old"), 3)
    with pytest.raises(hd.FileError, match="none/new: cannot create it: No such file"):
        bundle.save(tmp_path / "none/new")
    assert sorted(os.listdir(tmp_path)) == ["link", "old"]


@pytest.mark.skipif("gfx942" in hd.targets(), reason="needs a machine without this GPU")
def test_a_bundle_for_another_device_is_refused(tmp_path):
    bundle = saved(tmp_path, "gfx942")
    with pytest.raises(hd.LaunchError, match="cannot run on gfx942"):
        bundle(*inputs(3))


def test_a_trace_has_each_step(path, tmp_path):
    bundle = Bundle(path)
    results = bundle.trace(inputs(9), tmp_path / "trace.json")
    assert_same(results[0], expected(9)[0])
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    steps = [each for each in events if each["ph"] == "X"]
    tracks = {each["tid"] for each in events if each["name"] == "thread_name"}
    assert [each["args"]["step"] for each in steps] == list(range(bundle.launches))
    assert all(each["tid"] in tracks and each["dur"] > 0 for each in steps)


@hd.kernel
def checked_copy(x, out):
    value = x[0].load()
    print(f"saw {value}")
    assert value > 0, "not positive"
    out[0].store(value)


@hd.graph
def checked(x):
    out = hd.empty((1,), hd.int32)
    checked_copy[1](x, out)
    return out


def test_print_and_assert_come_through(target, tmp_path, capsys):
    checked.compile(np.ones(1, "i4"), target=target).save(tmp_path / "checked")
    loaded = hd.load(tmp_path / "checked")
    assert loaded(np.array([7], "i4")) == [7]
    assert capsys.readouterr().out == "saw 7\n"
    with pytest.raises(hd.KernelError, match="not positive"):
        loaded(np.array([-7], "i4"))


@hd.kernel
def write_first(x, out):
    out[0].store(x[0].load())


def test_the_simulator_shows_memory_that_no_step_wrote(simulator):
    @hd.graph
    def careless(x):
        out = hd.empty((2,), hd.float32)
        write_first[1](x, out)
        return out

    assert_same(careless(np.ones(1, "f4")), np.array([1, np.nan], "f4"))


def test_against_a_stand_in_driver():
    run_tests("graphs/bundle_stand_in.py", LD_LIBRARY_PATH=STAND_INS)
