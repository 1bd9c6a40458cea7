"""A pass takes each label's site, integrates the tasks out, and finds where to take the next sites.

Passes run in NumPy: they minimise nothing, and are over before JAX would have compiled.
"""

from typing import NamedTuple

import numpy as np

from hbprior.families.family import Family
from hbprior.families.noise import ROUNDS
from hbprior.inference.elimination import Elimination, Solution
from hbprior.inference.objective import Approximation, Problem
from hbprior.inference.sites import RELAXATION, Marginals, Sites
from hbprior.matrices import squared_lengths

MOST_PASSES = 300
SETTLED = 1e-4  # a move in a score; the pass that it leads to is several times closer still


class Pass(NamedTuple):
    """One batch after a pass from the marginals `before`, with its scores' `mean` and `covariance`.

    `shared_root` is a root of what doubt in shared effects adds, once the tasks adjust to it.
    """

    elimination: Elimination
    solution: Solution
    shared_root: np.ndarray | None
    mean: np.ndarray
    covariance: np.ndarray
    before: Marginals
    after: Marginals

    @property
    def step(self) -> np.ndarray:
        """For each task, how far its scores' means and variances move for the next pass."""
        scale = 1 + self.after.variance
        of_means = (self.after.mean - self.before.mean) / np.sqrt(scale)
        of_variances = (self.after.variance - self.before.variance) / scale
        return np.hstack([of_means, of_variances]).reshape(len(scale), -1)


def finish_pass(
    family: Family,
    problem: Problem,
    before: Marginals,
    elimination: Elimination,
    prior_scores: np.ndarray,
    mixture_weights: np.ndarray | float = 1.0,
    shared_changes: np.ndarray | None = None,
    relaxation: float = RELAXATION,
) -> Pass:
    """`shared_changes` is a root of the shared effects' covariance, as changes to the scores."""
    solution = elimination.solve(prior_scores, mixture_weights)
    mean, between = elimination.over_clusters(solution)
    within = elimination.covariances
    shared_root, from_shared = None, np.zeros((1, 1, 1, 1))
    if shared_changes is not None:
        shared_root = elimination.left_of(shared_changes)
        within += (from_shared := elimination.by_row(shared_root))
    after, lacking_evidence = before.advanced(
        family, problem, mean, within, between, relaxation, from_shared[..., 0, 0]
    )
    solution = solution._replace(log_evidence=solution.log_evidence + lacking_evidence)
    return Pass(elimination, solution, shared_root, mean, within + between, before, after)


def n_exact_passes(family: Family) -> int:
    """Normal labels are their own sites, so only robust weights call for more than one."""
    return ROUNDS if family.robust else 1


def settle(family: Family, problem: Problem, with_mode: bool) -> tuple[Approximation, Pass | None]:
    """The posterior of z for tasks that share nothing, and for normal labels the last pass.

    The problem is whitened, with a first axis of tasks. Unless it is asked for, the mean stands in
    for the mode.
    """
    prior_variances = squared_lengths(problem.design)
    marginals = Marginals.opening(family, problem, problem.offset, prior_variances)
    if not family.is_curved:
        for _ in range(n_exact_passes(family)):
            last = _alone(family, problem, marginals)
            marginals = last.after
        return _in_coordinates(last), last

    posterior = _until_settled(family, problem, marginals, is_averaged=True)
    if not with_mode:
        return posterior, None
    at_mode = _until_settled(family, problem, marginals, is_averaged=False)
    converged = posterior.converged & at_mode.converged
    return posterior._replace(mode=at_mode.mean, converged=converged), None


def _alone(family: Family, problem: Problem, at: Marginals, relaxation: float = RELAXATION) -> Pass:
    elimination = Elimination(Sites.of(family, problem, at), problem.design)
    return finish_pass(
        family, problem, at, elimination, problem.offset[..., None], relaxation=relaxation
    )


def _in_coordinates(last: Pass, tasks: np.ndarray | slice = slice(None)) -> Approximation:
    mean, root = last.solution.coordinates[tasks, :, 0], last.elimination.coordinate_root[tasks]
    log_evidence = last.solution.log_evidence[tasks]
    return Approximation(mean, mean, root @ root.mT, log_evidence, np.isfinite(log_evidence))


def _until_settled(
    family: Family, problem: Problem, marginals: Marginals, is_averaged: bool
) -> Approximation:
    """Each task stops by itself, so that its posterior does not depend on the others in its batch.

    Sites that are not averaged over any variance make this Newton's method for the mode.
    """
    waiting, settled = np.arange(len(problem.y)), []
    rate, last_step = np.ones((len(waiting), 1)), np.zeros((len(waiting), 1))
    for count in range(1, MOST_PASSES + 1):
        last = _alone(family, problem, marginals, relaxation=1.0 * is_averaged)
        step = last.step
        has_converged = np.abs(step).max(axis=1) <= SETTLED
        is_done = has_converged | np.isnan(step).any(axis=1) | (count == MOST_PASSES)
        if is_done.any():
            posterior = _in_coordinates(last, is_done)._replace(converged=has_converged[is_done])
            settled.append((waiting[is_done], *posterior))
        if is_done.all():
            break

        # Aitken's relaxation: longer steps for a task that creeps, and shorter if it swings.
        weighted = np.tile(problem.weight, 2) * last_step
        repeated = np.sum(weighted * step, axis=1) / (np.sum(weighted * last_step, axis=1) + 1e-300)
        rate = (rate / (1 - repeated[:, None]).clip(0.5, 4)).clip(0.01, 2)
        marginals, last_step = marginals.toward(last.after, rate), step
        if is_done.any():
            kept = np.flatnonzero(~is_done)
            waiting, rate, last_step = waiting[kept], rate[kept], last_step[kept]
            problem = Problem(*(part[kept] for part in problem))
            marginals = Marginals(marginals.mean[kept], marginals.covariance[kept], None)

    tasks, *fields = map(np.concatenate, zip(*settled, strict=True))
    order = np.argsort(tasks)
    return Approximation(*(field[order] for field in fields))
