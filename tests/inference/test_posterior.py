import numpy as np
import pytest
from scipy import integrate, optimize, sparse, special, stats
from sklearn.linear_model import LogisticRegression

from hbprior.families.classes import Classes, family_of
from hbprior.inference import matrix_free, single
from hbprior.inference.labelled import Labelled
from hbprior.inference.objective import Problem
from hbprior.inference.passes import settle
from hbprior.inference.separate_tasks import fit_many
from hbprior.latent.covariance import Dense, Diagonal, LowRank
from hbprior.latent.distributions import Gaussian, Mixture
from tests.simulated import prior_of

WIDTH = 12
_rng = np.random.default_rng(0)
FACTOR, SPREAD = _rng.normal(size=(WIDTH, 3)), _rng.uniform(0.2, 2, WIDTH)
EXTREME = np.logspace(-8, 8, WIDTH)
# Each covariance, and a root of it that owes nothing to the code under test.
STRUCTURES = {
    "diagonal": (Diagonal(SPREAD), np.diag(SPREAD**0.5)),
    "extreme": (Diagonal(EXTREME), np.diag(EXTREME**0.5)),
    "dense": (Dense.of(FACTOR @ FACTOR.T + np.eye(WIDTH)), np.c_[FACTOR, np.eye(WIDTH)]),
    "dense extreme": (Dense.of(np.diag(EXTREME)), np.diag(EXTREME**0.5)),
    "singular": (Dense.of(FACTOR @ FACTOR.T), FACTOR),
    "low rank": (LowRank(FACTOR, SPREAD), np.c_[FACTOR, np.diag(SPREAD**0.5)]),
    "only low rank": (LowRank(FACTOR, np.zeros(WIDTH)), FACTOR),
}


def problem(n_rows, separable=False, width=WIDTH):
    rng = np.random.default_rng(n_rows)
    rows = rng.normal(size=(n_rows, width))
    y = rows[:, -1] > 0 if separable else rng.random(n_rows) < 0.5
    return rows, y.astype(int), rng.uniform(0.5, 2, n_rows)


def fit_under(gaussian, rows, y, weight, n_classes=2):
    return single.posterior_under(gaussian, Labelled(rows, y, weight), family_of(n_classes))


def by_scipy(mean, root, rows, y, weight):
    design, sign = rows @ root, 2 * y - 1

    def margins(z):
        return sign * (rows @ mean + design @ z)

    def gradient(z):
        return z - (weight * sign * special.expit(-margins(z))) @ design

    def hessian(z):
        return (design.T * weight * stats.logistic.pdf(margins(z))) @ design + np.eye(len(z))

    def objective(z):
        return z @ z / 2 - weight @ special.log_expit(margins(z))

    start = np.zeros(root.shape[1])
    near = optimize.minimize(
        objective, start, jac=gradient, hess=hessian, method="trust-exact", tol=1e-12
    ).x
    return mean + root @ optimize.root(gradient, near, jac=hessian, tol=1e-14).x


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("separable", [False, True])
@pytest.mark.parametrize("n_rows", [1, 5, 60])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_map_weights_match_an_independent_optimiser(structure, n_rows, separable, form):
    (covariance, root), mean = STRUCTURES[structure], np.linspace(-0.3, 0.3, WIDTH)
    rows, y, weight = problem(n_rows, separable)
    fit = fit_under(Gaussian(mean, covariance), form(rows), y, weight)
    assert fit.converged
    assert fit.mode[0, :, 0] == pytest.approx(
        by_scipy(mean, root, rows, y, weight), rel=1e-6, abs=1e-6
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_isotropic_fit_matches_scikit_learn(n_classes):
    rows, _, weight = problem(40)
    y = np.arange(40) % n_classes
    fit = fit_under(
        Gaussian.diagonal(np.ones(WIDTH) * (1 if n_classes == 2 else 2)), rows, y, weight, n_classes
    )
    peer = LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-12).fit(
        rows, y, weight
    )
    assert pytest.approx(peer.coef_, abs=1e-6) == fit.mode[0].T


def test_a_softmax_of_two_classes_with_half_the_variance_is_the_binary_model():
    rows, y, weight = problem(20)
    z = matrix_free.solve(Classes(2), Problem(rows * 0.5**0.5, np.zeros(20), y, weight)).point
    binary = fit_under(Gaussian.diagonal(np.ones(WIDTH)), rows, y, weight)
    assert np.diff(z) * 0.5**0.5 == pytest.approx(binary.mode[0], abs=1e-6)


def test_large_sparse_data_matches_scikit_learn():
    rng = np.random.default_rng(0)
    rows = sparse.hstack(
        [sparse.random_array((1500, 3000), density=0.003, rng=rng), np.ones((1500, 1))]
    )
    rows, y = sparse.csr_array(rows), rng.integers(2, size=1500)
    fit = fit_under(Gaussian.diagonal(np.ones(3001)), rows, y, np.ones(1500))
    peer = LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-12).fit(rows, y)
    assert fit.converged
    assert pytest.approx(peer.coef_, abs=1e-6) == fit.mode[0].T


@pytest.mark.parametrize("structure", ["diagonal", "singular", "low rank"])
def test_many_ragged_fits_match_single_ones(structure):
    (covariance, root), (rows, y, _) = STRUCTURES[structure], problem(300)
    members = np.split(np.arange(300), [1, 3, 10, 40])
    weights, converged = fit_many(
        Gaussian(SPREAD / 5, covariance), Problem(rows, 0 * y, y, np.ones(len(y))), members
    )
    expected = [by_scipy(SPREAD / 5, root, rows[own], y[own], np.ones(len(own))) for own in members]
    assert converged.all()
    assert weights == pytest.approx(np.array(expected), abs=1e-6)


@pytest.mark.parametrize("n_rows", [5, 60])
@pytest.mark.parametrize("structure", ["diagonal", "dense", "low rank"])
def test_laplace_covariance_is_the_inverse_hessian(structure, n_rows):
    (covariance, root), (rows, y, weight) = STRUCTURES[structure], problem(n_rows)
    prior, others = Gaussian(np.zeros(WIDTH), covariance), problem(7)[0]
    fit = fit_under(prior, rows, y, weight)
    curvature = weight * stats.logistic.pdf(rows @ fit.mode[0, :, 0])
    expected = (
        others
        @ np.linalg.inv(np.linalg.inv(root @ root.T) + (rows.T * curvature) @ rows)
        @ others.T
    )
    assert fit.covariance(prior, others) == pytest.approx(expected)
    assert fit.variances(prior, others)[:, 0] == pytest.approx(np.diag(expected))


@pytest.mark.parametrize(("n_rows", "tolerance"), [(4, 0.02), (200, 0.003)])
def test_evidence_and_averaged_prediction_match_quadrature(n_rows, tolerance):
    rows, y, weight = problem(n_rows, width=1)
    prior = Mixture(
        tuple(Gaussian.diagonal(np.ones(1), np.array([mean])) for mean in (-1, 2.0)),
        np.array([0.7, 0.3]),
    )
    grid = np.linspace(-10, 10, 8001)
    density = 0.7 * stats.norm.pdf(grid, -1) + 0.3 * stats.norm.pdf(grid, 2)
    joint = density * np.exp(weight @ special.log_expit((2 * y - 1)[:, None] * rows * grid))
    evidence = integrate.trapezoid(joint, grid)
    fit = single.fit(prior_of(prior), Labelled(rows, y, weight))
    assert fit.posterior.log_evidence == pytest.approx(np.log(evidence), abs=tolerance)
    expected = integrate.trapezoid(joint * special.expit(2 * grid), grid) / evidence
    assert fit.expected(np.array([[2.0]]))[0, 1] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("labels", [[0] * 8, [0, 1, 1, 0, 1]])
def test_the_variational_gaussian_maximises_its_bound(labels):
    y, (nodes, masses) = np.array(labels, dtype=float), np.polynomial.hermite_e.hermegauss(99)

    def bound(point):
        scores = -2 + 3 * (point[0] + np.exp(point[1]) * nodes)
        fit = special.log_expit(np.outer(2 * y - 1, scores)).sum(axis=0) @ masses / masses.sum()
        return fit - (point[0] ** 2 + np.exp(2 * point[1]) - 1) / 2 + point[1]

    best = optimize.minimize(lambda point: -bound(point), [0, 0])
    problem = Problem(np.full((1, len(y), 1), 3.0), 0 * y[None] - 2, y[None], 0 * y[None] + 1)
    ours, _ = settle(family_of(2), problem, with_mode=False)
    assert [ours.mean.item(), np.log(ours.covariance.item()) / 2] == pytest.approx(best.x, abs=5e-3)
    assert ours.log_evidence.item() == pytest.approx(-best.fun, abs=1e-3)
