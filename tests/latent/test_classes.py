"""Three classes on one column, where the exact posterior is a small integral."""

import numpy as np
import pytest
from scipy import special, stats

from hbprior.families.classes import Classes
from hbprior.inference.labelled import Labelled
from hbprior.inference.single import fit
from hbprior.latent.distributions import Gaussian, Mixture
from tests.simulated import prior_of

VARIANCE, NEW_ROW = 2.0, 1.5


def fitted_and_exact(n_rows):
    """The fit, and on a grid the weights of the three classes with their joint mass."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 1))
    y = (x * [1.0, 0, -0.7] + rng.gumbel(size=(n_rows, 3))).argmax(axis=1)
    prior = prior_of(Mixture.of(Gaussian.diagonal(np.full(1, VARIANCE))))
    # Only the two contrasts matter. Each class has half the variance of a difference.
    axis = np.linspace(-4, 4, 301)
    grid = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    weights = grid @ np.linalg.svd(np.eye(3) - 1 / 3)[0][:, :2].T
    log_joint = stats.norm.logpdf(grid, scale=np.sqrt(VARIANCE / 2)).sum(axis=1)
    for value, label in zip(x, y, strict=True):
        log_joint += special.log_softmax(value * weights, axis=1)[:, label]
    mass = np.exp(log_joint) * (axis[1] - axis[0]) ** 2
    return fit(prior, Labelled.of(x, y), Classes(3)), weights, mass


@pytest.mark.parametrize(("n_rows", "tolerance"), [(8, 0.07), (150, 0.015)])
def test_evidence_probabilities_and_intervals_match_quadrature(n_rows, tolerance):
    fitted, weights, mass = fitted_and_exact(n_rows)
    p, row = special.softmax(NEW_ROW * weights, axis=1), np.array([[NEW_ROW]])
    ends = np.quantile(p, [0.05, 0.95], axis=0, weights=mass, method="inverted_cdf").T
    assert fitted.posterior.log_evidence == pytest.approx(np.log(mass.sum()), abs=tolerance)
    assert fitted.expected(row)[0] == pytest.approx(mass @ p / mass.sum(), abs=tolerance)
    assert fitted.interval(row, 0.9)[0] == pytest.approx(ends, abs=tolerance)


def test_thirty_classes_are_averaged_as_by_monte_carlo():
    family, rng = Classes(30), np.random.default_rng(0)
    scores, y = rng.normal(size=(1, 30)), np.zeros(1, int)
    loss, _, curvature = family.averaged(scores, 2 * np.eye(30)[None], y)
    drawn = scores + np.sqrt(2) * rng.normal(size=(50_000, 30))
    assert loss[0] == pytest.approx(family.loss(drawn, y).mean(), abs=0.1)
    on_diagonal = family.diagonal_derivatives(drawn, y)[1].sum(axis=1).mean()
    assert np.trace(curvature[0]) == pytest.approx(on_diagonal, rel=0.05)
