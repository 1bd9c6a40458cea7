"""Each family's posterior, evidence and predictions, against quadrature with SciPy's densities."""

import numpy as np
import pytest
from scipy import special, stats

from hbprior.families.classes import Classes
from hbprior.families.count import Count
from hbprior.families.number import Number
from hbprior.inference.labelled import Labelled
from hbprior.inference.single import fit
from hbprior.latent.covariance import Dense
from hbprior.latent.distributions import Gaussian, Mixture
from tests.simulated import prior_of

MEAN, ROOT = np.array([0.4, 0.8]), np.array([[0.6, 0], [0.2, 0.5]])
ROWS, NEW = np.c_[np.linspace(-1, 1, 12), np.ones(12)], np.array([[0.7, 1]])
NUMBERS = np.array([0.1, 0.9, 0.2, 1.4, 0.3, 1.1, 0.6, 1.9, 0.8, 2.2, 1.0, 2.4])
COUNTS = np.array([1.0, 0, 3, 1, 2, 0, 5, 2, 4, 9, 3, 6])


def grid(width, n_nodes):
    nodes, shares = np.polynomial.hermite_e.hermegauss(n_nodes)
    positions = np.indices([n_nodes] * width).reshape(width, -1).T
    return nodes[positions], (shares[positions] / shares.sum()).prod(axis=1)


def ours(family, y, mean=MEAN, root=ROOT):
    return fit(prior_of(Mixture.of(Gaussian(mean, Dense(root))), family), Labelled.of(ROWS, y))


def weighed(likelihood, mass):
    return np.log(mass @ likelihood), mass * likelihood / (mass @ likelihood)


def test_a_plain_number_is_exact():
    z, mass = grid(2, 120)
    weights, fitted = MEAN + z @ ROOT.T, ours(Number(0.3).plain(), NUMBERS)
    noise = stats.norm(scale=np.sqrt(0.3))
    evidence, shares = weighed(noise.pdf(NUMBERS - weights @ ROWS.T).prod(axis=1), mass)
    assert fitted.posterior.log_evidence == pytest.approx(evidence, abs=1e-4)
    assert fitted.weights[:, 0] == pytest.approx(shares @ weights, abs=1e-4)
    below = shares @ noise.cdf(fitted.interval(NEW, 0.9) - weights @ NEW.T)
    assert below == pytest.approx([0.05, 0.95], abs=1e-4)


def test_a_number_whose_noise_is_unknown():
    (z, mass), fitted = grid(2, 120), ours(Number(0.1, degrees_of_freedom=4, tail=0), NUMBERS)
    weights = MEAN + z @ ROOT.T
    errors = NUMBERS - weights @ ROWS.T
    labels = stats.multivariate_t(shape=0.1 * np.eye(12), df=4)
    evidence, shares = weighed(labels.pdf(errors), mass)
    assert fitted.posterior.log_evidence == pytest.approx(evidence, abs=0.1)
    assert fitted.weights[:, 0] == pytest.approx(shares @ weights, abs=0.01)
    scale = np.sqrt((0.4 + (errors**2).sum(axis=1, keepdims=True)) / 16)
    below = shares @ stats.t(16).cdf((fitted.interval(NEW, 0.9) - weights @ NEW.T) / scale)
    assert below == pytest.approx([0.05, 0.95], abs=0.01)


def test_a_count():
    (z, mass), fitted = grid(2, 120), ours(Count(shape=3), COUNTS)
    weights = MEAN + z @ ROOT.T

    def labels(rows):
        return stats.nbinom(3, 3 / (3 + np.exp(weights @ rows.T)))

    evidence, shares = weighed(labels(ROWS).pmf(COUNTS).prod(axis=1), mass)
    assert fitted.posterior.log_evidence == pytest.approx(evidence, abs=0.01)
    assert fitted.weights[:, 0] == pytest.approx(shares @ weights, abs=0.005)
    assert fitted.expected(NEW) == pytest.approx(shares @ np.exp(weights @ NEW.T), rel=0.01)
    below = shares @ labels(NEW).cdf(np.arange(40))
    assert fitted.interval(NEW, 0.9)[0].tolist() == below.searchsorted([0.05, 0.95]).tolist()


def test_classes_that_the_tasks_share():
    rng, y = np.random.default_rng(0), np.array([0, 0, 1, 0, 2, 1, 1, 2, 1, 2, 2, 2])
    mean, root = rng.normal(size=6) / 2, rng.normal(size=(6, 4)) / 2
    (z, mass), fitted = grid(4, 18), ours(Classes(3), y, mean, root)
    weights = (mean + z @ root.T).reshape(-1, 3, 2)
    likelihood = special.softmax(weights @ ROWS.T, axis=1)[:, y, np.arange(12)].prod(axis=1)
    evidence, shares = weighed(likelihood, mass)
    assert fitted.posterior.log_evidence == pytest.approx(evidence, abs=0.05)
    exact = shares @ special.softmax(weights @ NEW[0], axis=1)
    assert fitted.expected(NEW)[0] == pytest.approx(exact, abs=0.01)
