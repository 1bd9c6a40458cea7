"""Damped Newton for smooth convex objectives, and the small linear solves inside it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import sequential_vmap
from jax.scipy.linalg import cho_solve
from jaxtyping import Float

MAX_STEPS = 200
_SUFFICIENT_DECREASE = 1e-4
_SHORTEST_STEP = 1e-14
_ROUNDING = 1e-13
_LARGEST_ELIMINATED = 16


class Minimum(NamedTuple):
    point: Array
    value: Array
    converged: Array
    steps: Array


def minimise(
    objective: Callable[[Array], Array],
    newton_step: Callable[[Array], tuple[Array, Array]],
    start: Array,
    *,
    tolerance: float | Array = 1e-16,
    max_steps: int = MAX_STEPS,
) -> Minimum:
    """Minimise f from `start`, halving each step until f falls enough.

    `newton_step(x)` gives the gradient g and the step s = -H⁻¹g. The solve has converged when
    the Newton decrement -gᵀs, about twice the gap to the minimum, is at most `tolerance` · f.
    That last step is still taken, which squares the error once more.
    """

    def unfinished(state: Minimum) -> Array:
        return ~state.converged & (state.steps < max_steps) & jnp.isfinite(state.value)

    def advance(state: Minimum) -> Minimum:
        gradient, step = newton_step(state.point)
        decrement = -jnp.vdot(gradient, step)
        # Close to the minimum, the decrease is smaller than the rounding error in f.
        ceiling = state.value + _ROUNDING * jnp.abs(state.value)

        def too_long(trial: tuple[Array, Array]) -> Array:
            length, value = trial
            enough = value <= ceiling - _SUFFICIENT_DECREASE * length * decrement
            return ~enough & (length > _SHORTEST_STEP)

        def halve(trial: tuple[Array, Array]) -> tuple[Array, Array]:
            length = trial[0] / 2
            return length, objective(state.point + length * step)

        length, value = lax.while_loop(too_long, halve, (jnp.asarray(2.0), jnp.asarray(jnp.inf)))
        converged = jnp.abs(decrement) <= tolerance * jnp.abs(state.value) + 1e-30
        # Large labels leave too few digits to reach that, and then a step gains nothing.
        converged |= (value >= state.value) & (jnp.abs(decrement) <= 1e-9 * (1 + jnp.abs(value)))
        return Minimum(state.point + length * step, value, converged, state.steps + 1)

    first = Minimum(start, objective(start), jnp.asarray(False), jnp.asarray(0))
    return lax.while_loop(unfinished, advance, first)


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
