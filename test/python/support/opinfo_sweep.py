"""Runs PyTorch's OpInfo samples through the back end, with no fallback, against eager PyTorch.

    python test/python/support/opinfo_sweep.py [--dtype int64] [--samples 8] [NAME ...]

It prints a line for each operator, and fails if any gave a wrong answer.
"""

import argparse
import collections
import copy
import faulthandler
import multiprocessing
import random
import re
import sys
import traceback
import warnings
from typing import NamedTuple

import torch
from torch._subclasses import fake_tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import heddle as hd
from heddle._torch.backend import backend

OPERATORS = {info.full_name: info for info in op_db}
OPTIONS = {"fallback": False}
# Relative, and absolute as a share of the largest element.
TOLERANCES = {
    torch.float64: (1e-9, 1e-11),
    torch.float32: (2e-5, 1e-5),
    torch.float16: (2e-3, 1e-3),
    torch.bfloat16: (1.6e-2, 8e-3),
}
# Of equal elements, these may give the index of any.
ANY_INDEX = {"topk", "kthvalue", "median", "nanmedian", "mode", "sort", "msort", "argsort"}
# What these make of a NaN is not defined.
NEED_NUMBERS = {"byte", "char", "short", "int", "long", "to", "mode", "searchsorted", "bucketize"}
# Eager PyTorch drops a NaN from these. What it turns them into for any back end does not.
NEED_NUMBERS |= {"nn.functional.multi_margin_loss", "nn.functional.multilabel_margin_loss"}
ELEMENTWISE = UnaryUfuncInfo | BinaryUfuncInfo
SECONDS_EACH = 300


class Verdict(NamedTuple):
    kind: str  # "passes", "unsupported", "wrong", or "untested" where there is no sample
    detail: str


class NoticesChance(TorchDispatchMode):
    found = False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        results = operator(*args, **(kwargs or {}))
        is_attention = "attention" in operator.name()
        self.found |= torch.Tag.nondeterministic_seeded in operator.tags and not is_attention
        return results


class Case:
    """A sample, as a function from a list of tensors to another."""

    def __init__(self, info, sample):
        self.info, self.summary = info, sample.summary()
        self.leaves, self.structure = tree_flatten((sample.input, sample.args, sample.kwargs))
        self.tensors = [x for x in self.leaves if torch.is_tensor(x)]
        is_unstable = info.name in ANY_INDEX and not sample.kwargs.get("stable")
        self.breaks_ties = is_unstable and has_ties(sample.input)
        with NoticesChance() as chance:
            self.count = len(self(*self.inputs()))
        self.is_repeatable = not chance.found and not info.has_nondeterministic_output

    def inputs(self, exact=False):
        """Copies, with the samples' strides and offsets."""
        copies = [copy.deepcopy(x.detach()) for x in self.tensors]
        copies = [x.double() if exact and x.is_floating_point() else x for x in copies]
        return [
            y.requires_grad_(x.requires_grad) for x, y in zip(self.tensors, copies, strict=True)
        ]

    def __call__(self, *tensors):
        given = iter(tensors)
        leaves = [next(given) if torch.is_tensor(x) else x for x in self.leaves]
        first, args, kwargs = tree_unflatten(leaves, self.structure)
        results = tree_leaves(self.info.op(first, *args, **kwargs))
        return [x for x in results if torch.is_tensor(x)]


def eagerly(cases, inputs):
    return [case(*tensors) for case, tensors in zip(cases, inputs, strict=True)]


def below_dynamo(cases, inputs):
    """One graph for all the cases. AOTAutograd traces each, as it does what Dynamo gives it."""
    graph = torch.fx.Graph()
    ports = [
        [graph.placeholder(f"x{i}_{j}") for j in range(len(xs))] for i, xs in enumerate(inputs)
    ]
    outputs = []
    for case, arguments in zip(cases, ports, strict=True):
        results = torch.fx.Proxy(graph.call_function(lambda *x, f=case: f(*x), tuple(arguments)))
        outputs += [results[index].node for index in range(case.count)]
    graph.output(tuple(outputs))
    flat = tree_leaves(inputs)
    results = iter(backend(torch.fx.GraphModule({}, graph), flat, options=OPTIONS)(*flat))
    return [[next(results) for _ in range(case.count)] for case in cases]


def with_symbolic_sizes(cases, inputs):
    """Dynamo passes over each case, and hands it to AOTAutograd with a symbol for each size."""
    torch._dynamo.reset()
    functions = [torch.compiler.allow_in_graph(lambda *x, f=case: f(*x)) for case in cases]
    options = {"backend": backend, "options": OPTIONS, "dynamic": True, "fullgraph": True}
    return torch.compile(eagerly, **options)(functions, inputs)


def cotangent(y):
    """Quarters, which every dtype holds exactly."""
    return (torch.randint(-8, 9, y.shape, generator=torch.Generator().manual_seed(0)) / 4).to(y)


def observe(run, cases, exact=False):
    """For each case, by name: its results, its inputs afterwards, and their gradients."""
    inputs = [case.inputs(exact) for case in cases]
    results = run(cases, inputs)
    outputs = [y for y in tree_leaves(results) if y.requires_grad]
    torch.autograd.backward(outputs, [cotangent(y) for y in outputs])
    return [
        {f"result {i}": y.detach() for i, y in enumerate(ys)}
        | {f"input {i}": x.detach() for i, x in enumerate(xs)}
        | {
            f"gradient {i}": torch.zeros_like(x) if x.grad is None else x.grad
            for i, x in enumerate(xs)
            if x.requires_grad
        }
        for xs, ys in zip(inputs, results, strict=True)
    ]


def matches(got, expected):
    if not got.is_floating_point():
        return got == expected
    relative, share = TOLERANCES.get(got.dtype, (0, 0))
    got, expected = got.double(), expected.double()
    largest = expected.nan_to_num(0, 0, 0).abs().max().item() if expected.numel() else 0
    return torch.isclose(got, expected, relative, share * min(max(largest, 1), 100), True)


def difference(case, got, expected):
    """Where eager PyTorch's own rounding is in the way, its float64 result settles the matter."""
    for name, want in expected.items():
        have = got[name]
        if (have.dtype, have.shape) != (want.dtype, want.shape):
            return f"{name} is {have.dtype} {list(have.shape)}, not {want.dtype} {list(want.shape)}"
        is_free = case.breaks_ties and (name != "result 0" or case.info.name == "argsort")
        if not case.is_repeatable or is_free:
            continue
        right = matches(have, want)
        if not isinstance(case.info, ELEMENTWISE) and not all(map(is_finite, case.tensors)):
            # Whether an infinity comes out as itself or as NaN depends on the order of the work.
            right |= ~have.isfinite() & ~want.isfinite()
        if not right.all() and have.is_floating_point():
            # With few keys, PyTorch's fused attention gives zeros for a query that holds NaN.
            with sdpa_kernel(SDPBackend.MATH):
                exact = observe(eagerly, [case], exact=True)[0][name]
            right |= matches(have, exact) | closer(have, want, exact)
        if not right.all():
            return f"{name} has {have[~right][0]} for {want[~right][0]}"
    return None


def is_finite(x):
    return x.isfinite().all()


def has_ties(x):
    return x.unique().numel() < x.numel()


def closer(got, eager, exact):
    return (got - exact).abs().max() <= 3 * (eager - exact).abs().max() < torch.inf


def refusal(error):
    """Why the back end, or PyTorch before it, declined. None for any other error."""
    while error is not None:
        if isinstance(error, hd.CompileError):
            found = re.match("cannot compile (.+), because (.+)", error.message)
            return found and f"{found[1]}: {found[2]}"
        if isinstance(error, fake_tensor.DynamicOutputShapeException):
            return f"{error.func}: the shape of its result depends on data"
        if isinstance(error, fake_tensor.DataDependentOutputException):
            return f"{error.func}: it turns data into a Python value"
        frames = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        last, error = error, error.__cause__ or error.__context__
        if error is None and not any(re.search("heddle/_(?!torch/backend)", f) for f in frames):
            return f"PyTorch cannot trace it: {type(last).__name__}"
    return None


def spoiled(sample):
    """With gaps between the elements of each tensor, and zeros, NaN and infinities in the first."""
    sample = sample.noncontiguous()
    if torch.is_tensor(x := sample.input) and x.is_floating_point():
        specials = torch.tensor([0, -0.0, torch.inf, -torch.inf, torch.nan], dtype=x.dtype)
        chosen = torch.randint(40, x.shape)
        x.data.copy_(torch.where(chosen < 5, specials[chosen % 5], x))
    return sample


def cases_of(info, dtype, limit, seed, spoil):
    """Leaves out the samples on which eager PyTorch itself fails."""
    torch.manual_seed(seed)
    spoil &= info.name not in NEED_NUMBERS
    gradients = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    samples = list(info.sample_inputs("cpu", dtype, requires_grad=gradients and not spoil))
    random.Random(seed).shuffle(samples)
    cases = []
    for sample in samples:
        if len(cases) == limit:
            break
        try:
            case = Case(info, spoiled(sample) if spoil else sample)
            cases += [(case, observe(eagerly, [case])[0])] * (case.count > 0)
        except Exception:
            continue
    return cases


def judge_together(run, cases):
    try:
        observed = observe(run, [case for case, _ in cases])
    except Exception as error:
        if reason := refusal(error):
            return Verdict("unsupported", reason)
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return Verdict("wrong", f"{frame.name} raised {str(error)[:400]!r}")
    for (case, expected), got in zip(cases, observed, strict=True):
        if problem := difference(case, got, expected):
            return Verdict("wrong", f"{problem} in {case.summary}")
    is_checked = all(case.is_repeatable for case, _ in cases)
    return Verdict("passes", f"{len(cases)} samples" + ", random" * (not is_checked))


def judge(name, dtype=torch.float32, limit=4, seed=0, dynamic=False, spoil=False):
    info, run = OPERATORS[name], with_symbolic_sizes if dynamic else below_dynamo
    with warnings.catch_warnings(action="ignore"):
        cases = info.supports_dtype(dtype, "cpu") and cases_of(info, dtype, limit, seed, spoil)
        if not cases:
            return Verdict("untested", "")
        verdict = judge_together(run, cases)
        if verdict.kind == "unsupported" and not re.search("complex|no lowering", verdict.detail):
            # The samples that do compile must still be right.
            each = (judge_together(run, [case]) for case in cases)
            return next((one for one in each if one.kind == "wrong"), verdict)
        return verdict


def work(names, pipe, settings):
    for name in names:
        faulthandler.dump_traceback_later(SECONDS_EACH, exit=True)
        pipe.send(judge(name, **settings))


def sweep(names, **settings):
    """Yields each name and its verdict. A worker that dies is replaced."""
    context, pending = multiprocessing.get_context("fork"), collections.deque(names)
    while pending:
        reader, writer = context.Pipe(duplex=False)
        worker = context.Process(target=work, args=(list(pending), writer, settings), daemon=True)
        worker.start()
        writer.close()
        try:
            while pending:
                verdict = reader.recv()
                yield pending.popleft(), verdict
        except EOFError:
            worker.join()
            yield pending.popleft(), Verdict("wrong", f"the process ended with {worker.exitcode}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="OpInfos, by default all")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument(
        "--samples", dest="limit", type=int, default=4, help="the most for each operator"
    )
    parser.add_argument("--seed", type=int, default=0, help="chooses the samples")
    parser.add_argument("--dynamic", action="store_true", help="makes every size a symbol")
    parser.add_argument("--spoil", action="store_true", help="adds gaps, NaN and infinities")
    options = parser.parse_args()
    if unknown := set(options.names) - set(OPERATORS):
        parser.error(f"there is no OpInfo called {', '.join(sorted(unknown))}")
    settings = vars(options) | {"dtype": getattr(torch, options.dtype)}
    counts = collections.Counter()
    for name, verdict in sweep(settings.pop("names") or OPERATORS, **settings):
        counts[verdict.kind] += 1
        print(f"{verdict.kind:12}{name:48}{verdict.detail}", flush=True)
    print(", ".join(f"{count} {kind}" for kind, count in counts.most_common()))
    return counts["wrong"] > 0


if __name__ == "__main__":
    sys.exit(main())
