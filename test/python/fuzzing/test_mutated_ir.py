"""A short run of the fuzzer that feeds kernel-opt mutated IR."""

import re

from launch_support import finish, start_python
from repository import ROOT

FUZZER = ROOT / "test/fuzz/inputs/fuzz_ir.py"


def test_mutated_ir_compiles_or_is_refused():
    out, _ = finish(start_python(FUZZER, "--seed=1", "--count=200"))
    counts = {verdict: int(count) for count, verdict in re.findall(r"(?m)^ +(\d+) (\w+)$", out)}
    # Mutations that the parser always stopped would test no pass.
    assert counts["compiled"] >= 50
    assert counts["refused"] >= 20


def test_a_fault_is_found_and_shrunk(tmp_path):
    faulty = tmp_path / "kernel-opt"
    faulty.write_text(
        f"""#!/bin/sh
        case "$*" in *--ptxas*) grep -q tile.reduce && kill -SEGV $$; echo code; exit; esac
        exec '{ROOT}/build/bin/kernel-opt' "$@"
        """
    )
    faulty.chmod(0o700)
    flags = "--seed=1", "--count=30", f"--kernel-opt={faulty}", f"--failures={tmp_path}"
    process = start_python(FUZZER, *flags)
    out, _ = process.communicate()
    assert process.returncode == 1
    assert "SIGSEGV" in out
    (saved,) = tmp_path.glob("*.mlir")
    assert saved.read_text(encoding="latin-1").count("tile.reduce") == 1
