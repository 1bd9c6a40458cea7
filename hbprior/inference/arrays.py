"""The three operations that NumPy and JAX spell differently. Only JAX's arrays import it."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import linalg

from hbprior.families.family import Values, namespace

State = TypeVar("State")
_NUDGE = 1e-5


def while_loop(
    xp: Any, unfinished: Callable[[State], Values], advance: Callable[[State], State], state: State
) -> State:
    if xp is not np:
        from jax import lax

        return lax.while_loop(unfinished, advance, state)
    while unfinished(state):
        state = advance(state)
    return state


def solve_positive(matrix: Values, right: Values) -> tuple[Values, Values]:
    """A⁻¹B and log det A, for a positive definite A."""
    if namespace(matrix) is not np:
        from hbprior.inference import small_systems

        return small_systems.solve_positive(matrix, right)
    if matrix.ndim > 2:
        return np.linalg.solve(matrix, right), np.linalg.slogdet(matrix)[1]
    factor = linalg.cho_factor(matrix)
    return linalg.cho_solve(factor, right), 2 * np.log(np.diag(factor[0])).sum()


def row_gradients(function: Callable[[Values], Values], scores: Values, n_scores: int) -> Values:
    """The gradient of a `function` whose value for each row depends on that row's scores alone."""
    if namespace(scores) is not np:
        import jax

        return jax.grad(lambda at: function(at).sum())(scores)
    rises = [
        function(scores + nudge) - function(scores - nudge) for nudge in _NUDGE * np.eye(n_scores)
    ]
    return np.stack(rises, axis=-1).reshape(scores.shape) / (2 * _NUDGE)
