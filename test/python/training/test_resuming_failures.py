"""A run's directory, and what becomes of it when things go wrong."""

import errno
import os
import threading
from pathlib import Path

import numpy as np
import pytest
import ranks
from launch_support import finish, start_python

import heddle as hd
from heddle.checkpoint import _writing

test_ranks = ranks.tests(
    "rank_resuming", [("mpirun", 2)], thorough=[("torchrun", 3), ("torchrun", 4), ("mpirun", 4)]
)


@pytest.fixture(scope="module")
def forked(tmp_path_factory):
    """A process without threads forks for each check, so it imports PyTorch only once."""
    program, folder = Path(__file__).with_name("fork_resuming.py"), tmp_path_factory.mktemp("forks")
    finish(start_python(program, folder, OMP_NUM_THREADS=1, HEDDLE_CACHE_DIR=folder / "cache"))
    return folder


@pytest.mark.parametrize("check", ranks.checks_of("fork_resuming", Path(__file__).parent))
def test_processes(forked, check):
    assert (forked / f"{check}.txt").read_text() == "passed"


def state(value):
    return {"x": np.full(100, value), "value": value}


def restored(saves, **options):
    target = state(-1)
    step = saves.restore(target, **options)
    assert step == target["value"] and (target["x"] == step).all()
    return step


@pytest.fixture
def saves(tmp_path):
    with hd.checkpoint.Manager(tmp_path / "run é", keep=2) as manager:
        assert manager.restore(state(0)) is None
        for step in (1, 2):
            manager.save(step, state(step), wait=True)
        yield manager


def names(saves):
    return sorted(set(os.listdir(saves.directory)) - {".heddle-checkpoints.lock"})


def test_training_goes_on_while_the_snapshot_is_written(saves, monkeypatch):
    may_write, write = threading.Event(), _writing.save_file
    monkeypatch.setattr(_writing, "save_file", lambda *a: may_write.wait(600) and write(*a))
    live = {**state(3), "list": [1]}
    saves.save(3, live)
    live["x"] += 1
    live["list"].append(2)
    progress = saves.steps, saves.latest
    may_write.set()
    assert progress == ([1, 2], 3)
    assert restored(saves) == 3 and hd.checkpoint.load(saves.directory)["list"] == [1]


def test_only_old_checkpoints_are_removed(saves):
    for name in ("notes", "step-1", "step-00000000.best"):
        (saves.directory / name).mkdir()
    saves.save(10**9, state(10**9), wait=True)
    assert names(saves) == [
        "notes",
        "step-00000000.best",
        "step-00000002",
        "step-1",
        "step-1000000000",
    ]
    assert restored(saves) == 10**9


def test_everything_is_durable_before_it_is_published(saves, monkeypatch):
    events, fsync = [], os.fsync

    def record(descriptor):
        events.append((Path(os.readlink(f"/proc/self/fd/{descriptor}")).name[:8], saves.steps))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    saves.save(3, state(3), wait=True)
    before = [(name, [1, 2]) for name in ("rank-000", "manifest", ".writing")]
    assert events == [*before, ("run é", [1, 2, 3])]


@pytest.mark.parametrize("failing", range(3))
def test_a_background_error_is_raised_by_the_next_call(saves, monkeypatch, failing):
    calls, fsync = iter(range(100)), os.fsync

    def fail(descriptor):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fail)
    saves.save(3, state(3))
    with pytest.raises(hd.FileError, match="step-00000003: cannot write it: No space left"):
        saves.save(4, state(4))
    assert (names(saves), saves.latest) == (["step-00000001", "step-00000002"], 2)
    saves.save(3, state(3))
    assert restored(saves) == 3


def test_nothing_is_overwritten(saves):
    with pytest.raises(hd.FileError, match="it has step 2 already, so it cannot take step 2"):
        saves.save(2, state(7))
    with pytest.raises(hd.FileError, match="it exists already"):
        hd.checkpoint.save(saves.path(2), state(7))
    with pytest.raises(hd.FileError, match="in use by a Manager of this process"):
        hd.checkpoint.Manager(saves.directory)
    assert restored(saves) == 2


def test_going_back_sets_later_steps_aside(saves):
    saves.save(9, state(9))
    assert restored(saves, step=2) == 2 and saves.steps == [2, 9]
    saves.save(3, state(3))
    assert restored(saves) == 3
    [aside] = saves.directory.glob("abandoned-step-00000009-*")
    assert hd.checkpoint.load(aside)["value"] == 9


def test_any_changed_byte_is_found_before_the_state_changes(saves):
    for file in saves.path(2).iterdir():
        intact = file.read_bytes()
        flipped = [intact[:i] + bytes([x ^ 1]) + intact[i + 1 :] for i, x in enumerate(intact)]
        for damaged in (*flipped[::5], intact[:-1], intact + b"\n", b"", None):
            file.unlink() if damaged is None else file.write_bytes(damaged)
            target = state(-1)
            with pytest.raises(hd.FileError, match=file.name) as error:
                saves.restore(target)
            assert target["value"] == -1 and (target["x"] == -1).all()
        assert "step=1" in error.value.__notes__[0]
        with pytest.raises(hd.FileError):
            hd.checkpoint.verify(saves.path(2))
        assert restored(saves, step=1) == 1
        file.write_bytes(intact)
    hd.checkpoint.verify(saves.path(2))


def test_a_newer_version_is_refused(saves):
    manifest = saves.path(2) / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(hd.FileError, match="version 2, and this release reads 1; upgrade Heddle"):
        saves.restore(state(0))
    assert saves.steps == [1, 2]


def test_wrong_arguments(saves, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"lacks step 5; its steps are \[1, 2\]"):
        saves.restore(state(0), 5)
    with pytest.raises(FileNotFoundError, match="no checkpoint"):
        hd.checkpoint.load(tmp_path)
    with pytest.raises(hd.FileError, match="cannot write it: Not a directory"):
        hd.checkpoint.Manager(saves.path(1) / "manifest.json")
    with pytest.raises(ValueError, match="'keep' must be 1 or more"):
        hd.checkpoint.Manager(tmp_path, keep=0)
    with pytest.raises(TypeError, match="'step' must be an integer"):
        saves.save(3.0, state(3))
    saves.close()
    with pytest.raises(ValueError, match="is closed"):
        saves.save(3, state(3))


def test_one_checkpoint_is_not_taken_for_an_empty_run(saves):
    with pytest.raises(hd.FileError, match="it is one checkpoint, and not the directory of a run"):
        hd.checkpoint.Manager(saves.path(2))
    (saves.directory / "manifest.json").write_text("{}")
    saves.close()
    hd.checkpoint.Manager(saves.directory).close()


def test_a_path_from_home_that_is_not_utf8(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    name = os.fsdecode(b"caf\xe9")
    with hd.checkpoint.Manager(f"~/{name}") as saves:
        saves.save(1, state(1))
        assert restored(saves) == 1
    hd.checkpoint.save(f"~/{name}/one", state(2))
    hd.checkpoint.verify(f"~/{name}/one")
    assert hd.checkpoint.load(f"~/{name}/one")["value"] == 2
    assert os.listdir(tmp_path) == [name]
