"""Several estimates from one study, whose errors are correlated. All are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hbprior
from hbprior import EmpiricalBayes, MultiTaskRegressor

UNGUARDED = EmpiricalBayes(guard=0)


def correlated_estimates(correlation, n_studies=80):
    rng, task = np.random.default_rng(0), np.arange(n_studies).repeat(4)
    errors = rng.uniform(0.3, 0.7, n_studies)[task] * rng.uniform(0.8, 1.2, len(task))
    shared, own = rng.normal(size=n_studies)[task], rng.normal(size=len(task))
    y = rng.normal(1, 0.25, n_studies)[task]
    y += errors * (correlation**0.5 * shared + (1 - correlation) ** 0.5 * own)
    return pd.DataFrame({"task": task, "se": errors}), y


def test_error_that_a_studys_estimates_share_is_not_taken_for_spread(tmp_path):
    X, y = correlated_estimates(0.7)
    MultiTaskRegressor(standard_error="se", method=UNGUARDED).fit(X, y).save(tmp_path / "model")
    model = hbprior.load(tmp_path / "model")
    correlation = model.summary().facts["correlation_of_errors_within_a_task"]
    assert correlation == pytest.approx(0.7, abs=0.1)
    assert model.prior_.effects()["spread"][0] == pytest.approx(0.25, abs=0.08)

    # One study by generalised least squares, under the prior's own normal.
    errors, (low, high) = X["se"][:4].to_numpy(), model.prior_.predict_interval(X[["se"]][:1])[0]
    noise = model.prior_.family.noise**2
    mean, variance = (low + high) / 2, ((high - low) / 2 / stats.norm.ppf(0.95)) ** 2 - noise
    covariance = np.outer(errors, errors) * np.where(np.eye(4), 1, correlation) + noise * np.eye(4)
    expected = mean + variance * np.linalg.solve(covariance + variance, y[:4] - mean).sum()
    assert model.predict(X[:4]) == pytest.approx(expected)


def test_independent_estimates_are_left_so():
    model = MultiTaskRegressor(standard_error="se").fit(*correlated_estimates(0))
    assert "correlation_of_errors_within_a_task" not in model.summary().facts


def test_the_check_allows_for_the_error_that_held_out_rows_share():
    facts = MultiTaskRegressor(standard_error="se").fit(*correlated_estimates(0.9)).summary().facts
    assert facts["held_out_loss_over_a_pooled_model's"] < 0.3
    assert 0.85 < facts["held_out_share_in_90%_interval"] < 0.95
