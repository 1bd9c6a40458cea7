"""Small files that are easy to misread, through the commands."""

import json
from pathlib import Path

import pandas as pd
import pytest

import hbprior
from tests import simulated
from tests.cli.running import run, table


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated.documents("space", "cooking", per_topic=10).to_csv("new.csv", index=False)
    run("fit new.csv --prior generic -o model")


@pytest.fixture
def misread(data):
    return data / "misread"


def labels_in(model):
    facts = json.loads(run(f"inspect {model} --json").stdout)
    return dict(zip(facts["classes"], facts["labels_per_class"], strict=True))


@pytest.mark.parametrize(
    ("name", "n_rows"),
    [
        ("late-quote.tsv", 700),
        ("no-header.txt --header none", 40),
        ("one-comma.txt", 40),
        ("empty-document.csv", 3),
        ("colour-codes.csv", 10),
    ],
)
def test_every_row_is_predicted(misread, name, n_rows):
    assert len(table(run(f"predict model {misread}/{name}"))) == n_rows


@pytest.mark.parametrize(
    ("name", "messages"),
    [
        ("class-named-NA.csv", ["'NA', at lines 2, 5", "--classes"]),
        ("minus-one-for-unlabelled.csv", ["label -1, at lines", "leave its cell empty"]),
        ("typo-and-contradiction.csv", ["'biling', at line 6 of", "different labels"]),
    ],
)
def test_slips_are_named(misread, name, messages):
    said = run(f"fit {misread}/{name} --prior generic -o out").stderr
    assert all(message in said for message in messages)


def test_a_missing_header_is_noticed(misread):
    assert "--header none" in run(f"predict model {misread}/no-header.txt").stderr


@pytest.mark.parametrize("classes", ["NA", "NA,EU,APAC", "EU --classes NA --classes APAC"])
def test_a_class_named_na(misread, classes):
    done = run(f"fit {misread}/class-named-NA.csv --prior generic -o out --classes {classes}")
    assert list(labels_in("out")) == ["APAC", "EU", "NA"] and "Warning" not in done.stderr


def test_typed_columns(misread):
    numbers = hbprior.read_tasks(misread / "typed-numbers.parquet").X
    assert (numbers == 1.111).any(axis=None) and not (numbers == 1111).any(axis=None)
    assert hbprior.read_tasks(misread / "uuid-tasks.parquet").task.nunique() == 2


def test_a_file_given_twice_counts_once():
    assert "counts once" in run("fit new.csv ./new.csv --prior generic -o twice").stderr
    assert labels_in("twice") == labels_in("model")


def test_a_column_that_only_some_files_have_is_named():
    Path("more.csv").write_text("lable,text\nspace,A comet")
    assert "new.csv lacks 'lable'" in run("fit new.csv more.csv --prior generic -o out").stderr
    Path("a").write_text("label,income,age\n0,1,1\n1,2,5\n")
    Path("b").write_text("label,incme,age\n0,1,1\n1,2,3\n")
    assert "a lacks 'incme'; b lacks 'income'" in run("learn a b -o out --method ensemble").stderr


def test_the_columns_named_at_fit_are_remembered():
    rows = pd.read_csv("new.csv").set_axis(["topic", "title"], axis=1)
    rows.assign(text="The same for all").to_csv("titles.csv", index=False)
    run("fit titles.csv --prior generic --text title --label topic -o out")
    assert table(run("predict out titles.csv"))["prediction"].equals(rows["topic"])
    assert list(table(run("suggest out titles.csv")))[-1] == "topic"
    assert table(run("predict out new.csv"))["prediction"].equals(rows["topic"])
