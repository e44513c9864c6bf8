"""PyTorch's operators through the back end: OpInfo samples, and the cases that those leave out."""

import itertools
import math
import random

import opinfo_sweep
import pytest
import torch
import torch.nn.functional as F

import heddle as hd
from heddle._torch import lowerings
from heddle._torch.backend import backend

# These need complex numbers, or a shape or a Python value that depends on data.
CORE_LEFT_OUT = {"_fft_c2r", "_fft_r2c", "_local_scalar_dense", "nonzero"}
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 7.0, 1e-30, -1e30, math.inf, -math.inf, math.nan]


def compiled(function, **options):
    torch._dynamo.reset()
    return torch.compile(
        function, backend=backend, options={"fallback": False}, fullgraph=True, **options
    )


def check(function, *args, **tolerances):
    """`function` gives a dict, so that a failure has a name."""
    got, expected = compiled(function)(*args), function(*args)
    torch.testing.assert_close(got, expected, equal_nan=True, **tolerances)
    return got, expected


def pairs(values, dtype):
    return torch.tensor(list(itertools.product(values, values)), dtype=dtype).T.contiguous()


def test_the_core_set_is_covered():
    names = (name[6:].partition(".") for name in torch._C._dispatch_get_all_op_names())
    packets = ((getattr(torch.ops.aten, name, None), overload) for name, _, overload in names)
    operators = {getattr(packet, overload or "default", None) for packet, overload in packets}
    missing = {
        operator.name()[6:]
        for operator in operators - set(lowerings.registry.LOWERINGS) - {None}
        if torch.Tag.core in operator.tags
        and operator not in lowerings.decompositions()
        and not operator._schema.is_mutable
        and not operator._can_decompose()
        and not operator.name().startswith("aten::sym_")
    }
    assert missing == CORE_LEFT_OUT


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("part", range(2))
def test_opinfo_samples(request, dtype, part):
    seed = int(request.config.option.seed)
    names = [name for name, x in opinfo_sweep.OPERATORS.items() if x.supports_dtype(dtype, "cpu")]
    chosen = random.Random(f"{seed} {dtype}").sample(names, 20)[part::2]
    verdicts = {name: opinfo_sweep.judge(name, dtype, limit=2, seed=seed) for name in chosen}
    assert {name: x.detail for name, x in verdicts.items() if x.kind == "wrong"} == {}
    assert any(x.kind == "passes" for x in verdicts.values())


def test_the_sweep_notices_a_wrong_gradient(monkeypatch):
    backward = torch.ops.aten.tanh_backward.default
    monkeypatch.setitem(lowerings.registry.LOWERINGS, backward, lambda call, grad, y: grad)
    verdict = opinfo_sweep.judge("tanh")
    assert verdict.kind == "wrong"
    assert verdict.detail.startswith("gradient 0")


def check_with_signs(functions, *args):
    got, expected = check(lambda *x: {name: f(*x) for name, f in functions.items()}, *args)
    for name, want in expected.items():
        assert torch.equal(got[name].signbit()[want == 0], want.signbit()[want == 0]), name


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_special_values_of_one_argument(dtype):
    names = """acos acosh asin asinh atan atanh ceil cosh digamma erfc erfinv expm1 floor frac
        lgamma log10 log1p neg reciprocal round rsqrt sigmoid sign signbit sinh tan trunc"""
    functions = {name: getattr(torch, name) for name in names.split()}
    functions |= {"ndtri": torch.special.ndtri, "erfcx": torch.special.erfcx}
    functions |= {"mantissa": lambda x: x.frexp()[0], "exponent": lambda x: x.frexp()[1]}
    check_with_signs(functions, torch.tensor([*FLOATS, 1000.0, 1e-40], dtype=dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_special_values_of_two_arguments(dtype):
    x, y = pairs([value for value in FLOATS if value != -1e30], dtype)
    names = "atan2 copysign fmod hypot logaddexp nextafter pow remainder"
    check_with_signs({name: getattr(torch, name) for name in names.split()}, x, y)
    functions = [torch.fmax, torch.fmin, torch.maximum, torch.clamp, torch.xlogy, torch.logical_xor]
    check(lambda x, y: {f.__name__: f(x, y) for f in functions}, x, y)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int64], ids=str)
def test_integer_arithmetic(dtype):
    def function(x, y):
        return {
            "floor": x // y,
            "trunc": torch.div(x, y, rounding_mode="trunc"),
            "remainder": x % y,
            "fmod": x.fmod(y),
            "power": x**y,
            "left": x << y,
            "right": x >> y,
            "gcd": x.gcd(y),
            "wraps": x * 100 + 1000,
        }

    check(function, *pairs([-127, -7, -2, -1, 1, 2, 7, 8, 64, 127], dtype))


def test_promotion():
    def function(half, byte, flag, wide):
        return {
            "number is rounded": half == 0.1,
            "scalar tensor yields": half * wide,
            "integers become floats": byte / 2,
            "float number": byte < 2.5,
            "bools add as or": flag + flag,
            "bools count": flag.sum(),
            "each is truncated": (half * 30).sum(dtype=torch.int32),
            "negative to unsigned": (half * -30).to(torch.uint8),
            "bytes of a word": half.view(torch.uint8),
            "word of bytes": byte.view(torch.int32),
        }

    half = torch.tensor([0.1, 0.25, 0.33, 1], dtype=torch.bfloat16)
    byte, wide = torch.tensor([0, 2, 3, 255], dtype=torch.uint8), torch.tensor(3.0).double()
    check(function, half, byte, byte > 2, wide)


def test_rows_that_are_hard_to_normalize(target):
    def function(x, far, labels):
        return {
            "softmax": x.softmax(1),
            "layer norm": F.layer_norm(far, [300]),
            "all ignored": F.cross_entropy(far, labels),
        }

    x = torch.randn(2, 5000).index_fill(1, torch.arange(4096), -math.inf)
    far, labels = torch.randn(2, 300) + 10_000, torch.tensor([-100, -100])
    got = compiled(function)(x, far, labels)
    expected = function(x.double(), far.double(), labels)
    torch.testing.assert_close(got["softmax"], expected["softmax"].float())
    torch.testing.assert_close(got["layer norm"], expected["layer norm"].float(), rtol=0, atol=5e-3)
    assert got["all ignored"].isnan()


def test_scans_sorts_and_searches_of_any_length():
    def function(x):
        ordered, order = x.sort(stable=True)
        return x.cumsum(1), order, x.cummax(1), x.topk(2).values, torch.searchsorted(ordered, x)

    run = compiled(function, dynamic=True)
    for length in (5, 3000):
        x = torch.randint(-50, 50, (2, length))
        torch.testing.assert_close(run(x), function(x))


def test_masks_and_repeated_indices(target):
    def function(x, index):
        masked = x.clone()
        masked[:, x[0] > 0] = x[:, :1]
        return {
            "negative": x[:, index - 6],
            "mask": masked,
            "accumulate": x.index_put((index % 2,), x[:1], accumulate=True),
            "product": x.scatter_reduce(1, index[None], x, "prod", include_self=False),
            "mean": x.scatter_reduce(1, index[None], x, "mean"),
        }

    check(function, torch.randn(2, 6), torch.tensor([5, 0, 5, 2, 5]))


def test_draws_follow_their_probabilities():
    def function(p):
        return p.multinomial(4000, True), p.expand(4000, 4).multinomial(2), torch.randperm(50)

    torch.manual_seed(0)
    p, run = torch.tensor([1.0, 0, 3, 6]), compiled(function)
    many, pairs, permutation = run(p)
    for draws in (many, pairs[:, 0]):
        torch.testing.assert_close(draws.bincount() / 4000, p / 10, rtol=0.2, atol=0)
    assert (pairs[:, 0] != pairs[:, 1]).all()
    assert sorted(permutation.tolist()) == list(range(50)) != permutation.tolist()
    with pytest.raises(hd.KernelError, match="not negative"):
        run(-p)


def test_operators_on_lists():
    def function(xs, ys):
        moved = torch._foreach_addcdiv(xs, ys, torch._foreach_exp(ys), [0.5, -2.0])
        return {"norms": torch._foreach_norm(torch._foreach_add(moved, xs, alpha=3))}

    check(function, [torch.randn(3), torch.randn(2, 2)], [torch.randn(3), torch.randn(2, 2)])


@pytest.mark.parametrize(
    ("function", "bad"),
    [
        (lambda x, i: x[i], -4),
        (lambda x, i: F.embedding(i, x), -1),
        (lambda x, i: x.gather(0, i[:, None]), 3),
        (lambda x, i: x.index_add(0, i, x), 3),
        (lambda x, i: F.cross_entropy(x, i), 4),
    ],
)
def test_an_index_out_of_range_is_an_error(function, bad):
    run, x = compiled(function), torch.randn(3, 4)
    torch.testing.assert_close(run(x, torch.arange(3)), function(x, torch.arange(3)))
    with pytest.raises(hd.KernelError):
        run(x, torch.tensor([0, bad, 1]))


def test_an_assertion_on_a_tensor_is_kept():
    def function(x):
        torch._assert_async((x > 0).all(), "x must be {positive}")
        return x + 1

    run = compiled(function)
    assert run(torch.ones(3)).tolist() == [2, 2, 2]
    with pytest.raises(hd.KernelError, match=r"x must be \{positive\}"):
        run(torch.zeros(3))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: torch.fft.rfft(x).abs(), "no complex numbers"),
        (lambda x: x.to(torch.float8_e5m2), "saturate"),
        (lambda x: torch.linalg.qr(x)[0], "no lowering"),
    ],
)
def test_a_refusal_gives_its_reason(function, reason):
    with pytest.raises(hd.CompileError, match=reason):
        compiled(function)(torch.randn(3, 3))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (torch.optim.AdamW, {}),
        (torch.optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    ],
)
@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimizer_compiles_whole(kind, settings, foreach):
    ours, theirs = (torch.linspace(-1, 1, 5).requires_grad_() for _ in range(2))
    first, second = (kind([x], lr=0.05, foreach=foreach, **settings) for x in (ours, theirs))
    torch._dynamo.reset()
    step = torch.compile(first.step, backend=backend, options={"fallback": False})
    with hd.explain() as explanation:
        for _ in range(3):
            ours.grad, theirs.grad = (x.detach().cos() for x in (ours, theirs))
            step()
            second.step()
    assert explanation.graphs
    torch.testing.assert_close(ours, theirs)
