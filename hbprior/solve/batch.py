"""Many small fits in one call."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hbprior.model.distributions import Gaussian
from hbprior.model.families.yes_no import YES_NO
from hbprior.model.family import Family
from hbprior.model.fitted import Labelled
from hbprior.model.matrices import Matrix, as_dense
from hbprior.solve.objective import Problem, map_estimate
from hbprior.solve.runtime import compiled, pad, padded_size
from hbprior.solve.single import posterior_under

_CELLS_IN_A_BATCH = 1_000_000
_NEGLIGIBLE_ROWS = 4096
_WIDEST_MADE_DENSE = 1024


class Batch(NamedTuple):
    """Tasks padded to one shape. `tasks` holds the positions of the real ones, which come first."""

    tasks: np.ndarray
    rows: np.ndarray
    y: np.ndarray
    weight: np.ndarray


def batches(rows: Matrix, y: np.ndarray, members: Sequence[np.ndarray]) -> Iterator[Batch]:
    """Stack ragged tasks, given as lists of row positions, into a few rectangular shapes."""
    sizes = np.array([len(each) for each in members])
    waiting = np.argsort(-sizes, kind="stable")
    while len(waiting):
        height = padded_size(sizes[waiting[0]], steps_per_doubling=4)
        # Smaller tasks join for as long as padding at most doubles the work.
        padded_rows = height * np.arange(1, len(waiting) + 1)
        joined = np.count_nonzero(padded_rows <= 2 * sizes[waiting].cumsum() + _NEGLIGIBLE_ROWS)
        group, waiting = waiting[:joined], waiting[joined:]
        n_batches = min(joined, -(-joined * height * rows.shape[1] // _CELLS_IN_A_BATCH))
        count = padded_size(-(-joined // n_batches), steps_per_doubling=8, least=1)
        for start in range(0, joined, count):
            tasks = group[start : start + count]
            real = np.arange(height) < pad(sizes[tasks], count)[:, None]
            chosen = np.concatenate([members[task] for task in tasks])
            stacked_rows, stacked_y = np.zeros((*real.shape, rows.shape[1])), np.zeros(real.shape)
            stacked_rows[real], stacked_y[real] = as_dense(rows[chosen]), y[chosen]
            yield Batch(tasks, stacked_rows, stacked_y, real.astype(float))


def reduce_rows(designs: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Whitened designs in the smaller of their row and weight dimensions.

    Where that is the rows', the orthonormal bases that lead back to z come too.
    """
    if 2 * designs.shape[1] > designs.shape[2]:
        return designs, None
    bases, triangles = np.linalg.qr(designs.mT)
    return triangles.mT, bases


def fit_many(
    prior: Gaussian,
    rows: Matrix,
    y: np.ndarray,
    members: Sequence[np.ndarray],
    family: Family = YES_NO,
) -> tuple[np.ndarray, np.ndarray]:
    """Each task's MAP weights under one prior, and whether each solve converged."""
    if not isinstance(rows, np.ndarray) and rows.shape[1] > _WIDEST_MADE_DENSE:
        fits = [
            posterior_under(prior, Labelled.of(rows[each], y[each]), family) for each in members
        ]
        return np.hstack([fit.mode for fit in fits]).T, np.array([fit.converged for fit in fits])

    weights, converged = np.empty((len(members), rows.shape[1])), np.empty(len(members), bool)
    for batch in batches(rows, y, members):
        whitened = prior.covariance.whiten(batch.rows.reshape(-1, rows.shape[1]))
        designs, bases = reduce_rows(whitened.reshape(*batch.y.shape, -1))
        problems = Problem(designs, batch.rows @ prior.mean, batch.y, batch.weight)
        z, done = _map_estimates(family, problems)
        z = z if bases is None else np.einsum("tkm,tm->tk", bases, z)
        real = len(batch.tasks)
        weights[batch.tasks] = prior.covariance.colour(z[:real].T).T
        converged[batch.tasks] = done[:real]
    return prior.mean + weights, converged


@compiled
def _map_estimates(family: Family, problems: Problem) -> tuple[Array, Array]:
    start = jnp.zeros(problems.design.shape[2])
    found = jax.vmap(lambda problem: map_estimate(family, problem, start, 1e-10))(problems)
    return found.point, found.converged
