"""Equation (4): minimise Σ_G (eᵢⱼ - ψᵀFᵢⱼ)² + λ Σᵢⱼ (Σᵢⱼ - ψᵀFᵢⱼ)² over ψ and Σ ⪰ 0.

For a fixed ψ the best Σ is the projection of M(ψ) = [ψᵀFᵢⱼ], which drops its negative
eigenvalues. What is left is convex in the few numbers ψ, and Newton's method solves it:

    f(ψ) = ‖e - Fψ‖² + λ ‖negative eigenvalues of M(ψ)‖².

λ = 0 is the fit-then-project method of equation (3). If Σ must be diagonal, the pairs' terms no
longer touch it, so that variant is this same problem with the word features alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from hbprior.families.family import Values
from hbprior.inference.newton import Minimum, minimise
from hbprior.inference.runtime import compiled, pad, padded_size
from hbprior.learning.method import check_convergence
from hbprior.papers.raina.features import PairFeatures

_EXACT_HESSIAN = 256


class Estimates(NamedTuple):
    """G and e: positions in one vocabulary's Σ, and Algorithm 1's value for each."""

    i: np.ndarray
    j: np.ndarray
    values: np.ndarray


class _Problem(NamedTuple):
    word: Values  # (vocabularies, features, n)
    pair: Values  # (vocabularies, features, n, n)
    triangle: Values  # R from [F e] = QR, so that ‖e - Fψ‖ = ‖R(ψ, -1)‖
    axes: Values  # ψ = axes · φ, where φ's features are orthonormal
    weight: float


def solve(
    vocabularies: Sequence[tuple[PairFeatures, Estimates]], weight: float
) -> tuple[np.ndarray, float]:
    """The optimal ψ and objective, for λ = `weight`. Vocabularies share ψ, and each has its Σ."""
    rows = [np.c_[features.at(found.i, found.j), found.values] for features, found in vocabularies]
    n_features = rows[0].shape[1] - 1
    triangle = pad(np.asarray(np.linalg.qr(np.vstack(rows), mode="r")), n_features + 1)
    every = [features for features, _ in vocabularies]
    size = padded_size(max(each.word.shape[1] for each in every), steps_per_doubling=8)
    word = np.zeros((len(every), len(every[0].word), size))
    pair = np.zeros((len(every), len(every[0].pair), size, size))
    for index, each in enumerate(every):
        n = each.word.shape[1]
        word[index, :, :n], pair[index, :, :n, :n] = each.word, each.pair

    axes = orthonormal_axes(triangle[:, :-1].T @ triangle[:, :-1] + weight * sum(map(gram, every)))
    problem = _Problem(word, pair, triangle, pad(axes, n_features, n_features), float(weight))
    minimum = _minimise(problem)
    check_convergence(minimum.converged, "The fit of ψ")
    return problem.axes @ minimum.point, float(minimum.value)


def gram(features: PairFeatures) -> np.ndarray:
    """Inner products of the features over all of Σ's entries."""
    n_word, flat = len(features.word), features.pair.reshape(-1, features.word.shape[1] ** 2)
    products = np.zeros((len(features.names),) * 2)
    products[:n_word, :n_word] = features.word @ features.word.T
    products[n_word:, n_word:] = flat @ flat.T
    return products


def orthonormal_axes(products: np.ndarray) -> np.ndarray:
    """Combinations of features that are orthonormal. Redundant features get no axis."""
    norms = np.sqrt(np.diag(products))
    norms[norms == 0] = np.inf
    values, vectors = np.linalg.eigh(products / np.outer(norms, norms))
    kept = values > 1e-11
    return vectors[:, kept] / np.sqrt(values[kept]) / norms[:, None]


def _candidate(psi: Array, word: Array, pair: Array) -> Array:
    return jnp.diag(psi[: len(word)] @ word) + jnp.tensordot(psi[len(word) :], pair, 1)


def _objective(psi: Array, problem: _Problem) -> Array:
    def distance_to_cone(features: tuple[Array, Array]) -> Array:
        return (jnp.minimum(jnp.linalg.eigvalsh(_candidate(psi, *features)), 0) ** 2).sum()

    misfit = problem.triangle @ jnp.append(psi, -1)
    distances = lax.map(distance_to_cone, (problem.word, problem.pair))
    return misfit @ misfit + problem.weight * distances.sum()


def _cone_derivatives(psi: Array, word: Array, pair: Array) -> tuple[Array, Array]:
    """Half the gradient and Hessian in ψ of the squared distance from M(ψ) to the cone."""
    values, vectors = jnp.linalg.eigh(_candidate(psi, word, pair))
    negative = jnp.minimum(values, 0)
    excess = (vectors * negative) @ vectors.T
    gradient = jnp.append(word @ jnp.diag(excess), jnp.tensordot(pair, excess, 2))

    # The divided differences of min(λ, 0), in a form that is safe at equal eigenvalues.
    (rows, stands_for), sizes = _representatives(len(values)), jnp.abs(values)
    slopes = -(negative[rows, None] + negative) / (sizes[rows, None] + sizes + 1e-300)

    def rotated(direction: Array) -> Array:
        change = vectors[:, rows].T @ _candidate(direction, word, pair) @ vectors
        return (jnp.sqrt(stands_for[:, None] * slopes) * change).ravel()

    changes = lax.map(rotated, jnp.eye(len(psi)))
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


@compiled
def _minimise(problem: _Problem) -> Minimum:
    axes, fitted = problem.axes, problem.triangle[:, :-1]

    def newton_step(phi: Array) -> tuple[Array, Array]:
        psi = axes @ phi
        slopes, curvatures = lax.map(
            lambda features: _cone_derivatives(psi, *features), (problem.word, problem.pair)
        )
        misfit = problem.triangle @ jnp.append(psi, -1)
        gradient = 2 * axes.T @ (fitted.T @ misfit + problem.weight * slopes.sum(axis=0))
        hessian = 2 * axes.T @ (fitted.T @ fitted + problem.weight * curvatures.sum(axis=0)) @ axes
        return gradient, -jnp.linalg.solve(hessian + 1e-9 * jnp.eye(len(phi)), gradient)

    # One step of the paper's alternation from Σ = 0.
    start = axes.T @ fitted.T @ problem.triangle[:, -1]
    return minimise(lambda phi: _objective(axes @ phi, problem), newton_step, start, tolerance=1e-8)
