import jax
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy.special import expit

from hbprior import hierarchical
from hbprior.hierarchical.nuts import Sampler, run_nuts
from hbprior.hierarchical.projection import soft_root
from tests.simulated import logistic_tasks

pytestmark = pytest.mark.slow

SHORT = Sampler(chains=1, warmup=200, draws=300)


def assert_recovered(draws, truth, widest):
    spread = draws[0].std(axis=0)
    assert np.all(np.abs(draws[0].mean(axis=0) - truth) < 3.5 * spread) and np.all(spread < widest)


@pytest.mark.parametrize(
    "eigenvalues", [[-1, 0.1, 0.5, 2], [1, 1, 1, 1], [-0.3, -0.3, 2, 2 + 1e-9]]
)
def test_the_projections_derivative_matches_finite_differences(eigenvalues):
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    with jax.enable_x64(True):
        check_grads(
            lambda m: soft_root((m + m.T) / 2),
            (vectors * eigenvalues @ vectors.T,),
            order=1,
            eps=1e-6,
        )


def test_the_ensemble_model_recovers_mu_and_sigma():
    mu, sigma = np.array([1.0, -0.5, 0.3]), np.array([0.8, 0.3, 0.5])
    X, y, task = logistic_tasks(np.random.default_rng(0).normal(mu, sigma, (60, 3)), 40)
    arguments = hierarchical.model_arguments(X[:-7], y[:-7], task=task[:-7])
    draws = run_nuts(hierarchical.ensemble_model, arguments, SHORT, np.random.default_rng(0)).values
    assert_recovered(draws["mu"], mu, 0.2)
    assert_recovered(draws["sigma"], sigma, 0.2)


def test_the_covariance_model_recovers_psi_and_q():
    rng, task = np.random.default_rng(0), np.repeat(np.arange(60), 50)
    basis, phi, q = (
        np.array([np.eye(6)[::-1], np.diag([1.0, -1, 0, 0, -1, 1])]),
        np.array([0.5, 0]),
        2.0,
    )
    weights = rng.multivariate_normal(
        np.zeros(6), q * (np.eye(6) + np.tensordot(phi, basis, 1)), 60
    )
    X = np.c_[rng.random((len(task), 6)) < 0.5, np.ones(len(task))]
    y = rng.random(len(task)) < expit((X * np.c_[weights, rng.normal(size=60)][task]).sum(axis=1))
    arguments = {"X": X, "task": task, "y": y.astype(int), "basis": basis, "n_tasks": 60}
    draws = run_nuts(hierarchical.covariance_model, arguments, SHORT, rng).values
    assert_recovered(draws["phi"], phi, 0.2)
    assert_recovered(draws["q"], q, 0.45)


def test_a_users_own_sampler_takes_the_model():
    from numpyro.infer import MCMC, NUTS

    X, y, task = logistic_tasks(np.tile([2.0, 0], (4, 1)), 40)
    mcmc = MCMC(
        NUTS(hierarchical.ensemble_model), num_warmup=100, num_samples=100, progress_bar=False
    )
    mcmc.run(jax.random.key(0), **hierarchical.model_arguments(X, y, task=task))
    assert mcmc.get_samples()["mu"][:, 0].mean() > 1
