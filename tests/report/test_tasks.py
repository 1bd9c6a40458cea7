"""What a model of many tasks prints and draws."""

import re

import numpy as np
import pandas as pd
import pytest

from hbprior import EmpiricalBayes, InputError, MultiTaskClassifier, MultiTaskRegressor
from hbprior.report.tasks import caterpillars, write_report
from hbprior.summaries.paths import path_of
from tests.estimators.test_time import LINEAR, stores

PLAIN = EmpiricalBayes(noise="plain", trees=False, most_clusters=1, guard=0)
pytestmark = pytest.mark.filterwarnings("ignore::hbprior.messages.HbpriorWarning")


@pytest.fixture(scope="module")
def dated():
    """Task 7 climbs by 4 in the last four of 40 fortnights."""
    X, score, rng = stores(12)
    y = score + rng.normal(0, 0.3, len(X)) + (X["task"] == 7) * (X["week"] - 35).clip(0)
    X = X.assign(week=pd.Timestamp("2024-01-01") + pd.to_timedelta(14 * X["week"], "D"))
    y += np.sin(2 * np.pi * X["week"].dt.day_of_year / 365)
    return X, y, MultiTaskRegressor(time="week", method=LINEAR).fit(X, y)


def test_the_task_that_changed_of_late_is_listed_first(dated):
    first = dated[2].summary().tables["most_changed_tasks"].iloc[0]
    assert (first["task"], first["since"]) == (7, "2025-05-05") and first["change"] > 2


def test_a_path_is_the_models_own_predictions_and_intervals(dated):
    X, y, model = dated
    path, own = path_of(model.as_fitted(), 3), X["task"] == 3
    past, ahead = path[:40], path[40:]
    assert past["label"].to_numpy() == pytest.approx(y[own])
    assert past["prediction"].to_numpy() == pytest.approx(model.predict(X[own]))
    later = pd.DataFrame({"task": 3, "week": ahead["time"], "x": X["x"][own].iloc[-1]})
    expected = np.c_[model.predict(later), model.predict_interval(later)]
    assert ahead[["prediction", "low", "high"]].to_numpy() == pytest.approx(expected)
    assert ahead["time"].max() - X["week"].max() == pd.Timedelta(weeks=16)


def test_the_page_draws_the_tasks_that_are_asked_for(dated, tmp_path):
    write_report(many := dated[2].as_fitted(), tmp_path / "page.html", [3, 7])
    assert "changed most of late" in (tmp_path / "page.html").read_text("utf-8")
    with pytest.raises(InputError, match="no task '99'"):
        write_report(many, tmp_path / "page.html", [99])


@pytest.mark.slow
def test_many_classes_have_paths_and_groups(tmp_path):
    X, score, rng = stores(12, 15)
    X, score = X.loc[X.index.repeat(3)], score.repeat(3)
    X = X.assign(clerk=rng.choice([*"abcd"], len(X)))
    y = np.array([*"xyz"])[(np.outer(score, [-3, 0, 3]) + rng.gumbel(size=(len(X), 3))).argmax(1)]
    model = MultiTaskClassifier(time="week", groups=["clerk"], method=LINEAR).fit(X, y)
    model.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(it in page for it in ("Tasks along time", "The levels of clerk", "variance lies"))


def test_a_printout_has_one_unit_for_a_column():
    rng, task = np.random.default_rng(0), np.repeat(np.arange(20), 30)
    X = pd.DataFrame({"task": task, "cents": rng.normal(0, 100, 600), "size": task % 7})
    slopes = np.append(0.05, rng.normal(0.02, 0.005, 19))
    y = slopes[task] * X["cents"] + X["size"] + rng.normal(0, 0.3, 600)
    tables = MultiTaskRegressor(method=LINEAR).fit(X, y).summary().tables
    first, mean = (
        tables["most_unusual_tasks"].iloc[0],
        tables["effects"].set_index("feature")["mean"],
    )
    assert (first["task"], first["feature"]) == (0, "cents")
    assert [first["effect"], first["usual"]] == pytest.approx([0.05, mean["cents"]], rel=0.1)
    assert "size" not in set(tables["most_unusual_tasks"]["feature"])


def test_of_very_many_the_extremes_and_those_asked_for_are_named():
    effects = pd.DataFrame({"name": range(500), "effect": range(500), "low": 0, "high": 500})
    [ax] = caterpillars({"x": effects}, "label", [123]).axes
    names = [int(it.get_text()) for it in ax.get_yticklabels()]
    assert names == ax.lines[1].get_xdata().tolist()
    assert {499, 498, 123, 1, 0} < set(names) and len(names) == 31


def test_the_page_lists_every_task_and_says_which_stand_out(tmp_path):
    task = np.arange(120).repeat(4)
    X = pd.DataFrame({"task": task, "x": np.tile([0, 0, 1, 1], 120)})
    y = X["x"] + 5 * (task == 7) - 5.0 * np.isin(task, [3, 90]) + np.tile([-0.5, 0.5], 240)
    model = MultiTaskRegressor(method=PLAIN).fit(X, y)
    model.report(tmp_path / "page.html", tasks=[50])
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "1 task (7) is clearly above the average, and 2 tasks" in page
    listed = page.split("<details open>")[1].split("</details>")[0].split("<tr>")[2:]
    standing = {int(re.search(r">(\d+)<", line)[1]): line.split("<td>")[-1] for line in listed}
    assert sorted(standing) == [*range(120)]
    assert {task for task, said in standing.items() if "clearly below" in said} == {3, 90}
