"""Whole models of `transformers`, with no fallback, against eager in outputs and all gradients."""

import copy
from unittest import mock

import pytest
import torch
import transformers
from compiled_support import compiled, normal, tensors_in

import heddle as hd

WIDTHS = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
TEXT = {**WIDTHS, "vocab_size": 67, "num_hidden_layers": 1, "bos_token_id": 1, "eos_token_id": 2}
SEQUENCES = {"d_model": 32, "vocab_size": 67, "decoder_start_token_id": 1, "pad_token_id": 0}


def text(length=9):
    """The second row is padded."""
    ids = torch.arange(2 * length).reshape(2, length) * 7 % 64 + 3
    mask = torch.ones_like(ids)
    mask[1, -3:] = 0
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}


def images(extent=16):
    return {"pixel_values": normal(2, 3, extent, extent), "labels": torch.tensor([1, 0])}


def speech():
    return {"input_features": normal(2, 8, 20), "labels": text()["input_ids"]}


# The class, its configuration and its inputs.
MAIN = {
    "gpt2": ("GPT2LMHeadModel", {**TEXT, "n_positions": 200}, text),
    "llama": ("LlamaForCausalLM", {**TEXT, "num_key_value_heads": 1}, text),
    "bert": ("BertForMaskedLM", TEXT, text),
    "resnet": (
        "ResNetForImageClassification",
        {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1], "layer_type": "basic"},
        images,
    ),
}
OTHERS = {
    "t5": (
        "T5ForConditionalGeneration",
        {**SEQUENCES, "d_kv": 16, "d_ff": 48, "num_layers": 1, "num_heads": 2},
        text,
    ),
    "vit": (
        "ViTForImageClassification",
        {**WIDTHS, "num_hidden_layers": 1, "image_size": 16, "patch_size": 4},
        images,
    ),
    "whisper": (
        "WhisperForConditionalGeneration",
        {**SEQUENCES, "num_mel_bins": 8, "max_source_positions": 10}
        | {"bos_token_id": 1, "eos_token_id": 2}
        | {f"{side}_layers": 1 for side in ("encoder", "decoder")}
        | {f"{side}_ffn_dim": 48 for side in ("encoder", "decoder")}
        | {f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
        speech,
    ),
    "mixtral": (
        "MixtralForCausalLM",
        {**TEXT, "num_key_value_heads": 1, "num_local_experts": 4}
        | {"experts_implementation": "batched_mm"},
        text,
    ),
    "convnext": (
        "ConvNextForImageClassification",
        {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2, "layer_scale_init_value": 1.0},
        images,
    ),
    "swin": (
        "SwinForImageClassification",
        {"image_size": 16, "patch_size": 2, "embed_dim": 8, "window_size": 2}
        | {"depths": [2, 1], "num_heads": [1, 2], "drop_path_rate": 0.0},
        images,
    ),
    "mobilenet": (
        "MobileNetV2ForImageClassification",
        {"depth_multiplier": 0.25, "classifier_dropout_prob": 0.0},
        lambda: images(64),
    ),
    "gemma2": (
        "Gemma2ForCausalLM",
        {**TEXT, "num_key_value_heads": 1, "head_dim": 16, "sliding_window": 4},
        text,
    ),
    "mamba": ("MambaForCausalLM", {**TEXT, "state_size": 4}, text),
}
TRAINED = {
    "gpt2": "openai-community/gpt2",
    "llama": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "bert": "google-bert/bert-base-uncased",
    "resnet": "microsoft/resnet-50",
}


@pytest.fixture
def _all_models(request):
    if not request.config.option.models:
        pytest.skip("needs --models")


def tiny(name):
    kind, settings, inputs = (MAIN | OTHERS)[name]
    model_class = getattr(transformers, kind)
    torch.manual_seed(0)
    # Training has dropout, whose masks differ from eager's. These two have none, but statistics.
    model = model_class(model_class.config_class(**settings))
    return model.train(name in ("resnet", "mobilenet")), inputs


def outcome(model, call, inputs):
    model.zero_grad()
    output = call(**inputs)
    output.loss.backward()
    gradients = {name: x.grad for name, x in model.named_parameters() if x.grad is not None}
    buffers = {name: x for name, x in model.named_buffers() if x.is_floating_point()}
    return {**dict(enumerate(tensors_in(output))), **gradients, **buffers}


def assert_as_eager(model, inputs, targets=("cpu",)):
    """Each tensor may be a few times as far from the float64 result as eager's float32 one is."""
    # Without this, GPT-2 logs a warning, which PyTorch cannot trace.
    model.loss_type = model.loss_type or "ForCausalLM"
    eager, exact = copy.deepcopy(model), copy.deepcopy(model).double()
    ours = compiled(model, fullgraph=True)
    wide = {name: x.double() if x.is_floating_point() else x for name, x in inputs.items()}
    for target in targets:
        with hd.target(target), hd.explain() as explanation:
            actual = outcome(model, ours, inputs)
        assert {graph.target for graph in explanation.graphs} == {target}
        expected = outcome(eager, eager, inputs)
        # The losses call float(), which would give the reference eager's own rounding errors.
        with mock.patch.object(torch.Tensor, "float", torch.Tensor.double):
            truth = outcome(exact, exact, wide)
        assert actual.keys() == expected.keys()
        for name, value in truth.items():
            assert (actual[name].shape, actual[name].dtype) == (value.shape, expected[name].dtype)
            error, eagers = ((x[name] - value).norm() for x in (actual, expected))
            assert error <= 10 * eagers + 1e-5 * value.norm() + 1e-8, (target, name)


@pytest.fixture
def targets(request):
    """One test goes through them all, because tracing takes longer than the rest."""
    asked = request.config.option.targets
    if asked is None:
        return [x for x in hd.targets() if x in ("sim:sm_90", "sim:gfx942") or "sim:" not in x]
    return hd.targets() if asked == "all" else asked.split(",")


@pytest.mark.parametrize("name", MAIN)
def test_tiny_models(name, targets):
    model, inputs = tiny(name)
    assert_as_eager(model, inputs(), targets)


@pytest.mark.usefixtures("_all_models")
@pytest.mark.parametrize("name", OTHERS)
def test_other_architectures(name, targets):
    model, inputs = tiny(name)
    assert_as_eager(model, inputs(), targets)


@pytest.mark.usefixtures("_all_models")
def test_ten_lengths_take_two_compiles():
    model, _ = tiny("llama")
    ours = compiled(model, fullgraph=True)
    with hd.explain() as explanation:
        for length in 9, 16, 5, 33, 4, 64, 12, 100, 128, 31:
            inputs = text(length)
            torch.testing.assert_close(outcome(model, ours, inputs), outcome(model, model, inputs))
    assert [graph.name for graph in explanation.graphs] == ["forward", "backward"] * 2


@pytest.mark.usefixtures("_all_models")
@pytest.mark.parametrize("name", TRAINED)
def test_trained_weights(name):
    kind, _, inputs = MAIN[name]
    model = getattr(transformers, kind).from_pretrained(TRAINED[name], dtype=torch.float32)
    assert_as_eager(model, images(224) if inputs is images else text(32))
