"""The distance from a symmetric matrix to the positive semidefinite ones, and its derivatives.

Differentiating `eigh` would divide by zero at equal eigenvalues, as of the identity.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import sequential_vmap


@sequential_vmap  # several batched LAPACK calls in one jit can deadlock on few cores
def eigenpairs(matrix: Array) -> tuple[Array, Array]:
    values, vectors = jnp.linalg.eigh(matrix)
    return values, vectors


@sequential_vmap
def _eigenvalues(matrix: Array) -> Array:
    return jnp.linalg.eigvalsh(matrix)


def divided_differences(some_values: Array, values: Array) -> Array:
    """Of min(λ, 0), between each two eigenvalues."""
    negatives = jnp.minimum(some_values, 0)[:, None] + jnp.minimum(values, 0)
    sizes = jnp.abs(some_values)[:, None] + jnp.abs(values)
    return -negatives / (sizes + jnp.finfo(values.dtype).tiny)


def negative_part(matrix: Array) -> Array:
    """What the projection onto the cone takes away. It has a first derivative."""
    fixed = lax.stop_gradient(matrix)
    values, vectors = eigenpairs(fixed)
    # This is zero, and carries the derivative.
    change = divided_differences(values, values) * (vectors.T @ (matrix - fixed) @ vectors)
    return vectors @ (jnp.diag(jnp.minimum(values, 0)) + change) @ vectors.T


@jax.custom_jvp
def squared_distance(matrix: Array) -> Array:
    return (jnp.minimum(_eigenvalues(matrix), 0) ** 2).sum()


@squared_distance.defjvp
def _squared_distance_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    excess = negative_part(primals[0])
    return (excess**2).sum(), 2 * (excess * tangents[0]).sum()
