"""With normal noise the tasks' weights integrate out, and only the hyperparameters need NUTS."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from hbprior.inference.small_systems import solve_positive


def grams_of(X: np.ndarray, weight: np.ndarray, members: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([X[rows].T * weight[rows] @ X[rows] for rows in members])


def with_labels(grams: Array, X: Array, task: Array, y: Array, weight: Array) -> Array:
    """The `grams` of [X, y] for another y. X may be in blocks, with a `task` for each."""
    columns = jnp.concatenate(
        [X.reshape(len(task), -1, X.shape[-1]), y.reshape(len(task), -1, 1)], -1
    )
    by_block = jnp.einsum("brf,br->bf", columns, (weight * y).reshape(len(task), -1))
    last = jax.ops.segment_sum(by_block, task, len(grams))
    return jnp.asarray(grams).at[:, -1].set(last).at[:, :, -1].set(last)


def integrated(grams: Array, mu: Array, root: Array, z: Array) -> tuple[Array, Array]:
    """The log likelihood but for the noise's constant, and each task's weights given its labels.

    `grams` are those of [X, y] over the noise's variance, and the weights are mu + root · u. Given
    the labels, u is N(A⁻¹b, A⁻¹), and the standard normals `z` pick a draw of it.
    """
    residual, identity = jnp.append(-mu, 1), jnp.eye(root.shape[1])
    products = grams @ residual
    A, b = identity + root.T @ grams[:, :-1, :-1] @ root, products[:, :-1] @ root
    fixed = lax.stop_gradient(A)
    inverse, log_det = jax.vmap(solve_positive, (0, None))(fixed, identity)
    mean = lax.stop_gradient(jnp.matvec(inverse, b))
    # These have the value and gradient of log det A and bᵀA⁻¹b, and skip the solve's derivative.
    log_det = log_det.sum() + (inverse * (A - fixed)).sum()
    explained = (mean * (2 * b - jnp.matvec(A, mean))).sum()
    u = mean + jnp.matvec(lax.map(jnp.linalg.cholesky, inverse), z)
    return (explained - (products @ residual).sum() - log_det) / 2, mu + u @ root.T
