"""What the tests of launching share."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from repository import ROOT

import heddle as hd

HERE = Path(__file__).parent
STAND_INS = ROOT / "build/test/unit/Runtime"


@hd.kernel
def copy(x, out):
    i = hd.block_id(0) * 64
    out.store((i,), x.load((i,), (64,)))


@hd.kernel
def copy2d(x, out):
    out.store((0, 0), x.load((0, 0), (16, 16)))


@hd.kernel
def put(out, value):
    out[0].store(value)


@hd.kernel
def put_const(out, value: hd.Const):
    out[0].store(value)


def result_of(kernel, *args, dtype=np.float64, **kwargs):
    """What one block of a kernel stores in its first argument."""
    out = np.full(1, 99, dtype)
    kernel[1](out, *args, **kwargs)
    return out[0]


def start_python(*args, **environment):
    """Starts another interpreter, which sees none of this one's HEDDLE_ variables."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("HEDDLE_")}
    return subprocess.Popen(
        [sys.executable, "-B", *map(str, args)],
        env=inherited | {k: str(v) for k, v in ({"PYTHONPATH": HERE} | environment).items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """Its output and its errors, once it has succeeded."""
    out, err = process.communicate()
    assert process.returncode == 0, out + err
    return out, err


def run_tests(file, **environment):
    """Runs a file of tests in another interpreter, which has loaded no driver yet."""
    arguments = "-m", "pytest", "--tb=short", "-p", "no:cacheprovider", HERE.parent / file
    finish(start_python(*arguments, **environment))


def memory_at(address, count, element):
    return np.ctypeslib.as_array((element * count).from_address(address))


class Foreign:
    """A tensor of some library that has only the DLPack protocol."""

    def __init__(self, array):
        self.array = array
        self.streams = []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        self.streams.append(options["stream"])
        return self.array.__dlpack__(**options)


class ExchangeTable(ctypes.Structure):
    """DLPackExchangeAPI."""

    EXPORT = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(ctypes.c_void_p))
    STREAM = ctypes.PYFUNCTYPE(
        ctypes.c_int, ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p)
    )
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("previous", ctypes.c_void_p),
        ("allocate", ctypes.c_void_p),
        ("export", EXPORT),
        ("imports", ctypes.c_void_p),
        ("borrow", ctypes.c_void_p),
        ("stream", STREAM),
    )


def with_exchange_table(array, current_stream):
    """A tensor of some library that has DLPack's C table. `asked` lists the devices whose current
    stream it has been asked for."""

    def capsule_call(name, result, *arguments):
        return ctypes.PYFUNCTYPE(result, *arguments)((f"PyCapsule_{name}", ctypes.pythonapi))

    new = capsule_call("New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    unwrap = capsule_call("GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    disown = capsule_call("SetDestructor", ctypes.c_int, ctypes.py_object, ctypes.c_void_p)

    @ExchangeTable.EXPORT
    def export(tensor, out):
        capsule = array.__dlpack__(max_version=(1, 0))
        out[0] = unwrap(capsule, b"dltensor_versioned")
        return disown(capsule, None)

    @ExchangeTable.STREAM
    def stream(device_type, ordinal, out):
        tensor.asked.append((device_type, ordinal))
        out[0] = current_stream
        return 0

    class Tensor:
        table, name = ExchangeTable((1, 2), export=export, stream=stream), b"dlpack_exchange_api"
        __dlpack_c_exchange_api__ = new(ctypes.addressof(table), name, None)

    tensor = Tensor()
    tensor.asked = []
    return tensor
