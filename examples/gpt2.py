"""Generates text with GPT-2, with all of its arithmetic in Heddle kernels.

python examples/gpt2.py "The loom was"
python examples/gpt2.py "The loom was" --weights int4
python examples/gpt2.py --target sim:sm_90 --random-weights --small --dtype bfloat16
"""

import argparse
import contextlib
import json
import math
import os
import sys
import time
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

import heddle as hd

# Kernels. Products, norms and attention come from hd.ops.

TILE = 1024


@hd.kernel
def embed(tokens, token_table, positions, out):
    row, at = hd.block_id(0), (hd.block_id(1) * TILE,)
    token = token_table[tokens[row].load()].load(at, (TILE,))
    out[row].store(at, token + positions[row].load(at, (TILE,)))


@hd.kernel
def copy_heads(source, out, SHAPE: hd.Const):
    """Both are [rows, heads, size], with any strides."""
    row = hd.block_id(0)
    out[row].store((0, 0), source[row].load((0, 0), SHAPE))


@hd.kernel
def add_to(x, y):
    row, at = hd.block_id(0), (hd.block_id(1) * TILE,)
    x[row].store(at, x[row].load(at, (TILE,)) + y[row].load(at, (TILE,)))


@hd.kernel
def gelu(x):
    row, at = hd.block_id(0), (hd.block_id(1) * TILE,)
    v = x[row].load(at, (TILE,)).to(hd.float32)
    x[row].store(at, 0.5 * v * (1 + hd.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v * v * v))))


@hd.kernel
def choose(logits, out):
    """Stores the index of the largest logit, or of the first such."""
    count = logits.shape[0]
    best = hd.full((TILE,), -math.inf, hd.float32)
    index = hd.arange(TILE)
    for column in range(0, count, TILE):
        scores = logits.load((column,), (TILE,), fill=-math.inf).to(hd.float32)
        index = hd.where(scores > best, column + hd.arange(TILE), index)
        best = hd.maximum(best, scores)
    token = hd.min(hd.where(best == hd.max(best), index, count))
    assert token < count, "the logits hold NaN"
    out.store(token)


def over_rows(x):
    return x.shape[0], hd.cdiv(x.shape[1], TILE)


# The model.


class InputError(Exception):
    """A prompt or a model that cannot be used."""


@dataclass(frozen=True)
class Config:
    """The fields of `config.json` that matter, with the smallest published model's values."""

    vocab_size: int = 50257
    n_positions: int = 1024
    n_embd: int = 768
    n_layer: int = 12
    n_head: int = 12
    layer_norm_epsilon: float = 1e-5
    eos_token_id: int | None = 50256

    def shapes(self):
        """Each weight's shape, as a checkpoint has it."""
        d = self.n_embd
        layers = {"ln_f": (d,)}
        block = {"ln_1": (d,), "attn.c_attn": (d, 3 * d), "attn.c_proj": (d, d)}
        block |= {"ln_2": (d,), "mlp.c_fc": (d, 4 * d), "mlp.c_proj": (4 * d, d)}
        for i in range(self.n_layer):
            layers |= {f"h.{i}.{name}": shape for name, shape in block.items()}
        shapes = {"wte.weight": (self.vocab_size, d), "wpe.weight": (self.n_positions, d)}
        for name, shape in layers.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
        return shapes


SMALL = Config(vocab_size=256, n_positions=128, n_embd=128, n_layer=2, n_head=2, eos_token_id=None)


def is_layer(name, shape):
    """Whether a weight is the matrix of a linear layer in a block."""
    return name.startswith("h.") and len(shape) == 2


class GPT2:
    """One sequence's model and cache, which stay on `device`.

    `quantization` holds the arguments of `hd.quantize`, for the blocks' linear layers.
    """

    def __init__(self, config, weights, dtype=hd.float32, device="cpu", quantization=None):
        self.config, self.dtype, self.device = config, dtype, device
        self.weights = {}
        for name, shape in config.shapes().items():
            # Checkpoints hold a layer as [in, out], and hd.ops.linear takes [out, in].
            weight = weights[name].T if is_layer(name, shape) else weights[name]
            weight = hd.asarray(np.ascontiguousarray(weight, dtype.numpy), device=device)
            if quantization and is_layer(name, shape):
                weight = hd.quantize(weight, **quantization)
            self.weights[name] = weight
        # For each layer, the heads of the keys and then those of the values.
        size = config.n_embd // config.n_head
        self.cache = self.empty(config.n_layer, config.n_positions, 2 * config.n_head, size)

    def empty(self, *shape):
        return hd.empty(shape, self.dtype, device=self.device)

    def linear(self, x, name):
        return hd.ops.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, x, name):
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return hd.ops.layer_norm(x, weight, bias, self.config.layer_norm_epsilon)

    def attend(self, x, layer, start):
        rows, heads = len(x), self.config.n_head
        qkv = self.linear(x, f"h.{layer}.attn.c_attn").reshape(rows, 3 * heads, -1)
        cache = self.cache[layer, : start + rows]
        copy_heads[rows](qkv[:, heads:], cache[start:], cache.shape[1:])

        parts = qkv[:, :heads], cache[:, :heads], cache[:, heads:]
        mixed = hd.ops.attention(*(part.transpose(1, 0, 2)[None] for part in parts), causal=True)
        merged = self.empty(*parts[0].shape)
        copy_heads[rows](mixed[0].transpose(1, 0, 2), merged, merged.shape[1:])
        return self.linear(merged.reshape(rows, -1), f"h.{layer}.attn.c_proj")

    def feed_forward(self, x, layer):
        hidden = self.linear(x, f"h.{layer}.mlp.c_fc")
        gelu[over_rows(hidden)](hidden)
        return self.linear(hidden, f"h.{layer}.mlp.c_proj")

    def forward(self, tokens, start, stop):
        """The hidden states of `tokens[start:stop]`. The cache holds those before `start`."""
        x = self.empty(stop - start, self.config.n_embd)
        grid = over_rows(x)
        positions = self.weights["wpe.weight"][start:]
        embed[grid](tokens[start:], self.weights["wte.weight"], positions, x)
        for layer in range(self.config.n_layer):
            add_to[grid](x, self.attend(self.norm(x, f"h.{layer}.ln_1"), layer, start))
            add_to[grid](x, self.feed_forward(self.norm(x, f"h.{layer}.ln_2"), layer))
        return x

    def logits(self, hidden):
        return hd.ops.linear(self.norm(hidden, "ln_f"), self.weights["wte.weight"])

    def generate(self, prompt, count):
        """Yields the likeliest token `count` times, or until the text ends."""
        check_prompt(self.config, prompt, count)
        tokens = hd.asarray(np.array([*prompt] + [0] * count, np.int32), device=self.device)
        start = 0
        for stop in range(len(prompt), len(prompt) + count):
            last = self.forward(tokens, start, stop)[-1]
            choose[1](self.logits(last), tokens[stop])
            token, start = int(tokens[stop].numpy()), stop
            if token == self.config.eos_token_id:
                return
            yield token


def check_prompt(config, prompt, count):
    if not len(prompt):
        raise InputError("the prompt has no tokens")
    if len(prompt) + count > config.n_positions:
        raise InputError(
            f"the prompt's {len(prompt)} tokens and {count} new ones exceed the model's "
            f"{config.n_positions} positions; shorten the prompt or lower --tokens"
        )
    if max(prompt) >= config.vocab_size:
        raise InputError(f"the tokenizer gave token {max(prompt)}, which the model does not have")


# Weights and text.

FILES = ["config.json", "tokenizer.json", "model.safetensors"]

# What the model above takes for granted. Each is the default of its key in `config.json`.
ASSUMED = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}


def find_model(model):
    """The folder with a model's files, which are downloaded if `model` is a name on the hub."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        from huggingface_hub import hf_hub_download

        try:
            # File by file, so that only a real download shows progress.
            paths = [hf_hub_download(model, name) for name in FILES]
            folder = Path(paths[0]).parent
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"'{model}' is no folder, and the hub did not give it: {reason}\n"
                "Pass a folder as --model, or use --random-weights."
            ) from None
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise InputError(f"'{model}' lacks {', '.join(missing)}")
    return folder


def read(path, reader):
    try:
        return reader(path)
    except Exception as error:  # The tokenizer's errors have no narrower class.
        raise InputError(f"cannot read {path}: {error}") from None


def load_config(folder):
    saved = read(folder / "config.json", lambda path: dict(json.loads(path.read_bytes())))
    for key, value in ASSUMED.items():
        if saved.get(key, value) != value:
            raise InputError(f"the model has {key} = {saved[key]!r}, where GPT-2 has {value!r}")
    return Config(**{f.name: saved[f.name] for f in fields(Config) if f.name in saved})


def load_weights(folder, config):
    from safetensors.numpy import load_file

    saved = read(folder / "model.safetensors", load_file)
    weights = {name.removeprefix("transformer."): weight for name, weight in saved.items()}
    for name, shape in config.shapes().items():
        if name not in weights or weights[name].shape != shape:
            raise InputError(f"model.safetensors has no {name} of shape {shape}")
    return weights


def load_tokenizer(folder):
    """Two functions: text to tokens, and one token to the text that it completes."""
    from tokenizers import Tokenizer
    from tokenizers.decoders import DecodeStream

    tokenizer = read(folder / "tokenizer.json", lambda path: Tokenizer.from_file(str(path)))
    stream = DecodeStream()
    return lambda text: tokenizer.encode(text).ids, lambda t: stream.step(tokenizer, t) or ""


def random_weights(config, seed=0):
    rng = np.random.default_rng(seed)
    weights = {}
    for name, shape in config.shapes().items():
        is_gain = len(shape) == 1 and name.endswith("weight")
        weights[name] = is_gain + rng.standard_normal(shape, np.float32) * config.n_embd**-0.5
    return weights


def weight_type(name):
    try:
        if (dtype := hd.dtype(name)).bits <= 8 and dtype not in (hd.bool_, hd.float8_e8m0fnu):
            return dtype
    except TypeError:
        pass
    raise argparse.ArgumentTypeError(
        f"'{name}' is no type for weights; try int4, uint3, nf4 or float8_e4m3fn"
    )


def parse_arguments(argv):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("prompt", nargs="?", default="The history of weaving begins with")
    add("--target", help="such as cpu, sm_80, gfx942 or sim:sm_90 (default: the GPU, or else cpu)")
    add("--model", default="openai-community/gpt2", help="a name on the hub, or a folder")
    add("--random-weights", action="store_true", help="need no model, and print token numbers")
    add("--small", action="store_true", help="with --random-weights: a size fit for the simulator")
    add("--dtype", default="float32", choices=["float32", "bfloat16", "float16"])
    add("--weights", type=weight_type, help="quantize the layers, as to int4, nf4 or float8_e4m3fn")
    add("--group", type=int, help="with --weights: how many share a scale (default: 128)")
    add("--zero-point", action="store_true", help="with --weights: give each group a zero point")
    add("--tokens", type=int, default=32, help="how many to generate (default: %(default)s)")
    args = parser.parse_args(argv)
    if args.tokens < 1:
        parser.error("--tokens must be at least 1")
    if not args.weights and (args.group is not None or args.zero_point):
        parser.error("--group and --zero-point need --weights")
    if args.group is not None and args.group < 1:
        parser.error("--group must be at least 1")
    if args.small and not args.random_weights:
        parser.error("--small needs --random-weights")
    try:
        args.prompt.encode()
    except UnicodeEncodeError:
        parser.error("the prompt is not valid text in the terminal's encoding")
    return args


def choose_device(target):
    """The device whose memory holds the model. With no target, a GPU runs its own best code."""
    if target is None:
        return (*hd.devices()[1:], "cpu")[0]
    return hd.devices(target)[0]


def run(args, target):
    device = choose_device(target)
    if not args.prompt:
        raise InputError("the prompt is empty")
    if args.random_weights:
        config = SMALL if args.small else Config()
        encode, decode = str.encode, " {}".format
    else:
        folder = find_model(args.model)
        config = load_config(folder)
        encode, decode = load_tokenizer(folder)
    prompt = encode(args.prompt)
    check_prompt(config, prompt, args.tokens)
    weights = random_weights(config) if args.random_weights else load_weights(folder, config)
    scheme = {"dtype": args.weights, "group": args.group or 128, "zero_point": args.zero_point}
    model = GPT2(config, weights, hd.dtype(args.dtype), device, args.weights and scheme)
    del weights

    # The prompt waits for the first token, so that no error follows half a line.
    pending, times = args.prompt, []
    for token in model.generate(prompt, args.tokens):
        print(pending + decode(token), end="", flush=True)
        pending = ""
        times.append(time.perf_counter())
    print(pending, flush=True)
    # The first two tokens wait for kernels to compile.
    steady = times[1:]
    speed = f", {(len(steady) - 1) / (steady[-1] - steady[0]):.1f} a second" if steady[1:] else ""
    types = args.dtype + (f" with {args.weights} weights" if args.weights else "")
    print(f"[{len(times)} tokens in {types} on {target or device}{speed}]", file=sys.stderr)


def main(argv=None):
    args = parse_arguments(argv)
    target = args.target or os.environ.get("HEDDLE_TARGET") or None
    try:
        with hd.target(target) if target else contextlib.nullcontext():
            run(args, target)
    except (InputError, hd.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
