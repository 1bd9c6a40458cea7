"""Forecasts of simulated series: each task's own dynamics, seasons, growth, steps and slips."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior import EmpiricalBayes, HbpriorWarning, InputError, MultiTaskRegressor
from hbprior.inference.steps import Steps

LINEAR = EmpiricalBayes(trees=False)


def panel(n_tasks, n_periods, frequency="MS", seed=0):
    """X, each row's task and period, and standard normal numbers as (tasks, periods)."""
    task, period = np.indices((n_tasks, n_periods)).reshape(2, -1)
    dates = pd.date_range("2020-01-01", periods=n_periods, freq=frequency)
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"task": task, "date": dates[period]})
    return X, task, period, lambda: rng.normal(size=(n_tasks, n_periods))


def fitted(X, y, **settings):
    return MultiTaskRegressor(time="date", **{"method": LINEAR} | settings).fit(X, y)


def half_widths(model, X):
    return np.diff(model.predict_interval(X))[:, 0] / 2


def test_a_noisy_task_is_averaged_and_a_wandering_one_followed():
    X, task, period, normal = panel(16, 41, "W")
    y = np.where(task < 8, normal().ravel(), normal().cumsum(axis=1).ravel())
    past, last, now = period < 40, period == 39, period == 40
    model = fitted(X[past], y[past])
    forecasts, means = model.predict(X[now]), y[past].reshape(16, -1).mean(axis=1)
    assert np.abs(forecasts - means)[:8].mean() < 0.4 * np.abs(y[last] - means)[:8].mean()
    assert np.abs(forecasts - y[last])[8:].mean() < 0.4 * np.abs(y[last] - means)[8:].mean()

    far = X[now].assign(date=X["date"].max() + pd.Timedelta(weeks=15))
    growth = half_widths(model, far) / half_widths(model, X[now])
    assert np.median(growth[:8]) < 1.5 and 2.5 < np.median(growth[8:]) < 5  # a walk's is 4


@pytest.mark.parametrize("level", [0, 30], ids=["of either sign", "positive"])
def test_series_that_differ_in_size_by_millions_keep_their_own_scale(level):
    X, task, period, normal = panel(14, 33)
    size = 10.0 ** (task / 2)
    y = size * (level + (normal().cumsum(axis=1) + normal() / 2).ravel())
    past = period < 30
    model = fitted(X[past], y[past])
    errors = np.abs(model.predict(X[~past]) - y[~past]) / size[~past]
    assert errors.max() < 6
    assert 1 < (widths := half_widths(model, X[~past]) / size[~past]).min() < widths.max() < 8


@pytest.mark.parametrize("outcome", ["number", "count"])
def test_growth_goes_on_and_is_stated_per_year(outcome):
    X, task, period, normal = panel(12, 48)
    mean = 50 * (1 + task) * 1.2 ** (period / 12)
    y, past = (mean * np.exp(normal().ravel() / 20)).round(), period < 36
    model = fitted(X[past], y[past], outcome=outcome)
    assert model.predict(X[period == 47]) == pytest.approx(mean[period == 47], rel=0.08)
    assert model.summary().facts["growth_per_year_in_percent"] == pytest.approx(20, abs=3)


def test_doubt_about_growth_does_not_raise_a_distant_mean():
    X, task, period, normal = panel(30, 12, "YS")
    rates = np.tile([-0.15, 0.15], 15)[task]
    model = fitted(X, 100 * np.exp(rates * (period - 11) + normal().ravel() / 10))
    newcomer = X[period == 11][:1].assign(task="new")
    model.partial_fit(newcomer, [100.0])
    far = newcomer.assign(date=pd.Timestamp("2041-01-01"))
    low, high = model.predict_interval(far)[0]
    assert high / low > 20 and 70 < model.predict(far)[0] < 150  # as it is, it would be 300


@cache
def shops():
    """They sell half as much again in December. The last has only its latest three months."""
    X, task, period, normal = panel(15, 54)
    mean = np.exp(task / 3) * np.where(X["date"].dt.month == 12, 1.5, 1)
    y = mean * np.exp(normal().ravel() / 30)
    past = (period < 42) & ((task < 14) | (period >= 39))
    return X[period >= 42], mean[period >= 42], fitted(X[past], y[past])


def test_december_stands_alone_and_a_new_task_borrows_it():
    later, mean, model = shops()
    assert model.predict(later) == pytest.approx(mean, rel=0.08)
    season = model.summary().tables["season"].set_index("month")["effect"]
    assert season["December"] - season["November"] == pytest.approx(np.log(1.5), abs=0.03)


def test_trying_the_log_does_not_repeat_a_warning_about_groups():
    X, task, _, noise = panel(6, 8)
    X["zone"] = np.array(["north", "North", "south"])[task % 3]
    with pytest.warns(HbpriorWarning) as caught:
        fitted(X, 10 + noise().ravel(), groups=["zone"])
    assert sum("kept apart" in str(warning.message) for warning in caught) == 1


def test_positive_numbers_move_in_proportion_and_draws_agree_with_the_mean(tmp_path):
    later, _, model = shops()
    assert model.summary().facts["moves_in_proportion"]
    far = later.assign(date=later["date"] + pd.DateOffset(years=5))
    assert model.predict_interval(far, level=0.999).min() > 0
    draws = model.draws(far, n=2000, random_state=0)
    assert draws.mean(axis=0) == pytest.approx(model.predict(far), rel=0.03)
    model.save(tmp_path / "model")
    assert hbprior.load(tmp_path / "model").predict(far) == pytest.approx(model.predict(far))


def test_such_a_model_takes_a_zero_and_refuses_a_negative_label():
    later, mean, model = shops()
    model = MultiTaskRegressor(model.prior_).fit(later[:11], mean[:11])
    with pytest.raises(InputError, match=r"zero or more.*learn the prior again"):
        model.partial_fit(later[11:12], [-1.0])
    with pytest.warns(HbpriorWarning, match="set aside"):
        model.partial_fit(later[11:12], [0.0])
    assert model.predict(later[11:12]) == pytest.approx(mean[11], rel=0.1)


@pytest.mark.filterwarnings("ignore:.*set aside")
@pytest.mark.parametrize(("n_months", "is_learned"), [(15, False), (39, True)])
def test_a_task_needs_two_cycles_for_a_season_of_its_own(n_months, is_learned):
    X, task, period, normal = panel(12, 52)
    month = X["date"].dt.month.to_numpy()
    y = 5.0 * (month == 1 + (task + 6) % 12) + normal().ravel() / 2
    past = (period < 40) & ((task > 0) | (period >= 40 - n_months))
    later = X[(task == 0) & (period >= 40)].set_index(month[40:52])
    forecasts = pd.Series(fitted(X[past], y[past]).predict(later), later.index)
    assert forecasts[7] - forecasts.median() == pytest.approx(4.7 * is_learned, abs=1)


def test_a_new_task_takes_its_groups_season():
    X, task, period, normal = panel(16, 16, "QS")
    X["coast"] = np.where(task % 2, "north", "south")
    season = np.where(task % 2, 3, -3) * np.array([-1, 0, 1, 0])[period % 4]
    y, past = season + normal().ravel() / 2, (period < 12) & ((task > 1) | (period == 11))
    new = (task <= 1) & (period >= 12)
    model = fitted(X[past], y[past], groups=["coast"])
    assert model.predict(X[new]) == pytest.approx(season[new], abs=1)


@pytest.mark.slow
def test_a_day_of_the_year_that_recurs_is_learned():
    X, _, period, normal = panel(4, 900, "D")
    is_holiday = (X["date"].dt.strftime("%m-%d") == "05-12").to_numpy()
    y, past = 20.0 * is_holiday + normal().ravel(), period < 850
    forecasts = fitted(X[past], y[past]).predict(X[~past])
    assert forecasts == pytest.approx(20.0 * is_holiday[~past], abs=3)


def test_a_step_is_followed_and_a_slip_is_not():
    X, task, period, normal = panel(10, 41, "W")
    y = normal().ravel() + 30.0 * ((task == 0) & (period >= 37) | (task == 1) & (period == 38))
    with pytest.warns(HbpriorWarning, match="1 label .* set aside, in 1 task: 1"):
        model = fitted(X[period < 40], y[period < 40])
    assert model.predict(X[period == 40])[:2] == pytest.approx([30, 0], abs=1.5)


@pytest.mark.filterwarnings("ignore:.*(set aside|lay in their)")
def test_an_update_follows_a_step_once_a_second_label_agrees():
    X, task, period, normal = panel(10, 43, "W")
    y = normal().ravel() + 30.0 * ((task == 0) & (period >= 40))
    model, forecasts = fitted(X[period < 40], y[period < 40]), []
    for now in (40, 41):
        model.partial_fit(X[period == now], y[period == now])
        forecasts.append(model.predict(X[period == 42])[0])
    assert forecasts == pytest.approx([0, 30], abs=1.5)


@pytest.mark.parametrize("when", [20, 29])
def test_a_slip_is_seen_behind_a_large_effect(when):
    X, task, period, normal = panel(8, 31, "YS")
    X["x"] = normal().ravel()
    mean = task + 10 * X["x"]
    y = mean + normal().ravel() / 3 + 40 * ((task == 0) & (period == when))
    with pytest.warns(HbpriorWarning, match="1 label .* set aside, in 1 task: 0"):
        model = fitted(X[period < 30], y[period < 30])
    assert model.predict(X[period == 30]) == pytest.approx(mean[period == 30], abs=0.6)
    assert half_widths(model, X[period == 30]).max() < 1


@pytest.mark.filterwarnings("ignore:.*lay in their")
@pytest.mark.parametrize("n_open", [1, 3])
def test_a_shop_that_closed_for_two_months_is_forecast_as_before(n_open):
    later, mean, learned = shops()
    model, labels = copy.copy(learned), np.r_[0, 0, mean[2 : 2 + n_open]]
    model.partial_fit(later[: len(labels)], labels)
    assert model.predict(later[6:12]) == pytest.approx(mean[6:12], rel=0.1)
    assert (half_widths(model, later[6:12]) / mean[6:12]).max() < 0.25


@pytest.mark.filterwarnings("ignore:.*(set aside|lay in their)")
def test_a_label_of_no_weight_does_not_vouch_for_a_slip():
    later, mean, learned = shops()
    labels = mean[:3] * [1, 10, 10]
    model = copy.copy(learned).partial_fit(later[:3], labels, sample_weight=[1, 1, 0])
    assert model.predict(later[3:4]) == pytest.approx(mean[3], rel=0.1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::hbprior.HbpriorWarning")
def test_a_backtest_judges_a_model_of_logs_in_the_labels_own_units():
    X, task, _, normal = panel(8, 16, "YS")
    y = np.exp(task / 2 + normal().cumsum(axis=1).ravel() / 10)
    y[-2] = -1  # later than any prior was learned
    result = hbprior.evaluate(X[["date"]], y, task=task, time="date", folds=2, method=LINEAR)
    by_horizon = result.summary().tables["known_tasks_by_horizon"].set_index("horizon")
    assert 0.4 < by_horizon["prior"].mean() / by_horizon["last value"].mean() < 2.5
    calibration = result.calibration
    assert calibration["predicted"].mean() == pytest.approx(calibration["observed"].mean(), rel=0.4)


def test_dates_that_all_fall_in_one_month_have_no_season():
    X, _, period, normal = panel(6, 10)
    X["date"] = pd.to_datetime({"year": 2020 + period // 2, "month": 1, "day": 2 + period % 2 * 29})
    assert "season" not in fitted(X, normal().ravel()).summary().tables


def test_only_a_label_that_stands_alone_is_a_suspect():
    task, day = np.indices((30, 800)).reshape(2, -1)
    y = np.random.default_rng(0).normal(size=(30, 800))
    y[0, 100] = y[1, -1] = 50  # slips
    y[2, 200:202] = y[3:6, 300] = y[6, [50, 415]] = 50  # two days, three tasks, and two years
    suspects = Steps.of(task, 1.0 * day, y.ravel(), is_dated=True).is_suspect
    assert np.argwhere(suspects.reshape(y.shape)).tolist() == [[0, 100], [1, 799]]


@pytest.mark.filterwarnings("ignore:.*contradict")
def test_a_task_that_is_constant_or_exactly_a_line_is_forecast_as_such():
    X, task, period, normal = panel(10, 25, "YS")
    y = np.select([task == 0, task == 1], [7.0, 2.0 * period], normal().cumsum(axis=1).ravel())
    forecasts = fitted(X[period < 24], y[period < 24]).predict(X[period == 24])
    assert forecasts[:2] == pytest.approx([7, 48], abs=0.3)


def test_trees_do_not_learn_a_step_as_a_season():
    X, _, period, normal = panel(12, 80, "W")
    X["x"] = normal().ravel()
    mean = 2 * np.abs(X["x"]) + 10 * (period >= 30)
    y, past = mean + normal().ravel() / 2, period < 50
    model = fitted(X[past], y[past], method=EmpiricalBayes())
    assert model.summary().facts["curved_effects"].startswith("trees")
    assert np.abs(model.predict(X[~past]) - mean[~past]).mean() < 3


@pytest.mark.filterwarnings("ignore:.*set aside")
def test_intervals_that_missed_the_latest_periods_are_widened():
    X, _, period, normal = panel(40, 33, "YS")
    y = (normal() * 1.05 ** np.arange(33)).cumsum(axis=1).ravel()
    past = period < 30
    model = fitted(X[past], y[past])
    facts, (low, high) = model.summary().facts, model.predict_interval(X[~past]).T
    assert (
        facts["held_out"] == "the latest periods" and facts["forecast_intervals_widened_by"] > 1.2
    )
    assert 0.8 < np.mean((low <= y[~past]) & (y[~past] <= high)) < 0.97
    spreads = model.draws(X[~past], n=2000, random_state=0).std(axis=0)
    assert np.median(1.645 * spreads / half_widths(model, X[~past])) == pytest.approx(1, abs=0.1)


def test_classes_that_cannot_be_afforded_are_refused():
    X, _, period, _ = panel(100, 400, "D")
    with pytest.raises(InputError, match="30 classes allow at most 33,333 rows"):
        hbprior.MultiTaskClassifier(time="date").fit(X, period % 30)


@pytest.mark.parametrize(
    ("name", "dates", "expected"),
    [
        ("a-step", ["2024-02-26"], [141.4]),
        ("fading", ["2023-12-01"], [11.5]),
        ("first-of-the-month", ["2024-01-31", "2024-02-01"], [107, 147]),
    ],
)
def test_misread_series(data, name, dates, expected):
    rows = pd.read_csv(data / "misread" / f"{name}.csv")
    model = MultiTaskRegressor(time="date").fit(rows[["task", "date"]], rows["label"])
    later = pd.DataFrame({"task": 0, "date": dates})
    assert model.predict(later) == pytest.approx(expected, abs=1.5)
    assert model.predict_interval(later).min() > 0
