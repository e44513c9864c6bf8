"""Graphs on a mesh: what needs no ranks is here, and the rest in the `rank_` modules."""

import pickle
import re

import numpy as np
import pytest
import ranks
from repository import ROOT

import heddle as hd

MESH = hd.Mesh(dp=2, tp=4)
ALONE = hd.Mesh(dp=1, tp=1)

test_ranks = ranks.tests(
    "rank_meshes",
    [("mpirun", 3)],
    thorough=[("mpirun", 2), ("mpirun", 4), ("torchrun", 2), ("torchrun", 3), ("torchrun", 4)],
)
test_ranks_with_pytorch = ranks.tests(
    "rank_dtensors", [("torchrun", 2)], thorough=[("torchrun", 3), ("torchrun", 4), ("mpirun", 2)]
)


LATE_RANK = """
import sys, time
import numpy as np
import heddle as hd

total = hd.graph(lambda x: hd.sum(hd.shard(x, "tp")), mesh=hd.Mesh(tp=2, timeout=3))
total.compile(np.ones(4), target="cpu")
if hd.Mesh(tp=2).rank() == 1:
    time.sleep(250)
try:
    total(np.ones(4))
except hd.DistributedError as error:
    sys.exit(f"gave up: {error}")
"""


@pytest.mark.thorough
@pytest.mark.parametrize("launcher", ["mpirun", "torchrun"])
def test_a_rank_waits_no_longer_than_its_mesh_says(launcher, tmp_path):
    (tmp_path / "late.py").write_text(LATE_RANK)
    ended = ranks.launch(launcher, 2, tmp_path / "late.py", timeout=200)
    assert ended.returncode
    assert re.search(r"gave up: .*\b3 s", ended.stdout), ended.stdout


@pytest.mark.thorough
def test_the_examples_of_the_manual_run(tmp_path):
    manual = (ROOT / "docs" / "distributed.md").read_text(encoding="utf-8")
    (tmp_path / "train.py").write_text("".join(re.findall(r"(?s)```python\n(.*?)```", manual)))
    ended = ranks.launch("mpirun", 4, tmp_path / "train.py")
    assert ended.returncode == 0, ended.stdout
    assert "all-reduce over dp" in ended.stdout


def spec(*shape):
    return hd.TensorSpec(shape, hd.float32)


def test_a_mesh_is_a_value():
    assert hd.Mesh({"dp": 2}, tp=4, timeout=5) == pickle.loads(pickle.dumps(MESH)) == MESH
    assert hd.Mesh(tp=4, dp=2) != MESH
    assert (MESH.size(), MESH.size("tp"), MESH.axes) == (8, 4, ("dp", "tp"))
    assert MESH.coordinates(6) == {"dp": 1, "tp": 2}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hd.Mesh(), "1 to 8 axes"),
        (lambda: hd.Mesh((2, 4)), "names its axes"),
        (lambda: hd.Mesh(tp=0), "'tp' needs 1 or more ranks"),
        (lambda: hd.Mesh(tp=2.0), "'tp' needs 1 or more ranks"),
        (lambda: hd.Mesh({"?0": 2}), "cannot be the name"),
        (lambda: hd.Mesh(a=2**20, b=2**20), "the limit is"),
        (lambda: hd.Mesh(tp=2, timeout=0), "positive number of seconds"),
        (lambda: hd.Parts((-1, "tp"), -1), "at most one -1"),
        (lambda: hd.Parts("tp"), "a part is an extent"),
        (lambda: hd.graph(MESH), "by keyword"),
        (lambda: hd.graph(abs, mesh={"tp": 2}), "must be an hd.Mesh"),
        (lambda: hd.shard(spec(4), "tp"), "needs its mesh"),
        (lambda: hd.shard(spec("n"), "tp", mesh=MESH), "fixed shape"),
        (lambda: hd.shard("text", mesh=MESH), "takes tensors"),
        (lambda: hd.all_reduce(np.ones(2), "tp"), "only inside hd.shard_map"),
    ],
)
def test_mistakes_outside_a_graph(make, message):
    with pytest.raises(hd.CompileError, match=message):
        make()


def local(f, in_specs=("tp", None), out_specs=("tp", None), **options):
    return hd.shard_map(f, [in_specs], out_specs, **options)


MISTAKES = [
    (lambda x: hd.shard(x, "tp"), r"does not suit a tensor of shape \(10, 6\)"),
    (lambda x: hd.shard(x, "pp", None), r"hd.Mesh\(dp=2, tp=4\) has no axis 'pp'"),
    (lambda x: hd.shard(x, "tp", "tp"), "names the axis 'tp' twice"),
    (lambda x: hd.shard(x, 0, None), "expected the name of a mesh's axis"),
    (lambda x: hd.shard(x, ..., "tp", ...), r"only one \.\.\."),
    (lambda x: hd.shard(x, hd.Parts((3, "tp"), 3), None), "does not multiply"),
    (lambda x: hd.shard(x, stage=("dp", 2)), "no stage 2"),
    (lambda x: hd.shard(x, stage=1), "a stage is an axis and a coordinate"),
    (lambda x: hd.shard(x, "dp", None, stage=("dp", 0)), "both cut a tensor and hold"),
    (lambda x: hd.shard(x, memory="cpu"), r'write "\./cpu"'),
    (lambda x: hd.shard(x, memory=3), "memory must be"),
    (lambda x: hd.shard(x, mesh=hd.Mesh(tp=8)), "a graph has one mesh"),
    (lambda x: hd.shard(x, "tp", None).__iadd__(1), "write to the argument itself"),
    (lambda x: x * MESH.rank("tp"), "hd.coordinate"),
    (lambda x: hd.all_gather(x, "tp"), "only inside hd.shard_map"),
    (lambda x: local(abs, (hd.ANY, None))(x), "hd.ANY cannot stand here"),
    (lambda x: hd.shard_map(hd.maximum, [None] * 3, None)(x, x), "2 arguments, but in_specs has 3"),
    (lambda x: local(lambda y: (y, y, y))(x), "the result has 3 items, but there are specs for 2"),
    (lambda x: local(hd.sum, out_specs=None)(x), "may differ among the ranks along 'tp'"),
    (lambda x: local(abs, out_specs=(None, "tp"))(x), r"parts of shape \(1..3, 6\) make no tensor"),
    (lambda x: local(abs, out_specs=hd.Sum("tp", "tp", None))(x), "both cut and summed"),
    (lambda x: local(lambda y: y * len(y))(x), "10 cut along 'tp' gives 1 to 3"),
    (lambda x: local(lambda y: y if y.shape[0] > 2 else -y)(x), "not the same on all ranks"),
    (lambda x: local(lambda y: y if y.shape[0] / 2 > 1 else -y)(x), "not the same on all ranks"),
    (lambda x: local(lambda y: hd.all_reduce(y, "tp"))(x), "dimension 0 .* differs among them"),
    (lambda x: local(lambda y: hd.all_reduce(y, "dp", "prod"))(x), "op must be"),
    (lambda x: local(lambda y: hd.permute(y, "dp", [0, 0]))(x), "another target or None"),
    (lambda x: local(lambda y: hd.all_to_all(y, "tp", 1, 1))(x), "cannot exchange equal shards"),
    (lambda x: local(lambda y: hd.shard(y, "tp", None))(x), "which have no placement"),
    (lambda x: local(local(abs))(x), "cannot be inside another"),
    (lambda x: local(lambda y: x.__iadd__(1))(x), "a tensor from outside cannot change"),
]


@pytest.mark.parametrize(("function", "message"), MISTAKES)
def test_mistakes_in_a_graph_are_blamed_on_their_line(function, message):
    with pytest.raises(hd.CompileError, match=message) as caught:
        hd.graph(function, mesh=MESH).compile(spec(10, 6), target="cpu")
    assert (caught.value.file, caught.value.line) == (__file__, function.__code__.co_firstlineno)


def test_a_graph_without_a_mesh_cannot_cut():
    with pytest.raises(hd.CompileError, match=r"use @hd.graph\(mesh=...\)"):
        hd.graph(lambda x: hd.shard(x, "tp"))(np.ones(2))


def test_a_mesh_needs_fixed_shapes():
    with pytest.raises(hd.CompileError, match="in place of 'batch'"):
        hd.graph(lambda x: hd.shard(x, "tp", mesh=MESH)).compile(spec("batch"))


def test_a_kernel_has_no_collectives():
    @hd.kernel
    def turn(x):
        hd.permute(x.load((0, 0), (2, 2)), (1, 0))

    with pytest.raises(hd.CompileError, match=r"(?s)for graphs, not kernels.*x\.permute"):
        turn[1](np.ones((2, 2)))


def test_a_packed_array_is_not_cut_inside_a_byte():
    codes = hd.TensorSpec((4, 12), hd.int4, packed=True)
    assert hd.shard(codes, None, "dp", mesh=MESH).local_shape == (4, 6)
    with pytest.raises(hd.CompileError, match="only at multiples of 2"):
        hd.shard(codes, None, "tp", mesh=MESH)


def test_a_mesh_that_does_not_fit_the_launcher_is_refused():
    with pytest.raises(hd.LaunchError, match=r"\b8\b"):
        hd.shard(np.ones(4), "tp", mesh=MESH)


def test_any_mesh_compiles_without_ranks():
    mesh = hd.Mesh({'d"p': 128, "tëp": 8})
    up = hd.shard(spec(64, 4096), None, "tëp", mesh=mesh)
    down = hd.shard(spec(4096, 64), "tëp", None, mesh=mesh)
    layer = hd.graph(lambda x, up, down: hd.maximum(hd.shard(x, 'd"p', None) @ up, 0) @ down)
    compiled = layer.compile(spec(256, 64), up, down, target="cpu")
    [found] = compiled.collectives
    assert (found.kind, found.axes, found.bytes) == ("all_reduce", ("tëp",), 2 * 64 * 4)
    assert {each.arguments for each in compiled.memory} == {(256 + 512 + 512) * 64 * 4}
    assert compiled.mesh == mesh
    with pytest.raises(hd.LaunchError, match="serves only compile"):
        up.full()


def test_one_rank_needs_no_launcher(target):
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    cut = hd.shard(x, "dp", "tp", mesh=ALONE)
    square = hd.shard_map(lambda x: hd.all_reduce(x * x, "dp"), (None, "tp"), (None, "tp"))
    np.testing.assert_array_equal(square(cut).full(), x * x)
    with pytest.raises(hd.LaunchError, match=r"\.full\(\) gathers the whole"):
        np.asarray(cut)


def test_a_graph_that_meets_a_mesh_is_traced_at_each_shape():
    inner = hd.graph(lambda x: hd.shard(x * 2, "tp"), mesh=ALONE)
    outer = hd.graph(lambda x, count: inner(x[:count]))
    for length in (3, 4):
        x = np.arange(float(length))
        np.testing.assert_array_equal(outer(x, length - 1).full(), x[:-1] * 2)


def test_a_returned_view_of_a_shard_is_a_copy():
    x = np.arange(6.0).reshape(2, 3)
    cut = hd.shard(x, "tp", None, mesh=ALONE)
    same, turned = hd.graph(lambda x: (x, x.T))(cut)
    assert same is cut
    np.testing.assert_array_equal(turned, x.T)


@pytest.mark.parametrize("is_directory", [False, True])
def test_memory_needs_no_mesh(target, tmp_path, is_directory):
    memory = str(tmp_path / "état d'Adam") if is_directory else "host"

    @hd.graph
    def step(state, x):
        state[...] = 0.5 * state + x
        return hd.shard(x * 3, memory=memory), x + state

    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    state = hd.shard(x, memory=memory)
    kept, out = step(state, x)
    assert (state.memory, kept.memory, kept.mesh) == (memory, memory, None)
    np.testing.assert_array_equal(state.full(), 1.5 * x)
    np.testing.assert_array_equal(hd.shard(kept, memory="device").local, 3 * x)
    np.testing.assert_array_equal(out, 2.5 * x)


def test_a_directory_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(hd.FileError, match="file"):
        hd.shard(np.ones(4), memory=tmp_path / "file")
