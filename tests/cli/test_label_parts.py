"""Labels of two parts, from files. The rows are simulated."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hbprior
from tests.cli.running import run, table
from tests.estimators.test_label_kinds import TASK, simulated


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("successes", "--trials visitors"),
        ("estimate", "--standard-error se"),
        ("duration", "--outcome duration --event died"),
    ],
)
def test_the_parts_are_read_with_labels_and_not_needed_without(kind, flags):
    X, y, _ = simulated(kind)
    rows = X.assign(task=TASK, label=y)
    rows[30:].to_csv("old.csv", index=False)
    rows[:30].to_csv("more.csv", index=False)
    rows[["task", "x"]][::50].to_csv("new.csv", index=False)
    run(f"fit old.csv --task task --no-trees --features x {flags} -o model")
    run("fit more.csv --update model")
    found, model = table(run("predict model new.csv")), hbprior.load("model")
    assert model.prior_.feature_names == ["x"]
    assert found["prediction"].to_numpy() == pytest.approx(
        model.predict(rows[::50].drop(columns="label")), rel=1e-5
    )
    scored = json.loads(run("score model old.csv --json").stdout)
    assert 0.87 < scored["inside_90%_interval"] < 0.97
    run(f"learn old.csv --no-trees --features x {flags} -o prior")
    assert (
        table(run("suggest prior new.csv -n 2"))[["label", flags.split()[-1]]].isna().all(axis=None)
    )
    if kind == "duration":
        curves = table(run("predict model new.csv --at 10 --at 25.5"))[
            ["survival_at_10", "survival_at_25.5"]
        ]
        assert curves.to_numpy() == pytest.approx(
            model.predict_survival(pd.read_csv("new.csv"), [10, 25.5]), rel=1e-5
        )
        model.report("page.html")
        assert "Kaplan" in Path("page.html").read_text("utf-8")
    else:
        assert "only a duration" in run("predict model new.csv --at 10", status=2).output


def test_a_meta_analysis_has_one_row_a_task_and_no_feature():
    Path("old.csv").write_text("study,label,se\nA,0.1,0.2\nB,0.9,0.4\nC,-0.3,0.3\nD,0.55,0.1\n")
    run("fit old.csv --task study --standard-error se -o model")
    found = table(run("predict model old.csv"))
    assert (np.abs(found["prediction"] - 0.33) < np.abs(found["label"] - 0.33)).all()


def test_a_bad_part_is_refused_with_its_line():
    Path("old.csv").write_text("task,label,n\nA,1,5\nA,2,5\nB,7,5\nB,0,5\n")
    said = " ".join(run("learn old.csv --trials n -o prior", status=2).output.split())
    assert "at line 4 of old.csv, is not possible, with more successes than trials" in said
