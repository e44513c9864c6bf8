"""The installed kernel-opt and heddle-run behave as the native programs do."""

import importlib.metadata
import os
import signal
import subprocess

import pytest


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("kernel-opt --version", 0, "LLVM 22"),
        ("kernel-opt absent.mlir", 1, "absent.mlir"),
        ("heddle-run --help", 0, "usage: heddle-run"),
        ("heddle-run absent.heddle", 1, "absent.heddle"),
        ("heddle-run", 2, "usage: heddle-run"),
    ],
)
def test_a_command_gives_its_programs_status(installed, command, status, words):
    assert words in installed.run(*command.split(), status=status)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_program_itself(installed, number):
    fifo = installed.folder / "input.mlir"
    os.mkfifo(fifo)
    # A shell's background job would pass on an ignored SIGINT.
    restore = lambda: signal.signal(number, signal.SIG_DFL)  # noqa: E731
    with installed.start("kernel-opt", fifo, preexec_fn=restore) as process, fifo.open("w"):
        assert (installed.package / "bin/kernel-opt").samefile(f"/proc/{process.pid}/exe")
        process.send_signal(number)
        assert process.wait() == -number


def test_a_closed_pipe_ends_a_command_quietly(installed):
    reader, writer = os.pipe()
    os.close(reader)
    process = installed.start("heddle-run", "--help", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert process.communicate() == (None, b"")
    assert process.returncode == -signal.SIGPIPE


def test_kernel_opt_finds_the_ptxas_of_nvidias_package(installed):
    installed.run("python", "alone.py")
    command = "kernel-opt", "matmul.mlir", "--target=sm_90", "--emit=binary", "-o", "cubin"
    installed.variables["CUDA_HOME"] = str(installed.folder)
    assert "pip install nvidia-cuda-nvcc" in installed.run(*command, status=1)

    nvidia = importlib.metadata.distribution("nvidia-cuda-nvcc").locate_file("nvidia")
    (installed.folder / "nvidia").symlink_to(nvidia)
    installed.variables["PYTHONPATH"] = str(installed.folder)
    installed.run(*command)
    assert (installed.folder / "cubin").read_bytes().startswith(b"\x7fELF")
