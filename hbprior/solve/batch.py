"""Many small fits in one call."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hbprior.model.distributions import Gaussian
from hbprior.model.families.noise import Weighing
from hbprior.model.families.yes_no import YES_NO
from hbprior.model.family import Family
from hbprior.model.fitted import Labelled
from hbprior.model.matrices import as_dense, by_score
from hbprior.model.stack import Stack
from hbprior.solve.objective import Laplace, Problem, laplace, map_estimate
from hbprior.solve.reweighting import Reweighted, reweighted
from hbprior.solve.runtime import compiled, pad, padded_size
from hbprior.solve.single import posterior_under

_CELLS_IN_A_BATCH = 1_000_000
_NEGLIGIBLE_ROWS = 4096
_WIDEST_MADE_DENSE = 1024
_TOLERANCE = 1e-10

_laplace = compiled(jax.vmap(laplace, in_axes=(None, 0, 0, None)))


class Batch(NamedTuple):
    """Tasks padded to one shape. `tasks` holds the positions of the real ones, which come first.

    The places marked `real` hold the rows at `positions`.
    """

    tasks: np.ndarray
    real: np.ndarray
    positions: np.ndarray
    padded: Problem

    def whitened(self, prior: Gaussian) -> tuple[Problem, np.ndarray | None]:
        """In the smaller of the row and weight dimensions.

        Where that is the rows', the orthonormal bases that lead back to z come too.
        """
        rows, count = self.rows(len(prior.mean)), len(self.real)
        designs = prior.covariance.whiten(rows.reshape(-1, rows.shape[-1]))
        designs, bases = designs.reshape(count, -1, designs.shape[1]), None
        if 2 * designs.shape[1] <= designs.shape[2]:
            bases, triangles = np.linalg.qr(designs.mT)
            designs = triangles.mT
        designs = designs.reshape(*rows.shape[:-1], -1)
        return self.padded._replace(design=designs, offset=self.scores(prior.mean)), bases

    def rows(self, n_weights: int) -> np.ndarray:
        rows = self.padded.design
        return rows if n_weights == rows.shape[-1] else by_score(rows, n_weights // rows.shape[-1])

    def scores(self, weights: np.ndarray) -> np.ndarray:
        rows, offset = self.padded.design, self.padded.offset
        return offset + (rows @ weights.reshape(-1, rows.shape[-1]).T).reshape(offset.shape)


def batches(problem: Problem, members: Sequence[np.ndarray], n_scores: int = 1) -> Iterator[Batch]:
    """Stack ragged tasks, given as lists of row positions, into a few rectangular shapes."""
    sizes, cells_in_a_row = np.array([*map(len, members)]), problem.design.shape[1] * n_scores**2
    waiting = np.argsort(-sizes, kind="stable")
    while len(waiting):
        height = padded_size(sizes[waiting[0]], steps_per_doubling=4)
        # Smaller tasks join for as long as padding at most doubles the work.
        padded_rows = height * np.arange(1, len(waiting) + 1)
        is_cheap = padded_rows <= 2 * sizes[waiting].cumsum() + _NEGLIGIBLE_ROWS
        joined = np.count_nonzero(is_cheap & (height <= 2 * sizes[waiting] + _NEGLIGIBLE_ROWS))
        group, waiting = waiting[:joined], waiting[joined:]
        n_batches = min(joined, -(-joined * height * cells_in_a_row // _CELLS_IN_A_BATCH))
        count = padded_size(-(-joined // n_batches), steps_per_doubling=8, least=1)
        for start in range(0, joined, count):
            tasks = group[start : start + count]
            real = np.arange(height) < pad(sizes[tasks], count)[:, None]
            chosen = np.concatenate([members[task] for task in tasks])
            padded = Problem(*(np.zeros(real.shape + part.shape[1:]) for part in problem))
            for whole, part in zip(problem, padded, strict=True):
                part[real] = as_dense(whole[chosen])
            yield Batch(tasks, real, chosen, padded)


def laplace_of_each(
    family: Family,
    problems: Problem,
    starts: np.ndarray,
    tolerance: float,
    resumed: Weighing | None = None,
) -> Reweighted[Laplace]:
    def solve(weighted: Problem) -> Laplace:
        return _laplace(family, weighted, starts, tolerance)

    found = reweighted(family, problems, solve, attrgetter("scores", "variances"), resumed)
    evidence = found.fit.log_evidence + found.extra_evidence
    return found._replace(fit=found.fit._replace(log_evidence=evidence), extra_evidence=0.0)


def stack_under(prior: Gaussian, family: Family, batch: Batch) -> Stack:
    """The posterior of each real task in the batch."""
    (problems, bases), real = batch.whitened(prior), slice(len(batch.tasks))
    starts = np.zeros((len(batch.real), problems.design.shape[-1]))
    fit, _, used, weighing = laplace_of_each(family, problems, starts, _TOLERANCE)
    z = np.stack([fit.mode, fit.mode + fit.skew], axis=-1)
    z = (z if bases is None else bases @ z)[real]
    weights = prior.mean + prior.covariance.colour(z.transpose(1, 2, 0).reshape(z.shape[1], -1)).T
    mode, mean = weights.reshape(2, len(z), family.n_scores, -1).mT
    return Stack(
        mode,
        mean,
        None if bases is None else bases[real],
        np.eye(starts.shape[1]) - fit.covariance[real],
        fit.log_evidence[real],
        fit.converged[real],
        np.hstack(weighing.noise)[real] if weighing else None,
        used.trust[real] if used else None,
    )


def fit_many(
    prior: Gaussian, problem: Problem, members: Sequence[np.ndarray], family: Family = YES_NO
) -> tuple[np.ndarray, np.ndarray]:
    """Each task's MAP weights under one prior, and whether each solve converged."""
    rows, offset, y, weight = problem
    if not isinstance(rows, np.ndarray) and rows.shape[1] > _WIDEST_MADE_DENSE:
        labelled = ((Labelled(rows[own], y[own], weight[own]), offset[own]) for own in members)
        fits = [posterior_under(prior, each, family, offset=fixed) for each, fixed in labelled]
        weights = np.array([fit.mode.T.ravel() for fit in fits])
        return weights, np.array([fit.converged for fit in fits])

    weights, converged = np.empty((len(members), len(prior.mean))), np.empty(len(members), bool)
    for batch in batches(problem, members, family.n_scores):
        problems, bases = batch.whitened(prior)
        if family.weigher:
            starts = np.zeros((len(batch.real), problems.design.shape[-1]))
            found = laplace_of_each(family, problems, starts, _TOLERANCE).fit
            z, done = found.mode, found.converged
        else:
            z, done = _map_estimates(family, problems)
        z = z if bases is None else np.einsum("tkm,tm->tk", bases, z)
        real = len(batch.tasks)
        weights[batch.tasks] = prior.covariance.colour(z[:real].T).T
        converged[batch.tasks] = done[:real]
    return prior.mean + weights, converged


@compiled
def _map_estimates(family: Family, problems: Problem) -> tuple[Array, Array]:
    start = jnp.zeros(problems.design.shape[-1])
    found = jax.vmap(lambda problem: map_estimate(family, problem, start, _TOLERANCE))(problems)
    return found.point, found.converged
