"""Checks of hd.checkpoint that need processes to kill, limit or start afresh.

`python fork_resuming.py FOLDER [check ...]` leaves each one's verdict in that folder.
"""

import contextlib
import os
import random
import resource
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
import pytest
import ranks
import torch
import torch._dynamo  # An optimizer would import it in every child.
from resuming_support import Training, same

import heddle as hd
from heddle.checkpoint import _planning


def fork(work, *args):
    """Runs `work` in a child, and returns its pid."""
    if pid := os.fork():
        return pid
    signal.alarm(600)
    try:
        work(*args)
    except SystemExit:
        raise
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def status(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def state(step):
    whole = np.arange(20_000).reshape(200, 100)
    return {"step": step, "a": whole + step, "b": torch.tensor(whole * step), "c": whole - step}


def save_forever(folder, reports, rank, size, meeting):
    _planning.FILE_BYTES = 1 << 16
    if size > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group("gloo", meeting.as_uri(), rank=rank, world_size=size)
    saves = hd.checkpoint.Manager(folder, keep=1)
    for step in range((saves.latest or 0) + 1, 10**9):
        start = time.monotonic()
        saves.save(step, state(step), wait=step % 3 == 0)
        saves.wait()
        if rank == 0:
            os.write(reports, f"{step} {time.monotonic() - start}\n".encode())


def save_until_a_rank_dies(*args):
    with pytest.raises(hd.DistributedError, match="rank"):
        save_forever(*args)


def kill_during_saves(folder, size, times):
    rng, interrupted, run = random.Random(size), 0, folder / "run"
    # By chance the first kills may all fall between two saves.
    for attempt in range(10 * times):
        if attempt >= times and interrupted:
            break
        source, sink = os.pipe()
        meeting = folder / f"meeting-{attempt}"
        pids = [
            fork(save_until_a_rank_dies, run, sink, rank, size, meeting) for rank in range(size)
        ]
        os.close(sink)
        with open(source) as reports:
            lines = [reports.readline() for _ in range(2)]
            time.sleep(rng.uniform(0, 2) * float(lines[-1].split()[1]))
            os.kill(victim := pids.pop(rng.randrange(size)), signal.SIGKILL)
            assert status(victim) == -signal.SIGKILL
            assert all(status(pid) == 0 for pid in pids)
            durable = int([*lines, *reports][-1].split()[0])
        interrupted += any(run.glob(".writing-*"))
        with hd.checkpoint.Manager(run) as saves:
            target = state(-1)
            step = saves.restore(target)
            assert step >= durable and same(target, state(step))
            for each in saves.steps:
                hd.checkpoint.verify(saves.path(each))
            assert len(os.listdir(run)) == len(saves.steps) + 1 <= 3
    assert interrupted


def check_twenty_kills(folder):
    kill_during_saves(folder, 1, 20)


def check_kills_of_one_rank_in_two(folder):
    kill_during_saves(folder, 2, 6)


def check_a_new_process_resumes_bit_for_bit(folder):
    def run(seed, name, end):
        training = Training(seed, lambda p: hd.optim.AdamW(p, offload=folder / "offload"))
        with hd.deterministic(), hd.checkpoint.Manager(folder / name) as saves:
            training.run(end - (saves.restore(training.state) or 0))
            saves.save(end, training.state)
        torch.save(training.results(), folder / f"{name}.pt")

    for arguments in ((0, "unbroken", 20), (0, "resumed", 10), (1, "resumed", 20)):
        assert status(fork(run, *arguments)) == 0
    unbroken, resumed = (torch.load(folder / f"{name}.pt") for name in ("unbroken", "resumed"))
    assert len(unbroken[2]) == 20 and same(resumed, unbroken)


def check_a_directory_has_one_run(folder):
    def intrude():
        with pytest.raises(hd.FileError, match=rf"in use by another run \(process {os.getppid()} "):
            hd.checkpoint.Manager(folder)
        assert hd.checkpoint.load(folder)["step"] == 1

    with hd.checkpoint.Manager(folder) as saves:
        saves.save(1, state(1), wait=True)
        assert status(fork(intrude)) == 0
        source, sink = os.pipe()
        worker = fork(lambda: (os.write(sink, b"."), signal.pause()))
        os.read(source, 1)
    try:
        # A child that is still there does not hold the lock.
        hd.checkpoint.Manager(folder).close()
    finally:
        os.kill(worker, signal.SIGKILL)
        status(worker)


def check_a_write_that_does_not_fit(folder):
    def run():
        with hd.checkpoint.Manager(folder, keep=1) as saves:
            saves.save(1, state(1), wait=True)
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
            for wait in (True, False):
                with pytest.raises(hd.FileError, match="00002: cannot write it: File too large"):
                    saves.save(2, state(2), wait=wait)
                    saves.wait()
                assert len(os.listdir(folder)) == 2
            saves.save(2, {"step": 2})

    assert status(fork(run)) == 0
    assert hd.checkpoint.load(folder) == {"step": 2}


def check_an_error_at_exit_fails_the_process(folder):
    def run(step, limit):
        os.dup2(os.open(folder / "errors", os.O_WRONLY | os.O_CREAT), 2)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        hd.checkpoint.Manager(folder).save(step, state(step))
        sys.exit(0)

    assert (status(fork(run, 1, 10**9)), status(fork(run, 2, 100_000))) == (0, 1)
    assert "the last checkpoint was not saved" in (folder / "errors").read_text()
    assert same(hd.checkpoint.load(folder), state(1))


def check_an_unwritable_directory(folder):
    def run():
        # Root may write anywhere, and another user cannot reach the folder by its whole path.
        os.chdir(folder)
        here = Path("/proc/self/cwd")
        saves = hd.checkpoint.Manager(here)
        saves.save(1, state(1), wait=True)
        folder.chmod(0o555)
        if os.getuid() == 0:
            os.setuid(65534)
        with pytest.raises(hd.FileError, match="00002: cannot write it: Permission denied"):
            saves.save(2, state(2))
        with pytest.raises(hd.FileError, match="new: cannot write it: Permission denied"):
            hd.checkpoint.Manager(here / "new")
        assert same(hd.checkpoint.load(here), state(1))

    os.umask(0o022)
    assert status(fork(run)) == 0
    folder.chmod(0o755)


def check_state_on_disk_takes_bounded_memory(folder):
    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10

    def run():
        _planning.FILE_BYTES = 2 << 20
        with hd.checkpoint.Manager(folder / "run") as saves:
            for step, rows in enumerate((2, 96)):
                before, path = peak(), folder / f"{rows}.bin"
                with path.open("wb") as file:
                    for row in range(rows):
                        np.full(1 << 18, row, np.float32).tofile(file)
                target = np.memmap(folder / f"{rows}.new", np.float32, "w+", shape=(rows << 18,))
                saves.save(step, {"x": np.memmap(path, np.float32, "r")})
                # The snapshot must not depend on the file any more.
                path.write_bytes(b"")
                saves.restore({"x": target})
        assert peak() - before < 24 << 20
        assert (target.reshape(rows, -1) == np.arange(rows)[:, None]).all()

    assert status(fork(run)) == 0


def main(root, *names):
    warnings.filterwarnings("ignore", ".*fork.*", DeprecationWarning)
    for name in names or ranks.checks_of("fork_resuming", Path(__file__).parent):
        folder, verdict = Path(root, name), "passed"
        folder.mkdir(parents=True)
        with open(folder.with_suffix(".txt"), "a", 1) as log, contextlib.redirect_stderr(log):
            try:
                globals()[name](folder)
            except Exception:
                verdict = traceback.format_exc()
            log.write(verdict)


if __name__ == "__main__":
    main(*sys.argv[1:])
