"""Newton–CG, for when the Hessian is too large to form: large sparse data, or many classes.

It solves for z with one column for each score, or a plain vector if there is only one.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.sparse.linalg import cg
from scipy import sparse

from hbprior.families.family import Family, Values
from hbprior.inference.newton import Minimum, minimise
from hbprior.inference.objective import Problem
from hbprior.inference.runtime import compiled, pad, padded_size
from hbprior.matrices import as_dense, mostly_filled


class SparseDesign(NamedTuple):
    """The columns that are mostly filled, then the non-zero entries of the others."""

    filled: Values
    rows: Values
    columns: Values
    values: Values

    def times(self, z: Array) -> Array:
        thin = (self.values * z[self.columns].T).T
        from_thin = jax.ops.segment_sum(thin, self.rows, len(self.filled))
        return self.filled @ z[: self.filled.shape[1]] + from_thin


def solve(family: Family, problem: Problem) -> Minimum:
    """The MAP estimate of z. The problem has one design and one offset for all the scores."""
    design, offset, y, weight = problem
    each_score = (family.n_scores,) if family.n_scores > 1 else ()
    offset = offset[:, None] if each_score else offset
    is_filled = mostly_filled(design)
    filled, thin = as_dense(design[:, is_filled]), sparse.coo_array(design[:, ~is_filled])
    sizes = *filled.shape, thin.shape[1], thin.nnz
    height, n_filled, n_thin, room = (padded_size(size, steps_per_doubling=2) for size in sizes)
    entries = (pad(part, room) for part in (thin.row, n_filled + thin.col, thin.data))
    labels = (pad(part, height) for part in (offset, y.astype(float), weight))
    start = np.zeros((n_filled + n_thin, *each_score))
    minimum = _solve(
        family, Problem(SparseDesign(pad(filled, height, n_filled), *entries), *labels), start
    )
    places = np.where(is_filled, is_filled.cumsum(), n_filled + (~is_filled).cumsum()) - 1
    return minimum._replace(point=minimum.point[places])


@compiled
def _solve(family: Family, problem: Problem, start: Array) -> Minimum:
    design, offset, y, weight = problem
    forward = design.times

    def backward(residual: Array) -> Array:
        return jax.linear_transpose(forward, start)((weight * residual.T).T)[0]

    def objective(z: Array) -> Array:
        return weight @ family.loss(offset + forward(z), y) + jnp.vdot(z, z) / 2

    def newton_step(z: Array) -> tuple[Array, Array]:
        by_score, loss_hessian_times = family.derivatives(offset + forward(z), y)
        gradient = backward(by_score) + z

        def hessian_times(change: Array) -> Array:
            return backward(loss_hessian_times(forward(change)[..., None])[..., 0]) + change

        return gradient, cg(hessian_times, -gradient, tol=1e-4, maxiter=1000)[0]

    return minimise(objective, newton_step, start, tolerance=1e-14)
