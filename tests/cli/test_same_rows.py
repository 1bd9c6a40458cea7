"""A row means the same in any batch, and to the commands as to the library."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hbprior
from tests.cli.running import run, table
from tests.simulated import learn, shops

pytestmark = pytest.mark.filterwarnings("ignore:These labels", "ignore:.*set aside")
X, Y, TASK = shops("number", n_tasks=5)
X = X.drop(columns="day")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved_prior(X, y=Y):
    (prior := learn((X, y, TASK), method="ensemble")).save("prior")
    return prior


@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"cli.predicting._ROWS_AT_ONCE": 7},
        {"files.opening._LARGEST_WHOLE": 300, "files.grid.CELLS_AT_ONCE": 100},
    ],
)
def test_the_last_row_settles_day_and_month_for_the_first(limits, monkeypatch):
    days = pd.Series(pd.date_range("2023-01-01", periods=200))
    prior = saved_prior(X.assign(when=days.dt.strftime("%d/%m/%Y")), Y + days.index / 5)
    new = X.assign(when=days)[(days.dt.day <= 12) | (days.index == 199)]
    written = new.assign(when=new["when"].dt.strftime("%m/%d/%Y"))
    written.assign(label=(Y + days.index / 5)[:12]).to_csv("new.csv", index=False)
    for name, value in limits.items():
        monkeypatch.setattr(f"hbprior.{name}", value)
    result = run("predict prior new.csv")
    assert table(result)["prediction"].to_numpy() == pytest.approx(prior.predict(new), rel=1e-5)
    assert result.stderr.count("has the month first") == 1
    run("fit new.csv --prior prior -o model")
    rows = hbprior.load("model").as_fitted().labelled.rows
    assert rows == pytest.approx(prior.layout.encode(new[:12]))


@pytest.mark.parametrize("name", ["label", "sales", "task"])
def test_a_feature_with_the_name_of_the_label_or_the_task_stays_a_feature(name):
    rows = X.rename(columns={"price": name})
    prior = saved_prior(rows, Y.rename("sales") if name == "sales" else Y.to_numpy())
    rows.assign(next=Y)[:9].to_csv("new.csv", index=False)
    found = table(run("predict prior new.csv"))["prediction"]
    assert found.to_numpy() == pytest.approx(prior.predict(rows[:9]), rel=1e-5)
    assert "--label" in run("fit new.csv --prior prior -o model", status=2).stderr
    run("fit new.csv --prior prior --label next -o model")
    expected = hbprior.PriorRegressor(prior).fit(rows[:9], Y[:9]).predict(rows)
    assert hbprior.load("model").predict(rows) == pytest.approx(expected)


@pytest.mark.parametrize("n_rows", [1, 9])
@pytest.mark.parametrize("units", ["EUR,m2,kg", "EUR,m2", "EUR,"])
def test_predict_passes_over_a_row_of_units(units, n_rows):
    prior = saved_prior(X)
    header, *lines = (
        X.assign(label=Y).iloc[:n_rows, : units.count(",") + 1].to_csv(index=False).split()
    )
    Path("new.csv").write_text("\n".join([header, units, *lines]))
    found = table(result := run("predict prior new.csv"))
    assert "line 2 of new.csv, taken to hold units" in result.stderr and found["price"][0] == "EUR"
    expected = [np.nan, *prior.predict(X[:n_rows])]
    assert found["prediction"].tolist() == pytest.approx(expected, rel=1e-5, nan_ok=True)


def test_numbered_classes_stay_whole_below_a_row_of_units():
    hbprior.GaussianPrior([1, 1], 1, feature_names=["a", "b"]).save("prior")
    Path("new.csv").write_text("a,b\nkg,m\n1,2\n-1,-2\n")
    lines = [line.split(",") for line in run("predict prior new.csv").stdout.split()]
    assert [line[2] for line in lines] == ["prediction", "", "1", "0"]


@pytest.mark.parametrize("form", ["timedelta64[ns]", "timedelta64[s]", object])
def test_a_timedelta_is_a_number_of_days_and_nat_is_no_label(form):
    days, y = X.assign(size=X["size"].round(2).where(X.index != 5)), Y.round().where(Y.index != 3)
    timed = days.assign(size=pd.to_timedelta((days["size"] * 86400).round(), "s").astype(form))
    waits = pd.to_timedelta(y, "D").astype(form)
    expected = learn((days, y, TASK), method="ensemble", outcome="number")
    prior = saved_prior(timed, waits)
    assert prior.predict(timed) == pytest.approx(expected.predict(days))
    for given, rows in ((prior, slice(9)), (None, slice(4))):
        found = hbprior.PriorRegressor(given).fit(timed[rows], waits[rows]).predict(timed[rows])
        plain = hbprior.PriorRegressor(given).fit(days[rows], y[rows])
        assert found == pytest.approx(plain.predict(days[rows]))
    timed.to_csv("new.csv", index=False)
    found = table(run("predict prior new.csv"))["prediction"].to_numpy()
    assert found == pytest.approx(expected.predict(days), rel=1e-5)
