"""The examples, with GPT-2 held to `transformers`."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
from repository import EXAMPLES, example
from safetensors.numpy import save_file

import heddle as hd

gpt2 = example("gpt2")

PROMPT = "A heddle is the part of a loom that"
GPUS = [name for name in hd.targets() if name != "cpu" and not name.startswith("sim:")]
NO_GPU = pytest.param("gpu", marks=pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(scope="module")
def folder():
    try:
        return gpt2.find_model("openai-community/gpt2")
    except gpt2.InputError as error:
        pytest.skip(f"the real weights are out of reach: {error}")


def reference_model(config, weights):
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(**dataclasses.asdict(config), bos_token_id=None))
    model.transformer.load_state_dict({name: torch.from_numpy(w) for name, w in weights.items()})
    return model.eval()


def reference_logits(reference, tokens):
    import torch

    with torch.no_grad():
        return reference(torch.tensor([tokens])).logits[0].double().numpy()


def reference_tokens(reference, prompt, count):
    import torch

    ids = torch.tensor([prompt])
    options = {"attention_mask": torch.ones_like(ids), "do_sample": False, "pad_token_id": 0}
    return reference.generate(ids, max_new_tokens=count, **options)[0, len(prompt) :].tolist()


def check_logits(model, reference, tokens):
    """All but the last two tokens go at once, and those one at a time through the cache."""
    ids, n = hd.asarray(np.array(tokens, np.int32), device=model.device), len(tokens)
    steps = [(0, n - 2), (n - 2, n - 1), (n - 1, n)]
    got = np.concatenate([model.logits(model.forward(ids, *step)).numpy() for step in steps])
    expected = reference_logits(reference, tokens)
    # Rounding adds up over the layers, so a few steps of the largest logit are allowed.
    tolerance = (2e-5 if model.dtype is hd.float32 else 2**-5) * np.abs(expected).max()
    np.testing.assert_allclose(got.astype(np.float64), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", [hd.float32, hd.bfloat16], ids=str)
def test_small_model(target, dtype):
    weights = gpt2.random_weights(gpt2.SMALL)
    model = gpt2.GPT2(gpt2.SMALL, weights, dtype, gpt2.choose_device(target))
    reference = reference_model(gpt2.SMALL, weights)
    prompt = list(PROMPT.encode())[:12]
    check_logits(model, reference, prompt)
    if dtype is hd.float32:
        assert list(model.generate(prompt, 3)) == reference_tokens(reference, prompt, 3)


def test_quantized_layers(target):
    weights = gpt2.random_weights(gpt2.SMALL)
    scheme = {"dtype": hd.int4, "group": 64}
    model = gpt2.GPT2(gpt2.SMALL, weights, hd.float32, gpt2.choose_device(target), scheme)
    for name, w in weights.items():
        if w.ndim == 2 and name.startswith("h."):
            groups = w.reshape(-1, 64, w.shape[1])
            scales = np.abs(groups).max(1, keepdims=True) / 7
            weights[name] = (np.round(groups / scales) * scales).reshape(w.shape)
    check_logits(model, reference_model(gpt2.SMALL, weights), list(PROMPT.encode())[:12])


@pytest.mark.parametrize("place", ["cpu", *(GPUS or [NO_GPU])])
def test_real_weights(folder, place, capsys):
    from transformers import AutoTokenizer, GPT2LMHeadModel

    reference = GPT2LMHeadModel.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer.encode(PROMPT)

    config = gpt2.load_config(folder)
    weights = gpt2.load_weights(folder, config)
    with hd.target(place):
        for dtype in (hd.float32, hd.bfloat16):
            model = gpt2.GPT2(config, weights, dtype, gpt2.choose_device(place))
            check_logits(model, reference, prompt)

    gpt2.main([PROMPT, "--target", place, "--model", str(folder), "--tokens", "16"])
    expected = PROMPT + tokenizer.decode(reference_tokens(reference, prompt, 16))
    assert capsys.readouterr().out == expected + "\n"


def test_choice_takes_the_first_largest(target):
    logits, token = np.full(2500, -3, np.float32), np.zeros((), np.int32)
    logits[[1030, 2054, 2049]] = -1
    gpt2.choose[1](logits, token)
    assert token == 1030
    logits[5] = np.nan
    with pytest.raises(hd.KernelError, match="the logits hold NaN"):
        gpt2.choose[1](logits, token)


@pytest.fixture
def saved(tmp_path):
    """A small model of one token a byte, saved as `transformers` does."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    folder = tmp_path / "mon modèle"
    folder.mkdir()
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({c: i for i, c in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(dataclasses.asdict(gpt2.SMALL)))
    weights = {f"transformer.{name}": w for name, w in gpt2.random_weights(gpt2.SMALL).items()}
    save_file(weights, folder / "model.safetensors")
    return folder


def test_model_in_a_folder(saved, capsys):
    gpt2.main(["café", "--model", str(saved), "--target", "cpu", "--tokens", "4"])
    out, err = capsys.readouterr()
    assert out.startswith("café")
    assert "4 tokens in float32 on cpu" in err


def test_weights_option(saved, capsys):
    gpt2.main(["--model", str(saved), "--tokens", "1", "--weights", "int4", "--group", "64"])
    assert "in float32 with int4 weights" in capsys.readouterr().err
    for arguments, message in [
        (["--weights", "int9"], "'int9' is no type for weights"),
        (["--weights", "float16"], "'float16' is no type for weights"),
        (["--zero-point"], "need --weights"),
    ]:
        with pytest.raises(SystemExit):
            gpt2.main(arguments)
        assert message in capsys.readouterr().err


def test_perplexity_example(saved, capsys):
    import torch

    perplexity, text = example("perplexity"), saved / "text"
    text.write_text(PROMPT * 5)
    perplexity.main([str(text), "dense", "int4:64", "--model", str(saved), "--tokens", "150"])
    dense, int4 = (line.split("|")[2:5] for line in capsys.readouterr().out.splitlines()[2:])
    assert (float(dense[0]), float(int4[0])) == (32, 4.25)

    reference = reference_model(gpt2.SMALL, gpt2.random_weights(gpt2.SMALL))
    windows = torch.tensor([gpt2.load_tokenizer(saved)[0](PROMPT * 5)[:150]]).split(128, 1)
    total = sum(reference(ids, labels=ids).loss.item() * (ids.numel() - 1) for ids in windows)
    assert float(dense[2]) == pytest.approx(np.exp(total / 148), abs=0.1)


def test_characters_that_span_tokens_print_whole(saved):
    encode, decode = gpt2.load_tokenizer(saved)
    assert "".join(map(decode, encode(" é織"))) == " é織"


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tokenizer.json", None, "lacks tokenizer.json"),
        ("config.json", "{", r"cannot read .*config\.json"),
        ("model.safetensors", "cut short", r"cannot read .*model\.safetensors"),
        ("config.json", '{"model_type": "bert"}', "model_type = 'bert', where GPT-2 has 'gpt2'"),
        ("config.json", '{"vocab_size": 2}', "which the model does not have"),
        ("config.json", "{}", r"has no wte\.weight of shape \(50257, 768\)"),
    ],
)
def test_bad_models(saved, file, content, message):
    if content is None:
        (saved / file).unlink()
    else:
        (saved / file).write_text(content)
    with pytest.raises(SystemExit, match=message):
        gpt2.main(["--model", str(saved)])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["", "--random-weights"], "the prompt is empty"),
        (["x" * 1000, "--random-weights"], "1000 tokens and 32 new ones exceed the model's 1024"),
        (["--model", "./no/such/folder"], "is no folder, and the hub did not give it"),
        (["--target", "tpu", "--random-weights"], "tpu"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(SystemExit, match=message):
        gpt2.main(arguments)


def test_an_empty_folder(tmp_path):
    with pytest.raises(SystemExit, match=r"lacks config\.json, tokenizer\.json, model"):
        gpt2.main(["--model", str(tmp_path)])


@pytest.mark.parametrize("place", ["sm_90", "gfx942"])
def test_a_missing_gpu_is_told_before_the_model_is_sought(tmp_path, place):
    if place in GPUS:
        pytest.skip("this machine has the GPU")
    with pytest.raises(SystemExit, match=f"cannot run on {place}"):
        gpt2.main(["--model", str(tmp_path), "--target", place])


def test_the_default_is_the_first_gpu_or_else_the_cpu(capsys):
    gpt2.main(["--random-weights", "--small", "--tokens", "1"])
    assert f"on {hd.devices()[1] if GPUS else 'cpu'}]" in capsys.readouterr().err


def test_prompt_without_tokens():
    with pytest.raises(gpt2.InputError, match="the prompt has no tokens"):
        gpt2.check_prompt(gpt2.SMALL, [], 1)


def test_matmul_example(target):
    result = subprocess.run(
        [sys.executable, EXAMPLES / "matmul.py", "--target", target], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert f"on {target}: the largest error" in result.stdout
