"""Small linear solves in JAX, for one system or a batch."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import sequential_vmap
from jax.scipy.linalg import cho_solve
from jaxtyping import Float

_LARGEST_ELIMINATED = 16


def solve_positive(
    matrix: Float[Array, "k k"], right: Float[Array, "k m"]
) -> tuple[Float[Array, "k m"], Float[Array, ""]]:
    """A⁻¹B and log det A, for a positive definite A. Safe and fast under `vmap`."""
    if len(matrix) <= _LARGEST_ELIMINATED:
        return _eliminate(matrix, right)
    return _factorise(matrix, right)


def _eliminate(matrix: Array, right: Array) -> tuple[Array, Array]:
    """Gauss–Jordan in array operations, which run across a whole batch at once."""
    size = len(matrix)

    def clear_column(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        table, pivots = state
        pivot = table[j, j]
        row = table[j] / pivot
        is_pivot = jnp.arange(size) == j
        table = jnp.where(is_pivot[:, None], row, table - table[:, j, None] * row)
        return table, jnp.where(is_pivot, pivot, pivots)

    start = jnp.hstack([matrix, right]), jnp.ones(size)
    table, pivots = lax.fori_loop(0, size, clear_column, start)
    return table[:, size:], jnp.log(pivots).sum()


@sequential_vmap  # several batched LAPACK calls in one jit can deadlock on few cores
def _factorise(matrix: Array, right: Array) -> tuple[Array, Array]:
    lower = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    return cho_solve((lower, True), right), 2 * jnp.log(jnp.diag(lower)).sum()
