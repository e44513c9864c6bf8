"""Trains a small GPT on the bytes of a text file, on one rank or on many.

python examples/train_gpt.py book.txt --generate 200
torchrun --nproc-per-node 4 examples/train_gpt.py book.txt --dp 2 --tp 2 --zero 3
mpirun -n 4 python examples/train_gpt.py book.txt --tp 2 --pp 2 --micro-batches 4
python examples/train_gpt.py book.txt --offload host --checkpoint saves --resume
python examples/train_gpt.py --report --dp 16 --tp 8 --zero 3 --width 4096 --heads 32
"""

import argparse
import codecs
import contextlib
import json
import math
import os
import sys
import time
from pathlib import Path

import numpy as np
from rich import progress
from rich.console import Console
from rich.filesize import decimal

import heddle as hd
from heddle import parallel

VOCABULARY = 256


class InputError(Exception):
    pass


# The model. It is that of one device, but for the placement of the tokens.


def logits_of(params, ids, args):
    sequence = ("cp", "tp") if args.sequence_parallel else "cp"

    def placed(x):
        return parallel.tokens(x, batch="dp", sequence=sequence)

    pairs = args.width // args.heads // 2
    angles = hd.arange(ids.shape[1])[:, None].to(hd.float32) * 1e-4 ** (hd.arange(pairs) / pairs)
    rope = hd.cos(angles), hd.sin(angles)

    def block(x, layer):
        y = hd.ops.rms_norm(x, layer["attention_norm"])
        y = parallel.attention(
            y, layer["attention"], heads=args.heads, causal=True, rope=rope, ring="cp"
        )
        x = placed(x + y)
        return placed(x + parallel.gated_mlp(hd.ops.rms_norm(x, layer["mlp_norm"]), layer["mlp"]))

    ids = parallel.tokens(ids, batch="dp", sequence="cp")
    x = placed(parallel.embedding(params["embedding"], ids))
    for layer in params["layers"]:
        x = hd.recompute(block)(x, layer) if args.recompute else block(x, layer)
    return parallel.column_linear(hd.ops.rms_norm(x, params["norm"]), params["head"])


def make_gradient(args):
    def loss(params, ids, labels):
        if args.zero == 2:
            params = parallel.spread_gradients(params, ("dp", "cp"))
        return parallel.cross_entropy(logits_of(params, ids, args).to(hd.float32), labels)

    return parallel.accumulate(loss, args.micro_batches)


def make_step(args, mesh):
    @hd.graph(mesh=mesh)
    def train_step(params, state, text, step, lr):
        value, gradients = make_gradient(args)(params, text[:, :-1], text[:, 1:])
        settings = {"betas": (0.9, 0.95), "weight_decay": lambda p: 0.1 * (p.ndim > 1)}
        hd.optim.update(
            hd.optim.adamw, params, gradients, state, step=step, lr=lr, max_grad_norm=1, **settings
        )
        return value

    return train_step


# Where its weights and its optimizer's state live


def mesh_of(args):
    """Neighbouring ranks differ on the last axis, which has the most traffic."""
    return hd.Mesh(pp=args.pp, dp=args.dp, cp=args.cp, tp=args.tp)


def placed_weights(args, mesh):
    """Their shapes and their placements, without any elements."""
    width, hidden = args.width, 8 * args.width // 3 // 8 * 8 or 8
    keys = width // args.heads * args.key_heads

    def weight(*shape):
        return hd.shard(hd.TensorSpec(shape, args.dtype), mesh=mesh)

    def layer():
        rows = {"q": width, "k": keys, "v": keys, "out": width}
        attention = {name: weight(count, width) for name, count in rows.items()}
        mlp = {"gate_up": weight(2 * hidden, width), "down": weight(width, hidden)}
        return {
            "attention_norm": weight(width),
            "attention": parallel.attention_weights(attention, heads=args.heads),
            "mlp_norm": weight(width),
            "mlp": parallel.mlp_weights(mlp),
        }

    table = parallel.column_weight(weight(VOCABULARY, width))
    params = {"embedding": table, "layers": [layer() for _ in range(args.layers)]}
    params |= {"norm": weight(width), "head": table}
    if args.pp > 1:
        params["layers"] = parallel.stages(params["layers"], mesh=mesh)
        for name, stage in (("embedding", 0), ("norm", args.pp - 1), ("head", args.pp - 1)):
            params[name] = hd.shard(params[name], stage=("pp", stage))
    return parallel.spread(params, ("dp", "cp")) if args.zero == 3 else params


def initial_values(spec, random, device):
    """Every rank draws each weight in turn and keeps its part, so all meshes start alike."""
    if isinstance(spec, dict):
        return {name: initial_values(x, random, device) for name, x in spec.items()}
    if isinstance(spec, list):
        return [initial_values(x, random, device) for x in spec]
    is_matrix = spec.ndim == 2
    values = (
        0.02 * random.standard_normal(spec.shape, np.float32) if is_matrix else np.ones(spec.shape)
    )
    values = values.astype(spec.dtype.numpy)
    values = values if device == "cpu" else hd.asarray(values, device=device)
    return hd.shard(values, *spec.placement, mesh=spec.mesh, stage=spec.stage)


def optimizer_state(params, args):
    def place(zeros, _):
        zeros = parallel.spread(zeros, ("dp", "cp")) if args.zero else zeros
        return hd.shard(zeros, memory=args.offload) if args.offload else zeros

    return hd.optim.init(hd.optim.adamw, params, place)


# The text

MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def read_text(path, encoding, context, say):
    """As bytes of UTF-8 with plain line ends, however the file was saved."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    encoding = encoding or next(
        (name for mark, name in MARKS.items() if data.startswith(mark)), None
    )
    try:
        text = data.decode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"there is no text encoding {encoding!r}") from None
    except UnicodeError as error:
        if encoding:
            raise InputError(f"{path} is not valid {encoding}: {error}") from None
        text = data.decode("cp1252", "replace")
        say(f"{path} is not UTF-8, so it is read as Windows-1252. --encoding names another.")
    if "\0" in text:
        raise InputError(f"{path} is not text. If it is UTF-16, add --encoding utf-16-le")
    data = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").encode()
    if len(data) <= context:
        raise InputError(f"{path} has {len(data)} bytes; --context {context} needs {context + 1}")
    return np.frombuffer(data, np.uint8)


def batch_of(text, step, args):
    """It depends on the step alone, so all ranks agree, and so does a run that resumes."""
    random = np.random.default_rng([args.seed, step])
    starts = random.integers(len(text) - args.context, size=(args.batch, 1))
    return text[starts + np.arange(args.context + 1)].astype(np.int64)


def learning_rate(step, args):
    return args.lr * min(step / args.warmup, math.sqrt(args.warmup / step))


def generate(params, text, args, mesh, device):
    @hd.graph(mesh=mesh)
    def next_logits(params, ids):
        return hd.shard(logits_of(params, ids, args)[0, -1].to(hd.float32), None)

    random, ids = np.random.default_rng(args.seed), text[: args.context].tolist()
    for _ in range(args.generate):
        logits = next_logits(params, hd.asarray(np.array([ids[-args.context :]]), device=device))
        logits = hd.asarray(logits.full() if isinstance(logits, hd.Sharded) else logits).numpy()
        ids.append(int(np.argmax(logits / 0.8 + random.gumbel(size=VOCABULARY))))
    text = bytes(ids[args.context :]).decode(errors="replace")
    return "".join(c if c.isprintable() or c in "\n\t" else "\ufffd" for c in text)


# Running


def describe_memory(compiled):
    """The most that any rank keeps in each tier."""
    tiers = {"device": max(each.peak for each in compiled.memory)}
    for each in compiled.memory:
        for name, size in each.memories.items():
            tiers[name] = max(tiers.get(name, 0), size)
    return "Memory of a rank: " + ", ".join(f"{decimal(n)} in {name}" for name, n in tiers.items())


def train(args, mesh, specs, step_graph, target):
    ranks = os.environ.get("OMPI_COMM_WORLD_SIZE") or os.environ.get("WORLD_SIZE", "1")
    if mesh.size() == 1 < int(ranks):
        raise InputError(f"the launcher started {ranks} ranks; use them, as by --dp {ranks}")
    is_first = mesh.rank() == 0
    # To its ranks, mpirun looks like a terminal even while it writes to a file.
    is_terminal = False if "OMPI_COMM_WORLD_SIZE" in os.environ else None
    plain = {"markup": False, "highlight": False, "emoji": False, "soft_wrap": True}
    console = Console(quiet=not is_first, force_terminal=is_terminal, **plain)
    text = read_text(args.text, args.encoding, args.context, console.print)
    # The ranks of a machine take its GPUs in turn.
    devices = hd.devices(target)
    device = devices[mesh.rank() % len(devices)]
    with console.status("Compiling"):
        compiled = step_graph.compile(*specs, target=target)
    console.print(describe_memory(compiled))

    params = initial_values(specs[0], np.random.default_rng(args.seed), device)
    state = {"params": params, "optimizer": optimizer_state(params, args), "losses": []}
    state["heads"] = args.heads  # No shape tells it.
    with contextlib.ExitStack() as stack:
        saves, done = None, 0
        if args.checkpoint:
            saves = stack.enter_context(hd.checkpoint.Manager(args.checkpoint))
            if saves.latest is not None and not args.resume:
                raise InputError(f"{args.checkpoint} holds step {saves.latest}; add --resume")
            done = saves.restore(state) or 0
            if state["heads"] != args.heads:
                raise InputError(f"{args.checkpoint} holds a model with --heads {state['heads']}")
            console.print(f"Resuming after step {done}" if done else "Starting a new run")
        columns = *progress.Progress.get_default_columns(), progress.MofNCompleteColumn()
        bar = stack.enter_context(progress.Progress(*columns, console=console, transient=True))
        task = bar.add_task("Training", total=args.steps, completed=done)
        for step in range(done + 1, args.steps + 1):
            started = time.perf_counter()
            batch = hd.asarray(batch_of(text, step, args), device=device)
            loss = compiled(params, state["optimizer"], batch, step, learning_rate(step, args))
            state["losses"].append(loss := float(hd.asarray(loss).numpy()))
            if not math.isfinite(loss):
                raise InputError(f"the loss of step {step} is {loss}; try a lower --lr")
            bar.update(task, advance=1, description=f"loss {loss:.3f}")
            if step % args.log_every == 0 or step == args.steps:
                speed = args.batch * args.context / (time.perf_counter() - started)
                console.print(f"step {step}/{args.steps}  loss {loss:.4f}  {speed:,.0f} tokens/s")
            if saves and (step % args.save_every == 0 or step == args.steps):
                saves.save(step, state)
    if args.losses and is_first:
        Path(args.losses).write_text(json.dumps(state["losses"]))
    if args.trace:
        # At a rate of zero, the weights stay as they are.
        batch = hd.asarray(batch_of(text, 0, args), device=device)
        compiled.trace(args.trace, params, state["optimizer"], batch, args.steps + 1, 0.0)
    if args.generate:
        console.print(generate(params, text, args, mesh, device))


def run(args):
    target = args.target or os.environ.get("HEDDLE_TARGET") or "cpu"
    mesh = mesh_of(args)
    params, step_graph = placed_weights(args, mesh), make_step(args, mesh)
    batch = hd.TensorSpec((args.batch, args.context + 1), hd.int64)
    specs = params, optimizer_state(params, args), batch, 1, args.lr
    if args.report:
        compiled = step_graph.compile(*specs, target=target)
        print(compiled.report, describe_memory(compiled), sep="\n")
        return
    with hd.target(target), hd.deterministic(args.deterministic):
        train(args, mesh, specs, step_graph, target)


def at_least(least):
    def integer(text):
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return integer


def parse_arguments(argv):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )

    def group(title):
        add = parser.add_argument_group(title).add_argument

        def count(flag, default, help, least=1):
            add(
                flag, type=at_least(least), default=default, metavar="N", help=f"{help} ({default})"
            )

        return add, count

    add, count = group("the text and the model")
    add("text", nargs="?", help="a text file")
    add("--encoding", help="if it is not UTF-8, and has no byte-order mark")
    count("--layers", 4, "transformer blocks")
    count("--width", 128, "channels")
    count("--heads", 4, "query heads")
    add("--key-heads", type=at_least(1), metavar="N", help="key heads (as many)")
    add("--dtype", default="float32", choices=["float32", "bfloat16"], help="of the weights")
    add, count = group("training")
    count("--steps", 200, "the last step")
    count("--batch", 16, "sequences in a step, on all ranks together")
    count("--context", 128, "bytes in a sequence")
    add("--lr", type=float, default=3e-3, help="the peak learning rate (%(default)s)")
    count("--warmup", 20, "steps until that peak")
    count("--seed", 0, "of the weights and the batches", least=0)
    add("--target", help="such as sm_90 or gfx942 (cpu)")
    add("--deterministic", action="store_true", help="the same bits in every run")
    add, count = group("parallelism: the launcher starts dp x tp x cp x pp ranks")
    count("--dp", 1, "ranks that split the batch")
    count("--tp", 1, "ranks that split each layer")
    add("--sequence-parallel", action="store_true", help="those also split the norms' tokens")
    count("--cp", 1, "ranks that split the sequence, by ring attention")
    count("--pp", 1, "stages of a pipeline")
    count("--micro-batches", 1, "parts of a batch")
    add("--zero", type=int, default=0, choices=range(4), help="the stage of ZeRO")
    add, count = group("memory and checkpoints")
    add("--recompute", action="store_true", help="keep only each block's input for the backward")
    add("--offload", metavar="host|DIR", help="where the optimizer's state lives")
    add("--checkpoint", metavar="DIR", help="save there, in the background")
    count("--save-every", 100, "steps between checkpoints")
    add("--resume", action="store_true", help="from the last checkpoint, if any, on any mesh")
    add, count = group("output")
    count("--log-every", 10, "steps between lines")
    add("--losses", metavar="FILE", help="write each step's loss, as JSON")
    add("--trace", metavar="FILE", help="time one more step on all ranks, for Perfetto")
    count("--generate", 0, "bytes to write after training", least=0)
    add("--report", action="store_true", help="only explain a step; needs no text and no ranks")

    args = parser.parse_args(argv)
    args.key_heads = args.key_heads or args.heads
    for is_wrong, message in (
        (not (args.text or args.report), "name a text file, or ask for --report"),
        (args.width % (2 * args.heads), "--width must be a multiple of twice --heads"),
        (args.heads % args.key_heads, "--heads must be a multiple of --key-heads"),
        (args.pp > args.layers, "--pp cannot exceed --layers"),
        (args.micro_batches > args.batch, "--micro-batches cannot exceed --batch"),
        (not 0 < args.lr < math.inf, "--lr must be positive"),
        (args.resume and not args.checkpoint, "--resume needs --checkpoint"),
    ):
        if is_wrong:
            parser.error(message)
    for path in map(Path, filter(None, (args.losses, args.trace))):
        if path.is_dir() or not path.parent.is_dir():
            parser.error(f"cannot write the file {path}")
        if args.text and path.resolve() == Path(args.text).resolve():
            parser.error(f"{path} is the text, and would be overwritten")
    return args


def main(argv=None):
    try:
        run(parse_arguments(argv))
    except (InputError, hd.Error, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
