"""Further groups, nested or crossed."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.optimize

import hbprior
from hbprior import EmpiricalBayes, MultiTaskRegressor, PriorRegressor
from tests.simulated import learn

PLAIN = EmpiricalBayes(noise="plain", trees=False, most_clusters=1, guard=0)


@cache
def pupils(n_pupils=120, n_items=30):
    """Pupils lie within schools, and are crossed with items."""
    rng, task = np.random.default_rng(0), np.arange(n_pupils).repeat(5)
    X = pd.DataFrame(
        {"task": task, "school": task // 8, "item": rng.integers(n_items, size=len(task))}
    )
    effects = {name: rng.normal(0, 1, X[name].max() + 1) for name in X}
    y = sum(effects[name][X[name]] for name in X) + rng.normal(0, 0.7, len(X))
    return X, y, effects, MultiTaskRegressor(groups=["school", "item"], method=PLAIN).fit(X, y)


def test_variances_and_predictions_are_remls():
    X, y, _, model = pupils()
    kernels = [np.equal.outer(*[X[name].to_numpy()] * 2) for name in X] + [np.eye(len(y))]

    def restricted(logs):
        factor = scipy.linalg.cho_factor(np.tensordot(np.exp(logs), kernels, 1))
        ones, labels = scipy.linalg.cho_solve(factor, np.c_[np.ones(len(y)), y]).T
        squares = y @ labels - labels.sum() ** 2 / ones.sum()
        return 2 * np.log(np.diag(factor[0])).sum() + np.log(ones.sum()) + squares

    variances = np.exp(scipy.optimize.minimize(restricted, np.zeros(4), tol=1e-2).x)
    ours = model.summary().tables["variance"].set_index("source")["variance"]
    assert ours[["tasks", "school", "item", "noise"]].to_numpy() == pytest.approx(
        variances, rel=0.03
    )
    inverse = np.linalg.inv(np.tensordot(variances, kernels, 1))
    mean = inverse.sum(axis=0) @ y / inverse.sum()
    assert model.predict(X) == pytest.approx(y - variances[-1] * inverse @ (y - mean), abs=0.03)


def test_each_level_has_an_effect_and_an_interval():
    *_, effects, model = pupils()
    table = model.summary().tables["effects_of_item"]
    truth = (effects["item"] - effects["item"].mean())[table["level"].astype(int)]
    assert np.mean((table["low"] < truth) & (truth < table["high"])) > 0.8
    assert np.corrcoef(table["effect"], truth)[0, 1] > 0.95


def test_a_new_task_borrows_from_its_group():
    *_, effects, model = pupils()
    new = pd.DataFrame({"task": -1, "school": [*range(15), 99], "item": 0})
    for found in (model.predict(new), model.prior_.predict(new.drop(columns="task"))):
        assert np.corrcoef(found[:-1], effects["school"])[0, 1] > 0.8
    *known, unknown = np.diff(model.predict_interval(new))
    assert unknown > 1.1 * max(known)


def test_an_update_moves_levels_adds_new_ones_and_equals_one_fit(tmp_path):
    X, y, _, learned = pupils()
    X = X.assign(task=X["task"] + 500, item=X["item"] + 10)
    whole, half = MultiTaskRegressor(learned.prior_).fit(X, y), X["item"] < 35
    MultiTaskRegressor(learned.prior_).fit(X[half], y[half]).save(tmp_path / "model")
    updated = hbprior.load(tmp_path / "model").partial_fit(X[~half], y[~half])
    assert updated.predict_interval(X) == pytest.approx(whole.predict_interval(X), abs=1e-6)
    assert len(updated.summary().tables["effects_of_item"]) == 40


def test_one_task_learns_of_a_new_level():
    prior = pupils()[3].prior_
    rows = pd.DataFrame({"school": 0, "item": ["easy"] * 3 + ["hard"] * 3})
    model = (
        PriorRegressor(prior).fit(rows[:3], [2, 2.1, 1.9]).partial_fit(rows[3:], [-2, -2.1, -1.9])
    )
    assert model.predict(rows[2:4]) @ [1, -1] == pytest.approx(3.5, abs=0.3)
    assert model.prior_.predict(rows[2:4]) @ [1, -1] == 0


def test_past_the_dense_size_the_variances_stay_close(monkeypatch):
    X, y, _, model = pupils()
    monkeypatch.setattr("hbprior.inference.shared._MOST_DENSE", 0)
    rough = learn((X[["school", "item"]], y, X["task"]), groups=["school", "item"], method=PLAIN)
    exact, found = (it.summary().tables["variance"]["variance"] for it in (model, rough))
    assert found.to_numpy() == pytest.approx(exact, rel=0.12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_gain_from_groups(n_classes):
    X, y, *_ = pupils()
    y, known = pd.qcut(y, n_classes, labels=False), np.arange(len(y)) % 5 > 0
    scores = [
        hbprior.MultiTaskClassifier(groups=groups, method=EmpiricalBayes(trees=False))
        .fit(X[["task", *groups]][known], y[known])
        .predict_log_proba(X[["task", *groups]][~known])[np.arange(120), y[~known]]
        .mean()
        for groups in (["item"], [])
    ]
    assert scores[0] > scores[1] + 0.05


def test_tasks_that_interact_with_a_group_get_an_effect_at_each_level(tmp_path):
    rng, (task, trial, plot) = np.random.default_rng(0), np.indices((30, 12, 3)).reshape(3, -1)
    X, cells = pd.DataFrame({"task": task, "trial": trial}), rng.normal(size=(30, 12))
    y = rng.normal(size=12)[trial] + cells[task, trial] + rng.normal(0, 0.3, len(X))
    model = MultiTaskRegressor(groups=["trial"]).fit(X[plot > 0], y[plot > 0])
    model.save(tmp_path / "model")
    assert model.summary().facts["spread_of_tasks_by_trial"] == pytest.approx(1, abs=0.15)
    assert np.std(hbprior.load(tmp_path / "model").predict(X[plot == 0]) - y[plot == 0]) < 0.42
    assert model[1].predict(X[["trial"]][36:72]) == pytest.approx(model.predict(X[36:72]))
    assert not len(model.prior_.layout["tasks by trial"].owner)


def test_an_absent_column_of_groups_is_a_column_of_missing_ones():
    X, y, _, model = pupils()
    rows, one = X.drop(columns="task")[:5], PriorRegressor(model.prior_)
    expected = one.fit(rows.assign(item=None), y[:5]).predict(rows.assign(item=None))
    with pytest.warns(hbprior.HbpriorWarning, match="Missing columns"):
        found = one.fit(rows[["school"]], y[:5]).predict(rows[["school"]])
    np.testing.assert_allclose(found, expected)
