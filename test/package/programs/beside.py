"""Imports Heddle and the frameworks in the order of the arguments, then uses each."""

import ctypes
import importlib.metadata
import site
import sys
from pathlib import Path

_, frameworks_folder, *order = sys.argv
# Without its .pth files, and behind this environment's own packages.
sys.path.append(frameworks_folder)
modules = {name: importlib.import_module(name) for name in order}
hd, jax, torch, triton = (modules[name] for name in ("heddle", "jax", "torch", "triton"))
np, tl = importlib.import_module("numpy"), importlib.import_module("triton.language")


@hd.kernel
def square(x, out):
    out.store(0, x.load(0, 64) * x.load(0, 64))


@triton.jit
def square_in_triton(x, out):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.load(x + i) * tl.load(x + i))


def use_heddle():
    x = torch.arange(50.0)
    for target in "cpu", "sim:sm_90":
        out = torch.zeros(50)
        with hd.target(target):
            square[1](x, out)
        assert torch.equal(out, x * x)
    assert "mul" in square.compile(x, out, target="sm_90").asm
    assert square.compile(x, out, target="gfx942").binary.startswith(b"\x7fELF")


def use_triton():
    """For AMD it also runs its own lld, in this process."""
    source = triton.compiler.ASTSource(square_in_triton, {"x": "*fp32", "out": "*fp32"})
    target = triton.backends.compiler.GPUTarget
    assert "mul" in triton.compile(source, target("cuda", 90, 32)).asm["ptx"]
    assert triton.compile(source, target("hip", "gfx942", 64)).asm["hsaco"].startswith(b"\x7fELF")


def use_torch():
    (entry,) = importlib.metadata.entry_points(group="torch_dynamo_backends", name="heddle")
    assert entry.dist.version == hd.__version__
    model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.GELU())
    x = torch.randn(4, 16)
    with torch.no_grad(), hd.explain() as explanation:
        torch.testing.assert_close(torch.compile(model, backend="heddle")(x), model(x))
    assert explanation.launches and not explanation.fallbacks


def use_jax():
    x = np.arange(50, dtype=np.float32)
    function = jax.jit(lambda x: square[1](x, jax.ShapeDtypeStruct(x.shape, x.dtype)) + 1)
    np.testing.assert_array_equal(function(x), x * x + 1)


for name in order:
    globals()[f"use_{name}"]()

# A user's own extension would ask for the runtime by this name.
ctypes.CDLL("libheddle_runtime.so.0")
mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
runtimes = [path for path in mapped if "libheddle_runtime" in path]
assert runtimes == [f"{site.getsitepackages()[0]}/heddle/lib/libheddle_runtime.so.0"], runtimes
