"""Sending a period again."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import hbprior
from hbprior import InputError, MultiTaskClassifier, MultiTaskRegressor
from tests.cli.running import run
from tests.estimators.test_time import LINEAR, stores

pytestmark = pytest.mark.filterwarnings("ignore:.*(contradict|set aside|unusual|base rate)")
X, SCORE, RNG = stores(10, 16)
Y = SCORE + RNG.normal(0, 0.3, len(X))
RESENT = ((X["week"] == 14) & (X["task"] < 5)).to_numpy()


@cache
def prior(kind="number"):
    y = {"number": Y, "classes": Y > 0, "tags": 2 * X["task"] + (Y > 0)}[kind]
    settings = {"labels": "own" if kind == "tags" else "auto", "time": "week", "method": LINEAR}
    return hbprior.learn_prior(X[["week", "x"]], y, task=X["task"], **settings)


def as_tags(y):
    return np.array([{"high"} if value > 0 else {"low"} for value in y])


@pytest.mark.parametrize(
    ("estimator", "kind", "labels"),
    [
        (MultiTaskRegressor, "number", np.array),
        (MultiTaskClassifier, "classes", lambda y: y > 0),
        (hbprior.PriorRegressor, "number", np.array),
        (hbprior.PriorClassifier, "classes", lambda y: y > 0),
        (hbprior.PriorClassifier, "tags", as_tags),
    ],
)
def test_the_result_is_one_fit_on_the_corrected_rows(estimator, kind, labels):
    is_many = "Multi" in estimator.__name__
    used = np.flatnonzero((X["task"] == 0) | is_many)
    rows, y, again = X.iloc[used, int(not is_many) :], Y[used], RESENT[used]
    # The first sending had each of those rows twice, and wrong.
    first = pd.concat([rows, rows[again]]), labels(np.append(np.where(again, -y, y), -y[again]))
    model = estimator(prior(kind)).fit(*first)
    model.partial_fit(rows[again], labels(y[again]), replace=True)
    right = estimator(prior(kind)).fit(rows, labels(y))
    method = "predict" if kind == "number" else "predict_proba"
    assert getattr(model, method)(rows) == pytest.approx(getattr(right, method)(rows), abs=1e-3)


def held(model):
    return sorted(model.as_fitted().labelled.y)


def test_only_a_labelled_row_at_the_very_same_time_replaces_one():
    model = MultiTaskRegressor(prior()).fit(X, Y)
    model.partial_fit(X[:3].assign(week=[0, 1 + 1e-6, 2]), [np.nan, 0.25, 0.5], replace=True)
    assert held(model) == sorted([*np.delete(Y, 2), 0.25, 0.5])


def test_a_model_that_kept_only_rounded_times_never_loses_more_rows_than_it_gets():
    fit = MultiTaskRegressor(prior()).fit(X.assign(week=X["week"].replace(1, 1e-6)), Y).as_fitted()
    model = MultiTaskRegressor.restored(replace(fit, labelled=replace(fit.labelled, times=None)))
    updated = copy.copy(model).partial_fit(X[2:3], [0.5], replace=True)
    assert held(updated) == sorted([*np.delete(Y, 2), 0.5])
    with pytest.raises(InputError, match="more rows than it brings"):
        model.partial_fit(X[:1], [0.5], replace=True)


def test_guesses_stay_beside_their_labels():
    rows, y = X[["week", "x"]], np.where(X["task"] == 0, Y > 0, None)
    model = hbprior.PriorClassifier(prior("classes")).fit(rows, y, guesses=X["x"] > 0)
    fit = model.partial_fit(rows[:2], y[:2], replace=True).as_fitted()
    assert fit.hints.guesses.of_labels(16).tolist() == [*(X["x"][2:16] > 0), -1, -1]


def test_it_needs_a_time():
    model = hbprior.PriorRegressor().fit(X, Y)
    with pytest.raises(InputError, match="this model has no time"):
        model.partial_fit(X[:1], Y[:1], replace=True)


def test_the_command_can_be_run_twice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MultiTaskRegressor(prior()).fit(X, Y).save("model")
    X.assign(label=Y + 1)[RESENT].to_csv("again.csv", index=False)
    for _ in range(2):
        assert "replaces 5 rows" in run("fit again.csv --update model --replace").stderr
        assert held(hbprior.load("model")) == pytest.approx(sorted(Y + RESENT))
    assert "Add --update" in run("fit again.csv --task task -o other --replace", 2).stderr
