"""The old tasks' marginal likelihood under Σₖ πₖ N(μₖ, Σ), and its gradients, by Laplace.

For one task with posterior mean m and covariance S, let g = Σ⁻¹(m - μ) and J = Σ⁻¹ - Σ⁻¹SΣ⁻¹.
The log evidence has gradient g in μ and ½(ggᵀ - J) in Σ, and J is its information about μ.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from joblib import Parallel, delayed
from scipy import linalg, special

from hbprior.model.family import Family
from hbprior.model.matrices import Matrix
from hbprior.solve.batch import Batch, batches, reduce_rows
from hbprior.solve.objective import Laplace, Problem, laplace
from hbprior.solve.runtime import compiled

# Loose, because every solve starts from the last one's answer and ends with a full Newton step.
_TOLERANCE = 1e-2

_laplace = compiled(jax.vmap(laplace, in_axes=(None, 0, 0, None)))


class Population(NamedTuple):
    """π, one μ for each cluster, and the Σ within clusters."""

    shares: np.ndarray
    means: np.ndarray
    covariance: np.ndarray


class Statistics(NamedTuple):
    """Sums over each cluster's tasks of g, ggᵀ and J; and each task's cluster and weights."""

    log_evidence: float
    score: np.ndarray
    scatter: np.ndarray
    information: np.ndarray
    membership: np.ndarray
    weights: np.ndarray
    converged: bool


class Evidence:
    """Evaluates populations on fixed tasks, each time starting from the previous modes.

    `budget` is in multiplications rather than seconds, so that a result is the same anywhere.
    """

    def __init__(
        self,
        family: Family,
        rows: Matrix,
        is_slope: np.ndarray,
        y: np.ndarray,
        members: Sequence[np.ndarray],
        n_jobs: int | None,
        budget: float = np.inf,
    ) -> None:
        self.n_tasks, self.width, self._budget = len(members), rows.shape[1], budget
        self.family, self.is_slope = family, is_slope
        self._batches = list(batches(rows, y, members))
        self._cells = sum(batch.rows.size for batch in self._batches)
        self._order = np.argsort(np.concatenate([batch.tasks for batch in self._batches]))
        self._modes: Sequence[np.ndarray | None] = [None] * len(self._batches)
        self._n_jobs = n_jobs

    @property
    def is_spent(self) -> bool:
        return self._budget <= 0

    def __call__(self, population: Population) -> Statistics:
        n_clusters = len(population.shares)
        over_rows = (1 + n_clusters) * self._cells * self.width
        self._budget -= over_rows + 4 * (n_clusters * self.width) ** 3
        root = np.linalg.cholesky(population.covariance)
        unroot = linalg.solve_triangular(root, np.eye(self.width), lower=True)
        results = Parallel(self._n_jobs, prefer="threads")(
            delayed(_batch_statistics)(self.family, batch, modes, population, root, unroot)
            for batch, modes in zip(self._batches, self._modes, strict=True)
        )
        parts, self._modes = zip(*results, strict=True)
        return Statistics(
            sum(part.log_evidence for part in parts),
            sum(part.score for part in parts) @ unroot,
            unroot.T @ sum(part.scatter for part in parts) @ unroot,
            unroot.T @ sum(part.information for part in parts) @ unroot,
            np.vstack([part.membership for part in parts])[self._order],
            np.vstack([part.weights for part in parts])[self._order],
            all(part.converged for part in parts),
        )


def _batch_statistics(
    family: Family,
    batch: Batch,
    modes: np.ndarray | None,
    population: Population,
    root: np.ndarray,
    unroot: np.ndarray,
) -> tuple[Statistics, np.ndarray]:
    """One batch's statistics in whitened coordinates, where g = z and J = I - S; and its modes."""
    count, height, width = batch.rows.shape
    design, bases = reduce_rows((batch.rows.reshape(-1, width) @ root).reshape(count, height, -1))
    means = population.means[:, None]
    if modes is None or len(modes) != len(means):
        modes = np.broadcast_to(means if modes is None else modes[0], (len(means), count, width))

    def lift(coordinates: np.ndarray) -> np.ndarray:
        return coordinates if bases is None else np.einsum("tdm,ktm->ktd", bases, coordinates)

    starts = (modes - means) @ unroot.T
    starts = starts if bases is None else np.einsum("tdm,ktd->ktm", bases, starts)
    each = [
        _laplace(
            family, Problem(design, batch.rows @ mean, batch.y, batch.weight), start, _TOLERANCE
        )
        for mean, start in zip(population.means, starts, strict=True)
    ]
    fits = Laplace(*map(np.array, zip(*each, strict=True)))

    real = len(batch.tasks)
    log_joint = np.log(population.shares)[:, None] + fits.log_evidence
    membership = special.softmax(log_joint, axis=0) * (np.arange(count) < real)
    z = lift(fits.mode + fits.skew)
    weighted = membership[:, :, None] * z
    explained = membership[:, :, None, None] * (np.eye(design.shape[2]) - fits.covariance)
    if bases is None:
        information = explained.sum(axis=1)
    else:
        information = np.tensordot(bases @ explained, bases, axes=((1, 3), (0, 2)))
    statistics = Statistics(
        special.logsumexp(log_joint[:, :real], axis=0).sum(),
        weighted.sum(axis=1),
        weighted.mT @ z,
        information,
        membership.T[:real],
        np.einsum("kt,ktd->td", membership, means + z @ root.T)[:real],
        fits.converged[:, :real].all(),
    )
    return statistics, means + lift(fits.mode) @ root.T
