"""Totals and comparisons from files are the library's. The rows are simulated."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hbprior
from tests.cli.running import run, table
from tests.estimators.test_label_kinds import TASK, simulated
from tests.simulated import shop_prior, shops

LINEAR = hbprior.EmpiricalBayes(trees=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def trial():
    """The arm "new" adds 2, a unit of price takes 1 away, and the clerk "ann" adds 3."""
    rng, site = np.random.default_rng(0), np.arange(8).repeat(30)
    X = pd.DataFrame({"site": site, "price": rng.uniform(1, 3, 240).round(3)})
    X["arm"], X["clerk"] = rng.choice(["old", "new"], 240), rng.choice(["ann", "bo", "cy"], 240)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 60, 240), "D")
    y = site / 4 - X["price"] + 2 * (X["arm"] == "new") + 3 * (X["clerk"] == "ann")
    model = hbprior.MultiTaskRegressor(task="site", groups=["clerk"], method=LINEAR)
    return X, model.fit(X, y + rng.normal(0, 0.2, 240))


@pytest.fixture
def files(trial):
    X, model = trial
    model.save("model")
    X.assign(region=np.where(X["site"] < 3, "=north", "007")).to_csv("rows.csv", index=False)
    return trial


def assert_same(result, expected):
    written = table(result)
    assert [*written] == [*expected]
    numbers = expected.select_dtypes("number")
    assert written[[*numbers]].to_numpy() == pytest.approx(numbers.to_numpy(), rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("outcome", ["yes/no", "number", "count"])
@pytest.mark.parametrize("flags", [None, "--prior prior", "--prior prior --task shop"])
def test_the_commands_give_the_librarys_numbers(outcome, flags):
    X, y, task = shops(outcome, n_tasks=3, seed=1)
    X = X.assign(shop=task)
    X.assign(label=y).to_csv("rows.csv", index=False)
    shop_prior(outcome).save("prior")
    if flags:
        X.assign(label=y).drop(columns=[] if "shop" in flags else "shop").to_csv("old", index=False)
        run(f"fit old {flags} -o model")
    model = hbprior.load(file := "model" if flags else "prior")
    assert_same(
        run(f"predict {file} rows.csv --total --by shop --level 0.8"),
        model.totals(X, by="shop", level=0.8),
    )
    assert_same(
        run(f"compare {file} rows.csv --scale price=0.9 --by shop"),
        model.compare(X, X.assign(price=0.9 * X["price"]), by="shop"),
    )


def test_trials_are_read_as_numbers_in_the_files_own_style():
    X, y, _ = simulated("successes")
    model = hbprior.MultiTaskRegressor(outcome="successes", trials="visitors", method=LINEAR)
    model.fit(X.assign(task=TASK), y).save("model")
    Path("rows.csv").write_text('task,x,visitors\n0,0.5,"1,200"\n1,0.5,"12,000.0"\n')
    rows = pd.DataFrame({"task": [0, 1], "x": 0.5, "visitors": [1200, 12_000]})
    assert_same(run("predict model rows.csv --total"), model.totals(rows))
    assert "no column 'visitors'" in run("compare model rows.csv --set visitors=5", status=2).stderr


@pytest.mark.parametrize(
    ("change", "true"),
    [
        ("--set ARM=New", lambda X: 2 * (X["arm"] == "old").mean()),
        (
            "--set price=2 --set arm=old",
            lambda X: (X["price"] - 2 - 2 * (X["arm"] == "new")).mean(),
        ),
        ("--set clerk=ann", lambda X: 3 * (X["clerk"] != "ann").mean()),
        ("--set site=7", lambda X: (7 - X["site"]).mean() / 4),
        ("--set day=2024-02-01", lambda X: 0),
        ("--scale price=1.1", lambda X: -0.1 * X["price"].mean()),
    ],
)
def test_a_change_has_its_true_effect(files, change, true):
    [line] = json.loads(run(f"compare model rows.csv {change} --json").stdout)
    assert line["difference"] == pytest.approx(true(files[0]), abs=0.07)


def test_the_changed_column_can_be_a_key(files):
    lines = table(run("compare model rows.csv --set arm=new --by arm")).set_index("arm")
    assert lines["difference"].to_dict() == pytest.approx({"new": 0, "old": 2}, abs=0.07)


def test_keys_stay_text_and_json_goes_beside_a_file(files):
    done = run("predict model rows.csv --total --by Region --json -o out.csv")
    assert "Warning" not in done.stderr
    lines = json.loads(done.stdout)
    assert [line["region"] for line in lines] == ["007", "=north"]
    written = Path("out.csv").read_text("utf-8").splitlines()
    assert [line.split(",")[0] for line in written] == ["region", "007", "'=north"]


def test_a_row_of_totals_is_not_added_again(files):
    rows = files[0][:10].assign(label=np.arange(1.0, 11))
    rows.to_csv("plain.csv", index=False)
    Path("more.csv").write_text(Path("plain.csv").read_text() + "Total,20,,,,55\n")
    totals = [run(f"predict model {name}.csv --total").stdout for name in ("plain", "more")]
    assert totals[0] == totals[1]


def test_the_level_sets_each_rows_interval_too(files):
    X, model = files
    written = table(run("predict model rows.csv --level 0.5"))[["low", "high"]]
    assert written.to_numpy() == pytest.approx(model.predict_interval(X, level=0.5), abs=1e-5)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("compare", "either --set COL=VALUE or --scale"),
        ("compare --set arm=new --scale price=2", "not both"),
        ("compare --set arm", "takes COL=VALUE"),
        ("compare --set region=x", "predicts from no column 'region'"),
        ("compare --set arm=newest", "knows no arm 'newest'. Choose from 'new', 'old'"),
        ("compare --set clerk=dee", "knows no clerk 'dee'"),
        ("compare --set site=99", "no task '99'"),
        ("compare --set day=soon", "'soon' is not one"),
        ("compare --set price=nan", "takes a number"),
        ("compare --set price=1 --set Price=2", "twice"),
        ("compare --scale arm=2", "'arm' holds none"),
        ("compare --scale site=2", "'site' holds none"),
        ("compare --scale price=2 --by county", "--by names 'county'"),
        ("compare --scale price=2 -o rows.csv", "also an input"),
        ("predict --by site", "Add --total"),
        ("predict --total --explain", "for single rows"),
        ("predict --total --level 90", "between 0 and 1"),
    ],
)
def test_a_slip_gets_its_cause(files, line, said):
    assert said in run(f"{line} model rows.csv", status=2).stderr
