import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hbprior
from tests.cli.running import run, table
from tests.simulated import estimator, learn, shops


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(outcome, **columns):
    X, y, task = shops(outcome, n_tasks=8)
    X.assign(task=task, label=y, **columns).to_csv("old.csv", index=False)
    X[:40].assign(label=y[:6], **{k: v[:40] for k, v in columns.items()}).to_csv(
        "new.csv", index=False
    )
    return X, y, task


@pytest.mark.parametrize("outcome", ["number", "count", "classes"])
def test_the_commands_give_what_the_library_does(outcome):
    X, y, _ = data = saved(outcome)
    run(f"learn old.csv --outcome {outcome} --method ensemble -o prior.hbp")
    run("fit new.csv --prior prior.hbp -o model.hbp")
    found = table(run("predict model.hbp new.csv --explain"))
    model = estimator(learn(data, outcome=outcome, method="ensemble")).fit(X[:6], y[:6])
    if outcome == "classes":
        columns, expected = ["p_cake", "p_tea", "p_water"], model.predict_proba(X)
    else:
        columns = ["prediction", "low", "high"]
        expected = np.c_[model.predict(X), model.predict_interval(X)]
    assert found[columns].to_numpy() == pytest.approx(expected[:40], rel=1e-5)
    assert found["explanation"].str.contains("price").any()
    assert "price" in run("inspect model.hbp").stdout
    assert len(table(run("suggest model.hbp new.csv -n 3"))) == 3


def test_an_offset_and_weights_are_not_features():
    rng = np.random.default_rng(0)
    hours, times = rng.normal(size=320), rng.integers(1, 4, 320)
    X, y, task = saved("count", hours=hours, times=times)
    run("learn old.csv --outcome count --offset hours --weight times --no-trees -o prior.hbp")
    run("fit new.csv --prior prior.hbp --weight times -o model.hbp")
    X, options = X.assign(hours=hours), {"method": hbprior.EmpiricalBayes(trees=False)}
    prior = learn((X, y, task), outcome="count", offset="hours", sample_weight=times, **options)
    expected = estimator(prior).fit(X[:6], y[:6], times[:6]).predict(X)
    assert hbprior.load("model.hbp").predict(X) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("outcome", ["number", "count"])
@pytest.mark.parametrize("title", ["Total", ""])
def test_units_and_totals_are_left_out_and_named(outcome, title):
    y = saved(outcome)[1]
    header, *lines = Path("old.csv").read_text().splitlines()
    dressed = [header, "EUR,m2,,,pieces", *lines, f",,,{title},{y.sum():.2f}"]
    Path("dressed.csv").write_text("\n".join(dressed))
    flags = f"--outcome {outcome} --method ensemble"
    run(f"learn old.csv {flags} -o clean.hbp")
    said = " ".join(run(f"learn dressed.csv {flags} -o dressed.hbp").stderr.split())
    assert "line 2 of" in said and "line 323 of" in said
    assert Path("dressed.hbp").read_bytes() == Path("clean.hbp").read_bytes()


@pytest.mark.parametrize("has_labels", [True, False])
def test_a_row_of_totals_gets_no_prediction(has_labels):
    X, y, _ = saved("number")
    run("learn old.csv --method ensemble -o prior.hbp")
    rows = X[:9].assign(label=y[:9]) if has_labels else X[:9]
    rows = pd.concat([rows, rows.sum(numeric_only=True).to_frame("Total").T])
    rows.to_csv("new.csv", index_label="name")
    done = run("predict prior.hbp new.csv")
    assert table(done)["prediction"].isna().tolist() == [False] * 9 + [True]
    assert "line 11 of" in done.stderr


def test_whole_numbers_ask_for_the_outcome():
    saved("count")
    assert "--outcome" in run("learn old.csv -o prior.hbp", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outcome", "loss"),
    [("number", "squared_error"), ("count", "deviance"), ("classes", "log_loss")],
)
def test_evaluate_compares_every_outcome_with_what_users_would_try(outcome, loss):
    saved(outcome)
    flags = "--method ensemble --size 2 --folds 2 --episodes 16 --json --report page.html"
    found = json.loads(run(f"evaluate old.csv --outcome {outcome} {flags}").stdout)
    at_two = {line["model"]: line[loss] for line in found["curves"] if line["n_labels"] == 2}
    assert all(
        at_two[name] < at_two["alone"]
        for name in ("prior", "pooled + intercept", "trees + intercept")
    )
    assert "trees + intercept" in Path("page.html").read_text("utf-8")
