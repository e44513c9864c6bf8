"""Kernels as Python objects: copies, pickles, and advice on names from Triton."""

import copy
import pickle

import numpy as np
import pytest
from launch_support import put, result_of

import heddle as hd


def undecorated(out, N: hd.Const = 7):
    out[0].store(N)


@hd.autotune({"N": [7]}, key=lambda out: len(out))
@hd.kernel
def tuned(out, N: hd.Const):
    out[0].store(N)


@hd.kernel
def plain(out, N: hd.Const = 7):
    out[0].store(N)


KERNELS = [
    plain,
    plain.options(warps=2),
    tuned,
    tuned.options(warps=2).options(stages=3),
    hd.kernel(undecorated, require=["no_bank_conflicts"]),
    hd.autotune({"N": [7]}, key=["out"])(undecorated).options(warps=2),
    hd.autotune({"N": [7]})(plain.options(warps=2)),
]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_copies_and_pickles(kernel):
    assert result_of(kernel) == 7
    assert copy.copy(kernel) is kernel
    assert copy.deepcopy([kernel])[0] is kernel

    restored = pickle.loads(pickle.dumps(kernel))
    assert (type(restored), repr(restored)) == (type(kernel), repr(kernel))
    assert (restored is kernel) == (kernel in (plain, tuned))
    assert result_of(restored) == 7
    out = np.zeros(1)
    assert restored.compile(out).ir("tile") == kernel.compile(out).ir("tile")


def test_options_leave_the_original_alone():
    assert (repr(plain), repr(tuned)) == ("<kernel plain>", "<kernel tuned>")
    assert repr(KERNELS[3]) == "<kernel tuned, stages=3, warps=2>"


def test_a_local_kernel_cannot_be_pickled():
    @hd.kernel
    def local(out):
        pass

    with pytest.raises((AttributeError, pickle.PicklingError), match="local object"):
        pickle.dumps(local)


@pytest.mark.parametrize("kernel", [plain, tuned])
@pytest.mark.parametrize("option", ["warps", "stages"])
def test_options_as_triton_spells_them(kernel, option):
    with pytest.raises(hd.LaunchError, match=rf"use kernel\.options\({option}="):
        kernel[1](np.zeros(1), **{f"num_{option}": 4})
    with pytest.raises(hd.CompileError, match=f"use {option}="):
        kernel.options(**{f"num_{option}": 4})
    with pytest.raises(hd.CompileError, match="they are warps, stages, persistent"):
        kernel.options(colour=4)


def test_a_grid_function_of_meta():
    out = np.zeros(1)
    with pytest.raises(hd.LaunchError, match=r"lambda out: .*lambda \*\*meta:"):
        put[lambda meta: 1](out, 1)
    put[lambda **meta: meta["value"]](out, 1)
    assert out[0] == 1


def test_triton_names_outside_a_kernel():
    with pytest.raises(AttributeError, match=r"use hd\.Const"):
        _ = hd.constexpr
    with pytest.raises(AttributeError, match=r"no attribute 'store'$"):
        _ = hd.store


def test_next_power_of_2():
    sizes = [-3, 0, 1, 2, 3, 1024, np.int16(1025), 2**60 + 1]
    assert [hd.next_power_of_2(n) for n in sizes] == [1, 1, 1, 2, 4, 1024, 2048, 2**61]

    @hd.kernel
    def count(out, N: hd.Const):
        out[0].store(hd.full(hd.next_power_of_2(N), 1.0).sum())

    assert result_of(count, 100) == 128


@pytest.mark.parametrize(
    "name",
    ["_kernel._restore", "_array._restore", "_conversions.restore_packed", "_compiled.TensorSpec"],
)
def test_the_names_in_older_pickles_are_found(name):
    module, _, attribute = name.partition(".")
    assert pickle.loads(f"cheddle.{module}\n{attribute}\n.".encode()).__name__ == attribute
