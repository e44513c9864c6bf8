"""Each format gives the weight that its makers' code does."""

import contextlib
import tracemalloc

import checkpoint_support as make
import numpy as np
import pytest
from checkpoint_support import named, weight, write

import heddle as hd

# Checksums of the tensors that each maker packed, from record_checkpoints.py, with auto-gptq 0.7.1,
# gptqmodel 7.7.0, autoawq 0.2.9 and compressed-tensors 0.10.2.
RECORDED = {
    ("auto-gptq", 2, "gptq"): 0x8D2B01D8,
    ("auto-gptq", 3, "gptq"): 0x53CEE2E3,
    ("auto-gptq", 4, "gptq"): 0xFB79E7B6,
    ("auto-gptq", 8, "gptq"): 0x066AF150,
    ("gptqmodel", 2, "gptq_v2"): 0x996FC066,
    ("gptqmodel", 2, "gptq"): 0x9EBD69FD,
    ("gptqmodel", 3, "gptq_v2"): 0x86E5260C,
    ("gptqmodel", 3, "gptq"): 0x926DC846,
    ("gptqmodel", 4, "gptq_v2"): 0x98D5C1E8,
    ("gptqmodel", 4, "gptq"): 0xAAC66F95,
    ("gptqmodel", 8, "gptq_v2"): 0xF45FE542,
    ("gptqmodel", 8, "gptq"): 0xF7097D1F,
    ("autoawq", 4, "gemm"): 0x91683D0F,
    ("compressed-tensors", 3, "pack-quantized"): 0x854D5A86,
    ("compressed-tensors", 4, "pack-quantized"): 0x14B14908,
}


def load(folder, tensors, config=None, **options):
    return hd.Checkpoint(write(folder, named("fc", tensors), config, **options))["fc.weight"]


def load_torch(folder, tensors, config):
    from safetensors.torch import save_file

    write(folder, {}, config)
    tensors = {name: x.detach().contiguous() for name, x in named("fc", tensors).items()}
    save_file(tensors, folder / "model.safetensors")
    return hd.Checkpoint(folder)["fc.weight"]


def dense(w):
    return np.asarray(w.dequantize())


@pytest.mark.parametrize(("maker", "bits", "form"), RECORDED)
def test_the_tensors_that_a_maker_packed(tmp_path, maker, bits, form):
    if maker == "auto-gptq":
        tensors = make.gptq(w := weight(bits, act_order=True), form)
        config = {"quant_method": "gptq", "bits": bits, "group_size": 32, "desc_act": True}
    elif maker == "gptqmodel":
        w = weight(bits, least_zero=0, act_order=True)
        tensors = make.gptq(w, form, borrow=bits != 3)
        config = make.gptq_config(bits, 32, form, meta={"quantizer": ["gptqmodel:7.7.0"]})
    elif maker == "autoawq":
        tensors, config = make.awq(w := weight(least_zero=0)), make.awq_config()
    else:
        tensors = make.old_compressed_tensors(w := weight(bits, shape=(40, 96), act_order=True))
        config = make.compressed_config(
            num_bits=bits, group_size=32, symmetric=False, actorder="group"
        )
    assert make.checksum(tensors) == RECORDED[maker, bits, form]
    np.testing.assert_array_equal(dense(load(tmp_path, tensors, config)), w.dense)


def uniform(code, zero):
    w = weight(shape=(8, 32))
    return w._replace(codes=w.codes * 0 + code, zeros=w.zeros * 0 + zero, scales=w.scales * 0 + 0.5)


@pytest.mark.parametrize(("form", "expected"), [("gptq_v2", 1.0), ("gptq", 0.5)])
def test_gptq_first_stored_its_zero_point_less_one(tmp_path, form, expected):
    w = load(tmp_path, make.gptq(uniform(10, 8)), make.gptq_config(form=form))
    assert (dense(w) == expected).all()


def test_gptq_wraps_a_zero_point_of_zero(tmp_path):
    w = load(tmp_path, make.gptq(uniform(3, 15)), make.gptq_config(form="gptq"))
    assert (dense(w) == 1.5).all()


def test_an_awq_zero_point_of_zero_survives_repacking(tmp_path, target):
    w = load(tmp_path, make.awq(uniform(3, 0)), make.awq_config())
    assert w.codes.repack() is w.codes
    assert (dense(w) == 1.5).all()


def test_channels_that_alternate_between_groups(tmp_path, target):
    w = weight(group=128, shape=(16, 256))._replace(groups=np.arange(256) % 2)
    loaded = load(tmp_path, make.gptq(w), make.gptq_config(group=128, desc_act=True))
    x = make.scattered((3, 256), 5, "x").astype(np.float32)
    np.testing.assert_array_equal(hd.ops.linear(x, loaded), x @ w.dense.T)


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
def test_symmetric_gptq_needs_no_zero_points(tmp_path, bits):
    w = weight(bits, symmetric=True, act_order=True)
    loaded = load(tmp_path, make.gptq(w, "gptq"), make.gptq_config(bits, form="gptq", sym=True))
    assert (loaded.dtype.name, loaded.zeros) == (f"int{bits}", None)
    np.testing.assert_array_equal(dense(loaded), w.dense)


@pytest.mark.parametrize(
    ("group", "shape", "act_order"),
    [(-1, (32, 96), False), (128, (32, 96), False), (64, (300, 96), True), (32, (5, 67), True)],
)
def test_gptq_with_groups_and_words_that_are_not_filled(tmp_path, group, shape, act_order):
    w = weight(4, group, shape=shape, act_order=act_order)
    loaded = load(tmp_path, make.gptq(w), make.gptq_config(group=group, desc_act=True))
    assert (loaded.channels is not None) == act_order
    np.testing.assert_array_equal(dense(loaded), w.dense)


def test_the_first_gptq_files_have_no_method_and_no_g_idx(tmp_path):
    tensors = make.gptq(w := weight(), "gptq")
    del tensors["g_idx"]
    config = {"bits": 4, "group_size": 32, "desc_act": False}
    loaded = load(tmp_path, tensors, config, file="quantize_config.json")
    np.testing.assert_array_equal(dense(loaded), w.dense)


def test_the_first_awq_files_have_names_of_their_own(tmp_path):
    w = weight(group=-1, shape=(264, 33), symmetric=True)
    config = {"w_bit": 4, "q_group_size": -1, "version": "GEMM", "zero_point": False}
    loaded = load(tmp_path, make.awq(w), config, file="quant_config.json")
    np.testing.assert_array_equal(dense(loaded), w.dense)


def test_gptq_layers_may_differ(tmp_path):
    weights = {"a.up": weight(8, -1), "a.down": weight(2), "b.up": weight(4)}
    dynamic = {r"+:a\.up": {"bits": 8, "group_size": -1}, r"a\.": {"bits": 2}, "-:head": {}}
    tensors = {k: v for name, w in weights.items() for k, v in named(name, make.gptq(w)).items()}
    checkpoint = hd.Checkpoint(write(tmp_path, tensors, make.gptq_config(dynamic=dynamic)))
    for name, w in weights.items():
        np.testing.assert_array_equal(dense(checkpoint[f"{name}.weight"]), w.dense)


def test_compressed_tensors_prefers_a_name_to_a_pattern_to_a_class(tmp_path):
    weights = {"a.up": weight(8), "a.down": weight(2), "b.up": weight(4)}
    config = make.compressed_config("mixed-precision") | {"ignore": ["re:.*head"]}
    config["config_groups"] = {
        f"group_{bits}": {
            "targets": [target],
            "format": "pack-quantized",
            "weights": {"num_bits": bits, "group_size": 32, "symmetric": False},
        }
        for bits, target in [(4, "Linear"), (2, r"re:a\."), (8, "a.up")]
    }
    tensors = {"head.weight": np.ones((4, 4), np.float16)}
    for name, w in weights.items():
        tensors |= named(name, make.old_compressed_tensors(w))
    checkpoint = hd.Checkpoint(write(tmp_path, tensors, config))
    assert sorted(checkpoint.quantized) == ["a.down.weight", "a.up.weight", "b.up.weight"]
    for name, w in weights.items():
        np.testing.assert_array_equal(dense(checkpoint[f"{name}.weight"]), w.dense)


ASYMMETRIC = {"symmetric": False}
FP8 = {"type": "float", "num_bits": 8}
MX = {"type": "float", "group_size": 32, "scale_dtype": "uint8"}
NVFP4 = {"type": "float", "num_bits": 4, "group_size": 16, "strategy": "tensor_group"}


@pytest.mark.parametrize(
    ("form", "settings"),
    [
        *[("pack-quantized", {"num_bits": bits, "group_size": 32}) for bits in range(1, 9)],
        ("pack-quantized", {"num_bits": 4, "group_size": 32, **ASYMMETRIC}),
        ("pack-quantized", {"num_bits": 3, "strategy": "channel", **ASYMMETRIC}),
        ("pack-quantized", {"num_bits": 8, "strategy": "channel", **ASYMMETRIC}),
        ("pack-quantized", {"num_bits": 4, "strategy": "tensor", **ASYMMETRIC}),
        ("int-quantized", {"num_bits": 8, "strategy": "channel"}),
        ("int-quantized", {"num_bits": 4, "group_size": 32, **ASYMMETRIC}),
        ("naive-quantized", {"strategy": "block", "block_structure": [16, 64], **ASYMMETRIC}),
        ("naive-quantized", {**FP8, "strategy": "channel"}),
        ("float-quantized", {**FP8, "strategy": "tensor"}),
        ("float-quantized", {**FP8, "strategy": "block", "block_structure": [16, 64]}),
        ("mxfp8-quantized", {**MX, "num_bits": 8}),
        ("mxfp6-pack-quantized", {**MX, "num_bits": 6}),
        ("mxfp4-pack-quantized", {**MX, "num_bits": 4}),
        ("nvfp4-pack-quantized", NVFP4),
    ],
    ids=lambda x: "-".join(map(str, x.values())) if isinstance(x, dict) else x,
)
def test_what_compressed_tensors_writes(tmp_path, form, settings):
    import torch
    from compressed_tensors import BaseCompressor
    from compressed_tensors import quantization as maker

    torch.manual_seed(0)
    scheme = maker.QuantizationScheme(targets=["Linear"], weights=settings)
    arguments, (rows, columns) = scheme.weights, (40, 160)
    half = 2 ** (arguments.num_bits - 1)
    shape = {"tensor": (1,), "channel": (rows, 1), "block": (3, 3)}.get(arguments.strategy)
    shape = shape or (rows, columns // arguments.group_size)
    # With powers of two, the maker's bfloat16 result is exact.
    tensors = {
        "weight": torch.randn(rows, columns) * half / 8,
        "weight_scale": 2.0 ** torch.randint(-4, 0, shape),
    }
    if not arguments.symmetric:
        tensors["weight_zero_point"] = torch.randint(-half, half, shape, dtype=torch.int8)
    if settings is NVFP4:
        tensors["weight_global_scale"] = torch.tensor([0.25])
    compressor = BaseCompressor.get_value_from_registry(form)
    with torch.compiler.set_stance("force_eager"):
        tensors = compressor.compress(tensors, scheme)
        expected = compressor.decompress(tensors, scheme)["weight"].float().numpy()
    config = maker.QuantizationConfig(config_groups={"group_0": scheme}, format=form)
    assert len(np.unique(expected)) > 4
    loaded = load_torch(tmp_path, tensors, config.model_dump(mode="json"))
    assert loaded.dtype.bits == arguments.num_bits
    np.testing.assert_array_equal(dense(loaded), expected)


def test_quantized_activations_are_left_out_with_a_warning(tmp_path):
    config = make.compressed_config("int-quantized", strategy="tensor")
    config["config_groups"]["group_0"]["input_activations"] = {"num_bits": 8}
    config["kv_cache_scheme"] = {"num_bits": 8, "type": "float"}
    one = np.ones(1, np.float32)
    tensors = named("fc", {"weight": np.eye(4, dtype=np.int8), "weight_scale": one})
    write(tmp_path, tensors | {"fc.input_scale": one, "attn.k_scale": one}, config)
    with pytest.warns(UserWarning, match="KV cache and the activations of 'group_0'.*weights only"):
        assert list(hd.Checkpoint(tmp_path)) == ["fc.weight"]


@pytest.mark.parametrize(
    ("kind", "double", "shape", "storage"),
    [
        ("nf4", False, (40, 128), "uint8"),
        ("nf4", True, (300, 128), "uint8"),
        ("nf4", True, (201, 96), "bfloat16"),
        ("nf4", True, (7, 33), "uint8"),
        ("fp4", False, (40, 128), "uint8"),
        ("fp4", True, (201, 96), "uint8"),
    ],
)
def test_what_bitsandbytes_writes(tmp_path, kind, double, shape, storage):
    import torch
    from bitsandbytes import functional as maker

    torch.manual_seed(0)
    with torch.compiler.set_stance("force_eager"):
        codes, state = maker.quantize_4bit(
            torch.randn(shape),
            quant_type=kind,
            compress_statistics=double,
            quant_storage=getattr(torch, storage),
        )
        expected = maker.dequantize_4bit(codes, state).numpy()
    tensors = {"weight": codes} | named("weight", state.as_dict(packed=True))
    config = {
        "quant_method": "bitsandbytes",
        "bnb_4bit_quant_type": kind,
        "bnb_4bit_use_double_quant": double,
    }
    is_odd = shape[1] % 2
    with pytest.warns(match="32 bits for each weight") if is_odd else contextlib.nullcontext():
        loaded = load_torch(tmp_path, tensors, config)
    # FP4's values and scales are each divided by 12 at another step.
    np.testing.assert_allclose(dense(loaded), expected, rtol=0 if kind == "nf4" else 3e-7)


@pytest.mark.parametrize("method", ["gptq", "awq"])
def test_reading_holds_little_more_than_the_codes(tmp_path, method):
    rows = columns = 2048
    shape = (columns // 8, rows) if method == "gptq" else (columns, rows // 8)
    tensors = {
        "qweight": np.zeros(shape, np.int32),
        "qzeros": np.zeros((16, rows // 8), np.int32),
        "scales": np.ones((16, rows), np.float16),
    }
    if method == "gptq":
        tensors["g_idx"] = np.arange(columns, dtype=np.int32) % 16
    config = (make.gptq_config if method == "gptq" else make.awq_config)(group=128)
    checkpoint = hd.Checkpoint(write(tmp_path, named("fc", tensors), config))
    tracemalloc.start()
    try:
        assert checkpoint["fc.weight"].shape == (rows, columns)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3 * tensors["qweight"].nbytes
