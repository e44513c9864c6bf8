"""hd.Quantized.save and hd.load."""

import errno
import json
import os
import pickle

import ml_dtypes
import numpy as np
import pytest
from quantized_support import dense, random_weight
from safetensors import safe_open
from support import bfloat16

import heddle as hd

# A file of version 1. Never change it: every later release must read it.
HEADER = b"""{"__metadata__": {"format": "heddle.quantized", "version": "1", "columns": "5",
"group": "4", "codes": "int3", "scales": "bfloat16", "zeros": "int8", "channels": "int32"},
"channels": {"dtype": "I32", "shape": [5], "data_offsets": [0, 20]},
"scales": {"dtype": "BF16", "shape": [2, 2], "data_offsets": [20, 28]},
"zeros": {"dtype": "I8", "shape": [1, 2], "data_offsets": [28, 30]},
"codes": {"dtype": "U8", "shape": [2, 2], "data_offsets": [30, 34]}}"""
DATA = bytes.fromhex(
    "04000000 00000000 01000000 02000000 03000000"
    # 0.5 and 2; 1 and -4
    "003f 0040 803f 80c0"
    # 0 and -1
    "00 ff"
    # 1, 2, 3, -4, -1; and 0, -2, -3, 1, 2
    "d1 78 70 23"
)
WEIGHT = [[1, 1.5, -2, 0, 0.5], [-2, -3, 1, -12, 0]]


def version_1(header=HEADER, data=DATA):
    return len(header).to_bytes(8, "little") + header + data


@pytest.fixture
def path(tmp_path):
    return tmp_path / "poids légers.safetensors"


def contents(path):
    with safe_open(path, "np") as file:
        tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
        return file.metadata(), {k: (v.dtype, v.shape, v.tobytes()) for k, v in tensors.items()}


def test_version_1_is_read_and_written_alike_on_every_target(target, path, tmp_path):
    path.write_bytes(version_1())
    w = hd.load(path)
    np.testing.assert_array_equal(w.dequantize(), WEIGHT)
    w.save(tmp_path / "again")
    assert contents(tmp_path / "again") == contents(path)


@pytest.mark.parametrize(
    ("dtype", "shape", "group", "scales"),
    [
        (hd.nf4, (3, 201), 64, np.float32),
        (hd.float4_e2m1fn, (2, 3, 64), 32, ml_dtypes.float8_e8m0fnu),
        (hd.float8_e4m3fn, (130,), None, bfloat16),
        (hd.int8, (0, 7), 128, np.float16),
        (hd.int4, (3, 0), 128, np.float16),
    ],
    ids=str,
)
def test_round_trips(path, dtype, shape, group, scales):
    w = random_weight(dtype, shape, group, scales=scales)
    w.save(str(path))
    again = hd.load(str(path))
    assert (again.shape, again.dtype, again.group) == (shape, dtype, w.group)
    assert (again.scales.dtype, again.zeros, again.channels) == (scales, None, None)
    np.testing.assert_array_equal(dense(again), dense(w))


def test_views_are_saved_as_their_values(path):
    whole = random_weight(hd.int3, (4, 200), 8).to("cpu")
    w = hd.Quantized(whole.codes[::2, 3:14], whole.scales[::2, 5:1:-2], group=8)
    w.save(path)
    np.testing.assert_array_equal(dense(hd.load(path)), dense(w))
    assert not any(contents(path)[1]["codes"][2][i] >> 1 for i in (4, 9))


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space left on device: .*poids"):
        random_weight(hd.int8, (2, 8)).save(path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"old"]


def test_missing_files_and_folders(tmp_path):
    for read in hd.load, hd.Checkpoint:
        with pytest.raises(hd.FileError, match="absent: cannot read it: No such file") as caught:
            read(tmp_path / "absent")
        for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
            assert isinstance(error, FileNotFoundError) and str(error) == str(caught.value)
            assert (error.errno, error.filename) == (errno.ENOENT, str(tmp_path / "absent"))
    with pytest.raises(FileNotFoundError, match="absent/w"):
        random_weight(hd.int8, (2, 8)).save(tmp_path / "absent/w")


def test_a_file_that_is_cut_anywhere(path):
    whole = version_1()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(hd.FileError, match=r"poids .*truncated"):
            hd.load(path)
    with pytest.raises(hd.FileError, match="'codes'"):
        hd.load(path)


def test_a_foreign_file(path):
    with path.open("wb") as file:
        np.save(file, np.zeros(3))
    with pytest.raises(hd.FileError, match=r"poids .*neither a bundle nor .* weights"):
        hd.load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "pt"}, r"not one that hd\.Quantized\.save wrote"),
        ({"version": "2"}, "version 2, and this release reads 1; upgrade"),
        ({"version": "one"}, "'version' in its metadata must be a whole number"),
        ({"group": None}, "lacks 'group'"),
        ({"group": "2"}, r"'scales' has shape \(2, 2\), .* need \(2, 3\)"),
        ({"codes": "int9"}, "'codes' the unknown type 'int9'"),
        ({"codes": "int16"}, "'codes' must be .* not int16"),
        ({"columns": "6"}, r"'codes' has shape \(2, 2\), but a row of 6 int3 takes 3 bytes"),
        ({"scales": "float16"}, "'scales' holds bfloat16, where float16 is expected"),
        ({"zeros": None}, "lacks 'zeros'"),
    ],
)
def test_metadata_that_does_not_suit(path, changes, message):
    header = json.loads(HEADER)
    header["__metadata__"] = {k: v for k, v in (header["__metadata__"] | changes).items() if v}
    path.write_bytes(version_1(json.dumps(header).encode()))
    with pytest.raises(hd.FileError, match=f"poids .*{message}"):
        hd.load(path)


def test_an_unknown_tensor_is_not_ignored(path):
    path.write_bytes(version_1(HEADER.replace(b'"zeros": {', b'"offsets": {')))
    with pytest.raises(hd.FileError, match="'offsets' is no part of version 1"):
        hd.load(path)
