"""Compares random graphs, fused and unfused, with eager PyTorch."""

import argparse
import sys
import time
from collections import Counter

import torch

import heddle as hd

from .. import flags
from ..sandbox import Sandbox
from .campaign import shrink_finding, try_seed
from .check import Trial, trace
from .generator import generate

_HOST_TARGETS = [name for name in hd.targets() if name == "cpu" or name.startswith("sim:")]


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m fuzz.graphs", description=__doc__)
    flags.add_flags(parser, _HOST_TARGETS, tries=200)
    parser.add_argument(
        "--only-fused", action="store_true", help="skip the unfused run on the first target"
    )
    return parser.parse_args()


def main() -> int:
    settings = _parse()
    torch.set_num_threads(1)
    if settings.show is not None:
        print(generate(settings.show))
        return 0
    trials = [Trial(settings.targets[0], fuse=False)] * (not settings.only_fused)
    trials += map(Trial, settings.targets)
    trials += [Trial(name, only_compiles=True) for name in flags.gpus_to_compile_for(settings)]
    started, tried, kinds = time.monotonic(), 0, Counter[str]()
    with Sandbox() as sandbox:
        for seed in flags.seeds(settings):
            tried += 1
            if not (finding := try_seed(sandbox, seed, trials)):
                continue
            print(str(finding).partition("\n")[0], flush=True)
            kinds[finding.failure.kind] += 1
            # One error tends to fail many seeds, but two wrong values may have two causes.
            if kinds[finding.failure.kind] == 1 or finding.failure.kind == "wrong value":
                finding = shrink_finding(sandbox, finding, settings.shrink)
                settings.out.mkdir(parents=True, exist_ok=True)
                path = settings.out / f"test_graph_{seed}.py"
                path.write_text(finding.as_test_file())
                graph = trace(finding.case, finding.trial.target).builder.text()
                path.with_suffix(".mlir").write_text(graph)
                print(f"{finding}\nwrote {path}, and the graph beside it\n", flush=True)
    for kind, number in kinds.most_common():
        print(f"{number:5} {kind}")
    print(f"{tried} graphs, {kinds.total()} failed, {time.monotonic() - started:.0f} s")
    return 1 if kinds else 0


if __name__ == "__main__":
    sys.exit(main())
