"""The chat example, held to `transformers`."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from repository import example

import heddle as hd

chat = example("chat")

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The long one is still read while the others are answered, and the second grows into a new page.
PROMPTS = [np.random.default_rng(n).integers(96, size=n).tolist() for n in (3, 62, 270)]


@pytest.fixture
def tiny():
    torch.manual_seed(0)
    rope = {"rope_type": "llama3", "rope_theta": 500.0, "original_max_position_embeddings": 64}
    config = transformers.LlamaConfig(
        vocab_size=96,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.2,
        eos_token_id=None,
        rope_parameters=rope | {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0},
    )
    return transformers.LlamaForCausalLM(config).eval()


def parts_of(reference):
    return reference.config.to_dict(), {k: w.numpy() for k, w in reference.state_dict().items()}


def greedy(reference, prompt, count):
    ids = torch.tensor([prompt])
    options = {"attention_mask": torch.ones_like(ids), "do_sample": False, "pad_token_id": 0}
    return reference.generate(ids, max_new_tokens=count, **options)[0, len(prompt) :].tolist()


def test_unquantized_it_gives_the_greedy_tokens(tiny):
    model = chat.Llama(*parts_of(tiny), codes=None)
    assert model.generate(PROMPTS, 6) == [greedy(tiny, prompt, 6) for prompt in PROMPTS]
    with pytest.raises(chat.InputError, match="over 2048 tokens"):
        model.generate(PROMPTS, 2000)


@pytest.mark.thorough
def test_in_int4_it_gives_those_of_the_rounded_weights(tiny, target):
    model = chat.Llama(*parts_of(tiny))
    for name, weight in tiny.model.layers.state_dict().items():
        index, *_, kind, _ = name.split(".")
        if weight.ndim == 2:
            w = model.layers[int(index)][kind]
            assert w.dtype is hd.int4
            weight.copy_(torch.from_numpy(w.dequantize().numpy()))
    assert model.generate(PROMPTS[:2], 4) == [greedy(tiny, prompt, 4) for prompt in PROMPTS[:2]]


def test_a_model_that_does_not_suit(tiny, tmp_path):
    config, weights = parts_of(tiny)
    with pytest.raises(chat.InputError, match="attention_bias = True"):
        chat.Llama(config | {"attention_bias": True}, weights)
    with pytest.raises(chat.InputError, match="'yarn', is not supported"):
        chat.Llama(config | {"rope_parameters": {"rope_type": "yarn"}}, weights)
    with pytest.raises(chat.InputError, match="has no weight"):
        chat.Llama(config, {})
    with pytest.raises(SystemExit, match=r"cannot load .*config\.json"):
        chat.main(["Hello", "--model", str(tmp_path)])


@pytest.mark.thorough
def test_real_weights(capsys):
    try:
        tokenizer = chat.load(REAL)[2]
    except chat.InputError as error:
        pytest.skip(f"the real weights are out of reach: {error}")
    reference = transformers.AutoModelForCausalLM.from_pretrained(REAL, dtype=torch.float32)
    questions, expected = ["What is the capital of France?", "How does a loom work?"], ""
    for question in questions:
        answer = greedy(reference, chat.encode(tokenizer, question), 32)
        expected += f"> {question}\n{tokenizer.decode(answer, skip_special_tokens=True)}\n\n"
    chat.main([*questions, "--weights", "dense", "--tokens", "32"])
    assert capsys.readouterr().out == expected
    command = sys.executable, chat.__file__, questions[0], "--cache=float8_e4m3fn", "--tokens=12"
    assert "Paris" in subprocess.check_output(command, text=True, timeout=900)
