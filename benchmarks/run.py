"""Compares Heddle with its peers, all sides in one run, as far as this machine allows."""

import argparse
import importlib
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path

from harness import report
from harness.measure import Result, cpu_threads

ROOT = Path(__file__).resolve().parents[1]
PEERS = ("torch", "transformers", "triton")

# Each group's module.
GROUPS = {
    "matmul": "products",
    "fp8": "scaled_products",
    "mma_sync": "mma_sync",
    "attention": "attention",
    "flex_attention": "flex_attention",
    "paged": "paged",
    "rows": "rows",
    "quantized": "quantized",
    "experts": "experts",
    "launch": "launch_time",
    "compile": "compile_time",
    "cpu": "cpu",
    "models": "models",
    "overlap": "overlap",
    "planning": "planning",
    "tensor_parallel": "tensor_parallel",
    "checkpoints": "checkpoints",
    "offload": "offloading",
    "wheel": "wheel_size",
}


def run_group(group: str, is_dry: bool) -> Iterator[Result]:
    try:
        yield from importlib.import_module(GROUPS[group]).run(is_dry)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name in PEERS:
            yield Result(group, error.name, None).skipped(f"needs {error.name}")
            return
        traceback.print_exc()
        yield Result(group, "", None, note=f"failed: {error}".splitlines()[0], failed=True)


def describe_setting(is_dry: bool) -> dict[str, object]:
    machine = f"{cpu_threads()} CPU threads"
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        machine += f", {torch.cuda.get_device_name()}"
    used = (name for name in ("heddle", *PEERS) if name in sys.modules)
    versions = {name: sys.modules[name].__version__ for name in used}
    return {"machine": machine, "dry_run": is_dry, "versions": versions}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)} (default: all)")
    parser.add_argument(
        "--out",
        type=Path,
        default=ROOT / "build/bench",
        help="the folder for results.json and results.svg (default: build/bench)",
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="check each kind of row on tiny host tensors, and report no figures",
    )
    options = parser.parse_args()
    if unknown := [group for group in options.groups if group not in GROUPS]:
        parser.error(f"there is no group '{unknown[0]}'; choose from {', '.join(GROUPS)}")
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder {options.out}: {error.strerror}")
    return options


def main() -> None:
    options = parse_arguments()
    # The matmul that is measured is the example's own.
    sys.path.append(str(ROOT / "examples"))
    rows: list[Result] = []
    print(report.header())
    with tempfile.TemporaryDirectory() as cache:
        # Neither side may find its code in a cache, the driver's included.
        os.environ.update(
            HEDDLE_TARGET="cpu",
            HEDDLE_CACHE_DIR=cache,
            TRITON_CACHE_DIR=cache,
            TRITON_ALWAYS_COMPILE="1",
            CUDA_CACHE_DISABLE="1",
            # Heddle fuses too.
            TRITON_DEFAULT_FP_FUSION="1",
        )
        for group in options.groups or GROUPS:
            for row in run_group(group, options.dry_run):
                if options.dry_run and row.ratio is not None:
                    row = Result(row.work, row.peer, row.goal).skipped("a dry run, which passed")
                rows.append(row)
                print(report.table_row(row), flush=True)
                # After each row, so that a run that is cut short keeps what it has.
                setting = describe_setting(options.dry_run)
                report.write_json(options.out / "results.json", setting, rows)

    title = str(setting["machine"])
    report.write_plot(options.out / "results.svg", title, rows)
    print(f"\n{title}. A ratio above 1 favours Heddle. The JSON and plot are in {options.out}.")
    if failures := sum(row.failed for row in rows):
        sys.exit(f"error: {failures} of {len(rows)} rows failed")


if __name__ == "__main__":
    main()
