"""What errors suggest to those who write a name as Triton or NumPy has it."""

from __future__ import annotations

_ATOMIC = "use the tensor's method: t.{}(indices, values)"
_TILE_METHOD = "use the tile's method: x.{}"

_NAMES = {
    "jit": "use @hd.kernel; a helper is a plain function",
    "constexpr": "use hd.Const",
    "Config": 'a configuration is a dict, such as {"BLOCK": 256, "warps": 4}',
    "program_id": "use hd.block_id(axis)",
    "num_programs": "use hd.grid_size(axis)",
    "clamp": "use hd.minimum(hd.maximum(x, low), high)",
    "clip": "use hd.minimum(hd.maximum(x, low), high)",
    "zeros_like": "use hd.zeros(x.shape, x.dtype)",
    "broadcast_to": "use hd.full(shape, x)",
    "expand_dims": "use x[:, None] or x[None, :]",
    "trans": "use x.T",
    "cast": _TILE_METHOD.format("to(dtype)"),
    "reshape": _TILE_METHOD.format("reshape(...)"),
    "permute": _TILE_METHOD.format("permute(...)"),
    "ravel": _TILE_METHOD.format("reshape(-1)"),
    "flip": "use x[::-1]",
    "cat": "use hd.concat(tiles, axis)",
    "join": "use hd.stack(tiles, axis=-1)",
    "rand": "use hd.random(seed, counters)",
    "associative_scan": "use hd.scan(x, combine, axis)",
    "static_range": "use hd.unroll(...)",
    "range": "use Python's range",
    "static_assert": "use Python's assert",
    "device_assert": "use Python's assert",
    "static_print": "use Python's print",
    "device_print": "use Python's print",
    "split": "use x[..., 0] and x[..., 1]",
    "gather": "use a tile's x[indices], or a tensor's t.gather(indices)",
    "div_rn": "use /, which is correctly rounded",
    "sqrt_rn": "use hd.sqrt, which is correctly rounded",
    "dot_scaled": "decode the operands of hd.dot, as in codes.to(hd.bfloat16) * scales",
    "float8e4nv": "use hd.float8_e4m3fn",
    "float8e5": "use hd.float8_e5m2",
    "float8e4b8": "use hd.float8_e4m3fnuz",
    "float8e5b16": "use hd.float8_e5m2fnuz",
    "softmax": "with e = hd.exp(x - hd.max(x, axis, keepdims=True)), divide e by its sum",
    "cumprod": "use hd.scan(x, lambda a, b: a * b, axis)",
    "heuristics": "compute the constant in the caller",
    "math": "the math functions are in hd itself, as hd.exp is",
    "multiple_of": "leave it out: the compiler finds alignment from the arguments",
    "max_contiguous": "leave it out: the compiler finds contiguity from the arguments",
    "swizzle2d": "leave it out: the compiler orders the blocks",
    "debug_barrier": "leave it out: a block's accesses take effect in the order written",
}

# These would mislead outside a kernel, where `load` is more likely meant for a file.
_ACCESSES = {
    "load": "use the tensor's method: t.load(offsets, shape, fill=0), or t.gather(indices)",
    "store": "use the tensor's method: t.store(offsets, tile), or t.scatter(indices, values)",
    "make_block_ptr": "a tensor needs none: use t.load(offsets, shape)",
    "make_tensor_descriptor": "a tensor needs none: use t.load(offsets, shape)",
    "advance": "give the new offsets to t.load(offsets, shape)",
    "atomic_add": _ATOMIC.format("atomic_add"),
    "atomic_max": _ATOMIC.format("atomic_max"),
    "atomic_min": _ATOMIC.format("atomic_min"),
    "atomic_xchg": _ATOMIC.format("atomic_exchange"),
    "atomic_cas": "use the tensor's method: t.atomic_cas(indices, expected, values)",
}

#: By the keyword that is given: the parameter that does its job.
KEYWORDS = {
    "other": "fill",
    "padding_option": "fill",
    "sem": "order",
    "keep_dims": "keepdims",
    "keepdim": "keepdims",
    "dim": "axis",
    "input_precision": "precision",
    "combine_fn": "combine",
}

OPTIONS = ("warps", "stages", "persistent")


def for_name(name: str, *, in_kernel: bool) -> str:
    """A further line for the error that `hd` has no such attribute, or nothing."""
    advice = _NAMES.get(name) or (_ACCESSES.get(name) if in_kernel else None)
    return f"\n{advice}" if advice else ""


def for_launch_keyword(name: str) -> str:
    """A further line for the error that a kernel has no such parameter, or nothing."""
    option = name.removeprefix("num_")
    return f"\nuse kernel.options({option}=...)[grid](...)" if option in OPTIONS else ""
