"""Rare rates and small means are accurate in relative terms, against dense quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from hbprior import EmpiricalBayes, MultiTaskClassifier, MultiTaskRegressor
from hbprior.families.family import Scores
from hbprior.families.yes_no import YES_NO

LINEAR = EmpiricalBayes(trees=False, most_clusters=1)
Z = np.linspace(-14, 14, 8001)
MASS = stats.norm.pdf(Z) * (Z[1] - Z[0])


@pytest.mark.parametrize("variance", [0, 0.01, 1, 4, 16])
def test_the_logistic_normal_mean_and_its_sites(variance):
    centre = np.linspace(-30, 30, 241)
    at, variances = centre[:, None] + np.sqrt(variance) * Z, np.full(len(centre), variance)
    no, yes = special.expit(-at), special.expit(at)
    expected = YES_NO.expected(Scores(centre[:, None], variances[:, None]))
    assert expected == pytest.approx(np.c_[no @ MASS, yes @ MASS], rel=1e-3, abs=0)
    for y, exact in enumerate([(np.logaddexp(0, at), yes), (np.logaddexp(0, -at), -no)]):
        ours = YES_NO.averaged(centre, variances, np.full(len(centre), y))
        assert np.array(ours) == pytest.approx(np.array([*exact, yes * no]) @ MASS, rel=2e-3, abs=0)


TASK = np.arange(40).repeat(10)
MEANS, LOG_ODDS = np.geomspace(0.1, 1e7, 40), special.logit(np.geomspace(1e-7, 0.5, 40))


def by_quadrature(prior, x, log_likelihood, mean_at):
    """One task's posterior mean of `mean_at` each row, on a grid that closes in on it."""
    mixture, rows, logs, means = prior.distribution(), np.c_[np.ones(len(x)), x], [], []
    square = np.stack(np.meshgrid(*[np.linspace(-9, 9, 61)] * 2), -1).reshape(-1, 2)
    for share, mean, covariance in zip(
        mixture.weights, mixture.means, mixture.covariances, strict=True
    ):
        centre, root = mean, np.linalg.cholesky(covariance)
        for _ in range(12):
            weights, cell = centre + square @ root.T, np.linalg.slogdet(root)[1]
            log_joint = stats.multivariate_normal(mean, covariance).logpdf(weights)
            log_joint += log_likelihood(weights @ rows.T).sum(axis=1)
            mass = special.softmax(log_joint)
            spread = np.cov(weights.T, aweights=mass, ddof=0) + root @ root.T / 20
            centre, root = mass @ weights, np.linalg.cholesky(spread)
        logs.append(np.log(share) + cell + log_joint)
        means.append(mean_at(weights @ rows.T))
    return special.softmax(np.concatenate(logs)) @ np.vstack(means)


@pytest.mark.parametrize("outcome", ["count", "amount", "successes"])
def test_tasks_that_lie_decades_apart(outcome):
    rng = np.random.default_rng(0)
    X, trials = pd.DataFrame({"task": TASK, "x": rng.normal(size=400)}), 2_000_000
    mean = MEANS[TASK] * np.exp(0.3 * X["x"].to_numpy())
    if outcome == "successes":
        y = rng.binomial(trials, special.expit(LOG_ODDS[TASK] + 0.3 * X["x"]))
        X, roles, mean_at = X.assign(trials=trials), {"trials": "trials"}, special.expit
    else:
        y = rng.poisson(mean) if outcome == "count" else rng.gamma(4, mean / 4)
        roles, mean_at = {}, np.exp
    model = MultiTaskRegressor(outcome=outcome, method=LINEAR, **roles).fit(X, y)
    family, predicted = model.prior_.family, model.predict(X)
    labels = np.c_[y, X["trials"]] if roles else y.astype(float)
    for task in (0, 1, 2, 3, 10, 20, 39):
        rows = task == TASK
        exact = by_quadrature(
            model.prior_, X["x"][rows], lambda at, y=labels[rows]: -family.loss(at, y), mean_at
        )
        assert predicted[rows] == pytest.approx(exact, rel=0.05, abs=0)
    if outcome == "count":
        assert not y[TASK < 3].reshape(3, 10).any(axis=1).all(), "no task is all zeros"


def test_a_rare_class_in_tabulated_rows():
    rng, rates = np.random.default_rng(0), np.geomspace(1e-6, 1e-2, 30)
    events = rng.poisson(1e8 * rates)
    X, y = pd.DataFrame({"task": np.arange(30).repeat(2)}), np.tile([0, 1], 30)
    model = MultiTaskClassifier(method=LINEAR).fit(X, y, np.c_[1e8 - events, events].ravel())
    predicted, (low, high) = model.predict_proba(X[::2])[:, 1], model.predict_interval(X[::2]).T
    assert predicted == pytest.approx(events / 1e8, rel=0.02)
    assert ((low < predicted) & (predicted < high)).all()


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_amounts_in_any_unit(scale):
    X, y = pd.DataFrame({"task": TASK}), np.random.default_rng(0).gamma(1, 1 + TASK)
    plain, scaled = (
        MultiTaskRegressor(outcome="amount", method=LINEAR).fit(X, unit * y).predict(X)
        for unit in (1, scale)
    )
    assert scaled / scale == pytest.approx(plain, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "roles"),
    [
        ("rare-rates", {"trials": "trials", "outcome": "successes"}),
        ("small-among-huge", {"outcome": "count"}),
    ],
)
def test_the_smallest_task_follows_its_labels(data, name, roles):
    X = pd.read_csv(data / f"misread/{name}.csv")
    y, is_first = X.pop("label"), X["task"] == 0
    predicted = MultiTaskRegressor(**roles).fit(X, y).predict(X[is_first])
    assert predicted.mean() == pytest.approx((y / X.get("trials", 1))[is_first].mean(), rel=0.25)
