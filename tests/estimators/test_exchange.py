"""Priors going out to other tools, and coming in from other tools' fits."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

import hbprior
from hbprior import EmpiricalBayes, InputError, learn_prior_from_fits
from tests import simulated
from tests.cli.running import run

LINEAR = EmpiricalBayes(trees=False)
PLAIN = EmpiricalBayes(noise="plain", trees=False, most_clusters=1, guard=0)
NAMES = ["(intercept)", "year", "dose"]


def clinics(n_rows=80):
    """Simulated, with columns far from centred."""
    rng, task = np.random.default_rng(0), np.arange(15).repeat(n_rows)
    centred = rng.normal(size=(len(task), 2))
    weights = rng.normal([-1, 0.8, -0.5], [0.7, 0.4, 0.4], (15, 3))[task]
    score = weights[:, 0] + (weights[:, 1:] * centred).sum(axis=1)
    X = pd.DataFrame(centred * [5, 0.1] + [2000, 3], columns=NAMES[1:])
    return X, rng.random(len(task)) < special.expit(score), score + rng.normal(size=len(X)), task


X, IS_ILL, NUMBER, TASK = clinics()
ROWS = np.c_[np.ones(len(X)), X]


@pytest.fixture(scope="module")
def prior():
    return hbprior.learn_prior(X, IS_ILL, task=TASK, method=LINEAR)


@pytest.mark.parametrize("n_labels", [0, 12])
def test_draws_from_numpyro_reproduce_the_probabilities(prior, n_labels):
    model = hbprior.PriorClassifier(prior).fit(X[:12], IS_ILL[:12]) if n_labels else prior
    distribution = model.distribution()
    draws = np.asarray(distribution.to_numpyro().sample(jax.random.key(0), (40_000,)))
    assert distribution.names == NAMES
    drawn = special.expit(draws @ ROWS[:50].T).mean(axis=0)
    assert drawn == pytest.approx(model.predict_proba(X[:50])[:, 1], abs=0.005)


def test_many_classes_have_weights_for_each():
    rows, y, task = simulated.shops("classes", n_tasks=8)
    rows = rows[["price", "size"]] + 10
    prior = hbprior.learn_prior(rows, y, task=task, method=LINEAR)
    for model in (prior, hbprior.PriorClassifier(prior).fit(rows[:20], y[:20])):
        distribution = model.distribution()
        draws = np.asarray(distribution.to_numpyro().sample(jax.random.key(0), (40_000,)))
        scores = draws.reshape(-1, 3, 3) @ np.c_[np.ones(5), rows[:5]].T
        drawn = special.softmax(scores, axis=1).mean(axis=0).T
        assert drawn == pytest.approx(model.predict_proba(rows[:5]), abs=0.01)
    assert distribution.names[2:4] == ["size → cake", "(intercept) → tea"]


def test_a_prior_with_trees_names_the_setting_and_inspect_says_so(prior, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    curved = simulated.learn(simulated.shops("number", curved=True))
    with pytest.raises(InputError, match=r"not linear.*trees=False"):
        curved.distribution()
    curved.save("curved"), prior.save("linear")
    without, linear = (
        json.loads(run(f"inspect {it} --json").stdout) for it in ("curved", "linear")
    )
    assert without["distribution"] is None and "--no-trees" in without["why_no_distribution"]
    assert linear["distribution"] == prior.distribution().to_dict()


def test_a_stated_intercept_keeps_its_covariances():
    fit = sm.Logit(IS_ILL, ROWS).fit(disp=False)
    order, covariance = [1, 0, 2], fit.cov_params()
    names = [NAMES[k] for k in order]
    stated = hbprior.GaussianPrior(
        fit.params[order], covariance[np.ix_(order, order)], feature_names=names
    )
    assert stated.predict_proba(X)[:, 1] == pytest.approx(fit.predict())
    assert stated.distribution().covariances[0] == pytest.approx(covariance)
    with pytest.raises(InputError, match="stated twice"):
        hbprior.GaussianPrior(0, 1, feature_names=names, intercept_mean=1)


def site_fits(model, y, lacking=()):
    """The sites in `lacking` fit without the year."""
    frame, coefficients, covariances = pd.DataFrame(ROWS, columns=NAMES), {}, []
    for site in range(15):
        rows = frame[site == TASK].drop(columns=["year"] * (site in lacking))
        fit = model(y[site == TASK], rows).fit()
        coefficients[f"site {site}"] = fit.params
        covariances.append(fit.cov_params())
    return pd.DataFrame(coefficients).T[NAMES], covariances


def test_the_plain_model_is_a_meta_analysis_by_reml():
    rng = np.random.default_rng(0)
    errors = stats.wishart(6, 0.02 * np.eye(2)).rvs(25, rng)
    between = np.array([[0.5, 0.2], [0.2, 0.3]])
    fits = np.array([rng.multivariate_normal([1, -2], between + error) for error in errors])

    def restricted(entries):
        root = np.array([[entries[0], 0], entries[1:]])
        precisions = np.linalg.inv(root @ root.T + errors)
        doubt = np.linalg.inv(precisions.sum(axis=0))
        mean = doubt @ np.einsum("tij,tj->i", precisions, fits)
        squares = np.einsum("ti,tij,tj->", fits - mean, precisions, fits - mean)
        cost = squares - np.linalg.slogdet(precisions)[1].sum() - np.linalg.slogdet(doubt)[1]
        return cost, mean, root @ root.T + doubt

    best = optimize.minimize(lambda entries: restricted(entries)[0], [1, 0, 1]).x
    _, mean, covariance = restricted(best)
    table = pd.DataFrame(fits, columns=NAMES[:2])
    ours = learn_prior_from_fits(table, errors, method=PLAIN).distribution()
    assert ours.means[0] == pytest.approx(mean, abs=1e-3)
    assert ours.covariances[0] == pytest.approx(covariance, abs=2e-3)


def test_fits_teach_what_their_rows_would_even_if_some_lack_a_column(tmp_path):
    from_rows = hbprior.learn_prior(X, NUMBER, task=TASK, outcome="number", method=PLAIN)
    noise = from_rows.summary().facts["noise"]
    for lacking, close in (((), 0.03), ((0, 1, 2), 0.25)):
        fits = site_fits(sm.OLS, NUMBER, lacking)
        learn_prior_from_fits(*fits, noise=noise, method=PLAIN).save(tmp_path / "prior")
        ours, theirs = (
            hbprior.PriorRegressor(prior).fit(X[:5], NUMBER[:5]).predict_interval(X[:20])
            for prior in (hbprior.load(tmp_path / "prior"), from_rows)
        )
        assert np.abs(ours - theirs).mean() < close


def test_logistic_fits_keep_their_classes_in_the_order_given(prior):
    def logistic(y, rows):
        return sm.GLM(y, rows, sm.families.Binomial())

    labels = np.where(IS_ILL, "ill", "well")
    ours = learn_prior_from_fits(*site_fits(logistic, IS_ILL), classes=["well", "ill"])
    model = hbprior.PriorClassifier(ours).fit(X[:10], labels[:10])
    theirs = hbprior.PriorClassifier(prior).fit(X[:10], IS_ILL[:10]).predict_proba(X)[:, 1]
    ill = model.predict_proba(X)[:, list(model.classes_).index("ill")]
    assert np.abs(ill - theirs).mean() < 0.02


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"covariances": [np.eye(2), [[1, 2], [2, 1]]]},
            "site 'Oslo' is not positive semidefinite",
        ),
        ({"covariances": [np.eye(2), np.eye(3)]}, r"site 'Oslo' has shape \(3, 3\)"),
        ({"covariances": [np.eye(2), np.eye(2) * np.nan]}, "Site 'Oslo'.*not finite"),
        ({"covariances": [np.eye(2)]}, "one matrix for each site"),
        ({"coefficients": pd.DataFrame({"const": [1, 2]})}, "rename"),
        ({"outcome": "number"}, "noise="),
        ({"outcome": "duration"}, "one of"),
        ({"classes": [1, 2, 3]}, "two different labels"),
    ],
)
def test_bad_fits_are_refused(change, message):
    table = pd.DataFrame([[1, 2], [2, 1]], ["Rome", "Oslo"], NAMES[:2])
    with pytest.raises(InputError, match=message):
        learn_prior_from_fits(**{"coefficients": table, "covariances": [np.eye(2)] * 2} | change)
