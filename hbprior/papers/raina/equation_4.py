"""Equation (4): minimise Σ_G (eᵢⱼ - ψᵀFᵢⱼ)² + λ Σᵢⱼ (Σᵢⱼ - ψᵀFᵢⱼ)² over ψ and Σ ⪰ 0.

For a fixed ψ the best Σ is the projection of M(ψ) = [ψᵀFᵢⱼ], which drops its negative
eigenvalues. What is left is convex in the few numbers ψ, and Newton's method solves it:

    f(ψ) = ‖e - Fψ‖² + λ ‖negative eigenvalues of M(ψ)‖².

λ = 0 is the fit-then-project method of equation (3). If Σ must be diagonal, the pairs' terms no
longer touch it, so that variant is this same problem with the word features alone.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from hbprior.families.family import Values, namespace
from hbprior.inference.arrays import solve_positive
from hbprior.inference.newton import Minimum, minimise
from hbprior.inference.runtime import compiled, pad, padded_size
from hbprior.learning.method import check_convergence
from hbprior.messages import InputError
from hbprior.papers.objectives import as_floats
from hbprior.papers.raina import cone
from hbprior.papers.raina.features import PairFeatures

_EXACT_HESSIAN = 256


class PairEstimates(NamedTuple):
    """G and e: positions in one vocabulary's Σ, and Algorithm 1's value for each."""

    i: np.ndarray
    j: np.ndarray
    values: np.ndarray


class _Problem(NamedTuple):
    word: Values  # (vocabularies, features, n)
    pair: Values  # (vocabularies, features, n, n)
    triangle: Values  # [F e], or R from its QR, so that ‖e - Fψ‖ = ‖R(ψ, -1)‖
    axes: Values  # ψ = axes · φ, where φ's features are orthonormal
    weight: Values  # λ


def psi_objective(
    psi: ArrayLike,
    features: ArrayLike,
    estimates: ArrayLike,
    observed: ArrayLike,
    psd_weight: ArrayLike,
) -> Array:
    """Equation (4) of Raina et al., with Σ at its best for this ψ. It is convex in ψ.

        Σ_G (eᵢⱼ - ψ · Fᵢⱼ)² + λ min over Σ ⪰ 0 of Σᵢⱼ (Σᵢⱼ - ψ · Fᵢⱼ)²

    Args:
        psi: ψ, of shape (k,).
        features: F, of shape (d, d, k), and symmetric in its first two axes.
        estimates: e, of shape (d, d). Entries that are not observed may hold anything.
        observed: G, as booleans of shape (d, d). Each marked entry counts once.
        psd_weight: λ, which is 0 or more.

    Returns:
        A scalar.

    Examples:
        >>> import jax.numpy as jnp
        >>> from hbprior import papers
        >>> features, estimates = jnp.eye(2)[..., None], 2 * jnp.eye(2)
        >>> float(papers.psi_objective(-jnp.ones(1), features, estimates, estimates > 0, 0.5))
        19.0
    """
    psi, features, estimates, weight = as_floats(psi, features, estimates, psd_weight)
    return _objective(psi, _stated(features, estimates, jnp.asarray(observed, bool), weight))


def fit_covariance(
    features: ArrayLike, estimates: ArrayLike, observed: ArrayLike, psd_weight: ArrayLike
) -> tuple[Array, Array]:
    """The minimum of `psi_objective`, by Newton's method, with implicit derivatives.

    Args:
        features, estimates, observed, psd_weight: As in `psi_objective`. With a weight of 0, ψ is
            fitted first and Σ projected after, as in equation (3).

    Returns:
        ψ, and Σ: the positive semidefinite matrix nearest to [ψ · Fᵢⱼ].

    Examples:
        >>> import jax.numpy as jnp
        >>> from hbprior import papers
        >>> features = jnp.stack([jnp.eye(2), 1 - jnp.eye(2)], axis=-1)
        >>> estimates = jnp.array([[1.0, 0.5], [0.5, 3.0]])
        >>> psi, covariance = papers.fit_covariance(features, estimates, estimates > 0, 1.0)
        >>> [round(value, 3) for value in psi.tolist()]
        [2.0, 0.5]
    """
    features, estimates, weight = as_floats(features, estimates, psd_weight)
    return _fit_covariance(features, estimates, jnp.asarray(observed, bool), weight)


@jax.jit
def _fit_covariance(
    features: Array, estimates: Array, observed: Array, weight: Array
) -> tuple[Array, Array]:
    problem = _stated(features, estimates, observed, weight)
    fixed = lax.stop_gradient(problem)
    at_observed, at_all = fixed.triangle[:, :-1], fixed.pair.reshape(features.shape[-1], -1)
    axes = orthonormal_axes(at_observed.T @ at_observed + fixed.weight * at_all @ at_all.T)
    fixed = fixed._replace(axes=axes)
    # Near the minimum a line search sees only rounding error, so the last step goes without one.
    near = _minimum(fixed).point
    slopes, hessian = _derivatives(near, fixed)
    inverse, _ = solve_positive(hessian, jnp.eye(len(axes), dtype=axes.dtype))
    optimum = near - inverse @ slopes

    def tangent_solve(_: Callable[[Array], Array], vector: Array) -> Array:
        return inverse @ vector

    # The optimum is already found. This gives it the derivatives that keep its gradient at zero.
    gradient = jax.grad(lambda phi: _objective(axes @ phi, problem))
    phi = lax.custom_root(gradient, optimum, lambda _, solution: solution, tangent_solve)
    psi = axes @ phi
    candidate = features @ psi
    return psi, candidate - cone.negative_part(candidate)


def _stated(features: Array, estimates: Array, observed: Array, weight: Array) -> _Problem:
    if features.ndim != 3 or not features.shape[:2] == estimates.shape == observed.shape:
        raise InputError(
            f"features has shape {features.shape}, estimates {estimates.shape} and observed "
            f"{observed.shape}. Make them (d, d, k), (d, d) and (d, d)."
        )
    size, _, n_features = features.shape
    rows = jnp.where(observed[..., None], jnp.dstack([features, estimates]), 0)
    no_words, pair = jnp.zeros((1, 0, size), features.dtype), jnp.moveaxis(features, -1, 0)[None]
    return _Problem(no_words, pair, rows.reshape(-1, n_features + 1), None, weight)


def solve(
    vocabularies: Sequence[tuple[PairFeatures, PairEstimates]], weight: float
) -> tuple[np.ndarray, float]:
    """The optimal ψ and objective, for λ = `weight`. Vocabularies share ψ, and each has its Σ."""
    rows = [
        np.c_[features.at(estimates.i, estimates.j), estimates.values]
        for features, estimates in vocabularies
    ]
    n_features = rows[0].shape[1] - 1
    triangle = pad(np.asarray(np.linalg.qr(np.vstack(rows), mode="r")), n_features + 1)
    all_features = [features for features, _ in vocabularies]
    over_observed, over_all = triangle[:, :-1].T @ triangle[:, :-1], sum(map(gram, all_features))
    axes = orthonormal_axes(over_observed + weight * over_all)
    problem = _Problem(*_stacked(all_features), triangle, axes, float(weight))
    minimum = _compiled_minimum(problem)
    check_convergence(minimum.converged, "The fit of ψ")
    return problem.axes @ minimum.point, float(minimum.value)


def _stacked(vocabularies: Sequence[PairFeatures]) -> tuple[np.ndarray, np.ndarray]:
    """Their word features and their pair features, padded with zeros to one size."""
    size = padded_size(max(features.n_words for features in vocabularies), steps_per_doubling=8)
    word = np.zeros((len(vocabularies), len(vocabularies[0].word), size))
    pair = np.zeros((len(vocabularies), len(vocabularies[0].pair), size, size))
    for index, features in enumerate(vocabularies):
        n = features.n_words
        word[index, :, :n], pair[index, :, :n, :n] = features.word, features.pair
    return word, pair


def gram(features: PairFeatures) -> np.ndarray:
    """Inner products of the features over all of Σ's entries."""
    n_on_diagonal, pair = len(features.word), features.pair.reshape(-1, features.n_words**2)
    products = np.zeros((len(features.names),) * 2)
    products[:n_on_diagonal, :n_on_diagonal] = features.word @ features.word.T
    products[n_on_diagonal:, n_on_diagonal:] = pair @ pair.T
    return products


def orthonormal_axes(products: Values) -> Values:
    """Combinations of features that are orthonormal. A redundant feature's is zero."""
    xp, least = namespace(products), max(1e-11, 100 * float(np.finfo(products.dtype).eps))
    norms = xp.sqrt(xp.diag(products))
    norms = xp.where(norms > 0, norms, xp.inf)
    decompose = np.linalg.eigh if xp is np else cone.eigenpairs
    values, vectors = decompose(products / xp.outer(norms, norms))
    return vectors / xp.sqrt(xp.where(values > least, values, xp.inf)) / norms[:, None]


def _candidate(psi: Array, word: Array, pair: Array) -> Array:
    """M(ψ)"""
    return jnp.diag(psi[: len(word)] @ word) + jnp.tensordot(psi[len(word) :], pair, 1)


def _objective(psi: Array, problem: _Problem) -> Array:
    def distance_to_cone(features: tuple[Array, Array]) -> Array:
        return cone.squared_distance(_candidate(psi, *features))

    misfit = problem.triangle @ jnp.append(psi, -1)
    distances = lax.map(distance_to_cone, (problem.word, problem.pair))
    return misfit @ misfit + problem.weight * distances.sum()


def _cone_derivatives(psi: Array, word: Array, pair: Array) -> tuple[Array, Array]:
    """Half the gradient and Hessian in ψ of the squared distance from M(ψ) to the cone."""
    values, vectors = cone.eigenpairs(_candidate(psi, word, pair))
    negative = jnp.minimum(values, 0)
    excess = (vectors * negative) @ vectors.T
    gradient = jnp.append(word @ jnp.diag(excess), jnp.tensordot(pair, excess, 2))

    rows, stands_for = _representatives(len(values))
    slopes = cone.divided_differences(values[rows], values)

    def rotated(direction: Array) -> Array:
        change = vectors[:, rows].T @ _candidate(direction, word, pair) @ vectors
        return (jnp.sqrt(stands_for[:, None].astype(psi.dtype) * slopes) * change).ravel()

    changes = lax.map(rotated, jnp.eye(len(psi), dtype=psi.dtype))
    return gradient, changes @ changes.T


def _representatives(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvectors to sum the Hessian over, with weights: all, or the ends and a sample between.

    An inexact Hessian changes the path to the optimum, not the optimum.
    """
    stride = max(size // _EXACT_HESSIAN, 1)
    position = np.arange(size)
    at_an_end = np.minimum(position, position[::-1]) < _EXACT_HESSIAN // 4
    rows = position[at_an_end | (position % stride == 0)]
    return rows, np.where(at_an_end[rows], 1, stride)


def _derivatives(phi: Array, problem: _Problem) -> tuple[Array, Array]:
    """The objective's gradient and Hessian in φ."""
    axes, at_observed, psi = problem.axes, problem.triangle[:, :-1], problem.axes @ phi
    slopes, curvatures = lax.map(
        lambda features: _cone_derivatives(psi, *features), (problem.word, problem.pair)
    )
    misfit = problem.triangle @ jnp.append(psi, -1)
    gradient = 2 * axes.T @ (at_observed.T @ misfit + problem.weight * slopes.sum(axis=0))
    half_in_psi = at_observed.T @ at_observed + problem.weight * curvatures.sum(axis=0)
    hessian = 2 * axes.T @ half_in_psi @ axes
    ridge = max(1e-9, float(jnp.finfo(phi.dtype).eps))  # for the axes of redundant features
    return gradient, hessian + ridge * jnp.eye(len(phi), dtype=phi.dtype)


def _minimum(problem: _Problem) -> Minimum:
    def value(phi: Array) -> Array:
        return _objective(problem.axes @ phi, problem)

    def newton_step(phi: Array) -> tuple[Array, Array]:
        gradient, hessian = _derivatives(phi, problem)
        return gradient, -solve_positive(hessian, gradient[:, None])[0][:, 0]

    # One step of the paper's alternation from Σ = 0.
    start = problem.axes.T @ problem.triangle[:, :-1].T @ problem.triangle[:, -1]
    tolerance = max(1e-8, 100 * float(jnp.finfo(start.dtype).eps))
    return minimise(value, newton_step, start, tolerance=tolerance)


_compiled_minimum = compiled(_minimum)
