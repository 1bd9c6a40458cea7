"""The papers' functions, against independent solvers and finite differences."""

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

import hbprior
from hbprior import InputError, papers
from tests.simulated import logistic_tasks


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def task(n_rows, width, rank):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, width)), np.arange(n_rows) % 2
    return X, y, rng.normal(size=width), rng.normal(size=(width, rank))


@pytest.mark.parametrize(("n_rows", "width"), [(50, 4), (6, 30), (60, 20)])
def test_map_weights_is_ridge_logistic_regression(n_rows, width):
    X, y, *_ = task(n_rows, width, 1)
    peer = LogisticRegression(C=4, fit_intercept=False, solver="newton-cholesky", tol=1e-13)
    weights = papers.map_weights(X, y, np.zeros(width), 2 * np.eye(width))
    np.testing.assert_allclose(weights, peer.fit(X, y).coef_[0], atol=1e-8)


def test_the_objective_is_the_negative_log_posterior_and_is_flat_at_the_weights():
    X, y, mean, root = task(20, 4, 6)
    prior, weights = stats.multivariate_normal(mean, root @ root.T), np.arange(4.0)
    likelihood = stats.bernoulli.logpmf(y, special.expit(X @ weights)).sum()
    expected = prior.logpdf(mean) - prior.logpdf(weights) - likelihood
    assert papers.map_objective(weights, X, y, mean, root) == pytest.approx(expected)
    mode = papers.map_weights(X, y, mean, root)
    assert np.abs(jax.grad(papers.map_objective)(mode, X, y, mean, root)).max() < 1e-10


@pytest.mark.parametrize("shape", [(20, 4, 4), (20, 4, 2), (3, 8, 8)])
def test_the_weights_derivatives_equal_finite_differences(shape):
    X, y, mean, root = task(*shape)
    check_grads(lambda *prior: papers.map_weights(X, y, *prior), (mean, root), 1, eps=1e-6)


@pytest.mark.slow
def test_second_derivatives_do_too():
    X, y, mean, root = task(3, 5, 5)
    check_grads(lambda q: papers.map_weights(X, y, mean, q * root), (1.5,), 2, ["rev"], eps=1e-5)


def test_single_precision_stays_single_and_is_accurate():
    X, y, mean, root = task(400, 5, 5)
    exact = papers.map_weights(X, y, mean, root)
    with jax.enable_x64(False):
        single = jax.jit(papers.map_weights)(X, y, mean, root)
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, exact, atol=1e-5)


def test_marxs_method_in_three_lines_is_the_ensemble():
    X, y, index = logistic_tasks(np.random.default_rng(0).normal(1, 0.5, (6, 4)), 40)
    rows = np.c_[stats.zscore(X), np.ones(len(y))].reshape(6, 40, 4)
    alone = jax.vmap(papers.map_weights, (0, 0, None, None))
    mu, sigma = papers.marx_prior(alone(rows, y.reshape(6, 40), jnp.zeros(4), jnp.ones(4)))
    weights = papers.map_weights(rows[0, :8], y[:8], mu, sigma)
    prior = hbprior.learn_prior(X, y, task=index, method="ensemble")
    model = hbprior.PriorClassifier(prior).fit(X[:8], y[:8])
    np.testing.assert_allclose(rows[0] @ weights, model.decision_function(X[:40]), atol=1e-6)


def estimated(seed=0):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(7, 7, 4))
    features = np.dstack([np.eye(7), (noise + noise.swapaxes(0, 1))[..., :3]])
    observed = np.triu(rng.random((7, 7)) < 0.7)
    estimates = features @ [0.3, 1, -1, 0.5] + noise[..., 3]
    return features, np.where(observed, estimates, np.nan), observed


@pytest.mark.parametrize("weight", [0.1, 10.0])
def test_fit_covariance_equals_cvxpy(weight):
    features, estimates, observed = estimated()
    psi, covariance = cp.Variable(4), cp.Variable((7, 7), PSD=True)
    misfit = cp.sum_squares(estimates[observed] - features[observed] @ psi)
    distance = cp.sum_squares(cp.vec(covariance, order="C") - features.reshape(-1, 4) @ psi)
    least = cp.Problem(cp.Minimize(misfit + weight * distance)).solve(solver="CLARABEL")
    ours, our_covariance = papers.fit_covariance(features, estimates, observed, weight)
    value = papers.psi_objective(ours, features, estimates, observed, weight)
    assert value == pytest.approx(least, rel=1e-7)
    np.testing.assert_allclose(ours, psi.value, atol=1e-4)
    np.testing.assert_allclose(our_covariance, covariance.value, atol=1e-3)
    with jax.enable_x64(False):
        single = papers.fit_covariance(features, estimates, observed, weight)[0]
    np.testing.assert_allclose(single, ours, atol=1e-4)


@pytest.mark.slow
def test_fit_covariance_maps_and_differentiates():
    features, estimates, observed = estimated()
    estimates, weights = np.nan_to_num(estimates), np.array([0.5, 2.0])
    mapped = jax.vmap(papers.fit_covariance, (None, None, None, 0))
    psi, _ = mapped(features, estimates, observed, weights)
    np.testing.assert_allclose(psi[1], papers.fit_covariance(features, estimates, observed, 2)[0])

    def fit(estimates, weight):
        return papers.fit_covariance(features, estimates, observed, weight)

    check_grads(fit, (estimates, 0.5), 1, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_the_objective_is_smooth_at_equal_eigenvalues():
    psi, (features, estimates, observed) = np.array([-1.0, 0, 0, 0]), estimated()
    check_grads(lambda at: papers.psi_objective(at, features, estimates, observed, 1.0), (psi,), 2)


def test_wrong_shapes_are_named():
    X, y, mean, root = task(5, 3, 3)
    with pytest.raises(InputError, match=r"y \(5, 1\)"):
        papers.map_weights(X, y[:, None], mean, root)
    features, estimates, observed = estimated()
    with pytest.raises(InputError, match=r"\(d, d, k\)"):
        papers.fit_covariance(features.T, estimates, observed, 1.0)
