"""The old tasks' marginal likelihood under Σₖ πₖ N(μₖ, Σ), and its gradients.

For one task with posterior mean m and covariance S, let g = Σ⁻¹(m - μ) and J = Σ⁻¹ - Σ⁻¹SΣ⁻¹.
The log evidence has gradient g in μ and ½(ggᵀ - J) in Σ, and J is its information about μ.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hbprior.families.family import Family, Residuals
from hbprior.inference.objective import Problem
from hbprior.inference.passes import on_weights, precision_of
from hbprior.inference.shared import Solved
from hbprior.inference.sweeps import Latent, Sweeper, Swept
from hbprior.latent.markov import Process

_FIRST_PASSES = 3  # before which the parabolas are too far off to step by
_NO_EFFECTS = Latent()


class Population(NamedTuple):
    """π, a μ for each cluster, the Σ of the weights that vary, and how labels follow scores.

    There is one of the `processes` for each term of random effects. μ is solved for together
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

    `residuals` are for the rows at `Evidence.positions`, and so are `effects`: the `shared` terms'
    part of the scores, then the drift's. `family` is refitted to the residuals.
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
    shared: Solved | None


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
        latent: Latent = _NO_EFFECTS,
    ) -> None:
        self.n_tasks, self.varies, self.budget = len(members), varies, budget
        sizes, n_scores = np.array([*map(len, members)]), len(varies) // problem.design.shape[1]
        self.sweeper = Sweeper(problem, sizes, np.concatenate(members), n_scores, latent, n_jobs)
        each = self.sweeper.batches
        self.positions = np.concatenate([it.positions[it.real] for it in each])
        self._owner = np.concatenate([it.tasks.repeat(sizes[it.tasks]) for it in each])
        self._order = np.argsort(np.concatenate([it.tasks for it in each]))
        self._cost = len(self.positions) * (len(varies) ** 2 + 4 * n_scores * varies.sum() ** 2)

    @property
    def is_spent(self) -> bool:
        return self.budget <= 0

    def root(self, population: Population) -> np.ndarray:
        found = np.zeros((len(self.varies), len(population.covariance)))
        found[self.varies] = np.linalg.cholesky(population.covariance)
        return found

    def __call__(self, population: Population) -> Statistics:
        (mixture_weights, means, _, family, *rest), root = population, self.root(population)
        self.budget -= len(means) * self._cost + 4 * means.size**3
        arguments: Any = family, root, means, mixture_weights, *rest
        is_cold = self.sweeper.marginals[0] is None and (family.is_curved or family.robust)
        for _ in range(_FIRST_PASSES - 1 if is_cold else 0):
            self.sweeper(*arguments, keep=lambda *_: None)
        parts, shared = self.sweeper(*arguments, keep=lambda *it: self._part(family, root, *it))
        sums, by_task, by_row = (zip(*each, strict=True) for each in zip(*parts, strict=True))
        log_evidence, score, scatter, information = (np.sum(each, axis=0) for each in sums)
        membership, apart = (np.vstack(each)[self._order] for each in by_task)
        effects, *rows = map(np.concatenate, by_row)
        residuals = Residuals(*rows, self._owner)  # type: ignore[call-arg]
        return Statistics(
            log_evidence - (shared.penalty if shared else 0),
            score,
            scatter,
            information,
            membership,
            apart + (shared.mean if shared else membership @ means),
            effects,
            residuals,
            family.refitted(residuals),
            shared,
        )

    def _part(self, family: Family, root: np.ndarray, position: int, swept: Swept) -> tuple:
        """One batch's sums, its arrays by task, and its arrays by row."""
        (rows, offset, y, weight), n_scores = self.sweeper.problems[position], family.n_scores
        elimination, (_, membership, gradient, _), effects, doubts, *_ = swept
        g = on_weights(rows, -gradient, n_scores)
        weighted = membership[..., None] * g
        scatter = weighted.transpose(1, 2, 0) @ g.swapaxes(0, 1)
        if doubts is not None:  # what fitting the shared effects took out of the tasks' spread
            lost = on_weights(rows, elimination.parabolas.curved(doubts), n_scores)
            scatter += np.tensordot(lost, lost, ((0, 1), (0, 1)))
        information = elimination.information(rows, membership)
        drift = elimination.paths.at_rows(gradient) if elimination.paths else 0.0
        effects = np.stack([it + 0 * gradient[..., :1] for it in (effects, drift)], axis=-1)
        moments = swept.mean, np.einsum("thss->ths", swept.covariance)
        precision, used = precision_of(family, swept.before), swept.before.row_weights
        by_row = (
            effects.reshape(*offset.shape, 2),
            y,
            *(it if n_scores > 1 else it[..., 0] for it in moments),
            weight,
            used.inlier if used else precision,
            precision,
        )
        return (
            (swept.solution.log_evidence, weighted.sum(axis=0), scatter, information),
            (membership, weighted.sum(axis=1) @ root @ root.T),
            [each[self.sweeper.batches[position].real] for each in by_row],
        )
