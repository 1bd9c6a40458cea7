"""No command destroys labels, or its own input."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests import simulated
from tests.cli.running import run

ASK = "suggest generic docs.csv -n 4 -o ask.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = simulated.documents("space", "cooking", per_topic=10)
    rows.to_csv("new.csv", index=False)
    rows[["text"]].to_csv("docs.csv", index=False)
    run("fit new.csv --prior generic -o model")


def fill_in(column="label", **options):
    pd.read_csv("ask.csv").assign(**{column: "space"}).to_csv("ask.csv", index=False, **options)
    return Path("ask.csv").read_bytes()


def test_each_round_of_answers_is_kept():
    run(ASK)
    first = fill_in()
    assert "kept as ask-1.csv" in run(ASK).stderr
    second = fill_in("my answer", sep=";")
    assert "kept as ask-2.csv" in run(ASK).stderr
    assert [Path(f"ask-{n}.csv").read_bytes() for n in (1, 2)] == [first, second]
    assert pd.read_csv("ask.csv")["label"].isna().all()


@pytest.mark.parametrize(
    "line", [ASK, "predict model new.csv -o out.csv", "fit new.csv --prior generic -o model"]
)
def test_an_untouched_output_is_just_replaced(line):
    run(line)
    before = sorted(Path().iterdir())
    assert "kept" not in run(line).stderr and sorted(Path().iterdir()) == before


@pytest.mark.parametrize("line", ["predict model docs.csv", "fit new.csv --prior generic"])
def test_other_commands_keep_labels_too(line):
    run(ASK)
    answers = fill_in()
    run(f"{line} -o ask.csv")
    assert Path("ask-1.csv").read_bytes() == answers


@pytest.mark.parametrize(
    "line",
    [
        "predict model inbox -o inbox/space/1.txt",
        "learn inbox/space -o inbox/space/1.txt",
        "learn new.csv --method pair-covariance --background inbox -o inbox/space/1.txt",
    ],
)
def test_a_file_read_from_a_folder_is_not_replaced(line):
    Path("inbox/space").mkdir(parents=True)
    Path("inbox/space/1.txt").write_text("To the moon")
    assert "also an input" in run(line, status=2).stderr
    assert Path("inbox/space/1.txt").read_text() == "To the moon"


def test_a_file_on_standard_input_is_not_replaced():
    command = [sys.executable, "-m", "hbprior", "suggest", "generic", "-", "-o", "new.csv"]
    with Path("new.csv").open() as rows:
        done = subprocess.run(command, stdin=rows, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "also an input" in done.stderr
