"""With normal noise the tasks' weights integrate out, and only the hyperparameters need NUTS."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from hbprior.solve.elimination import solve_positive


def grams_of(X: np.ndarray, weight: np.ndarray, members: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([X[rows].T * weight[rows] @ X[rows] for rows in members])


def integrated(grams: Array, mu: Array, root: Array, z: Array) -> tuple[Array, Array]:
    """The log likelihood but for the noise's constant, and each task's weights given its labels.

    `grams` are those of [X, y] over the noise's variance, and the weights are mu + root · u. Given
    the labels, u is N(A⁻¹b, A⁻¹), and the standard normals `z` pick a draw of it.
    """
    residual = jnp.append(-mu, 1)
    products = grams @ residual
    A, b = jnp.eye(len(mu)) + root.T @ grams[:, :-1, :-1] @ root, products[:, :-1] @ root
    fixed = lax.stop_gradient(A)
    inverse, log_det = jax.vmap(solve_positive, (0, None))(fixed, jnp.eye(len(mu)))
    mean = lax.stop_gradient(jnp.matvec(inverse, b))
    # These have the value and gradient of log det A and bᵀA⁻¹b, and skip the solve's derivative.
    log_det = log_det.sum() + (inverse * (A - fixed)).sum()
    explained = (mean * (2 * b - jnp.matvec(A, mean))).sum()
    u = mean + jnp.matvec(lax.map(jnp.linalg.cholesky, inverse), z)
    return (explained - (products @ residual).sum() - log_det) / 2, mu + u @ root.T
