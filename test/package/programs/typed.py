"""For mypy --strict, which fails on an `assert_type` of Any and on an ignore that is not needed."""

from typing import assert_type

import numpy as np

import heddle as hd
from heddle import _native


@hd.kernel
def fill(out: hd.View, BLOCK: hd.Const = 64) -> None:
    out.store(0, hd.zeros(BLOCK, hd.float32))


assert_type(fill, hd.Kernel)
assert_type(fill.options(warps=4).compile(np.ones(64)), hd.CompiledKernel)
assert_type(fill.compile(hd.TensorSpec(64, hd.float32)).asm, str)
assert_type(hd.next_power_of_2(100), int)
assert_type(hd.float16, hd.DType)
assert_type(hd.__version__, str)
assert_type(_native.version(), str)

fill.options(warps="four")  # type: ignore[arg-type]
hd.zeros("four")  # type: ignore[arg-type]
hd.no_such_name()  # type: ignore[attr-defined]
hd.ops.softmax(np.ones(4), axs=1)  # type: ignore[call-arg]
hd.kernel(fill.__wrapped__, require=["vectorized"])
