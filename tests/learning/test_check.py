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
PLAIN = EmpiricalBayes(noise="plain", trees=False, most_clusters=1, guard=0)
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


@pytest.mark.slow
@seeded(20)
@example("skewed", "tiny", "none", 0)
@given(*map(st.sampled_from, map(list, (LABELS, SIZES, WEIGHTS))), st.integers(0, 99))
def test_a_fit_warns_or_is_right(labels, sizes, weights, seed):
    X, score, rng = table(SIZES[sizes], seed)
    y, *later = (np.asarray(LABELS[labels](X, score, rng)) for _ in range(11))
    with warnings.catch_warnings(record=True, action="always") as said:
        model = MultiTaskRegressor(method=LINEAR).fit(X, y, WEIGHTS[weights](len(y), rng))
        found, (low, high) = model.predict(X), model.predict_interval(X).T
    if weights in ("none", "around one"):
        assert found.sum() == pytest.approx(y.sum(), rel=0.07)
    if any("contradict" not in str(each.message) for each in said):
        assert labels != "plain" or weights in ("survey", "shares")
        return
    pooled = np.polyval(np.polyfit(X["x"], y, 1), X["x"])
    assert found.sum() == pytest.approx(y.sum(), rel=0.1)
    assert np.mean((low <= later) & (later <= high)) >= 0.8
    assert np.mean((found - later) ** 2) <= 1.1 * np.mean((pooled - later) ** 2)


def claims(mean, rng):
    """One row in about twenty has any, at a mean of 0.1."""
    return rng.gamma(2 * rng.poisson(mean / 2))


OUTCOMES = {
    "Poisson": ("count", lambda mean, rng: rng.poisson(mean)),
    "overdispersed": ("count", lambda mean, rng: rng.poisson(rng.gamma(20, mean / 20))),
    "claims": ("amount", claims),
    "gamma": ("amount", lambda mean, rng: rng.gamma(20, mean / 20)),
    "rates": ("successes", lambda mean, rng: rng.binomial(TRIALS, mean / (TRIALS + mean))),
}
TRIALS = 10**7  # so that means from 1 to 1e7 are rates from 1e-7 to a half
DECADES = {"small": (-1, 0), "large": (6, 7), "all": (-1, 7)}


@quiet
@seeded(8)
@example("rates", "all", "even", 0)
@example("Poisson", "all", "tiny", 0)
@given(*map(st.sampled_from, map(list, (OUTCOMES, DECADES, SIZES))), st.integers(0, 99))
def test_totals_are_right_among_the_small_tasks_and_the_large(labels, decades, sizes, seed):
    (outcome, draw), (X, _, rng) = OUTCOMES[labels], table(SIZES[sizes], seed)
    level = np.logspace(*DECADES[decades], len(SIZES[sizes]))[X["task"]]
    y, roles = draw(level * np.exp(0.3 * X["x"].to_numpy()), rng), {"outcome": outcome}
    if outcome == "successes":
        X, roles["trials"] = X.assign(trials=TRIALS), "trials"
    predicted = MultiTaskRegressor(method=LINEAR, **roles).fit(X, y).predict(X) * X.get("trials", 1)
    assert predicted.sum() == pytest.approx(y.sum(), rel=0.05)
    if decades == "all":
        assert predicted[level < 100].sum() == pytest.approx(y[level < 100].sum(), rel=0.05)


@quiet
def test_rare_amounts_add_up_where_short_exposures_have_more_than_their_share():
    X, score, rng = table([200] * 30)
    X["log_years"] = rng.normal(-0.7, 1, len(X))
    y = rng.poisson(0.02 * np.exp(score + X["log_years"] / 2)) * rng.lognormal(9, 1, len(X))
    model = MultiTaskRegressor(outcome="amount", offset="log_years", method=LINEAR).fit(X, y)
    assert np.mean(y == 0) > 0.97
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


@quiet
def test_a_few_dozen_amounts_among_zeros_add_up():
    X, score, rng = table([100] * 50)
    X["z"], y = rng.lognormal(size=len(X)), claims(0.01 * np.exp(score), rng)
    model = MultiTaskRegressor(outcome="amount", method=LINEAR).fit(X, y)
    for rows in (X, X.assign(task=-1)):
        assert model.predict(rows).sum() == pytest.approx(y.sum(), rel=0.15)


def test_the_rare_amounts_on_file_add_up(data):
    X, y = misread(data, "misread/rare-amounts")
    model = MultiTaskRegressor(outcome="amount", offset="log_years").fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


@pytest.mark.parametrize("seed", [1, 4, 12, 13])
@pytest.mark.parametrize("method", ["auto", PLAIN], ids=["default", "plain"])
def test_bad_luck_on_a_small_table_draws_no_warning(data, method, seed):
    rows = pd.read_csv(data / "summaries/cbpp.csv")
    herds = rows[["size"]], rows["incidence"], rows["herd"]
    learn(herds, outcome="successes", trials="size", method=method, random_state=seed)


@pytest.mark.parametrize("groups", [[], ["site"]])
@pytest.mark.parametrize("rows_a_task", [1, 8])
def test_an_estimate_with_next_to_no_error_is_met(rows_a_task, groups):
    X, score, rng = table([rows_a_task] * 60)
    X["se"], y = np.r_[1e-9, np.full(len(X) - 1, 0.3)], rng.normal(score, 0.3)
    X = X.assign(site=np.arange(len(X)) % 7) if groups else X
    model = MultiTaskRegressor(standard_error="se", groups=groups, method=PLAIN).fit(X, y)
    assert model.predict(X)[0] == pytest.approx(y[0], abs=1e-5)
    assert np.std(model.predict(X) - score) < 0.3


@quiet
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("outcome", ["number", "count", "amount"])
def test_weights_in_the_billions_are_followed(outcome):
    X, score, rng = table([8] * 30)
    y, weight = rng.poisson(np.exp(score)), 10 ** rng.uniform(4, 10, len(X))
    predicted = MultiTaskRegressor(outcome=outcome, method=LINEAR).fit(X, y, weight).predict(X)
    assert weight @ np.abs(predicted - y) < weight @ np.abs(y.mean() - y) / 2


def test_billions_of_trials_pass_the_check():
    X, score, rng = table([10] * 30)
    y = rng.binomial(5 * 10**9, expit(score - 8))
    model = MultiTaskRegressor(outcome="successes", trials="trials", method=LINEAR)
    facts = model.fit(X.assign(trials=5 * 10**9), y).summary().facts
    assert facts["held_out_share_in_90%_interval"] == pytest.approx(0.9, abs=0.05)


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
