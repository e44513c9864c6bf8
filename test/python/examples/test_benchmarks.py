"""The benchmarks' own logic, without their figures."""

import json
from xml.etree import ElementTree

import pytest
from launch_support import finish, start_python
from repository import BENCHMARKS


@pytest.fixture
def importable(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)


def test_a_dry_run_checks_every_group_and_reports_no_figure(tmp_path):
    folder = tmp_path / "résultats 1"
    out, _ = finish(start_python(BENCHMARKS / "run.py", "--dry-run", "--out", folder))
    rows = json.loads((folder / "results.json").read_text())["rows"]
    passed = [row["work"] for row in rows if row["note"].endswith("a dry run, which passed")]
    for work in (
        "Eight-line",
        "mma.sync",
        "FP8",
        "geometric",
        "backward",
        "rms_norm",
        "ops.linear int4",
        "Host time",
        "load",
        "CPU",
        "Host AdamW",
        "State on disk",
    ):
        assert any(work in each for each in passed), work
    assert not any(row["ratio"] for row in rows)
    assert all(row["work"] in out for row in rows)
    assert ElementTree.parse(folder / "results.svg").getroot().tag.endswith("svg")


def test_sides_take_turns_and_the_warm_up_is_dropped(importable):
    from harness.measure import interleave

    order, times = [], iter([100, 100, 4, 1, 3, 6, 5, 2])

    def timer(name):
        return lambda: order.append(name) or next(times)

    assert interleave(timer("a"), timer("b"), rounds=3) == [2, 5]
    assert "".join(order) == "abbaabba"


def test_a_wrong_row_gets_no_figure_and_a_right_one_its_ratio(importable, monkeypatch):
    import torch
    from harness import race, report
    from harness.machine import Machine

    def spoiled(x):
        result = -x
        result[77, 3] += 1
        return result

    def run(ours):
        peers = [race.Peer("peer", torch.neg, 1.2)]
        work = race.Race("negate", lambda: (torch.ones(100, 8),), ours, peers, torch.neg, 0, 6e9)
        return work.run(Machine("cpu", torch.float32))[0]

    monkeypatch.setattr(race, "interleave", lambda *timers, rounds: [2.0, 3.0])
    monkeypatch.setattr(Machine, "least_seconds", lambda *_: 0.5)
    cells = [cell.strip() for cell in report.table_row(run(torch.neg)).split("|")[1:-1]]
    assert cells == ["negate", "3.0 GB/s", "peer: 2.0 GB/s", "1.50", "1.20, met", "25%"]
    row = run(spoiled)
    assert (row.failed, row.ratio) == (True, None)
    assert row.note == "failed: a row of Heddle's result is off by 35.36%"
