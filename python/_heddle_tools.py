"""The commands of the wheel. Each becomes the native program, so its status and signals are that
program's own. This lies outside the package, which takes far longer to import than they to run."""

import importlib.util
import os
import signal
import sys
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these, and a new program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "heddle", "bin", name)
    os.execv(program, [name, *sys.argv[1:]])


def heddle_run() -> NoReturn:
    _become("heddle-run")


def kernel_opt() -> NoReturn:
    # NVIDIA's package puts ptxas on no PATH.
    spec = importlib.util.find_spec("nvidia")
    folders = (spec and spec.submodule_search_locations) or ()
    tools = [os.path.join(folder, "cu13", "bin") for folder in folders]
    os.environ["PATH"] = os.pathsep.join([*tools, *os.get_exec_path()])
    _become("kernel-opt")
