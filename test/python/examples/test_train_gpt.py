"""examples/train_gpt.py, as a user runs it."""

import codecs
import json

import pytest
import ranks
from training_support import SMALL, TEXT, assert_same_curve, reference, train_gpt, write_text

EVERY_LAUNCH = [(launcher, size) for launcher in ("mpirun", "torchrun") for size in (2, 3, 4)]

test_each_kind = ranks.tests("rank_layers_training", [], thorough=EVERY_LAUNCH)


def test_one_rank_trains_as_pytorch_does_and_resumes_bit_for_bit(tmp_path, capsys):
    text, losses = write_text(tmp_path), tmp_path / "losses.json"

    def run(*options):
        train_gpt.main([text, *SMALL, "--deterministic", "--losses", str(losses), *options])
        return json.loads(losses.read_text())

    unbroken = run()
    assert_same_curve(unbroken, reference(SMALL)[0])
    assert "step 20/20  loss" in capsys.readouterr().out

    saves = "--checkpoint", str(tmp_path / "mes sauvegardes")
    run(*saves, "--steps", "10")
    with pytest.raises(SystemExit, match="holds step 10; add --resume"):
        run(*saves)
    assert run(*saves, "--resume") == unbroken


def test_ranks_that_no_flag_uses_are_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(SystemExit, match="started 2 ranks"):
        train_gpt.main([write_text(tmp_path), *SMALL])


@pytest.mark.parametrize(
    ("launcher", "size", "flags"),
    [
        ("mpirun", 2, "--dp 2 --zero 3"),
        pytest.param("torchrun", 4, "--tp 2 --pp 2 --micro-batches 2", marks=pytest.mark.thorough),
    ],
)
def test_under_a_launcher(tmp_path, launcher, size, flags):
    files = ["--losses", tmp_path / "losses.json", "--trace", tmp_path / "une trace.json"]
    ended = ranks.launch(
        launcher, size, train_gpt.__file__, write_text(tmp_path), *SMALL, *flags.split(), *files
    )
    assert ended.returncode == 0, ended.stdout
    assert ended.stdout.count("step 20/20  loss") == 1
    assert_same_curve(json.loads(files[1].read_text()), reference(SMALL)[0])
    events = json.loads(files[3].read_text())["traceEvents"]
    assert len({each["pid"] for each in events if each["ph"] == "X"}) == size


@pytest.mark.thorough
def test_a_report_needs_no_ranks(capsys):
    flags = "--dp 16 --tp 8 --pp 2 --zero 1 --offload host --width 1024 --heads 16 --batch 64"
    train_gpt.main(["--report", "--micro-batches", "2", *flags.split()])
    out = capsys.readouterr().out
    assert "all-reduce" in out.replace("_", "-")
    assert "in host" in out.splitlines()[-1]


@pytest.mark.thorough
def test_it_generates_what_it_has_learnt(tmp_path, capsys):
    train_gpt.main([write_text(tmp_path), *SMALL, "--steps", "200", "--generate", "30"])
    assert "ser lève les fils" in capsys.readouterr().out


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.encode("utf-32"),
        TEXT.replace("\n", "\r").encode("cp1252"),
    ],
    ids=["utf-8-sig", "utf-16-be", "utf-16", "utf-32", "cp1252"],
)
def test_a_text_reads_the_same_however_it_was_saved(tmp_path, data):
    (path := tmp_path / "a.txt").write_bytes(data)
    assert train_gpt.read_text(path, None, 8, print).tobytes() == TEXT.encode()


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        (None, "", "cannot read .*No such file"),
        (b"", "", "has 0 bytes; --context 128 needs 129"),
        (TEXT.encode("utf-16-le"), "", "is not text"),
        (TEXT.encode(), "--encoding ascii", "not valid ascii"),
        (TEXT.encode(), "--encoding runes", "no text encoding 'runes'"),
        (TEXT.encode(), "--tp 2", "2 ranks"),
    ],
    ids=["absent", "empty", "binary", "invalid", "unknown", "no-launcher"],
)
def test_bad_input_gets_a_plain_error(tmp_path, data, flags, message):
    if data is not None:
        (tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(SystemExit, match=message):
        train_gpt.main([str(tmp_path / "a.txt"), *flags.split()])
