import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior import EmpiricalBayes, InputError, MultiTaskRegressor
from hbprior.data.gathering import gather_tasks
from hbprior.data.roles import ColumnRoles
from hbprior.evaluation.calendar import on_a_calendar
from hbprior.evaluation.horizons import tally
from hbprior.evaluation.lags import AVERAGE, LAG_TREES, LAST, Rules
from hbprior.evaluation.own_series import EACH_ALONE, OwnSeries
from hbprior.families.checks import expected_at
from hbprior.features.kinds import TABLE
from hbprior.learning.method import Method
from tests.estimators.test_time import LINEAR, stores

pytestmark = pytest.mark.filterwarnings("ignore::hbprior.messages.HbpriorWarning")
QUICK = {"time": "week", "method": LINEAR, "sizes": [2], "folds": 2}


def panel(n_tasks=10, n_weeks=8):
    X, score, rng = stores(n_tasks, n_weeks)
    return X[["week", "x"]], score + rng.normal(0, 0.2, len(X)), X["task"]


def rules_on(X, y, task, **options):
    roles = ColumnRoles(time="week", offset=options.pop("offset", None))
    tasks = gather_tasks(X, y, task, roles, **options)
    return Rules(tasks, on_a_calendar(tasks), X[["x"]].to_numpy(), np.ones(len(y), bool))


def forecasts(rules, origin):
    rows, trees = rules.calendar.after(origin), rules.trees(origin, np.random.default_rng(0))
    return [(name, scores) for name, _, scores in rules.forecasts(origin, rows, trees)]


@pytest.fixture(scope="module")
def result():
    """With the last week and the tasks that each of its priors was learned from."""
    (X, y, task), seen = panel(16), []

    @dataclass(frozen=True, kw_only=True)
    class Watched(EmpiricalBayes):
        def _learned(self, tasks, *arguments, **options):
            seen.append((tasks.X["week"].max(), set(tasks.names)))
            return super()._learned(tasks, *arguments, **options)

    return hbprior.evaluate(X, y, task=task, **QUICK | {"method": Watched(trees=False)}), seen[:]


def test_no_prior_sees_past_its_origin_or_the_tasks_held_out(result):
    found, seen = result
    assert found.summary().facts["origins"] == ["4", "5"]
    assert [week for week, _ in seen] == [4, 4, 5]
    assert len(seen[0][1]) == 16 and not seen[1][1] & seen[2][1]


def test_known_tasks_are_scored_as_a_real_model_would_be(result):
    X, y, task = panel(16)
    X, week, model = X.assign(task=task), X["week"], MultiTaskRegressor(time="week", method=LINEAR)
    lines = []
    for origin, new in ((4, week <= 4), (5, week == 5)):
        model.partial_fit(X[new], y[new])
        for horizon in (1, 2):
            own, last = week == origin + horizon, y[week == origin]
            low, high = model.predict_interval(X[own]).T
            losses = (np.mean((it - y[own]) ** 2) for it in (model.predict(X[own]), last))
            lines.append((horizon, *losses, np.mean((low <= y[own]) & (y[own] <= high))))
    real = pd.DataFrame(lines).groupby(0).mean().to_numpy()
    table = result[0].summary().tables["known_tasks_by_horizon"]
    assert table[["prior", "last value", "coverage"]].to_numpy() == pytest.approx(real, rel=0.02)


def test_the_new_tasks_curves_agree_with_their_horizons(result):
    found = result[0]
    curves = found.curves.set_index(["model", "n_labels"])["squared_error"]
    new = found.horizons.query("tasks == 'new'").groupby(["model", "n_labels"])["squared_error"]
    assert len(new) == 8 and all(curves[key] == pytest.approx(it.mean()) for key, it in new)
    assert {"alone", "pooled"} < set(found.comparisons["baseline"])


def test_the_page_and_the_plain_data_hold_the_horizons(result, tmp_path):
    (found := result[0]).report(tmp_path / "page.html")
    assert "Coverage by horizon" in (tmp_path / "page.html").read_text("utf-8")
    assert len(json.loads(json.dumps(found.to_dict(), allow_nan=False))["horizons"]) == 26
    assert found.plot("horizons").axes[0].lines[0].get_xdata().tolist() == [1, 2]


def test_a_moving_average_of_numbers_is_pandas_own():
    X, y, task = panel()
    found = [scores[::2, 0] for name, scores in forecasts(rules_on(X, y, task), 4)]
    past = pd.DataFrame(y.reshape(10, 8).T[:5])
    assert found[0] == pytest.approx(past.iloc[-1])
    assert found[2] == pytest.approx(past.ewm(halflife=2).mean().iloc[-1])
    assert found[4] == pytest.approx(past.mean())


def test_an_average_of_counts_is_a_rate_on_their_exposure():
    X, _, task = panel()
    X = X.assign(log_days=np.log(1 + np.arange(80) % 3))
    y = np.round(100 * (1 + task) * np.exp(X["log_days"]))
    rules = rules_on(X, y, task, outcome="count", offset="log_days")
    name, scores = forecasts(rules, 4)[0]
    assert name == LAST
    assert np.exp(scores[:, 0]) == pytest.approx(y[rules.calendar.after(4)], rel=0.05)


def test_no_rule_sees_past_its_origin_and_trees_find_what_averages_miss():
    X, y, task = panel(30, 20)
    y = y + 3 * X["x"].to_numpy()
    rules = rules_on(X, y, task)
    found, spoiled = (
        forecasts(rules, 12),
        forecasts(rules_on(X, y + 9 * (X["week"] > 12), task), 12),
    )
    assert all((a == b).all() for (_, a), (_, b) in zip(found, spoiled, strict=True))
    truth = y[rules.calendar.after(12)]
    losses = pd.DataFrame([(name, np.mean((it[:, 0] - truth) ** 2)) for name, it in found])
    best = losses.groupby(0)[1].min()
    assert best[LAG_TREES] < best[AVERAGE] / 3


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["classes", "successes", "duration"])
def test_other_outcomes_with_dates_and_a_task_that_opens_late(outcome):
    X, score, rng = stores(8, 5)
    kept = ((X["task"] > 0) | (X["week"] == 4)).to_numpy().repeat(4)
    X, score = X.loc[X.index.repeat(4)][kept], score.repeat(4)[kept]
    dates = pd.Timestamp("2026-01-01") + pd.to_timedelta(4 * X["week"], "D")
    X = X.assign(week=dates.dt.strftime("%d/%m/%Y"))  # only the last date shows the day is first
    y, parts = {
        "classes": ((np.outer(score, [-2, 0, 2]) + rng.gumbel(size=(len(X), 3))).argmax(1), {}),
        "successes": (rng.binomial(9, 1 / (1 + np.exp(-score))), {"trials": 9}),
        "duration": (rng.exponential(np.exp(-score)), {"event": 1}),
    }[outcome]
    X, task, roles = X.assign(**parts), X["task"], {it: it for it in parts}
    found = hbprior.evaluate(X.drop(columns="task"), y, task=task, outcome=outcome, **roles | QUICK)
    assert found.summary().facts["origins"] == ["2026-01-13"]
    lines = found.horizons.query("model == 'prior'")
    assert lines["n_rows"].tolist() == [28, 32, 28]  # known, new with no label, and with two
    assert np.isfinite(found.horizons.iloc[:, 5:7]).all(axis=None)
    coverage = lines["coverage"]
    assert coverage.isna().all() if outcome == "classes" else coverage.min() > 0.6
    assert outcome in ("classes", "count", "amount") or coverage.mean() < 0.99


def test_the_verdict_is_three_sentences_with_a_percentage_error_and_the_total():
    X, y, task = panel(16)
    X, y = X.assign(week=pd.period_range("2020Q1", periods=8, freq="Q")[X["week"]]), y + 20
    found = hbprior.evaluate(X, y, task=task, **QUICK)
    lines = found.horizons.query("tasks == 'known'").groupby("model")
    by_quarter = y.reshape(16, 8)
    real, a_year_before = by_quarter[:, [5, 6, 6, 7]], by_quarter[:, [1, 2, 2, 3]]
    naive = lines.get_group("seasonal naive")
    assert naive["predicted_total"].sum() == pytest.approx(a_year_before.sum())
    assert naive["percentage_error"].iloc[1] == pytest.approx(
        100 * abs(real - a_year_before)[:, 2:].sum() / real[:, 2:].sum()
    )
    ours = lines.get_group("prior")
    _, errors, _ = found.verdict.split(". ")
    assert f"off by {ours['absolute_error'].mean() / real.mean():.1%} against" in errors
    assert f"the total is {ours['predicted_total'].sum() / real.sum():.1%} of the real" in errors


@pytest.mark.parametrize("outcome", ["number", "count"])
def test_each_task_alone_follows_its_own_growth_and_season_and_sees_nothing_later(outcome):
    rng, (task, month) = np.random.default_rng(0), np.indices((6, 60)).reshape(2, -1)
    season, days = rng.uniform(0.6, 1.4, (6, 12)), 1 + (outcome == "count") * (month % 5)
    mean = 300 * 5.0**task * (1 + month / 60) * season[task, month % 12] * days
    y = np.round(mean * rng.lognormal(0, 0.02, len(mean)))
    kept = rng.random(len(y)) > 0.05
    X = pd.DataFrame({"week": month, "x": 0, "log_days": np.log(days)})[kept]
    spoiled = np.where(month > 45, 1, y)[kept]
    rules = rules_on(X, spoiled, task[kept], outcome=outcome, offset="log_days")
    series, rows = OwnSeries.of(rules.tasks, rules.calendar, 22), rules.calendar.after(22)
    assert series.cycle == 12 and rules.calendar.ends[22] == 45
    forecast = expected_at(rules.tasks.family, dict(series.forecasts(22, rows))[EACH_ALONE])
    assert np.abs(forecast / mean[kept][rows] - 1).mean() < 0.04


@pytest.mark.slow
def test_no_prior_fit_or_rule_learns_of_an_event_after_its_origin(monkeypatch):
    X, score, rng = stores(6, 8)
    X, score = X.loc[X.index.repeat(3)].reset_index(drop=True), score.repeat(3)
    y, week = rng.exponential(2 * np.exp(-score / 2)), X["week"].to_numpy()
    prior = hbprior.learn_prior(
        X[["week", "x"]].assign(ended=1),
        y,
        task=X["task"],
        event="ended",
        time="week",
        method=LINEAR,
    )
    scores, learned_from = {}, []

    @dataclass(frozen=True)
    class Ready(Method):
        name, reads, takes_any_outcome, takes_effects = "ready", (TABLE,), True, True

        def _learn(self, tasks, *_):
            learned_from.append((tasks.times + tasks.y[:, 0]).max())
            return prior

    def recording(tasks, rows, lines, forecast, *rest):
        if (lines["origin"] == 4).all():
            scores[is_spoiled].append(forecast)
        return tally(tasks, rows, lines, forecast, *rest)

    monkeypatch.setattr("hbprior.evaluation.backtest.tally", recording)
    for is_spoiled in (False, True):
        scores[is_spoiled], is_later = [], is_spoiled & (week <= 4) & (week + y > 4)
        rows = X[["week", "x"]].assign(ended=~is_later)
        found = hbprior.evaluate(
            rows, y + is_later, task=X["task"], event="ended", **QUICK | {"method": Ready()}
        )
    assert learned_from == pytest.approx([4, 4, 5] * 2)
    assert len(scores[False]) > 20
    for honest, spoiled in zip(*scores.values(), strict=True):
        assert spoiled == pytest.approx(honest)
    by_size = found.curves.query("model == 'prior'")["deviance"]
    assert by_size.nunique() == 2  # a new task's labels have been watched for a while
    drawn = np.concatenate([rows for _, rows in found._survival])
    assert (found._tasks.times[drawn] > 4).all()


def test_too_little_past_is_explained():
    X, y, task = panel()
    for weeks, options, message in (
        (X["week"] // 4, {}, "has 2 values, and a backtest needs 3"),
        (np.where(task < 2, X["week"], 7), {}, "Fewer than three tasks have rows up to 4"),
        (X["week"], {"sizes": [20]}, "Ask for fewer labels"),
        (X["week"], {"method": "ensemble"}, "takes no time"),
    ):
        with pytest.raises(InputError, match=message):
            hbprior.evaluate(X.assign(week=weeks), y, task=task, **QUICK | options)
