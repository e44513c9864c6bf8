"""Runs checks on several ranks, which are started once for all of them.

A module in `distributed/checks/` has functions named `check_...`, which every rank calls in turn.
One that takes `folder` gets a new directory that the ranks share. One that does not apply raises
`ranks.Skip`. In a test module, this makes a test of each check under each launch:

    test_meshes = ranks.tests("rank_meshes", [("mpirun", 2)], thorough=[("torchrun", 3)])

`launch` starts any other program. `python ranks.py mpirun 2 rank_meshes [check ...]` tries checks
out, and shows what they print.
"""

import ast
import contextlib
import functools
import importlib
import inspect
import json
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

HERE = Path(__file__).parent
CHECKS = HERE.parent / "distributed/checks"


class Skip(Exception):
    """The check does not apply to this launch."""


def command(launcher, size):
    """What to put before a program to start it on `size` ranks, over the loopback device only."""
    if launcher == "torchrun":
        options = f"--standalone --local-addr 127.0.0.1 --no-python --nproc-per-node {size}"
        return [sys.executable, "-m", "torch.distributed.run", *options.split()]
    return (
        f"mpirun --allow-run-as-root --oversubscribe --bind-to none -n {size} "
        "--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo"
    ).split()


def launch(launcher, size, *program, timeout=600, env=(), cwd=None):
    """Gives a CompletedProcess whose `stdout` has both streams. A `.py` file is run by Python."""
    program = [sys.executable, *program] if str(program[0]).endswith(".py") else program
    paths = [HERE, CHECKS, HERE.parents[1], *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {
        **os.environ,
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        **dict(env),
    }
    words = [*command(launcher, size), *map(str, program)]
    with subprocess.Popen(
        words,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        env=settings,
        cwd=cwd,
    ) as process:
        try:
            output, _ = process.communicate(timeout=timeout)
        except BaseException as error:
            # Both launchers end their ranks on this signal.
            process.send_signal(signal.SIGTERM)
            output, _ = process.communicate(timeout=60)
            error.add_note(output)
            raise
    return subprocess.CompletedProcess(words, process.returncode, output)


def line(axis):
    """For a check: a mesh of all ranks along one axis."""
    import heddle as hd
    from heddle._distributed import transports

    return hd.Mesh({axis: transports.world().size})


def checks_of(module, folder=CHECKS):
    tree = ast.parse((folder / f"{module}.py").read_text(encoding="utf-8"))
    names = [each.name for each in tree.body if isinstance(each, ast.FunctionDef)]
    return tuple(name for name in names if name.startswith("check_"))


@functools.cache
def outcomes(launcher, size, module, names):
    """For each check that ended, each rank's verdict and its reason; and the launch itself."""
    with tempfile.TemporaryDirectory() as folder:
        ended = launch(launcher, size, __file__, "--rank", folder, module, *names)
        found = {path.stem: json.loads(path.read_text()) for path in Path(folder).glob("*.json")}
    return found, ended


def tests(module, launches, thorough=()):
    """A test for each check under each (launcher, size). It starts only the selected checks."""
    import pytest

    cases = [
        pytest.param(*each, name, id=f"{each[0]}-{each[1]}-{name[6:]}", marks=marks)
        for group, marks in ((launches, ()), (thorough, pytest.mark.thorough))
        for each in group
        for name in checks_of(module)
    ]

    @pytest.mark.parametrize(("launcher", "size", "check"), cases)
    def test(request, launcher, size, check):
        chosen = [x.callspec.params for x in request.session.items if x.function is test]
        names = tuple(x["check"] for x in chosen if (x["launcher"], x["size"]) == (launcher, size))
        found, ended = outcomes(launcher, size, module, names)
        if check not in found or (ended.returncode and check == names[-1]):
            pytest.fail(f"the ranks ended with {ended.returncode}:\n{ended.stdout}", pytrace=False)
        if failures := describe_failures(found[check]):
            pytest.fail(failures, pytrace=False)
        for verdict, reason in found[check]:
            if verdict == "skipped":
                pytest.skip(reason)

    return test


def describe_failures(verdicts):
    pairs = enumerate(verdicts)
    return "\n".join(f"rank {i}: {reason}" for i, (kind, reason) in pairs if kind == "failed")


def attempt(check, folder):
    try:
        check(*[folder][: len(inspect.signature(check).parameters)])
    except Skip as reason:
        return "skipped", str(reason)
    except BaseException:  # pytest.raises fails with one that is no Exception.
        return "failed", traceback.format_exc()
    return "passed", ""


def share(world, verdict):
    """Ranks that are still inside the check meet this one, fail, and then come here too."""
    import heddle as hd
    from heddle._errors import DistributedError

    while True:
        try:
            found = world.all_gather(json.dumps(verdict).encode(), "the end of a check")
        except DistributedError as error:
            error.add_note(verdict[1])
            raise
        except hd.LaunchError:
            continue
        return list(map(json.loads, found))


def serve(folder, module, *names):
    from heddle._distributed import transports

    checks = importlib.import_module(module)
    world = transports.world()
    for name in names:
        own = Path(folder, name)
        with contextlib.suppress(FileExistsError):
            own.mkdir()
        verdicts = share(world, attempt(getattr(checks, name), own))
        if world.rank == 0:
            own.with_suffix(".json").write_text(json.dumps(verdicts))


def main(launcher, size, module, *names):
    names = names or checks_of(module)
    found, ended = outcomes(launcher, int(size), module, names)
    print(ended.stdout, end="")
    failed = ended.returncode
    for name in names:
        verdicts = found.get(name, [("failed", "it did not end")])
        failures = describe_failures(verdicts)
        print(f"{name}: {failures or verdicts[0][0]}")
        failed = failed or bool(failures)
    return failed


if __name__ == "__main__":
    # The checks import this module by its name, and must get the same `Skip`.
    import ranks

    sys.exit(ranks.serve(*sys.argv[2:]) if sys.argv[1] == "--rank" else ranks.main(*sys.argv[1:]))
