"""Launches, hd.custom_vjp, hd.ops and graphs under JAX's transforms, against jax.numpy."""

import os
import shutil
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from repository import ROOT
from support import normal

import heddle as hd


@hd.kernel
def multiply(x, y, out, factor=1.0, BLOCK: hd.Const = 16):
    i = hd.block_id(0) * BLOCK
    out.store(i, x.load(i, BLOCK) * y.load(i, BLOCK) * factor)


@hd.kernel
def add_up(x, total, doubled):
    values = x.load(hd.block_id(0) * 16, 16)
    total[0].atomic_add(hd.sum(values))
    doubled.store(hd.block_id(0) * 16, values * 2)


def like(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


@hd.custom_vjp(nondiff_argnums=(2,))
def product(x, y, factor):
    return multiply[lambda BLOCK: hd.cdiv(len(x), BLOCK)](x, y, like(x), factor)


product.defvjp(
    lambda x, y, factor: (product(x, y, factor), (x, y)),
    lambda factor, saved, g: (product(g, saved[1], factor), product(g, saved[0], factor)),
)


def square(x):
    return multiply[3](x, x, like(x)).sum()


X, Y = jnp.asarray(normal(2, 40))


def assert_same(got, expected):
    jax.tree.map(lambda x, y: assert_allclose(x, y, atol=1e-4, rtol=1e-4), got, expected)


def test_a_launch_is_one_ffi_call(target):
    if not hd._targets.device_for(target).is_host:
        pytest.skip("needs JAX for the GPU")
    function = jax.jit(lambda x, y, factor: product(jnp.sin(x), y, factor) + 1)
    for factor in (2.0, -0.5):
        assert_same(function(X, Y, factor), jnp.sin(X) * Y * factor + 1)
    text = function.lower(X, Y, 2.0).as_text()
    assert text.count("custom_call @heddle_bundle") == text.count("custom_call") == 1


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_refs_change_and_arrays_do_not(transform):
    def function(x, start):
        total = jax.new_ref(start)
        doubled = add_up[3](x, total, like(x))
        return total[...], doubled, start

    assert_same(transform(function)(X, jnp.ones(1)), (1 + X.sum()[None], X * 2, np.ones(1)))


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_custom_vjp(transform):
    ours = jax.value_and_grad(lambda x, y, f: jnp.cos(product(x, y, f)).sum(), (0, 1))
    theirs = jax.value_and_grad(lambda x, y, f: jnp.cos(x * y * f).sum(), (0, 1))
    assert_same(transform(ours)(X, Y, 3.0), theirs(X, Y, 3.0))


def test_vmap_scan_and_tuned_kernels():
    tuned = hd.autotune({"BLOCK": [8, 32]})(multiply.options(warps=2))

    def step(carry, x):
        return tuned[lambda BLOCK: hd.cdiv(40, BLOCK)](carry, x, like(x)), None

    rows = jnp.stack([X, Y])
    assert_same(jax.lax.scan(step, X, rows)[0], X * X * Y)
    assert_same(jax.vmap(lambda x: product(x, Y, 1.0))(rows), rows * Y)


def test_an_exported_program_holds_its_kernels():
    checks = [jax.export.DisabledSafetyCheck.custom_call("heddle_bundle_v1")]
    exported = jax.export.export(jax.jit(lambda x: product(x, x, 2.0)), disabled_checks=checks)(X)
    assert_same(exported.call(Y), Y * Y * 2)


def test_the_library_and_its_gradients():
    q, k, v = jnp.asarray(normal(3, 2, 2, 9, 8))
    bias, w, labels = (
        jnp.asarray(normal(2, 9, 9)),
        jnp.asarray(normal(5, 8)),
        jnp.ones((2, 2, 9), int),
    )

    def ours(q, k, v, bias, w):
        mixed = hd.ops.attention(q, k, v, causal=True, bias=bias)
        return hd.ops.cross_entropy(hd.ops.linear(mixed, w), labels)

    def theirs(q, k, v, bias, w):
        scores = jnp.where(jnp.tri(9, dtype=bool), q @ k.mT / 8**0.5 + bias, -jnp.inf)
        return -jax.nn.log_softmax(jax.nn.softmax(scores) @ v @ w.T)[..., 1].mean()

    results = [jax.jit(jax.value_and_grad(f, range(5)))(q, k, v, bias, w) for f in (ours, theirs)]
    assert_same(*results)


def test_quantized_weights():
    w, x = hd.quantize(normal(24, 128), hd.int4), jnp.asarray(normal(5, 128))
    dense = hd.asarray(w.dequantize()).numpy()
    ours, theirs = lambda x: hd.ops.linear(x, w)[:, 3].sum(), lambda x: (x @ dense.T)[:, 3].sum()
    assert_same(*(jax.jit(jax.value_and_grad(f))(x) for f in (ours, theirs)))


def test_graphs():
    offsets = normal(4)

    @hd.graph
    def function(given):
        y = hd.tanh(given["x"].reshape(10, 4) * given["by"] + offsets)
        return {"y": y.T, "best": hd.argmax(y)}

    def reference(given):
        y = jnp.tanh(given["x"].reshape(10, 4) * given["by"] + offsets)
        return {"y": y.T, "best": jnp.argmax(y)}

    def with_gradient(f):
        return jax.grad(lambda x: (f({"x": x, "by": 0.5})["y"][1] ** 2).sum())(X), jax.jit(f)(given)

    given = {"x": X, "by": 0.25}
    assert_same(with_gradient(function), with_gradient(reference))


@hd.kernel
def check_positive(x):
    print("first", x[0].load())
    assert x.load(0, 4) > 0, "not positive"


def test_prints_and_errors_reach_python(capsys):
    function = jax.jit(lambda x: check_positive[1](x) or x + 1)
    function(jnp.ones(4, int)).block_until_ready()
    assert capsys.readouterr().out == "first 1\n"
    with pytest.raises(Exception, match=r"KernelError: .*test_jax.py:\d+: .*not positive"):
        function(-jnp.ones(4, int)).block_until_ready()


def test_mistakes_are_named():
    with pytest.raises(hd.LaunchError, match="JAX's arrays cannot change"):
        jax.jit(lambda x: multiply[3](x, x, x))(X)
    with pytest.raises(hd.CompileError, match=r"(?s)kernel multiply.*custom_vjp") as caught:
        jax.grad(square)(X)
    assert (caught.value.file, caught.value.line) == (__file__, square.__code__.co_firstlineno + 1)
    compiled = hd.graph(lambda x: x * 2).compile(np.asarray(X), target="cpu")
    with pytest.raises(hd.LaunchError, match="bundle, which JAX cannot trace"):
        jax.jit(compiled)(X)
    with pytest.raises(hd.LaunchError, match="XLA packs int4"):
        jax.jit(lambda x: multiply[3](x.astype(jnp.int4), x, like(x)))(X)


# Our structures and fields, and XLA's.
FIELDS = {
    ("Extension", "Extension_Base"): "type next",
    ("Version", "Api_Version"): "major:major_version minor:minor_version",
    ("Metadata", "Metadata"): "version:api_version traits",
    ("MetadataExtension", "Metadata_Extension"): "metadata",
    ("Buffer", "Buffer"): "data rank extents:dims",
    ("Text", "ByteSpan"): "data:ptr length:len",
    ("Buffers", "Args"): "count:size items:args",
    ("Buffers", "Rets"): "count:size items:rets",
    ("Attributes", "Attrs"): "count:size types names values:attrs",
    ("ErrorRequest", "Error_Create_Args"): "message code:errc",
    ("Question<void *>", "Stream_Get_Args"): "context:ctx answer:stream",
    ("Question<int32_t>", "DeviceOrdinal_Get_Args"): "context:ctx answer:device_ordinal",
    ("Api", "Api"): "createError:XLA_FFI_Error_Create getStream:XLA_FFI_Stream_Get "
    "getOrdinal:XLA_FFI_DeviceOrdinal_Get",
    ("Frame", "CallFrame"): "extension:extension_start api context:ctx arguments:args results:rets "
    "attributes:attrs",
}
CONSTANTS = {
    "majorVersion": "API_MAJOR",
    "MetadataRequest": "Extension_Metadata",
    "InvalidArgument": "Error_Code_INVALID_ARGUMENT",
    "Internal": "Error_Code_INTERNAL",
    "String": "AttrType_STRING",
}


def test_our_declarations_agree_with_jaxlibs_header():
    lines = ['#include "xla/ffi/api/c_api.h"', '#include "XlaAbi.h"']
    lines += ["using namespace heddle::python::xla;"]
    lines += [f"static_assert(int({a}) == int(XLA_FFI_{b}));" for a, b in CONSTANTS.items()]
    for (ours, theirs), fields in FIELDS.items():
        for names in (field.split(":") for field in fields.split()):
            for measure in ("offsetof({}, {})", "sizeof({}::{})"):
                a, b = (
                    measure.format(ours, names[0]),
                    measure.format(f"XLA_FFI_{theirs}", names[-1]),
                )
                lines.append(f"static_assert({a} == {b});")
    bindings = ROOT / "python" / "bindings"
    command = [shutil.which("clang++-22") or "c++", "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    command += ["-I", bindings, "-I", jax.ffi.include_dir()]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)


def check_shards():
    mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))

    def gradients(times, x_spec, y_spec):
        def local(x, y):
            return jax.lax.psum(jax.vmap(times)(x[None], y[None]) ** 2, (*x_spec, *y_spec)).sum()

        total = jax.shard_map(local, mesh=mesh, in_specs=(x_spec, y_spec), out_specs=jax.P())
        return jax.jit(jax.value_and_grad(total, (0, 1)))(X, Y[: 20 << len(y_spec)])

    for y_spec in jax.P(), jax.P("b"):
        expected = gradients(jnp.multiply, jax.P("a"), y_spec)
        for times in hd.graph(lambda x, y: x * y), lambda x, y: product(x, y, 1.0):
            assert_same(gradients(times, jax.P("a"), y_spec), expected)
    eager = jax.shard_map(
        lambda x, y: product(x, y, 1.0),
        mesh=mesh,
        in_specs=(jax.P("a"), jax.P()),
        out_specs=jax.P("a"),
    )
    assert_same(eager(X, Y[:20]), X * jnp.tile(Y[:20], 2))


def test_gradients_under_shard_map():
    """JAX's devices are fixed when it starts, so this takes a process of its own."""
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    command = [sys.executable, "-c", "import test_jax; test_jax.check_shards()"]
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    subprocess.run(command, env=os.environ | settings | {"PYTHONPATH": path}, check=True)
