"""Runs a case on a target, and compares memory with the reference's."""

import collections
import contextlib
import functools
import linecache
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import heddle as hd
from heddle._testing import launch_ir

from ..failure import Failure
from . import narrow, reference
from .case import Case, Tensor
from .memory import allocate, bits, cut_of, rows_of, view_of


@dataclass(frozen=True)
class Trial:
    """A target, and how to try a case there.

    Attributes:
        only_compiles: The kernel goes as far as assembly, and does not run.
        tamper: Edits the per-thread IR before the simulator runs it, to plant a fault.
    """

    target: str
    only_compiles: bool = False
    tamper: Callable[[str], str] | None = None

    def __str__(self) -> str:
        return f"{self.target} (compiled)" if self.only_compiles else self.target


class Refusal(NamedTuple):
    """The target said, as it may, that an option does not fit."""

    option: str


# A case goes to each target in turn, so one entry saves all the repeated work.
expected = functools.lru_cache(maxsize=1)(reference.run)


@functools.lru_cache(maxsize=1)
def _kernel(case: Case) -> hd.Kernel:
    name = "<kernel>"
    linecache.cache[name] = (len(case.source), None, case.source.splitlines(keepends=True), name)
    scope: dict[str, Any] = {"hd": hd}
    exec(compile(case.source, name, "exec"), scope)
    return hd.kernel(scope["kernel"]).options(**dict(case.options))  # type: ignore[arg-type]


def packing_for(tensor: Tensor, target: str) -> bool | str:
    """The `packed` argument of `hd.asarray`."""
    return {"plain": True, "native": target}.get(tensor.packing, tensor.packing)


@contextlib.contextmanager
def _arguments(case: Case, memories: dict[str, np.ndarray], target: str) -> Iterator[list[object]]:
    """Packed tensors are copies, which go back to their memories at the end."""
    arrays: list[object] = []
    packed: dict[str, tuple[np.ndarray, hd.Array]] = {}
    for tensor in case.tensors:
        memory = narrow.for_host(memories[tensor.home])
        if not tensor.packing:
            array = view_of(memory, tensor)
            arrays.append(
                hd.asarray(array, tensor.dtype) if tensor.dtype in narrow.NAMES else array
            )
            continue
        if tensor.home not in packed:
            rows = view_of(memory, rows_of(tensor))
            copy = hd.asarray(rows, tensor.dtype, packed=packing_for(tensor, target))
            packed[tensor.home] = rows, copy
        subscript, permutation = cut_of(tensor)
        arrays.append(packed[tensor.home][1][subscript].transpose(permutation))
    yield [*arrays, *(value for _, value in case.scalars)]
    for rows, copy in packed.values():
        rows[...] = copy.numpy()


def _launch(case: Case, trial: Trial, arguments: list[object]) -> None:
    kernel = _kernel(case)
    os.environ["HEDDLE_SIM_SEED"] = str(case.simulator_seed)
    if trial.only_compiles:
        kernel.compile(*arguments, target=trial.target)
    elif trial.tamper:
        ir = kernel.compile(*arguments, target=trial.target).ir("thread")
        launch_ir(trial.tamper(ir), trial.target, case.grid, *arguments)
    else:
        with hd.target(trial.target):
            kernel[case.grid](*arguments)


def _refusal(case: Case, message: str) -> Refusal | None:
    """An option that cannot fit is an error which says what would."""
    for name, _ in case.options:
        if re.search(rf"take {name}=\d+|{name}=\d+ would fit", message):
            return Refusal(name)
    return None


def _compare(case: Case, home: str, found: np.ndarray) -> Failure | None:
    storage = expected(case)[home]
    wanted = storage.values
    shown, meant = narrow.decode(found), narrow.decode(wanted)
    with np.errstate(invalid="ignore"):
        both_nan = storage.written & (shown != shown) & (meant != meant)
    wrong = (bits(found) != bits(wanted)) & ~both_nan
    if not wrong.any():
        return None

    strays = wrong & ~storage.written
    at = np.flatnonzero(strays if strays.any() else wrong)[0]
    place = f"the guard at element {at} of {home}'s memory"
    for tensor in (tensor for tensor in case.tensors if tensor.home == home):
        for index in np.argwhere(view_of(_marked(bits(wanted), at), tensor) != 0)[:1]:
            place = f"{tensor.name}{index.tolist()}"
    kind = "stray write" if strays.any() else "wrong value"
    values = (shown[at], meant[at])
    if str(values[0]) == str(values[1]):
        values = (hex(bits(found)[at]), hex(bits(wanted)[at]))
    details = f"{place} is {values[0]} and should be {values[1]}; {wrong.sum()} elements differ"
    return Failure(kind, f"{kind}: {details}")


def _marked(memory: np.ndarray, at: int) -> np.ndarray:
    marks = np.zeros_like(memory)
    marks[at] = 1
    return marks


def check(case: Case, trial: Trial) -> Failure | Refusal | None:
    memories = allocate(case.tensors, case.seed)
    try:
        with _arguments(case, memories, trial.target) as arguments:
            _launch(case, trial, arguments)
    except hd.CompileError as error:
        return _refusal(case, str(error)) or Failure.of(error)
    except Exception as error:
        return Failure.of(error)
    if trial.only_compiles:
        return None
    return next(filter(None, (_compare(case, *item) for item in memories.items())), None)


def is_valid(case: Case) -> bool:
    """For an edited case, which can go wrong in any way that Python can."""
    try:
        expected(case)
    except Exception:
        return False
    return True


def count_ops(case: Case, target: str) -> collections.Counter[str]:
    """One for each of Heddle's own ops in the per-thread IR."""
    with _arguments(case, allocate(case.tensors, case.seed), target) as arguments:
        ir = _kernel(case).compile(*arguments, target=target).ir("thread")
    ops = set(re.findall(r"(?m)^ +(?:%\S+ = )?(?!arith|llvm|scf|func|math)(\w+\.\w+)", ir))
    return collections.Counter(f"{target}: {op}" for op in ops)
