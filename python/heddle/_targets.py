"""Targets, the devices that run them, and the choice between them."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import itertools
import os
import re
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from . import _native
from ._errors import Error, LaunchError
from ._native import Device

HOST = Device(0, 0)
_GPU_KINDS = {"cuda": 1, "rocm": 2}

_KNOWN = tuple(_native.targets().split())

chosen: ContextVar[str] = ContextVar("heddle.target")


def check_target(name: object, error: type[Error] = LaunchError) -> str:
    if name not in _KNOWN:
        raise error(f"unknown target {name!r}; the targets are {', '.join(_KNOWN)}")
    return str(name)


def _runs_on_host(name: str) -> bool:
    return name == "cpu" or name.startswith("sim:")


@functools.cache
def _load_pytorchs_hip() -> None:
    """PyTorch for ROCm brings its own HIP. Were another loaded first, a later `import torch` would
    get the wrong one, or a second one whose streams mean nothing to ours."""
    if "torch" in sys.modules:
        return
    for package in ("torch", "_rocm_sdk_core"):
        spec = importlib.util.find_spec(package)
        for folder in (spec and spec.submodule_search_locations) or ():
            for path in sorted(Path(folder).glob("lib/libamdhip64.so*")):
                with contextlib.suppress(OSError):
                    ctypes.CDLL(str(path))
                    return


def _gpu(platform: str, ordinal: int) -> Device:
    if platform == "rocm":
        _load_pytorchs_hip()
    return Device(_GPU_KINDS[platform], ordinal)


def _gpus(platform: str) -> list[Device]:
    """Fails, with the driver's reason, if there is none."""
    found: list[Device] = []
    for ordinal in itertools.count():
        device = _gpu(platform, ordinal)
        try:
            device.target()
        except LaunchError:
            if not found:
                raise
            break
        found.append(device)
    return found


def _all_gpus() -> list[Device]:
    found: list[Device] = []
    for platform in _GPU_KINDS:
        with contextlib.suppress(LaunchError):
            found += _gpus(platform)
    return found


def _devices_for(name: str) -> list[Device]:
    if _runs_on_host(check_target(name)):
        return [HOST]
    try:
        gpus = _gpus("rocm" if name.startswith("gfx") else "cuda")
    except LaunchError as error:
        reason = str(error)
    else:
        if able := [gpu for gpu in gpus if gpu.runs(name)]:
            return able
        reason = f"this machine has {', '.join(gpu.target() for gpu in gpus)}"
    raise LaunchError(f"cannot run on {name}: {reason}\nthe target 'sim:{name}' needs no GPU")


def device_for(name: str, turn: int = 0) -> Device:
    """The device that runs host arrays for a target. `turn` counts round those that can."""
    able = _devices_for(name)
    return able[turn % len(able)]


def target_for(device: Device) -> str:
    """The target that a launch on tensors of this device would use now."""
    wanted = chosen.get(None) or os.environ.get("HEDDLE_TARGET")
    if device.is_host:
        return wanted or "cpu"
    if wanted and device.runs(wanted):
        return wanted
    name = device.target()
    if name not in _KNOWN:
        supported = ", ".join(each for each in _KNOWN if not _runs_on_host(each))
        raise LaunchError(f"{device.name} is a GPU of kind {name}; Heddle compiles for {supported}")
    return name


def parse_device(name: object) -> Device:
    """Reads "cpu", "cuda[:N]" or "rocm[:N]", or a `torch.device`, which prints as one of them."""
    text = str(name)
    if text == "cpu":
        return HOST
    match = re.fullmatch(r"(cuda|rocm)(?::([0-9]{1,4}))?", text)
    if not match:
        raise LaunchError(f"unknown device {name!r}; use 'cpu', 'cuda[:N]' or 'rocm[:N]'")
    # PyTorch for ROCm calls its GPUs "cuda".
    torch = sys.modules.get("torch")
    is_renamed = torch and isinstance(name, torch.device) and torch.version.hip
    return _gpu("rocm" if is_renamed else match[1], int(match[2] or 0))


@contextlib.contextmanager
def target(name: str) -> Iterator[None]:
    """Chooses where launches on host arrays run, for this thread or task.

    It overrides HEDDLE_TARGET. Tensors on a GPU always run on that GPU: with this target's code if
    the GPU can run it, as an H100 can that of "sm_80", and otherwise with its own.
    """
    token = chosen.set(check_target(name))
    try:
        yield
    finally:
        chosen.reset(token)


def targets() -> list[str]:
    """Returns the names of the targets that can run on this machine."""
    able = [HOST, *_all_gpus()]
    return [name for name in _KNOWN if any(device.runs(name) for device in able)]


def devices(target: str | None = None) -> list[str]:
    """Returns "cpu", and then "cuda:N" or "rocm:N" for each GPU that Heddle can compile for.

    With `target` it returns only those that run its code. If none does, `hd.LaunchError` says why.
    """
    if target is not None:
        return [device.name for device in _devices_for(target)]
    return ["cpu", *(gpu.name for gpu in _all_gpus() if gpu.target() in _KNOWN)]


def synchronize() -> None:
    """Waits for every GPU in use and shows what its kernels printed.

    Raises `hd.KernelError` if an `assert` failed.
    """
    _native.synchronize()
