"""Runs commands in an environment that has Heddle, and nothing else on its PATH."""

import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")


def run(*command, status=0, **options):
    """Gives what the command printed, on both streams."""
    done = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
        **options,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


class Installed:
    def __init__(self, environment, folder):
        self.environment, self.folder = environment, folder
        (self.package,) = environment.glob("lib/python3*/site-packages/heddle")
        self.variables = {"PATH": str(environment / "bin"), "HOME": str(folder), "LANG": "C.UTF-8"}
        shutil.copytree(PROGRAMS, folder, dirs_exist_ok=True)

    def run(self, *command, **options):
        return run(*command, cwd=self.folder, env=self.variables, **options)

    def start(self, *command, **options):
        return subprocess.Popen(command, cwd=self.folder, env=self.variables, **options)

    def ask(self, flag):
        return Path(self.run("python", "-m", "heddle", flag).removesuffix("\n"))
