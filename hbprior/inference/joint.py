"""Fitting tasks that random effects tie together: further groups, a shared level, or drift.

Each pass takes every task's sites under every component, and solves for the shared effects with the
tasks integrated out. A task counts toward that under each component by its share in it. The shares
then follow each component's evidence, averaged over the shared effects. So the posterior is

    q(shared) · Π over tasks q(component) · q(weights, drift | shared, component),

which for normal labels and one component is exact.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from hbprior.families.family import Family
from hbprior.inference.batched_rows import BatchedRows
from hbprior.inference.elimination import on_weights, scores_of
from hbprior.inference.joint_model import JointModel
from hbprior.inference.labelled import Labelled
from hbprior.inference.many import TaskStack
from hbprior.inference.objective import Problem
from hbprior.inference.passes import MOST_PASSES, Pass, finish_pass, n_exact_passes
from hbprior.inference.posteriors import with_noise
from hbprior.inference.shared import FEW_DRAWS, Eliminated, SharedSystem
from hbprior.inference.sites import Marginals, Sites
from hbprior.latent.blocks import RandomEffects
from hbprior.latent.posterior import Posterior
from hbprior.latent.prior import Prior

_SETTLED = 1e-3  # a move in a score, or in a task's share of a component
_ROUGHLY = 0.3  # a move below which the sites are good enough to compare components by
_TOLERANCE = 1e-9  # of conjugate gradients
_VALUES_FOR_VARIANCES = 2_000_000  # a pass's variances are exact if they take no more


class JointFit(NamedTuple):
    """Each task's weights, the shared effects, and the rows with their sites."""

    stacks: list[TaskStack]
    effects: RandomEffects
    labelled: Labelled


def fit_jointly(
    prior: Prior, family: Family, before: RandomEffects, labelled: Labelled, owner: np.ndarray
) -> JointFit:
    """`before` is what was known without these rows, and row i is of the task `owner[i]`."""
    if (
        family.n_scores != prior.family.n_scores
    ):  # what was known of one score says nothing of these
        before = before.forgotten()
    model, evened = JointModel(prior, family, before), labelled.evened(prior)
    rows = model.batched(np.asarray(evened.rows), owner, model.evened_placements(labelled, owner))
    known_scores = rows.split(rows.known_scores()[:, :1])
    batches = [_TaskBatch(model, rows, k, evened, known) for k, known in enumerate(known_scores)]

    system, has_settled = _settled(model, family, rows, batches)
    effects, has_covariance = system.posterior(before)
    converged = has_settled and system.converged and has_covariance

    # The shared effects' divergence from their prior belongs to no one task, so each takes a part.
    tasks = np.unique(owner)
    divergence = system.whole_penalty - sum(batch.misfit for batch in batches)
    stacks = []
    sites = np.empty((len(owner), len(model.components), family.n_scores, family.n_scores + 1))
    for batch, positions in zip(batches, rows.batches, strict=True):
        posteriors = batch.posteriors(effects.mean_shift[:, 0], divergence / len(tasks), converged)
        stacks.append(TaskStack(tasks[positions.tasks], posteriors))
        sites[positions.positions[positions.real]] = batch.sites[positions.real]
    return JointFit(stacks, effects, replace(labelled, sites=sites))


def _settled(
    model: JointModel, family: Family, rows: BatchedRows, batches: list["_TaskBatch"]
) -> tuple[SharedSystem, bool]:
    """Passes until nothing moves; and whether that came about."""
    processes, start = [block.process for block in model.effects.blocks], None
    most_columns = max(FEW_DRAWS, _VALUES_FOR_VARIANCES // rows.n_values)
    for count in range(1, MOST_PASSES + 1):
        tasks = [batch.eliminated() for batch in batches]
        system = SharedSystem(rows, tasks, processes, model.mean_shift, _TOLERANCE, start)
        changes, start = system.changes(system.approximation.root(most_columns)), system.mean
        for k, batch in enumerate(batches):
            batch.finish_pass(tasks[k], system.scores[k], changes[k])

        move = max(batch.move for batch in batches) if family.is_curved else 0.0
        if move < _ROUGHLY:
            move = max(move, *(batch.update_shares() for batch in batches))
        if np.isnan(move):
            break
        if count == n_exact_passes(family) if family.robust else move < _SETTLED:
            return system, True
    return system, False


class _TaskBatch:
    """A batch of tasks from pass to pass. Each list has an entry for each component."""

    def __init__(
        self,
        model: JointModel,
        rows: BatchedRows,
        position: int,
        labelled: Labelled,
        known_scores: np.ndarray,
    ) -> None:
        self._model, self._rows, self._position = model, rows, position
        batch, columns = rows.batches[position], rows.rows[position]
        weight = batch.take(labelled.weight) * batch.real
        self._problem = Problem(columns, None, batch.take(labelled.y), weight)
        self._designs = [model.design(rows, position, part) for part in model.components]
        self._prior_scores = [scores_of(columns, part.mean[:, None]) for part in model.components]

        from_blocks = sum(block.process.spread**2 for block in model.effects.every_block)
        self._marginals = [
            Marginals.opening(
                component.family,
                self._problem,
                scores + known_scores,
                (design**2).sum(axis=2) + from_blocks,
            )
            for component, scores, design in zip(
                model.components, self._prior_scores, self._designs, strict=True
            )
        ]
        # A task is taken to be like the old ones until its labels say otherwise.
        usual = model.mixture.without_guard().mixture_weights
        self._shares = np.tile(np.pad(usual, (0, model.mixture.guarded)), (len(columns), 1))
        self._passes: list[Pass] = []

    def eliminated(self) -> list[Eliminated]:
        eliminated = []
        for k, component in enumerate(self._model.components):
            sites = Sites.of(component.family, self._problem, self._marginals[k])
            elimination = self._model.elimination(
                self._rows, self._position, sites, self._designs[k]
            )
            eliminated.append(Eliminated(elimination, self._prior_scores[k], self._shares[:, k]))
        return eliminated

    def finish_pass(
        self, eliminated: list[Eliminated], shared_scores: np.ndarray, changes: np.ndarray
    ) -> None:
        self._passes, misfits = [], []
        for component, before, (elimination, scores, _) in zip(
            self._model.components, self._marginals, eliminated, strict=True
        ):
            arguments = component.family, self._problem, before, elimination, scores + shared_scores
            self._passes.append(last := finish_pass(*arguments, shared_changes=changes))
            assert last.shared_root is not None
            misfits.append(
                np.einsum("tvc,tvc->t", elimination.sites.weighted(changes), last.shared_root) / 2
            )
        self._marginals = [last.after for last in self._passes]

        # Doubt in the shared effects lowers the evidence that their mean would give.
        at_the_mean = [last.solution.log_evidence for last in self._passes]
        self._log_evidence = np.transpose(at_the_mean) - np.transpose(misfits)
        self.misfit = np.vdot(self._shares, np.transpose(misfits))

    @property
    def _next_shares(self) -> np.ndarray:
        return special.softmax(
            np.log(self._model.mixture.mixture_weights) + self._log_evidence, axis=1
        )

    @property
    def move(self) -> float:
        """The largest in any score, as far as its component counts."""
        moves = np.transpose([np.abs(last.step).max(axis=1) for last in self._passes])
        return float((np.maximum(self._shares, self._next_shares) * moves).max())

    def update_shares(self) -> float:
        """And say how far any of them moved."""
        before, self._shares = self._shares, self._next_shares
        return float(np.abs(self._shares - before).max())

    @property
    def sites(self) -> np.ndarray:
        """(tasks, rows, components, scores, scores + 1)"""
        by_component = [
            np.concatenate(
                [sites.precision, sites.information.reshape(*sites.precision.shape[:3], 1)], 3
            )
            for sites in (last.elimination.sites for last in self._passes)
        ]
        return np.stack(by_component, axis=2)

    def posteriors(
        self, shift: np.ndarray, divergence: float, converged: bool
    ) -> tuple[Posterior, ...]:
        """Only the weights' means. `JointScores` has their covariance."""
        posteriors, (n_tasks, _, width) = [], self._problem.design.shape
        for k, (component, last) in enumerate(
            zip(self._model.components, self._passes, strict=True)
        ):
            gradient = on_weights(
                self._problem.design, last.solution.gradient, self._model.n_scores
            )[:, 0]
            weights = component.mean + shift - gradient @ component.root @ component.root.T
            weights = weights.reshape(n_tasks, -1, width).mT
            log_evidence = self._log_evidence[:, k] - divergence
            posterior = Posterior(
                weights,
                weights,
                np.empty((n_tasks, 0, 0)),
                log_evidence,
                converged & np.isfinite(log_evidence),
            )
            posteriors.append(with_noise(posterior, last.before, last.after))
        return tuple(posteriors)
