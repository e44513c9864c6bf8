"""Writes checkpoints for tests, with Python's integers and none of Heddle's code."""

import json
import zlib
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save_file


def scattered(shape, limit, salt):
    """Integers below `limit` that look random, and are the same under every release of NumPy."""
    values = [zlib.crc32(f"{salt} {i * i}".encode()) % limit for i in range(np.prod(shape))]
    return np.array(values).reshape(shape)


class Weight(NamedTuple):
    """Input channel `k` belongs to group `groups[k]`."""

    bits: int
    codes: np.ndarray
    zeros: np.ndarray
    scales: np.ndarray
    groups: np.ndarray

    @property
    def dense(self):
        return (self.codes - self.zeros[:, self.groups]) * self.scales[:, self.groups].astype("f4")


def weight(bits=4, group=32, *, shape=(32, 96), least_zero=1, symmetric=False, act_order=False):
    rows, columns = shape
    groups = np.arange(columns) // (columns if group == -1 else group)
    each = rows, groups[-1] + 1
    zeros = least_zero + scattered(each, 2**bits - least_zero, "zeros")
    if least_zero == 0:
        zeros[::5] = 0
    if act_order:
        groups = groups[np.argsort(scattered(columns, 2**32, "order"), kind="stable")]
    return Weight(
        bits,
        scattered(shape, 2**bits, "codes"),
        np.full(each, 2 ** (bits - 1)) if symmetric else zeros,
        ((1 + scattered(each, 7, "scales")) / 2 ** (bits + 4)).astype(np.float16),
        groups,
    )


def words(rows, bits):
    """Each row's codes end to end, low bits first, in int32."""
    size = -(-rows.shape[1] * bits // 32) * 4
    numbers = (sum(code << i * bits for i, code in enumerate(row)) for row in rows.tolist())
    return np.array([np.frombuffer(x.to_bytes(size, "little"), "<i4") for x in numbers])


def gptq(w, form="gptq_v2", borrow=False):
    zeros = words(w.zeros.T if form == "gptq_v2" or borrow else (w.zeros.T - 1) % 2**w.bits, w.bits)
    if form == "gptq" and borrow:
        zeros -= words(np.ones_like(w.zeros.T), w.bits)
    return {
        "qweight": words(w.codes, w.bits).T,
        "qzeros": zeros,
        "scales": w.scales.T,
        "g_idx": w.groups.astype(np.int32),
    }


def awq(w):
    order = np.arange(len(w.codes)).reshape(-1, 8)[:, [0, 2, 4, 6, 1, 3, 5, 7]].ravel()
    return {
        "qweight": words(w.codes[order].T, 4),
        "qzeros": words(w.zeros[order].T, 4),
        "scales": w.scales.T,
    }


def old_compressed_tensors(w):
    """pack-quantized as it was in release 0.10, with act-order and no code across two words."""

    def spaced(rows):
        step = 32 // w.bits
        starts = range(0, rows.shape[1], step)
        return np.hstack([words(rows[:, i : i + step], w.bits) for i in starts])

    return {
        "weight_packed": spaced(w.codes),
        "weight_shape": np.array(w.codes.shape),
        "weight_scale": w.scales,
        "weight_zero_point": spaced(w.zeros.T).T,
        "weight_g_idx": w.groups.astype(np.int32),
    }


def checksum(tensors):
    total = 0
    for name, tensor in sorted(tensors.items()):
        label = f"{name} {tensor.dtype} {tensor.shape}".encode()
        total = zlib.crc32(label + tensor.tobytes(), total)
    return total


def named(layer, tensors):
    return {f"{layer}.{part}": tensor for part, tensor in tensors.items()}


def write(folder, tensors, config=None, *, shards=1, file="config.json"):
    """Shards take the tensors in turn, so that each layer is spread over them."""
    folder.mkdir(exist_ok=True)
    names = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    homes = {name: names[i % shards] for i, name in enumerate(tensors)}
    for shard in names:
        some = {k: np.array(x, order="C") for k, x in tensors.items() if homes[k] == shard}
        save_file(some, folder / (shard if shards > 1 else "model.safetensors"))
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    if config is not None:
        content = {"quantization_config": config} if file == "config.json" else config
        (folder / file).write_text(json.dumps(content, indent=1))
    return folder


def gptq_config(bits=4, group=32, form="gptq_v2", **others):
    config = {"quant_method": "gptq", "bits": bits, "group_size": group, "checkpoint_format": form}
    return config | others


def awq_config(group=32, **others):
    return {"quant_method": "awq", "bits": 4, "group_size": group, "version": "gemm"} | others


def compressed_config(form="pack-quantized", **weights):
    return {
        "quant_method": "compressed-tensors",
        "format": form,
        "quantization_status": "compressed",
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
    }
