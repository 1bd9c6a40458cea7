"""The three operations that NumPy and JAX spell differently. Only JAX's arrays import it."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import linalg

from hbprior.model.family import Values, namespace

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
        from hbprior.solve import elimination

        return elimination.solve_positive(matrix, right)
    factor = linalg.cho_factor(matrix)
    return linalg.cho_solve(factor, right), 2 * np.log(np.diag(factor[0])).sum()


def row_slopes(function: Callable[[Values], Values], scores: Values) -> Values:
    """The gradient of a `function` whose value for each row depends on that row's scores alone."""
    if namespace(scores) is not np:
        import jax

        return jax.grad(lambda at: function(at).sum())(scores)
    nudges = _NUDGE * np.eye(scores.shape[1] if scores.ndim > 1 else 1)
    rises = [function(scores + each) - function(scores - each) for each in nudges]
    return np.transpose(rises).reshape(scores.shape) / (2 * _NUDGE)
