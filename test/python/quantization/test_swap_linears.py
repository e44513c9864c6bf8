"""Swapping the linear layers of PyTorch models."""

import copy
import pickle

import checkpoint_support as make
import numpy as np
import pytest
import torch
from checkpoint_support import named, weight, write
from torch import nn
from torch.nn.utils import parametrize, prune

import heddle as hd

UP, DOWN = weight(shape=(64, 32), act_order=True), weight(shape=(32, 64), act_order=True)


def small():
    torch.manual_seed(0)
    return nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32, False))


def small_tensors(writer=make.gptq, up=UP, down=DOWN):
    sizes = {"0.weight": 32, "0.bias": 32, "1.bias": 64}
    others = {name: np.linspace(-1, 2, size, dtype=np.float16) for name, size in sizes.items()}
    return others | named("1", writer(up)) | named("3", writer(down))


def language_model(kind, head="LMHeadModel"):
    import transformers

    torch.manual_seed(0)
    sizes = {"vocab_size": 48, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    if kind == "GPT2":
        config = transformers.GPT2Config(**sizes, n_inner=64, bos_token_id=0, eos_token_id=0)
        return getattr(transformers, kind + head)(config).eval()
    config = transformers.LlamaConfig(**sizes, intermediate_size=64, tie_word_embeddings=True)
    return transformers.LlamaForCausalLM(config).eval()


def swapped(model):
    return [name for name, x in model.named_modules() if isinstance(x, hd.QuantizedLinear)]


def dequantized(original, model):
    """The original, with the values of the quantized weights."""
    original = copy.deepcopy(original)
    for name in swapped(model):
        layer = original.get_submodule(name)
        dense = torch.from_dlpack(model.get_submodule(name).weight.dequantize())
        layer.weight.data = dense if isinstance(layer, nn.Linear) else dense.T
    return original


X, TOKENS = torch.linspace(-2, 2, 5 * 32).sin().reshape(5, 32), torch.arange(6)[None]


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("kind", ["GPT2", "Llama"])
def test_a_language_model_from_a_checkpoint(tmp_path, kind, device):
    reference = language_model(kind)
    for parameter in reference.parameters():
        parameter.data += torch.randn_like(parameter) / 10
    tensors = {name: x.numpy() for name, x in reference.state_dict().items()}
    del tensors["lm_head.weight"]
    layers = {k: x for k, x in reference.named_modules() if k.endswith(("proj", "c_fc", "c_attn"))}
    for name, layer in layers.items():
        dense = layer.weight.data if kind == "Llama" else layer.weight.data.T
        w = weight(shape=dense.shape, act_order=True)
        dense[:] = torch.tensor(w.dense)
        del tensors[f"{name}.weight"]
        tensors |= named(name, make.gptq(w))
        if kind == "Llama":
            tensors[f"{name}.bias"] = np.zeros(len(dense), np.float16)
    if kind == "GPT2":
        # As in its published file.
        tensors = {name.removeprefix("transformer."): x for name, x in tensors.items()}
        tensors["h.0.attn.bias"] = np.ones((1, 1, 4, 4), np.float32)
    with torch.device(device):
        model = language_model(kind)
    assert hd.swap_linears(model, write(tmp_path, tensors, make.gptq_config(), shards=2)) is model
    assert swapped(model) == list(layers) and not any(x.training for x in model.modules())
    assert model.lm_head.weight is model.get_input_embeddings().weight
    torch.testing.assert_close(model(TOKENS).logits, reference(TOKENS).logits)


def test_a_saved_model_loads_again_whole_or_as_its_body(tmp_path):
    original = language_model("GPT2")
    model = hd.swap_linears(copy.deepcopy(original), dtype="int4", group=32, skip="attn.c_*")
    assert swapped(model) == ["transformer.h.0.mlp.c_fc", "transformer.h.0.mlp.c_proj"]
    logits = model(TOKENS).logits
    torch.testing.assert_close(logits, dequantized(original, model)(TOKENS).logits)
    model.save_pretrained(tmp_path)
    with torch.device("meta"):
        whole, body = language_model("GPT2"), language_model("GPT2", "Model")
    assert torch.equal(hd.swap_linears(whole, tmp_path)(TOKENS).logits, logits)
    assert torch.equal(hd.swap_linears(body, tmp_path)(TOKENS)[0], model.transformer(TOKENS)[0])


def test_a_dense_checkpoint_is_quantized_as_it_is_read(tmp_path):
    write(tmp_path, {name: x.numpy() for name, x in small().state_dict().items()})
    model = hd.swap_linears(small().to("meta"), tmp_path, dtype="int4", group=32)
    assert torch.equal(model(X), hd.swap_linears(small(), dtype="int4", group=32)(X))


def test_gradients_reach_the_input_and_the_bias(tmp_path, target):
    model = hd.swap_linears(small(), write(tmp_path, small_tensors(), make.gptq_config()))
    reference = small()
    weights = {"1.weight": UP.dense, "3.weight": DOWN.dense}
    reference.load_state_dict(
        {name: torch.tensor(x) for name, x in (small_tensors() | weights).items()}, strict=False
    )
    results = []
    for each in model, reference:
        y = each(x := X.clone().requires_grad_())
        results.append((y, *torch.autograd.grad((y * X).sum(), [x, each[1].bias])))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def test_copies_and_state_do_not_depend_on_the_target(tmp_path):
    write(tmp_path, small_tensors(), make.gptq_config())
    plain = hd.swap_linears(small(), tmp_path)
    with hd.target("sim:sm_90"):
        model = hd.swap_linears(small(), tmp_path)
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=0)
    other = hd.swap_linears(small(), dtype="nf4", group=32)
    other.load_state_dict(model.state_dict())
    for each in copy.deepcopy(model), pickle.loads(pickle.dumps(model)), other:
        torch.testing.assert_close(each(X), plain(X))


def test_layers_may_get_different_types():
    model = hd.swap_linears(small(), dtype="int3", group=32, skip="3")
    hd.swap_linears(model, dtype="int8", group=None, device="cpu")
    assert [model[i].weight.dtype for i in (1, 3)] == [hd.int3, hd.int8]
    torch.testing.assert_close(model(X), dequantized(small(), model)(X))


def test_a_wrong_state_is_refused():
    model = hd.swap_linears(small(), dtype="uint4", group=32, zero_point=True)
    state = model.state_dict()
    crossed = {name.replace("1.", "3."): x for name, x in state.items() if "1.weight" in name}
    for wrong, cause in [
        ({name: x for name, x in state.items() if name != "1.weight.zeros"}, "'1.weight.zeros'"),
        (state | crossed, r"'3.weight' has shape \(64, 32\), but the layer needs \(32, 64\)"),
        (state | {"1.weight.scales": torch.ones(3, 3)}, "'scales' has shape"),
        (small().state_dict(), r'(?s)Missing.*"1.weight.codes".*Unexpected.*"1.weight"'),
    ]:
        with pytest.raises(RuntimeError, match=cause):
            model.load_state_dict(wrong)


def test_a_cast_leaves_the_weight_alone():
    model = hd.swap_linears(small(), dtype="int4", group=32)
    reference, before = dequantized(small(), model).bfloat16(), model[1].weight
    with torch.autocast("cpu"):
        assert model(X).dtype is torch.bfloat16
    assert model.to("cpu", torch.bfloat16)[1].weight is before
    torch.testing.assert_close(model(X.bfloat16()), reference(X.bfloat16()), rtol=0, atol=0.01)
    with pytest.raises(hd.LaunchError, match="not on 'meta'"):
        model[1].to("meta")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_moves_to_the_gpu_and_back(tmp_path):
    model = hd.swap_linears(small(), write(tmp_path, small_tensors(), make.gptq_config()))
    expected = model(X)
    for each in model.cuda(), hd.swap_linears(small().to("meta"), tmp_path, device="cuda"):
        assert each[1].weight.codes.repack() is each[1].weight.codes
        torch.testing.assert_close(each(X.cuda()).cpu(), expected, rtol=1e-4, atol=1e-4)
    assert torch.equal(model.cpu()(X), expected)


def test_sharing_hooks_and_parameters_survive():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    twice, tied = nn.Linear(32, 32), nn.Linear(32, 32)
    tied.weight, calls = twice.weight, []
    twice.register_forward_hook(lambda module, args, out: calls.append(module))
    model = hd.swap_linears(nn.Sequential(twice, twice, tied, Doubled(32, 32)), dtype="int4")
    assert model[0] is model[1] and model[0].weight is model[2].weight
    assert model[0].bias is twice.bias and isinstance(model[3], Doubled)
    model(X)
    assert calls == [model[0]] * 2


def test_layers_whose_owners_read_their_weights():
    layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
    original = nn.TransformerEncoder(layer, 1).eval()
    model = hd.swap_linears(copy.deepcopy(original), dtype="int4", group=32)
    assert swapped(model) == ["layers.0.linear1", "layers.0.linear2"]
    padding = {"src_key_padding_mask": torch.zeros(1, 5, dtype=torch.bool)}
    expected = dequantized(original, model)(X[None], **padding)
    with torch.no_grad():
        torch.testing.assert_close(model(X[None], **padding), expected)


@pytest.mark.parametrize("built_inside", [False, True])
def test_under_inference_mode(tmp_path, built_inside):
    expected = hd.swap_linears(small(), write(tmp_path, small_tensors(), make.gptq_config()))(X)
    with torch.inference_mode(built_inside):
        model = small()
    with torch.inference_mode():
        assert torch.equal(hd.swap_linears(model, tmp_path)(X), expected)


def test_awq_may_scale_an_activation(tmp_path):
    tensors = small_tensors(make.awq, weight(shape=(64, 32)), weight(shape=(32, 64)))
    plain = hd.swap_linears(small(), write(tmp_path, tensors, make.awq_config()))
    write(tmp_path, tensors | {"2.scales": np.full(64, 4, np.float16)})
    torch.testing.assert_close(hd.swap_linears(small(), tmp_path)(X), plain(X) / 4)


def assert_fails_cleanly(model, error, cause, *args, **options):
    def contents():
        tensors = [*model.parameters(), *model.buffers()]
        return list(model.modules()), [
            (id(x), x.is_meta or x.numpy(force=True).tobytes()) for x in tensors
        ]

    before = contents()
    with pytest.raises(error, match=cause):
        hd.swap_linears(model, *args, **options)
    assert contents() == before


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"3.scales": np.ones((1, 1), np.float16)}, r"'3.scales' has shape \(1, 1\)"),
        (named("3", make.gptq(UP)), r"weight of \(64, 32\), but the model's '3' needs \(32, 64\)"),
        ({"1.bias": np.ones(3, np.float16)}, r"'1.bias' has shape \(3,\), but the model needs"),
        ({"1.bias": np.ones(64, np.int8)}, "'1.bias' holds int8 with no scale"),
        ({"1.bias": None}, "the model's '1.bias' is not in it"),
        ({"3.bias": np.ones(32, np.float16)}, "the model's '3' has no bias"),
        ({"4.weight": np.ones(1, np.float16)}, "'4.weight' has no place in the model"),
        ({"0.weight": None} | named("0", make.gptq(UP)), "of class LayerNorm, is no layer"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(tmp_path, changes, cause):
    tensors = {name: x for name, x in (small_tensors() | changes).items() if x is not None}
    write(tmp_path, tensors, make.gptq_config())
    for model in small(), small().to("meta"):
        assert_fails_cleanly(model, hd.FileError, cause, tmp_path)


def test_tensors_with_no_place_may_be_left_out(tmp_path):
    write(tmp_path, small_tensors(), make.gptq_config())
    assert swapped(hd.swap_linears(small()[:2], tmp_path, strict=False)) == ["1"]


def test_other_mistakes_change_nothing(tmp_path):
    def fails(model, cause, *args, **options):
        assert_fails_cleanly(model, hd.Error, cause, *args, **options)

    write(tmp_path, small_tensors() | {"0.bias": np.ones(32, np.float16)}, make.gptq_config())
    fails(small(), "needs a checkpoint, or a dtype")
    fails(small(), "is it a dtype", hd.int4)
    fails(small(), "'group' has a meaning only with dtype", tmp_path, group=32)
    fails(small(), "'head', which matches no part", dtype="int4", skip=["head"])
    fails(small(), "no linear layer", dtype="int4", skip="*")
    fails(small()[1], "a lone layer", dtype="int4")
    fails(small().to("meta"), "has no values", dtype="int4")
    fails(hd.swap_linears(small(), tmp_path), "'1' is already quantized", tmp_path)
    model = small()
    model[3].weight.data[0, 0] = np.nan
    fails(model, "cannot quantize '3.weight'", dtype="int4", group=32)
    model[0].bias = model[0].weight
    fails(model, "'0.bias' differs from '0.weight', but the model ties", tmp_path)
    model = small()
    model[2].register_buffer("table", torch.ones(2), persistent=False)
    fails(model.to("meta"), "the buffer '2.table' is on the meta device", tmp_path)


def doubled(self, x):
    return 2 * nn.Linear.forward(self, x)


def subclassed(**members):
    """By the name of its base, as some adapter libraries have it."""

    def change(layer):
        layer.__class__ = type("Linear", (nn.Linear,), members)

    return change


doubled.__qualname__ = "Linear.forward"
ADDITIONS = {
    "own 'forward'": subclassed(forward=doubled),
    "own '__call__'": subclassed(__call__=doubled),
    "own 'merge'": subclassed(merge=lambda self: None),
    "its own 'forward'": lambda x: setattr(x, "forward", doubled.__get__(x)),
    "own 'gain'": lambda x: x.register_parameter("gain", nn.Parameter(torch.ones(1))),
    "own 'mask'": lambda x: x.register_buffer("mask", torch.ones(1)),
    "own 'adapter'": lambda x: x.add_module("adapter", nn.Tanh()),
    "a parametrization": lambda x: parametrize.register_parametrization(x, "weight", nn.Tanh()),
    "has a parametrization": lambda x: parametrize.register_parametrization(x, "bias", nn.Tanh()),
    "own 'bias_mask'": lambda x: prune.l1_unstructured(x, "bias", 0.5),
    "own 'weight_mask'": lambda x: prune.l1_unstructured(x, "weight", 0.5),
    "a hook on its state_dict": lambda x: x.register_state_dict_post_hook(lambda *_: None),
}


@pytest.mark.parametrize("cause", ADDITIONS)
def test_a_layer_never_loses_what_is_its_own(tmp_path, cause):
    model = small()
    ADDITIONS[cause](layer := model[1])
    expected, names = layer(X), list(layer.state_dict())
    write(tmp_path, small_tensors(), make.gptq_config())
    for strict in True, False:
        assert_fails_cleanly(model, hd.FileError, f"'1', .*{cause}", tmp_path, strict=strict)
    assert_fails_cleanly(model[:2], hd.LaunchError, f"'1' stays as it is.*{cause}", dtype="int8")
    assert swapped(hd.swap_linears(model, dtype="int8")) == ["3"]
    assert torch.equal(model[1](X), expected) and list(model[1].state_dict()) == names


def test_a_subclass_that_only_initializes_is_swapped_with_its_attributes():
    class Gained(nn.Linear):
        def __init__(self):
            super().__init__(32, 8)
            self.gain = 3
            self.register_forward_hook(lambda module, args, out: out * module.gain)

    model = hd.swap_linears(copy.deepcopy(nn.Sequential(Gained())), dtype="int8")
    dense = torch.from_dlpack(model[0].weight.dequantize())
    torch.testing.assert_close(model(X), 3 * (X @ dense.T + model[0].bias))


def test_a_layer_that_is_quantized_already_is_only_moved():
    model = hd.swap_linears(small(), dtype="int8", skip="3")
    model[1].forward = lambda x: x + 1
    assert torch.equal(hd.swap_linears(model, dtype="int8", device="cpu")[1](X), X + 1)
