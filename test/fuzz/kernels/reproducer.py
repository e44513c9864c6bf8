"""Writes a case as a pytest file that needs nothing of the fuzzer's."""

import base64
import textwrap
import zlib

import numpy as np

from ..failure import Failure
from . import narrow, reference
from .case import Case, Tensor
from .check import Trial, packing_for
from .memory import MARGIN_BYTES, allocate, bits, cut_of, rows_of, start_of, view_of

# Larger arrays are written compressed.
_MAX_LISTED = 256

_TEMPLATE = '''\
"""Seed {seed} on {trial}, which gave:

{message}
"""

import base64
import zlib

import ml_dtypes  # noqa: F401
import numpy as np
from numpy import inf, nan  # noqa: F401

import heddle as hd


@hd.kernel
{source}

def test_seed_{seed}(monkeypatch):
{test}


def guarded(dtype, count, guard):
    size = count * np.dtype(dtype).itemsize
    raw = np.empty(size + {alignment}, np.uint8)
    memory = raw[-raw.ctypes.data % {alignment} :][:size].view(dtype)
    bits(memory)[:] = guard
    return memory


def view(memory, start, shape, strides):
    size = memory.itemsize
    return np.ndarray(shape, memory.dtype, bits(memory), start * size, [s * size for s in strides])


def unpack(text, like):
    return np.frombuffer(zlib.decompress(base64.b85decode(text)), like.dtype).reshape(like.shape)


def bits(x):
    return x.view(f"u{{x.itemsize}}")


def assert_same(found, wanted, guard):
    """Bit for bit, except that NaNs other than guards are alike."""
    is_open = (found != found) & (wanted != wanted) & (bits(wanted) != guard)
    wrong = (bits(found) != bits(wanted)) & ~is_open
    assert not wrong.any(), f"at {{np.flatnonzero(wrong)}}: {{found[wrong]}}, not {{wanted[wrong]}}"
'''


def _literal(values: np.ndarray, like: str) -> str:
    if values.size > _MAX_LISTED:
        return f'unpack("{base64.b85encode(zlib.compress(values.tobytes())).decode()}", {like})'
    return repr((values if values.dtype.kind in "biu" else values.astype(float)).tolist())


def _place(tensor: Tensor) -> str:
    return f"{start_of(tensor)}, {tensor.shape}, {tensor.strides}"


def _argument(tensor: Tensor) -> str:
    if tensor.packing:
        subscript, permutation = cut_of(tensor)
        slices = ", ".join(f"{item.start or ''}:{item.stop}" for item in subscript)
        return f"{tensor.home}_packed[{slices}].transpose({permutation})"
    is_narrow = tensor.dtype in narrow.NAMES
    return f'hd.asarray({tensor.name}, "{tensor.dtype}")' if is_narrow else tensor.name


def _packing_lines(case: Case, trial: Trial) -> tuple[list[str], list[str]]:
    """Those that pack memories before the launch, and those that unpack them after it."""
    before, after = [], []
    for home, t in {t.home: t for t in case.tensors if t.packing}.items():
        rows = f"view({home}_memory, {_place(rows_of(t))})"
        packed = packing_for(t, trial.target)
        before.append(f'{home}_packed = hd.asarray({rows}, "{t.dtype}", packed={packed!r})')
        after.append(f"{rows}[...] = {home}_packed.numpy()")
    return before, after


def _test_lines(case: Case, trial: Trial) -> list[str]:
    memories = {k: narrow.for_host(v) for k, v in allocate(case.tensors, case.seed).items()}
    guards = {home: hex(bits(memory)[0]) for home, memory in memories.items()}
    packing, unpacking = _packing_lines(case, trial)
    lines = [
        f'{home}_memory = guarded("{memory.dtype}", {len(memory)}, {guards[home]})'
        for home, memory in memories.items()
    ]
    lines += [f"{t.name} = view({t.home}_memory, {_place(t)})" for t in case.tensors]
    lines += [f"{name} = {value!r}" for name, value in case.scalars]
    options = ", ".join(f"{name}={value}" for name, value in case.options)
    kernel = f"kernel.options({options})" if options else "kernel"
    arguments = ", ".join([*map(_argument, case.tensors), *dict(case.scalars)])
    if trial.only_compiles:
        compiled = f'{kernel}.compile({arguments}, target="{trial.target}")'
        return [*lines, *packing, f"assert {compiled}.asm"]

    filled = [tensor for tensor in case.tensors if 0 not in tensor.shape]
    lines += [f"{t.name}[...] = {_literal(view_of(memories[t.home], t), t.name)}" for t in filled]
    lines += ["", *(f"{home}_wanted = {home}_memory.copy()" for home in memories)]
    results = reference.run(case)
    for t in filled:
        if results[t.home].written.any():
            wanted = _literal(view_of(narrow.for_host(results[t.home].values), t), t.name)
            lines.append(f"view({t.home}_wanted, {_place(t)})[...] = {wanted}")
    return [
        *lines,
        "",
        *packing,
        f'monkeypatch.setenv("HEDDLE_SIM_SEED", "{case.simulator_seed}")',
        f'with hd.target("{trial.target}"):',
        f"    {kernel}[{', '.join(map(str, case.grid))}]({arguments})",
        *unpacking,
        *(f"assert_same({home}_memory, {home}_wanted, {guards[home]})" for home in memories),
    ]


def as_test_file(case: Case, trial: Trial, failure: Failure) -> str:
    return _TEMPLATE.format(
        seed=case.seed,
        trial=trial,
        message=failure.message.strip().replace("\\", "\\\\").replace('"""', "'''"),
        source=case.source,
        test=textwrap.indent("\n".join(_test_lines(case, trial)), "    "),
        alignment=MARGIN_BYTES,
    )
