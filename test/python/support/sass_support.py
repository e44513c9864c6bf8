"""Reads SASS, and has kernels whose machine code is checked for both vendors."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from repository import PROGRAMS

import heddle as hd

HERE = Path(__file__).parent

NVDISASM = PROGRAMS / "nvdisasm"

PRODUCT = "[HIQ]G?MMA"


@hd.kernel
def attention(q, k, v, out, scale):
    m = hd.block_id(0) * 128
    queries = q.load((m, 0), (128, 128))
    top, total = hd.full((128, 1), -1e30, hd.float32), hd.zeros((128, 1), hd.float32)
    acc = hd.zeros((128, 128), hd.float32)
    for n in range(0, k.shape[0], 128):
        scores = hd.dot(queries, k.load((n, 0), (128, 128)).T)
        new_top = hd.maximum(top, hd.max(scores, axis=1, keepdims=True) * scale)
        weights, decay = hd.exp2(scores * scale - new_top), hd.exp2(top - new_top)
        top, total = new_top, total * decay + hd.sum(weights, axis=1, keepdims=True)
        acc = hd.dot(weights.to(v.dtype), v.load((n, 0), (128, 128)), acc * decay)
    out.store((m, 0), acc * (1 / total))


@hd.kernel
def exercise(x, y):
    """Each atomic, division and the casts, on the dtype of `x`."""
    i, value = hd.arange(64), y.load(0, 64).to(x.dtype)
    value = x.atomic_add(i, value * value + value, order="acquire")
    value = x.atomic_max(i, value) - x.atomic_min(i, value)
    value = x.atomic_cas(i, value, x.atomic_exchange(i, value), order="release")
    y.store(0, hd.maximum(value // x.load(0, 64), value))


def leaves_signals_alone(target):
    """Whether Python still gets a signal after a tool has made a binary. LLVM would take it."""
    script = f"""if True:
        import signal, heddle as hd, sass_support
        signal.signal(signal.SIGUSR1, lambda *_: print("caught"))
        x = hd.TensorSpec(64, hd.int32)
        sass_support.exercise.compile(x, x, target="{target}").binary
        signal.raise_signal(signal.SIGUSR1)
    """
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"HEDDLE_CACHE_DIR": cache}
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, cwd=HERE, env=environment) == b"caught\n"


def main_loop(compiled, folder):
    """The instructions of the loop that has the fewest for each product."""
    assert " 0 bytes spill stores" in compiled.report
    assert "C75" not in compiled.report
    (folder / "kernel.cubin").write_bytes(compiled.binary)
    listing = subprocess.check_output([NVDISASM, "-c", folder / "kernel.cubin"], text=True)
    code, starts, loops = [], {}, []
    for label, instruction in re.findall(r"^(\.L\w+):|^\s+/\*\w+\*/\s+(.*?)\s*;", listing, re.M):
        if label:
            starts[label] = len(code)
            continue
        code.append(instruction)
        if (jump := re.search(r"BRA .*\((\.L\w+)\)", instruction)) and jump[1] in starts:
            loops.append(code[starts[jump[1]] :])
    # A barrier's retry lies after the kernel's end and jumps back, which is no loop.
    loops = [loop for loop in loops if find(loop, PRODUCT) and not find(loop, "EXIT")]
    return min(loops, key=lambda loop: len(loop) / len(find(loop, PRODUCT)))


def find(loop, pattern):
    return [index for index, instruction in enumerate(loop) if re.search(pattern, instruction)]
