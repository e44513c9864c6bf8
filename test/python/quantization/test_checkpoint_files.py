"""Finding a checkpoint's files, and refusing those that are damaged or contradict themselves."""

import json
import os
import re
import subprocess
import sys

import checkpoint_support as make
import ml_dtypes
import numpy as np
import pytest
from checkpoint_support import awq_config, compressed_config, gptq_config, named, weight, write

import heddle as hd

W = weight()
GPTQ = named("fc", make.gptq(W))
INDEX = "model.safetensors.index.json"


def refused(path, *phrases):
    with pytest.raises(hd.FileError, match=".*".join(map(re.escape, phrases))):
        dict(hd.Checkpoint(path))


def assert_holds_w(checkpoint):
    np.testing.assert_array_equal(checkpoint["fc.weight"].dequantize(), W.dense)


@pytest.mark.parametrize("shards", [1, 3])
def test_a_checkpoint_is_a_mapping(tmp_path, shards):
    others = {
        "fc.bias": np.arange(32).astype(ml_dtypes.bfloat16),
        "table": np.array([[1.5, -448]], ml_dtypes.float8_e4m3fn),
        "steps": np.array(7),
        "nothing": np.zeros((0, 3), np.float32),
    }
    folder = write(tmp_path / "modèle à 4 [bits]", GPTQ | others, gptq_config(), shards=shards)
    for path in folder, str(folder / (INDEX if shards > 1 else "model.safetensors")):
        checkpoint = hd.Checkpoint(path)
        assert list(checkpoint) == sorted(["fc.weight", *others])
        assert (checkpoint.method, checkpoint.quantized) == ("gptq", ("fc.weight",))
        assert "fc.qweight" not in checkpoint and checkpoint.get("fc.qweight") is None
        assert_holds_w(checkpoint)
        for name, values in others.items():
            np.testing.assert_array_equal(checkpoint[name].numpy(), values, strict=True)


def test_json_from_windows(tmp_path):
    for path in write(tmp_path, GPTQ, gptq_config(), shards=2).glob("*.json"):
        text = json.dumps(
            json.loads(path.read_text()) | {"note": "é"}, indent=1, ensure_ascii=False
        )
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_holds_w(hd.Checkpoint(tmp_path))


def test_a_folder_of_links_as_a_hub_keeps_them(tmp_path):
    (tmp_path / "snapshot").mkdir()
    for i, path in enumerate(
        list(write(tmp_path / "blobs", GPTQ, gptq_config(), shards=2).iterdir())
    ):
        (tmp_path / "snapshot" / path.name).symlink_to(path.rename(path.with_name(str(i))))
    assert_holds_w(hd.Checkpoint(tmp_path / "snapshot" / INDEX))


def test_settings_may_be_given_or_nested(tmp_path):
    refused(write(tmp_path, GPTQ), "model.safetensors", "'fc.q", "no config.json")
    assert_holds_w(hd.Checkpoint(tmp_path, config=gptq_config()))
    nested = {"text_config": {"quantization_config": gptq_config()}}
    (tmp_path / "config.json").write_text(json.dumps(nested))
    assert_holds_w(hd.Checkpoint(tmp_path))


def test_reading_imports_no_framework(tmp_path):
    program = "import sys, heddle; dict(heddle.Checkpoint(sys.argv[1])); print(*sys.modules)"
    command = [sys.executable, "-c", program, write(tmp_path, GPTQ, gptq_config())]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "heddle" in modules and "torch" not in modules


def test_a_file_cut_anywhere(tmp_path):
    path = write(tmp_path, GPTQ, gptq_config()) / "model.safetensors"
    whole, opened = path.read_bytes(), hd.Checkpoint(tmp_path)
    for size in 0, 5, 8, 40, *range(400, len(whole), 97), len(whole) - 1:
        path.write_bytes(whole[:size])
        refused(tmp_path, "model.safetensors", "tensor 'fc." if size >= 400 else "", "truncated")
    with pytest.raises(hd.FileError, match=r"tensor 'fc\.\w+' .* the file has changed"):
        opened["fc.weight"]


def with_header(header, data=b"\0" * 8):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(dtype="F32", shape=(2,), offsets=(0, 8)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\3\4" + bytes(100), "not a safetensors file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (with_header("{oops"), "the header is not valid JSON"),
        (with_header('{"a": 1, "a": 2}'), "the key 'a' twice"),
        (with_header({"a": 1}), "'a' lacks a valid dtype"),
        (with_header({"a": entry(shape=[-2, -1])}), "'a' lacks a valid"),
        (with_header({"a": entry(shape=[0, 2**40, 2**40], offsets=[0, 0])}), "'a' cannot have"),
        (with_header({"a": entry("C64", [1])}), "'a' has the dtype C64"),
        (with_header({"a": entry(shape=[3])}), "'a' has 8 bytes, but float32 of [3] needs 12"),
        (with_header({"a": entry(), "b": entry()}), "'b' starts at byte"),
        (with_header({"a": entry()}, bytes(11)), "3 bytes follow"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_damaged_file(tmp_path, content, cause):
    (tmp_path / "model.safetensors").write_bytes(content)
    refused(tmp_path, "model.safetensors", cause)


def test_a_folder_must_hold_one_checkpoint(tmp_path):
    refused(tmp_path / "absent", "absent", "No such file")
    (tmp_path / "pytorch_model.bin").touch()
    refused(tmp_path, "holds no .safetensors file")
    (write(tmp_path, GPTQ, gptq_config()) / "other.safetensors").touch()
    refused(tmp_path, "several checkpoints", "model.safetensors, other.safetensors")
    refused(write(tmp_path, GPTQ, shards=2), "several checkpoints", f"{INDEX}, model.safetensors")
    (tmp_path / "model.safetensors").unlink()
    assert_holds_w(hd.Checkpoint(tmp_path))
    (tmp_path / INDEX).unlink()
    refused(tmp_path, "model-00001-of-00002.safetensors", "is a shard, but no")


@pytest.mark.parametrize(
    ("home", "cause"),
    [
        ("model-00003-of-00002.safetensors", "that shard is missing"),
        ("model-00002-of-00002.safetensors", "does not hold it"),
        ("../outside/model.safetensors", "not inside the index's folder"),
        ("{}/outside/model.safetensors", "not inside the index's folder"),
        ("a\0b", "not inside the index's folder"),
        (None, "is not listed"),
    ],
)
def test_an_index_must_tell_the_truth(tmp_path, home, cause):
    write(tmp_path / "outside", GPTQ)
    index = write(tmp_path / "inside", GPTQ, gptq_config(), shards=2) / INDEX
    homes = json.loads(index.read_text())["weight_map"]
    del homes["fc.qweight"]
    homes |= {"fc.qweight": home.format(tmp_path)} if home else {}
    index.write_text(json.dumps({"weight_map": homes}))
    refused(index.parent, "inside/model", "'fc.qweight'", cause)


def test_two_files_of_settings_must_agree(tmp_path):
    write(tmp_path, GPTQ, gptq_config())
    write(tmp_path, GPTQ, {"bits": 4, "group_size": 32}, file="quantize_config.json")
    assert_holds_w(hd.Checkpoint(tmp_path))
    write(tmp_path, GPTQ, {"format": "gptq"}, file="quantize_config.json")
    refused(
        tmp_path, "config.json: 'checkpoint_format'", "'format' in", 'ize_config.json is "gptq"'
    )
    (tmp_path / "config.json").write_text('{"bits": ')
    refused(tmp_path, "config.json is not valid JSON")


COMPRESSED = {"num_bits": 4, "group_size": 32, "symmetric": False}
HADAMARD = {"config_groups": {"r": {"type": "hadamard", "apply": [{"location": "input"}]}}}


def compressed(form="pack-quantized", **changes):
    return compressed_config(form, **COMPRESSED | changes)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"quant_method": "hqq"}, 'quant_method\' is "hqq"; Heddle reads only "gptq"'),
        ({"bits": 4}, "quant_method' is missing"),
        ({"quant_method": "gptq", "bits": 4}, "group_size' is missing"),
        (gptq_config(bits=5), "bits' is 5; Heddle reads only 2, 3, 4, 8"),
        (gptq_config(bits="4"), "must be an integer"),
        (gptq_config(group=0), "must be positive"),
        (gptq_config(form="marlin"), '"marlin"'),
        (gptq_config(is_marlin_format=True), "Marlin"),
        (gptq_config(rotation="hadamard"), "rotation of the activations"),
        (gptq_config(pack_dtype="int16"), '"int16"'),
        (gptq_config(dynamic={"(": {}}), 'pattern "(" is invalid'),
        (awq_config(version="GEMV"), '"GEMV"; Heddle reads only "gemm"'),
        (awq_config(backend="llm-awq"), "llm-awq"),
        ({"quant_method": "bitsandbytes", "load_in_8bit": True}, "NF4 and FP4 only"),
        (compressed("marlin-24"), '"marlin-24"'),
        (compressed("float-quantized"), "cannot hold the int4 weights of 'group_0'"),
        (compressed(strategy="channel"), "weights.group_size' is 32, which does not suit"),
        (compressed_config(strategy="block", block_structure=[4]), "two positive integers"),
        (compressed() | {"sparsity_config": {"format": "sparse-bitmask"}}, "sparse-bitmask"),
        (compressed() | {"transform_config": HADAMARD}, "does not transform activations"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_an_unknown_scheme(tmp_path, config, cause):
    refused(write(tmp_path, GPTQ, config), "config.json", cause)


gptq, awq, packed = make.gptq(W), make.awq(W), make.old_compressed_tensors(W)
shuffled = make.gptq(weight(act_order=True))
SEVERAL_CLASSES = {
    "config_groups": {
        kind: {"targets": [kind], "weights": {"num_bits": bits}}
        for kind, bits in [("Linear", 4), ("Embedding", 8)]
    }
}
OLD_GPTQMODEL = {"form": "gptq", "meta": {"quantizer": "gptqmodel:1.4.0"}}
STATE = "weight.quant_state.bitsandbytes__fp4"


def without(tensors, part):
    return {name: x for name, x in tensors.items() if name != part}


def fp4(**changes):
    state = {"quant_type": "fp4", "blocksize": 64, "shape": [2, 64]} | changes
    values = np.float32([0, 0.0625, 8, 12, 4, 6, 2, 3]) / 12
    return {
        "weight": np.zeros((64, 1), np.uint8),
        "weight.absmax": np.ones(2, np.float32),
        "weight.quant_map": np.hstack([values, -values]),
        STATE: np.frombuffer(json.dumps(state).encode(), np.uint8),
    }


def bnb(**settings):
    return {"quant_method": "bitsandbytes"} | {f"bnb_4bit_{k}": v for k, v in settings.items()}


@pytest.mark.parametrize(
    ("tensors", "config", "part", "cause"),
    [
        (gptq, gptq_config(bits=8), "qweight", "(12, 32), but (24, 32) follows from 8 bits"),
        (gptq, gptq_config(group=64), "scales", "but (2, 32) follows from 4 bits and a group size"),
        (awq, gptq_config(), "scales", "has shape (3, 32), but"),
        (gptq, awq_config(), "scales", "follows from the GEMM form"),
        (gptq, compressed(), "q", "the method in"),
        (gptq, gptq_config(sym=True), "qzeros", "symmetric according to"),
        (make.gptq(weight(3)), gptq_config(3, **OLD_GPTQMODEL), "qzeros", "before 7.0"),
        (gptq, gptq_config(dynamic={"-:f": {}}), "qweight", "excludes its layer"),
        (shuffled, gptq_config(desc_act=False), "g_idx", "'desc_act' is false"),
        (without(gptq, "g_idx"), gptq_config(desc_act=True), "qweight", "needs 'fc.g_idx'"),
        (without(gptq, "qzeros"), gptq_config(), "qweight", "needs 'fc.qzeros'"),
        (gptq | {"g_idx": np.arange(96) % 2}, gptq_config(), "g_idx", "48 channels in group 0"),
        (gptq | {"g_idx": W.groups - 1}, gptq_config(), "g_idx", "32 channels in group -1"),
        (gptq | {"scales": W.scales.T * np.inf}, gptq_config(), "scales", "infinite or NaN"),
        (gptq | {"qweight": np.zeros((12, 32))}, gptq_config(), "qweight", "holds float64"),
        (gptq | {"qweight": np.zeros(12, "i4")}, gptq_config(), "qweight", "must be a matrix"),
        (gptq | {"weight": W.dense}, gptq_config(), "qweight", "'fc.weight' is there as well"),
        (awq, awq_config(modules_to_not_convert=["fc"]), "qweight", "modules_to_not_convert"),
        (packed, compressed(num_bits=8), "weight_packed", "(32, 24) follows from 'group_0'"),
        (packed, compressed(group_size=16), "weight_scale", "(int4, group of 16)"),
        (packed, compressed(symmetric=True), "weight_zero_point", "'group_0' is symmetric"),
        (without(packed, "weight_zero_point"), compressed(), "weight", "weight_zero_point'"),
        (without(packed, "weight_g_idx"), compressed(actorder="group"), "weight", "weight_g_idx'"),
        (packed, compressed() | {"ignore": ["re:f"]}, "weight", "'re:f' is under 'ignore'"),
        (packed, compressed() | SEVERAL_CLASSES, "weight", "its class is unknown"),
        (
            make.old_compressed_tensors(weight(3, shape=(4, 20))),
            compressed(num_bits=3),
            "weight_packed",
            "two ways that take the same room",
        ),
        ({"weight": np.eye(2, dtype="i1")}, compressed_config("int-quantized"), "weight", "scale'"),
        ({"weight": 9 * np.eye(2, dtype="i1")}, compressed("int-quantized"), "weight", "too large"),
        (fp4(), bnb(quant_type="nf4"), "weight", "is fp4"),
        (fp4(), bnb(use_double_quant=True), "weight.absmax", "is not quantized"),
        (fp4(shape=[3, 64]), bnb(), "weight", "(96, 1) follows from the shape (3, 64)"),
        (fp4(blocksize=32), None, "weight.absmax", "(4,) follows from"),
        (fp4(blocksize=0), None, STATE, "no size of a block"),
        (fp4() | {"weight.quant_map": np.ones(16, "f4")}, bnb(), "weight.quant_map", "16 values"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_settings_that_disagree_with_the_tensors(tmp_path, tensors, config, part, cause):
    write(tmp_path, named("fc", tensors), config)
    refused(tmp_path, f"model.safetensors: tensor 'fc.{part}", cause)


def test_settings_for_tensors_that_are_not_quantized(tmp_path):
    refused(write(tmp_path, {"fc.weight": W.dense}, gptq_config()), "no tensor is quantized")


@pytest.mark.parametrize("how", ["replaced", "rewritten", "extended"])
def test_a_file_that_changes_after_opening_is_refused(tmp_path, how):
    from safetensors.numpy import save

    path, other = tmp_path / "model.safetensors", tmp_path / "other"
    path.write_bytes(save({"x": np.zeros(4, np.int32)}))
    os.utime(path, ns=(0, 0))
    checkpoint = hd.Checkpoint(path)
    assert checkpoint["x"].numpy().tolist() == [0] * 4
    # Each leaves one sign only: the file's identity, its time or its size.
    content = save({"x": np.ones(4, np.int32)}, {"note": "more"} if how == "extended" else None)
    (other if how == "replaced" else path).write_bytes(content)
    if how == "replaced":
        other.replace(path)
    if how != "rewritten":
        os.utime(path, ns=(0, 0))
    with pytest.raises(hd.FileError, match=r"'x' cannot be read: the file has changed"):
        checkpoint["x"]
    assert hd.Checkpoint(path)["x"].numpy().tolist() == [1] * 4
