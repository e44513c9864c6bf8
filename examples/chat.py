"""Answers several questions at once with a Llama-family model, int4 weights and a paged cache.

python examples/chat.py "What is a loom?" "Name three colours."
python examples/chat.py "What is a loom?" --weights dense
python examples/chat.py "What is a loom?" --cache float8_e4m3fn --dtype bfloat16 --device cuda:0
"""

import argparse
import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

import ml_dtypes  # noqa: F401 (safetensors then finds NumPy's bfloat16)
import numpy as np
from safetensors.numpy import load_file

import heddle as hd

PAGE = 64
# A prompt enters so many tokens at a time, so that a long one does not hold up the others' answers.
CHUNK = 256


class InputError(Exception):
    """A prompt or a model that cannot be used."""


@hd.graph
def embed(table, tokens):
    return table[tokens]


@hd.graph
def layer(x, w, cache, batch, angles, eps: hd.Const):
    """`x` has the new tokens of all sequences, and `batch` says which are whose."""
    tokens, size = x.shape[0], cache[0].shape[3]
    h = hd.ops.rms_norm(x, w["input_layernorm"], eps)
    q, k, v = (hd.ops.linear(h, w[f"{n}_proj"]).reshape(tokens, -1, size) for n in "qkv")
    q, k = (hd.ops.rope(t, hd.cos(angles), hd.sin(angles)) for t in (q, k))
    hd.ops.append_pages(k, v, *cache, *batch)
    mixed = hd.ops.paged_attention(q, *cache, *batch)
    x = x + hd.ops.linear(mixed.reshape(tokens, -1), w["o_proj"])
    h = hd.ops.rms_norm(x, w["post_attention_layernorm"], eps)
    gate, up = hd.ops.linear(h, w["gate_proj"]), hd.ops.linear(h, w["up_proj"])
    return x + hd.ops.linear(hd.ops.swiglu(gate, up), w["down_proj"])


@hd.graph
def choose(x, starts, norm, head, eps: hd.Const):
    """The likeliest token after each sequence's last."""
    return hd.argmax(hd.ops.linear(hd.ops.rms_norm(x[starts[1:] - 1], norm, eps), head), axis=1)


def frequencies(config, size):
    """The angle by which each pair of a head turns from one position to the next."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    rates = rope.get("rope_theta", config.get("rope_theta", 1e4)) ** -(np.arange(0, size, 2) / size)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "llama3":
        turns = rates * rope["original_max_position_embeddings"] / (2 * np.pi)
        limits = rope["low_freq_factor"], rope["high_freq_factor"]
        return rates * np.interp(turns, limits, (1 / rope["factor"], 1))
    if kind != "default":
        raise InputError(f"the model's rotary embedding, '{kind}', is not supported")
    return rates


@dataclass
class Sequence:
    tokens: list[int]
    # How many of the tokens are in the cache, and where.
    cached: int = 0
    pages: list[int] = field(default_factory=list)


class Llama:
    """`codes` is the type of the layers' matrices, or None to leave them in `dtype`."""

    def __init__(self, config, weights, dtype=hd.float32, device="cpu", codes=hd.int4):
        assumed = {"model_type": "llama", "hidden_act": "silu"}
        for key, value in (assumed | {"attention_bias": False, "mlp_bias": False}).items():
            if config.get(key, value) != value:
                raise InputError(f"the model has {key} = {config[key]!r}, not {value!r}")
        self.dtype, self.device, self.eps = dtype, device, config["rms_norm_eps"]
        heads = config["num_attention_heads"]
        self.heads = config.get("num_key_value_heads") or heads
        self.size = config.get("head_dim") or config["hidden_size"] // heads
        self.rates = frequencies(config, self.size)
        self.positions = config["max_position_embeddings"]

        def read(name, codes=None):
            if (weight := weights.get(f"{name}.weight")) is None:
                raise InputError(f"the model has no weight '{name}'")
            weight = self.put(weight, dtype.numpy)
            return hd.quantize(weight, codes, 32, zero_point=True) if codes else weight

        def read_layer(at):
            w = {n: read(f"{at}.{n}") for n in ("input_layernorm", "post_attention_layernorm")}
            w |= {f"{n}_proj": read(f"{at}.self_attn.{n}_proj", codes) for n in "qkvo"}
            mlp = "gate_proj", "up_proj", "down_proj"
            return w | {n: read(f"{at}.mlp.{n}", codes) for n in mlp}

        self.layers = [read_layer(f"model.layers.{i}") for i in range(config["num_hidden_layers"])]
        self.table, self.norm = read("model.embed_tokens"), read("model.norm")
        self.head = self.table if config.get("tie_word_embeddings") else read("lm_head")

    def put(self, values, dtype=np.int32):
        return hd.asarray(np.ascontiguousarray(values, dtype), device=self.device)

    def step(self, sequences, caches, free):
        """Adds each sequence's next tokens to the cache, and returns those that would follow."""
        tokens, positions, starts = [], [], [0]
        for s in sequences:
            new = range(s.cached, min(s.cached + CHUNK, len(s.tokens)))
            tokens += s.tokens[new.start : new.stop]
            positions += new
            starts.append(len(tokens))
            s.cached = new.stop
            while len(s.pages) * PAGE < s.cached:
                s.pages.append(free.pop())
        width = max(len(s.pages) for s in sequences)
        table = [s.pages + [-1] * (width - len(s.pages)) for s in sequences]
        batch = [*map(self.put, (table, [s.cached for s in sequences], starts))]
        angles = self.put(np.outer(positions, self.rates)[:, None] % (2 * np.pi), np.float32)

        x = embed(self.table, self.put(tokens))
        for w, cache in zip(self.layers, caches, strict=True):
            x = layer(x, w, cache, batch, angles, self.eps)
        return choose(x, batch[2], self.norm, self.head, self.eps).numpy().tolist()

    def generate(self, prompts, count, stops=(), cache_type=None):
        """For each prompt, the likeliest token `count` times, or until one of `stops`."""
        if not all(0 < len(prompt) <= self.positions - count for prompt in prompts):
            raise InputError(f"a prompt is empty, or with its answer over {self.positions} tokens")
        free = [*range(sum(hd.cdiv(len(prompt) + count, PAGE) for prompt in prompts))]
        store = (len(free), self.heads, PAGE, self.size), cache_type or self.dtype, self.device
        group = 16 if cache_type in ("uint4", "uint2") else None
        caches = [[hd.ops.empty_pages(*store, group=group) for _ in "kv"] for _ in self.layers]
        answers = [[] for _ in prompts]
        active = {i: Sequence([*prompt]) for i, prompt in enumerate(prompts)}
        while active:
            chosen = self.step([*active.values()], caches, free)
            for (i, s), token in zip([*active.items()], chosen, strict=True):
                if s.cached == len(s.tokens):
                    s.tokens.append(token)
                    answers[i].append(token)
                    if token in stops or len(answers[i]) >= count:
                        free += active.pop(i).pages
        return answers


def load(model):
    """The configuration, weights and tokenizer in a folder, or under a name on the hub."""
    from huggingface_hub import hf_hub_download
    from transformers import AutoTokenizer

    def find(name):
        folder = Path(model).expanduser()
        return folder / name if folder.is_dir() else Path(hf_hub_download(model, name))

    try:
        config = json.loads(find("config.json").read_bytes())
        try:
            index = json.loads(find("model.safetensors.index.json").read_bytes())
            files = set(index["weight_map"].values())
        except Exception:  # Only a large model has an index.
            files = {"model.safetensors"}
        weights = {name: w for file in files for name, w in load_file(find(file)).items()}
        tokenizer = AutoTokenizer.from_pretrained(Path(model).expanduser().as_posix())
    except Exception as error:  # These libraries' errors have no common class.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load '{model}': {reason}") from None
    if not tokenizer.chat_template:
        raise InputError(f"'{model}' has no chat template; choose a model that is tuned to chat")
    return config, weights, tokenizer


def encode(tokenizer, question):
    messages = [{"role": "user", "content": question}]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("questions", nargs="+")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="on the hub, or a folder")
    add("--device", default=(*hd.devices()[1:], "cpu")[0], choices=hd.devices())
    add("--dtype", default="float32", choices=["float32", "bfloat16", "float16"])
    add("--weights", default="int4", choices=["int4", "int8", "dense"])
    add("--cache", choices=["float8_e4m3fn", "uint4", "uint2"], help="default: as --dtype")
    add("--tokens", type=int, default=64, help="the most in an answer (default: %(default)s)")
    args = parser.parse_args(argv)
    if args.tokens < 1:
        parser.error("--tokens must be at least 1")
    try:
        config, weights, tokenizer = load(args.model)
        codes = None if args.weights == "dense" else hd.dtype(args.weights)
        model = Llama(config, weights, hd.dtype(args.dtype), args.device, codes)
        del weights
        prompts = [encode(tokenizer, question) for question in args.questions]
        stops = {tokenizer.eos_token_id, *np.ravel(config.get("eos_token_id"))}
        answers = model.generate(prompts, args.tokens, stops, args.cache)
    except (InputError, hd.Error) as error:
        sys.exit(f"error: {error}")
    for question, answer in zip(args.questions, answers, strict=True):
        print(f"> {question}\n{tokenizer.decode(answer, skip_special_tokens=True)}\n")


if __name__ == "__main__":
    main()
