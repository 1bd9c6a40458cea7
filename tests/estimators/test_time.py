"""Tasks that drift, and the level that they share."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from scipy.special import expit
from sklearn.metrics import log_loss
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

import hbprior
from hbprior import EmpiricalBayes, InputError, MultiTaskRegressor, PriorRegressor
from hbprior.families.number import Number
from hbprior.features.table_layout import plan_for
from hbprior.features.time_blocks import Drift, SharedLevel
from hbprior.latent.belief import Fixed
from hbprior.latent.blocks import RandomEffects
from hbprior.latent.covariance import Dense
from hbprior.latent.distributions import Gaussian, Mixture
from hbprior.latent.markov import LEVEL, Process
from hbprior.latent.prior import Origin, Schema
from tests.simulated import learn, shops

LINEAR = EmpiricalBayes(trees=False)
pytestmark = pytest.mark.filterwarnings("ignore:.*(contradict|set aside|unusual)")


def stores(n_tasks=25, n_weeks=40, seed=0):
    """Each store's level and the shared one wander, with half-lives of 6.6 weeks."""
    rng, (task, week) = np.random.default_rng(seed), np.indices((n_tasks, n_weeks)).reshape(2, -1)
    paths = rng.normal(size=(n_weeks, n_tasks + 1))
    for step in range(1, n_weeks):
        paths[step] = 0.9 * paths[step - 1] + 0.436 * paths[step]
    X = pd.DataFrame({"task": task, "week": week, "x": rng.normal(size=len(task))})
    score = X["x"] / 2 + rng.normal(size=n_tasks)[task] / 2 + paths[week, task] + paths[week, -1]
    return X, score.to_numpy(), rng


@cache
def numbers(seed=0):
    X, score, rng = stores(seed=seed)
    y, past = score + rng.normal(0, 0.3, len(X)), (X["week"] < 30).to_numpy()
    return X, y, past, MultiTaskRegressor(time="week", method=LINEAR).fit(X[past], y[past])


@pytest.mark.parametrize("is_shared", [False, True])
def test_means_and_variances_are_a_kalman_smoothers(is_shared):
    rng, n_tasks, n_weeks = np.random.default_rng(0), 3, 12
    y = rng.normal(size=(n_weeks, n_tasks))
    y[9:], y[rng.random(y.shape) < 0.2] = np.nan, np.nan
    X = pd.DataFrame(dict(zip(("week", "task"), np.indices(y.shape).reshape(2, -1), strict=True)))
    own = Process(np.array([0.8, 0.5]), np.array([3.0, 4]), np.array([1, 2]), np.full(2, LEVEL))
    shared = Process(np.array([0.7]), np.array([5.0]), np.array([1]), np.array([LEVEL]))
    blocks = [SharedLevel("week", shared, 1.0, False)] * is_shared + [
        Drift("week", own, 1.0, False)
    ]
    belief = Fixed(Mixture.of(Gaussian(np.zeros(1), Dense(np.array([[0.6]])))), averaged=True)
    parts = plan_for(X[["week"]], time="week").layout(), Number(0.09).plain(), belief, Schema(True)
    prior = hbprior.Prior(*parts, Origin("test", 2), random_effects=RandomEffects.of(blocks, 1))
    model = MultiTaskRegressor(prior).fit(X, y.ravel())

    # A task's states are its lasting level, its wandering, and its trend's value and rate.
    trend = scipy.linalg.expm(np.array([[0, 1], [-1, -2]]) / 4)
    moves = scipy.linalg.block_diag(*[1, np.exp(-1 / 3), trend] * n_tasks, np.exp(-1 / 5))
    design = np.c_[np.kron(np.eye(n_tasks), [0.6, 0.8, 0.5, 0]), [0.7 * is_shared] * n_tasks]
    identity = np.eye(len(moves))
    smoother = KalmanSmoother(
        n_tasks, len(moves), design=design, transition=moves, selection=identity
    )
    smoother["obs_cov"], smoother["state_cov"] = 0.09 * np.eye(n_tasks), identity - moves @ moves.T
    smoother.bind(np.ascontiguousarray(y))
    smoother.initialize_known(np.zeros(len(moves)), identity)
    found = smoother.smooth()
    variances = np.einsum("ti,ijw,tj->wt", design, found.smoothed_state_cov, design).ravel() + 0.09
    assert model.predict(X) == pytest.approx((design @ found.smoothed_state).T.ravel(), abs=1e-6)
    ours = (np.diff(model.predict_interval(X, level=0.682689492137)).ravel() / 2) ** 2
    assert ours == pytest.approx(variances, abs=1e-6)


def test_the_drift_is_learned_and_named_in_the_users_units():
    facts = numbers()[3].summary().facts
    assert facts["noise"] == pytest.approx(0.3, abs=0.1)
    assert facts["spread_of_a_task's_drift"] == pytest.approx(1, abs=0.25)
    half_life, unit = facts["half_life_of_a_task's_drift"].split(" ", 1)
    assert 3 < float(half_life) < 12 and unit == "in week"


def test_intervals_grow_with_the_horizon_and_hold_later_rows():
    held = []
    for X, y, past, model in map(numbers, range(4)):  # each has only one shared path
        low, high = model.predict_interval(X[~past]).T
        widths = pd.Series(high - low).groupby(X["week"][~past].to_numpy()).mean()
        assert widths.is_monotonic_increasing
        held.append(np.mean((low <= y[~past]) & (y[~past] <= high)))
    assert 0.82 < np.mean(held) < 0.96


def test_an_update_with_new_and_late_rows_equals_one_fit(tmp_path):
    X, y, _, learned = numbers()
    X, (first, second) = X.assign(task=X["task"] + 100), np.split(np.arange(len(X))[::-1], [700])
    whole = MultiTaskRegressor(learned.prior_).fit(X, y)
    MultiTaskRegressor(learned.prior_).fit(X.iloc[second], y[second]).save(tmp_path / "model")
    updated = hbprior.load(tmp_path / "model").partial_fit(X.iloc[first], y[first])
    assert updated.time == "week"
    assert updated.predict_interval(X) == pytest.approx(whole.predict_interval(X), abs=1e-5)


def test_a_shock_to_some_tasks_informs_the_others_and_a_new_one():
    X, y, _, learned = numbers()
    now, asked = (
        (X["week"] == 30) & (X["task"] > 0),
        pd.DataFrame({"task": [0, 99], "week": 30, "x": 0}),
    )
    found = [
        copy.copy(learned).partial_fit(X[now], y[now] + shock).predict(asked) for shock in (0, 1)
    ]
    assert found[1] - found[0] == pytest.approx(0.9, abs=0.15)


def test_one_task_follows_itself_and_its_explanation_adds_up():
    X, y, past, learned = numbers()
    own = (X["task"] == 3).to_numpy()
    rows, later = X.drop(columns="task"), pd.DataFrame({"week": [29, 30, 500], "x": 0.0})
    assert learned[3].predict_interval(later) == pytest.approx(
        learned.predict_interval(later.assign(task=3))
    )
    model = PriorRegressor(learned.prior_).fit(rows[own & past], y[own & past])
    model.partial_fit(rows[own & ~past], y[own & ~past])
    assert model.predict(rows) == pytest.approx(
        PriorRegressor(learned.prior_).fit(rows[own], y[own]).predict(rows)
    )
    assert np.std(model.predict(rows[own]) - y[own]) < 0.3
    for fit, asked in ((model, rows[own]), (learned, X[::7])):
        parts = fit.explain(asked)
        assert parts.groupby("row")["contribution"].sum().to_numpy() == pytest.approx(
            fit.predict(asked)
        )
        assert {"week", "week: own drift"} <= set(parts["feature"])


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["yes/no", "classes", "count"])
def test_every_outcome_drifts(outcome):
    X, score, rng = stores(20, 25)
    X, score = X.loc[X.index.repeat(2)], score.repeat(2)
    X["week"] = pd.Timestamp("2026-01-05") + pd.to_timedelta(
        7 * X["week"] + rng.random(len(X)) // 0.5, "D"
    )
    y = {
        "yes/no": rng.random(len(X)) < expit(2 * score),
        "classes": (np.outer(score, [-2, 0, 2]) + rng.gumbel(size=(len(X), 3))).argmax(axis=1),
        "count": rng.poisson(np.exp(score)),
    }[outcome]
    known, losses = rng.random(len(X)) < 0.7, []
    for time in ("week", None):
        if outcome == "count":
            model = MultiTaskRegressor(outcome="count", time=time, method=LINEAR)
            mean = model.fit(X[known], y[known]).predict(X[~known])
            losses.append(np.mean(np.abs(mean - y[~known])))
        else:
            model = hbprior.MultiTaskClassifier(time=time, method=LINEAR).fit(X[known], y[known])
            losses.append(log_loss(y[~known], model.predict_proba(X[~known])))
    assert losses[0] < 0.92 * losses[1]


def test_an_effect_that_drifts_is_followed():
    X, score, rng = stores()
    slope = stores(seed=1)[1]
    slope = slope - stores(seed=1)[0]["x"].to_numpy() / 2
    y = score + slope * X["x"] + rng.normal(0, 0.3, len(X))
    prior = learn((X[["week", "x"]], y, X["task"]), time="week", method=LINEAR)
    assert prior.summary().facts["effects_that_drift"] == ["x"]


def test_where_nothing_drifts_time_changes_little_and_nothing_runs_away():
    X, y, task = shops("number")
    X = X.assign(week=np.tile(np.arange(40), 20), task=task)
    timed = MultiTaskRegressor(time="week", method=LINEAR).fit(X, y)
    plain = MultiTaskRegressor(method=LINEAR).fit(X.drop(columns="week"), y)
    noise = plain.summary().facts["noise"]
    gaps = timed.predict(X.assign(week=50)) - plain.predict(X.drop(columns="week"))
    assert np.sqrt(np.mean(gaps**2)) < 0.25 * noise


def test_a_date_along_which_tasks_drift_is_pointed_out(caplog):
    X, y, _, _ = numbers()
    X = X.assign(week=pd.Timestamp("2026-01-05") + pd.to_timedelta(7 * X["week"], "D"))
    with caplog.at_level("INFO", "hbprior"):
        learn((X[["week", "x"]], y, X["task"]), method=LINEAR)
    assert "time='week'" in caplog.text


@pytest.mark.parametrize("is_alone", [False, True])
def test_an_update_says_when_its_forecasts_were_too_sure(is_alone):
    X, y, past, model = numbers()
    new = ~past & (X["task"] == 3 if is_alone else X["week"] == 30)
    model, X = (model[3], X.drop(columns="task")) if is_alone else (model, X)
    copy.copy(model).partial_fit(X[new], y[new])
    with pytest.warns(hbprior.HbpriorWarning, match="lay in their 90% forecast intervals"):
        copy.copy(model).partial_fit(X[new], y[new] + 5 * (-1) ** np.arange(new.sum()))


def test_a_row_with_no_time_is_refused():
    X, _, _, model = numbers()
    with pytest.raises(InputError, match="'week' is missing at row 1"):
        model.predict(X[:3].assign(week=[1, None, 2]))


def test_a_stray_time_does_not_hide_the_drift():
    X, y, past, model = numbers()
    stray = X[past].assign(week=np.r_[1e6, X["week"][past][1:]])
    found, soon = MultiTaskRegressor(time="week", method=LINEAR).fit(stray, y[past]), X[~past][::10]
    assert found.predict(soon) == pytest.approx(model.predict(soon), abs=0.1)


def test_a_task_predicts_alike_whether_or_not_it_is_stacked_with_others():
    X, y, past, model = numbers()
    is_known = past & ((X["task"] == 3) | (X["week"] > 26))  # so that one is far the largest
    many = MultiTaskRegressor(model.prior_).fit(X[is_known], y[is_known])
    fit, later = many.as_fitted(), X[~past & (X["task"] == 3)]
    alone = [it.take(slice(k, k + 1)) for it in fit.stacks for k in range(len(it.tasks))]
    apart = MultiTaskRegressor.restored(replace(fit, stacks=tuple(alone)))
    np.testing.assert_allclose(apart.predict(later), many.predict(later))
    np.testing.assert_allclose(many[3].predict(later.drop(columns="task")), many.predict(later))


def test_one_task_taken_from_many_counts_its_labels_once_in_an_update():
    X, y, past, model = numbers()
    own, X = (X["task"] == 3).to_numpy(), X.drop(columns="task")
    first = np.flatnonzero(own & ~past)[:1]
    updated = model[3].partial_fit(X.iloc[first], y[first], sample_weight=[1e-9])
    later = X[own & ~past]
    np.testing.assert_allclose(updated.predict(later), model[3].predict(later), atol=0.03)


def test_a_time_may_be_elapsed_days_or_an_arrays_column_after_the_tasks():
    X, y, past, model = numbers()
    expected, days = model.predict(X[~past]), X.assign(week=pd.to_timedelta(X["week"], "D"))
    for rows, task, time in ((days, "task", "week"), (X.to_numpy(), 0, 1)):
        other = MultiTaskRegressor(task=task, time=time, method=LINEAR).fit(rows[past], y[past])
        np.testing.assert_allclose(other.predict(rows[~past]), expected, atol=0.02)


def test_a_role_that_the_given_prior_lacks_is_pointed_out():
    X, y, past, model = numbers()
    with pytest.warns(hbprior.HbpriorWarning, match="makes no use of 'groups'"):
        MultiTaskRegressor(model.prior_, time="week", groups=["x"]).fit(X[past], y[past])


def test_later_rows_are_routed():
    X, score, rng = stores(12)
    y, past = rng.random(len(X)) < expit(4 * score + 6 * X["x"]), X["week"] < 30
    prior = hbprior.learn_prior(X[["week", "x"]], y, task=X["task"], time="week", method=LINEAR)
    rows, model = X[["week", "x"]], hbprior.PriorClassifier(prior)
    routed = model.fit(rows[past], y[past]).route(rows[~past], precision=0.7)
    assert pd.notna(routed).mean() > 0.7
