"""Random graphs agree with PyTorch, and the fuzzer finds and shrinks a planted fault."""

import runpy

import pytest
from fuzz.graphs.campaign import Finding
from fuzz.graphs.check import Trial, check
from fuzz.graphs.edits import EDITS
from fuzz.graphs.generator import generate
from fuzz.shrink import shrink

from heddle._graph.ir.builder import Builder

SIMULATORS = ["sim:sm_90", "sim:gfx942", "sim:sm_80"]


@pytest.mark.parametrize("seed", range(12))
def test_a_random_graph_agrees_with_pytorch(seed):
    case = generate(seed)
    for trial in Trial("cpu", fuse=False), Trial("cpu"), Trial(SIMULATORS[seed % 3]):
        advice = f"to shrink it: PYTHONPATH=test python -m fuzz.graphs --start {seed} --count 1"
        assert check(case, trial) is None, f"on {trial}\n{case}\n{advice}"


def test_a_planted_fault_is_found_and_shrunk(monkeypatch, tmp_path):
    trial, reduce = Trial("cpu"), Builder.reduce
    cases = (case for case in map(generate, range(40)) if 'reduce("add"' in str(case))

    def fails(case):
        return getattr(check(case, trial), "kind", None) == "wrong value"

    with monkeypatch.context() as patch:
        patch.setattr(Builder, "reduce", lambda b, kind, x, dims: reduce(b, "max", x, dims))
        found = next(filter(fails, cases))
        small = shrink(found, EDITS, fails, 30)
        assert len(small.lines) <= 4 < len(found.lines)
        (path := tmp_path / "found.py").write_text(Finding(small, trial, None).as_test_file())
        test = runpy.run_path(str(path))[f"test_seed_{small.seed}"]
        with pytest.raises(AssertionError):
            test()
    test()
