"""Packs the tests' weights with a maker's package that is too hard to install for every run.

    python record_checkpoints.py auto-gptq|gptqmodel|autoawq|compressed-tensors

It prints that maker's rows of `RECORDED` in test_checkpoint_formats.py. The package need only be
on the path, as `pip install --no-deps --target` leaves it.
"""

import importlib
import importlib.util
import sys
import types

import torch
from checkpoint_support import checksum, weight


def module(name):
    """Imports a module without its package's `__init__`, which suits only older transformers."""
    root = name.partition(".")[0]
    package = types.ModuleType(root)
    package.__path__ = importlib.util.find_spec(root).submodule_search_locations
    package.__spec__ = importlib.util.find_spec(root)
    sys.modules.setdefault(root, package)
    return importlib.import_module(name)


def arguments(w):
    linear = torch.nn.Linear(*w.codes.shape[::-1], bias=False)
    linear.weight.data = torch.tensor(w.dense).float()
    groups = torch.tensor(w.groups, dtype=torch.int32)
    return linear, torch.tensor(w.scales).float(), torch.tensor(w.zeros).float(), groups


def stored(layer, *names):
    tensors = {name: getattr(layer, name).numpy() for name in ("qweight", "qzeros", *names)}
    return tensors | {"scales": layer.scales.half().numpy()}


def auto_gptq():
    for bits in 2, 3, 4, 8:
        w = weight(bits, act_order=True)
        kind = module("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear
        layer = kind(bits, 32, 96, 32, False)
        linear, *others = arguments(w)
        layer.pack(linear, *others)
        assert torch.equal(layer(torch.eye(96)).T, linear.weight)
        yield (bits, "gptq"), stored(layer, "g_idx")


def gptqmodel():
    from gptqmodel import QuantizeConfig
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.utils.model import convert_gptq_v2_to_v1_format_module

    for bits in 2, 3, 4, 8:
        layer = TorchLinear(bits, 32, sym=False, desc_act=True, in_features=96, out_features=32)
        layer.pack_original(*arguments(weight(bits, least_zero=0, act_order=True)))
        yield (bits, "gptq_v2"), stored(layer, "g_idx")
        convert_gptq_v2_to_v1_format_module(layer, QuantizeConfig(bits=bits))
        yield (bits, "gptq"), stored(layer, "g_idx")


def autoawq():
    linear, scales, zeros, _ = arguments(weight(least_zero=0))
    gemm = module("awq.modules.linear.gemm")
    layer = gemm.WQLinear_GEMM.from_linear(linear, 4, 32, scales=scales.T, zeros=zeros.T)
    dense = gemm.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales, 4, 32)
    assert torch.equal(dense.T.float(), linear.weight)
    yield (4, "gemm"), stored(layer)


def compressed_tensors():
    from compressed_tensors import PackedQuantizationCompressor
    from compressed_tensors.quantization import QuantizationArgs

    for bits in 3, 4:
        linear, scales, zeros, groups = arguments(weight(bits, shape=(40, 96), act_order=True))
        settings = QuantizationArgs(num_bits=bits, group_size=32, symmetric=False, actorder="group")
        zeros = (zeros - 2 ** (bits - 1)).to(torch.int8)
        compress = PackedQuantizationCompressor().compress_weight
        tensors = compress(linear.weight.data, scales, settings, zeros, groups)
        tensors |= {"weight_scale": scales.half(), "weight_g_idx": groups}
        yield (bits, "pack-quantized"), {name: x.numpy() for name, x in tensors.items()}


if __name__ == "__main__":
    for key, tensors in globals()[sys.argv[1].replace("-", "_")]():
        print(f"{(sys.argv[1], *key)}: 0x{checksum(tensors):08X},")
