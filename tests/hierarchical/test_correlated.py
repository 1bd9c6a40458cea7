import numpy as np
import pytest
from scipy import stats

import hbprior
from hbprior import InputError, hierarchical
from tests import simulated
from tests.learning.test_shared_error import UNGUARDED, correlated_estimates

SHORT = {"chains": 1, "warmup": 150, "draws": 200, "n_jobs": 1, "folds": 0}
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::hbprior.messages.HbpriorWarning"),
]


def sample(outcome, **options):
    X, y, task = simulated.shops(outcome, n_tasks=10)
    named = "classes" if outcome == "yes/no" else outcome
    X["price"] = stats.zscore(X["price"])  # so that its own units are the hyperpriors'
    return hierarchical.sample(X[["price"]], y, task=task, outcome=named, **SHORT | options)


@pytest.fixture(scope="module")
def numbers():
    return sample("number", draws=1500)


def test_numbers_agree_with_importance_sampling_of_the_exact_marginal(numbers):
    """With normal noise a task's labels are jointly normal, which the sampler does not use."""
    X, y, _ = simulated.shops("number", n_tasks=10)
    x, unit, rng = stats.zscore(X["price"].to_numpy()), y.std(ddof=0), np.random.default_rng(0)
    draws = numbers.idata.posterior.isel(chain=0)
    found = np.c_[
        draws["mu"],
        np.log(draws["sigma"]),
        np.log(draws["noise"]),
        np.arctanh(draws["correlation"][:, 0, 1]),
    ]
    proposal = stats.multivariate_t(found.mean(axis=0), 1.5 * np.cov(found.T), 5)
    points = proposal.rvs(3000, rng)
    mu, sigma, noise, r = (
        points[:, :2],
        np.exp(points[:, 2:4]),
        np.exp(points[:, 4]),
        np.tanh(points[:, 5]),
    )
    scales = unit * np.array([1, 2.5])
    log = stats.norm.logpdf(mu, [0, y.mean()], scales).sum(axis=1) + 2 * np.log(1 - r**2)
    log += (stats.halfnorm.logpdf(sigma, 0, scales) + np.log(sigma)).sum(axis=1)
    log += stats.halfnorm.logpdf(noise, 0, unit) + np.log(noise) - proposal.logpdf(points)
    between = sigma[:, :, None] * sigma[:, None] * np.where(np.eye(2), 1, r[:, None, None])
    for rows in np.split(np.arange(400), 10):
        design = np.c_[x[rows], np.ones(40)]
        covariance = design @ between @ design.T + noise[:, None, None] ** 2 * np.eye(40)
        errors = (y.to_numpy()[rows] - mu @ design.T)[..., None]
        log -= (
            np.linalg.slogdet(covariance)[1]
            + (errors * np.linalg.solve(covariance, errors)).sum((1, 2))
        ) / 2
    exact = np.average(points, axis=0, weights=np.exp(log - log.max()))
    assert np.abs((found.mean(axis=0) - exact) / found.std(axis=0)).max() < 0.2


def test_contrasts_are_in_the_columns_own_units(numbers):
    X, y, task = simulated.shops("number", n_tasks=10)
    slopes = [np.polyfit(X["price"][task == k], y[task == k], 1)[0] for k in range(10)]
    high, low = np.argmax(slopes), np.argmin(slopes)
    gap = numbers.contrasts(high, low).set_index("feature").loc["price"]
    assert gap["low"] < slopes[high] - slopes[low] < gap["high"] + 1 and gap["p_positive"] > 0.95
    new = numbers.contrasts().set_index("feature").loc["price"]
    assert new["estimate"] == pytest.approx(np.mean(slopes), abs=0.4) and new["p_positive"] < 0.05
    assert new["high"] - new["low"] > 3 * np.std(slopes)
    with pytest.raises(InputError, match="sampled tasks"):
        numbers.contrasts("nobody")


def test_a_narrower_hyperprior_moves_the_spread_as_the_reweighting_says(numbers):
    line = numbers.sensitivity().query("setting == 'sigma_scale'").iloc[0]
    assert line["value"] == 0.5 and line["name"].startswith("sigma") and -0.5 < line["moves"] < 0


def test_the_report_of_numbers(tmp_path):
    (posterior := sample("number", warmup=40, draws=40, most_tasks=6)).save(tmp_path)
    assert "Of 6 point estimates" in posterior.verdict
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Do the hyperpriors matter?" in page and "complete pooling" in page


@pytest.mark.parametrize("outcome", ["count", "classes"])
def test_other_outcomes_predict_as_the_point_estimate_does(outcome):
    posterior, (X, y, _) = sample(outcome), simulated.shops(outcome, n_tasks=1, seed=1)
    full, point = (
        simulated.estimator(prior)
        .fit(X[["price"]][:8], y[:8])
        .predict_interval(X[["price"]], level=0.1)
        for prior in (posterior.to_prior(), posterior.point_prior)
    )
    assert np.abs(full - point).mean() < 0.1 * np.abs(point).mean()
    assert posterior.idata.log_likelihood["y"].shape == (1, 200, 400)
    assert len(posterior.contrasts()) == 2 * posterior.to_prior().family.n_scores


def test_nuts_on_a_new_tasks_counts_agrees_with_laplace():
    (X, y, task), hours = simulated.shops("count", n_tasks=6), np.linspace(-0.5, 0.5, 240)
    X = X[["price"]].assign(hours=hours)
    prior = simulated.learn((X, y, task), outcome="count", offset="hours", method="ensemble")
    model = simulated.estimator(prior).fit(X[:30], y[:30])
    weights = hierarchical.sample_weights(model, chains=1, warmup=100).posterior["weights"][0]
    gaps = (weights.mean("draw") - np.r_[model.coef_, model.intercept_]) / weights.std("draw")
    assert np.abs(gaps).max() < 0.25


def test_nuts_on_a_new_study_allows_for_the_error_that_its_estimates_share():
    X, y = correlated_estimates(0.7)
    prior = hbprior.learn_prior(X[["se"]], y, task=X["task"], standard_error="se", method=UNGUARDED)
    model = hbprior.PriorRegressor(prior).fit(X[["se"]][:4], y[:4] + 2)
    weights = hierarchical.sample_weights(model, chains=1, warmup=100).posterior["weights"][0]
    assert abs((weights.mean() - model.intercept_) / weights.std()) < 0.25
