"""The MAP objective of logistic regression, and its Laplace approximation.

With Σ = LLᵀ and w = μ + Lz, the prior on z is N(0, I) whatever Σ is, so Σ is never inverted and
may be singular. The logits are Xμ + XLz: an offset and a whitened design.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from hbprior.solve.newton import Minimum, minimise, solve_positive
from hbprior.solve.runtime import Values


class Problem(NamedTuple):
    """Rows with label y ∈ [0, 1]. A row of weight 0 is padding."""

    design: Values
    offset: Values
    y: Values
    weight: Values


class Laplace(NamedTuple):
    """The posterior of z is about N(mode + skew, covariance)."""

    mode: Values
    skew: Values
    covariance: Values
    log_evidence: Values
    converged: Values


def log_loss(logits: Float[Array, "*rows"], y: Float[Array, "*rows"]) -> Float[Array, "*rows"]:
    # Each term is non-negative, so tiny losses on separable data keep their digits.
    wrong_side = y * jnp.maximum(-logits, 0) + (1 - y) * jnp.maximum(logits, 0)
    return wrong_side + jnp.log1p(jnp.exp(-jnp.abs(logits)))


def slope_and_curvature(
    logits: Float[Array, "*rows"], y: Float[Array, "*rows"]
) -> tuple[Float[Array, "*rows"], Float[Array, "*rows"]]:
    """The first two derivatives of `log_loss`: p - y and p(1 - p)."""
    odds = jnp.exp(-jnp.abs(logits))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    return jnp.where(logits > 0, (1 - y) - rarer, rarer - y), rarer * likelier


def objective(z: Float[Array, " k"], problem: Problem) -> Float[Array, ""]:
    """The negative log posterior, up to a constant: Σᵢ weightᵢ · lossᵢ + ½‖z‖²."""
    logits = problem.offset + problem.design @ z
    return problem.weight @ log_loss(logits, problem.y) + z @ z / 2


def hessian(design: Float[Array, "n k"], curvature: Float[Array, " n"]) -> Float[Array, "k k"]:
    return (design.T * curvature) @ design + jnp.eye(design.shape[1])


def map_estimate(
    problem: Problem, start: Float[Array, " k"], tolerance: float | Array = 1e-16
) -> Minimum:
    def newton_step(z: Array) -> tuple[Array, Array]:
        slope, curvature = slope_and_curvature(problem.offset + problem.design @ z, problem.y)
        gradient = (problem.weight * slope) @ problem.design + z
        curved = hessian(problem.design, problem.weight * curvature)
        return gradient, -solve_positive(curved, gradient[:, None])[0][:, 0]

    return minimise(lambda z: objective(z, problem), newton_step, start, tolerance=tolerance)


def laplace(
    problem: Problem, start: Float[Array, " k"], tolerance: float | Array = 1e-16
) -> Laplace:
    """The Gaussian at the mode, and log p(y | X) ≈ -objective - ½ log det H.

    `skew` is the third-order correction from the mode toward the mean. It matters when the
    labels are few or all of one class, and it is the term that H adds to the evidence's gradient.
    """
    minimum = map_estimate(problem, start, tolerance)
    logits = problem.offset + problem.design @ minimum.point
    curvature = problem.weight * slope_and_curvature(logits, problem.y)[1]
    covariance, log_det = solve_positive(hessian(problem.design, curvature), jnp.eye(len(start)))

    spread = problem.design @ covariance
    variance = (spread * problem.design).sum(axis=1)
    third_derivative = curvature * (1 - 2 * jax.nn.sigmoid(logits))
    skew = -(third_derivative * variance) @ spread / 2
    # The expansion fails under a very wide prior. No unimodal law has its mean more than √3
    # standard deviations from its mode, so the correction is held softly to that.
    distance_squared = skew @ skew + curvature @ (problem.design @ skew) ** 2
    skew = skew / jnp.sqrt(1 + distance_squared / 3)
    return Laplace(minimum.point, skew, covariance, -minimum.value - log_det / 2, minimum.converged)
