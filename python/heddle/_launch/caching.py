"""Turns tile IR into loaded code, by way of this process's modules and the disk cache."""

from __future__ import annotations

import atexit
import functools
import hashlib
import os
import sys
from collections.abc import Callable

from .. import _native
from .._native import Device, Module

# Modules are never dropped, because a captured graph may replay one at any time.
_modules: dict[tuple[bytes, str], Module] = {}


def encode(ir: str) -> bytes:
    """IR as the compiler takes it. Its locations have paths, which need not be UTF-8."""
    return ir.encode(errors="surrogateescape")


def directory() -> bytes:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.fsencode(os.environ.get("HEDDLE_CACHE_DIR") or os.path.join(base, "heddle"))


def log(message: Callable[[], str]) -> None:
    if "compile" in os.environ.get("HEDDLE_LOG", "").split(","):
        print(f"heddle: {message()}", file=sys.stderr)


@functools.cache
def _report_at_exit() -> None:
    atexit.register(_native.synchronize)


def fetch(
    key: bytes, name: str, target: str, reason: Callable[[], str], compile: Callable[[], bytes]
) -> bytes:
    """What the disk cache has under `key`; or else what `compile` gives, which it then keeps."""
    data = _native.read_cache(directory(), key)
    if data is not None:
        log(lambda: f"found {name} for {target} in the disk cache: {reason()}")
        return data
    log(lambda: f"compiling {name} for {target}: {reason()}")
    data = compile()
    if failure := _native.write_cache(directory(), key, data):
        log(lambda: f"{name} is not cached: {failure}")
    return data


def load(
    name: str, ir: str, target: str, device: Device, ptxas: bytes | None, reason: Callable[[], str]
) -> Module:
    """Returns the code for `ir`, and compiles only if no process has yet."""
    source = encode(ir)
    key = b"\0".join([_native.fingerprint(), target.encode(), source])
    slot = hashlib.sha256(key).digest(), device.name
    if slot in _modules:
        return _modules[slot]

    image = fetch(
        key, name, target, reason, lambda: _native.compile(source, target, "image", ptxas)
    )
    if not device.is_host:
        _report_at_exit()
    return _modules.setdefault(slot, Module(image, target, device))
