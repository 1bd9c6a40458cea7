"""Amounts, successes, estimates and durations, against quadrature with SciPy's densities."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, special, stats

from hbprior.families.amount import Amount
from hbprior.families.count import Count
from hbprior.families.dispersion import log_rising
from hbprior.families.duration import Duration, kaplan_meier
from hbprior.families.measurement import Measurement
from hbprior.families.successes import Successes
from hbprior.inference.labelled import Labelled
from hbprior.inference.single import fit
from hbprior.latent.covariance import Dense
from hbprior.latent.distributions import Gaussian, Mixture
from tests.inference.test_families import COUNTS, MEAN, NEW, NUMBERS, ROOT, ROWS, grid, weighed
from tests.simulated import prior_of

Z, MASS = grid(2, 80)
WEIGHTS = MEAN + Z @ ROOT.T
SCORES, NEW_SCORES = WEIGHTS @ ROWS.T, WEIGHTS @ NEW.T
AMOUNT = Amount(variation=0.7, power=1.4, typical=2.0)
DURATION = Duration(np.array([0, 0.3, 0.8]), np.log([0.4, 1.1, 0.7]))
EVENTS = np.array([1, 0, 1, 1, 0, 1, 1, 1, 0, 1, 1, 1])


def tweedie(family, mean, terms=60):
    """The number of gamma variables, and the distribution of their sum, for each number from 1."""
    power, j = family.power, np.arange(1, terms)
    dispersion = family.variation**2 * family.typical ** (2 - power)
    count = stats.poisson(mean[..., None] ** (2 - power) / (dispersion * (2 - power)))
    scale = dispersion * (power - 1) * mean[..., None] ** (power - 1)
    return count.pmf(0)[..., 0], count.pmf(j), stats.gamma(j * (2 - power) / (power - 1), 0, scale)


def amount_density(family, mean, y, terms=60):
    none, shares, sums = tweedie(family, mean, terms)
    return np.where(y > 0, (shares * sums.pdf(y[:, None] + 1e-9)).sum(axis=-1), none)


def hazard(time):
    return 0.4 if time <= 0.3 else 1.1 if time <= 0.8 else 0.7


@np.vectorize
def cumulative(time):
    return integrate.quad(hazard, 0, time, points=[it for it in (0.3, 0.8) if it < time])[0]


def checked(family, y, likelihood):
    """The fit, and each node's share of the exact posterior."""
    prior = prior_of(Mixture.of(Gaussian(MEAN, Dense(ROOT))), family)
    evidence, shares = weighed(likelihood.prod(axis=1), MASS)
    for is_variational in (False, True):
        fitted = fit(replace(prior, is_variational=is_variational), Labelled.of(ROWS, y))
        assert fitted.posterior.log_evidence == pytest.approx(evidence, abs=0.02)
        assert fitted.weights[:, 0] == pytest.approx(shares @ WEIGHTS, abs=0.005)
    return fitted, shares


def test_an_amount():
    y = COUNTS * 0.83
    fitted, shares = checked(AMOUNT, y, amount_density(AMOUNT, np.exp(SCORES), y, 30))
    assert fitted.predicted(NEW) == pytest.approx(shares @ np.exp(NEW_SCORES), rel=0.01)
    none, each, sums = tweedie(AMOUNT, np.exp(NEW_SCORES[:, 0]))
    below = [
        shares @ (none + (each * sums.cdf(end)).sum(axis=1)) for end in fitted.interval(NEW, 0.9)[0]
    ]
    assert below == pytest.approx([0.05, 0.95], abs=0.015)


@pytest.mark.parametrize("power", [1.05, 1.5, 1.99])
@pytest.mark.parametrize("variation", [0.2, 1.0, 3.0])
def test_tweedies_density_for_few_labels_and_for_many(power, variation):
    family, scores = Amount(variation, power, 2.0), np.full(600, 0.5)
    y = family.draw(scores, scores, np.random.default_rng(0)).clip(1e-3)
    exact = -np.log(amount_density(family, np.exp(scores[:20]), y[:20], 4000))
    assert family.loss(scores[:20], y[:20]) == pytest.approx(exact, abs=1e-3)
    assert family.loss(scores, y)[:20] == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("overdispersion", [0.0, 0.1])
def test_successes(overdispersion):
    trials, size = COUNTS + np.arange(12) % 4, 1 / max(overdispersion, 1e-7)
    p, new = special.expit(SCORES), special.expit(NEW_SCORES)
    likelihood = stats.betabinom.pmf(COUNTS, trials, size * p, size * (1 - p))
    fitted, shares = checked(Successes(overdispersion), np.c_[COUNTS, trials], likelihood)
    assert fitted.predicted(NEW) == pytest.approx(shares @ new, abs=0.002)
    below = shares @ stats.beta.cdf(fitted.interval(NEW, 0.9), size * new, size * (1 - new))
    assert below == pytest.approx([0.05, 0.95], abs=0.01)


def test_an_estimate():
    errors = np.linspace(0.3, 1.5, 12)
    likelihood = stats.norm.pdf(NUMBERS, SCORES, np.hypot(errors, 0.2))
    fitted, shares = checked(Measurement(noise=0.2), np.c_[NUMBERS, errors], likelihood)
    below = shares @ stats.norm.cdf(fitted.interval(NEW, 0.9), NEW_SCORES, 0.2)
    assert below == pytest.approx([0.05, 0.95], abs=1e-3)


def test_a_duration():
    times = NUMBERS[::-1] / 2
    lasted = np.exp(-cumulative(times) * np.exp(SCORES))
    likelihood = lasted * (np.array([*map(hazard, times)]) * np.exp(SCORES)) ** EVENTS
    fitted, shares = checked(DURATION, np.c_[times, EVENTS], likelihood)
    low, high = fitted.interval(NEW, 0.9)[0]
    at = np.array([low, fitted.predicted(NEW)[0], high])
    exact = shares @ np.exp(-cumulative(at) * np.exp(NEW_SCORES))
    assert exact == pytest.approx([0.95, 0.5, 0.05], abs=0.005)
    assert fitted.survival(NEW, at)[0] == pytest.approx(exact, abs=0.005)


def test_kaplan_and_meiers_estimate():
    times, at = NUMBERS.round(0) + 1, np.array([0.5, 1, 2, 2.5])
    theirs = stats.ecdf(stats.CensoredData.right_censored(times, EVENTS == 0)).sf.evaluate(at)
    assert kaplan_meier(np.c_[times, EVENTS], np.ones(12), at) == pytest.approx(theirs)


def test_a_count_with_no_overdispersion_is_poisson():
    y = 400_000 + 500 * COUNTS
    found = Count(shape=1e15).loss(np.full(12, np.log(401_000)), y)
    assert found == pytest.approx(-stats.poisson.logpmf(y, 401_000), abs=1e-5)
    a = np.array([1e-3, 0.7, 30])
    assert log_rising(a, COUNTS[:3]) == pytest.approx(np.log(special.poch(a, COUNTS[:3])), abs=1e-8)
