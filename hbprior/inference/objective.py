"""The MAP objective, and Laplace's approximation to the posterior around its minimum.

With Σ = LLᵀ and w = μ + Lz, the prior on z is N(0, I) whatever Σ is, so Σ is never inverted and
may be singular. The scores are Xμ + XLz: an offset and a whitened design. The same code runs
jitted, and on NumPy's arrays. Leading axes, if there are any, list tasks.
"""

from typing import NamedTuple

from jaxtyping import Float

from hbprior.families.family import Family, Values, namespace
from hbprior.inference.arrays import row_gradients, solve_positive
from hbprior.inference.newton import Minimum, minimise


class Problem(NamedTuple):
    """`design` is (rows, k), or (rows, scores, k). A row of weight 0 is padding."""

    design: Values
    offset: Values
    y: Values
    weight: Values


class Approximation(NamedTuple):
    """The posterior of z is about N(`mean`, `covariance`)."""

    mode: Values
    mean: Values
    covariance: Values
    log_evidence: Values
    converged: Values


def objective(
    family: Family, problem: Problem, z: Float[Values, "*tasks k"]
) -> Float[Values, "*tasks"]:
    """The negative log posterior, up to a constant: Σᵢ weightᵢ · lossᵢ + ½‖z‖²."""
    return _penalised(problem, family.loss(_scores(problem, z), problem.y), z)


def map_estimate(
    family: Family,
    problem: Problem,
    start: Float[Values, "*tasks k"],
    tolerance: float | Values = 1e-16,
) -> Minimum:
    def newton_step(z: Values) -> tuple[Values, Values]:
        gradient, hessian = _derivatives(family, problem, z)
        return gradient, -solve_positive(hessian, gradient[..., None])[0][..., 0]

    return minimise(
        lambda z: objective(family, problem, z), newton_step, start, tolerance=tolerance
    )


def mode_of(family: Family, problem: Problem, tolerance: float | Values) -> Minimum:
    """From the prior's mean."""
    return map_estimate(family, problem, _origin(problem), tolerance)


def laplace(family: Family, problem: Problem, tolerance: float | Values = 1e-16) -> Approximation:
    """The Gaussian at the mode, and log p(y | X) ≈ -objective - ½ log det H.

    Its mean has the third-order correction, a Newton step up -½ log det H. That matters when the
    labels are few or all of one class.
    """
    xp, (z, _, converged, _) = namespace(problem.design), mode_of(family, problem, tolerance)
    _, hessian = _derivatives(family, problem, z)
    covariance, log_det = solve_positive(hessian, xp.eye(z.shape[-1]) + 0 * hessian)
    moved = _flat(problem, problem.design) @ covariance
    spread = moved.reshape(problem.design.shape)

    def traces(at: Values) -> Values:
        """Each row's part of tr(H⁻¹ · H(scores)), whose gradient is that of log det H."""
        curved = _weighted(problem, spread * family.derivatives(at, problem.y)[1](problem.design))
        return curved.reshape(*problem.weight.shape, -1).sum(axis=-1)

    rises = row_gradients(traces, _scores(problem, z), family.n_scores)
    skew = -_times(moved.mT, rises.reshape(moved.shape[:-1])) / 2
    # The expansion fails under a very wide prior. No unimodal law has its mean more than √3
    # standard deviations from its mode, so the correction is held softly to that.
    skew = skew / xp.sqrt(1 + (skew * _times(hessian, skew)).sum(axis=-1, keepdims=True) / 3)
    evidence = -objective(family, problem, z) - log_det / 2
    return Approximation(z, z + skew, covariance, evidence, converged)


def _origin(problem: Problem) -> Values:
    shape = *problem.weight.shape[:-1], problem.design.shape[-1]
    return namespace(problem.design).zeros(shape)


def _scores(problem: Problem, z: Values) -> Values:
    return problem.offset + _times(_flat(problem, problem.design), z).reshape(problem.offset.shape)


def _penalised(problem: Problem, losses: Values, z: Values) -> Values:
    return (problem.weight * losses).sum(axis=-1) + (z * z).sum(axis=-1) / 2


def _derivatives(family: Family, problem: Problem, z: Values) -> tuple[Values, Values]:
    """The objective's gradient and Hessian in z, from the loss's in each row's scores."""
    by_score, hessian_times = family.derivatives(_scores(problem, z), problem.y)
    design = _flat(problem, problem.design)
    gradient = _times(design.mT, _weighted(problem, by_score).reshape(design.shape[:-1]))
    hessian = design.mT @ _flat(problem, _weighted(problem, hessian_times(problem.design)))
    return gradient + z, hessian + namespace(z).eye(z.shape[-1])


def _flat(problem: Problem, design: Values) -> Values:
    """With a row for each score."""
    *tasks, height = problem.weight.shape
    n_scores = design.shape[-2] if design.ndim > problem.weight.ndim + 1 else 1
    return design.reshape(*tasks, height * n_scores, design.shape[-1])


def _times(matrix: Values, vector: Values) -> Values:
    return (matrix @ vector[..., None])[..., 0]


def _weighted(problem: Problem, values: Values) -> Values:
    return (problem.weight.T * values.T).T
