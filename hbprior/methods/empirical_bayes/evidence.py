"""The old tasks' marginal likelihood under Σₖ πₖ N(μₖ, Σ), and its gradients, by Laplace.

For one task with posterior mean m and covariance S, let g = Σ⁻¹(m - μ) and J = Σ⁻¹ - Σ⁻¹SΣ⁻¹.
The log evidence has gradient g in μ and ½(ggᵀ - J) in Σ, and J is its information about μ.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy import linalg, special

from hbprior.model.covariance import Dense
from hbprior.model.distributions import Gaussian
from hbprior.model.families.noise import Weighing
from hbprior.model.family import Family, Residuals, mixed
from hbprior.solve.batch import Batch, batches, laplace_of_each
from hbprior.solve.objective import Laplace, Problem
from hbprior.solve.reweighting import Reweighted

# Loose, because every solve starts from the last one's answer and ends with a full Newton step.
_TOLERANCE = 1e-2
_SLOWER_WITH_CLASSES = 15  # each multiplication, as measured


class Population(NamedTuple):
    """π, one μ for each cluster, the Σ within clusters, and how labels follow from scores."""

    shares: np.ndarray
    means: np.ndarray
    covariance: np.ndarray
    family: Family


class Statistics(NamedTuple):
    """Sums over each cluster's tasks of g, ggᵀ and J; and each task's cluster and weights.

    `residuals` are for the rows at `Evidence.positions`, and `family` is refitted to them.
    """

    log_evidence: float
    score: np.ndarray
    scatter: np.ndarray
    information: np.ndarray
    membership: np.ndarray
    weights: np.ndarray
    converged: bool
    residuals: Residuals
    family: Family


class _Progress(NamedTuple):
    """Where a batch's solves ended: for each cluster, the modes and the weighing of the rows."""

    modes: np.ndarray
    weighings: list[Weighing | None]


class Evidence:
    """Evaluates populations on fixed tasks, each time starting from the previous modes.

    `budget` is in multiplications rather than seconds, so that a result is the same anywhere.
    """

    def __init__(
        self,
        problem: Problem,
        members: Sequence[np.ndarray],
        is_slope: np.ndarray,
        n_jobs: int | None,
        budget: float = np.inf,
    ) -> None:
        self.n_tasks, self.width, self.budget = len(members), len(is_slope), budget
        self.is_slope, n_scores = is_slope, len(is_slope) // problem.design.shape[1]
        self._batches = list(batches(problem, members, n_scores))
        self.positions = np.concatenate([batch.positions for batch in self._batches])
        self._cells = sum(batch.real.size for batch in self._batches) * n_scores * self.width
        self._cells *= _SLOWER_WITH_CLASSES if n_scores > 1 else 1
        self._order = np.argsort(np.concatenate([batch.tasks for batch in self._batches]))
        self._progress: Sequence[_Progress | None] = [None] * len(self._batches)
        self._n_jobs = n_jobs

    @property
    def is_spent(self) -> bool:
        return self.budget <= 0

    def __call__(self, population: Population) -> Statistics:
        n_clusters = len(population.shares)
        over_rows = (1 + n_clusters) * self._cells * self.width
        self.budget -= over_rows + 4 * (n_clusters * self.width) ** 3
        root = np.linalg.cholesky(population.covariance)
        unroot = linalg.solve_triangular(root, np.eye(self.width), lower=True)
        results = Parallel(self._n_jobs, prefer="threads")(
            delayed(_batch_statistics)(batch, progress, population, root, unroot)
            for batch, progress in zip(self._batches, self._progress, strict=True)
        )
        parts, self._progress = zip(*results, strict=True)
        residuals = Residuals(
            *map(np.concatenate, zip(*(it.residuals for it in parts), strict=True))
        )
        return Statistics(
            sum(part.log_evidence for part in parts),
            sum(part.score for part in parts) @ unroot,
            unroot.T @ sum(part.scatter for part in parts) @ unroot,
            unroot.T @ sum(part.information for part in parts) @ unroot,
            np.vstack([part.membership for part in parts])[self._order],
            np.vstack([part.weights for part in parts])[self._order],
            all(part.converged for part in parts),
            residuals,
            population.family.refitted(residuals),
        )


def _batch_statistics(
    batch: Batch,
    before: _Progress | None,
    population: Population,
    root: np.ndarray,
    unroot: np.ndarray,
) -> tuple[Statistics, _Progress]:
    """One batch's statistics in whitened coordinates, where g = z and J = I - S."""
    count, means, family = len(batch.real), population.means[:, None], population.family
    problems, bases = batch.whitened(Gaussian(population.means[0], Dense(root)))
    if before is None or len(before.modes) != len(means):
        modes, weighing = (
            (means, None) if before is None else (before.modes[0], before.weighings[0])
        )
        before = _Progress(
            np.broadcast_to(modes, (len(means), count, len(root))), [weighing] * len(means)
        )

    def lift(coordinates: np.ndarray) -> np.ndarray:
        return coordinates if bases is None else np.einsum("tdm,ktm->ktd", bases, coordinates)

    starts = (before.modes - means) @ unroot.T
    starts = starts if bases is None else np.einsum("tdm,ktd->ktm", bases, starts)
    each = [
        laplace_of_each(
            family, problems._replace(offset=batch.scores(mean)), start, _TOLERANCE, weighing
        )
        for mean, start, weighing in zip(population.means, starts, before.weighings, strict=True)
    ]
    fits = Laplace(*map(np.array, zip(*(found.fit for found in each), strict=True)))

    real = len(batch.tasks)
    log_joint = np.log(population.shares)[:, None] + fits.log_evidence
    membership = special.softmax(log_joint, axis=0) * (np.arange(count) < real)
    z = lift(fits.mode + fits.skew)
    weighted = membership[:, :, None] * z
    explained = membership[:, :, None, None] * (np.eye(starts.shape[2]) - fits.covariance)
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
        _residuals(batch, family, each, membership),
        family,
    )
    return statistics, _Progress(means + lift(fits.mode) @ root.T, [it.next for it in each])


def _residuals(
    batch: Batch, family: Family, fits: Sequence[Reweighted[Laplace]], membership: np.ndarray
) -> Residuals:
    def over_clusters(values: Iterable[np.ndarray]) -> np.ndarray:
        return mixed(membership, list(values))[batch.real]

    trust = precision = np.ones(len(batch.positions))
    if weigher := family.weigher:
        used = [each.used for each in fits if each.used]
        trust = over_clusters(each.trust for each in used)
        precision = over_clusters(weigher.weights(each, np.ones(1)) for each in used)
    return Residuals(
        batch.padded.y[batch.real],
        over_clusters(each.fit.scores for each in fits),
        over_clusters(each.fit.variances for each in fits),
        batch.padded.weight[batch.real],
        trust,
        precision,
        batch.tasks[batch.real.nonzero()[0]],
    )
