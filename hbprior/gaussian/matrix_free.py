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

from hbprior.gaussian.covariance import Matrix
from hbprior.gaussian.logistic import log_loss, slope_and_curvature
from hbprior.gaussian.newton import Minimum, minimise
from hbprior.gaussian.runtime import compiled, pad, padded_size


class Entries(NamedTuple):
    """The non-zero entries of a sparse design."""

    rows: Array | np.ndarray
    columns: Array | np.ndarray
    values: Array | np.ndarray


def solve(design: Matrix, offset: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Minimum:
    """The MAP estimate of z. `y` is a column of 0/1, or a row of indicators for each label."""
    width = design.shape[1]
    rows, columns = (padded_size(size, steps_per_doubling=2) for size in design.shape)
    operator: np.ndarray | Entries
    if isinstance(design, np.ndarray):
        operator = pad(design, rows, columns)
    else:
        entries = design.tocoo()
        room = padded_size(entries.nnz, steps_per_doubling=2)
        operator = Entries(*(pad(part, room) for part in (entries.row, entries.col, entries.data)))
    start = np.zeros((columns, y.shape[1]))
    minimum = _solve(operator, pad(offset, rows), pad(y, rows), pad(weight, rows), start)
    return minimum._replace(point=minimum.point[:width])


def _binary(logits: Array, y: Array) -> tuple[Array, Array, Callable[[Array], Array]]:
    slope, curvature = slope_and_curvature(logits, y)
    return log_loss(logits, y)[:, 0], slope, lambda change: curvature * change


def _softmax(logits: Array, y: Array) -> tuple[Array, Array, Callable[[Array], Array]]:
    log_p = jax.nn.log_softmax(logits)
    p = jnp.exp(log_p)

    def curve(change: Array) -> Array:
        return p * (change - (p * change).sum(axis=1, keepdims=True))

    return -(y * log_p).sum(axis=1), p - y, curve


def _product(design: Array | Entries, z: Array, height: int) -> Array:
    if not isinstance(design, Entries):
        return design @ z
    return jax.ops.segment_sum(design.values[:, None] * z[design.columns], design.rows, height)


@compiled
def _solve(
    design: Array | Entries, offset: Array, y: Array, weight: Array, start: Array
) -> Minimum:
    likelihood = _binary if y.shape[1] == 1 else _softmax

    def forward(z: Array) -> Array:
        return _product(design, z, len(y))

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
