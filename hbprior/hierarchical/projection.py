"""A smooth projection onto the positive definite matrices, which NUTS can differentiate."""

import jax
import jax.numpy as jnp
from jax import Array

SOFTNESS = 0.2  # beside a mean eigenvalue of 1


def _root(values: Array) -> Array:
    return jnp.sqrt(SOFTNESS * jax.nn.softplus(values / SOFTNESS) + 1e-12)


@jax.custom_jvp
def soft_root(matrix: Array) -> Array:
    """The symmetric square root of `matrix`, after a softplus on its eigenvalues."""
    values, vectors = jnp.linalg.eigh(matrix)
    return (vectors * _root(values)) @ vectors.T


@soft_root.defjvp
def _soft_root_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """By divided differences. Differentiating `eigh` would divide by zero at equal eigenvalues."""
    values, vectors = jnp.linalg.eigh(primals[0])
    roots, slopes = jax.jvp(_root, (values,), (jnp.ones_like(values),))
    differences = values[:, None] - values
    close = jnp.abs(differences) < jnp.finfo(differences.dtype).eps ** (1 / 3)
    quotients = (roots[:, None] - roots) / jnp.where(close, 1, differences)
    quotients = jnp.where(close, (slopes[:, None] + slopes) / 2, quotients)
    change = vectors @ (quotients * (vectors.T @ tangents[0] @ vectors)) @ vectors.T
    return (vectors * roots) @ vectors.T, change
