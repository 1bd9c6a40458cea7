"""Many small fits in one call."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from hbprior.families.family import Family
from hbprior.families.yes_no import YES_NO
from hbprior.inference.fitted import Labelled
from hbprior.inference.objective import Approximation, Problem, laplace, mode_of
from hbprior.inference.posteriors import posterior_of, weights_at, with_noise
from hbprior.inference.reweighting import reweighted
from hbprior.inference.runtime import compiled, padded_size
from hbprior.inference.single import posterior_under
from hbprior.latent.distributions import Gaussian
from hbprior.latent.posterior import Posterior, Subspace
from hbprior.matrices import Matrix, as_dense, by_score

_CELLS_IN_A_BATCH = 1_000_000
_NEGLIGIBLE_ROWS = 256
_WORTH_COMPILING = 80_000  # rows: for fewer, compiling takes longer than NumPy does
_WIDEST_MADE_DENSE = 1024
_TASKS_IN_CACHE = 256  # so few go through all their steps without leaving the processor's cache
_TOLERANCE = 1e-10


class Batch(NamedTuple):
    """Tasks of like size, as a rectangle of the positions of their rows.

    `tasks` lists the real ones, which come first. A place that is not `real` repeats some row.
    """

    tasks: np.ndarray
    real: np.ndarray
    positions: np.ndarray
    is_compiled: bool

    def take(self, values: Matrix) -> np.ndarray:
        found = as_dense(values[self.positions.ravel()]).astype(float, copy=False)
        return found.reshape(*self.real.shape, *found.shape[1:])

    def of(self, problem: Problem) -> Problem:
        design, offset, y, weight = map(self.take, problem)
        return Problem(design, offset, y, weight * self.real)


def batches(
    sizes: np.ndarray, rows: np.ndarray, cells_in_a_row: int, is_compiled: bool | None = None
) -> Iterator[Batch]:
    """`rows` lists each task's in turn. For JAX, the shapes are rounded up to a few."""
    is_compiled = len(rows) >= _WORTH_COMPILING if is_compiled is None else is_compiled
    slack, negligible = (2, 16 * _NEGLIGIBLE_ROWS) if is_compiled else (1.2, _NEGLIGIBLE_ROWS)
    starts, waiting = sizes.cumsum() - sizes, np.argsort(-sizes, kind="stable")
    while len(waiting):
        height = int(sizes[waiting[0]])
        height = padded_size(height, steps_per_doubling=4, least=1) if is_compiled else height
        # Smaller tasks join for as long as padding adds little work.
        padded_rows = height * np.arange(1, len(waiting) + 1)
        is_cheap = padded_rows <= slack * sizes[waiting].cumsum() + negligible
        joined = int(np.sum(is_cheap & (height <= 2 * sizes[waiting] + negligible)))
        group, waiting = waiting[:joined], waiting[joined:]
        count = -(-joined // min(joined, -(-joined * height * cells_in_a_row // _CELLS_IN_A_BATCH)))
        count = padded_size(count, steps_per_doubling=8, least=1) if is_compiled else count
        for tasks in np.split(group, range(count, joined, count)):
            padded = np.resize(tasks, count) if is_compiled else tasks
            real = np.arange(height) < sizes[padded, None]
            real[len(tasks) :] = False
            positions = rows[starts[padded, None] + np.arange(height) * real]
            yield Batch(tasks, real, positions, is_compiled)


def stack_under(
    prior: Gaussian,
    family: Family,
    batch: Batch,
    padded: Problem,
    approximate: Callable[..., Approximation] = laplace,
) -> Posterior:
    """The posterior of each real task in the batch, whose rows are `padded`."""
    problems, subspace = _whitened(prior, padded)
    solve = partial(_jitted(approximate) if batch.is_compiled else approximate, family)
    rounds = reweighted(
        family, problems, lambda it: solve(it, _TOLERANCE), attrgetter("scores", "variances")
    )
    posterior = posterior_of(prior, family.n_scores, subspace, rounds.fit)
    return with_noise(posterior, rounds).take(slice(len(batch.tasks)))


def fit_many(
    prior: Gaussian, problem: Problem, members: Sequence[np.ndarray], family: Family = YES_NO
) -> tuple[np.ndarray, np.ndarray]:
    """Each task's MAP weights under one prior, jitted, and whether each solve converged."""
    rows, offset, y, weight = problem
    if not isinstance(rows, np.ndarray) and rows.shape[1] > _WIDEST_MADE_DENSE:
        labelled = ((Labelled(rows[own], y[own], weight[own]), offset[own]) for own in members)
        fits = [posterior_under(prior, each, family, offset=fixed) for each, fixed in labelled]
        weights = np.array([fit.mode.mT.ravel() for fit in fits])
        return weights, np.concatenate([fit.converged for fit in fits])
    weights, converged = np.empty((len(members), len(prior.mean))), np.empty(len(members), bool)
    sizes, cells = np.array([*map(len, members)]), len(prior.mean) * family.n_scores
    for batch in batches(sizes, np.concatenate(members).astype(int), cells, is_compiled=True):
        if family.robust:
            stack = stack_under(prior, family, batch, batch.of(problem))
            found, done = stack.mode[..., 0], stack.converged
        else:
            problems, subspace = _whitened(prior, batch.of(problem))
            z, _, done, _ = _jitted(mode_of)(family, problems, _TOLERANCE)
            found = weights_at(prior, subspace, z)
        real = slice(len(batch.tasks))
        weights[batch.tasks], converged[batch.tasks] = found[real], done[real]
    return weights, converged


def _whitened(prior: Gaussian, padded: Problem) -> tuple[Problem, Subspace]:
    """In the smaller of the row and weight dimensions."""
    rows, width = padded.design, padded.design.shape[-1]
    offset = padded.offset + (rows @ prior.mean.reshape(-1, width).T).reshape(padded.offset.shape)
    rows = rows if len(prior.mean) == width else by_score(rows, len(prior.mean) // width)
    designs = prior.covariance.whiten(rows.reshape(-1, rows.shape[-1]))
    designs, bases = designs.reshape(len(rows), -1, designs.shape[1]), None
    if 2 * designs.shape[1] <= designs.shape[2]:
        bases, triangles = np.linalg.qr(designs.mT)
        designs = triangles.mT
    problem = padded._replace(design=designs.reshape(*rows.shape[:-1], -1), offset=offset)
    return problem, Subspace(prior.covariance.n_directions, basis=bases)


@cache
def _jitted(solve: Callable[..., Any]) -> Callable[..., Any]:
    import jax

    def each_task(family: Family, problems: Problem, tolerance: float) -> Any:
        n_tasks = len(problems.y)
        at_once = n_tasks if n_tasks % _TASKS_IN_CACHE else _TASKS_IN_CACHE
        return jax.lax.map(lambda it: solve(family, it, tolerance), problems, batch_size=at_once)

    return compiled(each_task)
