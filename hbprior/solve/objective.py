"""The MAP objective, and its Laplace approximation.

With Σ = LLᵀ and w = μ + Lz, the prior on z is N(0, I) whatever Σ is, so Σ is never inverted and
may be singular. The scores are Xμ + XLz: an offset and a whitened design. The same code runs
jitted, and on NumPy's arrays.
"""

from typing import NamedTuple

from jaxtyping import Float

from hbprior.model.family import Family, Values, namespace
from hbprior.solve.arrays import row_slopes, solve_positive
from hbprior.solve.newton import Minimum, minimise


class Problem(NamedTuple):
    """`design` is (rows, k), or (rows, scores, k). A row of weight 0 is padding."""

    design: Values
    offset: Values
    y: Values
    weight: Values


class Laplace(NamedTuple):
    """The posterior of z is about N(mode + skew, covariance).

    `scores` are each row's at the mode, and `variances` theirs.
    """

    mode: Values
    skew: Values
    covariance: Values
    log_evidence: Values
    converged: Values
    scores: Values
    variances: Values


def objective(family: Family, problem: Problem, z: Float[Values, " k"]) -> Float[Values, ""]:
    """The negative log posterior, up to a constant: Σᵢ weightᵢ · lossᵢ + ½‖z‖²."""
    return problem.weight @ family.loss(problem.offset + problem.design @ z, problem.y) + z @ z / 2


def map_estimate(
    family: Family, problem: Problem, start: Float[Values, " k"], tolerance: float | Values = 1e-16
) -> Minimum:
    def newton_step(z: Values) -> tuple[Values, Values]:
        gradient, hessian = _derivatives(family, problem, z)
        return gradient, -solve_positive(hessian, gradient[:, None])[0][:, 0]

    return minimise(
        lambda z: objective(family, problem, z), newton_step, start, tolerance=tolerance
    )


def laplace(
    family: Family, problem: Problem, start: Float[Values, " k"], tolerance: float | Values = 1e-16
) -> Laplace:
    """The Gaussian at the mode, and log p(y | X) ≈ -objective - ½ log det H.

    `skew` is the third-order correction from the mode toward the mean: a Newton step up
    -½ log det H. It matters when the labels are few or all of one class.
    """
    xp, minimum = namespace(start), map_estimate(family, problem, start, tolerance)
    hessian = _derivatives(family, problem, minimum.point)[1]
    covariance, log_det = solve_positive(hessian, xp.eye(len(start)))
    moved = problem.design @ covariance
    spread, scores = _weighted(problem, moved), problem.offset + problem.design @ minimum.point

    def traces(at: Values) -> Values:
        """Each row's part of tr(H⁻¹ · H(scores)), whose gradient is that of log det H."""
        curve = family.derivatives(at, problem.y)[1]
        return (spread * curve(problem.design)).reshape(len(at), -1).sum(axis=1)

    skew = -row_slopes(traces, scores).ravel() @ moved.reshape(-1, len(start)) / 2
    # The expansion fails under a very wide prior. No unimodal law has its mean more than √3
    # standard deviations from its mode, so the correction is held softly to that.
    skew = skew / xp.sqrt(1 + skew @ hessian @ skew / 3)
    evidence = -minimum.value - log_det / 2
    variances = (moved * problem.design).sum(axis=-1)
    return Laplace(minimum.point, skew, covariance, evidence, minimum.converged, scores, variances)


def _derivatives(family: Family, problem: Problem, z: Values) -> tuple[Values, Values]:
    slope, curve = family.derivatives(problem.offset + problem.design @ z, problem.y)
    flat = problem.design.reshape(-1, len(z))
    curved = _weighted(problem, curve(problem.design)).reshape(flat.shape)
    return _weighted(problem, slope).ravel() @ flat + z, curved.T @ flat + namespace(z).eye(len(z))


def _weighted(problem: Problem, values: Values) -> Values:
    return problem.weight.reshape(-1, *[1] * (values.ndim - 1)) * values
