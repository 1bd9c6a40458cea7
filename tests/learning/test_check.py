"""A fit is right about totals, trends and intervals, or says that it may not be."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import expit

from hbprior import (
    EmpiricalBayes,
    HbpriorWarning,
    MultiTaskClassifier,
    MultiTaskRegressor,
    PriorRegressor,
)
from tests.properties import seeded
from tests.simulated import learn, shop_prior, shops

LINEAR = EmpiricalBayes(trees=False, most_clusters=1)
quiet = pytest.mark.filterwarnings("ignore::hbprior.messages.HbpriorWarning")


def table(sizes, seed=0):
    """Rows, a score for each, and the generator for their labels."""
    rng, task = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    X = pd.DataFrame({"task": task, "x": rng.normal(size=len(task))})
    return X, rng.normal(0, 0.5, len(sizes))[task] + 0.5 * X["x"].to_numpy(), rng


def misread(data, name):
    rows = pd.read_csv(data / f"{name}.csv")
    return rows.drop(columns="label"), rows["label"]


LABELS = {
    "plain": lambda X, score, rng: 5 + score + rng.normal(size=len(X)),
    "skewed": lambda X, score, rng: np.exp(score + rng.normal(size=len(X))),
    "mostly zero": lambda X, score, rng: rng.gamma(2, np.exp(score)) * (rng.random(len(X)) < 0.3),
    "trending": lambda X, score, rng: 5 + score + np.exp(X["x"] / 2) + rng.normal(size=len(X)) / 3,
}
SIZES = {"even": [30] * 30, "tiny": [2, 3] * 200, "one huge": [1500] + [10] * 20}
WEIGHTS = {
    "none": lambda n, rng: None,
    "around one": lambda n, rng: rng.uniform(0.5, 1.5, n),
    "survey": lambda n, rng: rng.integers(200, 3000, n),
    "shares": lambda n, rng: np.full(n, 1 / n),
}


@seeded(20)
@example("skewed", "tiny", "none", 0)
@given(*map(st.sampled_from, map(list, (LABELS, SIZES, WEIGHTS))), st.integers(0, 99))
def test_a_fit_warns_or_is_right(labels, sizes, weights, seed):
    X, score, rng = table(SIZES[sizes], seed)
    y, *later = (np.asarray(LABELS[labels](X, score, rng)) for _ in range(11))
    with warnings.catch_warnings(record=True, action="always") as said:
        model = MultiTaskRegressor(method=LINEAR).fit(X, y, WEIGHTS[weights](len(y), rng))
        found, (low, high) = model.predict(X), model.predict_interval(X).T
    if any("contradict" not in str(each.message) for each in said):
        assert labels != "plain" or weights in ("survey", "shares")
        return
    pooled = np.polyval(np.polyfit(X["x"], y, 1), X["x"])
    assert found.sum() == pytest.approx(y.sum(), rel=0.1)
    assert np.mean((low <= later) & (later <= high)) >= 0.8
    assert np.mean((found - later) ** 2) <= 1.1 * np.mean((pooled - later) ** 2)


@quiet
@pytest.mark.parametrize("labels", ["skewed", "mostly zero"])
def test_skewed_labels_add_up_and_one_slip_among_them_does_no_harm(labels):
    X, score, rng = table(SIZES["even"])
    y = LABELS[labels](X, score, rng)
    for given_labels in (y, np.r_[1e6, y[1:]]):
        found = MultiTaskRegressor(method=LINEAR).fit(X, given_labels).predict(X)
        assert found.sum() == pytest.approx(y.sum(), rel=0.05)


@quiet
def test_a_task_thirty_times_larger_follows_its_own_labels():
    X, score, rng = table([30] * 20)
    y, own = LABELS["skewed"](X, score, rng), X["task"] == 0
    y[own] *= 30
    prior = learn((X[["x"]][~own], y[~own], X["task"][~own]), method=LINEAR)
    alone = PriorRegressor(prior).fit(X[["x"]][own], y[own]).predict(X[["x"]][own])
    together = MultiTaskRegressor(method=LINEAR).fit(X, y).predict(X[own])
    for found in (alone, together):
        assert np.median(y[own]) < found.mean() < 1.1 * y[own].mean()


@pytest.mark.parametrize(("level", "spread"), [(-3, 3), (-4, 0.3)])
def test_probabilities_add_up_where_many_tasks_have_one_class(level, spread):
    X, score, rng = table([8] * 600)
    y = rng.random(len(X)) < expit(level + score + rng.normal(0, spread, 600)[X["task"]])
    model = MultiTaskClassifier(method=LINEAR).fit(X, y)
    assert model.predict_proba(X)[:, 1].sum() == pytest.approx(y.sum(), rel=0.03)
    assert model.predict_proba(X.assign(task=-1))[:, 1].sum() == pytest.approx(y.sum(), rel=0.12)


def test_a_trend_goes_on_past_the_trees_and_its_interval_widens():
    X, score, rng = table([50] * 20)
    X["x"] = rng.integers(5, size=len(X))
    y = X["x"] + 0.5 * (X["x"] > 0) + (score + rng.normal(size=len(X))) / 5
    model, later = MultiTaskRegressor().fit(X, y), pd.DataFrame({"task": 0, "x": range(4, 9)})
    assert "likelier" in model.summary().facts["curved_effects"]
    assert np.diff(model.predict(later)) == pytest.approx(1.1, abs=0.15)
    widths = np.diff(model.predict_interval(later))[:, 0]
    assert (np.diff(widths) > 0).all() and widths[-1] > 3 * widths[0]
    parts = model.explain(later).groupby("row")["contribution"].sum()
    assert parts.to_numpy() == pytest.approx(model.predict(later))


def test_the_summary_gives_what_the_check_found():
    facts = shop_prior("number").summary().facts
    assert facts["held_out_loss_over_a_pooled_model's"] < 0.5
    assert facts["held_out_total_over_the_real_one"] == pytest.approx(1, abs=0.01)
    assert facts["held_out_share_in_90%_interval"] == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("longest", [1, 30])
def test_an_exposure_without_its_log_is_named(longest):
    X, _, rng = table([30] * 20)
    X["days"] = rng.uniform(0.02, 1, len(X)) * longest
    y = rng.poisson(20 * X["days"] / longest * np.exp(X["x"] / 2))
    with pytest.warns(HbpriorWarning, match="offset 'days'.* give its log"):
        learn((X[["x", "days"]], y, X["task"]), outcome="count", offset="days", method=LINEAR)


@quiet
@pytest.mark.parametrize("outcome", ["number", "yes/no"])
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda y, task: (y[task * 40].to_numpy(), task, None), "never varies within a task"),
        (lambda y, task: (y, np.arange(len(y)), None), "one row"),
        (lambda y, task: (y, task, np.full(len(y), 1 / len(y))), "divide them by their mean"),
        (lambda y, task: (y, task, np.arange(len(y)) + 500), "divide them by their mean"),
        (lambda y, task: (y, task, np.full(len(y), 5e9)), "divide them by their mean"),
    ],
)
def test_what_cannot_be_learned_is_named_and_stays_finite(outcome, change, said):
    X, y, task = shops(outcome)
    y, task, weight = change(y, task)
    with pytest.warns(HbpriorWarning, match=said):
        prior = learn((X, y, task), sample_weight=weight, labels="shared")
    assert np.isfinite(prior.predict_interval(X)).all()


@quiet
@pytest.mark.parametrize(("outcome", "label"), [("number", 0), ("number", 2.5), ("count", 3)])
def test_a_constant_label_is_predicted(outcome, label):
    X, _, task = shops("number")
    with pytest.warns(HbpriorWarning, match="Every label is the same"):
        prior = learn((X, np.full(len(X), label), task), outcome=outcome)
    assert prior.predict(X) == pytest.approx(label, abs=0.3)


def test_tabulated_rows_are_not_taken_for_survey_weights():
    rng, cells = np.random.default_rng(0), np.indices((30, 2, 2)).reshape(3, -1)
    chance = expit(rng.normal(-1, 0.5, 30)[cells[0]] + cells[1])
    counts = rng.poisson(500 * np.where(cells[2], chance, 1 - chance))
    prior = learn((cells[1, :, None], cells[2], cells[0]), sample_weight=counts, method=LINEAR)
    assert prior.effects()["mean"][0] == pytest.approx(1, abs=0.1)


@quiet
@pytest.mark.parametrize(
    "name", ["misread/mostly-zero", "misread/one-large-task", "tables/claims", "tables/hunting"]
)
def test_real_amounts_add_up(data, name):
    X, y = misread(data, name)
    assert MultiTaskRegressor().fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=0.07)


@pytest.mark.parametrize("name", ["misread/tiny-tasks", "tables/unions"])
def test_real_probabilities_add_up(data, name):
    X, y = misread(data, name)
    model = MultiTaskClassifier().fit(X, y)
    for rows in (X, X.assign(task=-1)):
        assert model.predict_proba(rows)[:, 1].sum() == pytest.approx(y.sum(), rel=0.07)
