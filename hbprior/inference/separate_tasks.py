"""Many small fits in one call, of tasks that share nothing but their prior."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from hbprior.families.family import Family
from hbprior.families.yes_no import YES_NO
from hbprior.inference.batches import Batch, batches
from hbprior.inference.labelled import Labelled
from hbprior.inference.objective import Problem, laplace, mode_of
from hbprior.inference.posteriors import posterior_of, settled_posterior, weights_at
from hbprior.inference.runtime import compiled
from hbprior.inference.single import LAPLACE, Route, posterior_under
from hbprior.latent.distributions import Gaussian
from hbprior.latent.posterior import GaussianPosterior, Subspace
from hbprior.matrices import by_score

_WIDEST_MADE_DENSE = 1024
_TASKS_IN_CACHE = 256  # so few go through all their steps without leaving the processor's cache
_TOLERANCE = 1e-10


def stack_under(
    prior: Gaussian, family: Family, batch: Batch, padded: Problem, route: Route = LAPLACE
) -> GaussianPosterior:
    """The posterior of each real task in the batch, whose rows are `padded`."""
    problems, subspace = _whitened(prior, padded)
    if route.is_by_passes(family):
        posterior = settled_posterior(prior, family, problems, subspace, route.needs_mode)
    else:
        in_z = (_jitted(laplace) if batch.is_compiled else laplace)(family, problems, _TOLERANCE)
        posterior = posterior_of(prior, family.n_scores, subspace, in_z)
    return posterior.take(slice(len(batch.tasks)))


def fit_many(
    prior: Gaussian, problem: Problem, members: Sequence[np.ndarray], family: Family = YES_NO
) -> tuple[np.ndarray, np.ndarray]:
    """Each task's MAP weights under one prior, jitted, and whether each solve converged."""
    rows, offset, y, weight = problem
    if not isinstance(rows, np.ndarray) and rows.shape[1] > _WIDEST_MADE_DENSE:
        labelled = Labelled(rows, y, weight)
        fits = [
            posterior_under(prior, labelled.take(task), family, offset=offset[task])
            for task in members
        ]
        weights = np.array([fit.mode.mT.ravel() for fit in fits])
        return weights, np.concatenate([fit.converged for fit in fits])
    weights, converged = np.empty((len(members), len(prior.mean))), np.empty(len(members), bool)
    sizes, cells = np.array([*map(len, members)]), len(prior.mean) * family.n_scores
    for batch in batches(sizes, np.concatenate(members).astype(int), cells, is_compiled=True):
        if family.robust:
            stack = stack_under(prior, family, batch, batch.of(problem))
            modes, done = stack.mode[..., 0], stack.converged
        else:
            problems, subspace = _whitened(prior, batch.of(problem))
            z, _, done, _ = _jitted(mode_of)(family, problems, _TOLERANCE)
            modes = weights_at(prior, subspace, z)
        real = slice(len(batch.tasks))
        weights[batch.tasks], converged[batch.tasks] = modes[real], done[real]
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
        return jax.lax.map(
            lambda problem: solve(family, problem, tolerance), problems, batch_size=at_once
        )

    return compiled(each_task)
