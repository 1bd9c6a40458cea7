"""The MAP objective, and its Laplace approximation.

With Σ = LLᵀ and w = μ + Lz, the prior on z is N(0, I) whatever Σ is, so Σ is never inverted and
may be singular. The scores are Xμ + XLz: an offset and a whitened design.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from hbprior.model.family import Family, Values
from hbprior.solve.newton import Minimum, minimise, solve_positive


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


def objective(family: Family, problem: Problem, z: Float[Array, " k"]) -> Float[Array, ""]:
    """The negative log posterior, up to a constant: Σᵢ weightᵢ · lossᵢ + ½‖z‖²."""
    return problem.weight @ family.loss(problem.offset + problem.design @ z, problem.y) + z @ z / 2


def map_estimate(
    family: Family, problem: Problem, start: Float[Array, " k"], tolerance: float | Array = 1e-16
) -> Minimum:
    def newton_step(z: Array) -> tuple[Array, Array]:
        gradient, hessian = _derivatives(family, problem, z)
        return gradient, -solve_positive(hessian, gradient[:, None])[0][:, 0]

    return minimise(
        lambda z: objective(family, problem, z), newton_step, start, tolerance=tolerance
    )


def laplace(
    family: Family, problem: Problem, start: Float[Array, " k"], tolerance: float | Array = 1e-16
) -> Laplace:
    """The Gaussian at the mode, and log p(y | X) ≈ -objective - ½ log det H.

    `skew` is the third-order correction from the mode toward the mean: a Newton step up
    -½ log det H. It matters when the labels are few or all of one class.
    """
    minimum = map_estimate(family, problem, start, tolerance)
    hessian = _derivatives(family, problem, minimum.point)[1]
    covariance, log_det = solve_positive(hessian, jnp.eye(len(start)))
    moved = problem.design @ covariance
    spread = _weighted(problem, moved)

    def trace(z: Array) -> Array:
        """tr(H⁻¹ · H(z)), whose gradient is that of log det H."""
        curve = family.derivatives(problem.offset + problem.design @ z, problem.y)[1]
        return (spread * curve(problem.design)).sum()

    skew = -covariance @ jax.grad(trace)(minimum.point) / 2
    # The expansion fails under a very wide prior. No unimodal law has its mean more than √3
    # standard deviations from its mode, so the correction is held softly to that.
    skew = skew / jnp.sqrt(1 + skew @ hessian @ skew / 3)
    evidence, scores = -minimum.value - log_det / 2, problem.offset + problem.design @ minimum.point
    variances = (moved * problem.design).sum(axis=-1)
    return Laplace(minimum.point, skew, covariance, evidence, minimum.converged, scores, variances)


def _derivatives(family: Family, problem: Problem, z: Array) -> tuple[Array, Array]:
    slope, curve = family.derivatives(problem.offset + problem.design @ z, problem.y)
    flat = problem.design.reshape(-1, len(z))
    curved = _weighted(problem, curve(problem.design)).reshape(flat.shape)
    return _weighted(problem, slope).ravel() @ flat + z, curved.T @ flat + jnp.eye(len(z))


def _weighted(problem: Problem, values: Array) -> Array:
    return jnp.expand_dims(problem.weight, range(1, values.ndim)) * values
