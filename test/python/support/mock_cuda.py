"""The state of MockCuda.cpp, in a process that has it as its driver."""

import ctypes

DRIVER = ctypes.CDLL("libcuda.so.1")
KERNEL = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64), ctypes.c_uint64)


class State(ctypes.Structure):
    """The start of `MockCuda`."""

    _fields_ = (
        ("kernel", KERNEL),
        *((name, ctypes.c_uint64) for name in ("stream", "blocks", "threads", "shared_bytes")),
        *((name, ctypes.c_uint64) for name in ("launches", "maps", "allocations", "modules")),
        *((name, ctypes.c_uint64) for name in ("context_depth", "waiting_stream")),
        *((name, ctypes.c_uint64) for name in ("capturing", "capture_broken")),
    )


state = State.in_dll(DRIVER, "mockCuda")
