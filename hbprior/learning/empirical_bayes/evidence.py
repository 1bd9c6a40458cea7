"""The old tasks' marginal likelihood under Σₖ πₖ N(μₖ, Σ), and its gradients.

For one task with posterior mean m and covariance S, let g = Σ⁻¹(m - μ) and J = Σ⁻¹ - Σ⁻¹SΣ⁻¹.
The log evidence has gradient g in μ and ½(ggᵀ - J) in Σ, and J is its information about μ.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hbprior.families.family import Family, Residuals
from hbprior.inference.dynamics import Stepped
from hbprior.inference.elimination import on_weights
from hbprior.inference.objective import Problem
from hbprior.inference.passes import Pass
from hbprior.inference.steps import Steps
from hbprior.latent.blocks import Placement, RandomEffects
from hbprior.latent.markov import Process
from hbprior.learning.empirical_bayes.sweeper import SharedFit, Sweeper

_FEWEST_FIRST_PASSES, _MOST_FIRST_PASSES = 2, 30
_FAR = 1.0  # a score's move in one pass, in deviations


class Population(NamedTuple):
    """π, a μ for each cluster, the Σ of the weights that vary, and how labels follow scores.

    There is one of the `processes` for each block of random effects. μ is solved for together
    with any shared ones, if it has a prior precision.
    """

    mixture_weights: np.ndarray
    means: np.ndarray
    covariance: np.ndarray
    family: Family
    processes: tuple[Process, ...] = ()
    mean_precision: np.ndarray | None = None


class Statistics(NamedTuple):
    """Sums over each cluster's tasks of g, ggᵀ and J; and each task's cluster and weights.

    `residuals` are for the rows at `Evidence.positions`, and so are `effects`: the `shared` blocks'
    part of the scores, then the local one's. `family` is refitted to the residuals. For local
    effects that are not in time, `local_states` holds the sum of their squares, and how many of
    them the rows have determined. `dynamics` is of the tasks in no particular order.
    """

    log_evidence: float
    score: np.ndarray
    scatter: np.ndarray
    information: np.ndarray
    membership: np.ndarray
    weights: np.ndarray
    effects: np.ndarray
    residuals: Residuals
    family: Family
    shared: SharedFit | None
    local_states: np.ndarray
    dynamics: Stepped | None


class Evidence:
    """Evaluates populations on fixed tasks, each time resuming from the last one's posteriors.

    Only the weights that it `varies` differ between tasks. `budget` is in multiplications rather
    than seconds, so that a result is the same anywhere.
    """

    def __init__(
        self,
        problem: Problem,
        members: Sequence[np.ndarray],
        varies: np.ndarray,
        n_jobs: int | None,
        budget: float = np.inf,
        effects: RandomEffects | None = None,
        placements: Sequence[Placement] = (),
        shared_errors: np.ndarray | None = None,
        steps: Steps | None = None,
    ) -> None:
        self.n_tasks, self.varies, self.budget = len(members), varies, budget
        sizes, n_scores = np.array([*map(len, members)]), len(varies) // problem.design.shape[1]
        rows = np.concatenate(members)
        self.sweeper = Sweeper(
            problem, sizes, rows, n_scores, effects, placements, n_jobs, shared_errors, steps
        )
        batches, self.blocks = self.sweeper.batches, effects.every_block if effects else ()
        self.positions = np.concatenate([batch.positions[batch.real] for batch in batches])
        self._owner = np.concatenate([batch.tasks.repeat(sizes[batch.tasks]) for batch in batches])
        self._order = np.argsort(np.concatenate([batch.tasks for batch in batches]))
        self._cost = len(self.positions) * (len(varies) ** 2 + 4 * n_scores * varies.sum() ** 2)

    @property
    def is_spent(self) -> bool:
        return self.budget <= 0

    def root(self, population: Population) -> np.ndarray:
        root = np.zeros((len(self.varies), len(population.covariance)))
        root[self.varies] = np.linalg.cholesky(population.covariance)
        return root

    def __call__(self, population: Population) -> Statistics:
        mixture_weights, means, _, family, processes, mean_precision = population
        root = self.root(population)
        self.budget -= len(means) * self._cost + 4 * means.size**3
        arguments: Any = family, root, means, mixture_weights, processes, mean_precision
        if self.sweeper.marginals[0] is None and (family.is_curved or family.robust):
            self._warm_up(family, arguments)
        parts, shared = self.sweeper(*arguments, keep=partial(self._of_batch, family, root))

        sums, by_task, by_row = (zip(*part, strict=True) for part in zip(*parts, strict=True))
        log_evidence, score, scatter, information, local_states = (
            np.sum(part, axis=0) for part in sums
        )
        membership, deviations = (np.vstack(part)[self._order] for part in by_task)
        local, *rows = map(np.concatenate, by_row)
        residuals = Residuals(*rows, self._owner)  # type: ignore[call-arg]
        stepped = [step for _, step in sorted(self.sweeper.stepped.items())]
        return Statistics(
            log_evidence - (shared.system.penalty if shared else 0),
            score,
            scatter,
            information,
            membership,
            deviations + (shared.mean if shared else membership @ means),
            np.stack([self._shared_effects(shared) + 0 * local, local], axis=-1),
            residuals,
            family.refitted(residuals),
            shared,
            local_states,
            Stepped(*map(np.concatenate, zip(*stepped, strict=True))) if stepped else None,
        )

    def _warm_up(self, family: Family, arguments: tuple) -> None:
        """Passes until the sites are near enough to step by. Tasks may lie decades apart."""
        for count in range(1, _MOST_FIRST_PASSES):
            moves, _ = self.sweeper(*arguments, keep=lambda _, last: np.abs(last.step).max())
            is_far = family.is_curved and max(moves) > _FAR
            if count >= _FEWEST_FIRST_PASSES and not is_far:
                break

    def _shared_effects(self, shared: SharedFit | None) -> np.ndarray | float:
        """(rows, scores), without μ."""
        if not shared:
            return 0.0
        is_real = np.concatenate([batch.real.ravel() for batch in self.sweeper.batches])
        return shared.system.block_scores.reshape(len(is_real), -1)[is_real]

    def _of_batch(self, family: Family, root: np.ndarray, batch: int, last: Pass) -> tuple:
        """Its sums, its arrays by task, and its arrays by row."""
        (rows, offset, y, weight), n_scores = self.sweeper.problems[batch], family.n_scores
        elimination = last.elimination
        membership = last.solution.membership
        gradient = last.solution.gradient

        g = on_weights(rows, -gradient, n_scores)
        weighted = membership[..., None] * g
        scatter = weighted.transpose(1, 2, 0) @ g.swapaxes(0, 1)
        if last.shared_root is not None:  # what fitting the shared effects took out of the spread
            lost = on_weights(rows, elimination.sites.weighted(last.shared_root), n_scores)
            scatter += np.tensordot(lost, lost, ((0, 1), (0, 1)))
        information = elimination.information_about_weights(rows, membership)

        local, local_effects, local_states = elimination.local, 0 * gradient[..., :1], np.zeros(2)
        if local:
            local_effects = elimination.local_means(last.solution)
        if local and not self.blocks[-1].is_in_time:
            local_states = _squares_and_count(last)
        moments = last.mean, np.einsum("trss->trs", last.covariance)
        robust_weights, used = last.before.robust_weights(family), last.before.row_weights
        by_row = (
            local_effects.reshape(offset.shape),
            y,
            *(moment if n_scores > 1 else moment[..., 0] for moment in moments),
            weight,
            used.inlier if used else robust_weights,
            robust_weights,
        )
        log_evidence, score = last.solution.log_evidence.sum(), weighted.sum(axis=0)
        deviations = weighted.sum(axis=1) @ root @ root.T  # of each task's weights from μ
        return (
            (log_evidence, score, scatter, information, local_states),
            (membership, deviations),
            [values[self.sweeper.batches[batch].real] for values in by_row],
        )


def _squares_and_count(last: Pass) -> np.ndarray:
    """Of local states that are independent: Σ mean², and Σ (1 - variance)."""
    elimination, local = last.elimination, last.elimination.local
    assert local

    def squares(values: np.ndarray) -> float:
        return np.sum((local.design.T @ values.reshape(local.design.shape[0], -1)) ** 2)

    n_determined = (1 - np.einsum("nii->ni", local.chains.covariances)).sum()
    n_determined -= squares(elimination.weighted_root)
    if last.shared_root is not None:
        n_determined -= squares(elimination.sites.weighted(last.shared_root))
    return np.array([squares(last.solution.gradient), n_determined])
