"""Draws, totals, differences and ranks, against closed forms."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import hbprior
from experiments import calibration
from hbprior import (
    EmpiricalBayes,
    InputError,
    MultiTaskClassifier,
    MultiTaskRegressor,
    PriorClassifier,
    PriorRegressor,
)
from hbprior.inference import draws

PLAIN = EmpiricalBayes(noise="plain", trees=False, most_clusters=1, guard=0)
Z = stats.norm.ppf(0.95)


@cache
def stores(n_tasks=30):
    """Simulated. A store's level is unrelated to its prices, which differ a lot between stores."""
    rng, task = np.random.default_rng(0), np.arange(n_tasks).repeat(12)
    levels, slopes = rng.normal(0, 1, n_tasks), rng.normal(-1, 0.3, n_tasks)
    price = rng.normal(0, 3, n_tasks)[task] + rng.normal(size=len(task))
    y = 10 + levels[task] + slopes[task] * price + rng.normal(0, 0.5, len(task))
    return pd.DataFrame({"task": task, "price": price}), y, levels + slopes * price.mean()


@cache
def plain():
    return MultiTaskRegressor(method=PLAIN).fit(*stores()[:2])


def test_a_total_has_the_interval_of_a_sum_of_correlated_normals():
    (X, y, _), prior = stores(), plain().prior_
    model, rows = PriorRegressor(prior).fit(X[["price"]][:3], y[:3]), X[["price"]][3:12]
    means = model.draws(rows, n=20_000, of="mean")
    noise = np.ptp(model.predict_interval(rows[:1])) ** 2 / (2 * Z) ** 2 - means[:, 0].var()
    # The expected labels lie on a line, so two of them give every other.
    assert np.linalg.matrix_rank(np.cov(means.T), 1e-9) == 2
    deviation = np.sqrt(means.sum(axis=1).var() + len(rows) * noise)

    total, low, high = model.totals(rows).iloc[0]
    assert total == pytest.approx(model.predict(rows).sum())
    assert [low, high] == pytest.approx(
        [total - Z * deviation, total + Z * deviation], abs=0.2 * deviation
    )


def test_unseen_tasks_share_only_the_doubt_in_the_mean():
    rows = pd.DataFrame({"task": [100, 100, 101], "price": 0.0})
    covariance = np.cov(plain().draws(rows, n=40_000, of="mean").T)
    assert covariance[0, 1] == pytest.approx(covariance[0, 0])
    # The mean of 30 levels, each known a little less than exactly.
    assert 1 / 45 < covariance[0, 2] / covariance[0, 0] < 1 / 15


def test_a_difference_in_a_line_is_the_effect():
    X, effects = stores()[0], plain().task_effects().query("feature == 'price'")
    differences = plain().compare(X, X.assign(price=X["price"] + 1), by="task")
    assert list(differences) == ["task", "difference", "low", "high", "p_greater"]
    assert differences["difference"].to_numpy() == pytest.approx(effects["effect"])
    widths = (effects["high"] - effects["low"]).to_numpy()
    for end in ("low", "high"):
        assert np.abs((differences[end] - effects[end].to_numpy()) / widths).max() < 0.1
    assert plain().compare(X, X)[["difference", "p_greater"]].iloc[0].tolist() == pytest.approx(
        [0, 0.5]
    )


def test_a_ranking_does_not_hold_a_tasks_rows_against_it():
    (X, y, truth), ranking = stores(), plain().ranking().sort_values("task")
    assert abs(np.corrcoef(pd.Series(y).groupby(X["task"]).mean(), truth)[0, 1]) < 0.5
    assert np.corrcoef(ranking["expected"], truth)[0, 1] > 0.75
    assert ranking["rank"].tolist() == stats.rankdata(-ranking["expected"]).tolist()
    assert ranking["rank"].between(ranking["rank_low"], ranking["rank_high"]).all()


def test_draws_come_a_few_at_a_time(monkeypatch):
    X, sizes, scores = stores()[0], [], draws.Draws._scores
    whole = plain().totals(X)
    monkeypatch.setattr(draws, "_VALUES_AT_ONCE", 100 * len(X))

    def watched(*arguments):
        for chunk in scores(*arguments):
            sizes.append(chunk.centre.size)
            yield chunk

    monkeypatch.setattr(draws.Draws, "_scores", watched)
    width = (whole["high"] - whole["low"])[0]
    assert plain().totals(X).to_numpy() == pytest.approx(whole.to_numpy(), abs=0.1 * width)
    assert sizes == [100 * len(X)] * 10


@pytest.mark.parametrize("outcome", calibration.OUTCOMES)
def test_the_draws_of_every_outcome_average_to_its_predictions(outcome):
    rng = np.random.default_rng(0)
    X, truth = calibration.simulate("none", 3 if outcome == "classes" else 1, rng)
    if outcome in ("successes", "estimate"):
        X["part"] = 20 if outcome == "successes" else 0.7
    y = calibration.labels_of(outcome, truth.scores(X), rng)
    model, rows = calibration.fitted(outcome, "none", X[:1920:4], y[:1920:4]), X[1::200]
    labels = model.draws(rows, n=4000)

    if outcome == "duration":  # its prediction is the median
        assert (labels < model.predict(rows)).mean(axis=0) == pytest.approx(0.5, abs=0.04)
        return
    if outcome in ("yes/no", "classes"):
        labels, expected = labels[..., None] == model.classes_, model.predict_proba(rows)
    else:
        expected = model.predict(rows) * (20 if outcome == "successes" else 1)
    errors = (labels.mean(axis=0) - expected) / labels.std(axis=0) * np.sqrt(len(labels))
    assert np.abs(errors).max() < 4


def test_classes_are_counted_and_named():
    (X, y, _), names = stores(), np.array(["low", "high"])
    model = MultiTaskClassifier(method=PLAIN).fit(X, names[1 * (y > 10)])
    totals = model.totals(X.assign(region=X["task"] % 2), by="region")
    assert totals[["region", "class"]].to_numpy().tolist() == [
        [region, name] for region in (0, 1) for name in ("high", "low")
    ]
    assert totals.groupby("region")["total"].sum().tolist() == pytest.approx([180, 180])
    assert set(model.draws(X[:50], n=5).ravel()) == set(names)


def test_sparse_rows_and_a_prior_can_be_asked():
    rng = np.random.default_rng(0)
    X, task = sparse.random_array((200, 8), density=0.5, rng=rng, format="csr"), np.arange(200) % 4
    y = 1 * (X @ np.linspace(-4, 4, 8) + rng.logistic(size=200) > 0)
    prior = hbprior.learn_prior(X, y, task=task, method="ensemble")
    for asked in (prior, PriorClassifier(prior).fit(X[:20], y[:20])):
        means = asked.draws(X[:5], n=4000, of="mean")
        assert means.shape == (4000, 5)
        assert means.mean(axis=0) == pytest.approx(asked.predict_proba(X[:5])[:, 1], abs=0.05)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model, X: model.draws(X, of="score"), "'label' or 'mean'"),
        (lambda model, X: model.draws(X, n=10**8), "or use totals"),
        (lambda model, X: model.totals(X, by="shop"), "shop"),
        (lambda model, X: model.totals(X[:0]), "no rows"),
        (lambda model, X: model.totals(X, level=90), "level"),
        (lambda model, X: model.compare(X, X[:12], by="task"), "every group"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(ask, message):
    with pytest.raises(InputError, match=message):
        ask(plain(), stores()[0])
