"""The commands of the wheel. Each becomes the native program, so its status and signals are that
program's own. This lies outside the package, which takes far longer to import than they to run."""

import importlib.util
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these, and a new program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "heddle/bin" / name, [name, *sys.argv[1:]])


def heddle_run() -> NoReturn:
    _become("heddle-run")


def kernel_opt() -> NoReturn:
    # NVIDIA's package puts ptxas on no PATH.
    spec = importlib.util.find_spec("nvidia")
    folders = (spec and spec.submodule_search_locations) or ()
    tools = [str(path) for folder in folders for path in sorted(Path(folder).glob("*/bin"))]
    os.environ["PATH"] = os.pathsep.join([*tools, *os.get_exec_path()])
    _become("kernel-opt")
