"""Newton–CG, for when the Hessian is too large to form: large sparse data, or many classes.

It solves for a matrix z with one column of logits for two classes, or one for each class.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.sparse.linalg import cg
from scipy import sparse

from hbprior.model.covariance import Matrix, as_dense, mostly_filled
from hbprior.solve.newton import Minimum, minimise
from hbprior.solve.objective import log_loss, slope_and_curvature
from hbprior.solve.runtime import Values, compiled, pad, padded_size


class Design(NamedTuple):
    """The columns that are mostly filled, then the non-zero entries of the others."""

    filled: Values
    rows: Values
    columns: Values
    values: Values

    def times(self, z: Array) -> Array:
        thin = self.values[:, None] * z[self.columns]
        return self.filled @ z[: self.filled.shape[1]] + jax.ops.segment_sum(
            thin, self.rows, len(self.filled)
        )


def solve(design: Matrix, offset: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Minimum:
    """The MAP estimate of z. `y` is a column of 0/1, or a row of indicators for each label."""
    is_filled = mostly_filled(design)
    filled, thin = as_dense(design[:, is_filled]), sparse.coo_array(design[:, ~is_filled])
    sizes = *filled.shape, thin.shape[1], thin.nnz
    height, n_filled, n_thin, room = (padded_size(size, steps_per_doubling=2) for size in sizes)
    entries = (pad(part, room) for part in (thin.row, n_filled + thin.col, thin.data))
    labels = (pad(part, height) for part in (offset, y, weight))
    start = np.zeros((n_filled + n_thin, y.shape[1]))
    minimum = _solve(Design(pad(filled, height, n_filled), *entries), *labels, start)
    places = np.where(is_filled, is_filled.cumsum(), n_filled + (~is_filled).cumsum()) - 1
    return minimum._replace(point=minimum.point[places])


def _binary(logits: Array, y: Array) -> tuple[Array, Array, Callable[[Array], Array]]:
    slope, curvature = slope_and_curvature(logits, y)
    return log_loss(logits, y)[:, 0], slope, lambda change: curvature * change


def _softmax(logits: Array, y: Array) -> tuple[Array, Array, Callable[[Array], Array]]:
    log_p = jax.nn.log_softmax(logits)
    p = jnp.exp(log_p)

    def curve(change: Array) -> Array:
        return p * (change - (p * change).sum(axis=1, keepdims=True))

    return -(y * log_p).sum(axis=1), p - y, curve


@compiled
def _solve(design: Design, offset: Array, y: Array, weight: Array, start: Array) -> Minimum:
    likelihood = _binary if y.shape[1] == 1 else _softmax
    forward = design.times

    def backward(residual: Array) -> Array:
        return jax.linear_transpose(forward, start)(weight[:, None] * residual)[0]

    def objective(z: Array) -> Array:
        return weight @ likelihood(offset + forward(z), y)[0] + jnp.vdot(z, z) / 2

    def newton_step(z: Array) -> tuple[Array, Array]:
        _, slope, curve = likelihood(offset + forward(z), y)
        gradient = backward(slope) + z
        step, _ = cg(lambda v: backward(curve(forward(v))) + v, -gradient, tol=1e-4, maxiter=1000)
        return gradient, step

    return minimise(objective, newton_step, start, tolerance=1e-14)
