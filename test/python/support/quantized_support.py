"""What the tests of quantized weights share. References are NumPy's and ml_dtypes' arithmetic."""

import numpy as np

import heddle as hd

INTEGERS = [hd.dtype(f"{kind}{bits}") for kind in ("int", "uint") for bits in range(1, 9)]
FLOATS = [
    hd.float8_e4m3fn,
    hd.float8_e5m2,
    hd.float8_e4m3fnuz,
    hd.float8_e5m2fnuz,
    hd.float8_e4m3b11fnuz,
    hd.float8_e4m3,
    hd.float8_e3m4,
    hd.float6_e2m3fn,
    hd.float6_e3m2fn,
    hd.float4_e2m1fn,
    hd.nf4,
]
TYPES = INTEGERS + FLOATS


def nf4_values():
    """Quantiles of the normal distribution, as the QLoRA paper defines them."""
    from statistics import NormalDist

    def side(count):
        return [NormalDist().inv_cdf(p) for p in np.linspace(0.9677083, 0.5, count + 1)[:-1]]

    values = np.sort([*side(8), 0, *np.negative(side(7))])
    return values / values[-1]


def levels(dtype):
    """Each finite value of a type, in order."""
    if dtype is hd.nf4:
        return nf4_values()
    codes = np.arange(2**dtype.bits)
    if dtype.kind != "float":
        return codes - float(dtype.kind == "int") * 2 ** (dtype.bits - 1)
    values = codes.astype(np.uint8).view(dtype.numpy).astype(np.float64)
    return np.unique(values[np.isfinite(values)])


def values_of(x):
    x = hd.asarray(x)
    return nf4_values()[x.numpy()] if x.dtype is hd.nf4 else x.numpy().astype(np.float64)


def spread(field, w):
    """The scale or zero point of each code."""
    if field is None:
        return np.zeros(w.shape)
    groups = np.broadcast_to(values_of(field), (*w.shape[:-1], -(-w.shape[-1] // w.group)))
    return groups[..., np.arange(w.shape[-1]) // w.group]


def dense(w):
    values = (values_of(w.codes) - spread(w.zeros, w)) * spread(w.scales, w)
    if w.channels is not None:
        values[..., hd.asarray(w.channels).numpy()] = values.copy()
    return values


def random_weight(dtype, shape, group=128, zeros=None, scales=np.float32, channels=False):
    """Random codes, with scales that keep the weight near 1. Nothing is packed yet."""
    rng = np.random.default_rng(shape)
    options = levels(dtype)
    picks = rng.integers(len(options), size=shape)
    codes = (picks if dtype is hd.nf4 else options[picks]).astype(dtype.numpy)
    groups = (*shape[:-1], -(-shape[-1] // (group or max(shape[-1], 1))))
    return hd.Quantized(
        hd.asarray(codes, dtype),
        (rng.uniform(0.5, 2, groups) / np.abs(options).max()).astype(scales),
        zeros and rng.choice(options, groups).astype(zeros),
        group,
        channels=rng.permutation(shape[-1]).astype(np.int32) if channels else None,
    )
